use std::{collections::BTreeMap, sync::Arc};

use super::ownership::name_of;
use crate::{
    api::{AutoscalingPolicy, Mode, NodeGroupTemplate, Phase, RemovalReason, Time},
    model::{Cluster, Group, Ledger, Node, Symbol},
};

/// Everything that a pass reads.
pub struct Inputs<'a> {
    pub cluster: &'a Cluster,
    /// By name.
    pub policies: BTreeMap<String, Arc<AutoscalingPolicy>>,
    pub templates: Vec<TemplateState>,
    /// Removals that an earlier pass began, and that the model may not show yet.
    pub begun: BTreeMap<Symbol, RemovalReason>,
    pub cluster_autoscaler_is_active: bool,
    pub now: Time,
}

pub struct TemplateState {
    pub template: Arc<NodeGroupTemplate>,
    /// The groups that it names or discovers. `None` until its provider has answered.
    pub groups: Option<Vec<GroupState>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GroupState {
    pub group: Arc<Group>,
    pub ledger: Arc<Ledger>,
    pub access: Access,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Fresh,
    /// A change is being made. The ledger is the one that it writes.
    Changing,
    /// The last read failed, or predates our last write.
    Stale,
}

impl Inputs<'_> {
    /// Whether an Active policy must leave everything to Cluster Autoscaler.
    pub fn stands_back(&self, policy: &AutoscalingPolicy) -> bool {
        policy.spec.mode == Mode::Active
            && self.cluster_autoscaler_is_active
            && !policy.spec.run_beside_cluster_autoscaler
    }

    pub(super) fn acts(&self, policy: &AutoscalingPolicy) -> bool {
        policy.spec.mode == Mode::Active && !self.stands_back(policy)
    }

    pub(super) fn is_leaving(&self, node: &Node) -> bool {
        node.is_leaving() || self.begun.contains_key(&node.name) || self.is_interrupted(node)
    }

    /// Whether the cloud is taking the node away. A policy in DryRun has no say beside an Active one.
    pub(super) fn is_interrupted(&self, node: &Node) -> bool {
        let specs = || self.policies.values().map(|policy| &policy.spec);
        let has_say = |mode: Mode| mode == Mode::Active || specs().all(|spec| spec.mode == Mode::DryRun);
        !node.taints.is_empty()
            && specs().any(|spec| {
                spec.interruption_taints.iter().any(|key| node.has_taint(key)) && has_say(spec.mode)
            })
    }

    /// Why we are removing the node, if that has evicted nothing yet and is ours to call off.
    pub(super) fn tentative_reason(&self, node: &Node) -> Option<RemovalReason> {
        let is_early = node.retirement.as_ref().is_none_or(|retirement| retirement.phase == Phase::Tainted);
        self.removal_reason(node).filter(|_| is_early && !self.is_interrupted(node))
    }

    /// Why we are removing the node, if we are.
    pub(super) fn removal_reason(&self, node: &Node) -> Option<RemovalReason> {
        let recorded = node.retirement.as_ref().map(|retirement| retirement.reason);
        recorded.or_else(|| self.begun.get(&node.name).copied())
    }

    pub(super) fn is_unread(&self, template: &str) -> bool {
        self.templates.iter().any(|state| state.groups.is_none() && name_of(&*state.template) == template)
    }

    /// The priority below which no policy cares for a pod.
    pub(super) fn expendable_below(&self) -> i32 {
        let cutoffs = self.policies.values().map(|policy| policy.spec.scale_up.expendable_below_priority);
        cutoffs.min().unwrap_or(i32::MIN)
    }
}
