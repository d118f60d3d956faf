//! Turns each step of a removal into calls to the API server and the group's writer.

use std::sync::Arc;

use tokio::sync::{Mutex, MutexGuard};
use tracing::info;

use super::{load_balancers, pods};
use crate::{
    cloud::fleet::Writer,
    cluster::{self, Event, api_code, nodes},
    controllers::Context,
    model::{GroupId, decode::NodeObject},
    planner::{
        history,
        removal::{NodeEdit, Observed, Reply, Report, Step},
        writer::ProviderError,
    },
    telemetry::METRICS,
};

/// Holds the locks of one reconcile, and releases them when it is dropped.
pub(super) struct Executor<'a> {
    context: &'a Context,
    /// The version of the Node that the next compare-and-swap is based on.
    object: NodeObject,
    /// Whether a compare-and-swap has failed on that version.
    is_outdated: bool,
    budget_lock: &'a Mutex<()>,
    turn: Option<MutexGuard<'a, ()>>,
    writer: Option<Writer<'a>>,
}

impl<'a> Executor<'a> {
    pub(super) fn new(context: &'a Context, budget_lock: &'a Mutex<()>, object: NodeObject) -> Self {
        Self { context, object, is_outdated: false, budget_lock, turn: None, writer: None }
    }

    pub(super) async fn apply(&mut self, step: &Step, observed: &Observed) -> Result<Reply, ProviderError> {
        let (context, node, instance) = (self.context, observed.node(), &observed.record().instance);
        let (client, group) = (&context.term.client, GroupId::from(observed.record()));
        match step {
            Step::ListPods => return Ok(Reply::Pods(nodes::pods(client, &node.name).await?)),
            Step::ListBindings => {
                return Ok(Reply::Bindings(load_balancers::bindings(context, observed.pods())));
            }
            Step::ReadTargets(key) => return Ok(Reply::Targets(load_balancers::targets(context, key).await)),
            Step::ReadNode => return self.read_node(&node.name).await,
            Step::ReadGroup => return self.read_group(&group).await,
            Step::ReadBudget { key, .. } => return Ok(pods::read_budget(context, key).await),
            Step::Save { edit, reports } => return self.save(edit, reports, observed).await,
            Step::Mark(pod, time) => return Ok(pods::mark(context, pod, *time).await),
            Step::Surge(pod, record) => return Ok(pods::surge(context, node, pod, record).await),
            Step::Unmark(pod) => return Ok(pods::unmark(context, pod).await),
            Step::Evict(evictions) => return Ok(pods::evict_all(context, node, evictions).await),
            Step::Spare { .. } => {
                return self.take_writer(&group).await.spare(instance).await.map(Reply::Spared);
            }
            Step::Undo { edit, why } => {
                context.edit_history(|newest, _| history::explain_call_off(newest, &node.uid, why));
                nodes::edit_removal(client, &self.object, edit).await?;
            }
            Step::ClearMarks(marked) => {
                for pod in marked {
                    _ = cluster::pods::unmark(client, pod).await;
                }
            }
            Step::BeginTurn(_) => self.turn = Some(self.budget_lock.lock().await),
            Step::EndTurn(_) => self.turn = None,
            Step::LockGroup => self.writer = Some(self.take_writer(&group).await),
            Step::Terminate { then, min_size } => {
                self.take_writer(&group).await.terminate(instance, &node.name, *then, *min_size).await?;
            }
            Step::DeleteNode => nodes::delete(client, node).await?,
            Step::Report(report) => self.report(report, observed),
            Step::Finish(_) => {}
        }
        Ok(Reply::Done)
    }

    /// The writer that `LockGroup` took, or else a new one.
    async fn take_writer(&mut self, group: &GroupId) -> Writer<'a> {
        match self.writer.take() {
            Some(writer) => writer,
            None => self.context.fleet.writer(group).await,
        }
    }

    async fn read_node(&mut self, name: &str) -> Result<Reply, ProviderError> {
        let object = nodes::get(&self.context.term.client, name).await?;
        let node = object.as_ref().map(NodeObject::to_node);
        if let Some(object) = object.filter(|_| self.is_outdated) {
            (self.object, self.is_outdated) = (object, false);
        }
        Ok(Reply::Node(node.map(Box::new)))
    }

    async fn read_group(&mut self, id: &GroupId) -> Result<Reply, ProviderError> {
        Ok(Reply::Group(match self.context.fleet.fresh_group(id) {
            Some(group) => Some(group),
            None => self.take_writer(id).await.read().await?.map(Arc::new),
        }))
    }

    async fn save(
        &mut self,
        edit: &NodeEdit,
        reports: &[Report],
        observed: &Observed,
    ) -> Result<Reply, ProviderError> {
        let node = match nodes::edit_removal(&self.context.term.client, &self.object, edit).await {
            Ok(object) => {
                self.object = object;
                Some(self.object.to_node())
            }
            // A provider may delete the Node as soon as it has ended the machine.
            Err(error) if api_code(&error) == Some(404) => None,
            Err(error) => {
                self.is_outdated = api_code(&error) == Some(409);
                return Err(error.into());
            }
        };
        reports.iter().for_each(|report| self.report(report, observed));
        Ok(Reply::Node(node.map(Box::new)))
    }

    fn report(&self, report: &Report, observed: &Observed) {
        let (recorder, node, record) = (&self.context.term.recorder, observed.node(), observed.record());
        match report {
            Report::NodeWarning(it) => recorder.node(node, Event::warning(it.reason, &it.message)),
            Report::PodWarning(pod, it) => recorder.pod(pod, Event::warning(it.reason, &it.message)),
            Report::CalledOff(why) => {
                info!(node = %node.name, ?why, "called off a removal");
                recorder.node(
                    node,
                    Event::warning("ScaleDownFailed", format!("the removal is called off: {why}")),
                );
            }
            Report::Terminated => {
                let reason = record.reason.to_string();
                METRICS.nodes_removed.with_label_values(&[&record.template, &reason]).inc();
                info!(node = %node.name, group = record.group, reason, "ended a node's machine");
                if let Some(template) = self.context.state.templates.get(&record.template) {
                    let message = format!("{}: removed node {}, which was {reason}", record.group, node.name);
                    recorder.record(&template.reference, Event::normal("ScaleDown", message));
                }
            }
        }
    }
}
