//! How each probe stands on one node.

use super::{Assignment, Key, Regimen, Test};
use crate::{
    api::{AgentReport, Phase, ProbeState, Reading, RetryPolicy, Time, names},
    model::{Node, Taint, Vitals},
};

/// An agent's words are passed on to conditions and statuses.
const MAX_MESSAGE_BYTES: usize = 200;

/// What the operator's own probes have found.
pub trait Readings {
    fn reading(&self, key: &Key) -> Option<Reading>;
}

pub struct Chart<'a> {
    pub(super) regimen: &'a Regimen,
    pub(super) node: &'a Node,
    pub(super) vitals: &'a Vitals,
    pub(super) entries: Vec<Entry<'a>>,
    /// It is being removed, so it is not probed and its conditions freeze.
    pub(super) is_muted: bool,
    pub(super) now: Time,
}

pub(super) struct Entry<'a> {
    pub test: Test<'a>,
    /// What the probe has found, or else what the node's condition remembers.
    pub reading: Option<Reading>,
    /// Since when a running prober has found that.
    pub seen: Option<Time>,
    /// It has not passed, and the node is within its startup grace.
    pub is_excused: bool,
}

impl Entry<'_> {
    pub fn state(&self) -> Option<ProbeState> {
        Some(self.reading.as_ref()?.state)
    }

    /// The reading, unless it is only remembered.
    pub fn finding(&self) -> Option<&Reading> {
        self.reading.as_ref().filter(|_| self.seen.is_some())
    }
}

/// Whether anyone has said on the Node that its machine is going.
fn is_going(node: &Node) -> bool {
    const TAINT_PREFIXES: [&str; 4] = [
        names::DISRUPTED_TAINT,
        names::TO_BE_DELETED_TAINT,
        names::TERMINATION_HANDLER_PREFIX,
        names::IMPENDING_TERMINATION_TAINT,
    ];
    // A mere recommendation to rebalance may stand for days.
    let announces_end = |taint: &Taint| {
        TAINT_PREFIXES.iter().any(|it| taint.key.starts_with(it))
            && !taint.key.ends_with("rebalance-recommendation")
    };
    // Until its drain begins, a broken node may yet recover and stay.
    let is_reprievable =
        node.retirement.as_ref().is_some_and(|it| it.repair.is_some() && it.phase == Phase::Tainted);
    node.deleting || node.taints.iter().any(announces_end) || (node.is_leaving() && !is_reprievable)
}

impl Regimen {
    /// `is_ending` says that the node's provider is ending its machine.
    pub fn chart<'a>(
        &'a self,
        node: &'a Node,
        vitals: &'a Vitals,
        is_ending: bool,
        readings: &impl Readings,
        now: Time,
    ) -> Chart<'a> {
        let is_muted = is_ending || is_going(node);
        let mut chart = Chart { regimen: self, node, vitals, entries: Vec::new(), is_muted, now };
        let tests: Vec<_> = self.tests_for(node).collect();
        chart.entries = tests.iter().map(|test| chart.entry(*test, &tests, readings)).collect();
        chart
    }
}

impl<'a> Chart<'a> {
    pub(super) fn agent(&self) -> Option<&'a AgentReport> {
        self.vitals.agent.as_ref().filter(|report| self.now < report.until)
    }

    pub(super) fn end_of_grace(&self, test: Test<'_>) -> Time {
        self.node.created + test.probe.startup_grace.get()
    }

    pub(super) fn assignments(&self) -> impl Iterator<Item = (Key, Assignment)> {
        let entries = self.entries.iter().filter(|_| !self.is_muted);
        entries.filter_map(|entry| entry.test.for_operator(self.node, self.vitals, self.agent().is_some()))
    }

    /// For a failed write to the node: that of the most impatient policy.
    pub fn retry(&self) -> RetryPolicy {
        let policies = self.entries.iter().map(|entry| entry.test.policy.resource.spec.retry);
        policies.min_by_key(|retry| retry.max_delay).unwrap_or_default()
    }

    fn entry(&self, test: Test<'a>, all: &[Test<'_>], readings: &impl Readings) -> Entry<'a> {
        let found = match self.agent().filter(|_| test.probe.is_for_agent()) {
            _ if self.is_muted => None,
            Some(report) => report.readings.get(test.id.as_str()).cloned(),
            None => readings.reading(&test.key(self.node)),
        };
        let (seen, remembered) = (found.as_ref().map(|it| it.since), self.remembered(test));
        let earlier =
            found.as_ref().and_then(|found| self.earlier_start(test, all, found, remembered.as_ref()));
        let mut reading = found.or(remembered);
        let grace = self.end_of_grace(test);
        if let Some(Reading { state, since, message }) = &mut reading {
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
            *since = earlier.map_or(*since, |earlier| earlier.min(*since));
            *since = if *state == ProbeState::Passing { *since } else { grace.max(*since) };
        }
        let is_excused =
            self.now < grace && reading.as_ref().is_none_or(|it| it.state != ProbeState::Passing);
        Entry {
            test,
            reading: reading.filter(|_| !is_excused),
            seen: seen.filter(|_| !is_excused),
            is_excused,
        }
    }

    fn remembered(&self, test: Test<'_>) -> Option<Reading> {
        let condition = self.vitals.condition(test.probe.condition()?)?;
        let (finding, state) = (condition.finding.as_ref()?, condition.status.into());
        // A shared condition that is False speaks for all of its probes.
        (state == ProbeState::Passing || test.is(&finding.policy, &finding.probe)).then(|| Reading {
            state,
            since: condition.since.unwrap_or(self.now),
            message: finding.detail.clone(),
        })
    }

    /// Since when the Node shows what a prober has found, which may be from before that prober started.
    fn earlier_start(
        &self,
        test: Test<'_>,
        all: &[Test<'_>],
        found: &Reading,
        remembered: Option<&Reading>,
    ) -> Option<Time> {
        if let Some(wanted) = &test.probe.node_condition {
            let condition = self.vitals.condition(&wanted.r#type)?;
            return condition.since.filter(|_| {
                found.state == ProbeState::Failing && wanted.statuses.contains(&condition.status)
            });
        }
        // A shared condition may have turned for another probe.
        let is_alone =
            all.iter().filter(|other| other.probe.condition() == test.probe.condition()).count() == 1;
        remembered.filter(|it| is_alone && it.state == found.state).map(|it| it.since)
    }
}
