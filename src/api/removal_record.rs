//! The record of a node's removal, which is stored in the Node's annotation `tidegate.dev/retirement`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Departure, ProviderKind, Time};

/// The state of a node's removal. It is stored on the Node, so any replica can finish or undo it.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RemovalRecord {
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
    /// The keys of the taints that the removal added. It may take off no others.
    #[serde(default)]
    pub taints: Vec<String>,
    /// The keys of the labels that the removal added.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
    /// Set if a HealthProbePolicy asked for the removal.
    pub repair: Option<Repair>,
    /// Set from the start of the drain.
    pub departure: Option<Departure>,
    /// The UIDs of the controllers of the pods that the drain began with. Their new pods are those pods' successors.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub owners: BTreeSet<String>,
    /// Where the successors of the node's pods are to run.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub successors: PlannedSuccessors,
    /// Since when every eviction has been refused.
    pub refused_since: Option<Time>,
    /// Since when the node's pods have been gone, and their volumes still attached.
    pub detaching_since: Option<Time>,
}

/// The successor of each pod, by the old pod's `namespace/name`.
pub type PlannedSuccessors = BTreeMap<String, PlannedSuccessor>;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct PlannedSuccessor {
    /// The UID of the controller that will make the successor.
    pub owner: String,
    /// The node that has room for the successor.
    pub node: String,
}

/// What becomes of a broken node's place in its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Repair {
    /// The node's pods have room elsewhere, so the group shrinks.
    Shrink,
    /// The group keeps its size, so the provider launches another machine.
    Relaunch,
}

/// How far a removal has come. [`crate::planner::removal`] explains the transitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub enum Phase {
    /// No new pod is scheduled to the node, but one that the scheduler had already assigned may still land.
    Tainted,
    /// The node and its pods leave their load balancers, and the pods are evicted.
    Draining,
    /// The node is empty, and the provider may have been asked to end its machine.
    Terminating,
    /// The provider has agreed to end the machine. No permit can call the removal off any more.
    Terminated,
}

// Doc comments on these variants would change the CRDs' schema from a plain enum to a `oneOf`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
pub enum RemovalReason {
    Empty,
    Underutilized,
    Unhealthy,
    // Cheaper nodes, or nodes of a group with a higher priority, take the node's place.
    Replaced,
    // The cloud is taking the node away. The phase stays as it is, because Tidegate neither drains nor ends the node.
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
