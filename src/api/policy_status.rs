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
    /// The machines of all the policy's groups.
    pub nodes: Option<MachineCounts>,
    /// Pods in the cluster that wait for room.
    pub pending_pods: Option<u32>,
    /// Pending pods for which no room exists or can be ordered. Their events say why.
    pub unplaced_pods: Option<u32>,
    /// How many nodes stay, for each reason. Their events have the details.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub nodes_staying: BTreeMap<String, u32>,
    /// The five reasons that keep the costliest nodes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub top_reasons_to_stay: Vec<ReasonToStay>,
    /// The price of the machines that the groups are asked to keep, stated or estimated.
    pub hourly_cost: Option<f64>,
    /// The price of the nodes that are unneeded, or leaving to save money, less that of their replacements.
    pub hourly_savings: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub headroom: Vec<HeadroomStatus>,
    /// In DryRun: the nodes that would be added now, for up to 50 groups.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub would_add: BTreeMap<String, u32>,
    /// In DryRun: up to 50 of the nodes that would be removed now.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub would_remove: Vec<PlannedRemoval>,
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
    /// One of those nodes.
    pub example: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct HeadroomStatus {
    pub name: String,
    /// Its replicas, or 0 outside its window.
    pub wanted: u32,
    /// How many of them have room on nodes that exist.
    pub available: u32,
    /// How many more will, on nodes that are on their way.
    pub coming: u32,
    /// Why the rest get no node.
    pub message: Option<String>,
}

/// Each machine is counted once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub struct MachineCounts {
    /// Asked for, and not yet registered as a node.
    pub ordered: u32,
    /// Registered, and not yet usable.
    pub starting: u32,
    pub ready: u32,
    /// Broken, or not usable in time.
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
