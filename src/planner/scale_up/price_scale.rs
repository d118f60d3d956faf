//! Puts a tier's prices on one scale, when some are estimates or are in another currency.
//!
//! Such amounts say nothing against real prices in the tier's main currency, so only sizes are compared between the
//! two. Each other kind is scaled until its best value for a node's size is a little worse than the worst of the main
//! kind. Its groups keep their order, and win a pod only where their nodes fit it better.

use std::collections::BTreeMap;

use crate::planner::groups::{GroupPrices, GroupView};

/// This is more than the spread within which groups count as similar.
const MARGIN: f64 = 1.1;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Unit<'g> {
    /// The currency that most of the groups have. Stated prices are taken to be in it.
    Main,
    Other(&'g str),
    Estimate,
}

pub(super) struct PriceScale<'g> {
    main_currency: Option<&'g str>,
    /// The least and the greatest ratio of a price to the estimate for the same node.
    ratios: BTreeMap<Unit<'g>, (f64, f64)>,
}

impl<'g> PriceScale<'g> {
    pub(super) fn new(members: &[&'g GroupView<'g>]) -> Self {
        let mut counts = BTreeMap::<&str, usize>::new();
        let listed = members.iter().map(|group| &group.prices).filter(|prices| prices.is_from_cloud());
        listed
            .filter_map(|prices| prices.currency.as_deref())
            .for_each(|it| *counts.entry(it).or_default() += 1);
        let main_currency = counts.into_iter().max_by_key(|(_, count)| *count).map(|(currency, _)| currency);
        let mut scale = Self { main_currency, ratios: BTreeMap::new() };
        for prices in
            members.iter().map(|group| &group.prices).filter(|it| it.steady > 0.0 && it.estimate > 0.0)
        {
            let (unit, ratio) = (scale.unit(prices), prices.steady / prices.estimate);
            let (least, greatest) = scale.ratios.entry(unit).or_insert((ratio, ratio));
            (*least, *greatest) = (least.min(ratio), greatest.max(ratio));
        }
        scale
    }

    /// What to multiply the group's prices by.
    pub(super) fn factor(&self, prices: &'g GroupPrices) -> f64 {
        let unit = self.unit(prices);
        match (self.ratios.get(&Unit::Main), self.ratios.get(&unit)) {
            (Some((_, worst)), Some((best, _))) if unit != Unit::Main => MARGIN * worst / best,
            _ => 1.0,
        }
    }

    fn unit(&self, prices: &'g GroupPrices) -> Unit<'g> {
        match prices.currency.as_deref() {
            _ if prices.is_estimate() => Unit::Estimate,
            Some(currency) if Some(currency) != self.main_currency => Unit::Other(currency),
            _ => Unit::Main,
        }
    }
}
