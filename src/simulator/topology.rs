//! The filters that look beyond one host: topology spread, pod affinity and anti-affinity.
//!
//! Each distinct rule has one tally of pods per topology domain. It is filled when a pod first
//! needs it and then kept up, so that a check never walks the cluster.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Host, Misfit};
use crate::model::{
    Cluster, Identity, Interned, Labels, Node, NodeFilter, Pod, PodSelector, PodTerm, Shape, Spread, Symbol,
    Toleration,
};

/// What a pod must satisfy among other pods. Pods of one shape with equal rules are interchangeable.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Rules {
    spread: Vec<SpreadRule>,
    affinity: Vec<TallyId>,
    /// It meets its own affinity, so it may be the first of its kind.
    attracts_itself: bool,
    anti_affinity: Vec<TallyId>,
    repelled_by: Vec<TallyId>,
    /// The tallies that placing it raises.
    counted_in: Vec<TallyId>,
}

impl Rules {
    /// Whether where this pod fits depends on other pods' labels.
    pub fn constrain(&self) -> bool {
        !(self.spread.is_empty()
            && self.affinity.is_empty()
            && self.anti_affinity.is_empty()
            && self.repelled_by.is_empty())
    }
}

type TallyId = usize;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct SpreadRule {
    tally: TallyId,
    /// How far the domain may be ahead of the emptiest before the pod comes.
    max_lead: i64,
    min_domains: usize,
}

/// Which pods a tally counts, on which hosts, and by which label.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Question {
    subject: Subject,
    topology_key: Symbol,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Subject {
    /// Pods that match all of these.
    Matching(Vec<PodSelector>),
    /// Pods that have this anti-affinity term.
    Repelling(PodTerm),
    /// Pods that match and are not terminating, on the hosts in scope.
    Spreading(PodSelector, Scope),
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Scope {
    /// The topology keys of all the pod's spread constraints.
    keys: Vec<Symbol>,
    nodes: Option<NodeFilter>,
    tolerations: Option<Vec<Toleration>>,
}

impl Scope {
    fn of(shape: &Shape, rule: &Spread) -> Self {
        Self {
            keys: shape.spread.iter().map(|rule| rule.topology_key.clone()).collect(),
            nodes: rule.honours_node_affinity.then(|| shape.nodes.clone()),
            tolerations: rule.honours_taints.then(|| shape.tolerations.clone()),
        }
    }

    fn includes(&self, node: &Node) -> bool {
        let is_tolerated = |tolerations: &Vec<_>| !node.taints.iter().any(|taint| taint.repels(tolerations));
        self.keys.iter().all(|key| node.labels.get(key).is_some())
            && self.nodes.as_ref().is_none_or(|nodes| nodes.matches(node))
            && self.tolerations.as_ref().is_none_or(is_tolerated)
    }
}

struct Tally {
    question: Question,
    domains: FxHashMap<Symbol, Domain>,
    /// How many domains hold each number of pods.
    levels: BTreeMap<i64, usize>,
    total: i64,
}

#[derive(Clone, Copy, Default)]
struct Domain {
    hosts: i64,
    pods: i64,
}

impl Tally {
    fn domain_of<'n>(&self, node: &'n Node) -> Option<&'n Symbol> {
        match &self.question.subject {
            Subject::Spreading(_, scope) if !scope.includes(node) => None,
            _ => node.labels.get(&self.question.topology_key),
        }
    }

    /// The pods in the node's domain, or `None` if the node lacks the label.
    fn pods_around(&self, node: &Node) -> Option<i64> {
        let domain = node.labels.get(&self.question.topology_key)?;
        Some(self.domains.get(domain).map_or(0, |domain| domain.pods))
    }

    fn counts(&self, pod: &Pod, namespaces: Namespaces<'_>) -> bool {
        match &self.question.subject {
            Subject::Matching(all) => all.iter().all(|pods| namespaces.select(pods, &pod.identity)),
            Subject::Repelling(term) => pod.shape.anti_affinity.contains(term),
            // The scheduler counts no pod for an empty spread selector.
            Subject::Spreading(pods, _) => {
                !pod.is_terminating() && !pods.labels.0.is_empty() && namespaces.select(pods, &pod.identity)
            }
        }
    }

    fn count_host(&mut self, host: &Host<'_>, sign: i64, namespaces: Namespaces<'_>) {
        if let Some(domain) = self.domain_of(&host.node) {
            let pods = host.pods().filter(|pod| self.counts(pod, namespaces)).count() as i64;
            self.adjust(domain, sign, sign * pods);
        }
    }

    fn adjust(&mut self, name: &Symbol, hosts: i64, pods: i64) {
        let old = self.domains.get(name).copied().unwrap_or_default();
        let new = Domain { hosts: old.hosts + hosts, pods: old.pods + pods };
        self.total += pods;
        if old.hosts > 0
            && let Some(domains) = self.levels.get_mut(&old.pods)
        {
            *domains -= 1;
            if *domains == 0 {
                self.levels.remove(&old.pods);
            }
        }
        if new.hosts > 0 {
            *self.levels.entry(new.pods).or_default() += 1;
            self.domains.insert(name.clone(), new);
        } else {
            self.domains.remove(name);
        }
    }
}

#[derive(Clone, Copy)]
struct Namespaces<'a>(&'a Cluster);

impl Namespaces<'_> {
    fn select(self, selector: &PodSelector, pod: &Identity) -> bool {
        selector.matches(pod, || self.0.namespaces.get(pod.namespace.as_str()).unwrap_or(Labels::NONE))
    }
}

pub(super) struct Topology<'a> {
    namespaces: Namespaces<'a>,
    tallies: Vec<Tally>,
    by_question: FxHashMap<Question, TallyId>,
    /// The anti-affinity terms of all pods that are, or may be, on a host.
    repelling: Vec<PodTerm>,
    introduced: FxHashSet<Interned<Shape>>,
}

impl<'a> Topology<'a> {
    pub fn new(cluster: &'a Cluster, hosts: &[Host<'_>]) -> Self {
        let mut topology = Self {
            namespaces: Namespaces(cluster),
            tallies: Vec::new(),
            by_question: FxHashMap::default(),
            repelling: Vec::new(),
            introduced: FxHashSet::default(),
        };
        let mut seen = FxHashSet::default();
        let pods = hosts.iter().flat_map(Host::exclusive_pods).filter(|pod| seen.insert(&pod.shape));
        pods.for_each(|pod| topology.learn_anti_affinity(&pod.shape));
        topology
    }

    fn learn_anti_affinity(&mut self, shape: &Shape) {
        for term in &shape.anti_affinity {
            if !self.repelling.contains(term) {
                self.repelling.push(term.clone());
            }
        }
    }

    pub fn introduce(&mut self, pod: &Pod, hosts: &[Host<'_>]) {
        let shape = &pod.shape;
        let has_rules =
            !(shape.spread.is_empty() && shape.affinity.is_empty() && shape.anti_affinity.is_empty());
        if has_rules && self.introduced.insert(shape.clone()) {
            self.learn_anti_affinity(shape);
            self.own_rules(pod, hosts);
        }
    }

    pub fn rules(&mut self, pod: &Pod, hosts: &[Host<'_>]) -> Rules {
        self.introduce(pod, hosts);
        let mut rules = self.own_rules(pod, hosts);
        let namespaces = self.namespaces;
        let against = self.repelling.iter().filter(|term| namespaces.select(&term.pods, &pod.identity));
        for term in against.cloned().collect::<Vec<_>>() {
            let key = term.topology_key.clone();
            rules.repelled_by.push(self.tally(Subject::Repelling(term), &key, hosts));
        }
        // The shape alone decides which repelling tallies count a pod, so they tell no pods apart.
        let by_label = |tally: &Tally| !matches!(tally.question.subject, Subject::Repelling(_));
        let tallies = self.tallies.iter().enumerate();
        let counting = tallies.filter(|(_, tally)| by_label(tally) && tally.counts(pod, namespaces));
        rules.counted_in = counting.map(|(id, _)| id).collect();
        rules
    }

    fn own_rules(&mut self, pod: &Pod, hosts: &[Host<'_>]) -> Rules {
        let shape = &pod.shape;
        let mut rules = Rules::default();
        for rule in &shape.spread {
            let subject = Subject::Spreading(rule.pods.clone(), Scope::of(shape, rule));
            let counts_itself = rule.pods.labels.matches(&pod.identity.labels);
            rules.spread.push(SpreadRule {
                tally: self.tally(subject, &rule.topology_key, hosts),
                max_lead: i64::from(rule.max_skew) - i64::from(counts_itself),
                min_domains: rule.min_domains as usize,
            });
        }
        // An existing pod meets a pod's affinity only if it matches every term.
        let wanted: Vec<_> = shape.affinity.iter().map(|term| term.pods.clone()).collect();
        for term in &shape.affinity {
            rules.affinity.push(self.tally(Subject::Matching(wanted.clone()), &term.topology_key, hosts));
        }
        rules.attracts_itself = wanted.iter().all(|pods| self.namespaces.select(pods, &pod.identity));
        for term in &shape.anti_affinity {
            rules.anti_affinity.push(self.tally(
                Subject::Matching(vec![term.pods.clone()]),
                &term.topology_key,
                hosts,
            ));
        }
        rules
    }

    fn tally(&mut self, subject: Subject, topology_key: &Symbol, hosts: &[Host<'_>]) -> TallyId {
        let question = Question { subject, topology_key: topology_key.clone() };
        *self.by_question.entry(question).or_insert_with_key(|question| {
            let mut tally = Tally {
                question: question.clone(),
                domains: FxHashMap::default(),
                levels: BTreeMap::new(),
                total: 0,
            };
            for host in hosts.iter().filter(|host| host.is_open()) {
                tally.count_host(host, 1, self.namespaces);
            }
            self.tallies.push(tally);
            self.tallies.len() - 1
        })
    }

    pub fn count_host(&mut self, host: &Host<'_>, sign: i64) {
        self.tallies.iter_mut().for_each(|tally| tally.count_host(host, sign, self.namespaces));
    }

    pub fn count_pod(&mut self, node: &Node, pod: &Pod, sign: i64) {
        for tally in self.tallies.iter_mut().filter(|tally| tally.counts(pod, self.namespaces)) {
            if let Some(domain) = tally.domain_of(node) {
                tally.adjust(domain, 0, sign);
            }
        }
    }

    pub fn check(&self, rules: &Rules, node: &Node) -> Result<(), Misfit> {
        let is_occupied = |id: &TallyId| self.tallies[*id].pods_around(node).is_some_and(|pods| pods > 0);
        if rules.anti_affinity.iter().any(is_occupied) {
            return Err(Misfit::AntiAffinity);
        }
        if rules.repelled_by.iter().any(is_occupied) {
            return Err(Misfit::Repelled);
        }
        for rule in &rules.spread {
            let tally = &self.tallies[rule.tally];
            let pods = tally.pods_around(node).ok_or(Misfit::TopologyKey)?;
            let fewest = match tally.levels.first_key_value() {
                Some((fewest, _)) if tally.domains.len() >= rule.min_domains => *fewest,
                _ => 0,
            };
            if pods - fewest > rule.max_lead {
                return Err(Misfit::Spread);
            }
        }
        let mut is_met = true;
        for id in &rules.affinity {
            is_met &= self.tallies[*id].pods_around(node).ok_or(Misfit::TopologyKey)? > 0;
        }
        let is_first =
            || rules.attracts_itself && rules.affinity.iter().all(|id| self.tallies[*id].total == 0);
        if is_met || is_first() { Ok(()) } else { Err(Misfit::Affinity) }
    }
}
