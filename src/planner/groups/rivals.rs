//! Prepares the prices of the groups that compete for the same pods for being compared.

use std::{collections::BTreeMap, time::Duration};

use super::{GroupIndex, view::GroupView};
use crate::planner::{clock::Clock, index::IndexVec};

/// Spot prices of the same instance types count as equal within this share.
const SPOT_SPREAD: f64 = 0.1;
/// The longest that orders wait for prices that have never been read.
const FIRST_PRICE_WAIT: Duration = Duration::from_secs(5);

pub(super) fn compare_prices(views: &mut IndexVec<GroupIndex, GroupView<'_>>, clock: &Clock) {
    let mut tiers = BTreeMap::<_, Vec<_>>::new();
    for group in views.iter_mut() {
        tiers.entry((group.policy_name(), group.priority())).or_default().push(group);
    }
    for rivals in tiers.values_mut().filter(|rivals| rivals.len() > 1) {
        level_spot_prices(rivals);
        note_estimates(rivals);
        if rivals.iter().any(|group| awaits_first_price(group, clock)) {
            rivals.iter_mut().for_each(|group| group.is_settling = true);
        }
    }
}

/// Spot prices always differ a little between zones. That must neither stop the zones' groups from sharing new nodes,
/// nor make one a replacement for another.
fn level_spot_prices(rivals: &mut [&mut GroupView<'_>]) {
    rivals.sort_by(|a, b| a.prices.steady.total_cmp(&b.prices.steady));
    let mut levels = BTreeMap::new();
    for group in rivals.iter_mut().filter(|group| group.prices.is_from_cloud()) {
        let (cloud, price) = (group.cloud, group.prices.steady);
        let Some(mix) = cloud.pricing.as_ref().map(|it| &it.mix) else { continue };
        let share = group.prices.spot_share;
        if share > 0.0 {
            let level = levels.entry((&mix.types, share.to_bits(), cloud.id.provider)).or_insert(price);
            if price > *level * (1.0 + SPOT_SPREAD) {
                *level = price;
            }
            group.prices.levelled = *level;
        }
    }
}

fn note_estimates(rivals: &mut [&mut GroupView<'_>]) {
    if rivals.iter().any(|group| !group.prices.is_estimate()) {
        for group in rivals.iter_mut().filter(|group| group.prices.is_estimate()) {
            let cause = group.prices.note.take().unwrap_or_else(|| "it has no stated price".into());
            group.prices.note =
                Some(format!("{cause}. For its size, it counts as dearer than the groups that have a price"));
        }
    }
}

fn awaits_first_price(group: &GroupView<'_>, clock: &Clock) -> bool {
    let since = group.cloud.pricing.as_ref().and_then(|it| it.awaited_since);
    (group.prices.is_estimate() || group.prices.is_incomplete)
        && since.is_some_and(|since| !clock.has_passed(since + FIRST_PRICE_WAIT))
}
