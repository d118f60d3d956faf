//! The conditions that a node should have.

use std::collections::BTreeMap;

use super::{NodeHealth, node::ProbeStatus};
use crate::{
    api::{ProbeState, Time, names},
    model::{Attribution, NodeCondition},
};

#[derive(Clone, Debug, PartialEq)]
pub enum ConditionChange {
    Set {
        kind: String,
        state: ProbeState,
        reason: String,
        message: String,
        since: Time,
        /// The state that the condition had before.
        was: Option<ProbeState>,
    },
    Remove(String),
}

pub(super) fn changes(health: &NodeHealth<'_>) -> Vec<ConditionChange> {
    let mut by_kind = BTreeMap::<&str, Vec<&ProbeStatus<'_>>>::new();
    for status in health.probes.iter().filter(|status| status.source.is_active()) {
        if let Some(kind) = status.source.probe.condition() {
            by_kind.entry(kind).or_default().push(status);
        }
    }
    let unreadable = &health.policies.unreadable;
    let is_left_over = |condition: &&NodeCondition| match &condition.attribution {
        Some(author) => {
            !by_kind.contains_key(condition.kind.as_str()) && !unreadable.contains(&author.policy)
        }
        None => {
            condition.kind.as_str() == names::AGENT_CONDITION
                && health.node_status.agent.as_ref().is_none_or(|report| report.interruption.is_none())
                && unreadable.is_empty()
                && !health.probes.iter().any(|status| status.source.probe.is_for_agent())
        }
    };
    let left_over = health.node_status.conditions.iter().filter(is_left_over);
    let removals = left_over.map(|condition| ConditionChange::Remove(condition.kind.to_string()));
    removals.chain(by_kind.iter().filter_map(|(kind, probes)| change(health, kind, probes))).collect()
}

/// The worst probe wins. While any probe has yet to report, the condition can only get worse.
fn change(health: &NodeHealth<'_>, kind: &str, probes: &[&ProbeStatus<'_>]) -> Option<ConditionChange> {
    let old = health.node_status.condition(kind);
    let author = match old {
        Some(old) => Some(old.attribution.as_deref()?),
        None => None,
    };
    let was = old.map(|old| ProbeState::from(old.status));
    let is_author =
        |status: &ProbeStatus<'_>| author.is_some_and(|it| status.source.is(&it.policy, &it.probe));
    let readings = probes.iter().rev().filter_map(|status| Some((*status, status.current_reading()?)));
    let (status, worst) = readings.max_by_key(|(status, reading)| (reading.state, is_author(status)))?;
    let is_complete = probes.iter().all(|status| status.observed_since.is_some());
    let is_unchanged =
        was == Some(worst.state) && is_author(status) && author?.detail.text() == worst.message;
    if is_unchanged || (!is_complete && worst.state <= was.unwrap_or(ProbeState::Passing)) {
        return None;
    }
    let (policy, probe) = (status.source.policy, status.source.probe);
    let attribution = Attribution::new(&policy.name, &probe.name, &worst.message);
    Some(ConditionChange::Set {
        kind: kind.into(),
        state: worst.state,
        reason: match worst.state {
            ProbeState::Passing => probe.passing_reason(),
            ProbeState::Failing => probe.failing_reason(worst.reason.as_deref()),
            ProbeState::Unknown if status.is_agent_missing => "AgentMissing",
            ProbeState::Unknown => "ProbeInconclusive",
        }
        .into(),
        message: attribution.message(),
        since: old.filter(|_| was == Some(worst.state)).and_then(|old| old.since).unwrap_or(health.now),
        was,
    })
}
