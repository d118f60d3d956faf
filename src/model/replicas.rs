//! The pods of each controller, as far as they decide whether a workload stays up.

use std::{collections::BTreeMap, sync::Arc};

use rustc_hash::FxHashMap;

use super::{Owner, Pod, Role, Symbol};

#[derive(Clone, Debug, Default)]
pub(crate) struct Replicas {
    /// The ready pods that are not terminating, by their owner's UID and then by memory address.
    ready: FxHashMap<Symbol, FxHashMap<usize, Arc<Pod>>>,
    /// The pods in a surge that are not terminating, by UID.
    surging: BTreeMap<Arc<str>, Arc<Pod>>,
}

fn ready_owner(pod: &Pod) -> Option<&Symbol> {
    let is_ready = pod.serving.is_ready && pod.handling.role == Role::Workload && !pod.is_terminating();
    pod.handling.owner.as_ref().filter(|_| is_ready).map(|owner| &owner.uid)
}

impl Replicas {
    pub(super) fn add(&mut self, pod: &Arc<Pod>) {
        if let Some(owner) = ready_owner(pod) {
            self.ready.entry(owner.clone()).or_default().insert(Arc::as_ptr(pod).addr(), pod.clone());
        }
        if pod.is_surging() && !pod.is_terminating() {
            self.surging.insert(pod.uid.clone(), pod.clone());
        }
    }

    pub(super) fn remove(&mut self, pod: &Arc<Pod>) {
        if let Some(owner) = ready_owner(pod)
            && let Some(pods) = self.ready.get_mut(owner)
        {
            pods.remove(&Arc::as_ptr(pod).addr());
            if pods.is_empty() {
                self.ready.remove(owner);
            }
        }
        self.surging.remove(&pod.uid);
    }

    /// The controller's ready pods, in no particular order.
    pub(crate) fn ready(&self, owner: &Owner) -> impl Iterator<Item = &Arc<Pod>> {
        self.ready.get(&owner.uid).into_iter().flat_map(FxHashMap::values)
    }

    pub(crate) fn surging(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.surging.values()
    }
}
