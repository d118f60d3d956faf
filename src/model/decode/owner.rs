//! From a ReplicaSet, ReplicationController, StatefulSet or Job to what an eviction needs to know of it.

use k8s_openapi::{Resource, api::apps::v1::StatefulSet, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde::Deserialize;

use super::{Condition, Slim, controller_of, pod::Template};
use crate::model::{Controller, Revision, Symbol, WorkloadRef};

/// A ReplicaSet, a ReplicationController or a Job.
pub(crate) type OwnerObject<K> = Slim<K, Spec, Status>;
/// Only a StatefulSet's template is decoded in full, since only its pods are replaced by pods of another revision.
pub type StatefulSetObject = Slim<StatefulSet, StatefulSetSpec, Status>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Spec {
    replicas: Option<u32>,
    template: PinningTemplate,
    pod_failure_policy: FailurePolicy,
}

/// A pod template, as far as it pins its pods to a node. A cluster has thousands of ReplicaSets, so the rest is skipped.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct PinningTemplate {
    spec: PinningSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct PinningSpec {
    node_name: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct StatefulSetSpec {
    replicas: Option<u32>,
    ordinals: Option<Ordinals>,
    pod_management_policy: Option<String>,
    template: Template,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Ordinals {
    start: u32,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    conditions: Vec<Condition>,
    update_revision: Option<Symbol>,
    ready_replicas: u32,
    available_replicas: u32,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct FailurePolicy {
    rules: Option<Vec<Rule>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Rule {
    action: String,
    on_exit_codes: Option<ExitCodes>,
    on_pod_conditions: Option<Vec<Condition>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct ExitCodes {
    operator: String,
    values: Vec<i32>,
}

const DISRUPTION_TARGET: &str = "DisruptionTarget";
/// The conditions that every evicted pod has, with one status or the other.
const USUAL_CONDITIONS: [&str; 6] = [
    DISRUPTION_TARGET,
    "Ready",
    "ContainersReady",
    "Initialized",
    "PodScheduled",
    "PodReadyToStartContainers",
];
/// The exit codes of a container that SIGKILL or SIGTERM has ended.
const SIGNALLED: [i32; 2] = [137, 143];

impl Rule {
    fn matches_every_eviction(&self) -> bool {
        let mut patterns = self.on_pod_conditions.iter().flatten();
        patterns.any(|it| it.kind.as_str() == DISRUPTION_TARGET && ["", "True"].contains(&it.status.as_str()))
    }

    fn may_match_an_eviction(&self) -> bool {
        let has_signal = |codes: &ExitCodes| SIGNALLED.iter().any(|code| codes.values.contains(code));
        self.on_exit_codes.as_ref().is_some_and(|codes| codes.operator != "In" || has_signal(codes))
            || self.on_pod_conditions.iter().flatten().any(|it| USUAL_CONDITIONS.contains(&it.kind.as_str()))
    }
}

impl FailurePolicy {
    /// The first rule that matches decides, so a rule that ignores disruptions can come too late.
    fn ignores_disruptions(&self) -> bool {
        let decides = |rule: &&Rule| match rule.action.as_str() {
            "Ignore" => rule.matches_every_eviction(),
            _ => rule.may_match_an_eviction(),
        };
        self.rules.iter().flatten().find(decides).is_some_and(|rule| rule.action == "Ignore")
    }
}

impl Status {
    fn cannot_create_pods(&self) -> bool {
        self.conditions.iter().any(|it| it.kind.as_str() == "ReplicaFailure" && it.status.as_str() == "True")
    }
}

/// The object itself, and then its controller.
fn workloads<K: Resource>(metadata: &ObjectMeta) -> Vec<WorkloadRef> {
    let namespace = metadata.namespace.as_deref().unwrap_or("default");
    let reference = |group: &str, kind: &str, name: &str| WorkloadRef {
        group: group.into(),
        kind: kind.into(),
        key: format!("{namespace}/{name}").into(),
    };
    let parent = controller_of(metadata).map(|it| {
        reference(it.api_version.split_once('/').map_or("", |(group, _)| group), &it.kind, &it.name)
    });
    [reference(K::GROUP, K::KIND, metadata.name.as_deref().unwrap_or_default())]
        .into_iter()
        .chain(parent)
        .collect()
}

pub fn controller<K: Resource>(owner: OwnerObject<K>) -> Controller {
    let namespace = owner.metadata.namespace.as_deref().unwrap_or("default");
    let deployment = controller_of(&owner.metadata)
        .filter(|it| it.kind == "Deployment" && it.api_version.starts_with("apps/"));
    Controller {
        deployment: deployment.map(|it| format!("{namespace}/{}", it.name).into()),
        workloads: workloads::<K>(&owner.metadata),
        replicas: owner.spec.replicas,
        available: owner.status.available_replicas,
        names_node: owner.spec.template.spec.node_name.is_some_and(|name| !name.is_empty()),
        cannot_create_pods: owner.status.cannot_create_pods(),
        ignores_disruptions: owner.spec.pod_failure_policy.ignores_disruptions(),
        revision: None,
        ordered_from: None,
        awaits_min_ready_seconds: false,
    }
}

pub(crate) fn stateful_set_controller(set: StatefulSetObject) -> Controller {
    let template = set.spec.template;
    let is_ordered = set.spec.pod_management_policy.as_deref() != Some("Parallel");
    Controller {
        names_node: template.spec.node_name.as_ref().is_some_and(|name| !name.is_empty()),
        cannot_create_pods: set.status.cannot_create_pods(),
        workloads: workloads::<StatefulSet>(&set.metadata),
        replicas: set.spec.replicas,
        ordered_from: is_ordered.then(|| set.spec.ordinals.unwrap_or_default().start),
        awaits_min_ready_seconds: set.status.available_replicas < set.status.ready_replicas,
        revision: set.status.update_revision.and_then(|hash| {
            Some(Revision { hash, shape: template.into_pod(&set.metadata).to_pod()?.shape })
        }),
        ..Controller::default()
    }
}
