//! The status of an AutoscalingPolicy.

use std::{collections::BTreeMap, iter::Sum};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{CommonStatus, RemovalReason};

/// The state of the policy's nodes, their cost and the cluster's pending pods,
/// as Tidegate last observed them.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct AutoscalingPolicyStatus {
    #[serde(flatten)]
    pub common: CommonStatus,
    /// What the policy's tidegate.dev/paused annotation has stopped. The value
    /// removals means that Tidegate adds nodes but removes none. The value all
    /// means that the policy acts as in DryRun. This field is absent while the
    /// policy is not paused.
    pub paused: Option<String>,
    /// The number of machines in each state, in all of the policy's node groups
    /// together.
    pub nodes: Option<MachineCounts>,
    /// The number of pods in the whole cluster that are waiting for a node with
    /// enough capacity.
    pub pending_pods: Option<u32>,
    /// The number of pending pods that fit on no existing node, and for which no
    /// node is being added. A node group in DryRun adds no node, so pods that need
    /// such a group are counted here.
    pub unplaced_pods: Option<u32>,
    /// The number of nodes that Tidegate is not removing, by reason, such as
    /// NotUnderutilized. The NotScaledDown events on the nodes have the details.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub nodes_staying: BTreeMap<String, u32>,
    /// The five reasons for not removing nodes that account for the highest hourly
    /// cost.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub top_reasons_to_stay: Vec<ReasonToStay>,
    /// The hourly price of the policy's node groups at their desired sizes. The sum
    /// includes estimates, and converts no currency. Each NodeGroupTemplate's
    /// status says where its prices come from.
    pub hourly_cost: Option<f64>,
    /// The amount per hour that upcoming removals will save. The amount is the
    /// price of the nodes that are unneeded or being removed to save money, minus
    /// the price of their replacements.
    pub hourly_savings: Option<f64>,
    /// The amount per hour that past removals are saving now. The amount is the
    /// price of the nodes that Tidegate removed to save money, minus the price of
    /// the nodes that the policy has needed since.
    pub realized_hourly_savings: Option<f64>,
    /// The part of the policy's hourlyCost that pays for capacity which no pod
    /// requests, rounded to two significant digits.
    pub unrequested_hourly_cost: Option<f64>,
    /// How much spare capacity exists for each entry in spec.headroom.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub headroom: Vec<HeadroomStatus>,
    /// The number of nodes that Tidegate would add now to each node group that is
    /// in DryRun. At most 50 groups are listed.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub would_add: BTreeMap<String, u32>,
    /// The nodes that Tidegate would remove now from node groups that are in
    /// DryRun. At most 50 nodes are listed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub would_remove: Vec<PlannedRemoval>,
    /// The number of pending pods that would still fit on no node if the node
    /// groups in DryRun added the nodes in status.wouldAdd.
    pub would_leave_unplaced: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct PlannedRemoval {
    /// The name of the node that Tidegate would remove.
    pub node: String,
    /// Why Tidegate would remove the node.
    ///
    /// Empty and Underutilized are scale-downs. Unhealthy means that the node is
    /// broken. Replaced means a swap for cheaper or higher-priority nodes.
    /// Interrupted means that the cloud is reclaiming the machine. Drifted means
    /// that the node differs from what its group now launches. Expired means that
    /// the node has reached refresh.maxNodeAge. Requested means that a user asked
    /// for the removal, or that the cloud gave an early warning.
    pub reason: RemovalReason,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReasonToStay {
    /// The reason why Tidegate is not removing these nodes, such as
    /// NotUnderutilized or NoPlaceToMovePods.
    pub reason: String,
    /// The number of nodes that Tidegate is not removing for this entry's reason.
    pub nodes: u32,
    /// The total hourly price of the nodes that Tidegate is not removing for this
    /// entry's reason.
    pub hourly_cost: f64,
    /// The name of one node that Tidegate is not removing for this entry's reason.
    pub example: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct HeadroomStatus {
    /// The name of the entry in spec.headroom that this status describes.
    pub name: String,
    /// The number of spare pods for which Tidegate should keep capacity now. The
    /// number is the headroom entry's replicas, or 0 outside the entry's window.
    pub wanted: u32,
    /// The number of spare pods that fit on existing nodes.
    pub available: u32,
    /// The number of spare pods that will fit on nodes that are being added.
    pub coming: u32,
    /// Why Tidegate adds no node for the spare pods that fit nowhere.
    pub message: Option<String>,
}

/// The number of machines in each state. Each machine is counted once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub struct MachineCounts {
    /// The number of machines that have been requested from the provider and have
    /// not registered as nodes yet.
    pub ordered: u32,
    /// The number of new nodes that have registered and are not usable yet, for
    /// example because they are not Ready or still have a startup taint.
    pub starting: u32,
    /// The number of nodes that are Ready and usable, and are not being removed.
    pub ready: u32,
    /// The number of machines that are broken, have lost their Node, or did not
    /// become usable nodes within scaleUp.maxProvisionTime.
    pub unready: u32,
    /// The number of machines that are being removed.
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
