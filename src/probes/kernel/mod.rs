//! Follows the kernel's log for the agent's `kernelLog` probes.

mod matcher;
mod records;

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    fs, io,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use chrono::Utc;
use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use self::records::LogReader;
pub use self::{matcher::Matcher, records::Record};
use super::NodeEvent;
use crate::{
    api::{KernelFault, ProbeState, Reading},
    planner::health::KernelCheck,
};

const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";
/// Without a new record, the readings are still renewed this often, so that a condition clears on time.
const REFRESH: Duration = Duration::from_secs(1);
/// Once it has caught up, the reader rests this long, so that a stream of records is read in batches.
const BATCH_WINDOW: Duration = Duration::from_millis(50);
const REOPEN: Duration = Duration::from_secs(5);
/// During a flood the reader rests for a moment after this many lines, which leaves the agent time to report.
const LINES_AT_ONCE: usize = 1000;
const FLOOD_REST: Duration = Duration::from_millis(5);

/// What the probes have found, each by its `policy/probe`.
#[derive(Clone, Default)]
pub struct KernelFindings {
    pub readings: BTreeMap<String, Reading>,
    pub faults: BTreeMap<String, KernelFault>,
}

pub struct KernelMonitor {
    shared: Arc<Shared>,
    checks: BTreeMap<String, KernelCheck>,
    task: Option<AbortOnDropHandle<()>>,
}

struct Shared {
    path: PathBuf,
    findings: Mutex<KernelFindings>,
    changed: Arc<Notify>,
    raise: Box<dyn Fn(NodeEvent) + Send + Sync>,
}

impl KernelMonitor {
    /// `faults` are those of the agent's last report. The monitor notifies `changed` whenever a reading changes.
    pub fn new(
        path: PathBuf,
        faults: BTreeMap<String, KernelFault>,
        changed: Arc<Notify>,
        raise: impl Fn(NodeEvent) + Send + Sync + 'static,
    ) -> Self {
        let findings = Mutex::new(KernelFindings { faults, readings: BTreeMap::new() });
        let shared = Arc::new(Shared { path, findings, changed, raise: Box::new(raise) });
        Self { shared, checks: BTreeMap::new(), task: None }
    }

    /// Runs exactly these probes from now on. If one has changed, the log is read again from its start.
    /// The faults of the `unreadable` policies are kept until those are corrected.
    pub fn assign(&mut self, checks: BTreeMap<String, KernelCheck>, unreadable: &BTreeSet<String>) {
        let is_unreadable =
            |id: &str| id.split_once('/').is_some_and(|(policy, _)| unreadable.contains(policy));
        self.shared.findings.lock().faults.retain(|id, _| checks.contains_key(id) || is_unreadable(id));
        if checks != self.checks {
            self.shared.findings.lock().readings.retain(|id, _| checks.get(id) == self.checks.get(id));
            let follow = || AbortOnDropHandle::new(tokio::spawn(self.shared.clone().run(checks.clone())));
            self.task = (!checks.is_empty()).then(follow);
            self.checks = checks;
        }
    }

    pub fn findings(&self) -> KernelFindings {
        self.shared.findings.lock().clone()
    }
}

impl Shared {
    async fn run(self: Arc<Self>, checks: BTreeMap<String, KernelCheck>) {
        let since = Utc::now();
        loop {
            let Err(error) = self.follow(&checks).await;
            let message =
                format!("cannot read {}: {error}; set agent.kernelLog in the chart", self.path.display());
            let unknown = Reading { state: ProbeState::Unknown, since, message, reason: None };
            self.publish(checks.keys().map(|id| (id.clone(), unknown.clone())).collect());
            sleep(REOPEN).await;
        }
    }

    async fn follow(&self, checks: &BTreeMap<String, KernelCheck>) -> io::Result<Infallible> {
        let (mut log, boot) = (LogReader::open(&self.path)?, fs::read_to_string(BOOT_ID)?);
        let matcher = |(id, check): (&String, &KernelCheck)| {
            let stored = self.findings.lock().faults.get(id).cloned();
            (id.clone(), Matcher::new(check.clone(), boot.trim(), stored, Utc::now()))
        };
        let (mut matchers, mut has_caught_up): (Vec<_>, _) = (checks.iter().map(matcher).collect(), false);
        loop {
            let (now, uptime) =
                (Utc::now(), Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default());
            let is_at_end = log.read(LINES_AT_ONCE, |record| {
                // The log's clock can drift from the system's, so it dates only the records from before the start.
                let age =
                    if has_caught_up { Duration::ZERO } else { uptime.saturating_sub(record.since_boot) };
                matchers.iter_mut().filter_map(|(_, it)| it.observe(record, age, now)).for_each(&self.raise);
            })?;
            has_caught_up |= is_at_end;
            for (id, matcher) in &matchers {
                let faults = &mut self.findings.lock().faults;
                match matcher.fault(now) {
                    Some(fault) => faults.insert(id.clone(), fault),
                    None => faults.remove(id),
                };
            }
            // A probe does not pass until the whole log has been read.
            let readings = matchers.iter().map(|(id, matcher)| (id.clone(), matcher.reading(now)));
            self.publish(
                readings.filter(|(_, it)| has_caught_up || it.state == ProbeState::Failing).collect(),
            );
            if is_at_end {
                sleep(BATCH_WINDOW).await;
                _ = timeout(REFRESH, log.await_record()).await;
            } else {
                sleep(FLOOD_REST).await;
            }
        }
    }

    fn publish(&self, readings: BTreeMap<String, Reading>) {
        let mut findings = self.findings.lock();
        if findings.readings != readings {
            findings.readings = readings;
            self.changed.notify_one();
        }
    }
}
