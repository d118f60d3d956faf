//! The record of a surge, which is stored in the old pod's annotation `tidegate.dev/surge`.

use serde::{Deserialize, Serialize};

use super::Time;

/// The pod has been taken out of its ReplicaSet, so that its successor starts while it still runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SurgeRecord {
    /// The value of the label `pod-template-hash`, which was taken off.
    pub template_hash: String,
    /// How many available pods the ReplicaSet had, with this one. The successor has replaced it once there are as many again.
    pub available: u32,
    pub since: Time,
}
