//! What a group buys, what its cloud charges, and the price of a machine that follows from the two.

use std::{collections::BTreeMap, fmt, slice};

use serde::{Deserialize, Serialize};

use crate::api::Time;

/// A stored spot price follows the cloud's only once the two differ by more than this share.
const SMALL_MOVE: f64 = 0.05;

/// How a machine is paid for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purchase {
    OnDemand,
    Spot,
}

impl Purchase {
    pub(crate) fn spot_if(is_spot: bool) -> Self {
        if is_spot { Self::Spot } else { Self::OnDemand }
    }
}

impl fmt::Display for Purchase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Spot { "spot" } else { "on-demand" })
    }
}

/// A cloud's hourly prices in one region.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PriceList {
    pub currency: String,
    /// By instance type. An on-demand price is the same in every zone.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub on_demand: BTreeMap<String, f64>,
    /// By instance type, and then by zone.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub spot: BTreeMap<String, BTreeMap<String, f64>>,
}

impl PriceList {
    pub fn new(currency: &str) -> Self {
        Self { currency: currency.into(), ..Self::default() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.on_demand.is_empty() && self.spot.is_empty()
    }

    pub(crate) fn get(&self, purchase: Purchase, instance_type: &str, zone: &str) -> Option<f64> {
        match purchase {
            Purchase::OnDemand => self.on_demand.get(instance_type).copied(),
            Purchase::Spot => self.spot.get(instance_type)?.get(zone).copied(),
        }
    }

    /// Ignores an amount that cannot be a price. Clouds list a zero for what they do not sell by the hour.
    pub fn set(&mut self, purchase: Purchase, instance_type: &str, zone: &str, price: f64) {
        if !(price > 0.0 && price < 1e9) {
            return;
        }
        match purchase {
            Purchase::OnDemand => self.on_demand.insert(instance_type.into(), price),
            Purchase::Spot => self.spot.entry(instance_type.into()).or_default().insert(zone.into(), price),
        };
    }

    /// Takes in the newer prices, and keeps those that `newer` lacks.
    pub(crate) fn update(&mut self, newer: &Self) {
        self.merge(newer, 0.0);
    }

    /// Like [`Self::update`], but keeps a spot price that has moved only a little.
    pub(crate) fn follow_large_moves(&mut self, newer: &Self) {
        self.merge(newer, SMALL_MOVE);
    }

    fn merge(&mut self, newer: &Self, tolerance: f64) {
        if newer.is_empty() {
            return;
        } else if self.currency != newer.currency {
            *self = Self::new(&newer.currency);
        }
        self.on_demand.extend(newer.on_demand.clone());
        for (instance_type, zones) in &newer.spot {
            for (zone, &price) in zones {
                let old = self.get(Purchase::Spot, instance_type, zone);
                if old.is_none_or(|old| (price - old).abs() > tolerance * old) {
                    self.set(Purchase::Spot, instance_type, zone, price);
                }
            }
        }
    }

    pub(crate) fn types(&self) -> impl Iterator<Item = &str> {
        self.on_demand.keys().chain(self.spot.keys()).map(String::as_str)
    }

    pub(crate) fn retain_types(&mut self, keep: impl Fn(&str) -> bool) {
        self.on_demand.retain(|instance_type, _| keep(instance_type));
        self.spot.retain(|instance_type, _| keep(instance_type));
    }
}

/// How a group chooses among its instance types.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Allocation {
    /// The first type that is offered.
    #[default]
    InOrder,
    /// Any of this many of the cheapest types.
    Cheapest(usize),
    /// Any type, such as the one that the cloud has most of.
    Any,
}

/// What a group launches.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Mix {
    /// The instance types in the group's order. There are none if it chooses types by their attributes.
    pub types: Vec<String>,
    pub zones: Vec<String>,
    /// How many machines are on-demand before any is spot.
    pub on_demand_base: u32,
    /// The percentage of the further machines that are spot.
    pub spot_percent: u32,
    /// Whether an on-demand machine is launched when no spot machine can be.
    pub falls_back_to_on_demand: bool,
    pub on_demand_allocation: Allocation,
    pub spot_allocation: Allocation,
}

/// What is known of one running machine.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Offering {
    pub instance_type: Option<String>,
    pub zone: Option<String>,
    pub purchase: Option<Purchase>,
}

/// What a cloud that publishes prices says of one group.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pricing {
    pub mix: Mix,
    /// By the id of the instance.
    pub machines: BTreeMap<String, Offering>,
    /// The prices that this process has read for the group's types and zones.
    pub prices: PriceList,
    /// When a price was asked for whose first answer has yet to come.
    pub awaited_since: Option<Time>,
    /// Why some prices are missing or out of date.
    pub note: Option<String>,
}

/// The hourly price of a machine whose type, zone or purchase option may be uncertain.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Quote {
    pub least: f64,
    pub expected: f64,
    pub most: f64,
}

impl Pricing {
    /// For a group to which the cloud's prices do not apply.
    pub(crate) fn unpriced(why: &str) -> Self {
        Self { note: Some(why.into()), ..Self::default() }
    }

    /// The instance types whose prices of this kind the group needs, some of them several times.
    pub(crate) fn types_bought(&self, purchase: Purchase) -> impl Iterator<Item = &str> {
        let is_launched = self.mix.may_launch(purchase);
        let bought = self.machines.values().filter(move |it| is_launched || it.purchase == Some(purchase));
        let needs_all = is_launched || bought.clone().any(|it| it.instance_type.is_none());
        let listed = self.mix.types.iter().filter(move |_| needs_all);
        listed.chain(bought.filter_map(|it| it.instance_type.as_ref())).map(String::as_str)
    }
}

impl Mix {
    fn may_launch(&self, purchase: Purchase) -> bool {
        match purchase {
            Purchase::OnDemand => {
                self.on_demand_base > 0 || self.spot_percent < 100 || self.falls_back_to_on_demand
            }
            Purchase::Spot => self.spot_percent > 0,
        }
    }

    /// Whether the list lacks a price for one of the types, as they may be launched.
    pub(crate) fn lacks_a_price(&self, prices: &PriceList) -> bool {
        self.types.iter().any(|it| {
            (self.may_launch(Purchase::OnDemand) && !prices.on_demand.contains_key(it))
                || (self.may_launch(Purchase::Spot) && !prices.spot.contains_key(it))
        })
    }

    /// The share of spot among the machines that are added to a group with this many on-demand machines.
    pub(crate) fn next_spot_share(&self, on_demand: u32) -> f64 {
        if on_demand < self.on_demand_base { 0.0 } else { f64::from(self.spot_percent.min(100)) / 100.0 }
    }

    /// The price of a machine that is added to a group with this many on-demand machines.
    pub(crate) fn quote_next(&self, on_demand: u32, prices: &PriceList) -> Option<Quote> {
        let mut quote = self.blend(self.next_spot_share(on_demand), &self.types, &self.zones, prices)?;
        if self.falls_back_to_on_demand {
            let fallback = self.quote(Purchase::OnDemand, &self.types, &self.zones, prices);
            quote.most = quote.most.max(fallback.map_or(f64::INFINITY, |it| it.most));
        }
        Some(quote)
    }

    /// The price of a running machine in a group of this size. The mix stands in for what is unknown of the machine.
    pub(crate) fn quote_running(&self, machine: &Offering, size: u32, prices: &PriceList) -> Option<Quote> {
        let above_base = f64::from(size.saturating_sub(self.on_demand_base)) / f64::from(size.max(1));
        let spot_share = match machine.purchase {
            Some(purchase) => f64::from(purchase == Purchase::Spot),
            None => above_base * self.next_spot_share(size),
        };
        let types = machine.instance_type.as_ref().map_or(&self.types[..], slice::from_ref);
        let zones = machine.zone.as_ref().map_or(&self.zones[..], slice::from_ref);
        self.blend(spot_share, types, zones, prices)
    }

    fn blend(
        &self,
        spot_share: f64,
        types: &[String],
        zones: &[String],
        prices: &PriceList,
    ) -> Option<Quote> {
        let quote = |purchase| self.quote(purchase, types, zones, prices);
        if spot_share <= 0.0 || spot_share >= 1.0 {
            return quote(Purchase::spot_if(spot_share > 0.0));
        }
        let (on_demand, spot) = (quote(Purchase::OnDemand)?, quote(Purchase::Spot)?);
        Some(Quote {
            least: on_demand.least.min(spot.least),
            expected: spot_share * spot.expected + (1.0 - spot_share) * on_demand.expected,
            most: on_demand.most.max(spot.most),
        })
    }

    /// Every zone is taken to be as likely as another. A type without a price in a zone is not offered there.
    fn quote(
        &self,
        purchase: Purchase,
        types: &[String],
        zones: &[String],
        list: &PriceList,
    ) -> Option<Quote> {
        let (allocation, zones) = match purchase {
            Purchase::OnDemand => (self.on_demand_allocation, &[String::new()][..]),
            Purchase::Spot => (self.spot_allocation, zones),
        };
        let (mut least, mut most, mut by_zone) = (f64::INFINITY, 0.0_f64, Vec::new());
        for zone in zones {
            let mut prices: Vec<_> = types.iter().filter_map(|it| list.get(purchase, it, zone)).collect();
            prices.iter().for_each(|price| (least, most) = (least.min(*price), most.max(*price)));
            match allocation {
                Allocation::InOrder => prices.truncate(1),
                Allocation::Cheapest(count) => {
                    prices.sort_by(f64::total_cmp);
                    prices.truncate(count.max(1));
                }
                Allocation::Any => {}
            }
            by_zone.extend(mean(&prices));
        }
        Some(Quote { least, expected: mean(&by_zone)?, most })
    }
}

fn mean(prices: &[f64]) -> Option<f64> {
    (!prices.is_empty()).then(|| prices.iter().sum::<f64>() / prices.len() as f64)
}
