//! Applies one probe's rules to the kernel's records.
//!
//! An agent that restarts reads the whole log again. The same records then give the same events under the same names,
//! so the API server refuses the repeats.

use std::time::Duration;

use regex::bytes::Regex;

use super::Record;
use crate::{
    api::{KernelFault, ProbeState, Reading, Time, compile_kernel_pattern},
    model::digest,
    planner::health::KernelCheck,
    probes::{NodeEvent, shortened},
};

/// The API server keeps an event for an hour by default, so it still has the event of any record of this age.
const OLDEST_EVENT: Duration = Duration::from_secs(30 * 60);
/// One rule raises at most this many events in one minute of the kernel's clock.
const EVENTS_PER_MINUTE: u32 = 5;

pub struct Matcher {
    check: KernelCheck,
    /// The kernel's identifier of this boot.
    boot: String,
    rules: Vec<Rule>,
    fault: Option<KernelFault>,
    started: Time,
}

struct Rule {
    reason: String,
    regex: Regex,
    digest: String,
    /// The latest minute since the boot in which the rule matched, and how often it did.
    matches: (u64, u32),
}

impl Matcher {
    /// `stored` is the fault that was reported before. It holds on within its boot, if its rule is still there or
    /// another matches its record. A user or an upgrade may have changed the pattern.
    pub fn new(check: KernelCheck, boot: &str, stored: Option<KernelFault>, now: Time) -> Self {
        let compile = |(reason, pattern): (&str, &str)| {
            let regex = compile_kernel_pattern(pattern).ok()?;
            Some(Rule { reason: reason.into(), regex, digest: digest(pattern), matches: (0, 0) })
        };
        let rules: Vec<_> = check.log.all_rules().filter_map(compile).collect();
        let fault = stored.filter(|it| it.boot == boot && check.has_condition).and_then(|fault| {
            let same = rules.iter().find(|rule| rule.digest == fault.rule);
            let rule =
                same.or_else(|| rules.iter().find(|rule| rule.regex.is_match(fault.text.as_bytes())))?;
            Some(KernelFault { rule: rule.digest.clone(), ..fault })
        });
        Self { fault, check, boot: boot.into(), rules, started: now }
    }

    /// Takes in a record of this age, and returns the event that it raises.
    pub fn observe(&mut self, record: &Record<'_>, age: Duration, now: Time) -> Option<NodeEvent> {
        let index = self.rules.iter().position(|rule| rule.regex.is_match(record.text.as_bytes()))?;
        if self.check.has_condition {
            self.note_fault(index, record, now - age, now);
            return None;
        }
        let (rule, minute) = (&mut self.rules[index], record.since_boot.as_secs() / 60);
        rule.matches = (minute, if rule.matches.0 == minute { rule.matches.1.saturating_add(1) } else { 1 });
        let more = if rule.matches.1 == EVENTS_PER_MINUTE {
            " (more within this minute raise no event)"
        } else {
            ""
        };
        let is_wanted =
            self.check.raises_events && age <= OLDEST_EVENT && rule.matches.1 <= EVENTS_PER_MINUTE;
        is_wanted.then(|| NodeEvent {
            id: digest(format!("{} {} {}", self.boot, record.sequence, rule.reason)),
            reason: rule.reason.clone(),
            message: format!("{}{more}", record.text),
            at: now - age,
        })
    }

    fn note_fault(&mut self, rule: usize, record: &Record<'_>, at: Time, now: Time) {
        let is_failing = self.cleared_at().is_none_or(|cleared| now < cleared);
        match &mut self.fault {
            Some(fault) if record.sequence <= fault.sequence => {}
            // The reading keeps its first text, so that a flood causes no writes to the node.
            Some(fault) if is_failing => (fault.sequence, fault.last) = (record.sequence, at.max(fault.last)),
            fault => {
                *fault = Some(KernelFault {
                    boot: self.boot.clone(),
                    rule: self.rules[rule].digest.clone(),
                    text: shortened(record.text),
                    // A remediation waits from this time. The record's own would let an old one skip that wait.
                    since: now,
                    sequence: record.sequence,
                    last: at,
                    cleared: None,
                });
            }
        }
    }

    fn cleared_at(&self) -> Option<Time> {
        let fault = self.fault.as_ref()?;
        fault.cleared.or_else(|| Some(fault.last + self.check.log.clear_after?.get()))
    }

    /// The fault to store.
    pub fn fault(&self, now: Time) -> Option<KernelFault> {
        Some(KernelFault { cleared: self.cleared_at().filter(|it| *it <= now), ..self.fault.clone()? })
    }

    pub fn reading(&self, now: Time) -> Reading {
        let passing = |since, message: &str| Reading {
            state: ProbeState::Passing,
            since,
            message: message.into(),
            reason: None,
        };
        match (&self.fault, self.cleared_at().filter(|cleared| *cleared <= now)) {
            (None, _) if self.check.has_condition => passing(self.started, "no kernel record has matched"),
            (None, _) => passing(self.started, "the kernel's log is being read"),
            (Some(_), Some(cleared)) => passing(cleared, "no kernel record has matched lately"),
            (Some(fault), None) => Reading {
                state: ProbeState::Failing,
                since: fault.since,
                message: fault.text.clone(),
                reason: self.rules.iter().find(|it| it.digest == fault.rule).map(|it| it.reason.clone()),
            },
        }
    }
}
