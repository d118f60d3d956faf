//! Writes to pods, and evicts them. Each write names the pod's UID, so none lands on a successor of the same name.

use chrono::Utc;
use kube::{
    Api, Client,
    api::{ListParams, Patch, PostParams},
    core::Status,
};
use serde_json::{Map, Value, json};

use super::{api_code, as_ourselves, describe, unless_gone};
use crate::{
    api::{Acknowledgement, SurgeRecord, Time, names, to_the_second},
    model::{
        Gate, Pod,
        decode::{BudgetObject, PodObject, disruption_budget},
        digest,
    },
    planner::{
        Restoration,
        removal::{Eviction, EvictionResult, SurgeResult},
        targets::GateState,
    },
};

/// `DisruptionBudgetCause` of the API group `policy/v1`.
const BUDGET_CAUSE: &str = "DisruptionBudget";

fn api(client: &Client, pod: &Pod) -> Api<PodObject> {
    Api::namespaced(client.clone(), &pod.identity.namespace)
}

pub(crate) async fn write_gate(
    client: &Client,
    pod: &Pod,
    gate: &Gate,
    state: &GateState,
) -> kube::Result<()> {
    let mut condition =
        json!({"type": *gate.kind, "status": state.status, "reason": state.reason, "message": state.message});
    if gate.status != Some(state.status) {
        condition["lastTransitionTime"] = to_the_second(Utc::now()).into();
    }
    let patch = json!({"metadata": {"uid": *pod.uid}, "status": {"conditions": [condition]}});
    unless_gone(api(client, pod).patch_status(&pod.name, &as_ourselves(), &Patch::Strategic(patch)).await)
}

/// Asks the bindings to take the pod out of their target groups.
pub(crate) async fn mark(client: &Client, pod: &Pod, now: Time) -> kube::Result<()> {
    annotate(client, pod, Map::from_iter([(names::LEAVING.into(), json!(now))])).await
}

/// Takes the mark off, with the answers to it.
pub(crate) async fn unmark(client: &Client, pod: &Pod) -> kube::Result<()> {
    annotate(client, pod, without_mark(pod)).await
}

fn without_mark(pod: &Pod) -> Map<String, Value> {
    let keys = pod.serving.acknowledgements().iter().map(key_for).chain([names::LEAVING.into()]);
    keys.map(|key| (key, Value::Null)).collect()
}

/// Takes the pod out of its ReplicaSet, which then starts a successor. The ReplicaSet stays an owner without control,
/// so that the pod is deleted with it even while Tidegate is down.
pub(crate) async fn surge(client: &Client, pod: &Pod, record: &SurgeRecord) -> SurgeResult {
    let annotations = Map::from_iter([(names::SURGE.into(), json!(record).to_string().into())]);
    match set_membership(client, pod, None, annotations).await {
        Ok(()) => SurgeResult::Begun,
        Err(error) if matches!(api_code(&error), Some(400 | 403 | 422)) => {
            SurgeResult::Denied(describe(&error))
        }
        Err(error) => SurgeResult::Failed(describe(&error)),
    }
}

/// Undoes [`surge`], and takes off the pod's mark with it.
pub(crate) async fn restore(
    client: &Client,
    Restoration { pod, is_deregistered }: &Restoration,
) -> kube::Result<()> {
    let mut annotations = without_mark(pod);
    annotations.insert(names::SURGE.into(), Value::Null);
    annotations
        .extend(is_deregistered.then(|| (names::POD_DELETION_COST.into(), i32::MIN.to_string().into())));
    let hash = pod.handling.surge.as_ref().map(|record| record.template_hash.as_str());
    set_membership(client, pod, hash, annotations).await
}

/// The label and the owner reference change in one write. A ReplicaSet that saw only one of them would drop the reference.
async fn set_membership(
    client: &Client,
    pod: &Pod,
    template_hash: Option<&str>,
    annotations: Map<String, Value>,
) -> kube::Result<()> {
    let owners =
        pod.handling.owner.iter().map(|it| json!({"uid": *it.uid, "controller": template_hash.is_some()}));
    let metadata = json!({
        "uid": *pod.uid,
        "labels": {names::POD_TEMPLATE_HASH: template_hash},
        "annotations": annotations,
        "ownerReferences": Vec::from_iter(owners),
    });
    let patch = Patch::Strategic(json!({"metadata": metadata}));
    unless_gone(api(client, pod).patch(&pod.name, &as_ourselves(), &patch).await)
}

/// Sets our nomination of the pod, or with `None` withdraws it. The status subresource takes annotations too.
pub(crate) async fn nominate(client: &Client, pod: &Pod, node: Option<&str>) -> kube::Result<()> {
    let metadata = json!({"uid": *pod.uid, "annotations": {names::NOMINATED: node}});
    let patch = Patch::Merge(json!({"metadata": metadata, "status": {"nominatedNodeName": node}}));
    unless_gone(api(client, pod).patch_status(&pod.name, &as_ourselves(), &patch).await)
}

/// Writes a binding's answer to the pod's mark.
pub(crate) async fn acknowledge(client: &Client, pod: &Pod, answer: &Acknowledgement) -> kube::Result<()> {
    annotate(client, pod, as_annotation(answer)).await
}

pub(crate) async fn evict(client: &Client, eviction: &Eviction) -> EvictionResult {
    let pod = &eviction.pod;
    let body = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name},
        "deleteOptions": {"preconditions": {"uid": *pod.uid}, "gracePeriodSeconds": eviction.grace_seconds},
    });
    let params = PostParams { dry_run: eviction.dry_run, ..PostParams::default() };
    match api(client, pod).create_subresource::<_, Status>("eviction", &pod.name, &params, &body).await {
        Ok(_) => EvictionResult::Accepted,
        Err(error) => eviction_result(&error),
    }
}

/// What an error from the eviction API means. Its status code alone does not tell.
pub fn eviction_result(error: &kube::Error) -> EvictionResult {
    let why = describe(error);
    let kube::Error::Api(status) = error else { return EvictionResult::Failed(why) };
    let details = status.details.as_ref();
    let has_budget_cause =
        details.is_some_and(|it| it.causes.iter().any(|cause| cause.reason == BUDGET_CAUSE));
    let is_about_budget = details.is_some_and(|it| it.kind == "poddisruptionbudgets");
    match status.code {
        429 if has_budget_cause => EvictionResult::RefusedByBudget(why),
        // API Priority and Fairness answers 429 too, and so may an admission webhook or a proxy.
        429 => EvictionResult::TryLater(why),
        // The API server passes on the errors of its own write to the budget. The pod is still there.
        404 | 409 if is_about_budget => EvictionResult::TryLater(why),
        404 | 409 => EvictionResult::Gone,
        _ => EvictionResult::Failed(why),
    }
}

/// How many disruptions the budget with this `namespace/name` allows, from the API server. `None` if it is gone.
pub(crate) async fn disruptions_allowed(client: &Client, key: &str) -> kube::Result<Option<u32>> {
    let (namespace, name) = key.split_once('/').unwrap_or_default();
    // Tidegate may list budgets, but is not granted `get` on them.
    let named = ListParams::default().fields(&format!("metadata.name={name}"));
    let budgets = Api::<BudgetObject>::namespaced(client.clone(), namespace).list(&named).await?;
    Ok(budgets.iter().next().map(|budget| disruption_budget(budget).allowed))
}

fn key_for(answer: &Acknowledgement) -> String {
    format!("{}{}", names::ACKNOWLEDGEMENT_PREFIX, digest(&answer.binding))
}

pub(super) fn as_annotation(answer: &Acknowledgement) -> Map<String, Value> {
    Map::from_iter([(key_for(answer), json!(answer).to_string().into())])
}

async fn annotate(client: &Client, pod: &Pod, annotations: Map<String, Value>) -> kube::Result<()> {
    let patch = json!({"metadata": {"uid": *pod.uid, "annotations": annotations}});
    unless_gone(api(client, pod).patch(&pod.name, &as_ourselves(), &Patch::Merge(patch)).await)
}
