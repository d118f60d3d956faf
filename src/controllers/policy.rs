//! Reports on each AutoscalingPolicy. The capacity pass makes the decisions.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Context, valid};
use crate::{
    api::{AutoscalingPolicyStatus, CommonStatus, MachineCounts, Mode, Pause, names},
    model::AutoscalerEvidence,
    planner::{PolicyConcerns, PolicyReport},
    queue::{Controller, Outcome, ReportedCondition, Subject},
};

/// The most entries in each of the lists of what DryRun would do.
const MAX_LISTED: usize = 50;
const TOP_REASONS: usize = 5;

pub(super) struct Policies {
    context: Arc<Context>,
}

impl Policies {
    pub(super) fn new(context: Arc<Context>) -> Self {
        Self { context }
    }

    fn report(&self, name: &str) -> Option<PolicyReport> {
        self.context.plan().policies.get(name).cloned()
    }
}

#[async_trait]
impl Controller for Policies {
    const NAME: &'static str = "AutoscalingPolicy";
    const WORKERS: usize = 4;

    async fn names(&self) -> Vec<String> {
        self.context.state.policies.names()
    }

    async fn subject(&self, name: &str) -> Option<Subject> {
        self.context.state.policies.get(name).as_deref().map(Subject::from)
    }

    async fn reconcile(&self, name: &str) -> Outcome {
        let policy = match valid(&self.context.state.policies, name) {
            Ok(policy) => policy,
            Err(outcome) => return outcome,
        };
        if let Some(outcome) = self.context.staleness() {
            return outcome;
        }
        let Some(report) = self.report(name).filter(|report| report.generation == policy.metadata.generation)
        else {
            return Outcome::POSTPONED;
        };
        let groups = format!("{} {}", report.groups, if report.groups == 1 { "group" } else { "groups" });
        let PolicyConcerns { other_autoscaler, write_failure, .. } = report.concerns;
        match policy.spec.mode {
            _ if let Some(other_autoscaler) = other_autoscaler.filter(AutoscalerEvidence::stops_policy) => {
                Outcome::stalled("ClusterAutoscalerActive", other_autoscaler_message(&other_autoscaler))
            }
            _ if let Some(failure) = write_failure => Outcome::failed("NodeNotWritten", failure),
            Mode::Active if let Some(pause) = report.pause => {
                Outcome::done(format!("Managing {groups}, with {} paused", pause.scope()))
            }
            Mode::Active => Outcome::done(format!("Managing {groups}")),
            Mode::DryRun => Outcome::done(format!("Planning for {groups}, and changing nothing")),
        }
    }

    fn reported_conditions(&self, name: &str) -> Vec<ReportedCondition> {
        let Some(report) = self.report(name) else { return Vec::new() };
        let limit = match report.limit_reached {
            Some(limit) => ReportedCondition::new("LimitReached", true, "LimitReached", limit).with_warning(),
            None => {
                ReportedCondition::new("LimitReached", false, "WithinLimits", "No limit has refused a node")
            }
        };
        let health = match report.unhealthy {
            Some((unready, all)) => {
                let message =
                    format!("{unready} of the cluster's {all} nodes are unready, so no node is removed");
                ReportedCondition::new("NodesHealthy", false, "ClusterUnhealthy", message).with_warning()
            }
            None => ReportedCondition::new(
                "NodesHealthy",
                true,
                "EnoughNodesReady",
                "Enough nodes are ready for removals to go on",
            ),
        };
        let PolicyConcerns { other_autoscaler, unreadable, idle_limit, .. } = report.concerns;
        let held = match other_autoscaler {
            // The Stalled condition has an event of its own.
            Some(other_autoscaler) => ReportedCondition {
                warns: !other_autoscaler.stops_policy(),
                ..ReportedCondition::new(
                    "RemovalsHeld",
                    true,
                    "ClusterAutoscalerActive",
                    other_autoscaler_message(&other_autoscaler),
                )
            },
            None => ReportedCondition::new(
                "RemovalsHeld",
                false,
                "NoOtherAutoscaler",
                "No Cluster Autoscaler holds back removals",
            ),
        };
        let readable = match unreadable {
            Some(objects) => {
                ReportedCondition::new("ObjectsReadable", false, "ObjectUnreadable", objects).with_warning()
            }
            None => ReportedCondition::new(
                "ObjectsReadable",
                true,
                "AllReadable",
                "Every object that Tidegate watches can be read",
            ),
        };
        let effective = match idle_limit {
            Some(problem) => {
                ReportedCondition::new("LimitsApply", false, "UnknownResource", problem).with_warning()
            }
            None => ReportedCondition::new(
                "LimitsApply",
                true,
                "KnownResources",
                "No limit names a resource that the nodes lack",
            ),
        };
        vec![scaling(report.nodes), limit, effective, health, held, readable, paused(report.pause)]
    }

    async fn publish(&self, name: &str, common: CommonStatus) -> kube::Result<()> {
        let status = match self.report(name) {
            Some(report) => AutoscalingPolicyStatus {
                common,
                paused: report.pause.map(|pause| pause.scope().into()),
                nodes: Some(report.nodes),
                pending_pods: Some(report.pending_pods),
                unplaced_pods: Some(report.unplaced_pods),
                nodes_staying: report
                    .reasons_to_stay
                    .iter()
                    .map(|it| (it.reason.clone(), it.nodes))
                    .collect(),
                top_reasons_to_stay: report.reasons_to_stay.into_iter().take(TOP_REASONS).collect(),
                hourly_cost: Some(report.hourly_cost),
                hourly_savings: Some(report.hourly_savings),
                realized_hourly_savings: self
                    .context
                    .realized_savings()
                    .map(|all| all.get(name).copied().unwrap_or(0.0)),
                unrequested_hourly_cost: Some(report.unrequested_hourly_cost),
                would_leave_unplaced: report.would_leave_unplaced,
                headroom: report.headroom,
                would_add: report.would_add.into_iter().take(MAX_LISTED).collect(),
                would_remove: report.would_remove.into_iter().take(MAX_LISTED).collect(),
            },
            None => AutoscalingPolicyStatus { common, ..AutoscalingPolicyStatus::default() },
        };
        self.context.state.policies.write_status(&self.context.term.client, name, &status).await
    }
}

fn other_autoscaler_message(other_autoscaler: &AutoscalerEvidence) -> String {
    match other_autoscaler {
        AutoscalerEvidence::Running(place) => format!(
            "Cluster Autoscaler renews {place}, so this policy changes nothing: stop it, or set spec.mode to DryRun, or set spec.runBesideClusterAutoscaler"
        ),
        AutoscalerEvidence::Unwatched(place) => format!(
            "Tidegate may not watch {place}, so it cannot tell whether Cluster Autoscaler runs, and this policy changes nothing: allow list and watch on that name in every namespace, or take it out of spec.clusterAutoscalers"
        ),
        AutoscalerEvidence::Suspected(place) => format!(
            "{place} is being renewed, so no node is removed. If that is Cluster Autoscaler, stop it or name it in spec.clusterAutoscalers; if not, stop its writer or set spec.runBesideClusterAutoscaler"
        ),
    }
}

fn paused(pause: Option<Pause>) -> ReportedCondition {
    let (reason, effect) = match pause {
        Some(Pause::Removals) => ("RemovalsPaused", "no node is removed, unless its cloud is taking it away"),
        Some(Pause::All) => ("AllPaused", "no node is added or removed"),
        Some(Pause::Unrecognized) => {
            ("UnrecognizedValue", "no node is removed. Its value must be removals or all")
        }
        None => {
            let condition =
                ReportedCondition::new("Paused", false, "NotPaused", "Nodes are added and removed as usual");
            return ReportedCondition { tells_return: true, ..condition };
        }
    };
    ReportedCondition::new(
        "Paused",
        true,
        reason,
        format!("While the annotation {} is on, {effect}", names::PAUSED),
    )
    .with_warning()
}

fn scaling(nodes: MachineCounts) -> ReportedCondition {
    let coming = nodes.ordered + nodes.starting;
    let message = format!("Nodes on their way: {coming}; leaving: {}", nodes.leaving);
    match (coming, nodes.leaving) {
        (0, 0) => ReportedCondition::new("Scaling", false, "Steady", "No node is coming or going"),
        (0, _) => ReportedCondition::new("Scaling", true, "ScalingDown", message),
        _ => ReportedCondition::new("Scaling", true, "ScalingUp", message),
    }
}
