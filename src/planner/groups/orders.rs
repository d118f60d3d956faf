//! Follows a group's orders, from the call to the provider until the scheduler has filled their nodes.

use std::{cmp::Reverse, time::Duration};

use rustc_hash::FxHashSet;

use super::{
    arrivals::{Arrival, assign_by_count, assign_by_zone},
    backlog::{Backlog, Delay},
    config::GroupConfig,
    inventory::{Inventory, Machine, MachineState},
    misses::Misses,
    unplanned,
    update::GroupUpdate,
    zones::Zones,
};
use crate::{
    api::Time,
    model::{Ledger, Order, Symbol},
    planner::{Inputs, Notice, clock::Clock, memory::GroupMemory},
};

/// How long a call that got no reply may still take effect.
const IN_DOUBT_FOR: Duration = Duration::from_secs(10);
/// A new node counts as filled once the scheduler has bound none of the backlog's pods for this long.
const SETTLE_QUIET: Duration = Duration::from_secs(5);
/// The same for a node that is still empty, where the scheduler may not have tried at all. It backs a pod off for up to
/// 10 s, and may have a queue.
const SETTLE_UNTRIED: Duration = Duration::from_secs(20);
/// A new node counts as filled at the latest this long after it could first take its pods.
const SETTLE_MAX: Duration = Duration::from_secs(120);

/// How many nodes of the open orders are replacements in a swap.
pub(super) fn replacements(ledger: &Ledger) -> u32 {
    ledger.orders.iter().filter_map(|order| order.replacements).sum()
}

/// Resolves the orders whose outcome is unknown by reading the group's size. An order is never sent again.
pub(super) fn confirm_orders(config: &GroupConfig<'_>, update: &mut GroupUpdate, clock: &Clock) {
    if !config.is_fresh() {
        return;
    }
    let (size, ledger) = (config.cloud.size, &mut update.ledger);
    for order in ledger.orders.iter_mut().filter(|order| !order.confirmed && size >= order.wanted) {
        order.confirmed = true;
        ledger.last_scale_up = Some(order.at);
    }
    if ledger.orders.last().is_some_and(|order| order.confirmed) {
        ledger.lost_an_order = false;
    }
    let is_lost = |order: &mut Order| !order.confirmed && clock.has_passed(order.at + IN_DOUBT_FOR);
    // One lost order may be our own crash between storing the order and the call. Two in a row point to the provider.
    if ledger.orders.pop_if(is_lost).is_some() && std::mem::replace(&mut ledger.lost_an_order, true) {
        let message = "two orders in a row had no effect".into();
        update.back_off(Notice { reason: "FailedToScaleUpGroup", message }, config, clock.now);
    }
}

/// The step of a group's survey that closes the orders whose nodes have come.
pub(super) struct OpenOrders<'s, 'a> {
    pub config: &'s GroupConfig<'a>,
    pub machines: &'s Inventory<'a>,
    pub zones: Option<&'s Zones>,
    /// The nodes that the last pass nominated waiting pods for.
    pub nominated: &'s FxHashSet<&'a Symbol>,
    pub update: &'s mut GroupUpdate,
    pub inputs: &'s Inputs<'s>,
    pub clock: &'s Clock,
    pub memory: &'s mut GroupMemory,
}

impl<'a> OpenOrders<'_, 'a> {
    /// Closes the orders whose nodes have been filled. A swap's order stays open until the swap evicts pods, because
    /// the order records which pod fits where.
    pub(super) fn follow(mut self, is_swapping: bool) -> Vec<Arrival<'a>> {
        let is_held = is_swapping && replacements(&self.update.ledger) > 0;
        let (arrivals, filled) = self.match_arrivals(is_held);
        if self.config.may_change() {
            for order in self.update.ledger.orders.drain(..filled).collect::<Vec<_>>() {
                self.close(&order);
            }
        }
        let machines = self.machines;
        self.misses().forget_old(machines);
        let ledger = &self.update.ledger;
        for backoff in ledger.launch_backoff.iter().chain(ledger.shape_backoffs.values()) {
            self.clock.wake_at(backoff.until);
        }
        arrivals
    }

    fn misses(&mut self) -> Misses<'_> {
        Misses {
            config: self.config,
            zones: self.zones,
            update: self.update,
            cluster: self.inputs.cluster,
            now: self.clock.now,
        }
    }

    /// Pairs the machines on their way with the open orders, and returns how many orders have no such machine left.
    ///
    /// The newest order counts the machines that are least far along as its own.
    fn match_arrivals(&mut self, is_held: bool) -> (Vec<Arrival<'a>>, usize) {
        let machines = self.machines;
        let in_state = |state| machines.iter().filter(move |machine| machine.state == state);
        let coming = in_state(MachineState::Ordered).chain(in_state(MachineState::Starting));
        let mut arrivals: Vec<_> = coming.map(|machine| Arrival::new(machine.node, false)).collect();
        let unusable = arrivals.len();

        let backlog = Backlog::of(&self.update.ledger.orders, self.inputs.cluster);
        let (group, now) = (&self.config.cloud.id, self.clock.now);
        let quiet_since =
            backlog.count.map(|count| self.memory.backlogs.keep_running((group.clone(), count), now));
        let ready = in_state(MachineState::Ready);
        arrivals
            .extend(ready.filter_map(|machine| self.being_filled(machine, &backlog, quiet_since, is_held)));
        arrivals[unusable..].sort_by_key(|arrival| Reverse(arrival.node.map(|node| node.created)));

        let assigned = self.assigned_nodes();
        let (orders, mut ordered, mut filled) = (&self.update.ledger.orders, 0, 0);
        for order in orders.iter().rev() {
            filled += usize::from(ordered >= arrivals.len() || order.nodes() == 0);
            ordered += order.nodes() as usize;
        }
        // Ready nodes that no order accounts for are ordinary nodes.
        arrivals.truncate(unusable.max(ordered));
        // The assigned nodes go last, so that the others get the layouts that are left.
        let is_assigned =
            |arrival: &Arrival<'_>| arrival.node.is_some_and(|node| assigned.contains(&node.name));
        arrivals.sort_by_cached_key(|arrival| (arrival.node.is_some(), is_assigned(arrival)));
        let open = arrivals.partition_point(|arrival| !is_assigned(arrival));
        match self.zones {
            Some(_) => assign_by_zone(&mut arrivals[..open], orders, machines),
            None => assign_by_count(&mut arrivals[..open], orders),
        }
        (arrivals, filled)
    }

    /// The nodes whose pods have been nominated for them. Those pods keep their places without a layout.
    fn assigned_nodes(&mut self) -> FxHashSet<&'a Symbol> {
        let (timers, now) = (&mut self.memory.assigned, self.clock.now);
        let is_in_play = self.config.nominates() && !self.update.ledger.orders.is_empty();
        let names = self.machines.nodes().take_while(|_| is_in_play).map(|(node, _)| &node.name);
        let is_assigned = |name: &&Symbol| {
            if self.nominated.contains(name) {
                timers.keep_running((*name).clone(), now);
                return true;
            }
            timers.keep_if_running(name).is_some()
        };
        names.filter(is_assigned).collect()
    }

    /// The arrival for a ready machine, while the scheduler may still put an open order's pods on its node.
    /// `quiet_since` is since when the scheduler has bound none of the backlog's pods.
    fn being_filled(
        &mut self,
        machine: &Machine<'a>,
        backlog: &Backlog<'_>,
        quiet_since: Option<Time>,
        is_held: bool,
    ) -> Option<Arrival<'a>> {
        let (node, clock) = (machine.node.filter(|node| node.diagnosis.is_none())?, self.clock);
        // Most nodes are too old to belong to any order, and need no timer.
        let oldest = self.update.ledger.orders.first().map_or(clock.now, |order| order.at);
        if node.created + self.config.settings.max_provision_time.get() + SETTLE_MAX < oldest {
            return None;
        }
        let usable = self.memory.usable.keep_running(node.name.clone(), clock.now);
        if self.update.ledger.orders.is_empty() || usable < oldest {
            return None;
        }
        let lacks_zone = self.zones.is_some() && node.zone().is_none();
        let delay =
            backlog.delay_of(node, self.inputs.cluster).max(lacks_zone.then_some(Delay::LabelOrTaint));
        let (until, is_hidden) = match delay {
            Some(delay) => {
                // The agents that add labels and drivers are often kept off the node until it has started.
                let since = match delay {
                    Delay::Startup => usable,
                    _ => self.memory.started.keep_running(node.name.clone(), clock.now),
                };
                (delay.ends(since, self.config.deadline(machine.instance?)), delay.hides_node())
            }
            None => {
                let since = self.memory.undelayed.keep_running(node.name.clone(), clock.now);
                let (since, quiet) = match backlog.has_yet_to_use(node, self.inputs.cluster) {
                    true => (self.inputs.once_scheduler_is_back(since), SETTLE_UNTRIED),
                    false => (since, SETTLE_QUIET),
                };
                ((since.max(quiet_since.unwrap_or(since)) + quiet).min(since + SETTLE_MAX), false)
            }
        };
        let is_over = clock.has_passed(until);
        (is_held || !is_over).then(|| Arrival::new(Some(node), is_over || !is_hidden))
    }

    /// Closes an order whose nodes have been filled, and backs off the shapes whose pods did not use them.
    fn close(&mut self, order: &Order) {
        let now = self.clock.now;
        self.update.ledger.launch_backoff.take_if(|backoff| !backoff.is_active(now));
        let mut nodes: Vec<_> = self.machines.nodes_in(MachineState::Ready).collect();
        nodes.sort_by_key(|node| Reverse(node.created));
        nodes.truncate(order.nodes() as usize);
        if order.is_unplanned {
            unplanned::protect_nodes(&nodes, &mut self.update.ledger, now);
        }
        self.misses().judge_order(order, &nodes);
    }
}
