//! From a pod to what load balancers need to know of it.

use k8s_openapi::{api::core::v1::LifecycleHandler, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde::Deserialize;

use super::{Condition, annotation, pod_spec::PodSpec};
use crate::{
    api::{Acknowledgement, ConditionStatus, names},
    model::{
        Gate, Interned, Serving, Symbol,
        serving::{Listening, Signals},
    },
};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct ReadinessGate {
    condition_type: Symbol,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Lifecycle {
    pre_stop: Option<LifecycleHandler>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct PodIp {
    ip: String,
}

pub(super) fn serving(
    metadata: &ObjectMeta,
    spec: &PodSpec,
    phase: &str,
    conditions: &[Condition],
    ips: &[PodIp],
) -> Serving {
    let condition = |kind: &str| conditions.iter().find(|condition| condition.kind.as_str() == kind);
    let gate = |kind: &Symbol| Gate {
        kind: kind.clone(),
        status: condition(kind).map(|condition| match condition.status.as_str() {
            "True" => ConditionStatus::True,
            "False" => ConditionStatus::False,
            _ => ConditionStatus::Unknown,
        }),
        reason: condition(kind).map_or("", |condition| &condition.reason).into(),
    };
    let kinds = spec.readiness_gates.iter().map(|gate| &gate.condition_type);
    let signals = Signals {
        gates: kinds.filter(|kind| Gate::binding_of(kind).is_some()).map(gate).collect(),
        mark: annotation(metadata, names::LEAVING).and_then(|text| text.parse().ok()),
        acknowledgements: acknowledgements(metadata),
    };
    let ports = spec.containers.iter().chain(&spec.init_containers).flat_map(|container| &container.ports);
    // A native sidecar's hook holds back no other container's SIGTERM.
    let hooks =
        spec.containers.iter().filter_map(|container| container.lifecycle.as_ref()?.pre_stop.as_ref());
    let listening = Listening {
        named_ports: ports.filter_map(|port| Some((port.name.clone()?, port.container_port))).collect(),
        pre_stop_seconds: hooks.map(|hook| sleep_of(hook).unwrap_or(u32::MAX)).min().unwrap_or(0),
    };
    Serving {
        containers_ready: condition("ContainersReady")
            .is_some_and(|condition| condition.status.as_str() == "True"),
        is_ready: condition("Ready").is_some_and(|condition| condition.status.as_str() == "True"),
        is_unready: condition("Ready").is_some_and(|condition| condition.status.as_str() != "True"),
        is_pending: phase == "Pending",
        addresses: ips.iter().filter_map(|it| it.ip.parse().ok()).collect(),
        listening: (listening != Listening::default()).then(|| Interned::new(listening)),
        signals: (signals != Signals::default()).then(|| Box::new(signals)),
    }
}

pub(super) fn acknowledgements(metadata: &ObjectMeta) -> Vec<Acknowledgement> {
    let annotations = metadata.annotations.iter().flatten();
    let ours = annotations.filter(|(key, _)| key.starts_with(names::ACKNOWLEDGEMENT_PREFIX));
    ours.filter_map(|(_, text)| serde_json::from_str(text).ok()).collect()
}

/// The seconds of a hook that does nothing but sleep.
fn sleep_of(hook: &LifecycleHandler) -> Option<u32> {
    if let Some(sleep) = &hook.sleep {
        return sleep.seconds.try_into().ok();
    }
    let command = hook.exec.as_ref()?.command.as_ref()?.join(" ");
    match command.split_whitespace().collect::<Vec<_>>()[..] {
        [program, seconds] | [_, "-c", program, seconds] if program.ends_with("sleep") => {
            seconds.trim_end_matches('s').parse().ok()
        }
        _ => None,
    }
}
