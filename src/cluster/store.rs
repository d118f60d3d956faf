//! The copy of one of Tidegate's own kinds, and the writing of its status.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::ObjectReference;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, Patch, PatchParams},
};
use parking_lot::RwLock;
use serde::Serialize;
use serde_json::{Value, json};

use super::api_code;
use crate::api::{Managed, names, parse};

/// A resource as it was last seen. One that cannot be read is kept too, so that it can be told why.
pub struct Stored<K> {
    pub reference: ObjectReference,
    pub generation: i64,
    pub resource: Result<Arc<K>, String>,
    pub status: Value,
    is_deleting: bool,
    version: u128,
}

pub struct Store<K>(RwLock<BTreeMap<String, Arc<Stored<K>>>>);

impl<K> Default for Store<K> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<K: Managed> Store<K> {
    pub fn api(client: Client) -> Api<DynamicObject> {
        Api::all_with(client, &ApiResource::erase::<K>(&()))
    }

    pub fn get(&self, name: &str) -> Option<Arc<Stored<K>>> {
        self.0.read().get(name).filter(|stored| !stored.is_deleting).cloned()
    }

    /// The resource, if it is valid.
    pub fn resource(&self, name: &str) -> Option<Arc<K>> {
        self.get(name)?.resource.clone().ok()
    }

    /// The valid resources, by name.
    pub fn resources(&self) -> BTreeMap<String, Arc<K>> {
        let all = self.0.read();
        let present = all.iter().filter(|(_, stored)| !stored.is_deleting);
        present.filter_map(|(name, stored)| Some((name.clone(), stored.resource.clone().ok()?))).collect()
    }

    pub fn names(&self) -> Vec<String> {
        self.0.read().keys().cloned().collect()
    }

    /// Returns whether more than its status or metadata changed.
    pub fn set(&self, name: &str, object: Option<DynamicObject>) -> bool {
        let mut all = self.0.write();
        let Some(object) = object else { return all.remove(name).is_some() };
        let new = Stored::from(object);
        let old = all.get(name).filter(|old| old.reference.uid == new.reference.uid);
        let is_new = old.is_none_or(|old| old.generation != new.generation);
        // The reply to a status write is stored at once, and the watch may still bring what came before it.
        if is_new || old.is_some_and(|old| old.version <= new.version) {
            all.insert(name.into(), Arc::new(new));
        }
        is_new
    }

    /// Writes the status, unless it equals the last.
    pub async fn write_status(
        &self,
        client: &Client,
        name: &str,
        status: &impl Serialize,
    ) -> kube::Result<()> {
        let status = serde_json::to_value(status).map_err(kube::Error::SerdeError)?;
        let Some(stored) = self.get(name).filter(|stored| !is_same(&stored.status, &status)) else {
            return Ok(());
        };
        let patch = json!({
            "apiVersion": K::api_version(&()),
            "kind": K::kind(&()),
            "metadata": {"name": name, "uid": stored.reference.uid},
            "status": status,
        });
        let apply = PatchParams::apply(names::MANAGER).force();
        let written = match Self::api(client.clone()).patch_status(name, &apply, &Patch::Apply(patch)).await {
            Ok(written) => Stored::<K>::from(written),
            Err(error) if api_code(&error) == Some(404) => return Ok(()),
            Err(error) => return Err(error),
        };
        // A new spec is left for the watch to bring, because that wakes whoever must know.
        if let Some(old) = self.0.write().get_mut(name)
            && (&old.reference.uid, old.generation) == (&written.reference.uid, written.generation)
            && old.version < written.version
        {
            *old = Arc::new(written);
        }
        Ok(())
    }
}

/// Equality as the API server sees it, in which `2` and `2.0` agree.
fn is_same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        // Server-side apply keeps the conditions in an order of its own.
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().all(|a| b.iter().any(|b| is_same(a, b)))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| is_same(a, b)))
        }
        _ => a == b,
    }
}

impl<K: Managed> From<DynamicObject> for Stored<K> {
    fn from(mut object: DynamicObject) -> Self {
        object.metadata.managed_fields = None;
        let status = object.data.as_object_mut().and_then(|fields| fields.remove("status"));
        Self {
            reference: ObjectReference {
                resource_version: None,
                ..object.object_ref(&ApiResource::erase::<K>(&()))
            },
            generation: object.metadata.generation.unwrap_or_default(),
            status: status.unwrap_or_default(),
            is_deleting: object.metadata.deletion_timestamp.is_some(),
            version: object.resource_version().and_then(|version| version.parse().ok()).unwrap_or_default(),
            resource: parse(json!(object)).map(Arc::new),
        }
    }
}
