//! Probes what can be seen only on a node, and reports that in one condition of the node. The operator does the rest.
//!
//! There may be thousands of agents, so one costs the API server two watches and a rare write.

mod events;

use std::{
    collections::BTreeSet,
    fmt::Debug,
    hash::Hash,
    net::UdpSocket,
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Duration,
};

use chrono::Utc;
use futures::{StreamExt, stream::BoxStream};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DynamicObject},
    runtime::{
        WatchStreamExt,
        reflector::{Store, store::Writer},
        watcher::{self, watcher},
    },
};
use serde::de::DeserializeOwned;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};
use tracing::{info, warn};

use crate::{
    api::{AgentReport, HealthProbePolicy, Interruption, ProbeState, RetryPolicy, Time, names},
    cluster::{self, Stored, describe, nodes},
    model::{NodeStatus, decode::NodeObject, digest},
    planner::health::{AgentWork, PolicySet, Readings},
    probes::{
        NodeEvent, Prober, ProberLocation, Runtime,
        kernel::{KernelFindings, KernelMonitor},
    },
};

/// While every probe passes, a report holds for this many of the shortest period. It is renewed halfway.
const PERIODS_WHILE_PASSING: u32 = 60;
/// Any other report expires sooner, since a node may be replaced because of it.
const PERIODS_OTHERWISE: u32 = 6;
const SHORTEST_LIFE: Duration = Duration::from_secs(6);
const LONGEST_LIFE: Duration = Duration::from_secs(600);
/// The least time between two writes.
const PAUSE: Duration = Duration::from_millis(500);

/// Where the agent finds what it probes.
pub struct Paths {
    pub runtime_socket: PathBuf,
    pub kernel_log: PathBuf,
    /// The folder of the programs that `script` probes may run.
    pub scripts: PathBuf,
}

struct Agent {
    client: Client,
    node: Store<NodeObject>,
    policies: Store<cluster::Trimmed<DynamicObject>>,
    prober: Prober,
    kernel: KernelMonitor,
    raise: Box<dyn Fn(NodeEvent) + Send + Sync>,
    /// The names of the events for the scripts that are failing now.
    raised: BTreeSet<String>,
    /// The first notice from the machine's cloud.
    interruption: Arc<OnceLock<Interruption>>,
}

/// Never returns.
pub async fn run(
    client: Client,
    node_name: &str,
    paths: Paths,
    mut notices: BoxStream<'static, Interruption>,
) {
    let changed = Arc::new(Notify::new());
    let own = watcher::Config::default().fields(&format!("metadata.name={node_name}"));
    let node = mirror(Api::all(client.clone()), own, (), changed.clone());
    let (api, kind) = (
        cluster::Store::<HealthProbePolicy>::api(client.clone()),
        ApiResource::erase::<HealthProbePolicy>(&()),
    );
    let policies = mirror(api, watcher::Config::default(), kind, changed.clone());
    _ = tokio::join!(node.wait_until_ready(), policies.wait_until_ready());
    if node.is_empty() {
        warn!(node = node_name, "there is no such node; waiting for it. Check --node-name");
    }
    let interruption = Arc::new(OnceLock::new());
    let (slot, waker) = (interruption.clone(), changed.clone());
    tokio::spawn(async move {
        if let Some(notice) = notices.next().await {
            info!(notice = %slot.get_or_init(|| notice), "the cloud has given notice");
            waker.notify_one();
        }
    });
    let waker = changed.clone();
    let location =
        ProberLocation::Local { runtime: Runtime::at(paths.runtime_socket), scripts: paths.scripts };
    let prober = Prober::new(location, move || waker.notify_one());
    let raise = events::start(client.clone(), node.clone());
    let stored = node.state().pop().and_then(|it| it.to_node_status().agent).unwrap_or_default();
    let kernel = KernelMonitor::new(paths.kernel_log, stored.kernel_faults, changed.clone(), raise.clone());
    let mut agent = Agent {
        client,
        node,
        policies,
        prober,
        kernel,
        raise: Box::new(raise),
        raised: BTreeSet::new(),
        interruption,
    };
    let mut failures = 0u32;
    loop {
        match agent.step().await {
            Ok(rest) => {
                failures = 0;
                sleep(PAUSE).await;
                _ = timeout(rest.saturating_sub(PAUSE), changed.notified()).await;
            }
            Err(error) => {
                failures = failures.saturating_add(1);
                warn!(error = describe(&error), failures, "cannot report; still trying");
                sleep(RetryPolicy::default().delay(failures)).await;
            }
        }
    }
}

fn mirror<K>(api: Api<K>, config: watcher::Config, kind: K::DynamicType, changed: Arc<Notify>) -> Store<K>
where
    K: Resource<DynamicType: Clone + Eq + Hash + Send + Sync>
        + Clone
        + DeserializeOwned
        + Debug
        + Send
        + Sync
        + 'static,
{
    let plural = K::plural(&kind).into_owned();
    let writer = Writer::new(kind);
    let store = writer.as_reader();
    tokio::spawn(watcher(api, config).default_backoff().reflect(writer).for_each(move |event| {
        match event {
            Ok(_) => changed.notify_one(),
            Err(error) => warn!(kind = plural, error = cluster::explain(error), "cannot watch; still trying"),
        }
        std::future::ready(())
    }));
    store
}

impl Agent {
    /// Reports if there is news or the last report is old. Returns how long nothing needs doing.
    async fn step(&mut self) -> kube::Result<Duration> {
        let Some(object) = self.node.state().pop() else { return Ok(LONGEST_LIFE) };
        let (node_status, now) = (object.to_node_status(), Utc::now());
        let policies = self.policies.state().into_iter().filter(|it| it.meta().deletion_timestamp.is_none());
        let (mut readable, mut unreadable) = (Vec::new(), BTreeSet::new());
        for object in policies {
            match (object.name_any(), Stored::from(Arc::unwrap_or_clone(object).0).resource) {
                (_, Ok(policy)) => readable.push(policy),
                (name, Err(_)) => _ = unreadable.insert(name),
            }
        }
        let policies = PolicySet::new(readable, BTreeSet::new(), now);
        let work = policies.for_agent(&object.to_node(), has_host_network(&node_status));
        self.prober.assign(work.assignments.clone());
        self.kernel.assign(work.kernel_checks.clone(), &unreadable);
        self.raise_failures(&work);
        let Some((report, life)) = self.report(&work, now) else { return Ok(LONGEST_LIFE) };

        let unchanged = node_status.agent.as_ref().filter(|old| {
            (&old.readings, &old.failing_checks, &old.interruption)
                == (&report.readings, &report.failing_checks, &report.interruption)
        });
        if let Some(rest) = unchanged.and_then(|old| (old.until - now).to_std().ok()?.checked_sub(life / 2)) {
            return Ok(rest);
        }
        let since = node_status.condition(names::AGENT_CONDITION).and_then(|condition| condition.since);
        nodes::report(&self.client, &object, &report, since.unwrap_or(now)).await?;
        for (probe, reading) in report.readings.iter().filter(|(probe, it)| {
            node_status.agent.as_ref().and_then(|old| old.readings.get(*probe)) != Some(it)
        }) {
            info!(probe, state = ?reading.state, detail = ?reading.message);
        }
        Ok(life / 2)
    }

    /// Raises one event for each script without a condition that has started to fail.
    fn raise_failures(&mut self, work: &AgentWork) {
        let before = std::mem::take(&mut self.raised);
        for (key, _) in &work.assignments {
            let Some(Some(reason)) = work.failure_events.get(key.probe.as_str()) else { continue };
            let Some(failure) = self.prober.reading(key).filter(|it| it.state == ProbeState::Failing) else {
                continue;
            };
            let id = digest(format!("{} {}", key.probe, failure.since));
            self.raised.insert(id.clone());
            if !before.contains(&id) {
                (self.raise)(NodeEvent {
                    id,
                    reason: reason.clone(),
                    message: failure.message,
                    at: failure.since,
                });
            }
        }
    }

    /// The report, and how long it holds. `None` if there is nothing to probe and no notice.
    fn report(&self, work: &AgentWork, now: Time) -> Option<(AgentReport, Duration)> {
        let interruption = self.interruption.get().cloned();
        let period = work.period.or(interruption.as_ref().map(|_| LONGEST_LIFE))?;
        let KernelFindings { mut readings, faults: kernel_faults } = self.kernel.findings();
        let keys = work.assignments.iter().map(|(key, _)| key);
        readings.extend(keys.filter_map(|key| Some((key.probe.to_string(), self.prober.reading(key)?))));
        // A script without a condition says nothing about the node's health, and must not count toward maxUnhealthy.
        for (_, reading) in readings.iter_mut().filter(|(id, _)| work.failure_events.contains_key(*id)) {
            if reading.state == ProbeState::Failing {
                reading.state = ProbeState::Passing;
            }
        }
        let mut failing_checks = work.check_digests.clone();
        failing_checks.retain(|id, _| readings.get(id).is_some_and(|it| it.state == ProbeState::Failing));
        let is_well = readings.values().all(|reading| reading.state == ProbeState::Passing);
        let periods = if is_well { PERIODS_WHILE_PASSING } else { PERIODS_OTHERWISE };
        let life = period.saturating_mul(periods).clamp(SHORTEST_LIFE, LONGEST_LIFE);
        Some((AgentReport { until: now + life, readings, interruption, kernel_faults, failing_checks }, life))
    }
}

/// A socket can be bound only to an address of this network namespace. Nothing is sent.
fn has_host_network(node_status: &NodeStatus) -> bool {
    node_status.address.is_some_and(|address| UdpSocket::bind((address, 0)).is_ok())
}
