//! Which instance types a group buys, and whether on demand or as spot.

use super::{
    instances::LaunchTimes,
    launch::Launch,
    objects::{AutoScalingGroup, Distribution, GroupInstance},
};
use crate::{
    api::names,
    cloud::node_groups::hardware::named_types,
    model::{Allocation, Group, Mix, Offering, Pricing, Purchase},
};

/// AWS's default for the strategy `lowest-price`.
const DEFAULT_SPOT_POOLS: u32 = 2;

/// The group must already be described by its tags and by EKS.
pub(super) fn pricing(raw: &AutoScalingGroup, launch: &Launch, group: &Group, ec2: &LaunchTimes) -> Pricing {
    let label = |key: &str| group.tagged.labels.get(key).map(String::as_str);
    let market = launch.market.as_deref();
    if label(names::OS) == Some("windows") {
        return Pricing::unpriced("only prices for Linux are read: state its price");
    } else if let Some(market) = market.filter(|it| *it != "spot") {
        return Pricing::unpriced(&format!("the market type {market} has no list price: state its price"));
    }
    let is_spot = market.is_some() || label(names::EKS_CAPACITY_TYPE) == Some("SPOT");
    let mut mix = match &raw.distribution {
        Some(distribution) => distribution.mix(),
        None => Mix {
            spot_percent: if is_spot { 100 } else { 0 },
            spot_allocation: Allocation::Any,
            ..Mix::default()
        },
    };
    (mix.types, mix.zones) = (named_types(&launch.types), raw.zones.clone());
    let offering = |it: &GroupInstance| {
        let is_current = it.source.as_ref().is_some_and(|source| launch.sources.current.contains(source));
        let by_launch = (is_current && raw.distribution.is_none() && is_spot).then_some(Purchase::Spot);
        let purchase = by_launch.or_else(|| ec2.purchase(raw, &it.id));
        let zone = Some(it.zone.clone()).filter(|zone| !zone.is_empty());
        (it.id.clone(), Offering { instance_type: it.instance_type.clone(), zone, purchase })
    };
    Pricing { mix, machines: raw.instances.iter().map(offering).collect(), ..Pricing::default() }
}

impl Distribution {
    fn mix(&self) -> Mix {
        Mix {
            on_demand_base: self.on_demand_base.unwrap_or(0),
            spot_percent: 100_u32.saturating_sub(self.on_demand_percent.unwrap_or(100)),
            on_demand_allocation: match self.on_demand_strategy.as_deref() {
                Some("lowest-price") => Allocation::Cheapest(1),
                _ => Allocation::InOrder,
            },
            spot_allocation: match self.spot_strategy.as_deref() {
                Some("lowest-price") | None => {
                    Allocation::Cheapest(self.spot_pools.unwrap_or(DEFAULT_SPOT_POOLS) as usize)
                }
                _ => Allocation::Any,
            },
            ..Mix::default()
        }
    }
}
