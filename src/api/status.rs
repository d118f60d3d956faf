//! The mode, conditions and status fields that all four resources share.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{RetryStatus, Time};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Mode {
    #[default]
    Active,
    DryRun,
}

/// The status fields that all Tidegate resources have, and that Flux and Argo
/// CD read.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct CommonStatus {
    /// The metadata.generation of the spec that this status describes. The value is
    /// -1 until Tidegate has seen the resource.
    pub observed_generation: i64,
    /// The mode, Active or DryRun, in which Tidegate last handled this resource.
    pub observed_mode: Option<Mode>,
    /// The conditions of this resource. Ready is True when the last reconcile
    /// succeeded. Reconciling is present while Tidegate is waiting or retrying, and
    /// Stalled is present while a problem needs a user's action. Each kind of
    /// resource also has conditions of its own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    pub retry: Option<RetryStatus>,
}

impl Default for CommonStatus {
    fn default() -> Self {
        Self { observed_generation: -1, observed_mode: None, conditions: Vec::new(), retry: None }
    }
}

impl CommonStatus {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The aspect of the resource that the condition describes, such as Ready,
    /// Reconciling or Stalled.
    #[serde(rename = "type")]
    pub kind: String,
    /// Whether the condition holds: True, False or Unknown.
    pub status: ConditionStatus,
    /// The cause of the condition's status, as one CamelCase word such as Succeeded
    /// or InvalidSpec.
    pub reason: String,
    /// An explanation of the condition's status, for people to read.
    pub message: String,
    /// When the condition's status last changed.
    pub last_transition_time: Time,
    /// The metadata.generation of the spec on which the condition is based.
    pub observed_generation: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum ConditionStatus {
    True,
    False,
    Unknown,
}

impl From<bool> for ConditionStatus {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}
