//! A set of pods, by UID.

use std::{hash::BuildHasher, sync::Arc};

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

use super::Pod;

/// A large cluster's pods do not fit the processor's cache. So a search reads no pod but the one that it finds, and a
/// walk meets the pods roughly in the order in which they came, which is their order in memory.
#[derive(Clone, Debug, Default)]
pub(super) struct PodSet {
    pods: Vec<Arc<Pod>>,
    slots: HashTable<Slot>,
}

#[derive(Clone, Copy, Debug)]
struct Slot {
    digest: Digest,
    /// The pod's index in `pods`.
    position: u32,
}

/// Half of a UID's hash.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Digest(u32);

impl Digest {
    fn of(uid: &str) -> Self {
        Self(FxBuildHasher.hash_one(uid) as u32)
    }

    /// The table uses both ends of a hash.
    fn hash(self) -> u64 {
        u64::from(self.0) << 32 | u64::from(self.0)
    }
}

impl PodSet {
    pub(super) fn get(&self, uid: &str) -> Option<&Arc<Pod>> {
        let digest = Digest::of(uid);
        let pod = |slot: &Slot| &self.pods[slot.position as usize];
        self.slots.find(digest.hash(), |slot| slot.digest == digest && *pod(slot).uid == *uid).map(pod)
    }

    /// Adds a pod whose UID is not in the set.
    pub(super) fn insert_new(&mut self, pod: Arc<Pod>) {
        let slot = Slot { digest: Digest::of(&pod.uid), position: self.pods.len() as u32 };
        self.slots.insert_unique(slot.digest.hash(), slot, |slot| slot.digest.hash());
        self.pods.push(pod);
    }

    pub(super) fn remove(&mut self, uid: &str) -> Option<Arc<Pod>> {
        let digest = Digest::of(uid);
        let is_match = |slot: &Slot| slot.digest == digest && *self.pods[slot.position as usize].uid == *uid;
        let (Slot { position, .. }, _) = self.slots.find_entry(digest.hash(), is_match).ok()?.remove();
        let pod = self.pods.swap_remove(position as usize);
        let was_last = |slot: &Slot| slot.position as usize == self.pods.len();
        if let Some(moved) = self.pods.get(position as usize)
            && let Some(slot) = self.slots.find_mut(Digest::of(&moved.uid).hash(), was_last)
        {
            slot.position = position;
        }
        Some(pod)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.iter()
    }
}
