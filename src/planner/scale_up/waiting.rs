//! The pods that need room whatever the pass decides: pending ones, and those of nodes that are leaving.

use std::{sync::Arc, time::Duration};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    expansion::{ScaleUp, SearchOptions},
    gather,
    gather::PodsToPlace,
    placement::Placement,
    pod_group::{Need, PodGroup, PodGroupIndex, needs_room},
};
use crate::{
    api::{Mode, Phase, RemovalReason, Repair},
    model::{Cluster, Node, Pod, Scheduling, Symbol},
    planner::{
        Destination, Unplaced,
        context::PassContext,
        draft::Draft,
        groups::{GroupView, Groups, MachineState},
        memory::ScaleUpMemory,
        stage::PassStage,
        steering::{self, NewNodes, Nominations},
    },
    simulator::{HostId, Rules, Simulation},
};

/// How long a pod may have room without the scheduler using it, before that is reported.
pub(crate) const SCHEDULER_PATIENCE: Duration = Duration::from_secs(60);

/// Why the pods of a leaving node cannot move yet.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum RoomStatus {
    /// Some of the pods are planned onto a node that is not usable yet.
    Coming,
    /// This pod fits nowhere.
    Missing(Arc<Pod>),
}

/// The pods that come before any other claim to room, and where they go.
pub(crate) struct WaitingPods {
    pub(super) placement: Placement,
    /// The pending pods of the gangs that cannot have enough room.
    pub(super) held: Vec<Unplaced>,
    /// Each pod group that the scheduler leaves pending although it fits a real host, with that host.
    pub(super) ignored: Vec<(PodGroupIndex, HostId)>,
    /// For each broken node that cannot be emptied, a pod that fits nowhere. No room is sought for the node's other
    /// pods.
    immovable: Vec<Arc<Pod>>,
    is_handled_elsewhere: fn(&Pod, &Cluster) -> bool,
}

impl WaitingPods {
    /// Puts the pending pods, and the other pods that need room, on the nodes that exist or are on their way.
    pub(in crate::planner) fn place(
        mut to_place: PodsToPlace<'_>,
        context: &PassContext<'_>,
        draft: &mut Draft<'_>,
        memory: &mut ScaleUpMemory,
    ) -> Self {
        let mut immovable = Vec::new();
        to_place
            .broken
            .retain(|node| immovable_pod(node, context, draft).map(|pod| immovable.push(pod)).is_none());
        close_leaving(&to_place.broken, context, draft);
        if context.cluster.has_nominations() {
            place_nominated(context.cluster, draft);
        }
        let (mut pod_groups, mut held) = (gather::gather(&to_place, context.inputs, draft), Vec::new());
        pod_groups.retain(|pods| {
            let reason = to_place.held_gangs.reason(pods);
            held.extend(reason.map(|reason| Unplaced { pods: pods.pods.clone(), ..reason.clone() }));
            reason.is_none()
        });
        let mut placement = Placement::anywhere(pod_groups);
        let stage = context.inputs.first_stage();
        for group in context.groups.iter().filter(|group| stage.sees(group.mode)) {
            draft.add_arrivals(group, context.cluster);
        }
        // Pods keep the places that earlier passes gave them, since the scheduler is being steered there.
        let recorded = |pod: &Pod, rules: &Rules, simulation: &Simulation<'_>| {
            steering::recorded_host(pod, rules, simulation, context.cluster)
        };
        if (context.cluster.has_nominations() || !context.inputs.nominations.is_empty())
            && let Some(nodes) = NewNodes::find(context, draft)
        {
            placement.place_each(Need::Pending, draft, |pod, rules, it| nodes.nominated_host(pod, rules, it));
        }
        placement.place_each(Need::Displaced, draft, recorded);
        placement.serve_orders(context, draft, |_| true);
        placement.fit(context, draft, |pod_group| pod_group.need != Need::Tentative);
        placement.place_each(Need::Tentative, draft, recorded);
        placement.fit_all(context, draft);
        let ignored = reserve_hosts(&placement, context, draft, memory);
        Self { placement, held, ignored, immovable, is_handled_elsewhere: to_place.is_handled_elsewhere }
    }

    /// Adds what was hidden from the Active policies: the pods that only a DryRun policy would scale up for, and the
    /// coming machines of DryRun groups.
    pub(crate) fn add_dry_runs(&mut self, context: &PassContext<'_>, draft: &mut Draft<'_>) {
        let dry_runs = || context.groups.planned_in(PassStage::DryRun);
        let lowest = dry_runs().map(|group| group.expendable_below()).min();
        let Some(lowest) = lowest.filter(|_| !context.inputs.first_stage().sees(Mode::DryRun)) else {
            return;
        };
        let priorities = lowest..context.inputs.expendable_below();
        let pending =
            gather::pending(context.inputs, priorities, self.is_handled_elsewhere, &mut draft.simulation);
        self.placement.pod_groups.extend(pending);
        let known = draft.arrivals().len();
        dry_runs().for_each(|group| draft.add_arrivals(group, context.cluster));
        let added: FxHashSet<_> = draft.arrivals()[known..].iter().map(|it| it.host).collect();
        self.placement.serve_orders(context, draft, |host| added.contains(&host));
        self.placement.fit_all(context, draft);
    }

    /// Adds nodes to the groups of this stage: up to their minimum sizes, then for the pods that have no room.
    pub(crate) fn scale_up(&mut self, stage: PassStage, context: &PassContext<'_>, draft: &mut Draft<'_>) {
        let groups: Vec<_> = context.groups.planned_in(stage).collect();
        let mut scale_up =
            ScaleUp { context, draft, placement: &mut self.placement, options: SearchOptions::THOROUGH };
        scale_up.grow_to_min_sizes(&groups);
        scale_up.expand(&groups);
    }

    /// The pods that the scheduler leaves pending although they have room.
    pub(crate) fn ignored_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.ignored
            .iter()
            .flat_map(|(pod_group, _)| self.placement.pod_groups[*pod_group].placed())
            .map(|(pod, _)| pod)
    }

    pub(super) fn pending(&self) -> impl Iterator<Item = &PodGroup> {
        self.placement.pod_groups.iter().filter(|pod_group| pod_group.need == Need::Pending)
    }

    pub(crate) fn pending_pods(&self) -> u32 {
        self.pending().map(|pod_group| pod_group.pods.len() as u32).sum::<u32>() + self.held_pods()
    }

    pub(crate) fn unplaced_pods(&self) -> u32 {
        self.pending().map(|pod_group| pod_group.waiting().len() as u32).sum::<u32>() + self.held_pods()
    }

    fn held_pods(&self) -> u32 {
        self.held.iter().map(|it| it.pods.len() as u32).sum()
    }

    /// The UIDs of the pending pods that are planned onto a node which is not usable yet.
    pub(crate) fn awaiting_new_nodes(&self, draft: &Draft<'_>) -> FxHashSet<&str> {
        let placed = self.pending().flat_map(PodGroup::placed);
        placed.filter(|(_, host)| !draft.is_real(*host)).map(|(pod, _)| &*pod.uid).collect()
    }

    /// The destinations of the pending pods that need no new node.
    pub(crate) fn destinations(
        &self,
        groups: &Groups<'_>,
        draft: &Draft<'_>,
    ) -> Vec<(Arc<Pod>, Destination)> {
        let added: FxHashSet<_> =
            groups.iter().flat_map(|group| draft.additions(group).all().iter().flatten()).collect();
        let destination = |host: HostId| match draft.group_of(host) {
            Some(group) if !draft.is_real(host) => Destination::Coming(groups[group].cloud.id.name.clone()),
            _ => Destination::Node(draft.simulation.host(host).node.name.clone()),
        };
        let placed = self.pending().flat_map(PodGroup::placed).filter(|(_, host)| !added.contains(host));
        placed.map(|(pod, host)| (pod.clone(), destination(host))).collect()
    }

    /// The nodes to nominate the pending pods for.
    pub(in crate::planner) fn nominations(
        &self,
        context: &PassContext<'_>,
        draft: &Draft<'_>,
    ) -> Nominations {
        let may_nominate = context.cluster.has_nominations() || !draft.arrivals().is_empty();
        let Some(nodes) = NewNodes::find(context, draft).filter(|_| may_nominate) else {
            return Nominations::default();
        };
        let nomination = |(pod, host): (&Arc<Pod>, HostId)| {
            let node = nodes.name_of(host, &draft.simulation).or_else(|| {
                // On a node that is no longer new, a nomination lasts until the scheduler has tried the pod.
                let name = &draft.simulation.host(host).node.name;
                pod.handling
                    .nomination
                    .as_ref()
                    .filter(|it| *it == name && context.cluster.awaits_its_try(pod))
            });
            node.map(|node| (pod.uid.clone(), node.clone()))
        };
        self.pending().flat_map(PodGroup::placed).filter_map(nomination).collect()
    }

    /// The pods of leaving nodes that have room, each with its host.
    pub(crate) fn placed_from_leaving_nodes(&self) -> impl Iterator<Item = (&Arc<Pod>, HostId)> {
        self.displaced().flat_map(PodGroup::placed)
    }

    fn displaced_without_room(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.displaced().flat_map(PodGroup::waiting).chain(&self.immovable)
    }

    fn displaced(&self) -> impl Iterator<Item = &PodGroup> {
        self.placement
            .pod_groups
            .iter()
            .filter(|pod_group| matches!(pod_group.need, Need::Displaced | Need::Tentative))
    }

    /// For each leaving node whose pods do not all have room on real nodes: whether that room is coming or missing.
    pub(crate) fn room_by_node(&self, draft: &Draft<'_>) -> FxHashMap<Symbol, RoomStatus> {
        let planned = self.placed_from_leaving_nodes().filter(|(_, host)| !draft.is_real(*host));
        let coming = planned.map(|(pod, _)| (pod, RoomStatus::Coming));
        let missing = self.displaced_without_room().map(|pod| (pod, RoomStatus::Missing(pod.clone())));
        coming.chain(missing).filter_map(|(pod, status)| Some((pod.node()?.clone(), status))).collect()
    }

    /// The node's pods for which no room exists or can be ordered.
    pub(crate) fn unplaced_from(&self, node: &Symbol) -> Vec<Arc<Pod>> {
        self.displaced_without_room().filter(|pod| pod.node() == Some(node)).cloned().collect()
    }

    /// The first of the node's unplaced pods that would not fit a new node of the group either.
    pub(crate) fn misfit_on_successor(
        &self,
        node: &Symbol,
        group: &GroupView<'_>,
        draft: &mut Draft<'_>,
    ) -> Option<Arc<Pod>> {
        let (unplaced, simulation) = (self.unplaced_from(node), &mut draft.simulation);
        let checkpoint = simulation.checkpoint();
        // The successor is launched only once the broken node is gone.
        simulation.host_of(node).into_iter().for_each(|host| simulation.close(host));
        let successor = group.expected.node.as_ref().map(|new| simulation.open(new));
        let misfit = unplaced.into_iter().find(|pod| {
            let rules = simulation.rules(pod);
            let host = successor.filter(|host| simulation.check(pod, &rules, *host).is_ok());
            host.inspect(|host| simulation.place(pod, *host)).is_none()
        });
        simulation.roll_back(checkpoint);
        misfit
    }
}

/// A pod of the node that fits no other node, and no new node of any Active group.
fn immovable_pod(node: &Node, context: &PassContext<'_>, draft: &mut Draft<'_>) -> Option<Arc<Pod>> {
    let (checkpoint, cutoff) = (draft.simulation.checkpoint(), draft.expendable_below(node));
    draft.close_node(node);
    let simulation = &mut draft.simulation;
    for new in context.groups.planned_in(PassStage::Active).flat_map(|group| group.expected.in_each_zone()) {
        simulation.open(new);
    }
    let mut pods = context.cluster.pods_on(&node.name).iter().filter(|pod| needs_room(pod, cutoff));
    let stuck = pods.find(|pod| {
        let rules = simulation.rules(pod);
        let mut verdicts =
            (0..simulation.host_count()).rev().map(|host| simulation.check(pod, &rules, HostId(host)));
        verdicts.all(|verdict| verdict.is_err_and(|misfit| !misfit.may_pass_later()))
    });
    simulation.roll_back(checkpoint);
    stuck.cloned()
}

fn close_leaving(broken: &[&Arc<Node>], context: &PassContext<'_>, draft: &mut Draft<'_>) {
    let leaving =
        context.cluster.nodes().map(|(node, _)| node).filter(|node| context.inputs.is_leaving(node));
    let ending = context.groups.iter().flat_map(|group| group.machines.nodes_in(MachineState::Leaving));
    for node in leaving.chain(ending).chain(broken.iter().copied()) {
        let is_repair = node.removal_record.as_ref().map_or(!node.is_leaving(), |record| {
            record.reason == RemovalReason::Unhealthy
                && record.phase <= Phase::Draining
                && record.repair != Some(Repair::Relaunch)
        });
        // Any other leaving node will soon be gone, or its removal called off, so no node is added because of its domain.
        if is_repair && node.diagnosis.is_some() && needs_its_domain(node, context.cluster) {
            draft.drain_node(node);
        } else {
            draft.close_node(node);
        }
    }
}

/// Whether the node's drain can finish only if pods with a spread rule are scheduled while its Node still exists.
fn needs_its_domain(node: &Node, cluster: &Cluster) -> bool {
    let leaves_in_turn =
        |pod: &Arc<Pod>| pod.is_workload() && !pod.shape.spread.is_empty() && cluster.has_budget(pod);
    node.is_up() && cluster.pods_on(&node.name).iter().any(leaves_in_turn)
}

fn place_nominated(cluster: &Cluster, draft: &mut Draft<'_>) {
    let mut nominated: Vec<_> = cluster
        .unbound_pods()
        .filter_map(|pod| match &pod.scheduling {
            Scheduling::Nominated(node) if !pod.is_terminating() && !cluster.is_unschedulable(pod) => {
                Some((draft.simulation.host_of(node)?, pod))
            }
            _ => None,
        })
        .collect();
    nominated.sort_by_key(|(host, pod)| (*host, &pod.uid));
    for (host, pod) in nominated {
        draft.simulation.place(pod, host);
        draft.await_pods_on(host);
    }
}

/// Keeps scale-down away from the real hosts that pods were placed on. Returns the pod groups that reserve nothing,
/// because the scheduler has ignored their room for too long.
fn reserve_hosts(
    placement: &Placement,
    PassContext { cluster, clock, .. }: &PassContext<'_>,
    draft: &mut Draft<'_>,
    memory: &mut ScaleUpMemory,
) -> Vec<(PodGroupIndex, HostId)> {
    let mut ignored = Vec::new();
    for (index, pod_group) in placement.pod_groups.enumerate() {
        let Some((oldest, first_host)) = pod_group.placed().find(|(_, host)| draft.is_real(*host)) else {
            continue;
        };
        if pod_group.need == Need::Pending && !cluster.awaits_its_try(oldest) {
            let since = memory.fitting_pods.keep_running(oldest.uid.clone(), clock.now);
            if clock.has_passed(since + SCHEDULER_PATIENCE) {
                ignored.push((index, first_host));
                continue;
            }
        }
        let reserve = if oldest.is_placeholder() { Draft::book } else { Draft::await_pods_on };
        for (_, host) in pod_group.placed() {
            if draft.is_real(host) {
                reserve(draft, host);
            }
        }
    }
    ignored
}
