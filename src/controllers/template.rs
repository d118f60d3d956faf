//! Reads each NodeGroupTemplate's groups from their provider, and reports on them.

use std::{collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Context, interruptions::queue_of, roll_condition::up_to_date, valid};
use crate::{
    api::{
        CommonStatus, MachineCounts, NodeGroupTemplate, NodeGroupTemplateStatus, PriceSource, ProviderKind,
    },
    cloud::fleet::PRICE_POLL_PERIOD,
    planner::{Conflict, TemplateReport, round_price},
    queue::{Controller, Outcome, ReportedCondition, Subject},
};

const MAX_LISTED_GROUPS: usize = 50;

pub(super) struct Templates {
    context: Arc<Context>,
    /// The version of each template whose groups were last read, and when.
    last_reads: Mutex<HashMap<String, (Arc<NodeGroupTemplate>, Instant)>>,
}

impl Templates {
    pub(super) fn new(context: Arc<Context>) -> Self {
        Self { context, last_reads: Mutex::default() }
    }

    fn report(&self, name: &str) -> Option<Arc<TemplateReport>> {
        self.context.plan().templates.get(name).cloned()
    }

    /// Reads the groups only if a read is due, so that more wake-ups do not mean more calls. Returns the time until the next read.
    async fn poll(
        &self,
        name: &str,
        template: &Arc<NodeGroupTemplate>,
        provider: ProviderKind,
    ) -> Result<Duration, String> {
        let fleet = &self.context.fleet;
        let periods = fleet.poll_periods(provider);
        let is_busy = self.report(name).is_some_and(|report| report.is_in_flux());
        let usual = if is_busy { periods.busy } else { periods.idle };
        let period = || if fleet.awaits_prices(name) { PRICE_POLL_PERIOD } else { usual };
        let is_same = |read: &NodeGroupTemplate| {
            (&read.metadata.uid, &read.spec) == (&template.metadata.uid, &template.spec)
        };
        let last =
            self.last_reads.lock().remove(name).filter(|(read, at)| is_same(read) && at.elapsed() < period());
        let at = match last.filter(|_| fleet.write_error(name).is_none()) {
            Some((_, at)) => at,
            None => {
                fleet.refresh(template, provider).await.map_err(|error| error.to_string())?;
                Instant::now()
            }
        };
        self.last_reads.lock().insert(name.into(), (template.clone(), at));
        Ok(period().saturating_sub(at.elapsed()))
    }

    fn outcome(&self, name: &str, template: &NodeGroupTemplate) -> Outcome {
        let policy = &template.spec.policy_name;
        if self.context.state.policies.resource(policy).is_none() {
            return Outcome::waiting(
                "PolicyNotFound",
                format!("there is no valid AutoscalingPolicy {policy}: apply it, or change spec.policyName"),
            );
        } else if let Some(error) = self.context.fleet.write_error(name) {
            return Outcome::failed("ProviderError", error);
        }
        let Some(report) =
            self.report(name).filter(|report| report.generation == template.metadata.generation)
        else {
            return Outcome::POSTPONED;
        };
        let mut stuck = report
            .groups
            .iter()
            .map(|(group, blocker)| Some((group, blocker.as_ref().filter(|it| it.needs_user())?)));
        if let Some(Conflict { group, owner }) = &report.conflict {
            Outcome::stalled(
                "Conflict",
                format!("group {group} belongs to template {owner}: delete one of the two"),
            )
        } else if report.groups.is_empty() {
            let sought = template.spec.provider.describe_discovery().unwrap_or_else(|| "group".into());
            let message = match self.context.fleet.listed_groups(name) {
                0 => format!("there is no {sought}"),
                _ => format!("another template has every {sought}"),
            };
            Outcome::waiting("NoGroups", message)
        } else if stuck.clone().all(|stuck| stuck.is_some())
            && let Some(Some((group, blocker))) = stuck.next()
        {
            Outcome::stalled(blocker.reason(), format!("{}: {blocker}", group.name))
        } else {
            Outcome::done(summary(&report))
        }
    }

    /// `None` unless the template's interruption queue is being read.
    fn queue_condition(&self, name: &str, report: &TemplateReport) -> Option<ReportedCondition> {
        let id = queue_of(&*self.context.state.templates.resource(name).filter(|_| report.is_active)?)?;
        let condition = |holds, reason, text: &str| {
            ReportedCondition::new("QueueReadable", holds, reason, format!("Queue {}{text}", id.1))
        };
        Some(match self.context.queue_errors.lock().get(&id)? {
            None => condition(true, "Reading", " is being read"),
            Some(error) => condition(false, "QueueError", &format!(": {error}")).with_warning(),
        })
    }
}

/// `None` unless some group has a price from its cloud, or should have one.
fn price_condition(report: &TemplateReport) -> Option<ReportedCondition> {
    let groups = || report.groups.iter().map(|(group, _)| group);
    let Some((group, note)) = groups().find_map(|group| Some((group, group.price_note.as_ref()?))) else {
        let is_read = groups().any(|group| group.price_source == Some(PriceSource::Cloud));
        return is_read.then(|| {
            ReportedCondition::new("PricesKnown", true, "Current", "Every price is read or stated")
        });
    };
    let reason = if group.price_source == Some(PriceSource::Estimate) { "Estimated" } else { "LastKnown" };
    Some(ReportedCondition::new("PricesKnown", false, reason, format!("{}: {note}", group.name)))
}

fn summary(report: &TemplateReport) -> String {
    let subject = match &report.groups[..] {
        [(group, _)] => format!("Group {} is", group.name),
        groups => format!("{} groups are", groups.len()),
    };
    match report.groups.iter().filter_map(|(group, _)| Some(group.roll.as_ref()?.outdated)).sum::<u32>() {
        0 => format!("{subject} in sync"),
        1 => format!("{subject} in sync, apart from 1 outdated node"),
        outdated => format!("{subject} in sync, apart from {outdated} outdated nodes"),
    }
}

#[async_trait]
impl Controller for Templates {
    const NAME: &'static str = "NodeGroupTemplate";
    const WORKERS: usize = 64;

    async fn names(&self) -> Vec<String> {
        self.context.state.templates.names()
    }

    async fn subject(&self, name: &str) -> Option<Subject> {
        let subject = self.context.state.templates.get(name).as_deref().map(Subject::from);
        if subject.is_none() {
            self.last_reads.lock().remove(name);
        }
        subject
    }

    async fn reconcile(&self, name: &str) -> Outcome {
        let template = match valid(&self.context.state.templates, name) {
            Ok(template) => template,
            Err(outcome) => return outcome,
        };
        let Some(provider) = template.spec.provider.kind() else { return Outcome::POSTPONED };
        // An API server that is still starting refuses requests with errors that look permanent.
        if let Some(outcome) = self.context.staleness() {
            return outcome;
        }
        match self.poll(name, &template, provider).await {
            Ok(next) => self.outcome(name, &template).again_in(next),
            Err(error) => Outcome::failed("ProviderError", error),
        }
    }

    fn reported_conditions(&self, name: &str) -> Vec<ReportedCondition> {
        let Some(report) = self.report(name).filter(|report| !report.groups.is_empty()) else {
            return Vec::new();
        };
        let blocked: Option<Vec<_>> =
            report.groups.iter().map(|(group, blocker)| Some((group, blocker.as_ref()?))).collect();
        let growth = match blocked.as_deref() {
            Some([(group, blocker), ..]) => ReportedCondition::new(
                "CanGrow",
                false,
                blocker.reason(),
                format!("{}: {blocker}", group.name),
            ),
            _ => ReportedCondition::new("CanGrow", true, "Available", "A node can be added"),
        };
        let problem = report
            .groups
            .iter()
            .find_map(|(group, _)| Some(format!("{}: {}", group.name, group.problems.first()?)));
        let unmatched = report.unmatched_entries.first();
        let problem = problem.or_else(|| {
            Some(format!("spec.groups has {:?}, which is none of the groups in status.groups", unmatched?))
        });
        let health = match problem {
            Some(problem) => {
                ReportedCondition::new("GroupsHealthy", false, "GroupProblem", problem).with_warning()
            }
            None => ReportedCondition::new("GroupsHealthy", true, "NoProblem", "No group has a problem"),
        };
        let optional = [self.queue_condition(name, &report), price_condition(&report)];
        [growth, health, up_to_date(&report)].into_iter().chain(optional.into_iter().flatten()).collect()
    }

    async fn publish(&self, name: &str, common: CommonStatus) -> kube::Result<()> {
        let report = self.report(name);
        let groups = || report.iter().flat_map(|report| &report.groups).map(|(group, _)| group);
        let status = NodeGroupTemplateStatus {
            common,
            size: report.is_some().then(|| groups().fold(0, |sum, group| group.size.saturating_add(sum))),
            nodes: report.is_some().then(|| groups().map(|group| group.nodes).sum::<MachineCounts>()),
            hourly_cost: report.is_some().then(|| round_price(groups().map(|group| group.hourly_cost).sum())),
            groups: groups().take(MAX_LISTED_GROUPS).cloned().collect(),
        };
        self.context.state.templates.write_status(&self.context.term.client, name, &status).await
    }
}
