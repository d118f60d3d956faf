//! Records Kubernetes events in the background.

use std::{borrow::Cow, time::Duration};

use chrono::Utc;
use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1 as events},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{
    Api, Client,
    api::{ObjectMeta, PostParams},
};
use tokio::sync::mpsc;
use tracing::debug;

use super::describe;
use crate::{
    api::{Time, names},
    model::{Node, Pod, decode::timestamp},
};

/// The API server drops an event after an hour, so a reason that still holds is recorded again after this long.
pub(crate) const EVENT_REFRESH: Duration = Duration::from_secs(45 * 60);
/// The API refuses a longer note.
const MAX_NOTE_BYTES: usize = 1024;
/// When this many events wait to be sent, further events are dropped.
const BACKLOG: usize = 20_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub warning: bool,
    pub reason: Cow<'static, str>,
    pub message: String,
}

impl Event {
    pub(crate) fn normal(reason: &'static str, message: impl Into<String>) -> Self {
        Self { warning: false, reason: reason.into(), message: message.into() }
    }

    pub fn warning(reason: impl Into<Cow<'static, str>>, message: impl Into<String>) -> Self {
        Self { warning: true, reason: reason.into(), message: message.into() }
    }
}

type Queued = (ObjectReference, Event, Time);

/// Sends events in the background, so that no decision waits for one. Callers must not repeat themselves.
///
/// kube's recorder would merge events that differ only in their message, and keep the first.
#[derive(Clone)]
pub struct Recorder {
    /// Events about Tidegate's own resources overtake those about pods and nodes, of which there may be thousands.
    own: mpsc::Sender<Queued>,
    bulk: mpsc::Sender<Queued>,
}

impl Recorder {
    /// Returns the recorder, and the future that sends its events.
    pub(super) fn new(client: Client) -> (Self, impl Future<Output = ()>) {
        let (own, mut own_queue) = mpsc::channel(BACKLOG);
        let (bulk, mut bulk_queue) = mpsc::channel(BACKLOG);
        let send = async move {
            loop {
                tokio::select! {
                    biased;
                    Some(queued) = own_queue.recv() => send(&client, queued).await,
                    Some(queued) = bulk_queue.recv() => send(&client, queued).await,
                    else => return,
                }
            }
        };
        (Self { own, bulk }, send)
    }

    pub fn record(&self, subject: &ObjectReference, event: Event) {
        let is_core = subject.api_version.as_deref() == Some("v1");
        let queue = if is_core { &self.bulk } else { &self.own };
        if queue.try_send((subject.clone(), event, Utc::now())).is_err() {
            debug!("dropped an event: too many are waiting");
        }
    }

    pub fn pod(&self, pod: &Pod, event: Event) {
        let namespace = Some(pod.identity.namespace.to_string());
        self.record(&ObjectReference { namespace, ..core_reference("Pod", &pod.name, &pod.uid) }, event);
    }

    pub fn node(&self, node: &Node, event: Event) {
        self.record(&Self::node_reference(node), event);
    }

    pub(crate) fn node_reference(node: &Node) -> ObjectReference {
        core_reference("Node", &node.name, &node.uid)
    }
}

fn core_reference(kind: &str, name: &str, uid: &str) -> ObjectReference {
    ObjectReference {
        api_version: Some("v1".into()),
        kind: Some(kind.into()),
        name: Some(name.into()),
        uid: Some(uid.into()),
        ..ObjectReference::default()
    }
}

async fn send(client: &Client, (subject, event, time): Queued) {
    let id = format!("{:x}", time.timestamp_nanos_opt().unwrap_or_default());
    if let Err(error) = create_event(client, &subject, &event, time, &id).await {
        debug!(error = describe(&error), "could not record an event");
    }
}

/// `id` ends the event's name, so the API server refuses a second event of this subject with the same one.
pub(crate) async fn create_event(
    client: &Client,
    subject: &ObjectReference,
    event: &Event,
    time: Time,
    id: &str,
) -> kube::Result<()> {
    let api = Api::namespaced(client.clone(), subject.namespace.as_deref().unwrap_or("default"));
    let mut note = event.message.clone();
    if note.len() > MAX_NOTE_BYTES {
        note.truncate(note.floor_char_boundary(MAX_NOTE_BYTES - 3));
        note.push_str("...");
    }
    let name = subject.name.as_deref().unwrap_or_default();
    let stem = name[..name.floor_char_boundary(200)].trim_end_matches(['-', '.']);
    let object = events::Event {
        metadata: ObjectMeta { name: Some(format!("{stem}.{id}")), ..ObjectMeta::default() },
        event_time: Some(MicroTime(timestamp(time))),
        type_: Some(if event.warning { "Warning" } else { "Normal" }.into()),
        reason: Some(event.reason.to_string()),
        action: Some(event.reason.to_string()),
        note: Some(note),
        regarding: Some(subject.clone()),
        reporting_controller: Some(names::MANAGER.into()),
        reporting_instance: Some(names::MANAGER.into()),
        ..events::Event::default()
    };
    api.create(&PostParams::default(), &object).await.map(drop)
}
