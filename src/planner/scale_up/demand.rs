use std::{cmp::Reverse, sync::Arc};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    api::{Phase, Time},
    model::{Pod, Resource, SafeToEvict, Scheduling, ShapeId, Symbol},
    planner::{Inputs, pool::Arrival},
    simulator::{HostId, Misfit, Rules, Simulation},
};

/// Interchangeable pods that need room. Work is done per demand, not per pod.
pub struct Demand {
    pub shape: ShapeId,
    pub rules: Rules,
    pub need: Need,
    /// In the order in which they become old enough for a node.
    pub pods: Vec<Arc<Pod>>,
    /// The hosts of the first pods.
    hosts: Vec<HostId>,
    /// Hosts before this one have been tried.
    untried: usize,
    /// Those of them that may take a pod once others are placed.
    deferred: Vec<HostId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Need {
    Pending,
    /// On a node that is being drained.
    Displaced,
    /// On a node whose removal has evicted nothing yet, and is better called off than paid for.
    Tentative,
}

/// Whether a pod must have another place before its node goes.
pub fn needs_room(pod: &Pod, expendable_below: i32) -> bool {
    pod.is_workload()
        && pod.shape.priority >= expendable_below
        && pod.handling.safe_to_evict != Some(SafeToEvict::OnCompletion)
}

/// The pods that need room, pending ones first and the largest first among those.
pub fn gather(
    inputs: &Inputs<'_>,
    simulation: &mut Simulation<'_>,
    cutoff: impl Fn(&Symbol) -> i32,
) -> Vec<Demand> {
    let mut pods: Vec<_> = pending(inputs).into_iter().map(|pod| (Need::Pending, pod)).collect();
    for (node, site) in inputs.cluster.nodes().filter(|(node, _)| inputs.is_leaving(node)) {
        let phase = node.retirement.as_ref().map(|retirement| retirement.phase);
        let is_tentative = inputs.removal_reason(node).is_some() && phase <= Some(Phase::Tainted);
        let need = if is_tentative { Need::Tentative } else { Need::Displaced };
        let cutoff = cutoff(&node.name);
        pods.extend(site.pods.iter().filter(|pod| needs_room(pod, cutoff)).map(|pod| (need, pod)));
    }
    pods.sort_unstable_by_key(|(_, pod)| (ripe_at(pod), &pod.name, &pod.uid));
    pods.iter().for_each(|(_, pod)| simulation.introduce(pod));

    let mut demands: Vec<Demand> = Vec::new();
    let mut by_labels = FxHashMap::default();
    let mut by_rules = FxHashMap::default();
    for (need, pod) in pods {
        let index = *by_labels.entry((need, &pod.shape, &pod.identity)).or_insert_with(|| {
            let rules = simulation.rules(pod);
            *by_rules.entry((need, &pod.shape, rules.clone())).or_insert_with(|| {
                let shape = pod.shape.id();
                demands.push(Demand {
                    shape,
                    rules,
                    need,
                    pods: Vec::new(),
                    hosts: Vec::new(),
                    untried: 0,
                    deferred: Vec::new(),
                });
                demands.len() - 1
            })
        });
        demands[index].pods.push(pod.clone());
    }
    demands.sort_by_cached_key(|demand| {
        let shape = &demand.sample().shape;
        let devices: i64 = shape
            .requests
            .iter()
            .filter(|(it, _)| it.is_device())
            .fold(0, |sum, (_, n)| sum.saturating_add(n));
        let size = (devices, shape.requests.get(&Resource::Cpu), shape.requests.get(&Resource::Memory));
        (demand.need, Reverse(shape.priority), Reverse(size))
    });
    demands
}

/// Once a shape is unschedulable, so are its pods that the scheduler has not reached yet.
fn pending<'a>(inputs: &Inputs<'a>) -> Vec<&'a Arc<Pod>> {
    let cutoff = inputs.expendable_below();
    let unbound = || {
        let pods = inputs.cluster.unbound_pods();
        pods.filter(move |pod| {
            pod.is_workload() && !pod.handling.consumes_request && pod.shape.priority >= cutoff
        })
    };
    let refused: FxHashSet<_> =
        unbound().filter(|pod| pod.scheduling == Scheduling::Unschedulable).map(|pod| &pod.shape).collect();
    let is_waiting = |pod: &&Arc<Pod>| match pod.scheduling {
        Scheduling::Unschedulable => true,
        Scheduling::Queued => refused.contains(&pod.shape),
        _ => false,
    };
    unbound().filter(is_waiting).collect()
}

/// When the pod's own annotation lets a node be ordered for it.
fn ripe_at(pod: &Pod) -> Time {
    pod.created + pod.handling.scale_up_delay.get()
}

impl Demand {
    pub fn sample(&self) -> &Arc<Pod> {
        &self.pods[0]
    }

    pub fn placed(&self) -> impl Iterator<Item = (&Arc<Pod>, HostId)> {
        self.pods.iter().zip(self.hosts.iter().copied())
    }

    pub fn placed_count(&self) -> usize {
        self.hosts.len()
    }

    pub fn waiting(&self) -> &[Arc<Pod>] {
        &self.pods[self.hosts.len()..]
    }

    /// Counts up to `owed` pods as served by the machine that was ordered for them, and returns how many.
    pub fn serve(
        &mut self,
        owed: usize,
        arrival: &Arrival<'_>,
        host: HostId,
        simulation: &mut Simulation<'_>,
    ) -> usize {
        let is_owed = |pod: &&Arc<Pod>| Some(pod.created) <= arrival.newest_pod;
        let served = self.waiting().iter().take(owed).take_while(is_owed).count();
        for pod in &self.waiting()[..served] {
            simulation.place(pod, host);
        }
        self.assign(served, host);
        served
    }

    /// Places waiting pods on a host, up to `most`, and returns how many and what stopped the next.
    pub fn try_on(
        &self,
        host: HostId,
        most: usize,
        simulation: &mut Simulation<'_>,
    ) -> (usize, Option<Misfit>) {
        let pods = &self.waiting()[..most.min(self.waiting().len())];
        for (placed, pod) in pods.iter().enumerate() {
            if let Err(misfit) = simulation.check(pod, &self.rules, host) {
                return (placed, Some(misfit));
            }
            simulation.place(pod, host);
        }
        (pods.len(), None)
    }

    /// Records that the next pods are on this host.
    pub fn assign(&mut self, count: usize, host: HostId) {
        self.hosts.extend(std::iter::repeat_n(host, count));
    }

    /// One round of first fit. Hosts only fill up, so one that refused for good is not asked again.
    pub fn fit(&mut self, simulation: &mut Simulation<'_>, shuns: impl Fn(HostId) -> bool) -> usize {
        let before = self.hosts.len();
        let mut deferred = std::mem::take(&mut self.deferred);
        deferred.retain(|host| self.waiting().is_empty() || self.fill(*host, simulation));
        while !self.waiting().is_empty() && self.untried < simulation.host_count() {
            let host = HostId(self.untried);
            if !shuns(host) && self.fill(host, simulation) {
                deferred.push(host);
            }
            self.untried += 1;
        }
        self.deferred = deferred;
        self.hosts.len() - before
    }

    /// Returns whether the host may take more later.
    fn fill(&mut self, host: HostId, simulation: &mut Simulation<'_>) -> bool {
        let (placed, misfit) = self.try_on(host, usize::MAX, simulation);
        self.assign(placed, host);
        misfit.is_some_and(Misfit::may_pass_later)
    }

    /// How many of its pods, placed or not, are old enough for a node; and when the next will be.
    pub fn ripe(&self, policy_delay: std::time::Duration, now: Time) -> (usize, Option<Time>) {
        let due = |pod: &Arc<Pod>| ripe_at(pod).max(pod.created + policy_delay);
        // Without a delay, a pod's age is not asked: the API server's clock may be ahead of ours.
        let young = self.waiting().iter().position(|pod| due(pod) > now.max(pod.created));
        young.map_or((self.pods.len(), None), |index| {
            (self.hosts.len() + index, Some(due(&self.waiting()[index])))
        })
    }
}
