//! The pods of each controller, as far as they decide whether a workload stays up.

use std::{collections::BTreeMap, sync::Arc};

use rustc_hash::FxHashMap;

use super::{Owner, OwnerKind, Pod, Role, Symbol};

#[derive(Clone, Debug, Default)]
pub(crate) struct Replicas {
    /// The ready pods that are not terminating, by their owner's UID and then by memory address.
    ready: FxHashMap<Symbol, FxHashMap<usize, Arc<Pod>>>,
    /// How many pods count toward each owner's `replicas`, by the owner's UID. Pods without a node count too.
    created: FxHashMap<Symbol, u32>,
    /// The pods in a surge, by namespace and then by UID. They are here until they have stopped.
    surging: BTreeMap<Symbol, BTreeMap<Arc<str>, Arc<Pod>>>,
}

fn ready_owner(pod: &Pod) -> Option<&Symbol> {
    let is_ready = pod.serving.is_ready && pod.handling.role == Role::Workload && !pod.is_terminating();
    pod.handling.owner.as_ref().filter(|_| is_ready).map(|owner| &owner.uid)
}

/// The owner that counts the pod as one of its replicas. A ReplicaSet replaces a pod as soon as the pod starts to stop or
/// to surge, and a StatefulSet only once the pod has gone.
fn counting_owner(pod: &Pod) -> Option<&Symbol> {
    let counts = |owner: &&Owner| match owner.kind {
        OwnerKind::ReplicaSet | OwnerKind::ReplicationController => {
            !pod.is_terminating() && !pod.is_surging()
        }
        kind => kind == OwnerKind::StatefulSet,
    };
    pod.handling.owner.as_ref().filter(counts).map(|owner| &owner.uid)
}

impl Replicas {
    pub(super) fn count(&mut self, pod: &Pod, change: i32) {
        let Some(owner) = counting_owner(pod) else { return };
        let count = self.created.entry(owner.clone()).or_default();
        *count = count.saturating_add_signed(change);
        if *count == 0 {
            self.created.remove(owner);
        }
    }

    pub(crate) fn created(&self, owner: &Owner) -> u32 {
        self.created.get(&owner.uid).copied().unwrap_or(0)
    }

    /// Whether every pod that the controller has created is ready.
    pub(crate) fn are_all_ready(&self, owner: &Owner) -> bool {
        self.ready.get(&owner.uid).map_or(0, FxHashMap::len) >= self.created(owner) as usize
    }

    pub(super) fn add(&mut self, pod: &Arc<Pod>) {
        if let Some(owner) = ready_owner(pod) {
            self.ready.entry(owner.clone()).or_default().insert(Arc::as_ptr(pod).addr(), pod.clone());
        }
        if pod.is_surging() {
            self.surging
                .entry(pod.identity.namespace.clone())
                .or_default()
                .insert(pod.uid.clone(), pod.clone());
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
        if let Some(pods) = self.surging.get_mut(&pod.identity.namespace) {
            pods.remove(&pod.uid);
            if pods.is_empty() {
                self.surging.remove(&pod.identity.namespace);
            }
        }
    }

    /// The controller's ready pods, in no particular order.
    pub(crate) fn ready(&self, owner: &Owner) -> impl Iterator<Item = &Arc<Pod>> {
        self.ready.get(&owner.uid).into_iter().flat_map(FxHashMap::values)
    }

    pub(crate) fn surging(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.surging.values().flat_map(BTreeMap::values)
    }

    /// The other pods of the pod's namespace that are in a surge.
    pub(crate) fn surging_beside<'r>(&'r self, pod: &'r Pod) -> impl Iterator<Item = &'r Arc<Pod>> {
        let in_namespace = self.surging.get(&pod.identity.namespace).into_iter().flat_map(BTreeMap::values);
        in_namespace.filter(|other| other.uid != pod.uid)
    }
}
