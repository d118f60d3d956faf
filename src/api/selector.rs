//! A label selector that is validated when it is applied.

use std::collections::BTreeMap;

use garde::Validate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::validation::{LABEL_KEY, label_key, label_map, label_map_schema, require, rule};

const VALUES_RULE: &str = "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)";
const WRONG_VALUES: &str = "In and NotIn need values, and Exists and DoesNotExist take none";

/// A Kubernetes label selector. An invalid one is rejected, instead of matching nothing.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase", default)]
pub struct LabelSelector {
    /// The labels that a node must all have to be selected, such as {pool: web}.
    /// The node must also meet any matchExpressions.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[garde(custom(label_map))]
    #[schemars(transform = label_map_schema)]
    pub match_labels: BTreeMap<String, String>,
    /// The requirements on labels that a node must all meet to be selected. The
    /// node must also have any matchLabels.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[garde(dive, length(max = 64))]
    pub match_expressions: Vec<LabelExpression>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[schemars(extend("x-kubernetes-validations" = rule(VALUES_RULE, WRONG_VALUES)))]
pub struct LabelExpression {
    /// The key of the node label that the requirement tests.
    #[garde(custom(label_key))]
    #[schemars(pattern(LABEL_KEY))]
    pub key: String,
    /// How the requirement tests the label. In needs the label to have one of the
    /// listed values. NotIn needs the label to be absent or to have another value.
    /// Exists needs the label to be present, and DoesNotExist needs the label to be
    /// absent.
    #[garde(skip)]
    pub operator: LabelOperator,
    /// The label values for the operators In and NotIn, which need at least one.
    /// Leave the values out for Exists and DoesNotExist.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[garde(custom(|it: &Vec<_>, _| require(it.is_empty() != self.operator.takes_values(), WRONG_VALUES)))]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum LabelOperator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl LabelOperator {
    fn takes_values(self) -> bool {
        matches!(self, Self::In | Self::NotIn)
    }
}
