//! What a group's nodes publish in ResourceSlices: waits for it on new nodes, records it, and expects it of the next.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::config::GroupConfig;
use crate::{
    api::{MAX_SLICE_DEVICES, NodeDescription, Source},
    model::{
        Definition, Node, Symbol,
        devices::{Devices, Pool, PoolTemplate},
    },
};

/// Keeps a ledger far below a ConfigMap's 1 MiB. Larger pools are known only while the group has a node.
const MAX_STORED_BYTES: usize = 400_000;

/// The pools of one node, by driver, with where they are known from.
pub(crate) type ExpectedPools = BTreeMap<Symbol, (Vec<PoolTemplate>, Source)>;

/// The drivers that are stated for the group, or that its nodes have had.
pub(super) fn expected_drivers<'c>(
    config: &'c GroupConfig<'_>,
    learned: &'c Definition,
) -> BTreeSet<&'c str> {
    let stated = config.descriptions().flat_map(|it| &it.devices).map(|it| it.driver.as_str());
    let all = stated.chain(learned.pools.iter().map(|pool| pool.driver.as_str()));
    all.filter(|driver| !learned.absent_devices.contains(*driver)).collect()
}

/// One of the expected drivers that the node has no pool of, or any driver that has yet to complete a pool on it.
pub(super) fn missing_driver<'d>(
    node: &Node,
    expected: &BTreeSet<&'d str>,
    devices: &'d Devices,
) -> Option<&'d str> {
    let pools = || devices.local_pools(&node.name);
    let incomplete = pools().find(|pool| !pool.is_usable).map(|pool| pool.id.driver.as_str());
    incomplete
        .or_else(|| expected.iter().copied().find(|it| pools().all(|pool| pool.id.driver.as_str() != *it)))
}

/// For each driver, the pools of the node that shows the most devices, since a device may have failed on another. In a
/// group of several instance types, it is the node that shows the fewest, which may be none.
fn shown_by(nodes: &[&Node], is_mixed: bool, devices: &Devices) -> BTreeMap<Symbol, Vec<PoolTemplate>> {
    let pools = |node: &Node| devices.local_pools(&node.name).filter(|pool| pool.is_usable);
    let drivers: BTreeSet<_> =
        nodes.iter().flat_map(|node| pools(node)).map(|pool| &pool.id.driver).collect();
    let of_driver = |driver: &Symbol| {
        let own = |node: &Node| pools(node).filter(|pool| pool.id.driver == *driver);
        let count = |node: &Node| own(node).map(|pool| pool.devices().count()).sum::<usize>() as i64;
        let rank = |node: &Node| if is_mixed { -count(node) } else { count(node) };
        let sample = nodes.iter().max_by_key(|node| (rank(node), node.created, &node.name))?;
        Some((driver.clone(), own(sample).map(|pool| PoolTemplate::like(pool)).collect()))
    };
    drivers.into_iter().filter_map(of_driver).collect()
}

/// Whether `shown` is `known` with some devices missing.
fn is_part_of(shown: &[PoolTemplate], known: &[PoolTemplate]) -> bool {
    let (shown, known): (Vec<_>, Vec<_>) = (
        shown.iter().flat_map(PoolTemplate::devices).collect(),
        known.iter().flat_map(PoolTemplate::devices).collect(),
    );
    shown.len() < known.len() && shown.iter().all(|own| known.iter().any(|it| it.capacity == own.capacity))
}

/// Records what the `current` nodes of the present definition show, and returns what a new node will have. Real nodes
/// come first, because they have attributes that no one would state. `live` are all the ready nodes.
pub(super) fn expect(
    config: &GroupConfig<'_>,
    [live, current]: [&[&Node]; 2],
    is_mixed: bool,
    devices: &Devices,
    learned: &mut Definition,
) -> ExpectedPools {
    let mut expected = ExpectedPools::new();
    if !devices.are_simulated() {
        return expected;
    }
    for pool in &learned.pools {
        expected.entry(pool.driver.clone()).or_insert((Vec::new(), Source::Learned)).0.push(pool.clone());
    }
    for (driver, shown) in shown_by(current, is_mixed, devices) {
        learned.absent_devices.remove(driver.as_str());
        learned.fewer_devices.retain(|it, fewer| it != driver.as_str() || count(&shown) <= *fewer);
        if is_mixed || expected.get(&driver).is_none_or(|(known, _)| !is_part_of(&shown, known)) {
            expected.insert(driver, (shown, Source::LiveNode));
        }
    }
    let proved: Vec<_> = expected.values().flat_map(|(pools, _)| pools).cloned().collect();
    if proved != learned.pools {
        let is_small = serde_json::to_vec(&proved).is_ok_and(|text| text.len() <= MAX_STORED_BYTES);
        learned.pools = if is_small { proved } else { Vec::new() };
    }

    let stated = config.template.spec.expected_node.iter().map(|it| (it, Source::Template));
    let mut stated_drivers = BTreeSet::new();
    for (description, source) in stated.chain([(&config.cloud.tagged, Source::Provider)]) {
        for (driver, stated) in stated_counts(description) {
            let pool =
                || PoolTemplate::stated(driver, description.devices.iter().filter(|it| it.driver == driver));
            let known = expected.entry(driver.into()).or_insert_with(|| (vec![pool()], source));
            let shown = count(&known.0);
            if !stated_drivers.insert(driver) || shown >= stated || is_mixed {
                continue;
            }
            // A device may have failed on one node, so it takes two nodes to overrule what is stated.
            if current.iter().filter(|node| published(node, driver, devices).is_some()).count() > 1 {
                learned.fewer_devices.entry(driver.into()).or_insert(shown);
            }
            if learned.fewer_devices.get(driver).is_none_or(|fewer| *fewer > shown) {
                *known = (if shown == 0 { vec![pool()] } else { resized(&known.0, stated) }, source);
            }
        }
    }
    for (driver, known) in &mut expected {
        if let Some(fewer) = learned.fewer_devices.get(driver.as_str()).filter(|it| **it < count(&known.0)) {
            *known = (resized(&known.0, *fewer), Source::Learned);
        }
    }
    // Until the present definition has launched a node, the older nodes are the best guide.
    for (driver, shown) in shown_by(if current.is_empty() { live } else { &[] }, is_mixed, devices) {
        expected.entry(driver).or_insert((shown, Source::LiveNode));
    }
    expected
        .retain(|driver, (pools, _)| !pools.is_empty() && !learned.absent_devices.contains(driver.as_str()));
    expected
}

fn count(pools: &[PoolTemplate]) -> usize {
    pools.iter().flat_map(PoolTemplate::devices).count()
}

/// The pools with this many devices in all. The last pool gets those that are missing.
fn resized(pools: &[PoolTemplate], mut left: usize) -> Vec<PoolTemplate> {
    let resize = |(index, pool): (usize, &PoolTemplate)| {
        let own = if index + 1 == pools.len() { left } else { left.min(pool.devices().count()) };
        left -= own;
        pool.resized(own)
    };
    pools.iter().enumerate().map(resize).collect()
}

/// How many devices the driver has on the node, if it has a complete pool there.
fn published(node: &Node, driver: &str, devices: &Devices) -> Option<usize> {
    let pools = devices.local_pools(&node.name).filter(|it| it.is_usable && it.id.driver.as_str() == driver);
    pools.map(|pool| pool.devices().count()).reduce(usize::saturating_add)
}

/// Says how a node has fewer devices than are stated. A driver that is missing altogether is reported in `devices`.
pub(super) fn shortfall(stated: &NodeDescription, node: &Node, devices: &Devices) -> Option<String> {
    stated_counts(stated).into_iter().find_map(|(driver, stated)| {
        let real = published(node, driver, devices)?;
        (real < stated).then(|| format!("it publishes {real} devices of {driver}, not {stated}"))
    })
}

/// How many devices the description gives each driver.
fn stated_counts(description: &NodeDescription) -> BTreeMap<&str, usize> {
    let mut counts = BTreeMap::new();
    for entry in &description.devices {
        *counts.entry(entry.driver.as_str()).or_default() += usize::from(entry.count.min(MAX_SLICE_DEVICES));
    }
    counts
}

/// Records which drivers and devices the node lacks, after two orders in a row were of no use to a pod with claims.
pub(super) fn learn_absence(
    node: &Node,
    config: &GroupConfig<'_>,
    devices: &Devices,
    learned: &mut Definition,
) {
    let drivers: Vec<_> = expected_drivers(config, learned).into_iter().map(String::from).collect();
    for driver in drivers {
        let stated = config.descriptions().filter_map(|it| stated_counts(it).remove(driver.as_str()));
        let known = learned.pools.iter().filter(|pool| pool.driver.as_str() == driver);
        let expected = stated.fold(known.flat_map(PoolTemplate::devices).count(), usize::max);
        match published(node, &driver, devices) {
            Some(real) if real < expected => _ = learned.fewer_devices.insert(driver, real),
            Some(_) => {}
            None => _ = learned.absent_devices.insert(driver),
        }
    }
}

pub(super) fn to_pools(expected: &ExpectedPools) -> Vec<Arc<Pool>> {
    expected.values().flat_map(|(pools, _)| pools).map(|pool| Arc::new(pool.to_pool())).collect()
}
