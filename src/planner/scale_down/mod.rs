//! Which nodes can go, and why the others stay.

mod budget;
mod candidate;
mod clearance;
mod eviction;
mod relocation;
mod repair;
mod stay;

use std::{collections::BTreeMap, sync::Arc};

use rustc_hash::{FxHashMap, FxHashSet};

use self::{
    budget::Allowance, candidate::Candidate, eviction::Disruptions, relocation::Relocation, repair::Patient,
};
pub use self::{
    eviction::{Blocker, EvictionRules, is_overdue},
    stay::Stay,
};
use super::{
    Inputs, Mark, Plan, Removal,
    clock::{Clock, Timer},
    pool::{Health, Pool, State},
    scale_up::{Room, needs_room},
};
use crate::{
    api::{Mode, Phase, RemovalReason, Retirement, Time},
    model::{Instance, Node, Pod, Symbol},
    simulator::HostId,
};

/// The soft taint is a hint, and not worth a burst of writes.
const MARKS_PER_PASS: usize = 10;

pub(super) struct ScaleDown<'a> {
    inputs: &'a Inputs<'a>,
    pub health: Health,
    disruptions: Disruptions<'a>,
    allowances: BTreeMap<&'a str, Allowance<'a>>,
    /// The hosts that are to take other nodes' pods.
    refuges: FxHashSet<HostId>,
    unneeded: FxHashSet<Symbol>,
    patients: Vec<Patient<'a>>,
    /// The other condemned nodes, each with why it is not replaced.
    untreated: FxHashMap<Symbol, Stay>,
    /// Each with the index of its pool.
    pub removals: Vec<(usize, Removal)>,
    pub stays: Vec<(usize, Arc<Node>, Stay)>,
}

fn rules_of(pool: &Pool<'_>) -> EvictionRules {
    EvictionRules {
        drain: pool.settings.drain,
        expendable_below: pool.policy.spec.scale_up.expendable_below_priority,
    }
}

fn removal(
    node: &Arc<Node>,
    instance: &Instance,
    pool: &Pool<'_>,
    reason: RemovalReason,
    now: Time,
) -> Removal {
    let retirement = Retirement {
        reason,
        phase: Phase::Tainted,
        since: now,
        provider_id: node.provider_id.clone(),
        template: pool.template_name().into(),
        provider: pool.group.id.provider,
        group: pool.group.id.name.clone(),
        instance: instance.id.clone(),
        taints: Vec::new(),
        labels: Vec::new(),
        repair: None,
        departure: None,
        refused_since: None,
        detaching_since: None,
    };
    Removal { node: node.clone(), retirement }
}

/// How far a group is above its minimum: in nodes, and in ready nodes.
struct Surplus {
    registered: u32,
    ready: u32,
}

impl Surplus {
    fn of(pool: &Pool<'_>) -> Self {
        let settled = || pool.nodes().filter(|(_, it)| matches!(it.state, State::Ready | State::Unready));
        // While the provider is catching up with a lower size, it has more nodes than it will keep.
        let surplus = |nodes: u32| nodes.min(pool.group.size).saturating_sub(pool.min_size);
        Self {
            registered: surplus(settled().count() as u32),
            ready: surplus(
                settled().filter(|(node, it)| it.state == State::Ready && node.diagnosis.is_none()).count()
                    as u32,
            ),
        }
    }

    fn without(&self, reason: RemovalReason) -> Option<Self> {
        let ready = self.ready.checked_sub(u32::from(reason != RemovalReason::Unhealthy))?;
        Some(Self { registered: self.registered.checked_sub(1)?, ready })
    }
}

impl<'a> ScaleDown<'a> {
    pub fn new(pools: &[Pool<'a>], health: Health, inputs: &'a Inputs<'a>, clock: &mut Clock<'_>) -> Self {
        let mut disruptions = Disruptions::new(inputs.cluster);
        let leaving = inputs.cluster.nodes().filter(|(node, _)| inputs.removal_reason(node).is_some());
        leaving.flat_map(|(_, site)| &site.pods).for_each(|pod| disruptions.spend(pod));
        Self {
            inputs,
            health,
            disruptions,
            allowances: inputs
                .policies
                .iter()
                .map(|(name, policy)| (name.as_str(), Allowance::new(policy, pools, inputs, clock)))
                .collect(),
            refuges: FxHashSet::default(),
            unneeded: FxHashSet::default(),
            patients: Vec::new(),
            untreated: FxHashMap::default(),
            removals: Vec::new(),
            stays: Vec::new(),
        }
    }

    /// Examines the nodes of the pools in this mode. Each unneeded one stays out of the simulation for the next.
    pub fn search(&mut self, pools: &[Pool<'a>], room: &mut Room<'a>, mode: Mode, clock: &mut Clock<'_>) {
        let mut surpluses: Vec<_> = pools.iter().map(Surplus::of).collect();
        self.treat(pools, room, mode, &mut surpluses, clock);
        let candidates = self.candidates(pools, room, mode, clock);
        let hosts: Vec<_> = candidates.iter().map(|candidate| candidate.host).collect();
        let mut relocation = Relocation::new(&room.simulation, &hosts);
        for candidate in candidates {
            let (pool, surplus) = (&pools[candidate.pool], &mut surpluses[candidate.pool]);
            let counts_as =
                if candidate.node.diagnosis.is_some() { RemovalReason::Unhealthy } else { candidate.reason };
            let decision = surplus.without(counts_as).ok_or(Stay::MinSize(pool.min_size)).and_then(|less| {
                let unfinished = self.empty(&candidate, pool, &mut relocation, room, clock)?;
                *surplus = less;
                self.unneeded.insert(candidate.node.name.clone());
                self.release(&candidate, pool, unfinished, clock)
            });
            match decision {
                Ok(removal) => self.removals.push((candidate.pool, removal)),
                Err(stay) => self.stays.push((candidate.pool, candidate.node.clone(), stay)),
            }
        }
        self.explain_untreated();
    }

    /// Empty nodes first. Then those that were unneeded before, so that the choice holds still, and then the costliest idle room.
    fn candidates(
        &mut self,
        pools: &[Pool<'a>],
        room: &Room<'a>,
        mode: Mode,
        clock: &Clock<'_>,
    ) -> Vec<Candidate<'a>> {
        let mut candidates = Vec::new();
        for (index, pool) in pools.iter().enumerate().filter(|(_, pool)| pool.mode == mode) {
            let settling: FxHashSet<_> = pool.arrivals.iter().filter_map(|it| Some(&it.node?.name)).collect();
            for (node, machine) in pool.nodes() {
                if node.diagnosis.is_some() && self.is_patient(&node.name) {
                    continue;
                }
                let by_others =
                    node.is_leaving() && !node.deleting && self.inputs.removal_reason(node).is_none();
                match Candidate::of(machine, pool, index, settling.contains(&node.name), room) {
                    Some(Ok(candidate)) => candidates.push(candidate),
                    Some(Err(stay)) => self.stays.push((index, node.clone(), stay)),
                    None if by_others => self.stays.push((index, node.clone(), Stay::LeavingByOthers)),
                    None => {}
                }
            }
        }
        candidates.sort_by_cached_key(|candidate| {
            let idle_cost = pools[candidate.pool].expected.price * (1.0 - candidate.utilization);
            let has_work = candidate.reason == RemovalReason::Underutilized;
            (has_work, !clock.is_running(&candidate.timer()), -(idle_cost * 1e6) as i64, candidate.host)
        });
        candidates
    }

    /// Moves the node's pods elsewhere in the simulation. Returns what it must still wait for, if that is a pod.
    fn empty(
        &mut self,
        candidate: &Candidate<'a>,
        pool: &Pool<'a>,
        relocation: &mut Relocation<'a>,
        room: &mut Room<'a>,
        clock: &mut Clock<'_>,
    ) -> Result<Option<Stay>, Stay> {
        if self.refuges.contains(&candidate.host) {
            return Err(Stay::Refuge);
        }
        let returned = |pod: &Pod| Timer::Returned(pod.uid.clone());
        if let Some(pod) = candidate.pods.iter().find(|pod| clock.is_running(&returned(pod))) {
            clock.since(returned(pod));
            return Err(Stay::Blocked(pod.clone(), Blocker::Returns));
        }
        let rules = rules_of(pool);
        let mut blocked: Vec<_> = candidate
            .pods
            .iter()
            .filter_map(|pod| {
                let blocker = rules
                    .blocker(pod, self.inputs.cluster, clock.now)
                    .or_else(|| self.disruptions.blocker(pod))?;
                Some((pod, blocker))
            })
            .collect();
        blocked.sort_by_key(|(pod, blocker)| (*blocker == Blocker::RunsToCompletion, &pod.uid));
        let unfinished = match blocked.into_iter().next() {
            Some((pod, Blocker::RunsToCompletion)) => {
                Some(Stay::Blocked(pod.clone(), Blocker::RunsToCompletion))
            }
            Some((pod, blocker)) => {
                blocker.until().into_iter().for_each(|moment| clock.wake_at(moment));
                return Err(Stay::Blocked(pod.clone(), blocker));
            }
            None => None,
        };
        let movers = candidate.pods.iter().filter(|pod| needs_room(pod, rules.expendable_below)).collect();
        self.refuges.extend(relocation.vacate(candidate.host, movers, &mut room.simulation)?);
        candidate.pods.iter().for_each(|pod| self.disruptions.spend(pod));
        Ok(unfinished)
    }

    /// Lets an unneeded node go, unless something holds it back for now.
    fn release(
        &mut self,
        candidate: &Candidate<'a>,
        pool: &Pool<'a>,
        unfinished: Option<Stay>,
        clock: &mut Clock<'_>,
    ) -> Result<Removal, Stay> {
        let settings = &pool.settings.scale_down;
        let until = clock.since(candidate.timer()) + settings.wait_for(candidate.reason).get();
        let cooldown = pool.ledger.last_scale_up.map(|grown| grown + settings.delay_after_scale_up.get());
        if !clock.has_passed(until) {
            return Err(Stay::Unneeded { until });
        } else if let Some(stay) = unfinished {
            return Err(stay);
        } else if let Some(until) = cooldown.filter(|until| !clock.has_passed(*until)) {
            return Err(Stay::Cooldown { until });
        } else if let Some(why) = pool.fault().or(pool.group.shrink_blocker.as_deref()) {
            return Err(Stay::GroupBusy(why.into()));
        } else if pool.group.must_fill_first() {
            return Err(Stay::GroupBusy(
                "its group has yet to launch all the machines that it is asked for".into(),
            ));
        } else if self.health.is_poor() {
            return Err(Stay::ClusterUnhealthy);
        } else if !pool.is_fresh() {
            return Err(Stay::Stale);
        } else if !pool.bought.is_empty() {
            return Err(Stay::GroupBusy("its group is about to grow".into()));
        } else if !self.allowances.get_mut(pool.policy_name()).is_some_and(|it| it.take(candidate.reason)) {
            return Err(Stay::Budget);
        }
        Ok(removal(candidate.node, candidate.instance, pool, candidate.reason, clock.now))
    }

    /// Puts into the plan what concerns active pools. The rest is only reported.
    pub fn conclude(self, pools: &[Pool<'_>], plan: &mut Plan) {
        let is_active = |pool: usize| pools[pool].mode == Mode::Active;
        let dry = self
            .removals
            .iter()
            .filter(|(pool, _)| !is_active(*pool))
            .map(|(_, it)| (&it.node, &Stay::DryRun));
        let staying = self.stays.iter().map(|(_, node, stay)| (node, stay)).chain(dry);
        let condemned = staying.filter(|(node, _)| node.condemnation().is_some());
        plan.repairs = condemned.map(|(node, stay)| (node.name.clone(), stay.clone())).collect();
        let ending = pools.iter().flat_map(Pool::nodes).filter(|(_, it)| !it.counts_toward_size());
        plan.ending = ending.map(|(node, _)| node.name.clone()).collect();
        plan.removals =
            self.removals.into_iter().filter(|(pool, _)| is_active(*pool)).map(|(_, it)| it).collect();
        plan.stays = self
            .stays
            .into_iter()
            .filter(|(pool, ..)| is_active(*pool))
            .map(|(_, node, stay)| (node, stay))
            .collect();

        let waiting =
            plan.stays.iter().map(|(node, _)| &node.name).filter(|name| self.unneeded.contains(*name));
        let waiting: FxHashSet<_> = waiting.collect();
        let going: FxHashSet<_> = plan.removals.iter().map(|removal| &removal.node.name).collect();
        let nodes = self.inputs.cluster.nodes().map(|(node, _)| node);
        let settled =
            nodes.filter(|node| !going.contains(&node.name) && !self.inputs.begun.contains_key(&node.name));
        let wrong = settled.filter(|node| node.marked_unneeded != waiting.contains(&node.name));
        plan.marks = wrong
            .take(MARKS_PER_PASS)
            .map(|node| Mark { node: node.clone(), unneeded: !node.marked_unneeded })
            .collect();
    }
}
