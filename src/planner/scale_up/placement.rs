//! Puts pod groups on the hosts that the draft has so far.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::pod_group::{Need, PodGroup, PodGroupIndex};
use crate::{
    model::{Pod, ShapeId},
    planner::{context::PassContext, draft::Draft, index::IndexVec},
    simulator::{HostId, Rules, Simulation, Vacancies},
};

/// Some pod groups, and the hosts that their pods have found.
pub(crate) struct Placement {
    pub(super) pod_groups: IndexVec<PodGroupIndex, PodGroup>,
    /// The hosts that first fit searches.
    vacancies: Vacancies,
    /// Hosts below this index are already in `vacancies`, or are to be left out of it.
    listed: usize,
}

impl Placement {
    /// For pods that may go to any host.
    pub(super) fn anywhere(pod_groups: Vec<PodGroup>) -> Self {
        Self { pod_groups: pod_groups.into(), vacancies: Vacancies::default(), listed: 0 }
    }

    /// For pods that may go only to these hosts, and to hosts that are opened later.
    pub(super) fn restricted(pod_groups: Vec<PodGroup>, hosts: &[HostId], draft: &Draft<'_>) -> Self {
        let mut vacancies = Vacancies::default();
        vacancies.extend(hosts.iter().copied());
        Self { pod_groups: pod_groups.into(), vacancies, listed: draft.simulation.host_count() }
    }

    /// A pod of the first pod group that has unplaced pods.
    pub(crate) fn first_unplaced(&self) -> Option<&Arc<Pod>> {
        self.pod_groups.iter().find(|pod_group| !pod_group.waiting().is_empty()).map(PodGroup::sample)
    }

    /// The host of each placed pod.
    pub(crate) fn hosts(&self) -> impl Iterator<Item = HostId> {
        self.placed().map(|(_, host)| host)
    }

    pub(crate) fn placed(&self) -> impl Iterator<Item = (&Arc<Pod>, HostId)> {
        self.pod_groups.iter().flat_map(PodGroup::placed)
    }

    /// Places each waiting pod with this need for which `choose` names a host.
    pub(super) fn place_each(
        &mut self,
        need: Need,
        draft: &mut Draft<'_>,
        choose: impl Fn(&Pod, &Rules, &Simulation<'_>) -> Option<HostId>,
    ) {
        for pod_group in self.pod_groups.iter_mut().filter(|it| it.need == need) {
            pod_group.place_each(&mut draft.simulation, &choose);
        }
    }

    /// Gives each machine on its way the pods that it was ordered for, without packing them again.
    pub(super) fn serve_orders(
        &mut self,
        context: &PassContext<'_>,
        draft: &mut Draft<'_>,
        admits: impl Fn(HostId) -> bool,
    ) {
        let arrivals = draft.arrivals().iter().filter(|it| admits(it.host));
        let mut arrivals: Vec<_> = arrivals.map(|it| (it.host, it.arrival(&context.groups))).collect();
        let mut by_shape = self.by_shape(arrivals.iter().map(|(host, _)| *host).collect(), draft);
        // An order serves no pod that is newer than itself, so the oldest order must get the oldest pods. Within an
        // order, they go to the nodes that come first.
        arrivals.sort_by_key(|(_, arrival)| (arrival.newest_pod, arrival.node.is_none()));
        let mut ids = FxHashMap::default();
        for (host, arrival) in arrivals {
            let bound = arrival.node.map_or(&[][..], |node| context.cluster.pods_on(&node.name));
            // A drain's successors and nominated pods have their places already.
            let moving = draft.simulation.host(host).placed().iter().filter(|_| arrival.is_usable);
            let id_of =
                |pod: &Arc<Pod>| ids.entry(pod.shape.clone()).or_insert_with(|| pod.shape.id()).clone();
            let bound: Vec<_> =
                bound.iter().chain(moving).filter(|pod| pod.is_workload()).map(id_of).collect();
            for (shape, count) in &arrival.pods {
                let Some(pod_groups) = by_shape.get_mut(shape) else { continue };
                let mut owed =
                    (*count as usize).saturating_sub(bound.iter().filter(|id| *id == shape).count());
                pod_groups.retain(|pod_group| {
                    owed -= self.pod_groups[*pod_group].serve(owed, arrival, host, &mut draft.simulation);
                    !self.pod_groups[*pod_group].waiting().is_empty()
                });
            }
        }
    }

    /// The pod groups that orders can be for, by shape. Within a shape, the pods whose volumes suit the fewest of these
    /// hosts come first.
    fn by_shape(&self, mut hosts: Vec<HostId>, draft: &Draft<'_>) -> FxHashMap<ShapeId, Vec<PodGroupIndex>> {
        hosts.dedup_by_key(|host| draft.group_of(*host));
        let mut by_shape = FxHashMap::<_, Vec<_>>::default();
        for (index, pod_group) in
            self.pod_groups.enumerate().filter(|(_, it)| !hosts.is_empty() && it.need != Need::Tentative)
        {
            by_shape.entry(pod_group.shape.clone()).or_default().push(index);
        }
        let choices = |pod_group: &PodGroupIndex| {
            hosts
                .iter()
                .filter(|host| draft.simulation.can_use_volumes(self.pod_groups[*pod_group].sample(), **host))
                .count()
        };
        by_shape.values_mut().for_each(|pod_groups| pod_groups.sort_by_cached_key(choices));
        by_shape
    }

    pub(super) fn fit_all(&mut self, context: &PassContext<'_>, draft: &mut Draft<'_>) {
        self.fit(context, draft, |_| true);
    }

    /// Places pods by first fit on the hosts that exist so far. Placing one pod may make room for another, so this
    /// repeats until no pod is placed.
    pub(super) fn fit(
        &mut self,
        context: &PassContext<'_>,
        draft: &mut Draft<'_>,
        include: impl Fn(&PodGroup) -> bool,
    ) {
        let Self { pod_groups, vacancies, listed } = self;
        let (simulation, group_of) = draft.simulation_with_groups();
        let mut open: Vec<_> =
            pod_groups.iter_mut().filter(|it| !it.waiting().is_empty() && include(it)).collect();
        if !open.is_empty() {
            vacancies.extend((*listed..simulation.host_count()).map(HostId));
            *listed = simulation.host_count();
        }
        loop {
            let mut placed = 0;
            for pod_group in &mut open {
                let shape = pod_group.shape.clone();
                let avoids = |host: HostId| {
                    group_of(host).is_some_and(|group| {
                        context.groups[group].shape_backoff(&shape, context.now()).is_some()
                    })
                };
                placed += pod_group.fit(simulation, vacancies, avoids);
            }
            open.retain(|pod_group| {
                pod_group.rules.depend_on_other_pods() && !pod_group.waiting().is_empty()
            });
            if placed == 0 {
                return;
            }
        }
    }
}
