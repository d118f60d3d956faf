//! Copies a collection into a [`Mirror`]: one list, and then watch events until the first error.

use std::{collections::BTreeSet, convert::Infallible};

use async_trait::async_trait;
use kube::{Client, api::ObjectMeta};
use rustc_hash::FxHashSet;
use tracing::warn;

use super::protocol::{Collection, EventLines, EventType, Pages, WatchError, split_event};
use crate::model::decode::{Unreadable, json::first_value};

/// Where a watch keeps the objects of one kind. In each method, `json` is text that starts with one object.
#[async_trait]
pub(crate) trait Mirror: Send + Sync {
    /// Decodes and stores an object. An object that cannot be decoded is no error, as long as it can be identified.
    async fn store(&self, json: &str) -> serde_json::Result<Received>;

    /// Decodes an object without storing it.
    fn identify(&self, json: &str) -> serde_json::Result<Received>;

    async fn remove(&self, key: &str);

    async fn keys(&self) -> Vec<String>;

    /// Records whether the API server serves the kind, and lets us read it.
    async fn set_availability(&self, availability: super::Availability);

    /// Called when the watch has caught up, and when it turns out to be failing.
    fn freshness_changed(&self);
}

/// What the reflector must know of an object that a [`Mirror`] has decoded.
pub(crate) struct Received {
    pub key: String,
    resource_version: Option<String>,
    /// Why the object is unreadable, if it is.
    problem: Option<String>,
}

impl Received {
    pub(crate) fn readable(key: String, metadata: &ObjectMeta) -> Self {
        Self { key, resource_version: metadata.resource_version.clone(), problem: None }
    }

    pub(crate) fn unreadable(key: String, object: &Unreadable) -> Self {
        Self { problem: Some(object.to_string()), ..Self::readable(key, &object.metadata) }
    }
}

pub(super) struct Reflector<'a> {
    client: &'a Client,
    collection: &'a Collection,
    kind: &'a str,
    mirror: &'a dyn Mirror,
    /// The keys of the unreadable objects that have been logged, so that each is logged once.
    logged: FxHashSet<String>,
}

impl<'a> Reflector<'a> {
    pub(super) fn new(
        client: &'a Client,
        collection: &'a Collection,
        kind: &'a str,
        mirror: &'a dyn Mirror,
    ) -> Self {
        Self { client, collection, kind, mirror, logged: FxHashSet::default() }
    }

    /// Stores every object and removes those that have gone. Returns the version to watch from.
    pub(super) async fn list(&mut self) -> Result<String, WatchError> {
        let mut pages = Pages::new(self.client, self.collection);
        // Starting from the known keys saves the first list from holding a copy of every key.
        let mut unlisted = BTreeSet::from_iter(self.mirror.keys().await);
        while let Some(page) = pages.next().await.map_err(WatchError::of_list)? {
            for object in page {
                unlisted.remove(&self.store(object.get()).await?.key);
            }
        }
        let resource_version = required(pages.into_resource_version())?;
        for key in &unlisted {
            self.mirror.remove(key).await;
        }
        Ok(resource_version)
    }

    /// Applies events until one request fails. A request that merely ends is resumed from the last version seen.
    pub(super) async fn watch(&mut self, mut resource_version: String) -> Result<Infallible, WatchError> {
        loop {
            let mut lines = EventLines::open(self.client, self.collection, &resource_version).await?;
            while let Some(line) = lines.next().await? {
                match self.apply(&line).await {
                    Ok(version) => resource_version = required(version)?,
                    // The line is blank, or is the last and was cut short. The next request brings its event again.
                    Err(WatchError::Request(kube::Error::SerdeError(error))) if error.is_eof() => {}
                    Err(error) => return Err(error),
                }
            }
        }
    }

    /// Applies one event, and returns its resource version.
    async fn apply(&mut self, line: &str) -> Result<Option<String>, WatchError> {
        let (event_type, json) = split_event(line)?;
        match event_type {
            EventType::Added | EventType::Modified => Ok(self.store(json).await?.resource_version),
            EventType::Deleted => {
                let object = self.mirror.identify(json)?;
                self.logged.remove(&object.key);
                self.mirror.remove(&object.key).await;
                Ok(object.resource_version)
            }
            EventType::Bookmark => Ok(first_value::<Bookmark>(json)?.metadata.resource_version),
            EventType::Error => Err(kube::Error::Api(first_value(json)?).into()),
        }
    }

    async fn store(&mut self, json: &str) -> serde_json::Result<Received> {
        let object = self.mirror.store(json).await?;
        if let Some(problem) = &object.problem
            && self.logged.insert(object.key.clone())
        {
            warn!(kind = self.kind, ?problem, "carrying on without an object");
        }
        Ok(object)
    }
}

#[derive(serde::Deserialize)]
struct Bookmark {
    metadata: kube::core::ListMeta,
}

/// A watch from an empty version would start at the present, and miss the deletions before it.
fn required(resource_version: Option<String>) -> Result<String, WatchError> {
    resource_version.filter(|version| !version.is_empty()).ok_or(WatchError::NoResourceVersion)
}
