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
    /// The namespaces whose CapacityBuffers get spare capacity from this policy.
    /// The default is all namespaces.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[garde(length(max = 256), inner(custom(object_name)))]
    #[schemars(inner(pattern(OBJECT_NAME)))]
    pub namespaces: Vec<String>,
    /// The maximum number of spare pods that all the CapacityBuffers of one
    /// namespace may keep capacity for. A spare pod may need a whole node, so this
    /// number also bounds a namespace's spare nodes.
    #[garde(range(max = 10_000))]
    pub pods_per_namespace: u32,
    /// The maximum amount of each resource that all the CapacityBuffers of one
    /// namespace may keep free, such as {cpu: "40", nvidia.com/gpu: "2"}. This
    /// field sets no limit on a resource that is not listed.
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
