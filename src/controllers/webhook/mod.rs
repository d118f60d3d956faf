//! Gives new pods their readiness gates and preStop sleeps. Every replica serves the webhook, and the leader keeps its
//! certificate and registration.

mod certificate;
mod registration;
mod review;
mod scope;
mod server;

use std::sync::Arc;

use k8s_openapi::api::{admissionregistration::v1::MutatingWebhookConfiguration, core::v1::Secret};
use kube::{Api, ResourceExt, runtime::watcher::Config};
use tokio::{net::TcpListener, sync::watch};

pub(crate) use self::registration::Address;
use self::{certificate::Certificate, registration::Registration, scope::BoundNamespaces};
use crate::{
    cluster::{ClusterState, Connection, Freshness, Table, Term, follow},
    queue::{Controller, Queue},
};

/// The name of the webhook's Secret, its MutatingWebhookConfiguration and the chart's ClusterRole for it.
const NAME: &str = "tidegate-webhook";

pub(crate) struct Webhook {
    address: Address,
    namespaces: watch::Receiver<BoundNamespaces>,
    queue: Queue,
}

impl Webhook {
    /// Serves for as long as the runtime lives.
    pub(crate) fn serve(
        listener: TcpListener,
        address: Address,
        connection: &Connection,
        state: Arc<ClusterState>,
    ) -> Self {
        let (queue, freshness) = (Queue::default(), Freshness::new(connection.clone()));
        let wake = |queue: Queue| move |_: Option<&str>| queue.wake_unless_failing(Registration::NAME, NAME);
        let named = Config::default().fields(&format!("metadata.name={NAME}"));

        let servers = Table::default();
        let server = |secret| Certificate::read(&secret)?.server().ok();
        let secrets = servers.feed(Secret::name_any, server, wake(queue.clone()));
        tokio::spawn(follow(&freshness, "secrets", Api::default_namespaced, named.clone(), secrets));
        let registrations =
            Table::default().feed(MutatingWebhookConfiguration::name_any, |_| Some(()), wake(queue.clone()));
        tokio::spawn(follow(&freshness, "mutatingwebhookconfigurations", Api::all, named, registrations));
        let ((sender, namespaces), changed) = (watch::channel(None), wake(queue.clone()));
        tokio::spawn(scope::follow_namespaces(state.traffic.clone(), sender, move || changed(None)));
        tokio::spawn(server::serve(listener, servers, state));
        Self { address, namespaces, queue }
    }

    pub(crate) fn begin(&self, term: &Term) {
        let (address, namespaces) = (self.address.clone(), self.namespaces.clone());
        self.queue.start(term, Registration { client: term.client.clone(), address, namespaces });
    }
}
