//! Decides whether each running removal may continue.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc, time::Duration};

use rustc_hash::FxHashMap;

use super::{
    blocker::Blocker,
    budget::Budgets,
    eviction::EvictionRules,
    guards,
    last_replica::Move,
    repair,
    rotation::{self, RotationStatus, RunningRotations},
    stay::StayReason,
    successors::PendingSuccessors,
    swap::{RunningSwaps, SwapStatus},
    unbound::LazyUnboundPods,
};
use crate::{
    api::{Mode, Phase, RemovalReason, RemovalRecord, Repair, TaintEffect, names},
    model::{GroupId, Node, Pod, Symbol, Taint},
    planner::{
        Permit, Verdict,
        context::PassContext,
        draft::Draft,
        groups::{GroupIndex, GroupView, Machine, MachineState, TrialState},
        index::IndexVec,
        memory::ScaleDownMemory,
        scale_up::{RoomStatus, WaitingPods},
        steering::planned_successors,
    },
};

/// How long after the taint the scheduler may still bind a pod whose node it had already chosen.
const ASSIGNED_PODS_LAND: Duration = Duration::from_secs(5);
const PAUSE_AFTER_CALL_OFFS: Duration = Duration::from_secs(1800);

/// Whether the pod arrived after the evictions began, as a successor does that tolerates every taint.
fn has_returned(pod: &Pod, record: &RemovalRecord) -> bool {
    record.phase >= Phase::Draining && pod.is_workload() && pod.created > record.since
}

fn tolerates_removal(pod: &Pod) -> bool {
    let taint =
        Taint { key: names::RETIRING_TAINT.into(), value: "".into(), effect: TaintEffect::NoSchedule };
    !taint.repels(&pod.shape.tolerations)
}

/// A machine of an atomic group that is not leaving, and that therefore keeps the others.
fn staying<'p, 'a>(group: &'p GroupView<'a>) -> Option<&'p Machine<'a>> {
    group
        .machines
        .iter()
        .take_while(|_| group.is_atomic())
        .find(|machine| machine.state != MachineState::Leaving)
}

/// False while an atomic group has a node that is still being drained. Until then, the removal of the whole group may
/// be called off.
fn is_drained(group: &GroupView<'_>) -> bool {
    let mut records = group.nodes().filter_map(|(node, _)| node.removal_record.as_ref());
    !group.is_atomic()
        || records.all(|it| it.phase >= Phase::Terminating || it.reason == RemovalReason::Interrupted)
}

/// A removal that is under way, with what the pass knows of its node.
struct OpenRemoval<'p> {
    node: &'p Node,
    pods: &'p [Arc<Pod>],
    record: &'p RemovalRecord,
    /// `None` if no template manages the group that the record names.
    group: Option<&'p GroupView<'p>>,
    /// The node's machine in that group.
    machine: Option<&'p Machine<'p>>,
    /// Why the node's pods cannot move yet, if they cannot.
    room: Option<RoomStatus>,
    /// Whether the removal waits for the scheduler to reconnect after an outage, and so to see the node's taint.
    awaits_scheduler: bool,
    /// Whether the bindings that were in flight when the scheduler saw the taint have had time to land.
    is_quiet: bool,
    is_interrupted: bool,
}

/// Gives each removal that is under way a permit, which says whether it may take its next step.
pub(in crate::planner) struct PermitReview<'p, 'a> {
    pub context: &'p PassContext<'p>,
    pub waiting: &'p WaitingPods,
    pub unbound: &'p LazyUnboundPods,
    pub swaps: &'p RunningSwaps<'p>,
    pub rotations: &'p RunningRotations,
    pub budgets: &'p Budgets<'p>,
    pub draft: &'p mut Draft<'a>,
    pub memory: &'p mut ScaleDownMemory,
}

impl<'p> PermitReview<'p, '_> {
    pub(crate) fn permits(mut self) -> BTreeMap<Symbol, Arc<Permit>> {
        let mut spare = self.context.groups.map(|group| group.cloud.size.saturating_sub(group.min_size));
        let mut permits = BTreeMap::new();
        let open = self.open_removals();
        let successors =
            match open.iter().any(|it| it.record.reason.can_wait() && it.record.phase == Phase::Draining) {
                true => PendingSuccessors::find(self.context, self.waiting, self.draft),
                false => PendingSuccessors::default(),
            };
        let mut moved = FxHashMap::<_, Vec<_>>::default();
        for (pod, host) in
            self.waiting.placed_from_leaving_nodes().chain(self.swaps.placed()).chain(self.rotations.placed())
        {
            moved.entry(pod.node()).or_default().push((pod, host));
        }
        for open in open {
            let OpenRemoval { node, pods, record, group, is_interrupted, .. } = open;
            let verdict = self.verdict(&open, &successors, &mut spare);
            let is_trial = record.reason.is_roll() && group.is_some_and(|it| it.trial != TrialState::Passed);
            let rules = EvictionRules { is_trial, ..group.map(EvictionRules::of).unwrap_or_default() };
            self.note_surges(&open, &verdict, &rules);
            rotation::note_attempt(node, record, self.context.now(), self.memory);
            let permit = Permit {
                node_uid: node.uid.clone(),
                verdict: self.limit_wait(verdict, &open, &rules),
                rules,
                is_interrupted,
                notice: node.interruption.clone(),
                next_in_trial: group.filter(|_| is_trial).and_then(|it| {
                    rotation::next_in_trial(pods, record, it, &rules, self.context, self.memory)
                }),
                may_end: record.repair.is_some() || record.relaunches || group.is_none_or(is_drained),
                min_size: group.map_or(u32::MAX, |group| group.min_size),
                pods: pods.iter().map(|pod| pod.uid.clone()).collect(),
                successors: planned_successors(
                    moved.remove(&Some(&node.name)).unwrap_or_default(),
                    &self.draft.simulation,
                ),
            };
            permits.insert(node.name.clone(), Arc::new(permit));
        }
        permits
    }

    /// Has the node rest if its drain is called off with a surge in hand, since another try would fail in the same way.
    /// The removal's own steps may call it off, so the rest is renewed beforehand. It ends with a node that goes.
    fn note_surges(
        &mut self,
        &OpenRemoval { node, pods, record, is_interrupted, .. }: &OpenRemoval<'_>,
        verdict: &Verdict,
        rules: &EvictionRules,
    ) {
        let surges = |pod: &Arc<Pod>| {
            pod.is_surging() || rules.next_move(pod, record, self.context.cluster) == Move::Surge
        };
        if !is_interrupted && *verdict == Verdict::Proceed && pods.iter().any(surges) {
            self.memory
                .failed_surges
                .remember_until(node.name.clone(), self.context.now() + PAUSE_AFTER_CALL_OFFS);
        }
    }

    fn open_removals(&mut self) -> Vec<OpenRemoval<'p>> {
        let PassContext { inputs, cluster, groups, clock, .. } = self.context;
        let rooms = self.waiting.room_by_node(self.draft);
        let machines = groups.iter().flat_map(|group| {
            let leaving = group.nodes().filter(|(node, _)| node.removal_record.is_some());
            leaving.map(move |(node, machine)| ((group.index, &node.name), machine))
        });
        let machines: FxHashMap<_, _> = machines.collect();
        let mut open = Vec::new();
        for (node, node_entry) in cluster.nodes() {
            let Some(record) = node.removal_record.as_deref() else { continue };
            let id = GroupId::from(record);
            let group = groups.iter().find(|group| group.cloud.id == id);
            let taint_seen = (record.phase == Phase::Tainted).then(|| {
                let since = self.memory.tainted.keep_running(node.name.clone(), clock.now);
                // A repair does not wait, because one outage after another would keep its pods on a broken node.
                if record.reason.can_wait() { inputs.once_scheduler_is_back(since) } else { since }
            });
            open.push(OpenRemoval {
                node,
                pods: &node_entry.pods,
                record,
                group,
                machine: group.and_then(|group| machines.get(&(group.index, &node.name)).copied()),
                room: rooms.get(&node.name).cloned(),
                awaits_scheduler: taint_seen.is_some_and(|at| !clock.has_passed(at)),
                is_quiet: taint_seen.is_none_or(|at| clock.has_passed(at + ASSIGNED_PODS_LAND)),
                is_interrupted: record.phase <= Phase::Draining && inputs.is_interrupted(node),
            });
        }
        // If a group's minimum size does not allow all of its removals, those that are furthest along continue.
        open.sort_by_key(|open| Reverse(open.record.phase));
        open
    }

    /// The verdict for one removal. `spare` is how far each group is still above its minimum size.
    fn verdict(
        &mut self,
        open: &OpenRemoval<'_>,
        successors: &PendingSuccessors<'_>,
        spare: &mut IndexVec<GroupIndex, u32>,
    ) -> Verdict {
        let OpenRemoval { pods, record, group, is_interrupted, .. } = *open;
        if let Some(pod) = pods.iter().find(|pod| has_returned(pod, record) && !is_interrupted) {
            if !tolerates_removal(pod) {
                // A scheduler whose view is out of date has bound this pod, and will not do so each time.
                self.note_call_off(open);
                return Verdict::CallOff(format!("pod {pod} was bound to it during the drain"));
            }
            self.memory.returned_pods.keep_running(pod.uid.clone(), self.context.now());
            return Verdict::CallOff(StayReason::Blocked(pod.clone(), Blocker::Returns).to_string());
        }
        match group {
            None if self.context.inputs.is_unread(&record.template) => {
                Verdict::Hold("its group's provider to answer")
            }
            None => Verdict::CallOff("no template with a policy manages its group any more".into()),
            Some(group) if group.mode == Mode::DryRun => match group.policy.pause() {
                // Calling off would put a machine that is about to end back into its load balancers.
                Some(_) if is_interrupted => Verdict::Hold("its policy's pause to end"),
                Some(_) => Verdict::CallOff(StayReason::Paused.to_string()),
                None => Verdict::CallOff("its policy or template is no longer active".into()),
            },
            Some(_) if is_interrupted => Verdict::Proceed,
            Some(_) if record.reason == RemovalReason::Interrupted => {
                Verdict::CallOff("the cloud is no longer taking it away".into())
            }
            Some(group) => (self.objection(open, group, &mut spare[group.index]).map(Verdict::CallOff))
                .or_else(|| self.pending_successor(open, successors))
                .or_else(|| self.lack_of_room(open, group))
                .or_else(|| self.reason_to_wait(open, group))
                .unwrap_or(Verdict::Proceed),
        }
    }

    /// Calls off a removal that can wait and has left a pod without a node, whatever the cause. The pod can then return.
    fn pending_successor(
        &mut self,
        &OpenRemoval { node, record, .. }: &OpenRemoval<'_>,
        successors: &PendingSuccessors<'_>,
    ) -> Option<Verdict> {
        if !record.reason.can_wait() {
            return None;
        }
        let pod = successors.overdue(node, record, self.context, self.memory)?;
        self.memory.paused.remember_until(node.name.clone(), self.context.now() + PAUSE_AFTER_CALL_OFFS);
        Some(Verdict::CallOff(format!("pod {pod}, the successor of one of its pods, is not being scheduled")))
    }

    /// The verdict for a node whose pods have nowhere to go yet.
    fn lack_of_room(&mut self, open: &OpenRemoval<'_>, group: &GroupView<'_>) -> Option<Verdict> {
        let why = match (self.swaps.status(open.node), &open.room) {
            _ if let Some(status) = self.rotations.status(open.node) => match status {
                RotationStatus::Awaits(what) => return Some(Verdict::Hold(what)),
                RotationStatus::NoRoom(stay) => stay.to_string(),
            },
            _ if group.ledger.incomplete => return None,
            (Some(SwapStatus::Coming), _) | (None, Some(RoomStatus::Coming)) => {
                return Some(Verdict::Hold("a new node to take its pods"));
            }
            (Some(SwapStatus::NoReplacement), _) => {
                "its replacement can no longer be had, or is no longer worth it".into()
            }
            (None, Some(RoomStatus::Missing(pod))) if !self.may_await_successor(open, group) => {
                StayReason::NoRoom(pod.clone()).to_string()
            }
            (None, _) => return None,
        };
        self.note_call_off(open);
        Some(Verdict::CallOff(why))
    }

    /// Whether pods that have no room may wait for the machine that is launched in their node's place.
    fn may_await_successor(
        &mut self,
        &OpenRemoval { node, record, .. }: &OpenRemoval<'_>,
        group: &GroupView<'_>,
    ) -> bool {
        record.repair == Some(Repair::Relaunch)
            && self.waiting.misfit_on_successor(&node.name, group, self.draft).is_none()
            && (record.phase != Phase::Tainted
                || repair::may_relaunch(node, group, &[], self.context, self.waiting, self.draft).is_ok())
    }

    /// Records a call-off whose cause may come again: the search for a swap and the check for room, for example, may
    /// disagree for ever. After the second call-off the node is left alone for a while.
    fn note_call_off(&mut self, &OpenRemoval { node, record, .. }: &OpenRemoval<'_>) {
        let (memory, now) = (&mut *self.memory, self.context.now());
        let is_sold_out = |group: &GroupView<'_>| {
            group.ledger.launch_backoff.as_ref().is_some_and(|it| it.at >= record.since)
        };
        let key = (node.name.clone(), record.since);
        if memory.called_off_removals.contains(&key, now) || self.context.groups.iter().any(is_sold_out) {
            return;
        } else if memory.called_off_once.contains(&node.name, now) {
            memory.paused.remember_until(node.name.clone(), now + PAUSE_AFTER_CALL_OFFS);
        }
        memory.called_off_removals.remember_until(key, now + PAUSE_AFTER_CALL_OFFS);
        memory.called_off_once.remember_until(node.name.clone(), now + 2 * PAUSE_AFTER_CALL_OFFS);
    }

    /// What a removal that is still wanted, and has room for its pods, must wait for.
    fn reason_to_wait(&self, open: &OpenRemoval<'_>, group: &GroupView<'_>) -> Option<Verdict> {
        let OpenRemoval { node, pods, record, is_quiet, .. } = *open;
        // Once the drain has begun, its own evictions leave controllers short of ready pods.
        let needs_successors = record.reason.can_wait() && record.phase == Phase::Tainted && node.is_up();
        if record.repair.is_some() && record.phase == Phase::Tainted && !self.context.has_confirmed(node) {
            Some(Verdict::Hold("a probe to confirm that it is broken"))
        } else if let Some(pod) = self.awaited_pod(node, group) {
            Some(Verdict::ReportedHold(format!("pod {pod} to finish")))
        } else if needs_successors && let Err(why) = guards::may_expect_successors(pods, self.context.cluster)
        {
            Some(Verdict::ReportedHold(format!("its pods to be replaceable: {why}")))
        } else if open.awaits_scheduler {
            Some(Verdict::ReportedHold("the scheduler to reconnect after an outage of the API server".into()))
        } else if !group.is_fresh() {
            Some(Verdict::Hold("a fresh read of its group"))
        } else {
            (!is_quiet).then_some(Verdict::Hold("bindings in flight"))
        }
    }

    /// Calls off a removal that has been on hold for longer than a drain may take.
    fn limit_wait(&mut self, verdict: Verdict, open: &OpenRemoval<'_>, rules: &EvictionRules) -> Verdict {
        let what = match &verdict {
            _ if open.is_interrupted => return verdict,
            Verdict::Hold(what) if open.is_quiet => *what,
            Verdict::ReportedHold(what) if open.is_quiet => what.as_str(),
            _ => return verdict,
        };
        let (timeout, clock) = (rules.drain.timeout, &self.context.clock);
        let since = self.memory.held.keep_running(open.node.name.clone(), clock.now);
        if clock.has_passed(since + timeout.get()) {
            Verdict::CallOff(format!("it waited {timeout} for {what}"))
        } else {
            verdict
        }
    }

    /// Whether the removal waits for this pod to finish. It waits with the node tainted, before it evicts any pod.
    fn is_awaited(&self, pod: &Pod, record: &RemovalRecord, group: &GroupView<'_>) -> bool {
        (record.reason == RemovalReason::Underutilized || record.reason.is_rotation())
            && record.phase == Phase::Tainted
            && EvictionRules::of(group).must_finish(
                pod,
                record.reason,
                self.context.cluster,
                self.context.now(),
            )
    }

    /// A pod that the node's removal waits for. In an atomic group the pod may be on any node, because those nodes are
    /// removed together or not at all.
    fn awaited_pod(&self, node: &Node, group: &GroupView<'_>) -> Option<&Arc<Pod>> {
        let others = group.nodes().take_while(|_| group.is_atomic()).map(|(other, _)| &**other);
        [node].into_iter().chain(others).find_map(|node| {
            let record = node.removal_record.as_deref()?;
            self.context.cluster.pods_on(&node.name).iter().find(|pod| self.is_awaited(pod, record, group))
        })
    }

    /// A pod that has become its workload's last before the drain began. Later, the drain itself makes pods the last.
    fn last_replica(
        &self,
        &OpenRemoval { pods, record, .. }: &OpenRemoval<'_>,
        rules: &EvictionRules,
    ) -> Option<StayReason> {
        pods.iter().take_while(|_| record.phase == Phase::Tainted).find_map(|pod| {
            Some(StayReason::Blocked(
                pod.clone(),
                rules.last_replica(pod, record.reason, self.context.cluster)?,
            ))
        })
    }

    /// Why the removal must be called off, given the present state. `spare` is how far the group is above its minimum
    /// size.
    fn objection(&self, open: &OpenRemoval<'_>, group: &GroupView<'_>, spare: &mut u32) -> Option<String> {
        let OpenRemoval { node, pods, record, machine, .. } = *open;
        let is_recorded =
            |machine: &&Machine<'_>| machine.instance.is_some_and(|it| it.id == record.instance);
        let Some(machine) = machine.filter(is_recorded) else {
            return Some(format!("it is no longer the node of instance {}", record.instance));
        };
        let rules = EvictionRules::of(group);
        let objection =
            |pod: &Arc<Pod>| rules.objection(pod, record.reason, self.context.cluster, self.context.now());
        let is_repair = record.repair.is_some();
        let is_scale_down = !(is_repair || record.reason.is_rotation() || group.ledger.incomplete);
        let has_recovered =
            record.reason == RemovalReason::Unhealthy && is_scale_down && group.is_usable(node);
        // A swap waits for a node to boot, and a drain may wait for a Job. A budget's window may open meanwhile.
        let is_frozen = record.reason.can_wait()
            && record.phase == Phase::Tainted
            && self.budgets.forbids(group.policy_name(), record.reason);
        if is_frozen {
            let what = if record.reason == RemovalReason::Replaced { "swap" } else { "such removal" };
            Some(format!("a budget now allows no {what}"))
        } else if let Some(why) = group.shrink_blocker() {
            Some(why.into())
        } else if let Some(why) = rotation::objection(node, record.reason, group, self.context.now()) {
            Some(why)
        } else if is_repair && node.replace_diagnosis().is_none() {
            Some("its HealthProbePolicy no longer asks for it to be replaced".into())
        } else if let Some(stay) =
            if is_scale_down { guards::scale_down_stay } else { guards::protection }(node, machine, group)
        {
            Some(stay.to_string())
        } else if let Some(other) = staying(group).filter(|_| is_scale_down) {
            Some(StayReason::NotWhole(other.node.map(|node| node.name.clone())).to_string())
        } else if let Some(why) =
            pods.iter().filter(|pod| !self.is_awaited(pod, record, group)).find_map(objection)
        {
            Some(why)
        } else if let Some(stay) = self.last_replica(open, &rules) {
            Some(stay.to_string())
        } else if let Some(pod) = self
            .unbound
            .get(self.context.inputs, self.waiting)
            .on_its_way_to(node)
            .filter(|_| record.reason.can_wait())
        {
            Some(StayReason::PodOnItsWay(pod.clone()).to_string())
        } else if let Some(stay) = guards::cluster_stay(group, self.context) {
            Some(stay.to_string())
        } else if has_recovered {
            Some("it has recovered".into())
        } else if !machine.counts_toward_size() || record.keeps_size() {
            None
        } else if *spare == 0 {
            // A rotation orders the node that it needs for the minimum before it drains.
            let may_order = record.reason.is_rotation() && record.phase == Phase::Tainted;
            (!may_order).then(|| StayReason::MinSize(group.min_size).to_string())
        } else {
            *spare -= 1;
            None
        }
    }
}
