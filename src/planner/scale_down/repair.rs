//! Replaces the nodes that a HealthProbePolicy has condemned: room for their pods first, then an ordinary removal.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Blocker, ScaleDown, Stay, Surplus, candidate::protected, removal, rules_of};
use crate::{
    api::{Mode, RemovalReason, Repair},
    model::{Instance, Node, Pod, Symbol},
    planner::{
        GrowthBlocker,
        clock::{Clock, Timer},
        pool::{Machine, Pool, State},
        scale_up::{Refuge, Room},
    },
};

/// A condemned node that nothing but room keeps.
pub(super) struct Patient<'a> {
    pub pool: usize,
    pub node: &'a Arc<Node>,
    instance: &'a Instance,
}

impl<'a> ScaleDown<'a> {
    /// Chooses the nodes to replace, and returns those whose pods are to get room. It comes before any node is bought.
    pub fn admit_patients(&mut self, pools: &mut [Pool<'a>], clock: &mut Clock<'_>) -> Vec<&'a Arc<Node>> {
        let mut condemned = Vec::new();
        for (index, pool) in pools.iter().enumerate() {
            let staying = pool.machines.iter().enumerate().filter(|(_, it)| it.state != State::Leaving);
            condemned.extend(staying.filter_map(|(machine, it)| {
                let (node, instance) = (it.node?, it.instance?);
                let since = node.condemnation()?.since;
                // One that has no room to move to must not sit on the budget while others wait.
                let rank = (clock.is_running(&Timer::Roomless(node.name.clone())), since, &node.name);
                Some((rank, machine, Patient { pool: index, node, instance }))
            }));
        }
        condemned.sort_by(|a, b| a.0.cmp(&b.0));
        for ((is_roomless, ..), machine, patient) in condemned {
            let pool = &mut pools[patient.pool];
            let (node, policy) = (patient.node, pool.policy_name());
            let admission = self
                .hindrance(node, &pool.machines[machine], pool, clock)
                .map_or(Ok(()), Err)
                .and_then(|()| {
                    let allowance =
                        self.allowances.get_mut(policy).filter(|it| it.allows(RemovalReason::Unhealthy));
                    let allowance = allowance.ok_or(Stay::Budget)?;
                    pool.record_repair(node, clock.now).map_err(|until| Stay::RepairLoop { until })?;
                    allowance.take(RemovalReason::Unhealthy);
                    Ok(())
                });
            match admission {
                Ok(()) => {
                    self.inputs
                        .cluster
                        .pods_on(&node.name)
                        .iter()
                        .for_each(|pod| self.disruptions.spend(pod));
                    self.patients.push(patient);
                }
                Err(stay) => {
                    if let Stay::RepairLoop { until } = stay {
                        clock.wake_at(until);
                    } else if is_roomless {
                        clock.since(Timer::Roomless(node.name.clone()));
                    }
                    self.untreated.insert(node.name.clone(), stay);
                }
            }
        }
        let active = self.patients.iter().filter(|it| pools[it.pool].mode == Mode::Active);
        active.map(|patient| patient.node).collect()
    }

    /// Why the node cannot go, whatever room there is.
    fn hindrance(
        &mut self,
        node: &Node,
        machine: &Machine<'_>,
        pool: &Pool<'_>,
        clock: &mut Clock<'_>,
    ) -> Option<Stay> {
        if !clock.has_confirmed(node) {
            return Some(Stay::Unconfirmed);
        } else if let Some(stay) = protected(node, machine, pool) {
            return Some(stay);
        } else if let Some(why) = pool.fault().or(pool.group.shrink_blocker.as_deref()) {
            return Some(Stay::GroupBusy(why.into()));
        } else if self.health.is_poor() {
            return Some(Stay::ClusterUnhealthy);
        }
        let (cluster, rules) = (self.inputs.cluster, rules_of(pool));
        cluster.pods_on(&node.name).iter().find_map(|pod| {
            let returned = Timer::Returned(pod.uid.clone());
            let blocker = if clock.is_running(&returned) {
                clock.since(returned);
                Blocker::Returns
            } else {
                // The API may let a pod that is down go although its budget is spent, so that is left to it.
                let budget = self
                    .disruptions
                    .blocker(pod)
                    .filter(|it| is_up(pod, node) || *it == Blocker::SeveralBudgets);
                rules.blocker(pod, cluster, clock.now).or(budget)?
            };
            blocker.until().into_iter().for_each(|moment| clock.wake_at(moment));
            Some(Stay::Blocked(pod.clone(), blocker))
        })
    }

    /// Starts the removal of each patient of the pools in this mode whose pods have room by now.
    pub(super) fn treat(
        &mut self,
        pools: &[Pool<'a>],
        room: &mut Room<'a>,
        mode: Mode,
        surpluses: &mut [Surplus],
        clock: &mut Clock<'_>,
    ) {
        let patients: Vec<_> = self.patients.iter().filter(|it| pools[it.pool].mode == mode).collect();
        let refuges = if patients.is_empty() { FxHashMap::default() } else { room.refuges() };
        for patient in patients {
            let (pool, node) = (&pools[patient.pool], patient.node);
            match self.treatment(
                node,
                pool,
                refuges.get(&node.name),
                &mut surpluses[patient.pool],
                room,
                clock,
            ) {
                Ok(repair) => {
                    let mut removal =
                        removal(node, patient.instance, pool, RemovalReason::Unhealthy, clock.now);
                    removal.retirement.repair = Some(repair);
                    self.removals.push((patient.pool, removal));
                }
                Err(stay) => self.stays.push((patient.pool, node.clone(), stay)),
            }
        }
    }

    fn treatment(
        &self,
        node: &Node,
        pool: &Pool<'a>,
        refuge: Option<&Refuge>,
        surplus: &mut Surplus,
        room: &mut Room<'a>,
        clock: &mut Clock<'_>,
    ) -> Result<Repair, Stay> {
        let is_roomless = match refuge {
            Some(Refuge::Coming) => return Err(Stay::AwaitsRoom),
            Some(Refuge::Missing(_)) => true,
            None => false,
        };
        if is_roomless && let Err(stay) = self.may_relaunch(node, pool, room, clock) {
            clock.since(Timer::Roomless(node.name.clone()));
            return Err(stay);
        } else if !pool.is_fresh() {
            return Err(Stay::Stale);
        } else if !pool.bought.is_empty() || (pool.group.unfilled() > 0 && !pool.group.can_cancel) {
            return Err(Stay::GroupBusy("its group is growing".into()));
        }
        match surplus.without(RemovalReason::Unhealthy).filter(|_| !is_roomless) {
            Some(less) => {
                *surplus = less;
                Ok(Repair::Shrink)
            }
            None => Ok(Repair::Relaunch),
        }
    }

    /// Where no node can be added, pods may wait for the one that takes this one's place: if they will fit it,
    /// and their budgets let them all be down at once. Otherwise the drain would stop halfway.
    fn may_relaunch(
        &self,
        node: &Node,
        pool: &Pool<'a>,
        room: &mut Room<'a>,
        clock: &Clock<'_>,
    ) -> Result<(), Stay> {
        let homeless = room.homeless(&node.name);
        let is_full = match pool.resize_blocker(pool.planned_size(), clock.now) {
            Some(blocker) => matches!(blocker, GrowthBlocker::AtMaxSize(_)),
            None => room.limit_reached(pool.policy_name()).is_some(),
        };
        let stranded =
            if is_full { room.misfit_on_successor(&node.name, pool) } else { homeless.first().cloned() };
        if let Some(pod) = stranded {
            return Err(Stay::NoRoom(pod));
        }
        for (name, budget) in &self.inputs.cluster.budgets {
            if homeless.iter().filter(|pod| is_up(pod, node) && budget.covers(pod)).count()
                > budget.allowed as usize
            {
                return Err(Stay::CannotRelaunch { budget: name.clone() });
            }
        }
        Ok(())
    }

    /// Gives the condemned nodes that stay the reason why they are not replaced, which matters more than any other.
    pub(super) fn explain_untreated(&mut self) {
        for (_, node, stay) in &mut self.stays {
            if let Some(reason) = self.untreated.get(&node.name) {
                *stay = reason.clone();
            }
        }
    }

    pub(super) fn is_patient(&self, node: &Symbol) -> bool {
        self.patients.iter().any(|patient| patient.node.name == *node)
    }
}

/// Whether its disruption budget counts it as healthy, as far as the model tells.
fn is_up(pod: &Pod, node: &Node) -> bool {
    pod.serving.containers_ready && node.is_up()
}
