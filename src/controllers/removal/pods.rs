//! Carries out a removal's steps on pods: surges, marks, evictions, and reads of their disruption budgets.

use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep};

use crate::{
    api::{SurgeRecord, Time},
    cluster::{Event, describe, pods},
    controllers::Context,
    model::{Cluster, Node, Pod},
    planner::removal::{Eviction, EvictionResult, Reply, SurgeResult},
    telemetry::METRICS,
};

const EVICTIONS_AT_ONCE: usize = 8;
/// How long a write is given to show in the model.
const WATCH_LAG: Duration = Duration::from_secs(10);
const MODEL_POLL_PERIOD: Duration = Duration::from_millis(10);

pub(super) async fn read_budget(context: &Context, key: &str) -> Reply {
    Reply::Budget(
        pods::disruptions_allowed(&context.term.client, key).await.map_err(|error| describe(&error)),
    )
}

pub(super) async fn surge(context: &Context, node: &Node, pod: &Pod, record: &SurgeRecord) -> Reply {
    let result = pods::surge(&context.term.client, pod, record).await;
    if result == SurgeResult::Begun {
        let message = format!(
            "taken out of its ReplicaSet, so that its successor starts before node {} is removed",
            node.name
        );
        context.term.recorder.pod(pod, Event::normal("Surge", message));
        await_model(context, pod, |_, pod| pod.is_surging()).await;
    }
    Reply::Surge(result)
}

pub(super) async fn mark(context: &Context, pod: &Pod, time: Time) -> Reply {
    let written = pods::mark(&context.term.client, pod, time).await;
    if written.is_ok() {
        await_model(context, pod, |cluster, pod| cluster.mark_of(pod).is_some()).await;
    }
    Reply::PodWritten(written.map_err(|error| describe(&error)))
}

pub(super) async fn unmark(context: &Context, pod: &Pod) -> Reply {
    let written = pods::unmark(&context.term.client, pod).await;
    if written.is_ok() {
        await_model(context, pod, |cluster, pod| cluster.mark_of(pod).is_none()).await;
    }
    Reply::PodWritten(written.map_err(|error| describe(&error)))
}

pub(super) async fn evict_all(context: &Context, node: &Node, evictions: &[Eviction]) -> Reply {
    let calls: Vec<_> = evictions.iter().map(|eviction| evict(context, node, eviction)).collect();
    Reply::Evictions(stream::iter(calls).buffered(EVICTIONS_AT_ONCE).collect().await)
}

async fn evict(context: &Context, node: &Node, eviction: &Eviction) -> EvictionResult {
    let (recorder, pod) = (&context.term.recorder, &eviction.pod);
    let result = pods::evict(&context.term.client, eviction).await;
    let label = match result {
        EvictionResult::Accepted if eviction.dry_run => return result,
        EvictionResult::Accepted => {
            let message = format!("evicted, because node {} is being removed", node.name);
            recorder.pod(pod, Event::normal("ScaleDown", message));
            "evicted"
        }
        EvictionResult::Gone => "gone",
        EvictionResult::RefusedByBudget(_) => "refused",
        EvictionResult::TryLater(_) | EvictionResult::Failed(_) => "error",
    };
    METRICS.evictions.with_label_values(&[label]).inc();
    if matches!(result, EvictionResult::Accepted | EvictionResult::Gone) {
        if let Some(warning) = &eviction.warning {
            recorder.pod(pod, Event::warning(warning.reason, &warning.message));
        }
        if eviction.awaits_model {
            await_model(context, pod, |_, _| false).await;
        }
    }
    result
}

/// Waits until the model `shows` a write to the pod, or has the pod stopping or gone, so that the next turn counts correctly.
async fn await_model(context: &Context, pod: &Pod, shows: impl Fn(&Cluster, &Pod) -> bool) {
    let deadline = Instant::now() + WATCH_LAG;
    while Instant::now() < deadline {
        let cluster = context.state.model.read().await;
        if cluster.pod(&pod.uid).is_none_or(|pod| pod.is_terminating() || shows(&cluster, pod)) {
            return;
        }
        drop(cluster);
        sleep(MODEL_POLL_PERIOD).await;
    }
}
