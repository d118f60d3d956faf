//! All the nodes at one moment: what each policy has to report, and which nodes need a write.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use chrono::SubsecRound;

use super::{Assignment, Chart, Key, Policy, Readings, Regimen, assignment::NO_AGENT, chart::Entry};
use crate::{
    api::{HealthCounts, Phase, ProbeState, ProbeTrouble, Remedy, Time, to_the_second},
    model::{Cluster, Node, Symbol, Vitals},
    planner::Plan,
};

const MAX_FAILING: usize = 20;
const MAX_INCONCLUSIVE: usize = 5;

#[derive(Default)]
pub struct Survey {
    /// By policy.
    pub reports: BTreeMap<String, HealthReport>,
    /// The probes whose remedies are held back, by `policy/probe`; and when each last was.
    pub halted: BTreeMap<Symbol, Halt>,
    pub(super) halts: BTreeMap<Symbol, Time>,
    /// The nodes whose conditions or marks are not as they should be.
    pub outdated: BTreeSet<Symbol>,
    /// How many nodes have each of our conditions True.
    pub problems: BTreeMap<Symbol, u32>,
    /// When time alone will change it.
    pub next: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct HealthReport {
    pub generation: Option<i64>,
    pub nodes: HealthCounts,
    /// The unhealthy nodes, with those that are being replaced; and the most that there may be.
    pub broken: (u32, u32),
    pub failing: Vec<ProbeTrouble>,
    pub inconclusive: Vec<ProbeTrouble>,
    /// How many nodes have each flaw, and the first of them with its probe.
    pub flaws: BTreeMap<Flaw, (u32, String)>,
    /// In DryRun.
    pub would: BTreeMap<Symbol, Remedy>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Halt {
    TooManyUnhealthy,
    /// It cannot tell on more nodes than it passes on, so its failures may be the prober's too.
    Unreliable,
}

/// Why a probe is of no use on a node. The first is the most worth saying.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flaw {
    AgentMissing,
    /// Another program writes its condition.
    ConditionTaken,
    Inconclusive,
}

impl Regimen {
    /// With what the operator is to probe.
    pub fn survey(
        &self,
        cluster: &Cluster,
        plan: &Plan,
        readings: &impl Readings,
        now: Time,
    ) -> (Survey, Vec<(Key, Assignment)>) {
        let blank = Vitals::default();
        let chart = |(node, _)| {
            let node: &Node = Arc::as_ref(node);
            let vitals = cluster.vitals.get(node.name.as_str()).unwrap_or(&blank);
            self.chart(node, vitals, plan.ending.contains(&node.name), readings, now)
        };
        let charts: Vec<_> = cluster.nodes().map(chart).collect();
        let mut survey = Survey::default();
        for policy in &self.policies {
            let report = policy.report(&charts, plan, &mut survey.halted);
            survey.reports.insert(policy.name.clone(), report);
        }
        let last = |id| Some((Symbol::clone(id), *self.halts.get(id)?));
        survey.halts = self.policies.iter().flat_map(|policy| &policy.ids).filter_map(last).collect();
        for chart in &charts {
            if !chart.condition_changes().is_empty()
                || chart.needs_marking(chart.diagnosis(&survey.halted).as_ref())
            {
                survey.outdated.insert(chart.node.name.clone());
            }
            let ours = chart.vitals.conditions.iter().filter(|it| it.finding.is_some());
            for condition in ours {
                *survey.problems.entry(condition.kind.clone()).or_default() +=
                    u32::from(ProbeState::from(condition.status) == ProbeState::Failing);
            }
        }
        survey.next = charts.iter().flat_map(Chart::moments).filter(|moment| now < *moment).min();
        (survey, charts.iter().flat_map(Chart::assignments).collect())
    }
}

impl Policy {
    fn report(&self, charts: &[Chart<'_>], plan: &Plan, halted: &mut BTreeMap<Symbol, Halt>) -> HealthReport {
        let mut report =
            HealthReport { generation: self.resource.metadata.generation, ..HealthReport::default() };
        let (mut under_repair, mut troubles) = (0, Vec::new());
        for chart in
            charts.iter().filter(|it| it.regimen.policies_for(it.node).any(|it| it.name == self.name))
        {
            let entries = || chart.entries.iter().filter(|entry| entry.test.policy.name == self.name);
            let is = |state| entries().any(|entry| entry.state() == state);
            let is_under_repair = chart.is_under_repair() && entries().any(|it| chart.standing(it).is_some());
            let nodes = &mut report.nodes;
            *match () {
                () if chart.is_muted => &mut nodes.muted,
                () if is(Some(ProbeState::Failing)) => &mut nodes.unhealthy,
                () if entries().any(|entry| entry.is_excused) => &mut nodes.muted,
                () if is(None) || is(Some(ProbeState::Unknown)) => &mut nodes.unknown,
                () => &mut nodes.healthy,
            } += 1;
            under_repair += u32::from(chart.is_muted && is_under_repair);
            let heard = || entries().filter(|_| !chart.is_muted);
            troubles.extend(heard().filter_map(|entry| {
                Some((chart, entry, entry.reading.as_ref().filter(|it| it.state != ProbeState::Passing)?))
            }));
            if let Some((flaw, probe)) =
                heard().filter_map(|it| Some((chart.flaw(it)?, &it.test.probe.name))).min()
            {
                report
                    .flaws
                    .entry(flaw)
                    .or_insert_with(|| (0, format!("probe {probe} on {}", chart.node.name)))
                    .0 += 1;
            }
        }
        report.broken = (
            report.nodes.unhealthy + under_repair,
            self.resource.spec.max_unhealthy.of(report.nodes.total()),
        );
        for id in &self.ids {
            let entries =
                || charts.iter().flat_map(|chart| &chart.entries).filter(|entry| entry.test.id == id);
            let count = |state| entries().filter(|entry| entry.state() == Some(state)).count();
            if report.broken.0 > report.broken.1 {
                halted.insert(id.clone(), Halt::TooManyUnhealthy);
            } else if count(ProbeState::Unknown) > count(ProbeState::Passing) {
                halted.insert(id.clone(), Halt::Unreliable);
            }
        }

        troubles.sort_by_key(|(_, _, reading)| reading.since.timestamp());
        for (chart, entry, reading) in troubles {
            let halt = halted.get(entry.test.id).copied();
            let is_due = halt.is_none() && chart.due(entry).is_some_and(|due| due <= chart.now);
            if is_due && !entry.test.is_active() {
                let would = report.would.entry(chart.node.name.clone()).or_insert(Remedy::None);
                *would = entry.test.probe.remediation.action.max(*would);
            }
            let (list, most) = match reading.state {
                ProbeState::Failing => (&mut report.failing, MAX_FAILING),
                _ => (&mut report.inconclusive, MAX_INCONCLUSIVE),
            };
            list.extend((list.len() < most).then(|| ProbeTrouble {
                node: chart.node.name.to_string(),
                probe: entry.test.probe.name.clone(),
                since: reading.since.trunc_subsecs(0),
                message: reading.message.clone(),
                remediation: chart.progress(entry, halt, plan),
            }));
        }
        report
    }
}

impl Chart<'_> {
    fn is_under_repair(&self) -> bool {
        self.node.retirement.as_ref().is_some_and(|it| it.repair.is_some() && it.phase < Phase::Terminated)
    }

    fn flaw(&self, entry: &Entry<'_>) -> Option<Flaw> {
        let condition = entry.test.probe.condition().and_then(|kind| self.vitals.condition(kind));
        match entry.reading.as_ref().filter(|it| it.state == ProbeState::Unknown) {
            Some(reading) if reading.message == NO_AGENT => Some(Flaw::AgentMissing),
            _ if condition.is_some_and(|it| it.finding.is_none()) => Some(Flaw::ConditionTaken),
            reading => reading.map(|_| Flaw::Inconclusive),
        }
    }

    /// What is being done about the probe's trouble, or why nothing is.
    fn progress(&self, entry: &Entry<'_>, halt: Option<Halt>, plan: &Plan) -> Option<String> {
        let action = entry.test.probe.remediation.action;
        let standing = self.standing(entry).map(|it| it.action);
        let tainted = if standing.is_some() { "tainted; " } else { "" };
        Some(match (standing, plan.repairs.get(&self.node.name)) {
            (Some(Remedy::Replace), _) if self.node.retirement.is_some() => "being replaced".into(),
            (Some(Remedy::Replace), Some(stay)) => format!("tainted; not replaced yet: {stay}"),
            (Some(Remedy::Replace), None) => {
                "only tainted, unless it is in a group that Tidegate manages".into()
            }
            (Some(standing), _) if standing == action || entry.state() != Some(ProbeState::Failing) => {
                "tainted".into()
            }
            _ => match self.due(entry)? {
                _ if halt == Some(Halt::TooManyUnhealthy) => {
                    format!("{tainted}held back: too many nodes are unhealthy")
                }
                _ if halt.is_some() => {
                    format!("{tainted}held back: this probe cannot tell on most other nodes")
                }
                due if self.now < due => format!("{tainted}{action:?} is due at {}", to_the_second(due)),
                _ if entry.test.is_active() => format!("{tainted}{action:?} is due"),
                _ => format!("would {action:?}, but for DryRun"),
            },
        })
    }

    /// When time alone may change something.
    fn moments(&self) -> impl Iterator<Item = Time> {
        let of_entries =
            self.entries.iter().flat_map(|entry| [Some(self.end_of_grace(entry.test)), self.due(entry)]);
        of_entries.chain([self.agent().map(|report| report.until)]).flatten()
    }
}
