//! How long a deregistered target may still get requests, and whether a Service's pods outlast that.

use std::sync::Arc;

use crate::{
    api::{Duration, TargetGroupBinding, TargetGroupBindingSpec, names},
    model::Pod,
};

const APPLICATION_BALANCER_DELAY: Duration = Duration::seconds(15);
/// AWS documents no figure. Users have measured about this long, whatever the group's deregistration delay.
const NETWORK_BALANCER_DELAY: Duration = Duration::minutes(2);

/// Only an Application Load Balancer takes HTTP and HTTPS groups. An unknown protocol gets the longer, safer delay.
fn default_delay(protocol: Option<&str>) -> Duration {
    match protocol {
        Some("HTTP" | "HTTPS") => APPLICATION_BALANCER_DELAY,
        _ => NETWORK_BALANCER_DELAY,
    }
}

/// How long a deregistered target may still get new requests. `protocol` is the group's, once it has been read.
pub fn propagation_delay(spec: &TargetGroupBindingSpec, protocol: Option<&str>) -> Duration {
    let stated = spec.target_group_protocol.map(|it| it.to_string());
    spec.propagation_delay.unwrap_or_else(|| default_delay(protocol.or(stated.as_deref())))
}

/// The condition `RolloutSafe`: whether an ordinary rollout fails no request.
#[derive(Debug)]
pub struct RolloutSafety {
    pub is_safe: bool,
    pub reason: &'static str,
    pub message: String,
}

pub(crate) fn lacks_gate(pod: &Pod, binding: &TargetGroupBinding) -> bool {
    pod.serving.gates().iter().all(|gate| Some(gate.binding()) != binding.metadata.name.as_deref())
}

/// `pods` are the binding's targets, and `protocol` is its group's. `None` while the answer depends on an unread group.
pub fn rollout_safety(
    binding: &TargetGroupBinding,
    protocol: Option<&str>,
    pods: &[&Arc<Pod>],
) -> Option<RolloutSafety> {
    let hazard = |reason, message| Some(RolloutSafety { is_safe: false, reason, message });
    if let Some(pod) = pods.iter().find(|pod| lacks_gate(pod, binding)) {
        let message = format!(
            "Pod {} has no readiness gate, so a rollout does not wait for its target: restart it. New pods get a gate while the webhook is on, unless they or their namespace opt out with {}",
            pod.name,
            names::INJECT
        );
        return hazard("PodsWithoutGate", message);
    }
    let spec = &binding.spec;
    if protocol.is_none() && spec.target_group_protocol.is_none() && spec.propagation_delay.is_none() {
        return None;
    }
    let delay = propagation_delay(spec, protocol);
    let lasts = |pod: &Pod| pod.serving.pre_stop_seconds().min(pod.handling.grace_seconds);
    if let Some(pod) = pods.iter().find(|pod| u64::from(lasts(pod)) < delay.get().as_secs()) {
        let message = format!(
            "Pod {} is told to stop {}s after its deletion, and may get requests for {delay}: give it a preStop sleep that long within its grace period, or have the webhook add one to a new pod",
            pod.name,
            lasts(pod)
        );
        return hazard("PodsExitTooSoon", message);
    }
    let mut message = format!("Every target has a gate, and outlasts the propagation delay of {delay}");
    if let Some(protocol) = protocol.filter(|_| delay < default_delay(protocol)) {
        let usual = default_delay(Some(protocol));
        message += &format!(". That is spec.propagationDelay: the default for a {protocol} group is {usual}");
    }
    Some(RolloutSafety { is_safe: true, reason: "RolloutSafe", message })
}
