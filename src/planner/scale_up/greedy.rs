//! Chooses new nodes one at a time, each the best for the remaining pods by the policy's strategy. Every step asks the
//! simulator, so this can place any pod that can be placed.

use rustc_hash::FxHashMap;

use super::{
    placement::Placement,
    tier::{EligibleIndex, Fit, OptionIndex, Tier},
};
use crate::{
    api::Strategy,
    model::Resource,
    planner::{context::PassContext, draft::Draft, index::IndexVec, packing::LARGER_NODE_BONUS},
    simulator::{HostId, Simulation},
};

/// After trying this many placements, the search stops looking for a better group than its last choice.
const STEP_LIMIT: usize = 2_000_000;
/// With at most this many pods left, the search checks whether a single node can take them all.
const LAST_PODS: usize = 250;
/// With more options than this, only one is tried among those that take the same pods at nearly the same price.
const MANY_OPTIONS: usize = 64;

/// One run of the greedy search, over the options of one tier.
pub(super) struct Greedy<'p, 'a> {
    tier: &'p Tier<'p>,
    context: &'p PassContext<'p>,
    placement: &'p mut Placement,
    draft: &'p mut Draft<'a>,
    rankings: IndexVec<OptionIndex, Ranking>,
    /// For each pod group, what one pod costs on the option that hosts it most cheaply.
    pod_values: IndexVec<EligibleIndex, f64>,
    steps: usize,
}

/// How an option stands against the others.
#[derive(Default)]
struct Ranking {
    /// The pod groups that the option's node can take, the most costly first. Pods with an affinity to other pods come
    /// last.
    pods: Vec<EligibleIndex>,
    /// The option's last score. Scores only fall as pods are placed, so only the highest needs to be computed again.
    score: Option<f64>,
    /// How many empty nodes the last trial needed before one came in a zone that suits the pods.
    spare: u32,
}

/// What one new node would take.
struct Trial {
    pods: usize,
    value: f64,
    score: f64,
}

impl<'p, 'a> Greedy<'p, 'a> {
    pub(super) fn new(
        tier: &'p Tier<'p>,
        context: &'p PassContext<'p>,
        placement: &'p mut Placement,
        draft: &'p mut Draft<'a>,
    ) -> Self {
        let (rankings, pod_values) =
            (tier.options.map(|_| Ranking::default()), tier.eligible.map(|_| f64::INFINITY));
        let mut greedy = Self { tier, context, placement, draft, rankings, pod_values, steps: 0 };
        greedy.rank_options();
        greedy
    }

    pub(crate) fn add_nodes(mut self) {
        while let Some(option) = self.choose() {
            self.add_node(option);
        }
    }

    /// Finds what each pod is worth, and which pods each option that is worth trying can take.
    fn rank_options(&mut self) {
        let (tier, placement) = (self.tier, &*self.placement);
        let shape = |pods: EligibleIndex| &placement.pod_groups[tier.eligible[pods].pod_group].sample().shape;
        let mut by_price: Vec<_> = tier.options.enumerate().collect();
        by_price.sort_by(|(_, a), (_, b)| a.price.total_cmp(&b.price));
        let mut keys: Vec<_> =
            tier.pod_groups(placement).flat_map(|it| it.sample().shape.topology_keys()).collect();
        keys.sort_unstable();
        keys.dedup();
        let unplaced = self.unplaced();
        let has_limits = !tier.policy.spec.limits.resources.is_empty();
        let mut last_prices = FxHashMap::default();
        for (index, option) in by_price {
            let suited: Vec<_> = tier
                .eligible
                .indexes()
                .filter(|pods| tier.suits(&tier.eligible[*pods], index, placement))
                .collect();
            if tier.options.len() > MANY_OPTIONS {
                let domains: Vec<_> = keys.iter().map(|key| option.node.node().labels.get(key)).collect();
                let last_price = last_prices.entry((suited.clone(), domains)).or_insert(0.0);
                if option.price < 1.25 * *last_price {
                    continue;
                }
                // An option that may run out of nodes cannot stand in for another.
                if option.max_nodes as usize >= unplaced && !has_limits {
                    *last_price = option.price;
                }
            }
            for &pods in &suited {
                let per_node = option.room_for(&placement.pod_groups[tier.eligible[pods].pod_group]).max(1);
                self.pod_values[pods] = self.pod_values[pods].min(option.price / per_node as f64);
            }
            self.rankings[index] =
                Ranking { score: (!suited.is_empty()).then_some(f64::INFINITY), pods: suited, spare: 0 };
        }
        let (follows, values) = (|pods: &EligibleIndex| !shape(*pods).affinity.is_empty(), &self.pod_values);
        for ranking in self.rankings.iter_mut() {
            ranking.pods.sort_by(|a, b| follows(a).cmp(&follows(b)).then(values[*b].total_cmp(&values[*a])));
        }
    }

    /// How many eligible pods still need a node.
    fn unplaced(&self) -> usize {
        self.tier.eligible.iter().map(|pods| pods.unplaced(self.placement)).sum()
    }

    /// The option with the highest score. The first one wins a tie.
    fn highest(&self) -> Option<OptionIndex> {
        let scores = self.rankings.enumerate().filter_map(|(index, ranking)| Some((index, ranking.score?)));
        scores.min_by(|(_, a), (_, b)| b.total_cmp(a)).map(|(index, _)| index)
    }

    fn choose(&mut self) -> Option<OptionIndex> {
        loop {
            let best = self.highest()?;
            let trial = self.trial(best);
            self.rankings[best].score = trial.as_ref().map(|trial| trial.score);
            if let Some(trial) = trial.filter(|_| self.highest() == Some(best) || self.steps > STEP_LIMIT) {
                let (chosen, trial) = self.single_node_for_rest(best, &trial).unwrap_or((best, trial));
                return Some(self.smaller_similar(chosen, &trial).unwrap_or(chosen));
            }
        }
    }

    /// An option whose single node takes all the remaining pods, and costs less than the best node plus the cheapest
    /// second one.
    fn single_node_for_rest(&mut self, best: OptionIndex, trial: &Trial) -> Option<(OptionIndex, Trial)> {
        let tier = self.tier;
        if tier.strategy != Strategy::Cheapest || self.steps > STEP_LIMIT {
            return None;
        }
        let left = self.unplaced();
        if left > LAST_PODS || left == trial.pods {
            return None;
        }
        let price = |option: &OptionIndex| tier.options[*option].price;
        let mut by_price: Vec<_> =
            tier.options.indexes().filter(|it| self.rankings[*it].score.is_some()).collect();
        by_price.sort_by(|a, b| price(a).total_cmp(&price(b)));
        let budget = price(&best) + price(by_price.first()?);
        by_price.retain(|option| price(option) < budget);
        by_price
            .into_iter()
            .find_map(|option| Some((option, self.trial(option).filter(|it| it.pods == left)?)))
    }

    /// The smallest similar group that is smaller than the chosen one, and whose node takes nearly as much.
    fn smaller_similar(&mut self, chosen: OptionIndex, trial: &Trial) -> Option<OptionIndex> {
        let tier = self.tier;
        let size = |option: &OptionIndex| self.draft.planned_size(tier.options[*option].group);
        let mut similar = tier.options[chosen].similar.clone();
        similar.retain(|other| size(other) < size(&chosen));
        similar.sort_by_key(size);
        similar.into_iter().find(|&other| {
            // The similar group may have been left out of the ranking.
            if self.rankings[other].pods.is_empty() {
                let mut suited = self.rankings[chosen].pods.clone();
                suited.retain(|pods| tier.suits(&tier.eligible[*pods], other, self.placement));
                self.rankings[other].pods = suited;
            }
            self.trial(other).is_some_and(|it| it.value >= 0.95 * trial.value)
        })
    }

    /// Fills one node of an option in the simulation, and rolls it back. `None` if the group may not grow or the node
    /// takes no pod.
    fn trial(&mut self, index: OptionIndex) -> Option<Trial> {
        let (tier, placement) = (self.tier, &*self.placement);
        let (option, suited) = (&tier.options[index], &mut self.rankings[index].pods);
        suited.retain(|pods| tier.eligible[*pods].unplaced(placement) > 0);
        if suited.is_empty() || !self.draft.may_grow(option.group, option.allocatable(), self.context.now()) {
            return None;
        }
        let mut spare = 0;
        let (placed, waste) = loop {
            let Some(new) = self.draft.next_node(option.group, spare) else {
                self.steps += suited.len() * spare as usize;
                return None;
            };
            let (placed, waste) = self.draft.with_new_node(new, |draft, host| {
                let placed = fill(host, suited, tier, placement, &mut draft.simulation);
                let free = &draft.simulation.host(host).free;
                let idle = |resource: Resource| {
                    free.get(&resource) as f64 / option.allocatable().get(&resource) as f64
                };
                (placed, idle(Resource::Cpu) + idle(Resource::Memory))
            });
            if !placed.is_empty() {
                break (placed, waste);
            }
            spare += 1;
        };
        self.steps += suited.len() * (spare as usize + 1);
        self.rankings[index].spare = spare;
        let fits = || placed.iter().map(|(pods, _)| tier.fits[tier.eligible[*pods].class][index]);
        let is_pinned = spare > 0 || fits().all(|fit| fit == Fit::InSomeZones);
        let needs_its_zone = is_pinned || fits().all(|fit| matches!(fit, Fit::InSomeZones | Fit::ByZone));
        if needs_its_zone && !self.draft.may_risk_waste(option.group, spare, is_pinned) {
            return None;
        }

        let pods: usize = placed.iter().map(|(_, count)| count).sum();
        let value: f64 = placed.iter().map(|(pods, count)| self.pod_values[*pods] * *count as f64).sum();
        let nodes = f64::from(spare + 1);
        // The tiny terms break ties toward the cheaper node.
        let score = match tier.strategy {
            Strategy::Cheapest => {
                value / (nodes * option.price) * (1.0 + LARGER_NODE_BONUS * (1.0 - 1.0 / pods as f64))
            }
            Strategy::LeastWaste => -waste - 2.0 * f64::from(spare) - 1e-9 * option.price,
            Strategy::FewestNodes => value / nodes * (1.0 - 1e-9 * option.price.min(1e6)),
        };
        self.steps += pods;
        Some(Trial { pods, value, score })
    }

    fn add_node(&mut self, option: OptionIndex) {
        let tier = self.tier;
        (0..self.rankings[option].spare).for_each(|_| _ = self.draft.add_node(tier.options[option].group));
        let Some(host) = self.draft.add_node(tier.options[option].group) else { return };
        for (pods, count) in
            fill(host, &self.rankings[option].pods, tier, self.placement, &mut self.draft.simulation)
        {
            self.placement.pod_groups[tier.eligible[pods].pod_group].assign(count, host);
        }
        // A new node or pod can make room for pods with spread or affinity rules on nodes that rejected them before.
        if tier
            .pod_groups(self.placement)
            .any(|it| it.rules.depend_on_other_pods() && !it.waiting().is_empty())
        {
            self.placement.fit(self.context, self.draft, |pod_group| pod_group.rules.depend_on_other_pods());
            let may_renew = self.steps <= STEP_LIMIT;
            for ranking in
                self.rankings.iter_mut().filter(|it| !it.pods.is_empty() && (may_renew || it.score.is_none()))
            {
                ranking.score = Some(f64::INFINITY);
            }
        }
    }
}

/// Places the pods that fit the host, and returns how many of each pod group were placed.
fn fill(
    host: HostId,
    suited: &[EligibleIndex],
    tier: &Tier<'_>,
    placement: &Placement,
    simulation: &mut Simulation<'_>,
) -> Vec<(EligibleIndex, usize)> {
    let try_pods = |&index: &EligibleIndex| {
        let pods = &tier.eligible[index];
        (index, placement.pod_groups[pods.pod_group].try_on(host, pods.unplaced(placement), simulation).0)
    };
    suited.iter().map(try_pods).filter(|(_, count)| *count > 0).collect()
}
