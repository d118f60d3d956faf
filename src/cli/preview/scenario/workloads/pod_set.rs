//! The pods that a workload makes from one template.

use std::{collections::BTreeMap, ops::Range};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    cli::{
        files::Field,
        preview::scenario::pods::{claim_template, ephemeral_claims},
    },
    model::{
        Cluster, Pod, Requirement, Selector,
        decode::{PodObject, storage::ClaimObject},
    },
};

/// The API version and the kind of a pod's controller.
pub(super) type ControllerKind = (&'static str, &'static str);

pub(super) const REPLICA_SET: ControllerKind = ("apps/v1", "ReplicaSet");
pub(super) const STATEFUL_SET: ControllerKind = ("apps/v1", "StatefulSet");
pub(super) const JOB: ControllerKind = ("batch/v1", "Job");

/// What a workload does to its running pods when it is changed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Update {
    /// It only adds pods.
    Grow,
    /// It also removes those that are too many.
    Scale,
    /// It also replaces those of another template, except that a stateful set keeps its first `partition` pods.
    Roll { partition: usize },
}

impl Update {
    pub(super) const ROLL: Self = Self::Roll { partition: 0 };
}

pub(super) struct PodSet {
    pub namespace: String,
    /// The pods are named `NAME-0` and so on.
    pub name: String,
    pub template: Value,
    /// The labels that the controller adds to the template's.
    labels: BTreeMap<String, String>,
    controller: ControllerKind,
    /// Selects the set's existing pods.
    pub selector: Selector,
    /// The user wrote the selector, so it may match other workloads' pods too.
    pub may_overlap: bool,
    /// The numbers of the pods that the workload keeps running.
    pub ordinals: Range<usize>,
    /// The pods must have exactly those numbers.
    pub is_stateful: bool,
    pub update: Update,
    pub claims: Vec<ClaimObject>,
    pub ephemeral_claims: Vec<(String, ClaimObject)>,
}

impl PodSet {
    pub(super) fn new(
        name: impl Into<String>,
        template: &Field<'_>,
        count: usize,
        controller: ControllerKind,
    ) -> anyhow::Result<Self> {
        if template.is_set() {
            template.decode::<PodObject>()?;
        }
        Ok(Self {
            namespace: template.object.namespace().into(),
            name: name.into(),
            template: template.value.clone(),
            labels: BTreeMap::new(),
            controller,
            selector: Selector::default(),
            may_overlap: false,
            ordinals: 0..count,
            is_stateful: false,
            update: Update::Grow,
            claims: Vec::new(),
            ephemeral_claims: ephemeral_claims(&template.get("spec"))?,
        })
    }

    pub(super) fn labelled(mut self, key: &str, value: &str) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// Adds a label by which the set's existing pods are found.
    pub(super) fn selected_by(mut self, key: &str, value: &str) -> Self {
        self.selector.0.push(Requirement::equal(key.into(), value.into()));
        self.labelled(key, value)
    }

    pub(super) fn updated(mut self, update: Update) -> Self {
        self.update = update;
        self
    }

    pub(super) fn stateful(mut self) -> Self {
        self.is_stateful = true;
        self
    }

    pub(super) fn with_claims(mut self, templates: &Field<'_>) -> anyhow::Result<Self> {
        self.claims = templates.items()?.iter().map(claim_template).collect::<anyhow::Result<_>>()?;
        Ok(self)
    }

    /// The pod that the set's controller would make from a template, after admission.
    pub(super) fn admitted(&self, template: &Value, cluster: &Cluster) -> Option<PodObject> {
        let mut pod = PodObject::deserialize(template).ok()?;
        let mut labels = pod.metadata.labels.take().unwrap_or_default();
        labels.extend(self.labels.clone());
        let (api_version, kind) = self.controller;
        let owner = OwnerReference {
            api_version: api_version.into(),
            kind: kind.into(),
            uid: format!("{kind} {}/{}", self.namespace, self.name),
            controller: Some(true),
            ..OwnerReference::default()
        };
        pod.metadata = ObjectMeta {
            namespace: Some(self.namespace.clone()),
            owner_references: Some(vec![owner]),
            annotations: pod.metadata.annotations.take(),
            labels: Some(labels),
            ..ObjectMeta::default()
        };
        cluster.admission().admit(&mut pod);
        Some(pod)
    }

    /// Gives a pod the name and the labels that go with its number.
    pub(super) fn number(&self, pod: &mut PodObject, ordinal: usize) {
        let name = format!("{}-{ordinal}", self.name);
        if self.is_stateful {
            let own = [
                ("statefulset.kubernetes.io/pod-name", name.clone()),
                ("apps.kubernetes.io/pod-index", ordinal.to_string()),
            ];
            pod.metadata.labels.get_or_insert_default().extend(own.map(|(key, value)| (key.into(), value)));
        }
        pod.metadata.name = Some(name);
    }

    /// The number of an existing pod, if the set is stateful.
    pub(super) fn ordinal_of(&self, pod: &Pod) -> Option<usize> {
        pod.set_and_ordinal().filter(|_| self.is_stateful).map(|(_, ordinal)| ordinal as usize)
    }
}
