use crate::{
    api::{ProbeState, Reading, Time},
    planner::health::{Assignment, Sample},
};

/// Turns attempts into a reading, by the thresholds. There is none at first, so a restart changes no condition.
#[derive(Default)]
pub struct Tally {
    reading: Option<Reading>,
    /// The last attempt's state, and how many in a row had it.
    streak: Option<(ProbeState, u32)>,
    /// How many in a row did not pass.
    misses: u32,
    /// How many in a row did not fail.
    reprieves: u32,
}

impl Tally {
    pub fn reading(&self) -> Option<&Reading> {
        self.reading.as_ref()
    }

    /// Returns whether the reading changed.
    pub fn count(&mut self, Sample { state, message }: Sample, rules: &Assignment, now: Time) -> bool {
        let length = self.streak.filter(|(last, _)| *last == state).map_or(0, |(_, it)| it).saturating_add(1);
        self.streak = Some((state, length));
        self.misses = if state == ProbeState::Passing { 0 } else { self.misses.saturating_add(1) };
        self.reprieves = if state == ProbeState::Failing { 0 } else { self.reprieves.saturating_add(1) };
        let old = self.reading.as_ref().map(|reading| reading.state);
        let threshold =
            if state == ProbeState::Passing { rules.success_threshold } else { rules.failure_threshold };
        let new = match old {
            _ if length >= threshold => state,
            // Failures and silences by turns prove nothing, but are no pass either.
            None | Some(ProbeState::Passing) if self.misses >= rules.failure_threshold => ProbeState::Unknown,
            // Nor do passes and silences keep a failure alive.
            Some(ProbeState::Failing)
                if state == ProbeState::Unknown && self.reprieves >= rules.failure_threshold =>
            {
                state
            }
            _ => return false,
        };
        let is_new = old != Some(new);
        if is_new {
            self.reading = Some(Reading { state: new, since: now, message });
        }
        is_new
    }
}
