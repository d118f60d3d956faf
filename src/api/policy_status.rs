//! The status of an AutoscalingPolicy.

use std::{collections::BTreeMap, iter::Sum};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{CommonStatus, RemovalReason};

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct AutoscalingPolicyStatus {
    #[serde(flatten)]
    pub common: CommonStatus,
    /// What the annotation tidegate.dev/paused has stopped: removals, or all.
    pub paused: Option<String>,
    /// The number of machines in each state, over all of the policy's groups.
    pub nodes: Option<MachineCounts>,
    /// How many pods in the cluster are waiting for room.
    pub pending_pods: Option<u32>,
    /// How many pending pods have no room and get no new node. A group in DryRun gives them none.
    pub unplaced_pods: Option<u32>,
    /// How many nodes are not being removed, by reason. The nodes' events have the details.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub nodes_staying: BTreeMap<String, u32>,
    /// The five reasons for not removing nodes that cost the most per hour.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub top_reasons_to_stay: Vec<ReasonToStay>,
    /// The hourly price of the policy's groups at their desired sizes. Each template's status says where its prices come from.
    pub hourly_cost: Option<f64>,
    /// The hourly price of the nodes that are unneeded or leaving to save money, minus the price of their replacements.
    pub hourly_savings: Option<f64>,
    /// The hourly price of the nodes that have been removed to save money, and that the policy has not needed again.
    pub realized_hourly_savings: Option<f64>,
    /// The part of hourlyCost that pays for room which no pod requests, to two significant digits.
    pub unrequested_hourly_cost: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub headroom: Vec<HeadroomStatus>,
    /// In DryRun: the nodes that would be added now, for up to 50 groups.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub would_add: BTreeMap<String, u32>,
    /// In DryRun: up to 50 of the nodes that would be removed now.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub would_remove: Vec<PlannedRemoval>,
    /// In DryRun: how many pending pods would still have no room after the nodes in wouldAdd were added.
    pub would_leave_unplaced: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct PlannedRemoval {
    pub node: String,
    pub reason: RemovalReason,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReasonToStay {
    pub reason: String,
    pub nodes: u32,
    pub hourly_cost: f64,
    /// The name of one node that stays for this reason.
    pub example: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct HeadroomStatus {
    pub name: String,
    /// How many spare pods to keep room for: the entry's replicas, or 0 outside its window.
    pub wanted: u32,
    /// How many of the spare pods have room on existing nodes.
    pub available: u32,
    /// How many of the spare pods will have room on nodes that are on their way.
    pub coming: u32,
    /// Why no node is added for the spare pods that have no room.
    pub message: Option<String>,
}

/// The number of machines in each state. Each machine is counted once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub struct MachineCounts {
    /// Machines that have been requested and have not registered as nodes yet.
    pub ordered: u32,
    /// Nodes that have registered and are not usable yet.
    pub starting: u32,
    pub ready: u32,
    /// Machines that are broken, or did not become usable nodes in time.
    pub unready: u32,
    pub leaving: u32,
}

impl Sum for MachineCounts {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), |a, b| Self {
            ordered: a.ordered + b.ordered,
            starting: a.starting + b.starting,
            ready: a.ready + b.ready,
            unready: a.unready + b.unready,
            leaving: a.leaving + b.leaving,
        })
    }
}
