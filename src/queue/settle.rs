//! The one function from an outcome to conditions, events and the next wake-up.

use std::time::Duration;

use chrono::SubsecRound;
use k8s_openapi::api::core::v1::ObjectReference;

use super::{Outcome, ReportedCondition};
use crate::{
    api::{CommonStatus, Condition, ConditionStatus, Managed, Mode, RetryPolicy, RetryStatus, Time},
    cluster::{EVENT_REFRESH, Event, Stored},
};

/// How often an unchanged error is written and logged again.
const REPEAT_PERIOD: Duration = Duration::from_secs(30);
/// Jitter only shortens a delay, by up to this share, so the ceiling holds.
const JITTER: f64 = 0.2;
const MAX_MESSAGE_BYTES: usize = 2000;

/// An object, as far as the queue is concerned.
#[derive(Clone, Debug, Default)]
pub struct Subject {
    /// The object to record events on, if there is one.
    pub reference: Option<ObjectReference>,
    pub generation: i64,
    /// `None` unless the object is a valid resource of ours.
    pub mode: Option<Mode>,
    pub retry: RetryPolicy,
    /// The object's status as last seen, or `None` if its kind has no status.
    pub status: Option<CommonStatus>,
}

impl<K: Managed> From<&Stored<K>> for Subject {
    fn from(stored: &Stored<K>) -> Self {
        Self {
            reference: Some(stored.reference.clone()),
            generation: stored.generation,
            mode: stored.resource.as_ref().ok().map(|resource| resource.mode()),
            retry: stored.resource.as_ref().map(|resource| resource.retry()).unwrap_or_default(),
            status: Some(serde::Deserialize::deserialize(&stored.status).unwrap_or_default()),
        }
    }
}

/// What is remembered of an object between reconciles.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// The UID and generation that the other fields are about.
    version: (Option<String>, i64),
    failures: u32,
    /// The retry as it was last written and logged, and when.
    reported: Option<(RetryStatus, Time)>,
    /// The reason and message of the last outcome.
    last: Option<(String, String)>,
    /// When an event last reported an outcome.
    last_event: Option<Time>,
}

impl History {
    /// Starts afresh for a new object or a new spec. What the status says already needs no second event.
    fn reset_if_outdated(&mut self, subject: &Subject) {
        let version = (subject.reference.as_ref().and_then(|it| it.uid.clone()), subject.generation);
        if self.version != version {
            let ready = subject.status.as_ref().and_then(|status| status.condition("Ready"));
            let last = ready.map(|ready| (ready.reason.clone(), ready.message.clone()));
            *self = Self { version, last, ..Self::default() };
        }
    }

    /// Counts a failure, and returns the retry if it is time to report one.
    fn fail(&mut self, error: &str, now: Time, delay: Duration) -> Option<RetryStatus> {
        self.failures = self.failures.saturating_add(1);
        if self
            .reported
            .as_ref()
            .is_some_and(|(retry, at)| retry.last_error == error && now < *at + REPEAT_PERIOD)
        {
            return None;
        }
        let retry = RetryStatus {
            attempts: self.failures,
            next_attempt_time: (now + delay).trunc_subsecs(3),
            last_error: error.into(),
        };
        self.reported = Some((retry.clone(), now));
        Some(retry)
    }

    /// Remembers an outcome, and returns an event for it unless the event would be a repeat.
    fn event_for(&mut self, summary: &Summary, has_status: bool, now: Time) -> Option<Event> {
        let Summary { kind, reason, message } = summary;
        let last = self.last.replace(((*reason).into(), message.clone()));
        let is_due = if *kind == OutcomeKind::Done {
            // Success gets one event whatever its message, and only on an object that has a status.
            has_status && last.is_none_or(|(last_reason, _)| last_reason != *reason)
        } else {
            // An object without a status has only its events, and those expire.
            let is_expiring = !has_status && self.last_event.is_some_and(|at| now >= at + EVENT_REFRESH);
            is_expiring || last != self.last
        };
        is_due.then(|| {
            self.last_event = Some(now);
            let warning = matches!(kind, OutcomeKind::Failed | OutcomeKind::Stalled);
            Event { warning, reason: (*reason).into(), message: message.clone() }
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum OutcomeKind {
    Done,
    Waiting,
    Failed,
    Stalled,
}

impl OutcomeKind {
    pub(crate) fn metric_label(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Waiting => "waiting",
            Self::Failed => "failed",
            Self::Stalled => "stalled",
        }
    }
}

/// An outcome as the user reads it.
struct Summary {
    kind: OutcomeKind,
    reason: &'static str,
    message: String,
}

impl Summary {
    /// `Ready`, and with it `Reconciling` or `Stalled` if `Ready` is false.
    fn conditions(&self) -> Vec<ReportedCondition> {
        let condition = |kind, holds| ReportedCondition::new(kind, holds, self.reason, &self.message);
        match self.kind {
            OutcomeKind::Done => vec![condition("Ready", true)],
            OutcomeKind::Waiting | OutcomeKind::Failed => {
                vec![condition("Ready", false), condition("Reconciling", true)]
            }
            OutcomeKind::Stalled => vec![condition("Ready", false), condition("Stalled", true)],
        }
    }
}

/// Everything that follows from an outcome.
pub struct Settled {
    pub(super) kind: OutcomeKind,
    pub(super) status: Option<CommonStatus>,
    pub events: Vec<Event>,
    pub(super) retry_to_log: Option<RetryStatus>,
    /// The time until the next reconcile, unless a change comes first.
    pub(super) delay: Option<Duration>,
    pub history: History,
}

impl Settled {
    pub(super) fn is_retry(&self) -> bool {
        self.kind == OutcomeKind::Failed
    }
}

/// `chance` is a random number from 0 to 1, for the jitter.
pub fn settle(
    outcome: Outcome,
    reported_conditions: &[ReportedCondition],
    subject: &Subject,
    mut history: History,
    now: Time,
    chance: f64,
) -> Settled {
    history.reset_if_outdated(subject);
    let (kind, reason, mut message, mut delay) = match outcome {
        Outcome::Done { message, recheck } => (OutcomeKind::Done, "Succeeded", message, recheck),
        Outcome::Waiting { reason, message, recheck } => (OutcomeKind::Waiting, reason, message, recheck),
        Outcome::Failed { reason, message } => (OutcomeKind::Failed, reason, message, None),
        Outcome::Stalled { reason, message, recheck } => (OutcomeKind::Stalled, reason, message, recheck),
        Outcome::Postponed { recheck: delay } => {
            let kind = OutcomeKind::Waiting;
            return Settled { kind, status: None, events: Vec::new(), retry_to_log: None, delay, history };
        }
    };
    message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));

    let mut retry_to_log = None;
    if kind == OutcomeKind::Failed {
        let backoff = subject.retry.delay(history.failures.saturating_add(1)).mul_f64(1.0 - JITTER * chance);
        retry_to_log = history.fail(&message, now, backoff);
        delay = Some(backoff);
    } else {
        (history.failures, history.reported) = (0, None);
    }

    let summary = Summary { kind, reason, message };
    let mut events = Vec::from_iter(history.event_for(&summary, subject.status.is_some(), now));
    let status = subject.status.as_ref().map(|old| {
        events.extend(reported_conditions.iter().filter_map(|it| event_for_change(it, old)));
        if let Some((before, mode)) =
            old.observed_mode.zip(subject.mode).filter(|(before, mode)| before != mode)
        {
            events.push(Event::normal(
                "ModeChanged",
                format!("spec.mode has changed from {before:?} to {mode:?}"),
            ));
        }
        let common = summary.conditions();
        let conditions = common
            .iter()
            .chain(reported_conditions)
            .map(|reported| condition(reported, old, subject.generation, now));
        CommonStatus {
            observed_generation: subject.generation,
            observed_mode: subject.mode.or(old.observed_mode),
            conditions: conditions.collect(),
            retry: history.reported.as_ref().map(|(retry, _)| retry.clone()),
        }
    });
    Settled { kind, status, events, retry_to_log, delay, history }
}

fn event_for_change(reported: &ReportedCondition, old: &CommonStatus) -> Option<Event> {
    match old.condition(reported.kind) {
        Some(old) if old.reason == reported.reason => None,
        _ if reported.warns => Some(Event::warning(reported.reason, &reported.message)),
        old => {
            old.filter(|_| reported.tells_return).map(|_| Event::normal(reported.reason, &reported.message))
        }
    }
}

fn condition(reported: &ReportedCondition, old: &CommonStatus, generation: i64, now: Time) -> Condition {
    let status = ConditionStatus::from(reported.holds);
    let unchanged = old.condition(reported.kind).filter(|old| old.status == status);
    Condition {
        kind: reported.kind.into(),
        status,
        reason: reported.reason.into(),
        message: reported.message[..reported.message.floor_char_boundary(MAX_MESSAGE_BYTES)].into(),
        last_transition_time: unchanged.map_or(now.trunc_subsecs(0), |old| old.last_transition_time),
        observed_generation: generation,
    }
}
