//! From a CapacityBuffer to the model.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::Deserialize;

use super::{Amounts, Slim, created};
use crate::{
    api::names,
    model::{BufferSource, BufferStatus, CapacityBuffer, LocalReference, Symbol, WorkloadRef},
};

kind!(BufferKind: "CapacityBuffer", "capacitybuffers", "autoscaling.x-k8s.io" / "v1beta1", NamespaceResourceScope);

pub(crate) type BufferObject = Slim<BufferKind, Spec, Status>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Spec {
    provisioning_strategy: String,
    pod_template_ref: Option<LocalReference>,
    scalable_ref: Option<ScalableRef>,
    replicas: Option<u32>,
    percentage: Option<u32>,
    limits: Amounts,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ScalableRef {
    #[serde(default)]
    api_group: Symbol,
    kind: Symbol,
    name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Status {
    conditions: Vec<Condition>,
    #[serde(flatten)]
    fields: BufferStatus,
}

/// The buffer, unless it is being deleted, or has a strategy that is another controller's to serve.
pub(crate) fn capacity_buffer(
    BufferObject { metadata, spec, status, .. }: BufferObject,
) -> Option<CapacityBuffer> {
    let is_ours = ["", names::ACTIVE_CAPACITY].contains(&spec.provisioning_strategy.as_str());
    let (created, namespace) = (created(&metadata), metadata.namespace.unwrap_or("default".into()));
    let source = match (spec.pod_template_ref, spec.scalable_ref) {
        (Some(template), None) => Some(BufferSource::PodTemplate(template.name)),
        (None, Some(ScalableRef { api_group: group, kind, name })) => {
            Some(BufferSource::Scalable(WorkloadRef {
                group,
                kind,
                key: format!("{namespace}/{name}").into(),
            }))
        }
        _ => None,
    };
    (is_ours && metadata.deletion_timestamp.is_none()).then_some(CapacityBuffer {
        namespace,
        name: metadata.name?,
        version: metadata.resource_version,
        generation: metadata.generation,
        created,
        source,
        replicas: spec.replicas,
        percentage: spec.percentage,
        limits: spec.limits.iter().cloned().collect(),
        status: status.fields,
        conditions: status.conditions,
    })
}
