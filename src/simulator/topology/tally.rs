//! Pods and hosts, counted by topology domain. A domain is known by the address of its label's value.

use std::{collections::BTreeMap, collections::hash_map::Entry};

use rustc_hash::FxHashMap;

use crate::model::{
    Cluster, Identity, Labels, Node, NodeFilter, Pod, PodSelector, PodTerm, Selector, Shape, Spread, Symbol,
    Toleration, Whereabouts,
};

pub type TallyId = usize;

/// Which pods a tally counts, and by which label.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Question {
    pub subject: Subject,
    pub topology_key: Symbol,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Subject {
    /// Pods that match all of these.
    Matching(Vec<PodSelector>),
    /// Pods that have this anti-affinity term.
    Repelling(PodTerm),
    /// Pods that match and are not terminating, on the hosts of the [`Domains`] with this index.
    Spreading(PodSelector, usize),
}

impl Subject {
    /// What the labels of any pod that it counts must match.
    pub fn labels(&self) -> Option<&Selector> {
        match self {
            Self::Matching(all) => all.first().map(|pods| &pods.labels),
            Self::Spreading(pods, _) => Some(&pods.labels),
            Self::Repelling(_) => None,
        }
    }

    pub fn places(&self, whereabouts: &Whereabouts) -> Vec<usize> {
        match self {
            Self::Repelling(term) => whereabouts.repelling(term),
            _ => self.labels().map(|labels| whereabouts.matching(labels)).unwrap_or_default(),
        }
    }
}

/// The hosts that a spread rule goes by.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Scope {
    /// The topology keys of all the pod's spread constraints.
    keys: Vec<Symbol>,
    nodes: Option<NodeFilter>,
    tolerations: Option<Vec<Toleration>>,
}

impl Scope {
    pub fn of(shape: &Shape, rule: &Spread) -> Self {
        Self {
            keys: shape.spread.iter().map(|rule| rule.topology_key.clone()).collect(),
            nodes: rule.honours_node_affinity.then(|| shape.nodes.clone()),
            tolerations: rule.honours_taints.then(|| shape.tolerations.clone()),
        }
    }

    fn includes(&self, node: &Node) -> bool {
        let is_tolerated =
            |tolerations: &Vec<_>| !node.stated_taints().iter().any(|taint| taint.repels(tolerations));
        self.keys.iter().all(|key| node.labels.get(key).is_some())
            && self.nodes.as_ref().is_none_or(|nodes| nodes.matches(node))
            && self.tolerations.as_ref().is_none_or(is_tolerated)
    }
}

/// The domains that have a host in some scope.
pub struct Domains {
    key: Symbol,
    scope: Scope,
    hosts: FxHashMap<usize, (Symbol, i64)>,
}

impl Domains {
    pub fn new(key: Symbol, scope: Scope) -> Self {
        Self { key, scope, hosts: FxHashMap::default() }
    }

    pub fn count(&mut self, node: &Node, sign: i64) {
        if let Some(name) = node.labels.get(&self.key).filter(|_| self.scope.includes(node)) {
            let (_, hosts) = self.hosts.entry(name.address()).or_insert_with(|| (name.clone(), 0));
            *hosts += sign;
            if *hosts == 0 {
                self.hosts.remove(&name.address());
            }
        }
    }

    /// In no order.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &Symbol> {
        self.hosts.values().map(|(name, _)| name)
    }
}

pub struct Tally {
    question: Question,
    /// Of the domains that have any.
    pods: FxHashMap<usize, i64>,
    /// For a spread rule: how many of those domains hold each number of pods.
    levels: BTreeMap<i64, i64>,
}

impl Tally {
    pub fn new(question: Question) -> Self {
        Self { question, pods: FxHashMap::default(), levels: BTreeMap::new() }
    }

    pub fn key(&self) -> &Symbol {
        &self.question.topology_key
    }

    pub fn is_empty(&self) -> bool {
        self.pods.is_empty()
    }

    pub fn pods_in(&self, domain: &Symbol) -> i64 {
        self.pods.get(&domain.address()).copied().unwrap_or(0)
    }

    /// The pods in the node's domain, or `None` if the node lacks the label.
    pub fn pods_around(&self, node: &Node) -> Option<i64> {
        node.labels.get(self.key()).map(|domain| self.pods_in(domain))
    }

    /// The pods in the emptiest of this many domains.
    pub fn fewest(&self, domains: usize) -> i64 {
        self.levels.keys().next().copied().filter(|_| self.pods.len() >= domains).unwrap_or(0)
    }

    pub fn counts(&self, pod: &Pod, namespaces: Namespaces<'_>) -> bool {
        match &self.question.subject {
            Subject::Matching(all) => all.iter().all(|pods| namespaces.select(pods, &pod.identity)),
            Subject::Repelling(term) => pod.shape.anti_affinity.contains(term),
            // The scheduler counts no pod for an empty spread selector.
            Subject::Spreading(pods, _) => {
                !pod.is_terminating() && !pods.labels.0.is_empty() && namespaces.select(pods, &pod.identity)
            }
        }
    }

    /// Counts pods in or out of the node's domain.
    pub fn count(&mut self, node: &Node, pods: i64, all_domains: &[Domains]) {
        let Some(domain) = node.labels.get(self.key()) else { return };
        if let Subject::Spreading(_, domains) = self.question.subject {
            if !all_domains[domains].scope.includes(node) {
                return;
            }
            let before = self.pods_in(domain);
            for (level, step) in
                [(before + pods, 1), (before, -1)].into_iter().filter(|(level, _)| *level > 0)
            {
                let domains = self.levels.entry(level).or_default();
                *domains += step;
                if *domains == 0 {
                    self.levels.remove(&level);
                }
            }
        }
        match self.pods.entry(domain.address()) {
            Entry::Occupied(entry) if *entry.get() + pods == 0 => drop(entry.remove()),
            entry if pods != 0 => *entry.or_default() += pods,
            _ => {}
        }
    }
}

#[derive(Clone, Copy)]
pub struct Namespaces<'a>(pub &'a Cluster);

impl Namespaces<'_> {
    pub fn select(self, selector: &PodSelector, pod: &Identity) -> bool {
        selector.matches(pod, || self.0.namespaces.get(pod.namespace.as_str()).unwrap_or(Labels::NONE))
    }
}
