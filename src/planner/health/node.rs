//! The status of each probe on one node.

use std::collections::BTreeMap;

use super::{
    Assignment, ConditionChange, Halt, Key, PolicySet, assignment, conditions, diagnosis,
    policies::PolicyProbe,
};
use crate::{
    api::{
        AgentReport, Diagnosis, MAX_MESSAGE_BYTES, Phase, ProbeState, Reading, Remedy, RetryPolicy, Time,
        names,
    },
    model::{Attribution, Node, NodeStatus, Symbol, Taint},
};

/// What the operator's own probes have found.
pub trait Readings {
    fn reading(&self, key: &Key) -> Option<Reading>;
}

/// The status of every probe that applies to one node, at one moment.
pub struct NodeHealth<'a> {
    pub(super) policies: &'a PolicySet,
    pub(super) node: &'a Node,
    pub(super) node_status: &'a NodeStatus,
    pub(super) probes: Vec<ProbeStatus<'a>>,
    /// The node is being removed, so it is not probed and its conditions freeze.
    pub(super) is_muted: bool,
    pub(super) now: Time,
}

pub(super) struct ProbeStatus<'a> {
    pub source: PolicyProbe<'a>,
    /// What the probe has found, or else what the node's condition remembers.
    pub reading: Option<Reading>,
    /// Since when a running prober has reported the reading. `None` for one that is only remembered.
    pub observed_since: Option<Time>,
    /// The probe has not passed, and the node is within its startup grace.
    pub is_in_grace: bool,
    /// The reading is Unknown because no agent reports from the node.
    pub is_agent_missing: bool,
}

impl ProbeStatus<'_> {
    pub(super) fn state(&self) -> Option<ProbeState> {
        Some(self.reading.as_ref()?.state)
    }

    /// The reading, unless it is only remembered.
    pub(crate) fn current_reading(&self) -> Option<&Reading> {
        self.reading.as_ref().filter(|_| self.observed_since.is_some())
    }
}

/// Whether any program has announced on the Node that its machine is going away.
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
    let may_recover =
        node.removal_record.as_ref().is_some_and(|it| it.repair.is_some() && it.phase == Phase::Tainted);
    node.deleting || node.taints.iter().any(announces_end) || (node.is_leaving() && !may_recover)
}

impl<'a> NodeHealth<'a> {
    pub(super) fn new(
        policies: &'a PolicySet,
        node: &'a Node,
        node_status: &'a NodeStatus,
        is_ending: bool,
        readings: &impl Readings,
        now: Time,
    ) -> Self {
        let is_muted = is_ending || is_going(node);
        let mut health = Self { policies, node, node_status, probes: Vec::new(), is_muted, now };
        let sources: Vec<_> = policies.probes_for(node).collect();
        health.probes = sources.iter().map(|source| health.status(*source, &sources, readings)).collect();
        health
    }

    pub fn condition_changes(&self) -> Vec<ConditionChange> {
        conditions::changes(self)
    }

    /// The diagnosis that the node should have. `halted` are the probes whose remedies are held back.
    pub fn diagnosis(&self, halted: &BTreeMap<Symbol, Halt>) -> Option<Diagnosis> {
        diagnosis::decide(self, halted)
    }

    /// Whether the node's health taint or its annotation differs from what `diagnosis` asks for.
    pub fn needs_taint_change(&self, diagnosis: Option<&Diagnosis>) -> bool {
        diagnosis != self.node.diagnosis.as_deref()
            || diagnosis.is_some() != self.node.has_taint(names::UNHEALTHY)
    }

    /// When the probe's remedy is due, if it is failing and has one.
    pub(super) fn due(&self, status: &ProbeStatus<'_>) -> Option<Time> {
        let probe = status.source.probe;
        let failure = status.current_reading().filter(|it| it.state == ProbeState::Failing)?;
        let later = |time: Time, by| time.checked_add_signed(chrono::Duration::from_std(by).ok()?);
        let has_waited = self.own_diagnosis(status).is_some_and(|it| it.action == probe.remediation.action);
        // The last nodes to recover from a mass fault get the whole wait again.
        let start = failure.since.max(self.policies.halts.get(status.source.id).copied().unwrap_or_default());
        let waited = if has_waited { failure.since } else { later(start, probe.remediation.after.get())? };
        // By then a fault that struck every node at once has shown on all of them.
        let others_probed =
            later(status.observed_since?.max(start), probe.period.get() + probe.timeout.get())?;
        (probe.remediation.action != Remedy::None).then_some(waited.max(others_probed))
    }

    /// The node's diagnosis, if this probe made it.
    pub(super) fn own_diagnosis(&self, status: &ProbeStatus<'_>) -> Option<&Diagnosis> {
        self.node.diagnosis.as_deref().filter(|it| status.source.is(&it.policy, &it.probe))
    }

    /// The times at which the node's health may change without a new reading.
    pub(super) fn deadlines(&self) -> impl Iterator<Item = Time> {
        let of_probes =
            self.probes.iter().flat_map(|status| [Some(self.end_of_grace(status.source)), self.due(status)]);
        of_probes.chain([self.agent().map(|report| report.until)]).flatten()
    }

    pub(super) fn is_under_repair(&self) -> bool {
        self.node
            .removal_record
            .as_ref()
            .is_some_and(|it| it.repair.is_some() && it.phase < Phase::Terminated)
    }

    /// The agent's report, unless it has expired.
    pub(super) fn agent(&self) -> Option<&'a AgentReport> {
        self.node_status.agent.as_ref().filter(|report| self.now < report.until)
    }

    pub(super) fn end_of_grace(&self, source: PolicyProbe<'_>) -> Time {
        self.node.created + source.probe.startup_grace.get()
    }

    pub(super) fn assignments(&self) -> impl Iterator<Item = (Key, Assignment)> {
        let probes = self.probes.iter().filter(|_| !self.is_muted);
        probes.filter_map(|status| {
            assignment::for_operator(status.source, self.node, self.node_status, self.agent().is_some())
        })
    }

    /// How to retry a failed write to the node: by the policy with the shortest ceiling.
    pub(crate) fn retry(&self) -> RetryPolicy {
        let policies = self.probes.iter().map(|status| status.source.policy.resource.spec.retry);
        policies.min_by_key(|retry| retry.max_delay).unwrap_or_default()
    }

    fn status(
        &self,
        source: PolicyProbe<'a>,
        all: &[PolicyProbe<'_>],
        readings: &impl Readings,
    ) -> ProbeStatus<'a> {
        let found = match self.agent().filter(|_| source.probe.is_for_agent()) {
            _ if self.is_muted => None,
            Some(report) => self.reported(report, source),
            None => readings.reading(&source.key(self.node)),
        };
        let (observed_since, remembered) = (found.as_ref().map(|it| it.since), self.remembered(source));
        let earlier =
            found.as_ref().and_then(|found| self.earlier_start(source, all, found, remembered.as_ref()));
        let is_agent_missing = match &found {
            // The operator's only reading for a probe of the agent's is the one that notices a missing agent.
            Some(_) => {
                source.probe.is_for_agent() && source.probe.node_condition.is_none() && self.agent().is_none()
            }
            None => remembered.is_some() && self.attribution(source).is_some_and(|it| it.is_agent_missing()),
        };
        let mut reading = found.or(remembered);
        let grace = self.end_of_grace(source);
        if let Some(Reading { state, since, message, .. }) = &mut reading {
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
            *since = earlier.map_or(*since, |earlier| earlier.min(*since));
            *since = if *state == ProbeState::Passing { *since } else { grace.max(*since) };
        }
        let is_in_grace =
            self.now < grace && reading.as_ref().is_none_or(|it| it.state != ProbeState::Passing);
        ProbeStatus {
            source,
            reading: reading.filter(|_| !is_in_grace),
            observed_since: observed_since.filter(|_| !is_in_grace),
            is_in_grace,
            is_agent_missing,
        }
    }

    /// The agent's reading. A failure is in doubt if the report is from before a reboot or a change of the check.
    fn reported(&self, report: &AgentReport, source: PolicyProbe<'_>) -> Option<Reading> {
        let (id, boot) = (source.id.as_str(), &self.node_status.boot);
        let reading = report.readings.get(id)?.clone();
        let doubt = if reading.state != ProbeState::Failing {
            return Some(reading);
        } else if !boot.is_empty() && report.kernel_faults.get(id).is_some_and(|it| it.boot != *boot) {
            "the node has rebooted since the agent reported"
        } else if report.failing_checks.get(id).is_some_and(|it| *it != source.check_digest()) {
            "the probe has been changed since the agent reported"
        } else {
            return Some(reading);
        };
        Some(Reading { state: ProbeState::Unknown, message: doubt.into(), ..reading })
    }

    fn attribution(&self, source: PolicyProbe<'_>) -> Option<&'a Attribution> {
        self.node_status.condition(source.probe.condition()?)?.attribution.as_deref()
    }

    /// The reading that the node's condition shows, which an earlier leader may have written.
    fn remembered(&self, source: PolicyProbe<'_>) -> Option<Reading> {
        let condition = self.node_status.condition(source.probe.condition()?)?;
        let (author, state) = (self.attribution(source)?, condition.status.into());
        // A shared condition that is False speaks for all of its probes.
        (state == ProbeState::Passing || source.is(&author.policy, &author.probe)).then(|| Reading {
            state,
            since: condition.since.unwrap_or(self.now),
            message: author.detail.text().into(),
            reason: None,
        })
    }

    /// Since when the Node shows what a prober has found, which may be from before that prober started.
    fn earlier_start(
        &self,
        source: PolicyProbe<'_>,
        all: &[PolicyProbe<'_>],
        found: &Reading,
        remembered: Option<&Reading>,
    ) -> Option<Time> {
        if let Some(wanted) = &source.probe.node_condition {
            let condition = self.node_status.condition(&wanted.r#type)?;
            return condition.since.filter(|_| {
                found.state == ProbeState::Failing && wanted.statuses.contains(&condition.status)
            });
        }
        if source.probe.kernel_log.is_some() {
            // The agent stores when a kernel fault began. The condition may have turned earlier, for another rule.
            return None;
        }
        // A shared condition may have turned for another probe.
        let is_alone =
            all.iter().filter(|other| other.probe.condition() == source.probe.condition()).count() == 1;
        remembered.filter(|it| is_alone && it.state == found.state).map(|it| it.since)
    }
}
