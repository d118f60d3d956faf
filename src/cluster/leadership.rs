//! Leader election by Lease. Losing the Lease stops the writes, but never the process.

use std::time::Duration;

use chrono::Utc;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{
    Api,
    api::{ObjectMeta, PostParams},
};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tracing::{info, warn};

use super::{Connection, Fence, client::describe, connection::REMINDER_PERIOD};
use crate::model::decode::timestamp;

const LEASE_NAME: &str = "tidegate";
const LEASE_DURATION: Duration = Duration::from_secs(15);
/// We stop writing this long after our last renewal began, well before another replica may start.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RENEW_PERIOD: Duration = Duration::from_secs(2);
const FOLLOW_PERIOD: Duration = Duration::from_secs(1);
const RETRY_PERIOD: Duration = Duration::from_millis(100);
const ATTEMPT_DEADLINE: Duration = Duration::from_secs(4);

pub(crate) struct Election {
    connection: Connection,
    identity: String,
    /// When our fence closes.
    until: watch::Sender<Option<Instant>>,
    /// Another holder's last renewal, and when we first saw it. The holder's clock is not trusted.
    observed: Option<(LeaseSpec, Instant)>,
}

impl Election {
    pub(crate) fn new(connection: Connection) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "tidegate".into());
        let identity = format!("{host}_{:08x}", fastrand::u32(..));
        Self { connection, identity, until: watch::Sender::new(None), observed: None }
    }

    pub(crate) fn fence(&self) -> Fence {
        Fence::Leased(self.until.subscribe())
    }

    /// Takes and keeps the Lease whenever it can. Never returns.
    pub(crate) async fn campaign(&mut self) {
        let connection = self.connection.clone();
        let mut last_report = None::<Instant>;
        loop {
            let session = connection.session().await;
            let leases = Api::default_namespaced(session.client.clone());
            let round = async {
                let pause = match timeout(ATTEMPT_DEADLINE, self.attempt(&leases)).await {
                    Ok(Ok(true)) => RENEW_PERIOD,
                    Ok(Ok(false)) => FOLLOW_PERIOD,
                    failure => {
                        if last_report.is_none_or(|last| last.elapsed() >= REMINDER_PERIOD) {
                            let error = failure.ok().and_then(Result::err).map(|error| describe(&error));
                            warn!(
                                error = error.as_deref().unwrap_or("no reply"),
                                "cannot read or write the Lease; still trying"
                            );
                            last_report = Some(Instant::now());
                        }
                        RETRY_PERIOD
                    }
                };
                sleep(pause).await;
            };
            tokio::select! {
                () = round => {}
                () = connection.ended(&session) => {}
            }
        }
    }

    /// Hands the Lease back, so that the next leader need not wait for it to run out.
    pub(crate) async fn resign(&mut self) {
        self.until.send_replace(None);
        if self.connection.current().is_none() {
            return;
        }
        let release = async {
            let leases = Api::<Lease>::default_namespaced(self.connection.session().await.client);
            let mut lease = leases.get(LEASE_NAME).await?;
            if lease.spec.get_or_insert_default().holder_identity.take().as_ref() == Some(&self.identity) {
                leases.replace(LEASE_NAME, &PostParams::default(), &lease).await?;
                info!("released the Lease");
            }
            Ok::<_, kube::Error>(())
        };
        if !matches!(timeout(ATTEMPT_DEADLINE, release).await, Ok(Ok(()))) {
            warn!("could not release the Lease; it will run out");
        }
    }

    /// Takes or renews the Lease if we may. Returns whether we hold it.
    async fn attempt(&mut self, leases: &Api<Lease>) -> kube::Result<bool> {
        let started = Instant::now();
        let metadata = ObjectMeta { name: Some(LEASE_NAME.into()), ..ObjectMeta::default() };
        let mut lease = leases.get_opt(LEASE_NAME).await?.unwrap_or(Lease { metadata, spec: None });
        let spec = lease.spec.get_or_insert_default();
        let now = MicroTime(timestamp(Utc::now()));
        if spec.holder_identity.as_ref() != Some(&self.identity) {
            self.until.send_replace(None);
            if !self.is_free(spec, lease.metadata.uid.is_some()) {
                return Ok(false);
            }
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.renew_time = Some(now);
        spec.lease_duration_seconds = Some(LEASE_DURATION.as_secs() as i32);
        match lease.metadata.uid {
            Some(_) => leases.replace(LEASE_NAME, &PostParams::default(), &lease).await?,
            None => leases.create(&PostParams::default(), &lease).await?,
        };
        self.observed = None;
        self.until.send_replace(Some(started + RENEW_DEADLINE));
        Ok(true)
    }

    /// Deleting a Lease does not stop its holder, so one that vanishes must still run out.
    fn is_free(&mut self, spec: &LeaseSpec, exists: bool) -> bool {
        let holder = spec.holder_identity.as_deref().unwrap_or_default();
        if exists && holder.is_empty() {
            return true;
        }
        if exists && self.observed.as_ref().is_none_or(|(seen, _)| seen != spec) {
            if self.observed.as_ref().is_none_or(|(seen, _)| seen.holder_identity != spec.holder_identity) {
                info!(holder, "another replica holds the Lease; standing by");
            }
            self.observed = Some((spec.clone(), Instant::now()));
        }
        self.observed.as_ref().is_none_or(|(seen, since)| {
            let seconds = seen.lease_duration_seconds.and_then(|seconds| u64::try_from(seconds).ok());
            since.elapsed() >= seconds.map_or(LEASE_DURATION, Duration::from_secs)
        })
    }
}
