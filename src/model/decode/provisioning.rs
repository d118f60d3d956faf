//! From ProvisioningRequests and their PodTemplates to the model.

use std::collections::BTreeMap;

use k8s_openapi::{
    NamespaceResourceScope,
    apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta},
};
use serde::Deserialize;

use super::{Admission, metadata, pod::Template, time};
use crate::model::{Pod, ProvisioningRequest, RequestClass};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct RequestObject {
    #[serde(deserialize_with = "metadata")]
    pub metadata: ObjectMeta,
    spec: RequestSpec,
    status: RequestStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct RequestSpec {
    provisioning_class_name: String,
    pod_sets: Vec<PodSet>,
    parameters: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct PodSet {
    pod_template_ref: Reference,
    count: u64,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Reference {
    name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct RequestStatus {
    conditions: Vec<Condition>,
}

impl RequestObject {
    /// The request, unless it is another autoscaler's to answer.
    pub(crate) fn into_request(self) -> Option<ProvisioningRequest> {
        let Self { metadata, spec, status } = self;
        let class = match spec.provisioning_class_name.as_str() {
            "check-capacity.autoscaling.x-k8s.io" => RequestClass::CheckCapacity,
            "best-effort-atomic-scale-up.autoscaling.x-k8s.io" => RequestClass::AtomicScaleUp,
            _ => return None,
        };
        let is_for_another = spec.parameters.get("processorInstance").is_some_and(|name| !name.is_empty());
        let pod_set = |set: PodSet| (set.pod_template_ref.name, set.count.try_into().unwrap_or(u32::MAX));
        let (namespace, name) = (metadata.namespace.unwrap_or("default".into()), metadata.name?);
        (!is_for_another && metadata.deletion_timestamp.is_none()).then(|| ProvisioningRequest {
            uid: metadata.uid.unwrap_or_else(|| format!("{namespace}/{name}")),
            namespace,
            name,
            version: metadata.resource_version,
            generation: metadata.generation,
            created: metadata.creation_timestamp.map(|created| time(created.0)),
            class,
            pod_sets: spec.pod_sets.into_iter().map(pod_set).collect(),
            parameters: spec.parameters,
            conditions: status.conditions,
        })
    }
}

impl k8s_openapi::Resource for RequestObject {
    const API_VERSION: &'static str = "autoscaling.x-k8s.io/v1";
    const GROUP: &'static str = "autoscaling.x-k8s.io";
    const KIND: &'static str = "ProvisioningRequest";
    const VERSION: &'static str = "v1";
    const URL_PATH_SEGMENT: &'static str = "provisioningrequests";
    type Scope = NamespaceResourceScope;
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PodTemplateObject {
    #[serde(deserialize_with = "metadata")]
    pub metadata: ObjectMeta,
    pub(super) template: Template,
}

impl PodTemplateObject {
    /// A pod that is made from the template, after admission.
    pub(crate) fn admitted(&self, admission: &Admission) -> Option<Pod> {
        let mut pod = self.template.clone().into_pod(&self.metadata);
        admission.admit(&mut pod);
        pod.to_pod()
    }
}
