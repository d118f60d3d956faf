//! Chooses new nodes: tier by tier, first as one mix for all the waiting pods, then one at a time for any that are left.

use std::{cmp::Reverse, collections::BTreeMap};

use rustc_hash::FxHashSet;

use super::{
    Room,
    demand::{Demand, Need},
    market::Market,
};
use crate::{
    api::{Mode, Time, names},
    model::Resources,
    planner::{clock::Clock, pool::Pool},
    simulator::HostId,
};

/// The most nodes that one pass adds to a group toward its minimum.
const MIN_SIZE_STEP: u32 = 1000;
/// The steps that each mix of a tier may take. The first has about half a second's. It can leave pods out, for rules
/// that it does not know, and the others plan for those.
const MIXES: [usize; 4] = [50_000_000, 10_000_000, 5_000_000, 5_000_000];

impl<'a> Room<'a> {
    /// Adds nodes to the pools in this mode: up to their minimum sizes, then for the waiting pods.
    pub fn buy(&mut self, pools: &mut [Pool<'a>], mode: Mode, clock: &mut Clock<'_>) {
        // The groups of one policy and priority compete for the same pods.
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
            let may_differ =
                |members: &&Vec<usize>| !retry_failed || members.iter().any(|it| pools[*it].has_failed());
            for members in tiers.values().filter(may_differ).collect::<Vec<_>>() {
                self.buy_in_tier(pools, members, retry_failed, clock);
            }
        }
        self.fit_all(pools, clock.now);
    }

    fn buy_in_tier(
        &mut self,
        pools: &mut [Pool<'a>],
        members: &[usize],
        retry_failed: bool,
        clock: &mut Clock<'_>,
    ) {
        let mut mixes = MIXES.into_iter();
        for round in 0.. {
            let Some(mut market) = self.market(pools, members, retry_failed, clock) else { return };
            if round == 0 && self.keep_companions(&mut market) {
                self.buy_one_by_one(&market, pools, clock.now);
            } else if !mixes.next().is_some_and(|steps| self.buy_mix(&market, steps, pools)) {
                return self.buy_one_by_one(&market, pools, clock.now);
            }
            self.fit(pools, clock.now, |demand| demand.need != Need::Tentative);
        }
    }

    /// Narrows the market to the pods that must share a node with others, and those others, if there are any.
    /// A mix would plan for each of them apart.
    fn keep_companions(&self, market: &mut Market) -> bool {
        let demands = market.wants.iter().map(|want| &self.demands[want.demand]);
        let clings = |demand: &Demand| {
            demand.sample().shape.affinity.iter().any(|term| term.topology_key.as_str() == names::HOSTNAME)
        };
        let clinging: FxHashSet<_> =
            demands.filter(|demand| clings(demand)).map(|demand| &demand.rules).collect();
        market.wants.retain(|want| {
            let demand = &self.demands[want.demand];
            clinging.is_empty() || clings(demand) || clinging.iter().any(|other| demand.rules.attracts(other))
        });
        !clinging.is_empty()
    }

    pub(super) fn may_grow(&mut self, pool: &Pool<'_>, size: &Resources, now: Time) -> bool {
        let Some(usage) = self.usage.get_mut(pool.policy_name()) else { return false };
        if pool.resize_blocker(pool.planned_size(), now).is_some() {
            return false;
        }
        let exceeded = usage.exceeded_by(size);
        let may_grow = exceeded.is_none();
        usage.reached = usage.reached.take().or(exceeded);
        may_grow
    }

    pub(super) fn add_node(&mut self, pool: &mut Pool<'_>, index: usize) -> Option<HostId> {
        let host = self.open(pool, index);
        self.record(pool, host);
        host
    }

    pub(super) fn record(&mut self, pool: &mut Pool<'_>, host: Option<HostId>) {
        pool.bought.push(host);
        if let Some(usage) = self.usage.get_mut(pool.policy_name()) {
            match &pool.expected.node {
                Some(new) => usage.add(&new.node().allocatable),
                None => usage.add(&pool.expected.resources()),
            }
        }
    }
}
