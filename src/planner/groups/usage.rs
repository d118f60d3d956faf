//! What a group uses of its policy's limits. The ledger keeps a copy for when the group cannot be read.

use std::collections::{BTreeMap, BTreeSet};

use super::{config::GroupConfig, expected::ExpectedNode, inventory::Inventory, lookup::NodeLookup};
use crate::{
    model::{Fault, Footprint, Group, Ledger, Resources, devices::Devices},
    planner::{Access, Inputs, ownership::Owned},
};

#[derive(Clone, Default)]
pub(crate) struct Usage {
    pub nodes: u32,
    pub resources: Resources,
}

impl Usage {
    pub(crate) fn add(&mut self, nodes: u32, resources: &Resources) {
        self.nodes = self.nodes.saturating_add(nodes);
        self.resources += resources;
    }

    /// Adds a group's usage as its ledger recorded it. Returns false if the ledger has no such record, in which case
    /// only its orders are added.
    fn add_recorded(&mut self, ledger: &Ledger) -> bool {
        let Some(footprint) = &ledger.footprint else {
            let each = Resources::from(&ledger.definition.allocatable);
            ledger.orders.iter().for_each(|it| self.add(it.nodes(), &each.times(it.nodes().into())));
            return false;
        };
        let nodes = ledger.orders.last().map_or(0, |order| order.wanted).max(footprint.nodes);
        self.add(nodes, &Resources::from(&footprint.each).times(nodes.into()));
        self.add(0, &Resources::from(&footprint.extra));
        true
    }
}

/// Whether the provider listed the group without its size or its machines.
fn is_unlisted(cloud: &Group) -> bool {
    matches!(cloud.fault, Some(Fault::Unreadable(_) | Fault::Invalid(_))) && cloud.is_blank()
}

/// What the group uses of its policy's limits. The usage is also recorded in the group's ledger.
pub(super) fn measure(
    config: &GroupConfig<'_>,
    machines: &Inventory<'_>,
    expected: &ExpectedNode,
    devices: &Devices,
    ledger: &mut Ledger,
) -> Usage {
    if is_unlisted(config.cloud) {
        return Usage::default();
    }
    // Old nodes may be larger than new ones, and a node that is starting may not list its GPUs yet.
    let (each, mut extra) = (expected.resources(), Resources::default());
    let mut registered = 0;
    let limits_devices =
        config.policy.spec.limits.resources.keys().any(|it| devices.serves(&it.as_str().into()));
    for (node, _) in machines.nodes().filter(|(_, machine)| machine.counts_toward_size()) {
        registered += 1;
        let published = limits_devices.then(|| devices.count_by_class(devices.local_pools(&node.name)));
        if [&node.allocatable].into_iter().chain(&published).any(|it| !it.fits_within(&each)) {
            let mut larger = node.allocatable.clone();
            published.iter().for_each(|it| larger.raise_to(it));
            larger.raise_to(&each);
            larger -= &each;
            extra += &larger;
        }
    }
    let nodes = config.size_with(ledger);
    let mut usage = Usage { nodes, resources: each.times(nodes.max(registered).into()) };
    usage.resources += &extra;
    ledger.footprint = Some(Footprint {
        template: config.template_name().into(),
        policy: config.policy_name().into(),
        nodes,
        each: each.to_quantities(),
        extra: extra.to_quantities(),
    });
    usage
}

/// What the groups that cannot be read use of the limits, by policy name.
pub(super) fn of_unread<'g, 'a: 'g>(
    inputs: &'a Inputs<'_>,
    owned: &[Owned<'_>],
    surveyed: impl Iterator<Item = (&'g GroupConfig<'a>, &'g Ledger)>,
    lookup: &NodeLookup<'_>,
) -> BTreeMap<&'a str, Usage> {
    let mut by_policy = BTreeMap::<&str, Usage>::new();
    let (mut counted, mut unknown) = (BTreeSet::new(), BTreeSet::new());
    for (config, ledger) in surveyed.filter(|(config, _)| is_unlisted(config.cloud)) {
        let is_adopted = !config.stored_ledger.template.is_empty();
        if !by_policy.entry(config.policy_name()).or_default().add_recorded(ledger) && is_adopted {
            unknown.insert(config.policy_name());
        }
    }
    for state in inputs.templates.iter().filter(|state| state.read_groups().is_none()) {
        let policy = state.template.spec.policy_name.as_str();
        unknown.extend(state.groups.is_none().then_some(policy));
        for group in state.groups.iter().flatten().filter(|it| it.access == Access::Unread) {
            let id = &group.group.id;
            let is_counted = owned.iter().any(|(_, it)| it.group.id == *id) || !counted.insert(id);
            if !is_counted && !by_policy.entry(policy).or_default().add_recorded(&group.ledger) {
                unknown.insert(policy);
            }
        }
    }
    // If a group has no recorded usage, any node that matches no other group may belong to it.
    for policy in unknown {
        let mut unmatched_nodes = Usage::default();
        lookup.unmatched_nodes().iter().for_each(|node| unmatched_nodes.add(1, &node.allocatable));
        let usage = by_policy.entry(policy).or_default();
        usage.nodes = usage.nodes.max(unmatched_nodes.nodes);
        usage.resources.raise_to(&unmatched_nodes.resources);
    }
    by_policy
}
