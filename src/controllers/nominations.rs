//! Writes the latest pass's nominations to the waiting pods, and again whenever the scheduler has cleared them.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::time::Instant;

use super::{CLUSTER, Context};
use crate::{
    cluster::{describe, pods},
    model::{Pod, Symbol},
    planner::steering::{Nominations, nomination_changes},
    queue::{Controller, Outcome},
};

const WRITES_AT_ONCE: usize = 32;
/// After this many writes, the most pressing ones are chosen anew.
const WRITES_PER_RECONCILE: usize = 256;
/// How soon a nomination that the scheduler has cleared is noticed.
const POLL_PERIOD: Duration = Duration::from_millis(100);
/// A pod is not written to again until the model shows a change to it, or for this long.
const WATCH_LAG: Duration = Duration::from_secs(5);

struct Write {
    /// The pod as it was before the write.
    before: Arc<Pod>,
    at: Instant,
}

pub(super) struct Nominator {
    context: Arc<Context>,
    /// The latest write to each pod, by the pod's UID, while the model may not show it.
    written: Mutex<FxHashMap<Arc<str>, Write>>,
}

impl Nominator {
    pub(super) fn new(context: Arc<Context>) -> Self {
        Self { context, written: Mutex::default() }
    }

    pub(super) fn publish(context: &Context, nominations: Nominations) {
        let has_any = !nominations.is_empty();
        let old = context.nominations.write().replace(Arc::new(nominations));
        // The first pass of a term withdraws what an earlier leader has left.
        if has_any || old.is_none_or(|old| !old.is_empty()) {
            context.queue.wake_unless_failing(Self::NAME, CLUSTER);
        }
    }

    /// The first of the changes whose pods have no write under way, which from now on they have.
    fn take_next(&self, mut changes: Vec<(Arc<Pod>, Option<Symbol>)>) -> Vec<(Arc<Pod>, Option<Symbol>)> {
        let (mut written, now) = (self.written.lock(), Instant::now());
        written.retain(|_, write| now < write.at + WATCH_LAG);
        changes.retain(|(pod, _)| written.get(&pod.uid).is_none_or(|write| !Arc::ptr_eq(&write.before, pod)));
        changes.truncate(WRITES_PER_RECONCILE);
        written
            .extend(changes.iter().map(|(pod, _)| (pod.uid.clone(), Write { before: pod.clone(), at: now })));
        changes
    }
}

#[async_trait]
impl Controller for Nominator {
    const NAME: &'static str = "nominations";
    const WORKERS: usize = 1;

    async fn names(&self) -> Vec<String> {
        vec![CLUSTER.into()]
    }

    async fn reconcile(&self, _: &str) -> Outcome {
        let Context { state, term, nominations, .. } = &*self.context;
        let Some(nominations) = nominations.read().clone() else { return Outcome::POSTPONED };
        let changes = self.take_next(nomination_changes(&nominations, &*state.model.read().await));
        let has_more = changes.len() == WRITES_PER_RECONCILE;
        let write = |(pod, node): (Arc<Pod>, Option<Symbol>)| async move {
            pods::nominate(&term.client, &pod, node.as_deref()).await
        };
        let results: Vec<_> =
            stream::iter(changes).map(write).buffer_unordered(WRITES_AT_ONCE).collect().await;
        // A write fails for a pod that has just been bound, or that an admission policy guards. Such a pod must not
        // hold up the others.
        if let Some(Err(error)) = results.first().filter(|_| results.iter().all(Result::is_err)) {
            return Outcome::failed("PodNotNominated", describe(error));
        }
        match has_more {
            true => Outcome::DONE.again_in(Duration::ZERO),
            false if nominations.is_empty() && self.written.lock().is_empty() => Outcome::DONE,
            false => Outcome::DONE.again_in(POLL_PERIOD),
        }
    }
}
