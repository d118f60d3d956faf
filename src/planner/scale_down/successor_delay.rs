//! Whether a pod's controller would create the pod's successor as soon as the pod is evicted.

use rustc_hash::FxHashSet;

use super::blocker::Blocker;
use crate::model::{Cluster, Controller, Owner, Pod, Replicas, SafeToEvict};

/// Why the pod's controller would not replace the pod at once, if it would not.
pub(super) fn successor_delay(pod: &Pod, cluster: &Cluster) -> Option<Blocker> {
    let owner = pod.handling.owner.as_ref()?;
    let (controller, replicas) = (cluster.controller(owner)?, cluster.replicas());
    unready_predecessor(pod, owner, controller, replicas).or_else(|| shortfall(owner, controller, replicas))
}

/// If a controller has stalled, the room for its missing pods stays free, and one removal after another would count on
/// that same room.
fn shortfall(owner: &Owner, controller: &Controller, replicas: &Replicas) -> Option<Blocker> {
    let (created, wanted) = (replicas.created(owner), controller.replicas?);
    // A StatefulSet that waits for an unready pod has not stalled, and may wait for good.
    let is_waiting = controller.ordered_from.is_some() && !replicas.are_all_ready(owner);
    (created < wanted && !is_waiting).then_some(Blocker::OwnerLacksPods { created, wanted })
}

/// What a StatefulSet would wait for before it replaces `pod`. An unready pod is kept too: the earlier pod may need it
/// for a quorum, and would then never become ready.
fn unready_predecessor(
    pod: &Pod,
    owner: &Owner,
    controller: &Controller,
    replicas: &Replicas,
) -> Option<Blocker> {
    let first = controller.ordered_from?;
    let (set, ordinal) = pod.set_and_ordinal()?;
    if ordinal <= first || pod.handling.safe_to_evict == Some(SafeToEvict::Yes) {
        return None;
    }
    let unavailable = controller.awaits_min_ready_seconds.then_some(Blocker::PredecessorNotAvailable);
    // If all pods are ready, a missing one is a shortfall.
    if replicas.are_all_ready(owner) {
        return unavailable;
    }
    let ready: FxHashSet<u32> =
        replicas.ready(owner).filter_map(|it| Some(it.set_and_ordinal()?.1)).collect();
    let awaited = (first..ordinal).find(|it| !ready.contains(it));
    awaited.map(|it| Blocker::PredecessorNotReady(format!("{set}-{it}"))).or(unavailable)
}
