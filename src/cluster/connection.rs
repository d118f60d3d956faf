//! Whether the API server answers. Outages are handled here once, and not by each caller's backoff.

use std::time::Duration;

use chrono::Utc;
use futures::{StreamExt, stream::FuturesUnordered};
use kube::{Client, Config};
use tokio::{
    sync::watch,
    time::{Instant, MissedTickBehavior, interval, sleep, timeout},
};
use tracing::{info, warn};

use super::{
    client::{CONNECT_DEADLINE, api_code, describe, standalone, with_deadlines},
    kubeconfig_secret::KubeconfigSecret,
    remote,
};
use crate::{api::Time, telemetry::METRICS};

const PROBE_PERIOD: Duration = Duration::from_secs(1);
const PROBE_PERIOD_IN_OUTAGE: Duration = Duration::from_millis(100);
const PROBE_DEADLINE: Duration = Duration::from_secs(5);

/// How often a lasting failure is logged again.
pub(super) const REMINDER_PERIOD: Duration = Duration::from_secs(30);

/// One period without an outage. Each session has a new client, so that no hung connection is used again.
#[derive(Clone)]
pub struct Session {
    pub id: u64,
    pub client: Client,
    /// When the API server last began to answer again, if this process has seen an outage.
    pub last_outage_ended: Option<Time>,
}

#[derive(Clone)]
pub struct Connection(watch::Receiver<Option<Session>>);

impl Connection {
    /// Probes the API server for as long as the runtime lives.
    pub fn open(mut config: Config) -> Self {
        // kube would otherwise hold a refused eviction for minutes.
        config.default_retry = false;
        config.connect_timeout = Some(CONNECT_DEADLINE);
        Self::keep_open(config.cluster_url.to_string(), move || Client::try_from(config.clone()))
    }

    /// Connects to the workload cluster whose kubeconfig is in this Secret of the cluster that `host` reaches.
    pub(crate) fn open_workload(mut host: Config, secret: &str) -> kube::Result<Self> {
        host.default_retry = false;
        let (host, server) = (standalone(host)?, format!("the cluster in Secret {secret}"));
        let secret = KubeconfigSecret::new(host.clone(), secret);
        Ok(Self::keep_open(server, move || Ok(remote::for_workload(host.clone(), secret.clone()))))
    }

    fn keep_open(
        server: String,
        new_client: impl Fn() -> kube::Result<Client> + Send + Sync + 'static,
    ) -> Self {
        let (sessions, receiver) = watch::channel(None);
        tokio::spawn(async move {
            for id in 1.. {
                let client = connect(&server, &new_client).await;
                // A slow first connection is no sign of an outage: a sidecar or a kubeconfig Secret may be late.
                let last_outage_ended = (id > 1).then(Utc::now);
                info!(%server, "connected to the API server");
                METRICS.connected.set(1);
                sessions.send_replace(Some(Session { id, client: client.clone(), last_outage_ended }));
                let error = await_outage(&client).await;
                warn!(error = error.to_string(), "lost the API server; waiting for it, and removing nothing");
                METRICS.connected.set(0);
                sessions.send_replace(None);
            }
        });
        Self(receiver)
    }

    /// A connection with one session, which never ends.
    #[cfg(test)]
    pub(super) fn fixed(client: Client) -> Self {
        let (sessions, receiver) = watch::channel(Some(Session { id: 1, client, last_outage_ended: None }));
        tokio::spawn(async move { sessions.closed().await });
        Self(receiver)
    }

    /// The id of the present session, if there is one.
    pub fn current(&self) -> Option<u64> {
        self.0.borrow().as_ref().map(|session| session.id)
    }

    /// The present session, or the next one during an outage.
    pub(crate) async fn session(&self) -> Session {
        let session = self.0.clone().wait_for(Option::is_some).await.ok().and_then(|session| session.clone());
        match session {
            Some(session) => session,
            None => std::future::pending().await,
        }
    }

    /// Waits until the session has ended.
    pub async fn ended(&self, session: &Session) {
        let is_over = |current: &Option<Session>| current.as_ref().is_none_or(|it| it.id != session.id);
        // An error means that the runtime is stopping, which ends the session too.
        let _ = self.0.clone().wait_for(is_over).await;
    }
}

/// Returns a new client once the API server answers it.
async fn connect(server: &str, new_client: &(impl Fn() -> kube::Result<Client> + Sync)) -> Client {
    let mut last_report = None::<Instant>;
    let mut report = |error: String| {
        if last_report.is_none_or(|last| last.elapsed() >= REMINDER_PERIOD) {
            warn!(%server, error, "cannot reach the API server; still trying");
            last_report = Some(Instant::now());
        }
    };
    let client = loop {
        match new_client() {
            Ok(client) => break with_deadlines(client),
            Err(error) => report(describe(&error)),
        }
        sleep(PROBE_PERIOD).await;
    };
    // Probes overlap, so that one that hangs does not delay the next.
    let mut probes = FuturesUnordered::new();
    let mut ticks = interval(PROBE_PERIOD_IN_OUTAGE);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            _ = ticks.tick() => probes.push(probe(client.clone())),
            Some(result) = probes.next() => match result {
                Ok(()) => return client,
                Err(error) => report(error.to_string()),
            },
        }
    }
}

async fn await_outage(client: &Client) -> ProbeError {
    loop {
        sleep(PROBE_PERIOD).await;
        // One connection may break while the server is fine, so a failed probe is repeated. A probe that hung is not,
        // since the other connections probably hang too.
        let started = Instant::now();
        if let Err(error) = probe(client.clone()).await
            && (started.elapsed() >= PROBE_DEADLINE || probe(client.clone()).await.is_err())
        {
            return error;
        }
    }
}

#[derive(Debug, thiserror::Error)]
enum ProbeError {
    #[error("{}", describe(.0))]
    Failed(kube::Error),
    #[error("no reply within {PROBE_DEADLINE:?}")]
    Deadline,
}

/// A refusal is an answer too, unless it comes from a proxy that has no server behind it.
async fn probe(client: Client) -> Result<(), ProbeError> {
    match timeout(PROBE_DEADLINE, client.apiserver_version()).await {
        Ok(Ok(_)) => Ok(()),
        Ok(Err(error)) if api_code(&error).is_some_and(|code| code < 500) => Ok(()),
        Ok(Err(error)) => Err(ProbeError::Failed(error)),
        Err(_) => Err(ProbeError::Deadline),
    }
}
