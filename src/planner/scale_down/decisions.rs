//! What the search for removals has decided, and how that goes into the plan.

use std::{collections::BTreeSet, sync::Arc};

use rustc_hash::{FxHashMap, FxHashSet};

use super::stay::StayReason;
use crate::{
    api::{AutoscalingPolicy, Phase, PlannedSuccessors, RemovalReason, RemovalRecord, RetryPolicy, Time},
    model::{Instance, Node, Symbol},
    planner::{
        NewRemoval, Plan, SoftTaintChange,
        context::PassContext,
        draft::Draft,
        groups::{GroupIndex, GroupView},
        stage::PassStage,
    },
    simulator::HostId,
};

/// The most soft taints that one pass adds or removes. The taint is only a hint, and not worth a burst of writes.
const SOFT_TAINTS_PER_PASS: usize = 10;

/// The nodes that go and those that stay, for the groups of both stages.
#[derive(Default)]
pub(crate) struct Decisions {
    pub removals: Vec<(GroupIndex, NewRemoval)>,
    pub stays: Vec<(GroupIndex, Arc<Node>, StayReason)>,
    pub unneeded: FxHashSet<Symbol>,
    /// The swap candidates that a budget or a limit keeps from being swapped, each with the explanation.
    pub unswapped: FxHashMap<Symbol, &'static str>,
    /// The nodes whose rotation this pass starts.
    pub rotated: FxHashSet<Symbol>,
    /// Why each of the other nodes that are due for one is not rotated yet.
    pub unrotated: FxHashMap<Symbol, StayReason>,
    /// The hosts that are destinations for the pods of other nodes.
    pub(super) destinations: FxHashSet<HostId>,
}

impl Decisions {
    /// Starts a node's removal, and returns its record.
    pub(super) fn remove(
        &mut self,
        node: &Arc<Node>,
        instance: &Instance,
        group: &GroupView<'_>,
        reason: RemovalReason,
        now: Time,
    ) -> &mut RemovalRecord {
        let record = RemovalRecord {
            reason,
            phase: Phase::Tainted,
            since: now,
            provider_id: node.provider_id.clone(),
            template: group.template_name().into(),
            provider: group.cloud.id.provider,
            group: group.cloud.id.name.clone(),
            instance: instance.id.clone(),
            taints: Vec::new(),
            labels: Vec::new(),
            repair: None,
            relaunches: false,
            departure: None,
            owners: BTreeSet::new(),
            successors: PlannedSuccessors::new(),
            refused_since: None,
            detaching_since: None,
        };
        let position = self.removals.len();
        self.removals.push((group.index, NewRemoval { node: node.clone(), removal_record: record }));
        &mut self.removals[position].1.removal_record
    }

    pub(super) fn keep(&mut self, node: &Arc<Node>, group: &GroupView<'_>, stay: StayReason) {
        self.stays.push((group.index, node.clone(), stay));
    }

    /// For a node that is due for a rotation, what holds that up matters more than why it is not scaled down.
    pub(super) fn explain_unrotated(&mut self) {
        for (_, node, stay) in self.stays.iter_mut().take_while(|_| !self.unrotated.is_empty()) {
            self.unrotated.get(&node.name).into_iter().for_each(|reason| stay.clone_from(reason));
        }
    }

    /// The hourly price of the policy's nodes that are unneeded or leaving to save money, minus that of their
    /// replacements.
    pub(crate) fn savings(
        &self,
        policy: &AutoscalingPolicy,
        context: &PassContext<'_>,
        draft: &Draft<'_>,
    ) -> f64 {
        let of_group = |group: &GroupView<'_>| {
            let is_going = |node: &Node| {
                self.unneeded.contains(&node.name)
                    || context.inputs.removal_reason(node).is_some_and(RemovalReason::saves)
            };
            let going = group.nodes().filter(|(node, it)| it.counts_toward_size() && is_going(node));
            let replacements = draft.additions(group).replacements + group.replacements_on_order();
            going.map(|(node, _)| group.price_of(node)).sum::<f64>()
                - f64::from(replacements) * group.expected.price
        };
        context.groups.of_policy(policy).map(of_group).sum::<f64>().max(0.0)
    }

    /// Adds the decisions for Active groups to the plan. Decisions for DryRun groups are only reported.
    pub(crate) fn write_to(self, plan: &mut Plan, context: &PassContext<'_>) {
        let groups = &context.groups;
        let is_active = |group: GroupIndex| PassStage::Active.plans(groups[group].mode);
        let dry = self
            .removals
            .iter()
            .filter(|(group, _)| !is_active(*group))
            .map(|(_, it)| (&it.node, &StayReason::DryRun));
        let staying = self.stays.iter().map(|(_, node, stay)| (node, stay)).chain(dry);
        let broken = staying.filter(|(node, _)| node.replace_diagnosis().is_some());
        plan.repairs = broken.map(|(node, stay)| (node.name.clone(), stay.clone())).collect();
        let ending = groups.iter().flat_map(GroupView::nodes).filter(|(_, it)| !it.counts_toward_size());
        plan.ending = ending.map(|(node, _)| node.name.clone()).collect();
        plan.removals =
            self.removals.into_iter().filter(|(group, _)| is_active(*group)).map(|(_, it)| it).collect();
        plan.stays = self
            .stays
            .into_iter()
            .filter(|(group, ..)| is_active(*group))
            .map(|(_, node, stay)| (node, stay))
            .collect();
        plan.stays.extend(unmanaged_requests(context).map(|node| (node.clone(), StayReason::Unmanaged)));

        plan.soft_taints = soft_taint_changes(plan, &self.unneeded, context);
    }
}

/// The nodes whose removal a user has asked for, and that no Active group has.
fn unmanaged_requests<'p>(context: &'p PassContext<'_>) -> impl Iterator<Item = &'p Arc<Node>> {
    let requested = context.cluster.nodes().map(|(node, _)| node).filter(|node| node.retire_reason.is_some());
    let managed = || context.groups.planned_in(PassStage::Active).flat_map(GroupView::nodes);
    requested.filter(move |node| {
        !node.is_leaving()
            && context.inputs.unread().next().is_none()
            && managed().all(|(it, _)| it.name != node.name)
    })
}

/// Gives the soft taint to the unneeded nodes that stay for now, and takes it off all others.
fn soft_taint_changes(
    plan: &Plan,
    unneeded: &FxHashSet<Symbol>,
    context: &PassContext<'_>,
) -> Vec<SoftTaintChange> {
    let PassContext { inputs, clock, .. } = context;
    let waiting = plan.stays.iter().map(|(node, _)| &node.name).filter(|name| unneeded.contains(*name));
    let waiting: FxHashSet<_> = waiting.collect();
    let going: FxHashSet<_> = plan.removals.iter().map(|removal| &removal.node.name).collect();
    let nodes = inputs.cluster.nodes().map(|(node, _)| node);
    let settled = nodes.filter(|node| !going.contains(&node.name) && !inputs.begun.contains_key(&node.name));
    let wrong = settled.filter(|node| node.has_soft_taint != waiting.contains(&node.name));
    let failures = &inputs.write_failures;
    wrong
        .filter(|node| {
            failures.get(&node.name).is_none_or(|it| clock.has_passed(it.retry_at(&RetryPolicy::default())))
        })
        .take(SOFT_TAINTS_PER_PASS)
        .map(|node| SoftTaintChange { node: node.clone(), unneeded: !node.has_soft_taint })
        .collect()
}
