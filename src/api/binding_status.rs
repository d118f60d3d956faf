//! The status of a TargetGroupBinding.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{CommonStatus, Duration, IpFamily, TargetType};

/// The state of the target group and of the Service's pods, as Tidegate last
/// observed them.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct TargetGroupBindingStatus {
    #[serde(flatten)]
    pub common: CommonStatus,
    /// The ARN of the target group, as read from AWS.
    #[serde(rename = "targetGroupARN")]
    pub target_group_arn: Option<String>,
    /// The target group's type, as read from AWS: ip for pod addresses, or instance
    /// for nodes.
    pub target_type: Option<TargetType>,
    /// The target group's IP family, as read from AWS: ipv4 or ipv6.
    pub ip_address_type: Option<IpFamily>,
    /// The target group's protocol, as read from AWS, such as HTTP or TCP.
    pub target_group_protocol: Option<String>,
    /// How long Tidegate assumes that the load balancer keeps sending new requests
    /// to a deregistered target. The value is spec.propagationDelay, or else the
    /// default for the target group's protocol.
    pub propagation_delay: Option<Duration>,
    /// The number of targets in each state of health, as last read from AWS. In a
    /// target group that is shared with others, only this binding's targets are
    /// counted.
    pub targets: Option<TargetCounts>,
    /// The number of pods that are not Ready because this binding's readiness gate
    /// is still closed. The gate opens once the pod's target is healthy in the
    /// target group.
    pub closed_gates: Option<u32>,
    /// The ten oldest pods whose readiness gate for this binding is still closed,
    /// each with the reason.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waiting_pods: Vec<WaitingPod>,
    /// The number of the Service's pods that are targets but lack the binding's
    /// readiness gate. A rollout does not wait for such pods to become healthy in
    /// the target group.
    pub pods_without_gate: Option<u32>,
    /// The number of the Service's pods that are pending because they fit on no
    /// node.
    pub pods_without_room: Option<u32>,
    /// The targets that Tidegate would register if the binding were Active. This
    /// field is present only in DryRun, and lists at most 50 targets.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub would_register: Vec<String>,
    /// The targets that Tidegate would deregister if the binding were Active. This
    /// field is present only in DryRun, and lists at most 50 targets.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub would_deregister: Vec<String>,
    /// A digest of the targets when they were last in sync, for Tidegate's own use.
    /// A newly elected leader uses the digest to read changed target groups before
    /// unchanged ones.
    pub checkpoint: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct TargetCounts {
    /// The number of targets that pass the load balancer's health checks.
    pub healthy: u32,
    /// The number of targets that the load balancer is still registering or
    /// checking for the first time.
    pub initial: u32,
    /// The number of targets that AWS reports as unhealthy, unused or unavailable.
    pub unhealthy: u32,
    /// The number of deregistered targets whose connections the load balancer is
    /// still draining.
    pub draining: u32,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct WaitingPod {
    /// The name of the pod whose readiness gate is closed.
    pub name: String,
    /// Why the pod's readiness gate is closed, as a code from Tidegate or AWS, such
    /// as ContainersNotReady or Target.NotInUse.
    pub reason: String,
    /// An explanation of why the pod's readiness gate is closed, for people to
    /// read.
    pub message: String,
}
