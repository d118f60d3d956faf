//! The machines on their way, and which of the ordered pods each is for.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use rustc_hash::FxHashSet;

use super::inventory::Inventory;
use crate::{
    api::Time,
    model::{Layout, Node, Order, ShapeId, Symbol},
};

/// A machine that is on its way, or that the scheduler is still filling.
pub(crate) struct Arrival<'a> {
    pub node: Option<&'a Arc<Node>>,
    /// False while the simulator must plan with the node that the machine is expected to become.
    pub is_usable: bool,
    /// The zone of the machine's node, or else the zone that its order expects.
    pub zone: Option<Symbol>,
    /// The pods that the machine was ordered for, by shape. None of them is newer than `newest_pod`.
    pub pods: BTreeMap<ShapeId, u32>,
    pub newest_pod: Option<Time>,
}

/// One layout for each of the order's nodes that has one.
fn layouts(order: &Order) -> impl Iterator<Item = (&Layout, &Order)> {
    order.layouts.iter().flat_map(move |layout| (0..layout.nodes).map(move |_| (layout, order)))
}

impl<'a> Arrival<'a> {
    pub(super) fn new(node: Option<&'a Arc<Node>>, is_usable: bool) -> Self {
        let zone = node.and_then(|node| node.zone()).cloned();
        Self { node, is_usable, zone, pods: BTreeMap::new(), newest_pod: None }
    }

    fn assign(&mut self, (layout, order): (&Layout, &Order)) {
        (self.pods, self.newest_pod) = (layout.pods.clone(), order.newest_pod);
        self.zone = self.zone.take().or(layout.zone.as_deref().map(Symbol::from));
    }
}

/// For a group whose machines are interchangeable. The newest order gets the first `arrivals`.
pub(super) fn assign_by_count(arrivals: &mut [Arrival<'_>], orders: &[Order]) {
    let mut rest = arrivals;
    for order in orders.iter().rev() {
        let own;
        (own, rest) = rest.split_at_mut(rest.len().min(order.nodes() as usize));
        own.iter_mut().zip(layouts(order)).for_each(|(arrival, layout)| arrival.assign(layout));
    }
}

/// For a group that spans zones. Each node that has come uses up a layout of its zone, whichever order that is in, so
/// that the other machines are expected in the zones that are still owed.
pub(super) fn assign_by_zone(arrivals: &mut [Arrival<'_>], orders: &[Order], machines: &Inventory<'_>) {
    let mut left: Vec<_> = orders.iter().flat_map(layouts).collect();
    // Layouts that have pods come first, and so go to the first nodes of their zone.
    left.sort_by_key(|(layout, _)| layout.pods.is_empty());
    let mut take = |zone: Option<&Symbol>| {
        let index = left
            .iter()
            .position(|(layout, _)| zone.is_some() && layout.zone.as_deref() == zone.map(Symbol::as_str))?;
        Some(left.remove(index))
    };
    for node in filled_nodes(arrivals, orders, machines) {
        take(node.zone());
    }
    let mut unassigned = Vec::new();
    for arrival in arrivals {
        match take(arrival.zone.as_ref()) {
            Some(layout) => arrival.assign(layout),
            None => unassigned.push(arrival),
        }
    }
    unassigned.into_iter().zip(left).for_each(|(arrival, layout)| arrival.assign(layout));
}

/// The nodes of the open orders that the scheduler has finished filling: the newest of those that are no arrivals.
fn filled_nodes<'a>(
    arrivals: &[Arrival<'_>],
    orders: &[Order],
    machines: &Inventory<'a>,
) -> Vec<&'a Arc<Node>> {
    let count =
        orders.iter().map(|order| order.nodes() as usize).sum::<usize>().saturating_sub(arrivals.len());
    if count == 0 {
        return Vec::new();
    }
    let arriving: FxHashSet<_> = arrivals.iter().filter_map(|it| Some(&it.node?.name)).collect();
    let mut nodes: Vec<_> =
        machines.nodes().map(|(node, _)| node).filter(|node| !arriving.contains(&node.name)).collect();
    nodes.sort_by_key(|node| Reverse(node.created));
    nodes.truncate(count);
    nodes
}
