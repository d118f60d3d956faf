//! Finds places on other nodes for the pods of nodes that might go.

use std::{cmp::Reverse, sync::Arc};

use rustc_hash::{FxHashMap, FxHashSet};

use super::stay::StayReason;
use crate::{
    model::{Interned, Pod, Resource, Shape},
    simulator::{Host, HostId, Simulation, Vacancies},
};

/// The most times that one search may find a node with enough resources and have another filter reject it.
const STEP_LIMIT: usize = 5_000_000;
/// Once pods are being placed this many positions past the starting node, and that node is nearly full, later searches
/// start after it.
const FAR_BEHIND: usize = 128;

/// Moves the pods of one node after another onto the nodes that stay.
pub(super) struct Relocation {
    /// The healthy, real nodes that can take pods, starting with those most likely to stay.
    destinations: Vacancies,
    /// The position where each shape last found room. The search for the next pod of that shape starts there.
    hints: FxHashMap<Interned<Shape>, usize>,
    /// Where the search starts for a shape without a hint. Without this, a cluster in which every pod is different
    /// would try every full node for every pod.
    start: usize,
    steps: usize,
}

impl Relocation {
    /// `candidates` must be in the order in which they will be tried for removal. No pod goes to the `excluded` hosts.
    pub(super) fn new(
        simulation: &Simulation<'_>,
        candidates: &[HostId],
        excluded: &FxHashSet<HostId>,
    ) -> Self {
        let may_go: FxHashSet<_> = candidates.iter().collect();
        let staying = (0..simulation.host_count()).map(HostId).filter(|host| !may_go.contains(host));
        let is_reliable = |id: &HostId| {
            simulation.host(*id).is_real() && simulation.host(*id).is_reliable() && !excluded.contains(id)
        };
        let mut destinations = Vacancies::default();
        if !candidates.is_empty() {
            destinations.extend(staying.chain(candidates.iter().rev().copied()).filter(is_reliable));
        }
        Self { destinations, hints: FxHashMap::default(), start: 0, steps: 0 }
    }

    /// Takes the hosts out of the simulation, places `pods`, and returns each with its destination. If a pod does not fit,
    /// nothing is changed.
    pub(crate) fn vacate(
        &mut self,
        hosts: &[HostId],
        mut pods: Vec<Arc<Pod>>,
        simulation: &mut Simulation<'_>,
    ) -> Result<Vec<(Arc<Pod>, HostId)>, StayReason> {
        if self.steps > STEP_LIMIT && !pods.is_empty() {
            return Err(StayReason::NotExamined);
        }
        pods.sort_by_cached_key(|pod| (pod.is_placeholder(), Reverse(pod.shape.size()), pod.uid.clone()));
        let checkpoint = simulation.checkpoint();
        // Evicted pods are scheduled while their old node still exists, whereas an empty node goes at once.
        // The pods of a dead node are down already, so they lose nothing by waiting for it to go.
        let is_empty = pods.iter().all(|pod| pod.is_placeholder());
        for &host in hosts {
            match is_empty || !simulation.host(host).node.is_up() {
                true => simulation.close(host),
                false => simulation.drain(host),
            }
        }
        let mut moved = Vec::<(_, HostId)>::with_capacity(pods.len());
        for pod in pods {
            let Some(destination) = self.relocate(&pod, simulation) else {
                simulation.roll_back(checkpoint);
                let used = moved.iter().map(|(_, host)| host);
                used.chain(hosts).for_each(|host| self.destinations.reopen(*host));
                return Err(StayReason::NoRoom(pod));
            };
            moved.push((pod, destination));
        }
        Ok(moved)
    }

    /// Like [`Self::vacate`] for one host, but changes nothing.
    pub(super) fn try_vacating(
        &mut self,
        host: HostId,
        pods: Vec<Arc<Pod>>,
        simulation: &mut Simulation<'_>,
    ) -> Result<(), StayReason> {
        let checkpoint = simulation.checkpoint();
        let moved = self.vacate(&[host], pods, simulation)?;
        simulation.roll_back(checkpoint);
        moved.iter().map(|(_, used)| *used).chain([host]).for_each(|host| self.destinations.reopen(host));
        Ok(())
    }

    fn relocate(&mut self, pod: &Arc<Pod>, simulation: &mut Simulation<'_>) -> Option<HostId> {
        let rules = simulation.rules(pod);
        if simulation.has_failing_selector(pod, &rules) {
            return None;
        }
        let hint = self.hints.entry(pod.shape.clone()).or_insert(self.start);
        for range in [*hint..usize::MAX, 0..*hint] {
            let mut from = range.start;
            while let Some(at) =
                self.destinations.next(&pod.shape.requests, from, simulation).filter(|at| *at < range.end)
            {
                let host = self.destinations.hosts()[at];
                if simulation.check(pod, &rules, host).is_ok() {
                    *hint = at;
                    simulation.place(pod, host);
                    let first = simulation.host(self.destinations.hosts()[self.start]);
                    self.start += usize::from(at > self.start + FAR_BEHIND && is_all_but_full(first));
                    return Some(host);
                }
                (from, self.steps) = (at + 1, self.steps + 1);
            }
        }
        None
    }
}

fn is_all_but_full(host: &Host<'_>) -> bool {
    let is_short = |resource: &Resource| host.free.get(resource) <= host.node.allocatable.get(resource) / 20;
    !host.is_open() || [Resource::Cpu, Resource::Memory, Resource::Pods].iter().any(is_short)
}
