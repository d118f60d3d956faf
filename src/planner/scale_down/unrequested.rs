//! What is paid for and not requested.

use std::sync::Arc;

use super::candidate::GroupNode;
use crate::{
    model::Node,
    planner::{draft::Draft, groups::GroupView},
};

/// For each of the group's nodes, the part of its hourly price that its utilization leaves.
pub(in crate::planner) fn unrequested_costs<'a, 'd: 'a>(
    group: &'a GroupView<'a>,
    draft: &'a Draft<'d>,
) -> impl Iterator<Item = (&'a Arc<Node>, f64)> + use<'a, 'd> {
    let paid_for = group.machines.iter().filter(|machine| machine.counts_toward_size());
    let members = paid_for.filter_map(move |machine| GroupNode::of(machine, group, draft));
    members.map(move |it| (it.node, group.price_of(it.node) * (1.0 - it.utilization).clamp(0.0, 1.0)))
}
