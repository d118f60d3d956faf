//! From a Node to the model's node and its status.

use std::collections::{BTreeMap, BTreeSet};

use chrono::Datelike;
use k8s_openapi::{api::core::v1 as core, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde::Deserialize;

use super::{Unreadable, annotation, created, metadata, serving::acknowledgements};
use crate::{
    api::{AgentReport, ConditionStatus, Interruption, Quantity, TaintEffect, names},
    model::{
        Attribution, Labels, Node, NodeCondition, NodeFeature, NodeStatus, Readiness, Resources, Symbol,
        Taint,
    },
};

/// A user's reason is repeated in events.
const MAX_REASON_CHARS: usize = 200;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeObject {
    #[serde(deserialize_with = "metadata")]
    pub metadata: ObjectMeta,
    spec: NodeSpec,
    status: NodeStatusObject,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    #[serde(rename = "providerID")]
    provider_id: String,
    taints: Vec<core::Taint>,
    unschedulable: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct NodeStatusObject {
    declared_features: BTreeSet<NodeFeature>,
    allocatable: BTreeMap<String, Quantity>,
    conditions: Vec<Condition>,
    addresses: Vec<Address>,
    node_info: NodeInfo,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct NodeInfo {
    #[serde(rename = "bootID")]
    boot_id: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Condition {
    #[serde(rename = "type")]
    kind: Symbol,
    status: Symbol,
    message: Option<String>,
    last_transition_time: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Address {
    #[serde(rename = "type")]
    kind: Symbol,
    address: String,
}

impl NodeObject {
    /// Stands in for a node that cannot be decoded, whose machine would otherwise look as if it had never joined.
    pub(crate) fn standing_in(node: &Unreadable) -> Self {
        let annotations = Some([(names::SCALE_DOWN_DISABLED.into(), "true".into())].into());
        let spec = NodeSpec { provider_id: node.spec.provider_id.clone(), ..NodeSpec::default() };
        Self { metadata: ObjectMeta { annotations, ..node.metadata.clone() }, spec, ..Self::default() }
    }

    /// The taints as the API has them, for writing them back.
    pub fn taints(&self) -> &[core::Taint] {
        &self.spec.taints
    }

    pub fn to_node(&self) -> Node {
        let metadata = &self.metadata;
        let says_true =
            |key| annotation(metadata, key).is_some_and(|text| text.trim().eq_ignore_ascii_case("true"));
        let removal_record = annotation(metadata, names::RETIREMENT).map(serde_json::from_str);
        let taints = self.taints_with_cordon();
        let mut annotations = metadata.annotations.iter().flat_map(BTreeMap::keys);
        Node {
            name: metadata.name.as_deref().unwrap_or_default().into(),
            uid: metadata.uid.clone().unwrap_or_default(),
            provider_id: self.spec.provider_id.clone(),
            created: created(metadata),
            labels: metadata.labels.as_ref().map(Labels::from).unwrap_or_default(),
            awaits_cordon_taint: taints.len() > self.spec.taints.len(),
            first_taints: taints.iter().filter(|taint| !taint.is_transient()).cloned().collect(),
            taints,
            allocatable: Resources::from(&self.status.allocatable),
            features: self.status.declared_features.iter().copied().collect(),
            readiness: self.readiness(),
            is_impaired: self.condition("Ready") == Some("True") && self.is_impaired(),
            deleting: metadata.deletion_timestamp.is_some(),
            kept_by: [names::SCALE_DOWN_DISABLED, names::DO_NOT_DISRUPT]
                .into_iter()
                .find(|key| says_true(key)),
            retire_reason: annotation(metadata, names::RETIRE)
                .map(|text| text.chars().take(MAX_REASON_CHARS).collect()),
            interruption: self.interruption().map(Box::new),
            delays_deletion: annotations.any(|key| key.starts_with(names::DELAY_DELETION_PREFIX)),
            has_soft_taint: annotation(metadata, names::UNNEEDED).is_some(),
            has_unreadable_removal: matches!(removal_record, Some(Err(_))),
            removal_record: removal_record.and_then(Result::ok),
            acknowledgements: acknowledgements(metadata),
            diagnosis: annotation(metadata, names::UNHEALTHY)
                .and_then(|text| serde_json::from_str(text).ok()),
        }
    }

    pub(crate) fn to_node_status(&self) -> NodeStatus {
        let NodeStatusObject { conditions, addresses, .. } = &self.status;
        let convert = |condition: &Condition| NodeCondition {
            kind: condition.kind.clone(),
            status: match condition.status.as_str() {
                "True" => ConditionStatus::True,
                "False" => ConditionStatus::False,
                _ => ConditionStatus::Unknown,
            },
            since: condition.last_transition_time.as_ref().and_then(|time| time.parse().ok()),
            attribution: condition.message.as_deref().and_then(Attribution::read).map(Box::new),
        };
        let mut internal = addresses.iter().filter(|it| it.kind.as_str() == "InternalIP");
        NodeStatus {
            address: internal.find_map(|it| it.address.parse().ok()),
            conditions: conditions.iter().map(convert).collect(),
            agent: self.agent_report(),
            boot: self.status.node_info.boot_id.clone(),
        }
    }

    fn agent_report(&self) -> Option<AgentReport> {
        let condition =
            self.status.conditions.iter().find(|it| it.kind.as_str() == names::AGENT_CONDITION)?;
        serde_json::from_str(condition.message.as_ref()?).ok()
    }

    fn interruption(&self) -> Option<Interruption> {
        let recorded =
            annotation(&self.metadata, names::INTERRUPTION).and_then(|text| serde_json::from_str(text).ok());
        let notice: Interruption = recorded.or_else(|| self.agent_report()?.interruption)?;
        // Anyone who may write to the Node can choose these times, and adding to an extreme one would overflow.
        notice.deadline.is_none_or(|deadline| (1970..10_000).contains(&deadline.year())).then_some(notice)
    }

    fn taints_with_cordon(&self) -> Vec<Taint> {
        let convert = |taint: &core::Taint| Taint {
            key: taint.key.as_str().into(),
            value: taint.value.as_deref().unwrap_or_default().into(),
            effect: taint.effect.parse().unwrap_or(TaintEffect::NoSchedule),
        };
        let mut taints: Vec<Taint> = self.spec.taints.iter().map(convert).collect();
        if self.spec.unschedulable {
            let key = names::UNSCHEDULABLE_TAINT.into();
            let cordon = Taint { key, value: Symbol::default(), effect: TaintEffect::NoSchedule };
            if !taints.contains(&cordon) {
                taints.push(cordon);
            }
        }
        taints
    }

    fn condition(&self, kind: &str) -> Option<&str> {
        let condition = self.status.conditions.iter().find(|condition| condition.kind.as_str() == kind);
        condition.map(|condition| condition.status.as_str())
    }

    fn is_impaired(&self) -> bool {
        ["DiskPressure", "NetworkUnavailable"].iter().any(|kind| self.condition(kind) == Some("True"))
    }

    fn readiness(&self) -> Readiness {
        match self.condition("Ready") {
            Some("True") if !self.is_impaired() => Readiness::Ready,
            Some("Unknown") => Readiness::Silent,
            _ => Readiness::NotReady,
        }
    }
}
