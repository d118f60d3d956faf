//! How a removal and the bindings talk: it marks a node or a pod, and each binding answers on that object.

use std::{collections::BTreeMap, net::IpAddr};

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::Time;

/// A node's leaving its load balancers, as part of its [`Retirement`](super::Retirement).
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Departure {
    /// The node's mark. A pod's mark counts only if it is no older.
    pub since: Time,
    /// Those of its pods that each of AWS's own bindings may have registered.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub addresses: BTreeMap<String, Vec<IpAddr>>,
    /// Since when only daemons have been left.
    pub emptied_since: Option<Time>,
    /// The start of the last wait whose end got an event.
    pub reported: Option<Time>,
}

/// One binding's answer to a mark.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Acknowledgement {
    /// Its namespace and name.
    pub binding: String,
    pub mark: Time,
    pub state: Release,
    /// When the target was deregistered, or else when this state began.
    pub since: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Release {
    /// It stays registered until another target, which is on its way, is healthy.
    Needed,
    Draining,
    /// It gets no traffic.
    Drained,
    /// It stays registered, and there is no other to wait for.
    Last,
}
