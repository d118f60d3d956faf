//! The workloads that keep a number of pods running.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::{Lookup, PodSets, Uncounted};
use crate::{
    api::names,
    cli::{
        files::{Field, Object},
        preview::scenario::{
            owners::{Id, LEADER_WORKER_SET_NAME},
            workloads::pod_set::{ControllerKind, PodSet, REPLICA_SET, STATEFUL_SET, Update},
        },
    },
    model::{Operator, Requirement, Selector, decode::label_selector},
};

/// The pods of `object`, from the template and the selector of `source`.
fn replicas(object: &Object, source: &Object, controller: ControllerKind) -> anyhow::Result<PodSet> {
    let count = object.field("spec.replicas").count()?.unwrap_or(1);
    let template = source.field("spec.template");
    let mut set = PodSet::new(object.name(), &template, count, controller)?;
    let stated = [object, source].map(|it| it.field("spec.selector")).into_iter().find(Field::is_set);
    let equal = |labels: Field<'_>| {
        let labels = labels.decode::<Option<BTreeMap<String, String>>>();
        labels.map(|match_labels| LabelSelector { match_labels, ..LabelSelector::default() })
    };
    let selector = match stated {
        Some(labels) if object.kind == "ReplicationController" => equal(labels)?,
        Some(selector) => selector.decode()?,
        None => equal(template.get("metadata.labels"))?,
    };
    let selector = label_selector(Some(&selector));
    set.selector = if selector.0.is_empty() { Selector::nothing() } else { selector };
    set.may_overlap = true;
    Ok(set)
}

pub(super) fn replica_set(object: &Object, _: Lookup<'_>) -> PodSets {
    let controller = if object.kind == "ReplicaSet" { REPLICA_SET } else { ("v1", "ReplicationController") };
    Ok(vec![replicas(object, object, controller)?.updated(Update::Scale)])
}

pub(super) fn deployment(object: &Object, _: Lookup<'_>) -> PodSets {
    let update = if object.field("spec.paused").is_true()? { Update::Scale } else { Update::ROLL };
    let set = replicas(object, object, REPLICA_SET)?;
    Ok(vec![set.labelled(names::POD_TEMPLATE_HASH, object.name()).updated(update)])
}

/// The workload that a Rollout takes its template from.
pub(in crate::cli::preview::scenario::workloads) fn workload_ref(rollout: &Object) -> Option<Id> {
    let kind = rollout.text("/spec/workloadRef/kind").unwrap_or("Deployment");
    Some(Id::new(kind, rollout.namespace(), rollout.text("/spec/workloadRef/name")?))
}

pub(super) fn rollout(object: &Object, lookup: Lookup<'_>) -> PodSets {
    let missing = |id: &Id| Uncounted(format!("add {id}, which has its template"));
    let source = workload_ref(object).map(|id| lookup(&id).ok_or_else(|| missing(&id))).transpose()?;
    // An aborted Rollout stays at its last stable template until it is changed.
    let is_aborted = object.is_from_cluster() && object.value["status"]["abort"] == true;
    let update =
        if is_aborted || object.field("spec.paused").is_true()? { Update::Scale } else { Update::ROLL };
    let set = replicas(object, source.as_ref().unwrap_or(object), REPLICA_SET)?;
    Ok(vec![set.labelled("rollouts-pod-template-hash", object.name()).updated(update)])
}

fn update_strategy(object: &Object) -> anyhow::Result<Update> {
    let strategy = object.field("spec.updateStrategy");
    let partition = strategy.get("rollingUpdate.partition").count()?.unwrap_or(0);
    Ok(if strategy.value["type"] == "OnDelete" { Update::Scale } else { Update::Roll { partition } })
}

pub(super) fn stateful_set(object: &Object, _: Lookup<'_>) -> PodSets {
    let mut set = replicas(object, object, STATEFUL_SET)?.stateful().updated(update_strategy(object)?);
    let first = object.field("spec.ordinals.start").count()?.unwrap_or(0);
    set.ordinals = first..first + set.ordinals.len();
    Ok(vec![set.with_claims(&object.field("spec.volumeClaimTemplates"))?])
}

/// The planner adds a DaemonSet's pods to new nodes, so the set is only for finding and updating the running ones.
pub(super) fn daemon_set(object: &Object, _: Lookup<'_>) -> PodSets {
    Ok(vec![replicas(object, object, ("apps/v1", "DaemonSet"))?.updated(update_strategy(object)?)])
}

pub(super) fn leader_worker_set(object: &Object, _: Lookup<'_>) -> PodSets {
    const WORKER_INDEX: &str = "leaderworkerset.sigs.k8s.io/worker-index";
    let (name, group) = (object.name(), object.field("spec.leaderWorkerTemplate"));
    let groups = object.field("spec.replicas").count()?.unwrap_or(1);
    let workers = group.get("size").count()?.unwrap_or(1).saturating_sub(1).saturating_mul(groups);
    let partition = object.field("spec.rolloutStrategy.rollingUpdateConfiguration.partition").count()?;
    let update = if partition > Some(0) { Update::Scale } else { Update::ROLL };
    let set = |set_name: &str, template: &Field<'_>, count| {
        let set = PodSet::new(set_name, template, count, STATEFUL_SET)?.updated(update);
        set.selected_by(LEADER_WORKER_SET_NAME, name).with_claims(&group.get("volumeClaimTemplates"))
    };
    let (leader, worker) = (group.get("leaderTemplate"), group.get("workerTemplate"));
    let leaders = set(name, if leader.is_set() { &leader } else { &worker }, groups)?;
    let mut workers = set(&format!("{name}-worker"), &worker, workers)?;
    workers
        .selector
        .0
        .push(Requirement { key: WORKER_INDEX.into(), operator: Operator::NotIn(vec!["0".into()]) });
    Ok(vec![leaders.selected_by(WORKER_INDEX, "0").stateful(), workers])
}
