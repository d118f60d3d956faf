//! Whether a pod's successor may start while the pod still runs.
//!
//! In a *surge*, the label `pod-template-hash` comes off the old pod. Its ReplicaSet then makes another, while its
//! Services and its disruption budget keep both. No workload's spec is written.

use std::{fmt, sync::Arc};

use crate::{
    api::{Release, SurgeRecord, Time, names},
    model::{Cluster, Mount, OwnerKind, Pod, PodTerm, Symbol, devices::DeviceClaim, in_namespace},
};

/// Why a pod and its successor must not, or cannot, run at once.
#[derive(Clone, Debug, PartialEq)]
pub enum NoSurge {
    SwitchedOff,
    StatefulSet,
    NoDeployment,
    Strategy(&'static str),
    Claim(Symbol),
    InlineDisk,
    DeviceClaim(Symbol),
    AntiAffinity(Symbol),
    Affinity,
    Quota(String),
}

impl fmt::Display for NoSurge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SwitchedOff => f.write_str("drain.surge is false"),
            Self::StatefulSet => f.write_str("it belongs to a StatefulSet"),
            Self::NoDeployment => f.write_str("it belongs to no Deployment that Tidegate can read"),
            Self::Strategy(setting) => write!(f, "its Deployment has {setting}"),
            Self::Claim(claim) => write!(f, "claim {claim} cannot be used from two nodes"),
            Self::DeviceClaim(claim) => {
                write!(f, "a second pod may need the devices of ResourceClaim {claim}")
            }
            Self::InlineDisk => f.write_str("one of its disks cannot be used from two nodes"),
            Self::AntiAffinity(key) => write!(f, "its anti-affinity keeps a second pod out of its {key}"),
            Self::Affinity => f.write_str("its affinity keeps a second pod on its own node"),
            Self::Quota(quota) => write!(f, "ResourceQuota {quota} has no room for another pod"),
        }
    }
}

/// Why the pod's successor cannot start first, if it cannot.
pub(super) fn obstacle(pod: &Pod, cluster: &Cluster) -> Option<NoSurge> {
    let has_hash = pod.identity.labels.named(names::POD_TEMPLATE_HASH).is_some();
    let Some(deployment) = pod.deployment(cluster).filter(|_| has_hash) else {
        let is_stateful = pod.handling.owner.as_ref().is_some_and(|it| it.kind == OwnerKind::StatefulSet);
        return Some(if is_stateful { NoSurge::StatefulSet } else { NoSurge::NoDeployment });
    };
    (deployment.forbids_surge.map(NoSurge::Strategy))
        .or_else(|| pod.mounts.iter().find_map(|mount| exclusive_volume(mount, cluster)))
        .or_else(|| needed_devices(pod, cluster))
        .or_else(|| own_anti_affinity(pod))
        .or_else(|| own_node_affinity(pod).map(|_| NoSurge::Affinity))
        .or_else(|| spent_quota(pod, cluster))
}

fn exclusive_volume(mount: &Mount, cluster: &Cluster) -> Option<NoSurge> {
    match mount {
        // The successor gets an ephemeral claim of its own.
        Mount::Claim { is_ephemeral: true, .. } => None,
        Mount::Claim { key, .. } => {
            let claim = cluster.storage.claims.get(key.as_str());
            let is_shared =
                claim.is_some_and(|it| !it.request.is_for_one_node() && !it.request.is_for_one_pod());
            (!is_shared).then(|| NoSurge::Claim(key.clone()))
        }
        Mount::Inline(disk) => (!disk.is_read_only).then_some(NoSurge::InlineDisk),
    }
}

/// The plan finds devices for a successor as if the old pod had given up its own. A claim that both name keeps its node
/// until then, and a pool that is not one node's may have no other device.
fn needed_devices(pod: &Pod, cluster: &Cluster) -> Option<NoSurge> {
    let devices = &cluster.devices;
    let is_needed = |claim: &&Arc<DeviceClaim>| match claim.owner {
        None => claim.allocation.as_ref().is_some_and(|it| it.reach.is_one_node()),
        Some(_) => claim.devices().iter().any(|it| it.share.is_none() && devices.is_remote(&it.pool)),
    };
    devices.claims_of(&pod.uid).iter().find(is_needed).map(|claim| NoSurge::DeviceClaim(claim.key.clone()))
}

/// The plan finds room for a successor as if the old pod had gone, but the old pod keeps it out of its whole domain.
fn own_anti_affinity(pod: &Pod) -> Option<NoSurge> {
    let mut terms = pod.shape.anti_affinity.iter().filter(|it| it.topology_key.as_str() != names::HOSTNAME);
    let term = terms.find(|term| term.pods.labels.matches(&pod.identity.labels))?;
    Some(NoSurge::AntiAffinity(term.topology_key.clone()))
}

/// A required affinity to pods like itself on the same node. While one such pod runs, no other can start elsewhere.
pub(super) fn own_node_affinity(pod: &Pod) -> Option<&PodTerm> {
    let mut terms = pod.shape.affinity.iter().filter(|it| it.topology_key.as_str() == names::HOSTNAME);
    terms.find(|term| term.pods.labels.matches(&pod.identity.labels))
}

/// A quota that other surges have spent is no obstacle, since they give it back.
fn spent_quota(pod: &Pod, cluster: &Cluster) -> Option<NoSurge> {
    let mut quotas = in_namespace(&cluster.quotas, &pod.identity.namespace);
    let (key, _) = quotas.find(|(_, quota)| !quota.admits(&pod.shape.requests))?;
    cluster.replicas().surging_beside(pod).next().is_none().then(|| NoSurge::Quota(key.clone()))
}

/// Whether a surge may begin beside those under way. A Deployment that allows one extra pod may allow no second.
pub(super) fn has_turn(pod: &Pod, cluster: &Cluster) -> bool {
    // A quota's status may not count the other successors yet. Counting one twice only makes this pod wait.
    let mut wanted = pod.shape.requests.clone();
    cluster.replicas().surging_beside(pod).for_each(|other| wanted += &other.shape.requests);
    !may_be_successor(pod, cluster)
        && in_namespace(&cluster.quotas, &pod.identity.namespace).all(|(_, quota)| quota.admits(&wanted))
}

/// Whether another pod of the pod's ReplicaSet is in a surge, and may be waiting for this one.
pub(super) fn may_be_successor(pod: &Pod, cluster: &Cluster) -> bool {
    let mut others = cluster.replicas().surging_beside(pod);
    others.any(|other| other.handling.owner == pod.handling.owner && !other.is_terminating())
}

/// The record of a surge of this pod that begins now.
pub(in crate::planner) fn surge_record(pod: &Pod, cluster: &Cluster, now: Time) -> SurgeRecord {
    SurgeRecord {
        template_hash: pod
            .identity
            .labels
            .named(names::POD_TEMPLATE_HASH)
            .map(ToString::to_string)
            .unwrap_or_default(),
        available: pod.controller(cluster).map_or(1, |controller| controller.available),
        since: now,
    }
}

/// A pod that goes back into its ReplicaSet, which then deletes whichever pod it has too many.
#[derive(Clone, Debug, PartialEq)]
pub struct Restoration {
    pub pod: Arc<Pod>,
    /// The pod has left a load balancer for its successor, so it is the one that the ReplicaSet should delete.
    pub is_deregistered: bool,
}

/// The surges that have lost their purpose: the node's removal is called off, or the ReplicaSet wants no pod any more.
///
/// A pod whose Node is gone is left to Kubernetes. It may still seem ready, and must not displace its successor.
pub fn restorations(cluster: &Cluster) -> Vec<Restoration> {
    let is_over = |pod: &&Arc<Pod>| {
        let is_unwanted = pod.controller(cluster).is_some_and(|controller| controller.replicas == Some(0));
        let node = pod.node().and_then(|name| cluster.node(name));
        !pod.is_terminating() && node.is_some_and(|node| node.removal_record.is_none() || is_unwanted)
    };
    let restoration = |pod: &Arc<Pod>| {
        let mut answers = pod.serving.acknowledgements().iter();
        let is_deregistered =
            answers.any(|answer| matches!(answer.state, Release::Draining | Release::Drained));
        Restoration { pod: pod.clone(), is_deregistered }
    };
    cluster.replicas().surging().filter(is_over).map(restoration).collect()
}
