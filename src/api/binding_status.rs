//! The status of a TargetGroupBinding.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{CommonStatus, Duration, IpFamily, TargetType};

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct TargetGroupBindingStatus {
    #[serde(flatten)]
    pub common: CommonStatus,
    #[serde(rename = "targetGroupARN")]
    pub target_group_arn: Option<String>,
    pub target_type: Option<TargetType>,
    pub ip_address_type: Option<IpFamily>,
    pub target_group_protocol: Option<String>,
    /// The propagation delay in force: the spec's, or else the default for the target group's protocol.
    pub propagation_delay: Option<Duration>,
    /// The number of targets in each state, as last read. In a shared target group, only this binding's targets are counted.
    pub targets: Option<TargetCounts>,
    /// How many pods wait for this binding to open their readiness gate.
    pub closed_gates: Option<u32>,
    /// The ten oldest pods that wait for this binding to open their readiness gate.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waiting_pods: Vec<WaitingPod>,
    /// How many of the Service's pods are targets but have no readiness gate. A rollout does not wait for such pods to become healthy.
    pub pods_without_gate: Option<u32>,
    /// How many of the Service's pods fit on no node.
    pub pods_without_room: Option<u32>,
    /// In DryRun: the first 50 targets that would be registered.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub would_register: Vec<String>,
    /// In DryRun: the first 50 targets that would be deregistered.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub would_deregister: Vec<String>,
    /// A digest of the targets when they were last in sync. A new leader uses it to read unchanged target groups last.
    pub checkpoint: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct TargetCounts {
    pub healthy: u32,
    pub initial: u32,
    /// The number of targets that are unhealthy, unused or unavailable.
    pub unhealthy: u32,
    pub draining: u32,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct WaitingPod {
    pub name: String,
    pub reason: String,
    pub message: String,
}
