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
