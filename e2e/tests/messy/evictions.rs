//! Watches for an eviction that leaves a workload without a ready pod.

use std::{collections::BTreeMap, pin::pin, time::Duration};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    ResourceExt,
    runtime::{WatchStreamExt, watcher},
};
use tokio::time::Instant;

use super::Scene;
use crate::prelude::*;

/// Tidegate cannot know of a pod that someone deletes, or the scheduler preempts, just as it evicts another.
const COINCIDENCE: Duration = Duration::from_secs(5);

fn is_serving(pod: &Pod) -> bool {
    has_condition(pod, "Ready") && pod.metadata.deletion_timestamp.is_none()
}

fn has_condition(pod: &Pod, type_or_reason: &str) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|it| {
        it.status == "True" && (it.type_ == type_or_reason || it.reason.as_deref() == Some(type_or_reason))
    })
}

/// Returns only once there is such an eviction, and describes it.
pub async fn outage(cluster: &Cluster, scene: &Scene) -> String {
    let pods = kube::Api::<Pod>::default_namespaced(cluster.client.clone());
    let mut changes = pin!(watcher(pods, watcher::Config::default()).default_backoff().touched_objects());
    let (mut serving, mut last_loss) = (BTreeMap::new(), BTreeMap::<_, Instant>::new());
    while let Some(change) = changes.next().await {
        let Ok(pod) = change else { continue };
        let name = pod.name_any();
        let Some(workload) = scene.workloads.iter().find(|it| name.starts_with(&it.name)) else { continue };
        if is_serving(&pod) {
            serving.insert(name, &workload.name);
        } else if serving.remove(&name).is_some() {
            let is_down = serving.values().all(|other| **other != workload.name);
            let is_coincidence = last_loss.get(&workload.name).is_some_and(|at| at.elapsed() < COINCIDENCE);
            if !has_condition(&pod, "EvictionByEvictionAPI") {
                last_loss.insert(&workload.name, Instant::now());
            } else if is_down && !is_coincidence && !workload.may_go_down() {
                return format!("{name} was evicted as the last ready pod of its workload");
            }
        }
    }
    "the watch of pods has ended".into()
}
