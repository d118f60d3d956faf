//! Which pods must not be evicted, and so keep their node.

use std::time::Duration;

use super::blocker::Blocker;
use crate::{
    api::{Drain, RemovalReason, Time},
    model::{Claim, Cluster, OwnerKind, Pod, Protection, Readiness, Role, SafeToEvict, Symbol},
    planner::groups::GroupView,
};

/// How long a kube-system pod without a disruption budget keeps its node.
const SYSTEM_POD_HOLD: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct EvictionRules {
    pub drain: Drain,
    pub expendable_below: i32,
    /// The pods go to an image that has yet to prove itself, so each starts its successor first if it can.
    pub is_trial: bool,
}

/// Whether the pod's node is down and is being removed although it is. Keeping the node would then save no work.
pub(super) fn is_lost(pod: &Pod, reason: RemovalReason, cluster: &Cluster) -> bool {
    reason.includes_dead_nodes()
        && pod.node().and_then(|name| cluster.node(name)).is_some_and(|node| !node.is_up())
}

fn is_on_silent_node(pod: &Pod, cluster: &Cluster) -> bool {
    pod.node().and_then(|name| cluster.node(name)).is_some_and(|node| node.readiness == Readiness::Silent)
}

fn is_job(pod: &Pod) -> bool {
    pod.handling.owner.as_ref().is_some_and(|owner| owner.kind == OwnerKind::Job)
}

fn names_node(pod: &Pod, cluster: &Cluster) -> bool {
    pod.controller(cluster).is_some_and(|controller| controller.names_node)
}

/// A claim of the pod that attaches to one node at a time and that another running pod uses, where neither pod has an
/// affinity that keeps the two together.
fn shared_disk<'p>(pod: &'p Pod, cluster: &Cluster) -> Option<&'p Symbol> {
    let is_apart = |other: &Pod| {
        other.uid != pod.uid
            && other.node().is_some()
            && other.is_workload()
            && other.shape.affinity.is_empty()
    };
    let is_exclusive = |claim: &Claim| {
        claim.request.is_for_one_node()
            && cluster.storage.volume_of(claim).is_some_and(|volume| volume.disk.is_some())
    };
    pod.claims().filter(|_| pod.shape.affinity.is_empty()).find(|key| {
        cluster.users_of(key).iter().any(|other| is_apart(other))
            && cluster.storage.claims.get(key.as_str()).is_some_and(is_exclusive)
    })
}

/// A ResourceClaim that holds devices of the pod's node, and that another pod uses too. The claim keeps those devices,
/// and so the pods' successors pending, until all of its pods are gone.
fn shared_device<'c>(pod: &Pod, cluster: &'c Cluster) -> Option<&'c Symbol> {
    let claims = if pod.shape.claims.is_empty() { &[] } else { cluster.devices.claims_of(&pod.uid) };
    let mut shared = claims.iter().filter(|claim| claim.consumers.len() > 1);
    shared.find(|claim| claim.allocation.as_ref().is_some_and(|it| it.reach.is_one_node())).map(|it| &it.key)
}

impl EvictionRules {
    pub(super) fn of(group: &GroupView<'_>) -> Self {
        let mut drain = group.settings.drain;
        // The rollback of a partly launched atomic group seeks no room for its pods, so no successor could start first.
        if group.ledger.incomplete {
            (drain.surge, drain.block_on.last_replica) = (false, false);
        }
        Self { drain, expendable_below: group.expendable_below(), is_trial: false }
    }

    /// Why the pod must not be evicted in a removal with this reason. Disruption budgets are checked elsewhere.
    pub(crate) fn blocker(
        &self,
        pod: &Pod,
        reason: RemovalReason,
        cluster: &Cluster,
        now: Time,
    ) -> Option<Blocker> {
        let handling = &pod.handling;
        if handling.role == Role::Mirror {
            return None;
        } else if pod.is_terminating() {
            // A restarting pod makes its node look empty, but its successor will need the same local volume.
            let has_successor =
                reason.can_wait() && handling.role == Role::Workload && pod.controller(cluster).is_some();
            return self.local_persistent_volume(pod, cluster).filter(|_| has_successor);
        } else if handling.is_unreadable {
            return Some(Blocker::Unreadable);
        }
        match handling.do_not_disrupt {
            Some(Protection::Always) => return Some(Blocker::DoNotDisrupt { until: None }),
            Some(Protection::For(span)) => {
                let until = pod.started.map(|started| started + span.get());
                if until.is_none_or(|until| now < until) {
                    return Some(Blocker::DoNotDisrupt { until });
                }
            }
            None => {}
        }
        let is_expendable = pod.shape.priority < self.expendable_below;
        if !is_expendable && handling.owner.as_ref().is_some_and(|owner| cluster.lacks(owner)) {
            return Some(Blocker::ControllerNotFound);
        }
        let is_live = !is_lost(pod, reason, cluster);
        let blocker = match handling.safe_to_evict {
            _ if handling.role == Role::Daemon => return None,
            Some(SafeToEvict::No) => Some(Blocker::NotSafeToEvict),
            _ if is_live && names_node(pod, cluster) => Some(Blocker::NamedByTemplate),
            Some(SafeToEvict::OnCompletion) => Some(Blocker::RunsToCompletion),
            None if is_live && self.would_fail_job(pod, cluster) => Some(Blocker::Job),
            // An expendable pod can wait for room, but it must be able to run somewhere, and a low priority does not
            // make its data disposable.
            _ if is_expendable => {
                let selects_node = || pod.shape.nodes.names_one_node().then_some(Blocker::SelectsNode);
                return self.local_persistent_volume(pod, cluster).or_else(selects_node).filter(|_| is_live);
            }
            Some(SafeToEvict::Yes) => cluster.unsimulated(pod).filter(|_| is_live).map(Blocker::Unsimulated),
            None if is_live || !is_on_silent_node(pod, cluster) => self.default_blocker(pod, cluster, now),
            // What a pod keeps on a dead node is lost already. A persistent volume may yet be recovered, and nothing would
            // bring back a pod that has no controller.
            None if handling.owner.is_none() => Some(Blocker::NotReplicated),
            None => self.local_persistent_volume(pod, cluster),
        };
        let harm = || self.harm_of_moving(pod, cluster).or_else(|| self.failed_surge(pod, cluster, now));
        blocker.or_else(|| harm().filter(|_| is_live))
    }

    /// Whether the pod keeps its node only until it finishes by itself. This holds for a pod that may not be evicted
    /// and that belongs to a Job or is annotated `on-completion`, unless its successor needs the same node.
    pub(crate) fn must_finish(&self, pod: &Pod, reason: RemovalReason, cluster: &Cluster, now: Time) -> bool {
        let finishes = is_job(pod) || pod.handling.safe_to_evict == Some(SafeToEvict::OnCompletion);
        finishes
            && pod.is_workload()
            && !names_node(pod, cluster)
            && self.blocker(pod, reason, cluster, now).is_some()
    }

    fn would_fail_job(&self, pod: &Pod, cluster: &Cluster) -> bool {
        // The rest of a gang cannot continue without one of its pods, whatever the Job's failure policy says.
        let survives =
            || !pod.handling.is_in_gang && pod.controller(cluster).is_some_and(|it| it.ignores_disruptions);
        self.drain.block_on.jobs && is_job(pod) && !survives()
    }

    fn local_persistent_volume(&self, pod: &Pod, cluster: &Cluster) -> Option<Blocker> {
        let keeps_data =
            self.drain.block_on.local_storage && pod.handling.safe_to_evict != Some(SafeToEvict::Yes);
        let volume = cluster.storage.local_volume(pod).filter(|_| keeps_data)?;
        Some(Blocker::LocalStorage(volume.to_string()))
    }

    /// What would go wrong after the pod's eviction, however much room there is.
    fn harm_of_moving(&self, pod: &Pod, cluster: &Cluster) -> Option<Blocker> {
        if pod.controller(cluster).is_some_and(|it| it.cannot_create_pods) {
            Some(Blocker::OwnerCannotCreatePods)
        } else if pod.handling.safe_to_evict.is_some() {
            None
        } else if pod.handling.is_in_gang && self.drain.block_on.jobs {
            Some(Blocker::Gang)
        } else if self.is_tied_to_others(pod, cluster) {
            Some(Blocker::TiedToOthers)
        } else {
            let shares_device = || shared_device(pod, cluster).cloned().map(Blocker::SharesDevice);
            shared_disk(pod, cluster).cloned().map(Blocker::SharesVolume).or_else(shares_device)
        }
    }

    /// Why a running removal must be called off because of this pod.
    pub(crate) fn objection(
        &self,
        pod: &Pod,
        reason: RemovalReason,
        cluster: &Cluster,
        now: Time,
    ) -> Option<String> {
        let is_unexpected = reason == RemovalReason::Empty && pod.is_workload();
        let blocked = self.blocker(pod, reason, cluster, now).map(|blocker| format!("pod {pod} {blocker}"));
        blocked.or_else(|| is_unexpected.then(|| format!("pod {pod} was bound to it")))
    }

    fn default_blocker(&self, pod: &Pod, cluster: &Cluster, now: Time) -> Option<Blocker> {
        let block_on = self.drain.block_on;
        let Some(owner) = &pod.handling.owner else { return Some(Blocker::NotReplicated) };
        let until = pod.created + SYSTEM_POD_HOLD;
        let is_held_system_pod =
            || pod.identity.namespace.as_str() == "kube-system" && now < until && !cluster.has_budget(pod);
        let local_volume =
            || pod.handling.local_volume.as_ref().or_else(|| cluster.storage.local_volume(pod));
        if block_on.custom_controllers && owner.kind == OwnerKind::Custom {
            Some(Blocker::CustomController)
        } else if block_on.system_pods && is_held_system_pod() {
            Some(Blocker::SystemPod { until })
        } else if let Some(volume) = local_volume().filter(|_| block_on.local_storage) {
            Some(Blocker::LocalStorage(volume.to_string()))
        } else {
            cluster.unsimulated(pod).map(Blocker::Unsimulated)
        }
    }
}
