//! Reads the pod template, the selector and the replica count of any built-in kind of workload.

use std::{collections::BTreeMap, ops::Range};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta, OwnerReference};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    cli::{files::Object, preview::scenario::load::check_quantities},
    model::{
        Selector,
        decode::{PodObject, label_selector, storage::ClaimObject},
    },
};

pub(super) struct Workload<'a> {
    pub object: &'a Object,
    /// The pod template, with the metadata that the controller adds to each pod.
    pub template: PodObject,
    /// Where the pod's spec is in the object.
    pub path: &'static str,
    pub claims: Vec<ClaimObject>,
    /// Selects the workload's existing pods.
    pub selector: Selector,
    /// The numbers of the pods that the workload keeps running.
    pub ordinals: Range<usize>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WithSpec {
    spec: Spec,
}

/// The fields of all the kinds together.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Spec {
    replicas: Option<u32>,
    selector: Value,
    template: PodObject,
    volume_claim_templates: Vec<ClaimObject>,
    ordinals: Ordinals,
    parallelism: Option<u32>,
    completions: Option<u32>,
    suspend: bool,
    job_template: Option<Box<WithSpec>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Ordinals {
    start: u32,
}

pub(super) fn is_workload(object: &Object) -> bool {
    matches!(
        (object.group(), object.kind.as_str()),
        ("apps", "Deployment" | "ReplicaSet" | "StatefulSet")
            | ("batch", "Job" | "CronJob")
            | ("", "ReplicationController")
    )
}

impl<'a> Workload<'a> {
    /// `default_replicas` applies if the workload has no `replicas`.
    pub(super) fn of(object: &'a Object, default_replicas: usize) -> anyhow::Result<Self> {
        let WithSpec { mut spec } = object.decode()?;
        if let Some(job) = spec.job_template.take() {
            spec = Spec { suspend: spec.suspend, ..job.spec };
        }
        let claims = &object.value["spec"]["volumeClaimTemplates"];
        check_quantities(claims, "spec.volumeClaimTemplates").map_err(|problem| object.error(problem))?;
        let first = spec.ordinals.start as usize;
        Ok(Self {
            object,
            path: if object.kind == "CronJob" {
                "spec.jobTemplate.spec.template.spec"
            } else {
                "spec.template.spec"
            },
            selector: selector(object, &spec)?,
            ordinals: first..first + wanted(object, &spec, default_replicas),
            claims: spec.volume_claim_templates,
            template: owned(spec.template, object),
        })
    }

    /// Gives the template the name and the labels of the pod with this number.
    pub(super) fn number(&mut self, ordinal: usize) {
        let (name, metadata) = (format!("{}-{ordinal}", self.object.name()), &mut self.template.metadata);
        if self.object.kind == "StatefulSet" {
            let own = [
                ("statefulset.kubernetes.io/pod-name", name.clone()),
                ("apps.kubernetes.io/pod-index", ordinal.to_string()),
            ];
            metadata.labels.get_or_insert_default().extend(own.map(|(key, value)| (key.into(), value)));
        }
        metadata.name = Some(name);
    }
}

fn wanted(object: &Object, spec: &Spec, default_replicas: usize) -> usize {
    let status = &object.value["status"];
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    let has_ended =
        conditions.any(|it| it["status"] == "True" && (it["type"] == "Complete" || it["type"] == "Failed"));
    let done = status["succeeded"].as_u64().unwrap_or(0) as usize;
    let left = spec
        .completions
        .map_or(if done > 0 { 0 } else { usize::MAX }, |all| (all as usize).saturating_sub(done));
    match object.group() {
        _ if object.value.pointer("/metadata/deletionTimestamp").is_some() => 0,
        "batch" if spec.suspend || has_ended => 0,
        "batch" => left.min(spec.parallelism.unwrap_or(1) as usize),
        _ => spec.replicas.map_or(default_replicas, |replicas| replicas as usize),
    }
}

fn selector(object: &Object, spec: &Spec) -> anyhow::Result<Selector> {
    let equal = |labels: BTreeMap<String, String>| LabelSelector {
        match_labels: Some(labels),
        ..LabelSelector::default()
    };
    let selector = match (object.kind.as_str(), &spec.selector) {
        ("Job", Value::Null) => Ok(Some(equal([("job-name".into(), object.name().into())].into()))),
        (_, Value::Null) => Ok(spec.template.metadata.labels.clone().map(equal)),
        ("ReplicationController", labels) => BTreeMap::deserialize(labels).map(equal).map(Some),
        (_, selector) => LabelSelector::deserialize(selector).map(Some),
    };
    let selector = selector.map_err(|error| object.error(format!("spec.selector: {error}")))?;
    Ok(Some(label_selector(selector.as_ref()))
        .filter(|it| !it.0.is_empty())
        .unwrap_or_else(Selector::nothing))
}

fn owned(mut pod: PodObject, object: &Object) -> PodObject {
    let (api_version, kind, keys) = match object.kind.as_str() {
        "Deployment" => ("apps/v1", "ReplicaSet", &["pod-template-hash"][..]),
        "Job" | "CronJob" => ("batch/v1", "Job", &["job-name", "batch.kubernetes.io/job-name"][..]),
        kind => (object.text("/apiVersion").unwrap_or_default(), kind, &[][..]),
    };
    let mut labels = pod.metadata.labels.take().unwrap_or_default();
    labels.extend(keys.iter().map(|key| ((*key).into(), object.name().into())));
    let owner = OwnerReference {
        api_version: api_version.into(),
        kind: kind.into(),
        uid: format!("{kind} {}", object.key()),
        controller: Some(true),
        ..OwnerReference::default()
    };
    pod.metadata = ObjectMeta {
        namespace: Some(object.namespace().into()),
        owner_references: Some(vec![owner]),
        annotations: pod.metadata.annotations.take(),
        labels: Some(labels),
        ..ObjectMeta::default()
    };
    pod
}
