//! Gives a new pod the readiness gates and the preStop sleep that its bindings need.

use std::time::Duration;

use k8s_openapi::{ByteString, api::core::v1::Pod};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::review;
use crate::{cluster::ClusterState, model::Labels, planner::targets::inject};

const CATCH_UP_DEADLINE: Duration = Duration::from_secs(1);
const CATCH_UP_POLL: Duration = Duration::from_millis(20);

/// `None` if the pod is to stay as it is.
pub(super) async fn patch(request: &Value, state: &ClusterState) -> Option<ByteString> {
    // A replica that has just started, or lost the API server for a moment, would miss bindings. A watch that keeps
    // failing is not waited for, or it would slow every pod down.
    let freshness = &state.traffic.freshness;
    let caught_up = async {
        while !freshness.is_fresh() && freshness.failure().is_none() {
            sleep(CATCH_UP_POLL).await;
        }
    };
    _ = timeout(CATCH_UP_DEADLINE, caught_up).await;

    let labels = request["object"]["metadata"]["labels"].as_object()?;
    let labels: Labels =
        labels.iter().filter_map(|(key, value)| Some((key.as_str(), value.as_str()?))).collect();
    let injections = state.traffic.injections(request["namespace"].as_str()?, &labels);
    if injections.is_empty() {
        return None;
    }
    let minor_version = state.model.read().await.minor_version;
    let mut pod = Pod::deserialize(&request["object"]).ok()?;
    // Both sides of the difference lack the fields that are newer than our types, so the patch leaves those alone.
    let before = json!(pod);
    inject(&mut pod, &injections, minor_version);
    review::difference(&before, &json!(pod))
}
