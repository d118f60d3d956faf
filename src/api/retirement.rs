use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Departure, ProviderKind, Time};

/// The state of a node's removal. It is stored on the Node, so any replica can finish or undo it.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Retirement {
    pub reason: RemovalReason,
    pub phase: Phase,
    /// When the phase began.
    pub since: Time,
    #[serde(rename = "providerID")]
    pub provider_id: String,
    pub template: String,
    pub provider: ProviderKind,
    pub group: String,
    pub instance: String,
    /// The keys of the taints that we added, which are all that we may take off.
    #[serde(default)]
    pub taints: Vec<String>,
    /// The same, for labels.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
    /// If a HealthProbePolicy asked for the removal.
    pub repair: Option<Repair>,
    /// From the start of the drain.
    pub departure: Option<Departure>,
    /// Since when every eviction has been refused.
    pub refused_since: Option<Time>,
    /// Since when its pods have been gone, and their volumes still attached.
    pub detaching_since: Option<Time>,
}

/// What becomes of a broken node's place in its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Repair {
    /// Its pods have room elsewhere, so the size falls.
    Shrink,
    /// The size stays, so the provider launches another machine.
    Relaunch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub enum Phase {
    /// No new pod is scheduled here; bindings in flight may still land.
    Tainted,
    Draining,
    /// The node is empty, and the provider may have been asked to end its machine.
    Terminating,
    /// The provider has agreed. This cannot be undone.
    Terminated,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
pub enum RemovalReason {
    Empty,
    Underutilized,
    Unhealthy,
    // By cheaper nodes, or by those of a group of higher priority.
    Replaced,
    // The cloud is taking it away. Its phase stays as it is, since we neither drain nor end it.
    Interrupted,
}

impl RemovalReason {
    /// Whether the node goes to save money.
    pub fn saves(self) -> bool {
        matches!(self, Self::Empty | Self::Underutilized | Self::Replaced)
    }
}

impl fmt::Display for RemovalReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
