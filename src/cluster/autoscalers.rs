//! Watches the Leases and the status ConfigMaps by which Cluster Autoscaler shows that it runs.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use chrono::{DateTime, Utc};
use k8s_openapi::api::{coordination::v1::Lease, core::v1::ConfigMap};
use kube::{
    Api,
    api::{ApiResource, DynamicObject},
    runtime::watcher::Config,
};
use parking_lot::Mutex;

use super::{Freshness, Handler, Update, follow, state::Notify};
use crate::{
    api::{Time, names},
    model::{Change, Heartbeat, HeartbeatKind, HeartbeatSource, OtherAutoscalers},
};

#[derive(Clone)]
pub(crate) struct AutoscalerWatches {
    seen: Arc<Mutex<OtherAutoscalers>>,
    started: Arc<Mutex<BTreeSet<(HeartbeatKind, String)>>>,
    freshness: Freshness,
    notify: Notify,
}

impl AutoscalerWatches {
    pub(super) fn start(freshness: Freshness, notify: Notify) -> Self {
        let watches = Self { seen: Arc::default(), started: Arc::default(), freshness, notify };
        [HeartbeatKind::Lease, HeartbeatKind::ConfigMap]
            .into_iter()
            .for_each(|kind| watches.watch(kind, kind.default_name()));
        watches
    }

    pub(crate) fn seen(&self) -> OtherAutoscalers {
        self.seen.lock().clone()
    }

    /// Starts to watch the objects of this name in every namespace. RBAC can permit a watch on a single name.
    pub(super) fn watch(&self, kind: HeartbeatKind, name: &str) {
        if !self.started.lock().insert((kind, name.into())) {
            return;
        }
        let resource = match kind {
            HeartbeatKind::Lease => ApiResource::erase::<Lease>(&()),
            HeartbeatKind::ConfigMap => ApiResource::erase::<ConfigMap>(&()),
        };
        let (label, named) = (format!("{} named {name}", resource.plural), format!("metadata.name={name}"));
        let handler = Heartbeats { watches: self.clone(), kind, name: name.into() }.into_handler();
        let api = move |client| Api::all_with(client, &resource);
        tokio::spawn(follow(&self.freshness, &label, api, Config::default().fields(&named), handler));
    }
}

/// The holder's last renewal, or `None` if nobody holds the Lease.
fn lease_heartbeat(lease: &DynamicObject) -> Option<Heartbeat> {
    let spec = &lease.data["spec"];
    spec["holderIdentity"].as_str().filter(|holder| !holder.is_empty())?;
    let duration = Duration::from_secs(spec["leaseDurationSeconds"].as_u64()?);
    Some(Heartbeat { at: spec["renewTime"].as_str()?.parse().ok()?, duration: Some(duration) })
}

/// The status's last update, or `None` if Tidegate wrote that in Cluster Autoscaler's place.
fn status_heartbeat(status: &DynamicObject) -> Option<Heartbeat> {
    let field = format!("f:{}", names::STATUS_LAST_UPDATED);
    let mut ours = status
        .metadata
        .managed_fields
        .iter()
        .flatten()
        .filter(|it| it.manager.as_deref() == Some(names::MANAGER));
    if ours.any(|it| {
        it.fields_v1.as_ref().is_some_and(|it| !it.0["f:metadata"]["f:annotations"][&field].is_null())
    }) {
        return None;
    }
    // Go ends a time with the name of its zone, which the offset makes needless.
    let text = status.metadata.annotations.as_ref()?.get(names::STATUS_LAST_UPDATED)?;
    let (at, _) = DateTime::parse_and_remainder(text, "%F %T%.f %z").ok()?;
    Some(Heartbeat { at: Time::from(at), duration: None })
}

/// The watch on the objects of one kind and name. An object's key is its namespace.
struct Heartbeats {
    watches: AutoscalerWatches,
    kind: HeartbeatKind,
    name: String,
}

impl Heartbeats {
    fn into_handler(self) -> Handler<DynamicObject> {
        let is_essential = self.kind == HeartbeatKind::Lease && self.name == self.kind.default_name();
        let notify = self.watches.notify.clone();
        let this = Arc::new(self);
        let (reader, writer) = (this.clone(), this.clone());
        let handler = Handler::new(
            |object: &DynamicObject| object.metadata.namespace.clone().unwrap_or_default(),
            move |namespace, object| writer.set(namespace, object),
            move || reader.namespaces(),
            move || notify(Update::Freshness),
        );
        if is_essential {
            handler
        } else {
            handler.may_be_forbidden(move |is_permitted| this.set_permitted(is_permitted))
        }
    }

    fn set(&self, namespace: &str, object: Option<DynamicObject>) {
        let place = HeartbeatSource { kind: self.kind, namespace: namespace.into(), name: self.name.clone() };
        let read = if self.kind == HeartbeatKind::Lease { lease_heartbeat } else { status_heartbeat };
        // Heartbeats and Tidegate's own status are written every few seconds, and must not start a pass each time.
        let needs_plan = match object.as_ref().map(read) {
            Some(Some(heartbeat)) => self.watches.seen.lock().observe(place, heartbeat, Utc::now()),
            Some(None) => self.watches.seen.lock().release(&place),
            None => {
                self.watches.seen.lock().forget(&place, Utc::now());
                true
            }
        };
        if needs_plan {
            (self.watches.notify)(Update::Model(Change::Routine));
        }
    }

    fn namespaces(&self) -> Vec<String> {
        let seen = self.watches.seen.lock();
        seen.places()
            .filter(|it| it.kind == self.kind && it.name == self.name)
            .map(|it| it.namespace.clone())
            .collect()
    }

    fn set_permitted(&self, is_permitted: bool) {
        let (forbidden, watch) = (&mut self.watches.seen.lock().forbidden, (self.kind, self.name.clone()));
        if is_permitted {
            forbidden.remove(&watch)
        } else {
            forbidden.insert(watch)
        };
    }
}
