//! Keeps one ready pod of each workload running throughout a removal. A workload is the pods of one controller.

use std::sync::Arc;

use super::{
    blocker::Blocker,
    eviction::{EvictionRules, is_lost},
    surge::{self, NoSurge},
};
use crate::{
    api::{RemovalReason, Time},
    model::{Cluster, Node, OwnerKind, Pod, SafeToEvict, Slack},
};

/// How a drain moves one pod.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::planner) enum Move {
    Evict,
    /// The pod's successor must start first.
    Surge,
    /// The pod is evicted once another pod of its workload is ready on a node that stays.
    AwaitSuccessor,
}

/// The other ready pods of the pod's workload, each with its node. A pod on a node that is down only seems ready.
fn siblings<'c>(pod: &'c Pod, cluster: &'c Cluster) -> impl Iterator<Item = (&'c Arc<Pod>, &'c Arc<Node>)> {
    let ready = pod.handling.owner.iter().flat_map(|owner| cluster.replicas().ready(owner));
    let others = ready.filter(|other| other.uid != pod.uid);
    others.filter_map(|other| Some((other, cluster.node(other.node()?).filter(|node| node.is_up())?)))
}

/// Whether a ready pod of the workload is on a node that stays. A successor must have passed `minReadySeconds` too.
fn has_staying_sibling(pod: &Pod, cluster: &Cluster) -> bool {
    let is_available = || pod.controller(cluster).is_some_and(|controller| controller.has_available_pod);
    siblings(pod, cluster).any(|(_, node)| !node.is_leaving()) && (!pod.is_surging() || is_available())
}

/// Whether the node leaves only as fast as this module allows.
fn is_drained_by_us(node: &Node) -> bool {
    node.removal_record.as_ref().is_some_and(|record| record.reason != RemovalReason::Interrupted)
}

/// Of a workload whose ready pods are all on leaving nodes, one goes last. Every removal must choose the same one.
fn goes_last(pod: &Pod, cluster: &Cluster) -> bool {
    let outlasts = |other: &Pod| (other.is_surging(), &other.uid) > (pod.is_surging(), &pod.uid);
    !siblings(pod, cluster).any(|(other, node)| is_drained_by_us(node) && outlasts(other))
}

fn has_budget_with(slack: Slack, pod: &Pod, cluster: &Cluster) -> bool {
    cluster.budgets_of(pod).any(|(_, budget)| budget.slack == slack)
}

impl EvictionRules {
    /// Whether the pod serves a workload that must stay up. Jobs have rules of their own.
    fn is_replica(&self, pod: &Pod, reason: RemovalReason, cluster: &Cluster) -> bool {
        pod.serving.is_ready
            && pod.is_workload()
            && pod.handling.owner.as_ref().is_some_and(|owner| owner.kind != OwnerKind::Job)
            && pod.shape.priority >= self.expendable_below
            && !pod.controller(cluster).is_some_and(|controller| controller.wants_no_pods)
            && !is_lost(pod, reason, cluster)
    }

    fn surge_obstacle(&self, pod: &Pod, cluster: &Cluster) -> Option<NoSurge> {
        if self.drain.surge { surge::obstacle(pod, cluster) } else { Some(NoSurge::SwitchedOff) }
    }

    /// Whether a surge can make the one disruption that the pod's budget lacks.
    pub(super) fn may_surge(&self, pod: &Pod, cluster: &Cluster) -> bool {
        self.is_replica(pod, RemovalReason::Underutilized, cluster)
            && self.surge_obstacle(pod, cluster).is_none()
    }

    /// Whether the user accepts that the workload is down for a while. A disruption budget has the last word itself.
    fn may_go_down(&self, pod: &Pod, cluster: &Cluster) -> bool {
        !self.drain.block_on.last_replica
            || pod.handling.safe_to_evict == Some(SafeToEvict::Yes)
            || cluster.has_budget(pod)
    }

    /// How the pod moves off a node that is being drained.
    pub(in crate::planner) fn next_move(&self, pod: &Pod, reason: RemovalReason, cluster: &Cluster) -> Move {
        if !self.is_replica(pod, reason, cluster) {
            return Move::Evict;
        }
        let is_last = !has_staying_sibling(pod, cluster) && goes_last(pod, cluster);
        if pod.is_surging() {
            return if is_last { Move::AwaitSuccessor } else { Move::Evict };
        }
        // A Deployment that allows a surge allows at least one pod more, and perhaps no second.
        let is_first =
            || cluster.replicas().surging().all(|other| other.handling.owner != pod.handling.owner);
        let needs_surge = is_last || has_budget_with(Slack::AfterSurge, pod, cluster);
        if needs_surge && is_first() && self.surge_obstacle(pod, cluster).is_none() {
            Move::Surge
        } else if is_last && !self.may_go_down(pod, cluster) {
            Move::AwaitSuccessor
        } else {
            Move::Evict
        }
    }

    /// Why the pod keeps its node as its workload's only ready pod. Several ready pods can always move in turn.
    pub(super) fn last_replica(
        &self,
        pod: &Pod,
        reason: RemovalReason,
        cluster: &Cluster,
    ) -> Option<Blocker> {
        let is_alone = self.is_replica(pod, reason, cluster) && siblings(pod, cluster).next().is_none();
        if !is_alone || pod.is_surging() {
            return None;
        }
        self.surge_obstacle(pod, cluster)
            .filter(|_| !self.may_go_down(pod, cluster))
            .map(Blocker::LastReplica)
    }

    /// Whether the pod cannot leave its node before a successor is ready.
    pub(super) fn needs_successor(&self, pod: &Pod, reason: RemovalReason, cluster: &Cluster) -> bool {
        self.is_replica(pod, reason, cluster)
            && siblings(pod, cluster).all(|(other, _)| other.node() == pod.node())
            && (pod.is_surging() || self.may_surge(pod, cluster) || !self.may_go_down(pod, cluster))
    }

    /// Why a surge that is under way must be given up.
    pub(super) fn failed_surge(&self, pod: &Pod, cluster: &Cluster, now: Time) -> Option<Blocker> {
        let since = pod.handling.surge.as_ref()?.since;
        // The eviction API would count the successor, and let the pod go.
        if let Some((name, _)) = cluster.budgets_of(pod).find(|(_, budget)| budget.slack == Slack::Never) {
            return Some(Blocker::BudgetSpent(name.clone()));
        }
        let deadline = surge::deployment_of(pod, cluster)?.progress_deadline;
        let is_late = now.signed_duration_since(since).to_std().is_ok_and(|waited| waited >= deadline);
        (is_late && !has_staying_sibling(pod, cluster)).then_some(Blocker::SuccessorNotReady)
    }
}
