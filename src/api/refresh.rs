//! The settings and the status of a roll, which replaces the nodes that are out of date or too old.

use garde::Validate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{
    Duration,
    validation::{positive, positive_rule},
};

/// When Tidegate replaces working nodes that are out of date or too old. By
/// default no such node is replaced. A NodeGroupTemplate can override each of
/// these settings.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase", default)]
#[garde(allow_unvalidated)]
pub struct Refresh {
    /// Whether Tidegate replaces nodes that differ from what their group now
    /// launches, such as nodes of an older launch template. Tidegate reports such
    /// nodes in the NodeGroupTemplate's status either way. The default is false.
    pub on_drift: bool,
    /// The age at which Tidegate replaces a node, such as 720h for 30 days. A node
    /// may be replaced up to 10% sooner, so that nodes of one age do not expire
    /// together. By default, and with 0s, nodes do not expire.
    pub max_node_age: Option<Duration>,
    /// How long a pod that was moved off an outdated node may take to become ready,
    /// before Tidegate stops replacing the group's nodes. The timeout applies only
    /// during the trial, which lasts until the first new node is healthy and runs
    /// moved pods that stay ready. The default is 10m.
    #[garde(custom(positive))]
    #[schemars(extend("x-kubernetes-validations" = positive_rule()))]
    pub ready_timeout: Duration,
}

impl Default for Refresh {
    fn default() -> Self {
        Self { on_drift: false, max_node_age: None, ready_timeout: Duration::minutes(10) }
    }
}

/// Overrides the AutoscalingPolicy's refresh settings, which replace nodes that
/// are out of date or too old, for this template's node groups. A setting that
/// is left out comes from the policy.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase")]
#[garde(allow_unvalidated)]
pub struct RefreshOverrides {
    /// Whether Tidegate replaces nodes that differ from what their group now
    /// launches, such as nodes of an older launch template. Tidegate reports such
    /// nodes in the NodeGroupTemplate's status either way. By default the
    /// AutoscalingPolicy's value applies.
    pub on_drift: Option<bool>,
    /// The age at which Tidegate replaces a node, such as 720h for 30 days. A node
    /// may be replaced up to 10% sooner, so that nodes of one age do not expire
    /// together. With 0s, nodes do not expire. By default the AutoscalingPolicy's
    /// value applies.
    pub max_node_age: Option<Duration>,
    /// How long a pod that was moved off an outdated node may take to become ready,
    /// before Tidegate stops replacing the group's nodes. The timeout applies only
    /// during the trial, which lasts until the first new node is healthy and runs
    /// moved pods that stay ready. Write a duration such as 10m. By default the
    /// AutoscalingPolicy's value applies.
    #[garde(inner(custom(positive)))]
    #[schemars(extend("x-kubernetes-validations" = positive_rule()))]
    pub ready_timeout: Option<Duration>,
}

/// The progress of the node group's roll, which is the replacement of nodes
/// that are out of date or too old. This field is present while the group has
/// such nodes, or while the roll is stopped.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RollStatus {
    /// The stage of the group's node replacement. Off means that the refresh
    /// settings replace none of the outdated nodes. Trial means that Tidegate
    /// replaces one node at a time until a new node is shown to work. Rolling means
    /// that the trial has passed, and the policy's budgets set the pace. Stopped
    /// means that a new node or a moved pod has failed, so the old nodes stay.
    pub stage: RollStage,
    /// The number of the group's nodes that need no replacement.
    pub up_to_date: u32,
    /// The number of the group's nodes that differ from what the group now
    /// launches, or that have reached refresh.maxNodeAge.
    pub outdated: u32,
    /// The number of the group's outdated nodes that are being removed now.
    pub leaving: u32,
    /// What Tidegate is waiting for in the trial, which tests a first new node
    /// before the group's other outdated nodes are replaced.
    pub waiting_for: Option<String>,
    /// Why no more outdated nodes are being replaced. The text gives the failure
    /// that stopped the replacement, or names one node that stays and the reason.
    pub held_by: Option<String>,
    /// The five most common reasons why the group's nodes are outdated.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<OutdatedNodes>,
}

/// The stage of a roll.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
pub enum RollStage {
    Off,
    Rolling,
    Trial,
    Stopped,
}

/// The nodes that are outdated for one reason.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct OutdatedNodes {
    /// Why the nodes in this entry are outdated.
    pub cause: String,
    /// The number of the group's nodes that are outdated for this entry's cause.
    pub count: u32,
    /// The names of up to 20 nodes that are outdated for this entry's cause.
    pub nodes: Vec<String>,
}
