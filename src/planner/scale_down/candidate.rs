//! The checks for removal that need only the node itself.

use std::{ops::Deref, sync::Arc};

use super::{eviction::EvictionRules, guards, stay::StayReason};
use crate::{
    api::{RemovalReason, Time},
    model::{Instance, Node, NodeEntry, Pod, Resource, Resources, Role},
    planner::{
        context::PassContext,
        draft::Draft,
        groups::{GroupView, Machine, MachineState},
        memory::ScaleDownMemory,
    },
    simulator::HostId,
};

/// A node of a group, with what scale-down needs to know about it.
#[derive(Clone)]
pub(super) struct GroupNode<'a> {
    pub group: &'a GroupView<'a>,
    pub node: &'a Arc<Node>,
    pub instance: &'a Instance,
    pub pods: &'a [Arc<Pod>],
    pub host: HostId,
    /// The share of `resource` that the node's pods request.
    pub utilization: f64,
    resource: Resource,
}

impl<'a> GroupNode<'a> {
    pub(super) fn of<'d: 'a>(
        machine: &Machine<'a>,
        group: &'a GroupView<'a>,
        draft: &Draft<'d>,
    ) -> Option<Self> {
        let (node, instance) = (machine.node?, machine.instance?);
        let host = draft.simulation.host_of(&node.name)?;
        let node_entry = draft.simulation.host(host).node_entry()?;
        let (resource, utilization) = match draft.simulation.cluster().devices.gpu_use(&node.name) {
            Some((driver, share)) if !node.allocatable.has_gpu() || share > 0.0 => {
                (Resource::Extended(driver.clone()), share)
            }
            _ => utilization(node, node_entry, group),
        };
        Some(Self { group, node, instance, pods: &node_entry.pods, host, utilization, resource })
    }

    /// `Utilized`, if the node's pods request too much of it.
    pub(super) fn utilization_stay(&self) -> Option<StayReason> {
        let threshold = self.group.settings.scale_down.utilization_threshold_percent;
        (!self.is_underused()).then(|| StayReason::Utilized { resource: self.resource.clone(), threshold })
    }

    fn is_underused(&self) -> bool {
        self.utilization * 100.0
            <= f64::from(self.group.settings.scale_down.utilization_threshold_percent) + 1e-9
    }

    pub(crate) fn may_get_cheaper(&self) -> bool {
        let group = self.group;
        group.settings.scale_down.replace_with_cheaper
            && group.prices.least_of(self.node).is_some()
            && self.is_underused()
    }
}

/// A node whose utilization is low enough to examine it for removal.
pub(super) struct Candidate<'a> {
    member: GroupNode<'a>,
    pub reason: RemovalReason,
    pub unfinished: Unfinished,
    /// `Err` names a pod that keeps the node, and `Ok(Some(_))` a pod that only has to finish first.
    pub pod_check: Result<Option<StayReason>, StayReason>,
}

/// The state of a node's pods that must finish by themselves, such as the pods of Jobs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unfinished {
    None,
    /// All such pods arrived after the node became unneeded, so more are likely to follow.
    Stream,
    /// One such pod was already there when the node became unneeded.
    Running,
    /// One such pod has run for longer than a removal would wait for it, and may run for days.
    LongRunning,
}

impl<'a> Deref for Candidate<'a> {
    type Target = GroupNode<'a>;

    fn deref(&self) -> &GroupNode<'a> {
        &self.member
    }
}

impl<'a> Candidate<'a> {
    /// The candidate, or why the node stays. `None` for a machine that is still coming or is already leaving.
    pub(super) fn of<'d: 'a>(
        machine: &Machine<'a>,
        group: &'a GroupView<'a>,
        is_settling: bool,
        draft: &Draft<'d>,
    ) -> Option<Result<Self, StayReason>> {
        let member = GroupNode::of(machine, group, draft)?;
        let GroupNode { node, pods, host, .. } = member;
        let reason = match machine.state {
            MachineState::Ready | MachineState::Unready if group.ledger.incomplete => {
                RemovalReason::Unhealthy
            }
            MachineState::Ready if pods.iter().any(|pod| pod.is_workload()) => RemovalReason::Underutilized,
            MachineState::Ready => RemovalReason::Empty,
            MachineState::Unready => RemovalReason::Unhealthy,
            _ => return None,
        };

        let candidate = Self { member, reason, unfinished: Unfinished::None, pod_check: Ok(None) };
        if group.ledger.incomplete {
            return Some(guards::protection(node, machine, group).map_or(Ok(candidate), Err));
        }
        // The guards come first, because swaps take the nodes that stay as `Utilized` or `NoRoom`.
        Some(match guards::scale_down_stay(node, machine, group).or_else(|| candidate.utilization_stay()) {
            Some(stay) => Err(stay),
            None if is_settling || draft.is_awaited(host) => Err(StayReason::AwaitsPods),
            None if draft.is_booked(host) => Err(StayReason::Booked),
            None => Ok(candidate),
        })
    }

    pub(crate) fn note_unfinished(&mut self, context: &PassContext<'_>, memory: &ScaleDownMemory) {
        let (rules, cluster, clock) = (EvictionRules::of(self.group), context.cluster, &context.clock);
        let unfinished =
            self.pods.iter().filter(|pod| rules.must_finish(pod, self.reason, cluster, clock.now));
        let unneeded_since =
            self.unneeded_since(memory).filter(|_| self.reason == RemovalReason::Underutilized);
        self.unfinished = match unfinished.map(|pod| pod.created).min() {
            None => Unfinished::None,
            Some(oldest) if oldest + rules.drain.timeout.get() <= clock.now => Unfinished::LongRunning,
            Some(oldest) if unneeded_since.is_some_and(|since| oldest > since) => Unfinished::Stream,
            Some(_) => Unfinished::Running,
        };
    }

    /// Since when earlier passes have found the node unneeded. An unready node has a separate timer.
    pub(crate) fn unneeded_since(&self, memory: &ScaleDownMemory) -> Option<Time> {
        let timers = if self.is_unready() { &memory.unneeded_and_unready } else { &memory.unneeded };
        timers.started_at(&self.node.name)
    }

    /// Notes that this pass finds the node unneeded too, and returns since when it has been.
    pub(crate) fn keep_unneeded(&self, memory: &mut ScaleDownMemory, now: Time) -> Time {
        let timers = if self.is_unready() { &mut memory.unneeded_and_unready } else { &mut memory.unneeded };
        timers.keep_running(self.node.name.clone(), now)
    }

    fn is_unready(&self) -> bool {
        self.reason == RemovalReason::Unhealthy
    }
}

/// The larger of the requested shares of the node's CPU and memory. For a node with GPUs, only the share of its GPUs
/// counts.
fn utilization(node: &Node, node_entry: &NodeEntry, group: &GroupView<'_>) -> (Resource, f64) {
    let ignores_daemons = group.settings.scale_down.ignore_daemon_set_utilization;
    let cutoff = group.expendable_below();
    let (mut requested, mut whole) = (node_entry.requested.clone(), node.allocatable.clone());
    // Most nodes have no pod to leave out, so their precomputed total saves a walk of their pods.
    if ignores_daemons || node_entry.has_terminating_pod || node_entry.lowest_priority < cutoff || cutoff > 0
    {
        requested = Resources::default();
        for pod in node_entry.pods.iter().filter(|pod| !pod.is_terminating() && pod.shape.priority >= cutoff)
        {
            if ignores_daemons && pod.handling.role == Role::Daemon {
                whole -= &pod.shape.requests;
            } else {
                requested += &pod.shape.requests;
            }
        }
    }
    let mut measures: Vec<_> =
        node.allocatable.iter().map(|(resource, _)| resource).filter(Resource::is_gpu).collect();
    if measures.is_empty() {
        measures = vec![Resource::Memory, Resource::Cpu];
    }
    let share = |resource: Resource| {
        let share = requested.get(&resource) as f64 / whole.get(&resource).max(1) as f64;
        (resource, share)
    };
    measures.into_iter().map(share).max_by(|(_, a), (_, b)| a.total_cmp(b)).unwrap_or((Resource::Cpu, 0.0))
}
