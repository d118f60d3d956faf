//! Cluster Autoscaler's CapacityBuffer, by which a team asks for spare room.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::{Deserialize, Serialize};

use super::{Resource, Symbol};
use crate::api::Time;

#[derive(Clone, Debug, PartialEq)]
pub struct CapacityBuffer {
    pub namespace: String,
    pub name: String,
    pub version: Option<String>,
    pub generation: Option<i64>,
    pub created: Time,
    /// `None` unless the spec names exactly one source.
    pub source: Option<BufferSource>,
    pub replicas: Option<u32>,
    pub percentage: Option<u32>,
    pub limits: Vec<(Resource, i64)>,
    pub status: BufferStatus,
    pub conditions: Vec<Condition>,
}

/// What says which pods a buffer keeps room for.
#[derive(Clone, Debug, PartialEq)]
pub enum BufferSource {
    PodTemplate(String),
    Scalable(WorkloadRef),
}

/// A workload, as a buffer or an owner reference names it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct WorkloadRef {
    pub group: Symbol,
    pub kind: Symbol,
    /// The workload's `namespace/name`.
    pub key: Symbol,
}

/// A buffer's status, apart from its conditions. A field without a value is written as null, which removes it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct BufferStatus {
    pub pod_template_ref: Option<LocalReference>,
    pub pod_template_generation: Option<i64>,
    pub replicas: Option<u32>,
    pub provisioning_strategy: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct LocalReference {
    pub name: String,
}

impl CapacityBuffer {
    pub(crate) fn scalable(&self) -> Option<&WorkloadRef> {
        match &self.source {
            Some(BufferSource::Scalable(workload)) => Some(workload),
            _ => None,
        }
    }
}

impl fmt::Display for CapacityBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
