//! Watches each kind that the model is made of, and applies the events to the model.

use std::sync::Arc;

use async_trait::async_trait;

use super::{
    ClusterState, Update,
    kinds::{ModelKind, Purpose, StoreObject},
    watch::{Availability, Mirror, Received, Watch},
};
use crate::model::{Change, decode::Unreadable};

/// Starts the watches, which run for as long as the runtime lives.
pub(super) fn start(state: &Arc<ClusterState>) {
    for kind in ModelKind::all() {
        let collection = kind.collection.clone();
        let watch = Watch {
            freshness: state.freshness.clone(),
            kind: kind.plural.clone(),
            collection: Box::new(move |_| collection.clone()),
            tolerance: kind.purpose.tolerance(),
            mirror: Box::new(ModelMirror { state: state.clone(), kind }),
        };
        tokio::spawn(watch.start());
    }
}

struct ModelMirror {
    state: Arc<ClusterState>,
    kind: ModelKind,
}

impl ModelMirror {
    /// Stores a readable object or removes one, and notifies whoever the change concerns.
    async fn set(&self, key: &str, store: Option<StoreObject>) {
        let kind = &self.kind;
        let mut cluster = self.state.model.write().await;
        let was_unreadable =
            cluster.unreadable.get_mut(&kind.name).is_some_and(|it| it.remove(key).is_some());
        // What an object affects can only be looked up while the object is in the model.
        let (affected_before, change) = match store {
            Some(store) => (None, store(&mut cluster, key)),
            None => ((kind.affected)(&cluster, key), (kind.remove)(&mut cluster, key)),
        };
        let change = change.max(was_unreadable.into());
        let affected = match change {
            Change::None => None,
            _ => affected_before.or_else(|| (kind.affected)(&cluster, key)),
        };
        let concerns_surges = change != Change::None && cluster.replicas().surging().next().is_some();
        drop(cluster);
        self.state.notify(Update::Model(change));
        if concerns_surges {
            self.state.notify(Update::Surges);
        }
        if kind.is_probed {
            self.state.notify(Update::Health);
        }
        if let Some(affected) = affected {
            self.state.traffic.model_changed(&affected);
        }
    }

    fn received_unreadable(&self, object: &Unreadable) -> Received {
        Received::unreadable((self.kind.key)(&object.metadata), object)
    }
}

#[async_trait]
impl Mirror for ModelMirror {
    async fn store(&self, json: &str) -> serde_json::Result<Received> {
        match (self.kind.decode)(json)? {
            Ok((received, store)) => {
                self.set(&received.key, Some(store)).await;
                Ok(received)
            }
            Err(object) => {
                let change = (self.kind.set_unreadable)(&mut *self.state.model.write().await, &object);
                self.state.notify(Update::Model(change));
                Ok(self.received_unreadable(&object))
            }
        }
    }

    fn identify(&self, json: &str) -> serde_json::Result<Received> {
        Ok(match (self.kind.decode)(json)? {
            Ok((received, _)) => received,
            Err(object) => self.received_unreadable(&object),
        })
    }

    async fn remove(&self, key: &str) {
        self.set(key, None).await;
    }

    async fn keys(&self) -> Vec<String> {
        let cluster = self.state.model.read().await;
        let mut keys = (self.kind.keys)(&cluster);
        keys.extend(cluster.unreadable.get(&self.kind.name).into_iter().flat_map(|it| it.keys().cloned()));
        keys
    }

    async fn set_availability(&self, availability: Availability) {
        let mut cluster = self.state.model.write().await;
        let mut change = self.kind.set_availability(&mut cluster, availability);
        // What was read before would never be brought up to date. Storage objects can stay, since the model records
        // that their kind is forbidden.
        if availability == Availability::Forbidden && self.kind.purpose != Purpose::Storage {
            for key in (self.kind.keys)(&cluster) {
                change = change.max((self.kind.remove)(&mut cluster, &key));
            }
        }
        drop(cluster);
        self.state.notify(Update::Model(change));
    }

    fn freshness_changed(&self) {
        self.state.notify(Update::Freshness);
    }
}
