use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use kube::Resource;
use parking_lot::RwLock;

use super::Mirror;

/// A summary of each object of one kind.
pub struct Table<V>(Arc<RwLock<BTreeMap<String, Arc<V>>>>);

impl<V> Default for Table<V> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<V> Clone for Table<V> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<V: Send + Sync + 'static> Table<V> {
    pub fn get(&self, key: &str) -> Option<Arc<V>> {
        self.0.read().get(key).cloned()
    }

    pub fn keys(&self) -> Vec<String> {
        self.0.read().keys().cloned().collect()
    }

    /// What fills the table. It calls `changed` with each object's key, and with none when its watch has caught up.
    pub fn feed<K: Resource + Send + 'static, F: Fn(Option<&str>) + Send + Sync + 'static>(
        &self,
        key: fn(&K) -> String,
        summary: fn(K) -> Option<V>,
        changed: F,
    ) -> impl Mirror<K> + use<K, V, F> {
        Feed { table: self.clone(), key, summary, changed }
    }
}

struct Feed<K, V, F> {
    table: Table<V>,
    key: fn(&K) -> String,
    summary: fn(K) -> Option<V>,
    changed: F,
}

#[async_trait]
impl<K, V, F> Mirror<K> for Feed<K, V, F>
where
    K: Resource + Send + 'static,
    V: Send + Sync + 'static,
    F: Fn(Option<&str>) + Send + Sync + 'static,
{
    fn key(&self, object: &K) -> String {
        (self.key)(object)
    }

    async fn set(&self, key: &str, object: Option<K>) {
        match object.and_then(self.summary) {
            Some(summary) => self.table.0.write().insert(key.into(), Arc::new(summary)),
            None => self.table.0.write().remove(key),
        };
        (self.changed)(Some(key));
    }

    async fn keys(&self) -> Vec<String> {
        self.table.keys()
    }

    fn freshness_changed(&self) {
        (self.changed)(None);
    }
}
