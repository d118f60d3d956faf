//! One pod's spread and affinity rules.

use super::counter::CounterId;
use crate::model::Symbol;

/// The rules that relate one pod to other pods, as references to counters.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct PodRules {
    pub(super) spread: Vec<SpreadRule>,
    pub(super) affinity: Vec<CounterId>,
    /// The pod matches its own affinity terms, so it may be placed while no matching pod exists.
    pub(super) matches_own_affinity: bool,
    pub(super) anti_affinity: Vec<CounterId>,
    pub(super) repelled_by: Vec<CounterId>,
    /// The counters that placing the pod increases.
    pub(super) counted_in: Vec<CounterId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct SpreadRule {
    pub counter: CounterId,
    pub domains: usize,
    /// How many more pods than the emptiest domain a domain may have before this pod is added.
    pub max_lead: i64,
    pub min_domains: usize,
}

/// How the pods of one spread rule are distributed over its domains.
pub(crate) struct SpreadCounts {
    /// An id that is the same for all pods that are spread together.
    pub id: usize,
    pub key: Symbol,
    /// Each domain with its number of pods, sorted by name.
    pub domains: Vec<(Symbol, i64)>,
}

impl PodRules {
    pub(crate) fn depend_on_other_pods(&self) -> bool {
        !(self.spread.is_empty()
            && self.affinity.is_empty()
            && self.anti_affinity.is_empty()
            && self.repelled_by.is_empty())
    }

    pub(crate) fn attracts(&self, other: &Self) -> bool {
        other.affinity.iter().any(|counter| self.counted_in.contains(counter))
    }

    pub(super) fn spreads_itself(&self) -> impl Iterator<Item = &SpreadRule> {
        self.spread.iter().filter(|rule| self.counted_in.contains(&rule.counter))
    }
}
