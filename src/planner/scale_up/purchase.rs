//! Chooses new nodes, one at a time, each the best by the policy's strategy for the pods still waiting.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{Room, demand::Need, similar::are_similar};
use crate::{
    api::{Mode, Strategy, Time},
    model::{Resource, Resources},
    planner::{clock::Clock, pool::Pool},
    simulator::HostId,
};

/// After this many placements tried, a tier stops looking for a better group than its last one.
const STEP_LIMIT: usize = 2_000_000;
/// With this few pods left, it is worth asking whether one node can take them all.
const LAST_PODS: usize = 250;
/// The most nodes that one pass adds to a group toward its minimum.
const MIN_SIZE_STEP: u32 = 1000;
/// The most that a node may cost more, per pod, than one that takes a single pod. The scheduler
/// favours large nodes whatever the plan, and would leave the barely cheaper small ones empty.
const LARGER_NODE_BONUS: f64 = 0.02;
/// Keeps free nodes comparable.
const MIN_PRICE: f64 = 1e-9;

/// Groups of one policy and priority, which compete for the same pods.
struct Tier {
    strategy: Strategy,
    offers: Vec<Offer>,
    /// For each demand: what a pod costs on the group that hosts it most cheaply.
    worth: Vec<f64>,
    /// For each demand: how many of its pods a node may be bought for.
    ripe: Vec<usize>,
    steps: usize,
}

struct Offer {
    pool: usize,
    price: f64,
    size: Resources,
    /// The demands that its node can take, the most costly first.
    demands: Vec<usize>,
    /// The offers to balance with.
    similar: Vec<usize>,
    /// Its last score. Scores fall as pods are placed, so only the highest is worth renewing.
    score: Option<f64>,
}

/// What one new node would take.
struct Trial {
    pods: usize,
    worth: f64,
    score: f64,
}

impl<'a> Room<'a> {
    /// Adds nodes to the pools in this mode: up to their minimum sizes, then for the waiting pods.
    pub fn buy(&mut self, pools: &mut [Pool<'a>], mode: Mode, clock: &mut Clock<'_>) {
        let mut tiers = BTreeMap::<_, Vec<usize>>::new();
        for (index, pool) in pools.iter_mut().enumerate().filter(|(_, pool)| pool.mode == mode) {
            while pool.planned_size() < pool.min_size.min(pool.size().saturating_add(MIN_SIZE_STEP))
                && self.may_grow(pool, &pool.expected.resources(), clock.now)
            {
                self.add_node(pool, index);
            }
            tiers.entry((Reverse(pool.template.spec.priority), pool.policy_name())).or_default().push(index);
        }
        self.fit_all(pools, clock.now);
        // A group that has already failed these pods comes after every group that has not.
        for retry_failed in [false, true] {
            for members in tiers.values() {
                let mut tier = self.tier(pools, members, retry_failed, clock);
                while let Some(offer) = self.choose(&mut tier, pools, clock.now) {
                    self.take(&mut tier, offer, pools, clock.now);
                }
            }
        }
        self.fit_all(pools, clock.now);
    }

    fn may_grow(&mut self, pool: &Pool<'_>, size: &Resources, now: Time) -> bool {
        let Some(usage) = self.usage.get_mut(pool.policy_name()) else { return false };
        if pool.resize_blocker(pool.planned_size(), now).is_some() {
            return false;
        }
        let exceeded = usage.exceeded_by(size);
        let may_grow = exceeded.is_none();
        usage.reached = usage.reached.take().or(exceeded);
        may_grow
    }

    fn add_node(&mut self, pool: &mut Pool<'_>, index: usize) -> Option<HostId> {
        let host = self.open(pool, index);
        pool.bought.push(host);
        if let Some(usage) = self.usage.get_mut(pool.policy_name()) {
            usage.add(&pool.expected.resources());
        }
        host
    }

    fn tier(
        &mut self,
        pools: &[Pool<'_>],
        members: &[usize],
        retry_failed: bool,
        clock: &mut Clock<'_>,
    ) -> Tier {
        let policy = &pools[members[0]].policy.spec.scale_up;
        let mut tier = Tier {
            strategy: policy.strategy,
            offers: Vec::new(),
            worth: vec![f64::INFINITY; self.demands.len()],
            ripe: Vec::new(),
            steps: 0,
        };
        let mut open = Vec::new();
        for (index, demand) in self.demands.iter().enumerate() {
            let (ripe, next) = demand.ripe(policy.new_pod_delay.get(), clock.now);
            tier.ripe.push(ripe);
            next.into_iter().for_each(|moment| clock.wake_at(moment));
            let counts = demand.need != Need::Tentative
                && demand.sample().shape.priority >= policy.expendable_below_priority;
            open.extend((counts && demand.placed_count() < ripe).then_some(index));
        }
        for &index in members.iter().filter(|_| !open.is_empty()) {
            tier.offers.extend(self.offer(
                &pools[index],
                index,
                &open,
                retry_failed,
                &mut tier.worth,
                clock.now,
            ));
        }
        let members: Vec<_> = tier.offers.iter().map(|offer| &pools[offer.pool]).collect();
        for (index, offer) in tier.offers.iter_mut().enumerate() {
            offer.demands.sort_by(|a, b| tier.worth[*b].total_cmp(&tier.worth[*a]));
            let is_similar = |other: &usize| *other != index && are_similar(members[index], members[*other]);
            offer.similar = (0..members.len())
                .filter(|other| policy.balance_similar_groups && is_similar(other))
                .collect();
        }
        tier
    }

    fn offer(
        &mut self,
        pool: &Pool<'_>,
        index: usize,
        open: &[usize],
        retry_failed: bool,
        worth: &mut [f64],
        now: Time,
    ) -> Option<Offer> {
        let node = pool
            .expected
            .node
            .as_ref()
            .filter(|_| pool.resize_blocker(pool.planned_size(), now).is_none())?;
        let price = pool.expected.price.max(MIN_PRICE);
        let last_failure = pool.ledger.launch_backoff.as_ref().map(|backoff| backoff.at);
        let checkpoint = self.simulation.checkpoint();
        let host = self.simulation.open(node);
        let mut demands = open.to_vec();
        demands.retain(|index| {
            let demand = &self.demands[*index];
            let pod = &demand.waiting()[0];
            let has_failed_it =
                last_failure >= Some(pod.created) || pool.ledger.shape_backoffs.contains_key(&demand.shape);
            let fits =
                self.simulation.check(pod, &demand.rules, host).err().is_none_or(|it| it.may_pass_later());
            fits && (retry_failed || !has_failed_it) && pool.shape_backoff(&demand.shape, now).is_none()
        });
        self.simulation.roll_back(checkpoint);
        for &index in &demands {
            let per_node = self.demands[index].sample().shape.requests.times_within(node.available());
            worth[index] = worth[index].min(price / per_node.max(1) as f64);
        }
        let size = node.node().allocatable.clone();
        (!demands.is_empty()).then(|| Offer {
            pool: index,
            price,
            size,
            demands,
            similar: Vec::new(),
            score: Some(f64::INFINITY),
        })
    }

    fn choose(&mut self, tier: &mut Tier, pools: &[Pool<'_>], now: Time) -> Option<usize> {
        loop {
            let best = tier.highest()?;
            let trial = self.trial(tier, best, pools, now);
            tier.offers[best].score = trial.as_ref().map(|trial| trial.score);
            if let Some(trial) = trial.filter(|_| tier.highest() == Some(best) || tier.steps > STEP_LIMIT) {
                let (chosen, trial) = self.finisher(tier, best, &trial, pools, now).unwrap_or((best, trial));
                return Some(self.smaller_twin(tier, chosen, &trial, pools, now).unwrap_or(chosen));
            }
        }
    }

    /// A node that takes all the remaining pods, for less than the best node and any second one.
    fn finisher(
        &mut self,
        tier: &mut Tier,
        best: usize,
        trial: &Trial,
        pools: &[Pool<'_>],
        now: Time,
    ) -> Option<(usize, Trial)> {
        let wanted = (0..self.demands.len()).filter(|index| tier.worth[*index].is_finite());
        let left: usize =
            wanted.map(|index| tier.ripe[index].saturating_sub(self.demands[index].placed_count())).sum();
        if tier.strategy != Strategy::Cheapest
            || left > LAST_PODS
            || left == trial.pods
            || tier.steps > STEP_LIMIT
        {
            return None;
        }
        let mut by_price: Vec<_> =
            (0..tier.offers.len()).filter(|index| tier.offers[*index].score.is_some()).collect();
        by_price.sort_by(|a, b| tier.offers[*a].price.total_cmp(&tier.offers[*b].price));
        let budget = tier.offers[best].price + tier.offers[*by_price.first()?].price;
        by_price.retain(|index| tier.offers[*index].price < budget);
        by_price.into_iter().find_map(|index| {
            Some((index, self.trial(tier, index, pools, now).filter(|it| it.pods == left)?))
        })
    }

    /// The smallest similar group that is smaller than the chosen one, and takes as much.
    fn smaller_twin(
        &mut self,
        tier: &mut Tier,
        chosen: usize,
        trial: &Trial,
        pools: &[Pool<'_>],
        now: Time,
    ) -> Option<usize> {
        let size = |index: &usize| pools[tier.offers[*index].pool].planned_size();
        let mut twins: Vec<_> =
            tier.offers[chosen].similar.iter().copied().filter(|twin| size(twin) < size(&chosen)).collect();
        twins.sort_by_key(size);
        twins
            .into_iter()
            .find(|twin| self.trial(tier, *twin, pools, now).is_some_and(|it| it.worth >= 0.95 * trial.worth))
    }

    /// Fills one node of an offer and takes it back. `None` if it may not be bought or takes no pod.
    fn trial(&mut self, tier: &mut Tier, index: usize, pools: &[Pool<'_>], now: Time) -> Option<Trial> {
        let offer = &tier.offers[index];
        let pool = &pools[offer.pool];
        if offer.demands.is_empty() || !self.may_grow(pool, &offer.size, now) {
            return None;
        }
        let checkpoint = self.simulation.checkpoint();
        let host = self.simulation.open(pool.expected.node.as_ref()?);
        let placed = self.fill(tier, index, host);
        let free = &self.simulation.host(host).free;
        let idle = |resource: Resource| free.get(&resource) as f64 / offer.size.get(&resource) as f64;
        let waste = idle(Resource::Cpu) + idle(Resource::Memory);
        self.simulation.roll_back(checkpoint);

        let pods: usize = placed.iter().map(|(_, count)| count).sum();
        let worth: f64 = placed.iter().map(|(demand, count)| tier.worth[*demand] * *count as f64).sum();
        // The tiny terms break ties toward the cheaper node.
        let score = match tier.strategy {
            Strategy::Cheapest => worth / offer.price * (1.0 + LARGER_NODE_BONUS * (1.0 - 1.0 / pods as f64)),
            Strategy::LeastWaste => -waste - 1e-9 * offer.price,
            Strategy::FewestNodes => worth * (1.0 - 1e-9 * offer.price.min(1e6)),
        };
        tier.steps += offer.demands.len() + pods;
        (pods > 0).then_some(Trial { pods, worth, score })
    }

    /// Places what fits, and returns how many pods of each demand that was.
    fn fill(&mut self, tier: &Tier, offer: usize, host: HostId) -> Vec<(usize, usize)> {
        let try_demand = |&index: &usize| {
            let demand = &self.demands[index];
            let most = tier.ripe[index].saturating_sub(demand.placed_count());
            (index, demand.try_on(host, most, &mut self.simulation).0)
        };
        tier.offers[offer].demands.iter().map(try_demand).filter(|(_, count)| *count > 0).collect()
    }

    fn take(&mut self, tier: &mut Tier, offer: usize, pools: &mut [Pool<'a>], now: Time) {
        let index = tier.offers[offer].pool;
        let Some(host) = self.add_node(&mut pools[index], index) else { return };
        for (demand, count) in self.fill(tier, offer, host) {
            self.demands[demand].assign(count, host);
        }
        // A new node or pod can let pods with spread or affinity rules onto nodes that refused them.
        let is_constrained = self.demands.iter().any(|it| it.rules.constrain() && !it.waiting().is_empty());
        if is_constrained {
            self.fit(pools, now, |demand| demand.rules.constrain());
        }
        for offer in &mut tier.offers {
            offer.demands.retain(|index| self.demands[*index].placed_count() < tier.ripe[*index]);
            if is_constrained && (tier.steps <= STEP_LIMIT || offer.score.is_none()) {
                offer.score = Some(f64::INFINITY);
            }
        }
    }
}

impl Tier {
    /// The offer with the highest score, and the first of equals.
    fn highest(&self) -> Option<usize> {
        let scores = self.offers.iter().enumerate().filter_map(|(index, offer)| Some((index, offer.score?)));
        scores.min_by(|(_, a), (_, b)| b.total_cmp(a)).map(|(index, _)| index)
    }
}
