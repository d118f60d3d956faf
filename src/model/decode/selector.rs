//! From label selectors and node affinity to the model's selectors.

use k8s_openapi::{
    api::core::v1::{NodeSelector, NodeSelectorRequirement, NodeSelectorTerm},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use serde::{Deserialize, Deserializer};

use crate::model::{NodeTerm, Operator, Requirement, Selector, Symbol};

/// An absent label selector matches nothing.
pub(crate) fn label_selector(selector: Option<&LabelSelector>) -> Selector {
    let Some(selector) = selector else { return Selector::nothing() };
    let labels = selector.match_labels.iter().flatten();
    let labels = labels.map(|(key, value)| Requirement::equal(key.as_str().into(), value.as_str().into()));
    let expressions = selector.match_expressions.iter().flatten().map(|expression| Requirement {
        key: expression.key.as_str().into(),
        operator: operator(&expression.operator, expression.values.as_deref()),
    });
    Selector(labels.chain(expressions).collect())
}

/// The terms of a required node affinity. An affinity without terms matches no node.
pub(super) fn node_terms(selector: &NodeSelector) -> Vec<NodeTerm> {
    match selector.node_selector_terms.as_slice() {
        [] => vec![node_term(&NodeSelectorTerm::default())],
        terms => terms.iter().map(node_term).collect(),
    }
}

/// Reads a node selector that may be null, and then has no terms.
pub(in crate::model) fn optional_node_terms<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<NodeTerm>, D::Error> {
    Ok(Option::deserialize(deserializer)?.as_ref().map(node_terms).unwrap_or_default())
}

fn node_term(term: &NodeSelectorTerm) -> NodeTerm {
    let convert = |rule: &NodeSelectorRequirement| operator(&rule.operator, rule.values.as_deref());
    let labels = term.match_expressions.iter().flatten();
    let labels: Vec<_> =
        labels.map(|rule| Requirement { key: rule.key.as_str().into(), operator: convert(rule) }).collect();
    // The API admits no field here but metadata.name.
    let name: Vec<_> = term.match_fields.iter().flatten().map(convert).collect();
    let is_empty = labels.is_empty() && name.is_empty();
    NodeTerm { labels: if is_empty { Selector::nothing() } else { Selector(labels) }, name }
}

/// A requirement that cannot be read matches nothing, as in the scheduler.
fn operator(name: &str, values: Option<&[String]>) -> Operator {
    let values = values.unwrap_or_default();
    let symbols = || values.iter().map(|value| Symbol::from(value.as_str())).collect();
    let bound = match values {
        [only] => only.parse().ok(),
        _ => None,
    };
    match (name, bound) {
        ("In", _) => Operator::In(symbols()),
        ("NotIn", _) => Operator::NotIn(symbols()),
        ("Exists", _) => Operator::Exists,
        ("DoesNotExist", _) => Operator::DoesNotExist,
        ("Gt", Some(bound)) => Operator::Above(bound),
        ("Lt", Some(bound)) => Operator::Below(bound),
        _ => Operator::In(Vec::new()),
    }
}
