//! Writes one node's conditions and its taint, from the node as the API server has it now.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tracing::info;

use super::{Round, Sweep, Ward};
use crate::{
    api::{Diagnosis, ProbeState, Remedy, names},
    cluster::{Event, Recorder, api_code, describe, nodes},
    model::{Node, Vitals},
    planner::health::{Chart, ConditionChange},
    queue::{Controller, Outcome, Subject},
    telemetry::METRICS,
};

/// For a compare-and-swap that lost.
const SOON: Duration = Duration::from_millis(200);

pub(super) struct NodeHealth(pub Arc<Ward>);

impl NodeHealth {
    /// As of the sweep, so that nothing falls due that its count of unhealthy nodes is too old for.
    fn chart<'a>(&self, round: &'a Round, node: &'a Node, vitals: &'a Vitals) -> Chart<'a> {
        let is_ending = self.0.context.plan().ending.contains(&node.name);
        round.regimen.chart(node, vitals, is_ending, &self.0.prober, round.at)
    }

    async fn write(&self, name: &str) -> kube::Result<()> {
        let term = &self.0.context.term;
        let Some(mut object) = nodes::get(&term.client, name).await? else { return Ok(()) };
        let (round, node, vitals) = (self.0.latest(), object.to_node(), object.to_vitals());
        let chart = self.chart(&round, &node, &vitals);
        let (changes, diagnosis) = (chart.condition_changes(), chart.diagnosis(&round.survey.halted));
        let tell = |event: Event| {
            info!(node = name, reason = event.reason, detail = ?event.message);
            term.recorder.node(&node, event);
        };
        // Lifting a mark calls a removal off, so nothing may stand before that.
        if chart.needs_marking(diagnosis.as_ref()) {
            object = nodes::diagnose(&term.client, &object, diagnosis.as_ref()).await?;
            verdict(node.diagnosis.as_deref(), diagnosis.as_ref()).into_iter().for_each(tell);
        }
        if !changes.is_empty() {
            nodes::change_conditions(&term.client, &object, &changes).await?;
            changes.iter().filter_map(transition).for_each(tell);
        }
        Ok(())
    }
}

/// A node that is healthy from the start is no news.
fn transition(change: &ConditionChange) -> Option<Event> {
    let ConditionChange::Set { kind, state, reason, message, was, .. } = change else { return None };
    let (warning, is_news) = (*state == ProbeState::Failing, *state != was.unwrap_or(ProbeState::Passing));
    if is_news && warning {
        METRICS.problems_raised.with_label_values(&[kind]).inc();
    }
    is_news.then(|| Event { warning, reason, message: message.clone() })
}

fn verdict(old: Option<&Diagnosis>, new: Option<&Diagnosis>) -> Option<Event> {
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
impl Controller for NodeHealth {
    const NAME: &'static str = "node-health";
    const WORKERS: usize = 8;

    /// The sweep wakes every node that needs a write.
    async fn names(&self) -> Vec<String> {
        Vec::new()
    }

    async fn subject(&self, name: &str) -> Option<Subject> {
        let round = Some(self.0.latest()).filter(|round| round.survey.outdated.contains(name))?;
        let node = self.0.context.state.model.read().await.node(name)?.clone();
        Some(Subject {
            reference: Some(Recorder::node_reference(&node)),
            retry: self.chart(&round, &node, &Vitals::default()).retry(),
            ..Subject::default()
        })
    }

    async fn reconcile(&self, name: &str) -> Outcome {
        if self.0.context.health_staleness().is_some() {
            return Outcome::POSTPONED;
        }
        match self.write(name).await {
            Ok(()) => Outcome::DONE,
            Err(error) if matches!(api_code(&error), Some(404 | 409)) => Outcome::POSTPONED.again_in(SOON),
            Err(error) => {
                let message = format!("node {name} cannot be written: {}", describe(&error));
                if self.0.failures.lock().insert(name.into(), message.clone()).is_none() {
                    Sweep::wake(&self.0.context.queue);
                }
                Outcome::failed("NodeNotWritten", message)
            }
        }
    }
}
