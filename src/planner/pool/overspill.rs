//! Keeps a settled cluster still.
//!
//! The scheduler does not follow our plan, so pods that were moved to save money may end up needing a new node. Moving
//! them again could go on for ever. So that node stays for a while, and every other move leaves the cluster cheaper.

use std::{sync::Arc, time::Duration};

use super::{MEMORY, Pool};
use crate::{
    api::{self, LaunchRetry, RemovalReason, Time},
    model::{Backoff, Node, Pod},
    planner::{
        Inputs,
        clock::{Clock, Memo},
    },
};

/// A node that is ordered this soon after a move is taken to make up for it.
const AFTERMATH: Duration = Duration::from_secs(120);
const PAUSE: LaunchRetry =
    LaunchRetry { initial_delay: api::Duration::minutes(60), max_delay: api::Duration::minutes(8 * 60) };
const MAX_NODES: usize = 2000;

pub fn note_moves(inputs: &Inputs<'_>, clock: &mut Clock<'_>) {
    let saves = |node: &Node| inputs.removal_reason(node).is_some_and(RemovalReason::saves);
    for (_, site) in inputs.cluster.nodes().filter(|(node, _)| saves(node)) {
        clock.remember(Memo::Consolidated, AFTERMATH);
        for owner in site.pods.iter().filter_map(|pod| pod.handling.owner.as_ref()) {
            clock.remember(Memo::Moved(owner.uid.clone()), AFTERMATH);
        }
    }
}

pub(super) fn was_moved(pod: &Pod, clock: &Clock<'_>) -> bool {
    match &pod.handling.owner {
        Some(owner) => clock.recall(&Memo::Moved(owner.uid.clone())).is_some(),
        None => pod.is_placeholder() && clock.recall(&Memo::Consolidated).is_some(),
    }
}

impl Pool<'_> {
    pub(super) fn keep_overspill(&mut self, nodes: &[&Arc<Node>], now: Time) {
        let ledger = &mut self.ledger;
        ledger.overspill = Some(Backoff::after(ledger.overspill.as_ref(), String::new(), &PAUSE, now));
        let room = MAX_NODES.saturating_sub(ledger.overspill_nodes.len());
        ledger.overspill_nodes.extend(nodes.iter().take(room).map(|node| node.uid.clone()));
    }

    pub(super) fn forget_overspill(&mut self, now: Time) {
        if self.ledger.overspill.as_ref().is_none_or(|pause| !pause.is_active(now)) {
            self.ledger.overspill_nodes.clear();
        }
        self.ledger.overspill.take_if(|pause| now >= pause.until + MEMORY);
    }

    /// Until when the node's pods are not moved to save money.
    pub fn overspill_until(&self, node: &Node) -> Option<Time> {
        self.ledger
            .overspill
            .as_ref()
            .filter(|_| self.ledger.overspill_nodes.contains(&node.uid))
            .map(|it| it.until)
    }
}
