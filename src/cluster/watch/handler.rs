//! The [`Mirror`] for every kind that is kept outside the model: it decodes each object and passes it to a closure.

use async_trait::async_trait;
use kube::Resource;
use serde::de::DeserializeOwned;

use super::{ABSENT_RETRY, Availability, Mirror, Received, Tolerance};
use crate::model::decode::{decode, key_in};

type SetObject<K> = Box<dyn Fn(&str, Option<K>) + Send + Sync>;

/// Says what to do with the objects of one watch. Of an unreadable object, the last readable version stays.
pub struct Handler<K> {
    key: fn(&K) -> String,
    set: SetObject<K>,
    keys: Box<dyn Fn() -> Vec<String> + Send + Sync>,
    freshness_changed: Box<dyn Fn() + Send + Sync>,
    set_permitted: Box<dyn Fn(bool) + Send + Sync>,
    pub(super) tolerance: Tolerance,
}

impl<K> Handler<K> {
    /// `set` stores an object under its key, or removes it when given `None`. `keys` lists what is stored.
    pub(crate) fn new(
        key: fn(&K) -> String,
        set: impl Fn(&str, Option<K>) + Send + Sync + 'static,
        keys: impl Fn() -> Vec<String> + Send + Sync + 'static,
        freshness_changed: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        Self {
            key,
            set: Box::new(set),
            keys: Box::new(keys),
            freshness_changed: Box::new(freshness_changed),
            set_permitted: Box::new(drop),
            tolerance: Tolerance::default(),
        }
    }

    /// Takes a kind that the API server does not serve to have no objects.
    pub(crate) fn may_be_absent(mut self) -> Self {
        self.tolerance.absent = Some(ABSENT_RETRY);
        self
    }

    /// Carries on without a kind that we may not read. `set_permitted` is told whether we may.
    pub(crate) fn may_be_forbidden(mut self, set_permitted: impl Fn(bool) + Send + Sync + 'static) -> Self {
        self.tolerance.forbidden = true;
        self.set_permitted = Box::new(set_permitted);
        self
    }
}

impl<K: Resource + DeserializeOwned> Handler<K> {
    fn decode(&self, json: &str) -> serde_json::Result<(Received, Option<K>)> {
        Ok(match decode::<K>(json)? {
            Ok(object) => (Received::readable((self.key)(&object), object.meta()), Some(object)),
            Err(object) => (Received::unreadable(key_in(&object.metadata), &object), None),
        })
    }
}

#[async_trait]
impl<K: Resource + DeserializeOwned> Mirror for Handler<K> {
    async fn store(&self, json: &str) -> serde_json::Result<Received> {
        let (received, object) = self.decode(json)?;
        if object.is_some() {
            (self.set)(&received.key, object);
        }
        Ok(received)
    }

    fn identify(&self, json: &str) -> serde_json::Result<Received> {
        Ok(self.decode(json)?.0)
    }

    async fn remove(&self, key: &str) {
        (self.set)(key, None);
    }

    async fn keys(&self) -> Vec<String> {
        (self.keys)()
    }

    async fn set_availability(&self, availability: Availability) {
        (self.set_permitted)(availability != Availability::Forbidden);
    }

    fn freshness_changed(&self) {
        (self.freshness_changed)();
    }
}
