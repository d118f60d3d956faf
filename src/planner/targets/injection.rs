//! What the webhook adds to a new pod, so that a rollout fails no request.
//!
//! A readiness gate keeps the old pod until the new pod's target is healthy. A preStop sleep keeps the old pod serving
//! until the load balancer has stopped sending to it. The API server may show the webhook one pod twice, with other
//! webhooks' changes in between, so each edit adds only what is missing.

use k8s_openapi::api::core::v1::{Container, LifecycleHandler, Pod, PodReadinessGate, PodSpec, SleepAction};

use super::propagation_delay;
use crate::{
    api::{Duration, Mode, TargetGroupBinding, TargetType, names},
    model::{Gate, decode::annotation},
};

/// The sleep starts with the pod's deletion, but the propagation delay only once the target has been deregistered.
const DEREGISTRATION_SECONDS: i64 = 5;
/// Older API servers drop a sleep action. Some then refuse the pod, because its hook is empty.
const FIRST_MINOR_VERSION_WITH_SLEEP: u32 = 30;
const DEFAULT_GRACE_SECONDS: i64 = 30;

/// What one binding needs of the pods that its Service selects.
#[derive(Debug, PartialEq)]
pub struct Injection {
    binding: String,
    propagation_delay: Duration,
}

impl Injection {
    /// `None` for a binding that registers no pods. `kind` and `protocol` are its group's, once that has been read.
    pub fn of(
        binding: &TargetGroupBinding,
        kind: Option<TargetType>,
        protocol: Option<&str>,
    ) -> Option<Self> {
        let spec = &binding.spec;
        (spec.mode == Mode::Active && kind.or(spec.target_type) != Some(TargetType::Instance)).then(|| Self {
            binding: binding.metadata.name.clone().unwrap_or_default(),
            propagation_delay: propagation_delay(spec, protocol),
        })
    }
}

/// Gives a new pod what its bindings need. `minor_version` is the API server's.
pub fn inject(pod: &mut Pod, injections: &[Injection], minor_version: Option<u32>) {
    // A mirror pod only shows a static pod, which the kubelet runs from its own file.
    let is_mirror = annotation(&pod.metadata, names::MIRROR_POD).is_some();
    let Some(spec) = pod.spec.as_mut().filter(|_| !is_mirror) else { return };
    injections.iter().for_each(|injection| add_gate(spec, &injection.binding));

    let delay = injections.iter().map(|it| it.propagation_delay).max().unwrap_or_default();
    if delay > Duration::ZERO && minor_version >= Some(FIRST_MINOR_VERSION_WITH_SLEEP) && may_sleep(spec) {
        add_sleep(pod, delay.get().as_secs_f64().ceil() as i64 + DEREGISTRATION_SECONDS);
    }
}

fn add_gate(spec: &mut PodSpec, binding: &str) {
    let gates = spec.readiness_gates.get_or_insert_default();
    if gates.iter().all(|gate| Gate::binding_of(&gate.condition_type) != Some(binding)) {
        gates.push(PodReadinessGate { condition_type: format!("{}{binding}", names::GATE_PREFIX) });
    }
}

/// A pod that runs to completion is never rolled out, and a sleep would let it run past its deadline.
/// A grace period of zero is the user's word that the pod is to go at once.
fn may_sleep(spec: &PodSpec) -> bool {
    spec.restart_policy.as_deref().is_none_or(|policy| policy == "Always") && grace_seconds(spec) > 0
}

fn grace_seconds(spec: &PodSpec) -> i64 {
    spec.termination_grace_period_seconds.unwrap_or(DEFAULT_GRACE_SECONDS)
}

/// Every container sleeps, since the one that listens may need the others. Native sidecars need no sleep, because the
/// kubelet stops them last.
fn add_sleep(pod: &mut Pod, seconds: i64) {
    let recorded =
        annotation(&pod.metadata, names::ORIGINAL_GRACE_PERIOD).and_then(|it| it.parse::<i64>().ok());
    let Some(spec) = &mut pod.spec else { return };
    if recorded.is_none() && spec.containers.iter().all(has_pre_stop) {
        return;
    }
    spec.containers.iter_mut().filter(|it| !has_pre_stop(it)).for_each(|it| add_hook(it, seconds));

    // The sleep counts toward the grace period, and the API server refuses a sleep that is longer. If another webhook
    // has set a new grace period since the first call, that one is extended in turn.
    let grace = grace_seconds(spec);
    if recorded.map(|original| original.saturating_add(seconds)) != Some(grace) {
        spec.termination_grace_period_seconds = Some(grace.saturating_add(seconds));
        let annotations = pod.metadata.annotations.get_or_insert_default();
        annotations.insert(names::ORIGINAL_GRACE_PERIOD.into(), grace.to_string());
    }
}

/// A webhook that predates the sleep action may drop it, and so leave an empty hook that the API server would refuse.
fn has_pre_stop(container: &Container) -> bool {
    let hook = container.lifecycle.as_ref().and_then(|lifecycle| lifecycle.pre_stop.as_ref());
    hook.is_some_and(|hook| *hook != LifecycleHandler::default())
}

fn add_hook(container: &mut Container, seconds: i64) {
    let hook = LifecycleHandler { sleep: Some(SleepAction { seconds }), ..Default::default() };
    if container.lifecycle.get_or_insert_default().pre_stop.replace(hook).is_none() {
        // The hook also runs when a probe restarts the container, within that probe's own grace period if it has one.
        let probes = [&mut container.liveness_probe, &mut container.startup_probe].into_iter().flatten();
        for grace in probes.filter_map(|probe| probe.termination_grace_period_seconds.as_mut()) {
            *grace = grace.saturating_add(seconds);
        }
    }
}
