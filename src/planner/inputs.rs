//! What a pass is given: the model, the resources, the groups and the time.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{
    health::{PolicySet, ProbeVerdict},
    ownership::name_of,
    stage::PassStage,
    steering::Nominations,
};
use crate::{
    api::{
        AutoscalingPolicy, Mode, NodeGroupTemplate, Pause, Phase, RemovalReason, RetryPolicy, Time, Urgency,
    },
    model::{AutoscalerEvidence, Cluster, Group, Ledger, Node, OtherAutoscalers, Symbol},
};

/// How long after an outage the scheduler's watches may still be out of date. client-go backs off for up to a minute
/// before it watches again, and for up to another before it lists, if the restarted API server refuses that watch.
const SCHEDULER_RECONNECTS: Duration = Duration::from_secs(120);

/// Everything that a pass reads.
pub struct Inputs<'a> {
    pub cluster: &'a Cluster,
    /// The policies, by name.
    pub policies: BTreeMap<String, Arc<AutoscalingPolicy>>,
    pub templates: Vec<TemplateState>,
    pub health_policies: PolicySet,
    /// Removals that an earlier pass started, and that the model may not show yet.
    pub begun: BTreeMap<Symbol, RemovalReason>,
    /// The nodes whose last write has failed.
    pub write_failures: BTreeMap<Symbol, WriteFailure>,
    /// The nominations of the last pass, which the pods may not show yet.
    pub nominations: Arc<Nominations>,
    pub other_autoscalers: OtherAutoscalers,
    /// When the API server last began to answer again, if this process has seen an outage.
    pub last_outage_ended: Option<Time>,
    pub now: Time,
}

#[derive(Clone, Debug)]
pub struct WriteFailure {
    pub message: String,
    /// How many writes in a row have failed. `at` is the time of the last failure.
    pub failures: u32,
    pub at: Time,
}

impl WriteFailure {
    pub fn retry_at(&self, retry: &RetryPolicy) -> Time {
        self.at + retry.delay(self.failures)
    }
}

pub struct TemplateState {
    pub template: Arc<NodeGroupTemplate>,
    /// The groups that the template names or discovers. `None` until its provider or a ledger has reported any.
    pub groups: Option<Vec<GroupState>>,
}

impl TemplateState {
    /// The template's groups, or `None` until its provider has answered.
    pub(super) fn read_groups(&self) -> Option<&[GroupState]> {
        self.groups.as_deref().filter(|groups| groups.iter().all(|it| it.access != Access::Unread))
    }

    pub(super) fn is_unread(&self) -> bool {
        // The stand-in for an invalid template has no provider to wait for.
        self.template.spec.provider.kind().is_some() && self.read_groups().is_none()
    }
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
    /// The group's writer is making a change. The ledger is the one that the writer is storing.
    Changing,
    /// The last read of the group failed, or predates our last write.
    Stale,
    /// No read has succeeded, or the template is invalid. Only the group's ledger is known, and it counts toward the
    /// limits.
    Unread,
}

impl<'a> Inputs<'a> {
    /// The inputs of a pass that no operator runs, and that so has no earlier pass and no probes.
    pub(crate) fn for_preview(
        cluster: &'a Cluster,
        policies: BTreeMap<String, Arc<AutoscalingPolicy>>,
        templates: Vec<TemplateState>,
        now: Time,
    ) -> Self {
        Self {
            cluster,
            policies,
            templates,
            health_policies: PolicySet::default(),
            begun: BTreeMap::new(),
            write_failures: BTreeMap::new(),
            nominations: Arc::default(),
            other_autoscalers: OtherAutoscalers::default(),
            last_outage_ended: None,
            now,
        }
    }

    /// The evidence of a Cluster Autoscaler that this policy must give way to. Only an Active policy gives way.
    pub(super) fn evidence_for(&self, policy: &AutoscalingPolicy) -> Option<AutoscalerEvidence> {
        let gives_way = policy.spec.mode == Mode::Active && !policy.spec.run_beside_cluster_autoscaler;
        self.other_autoscalers.evidence_for(&policy.spec, self.now).filter(|_| gives_way)
    }

    pub(super) fn acts(&self, policy: &AutoscalingPolicy) -> bool {
        policy.spec.mode == Mode::Active
            && policy.pause() != Some(Pause::All)
            && !self.evidence_for(policy).is_some_and(|other_autoscaler| other_autoscaler.stops_policy())
    }

    /// The stage whose groups may shape the simulation that all policies share.
    /// Groups in DryRun may do so only while no policy acts, since they must change nothing.
    pub(super) fn first_stage(&self) -> PassStage {
        PassStage::first(self.any_policy_acts())
    }

    pub(super) fn any_policy_acts(&self) -> bool {
        self.policies.values().any(|policy| self.acts(policy))
    }

    /// Returns `moment`, or the later time at which the scheduler is assumed to have reconnected after the last outage.
    pub(super) fn once_scheduler_is_back(&self, moment: Time) -> Time {
        self.last_outage_ended.map_or(moment, |ended| moment.max(ended + SCHEDULER_RECONNECTS))
    }

    pub(super) fn is_leaving(&self, node: &Node) -> bool {
        node.is_leaving() || self.begun.contains_key(&node.name) || self.is_interrupted(node)
    }

    /// Whether the cloud is taking the node away. The taints that a DryRun policy lists count only if no policy is
    /// Active.
    pub(super) fn is_interrupted(&self, node: &Node) -> bool {
        if node.interruption.as_ref().is_some_and(|notice| notice.urgency(self.now) == Urgency::Immediate) {
            return true;
        }
        let specs = || self.policies.values().map(|policy| &policy.spec);
        let stage = || PassStage::first(specs().any(|spec| spec.mode == Mode::Active));
        !node.taints.is_empty()
            && specs().any(|spec| {
                spec.interruption_taints.iter().any(|key| node.has_taint(key)) && stage().sees(spec.mode)
            })
    }

    pub(super) fn probe_verdict(&self, node: &Node) -> ProbeVerdict {
        self.health_policies.verdict(node, self.cluster)
    }

    /// Why we are removing the node, if the removal is still `Tainted`, and so has evicted nothing.
    pub(super) fn tentative_reason(&self, node: &Node) -> Option<RemovalReason> {
        let is_early = node.removal_record.as_ref().is_none_or(|record| record.phase == Phase::Tainted);
        self.removal_reason(node).filter(|_| is_early && !self.is_interrupted(node))
    }

    /// Why we are removing the node, if we are.
    pub(super) fn removal_reason(&self, node: &Node) -> Option<RemovalReason> {
        let recorded = node.removal_record.as_ref().map(|record| record.reason);
        recorded.or_else(|| self.begun.get(&node.name).copied())
    }

    /// The templates whose groups no read has shown yet.
    pub(super) fn unread(&self) -> impl Iterator<Item = &TemplateState> {
        self.templates.iter().filter(|state| state.is_unread())
    }

    pub(super) fn is_unread(&self, template: &str) -> bool {
        self.unread().any(|state| name_of(&*state.template) == template)
    }

    /// The priority below which a pod is expendable to every policy that affects the shared simulation.
    pub(super) fn expendable_below(&self) -> i32 {
        let all_count = self.first_stage().sees(Mode::DryRun);
        let policies = self.policies.values().filter(|policy| all_count || self.acts(policy));
        policies.map(|policy| policy.spec.scale_up.expendable_below_priority).min().unwrap_or(i32::MIN)
    }
}
