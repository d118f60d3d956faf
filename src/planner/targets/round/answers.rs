//! Which answers to the marks of removals a round writes.

use std::time::Duration;

use super::{Answer, Memory, Observed, RoundError, Step};
use crate::{
    api::{DeletionPolicy, Release},
    planner::targets::{RemovalRequest, key_of, propagation_delay, releases},
};

/// How long the group's deregistration delay is assumed to stay the same.
const DELAY_LIFETIME: Duration = Duration::from_secs(60);

/// The targets of a suspended binding are still registered, so it must not say that they have drained.
fn may_answer(memory: &Memory, observed: &Observed<'_>) -> bool {
    !memory.desired.removals.is_empty() && !observed.peers.is_suspended(observed.binding)
}

/// The deregistration delay is read only while a removal waits for a target.
pub(super) fn read_delay(memory: &mut Memory, observed: &Observed<'_>) -> Option<Step> {
    let is_current = memory.delay_read_at.is_some_and(|at| observed.now < at + DELAY_LIFETIME);
    let is_needed = memory.desired.removals.iter().any(RemovalRequest::is_waiting);
    if is_current || !is_needed || !may_answer(memory, observed) {
        return None;
    }
    let arn = memory.arn()?.into();
    memory.delay_read_at = Some(observed.now);
    Some(Step::ReadDeregistrationDelay { arn })
}

/// The step that writes the answers that have changed. `error` is why the targets are not in sync.
pub(super) fn answer(
    memory: &mut Memory,
    observed: &Observed<'_>,
    error: Option<&RoundError>,
) -> Option<Step> {
    if !may_answer(memory, observed) {
        return None;
    }
    let (spec, desired) = (observed.spec(), &mut memory.desired);
    let has_never_acted = spec.deletion_policy == DeletionPolicy::Deregister && !observed.has_finalizer;
    let nothing_to_wait_for = vec![Release::Drained; desired.removals.len()];
    let states = match (error, &memory.reading) {
        (None, Some(reading)) if desired.service_problem.is_none() => {
            let lag = propagation_delay(spec, Some(&reading.group.protocol));
            releases(desired, &reading.healths, lag.get(), observed.now)
        }
        // No successor can be registered while the Service has a problem, so the remaining targets are not given up.
        (None, _) if !desired.origins.is_empty() => return None,
        (None | Some(RoundError::Stalled(..) | RoundError::GroupMissing(_)), _) => nothing_to_wait_for,
        (Some(RoundError::Failed(..) | RoundError::Suspended(..)), _) if has_never_acted => {
            nothing_to_wait_for
        }
        _ => return None,
    };
    let (key, delay) = (key_of(observed.binding), memory.deregistration_delay.filter(|_| error.is_none()));
    let answer = |(removal, state): (&RemovalRequest, Release)| {
        let acknowledgement = removal.new_answer(&key, state, delay, observed.now)?;
        Some(Answer { marked: removal.marked.clone(), acknowledgement })
    };
    let answers: Vec<_> = desired.removals.iter().zip(states).filter_map(answer).collect();
    (!answers.is_empty()).then_some(Step::Answer(answers))
}
