use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{CommonStatus, IpFamily, TargetType};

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
    /// As last read. In a shared group, only this binding's own.
    pub targets: Option<TargetCounts>,
    /// How many pods wait for this binding to open their readiness gate.
    pub closed_gates: Option<u32>,
    /// The oldest ten of them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waiting_pods: Vec<WaitingPod>,
    /// How many of the Service's pods are targets and have no gate, so that a rollout does not wait for them.
    pub pods_without_gate: Option<u32>,
    /// How many of the Service's pods fit on no node.
    pub pods_without_room: Option<u32>,
    /// In DryRun, the first 50.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub would_register: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub would_deregister: Vec<String>,
    /// A digest of the targets when they were last in sync. A new leader reads the unchanged groups last.
    pub checkpoint: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct TargetCounts {
    pub healthy: u32,
    pub initial: u32,
    /// With those that are unused or unavailable.
    pub unhealthy: u32,
    pub draining: u32,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct WaitingPod {
    pub name: String,
    pub reason: String,
    pub message: String,
}
