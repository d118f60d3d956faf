//! Watches that never give up, and that know whether they are up to date.
//!
//! This file retries, and reports each watch's state to its [`Freshness`]. A `Reflector` makes one attempt, `protocol`
//! sends the requests, and a [`Mirror`] decodes and keeps the objects. Only the mirror is compiled once for each kind.

mod freshness;
mod handler;
mod protocol;
mod reflector;
#[cfg(test)]
mod tests;

use std::{panic::AssertUnwindSafe, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use kube::{Api, Client, Resource, runtime::watcher};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};
use tracing::warn;

pub use self::protocol::explain;
pub(crate) use self::{freshness::Freshness, handler::Handler};
use self::{freshness::WatchState, reflector::Reflector};
pub(super) use self::{
    protocol::{Collection, PAGE_SIZE, Pages, WatchError},
    reflector::{Mirror, Received},
};
use super::Session;

/// An API server that is starting refuses requests for a few seconds, so retries begin fast.
const FAST_RETRY: Duration = Duration::from_millis(100);
const FAST_RETRIES_FOR: Duration = Duration::from_secs(20);
const SLOW_RETRY: Duration = Duration::from_secs(2);
/// How often we ask again for a kind that we may not read and can do without.
const FORBIDDEN_RETRY: Duration = Duration::from_secs(30);
/// How often we ask again for a kind whose CRD is not installed.
pub(super) const ABSENT_RETRY: Duration = Duration::from_secs(5);
/// The same for a kind that most clusters never have, or that comes only with a restart of the API server.
pub(super) const RARE_RETRY: Duration = Duration::from_secs(60);
/// A failure is reported once it has lasted this long.
const REPORT_AFTER: Duration = Duration::from_secs(3);

/// The failures in spite of which a watch counts as up to date.
#[derive(Clone, Copy, Default)]
pub(super) struct Tolerance {
    /// The API server need not serve the kind, which then has no objects. We ask for it again after this long.
    pub absent: Option<Duration>,
    /// The API server may forbid us to read the kind.
    pub forbidden: bool,
}

/// Passes the objects of a collection to a handler, until the future is dropped. Only the selectors of `config` count.
pub fn follow<K: Resource + DeserializeOwned + 'static>(
    freshness: &Freshness,
    kind: &str,
    api: impl Fn(Client) -> Api<K> + Send + Sync + 'static,
    config: watcher::Config,
    handler: Handler<K>,
) -> BoxFuture<'static, ()> {
    let collection = move |client: &Client| Collection {
        path: api(client.clone()).resource_url().into(),
        label_selector: config.label_selector.clone(),
        field_selector: config.field_selector.clone(),
        is_metadata_only: K::metadata_api(),
    };
    let watch = Watch {
        freshness: freshness.clone(),
        kind: kind.into(),
        collection: Box::new(collection),
        tolerance: handler.tolerance,
        mirror: Box::new(handler),
    };
    watch.start()
}

pub(super) struct Watch {
    pub freshness: Freshness,
    /// Names the watch in messages. It must be unique within its [`Freshness`].
    pub kind: String,
    /// The collection depends on the client, which knows the operator's namespace.
    pub collection: Box<dyn Fn(&Client) -> Collection + Send + Sync>,
    pub tolerance: Tolerance,
    pub mirror: Box<dyn Mirror>,
}

/// Whether a watch gets its kind, or fails in a way that its [`Tolerance`] allows.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Availability {
    Readable,
    Absent,
    Forbidden,
}

/// What a watch remembers of its failures since it last worked.
struct Failures {
    since: Instant,
    /// The error that was logged last.
    logged: Option<String>,
    /// The last attempt's failure, if it was tolerated.
    tolerated: Option<Availability>,
}

impl Failures {
    fn starting_now() -> Self {
        Self { since: Instant::now(), logged: None, tolerated: None }
    }
}

impl Watch {
    /// Makes the freshness stale at once, and returns the work of keeping the mirror up to date.
    pub(super) fn start(self) -> BoxFuture<'static, ()> {
        self.set_state(WatchState::Listing);
        Box::pin(async move {
            let connection = &self.freshness.connection;
            loop {
                let session = connection.session().await;
                tokio::select! {
                    () = self.run(&session) => {}
                    () = connection.ended(&session) => self.set_state(WatchState::Listing),
                }
            }
        })
    }

    /// Never returns. After any error it lists again, since events may have been missed.
    async fn run(&self, session: &Session) {
        let collection = (self.collection)(&session.client);
        let mut failures = Failures::starting_now();
        loop {
            // A watch that died of a panic would go on looking up to date.
            let attempt = AssertUnwindSafe(self.list_and_watch(session, &collection)).catch_unwind();
            let (error, synced_at) = attempt.await.unwrap_or((WatchError::Panicked, None));
            match synced_at {
                Some(synced_at) if synced_at.elapsed() > REPORT_AFTER => failures = Failures::starting_now(),
                Some(_) => failures.tolerated = None,
                None => {}
            }
            sleep(self.handle_failure(session, error, &mut failures).await).await;
        }
    }

    /// Runs until the first error. Returns that error, and when the mirror had caught up, if it had.
    async fn list_and_watch(
        &self,
        session: &Session,
        collection: &Collection,
    ) -> (WatchError, Option<Instant>) {
        let mut reflector = Reflector::new(&session.client, collection, &self.kind, &*self.mirror);
        let resource_version = match reflector.list().await {
            Ok(resource_version) => resource_version,
            Err(error) => return (error, None),
        };
        self.set_synced(session, Availability::Readable).await;
        let synced_at = Instant::now();
        let Err(error) = reflector.watch(resource_version).await;
        (error, Some(synced_at))
    }

    /// Returns how long to wait before the next attempt.
    async fn handle_failure(
        &self,
        session: &Session,
        error: WatchError,
        failures: &mut Failures,
    ) -> Duration {
        let tolerated_before = failures.tolerated.take();
        let failing_for = failures.since.elapsed();
        if let (WatchError::NotServed, Some(retry)) = (&error, self.tolerance.absent) {
            failures.tolerated = Some(Availability::Absent);
            if tolerated_before != failures.tolerated {
                for key in self.mirror.keys().await {
                    self.mirror.remove(&key).await;
                }
                self.set_synced(session, Availability::Absent).await;
            }
            return retry;
        }
        if failing_for < REPORT_AFTER {
            self.set_state(WatchState::Listing);
        } else if error.is_forbidden() && self.tolerance.forbidden {
            failures.tolerated = Some(Availability::Forbidden);
            if tolerated_before != failures.tolerated {
                let error = error.to_string();
                warn!(kind = self.kind, error, "may not watch; deciding without it, and more cautiously");
                self.set_synced(session, Availability::Forbidden).await;
            }
            // An API server that is starting may forbid what it then allows.
            return if failing_for < FAST_RETRIES_FOR { SLOW_RETRY } else { FORBIDDEN_RETRY };
        } else {
            self.set_failing(error.to_string(), failures);
        }
        if failing_for < FAST_RETRIES_FOR { FAST_RETRY } else { SLOW_RETRY }
    }

    async fn set_synced(&self, session: &Session, availability: Availability) {
        self.mirror.set_availability(availability).await;
        self.set_state(WatchState::Synced(session.id));
        self.mirror.freshness_changed();
    }

    fn set_failing(&self, error: String, failures: &mut Failures) {
        self.set_state(WatchState::Failing(error.clone()));
        if failures.logged.as_ref() != Some(&error) {
            warn!(kind = self.kind, error, "cannot watch; still trying, and changing nothing meanwhile");
            self.mirror.freshness_changed();
            failures.logged = Some(error);
        }
    }

    fn set_state(&self, state: WatchState) {
        self.freshness.set(&self.kind, state);
    }
}
