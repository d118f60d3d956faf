//! The other side of the simulated cloud: it launches machines, registers their nodes, and plays their kubelets.
//!
//! All lasting state is in the cluster, so this can run inside the operator or in a process of its own.

mod cloud;
mod kubelet;
mod node;
mod slices;
mod view;

use std::{pin::pin, sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, runtime::watcher};
use tokio::time::sleep;
use tracing::debug;

use self::{cloud::Cloud, kubelet::Kubelet, node::Nodes, view::View};
use crate::{
    api,
    cluster::{ClusterState, Connection, Term, Trimmed, describe},
    queue::{Outcome, Queue},
};

/// A label on the nodes whose kubelet is played here.
pub const KUBELET_LABEL: &str = "simulated.tidegate.dev/kubelet";

/// Half of what the node lifecycle controller waits for by default.
pub(crate) const DEFAULT_HEARTBEAT: api::Duration = api::Duration::seconds(20);

const POLL_PERIOD: Duration = Duration::from_secs(1);

/// Plays the machines for one term.
pub(crate) fn begin(connection: &Connection, term: &Term, heartbeat: Duration) {
    let queue = Queue::default();
    let view = Arc::new(View::watch(connection, term, &queue));
    queue.start(term, Cloud(view.clone()));
    queue.start(term, Nodes::new(view.clone(), heartbeat));
    queue.start(term, Kubelet(view));
}

/// Like [`begin`], once a template names the simulated provider and a simulated group has grown.
///
/// Until there is such a template, this makes no call to the API server.
pub(crate) fn begin_when_used(connection: &Connection, term: &Term, state: Arc<ClusterState>) {
    let (connection, own_term) = (connection.clone(), term.clone());
    term.spawn_endless(async move {
        while state.templates.find("", |template| template.spec.provider.simulated.is_some()).is_empty() {
            sleep(POLL_PERIOD).await;
        }
        await_first_record(&own_term.client).await;
        begin(&connection, &own_term, DEFAULT_HEARTBEAT.get());
    });
}

/// A template in DryRun never writes a record, and so never costs a watch of every pod.
async fn await_first_record(client: &Client) {
    let records = Api::<Trimmed<ConfigMap>>::default_namespaced(client.clone());
    let mut events = pin!(watcher(records, view::cloud_records().timeout(30)));
    while let Some(event) = events.next().await {
        match event {
            Ok(watcher::Event::Apply(_) | watcher::Event::InitApply(_)) => return,
            Ok(_) => {}
            Err(error) => {
                debug!(%error, "cannot watch the simulated cloud");
                sleep(POLL_PERIOD).await;
            }
        }
    }
}

/// An object that was deleted or changed meanwhile is not a failure, and is looked at again shortly.
fn outcome(result: kube::Result<Option<Duration>>) -> Outcome {
    match result {
        Ok(Some(delay)) => Outcome::DONE.again_in(delay),
        Ok(None) => Outcome::DONE,
        Err(kube::Error::Api(status))
            if status.is_not_found() || status.is_conflict() || status.is_already_exists() =>
        {
            Outcome::DONE.again_in(Duration::from_millis(500))
        }
        Err(error) => Outcome::failed("SimulationFailed", describe(&error)),
    }
}
