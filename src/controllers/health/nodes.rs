//! Writes one node's conditions and its taint, from the node as the API server has it now.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tracing::info;

use super::{Evaluation, HealthState, HealthSurvey};
use crate::{
    api::{Diagnosis, ProbeState, Remedy, names},
    cluster::{Event, Recorder, api_code, describe, nodes},
    model::{Node, NodeStatus},
    planner::health::{ConditionChange, NodeHealth},
    queue::{Controller, Outcome, Subject},
    telemetry::METRICS,
};

/// How soon to try again after the node has changed under a write.
const CONFLICT_RETRY: Duration = Duration::from_millis(200);

pub(super) struct NodeWriter(pub Arc<HealthState>);

impl NodeWriter {
    /// Uses the survey's time. A later time could make a remedy due that the survey's count of unhealthy nodes does not cover.
    fn node_health<'a>(
        &self,
        evaluation: &'a Evaluation,
        node: &'a Node,
        node_status: &'a NodeStatus,
    ) -> NodeHealth<'a> {
        let is_ending = self.0.context.plan().ending.contains(&node.name);
        evaluation.policies.node_health(node, node_status, is_ending, &self.0.prober, evaluation.at)
    }

    async fn write(&self, name: &str) -> kube::Result<()> {
        let term = &self.0.context.term;
        let Some(mut object) = nodes::get(&term.client, name).await? else { return Ok(()) };
        let (evaluation, node, node_status) = (self.0.latest(), object.to_node(), object.to_node_status());
        let health = self.node_health(&evaluation, &node, &node_status);
        let (changes, diagnosis) = (health.condition_changes(), health.diagnosis(&evaluation.survey.halted));
        let record = |event: Event| {
            info!(node = name, reason = &*event.reason, detail = ?event.message);
            term.recorder.node(&node, event);
        };
        // Lifting the taint calls a removal off, so it must not wait for any other write.
        if health.needs_taint_change(diagnosis.as_ref()) {
            object = nodes::diagnose(&term.client, &object, diagnosis.as_ref()).await?;
            diagnosis_event(node.diagnosis.as_deref(), diagnosis.as_ref()).into_iter().for_each(record);
        }
        if !changes.is_empty() {
            nodes::change_conditions(&term.client, &object, &changes).await?;
            changes.iter().filter_map(condition_event).for_each(record);
        }
        Ok(())
    }
}

/// A node that is healthy from the start is no news.
fn condition_event(change: &ConditionChange) -> Option<Event> {
    let ConditionChange::Set { kind, state, reason, message, was, .. } = change else { return None };
    let (warning, is_news) = (*state == ProbeState::Failing, *state != was.unwrap_or(ProbeState::Passing));
    if is_news && warning {
        METRICS.problems_raised.with_label_values(&[kind]).inc();
    }
    is_news.then(|| Event { warning, reason: reason.clone().into(), message: message.clone() })
}

fn diagnosis_event(old: Option<&Diagnosis>, new: Option<&Diagnosis>) -> Option<Event> {
    let Diagnosis { policy, probe, .. } = new.or(old)?;
    let say = |what: &str| format!("HealthProbePolicy {policy}, probe {probe}: {what}");
    match (old.map(|it| it.action), new.map(|it| it.action)) {
        (old, new) if old == new => None,
        (_, Some(Remedy::Replace)) => {
            Some(Event::warning("NodeCondemned", say("it is tainted, and is to be replaced")))
        }
        (None, _) => {
            Some(Event::warning("NodeTainted", say(&format!("it has the taint {}", names::UNHEALTHY))))
        }
        (_, Some(_)) => {
            Some(Event::normal("NodeReprieved", say("it is not to be replaced for now, and stays tainted")))
        }
        (_, None) => Some(Event::normal("NodeUntainted", say("its taint is lifted"))),
    }
}

#[async_trait]
impl Controller for NodeWriter {
    const NAME: &'static str = "node-health";
    const WORKERS: usize = 8;

    /// The survey wakes every node that needs a write.
    async fn names(&self) -> Vec<String> {
        Vec::new()
    }

    async fn subject(&self, name: &str) -> Option<Subject> {
        let evaluation =
            Some(self.0.latest()).filter(|evaluation| evaluation.survey.outdated.contains(name))?;
        let node = self.0.context.state.model.read().await.node(name)?.clone();
        Some(Subject {
            reference: Some(Recorder::node_reference(&node)),
            retry: self.node_health(&evaluation, &node, &NodeStatus::default()).retry(),
            ..Subject::default()
        })
    }

    async fn reconcile(&self, name: &str) -> Outcome {
        if self.0.context.health_staleness().is_some() {
            return Outcome::POSTPONED;
        }
        match self.write(name).await {
            Ok(()) => Outcome::DONE,
            Err(error) if matches!(api_code(&error), Some(404 | 409)) => {
                Outcome::POSTPONED.again_in(CONFLICT_RETRY)
            }
            Err(error) => {
                let message = format!("node {name} cannot be written: {}", describe(&error));
                if self.0.failures.lock().insert(name.into(), message.clone()).is_none() {
                    HealthSurvey::wake(&self.0.context.queue);
                }
                Outcome::failed("NodeNotWritten", message)
            }
        }
    }
}
