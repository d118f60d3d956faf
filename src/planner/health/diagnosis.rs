//! Whether a node is to be tainted or replaced.

use std::{collections::BTreeMap, time::Duration};

use super::{Chart, Halt, chart::Entry};
use crate::{
    api::{Diagnosis, ProbeState, Reading, Remedy, Time, names},
    model::Symbol,
};

/// A node was born broken if a probe fails no later than this after it first could.
const INFANCY: Duration = Duration::from_secs(600);

impl Chart<'_> {
    /// When the probe's remedy is due, if it is failing and has one.
    pub(super) fn due(&self, entry: &Entry<'_>) -> Option<Time> {
        let probe = entry.test.probe;
        let failure = entry.finding().filter(|it| it.state == ProbeState::Failing)?;
        let later = |time: Time, by| time.checked_add_signed(chrono::Duration::from_std(by).ok()?);
        let is_served = self.standing(entry).is_some_and(|it| it.action == probe.remediation.action);
        // The last nodes to recover from a mass fault get the whole wait again.
        let start = failure.since.max(self.regimen.halts.get(entry.test.id).copied().unwrap_or_default());
        let waited = if is_served { failure.since } else { later(start, probe.remediation.after.get())? };
        // By then a fault that struck every node at once has shown on all of them.
        let others_heard = later(entry.seen?.max(start), probe.period.get() + probe.timeout.get())?;
        (probe.remediation.action != Remedy::None).then_some(waited.max(others_heard))
    }

    /// The node's diagnosis, if this probe made it.
    pub(super) fn standing(&self, entry: &Entry<'_>) -> Option<&Diagnosis> {
        self.node.diagnosis.as_deref().filter(|it| entry.test.is(&it.policy, &it.probe))
    }

    /// The diagnosis that the node should have. `halted` are the probes whose remedies are held back.
    pub fn diagnosis(&self, halted: &BTreeMap<Symbol, Halt>) -> Option<Diagnosis> {
        let may_act = |entry: &&Entry<'_>| {
            entry.test.is_active()
                && !halted.contains_key(entry.test.id)
                && self.due(entry).is_some_and(|due| due <= self.now)
        };
        let strength =
            |entry: &&Entry<'_>| (entry.test.probe.remediation.action, self.standing(entry).is_some());
        let new =
            self.entries.iter().rev().filter(may_act).max_by_key(strength).map(|entry| self.diagnose(entry));
        self.remainder(halted).into_iter().chain(new).max_by_key(|diagnosis| diagnosis.action)
    }

    pub fn needs_marking(&self, diagnosis: Option<&Diagnosis>) -> bool {
        diagnosis != self.node.diagnosis.as_deref()
            || diagnosis.is_some() != self.node.has_taint(names::UNHEALTHY)
    }

    fn diagnose(&self, entry: &Entry<'_>) -> Diagnosis {
        let probe = entry.test.probe;
        let infancy = probe.period.get() * probe.failure_threshold + INFANCY;
        let age =
            |failure: &Reading| (failure.since - self.end_of_grace(entry.test)).to_std().unwrap_or_default();
        match self.standing(entry).filter(|old| old.action == probe.remediation.action) {
            Some(old) if old.confirmed >= self.regimen.began => old.clone(),
            Some(old) => Diagnosis { confirmed: self.now, ..old.clone() },
            None => Diagnosis {
                policy: entry.test.policy.name.clone(),
                probe: probe.name.clone(),
                action: probe.remediation.action,
                since: self.now,
                confirmed: self.now,
                born_broken: entry.finding().is_some_and(|it| age(it) <= infancy),
            },
        }
    }

    /// What holds of the diagnosis that it has. The taint stays until the probe passes, but any doubt stops a replacement.
    fn remainder(&self, halted: &BTreeMap<Symbol, Halt>) -> Option<Diagnosis> {
        let old = self.node.diagnosis.as_deref()?;
        let most = match self
            .entries
            .iter()
            .find(|entry| entry.test.is_active() && self.standing(entry).is_some())
        {
            None if self.regimen.unreadable.contains(&old.policy) => Remedy::Taint,
            None => Remedy::None,
            Some(entry) => {
                entry.test.probe.remediation.action.min(match entry.finding().map(|it| it.state) {
                    Some(ProbeState::Passing) => Remedy::None,
                    Some(ProbeState::Unknown) => Remedy::Taint,
                    _ if halted.contains_key(entry.test.id) => Remedy::Taint,
                    _ => Remedy::Replace,
                })
            }
        };
        Some(Diagnosis { action: old.action.min(most), ..old.clone() }).filter(|it| it.action != Remedy::None)
    }
}
