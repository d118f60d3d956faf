//! Puts a pod back into its ReplicaSet once its surge has lost its purpose. This needs no policy and no removal.

use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, stream};

use super::{CLUSTER, Context};
use crate::{
    cluster::{describe, pods},
    planner::restorations,
    queue::{Controller, Outcome, Queue},
};

const WRITES_AT_ONCE: usize = 8;

pub(super) struct Surges {
    context: Arc<Context>,
}

impl Surges {
    pub(super) fn new(context: Arc<Context>) -> Self {
        Self { context }
    }

    pub(super) fn wake(queue: &Queue) {
        queue.wake_unless_failing(Self::NAME, CLUSTER);
    }
}

#[async_trait]
impl Controller for Surges {
    const NAME: &'static str = "surges";
    const WORKERS: usize = 1;

    async fn names(&self) -> Vec<String> {
        vec![CLUSTER.into()]
    }

    async fn reconcile(&self, _: &str) -> Outcome {
        let Context { state, term, .. } = &*self.context;
        if self.context.staleness().is_some() {
            return Outcome::POSTPONED;
        }
        let due = restorations(&*state.model.read().await);
        let restore = |restoration| async move { pods::restore(&term.client, &restoration).await };
        let results: Vec<_> = stream::iter(due).map(restore).buffer_unordered(WRITES_AT_ONCE).collect().await;
        match results.into_iter().find_map(Result::err) {
            Some(error) => Outcome::failed("PodNotRestored", describe(&error)),
            None => Outcome::DONE,
        }
    }
}
