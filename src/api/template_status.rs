//! The status of a NodeGroupTemplate.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{CommonStatus, MachineCounts, RollStatus, Time};

/// The state of the template's node groups, as Tidegate last observed them.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeGroupTemplateStatus {
    #[serde(flatten)]
    pub common: CommonStatus,
    /// The total number of machines that the provider is asked to keep in the
    /// template's node groups.
    pub size: Option<u32>,
    /// The number of machines in each state, in all of the template's node groups
    /// together.
    pub nodes: Option<MachineCounts>,
    /// The hourly price of all of the template's node groups at their desired
    /// sizes.
    pub hourly_cost: Option<f64>,
    /// The status of each of the template's node groups. Only the first 50 groups
    /// by name are listed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<GroupStatus>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GroupStatus {
    /// The name of the node group. Use this name as a key in spec.groups.
    pub name: String,
    /// The desired size of the node group, which is the number of machines that the
    /// provider is asked to keep.
    pub size: u32,
    /// The minimum size that applies to the node group, from spec.minSize and the
    /// provider's bounds.
    pub min_size: u32,
    /// The maximum size that applies to the node group, from spec.maxSize and the
    /// provider's bounds.
    pub max_size: u32,
    /// The number of the node group's machines in each state. Each machine is
    /// counted once.
    pub nodes: MachineCounts,
    /// The priority that applies to the node group in a scale-up, where a higher
    /// number is preferred.
    #[serde(default)]
    pub priority: i32,
    /// The hourly price of the next node that the group would launch.
    pub hourly_price: f64,
    /// The total hourly price of the machines that the node group is asked to keep.
    #[serde(default)]
    pub hourly_cost: f64,
    /// Where the node group's hourlyPrice comes from.
    ///
    /// Template is this template's spec. Tag is the group's
    /// tidegate.dev/hourly-price tag. Provider is an externalGRPC server. Cloud is
    /// the cloud's price API. LastKnown is an earlier price from the cloud, which
    /// has not been read again. Estimate is a price calculated from the node's
    /// size.
    pub price_source: Option<PriceSource>,
    /// The purchase option, instance types and zones that the cloud's price is for,
    /// such as "spot m5.xlarge in us-east-1a".
    pub price_basis: Option<String>,
    /// The currency of the cloud's prices for the node group. Tidegate converts no
    /// currency.
    pub currency: Option<String>,
    /// Why the node group's price is an estimate or may be out of date.
    pub price_note: Option<String>,
    pub expected_node: ExpectedNodeStatus,
    /// The scaleUp, scaleDown, refresh and drain settings that apply to the node
    /// group, keyed by a name such as scaleDown.unneededFor. Each entry gives the
    /// value and its source.
    pub settings: BTreeMap<String, Sourced>,
    pub launch_backoff: Option<LaunchBackoffStatus>,
    pub roll: Option<RollStatus>,
    /// The time until which scaleDown.replaceWithCheaper does not swap the group's
    /// nodes for cheaper ones. Tidegate pauses swaps after a swap has needed more
    /// nodes than planned.
    pub swaps_paused_until: Option<Time>,
    /// The number of nodes that Tidegate would add to the group now. This field is
    /// present only in DryRun.
    pub would_add: Option<u32>,
    /// The number of nodes that Tidegate would remove from the group now. This
    /// field is present only in DryRun.
    pub would_remove: Option<u32>,
    /// Messages that say what is wrong with the node group, such as a tag that
    /// cannot be read. At most 10 messages are listed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<String>,
}

/// What Tidegate expects a new node of the group to be like, and where each
/// value comes from. Each map or list holds at most 64 entries.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExpectedNodeStatus {
    /// The allocatable resources that a new node is expected to have, by resource
    /// name. The requests of DaemonSet pods are not subtracted.
    pub allocatable: BTreeMap<String, Sourced>,
    /// The labels that a new node is expected to have, by label key. A value such
    /// as {a,b} means that the label may differ between the group's nodes.
    pub labels: BTreeMap<String, Sourced>,
    /// The taints that a new node is expected to have, each written as
    /// key=value:Effect or key:Effect.
    pub taints: Vec<Sourced>,
    /// The DaemonSets that will run a pod on a new node.
    pub daemon_sets: Vec<String>,
    /// The resources that a new node will have left for other pods, after the
    /// requests of its DaemonSet pods are subtracted.
    pub available: BTreeMap<String, String>,
    /// The maximum number of volumes that a new node can attach, by CSI driver
    /// name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub volume_limits: BTreeMap<String, Sourced>,
    /// The number of devices that a new node will publish in ResourceSlices, by the
    /// name of the Dynamic Resource Allocation (DRA) driver.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub devices: BTreeMap<String, Sourced>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Sourced {
    /// The value that Tidegate uses, written as text.
    pub value: String,
    /// Where the value comes from.
    ///
    /// Template is this template's spec. Provider is what the provider states for
    /// the group, as in tags or annotations. LiveNode is a running node of the
    /// group. Learned is a value that Tidegate measured on a real node of the group
    /// and remembers. InstanceType is the provider's description of the machine
    /// type. Policy is the AutoscalingPolicy. Default is built into Tidegate.
    pub source: Source,
}

impl Sourced {
    pub fn new(value: impl ToString, source: Source) -> Self {
        Self { value: value.to_string(), source }
    }
}

/// The origin of a value in a group's status.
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

/// The origin of a group's price.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum PriceSource {
    Template,
    Tag,
    Provider,
    Cloud,
    LastKnown,
    Estimate,
}

/// The pause in the node group's growth after a failed launch. This field is
/// present only during such a pause, and spec.launchRetry sets the pause's
/// length.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct LaunchBackoffStatus {
    /// The number of consecutive times that the node group has failed to launch
    /// nodes.
    pub failures: u32,
    /// The time after which Tidegate may try to grow the node group again.
    pub until: Time,
    /// Why the node group's last launch failed.
    pub message: String,
}
