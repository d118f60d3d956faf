//! Evicts a node's pods within their budgets. A drain that stays blocked is called off, never forced.

use std::time::Duration;

use chrono::Utc;
use futures::{StreamExt, stream};
use k8s_openapi::api::{core::v1 as core, policy::v1::Eviction};
use kube::{Api, api::PostParams, core::Status};
use serde_json::json;

use super::{Look, Removal, SOON, Step};
use crate::{
    api::{Phase, RemovalReason},
    cluster::{Event, api_code, describe},
    model::{Pod, Role},
    planner::{Clearance, is_overdue},
    queue::Outcome,
    telemetry::METRICS,
};

const EVICTIONS_AT_ONCE: usize = 8;
/// How often a refused eviction is tried again, and a stopping pod looked at.
const POLL_PERIOD: Duration = Duration::from_secs(2);

enum Refusal {
    /// Expected: a disruption budget has none left for now.
    ByBudget(String),
    Error(String),
}

impl Removal<'_> {
    pub(super) async fn drain(&mut self, clearance: &Clearance) -> Step {
        let pods = match self.look_again(clearance).await? {
            Look::Clear(pods) => pods,
            Look::TooSoon => return Ok(Outcome::POSTPONED.again_in(SOON)),
            Look::Objection(why) => return self.call_off(&why).await,
        };
        if self.record.phase == Phase::Tainted {
            self.enter(Phase::Draining).await?;
        }
        let is_stopping = |pod: &&Pod| {
            pod.is_terminating() && pod.handling.role != Role::Mirror && !is_overdue(pod, Utc::now())
        };
        let stopping: Vec<_> = pods.iter().filter(is_stopping).collect();
        // Logging, networking and storage daemons must outlive the pods that they serve.
        let mut due: Vec<_> = pods.iter().filter(|pod| pod.is_workload()).map(|pod| (pod, true)).collect();
        if due.is_empty() && stopping.iter().all(|pod| pod.handling.role == Role::Daemon) {
            if let Some(waiting) = self.await_volumes(&pods, clearance).await? {
                return Ok(waiting);
            }
            due = self.daemons_to_evict(&pods).await;
        }

        let evictions: Vec<_> = due.iter().map(|(pod, _)| self.evict(pod, clearance)).collect();
        let results: Vec<_> = stream::iter(evictions).buffered(EVICTIONS_AT_ONCE).collect().await;
        let is_moving = !stopping.is_empty() || results.iter().any(Result::is_ok);
        let refusal = results
            .into_iter()
            .zip(&due)
            .find_map(|(result, (_, must_go))| result.err().filter(|_| *must_go));
        match refusal {
            Some(refusal) => self.bear(refusal, is_moving, clearance).await,
            None if is_moving => {
                Ok(Outcome::waiting("ScaleDownWaiting", "waiting for its pods to stop").again_in(POLL_PERIOD))
            }
            None => {
                self.enter(Phase::Terminating).await?;
                self.terminate(clearance).await
            }
        }
    }

    /// Each with whether it must go. One under a disruption budget must, or ending the machine would get around that.
    async fn daemons_to_evict<'p>(&self, pods: &'p [Pod]) -> Vec<(&'p Pod, bool)> {
        let cluster = self.context.state.model.read().await;
        // A daemon that tolerates every taint comes back, and is not chased.
        let is_original = |pod: &&Pod| {
            pod.handling.role == Role::Daemon && !pod.is_terminating() && pod.created <= self.record.since
        };
        let choose = |pod: &'p Pod| {
            let has_budget = cluster.budgets.values().any(|budget| budget.covers(pod));
            let is_wanted =
                pod.handling.evict_daemon.unwrap_or(has_budget || self.record.reason != RemovalReason::Empty);
            is_wanted.then_some((pod, has_budget))
        };
        pods.iter().filter(is_original).filter_map(choose).collect()
    }

    /// The timeout runs only while nothing moves: pods that go in turn are refused while the one before them stops.
    async fn bear(&mut self, refusal: Refusal, is_moving: bool, clearance: &Clearance) -> Step {
        let since = (!is_moving).then(|| self.record.refused_since.unwrap_or_else(Utc::now));
        let timeout = clearance.rules.drain.timeout;
        let (Refusal::ByBudget(why) | Refusal::Error(why)) = &refusal;
        if since.is_some_and(|since| Utc::now() >= since + timeout.get()) {
            return self.call_off(&format!("evictions were refused for {timeout}: {why}")).await;
        }
        if self.record.refused_since != since {
            self.record.refused_since = since;
            self.save().await?;
        }
        Ok(match refusal {
            Refusal::ByBudget(why) => Outcome::waiting("ScaleDownWaiting", why).again_in(POLL_PERIOD),
            Refusal::Error(why) => Outcome::failed("ScaleDownFailed", why),
        })
    }

    async fn evict(&self, pod: &Pod, clearance: &Clearance) -> Result<(), Refusal> {
        let term = &self.context.term;
        let cap = clearance.rules.drain.max_pod_grace_period.map(|cap| cap.get().as_secs().max(1));
        let eviction = json!({
            "apiVersion": <Eviction as k8s_openapi::Resource>::API_VERSION,
            "kind": "Eviction",
            "metadata": {"name": pod.name},
            "deleteOptions": {
                "preconditions": {"uid": *pod.uid},
                "gracePeriodSeconds": cap.filter(|cap| *cap < pod.handling.grace_seconds.into()),
            },
        });
        let pods = Api::<core::Pod>::namespaced(term.client.clone(), &pod.identity.namespace);
        let result = pods
            .create_subresource::<_, Status>("eviction", &pod.name, &PostParams::default(), &eviction)
            .await;
        let (label, result) = match result {
            Ok(_) => {
                term.recorder.pod(
                    pod,
                    Event::normal(
                        "ScaleDown",
                        format!("evicted, because node {} is being removed", self.node.name),
                    ),
                );
                ("evicted", Ok(()))
            }
            Err(error) => {
                let why = format!("pod {pod} cannot be evicted: {}", describe(&error));
                match api_code(&error) {
                    // It is gone, or another pod has its name. The next look tells.
                    Some(404 | 409) => ("gone", Ok(())),
                    Some(429) => ("refused", Err(Refusal::ByBudget(why))),
                    _ => ("error", Err(Refusal::Error(why))),
                }
            }
        };
        METRICS.evictions.with_label_values(&[label]).inc();
        result
    }
}
