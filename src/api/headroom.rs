//! A policy's headroom: spare room that is kept without running placeholder pods.

use std::collections::BTreeMap;

use garde::Validate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{
    Quantity, TaintEffect, Window,
    validation::{
        LABEL_KEY, LABEL_VALUE, OBJECT_NAME, label_key, label_map, label_map_schema, label_value,
        object_name, qualified_keys, qualified_keys_schema, require, rule,
    },
};

/// Spare capacity for a number of identical pods that do not exist yet.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase")]
pub struct Headroom {
    /// The name of this headroom entry, which must be unique in the policy. The
    /// policy's status.headroom reports the entry under this name.
    #[garde(custom(object_name))]
    #[schemars(pattern(OBJECT_NAME))]
    pub name: String,
    /// The number of spare pods, at most 10000, for which Tidegate keeps capacity
    /// free.
    #[garde(range(max = 10_000))]
    pub replicas: u32,
    /// The resources that Tidegate keeps free for each spare pod, such as
    /// {cpu: "2", memory: 4Gi}.
    #[garde(custom(qualified_keys))]
    #[schemars(transform = qualified_keys_schema)]
    pub requests: BTreeMap<String, Quantity>,
    /// The labels that a node must have for its free capacity to count toward this
    /// headroom, as in a pod's nodeSelector. By default no label is required.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[garde(custom(label_map))]
    #[schemars(transform = label_map_schema)]
    pub node_selector: BTreeMap<String, String>,
    /// The taints that the spare pods tolerate, written as in a pod's spec. By
    /// default the spare pods tolerate no taint.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[garde(dive, length(max = 64))]
    pub tolerations: Vec<Toleration>,
    /// The recurring period in which Tidegate keeps this spare capacity. By default
    /// the capacity is always kept.
    #[garde(dive)]
    pub window: Option<Window>,
}

pub(super) fn distinct_names(entries: &[Headroom], _: &()) -> garde::Result {
    let is_first = |(at, entry): (usize, &Headroom)| entries[..at].iter().all(|it| it.name != entry.name);
    require(entries.iter().enumerate().all(is_first), "each entry needs a name of its own")
}

const FITS_OPERATOR: &str =
    "self.operator == 'Exists' ? !has(self.value) || self.value == '' : has(self.key)";
const WRONG_KEY_OR_VALUE: &str = "Equal needs a key, and Exists takes no value";

/// A toleration, written as in a pod's spec.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[schemars(extend("x-kubernetes-validations" = rule(FITS_OPERATOR, WRONG_KEY_OR_VALUE)))]
#[garde(allow_unvalidated)]
pub struct Toleration {
    /// The key of the taint to tolerate. With the operator Exists, leave the key
    /// out to match every key.
    #[garde(inner(custom(label_key)))]
    #[schemars(pattern(LABEL_KEY))]
    pub key: Option<String>,
    /// How the toleration matches a taint. Equal, the default, needs the taint's
    /// key and value to match. Exists matches any value.
    #[serde(default)]
    #[garde(custom(|_, _| require(self.fits_operator(), WRONG_KEY_OR_VALUE)))]
    pub operator: TolerationOperator,
    /// The value of the taint to tolerate. Leave the value out if the operator is
    /// Exists.
    #[garde(inner(custom(label_value)))]
    #[schemars(pattern(LABEL_VALUE), length(max = 63))]
    pub value: Option<String>,
    /// The effect of the taint to tolerate: NoSchedule, PreferNoSchedule or
    /// NoExecute. By default every effect matches.
    pub effect: Option<TaintEffect>,
}

impl Toleration {
    fn fits_operator(&self) -> bool {
        match self.operator {
            TolerationOperator::Equal => self.key.is_some(),
            TolerationOperator::Exists => self.value.as_ref().is_none_or(String::is_empty),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum TolerationOperator {
    #[default]
    Equal,
    Exists,
}
