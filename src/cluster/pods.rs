//! What Tidegate writes on pods. Each write names the pod's UID, so none lands on a successor of the same name.

use chrono::Utc;
use kube::{Api, Client, api::Patch};
use serde_json::{Map, Value, json};

use super::{as_ourselves, unless_gone};
use crate::{
    api::{Acknowledgement, Time, names, to_the_second},
    model::{Gate, Pod, decode::PodObject, digest},
    planner::targets::GateState,
};

fn api(client: &Client, pod: &Pod) -> Api<PodObject> {
    Api::namespaced(client.clone(), &pod.identity.namespace)
}

pub async fn write_gate(client: &Client, pod: &Pod, gate: &Gate, state: &GateState) -> kube::Result<()> {
    let mut condition =
        json!({"type": *gate.kind, "status": state.status, "reason": state.reason, "message": state.message});
    if gate.status != Some(state.status) {
        condition["lastTransitionTime"] = to_the_second(Utc::now()).into();
    }
    let patch = json!({"metadata": {"uid": *pod.uid}, "status": {"conditions": [condition]}});
    unless_gone(api(client, pod).patch_status(&pod.name, &as_ourselves(), &Patch::Strategic(patch)).await)
}

/// Asks the bindings to take the pod out of their groups.
pub async fn mark(client: &Client, pod: &Pod, now: Time) -> kube::Result<()> {
    annotate(client, pod, Map::from_iter([(names::LEAVING.into(), json!(now))])).await
}

/// Takes the mark off, with the answers to it.
pub async fn unmark(client: &Client, pod: &Pod) -> kube::Result<()> {
    let keys = pod.serving.acknowledgements().iter().map(key_for).chain([names::LEAVING.into()]);
    annotate(client, pod, keys.map(|key| (key, Value::Null)).collect()).await
}

pub async fn acknowledge(client: &Client, pod: &Pod, answer: &Acknowledgement) -> kube::Result<()> {
    annotate(client, pod, as_annotation(answer)).await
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
