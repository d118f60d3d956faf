//! Steers the successors of moved pods. Any replica can, because the removals' records say where those are to run.

use std::{sync::Arc, time::Duration};

use k8s_openapi::ByteString;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{sync::watch, time::sleep};

use super::{review, scope::Scope};
use crate::{
    api::RemovalRecord, cluster::ClusterState, model::decode::PodObject, planner::steering::SuccessorSteering,
};

/// A removal evicts nothing in its first 5 s, which leaves time to register the webhook for its pods' namespaces.
const POLL_PERIOD: Duration = Duration::from_secs(1);

fn is_steered(record: &RemovalRecord, state: &ClusterState) -> bool {
    let template = state.templates.resource(&record.template);
    let policy = template.and_then(|template| state.policies.resource(&template.spec.policy_name));
    policy.is_some_and(|policy| policy.spec.steering.moved_pods)
}

/// `None` if the pod is to stay as it is.
pub(super) async fn patch(
    request: &Value,
    steering: &Mutex<SuccessorSteering>,
    state: &ClusterState,
) -> Option<ByteString> {
    let before = &request["object"];
    let mut object = PodObject::deserialize(before).ok()?;
    object.metadata.namespace = request["namespace"].as_str().map(Into::into);
    let (pod, cluster) = (object.to_pod()?, state.model.read().await);
    let admit = |steering: &mut SuccessorSteering| steering.admit(&pod, &cluster, |it| is_steered(it, state));
    let preference = match request["dryRun"].as_bool() {
        Some(true) => admit(&mut steering.lock().clone()),
        _ => admit(&mut steering.lock()),
    };
    let terms = preference?.terms();
    let affinity = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}});
    let mut after = before.clone();
    json_patch::merge(&mut after, &json!({"spec": {"affinity": affinity}}));
    review::difference(before, &after)
}

/// Keeps the scope's namespaces for steering up to date for as long as the runtime lives. None is dropped until every
/// removal has ended, since a successor may be made after its old pod has gone.
pub(super) async fn follow_namespaces(
    state: Arc<ClusterState>,
    scope: watch::Sender<Scope>,
    changed: impl Fn(),
) {
    loop {
        let current = SuccessorSteering::namespaces(&*state.model.read().await, |it| is_steered(it, &state));
        let update = |Scope { steered, .. }: &mut Scope| {
            let before = steered.len();
            match current {
                Some(namespaces) => steered.extend(namespaces),
                None => steered.clear(),
            }
            steered.len() != before
        };
        if scope.send_if_modified(update) {
            changed();
        }
        sleep(POLL_PERIOD).await;
    }
}
