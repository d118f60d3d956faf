//! What a pass reports in the status of each policy.

use std::collections::BTreeMap;

use super::round_price;
use crate::{
    api::{AutoscalingPolicy, HeadroomStatus, MachineCounts, Mode, Pause, PlannedRemoval, ReasonToStay},
    planner::{
        Plan, PolicyConcerns,
        context::PassContext,
        draft::{Draft, PolicyLimits},
        groups::{GroupView, Groups},
        headroom::Headroom,
        scale_down::Decisions,
        scale_up::WaitingPods,
        stage::PassStage,
    },
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PolicyReport {
    /// The policy's generation that the pass used.
    pub generation: Option<i64>,
    pub pause: Option<Pause>,
    pub concerns: PolicyConcerns,
    pub groups: usize,
    pub nodes: MachineCounts,
    pub pending_pods: u32,
    pub unplaced_pods: u32,
    /// The reason that costs the most comes first.
    pub reasons_to_stay: Vec<ReasonToStay>,
    pub hourly_cost: f64,
    pub hourly_savings: f64,
    pub unrequested_hourly_cost: f64,
    pub headroom: Vec<HeadroomStatus>,
    pub limit_reached: Option<String>,
    /// The number of unready nodes and of all nodes in the cluster, while too many are unready.
    pub unhealthy: Option<(u32, u32)>,
    pub would_add: BTreeMap<String, u32>,
    pub would_remove: Vec<PlannedRemoval>,
    /// `None` unless the policy has a group in DryRun.
    pub would_leave_unplaced: Option<u32>,
}

pub(in crate::planner) fn policies(
    context: &PassContext<'_>,
    draft: &Draft<'_>,
    waiting: &WaitingPods,
    decisions: &Decisions,
    headroom: &Headroom<'_>,
    plan: &Plan,
) -> BTreeMap<String, PolicyReport> {
    let PassContext { inputs, groups, health, .. } = context;
    let report = |name: &str, policy: &AutoscalingPolicy| {
        let own = || groups.of_policy(policy);
        let unrequested =
            plan.costs.iter().filter(|it| it.policy == name).map(|it| it.unrequested_hourly_cost);
        let growing =
            groups.of_policy_in(policy, PassStage::DryRun).filter(|group| !draft.additions(group).is_empty());
        let shrinking = decisions
            .removals
            .iter()
            .filter(|(group, _)| groups[*group].policy_name() == name && groups[*group].mode == Mode::DryRun);
        PolicyReport {
            generation: policy.metadata.generation,
            pause: policy.pause(),
            concerns: PolicyConcerns::of(policy, context, decisions),
            groups: own().count(),
            nodes: own().map(|group| group.machines.counts()).sum(),
            pending_pods: plan.pending_pods,
            unplaced_pods: plan.unplaced_pods,
            would_leave_unplaced: groups
                .of_policy_in(policy, PassStage::DryRun)
                .next()
                .map(|_| waiting.unplaced_pods()),
            reasons_to_stay: reasons_to_stay(name, groups, decisions),
            unrequested_hourly_cost: two_digits(unrequested.sum()),
            hourly_cost: hourly_cost(own()),
            hourly_savings: round_price(decisions.savings(policy, context, draft)),
            headroom: headroom.status(name),
            limit_reached: draft.limits(name).and_then(PolicyLimits::reached).map(str::to_owned),
            unhealthy: health.is_poor().then_some((health.unready, health.nodes)),
            would_add: growing
                .map(|group| (group.cloud.id.name.clone(), draft.additions(group).len() as u32))
                .collect(),
            would_remove: shrinking
                .map(|(_, it)| PlannedRemoval {
                    node: it.node.name.to_string(),
                    reason: it.removal_record.reason,
                })
                .collect(),
        }
    };
    inputs.policies.iter().map(|(name, policy)| (name.clone(), report(name, policy))).collect()
}

pub(in crate::planner) fn hourly_cost<'p>(groups: impl Iterator<Item = &'p GroupView<'p>>) -> f64 {
    round_price(groups.map(GroupView::hourly_cost).sum())
}

/// Rounds to two significant digits, so that the status is not written each time that a pod comes or goes.
fn two_digits(amount: f64) -> f64 {
    format!("{amount:.1e}").parse().unwrap_or(amount) + 0.0
}

/// Why the policy's nodes stay, starting with the reason that costs the most.
fn reasons_to_stay(policy: &str, groups: &Groups<'_>, decisions: &Decisions) -> Vec<ReasonToStay> {
    let mut by_reason = BTreeMap::new();
    for (group, node, stay) in
        decisions.stays.iter().filter(|(group, ..)| groups[*group].policy_name() == policy)
    {
        let (nodes, cost, example) = by_reason.entry(stay.reason()).or_insert((0, 0.0, &node.name));
        (*nodes, *cost, *example) =
            (*nodes + 1, *cost + groups[*group].price_of(node), (*example).min(&node.name));
    }
    let mut reasons =
        Vec::from_iter(by_reason.into_iter().map(|(reason, (nodes, cost, example))| ReasonToStay {
            reason: reason.into(),
            nodes,
            hourly_cost: round_price(cost),
            example: example.to_string(),
        }));
    reasons.sort_by(|a, b| b.hourly_cost.total_cmp(&a.hourly_cost));
    reasons
}
