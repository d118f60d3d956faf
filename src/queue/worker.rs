//! Runs one reconcile, and reports its outcome in the status, events, logs and metrics.

use std::{panic::AssertUnwindSafe, sync::Arc};

use chrono::Utc;
use futures::{FutureExt, future::BoxFuture};
use k8s_openapi::api::core::v1::ObjectReference;
use tokio::time::Instant;
use tracing::{info, warn};

use super::{
    Controller, History, Outcome, ReportedCondition, Subject,
    lane::Job,
    settle::{Settled, settle},
};
use crate::{
    api::CommonStatus,
    cluster::{Event, describe},
    telemetry::METRICS,
};

/// A [`Controller`] without its constants, so that it can be boxed and the queue is compiled only once.
pub(super) trait DynController: Send + Sync {
    fn names(&self) -> BoxFuture<'_, Vec<String>>;
    fn subject<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Option<Subject>>;
    fn reconcile<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Outcome>;
    fn reported_conditions(&self, name: &str) -> Vec<ReportedCondition>;
    fn publish<'a>(&'a self, name: &'a str, common: CommonStatus) -> BoxFuture<'a, kube::Result<()>>;
}

impl<C: Controller> DynController for C {
    fn names(&self) -> BoxFuture<'_, Vec<String>> {
        Controller::names(self)
    }

    fn subject<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Option<Subject>> {
        Controller::subject(self, name)
    }

    fn reconcile<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Outcome> {
        Controller::reconcile(self, name)
    }

    fn reported_conditions(&self, name: &str) -> Vec<ReportedCondition> {
        Controller::reported_conditions(self, name)
    }

    fn publish<'a>(&'a self, name: &'a str, common: CommonStatus) -> BoxFuture<'a, kube::Result<()>> {
        Controller::publish(self, name, common)
    }
}

type RecordEvent = Box<dyn Fn(&ObjectReference, Event) + Send + Sync>;

pub(super) struct Worker {
    /// The controller's name.
    pub name: &'static str,
    pub controller: Box<dyn DynController>,
    pub record: RecordEvent,
}

impl Worker {
    pub(super) async fn work(self: Arc<Self>, mut job: Job<History>) -> Job<History> {
        // A panic outside the reconcile itself leaves nothing to report with, so the job is only retried.
        if AssertUnwindSafe(self.attempt(&mut job)).catch_unwind().await.is_err() {
            job.next = Some(Instant::now() + Subject::default().retry.max_delay.get());
            job.is_retry = true;
        }
        job
    }

    async fn attempt(&self, job: &mut Job<History>) {
        let name = job.name.as_str();
        let Some(subject) = self.controller.subject(name).await else {
            _ = METRICS.retries.remove_label_values(&[self.name, name]);
            _ = METRICS.stalled.remove_label_values(&[self.name, name]);
            (job.memory, job.next) = (None, None);
            return;
        };
        let outcome = self.reconcile(name).await;
        let ended = Instant::now();

        let reported_conditions = self.controller.reported_conditions(name);
        let history = job.memory.take().unwrap_or_default();
        let settle = |outcome| {
            settle(outcome, &reported_conditions, &subject, history.clone(), Utc::now(), fastrand::f64())
        };
        let mut settled = settle(outcome);
        if let Some(status) = settled.status.take()
            && let Err(error) = self.controller.publish(name, status).await
            && !settled.is_retry()
        {
            settled = settle(Outcome::failed("StatusNotWritten", describe(&error)));
        }
        self.report(name, &subject, &settled);
        (job.is_retry, job.next) = (settled.is_retry(), settled.delay.map(|delay| ended + delay));
        job.memory = Some(settled.history);
    }

    async fn reconcile(&self, name: &str) -> Outcome {
        let timer = METRICS.reconcile_seconds.with_label_values(&[self.name]).start_timer();
        let reconcile = AssertUnwindSafe(self.controller.reconcile(name)).catch_unwind();
        let outcome = reconcile.await.unwrap_or_else(Outcome::from_panic);
        timer.observe_duration();
        match outcome {
            Outcome::Stalled { .. } => METRICS.stalled.with_label_values(&[self.name, name]).set(1),
            Outcome::Postponed { .. } => {}
            _ => _ = METRICS.stalled.remove_label_values(&[self.name, name]),
        }
        outcome
    }

    fn report(&self, name: &str, subject: &Subject, settled: &Settled) {
        METRICS.reconciles.with_label_values(&[self.name, settled.kind.metric_label()]).inc();
        if settled.is_retry() {
            METRICS.retries.with_label_values(&[self.name, name]).inc();
        }
        if let Some(retry) = &settled.retry_to_log {
            let (attempts, error, next_attempt) =
                (retry.attempts, &retry.last_error, retry.next_attempt_time);
            warn!(controller = self.name, name, attempts, %next_attempt, ?error, "reconcile failed; will retry");
        }
        let Some(reference) = &subject.reference else { return };
        for event in &settled.events {
            if !(settled.is_retry() && event.warning) {
                info!(controller = self.name, name, reason = &*event.reason, detail = ?event.message);
            }
            (self.record)(reference, event.clone());
        }
    }
}
