//! Turns the attempts at one probe into a reading, by its failure and success thresholds.

use crate::{
    api::{ProbeState, Reading, Time},
    planner::health::{Assignment, Sample},
};

/// There is no reading at first, so a restart changes no condition.
#[derive(Default)]
pub struct Thresholds {
    reading: Option<Reading>,
    /// The last attempt's state, and how many attempts in a row had it.
    streak: Option<(ProbeState, u32)>,
    /// How many attempts in a row did not pass.
    without_pass: u32,
    /// How many attempts in a row did not fail.
    without_failure: u32,
}

impl Thresholds {
    pub fn reading(&self) -> Option<&Reading> {
        self.reading.as_ref()
    }

    /// Returns whether the reading changed.
    pub fn count(&mut self, Sample { state, message }: Sample, rules: &Assignment, now: Time) -> bool {
        let length = self.streak.filter(|(last, _)| *last == state).map_or(0, |(_, it)| it).saturating_add(1);
        self.streak = Some((state, length));
        self.without_pass =
            if state == ProbeState::Passing { 0 } else { self.without_pass.saturating_add(1) };
        self.without_failure =
            if state == ProbeState::Failing { 0 } else { self.without_failure.saturating_add(1) };
        let old = self.reading.as_ref().map(|reading| reading.state);
        let threshold =
            if state == ProbeState::Passing { rules.success_threshold } else { rules.failure_threshold };
        let new = match old {
            _ if length >= threshold => state,
            // Alternating failures and timeouts prove nothing, but are no pass either.
            None | Some(ProbeState::Passing) if self.without_pass >= rules.failure_threshold => {
                ProbeState::Unknown
            }
            // Alternating passes and timeouts do not keep a failure alive.
            Some(ProbeState::Failing)
                if state == ProbeState::Unknown && self.without_failure >= rules.failure_threshold =>
            {
                state
            }
            _ => return false,
        };
        let is_new = old != Some(new);
        if is_new {
            self.reading = Some(Reading { state: new, since: now, message, reason: None });
        }
        is_new
    }
}
