//! The reasons for a node to stay that do not depend on its pods. Each kind of removal checks those that apply to it.
//!
//! | Function | Stops | Calls off a removal under way |
//! |---|---|---|
//! | `protection` | Scale-down, swaps, rotations and repairs of one node | Yes |
//! | `cluster_stay` | The same, for a whole group | Yes |
//! | `scale_down_stay` | Scale-down and swaps of one node | Yes |
//! | `may_shrink`, `may_move_pods`, `may_try_again`, `may_write` | Only the start of a removal | No |
//! | `may_expect_successors` | The start of a removal that can wait, and the start of its drain | After the drain's timeout |

use std::sync::Arc;

use super::{stay::StayReason, successor_delay::successor_delay};
use crate::{
    model::{AutoscalerEvidence, Cluster, Node, OtherRollout, Pod},
    planner::{
        clock::Clock,
        context::PassContext,
        draft::Draft,
        groups::{GroupView, Machine},
        memory::ScaleDownMemory,
    },
};

/// Why scale-down must keep the node, whatever runs on it.
/// This also holds for an unready node, but not for a repair or for the rollback of an atomic group.
pub(crate) fn scale_down_stay(
    node: &Node,
    machine: &Machine<'_>,
    group: &GroupView<'_>,
) -> Option<StayReason> {
    if group.settings.scale_down.enabled {
        protection(node, machine, group)
    } else {
        Some(StayReason::Disabled)
    }
}

/// Why the node must be kept even if it is broken.
pub(crate) fn protection(node: &Node, machine: &Machine<'_>, group: &GroupView<'_>) -> Option<StayReason> {
    if let Some(annotation) = node.kept_by {
        Some(StayReason::Annotated(annotation))
    } else if machine.has_duplicate_node {
        Some(StayReason::DuplicateProviderId)
    } else {
        machine
            .instance?
            .protected
            .then(|| group.cloud.shrink_blocker.clone().map_or(StayReason::Protected, StayReason::GroupBusy))
    }
}

/// Why no node of the group may be removed for any reason, whatever the state of the node itself.
pub(crate) fn cluster_stay(group: &GroupView<'_>, context: &PassContext<'_>) -> Option<StayReason> {
    match context.inputs.evidence_for(group.policy) {
        _ if group.policy.pause().is_some() => Some(StayReason::Paused),
        Some(AutoscalerEvidence::Suspected(place)) => Some(StayReason::OtherAutoscaler(place)),
        _ => context.health.is_poor().then_some(StayReason::ClusterUnhealthy),
    }
}

/// Fails if the last write to the node failed and the retry is not due yet. Such a node must not use up a budget
/// meanwhile.
pub(crate) fn may_write(
    node: &Node,
    group: &GroupView<'_>,
    context: &PassContext<'_>,
) -> Result<(), StayReason> {
    match context.inputs.write_failures.get(&node.name) {
        Some(failure) if !context.clock.has_passed(failure.retry_at(&group.policy.spec.retry)) => {
            Err(StayReason::NotWritten(failure.message.clone()))
        }
        _ => Ok(()),
    }
}

/// Fails with the reason if the group may not lose a node to save money at present.
pub(crate) fn may_shrink(
    group: &GroupView<'_>,
    context: &PassContext<'_>,
    draft: &Draft<'_>,
) -> Result<(), StayReason> {
    let grown = group.ledger.last_scale_up.filter(|_| !group.ledger.incomplete);
    let cooldown = grown.map(|grown| grown + group.settings.scale_down.delay_after_scale_up.get());
    Err(if let Some(until) = cooldown.filter(|until| !context.clock.has_passed(*until)) {
        StayReason::Cooldown { until }
    } else if let Some(why) = group.shrink_blocker() {
        StayReason::GroupBusy(why.into())
    } else if let Some(OtherRollout::Running(why)) = &group.cloud.other_rollout {
        StayReason::OtherRollout(why.clone())
    } else if group.cloud.must_fill_first() {
        StayReason::GroupBusy("its group has yet to launch all the machines that it is asked for".into())
    } else if let Some(stay) = cluster_stay(group, context) {
        stay
    } else if !group.is_fresh() {
        StayReason::Stale
    } else if !draft.additions(group).is_empty() {
        StayReason::GroupBusy("its group is about to grow".into())
    } else {
        return Ok(());
    })
}

/// Fails if moving the node's pods would probably cause flapping: the node came from an unplanned scale-up, or its
/// removal was lately called off for lack of room.
pub(crate) fn may_move_pods(
    node: &Node,
    group: &GroupView<'_>,
    clock: &Clock,
    memory: &ScaleDownMemory,
) -> Result<(), StayReason> {
    match group.unplanned_until(node) {
        Some(until) if !clock.has_passed(until) => Err(StayReason::UnplannedScaleUp { until }),
        _ => may_try_again(node, clock, memory),
    }
}

/// Fails while the controller of one of the pods would not create that pod's successor at once.
pub(crate) fn may_expect_successors(pods: &[Arc<Pod>], cluster: &Cluster) -> Result<(), StayReason> {
    let workload = pods.iter().filter(|pod| pod.is_workload() && !cluster.ignores_missing_pods);
    let delayed = workload.filter_map(|pod| Some((pod, successor_delay(pod, cluster)?)));
    delayed
        .min_by_key(|(pod, _)| &pod.uid)
        .map_or(Ok(()), |(pod, why)| Err(StayReason::Blocked(pod.clone(), why)))
}

/// Fails while the node rests after a removal that was called off for want of room or of a successor.
pub(crate) fn may_try_again(node: &Node, clock: &Clock, memory: &ScaleDownMemory) -> Result<(), StayReason> {
    let rests = [&memory.paused, &memory.failed_surges].map(|rests| rests.expiry(&node.name, clock.now));
    match rests.into_iter().flatten().max() {
        Some(until) if !clock.has_passed(until) => Err(StayReason::CalledOffLately { until }),
        _ => Ok(()),
    }
}
