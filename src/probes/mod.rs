//! Runs probes on their schedules, in the operator and in the agent alike.

pub mod agent;
mod call;
pub mod kernel;
mod runtime;
mod script;
mod thresholds;
mod tls;

use std::{mem::discriminant, path::PathBuf, sync::Arc, time::Duration};

use chrono::Utc;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::{
    sync::Semaphore,
    time::{Instant, MissedTickBehavior, interval_at, timeout},
};
use tokio_util::task::AbortOnDropHandle;

pub use self::{runtime::Runtime, thresholds::Thresholds};
use crate::{
    api::{self, MAX_MESSAGE_BYTES, ProbeState, Reading, Time},
    planner::health::{Assignment, Check, Key, Readings, Sample},
    telemetry::METRICS,
};

/// Together with [`SLOW_CALLS_AT_ONCE`], this fits the 1,024 open files that a process may be limited to.
const CALLS_AT_ONCE: usize = 384;
/// Probes whose last attempt timed out have permits of their own, so that they hold up no other.
const SLOW_CALLS_AT_ONCE: usize = 256;
/// First attempts are spread over the period, but a probe with a long one must not leave its node unknown for hours.
const LATEST_START: Duration = Duration::from_secs(30);

/// Where the probes run.
pub enum ProberLocation {
    /// In the operator. The probes cross a network, so a timeout may not be the node's fault.
    Remote,
    /// In the agent, on the node itself.
    Local { runtime: Runtime, scripts: PathBuf },
}

/// An event that the agent records on its node.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeEvent {
    /// The same for every report of one occurrence.
    pub id: String,
    pub reason: String,
    pub message: String,
    pub at: Time,
}

/// Text from a kernel record or a script, on one line and short enough for a condition.
fn shortened(text: &str) -> String {
    let words: Vec<_> =
        text.split(|it: char| it.is_control() || it == ' ').filter(|it| !it.is_empty()).collect();
    let line = words.join(" ");
    line[..line.floor_char_boundary(MAX_MESSAGE_BYTES)].into()
}

/// Runs the probes that it is assigned, until it is dropped.
pub struct Prober {
    shared: Arc<Shared>,
    running: Mutex<FxHashMap<Key, Running>>,
}

struct Shared {
    location: ProberLocation,
    permits: Semaphore,
    slow_permits: Semaphore,
    changed: Box<dyn Fn() + Send + Sync>,
}

struct Running {
    state: Arc<Mutex<(Assignment, Thresholds)>>,
    _task: AbortOnDropHandle<()>,
}

impl Prober {
    /// The prober calls `changed` whenever a reading changes.
    pub fn new(location: ProberLocation, changed: impl Fn() + Send + Sync + 'static) -> Self {
        let (permits, slow_permits) = (Semaphore::new(CALLS_AT_ONCE), Semaphore::new(SLOW_CALLS_AT_ONCE));
        let shared = Shared { location, permits, slow_permits, changed: Box::new(changed) };
        Self { shared: Arc::new(shared), running: Mutex::default() }
    }

    /// Runs exactly these probes from now on. An unchanged probe keeps its schedule and its counts.
    pub fn assign(&self, assignments: Vec<(Key, Assignment)>) {
        let mut running = self.running.lock();
        let mut before = std::mem::take(&mut *running);
        running.reserve(assignments.len());
        for (key, assignment) in assignments {
            let probe = match before.remove(&key) {
                Some(old) if is_same(&old.state.lock().0, &assignment) => {
                    old.state.lock().0 = assignment;
                    old
                }
                old => {
                    old.into_iter().for_each(|_| (self.shared.changed)());
                    let state = Arc::new(Mutex::new((assignment, Thresholds::default())));
                    let task = tokio::spawn(self.shared.clone().run(state.clone()));
                    Running { state, _task: AbortOnDropHandle::new(task) }
                }
            };
            running.insert(key, probe);
        }
    }
}

/// A known result that changes is a new attempt, not a new probe.
fn is_same(old: &Assignment, new: &Assignment) -> bool {
    let is_known =
        matches!(old.check, Check::Known(_)) && discriminant(&old.check) == discriminant(&new.check);
    old.period == new.period && (is_known || old.check == new.check)
}

impl Readings for Prober {
    fn reading(&self, key: &Key) -> Option<Reading> {
        self.running.lock().get(key)?.state.lock().1.reading().cloned()
    }
}

impl Shared {
    async fn run(self: Arc<Self>, state: Arc<Mutex<(Assignment, Thresholds)>>) {
        let period = state.lock().0.period;
        let mut ticks =
            interval_at(Instant::now() + period.min(LATEST_START).mul_f64(fastrand::f64()), period);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let mut is_slow = false;
        loop {
            let due = ticks.tick().await;
            let assignment = state.lock().0.clone();
            let sample = match &assignment.check {
                Check::Known(sample) => sample.clone(),
                // Boxed, so that thousands of idle tasks do not each hold the memory for a call.
                _ => Box::pin(self.attempt(&assignment, due, &mut is_slow)).await,
            };
            if state.lock().1.count(sample, &assignment, Utc::now()) {
                (self.changed)();
            }
        }
    }

    async fn attempt(&self, assignment: &Assignment, due: Instant, is_slow: &mut bool) -> Sample {
        let _permit = if *is_slow { &self.slow_permits } else { &self.permits }.acquire().await;
        if !*is_slow {
            METRICS.probe_delay_seconds.observe(due.elapsed().as_secs_f64());
        }
        let answer = timeout(assignment.timeout, self.call(&assignment.check)).await;
        *is_slow = answer.is_err();
        let sample = answer.unwrap_or_else(|_| {
            // A script that takes too long is Unknown in node-problem-detector's protocol too.
            let state = if matches!(
                (&self.location, &assignment.check),
                (ProberLocation::Remote, _) | (_, Check::Script(_))
            ) {
                ProbeState::Unknown
            } else {
                ProbeState::Failing
            };
            Sample::new(state, format!("no answer within {}", api::Duration::from(assignment.timeout)))
        });
        let sample = match (&assignment.check, &self.location) {
            (Check::Runtime, ProberLocation::Local { runtime, .. }) => runtime.weigh(sample),
            _ => sample,
        };
        let result = match sample.state {
            ProbeState::Passing => "passed",
            ProbeState::Unknown => "unknown",
            ProbeState::Failing => "failed",
        };
        METRICS.probes.with_label_values(&[result]).inc();
        sample
    }

    async fn call(&self, check: &Check) -> Sample {
        match (check, &self.location) {
            (Check::Http { scheme, address, path, fallback }, _) => {
                call::http(*scheme, *address, path, *fallback).await
            }
            (Check::Tcp(address), _) => call::tcp(*address).await,
            (Check::Runtime, ProberLocation::Local { runtime, .. }) => runtime.check().await,
            (Check::Script(it), ProberLocation::Local { scripts, .. }) => script::run(scripts, it).await,
            (Check::Runtime | Check::Script(_), ProberLocation::Remote) => {
                Sample::new(ProbeState::Unknown, "only the agent can reach it")
            }
            (Check::Known(sample), _) => sample.clone(),
        }
    }
}
