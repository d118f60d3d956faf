//! A set of pods, by UID.

use std::{
    borrow::Borrow,
    hash::{Hash, Hasher},
    sync::Arc,
};

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::Pod;

/// Pods are kept roughly in the order in which they came, which is also their order in memory. A walk of a large set
/// is several times faster that way than in the order of their hashes.
#[derive(Clone, Debug, Default)]
pub(super) struct PodSet(IndexSet<ByUid, FxBuildHasher>);

impl PodSet {
    pub(super) fn get(&self, uid: &str) -> Option<&Arc<Pod>> {
        self.0.get(uid).map(|pod| &pod.0)
    }

    /// Adds a pod, in place of any with the same UID.
    pub(super) fn insert(&mut self, pod: Arc<Pod>) {
        self.0.replace(ByUid(pod));
    }

    pub(super) fn remove(&mut self, uid: &str) -> Option<Arc<Pod>> {
        self.0.swap_take(uid).map(|pod| pod.0)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.0.iter().map(|pod| &pod.0)
    }
}

#[derive(Clone, Debug)]
struct ByUid(Arc<Pod>);

impl PartialEq for ByUid {
    fn eq(&self, other: &Self) -> bool {
        self.0.uid == other.0.uid
    }
}

impl Eq for ByUid {}

impl Hash for ByUid {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.uid.hash(state);
    }
}

impl Borrow<str> for ByUid {
    fn borrow(&self) -> &str {
        &self.0.uid
    }
}
