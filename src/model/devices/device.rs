//! One device. Its fields are read from a ResourceSlice, and stored in a ledger, under the API's names.

use std::{collections::BTreeMap, ops::Not};

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::PoolId;
use crate::{
    api::{self, Quantity},
    model::{Node, NodeTerm, Symbol, decode::optional_node_terms},
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Device {
    pub name: Symbol,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub attributes: BTreeMap<Symbol, Attribute>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub capacity: BTreeMap<Symbol, Capacity>,
    /// What the device takes of its pool's counters while it is allocated. Partitions of one GPU share counters.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub consumes_counters: Vec<CounterSet>,
    /// Several claims may share the device, each with a part of its capacity.
    #[serde(skip_serializing_if = "Not::not")]
    pub allow_multiple_allocations: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub binds_to_node: bool,
    #[serde(skip_serializing)]
    pub taints: Vec<DeviceTaint>,
    /// The nodes that can use the device, if its slice leaves that to each device.
    #[serde(flatten, skip_serializing)]
    pub reach: Reach,
}

impl Device {
    /// The attribute with this `domain/name`. A device may leave out its driver's domain.
    pub(crate) fn attribute(&self, driver: &str, name: &str) -> Option<&Attribute> {
        let unqualified = || self.attributes.get(name.strip_prefix(driver)?.strip_prefix('/')?);
        self.attributes.get(name).or_else(unqualified)
    }

    /// The same device on another machine, which has no taints, and UUIDs of its own.
    pub(super) fn on_new_node(&self) -> Self {
        let mut device = Self { taints: Vec::new(), reach: Reach::default(), ..self.clone() };
        for (name, value) in &mut device.attributes {
            match value {
                Attribute::String(id) if name.to_ascii_lowercase().ends_with("uuid") => {
                    *id = format!("{id}-new").into();
                }
                _ => {}
            }
        }
        device
    }

    pub(super) fn stated(name: String, stated: &api::NodeDevices) -> Self {
        let attributes = (stated.attributes.iter())
            .filter_map(|(name, value)| Some((name.as_str().into(), Attribute::stated(value)?)));
        let capacity = (stated.capacity.iter())
            .map(|(name, value)| (name.as_str().into(), Capacity { value: *value, request_policy: None }));
        Self {
            name: name.into(),
            attributes: attributes.collect(),
            capacity: capacity.collect(),
            ..Self::default()
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Attribute {
    Int(i64),
    Bool(bool),
    String(Symbol),
    Version(Symbol),
    /// A list of values, which is alpha in Kubernetes 1.36. Selectors do not see it.
    #[serde(alias = "ints", alias = "bools", alias = "strings", alias = "versions")]
    List(Box<serde_json::Value>),
}

impl Attribute {
    fn stated(value: &api::DeviceAttribute) -> Option<Self> {
        let text = |text: &Option<String>| text.as_deref().map(Symbol::from);
        (text(&value.string).map(Self::String))
            .or(text(&value.version).map(Self::Version))
            .or(value.int.map(Self::Int))
            .or(value.bool.map(Self::Bool))
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Capacity {
    pub value: Quantity,
    request_policy: Option<Box<RequestPolicy>>,
}

/// The amounts in which a shared device hands out a capacity.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
struct RequestPolicy {
    default: Option<Quantity>,
    valid_values: Option<Vec<Quantity>>,
    valid_range: Option<ValidRange>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default)]
struct ValidRange {
    min: Quantity,
    max: Option<Quantity>,
    step: Option<Quantity>,
}

impl Capacity {
    /// How many thousandths a request for `wanted` takes. `None` if the policy allows no such amount.
    pub(crate) fn consumed_by(&self, wanted: Option<Quantity>) -> Option<i128> {
        let policy = self.request_policy.as_deref();
        let Some(wanted) = wanted else {
            return Some(policy.and_then(|it| it.default).unwrap_or(self.value).thousandths());
        };
        match policy {
            Some(RequestPolicy { valid_range: Some(range), .. }) => range.round_up(wanted),
            Some(RequestPolicy { valid_values: Some(values), .. }) => {
                values.iter().find(|value| **value >= wanted).map(|value| value.thousandths())
            }
            _ => Some(wanted.thousandths()),
        }
    }
}

impl ValidRange {
    fn round_up(&self, wanted: Quantity) -> Option<i128> {
        let step = self.step.map_or(1, Quantity::thousandths).max(1);
        let above = (wanted.thousandths() - self.min.thousandths()).max(0);
        let amount = self.min.thousandths() + (above + step - 1) / step * step;
        self.max.is_none_or(|max| amount <= max.thousandths()).then_some(amount)
    }
}

/// Named counters: those that a pool has, or those that a device takes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct CounterSet {
    #[serde(alias = "counterSet")]
    pub name: Symbol,
    pub counters: BTreeMap<Symbol, Counter>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub(crate) struct Counter {
    pub value: Quantity,
}

/// The nodes that can use a slice, a device or an allocated claim. The default is every node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub(crate) struct Reach {
    #[serde(rename = "nodeName")]
    pub node: Option<Symbol>,
    #[serde(rename = "nodeSelector", deserialize_with = "optional_node_terms")]
    pub terms: Vec<NodeTerm>,
}

impl Reach {
    pub(crate) fn only(node: &Symbol) -> Self {
        Self { node: Some(node.clone()), terms: Vec::new() }
    }

    pub(crate) fn includes(&self, node: &Node) -> bool {
        self.node.as_ref().is_none_or(|name| *name == node.name)
            && (self.terms.is_empty() || self.terms.iter().any(|term| term.matches(node)))
    }

    pub(crate) fn is_one_node(&self) -> bool {
        self.node.is_some() || self.terms.iter().any(|term| !term.name.is_empty())
    }

    /// Leaves only the nodes that `other` includes too. The API gives a device's selector a single term.
    pub(crate) fn narrow_to(&mut self, other: &Self) {
        self.node = self.node.take().or_else(|| other.node.clone());
        match (self.terms.first_mut(), other.terms.first()) {
            (Some(own), Some(other)) => {
                own.labels.0.extend_from_slice(&other.labels.0);
                own.name.extend_from_slice(&other.name);
            }
            (None, _) => self.terms.clone_from(&other.terms),
            (Some(_), None) => {}
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct DeviceTaint {
    key: Symbol,
    value: Symbol,
    effect: Symbol,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct DeviceToleration {
    key: Symbol,
    operator: Symbol,
    value: Symbol,
    effect: Symbol,
}

impl DeviceTaint {
    pub(crate) fn repels(&self, tolerations: &[DeviceToleration]) -> bool {
        let tolerates = |it: &DeviceToleration| {
            (it.effect.is_empty() || it.effect == self.effect)
                && (it.key.is_empty() || it.key == self.key)
                && (it.operator.as_str() == "Exists" || it.value == self.value)
        };
        ["NoSchedule", "NoExecute"].contains(&self.effect.as_str()) && !tolerations.iter().any(tolerates)
    }
}

/// The spec of a DeviceTaintRule, by which an administrator taints devices.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TaintRule {
    device_selector: Option<TaintedDevices>,
    pub taint: DeviceTaint,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct TaintedDevices {
    driver: Option<Symbol>,
    pool: Option<Symbol>,
    device: Option<Symbol>,
}

impl TaintRule {
    pub(crate) fn selects(&self, pool: &PoolId, device: &Device) -> bool {
        self.device_selector.as_ref().is_some_and(|it| {
            [(&it.driver, &pool.driver), (&it.pool, &pool.name), (&it.device, &device.name)]
                .into_iter()
                .all(|(wanted, name)| wanted.as_ref().is_none_or(|wanted| wanted == name))
        })
    }
}
