//! A NodePool of `karpenter.sh/v1` or `v1beta1`. Each struct keeps the fields that it does not know, so that a note can
//! name them.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use crate::api::{Duration, NodeCount, NodeTaint, Quantity};

type OtherFields = BTreeMap<String, IgnoredAny>;

/// The CRDs allow five digits of hours, which is over 11 years.
pub(super) const LONGEST: Duration = Duration::minutes(99_999 * 60);

#[derive(Deserialize)]
pub(super) struct NodePool {
    pub metadata: Metadata,
    pub spec: Spec,
    #[serde(flatten)]
    other: OtherFields,
}

#[derive(Deserialize)]
pub(super) struct Metadata {
    pub name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a map of fields")]
pub(super) struct Spec {
    pub template: Template,
    pub disruption: Disruption,
    pub limits: BTreeMap<String, Quantity>,
    pub weight: Option<i32>,
    pub replicas: Option<u32>,
    #[serde(flatten)]
    other: OtherFields,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a map of fields")]
pub(super) struct Template {
    pub metadata: NodeMetadata,
    pub spec: NodeSpec,
    #[serde(flatten)]
    other: OtherFields,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a map of fields")]
pub(super) struct NodeMetadata {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    #[serde(flatten)]
    other: OtherFields,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, expecting = "a map of fields")]
pub(super) struct NodeSpec {
    pub taints: Vec<NodeTaint>,
    pub startup_taints: Vec<NodeTaint>,
    pub requirements: Vec<Requirement>,
    pub node_class_ref: NodeClassRef,
    expire_after: Option<Wait>,
    #[serde(flatten)]
    other: OtherFields,
}

#[derive(Default, Deserialize)]
pub(super) struct NodeClassRef {
    /// In v1beta1 the kind may be left out.
    pub kind: Option<String>,
    pub name: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Requirement {
    key: String,
    operator: String,
    #[serde(default)]
    values: Vec<Value>,
    min_values: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, expecting = "a map of fields")]
pub(super) struct Disruption {
    pub consolidation_policy: ConsolidationPolicy,
    pub consolidate_after: Option<Wait>,
    pub budgets: Option<Vec<Budget>>,
    /// This is where v1beta1 has the field.
    expire_after: Option<Wait>,
    #[serde(flatten)]
    other: OtherFields,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
pub(super) enum ConsolidationPolicy {
    WhenEmpty,
    #[default]
    #[serde(alias = "WhenUnderutilized")]
    WhenEmptyOrUnderutilized,
    Balanced,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a map of fields")]
pub(super) struct Budget {
    pub nodes: Option<NodeCount>,
    pub reasons: Vec<Reason>,
    pub schedule: Option<String>,
    pub duration: Option<Duration>,
    #[serde(flatten)]
    other: OtherFields,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub(super) enum Reason {
    Empty,
    Underutilized,
    Drifted,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(super) enum Wait {
    For(Duration),
    Never,
}

impl TryFrom<String> for Wait {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.as_str() {
            "Never" => Ok(Self::Never),
            text => text.parse().map(Self::For).map_err(|error| format!("{error}, or Never")),
        }
    }
}

impl NodePool {
    pub(super) fn expire_after(&self) -> Wait {
        let stated = self.spec.template.spec.expire_after.or(self.spec.disruption.expire_after);
        stated.unwrap_or(Wait::For(Duration::minutes(720 * 60)))
    }

    /// Whether Karpenter removes nodes that have pods, or replaces them with cheaper ones, for any saving.
    pub(super) fn consolidates_fully(&self) -> bool {
        let Disruption { consolidation_policy, consolidate_after, .. } = self.spec.disruption;
        consolidation_policy == ConsolidationPolicy::WhenEmptyOrUnderutilized
            && consolidate_after != Some(Wait::Never)
            && self.spec.replicas.is_none()
    }

    pub(super) fn allows_capacity_type(&self, capacity_type: &str) -> bool {
        const KEY: &str = "karpenter.sh/capacity-type";
        let Template { metadata, spec, .. } = &self.spec.template;
        let allows = |requirement: &Requirement| {
            let is_listed = requirement.values.iter().any(|value| value == capacity_type);
            match requirement.operator.as_str() {
                "In" => is_listed,
                "NotIn" => !is_listed,
                _ => true,
            }
        };
        metadata.labels.get(KEY).is_none_or(|value| value == capacity_type)
            && spec.requirements.iter().filter(|it| it.key == KEY).all(allows)
    }

    /// The path of each field that nothing here reads.
    pub(super) fn other_fields(&self) -> Vec<String> {
        let Spec { template, disruption, other, .. } = &self.spec;
        let parents = [
            ("spec", other),
            ("spec.template", &template.other),
            ("spec.template.metadata", &template.metadata.other),
            ("spec.template.spec", &template.spec.other),
            ("spec.disruption", &disruption.other),
        ];
        let budgets = disruption.budgets.iter().flatten().map(|it| ("spec.disruption.budgets[]", &it.other));
        let parents = parents.into_iter().chain(budgets);
        let nested =
            parents.flat_map(|(path, fields)| fields.keys().map(move |field| format!("{path}.{field}")));
        let outer =
            self.other.keys().filter(|field| !["apiVersion", "kind", "status"].contains(&field.as_str()));
        outer.cloned().chain(nested).collect()
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.key, self.operator)?;
        if !self.values.is_empty() {
            let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
            write!(f, " [{}]", Vec::from_iter(self.values.iter().map(text)).join(", "))?;
        }
        self.min_values.map_or(Ok(()), |least| write!(f, " (at least {least} of them)"))
    }
}
