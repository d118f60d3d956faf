//! Writes to each ProvisioningRequest what the capacity pass has decided.

use std::sync::Arc;

use async_trait::async_trait;
use kube::{Api, api::Patch};
use serde_json::json;
use tracing::info;

use super::{
    Context,
    conditions::{merged, outcome_of},
};
use crate::{
    cluster::{as_ourselves, exactly},
    model::decode::RequestObject,
    planner::RequestReply,
    queue::{Controller, Outcome, Subject},
};

pub(super) struct Requests {
    context: Arc<Context>,
}

impl Requests {
    pub(super) fn new(context: Arc<Context>) -> Self {
        Self { context }
    }

    /// Writes by compare-and-swap, so that a request that has changed since the pass gets no outdated answer.
    async fn send(&self, reply: &RequestReply) -> kube::Result<()> {
        let request = &reply.request;
        let api = Api::<RequestObject>::namespaced(self.context.term.client.clone(), &request.namespace);
        if reply.is_obsolete {
            let params = exactly(Some(request.uid.clone()), request.version.clone());
            return api.delete(&request.name, &params).await.map(drop);
        }
        let conditions = merged(&request.conditions, &reply.conditions, request.generation);
        let patch =
            json!({"metadata": {"resourceVersion": request.version}, "status": {"conditions": conditions}});
        api.patch_status(&request.name, &as_ourselves(), &Patch::Merge(patch)).await?;
        reply
            .conditions
            .iter()
            .for_each(|it| info!(%request, reason = it.reason, "answered a ProvisioningRequest"));
        Ok(())
    }
}

#[async_trait]
impl Controller for Requests {
    const NAME: &'static str = "ProvisioningRequest";
    const WORKERS: usize = 8;

    /// The first pass wakes every request that it has news for.
    async fn names(&self) -> Vec<String> {
        Vec::new()
    }

    async fn subject(&self, name: &str) -> Option<Subject> {
        self.context.plan().replies.contains_key(name).then(Subject::default)
    }

    async fn reconcile(&self, name: &str) -> Outcome {
        let plan = self.context.current_plan();
        let Some(reply) = plan.as_ref().and_then(|plan| plan.replies.get(name)) else {
            return Outcome::POSTPONED;
        };
        outcome_of(self.send(reply).await, "RequestNotAnswered")
    }
}
