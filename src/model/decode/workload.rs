//! From DaemonSets and PodDisruptionBudgets to the model.

use k8s_openapi::{
    api::{core::v1::Toleration, policy::v1::PodDisruptionBudget},
    apimachinery::pkg::{
        apis::meta::v1::{LabelSelector, ObjectMeta},
        util::intstr::IntOrString,
    },
};
use serde::Deserialize;

use super::{
    Admission, Slim, Unreadable, is_zero, metadata, percentage, pod::Template, selector::label_selector,
};
use crate::{
    api::names,
    model::{Coverage, DisruptionBudget, Pod, Slack, UnreadyPods},
};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct DaemonSetObject {
    #[serde(deserialize_with = "metadata")]
    pub metadata: ObjectMeta,
    spec: DaemonSetSpec,
    status: Option<DaemonSetStatus>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct DaemonSetStatus {
    desired_number_scheduled: i32,
    current_number_scheduled: i32,
    number_ready: i32,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct DaemonSetSpec {
    template: Template,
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
    /// Stands in for a DaemonSet that cannot be decoded, so that its pods keep an owner. The pods then show what it requests.
    pub(crate) fn standing_in(daemon_set: &Unreadable) -> Self {
        Self { metadata: daemon_set.metadata.clone(), ..Self::default() }
    }

    pub(crate) fn coverage(&self) -> Coverage {
        // `kubectl create --dry-run` writes a status of zeroes, but no UID.
        let Some(status) = self.status.as_ref().filter(|_| self.metadata.uid.is_some()) else {
            return Coverage::Full;
        };
        match (status.desired_number_scheduled, status.current_number_scheduled) {
            (0, _) => Coverage::NoNodes,
            (_, 0) => Coverage::NoPods,
            (desired, current) if current < desired => Coverage::SomeMissing,
            (desired, _) if status.number_ready < desired => Coverage::SomeUnready,
            _ => Coverage::Full,
        }
    }

    /// The pod that the DaemonSet would start on a new node, after admission. `None` if the DaemonSet is being deleted.
    pub(crate) fn admitted(self, admission: &Admission) -> Option<Pod> {
        if self.metadata.deletion_timestamp.is_some() {
            return None;
        }
        let mut pod = self.spec.template.into_pod(&self.metadata);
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

pub(crate) type BudgetObject = Slim<PodDisruptionBudget, Option<BudgetSpec>, Option<BudgetStatus>>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BudgetSpec {
    min_available: Option<IntOrString>,
    max_unavailable: Option<IntOrString>,
    selector: Option<LabelSelector>,
    unhealthy_pod_eviction_policy: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct BudgetStatus {
    observed_generation: Option<i64>,
    disruptions_allowed: i32,
    current_healthy: i32,
    desired_healthy: i32,
}

impl BudgetSpec {
    fn slack(&self, status: Option<&BudgetStatus>) -> Slack {
        let is_just_met =
            |it: &BudgetStatus| it.desired_healthy > 0 && it.current_healthy == it.desired_healthy;
        match (&self.min_available, &self.max_unavailable) {
            (_, Some(most)) if is_zero(most) => Slack::Never,
            (Some(least), _) if percentage(least) == Some(100) => Slack::Never,
            (Some(_), _) if status.is_some_and(is_just_met) => Slack::AfterSurge,
            _ => Slack::Possible,
        }
    }
}

/// Stands in for a budget that cannot be decoded: it covers its whole namespace, and allows nothing.
pub(crate) fn closed_budget(budget: &Unreadable) -> BudgetObject {
    let spec = BudgetSpec { selector: Some(LabelSelector::default()), ..BudgetSpec::default() };
    Slim::new(budget.metadata.clone(), Some(spec))
}

pub fn disruption_budget(budget: &BudgetObject) -> DisruptionBudget {
    // The API server refuses evictions until the status has caught up with the spec.
    let current =
        budget.status.as_ref().filter(|status| status.observed_generation >= budget.metadata.generation);
    let policy = budget.spec.as_ref().and_then(|spec| spec.unhealthy_pod_eviction_policy.as_deref());
    let is_healthy =
        current.is_some_and(|status| (1..=status.current_healthy).contains(&status.desired_healthy));
    DisruptionBudget {
        unready_pods: match policy {
            Some("AlwaysAllow") => UnreadyPods::Exempt,
            None | Some("IfHealthyBudget") if is_healthy => UnreadyPods::Surplus,
            _ => UnreadyPods::Guarded,
        },
        namespace: budget.metadata.namespace.as_deref().unwrap_or("default").into(),
        selector: label_selector(budget.spec.as_ref().and_then(|spec| spec.selector.as_ref())),
        slack: budget.spec.as_ref().map_or(Slack::Possible, |spec| spec.slack(current)),
        allowed: current.map_or(0, |status| status.disruptions_allowed.max(0).unsigned_abs()),
    }
}
