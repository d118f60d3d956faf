//! ResourceSlices, and the pools that they make up.

use std::{collections::BTreeSet, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{CounterSet, Device, PoolUsage, Reach, selector::SelectionCache};
use crate::{
    api::{MAX_SLICE_DEVICES, NodeDevices},
    model::{Interned, Node, Symbol, resources::names_gpu},
};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PoolId {
    pub driver: Symbol,
    pub name: Symbol,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ResourceSlice {
    pub pool: PoolId,
    pub generation: i64,
    /// How many slices the pool has in this generation.
    pub slice_count: usize,
    pub reach: Reach,
    pub content: Interned<SliceContent>,
}

/// A slice's devices, of which there are at most 128, so that a set of them fits the bits of a `u128`.
#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct SliceContent {
    pub driver: Symbol,
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "crate::model::decode::slice_devices")]
    pub devices: Vec<Device>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shared_counters: Vec<CounterSet>,
    #[serde(skip)]
    pub selections: SelectionCache,
}

/// A device's place in its pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Position {
    pub slice: usize,
    pub index: usize,
}

/// The slices of a pool's newest generation, and what claims hold of them.
#[derive(Clone, Debug)]
pub(crate) struct Pool {
    pub id: PoolId,
    pub slices: Vec<Arc<ResourceSlice>>,
    /// All the slices exist and agree with each other. The scheduler allocates from no other pool.
    pub is_usable: bool,
    pub usage: PoolUsage,
}

impl Pool {
    /// `slices` are in name order, and may be of any generation.
    pub(super) fn new(id: PoolId, mut slices: Vec<Arc<ResourceSlice>>) -> Self {
        let newest = slices.iter().map(|slice| slice.generation).max();
        slices.retain(|slice| Some(slice.generation) == newest);
        let mut pool = Self { id, slices, is_usable: false, usage: PoolUsage::default() };
        pool.is_usable = pool.slices.iter().all(|it| it.slice_count == pool.slices.len()) && pool.is_valid();
        pool
    }

    fn is_valid(&self) -> bool {
        let (mut devices, mut sets) = (BTreeSet::new(), BTreeSet::new());
        let exists = |taken: &CounterSet| {
            let set = self.counter_set(&taken.name);
            set.is_some_and(|set| taken.counters.keys().all(|name| set.counters.contains_key(name)))
        };
        self.counter_sets().all(|set| sets.insert(&set.name))
            && self.devices().all(|it| devices.insert(&it.name) && it.consumes_counters.iter().all(exists))
    }

    /// The node that all of the pool's slices name, if there is one.
    pub(crate) fn node(&self) -> Option<&Symbol> {
        let node = self.slices.first()?.reach.node.as_ref();
        node.filter(|_| self.slices.iter().all(|slice| slice.reach.node.as_ref() == node))
    }

    pub(crate) fn reaches(&self, node: &Node) -> bool {
        let has_device =
            |slice: &ResourceSlice| slice.content.devices.iter().any(|it| it.reach.includes(node));
        self.slices.iter().any(|slice| slice.reach.includes(node) && has_device(slice))
    }

    pub(crate) fn is_of_gpus(&self) -> bool {
        names_gpu(&self.id.driver)
    }

    pub(crate) fn devices(&self) -> impl Iterator<Item = &Device> {
        self.slices.iter().flat_map(|slice| &slice.content.devices)
    }

    pub(crate) fn device(&self, at: Position) -> &Device {
        &self.slices[at.slice].content.devices[at.index]
    }

    pub(crate) fn find(&self, name: &Symbol) -> Option<Position> {
        self.slices.iter().enumerate().find_map(|(slice, it)| {
            Some(Position { slice, index: it.content.devices.iter().position(|it| it.name == *name)? })
        })
    }

    pub(crate) fn counter_sets(&self) -> impl Iterator<Item = &CounterSet> {
        self.slices.iter().flat_map(|slice| &slice.content.shared_counters)
    }

    pub(crate) fn counter_set(&self, name: &Symbol) -> Option<&CounterSet> {
        self.counter_sets().find(|set| set.name == *name)
    }

    /// How many physical devices the pool has. All the partitions that share a counter set are one.
    pub(crate) fn whole_devices(&self) -> usize {
        self.counter_sets().count() + self.devices().filter(|it| it.consumes_counters.is_empty()).count()
    }
}

/// A pool that each new node of a group will have to itself.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct PoolTemplate {
    pub driver: Symbol,
    slices: Vec<Interned<SliceContent>>,
}

impl PoolTemplate {
    /// The pool of one driver's stated devices.
    pub(crate) fn stated<'d>(driver: &str, entries: impl Iterator<Item = &'d NodeDevices>) -> Self {
        let slice = |(entry, stated): (usize, &NodeDevices)| {
            let device = |index| Device::stated(format!("device-{entry}-{index}"), stated);
            let devices = (0..stated.count.min(MAX_SLICE_DEVICES)).map(device).collect();
            Interned::new(SliceContent { driver: driver.into(), devices, ..SliceContent::default() })
        };
        Self { driver: driver.into(), slices: entries.enumerate().map(slice).collect() }
    }

    /// A pool like that of a real node.
    pub(crate) fn like(pool: &Pool) -> Self {
        let slice = |slice: &Arc<ResourceSlice>| {
            Interned::new(SliceContent {
                driver: pool.id.driver.clone(),
                devices: slice.content.devices.iter().map(Device::on_new_node).collect(),
                shared_counters: slice.content.shared_counters.clone(),
                selections: SelectionCache::default(),
            })
        };
        Self { driver: pool.id.driver.clone(), slices: pool.slices.iter().map(slice).collect() }
    }

    pub(crate) fn devices(&self) -> impl Iterator<Item = &Device> {
        self.slices.iter().flat_map(|slice| &slice.devices)
    }

    /// The pool with only its first devices, or with copies of its last one added.
    pub(crate) fn resized(&self, count: usize) -> Self {
        let last = self.devices().last();
        let copy = |index: usize| {
            let name = format!("expected-{index}").into();
            Some(Device { name, consumes_counters: Vec::new(), ..last?.clone() })
        };
        let devices: Vec<_> = self.devices().cloned().chain((0..).map_while(copy)).take(count).collect();
        let counters = self.slices.iter().flat_map(|slice| &slice.shared_counters).cloned().collect();
        let slice = |devices: &[Device], shared_counters| {
            let (driver, devices) = (self.driver.clone(), devices.to_vec());
            Interned::new(SliceContent { driver, devices, shared_counters, ..SliceContent::default() })
        };
        let slices = devices.chunks(MAX_SLICE_DEVICES.into()).map(|devices| slice(devices, Vec::new()));
        Self { driver: self.driver.clone(), slices: slices.chain([slice(&[], counters)]).collect() }
    }

    /// The pool on a node that has no name yet.
    pub(crate) fn to_pool(&self) -> Pool {
        let id = PoolId { driver: self.driver.clone(), name: Symbol::default() };
        let slice = |content: &Interned<SliceContent>| ResourceSlice {
            pool: id.clone(),
            generation: 0,
            slice_count: self.slices.len(),
            reach: Reach::default(),
            content: content.clone(),
        };
        Pool::new(id.clone(), self.slices.iter().map(slice).map(Arc::new).collect())
    }
}
