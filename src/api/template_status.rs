//! The status of a NodeGroupTemplate.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{CommonStatus, MachineCounts, RollStatus, Time};

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeGroupTemplateStatus {
    #[serde(flatten)]
    pub common: CommonStatus,
    /// The sum of the desired sizes of the template's groups.
    pub size: Option<u32>,
    /// The number of machines in each state, over all of the template's groups.
    pub nodes: Option<MachineCounts>,
    /// The sum of the hourly costs of the template's groups.
    pub hourly_cost: Option<f64>,
    /// The status of each group, for the first 50 groups by name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<GroupStatus>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GroupStatus {
    pub name: String,
    /// The group's desired size: how many machines the provider is asked to keep.
    pub size: u32,
    pub min_size: u32,
    pub max_size: u32,
    pub nodes: MachineCounts,
    /// The group's priority in a scale-up.
    #[serde(default)]
    pub priority: i32,
    /// The hourly price of the group's next node.
    pub hourly_price: f64,
    /// The sum of the hourly prices of the machines that the group is asked to keep.
    #[serde(default)]
    pub hourly_cost: f64,
    pub price_source: Option<PriceSource>,
    /// What the cloud's price is for: the purchase option, the instance types and the zones.
    pub price_basis: Option<String>,
    /// The currency of the cloud's prices.
    pub currency: Option<String>,
    /// Why the price is estimated or may be out of date.
    pub price_note: Option<String>,
    pub expected_node: ExpectedNodeStatus,
    /// The value and source of each per-node setting in force.
    pub settings: BTreeMap<String, Sourced>,
    pub launch_backoff: Option<LaunchBackoffStatus>,
    pub roll: Option<RollStatus>,
    /// The group's nodes are not swapped for cheaper ones before this time, because the last swap needed more nodes than planned.
    pub swaps_paused_until: Option<Time>,
    /// In DryRun: how many nodes would be added now.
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
    /// The DaemonSets whose pods will run on a new node.
    pub daemon_sets: Vec<String>,
    /// The resources that a new node has left for other pods, after its DaemonSet pods.
    pub available: BTreeMap<String, String>,
    /// The most volumes that a new node can attach, by CSI driver.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub volume_limits: BTreeMap<String, Sourced>,
    /// How many devices a new node will publish in ResourceSlices, by DRA driver.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub devices: BTreeMap<String, Sourced>,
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

/// Where the value comes from. Learned means that it was measured on a real node of the group.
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

/// Where the price comes from. LastKnown is an earlier price of the cloud's, which has not been read again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum PriceSource {
    Template,
    Tag,
    Provider,
    Cloud,
    LastKnown,
    Estimate,
}

/// Present while the group is not grown because a launch failed.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct LaunchBackoffStatus {
    pub failures: u32,
    pub until: Time,
    pub message: String,
}
