//! Carries out a pass's decisions in the background, so that one slow call does not delay the others.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use chrono::Utc;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::{info, warn};

use super::Trigger;
use crate::{
    api::{RemovalReason, Time},
    cloud::node_groups::ProviderError,
    cluster::{Event, api_code, describe, nodes},
    controllers::Context,
    model::{Change, Cluster, Node, Symbol, decode::NodeObject},
    planner::{
        Action, GroupChange, NewRemoval, SoftTaintChange, WriteFailure,
        history::{self, ChangeEntry},
    },
    queue::Controller,
    telemetry::METRICS,
};

const NODE_WRITES_AT_ONCE: usize = 8;
/// How long the watch may take to show a removal's record, once the write has succeeded or its outcome is unknown.
const WATCH_LAG: Duration = Duration::from_secs(15);
/// How long a failed write to a node is remembered, if no further write is tried.
const FAILURE_MEMORY: Duration = Duration::from_secs(3600);

/// A removal that the model does not show yet, and when its write ended.
type Begun = (RemovalReason, Option<Instant>);

#[derive(Clone)]
pub(super) struct Dispatcher {
    context: Arc<Context>,
    trigger: Arc<Trigger>,
    begun: Arc<Mutex<BTreeMap<Symbol, Begun>>>,
    failures: Arc<Mutex<BTreeMap<Symbol, WriteFailure>>>,
}

impl Dispatcher {
    pub(super) fn new(context: Arc<Context>, trigger: Arc<Trigger>) -> Self {
        Self { context, trigger, begun: Arc::default(), failures: Arc::default() }
    }

    /// The removals that the model does not show yet. The next pass must count them against budgets and minimums.
    pub(super) fn begun(&self, cluster: &Cluster) -> BTreeMap<Symbol, RemovalReason> {
        let mut begun = self.begun.lock();
        begun.retain(|name, (_, written)| {
            let is_unseen = cluster.node(name).is_some_and(|node| node.removal_record.is_none());
            is_unseen && written.is_none_or(|written| written.elapsed() < WATCH_LAG)
        });
        if begun.values().any(|(_, written)| written.is_some()) {
            self.trigger.model_changed(Change::Routine);
        }
        begun.iter().map(|(name, (reason, _))| (name.clone(), *reason)).collect()
    }

    /// The nodes whose last write failed. The next pass spends its budget on other nodes until their retry is due.
    pub(super) fn write_failures(&self, cluster: &Cluster, now: Time) -> BTreeMap<Symbol, WriteFailure> {
        let mut failures = self.failures.lock();
        failures.retain(|name, failure| cluster.node(name).is_some() && now < failure.at + FAILURE_MEMORY);
        failures.clone()
    }

    pub(crate) fn change_group(&self, entry: Option<ChangeEntry>, change: GroupChange) {
        self.context.term.spawn(change_group(self.context.clone(), change, entry));
    }

    pub(crate) fn change_nodes(&self, removals: Vec<NewRemoval>, soft_taints: Vec<SoftTaintChange>) {
        if removals.is_empty() && soft_taints.is_empty() {
            return;
        }
        self.begun
            .lock()
            .extend(removals.iter().map(|it| (it.node.name.clone(), (it.removal_record.reason, None))));
        let this = self.clone();
        self.context.term.spawn(async move {
            stream::iter(removals)
                .for_each_concurrent(NODE_WRITES_AT_ONCE, |removal| this.begin(removal))
                .await;
            for SoftTaintChange { node, unneeded } in soft_taints {
                let client = &this.context.term.client;
                let set_taint =
                    |object| async move { nodes::set_soft_taint(client, &object, unneeded).await };
                _ = this.write(&node, set_taint, |node| node.has_soft_taint == unneeded).await;
            }
        });
    }

    async fn begin(&self, NewRemoval { node, removal_record }: NewRemoval) {
        let (term, reason) = (&self.context.term, removal_record.reason);
        let record =
            |object| async move { nodes::start_removal(&term.client, &object, removal_record).await };
        let written = self.write(&node, record, |node| node.removal_record.is_some()).await;
        if written == Some(false) {
            self.begun.lock().remove(&node.name);
        } else if let Some((_, ended)) = self.begun.lock().get_mut(&node.name) {
            *ended = Some(Instant::now());
        }
        if written == Some(true) {
            info!(node = %node.name, %reason, "removing a node");
            term.recorder.node(&node, removal_event(&node, reason));
        }
    }

    /// Writes to a node, if it is still as the pass saw it. Returns whether the write took effect, or `None` if that is unknown.
    async fn write<F>(
        &self,
        planned: &Node,
        write: impl FnOnce(NodeObject) -> F,
        has_effect: impl Fn(&Node) -> bool,
    ) -> Option<bool>
    where
        F: Future<Output = kube::Result<NodeObject>>,
    {
        let Context { term, state, .. } = &*self.context;
        let attempt = async {
            match nodes::get(&term.client, &planned.name).await? {
                Some(object) if planned.is_same_as(object.to_node()) && state.freshness.is_fresh() => {
                    write(object).await.map(Some)
                }
                _ => Ok(None),
            }
        };
        let written = match attempt.await {
            Ok(Some(object)) if has_effect(&object.to_node()) => {
                self.failures.lock().remove(&planned.name);
                true
            }
            Ok(Some(_)) => {
                self.note_failure(planned, "an admission webhook or policy undoes the change");
                false
            }
            Ok(None) => false,
            Err(error) if matches!(api_code(&error), Some(404 | 409)) => false,
            Err(error) => {
                self.note_failure(planned, &describe(&error));
                return api_code(&error).filter(|code| *code < 500).map(|_| false);
            }
        };
        self.trigger.model_changed(Change::Routine);
        Some(written)
    }

    fn note_failure(&self, node: &Node, why: &str) {
        let message = format!("node {} cannot be marked: {why}", node.name);
        let mut all = self.failures.lock();
        let last = all.get(&node.name);
        if last.is_none_or(|last| last.message != message) {
            self.context.term.recorder.node(node, Event::warning("ScaleDownFailed", &message));
        }
        let failures = last.map_or(0, |last| last.failures).saturating_add(1);
        all.insert(node.name.clone(), WriteFailure { message, failures, at: Utc::now() });
        self.trigger.model_changed(Change::Routine);
    }
}

fn removal_event(node: &Node, reason: RemovalReason) -> Event {
    const EFFECT: &str = "so it leaves its load balancers, and its pods get room elsewhere";
    let notice = node.interruption.as_ref().map(ToString::to_string);
    match (reason, node.retire_reason.as_ref().or(notice.as_ref())) {
        (RemovalReason::Interrupted, _) => {
            let cause = notice.as_deref().unwrap_or("the cloud is taking this node away");
            Event::warning("Interrupted", format!("{cause}, {EFFECT}"))
        }
        (RemovalReason::Requested, Some(why)) => {
            Event::normal("ScaleDown", format!("removing this node: it is {reason}: {why}"))
        }
        _ => Event::normal("ScaleDown", format!("removing this node: it is {reason}")),
    }
}

async fn change_group(context: Arc<Context>, mut change: GroupChange, entry: Option<ChangeEntry>) {
    let (group, template) = (change.group.clone(), change.template.clone());
    let (action, notices) = (change.action.clone(), std::mem::take(&mut change.notices));
    let (progress, result) = context.fleet.writer(&group).await.apply(change).await;
    for entry in entry.into_iter().flat_map(|entry| entry.entries(&progress, result.is_ok(), Utc::now())) {
        context.edit_history(|newest, _| history::record(newest, entry));
    }
    // The template reports these errors, with its next retry. Any other error only needs a new plan.
    if matches!(result, Err(ProviderError::Refused(_) | ProviderError::Unknown(_))) {
        context.queue.wake_unless_failing(super::Templates::NAME, &template);
    }
    let record = |event: Event| {
        match event.warning {
            true => warn!(%group, reason = &*event.reason, detail = ?event.message),
            false => info!(%group, reason = &*event.reason, detail = ?event.message),
        }
        if let Some(stored) = context.state.templates.get(&template) {
            context
                .term
                .recorder
                .record(&stored.reference, Event { message: format!("{group}: {}", event.message), ..event });
        }
    };
    let fail = |reason: &'static str, message: String| {
        METRICS.launch_failures.with_label_values(&[&template, reason]).inc();
        record(Event::warning(reason, message));
    };
    for notice in notices.into_iter().filter(|_| progress.is_ledger_stored) {
        fail(notice.reason, notice.message);
    }
    for instance in progress.ended {
        METRICS.nodes_removed.with_label_values(&[&template, "Unregistered"]).inc();
        record(Event::normal(
            "DeleteUnregistered",
            format!("ended instance {instance}, which is not a node"),
        ));
    }
    match (progress.order, action) {
        (Some(Err(refusal)), _) => fail("FailedToScaleUpGroup", refusal),
        (Some(Ok((before, wanted))), Some(Action::Grow { pods, .. })) => {
            METRICS.nodes_ordered.with_label_values(&[&template]).inc_by((wanted - before).into());
            record(Event::normal(
                "ScaledUpGroup",
                format!("size set from {before} to {wanted}; pods served: {}", pods.len()),
            ));
            let message = format!("pod triggered scale-up: group {group} from {before} to {wanted}");
            let cluster = context.state.model.read().await;
            for pod in &pods {
                let caveat =
                    cluster.unsimulated(pod).map(|need| format!("; it uses {need}, which are not simulated"));
                let event = Event::normal("TriggeredScaleUp", message.clone() + &caveat.unwrap_or_default());
                context.term.recorder.pod(pod, event);
            }
        }
        _ => {}
    }
}
