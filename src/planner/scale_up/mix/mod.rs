//! Chooses new nodes for all the waiting pods together. [`packing`] proposes a mix of nodes, and the simulator checks
//! it.

mod assignment;
mod kinds;
mod problem;

use self::{
    assignment::{MixAssignment, PlannedNode},
    kinds::PodKinds,
};
use super::{
    placement::Placement,
    tier::{OptionIndex, Tier},
};
use crate::{
    api::Strategy,
    model::Cluster,
    planner::{
        draft::Draft,
        ownership::name_of,
        packing,
        packing::{Batch, holds},
    },
};

/// With fewer nodes than this, the rules that a mix ignores can cost more than the mix gains.
const FEW_NODES: u32 = 12;

/// Adds the nodes of the best mix. Returns whether it added any.
pub(super) fn add_nodes(
    tier: &Tier<'_>,
    steps: usize,
    cluster: &Cluster,
    placement: &mut Placement,
    draft: &mut Draft<'_>,
) -> bool {
    let pod_kinds = PodKinds::new(tier, placement, &draft.simulation, cluster);
    let (problem, options) = problem::state(tier, &pod_kinds, draft.limits(name_of(tier.policy)));
    let batches = packing::solve(problem, steps);
    let is_exact = tier.strategy == Strategy::Cheapest
        && tier.pod_groups(placement).all(|it| !it.rules.depend_on_other_pods());
    if !is_exact && batches.iter().map(|batch| batch.copies).sum::<u32>() < FEW_NODES {
        return false;
    }
    let nodes = balance(&batches, &options, tier, &pod_kinds, draft);
    MixAssignment { tier, pod_kinds: &pod_kinds, placement, draft }.add_nodes(nodes)
}

/// Gives each node of the mix to the smallest similar group that can take its pods.
fn balance<'b>(
    batches: &'b [Batch],
    options: &[Vec<OptionIndex>],
    tier: &Tier<'_>,
    pod_kinds: &PodKinds,
    draft: &Draft<'_>,
) -> Vec<PlannedNode<'b>> {
    let choices_for = |option: OptionIndex, batch: &'b Batch| {
        let items = &batch.pattern.items;
        let load = |at: usize| {
            items.iter().map(|(item, count)| pod_kinds.kinds[*item].item.size[at] * f64::from(*count)).sum()
        };
        let load = std::array::from_fn(load);
        let takes_all = |similar: &OptionIndex| {
            items.iter().all(|(item, _)| pod_kinds.admits(*item, *similar))
                && holds(&pod_kinds.capacity(&tier.options[*similar]), &load)
        };
        tier.options[option].similar.iter().copied().filter(takes_all).chain([option]).collect::<Vec<_>>()
    };
    let mut batches: Vec<_> = batches.iter().collect();
    // Batches that only one group can take come first, so that the other batches can even out the sizes.
    batches.sort_by_cached_key(|batch| choices_for(options[batch.pattern.bin][0], batch).len());
    let mut added = tier.options.map(|_| 0);
    let mut nodes = Vec::new();
    for batch in batches {
        let mut left = batch.copies;
        for choices in options[batch.pattern.bin].iter().map(|option| choices_for(*option, batch)) {
            while left > 0 {
                let not_full = choices.iter().copied().filter(|it| added[*it] < tier.options[*it].max_nodes);
                let size = |option: OptionIndex| {
                    draft.planned_size(tier.options[option].group).saturating_add(added[option])
                };
                let rank =
                    |option: &OptionIndex| (size(*option), tier.options[*option].price.to_bits(), *option);
                let Some(option) = not_full.min_by_key(rank) else { break };
                nodes.push(PlannedNode { option, turn: added[option], items: &batch.pattern.items });
                added[option] += 1;
                left -= 1;
            }
        }
    }
    // Interleave the groups' nodes, because pods that spread over zones must fill each zone's nodes in turn.
    nodes.sort_by_key(|node| node.turn);
    nodes
}
