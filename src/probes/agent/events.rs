//! Records the agent's events on its node.

use kube::{Client, runtime::reflector::Store};
use tokio::{sync::mpsc, time::sleep};
use tracing::warn;

use crate::{
    api::RetryPolicy,
    cluster::{Event, Recorder, api_code, create_event, describe},
    model::decode::NodeObject,
    probes::NodeEvent,
};

/// When this many events wait for the API server, further ones are dropped.
const BACKLOG: usize = 1000;

/// Returns a function that queues an event. Each is sent until the API server has accepted or refused it.
pub(super) fn start(client: Client, node: Store<NodeObject>) -> impl Fn(NodeEvent) + Clone + Send + Sync {
    let (queue, mut queued) = mpsc::channel::<NodeEvent>(BACKLOG);
    tokio::spawn(async move {
        while let Some(NodeEvent { id, reason, message, at }) = queued.recv().await {
            let Some(object) = node.state().pop() else { continue };
            let (subject, event) =
                (Recorder::node_reference(&object.to_node()), Event::warning(reason, message));
            for failures in 1.. {
                let Err(error) = create_event(&client, &subject, &event, at, &id).await else { break };
                match api_code(&error) {
                    // An earlier run of the agent has recorded this event.
                    Some(409) => break,
                    Some(400 | 403 | 422) => {
                        warn!(error = describe(&error), "an event was refused");
                        break;
                    }
                    _ => sleep(RetryPolicy::default().delay(failures)).await,
                }
            }
        }
    });
    move |event| _ = queue.try_send(event)
}
