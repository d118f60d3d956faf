//! Reports on each HealthProbePolicy. The findings are the survey's.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Context, HealthState};
use crate::{
    api::{CommonStatus, HealthCounts, HealthProbePolicyStatus, Mode, Remedy},
    cluster::Event,
    controllers::valid,
    planner::health::{HealthReport, ProbeFlaw, Survey},
    queue::{Controller, Outcome, ReportedCondition, Subject},
};

pub(super) struct HealthPolicies(pub Arc<HealthState>);

impl HealthPolicies {
    fn report(&self, name: &str) -> Option<HealthReport> {
        self.0.latest().survey.reports.get(name).cloned()
    }
}

#[async_trait]
impl Controller for HealthPolicies {
    const NAME: &'static str = "HealthProbePolicy";
    const WORKERS: usize = 2;

    async fn names(&self) -> Vec<String> {
        self.0.context.state.health_policies.names()
    }

    async fn subject(&self, name: &str) -> Option<Subject> {
        self.0.context.state.health_policies.get(name).as_deref().map(Subject::from)
    }

    async fn reconcile(&self, name: &str) -> Outcome {
        let context = &self.0.context;
        let policy = match valid(&context.state.health_policies, name) {
            Ok(policy) => policy,
            Err(outcome) => return outcome,
        };
        if let Some(outcome) = context.health_staleness() {
            return outcome;
        }
        let Some(report) = self.report(name).filter(|it| it.generation == policy.metadata.generation) else {
            return Outcome::POSTPONED;
        };
        let failure =
            self.0.failures.lock().values().next().cloned().filter(|_| policy.spec.mode == Mode::Active);
        let nodes = counted(report.nodes.total());
        match (failure, policy.spec.mode) {
            (Some(failure), _) => Outcome::failed("NodeNotWritten", failure),
            _ if policy.spec.probes.is_empty() => Outcome::done("It has no probes"),
            (_, Mode::Active) => Outcome::done(format!("Probing {nodes}")),
            (_, Mode::DryRun) => Outcome::done(format!("Probing {nodes}, and changing nothing")),
        }
    }

    fn reported_conditions(&self, name: &str) -> Vec<ReportedCondition> {
        self.report(name)
            .map(|report| vec![health(report.nodes), remediation_allowed(&report), flaws(&report)])
            .unwrap_or_default()
    }

    async fn publish(&self, name: &str, common: CommonStatus) -> kube::Result<()> {
        let report = self.report(name);
        let nodes = report.as_ref().map(|report| report.nodes);
        let HealthReport { failing, inconclusive, .. } = report.unwrap_or_default();
        let Context { state, term, .. } = &*self.0.context;
        let status = HealthProbePolicyStatus { common, nodes, failing, inconclusive };
        state.health_policies.write_status(&term.client, name, &status).await
    }
}

fn counted(nodes: u32) -> String {
    format!("{nodes} {}", if nodes == 1 { "node" } else { "nodes" })
}

fn health(nodes: HealthCounts) -> ReportedCondition {
    match nodes.unhealthy {
        0 => ReportedCondition::new("NodesHealthy", true, "NoProbeFails", "No probe fails"),
        count => ReportedCondition::new(
            "NodesHealthy",
            false,
            "ProbesFailing",
            format!("A probe fails on {}", counted(count)),
        ),
    }
}

fn remediation_allowed(report: &HealthReport) -> ReportedCondition {
    let (broken, most) = report.broken;
    if broken <= most {
        return ReportedCondition::new(
            "RemediationAllowed",
            true,
            "WithinMaxUnhealthy",
            "Few enough nodes are unhealthy",
        );
    }
    let message = format!(
        "Unhealthy: {broken} of {}, and maxUnhealthy allows {most}. The fault may be elsewhere, so no node is tainted or replaced",
        counted(report.nodes.total())
    );
    ReportedCondition::new("RemediationAllowed", false, "TooManyUnhealthy", message).with_warning()
}

fn flaws(report: &HealthReport) -> ReportedCondition {
    let Some((flaw, (count, example))) = report.flaws.first_key_value() else {
        return ReportedCondition::new(
            "ProbesWorking",
            true,
            "ProbesWorking",
            "No probe lacks what it needs",
        );
    };
    let (reason, what, fix) = match flaw {
        ProbeFlaw::AgentMissing => {
            ("AgentMissing", "no agent reports", "run the DaemonSet of `tidegate agent`")
        }
        ProbeFlaw::ConditionTaken => (
            "ConditionTaken",
            "another program has written a probe's condition",
            "stop that and delete its condition, or set another conditionType",
        ),
        ProbeFlaw::Inconclusive => ("ProbeInconclusive", "a probe cannot tell", "see status.inconclusive"),
    };
    let message = format!("On {} {what}, such as for {example}: {fix}", counted(*count));
    ReportedCondition::new("ProbesWorking", false, reason, message).with_warning()
}

/// Tells each policy in DryRun what it would newly do.
pub(super) fn report_dry_runs(context: &Context, old: &Survey, new: &Survey) {
    for (name, report) in &new.reports {
        let Some(policy) = context.state.health_policies.get(name) else { continue };
        let before = old.reports.get(name);
        for (node, remedy) in
            report.would.iter().filter(|(node, it)| before.and_then(|old| old.would.get(*node)) != Some(it))
        {
            let (reason, verb) = if *remedy == Remedy::Replace {
                ("WouldReplace", "replace")
            } else {
                ("WouldTaint", "taint")
            };
            context
                .term
                .recorder
                .record(&policy.reference, Event::normal(reason, format!("would {verb} node {node}")));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn too_many_unhealthy_nodes_are_reported_with_the_limit() {
        let nodes = HealthCounts { unhealthy: 10, ..HealthCounts::default() };
        let finding =
            remediation_allowed(&HealthReport { nodes, broken: (10, 2), ..HealthReport::default() });
        assert_eq!(
            (finding.kind, finding.holds, finding.reason),
            ("RemediationAllowed", false, "TooManyUnhealthy")
        );
        assert!(finding.message.contains("10 of 10 nodes, and maxUnhealthy allows 2"), "{}", finding.message);
    }
}
