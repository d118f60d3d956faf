//! Translates the choice among a tier's options into a packing problem.

use rustc_hash::FxHashMap;

use super::kinds::PodKinds;
use crate::{
    api::Strategy,
    model::Resource,
    planner::{
        draft::PolicyLimits,
        packing::{Bin, Item, Problem, Size, holds, times},
        scale_up::tier::{ExpansionOption, OptionIndex, Tier},
    },
};

/// The packing problem, and the options behind each of its bins. Options that are identical for packing share a bin.
pub(super) fn state(
    tier: &Tier<'_>,
    pod_kinds: &PodKinds,
    limits: Option<&PolicyLimits<'_>>,
) -> (Problem, Vec<Vec<OptionIndex>>) {
    let allowed = limits.map(PolicyLimits::left).unwrap_or_default();
    let items: Vec<_> = pod_kinds.kinds.iter().map(|kind| kind.item.clone()).collect();
    let capacities = tier.options.map(|option| pod_kinds.capacity(option));
    let cost = cost(tier, pod_kinds);

    let (mut bins, mut options) = (Vec::<Bin>::new(), Vec::<Vec<OptionIndex>>::new());
    let mut indexes = FxHashMap::default();
    for (index, option) in tier.options.enumerate() {
        // Similar groups can share a batch of nodes only if it is planned for the smallest of their capacities. Do that
        // where it loses little.
        let own = capacities[index];
        let least = |least: Size, other: &OptionIndex| {
            std::array::from_fn(|at| least[at].min(capacities[*other][at]))
        };
        let least = option.similar.iter().fold(own, least);
        let loses_little = |item: &Item| times(&item.size, &least) >= 0.95 * times(&item.size, &own);
        let capacity = if least == own || items.iter().all(loses_little) { least } else { own };
        let takes = |item: &usize| pod_kinds.admits(*item, index) && holds(&capacity, &items[*item].size);
        let taken: Vec<_> = (0..items.len()).filter(takes).collect();
        let uses: Vec<_> = allowed
            .iter()
            .map(|(resource, _)| resource.as_ref().map_or(1, |it| option.allocatable().get(it)))
            .collect();
        let key = (capacity.map(f64::to_bits), cost(option).to_bits(), taken, uses);
        let bin = *indexes.entry(key).or_insert_with_key(|(_, _, taken, uses)| {
            let uses = uses.iter().map(|used| *used as f64).collect();
            bins.push(Bin { capacity, cost: cost(option), stock: 0, items: taken.clone(), uses });
            options.push(Vec::new());
            bins.len() - 1
        });
        bins[bin].stock = bins[bin].stock.saturating_add(option.max_nodes);
        options[bin].push(index);
    }
    (Problem { items, bins, limits: allowed.iter().map(|(_, left)| *left as f64).collect() }, options)
}

/// The cost of a node that the strategy minimises. The price breaks ties.
fn cost(tier: &Tier<'_>, pod_kinds: &PodKinds) -> impl Fn(&ExpansionOption<'_>) -> f64 {
    let highest_price = tier.options.iter().map(|option| option.price).fold(0.0, f64::max);
    let requested = |resource: Resource| {
        let at = pod_kinds.position(resource.clone())?;
        let items = pod_kinds.kinds.iter().map(|kind| &kind.item);
        Some((resource, items.map(|item| item.size[at] * f64::from(item.count)).sum::<f64>().max(1.0)))
    };
    let requested: Vec<_> = [Resource::Cpu, Resource::Memory].into_iter().filter_map(requested).collect();
    let strategy = tier.strategy;
    move |option| {
        let tie_break = 1.0 + 1e-3 * option.price / highest_price;
        match strategy {
            Strategy::Cheapest => option.price,
            // The pods' requests are fixed, so the plan that adds the least capacity wastes the least.
            Strategy::LeastWaste if !requested.is_empty() => {
                requested.iter().map(|(it, total)| option.allocatable().get(it) as f64 / total).sum::<f64>()
                    * tie_break
            }
            Strategy::LeastWaste | Strategy::FewestNodes => tie_break,
        }
    }
}
