//! How far each group's roll has come, and what holds it up.

use std::{cmp::Reverse, collections::BTreeMap};

use crate::api::{OutdatedNodes, RemovalRecord, RollStage, RollStatus};
use crate::planner::{
    Inputs, StayReason,
    groups::{GroupView, TrialState},
    scale_down::Decisions,
};

const MAX_CAUSES: usize = 5;
const MAX_NAMES: usize = 20;

/// `None` if all of the group's nodes are up to date.
pub(super) fn roll_status(
    group: &GroupView<'_>,
    decisions: &Decisions,
    inputs: &Inputs<'_>,
) -> Option<RollStatus> {
    let is_due = group.outdated.values().any(|it| it.reason.is_some());
    let (stage, waiting_for, failure) = match &group.trial {
        TrialState::Failed(why) => (RollStage::Stopped, None, Some(why.clone())),
        TrialState::Running(Some(what)) => (RollStage::Trial, Some(what.clone()), None),
        _ if group.outdated.is_empty() => return None,
        _ if !is_due => (RollStage::Off, None, None),
        TrialState::Passed => (RollStage::Rolling, None, None),
        TrialState::Running(None) | TrialState::None => (RollStage::Trial, None, None),
    };
    let is_leaving = |name: &str| inputs.cluster.node(name).is_some_and(|node| inputs.is_leaving(node));
    let leaving = group.outdated.keys().filter(|name| is_leaving(name)).count() as u32;
    Some(RollStatus {
        stage,
        up_to_date: (group.nodes().count() - group.outdated.len()) as u32,
        outdated: group.outdated.len() as u32,
        leaving,
        held_by: failure
            .or_else(|| refusal(group))
            .or_else(|| hold(group, decisions, leaving > 0 || waiting_for.is_some())),
        waiting_for,
        causes: causes(group),
    })
}

fn refusal(group: &GroupView<'_>) -> Option<String> {
    let is_refused = |record: &RemovalRecord| record.reason.is_roll() && record.refused_since.is_some();
    let (node, _) = group.nodes().find(|(node, _)| node.removal_record.as_deref().is_some_and(is_refused))?;
    Some(format!("node {} has a pod that cannot be evicted yet, as its events say", node.name))
}

/// While some nodes are leaving or on trial, it is no hold that the others wait their turn.
fn hold(group: &GroupView<'_>, decisions: &Decisions, is_moving: bool) -> Option<String> {
    let is_turn = |stay: &StayReason| {
        matches!(stay, StayReason::AwaitsTrial | StayReason::Budget | StayReason::AwaitsRoom)
    };
    let is_brief = |stay: &StayReason| matches!(stay, StayReason::AwaitsPods | StayReason::Stale);
    let is_moving = is_moving || group.outdated.keys().any(|name| decisions.rotated.contains(*name));
    let stays = group.outdated.keys().filter_map(|name| Some((name, decisions.unrotated.get(*name)?)));
    let holds = stays.filter(|(_, stay)| !(is_brief(stay) || (is_moving && is_turn(stay))));
    holds.min_by_key(|(_, stay)| is_turn(stay)).map(|(name, stay)| format!("node {name} stays: {stay}"))
}

fn causes(group: &GroupView<'_>) -> Vec<OutdatedNodes> {
    let mut by_cause = BTreeMap::<&str, Vec<_>>::new();
    group.outdated.iter().for_each(|(name, it)| by_cause.entry(&it.cause).or_default().push(name));
    let mut causes = Vec::from_iter(by_cause.into_iter().map(|(cause, names)| OutdatedNodes {
        cause: cause.into(),
        count: names.len() as u32,
        nodes: names.iter().take(MAX_NAMES).map(ToString::to_string).collect(),
    }));
    causes.sort_by_key(|cause| Reverse(cause.count));
    causes.truncate(MAX_CAUSES);
    causes
}
