//! One pod's rules, and what they say of a node.

use super::{Topology, tally::TallyId};
use crate::{
    api::names,
    model::{Node, Symbol},
    simulator::Misfit,
};

/// What a pod must satisfy among other pods.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodRules {
    pub(super) spread: Vec<SpreadRule>,
    pub(super) affinity: Vec<TallyId>,
    /// It meets its own affinity, so it may be the first of its kind.
    pub(super) attracts_itself: bool,
    pub(super) anti_affinity: Vec<TallyId>,
    pub(super) repelled_by: Vec<TallyId>,
    /// The tallies that placing it raises.
    pub(super) counted_in: Vec<TallyId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct SpreadRule {
    pub tally: TallyId,
    pub domains: usize,
    /// How far the domain may be ahead of the emptiest before the pod comes.
    pub max_lead: i64,
    pub min_domains: usize,
}

/// How the pods of one spread rule stand.
pub struct Levels {
    /// The same for all pods that are spread together.
    pub id: usize,
    pub key: Symbol,
    /// Each domain with its pods, by name.
    pub domains: Vec<(Symbol, i64)>,
}

impl PodRules {
    pub fn constrain(&self) -> bool {
        !(self.spread.is_empty()
            && self.affinity.is_empty()
            && self.anti_affinity.is_empty()
            && self.repelled_by.is_empty())
    }

    pub fn is_counted(&self) -> bool {
        !self.counted_in.is_empty()
    }

    pub fn attracts(&self, other: &Self) -> bool {
        other.affinity.iter().any(|tally| self.counted_in.contains(tally))
    }

    fn spreads_itself(&self) -> impl Iterator<Item = &SpreadRule> {
        self.spread.iter().filter(|rule| self.counted_in.contains(&rule.tally))
    }
}

impl Topology<'_> {
    pub fn check(&self, rules: &PodRules, node: &Node) -> Result<(), Misfit> {
        let is_occupied = |id: &TallyId| self.tallies[*id].pods_around(node).is_some_and(|pods| pods > 0);
        if rules.anti_affinity.iter().any(is_occupied) {
            return Err(Misfit::AntiAffinity);
        }
        if rules.repelled_by.iter().any(is_occupied) {
            return Err(Misfit::Repelled);
        }
        let mut verdict = Ok(());
        for rule in &rules.spread {
            let pods = self.tallies[rule.tally].pods_around(node).ok_or(Misfit::TopologyKey)?;
            if pods - self.fewest(rule) > rule.max_lead {
                verdict = Err(Misfit::Spread);
            }
        }
        let mut is_met = true;
        for id in &rules.affinity {
            is_met &= self.tallies[*id].pods_around(node).ok_or(Misfit::TopologyKey)? > 0;
        }
        let is_first =
            || rules.attracts_itself && rules.affinity.iter().all(|id| self.tallies[*id].is_empty());
        if is_met || is_first() { verdict } else { verdict.and(Err(Misfit::Affinity)) }
    }

    fn domain_count(&self, rule: &SpreadRule) -> usize {
        self.domains[rule.domains].names().len()
    }

    fn fewest(&self, rule: &SpreadRule) -> i64 {
        let domains = self.domain_count(rule);
        if domains < rule.min_domains { 0 } else { self.tallies[rule.tally].fewest(domains) }
    }

    fn is_by_host(&self, rule: &SpreadRule) -> bool {
        self.tallies[rule.tally].key().as_str() == names::HOSTNAME
    }

    pub fn most_per_host(&self, rules: &PodRules) -> Option<(usize, u32)> {
        let shuns_itself = rules.anti_affinity.iter().find(|tally| rules.counted_in.contains(tally));
        shuns_itself.map(|tally| (*tally, 1)).or_else(|| {
            // With no host to compare with, any number may share the first.
            let rule = rules.spreads_itself().find(|it| self.is_by_host(it) && self.domain_count(it) > 0)?;
            Some((rule.tally, (self.fewest(rule) + rule.max_lead + 1).try_into().ok()?))
        })
    }

    pub fn levels(&self, rules: &PodRules) -> Option<Levels> {
        let has_domains = |rule: &SpreadRule| self.domain_count(rule) >= rule.min_domains;
        let rule = rules.spreads_itself().find(|rule| !self.is_by_host(rule) && has_domains(rule))?;
        let tally = &self.tallies[rule.tally];
        let names = self.domains[rule.domains].names();
        let mut domains: Vec<_> = names.map(|name| (name.clone(), tally.pods_in(name))).collect();
        domains.sort_unstable();
        Some(Levels { id: rule.tally, key: tally.key().clone(), domains })
    }
}
