//! Follows the running swaps, which replace nodes with cheaper or preferred ones. Each policy has one swap at a time.
//!
//! The search only taints the old nodes. Each later pass finds the replacement again and orders what is missing, until
//! the new nodes are ready or the swap is called off. So a restart changes nothing, and a scale-up never waits for a
//! search.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{candidate::GroupNode, replacement::Proposal};
use crate::{
    api::{Phase, RemovalReason},
    model::{Node, Pod, Symbol},
    planner::{
        Inputs,
        context::PassContext,
        draft::Draft,
        headroom::Headroom,
        scale_up::{Need, Placement},
        stage::PassStage,
    },
    simulator::HostId,
};

/// Why the nodes of a swap cannot be drained.
#[derive(Clone, Copy)]
pub(super) enum SwapStatus {
    /// The replacement nodes are not usable yet.
    Coming,
    /// No replacement is available any more, or none that justifies the swap.
    NoReplacement,
}

/// The swaps that earlier passes began.
#[derive(Default)]
pub(crate) struct RunningSwaps<'a> {
    /// The state of each node whose running swap must wait or be called off.
    statuses: FxHashMap<Symbol, SwapStatus>,
    /// The policies with a running swap that has evicted nothing yet.
    awaited: FxHashSet<&'a str>,
    /// Where the pods go of the swaps that are ready to be drained.
    placements: Vec<Placement>,
}

impl<'a> RunningSwaps<'a> {
    /// Finds or orders room for the pods of the running swaps.
    pub(crate) fn follow(headroom: &Headroom<'_>, context: &PassContext<'a>, draft: &mut Draft<'_>) -> Self {
        let (inputs, mut swaps) = (context.inputs, Self::default());
        for (name, policy) in &inputs.policies {
            let (mut members, mut released, mut spent) = (Vec::new(), 0.0, 0.0);
            for group in context.groups.of_policy_in(policy, PassStage::Active) {
                spent += f64::from(group.replacements_on_order()) * group.highest_price();
                for (node, machine) in group.nodes().filter(|(node, _)| is_being_swapped(node, inputs)) {
                    match inputs.tentative_reason(node) {
                        Some(_) => members.extend(GroupNode::of(machine, group, draft)),
                        None => released += group.steady_price_of(node),
                    }
                }
            }
            if members.is_empty() {
                continue;
            }
            swaps.awaited.insert(name);
            let mut replace = |headroom: &[Arc<Pod>]| {
                Proposal { members: &members, headroom, released, spent }.try_replacement(context, draft)
            };
            let missing = headroom.missing(name);
            // Headroom that fits nowhere must not block the swap, so try again without it.
            let replacement = replace(&missing).or_else(|| (!missing.is_empty()).then(|| replace(&[]))?);
            replacement.iter().for_each(|replacement| replacement.record(draft));
            let status = match replacement {
                Some(it) if it.placement.hosts().all(|host| draft.is_real(host)) => {
                    swaps.placements.push(it.placement);
                    continue;
                }
                Some(_) => SwapStatus::Coming,
                None => SwapStatus::NoReplacement,
            };
            swaps.statuses.extend(members.iter().map(|member| (member.node.name.clone(), status)));
        }
        swaps
    }

    pub(super) fn status(&self, node: &Node) -> Option<SwapStatus> {
        self.statuses.get(&node.name).copied()
    }

    /// The pods of the swaps that are ready to be drained, each with its host.
    pub(super) fn placed(&self) -> impl Iterator<Item = (&Arc<Pod>, HostId)> {
        self.placements.iter().flat_map(Placement::placed)
    }

    /// Whether the policy has a swap that has evicted nothing yet.
    pub(super) fn is_awaited_in(&self, policy: &str) -> bool {
        self.awaited.contains(policy)
    }
}

pub(super) fn is_being_swapped(node: &Node, inputs: &Inputs<'_>) -> bool {
    inputs.removal_reason(node) == Some(RemovalReason::Replaced)
        && node.removal_record.as_ref().is_none_or(|record| record.phase <= Phase::Draining)
}

/// The leaving nodes whose pods scale-up is to place, each with how badly those pods need room.
/// A swap or a rotation that has evicted nothing yet is left out, because it finds its own room.
pub(crate) fn leaving_nodes<'a>(inputs: &Inputs<'a>) -> Vec<(Need, &'a Arc<Node>)> {
    let leaving = inputs.cluster.nodes().map(|(node, _)| node).filter(|node| inputs.is_leaving(node));
    let with_need = |node: &'a Arc<Node>| match inputs.tentative_reason(node) {
        Some(reason) if reason == RemovalReason::Replaced || reason.is_rotation() => None,
        Some(_) => Some((Need::Tentative, node)),
        None => Some((Need::Displaced, node)),
    };
    leaving.filter_map(with_need).collect()
}
