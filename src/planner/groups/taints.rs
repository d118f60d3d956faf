//! Learns which taints a group's nodes are born with, and which of those they lose as they start.
//!
//! A taint that is added to running nodes, as by a script, says nothing about the next node. So only a node's first
//! taints are recorded, once for each node.

use std::collections::BTreeSet;

use super::{
    config::GroupConfig,
    inventory::{Inventory, MachineState},
};
use crate::{
    api::Time,
    model::{Cluster, Definition, Node, Pod, Symbol, Taint},
    planner::clock::Clock,
};

/// Brings what is known of the group's taints up to date. A young node with a learned startup taint counts as starting.
pub(super) fn follow(
    config: &GroupConfig<'_>,
    machines: &mut Inventory<'_>,
    definition: &mut Definition,
    cluster: &Cluster,
    clock: &Clock,
) {
    let ready = machines.iter().filter(|machine| machine.state == MachineState::Ready);
    let nodes = ready.filter_map(|machine| Some((&**machine.node?, config.deadline(machine.instance?))));
    let nodes: Vec<_> = nodes.filter(|(node, _)| definition.made(node.created)).collect();
    record_first_taints(&nodes, definition);
    sort_out_startup_taints(config, &nodes, definition, cluster, clock);
    if definition.sampled.is_some() {
        let keys = definition.taints.iter().map(|taint| &taint.key);
        definition.unlisted_taints = keys.filter(|key| !config.lists_taint(key)).cloned().collect();
    }

    let learned = &definition.startup_taints;
    for machine in machines.iter_mut().take_while(|_| !learned.is_empty()) {
        if machine.node.is_some_and(|node| learned.iter().any(|key| node.has_taint(key))) {
            machine.hold_back(config, clock);
        }
    }
}

/// The taints that all of these nodes were born with.
pub(super) fn shared_first_taints<'n>(nodes: &'n [&'n Node]) -> impl Iterator<Item = &'n Taint> {
    let first = nodes.first().into_iter().flat_map(|node| &node.first_taints);
    first.filter(|taint| nodes.iter().all(|node| node.first_taints.contains(taint)))
}

/// Each of `nodes` comes with the time by which it must have finished starting.
fn record_first_taints(nodes: &[(&Node, Time)], definition: &mut Definition) {
    let new = nodes.iter().map(|(node, _)| *node).filter(|node| Some(node.created) > definition.sampled);
    let new: Vec<_> = new.collect();
    shared_first_taints(&new).for_each(|taint| definition.add_taint(taint));
    if let Some(newest) = new.iter().map(|node| node.created).max() {
        (definition.sampled, definition.has_served) = (Some(newest), false);
    }
}

/// Whether the scheduler has put a pod on the node that the taint would have kept off, so the node was once without it.
fn came_after_pods(key: &str, node: &Node, cluster: &Cluster) -> bool {
    let was_scheduled =
        |pod: &Pod| pod.is_workload() && pod.controller(cluster).is_some_and(|it| !it.names_node);
    let is_repelled = |pod: &Pod| pod.shape.repelling_taints(node).any(|taint| taint.key.as_str() == key);
    cluster.pods_on(&node.name).iter().any(|pod| was_scheduled(pod) && is_repelled(pod))
}

/// Decides for each known taint whether it lasts. The nodes that show the answer vote, and the newest breaks a tie, so
/// neither one node whose agent is stuck nor one that was changed by hand speaks for a group.
fn sort_out_startup_taints(
    config: &GroupConfig<'_>,
    nodes: &[(&Node, Time)],
    definition: &mut Definition,
    cluster: &Cluster,
    clock: &Clock,
) {
    let newest = nodes.iter().max_by_key(|(node, _)| (node.created, &node.name));
    let came_later = |key: &str| newest.is_some_and(|(node, _)| came_after_pods(key, node, cluster));
    let startup_taints = &definition.startup_taints;
    definition.taints.retain(|taint| startup_taints.contains(&taint.key) || !came_later(&taint.key));
    if let Some((newest, deadline)) = newest {
        let never_had = |key: &str| !newest.has_taint(key) && !newest.was_born_with(key);
        definition.taints.retain(|taint| clock.now < *deadline || !never_had(&taint.key));
    }
    let described = config.descriptions().flat_map(|description| &description.taints);
    let known = described.chain(&definition.taints).map(Taint::from).filter(|taint| !taint.is_transient());
    let keys: BTreeSet<Symbol> = known.map(|taint| taint.key).collect();
    let is_startup = |key: &Symbol| {
        // An agent may put its startup taint back on running nodes, as a GPU driver's does for an upgrade.
        if definition.startup_taints.contains(key.as_str()) && came_later(key) {
            return true;
        }
        // Only a node that is seen to lose a taint overrules the template, so that users can settle the matter.
        let is_stated = config.states_taint(key);
        let voters =
            nodes.iter().filter(|(node, deadline)| match (node.has_taint(key), node.was_born_with(key)) {
                (true, true) => clock.now >= *deadline,
                (false, false) => !is_stated,
                _ => true,
            });
        let lead: i32 = voters.clone().map(|(node, _)| if node.has_taint(key) { -1 } else { 1 }).sum();
        match voters.max_by_key(|(node, _)| (node.created, &node.name)) {
            Some((newest, _)) => lead > 0 || (lead == 0 && !newest.has_taint(key)),
            None => definition.startup_taints.contains(key.as_str()),
        }
    };
    let startup_taints: BTreeSet<_> =
        keys.iter().filter(|key| is_startup(key)).map(ToString::to_string).collect();
    definition.disputed_taints.append(&mut definition.startup_taints);
    definition
        .disputed_taints
        .retain(|key| !startup_taints.contains(key) && keys.iter().any(|it| it.as_str() == key));
    definition.startup_taints = startup_taints;
}
