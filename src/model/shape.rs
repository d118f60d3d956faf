//! What a pod requires of a node: resources, selectors, tolerations, ports and rules about other pods.

use std::{
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{
    Identity, Labels, Node, NodeFeature, Operator, Requirement, Resource, Resources, Selector, Symbol, Taint,
    Toleration, devices::PodClaim,
};
use crate::api::names;

/// Everything that a pod asks of a node. Pods with the same needs share one shape.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    /// The pod's requests, including 1 of the resource `pods`.
    pub requests: Resources,
    pub priority: i32,
    /// The pod's `preemptionPolicy` is `Never`.
    pub never_preempts: bool,
    /// The pod's `schedulerName`, or `None` for the default scheduler.
    pub scheduler: Option<Symbol>,
    /// The pod's namespace and the name of its scheduling group. It is set if the pod has such a group or a volume
    /// claim. The scheduler may hold a pod back for those, so the pod must not share a shape with another team's pods.
    pub dependencies: Option<Symbol>,
    pub nodes: NodeFilter,
    pub tolerations: Vec<Toleration>,
    pub ports: Vec<HostPort>,
    pub spread: Vec<Spread>,
    pub affinity: Vec<PodTerm>,
    pub anti_affinity: Vec<PodTerm>,
    pub claims: Vec<PodClaim>,
    pub features: Vec<NodeFeature>,
}

impl Shape {
    pub fn id(&self) -> ShapeId {
        let mut hasher = fnv::FnvHasher::default();
        self.hash(&mut hasher);
        ShapeId(format!("{:016x}", hasher.finish()).into())
    }

    /// A sort key for the pod's size: devices first, then CPU, then memory.
    pub fn size(&self) -> [i64; 3] {
        let devices = self.requests.iter().filter(|(resource, _)| resource.is_device());
        let devices = devices.fold(self.claims.len() as i64, |sum, (_, count)| sum.saturating_add(count));
        [devices, self.requests.get(&Resource::Cpu), self.requests.get(&Resource::Memory)]
    }

    /// Whether the shape selects the node and tolerates its taints. Transient taints are ignored.
    pub(crate) fn accepts(&self, node: &Node) -> bool {
        self.nodes.matches(node) && self.repelling_taints(node).next().is_none()
    }

    /// The node's taints that the shape does not tolerate, apart from transient ones.
    pub(crate) fn repelling_taints<'n>(&self, node: &'n Node) -> impl Iterator<Item = &'n Taint> {
        node.taints.iter().filter(|taint| !taint.is_transient() && taint.repels(&self.tolerations))
    }

    /// The topology keys of the shape's spread, affinity and anti-affinity rules.
    pub(crate) fn topology_keys(&self) -> impl Iterator<Item = &Symbol> {
        let terms = self.affinity.iter().chain(&self.anti_affinity);
        self.spread.iter().map(|rule| &rule.topology_key).chain(terms.map(|term| &term.topology_key))
    }

    /// Whether the shape has a spread, affinity or anti-affinity rule.
    pub(crate) fn has_pod_rules(&self) -> bool {
        !(self.spread.is_empty() && self.affinity.is_empty() && self.anti_affinity.is_empty())
    }
}

/// Identifies a shape in a ledger. The id survives restarts. An upgrade may change it, in which case the pods of an
/// open order are packed again onto that order's nodes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub struct ShapeId(Arc<str>);

impl fmt::Display for ShapeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A pod's node selector and required node affinity.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeFilter {
    pub selector: Selector,
    /// The node affinity terms. If there are any, one must match.
    pub terms: Vec<NodeTerm>,
}

impl NodeFilter {
    /// Every rule on a label, whether in the affinity or in the selector.
    pub(crate) fn label_rules(&self) -> impl Iterator<Item = &Requirement> {
        self.terms.iter().flat_map(|term| &term.labels.0).chain(&self.selector.0)
    }

    /// Whether the filter pins the pod to one node, by name or by hostname label.
    pub(crate) fn names_one_node(&self) -> bool {
        let by_hostname = |labels: &Selector| {
            labels.0.iter().any(|it| it.key.as_str() == names::HOSTNAME && it.operator.only_value().is_some())
        };
        let by_term = |term: &NodeTerm| {
            by_hostname(&term.labels) || term.name.iter().any(|it| it.only_value().is_some())
        };
        by_hostname(&self.selector) || matches!(&self.terms[..], [term] if by_term(term))
    }

    pub fn matches(&self, node: &Node) -> bool {
        self.selector.matches(&node.labels)
            && (self.terms.is_empty() || self.terms.iter().any(|term| term.matches(node)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NodeTerm {
    pub labels: Selector,
    pub name: Vec<Operator>,
}

impl NodeTerm {
    pub(super) fn matches(&self, node: &Node) -> bool {
        self.labels.matches(&node.labels)
            && self.name.iter().all(|operator| operator.admits(Some(&node.name)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    pub port: u16,
    pub protocol: Symbol,
    /// The host IP. `None` means every address.
    pub address: Option<Symbol>,
}

impl HostPort {
    pub(crate) fn conflicts_with(&self, other: &Self) -> bool {
        self.port == other.port
            && self.protocol == other.protocol
            && (self.address.is_none() || other.address.is_none() || self.address == other.address)
    }
}

/// Selects pods by namespace and labels.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodSelector {
    pub labels: Selector,
    pub namespaces: Vec<Symbol>,
    /// Selects further namespaces by their labels.
    pub namespace_labels: Option<Selector>,
}

impl PodSelector {
    /// Whether the pod is selected. `namespace` returns the labels of the pod's namespace.
    pub fn matches<'a>(&self, pod: &Identity, namespace: impl FnOnce() -> &'a Labels) -> bool {
        self.labels.matches(&pod.labels)
            && (self.namespaces.contains(&pod.namespace)
                || self.namespace_labels.as_ref().is_some_and(|labels| labels.matches(namespace())))
    }
}

/// A required pod affinity or anti-affinity term.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodTerm {
    pub pods: PodSelector,
    pub topology_key: Symbol,
}

/// A topology spread constraint that says `DoNotSchedule`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spread {
    pub pods: PodSelector,
    pub topology_key: Symbol,
    pub max_skew: u32,
    pub min_domains: u32,
    pub honours_node_affinity: bool,
    pub honours_taints: bool,
}
