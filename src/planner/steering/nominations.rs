//! Nominates waiting pods for the new nodes that were ordered for them.
//!
//! The scheduler tries a pod's nominated node first, and keeps that room from other pods of the same or a lower
//! priority. It clears the nomination whenever the pod fails to schedule, as the pod does until its node is usable. So
//! each pass carries the last one's nominations on, and they are written again.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::may_steer;
use crate::{
    model::{Cluster, Pod, Scheduling, Symbol},
    planner::{Inputs, context::PassContext, draft::Draft},
    simulator::{HostId, Rules, Simulation},
};

/// The node of each pod, by the pod's UID.
pub type Nominations = FxHashMap<Arc<str>, Symbol>;

/// The pod's node by the last pass. After a restart, the orders' layouts are handed out anew, so a nomination that the
/// pod shows holds only if the scheduler is about to use it.
pub(crate) fn nomination_of<'i>(pod: &'i Pod, inputs: &'i Inputs<'_>) -> Option<&'i Symbol> {
    let shown = || pod.handling.nomination.as_ref().filter(|_| inputs.cluster.awaits_its_try(pod));
    inputs.nominations.get(&pod.uid).or_else(shown)
}

fn is_wanted(inputs: &Inputs<'_>) -> bool {
    inputs.policies.values().any(|policy| policy.spec.steering.waiting_pods && inputs.acts(policy))
}

/// The nodes that pods may be nominated for: those of open orders that have registered, usable or not.
pub(crate) struct NewNodes<'p> {
    inputs: &'p Inputs<'p>,
    hosts: FxHashMap<&'p Symbol, HostId>,
    names: FxHashMap<HostId, &'p Symbol>,
}

impl<'p> NewNodes<'p> {
    /// `None` if no policy asks for nominations.
    pub(in crate::planner) fn find(context: &'p PassContext<'p>, draft: &Draft<'_>) -> Option<Self> {
        let groups = &context.groups;
        let arrivals = draft.arrivals().iter();
        let arrivals =
            arrivals.filter(|it| draft.group_of(it.host).is_some_and(|group| groups[group].nominates()));
        is_wanted(context.inputs).then(|| {
            let hosts: FxHashMap<_, _> =
                arrivals.filter_map(|it| Some((&it.arrival(groups).node?.name, it.host))).collect();
            let names = hosts.iter().map(|(name, host)| (*host, *name)).collect();
            Self { inputs: context.inputs, hosts, names }
        })
    }

    /// The node to nominate the host's pods for. A host has none while it counts more pods as served than it can hold.
    pub(crate) fn name_of(&self, host: HostId, simulation: &Simulation<'_>) -> Option<&'p Symbol> {
        let holds_all = || simulation.host(host).free.iter().all(|(_, left)| left >= 0);
        self.names.get(&host).copied().filter(|_| holds_all())
    }

    /// The host of the node that the pod is nominated for, if the pod may stay there.
    pub(crate) fn nominated_host(
        &self,
        pod: &Pod,
        rules: &Rules,
        simulation: &Simulation<'_>,
    ) -> Option<HostId> {
        let name = nomination_of(pod, self.inputs)?;
        let Some(&host) = self.hosts.get(name) else {
            return simulation.host_of(name).filter(|host| simulation.check(pod, rules, *host).is_ok());
        };
        // As for any pod of an open order, the scheduler is the judge of the other filters.
        let has_room = pod.shape.requests.fits_within(&simulation.host(host).free);
        (has_room && simulation.can_use_volumes(pod, host)).then_some(host)
    }
}

/// The pods whose nomination is not as it should be, each with its node or with `None`.
/// Withdrawals come first, and then the pods of the oldest nodes, which are the next to become usable.
pub fn nomination_changes(nominations: &Nominations, cluster: &Cluster) -> Vec<(Arc<Pod>, Option<Symbol>)> {
    let change = |pod: &Arc<Pod>| {
        // A nomination by the scheduler is for a preemption, and must stay.
        let is_waiting =
            matches!(pod.scheduling, Scheduling::Queued | Scheduling::Unschedulable) && !pod.is_terminating();
        // The scheduler clears a nomination as part of preemption. One that it never clears could keep pods waiting.
        let may_nominate = || is_waiting && !pod.shape.never_preempts && may_steer(pod, cluster);
        let node = nominations.get(&pod.uid).filter(|_| may_nominate());
        // A pod that has failed although its node is open to it is not nominated again, so that the failure shows.
        let has_failed = node.filter(|name| pod.handling.cleared_nomination.as_ref() == Some(name));
        let has_failed =
            has_failed.and_then(|name| cluster.node(name)).is_some_and(|it| cluster.admits(&pod.shape, it));
        (node != pod.handling.nomination.as_ref() && !has_failed).then(|| (pod.clone(), node.cloned()))
    };
    let mut changes: Vec<_> = cluster.unbound_pods().filter_map(change).collect();
    changes.sort_by_cached_key(|(pod, node)| {
        let node = node.as_ref().and_then(|name| cluster.node(name));
        (node.map(|node| (node.created, node.name.clone())), pod.uid.clone())
    });
    changes
}
