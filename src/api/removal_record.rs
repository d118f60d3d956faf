//! The record of a node's removal, which is stored in the Node's annotation `tidegate.dev/retirement`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    ops::Not,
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
    /// The group can neither shrink nor grow first, so it launches a rotated node's successor once the node has gone.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub relaunches: bool,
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

impl RemovalRecord {
    /// Whether the group keeps its size, so that its provider launches a machine in this one's place.
    pub fn keeps_size(&self) -> bool {
        self.relaunches || self.repair == Some(Repair::Relaunch)
    }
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
    // The cloud is taking the node away, so Tidegate does not end its machine.
    Interrupted,
    // The node differs from what its group launches today.
    Drifted,
    Expired,
    // A user has asked for the removal, or the cloud has warned well ahead.
    Requested,
}

impl RemovalReason {
    pub(crate) const SAVING: [Self; 3] = [Self::Empty, Self::Underutilized, Self::Replaced];

    /// Whether the node goes to save money.
    pub fn saves(self) -> bool {
        Self::SAVING.contains(&self)
    }

    pub fn is_roll(self) -> bool {
        matches!(self, Self::Drifted | Self::Expired)
    }

    /// Whether a working node goes although its pods may need a new one.
    pub fn is_rotation(self) -> bool {
        self.is_roll() || self == Self::Requested
    }

    /// Whether the node could just as well stay, so that no risk to a workload is worth taking.
    pub fn can_wait(self) -> bool {
        self.saves() || self.is_rotation()
    }

    /// Whether such a removal may be of a node that is down.
    pub fn includes_dead_nodes(self) -> bool {
        matches!(self, Self::Unhealthy | Self::Requested)
    }
}

impl fmt::Display for RemovalReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
