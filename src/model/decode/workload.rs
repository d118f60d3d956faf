use k8s_openapi::{
    api::{core::v1::Toleration, policy::v1::PodDisruptionBudget},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde::Deserialize;

use super::{Admission, PodObject, metadata, selector::label_selector};
use crate::{
    api::names,
    model::{DisruptionBudget, Pod},
};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct DaemonSetObject {
    #[serde(deserialize_with = "metadata")]
    pub metadata: ObjectMeta,
    spec: DaemonSetSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct DaemonSetSpec {
    template: PodObject,
}

/// What the DaemonSet controller makes each of its pods tolerate.
const ALWAYS_TOLERATED: [(&str, &str); 6] = [
    ("node.kubernetes.io/not-ready", "NoExecute"),
    ("node.kubernetes.io/unreachable", "NoExecute"),
    ("node.kubernetes.io/disk-pressure", "NoSchedule"),
    ("node.kubernetes.io/memory-pressure", "NoSchedule"),
    ("node.kubernetes.io/pid-pressure", "NoSchedule"),
    (names::UNSCHEDULABLE_TAINT, "NoSchedule"),
];

impl DaemonSetObject {
    /// The pod that it would start on a new node, unless it is being deleted.
    pub fn into_pod(self) -> Option<Pod> {
        self.admitted(&Admission::default())
    }

    /// Like [`into_pod`](Self::into_pod), with what admission adds.
    pub fn admitted(self, admission: &Admission) -> Option<Pod> {
        if self.metadata.deletion_timestamp.is_some() {
            return None;
        }
        let mut pod = self.spec.template;
        pod.metadata.name = self.metadata.name;
        pod.metadata.namespace = self.metadata.namespace;
        pod.metadata.annotations.get_or_insert_default().insert(names::DAEMON_POD.into(), "true".into());
        // The controller picks the nodes by the template's own tolerations.
        let tolerations = std::mem::take(&mut pod.spec.tolerations);
        admission.admit(&mut pod);
        pod.spec.tolerations = tolerations;
        let network =
            pod.spec.host_network.then_some(("node.kubernetes.io/network-unavailable", "NoSchedule"));
        pod.spec.tolerations.extend(ALWAYS_TOLERATED.into_iter().chain(network).map(|(key, effect)| {
            Toleration {
                key: Some(key.into()),
                operator: Some("Exists".into()),
                effect: Some(effect.into()),
                ..Toleration::default()
            }
        }));
        pod.to_pod()
    }
}

pub fn disruption_budget(budget: &PodDisruptionBudget) -> DisruptionBudget {
    // The API server refuses evictions until the status has caught up with the spec.
    let current =
        budget.status.as_ref().filter(|status| status.observed_generation >= budget.metadata.generation);
    DisruptionBudget {
        namespace: budget.metadata.namespace.as_deref().unwrap_or("default").into(),
        selector: label_selector(budget.spec.as_ref().and_then(|spec| spec.selector.as_ref())),
        allowed: current.map_or(0, |status| status.disruptions_allowed.max(0).unsigned_abs()),
    }
}
