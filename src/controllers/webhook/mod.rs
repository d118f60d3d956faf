//! Gives new pods their readiness gates and preStop sleeps, and steers the successors of moved pods. Every replica serves
//! the webhook, and the leader keeps its certificate and registration.

mod certificate;
mod gates;
mod registration;
mod review;
mod scope;
mod server;
mod steering;

use std::sync::Arc;

use k8s_openapi::api::{admissionregistration::v1::MutatingWebhookConfiguration, core::v1::Secret};
use kube::{Api, ResourceExt, runtime::watcher::Config};
use tokio::{net::TcpListener, sync::watch};

pub(crate) use self::registration::Address;
use self::{certificate::Certificate, registration::Registration, scope::Scope};
use crate::{
    cluster::{ClusterState, Connection, Freshness, Table, Term, follow},
    queue::{Controller, Queue},
};

/// The name of the webhook's Secret, its MutatingWebhookConfiguration and the chart's ClusterRole for it.
const NAME: &str = "tidegate-webhook";

pub(crate) struct Webhook {
    address: Address,
    scope: watch::Receiver<Scope>,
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
        let ((sender, scope), changed) = (watch::channel(Scope::default()), wake(queue.clone()));
        let changed = move || changed(None);
        tokio::spawn(scope::follow_bindings(state.traffic.clone(), sender.clone(), changed.clone()));
        tokio::spawn(steering::follow_namespaces(state.clone(), sender, changed));
        tokio::spawn(server::serve(listener, servers, state));
        Self { address, scope, queue }
    }

    pub(crate) fn begin(&self, term: &Term) {
        let (address, scope) = (self.address.clone(), self.scope.clone());
        self.queue.start(term, Registration { client: term.client.clone(), address, scope });
    }
}
