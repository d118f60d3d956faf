//! What a pass reports in the status of each template.

use std::{collections::BTreeMap, sync::Arc};

use chrono::SubsecRound;

use super::{roll::roll_status, round_price};
use crate::{
    api::{ExpectedNodeStatus, GroupStatus, LaunchBackoffStatus, Mode, Sourced, Time},
    model::devices::PoolTemplate,
    planner::{
        Conflict, GrowthBlocker,
        context::PassContext,
        draft::Draft,
        groups::{ExpectedNode, GroupView},
        ownership::name_of,
        scale_down::Decisions,
    },
    simulator::UNCOUNTED,
};

const MAX_ENTRIES: usize = 64;
const MAX_PROBLEMS: usize = 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TemplateReport {
    /// The policy's generation that the pass used.
    pub generation: Option<i64>,
    /// Whether the template's groups are acted on, and not only planned for.
    pub is_active: bool,
    pub conflict: Option<Conflict>,
    pub groups: Vec<(GroupStatus, Option<GrowthBlocker>)>,
    /// The number of unneeded nodes in each of `groups`.
    pub unneeded: Vec<u32>,
    /// Each of the provider's warnings about a setting that it cannot use, with the name of its group.
    pub ignored_settings: Vec<(String, String)>,
    /// The keys of `spec.groups` that name none of the template's groups.
    pub unmatched_entries: Vec<String>,
}

impl TemplateReport {
    /// Whether any of the template's groups has machines coming or leaving, or is waiting for a fresh read.
    pub(crate) fn is_in_flux(&self) -> bool {
        self.groups.iter().any(|(group, blocker)| {
            let nodes = group.nodes;
            nodes.ordered + nodes.starting + nodes.leaving > 0 || *blocker == Some(GrowthBlocker::Unreadable)
        })
    }
}

/// A report for each template whose provider has answered and whose policy exists.
pub(in crate::planner) fn templates(
    context: &PassContext<'_>,
    draft: &Draft<'_>,
    decisions: &Decisions,
) -> BTreeMap<String, Arc<TemplateReport>> {
    let inputs = context.inputs;
    let mut reports = BTreeMap::new();
    for state in inputs.templates.iter().filter(|it| {
        it.read_groups().is_some() && inputs.policies.contains_key(&it.template.spec.policy_name)
    }) {
        let name = name_of(&*state.template);
        let report = TemplateReport {
            generation: state.template.metadata.generation,
            unmatched_entries: state.template.spec.groups.keys().cloned().collect(),
            conflict: context.conflicts.get(name).cloned(),
            ..TemplateReport::default()
        };
        reports.insert(name.to_owned(), report);
    }
    for group in context.groups.iter() {
        let removals = decisions.removals.iter().filter(|(of, _)| *of == group.index).count() as u32;
        if let Some(report) = reports.get_mut(group.template_name()) {
            let blocker = group.growth_blocker(inputs.now);
            report.is_active = group.mode == Mode::Active;
            report.unmatched_entries.retain(|name| !group.cloud.id.is_called(name));
            let warnings = group.cloud.warnings.iter();
            report
                .ignored_settings
                .extend(warnings.map(|warning| (group.cloud.id.name.clone(), warning.clone())));
            report.unneeded.push(
                group.nodes().filter(|(node, _)| decisions.unneeded.contains(&node.name)).count() as u32,
            );
            let status = group_status(group, draft, blocker.as_ref(), removals, inputs.now);
            report
                .groups
                .push((GroupStatus { roll: roll_status(group, decisions, inputs), ..status }, blocker));
        }
    }
    reports.into_iter().map(|(name, report)| (name, Arc::new(report))).collect()
}

fn group_status(
    group: &GroupView<'_>,
    draft: &Draft<'_>,
    blocker: Option<&GrowthBlocker>,
    removals: u32,
    now: Time,
) -> GroupStatus {
    let if_dry = |count: u32| (group.mode == Mode::DryRun).then_some(count);
    let backoff = group.launch_backoff(now);
    let blocker = blocker.filter(|it| it.needs_user());
    let unused =
        group.ledger.shape_backoffs.values().filter(|it| it.is_active(now)).map(|it| it.message.clone());
    let rollback =
        group.ledger.incomplete.then(|| "only part of its order came, so its nodes are being removed".into());
    let problems = blocker
        .map(|it| it.to_string())
        .into_iter()
        .chain(rollback)
        .chain(group.problems.iter().cloned())
        .chain(unused);
    GroupStatus {
        name: group.cloud.id.name.clone(),
        size: group.cloud.size,
        min_size: group.min_size,
        max_size: group.max_size.unwrap_or(group.min_size),
        nodes: group.machines.counts(),
        priority: group.priority(),
        hourly_price: group.expected.price,
        hourly_cost: round_price(group.hourly_cost()),
        price_source: Some(group.prices.source),
        price_basis: group.prices.basis.clone(),
        currency: group.prices.currency.clone(),
        price_note: group.prices.note.clone(),
        expected_node: expected_status(&group.expected),
        settings: group.settings.sources.clone(),
        launch_backoff: backoff.map(|it| LaunchBackoffStatus {
            failures: it.failures,
            until: it.until.trunc_subsecs(0),
            message: it.message.clone(),
        }),
        roll: None,
        swaps_paused_until: group.swaps_paused_until(now).map(|until| until.trunc_subsecs(0)),
        would_add: if_dry(draft.additions(group).len() as u32),
        would_remove: if_dry(removals),
        problems: problems.take(MAX_PROBLEMS).collect(),
    }
}

fn expected_status(expected: &ExpectedNode) -> ExpectedNodeStatus {
    let allocatable = expected.allocatable.iter().map(|(resource, (amount, source))| {
        (resource.to_string(), Sourced::new(resource.show(*amount), *source))
    });
    let labels =
        expected.labels.iter().map(|(key, (value, source))| (key.to_string(), Sourced::new(value, *source)));
    let taints = expected.taints.iter().map(|(taint, source)| Sourced::new(taint, *source));
    let daemons = expected.node.iter().flat_map(|node| node.daemons()).filter(|pod| pod.node().is_none());
    let available = expected.node.iter().flat_map(|node| node.available().iter());
    let available = available.filter(|(resource, amount)| !resource.is_device() || *amount < UNCOUNTED);
    ExpectedNodeStatus {
        allocatable: allocatable.take(MAX_ENTRIES).collect(),
        labels: labels.take(MAX_ENTRIES).collect(),
        taints: taints.take(MAX_ENTRIES).collect(),
        volume_limits: (expected.volume_limits.iter().take(MAX_ENTRIES))
            .map(|(driver, (limit, source))| (driver.to_string(), Sourced::new(limit, *source)))
            .collect(),
        devices: (expected.pools.iter().take(MAX_ENTRIES))
            .map(|(driver, (pools, source))| {
                let count = pools.iter().flat_map(PoolTemplate::devices).count();
                (driver.to_string(), Sourced::new(count, *source))
            })
            .collect(),
        daemon_sets: daemons.take(MAX_ENTRIES).map(|pod| pod.to_string()).collect(),
        available: available
            .take(MAX_ENTRIES)
            .map(|(resource, amount)| (resource.to_string(), resource.show(amount)))
            .collect(),
    }
}
