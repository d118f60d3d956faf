use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{CommonStatus, MachineCounts, Time};

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeGroupTemplateStatus {
    #[serde(flatten)]
    pub common: CommonStatus,
    /// The machines that the provider is asked to keep, over all groups.
    pub size: Option<u32>,
    /// The machines of all groups.
    pub nodes: Option<MachineCounts>,
    /// The first 50 groups, by name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<GroupStatus>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GroupStatus {
    pub name: String,
    /// The machines that the provider is asked to keep.
    pub size: u32,
    pub min_size: u32,
    pub max_size: u32,
    pub nodes: MachineCounts,
    /// The price of one node, stated or estimated.
    pub hourly_price: f64,
    pub expected_node: ExpectedNodeStatus,
    /// Each per-node setting in force.
    pub settings: BTreeMap<String, Sourced>,
    pub launch_backoff: Option<LaunchBackoffStatus>,
    /// Its nodes are not swapped for cheaper ones before this, since the last swap needed more nodes than planned.
    pub swaps_paused_until: Option<Time>,
    /// In DryRun: the nodes that would be added now.
    pub would_add: Option<u32>,
    /// In DryRun: how many nodes would be removed now.
    pub would_remove: Option<u32>,
    /// What is wrong with the group, at most 10 items.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<String>,
}

/// What a new node is expected to be like. Each map or list holds at most 64 entries.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExpectedNodeStatus {
    pub allocatable: BTreeMap<String, Sourced>,
    pub labels: BTreeMap<String, Sourced>,
    pub taints: Vec<Sourced>,
    /// The DaemonSets that land on it.
    pub daemon_sets: Vec<String>,
    /// What those leave for other pods.
    pub available: BTreeMap<String, String>,
    /// The most volumes that it attaches, by CSI driver.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub volume_limits: BTreeMap<String, Sourced>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Sourced {
    pub value: String,
    pub source: Source,
}

impl Sourced {
    pub fn new(value: impl ToString, source: Source) -> Self {
        Self { value: value.to_string(), source }
    }
}

/// Where a value comes from. Learned is a size that a real node proved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Source {
    Template,
    Provider,
    LiveNode,
    InstanceType,
    Learned,
    Policy,
    Default,
}

/// Present while the group is left alone after a failed launch.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct LaunchBackoffStatus {
    pub failures: u32,
    pub until: Time,
    pub message: String,
}
