//! The conditions that a node should have.

use std::collections::BTreeMap;

use super::{Chart, assignment::NO_AGENT, chart::Entry};
use crate::{
    api::{Component, ProbeState, Time, names},
    model::{Attribution, NodeCondition},
};

#[derive(Clone, Debug, PartialEq)]
pub enum ConditionChange {
    Set {
        kind: String,
        state: ProbeState,
        reason: &'static str,
        message: String,
        since: Time,
        /// The state that it had.
        was: Option<ProbeState>,
    },
    Remove(String),
}

impl Chart<'_> {
    pub fn condition_changes(&self) -> Vec<ConditionChange> {
        let mut by_kind = BTreeMap::<&str, Vec<&Entry<'_>>>::new();
        for entry in self.entries.iter().filter(|entry| entry.test.is_active()) {
            if let Some(kind) = entry.test.probe.condition() {
                by_kind.entry(kind).or_default().push(entry);
            }
        }
        let unreadable = &self.regimen.unreadable;
        let is_left_over = |condition: &&NodeCondition| match &condition.finding {
            Some(finding) => {
                !by_kind.contains_key(condition.kind.as_str()) && !unreadable.contains(&finding.policy)
            }
            None => {
                condition.kind.as_str() == names::AGENT_CONDITION
                    && unreadable.is_empty()
                    && !self.entries.iter().any(|entry| entry.test.probe.is_for_agent())
            }
        };
        let left_over = self.vitals.conditions.iter().filter(is_left_over);
        let removals = left_over.map(|condition| ConditionChange::Remove(condition.kind.to_string()));
        removals.chain(by_kind.iter().filter_map(|(kind, entries)| self.change(kind, entries))).collect()
    }

    /// The worst probe wins. While one has yet to report, the condition can only get worse.
    fn change(&self, kind: &str, entries: &[&Entry<'_>]) -> Option<ConditionChange> {
        let old = self.vitals.condition(kind);
        let author = match old {
            Some(old) => Some(old.finding.as_deref()?),
            None => None,
        };
        let was = old.map(|old| ProbeState::from(old.status));
        let is_author = |entry: &Entry<'_>| author.is_some_and(|it| entry.test.is(&it.policy, &it.probe));
        let findings = entries.iter().rev().filter_map(|entry| Some((*entry, entry.finding()?)));
        let (entry, worst) = findings.max_by_key(|(entry, finding)| (finding.state, is_author(entry)))?;
        let is_complete = entries.iter().all(|entry| entry.seen.is_some());
        let is_unchanged = was == Some(worst.state) && is_author(entry) && author?.detail == worst.message;
        if is_unchanged || (!is_complete && worst.state <= was.unwrap_or(ProbeState::Passing)) {
            return None;
        }
        let (policy, probe) = (entry.test.policy, entry.test.probe);
        let finding = Attribution {
            policy: policy.name.clone(),
            probe: probe.name.clone(),
            detail: worst.message.clone(),
        };
        Some(ConditionChange::Set {
            kind: kind.into(),
            state: worst.state,
            reason: match worst.state {
                ProbeState::Passing => probe.component.map_or("ProbePassed", Component::healthy),
                ProbeState::Failing => probe.component.map_or("ProbeFailed", Component::unhealthy),
                ProbeState::Unknown if worst.message == NO_AGENT => "AgentMissing",
                ProbeState::Unknown => "ProbeInconclusive",
            },
            message: finding.message(),
            since: old.filter(|_| was == Some(worst.state)).and_then(|old| old.since).unwrap_or(self.now),
            was,
        })
    }
}
