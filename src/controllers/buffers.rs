//! Writes to each CapacityBuffer what the capacity pass has found.

use std::sync::Arc;

use async_trait::async_trait;
use kube::{Api, api::Patch};
use serde_json::json;

use super::{
    Context,
    conditions::{merged, outcome_of},
};
use crate::{
    cluster::as_ourselves,
    model::decode::BufferObject,
    planner::BufferReply,
    queue::{Controller, Outcome, Subject},
};

pub(super) struct Buffers {
    context: Arc<Context>,
}

impl Buffers {
    pub(super) fn new(context: Arc<Context>) -> Self {
        Self { context }
    }

    /// Writes by compare-and-swap, so that a buffer that has changed since the pass gets no outdated answer.
    async fn send(&self, BufferReply { buffer, status, conditions }: &BufferReply) -> kube::Result<()> {
        let api = Api::<BufferObject>::namespaced(self.context.term.client.clone(), &buffer.namespace);
        let mut status = json!(status);
        status["conditions"] = json!(merged(&buffer.conditions, conditions, buffer.generation));
        let patch = json!({"metadata": {"resourceVersion": buffer.version}, "status": status});
        api.patch_status(&buffer.name, &as_ourselves(), &Patch::Merge(patch)).await.map(drop)
    }
}

#[async_trait]
impl Controller for Buffers {
    const NAME: &'static str = "CapacityBuffer";
    const WORKERS: usize = 4;

    /// The first pass wakes every buffer that it has news for.
    async fn names(&self) -> Vec<String> {
        Vec::new()
    }

    async fn subject(&self, name: &str) -> Option<Subject> {
        self.context.plan().buffers.contains_key(name).then(Subject::default)
    }

    async fn reconcile(&self, name: &str) -> Outcome {
        let plan = self.context.current_plan();
        let Some(reply) = plan.as_ref().and_then(|plan| plan.buffers.get(name)) else {
            return Outcome::POSTPONED;
        };
        outcome_of(self.send(reply).await, "BufferNotAnswered")
    }
}
