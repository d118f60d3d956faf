//! An administrator's limits on the CapacityBuffers that teams make.

use std::collections::BTreeMap;

use garde::Validate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Quantity,
    validation::{OBJECT_NAME, object_name, qualified_keys, resource_keys_schema},
};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase")]
pub struct CapacityBuffers {
    /// The namespaces whose CapacityBuffers the policy serves. The default is all of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[garde(length(max = 256), inner(custom(object_name)))]
    #[schemars(inner(pattern(OBJECT_NAME)))]
    pub namespaces: Vec<String>,
    /// The most pods that all the CapacityBuffers of one namespace may keep room for.
    #[garde(range(max = 10_000))]
    pub pods_per_namespace: u32,
    /// The most of each resource, such as cpu or nvidia.com/gpu, that all the CapacityBuffers of one namespace may keep free.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[garde(custom(qualified_keys))]
    #[schemars(transform = resource_keys_schema)]
    pub resources_per_namespace: BTreeMap<String, Quantity>,
}

impl CapacityBuffers {
    pub(crate) fn serves(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|it| it == namespace)
    }
}
