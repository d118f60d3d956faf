//! What a group's next node and its running machines cost, and where those prices come from.
//!
//! Reports use the cloud's latest prices. Decisions use the *steady* prices in the ledger, which ignore small moves.

use std::{borrow::Cow, collections::BTreeSet};

use rustc_hash::FxHashMap;

use super::{
    config::GroupConfig,
    inventory::{Inventory, Machine},
};
use crate::{
    api::{PriceSource, names},
    model::{Ledger, Mix, Node, Offering, PriceList, Pricing, Purchase, Resource, Resources, Symbol},
    planner::report::round_price,
};

/// Hourly prices for estimating the cost of a node that has no real price. Only their proportions matter.
const PRICE_PER_CORE: f64 = 0.032;
const PRICE_PER_GIB: f64 = 0.004;
const PRICE_PER_GPU: f64 = 1.0;
/// The labels by which a node may say how its machine is paid for.
const PURCHASE_LABELS: [&str; 2] = [names::EKS_CAPACITY_TYPE, "node.kubernetes.io/lifecycle"];
const MAX_NAMED: usize = 4;

pub(crate) struct GroupPrices {
    pub source: PriceSource,
    /// The currency of the cloud's prices. A stated price has none, and is taken to be in the same as any other.
    pub currency: Option<String>,
    /// The latest price of the next node.
    pub(super) latest: f64,
    /// The steady price of the next node.
    pub steady: f64,
    /// The steady price, made equal among the groups that differ only by their zones' spot prices.
    pub levelled: f64,
    /// The most that the next node can cost. `None` if that is not known.
    pub most: Option<f64>,
    /// The share of spot among the next nodes.
    pub spot_share: f64,
    /// One of the group's types has no price, because a read has failed or has yet to answer.
    pub is_incomplete: bool,
    /// What the next node would cost by its size alone.
    pub estimate: f64,
    /// What the cloud's price is for, in words.
    pub basis: Option<String>,
    pub note: Option<String>,
    /// The machines that the cloud's list prices, by the names of their nodes.
    nodes: FxHashMap<Symbol, NodePrice>,
    /// How many machines that count toward the size the cloud's list prices, and the sum of their latest prices.
    listed: (u32, f64),
}

struct NodePrice {
    latest: f64,
    /// The least that the machine costs at steady prices.
    least: f64,
    may_be_spot: bool,
}

impl GroupPrices {
    /// Also brings the ledger's prices up to date.
    pub(super) fn of(
        config: &GroupConfig<'_>,
        machines: &Inventory<'_>,
        allocatable: &Resources,
        ledger: &mut Ledger,
    ) -> Self {
        let (estimate, stated) = (estimated_price(allocatable), config.stated_price());
        let (price, source) = stated.unwrap_or((estimate, PriceSource::Estimate));
        let mut prices = Self {
            source,
            currency: None,
            latest: price,
            steady: price,
            levelled: price,
            most: stated.map(|(price, _)| price),
            spot_share: 0.0,
            is_incomplete: false,
            estimate,
            basis: None,
            note: None,
            nodes: FxHashMap::default(),
            listed: (0, 0.0),
        };
        if let Some(pricing) = config.cloud.pricing.as_ref().filter(|_| stated.is_none()) {
            let running = Vec::from_iter(machines.iter().filter_map(|it| Some((it, offering(it, pricing)?))));
            let types = BTreeSet::from_iter(running.iter().filter_map(|(_, it)| it.instance_type.as_deref()));
            let steady = store(pricing, &types, ledger);
            let mut latest = steady.clone();
            latest.update(&pricing.prices);
            let (lists, size) = ([&latest, &steady], config.size_with(ledger));
            prices.currency = Some(latest.currency.clone()).filter(|_| !latest.is_empty());
            // A group fills its on-demand base first, also after that base has been removed from under its spot machines.
            let spot = running
                .iter()
                .filter(|(machine, it)| machine.counts_toward_size() && it.purchase == Some(Purchase::Spot));
            prices.price_next(pricing, &types, size.saturating_sub(spot.count() as u32), lists);
            running
                .iter()
                .for_each(|(machine, it)| prices.price_running(machine, it, &pricing.mix, size, lists));
        }
        prices
    }

    fn price_next(
        &mut self,
        pricing: &Pricing,
        running: &BTreeSet<&str>,
        on_demand: u32,
        lists: [&PriceList; 2],
    ) {
        // For a group that chooses types by their attributes, the types that it runs are the best guide. Without
        // those, as while its launch template cannot be read, its stored types are.
        let has_types = !pricing.mix.types.is_empty();
        let mut mix = Cow::Borrowed(&pricing.mix);
        if !has_types {
            let stored = || lists[1].types().collect();
            let types = if running.is_empty() { stored() } else { running.clone() };
            mix.to_mut().types = types.iter().map(ToString::to_string).collect();
        }
        self.spot_share = mix.next_spot_share(on_demand);
        self.is_incomplete =
            (pricing.note.is_some() || pricing.awaited_since.is_some()) && mix.lacks_a_price(lists[0]);
        self.note.clone_from(&pricing.note);
        let [Some(latest), Some(steady)] = lists.map(|list| mix.quote_next(on_demand, list)) else {
            self.note.get_or_insert_with(|| match (pricing.awaited_since, mix.types.is_empty()) {
                (Some(_), _) => "its prices are being read".into(),
                (None, true) => "its instance types are not known until it has a machine".into(),
                (None, false) if !has_types => "it names no instance type: state its price".into(),
                (None, false) => format!("the cloud lists no price for {}", basis(&mix, self.spot_share)),
            });
            return;
        };
        let is_read = mix.quote_next(on_demand, &pricing.prices).is_some() && pricing.note.is_none();
        self.source = if is_read { PriceSource::Cloud } else { PriceSource::LastKnown };
        self.latest = round_price(latest.expected);
        (self.steady, self.levelled) = (steady.expected, steady.expected);
        self.most = Some(steady.most).filter(|most| has_types && !self.is_incomplete && most.is_finite());
        self.basis = Some(basis(&mix, self.spot_share));
    }

    fn price_running(
        &mut self,
        machine: &Machine<'_>,
        offering: &Offering,
        mix: &Mix,
        size: u32,
        lists: [&PriceList; 2],
    ) {
        let [Some(latest), Some(steady)] = lists.map(|list| mix.quote_running(offering, size, list)) else {
            return;
        };
        if machine.counts_toward_size() {
            self.listed = (self.listed.0 + 1, self.listed.1 + latest.expected);
        }
        let may_be_spot = offering.purchase.map_or(mix.spot_percent > 0, |it| it == Purchase::Spot);
        let price = NodePrice { latest: round_price(latest.expected), least: steady.least, may_be_spot };
        self.nodes.extend(machine.node.map(|node| (node.name.clone(), price)));
    }

    pub(crate) fn is_estimate(&self) -> bool {
        self.source == PriceSource::Estimate
    }

    pub(crate) fn is_from_cloud(&self) -> bool {
        matches!(self.source, PriceSource::Cloud | PriceSource::LastKnown)
    }

    pub(crate) fn shares_currency_with(&self, other: &Self) -> bool {
        self.currency.as_ref().zip(other.currency.as_ref()).is_none_or(|(own, other)| own == other)
    }

    pub(super) fn of_node(&self, node: &Node) -> f64 {
        self.nodes.get(&node.name).map_or(self.latest, |it| it.latest)
    }

    /// The least that the node is known to cost. `None` if there is only an estimate.
    pub(crate) fn least_of(&self, node: &Node) -> Option<f64> {
        let stated = (!self.is_estimate() && !self.is_from_cloud()).then_some(self.steady);
        self.nodes.get(&node.name).map(|it| it.least).or(stated)
    }

    /// Whether the node's price moves with the spot market.
    pub(crate) fn fluctuates(&self, node: &Node) -> bool {
        self.nodes.get(&node.name).is_some_and(|it| it.may_be_spot)
    }

    /// The cost of a group of this size. A machine without a price of its own counts as the next node does.
    pub(super) fn total(&self, size: u32) -> f64 {
        let (count, sum) = self.listed;
        sum + f64::from(size.saturating_sub(count)) * self.latest
    }
}

/// Updates the ledger's prices, and returns them. `running` are the types of the group's machines.
fn store(pricing: &Pricing, running: &BTreeSet<&str>, ledger: &mut Ledger) -> PriceList {
    let (mut steady, listed) = (ledger.prices.take().unwrap_or_default(), &pricing.mix.types);
    steady.follow_large_moves(&pricing.prices);
    // A group whose launch template cannot be read for a moment lists no type, and must not lose its prices.
    if !listed.is_empty() {
        steady.retain_types(|name| running.contains(name) || listed.iter().any(|it| it == name));
    }
    ledger.prices = Some(steady.clone()).filter(|it| !it.is_empty());
    steady
}

/// What the cloud says of a launched machine, completed by the labels of its node.
fn offering(machine: &Machine<'_>, pricing: &Pricing) -> Option<Offering> {
    let said = pricing.machines.get(&machine.instance?.id).cloned().unwrap_or_default();
    let label = |key: &str| machine.node?.labels.named(key).map(ToString::to_string);
    let purchase = |key| match label(key)?.to_ascii_lowercase().as_str() {
        "spot" => Some(Purchase::Spot),
        "on_demand" | "on-demand" => Some(Purchase::OnDemand),
        _ => None,
    };
    Some(Offering {
        instance_type: said.instance_type.or_else(|| label(names::INSTANCE_TYPE)),
        zone: said.zone.or_else(|| label(names::ZONE)),
        purchase: said.purchase.or_else(|| PURCHASE_LABELS.into_iter().find_map(purchase)),
    })
}

/// Describes the next node, as in `spot m5.xlarge in us-east-1a`.
fn basis(mix: &Mix, spot_share: f64) -> String {
    let named = |names: &[String]| match names.len().checked_sub(MAX_NAMED) {
        Some(more @ 1..) => format!("{} or {more} more", names[..MAX_NAMED].join(", ")),
        _ => names.join(" or "),
    };
    let (types, zones) = (named(&mix.types), named(&mix.zones));
    match (spot_share * 100.0).round() as u32 {
        0 => format!("on-demand {types}"),
        100 => format!("spot {types} in {zones}"),
        percent => format!("{percent}% spot {types} in {zones}"),
    }
}

fn estimated_price(resources: &Resources) -> f64 {
    let price = |(resource, amount): (Resource, i64)| match resource {
        Resource::Cpu => amount as f64 / 1000.0 * PRICE_PER_CORE,
        Resource::Memory => amount as f64 / f64::from(1 << 30) * PRICE_PER_GIB,
        _ if resource.is_gpu() => amount as f64 * PRICE_PER_GPU,
        _ => 0.0,
    };
    (resources.iter().map(price).fold(0.0, |sum, part| sum + part) * 1e4).round() / 1e4
}
