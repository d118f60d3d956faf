//! Sorts the waiting pods into the few kinds that packing distinguishes.

use std::{borrow::Cow, cmp::Reverse, collections::BTreeMap, hash::BuildHasher};

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::{
    model::{Cluster, Interned, Mount, Resource, Resources, Symbol},
    planner::{
        index::IndexVec,
        packing::{DIMENSIONS, Item, Size},
        scale_up::{
            placement::Placement,
            pod_group::{PodGroup, PodGroupIndex},
            tier::{ExpansionOption, Fit, OptionIndex, Tier},
        },
    },
    simulator::{Demand, Simulation},
};

/// With more kinds than the first number, pods of nearly the same size are merged until at most the second number
/// remain.
const MAX_ITEMS: (usize, usize) = (600, 150);
/// The ratios within which sizes count as nearly the same, tried from finest to coarsest.
const COARSENESS: [f64; 7] = [1.1, 1.2, 1.35, 1.6, 2.0, 4.0, 16.0];

/// A quantity of which a node has a limited amount.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Dimension {
    Resource(Resource),
    /// Attachments of a CSI driver.
    Volumes(Symbol),
    /// Pods with the demand that has this index in [`PodKinds::demands`].
    Claims(usize),
}

/// A number of pods from one pod group.
#[derive(Clone, Copy)]
pub(super) struct Portion {
    pub pod_group: PodGroupIndex,
    pub count: usize,
}

pub(super) struct PodKind {
    pub item: Item,
    /// An index into [`PodKinds::option_sets`].
    option_set: usize,
    pub portions: Vec<Portion>,
}

pub(super) struct PodKinds {
    dimensions: Vec<Dimension>,
    /// The demands of which some node takes fewer pods than its number of devices suggests.
    demands: Vec<Interned<Demand>>,
    pub kinds: Vec<PodKind>,
    /// The distinct sets of options, each with one flag per option.
    option_sets: Vec<IndexVec<OptionIndex, bool>>,
}

impl PodKinds {
    pub(super) fn new(
        tier: &Tier<'_>,
        placement: &Placement,
        simulation: &Simulation<'_>,
        cluster: &Cluster,
    ) -> Self {
        let demands = uncounted_demands(tier, placement);
        let mut pod_kinds = Self {
            dimensions: dimensions(tier, placement, &demands, cluster),
            demands,
            kinds: Vec::new(),
            option_sets: Vec::new(),
        };
        let mut option_sets = FxHashMap::default();
        let mut by_class = FxHashMap::default();
        let mut spreads = FxHashMap::default();
        let mut parts = Vec::new();
        for eligible_pods in tier.eligible.iter() {
            let pod_group = &placement.pod_groups[eligible_pods.pod_group];
            let size = pod_kinds.measure(
                &requests(pod_group),
                |driver| {
                    attachments(pod_group, cluster)
                        .filter(|(its, _)| its == driver)
                        .fold(0.0, |sum, (_, share)| sum + share)
                },
                |demand| usize::from(pod_group.rules.devices() == Some(demand)),
            );
            let most_per_bin = most_per_node(pod_group, simulation);
            for (domain, count) in
                split_by_domain(pod_group, eligible_pods.unplaced(placement), simulation, &mut spreads)
            {
                let option_set =
                    *by_class.entry((eligible_pods.class, domain)).or_insert_with_key(|(class, domain)| {
                        let admits = |(fit, option): (&Fit, &ExpansionOption<'_>)| match domain {
                            Some((key, value)) => {
                                matches!(fit, Fit::Now | Fit::InTurn)
                                    && option.node.node().labels.get(key) == Some(value)
                            }
                            None => *fit == Fit::Now,
                        };
                        let option_set: Vec<_> =
                            tier.fits[*class].iter().zip(tier.options.iter()).map(admits).collect();
                        *option_sets.entry(option_set).or_insert_with_key(|option_set| {
                            pod_kinds.option_sets.push(option_set.clone().into());
                            pod_kinds.option_sets.len() - 1
                        })
                    });
                let item = Item { size, count: count as u32, most_per_bin };
                parts.push((item, option_set, Portion { pod_group: eligible_pods.pod_group, count }));
            }
        }
        pod_kinds.kinds = sort(&parts);
        pod_kinds
    }

    /// Whether the option takes this kind of pod, ignoring its size.
    pub(crate) fn admits(&self, kind: usize, option: OptionIndex) -> bool {
        self.option_sets[self.kinds[kind].option_set][option]
    }

    pub(super) fn capacity(&self, option: &ExpansionOption<'_>) -> Size {
        self.measure(
            option.available(),
            |driver| option.node.csi().drivers.get(driver).copied().flatten().unwrap_or(u32::MAX).into(),
            |demand| option.device_room.get(demand).copied().unwrap_or(0),
        )
    }

    pub(super) fn position(&self, resource: Resource) -> Option<usize> {
        self.dimensions.iter().position(|it| *it == Dimension::Resource(resource.clone()))
    }

    fn measure(
        &self,
        resources: &Resources,
        volumes: impl Fn(&Symbol) -> f64,
        claims: impl Fn(&Interned<Demand>) -> usize,
    ) -> Size {
        std::array::from_fn(|at| match self.dimensions.get(at) {
            Some(Dimension::Resource(resource)) => resources.get(resource).max(0) as f64,
            Some(Dimension::Volumes(driver)) => volumes(driver),
            Some(Dimension::Claims(index)) => claims(&self.demands[*index]) as f64,
            None => 0.0,
        })
    }
}

/// A pod's requests, with the devices that it claims counted by class.
fn requests(pod_group: &PodGroup) -> Cow<'_, Resources> {
    let mut requests = Cow::Borrowed(&pod_group.sample().shape.requests);
    pod_group.rules.devices().into_iter().for_each(|it| *requests.to_mut() += &it.by_class);
    requests
}

/// The demands that a count of devices does not describe, because of selectors, constraints, partitions or sharing.
fn uncounted_demands(tier: &Tier<'_>, placement: &Placement) -> Vec<Interned<Demand>> {
    let mut demands = Vec::new();
    for pod_group in tier.pod_groups(placement) {
        let Some(demand) = pod_group.rules.devices().filter(|it| !demands.contains(*it)) else { continue };
        let requests = requests(pod_group);
        let is_overrated = |it: &ExpansionOption<'_>| {
            (1..requests.times_within(it.available())).contains(&it.room_for(pod_group))
        };
        demands.extend(tier.options.iter().any(is_overrated).then(|| demand.clone()));
    }
    demands
}

/// The CSI driver of each of the pod's volumes, with the pod's share of the attachment. One attachment serves all of a
/// volume's users on a node.
fn attachments(pod_group: &PodGroup, cluster: &Cluster) -> impl Iterator<Item = (Symbol, f64)> {
    pod_group.sample().mounts.iter().filter_map(|mount| {
        let users = if let Mount::Claim { key, .. } = mount { cluster.users_of(key).len() } else { 1 };
        Some((cluster.storage.disk(mount)?.driver, 1.0 / users.max(1) as f64))
    })
}

/// The dimensions to pack by: those that the most pods need.
fn dimensions(
    tier: &Tier<'_>,
    placement: &Placement,
    demands: &[Interned<Demand>],
    cluster: &Cluster,
) -> Vec<Dimension> {
    let mut pods = BTreeMap::<_, usize>::new();
    for pod_group in tier.pod_groups(placement) {
        let requests = requests(pod_group);
        let claims =
            demands.iter().position(|it| pod_group.rules.devices() == Some(it)).map(Dimension::Claims);
        let resources = requests.iter().map(|(resource, _)| Dimension::Resource(resource)).chain(claims);
        for dimension in
            resources.chain(attachments(pod_group, cluster).map(|(driver, _)| Dimension::Volumes(driver)))
        {
            *pods.entry(dimension).or_default() += pod_group.waiting().len();
        }
    }
    let mut ranked: Vec<_> = pods.into_iter().collect();
    ranked.sort_by_key(|(_, pods)| Reverse(*pods));
    ranked.into_iter().take(DIMENSIONS).map(|(dimension, _)| dimension).collect()
}

fn most_per_node(pod_group: &PodGroup, simulation: &Simulation<'_>) -> Option<(usize, u32)> {
    // Setting the top bit keeps these ids apart from the simulator's, which count up from zero.
    let id = |port| FxBuildHasher.hash_one(port) as usize | 1 << (usize::BITS - 1);
    let by_port = pod_group.sample().shape.ports.first().map(|port| (id(port), 1));
    by_port.or_else(|| simulation.most_per_host(&pod_group.rules))
}

/// Divides pods with a spread rule among their domains, the emptiest first, as the scheduler will have to.
fn split_by_domain(
    pod_group: &PodGroup,
    count: usize,
    simulation: &Simulation<'_>,
    spreads: &mut FxHashMap<usize, Vec<(Symbol, i64)>>,
) -> Vec<(Option<(Symbol, Symbol)>, usize)> {
    let Some(spread_counts) = simulation.spread_counts(&pod_group.rules) else { return vec![(None, count)] };
    let domains = spreads.entry(spread_counts.id).or_insert(spread_counts.domains);
    let mut shares = BTreeMap::<Symbol, usize>::new();
    for _ in 0..count {
        if let Some((name, pods)) = domains.iter_mut().min_by_key(|(_, pods)| *pods) {
            *pods += 1;
            *shares.entry(name.clone()).or_default() += 1;
        }
    }
    shares.into_iter().map(|(name, count)| (Some((spread_counts.key.clone(), name)), count)).collect()
}

type Part = (Item, usize, Portion);

/// Merges the parts into kinds. If even the coarsest merging leaves too many, only the kinds with the most pods are
/// kept, and the others wait for a later mix.
fn sort(parts: &[Part]) -> Vec<PodKind> {
    let exact = merge(parts, MAX_ITEMS.0, f64::to_bits, |limit| limit);
    let coarse = || {
        // A per-node limit that concerns only a few of the pods is left out of the packing problem. Assigning those
        // pods to different nodes meets it.
        let total: u32 = parts.iter().map(|(item, ..)| item.count).sum();
        let mut pods = FxHashMap::<usize, u32>::default();
        for (item, ..) in parts {
            item.most_per_bin.iter().for_each(|(id, _)| *pods.entry(*id).or_default() += item.count);
        }
        let widespread = |limit: Option<(usize, u32)>| limit.filter(|(id, _)| pods[id] >= total / 64);
        let step = |ratio: f64| {
            move |amount: f64| if amount > 0.0 { 1 + (amount.ln_1p() / ratio.ln()) as u64 } else { 0 }
        };
        let few = COARSENESS.iter().find_map(|ratio| merge(parts, MAX_ITEMS.1, step(*ratio), widespread));
        few.or_else(|| merge(parts, usize::MAX, step(COARSENESS[2]), widespread))
    };
    let mut kinds = exact.or_else(coarse).unwrap_or_default();
    if kinds.len() > MAX_ITEMS.0 {
        kinds.sort_by_key(|kind| Reverse(kind.item.count));
        kinds.truncate(MAX_ITEMS.0);
    }
    kinds
}

/// Merges the parts whose sizes have the same grades into one kind, with their mean size. `None` if that makes more
/// than `most` kinds.
fn merge(
    parts: &[Part],
    most: usize,
    grade: impl Fn(f64) -> u64,
    limit: impl Fn(Option<(usize, u32)>) -> Option<(usize, u32)>,
) -> Option<Vec<PodKind>> {
    let mut kinds = Vec::new();
    let mut indexes = FxHashMap::default();
    for (item, option_set, portion) in parts {
        let most_per_bin = limit(item.most_per_bin);
        let index = *indexes.entry((item.size.map(&grade), *option_set, most_per_bin)).or_insert(kinds.len());
        if index == most {
            return None;
        } else if index == kinds.len() {
            let item = Item { size: item.size, count: 0, most_per_bin };
            kinds.push(PodKind { item, option_set: *option_set, portions: Vec::new() });
        }
        let PodKind { item: all, portions, .. } = &mut kinds[index];
        all.count += item.count;
        let weight = f64::from(item.count) / f64::from(all.count);
        all.size.iter_mut().zip(item.size).for_each(|(mean, size)| *mean += (size - *mean) * weight);
        portions.push(*portion);
    }
    Some(kinds)
}
