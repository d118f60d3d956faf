//! Every reason for each node to stay. The search stops at a node's first, and a user who removes that one needs to know
//! the next. Only previews ask for this, after the search, and nothing here decides anything.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    blocker::Blocker, budget::Load, candidate::GroupNode, eviction::EvictionRules, guards,
    relocation::Relocation, search::Search, stay::StayReason, surplus::Surplus,
};
use crate::{
    api::{RemovalReason, Strategy, Time},
    model::{Cluster, Handling, Interned, Node, Pod},
    planner::{
        groups::{GroupView, Machine, MachineState},
        scale_up::{Explainer, Need, PlacementRequest, SearchOptions, needs_room},
    },
};

/// It only matters whether the pods can be placed, and not how cheaply.
const ANY_PLACEMENT: SearchOptions =
    SearchOptions { strategy: Some(Strategy::Cheapest), tries_failed_groups_last: false, step_divisor: 1000 };

impl Search<'_, '_> {
    /// Each node that stays, with at least one reason. The first is the one to act on first.
    pub(in crate::planner) fn all_reasons(mut self) -> Vec<(Arc<Node>, Vec<StayReason>)> {
        let (context, stays) = (self.context, self.decisions.stays.clone());
        let nodes = context.groups.iter().flat_map(GroupView::nodes);
        let machines: FxHashMap<_, _> = nodes.map(|(node, machine)| (&node.name, machine)).collect();
        let hosts: Vec<_> =
            stays.iter().filter_map(|(_, node, _)| self.draft.simulation.host_of(&node.name)).collect();
        let mut relocation = Relocation::new(&self.draft.simulation, &hosts, &FxHashSet::default());
        let explain = |(group, node, first): (_, Arc<Node>, StayReason)| {
            let mut reasons = vec![first];
            if let Some(machine) = machines.get(&node.name)
                && let Some(member) = GroupNode::of(machine, &context.groups[group], self.draft)
            {
                for reason in self.further_reasons(&member, machine, &mut relocation) {
                    let is_known = |known: &StayReason| {
                        *known == reason
                            || matches!((known, &reason), (StayReason::NoRoom(_), StayReason::NoRoom(_)))
                    };
                    if !reasons.iter().any(is_known) {
                        reasons.push(reason);
                    }
                }
                self.explain_swap(&member, &mut reasons);
            }
            (node, reasons)
        };
        stays.into_iter().map(explain).collect()
    }

    fn further_reasons(
        &mut self,
        member: &GroupNode<'_>,
        machine: &Machine<'_>,
        relocation: &mut Relocation,
    ) -> Vec<StayReason> {
        let (GroupNode { group, node, pods, host, .. }, context) = (member, self.context);
        let reason = match Load::of(*pods) {
            _ if node.retire_reason.is_some() || node.is_leaving() || node.diagnosis.is_some() => {
                let mut reasons = self.pod_blockers(member, RemovalReason::Requested);
                let is_retired = node.retire_reason.is_some() && node.is_up();
                reasons.extend(
                    guards::may_expect_successors(pods, context.cluster).err().filter(|_| is_retired),
                );
                return reasons;
            }
            _ if machine.state == MachineState::Unready => RemovalReason::Unhealthy,
            Load::Empty => RemovalReason::Empty,
            Load::Occupied => RemovalReason::Underutilized,
        };
        let moves_pods = reason == RemovalReason::Underutilized;
        let of_node = [
            (!group.settings.scale_down.enabled).then_some(StayReason::Disabled),
            node.kept_by.map(StayReason::Annotated),
            guards::protection(&Node { kept_by: None, ..Node::clone(node) }, machine, group),
            member.utilization_stay(),
            Surplus::of(group).without(reason).is_none().then_some(StayReason::MinSize(group.min_size)),
            self.draft.is_booked(*host).then_some(StayReason::Booked),
            guards::may_move_pods(node, group, &context.clock, self.memory).err().filter(|_| moves_pods),
            guards::may_expect_successors(member.pods, context.cluster).err().filter(|_| moves_pods),
        ];
        let of_group = [
            guards::cluster_stay(group, context),
            guards::may_shrink(group, context, self.draft).err(),
            self.budgets.forbids(group.policy_name(), reason).then_some(StayReason::ZeroBudget),
        ];
        let mut reasons: Vec<_> = of_node.into_iter().flatten().collect();
        reasons.extend(self.pod_blockers(member, reason));
        // The nodes that a destination's own pods would fit on may be the very ones that are to be emptied onto it.
        if self.draft.simulation.host(*host).is_open() && !self.decisions.destinations.contains(host) {
            let pods = self.pods_to_move(member);
            reasons.extend(relocation.try_vacating(*host, pods, &mut self.draft.simulation).err());
        }
        reasons.extend(of_group.into_iter().flatten());
        reasons
    }

    fn pod_blockers(&mut self, member: &GroupNode<'_>, reason: RemovalReason) -> Vec<StayReason> {
        let (rules, cluster, now) =
            (EvictionRules::of(member.group), self.context.cluster, self.context.now());
        let mut pods: Vec<_> = member.pods.iter().collect();
        pods.sort_by_key(|pod| (&pod.identity.namespace, &pod.name));
        let mut reasons = Vec::new();
        for pod in pods {
            let mut blockers = own_blockers(pod, rules, reason, cluster, now);
            blockers.extend(rules.last_replica(pod, reason, cluster));
            if !rules.must_finish(pod, reason, cluster, now) {
                blockers.extend(self.budgets.pods.standing_blocker(pod, &rules));
            }
            reasons.extend(blockers.into_iter().map(|blocker| StayReason::Blocked(pod.clone(), blocker)));
        }
        reasons
    }

    fn pods_to_move(&self, member: &GroupNode<'_>) -> Vec<Arc<Pod>> {
        let moving = member.pods.iter().filter(|pod| needs_room(pod, member.group.expendable_below()));
        let placeholders =
            self.draft.simulation.host(member.host).placed().iter().filter(|pod| pod.is_placeholder());
        moving.chain(placeholders).map(|pod| self.context.cluster.successor(pod)).collect()
    }

    /// A swap takes a node that stays for its utilization or for lack of room. So for a node that the settings would
    /// swap, what stops the swap comes before those two.
    fn explain_swap(&mut self, member: &GroupNode<'_>, reasons: &mut Vec<StayReason>) {
        let is_needed =
            |stay: &StayReason| matches!(stay, StayReason::NoRoom(_) | StayReason::Utilized { .. });
        let (group, settings) = (member.group, member.group.settings.scale_down);
        if !is_needed(&reasons[0]) || group.is_atomic() {
            return;
        }
        let own = self.context.groups.of_policy_in(group.policy, self.stage);
        let preferred: Vec<_> =
            own.filter(|it| settings.return_to_preferred && it.priority() > group.priority()).collect();
        let why = if !preferred.is_empty() {
            reasons.extend(self.preferred_room(member, &preferred).err());
            reasons.sort_by_key(is_needed);
            "it has yet to get its turn to return to a group of higher priority"
        } else if !settings.replace_with_cheaper || member.utilization_stay().is_some() {
            return;
        } else if !member.may_get_cheaper() {
            "its group's price is only an estimate, so it is not swapped"
        } else if self.memory.examined.contains(&member.node.name, self.context.now()) {
            "no cheaper nodes were found for its pods"
        } else {
            "it has yet to get its turn to be swapped"
        };
        if reasons.iter().all(is_needed) {
            let why = self.decisions.unswapped.get(&member.node.name).unwrap_or(&why);
            reasons[0] = StayReason::Unswapped(reasons[0].clone().into(), why);
        }
    }

    /// Fails with a pod that has no room on the nodes of these groups, nor on new ones.
    fn preferred_room(
        &mut self,
        member: &GroupNode<'_>,
        preferred: &[&GroupView<'_>],
    ) -> Result<(), StayReason> {
        let (context, pods, savepoint) = (self.context, self.pods_to_move(member), self.draft.save());
        self.draft.simulation.drain(member.host);
        let hosts = self.draft.usable_hosts(|_, group| preferred.iter().any(|it| Some(it.index) == group));
        let request = PlacementRequest {
            need: Need::Optional,
            pods: &pods,
            hosts: &hosts,
            candidate_groups: preferred,
            options: ANY_PLACEMENT,
        };
        let stay = request.place(context, self.draft).first_unplaced().map(|pod| {
            let why = Explainer { context, draft: self.draft }.why_no_node(pod, preferred.iter().copied());
            StayReason::NoPreferredRoom(pod.clone(), why.to_string())
        });
        self.draft.restore(savepoint);
        stay.map_or(Ok(()), Err)
    }
}

/// The rules give one blocker for a pod, so each is taken away in turn to show the next.
fn own_blockers(
    pod: &Pod,
    mut rules: EvictionRules,
    reason: RemovalReason,
    cluster: &Cluster,
    now: Time,
) -> Vec<Blocker> {
    let (mut blockers, mut lifted) = (Vec::new(), None::<Pod>);
    while let Some(blocker) = rules.blocker(lifted.as_ref().unwrap_or(pod), reason, cluster, now) {
        if blockers.contains(&blocker) {
            break;
        }
        let mut handling = Handling::clone(&lifted.as_ref().unwrap_or(pod).handling);
        let block_on = &mut rules.drain.block_on;
        match blocker {
            Blocker::DoNotDisrupt { .. } => handling.do_not_disrupt = None,
            Blocker::NotSafeToEvict | Blocker::RunsToCompletion => handling.safe_to_evict = None,
            Blocker::CustomController => block_on.custom_controllers = false,
            Blocker::SystemPod { .. } => block_on.system_pods = false,
            Blocker::LocalStorage(_) => block_on.local_storage = false,
            Blocker::Job | Blocker::Gang => block_on.jobs = false,
            _ => {}
        }
        lifted = Some(Pod { handling: Interned::new(handling), ..pod.clone() });
        blockers.push(blocker);
    }
    blockers
}
