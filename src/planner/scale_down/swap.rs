//! Swaps nodes for cheaper or preferred ones, one swap per policy at a time.
//!
//! The search only taints the old nodes. Each pass after it strikes the bargain anew and orders what is missing, until
//! the new nodes are ready or the swap is called off. So a restart changes nothing, and scale-up waits for no search.

use std::{sync::Arc, time::Duration};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    ScaleDown, Stay, Surplus,
    bargain::{Deal, Proposal},
    candidate::Member,
    consolidation::may_be_stirred,
    removal,
};
use crate::{
    api::{Mode, Phase, RemovalReason::Replaced},
    model::{Node, Pod},
    planner::{
        clock::{Clock, Memo, Timer},
        pool::{Pool, State},
        scale_up::{Headroom, Refuge, Room},
    },
};

/// How many nodes of a policy one pass examines.
const BATCH: usize = 64;
/// A node that no swap was found for is examined again after `unneededFor`, within these bounds.
const PAUSE: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(300)];

fn of_policy<'p, 'a>(
    pools: &'p [Pool<'a>],
    policy: &str,
    mode: Mode,
) -> impl Iterator<Item = (usize, &'p Pool<'a>)> {
    pools.iter().enumerate().filter(move |(_, pool)| pool.mode == mode && pool.policy_name() == policy)
}

fn record(deal: &Deal, pools: &mut [Pool<'_>]) {
    deal.purchases.iter().for_each(|(pool, nodes)| pools[*pool].replacements += nodes);
}

impl<'a> ScaleDown<'a> {
    /// Finds or orders room for the pods of the swaps under way.
    pub fn follow_swaps(
        &mut self,
        headroom: &Headroom<'a>,
        pools: &mut [Pool<'a>],
        room: &mut Room<'a>,
        clock: &mut Clock<'_>,
    ) {
        for policy in self.inputs.policies.keys() {
            let (mut members, mut released, mut spent) = (Vec::new(), 0.0, 0.0);
            for (index, pool) in of_policy(pools, policy, Mode::Active) {
                spent += f64::from(pool.replacements_on_order()) * pool.expected.price;
                for (node, machine) in pool.nodes().filter(|(node, _)| self.is_being_swapped(node)) {
                    match self.inputs.tentative_reason(node) {
                        Some(_) => members.extend(Member::of(machine, pool, index, room)),
                        None => released += pool.expected.price,
                    }
                }
            }
            if members.is_empty() {
                continue;
            }
            let mut strike = |spare: &[Arc<Pod>]| {
                Proposal { members: &members, spare, released, spent }.strike(room, pools, clock)
            };
            let spare = headroom.missing(policy);
            // Headroom that fits nowhere must not stand in the way.
            let deal = strike(&spare).or_else(|| (!spare.is_empty()).then(|| strike(&[]))?);
            deal.iter().for_each(|deal| record(deal, pools));
            let refuge = match deal {
                Some(deal) if deal.housing.hosts().all(|host| room.simulation.host(host).is_real()) => {
                    continue;
                }
                Some(_) => Refuge::Coming,
                None => Refuge::NoBargain,
            };
            self.swapping.extend(members.iter().map(|member| (member.node.name.clone(), refuge.clone())));
        }
    }

    fn is_being_swapped(&self, node: &Node) -> bool {
        self.inputs.removal_reason(node) == Some(Replaced)
            && node.retirement.as_ref().is_none_or(|retirement| retirement.phase <= Phase::Draining)
    }

    pub(super) fn search_swaps(
        &mut self,
        pools: &mut [Pool<'a>],
        room: &mut Room<'a>,
        mode: Mode,
        surpluses: &[Surplus],
        clock: &mut Clock<'_>,
    ) {
        for policy in self.inputs.policies.keys() {
            let mut prospects = self.prospects(policy, pools, room, mode, clock);
            let is_busy = |(_, pool): (_, &Pool<'_>)| {
                pool.replacements_on_order() > 0 || pool.nodes().any(|(node, _)| self.is_being_swapped(node))
            };
            let allowed = self.allowances.get(policy.as_str()).map_or(0, |it| it.left(Replaced)) as usize;
            if prospects.is_empty() || allowed == 0 || of_policy(pools, policy, mode).any(is_busy) {
                continue;
            }
            // Like goes with like, and the costliest idle room first.
            let class = |it: &Member<'_>| (pools[it.pool].priority(), it.may_get_cheaper(pools));
            let idle_cost =
                |it: &Member<'_>| (pools[it.pool].expected.price * (1.0 - it.utilization) * 1e6) as i64;
            prospects.sort_by_cached_key(|it| (class(it), -idle_cost(it), it.host));
            let mut queues = FxHashMap::default();
            let free = prospects.into_iter().filter(|it| {
                self.check_pods(it.pods, &pools[it.pool], clock) == Ok(None)
                    && self.disruptions.enqueue(it.pods, &mut queues)
            });
            let batch: Vec<_> = free.take(BATCH).collect();
            let classes: Vec<_> = batch.chunk_by(|a, b| class(a) == class(b)).collect();
            let may_go = |members: &[Member<'_>]| {
                let of_pool = |pool: usize| members.iter().filter(|it| it.pool == pool).count() as u32;
                members.len() <= allowed
                    && members.iter().all(|it| of_pool(it.pool) <= surpluses[it.pool].ready)
            };
            for alike in classes {
                let chosen = choose(alike, may_go, room, pools, clock);
                // DryRun would otherwise show another swap in each pass.
                for member in alike.iter().filter(|_| mode == Mode::Active || chosen.is_empty()) {
                    let pause =
                        pools[member.pool].settings.scale_down.unneeded_for.get().clamp(PAUSE[0], PAUSE[1]);
                    clock.remember(Memo::Examined(member.node.name.clone()), pause);
                    clock.wake_soon();
                }
                if !chosen.is_empty() {
                    self.begin_swap(&chosen, pools);
                    break;
                }
            }
        }
    }

    /// The policy's nodes that have long had nothing but their pods' room to keep them, and are due to be examined.
    fn prospects(
        &self,
        policy: &str,
        pools: &[Pool<'a>],
        room: &Room<'a>,
        mode: Mode,
        clock: &mut Clock<'_>,
    ) -> Vec<Member<'a>> {
        let top = of_policy(pools, policy, mode).map(|(_, pool)| pool.priority()).max();
        let may_return =
            |pool: &Pool<'_>| pool.settings.scale_down.return_to_preferred && Some(pool.priority()) < top;
        let swaps = |pool: &Pool<'_>| {
            !pool.is_atomic() && (pool.settings.scale_down.replace_with_cheaper || may_return(pool))
        };
        let swapping: Vec<_> = of_policy(pools, policy, mode).filter(|(_, pool)| swaps(pool)).collect();
        let needed =
            self.stays.iter().filter(|(.., stay)| matches!(stay, Stay::NoRoom(_) | Stay::Utilized { .. }));
        let needed: FxHashSet<_> =
            needed.take_while(|_| !swapping.is_empty()).map(|(_, node, _)| &node.name).collect();
        let mut prospects = Vec::new();
        for (index, pool) in swapping {
            let (wait, may_shrink) =
                (pool.settings.scale_down.unneeded_for.get(), self.may_shrink(pool, clock).is_ok());
            let sound =
                pool.nodes().filter(|(node, it)| it.state == State::Ready && node.diagnosis.is_none());
            let members = sound.filter(|(node, _)| needed.contains(&node.name));
            for member in members.filter_map(|(_, machine)| Member::of(machine, pool, index, room)) {
                let name = || member.node.name.clone();
                if (may_return(pool) || member.may_get_cheaper(pools))
                    && clock.has_lasted(Timer::Replaceable(name()), wait)
                    && may_shrink
                    && !room.is_booked(member.host)
                    && !is_taken(&member, room)
                    && may_be_stirred(member.node, pool, clock).is_ok()
                    && clock.recall(&Memo::Examined(name())).is_none_or(|until| clock.has_passed(until))
                {
                    prospects.push(member);
                }
            }
        }
        prospects
    }

    fn begin_swap(&mut self, members: &[Member<'a>], pools: &[Pool<'a>]) {
        self.stays.retain(|(_, node, _)| members.iter().all(|member| member.node.name != node.name));
        for member in members {
            let pool = &pools[member.pool];
            self.allowances.get_mut(pool.policy_name()).into_iter().for_each(|it| _ = it.take(&[Replaced]));
            member.pods.iter().for_each(|pod| self.disruptions.spend(pod));
            self.unneeded.insert(member.node.name.clone());
            self.removals
                .push((member.pool, removal(member.node, member.instance, pool, Replaced, self.inputs.now)));
        }
    }
}

/// Whether the plan has put other pods on it.
fn is_taken(member: &Member<'_>, room: &Room<'_>) -> bool {
    room.simulation.host(member.host).placed().iter().any(|pod| !pod.is_placeholder())
}

/// Tries the nodes alone, then those left in twos, fours and so on, so that no pod moves without need.
/// All that succeed make one swap, which is left in the simulation.
fn choose<'a>(
    nodes: &[Member<'a>],
    may_go: impl Fn(&[Member<'a>]) -> bool,
    room: &mut Room<'a>,
    pools: &mut [Pool<'a>],
    clock: &mut Clock<'_>,
) -> Vec<Member<'a>> {
    let mut strike = |members: &[Member<'a>], room: &mut Room<'a>, pools: &mut [Pool<'a>]| {
        Proposal { members, spare: &[], released: 0.0, spent: 0.0 }.strike(room, pools, clock)
    };
    let savepoint = room.save(pools);
    let (mut chosen, mut first, mut left, mut size) = (Vec::new(), 0, nodes.to_vec(), 1);
    'sizes: while size < 2 * left.len() {
        for part in std::mem::take(&mut left).chunks(size) {
            let part: Vec<_> = part.iter().filter(|member| !is_taken(member, room)).cloned().collect();
            let is_worth_a_try = 2 * part.len() > size && may_go(&[&chosen[..], &part].concat());
            let Some(deal) = is_worth_a_try.then(|| strike(&part, room, pools)).flatten() else {
                left.extend(part);
                continue;
            };
            first = if chosen.is_empty() { part.len() } else { first };
            chosen.extend(part);
            // Only an order tells whether a group has stock again, and few nodes should be tainted to ask.
            if deal.purchases.iter().any(|(pool, _)| pools[*pool].has_failed()) {
                break 'sizes;
            }
        }
        size *= 2;
    }
    room.restore(savepoint, pools);
    // The passes to come plan for them all at once.
    for count in [chosen.len(), first].into_iter().filter(|count| *count > 0) {
        if let Some(deal) = strike(&chosen[..count], room, pools) {
            record(&deal, pools);
            chosen.truncate(count);
            return chosen;
        }
    }
    Vec::new()
}
