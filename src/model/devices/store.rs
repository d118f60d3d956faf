//! The cluster's classes, slices and claims, with the indexes that allocation reads.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::Hash,
    sync::Arc,
};

use rustc_hash::FxHashMap;

use super::{
    AllocatedDevice, ClaimSource, ClaimSpec, DeviceClaim, DeviceClass, Holding, Pool, PoolId, Reach,
    ResourceSlice, TaintRule, class_resource,
};
use crate::model::{Change, Interned, Node, Pod, Resource, Resources, Shape, Symbol};

#[derive(Clone, Debug, Default)]
pub struct Devices {
    classes: BTreeMap<String, DeviceClass>,
    /// The class that serves each extended resource.
    served: BTreeMap<Resource, Symbol>,
    /// The pool of each slice, by the slice's name.
    pool_ids: BTreeMap<String, PoolId>,
    slices: FxHashMap<PoolId, BTreeMap<String, Arc<ResourceSlice>>>,
    pools: FxHashMap<PoolId, Arc<Pool>>,
    local_pools: FxHashMap<Symbol, Vec<PoolId>>,
    /// The pools that do not belong to one node.
    remote_pools: BTreeSet<PoolId>,
    claims: FxHashMap<Symbol, Arc<DeviceClaim>>,
    /// The claims that each pod owns or consumes, by the pod's UID.
    claims_by_pod: FxHashMap<Arc<str>, Vec<Arc<DeviceClaim>>>,
    claims_by_pool: FxHashMap<PoolId, Vec<Arc<DeviceClaim>>>,
    /// The ResourceClaimTemplates, by `namespace/name`.
    pub templates: BTreeMap<String, Interned<ClaimSpec>>,
    pub taint_rules: BTreeMap<String, TaintRule>,
    /// The kinds that the API server does not serve, or that we may not read.
    pub unavailable: BTreeSet<String>,
}

impl Devices {
    pub(crate) fn are_simulated(&self) -> bool {
        self.unavailable.is_empty()
    }

    pub(crate) fn classes(&self) -> &BTreeMap<String, DeviceClass> {
        &self.classes
    }

    /// Each extended resource that a class serves, with that class.
    pub(crate) fn served(&self) -> impl Iterator<Item = (&Resource, &Symbol)> {
        self.served.iter().filter(|_| self.are_simulated())
    }

    pub(crate) fn serves(&self, resource: &Resource) -> bool {
        self.are_simulated() && self.served.contains_key(resource)
    }

    /// Whether a pod of this shape may need a device that a driver publishes.
    pub(crate) fn are_needed_by(&self, shape: &Shape) -> bool {
        let asks_for_class = || self.served.keys().any(|it| shape.requests.get(it) > 0);
        (!shape.claims.is_empty() || asks_for_class()) && self.are_simulated()
    }

    pub(crate) fn has_classes(&self) -> bool {
        !self.classes.is_empty() && self.are_simulated()
    }

    pub(crate) fn has_pools(&self) -> bool {
        !self.pools.is_empty() && self.are_simulated()
    }

    pub(crate) fn pools(&self) -> impl Iterator<Item = &Arc<Pool>> {
        self.pools.values()
    }

    pub(crate) fn pool(&self, id: &PoolId) -> Option<&Arc<Pool>> {
        self.pools.get(id)
    }

    /// The pools that belong to the node, in order.
    pub(crate) fn local_pools(&self, node: &str) -> impl Iterator<Item = &Arc<Pool>> + use<'_> {
        let ids = self.has_pools().then(|| self.local_pools.get(node)).flatten();
        ids.into_iter().flatten().filter_map(|id| self.pools.get(id))
    }

    pub(crate) fn has_remote_pools(&self) -> bool {
        !self.remote_pools.is_empty()
    }

    pub(crate) fn is_remote(&self, pool: &PoolId) -> bool {
        self.remote_pools.contains(pool)
    }

    /// The pools that the node can use without owning them.
    pub(crate) fn remote_pools(&self, node: &Node) -> impl Iterator<Item = &Arc<Pool>> {
        self.remote_pools.iter().filter_map(|id| self.pools.get(id)).filter(|pool| pool.reaches(node))
    }

    /// Whether the node has a usable pool within its reach, whatever is in it.
    pub(crate) fn reach(&self, node: &Node) -> bool {
        self.local_pools(&node.name).chain(self.remote_pools(node)).any(|pool| pool.is_usable)
    }

    /// The driver of the GPUs that the node publishes, and the share of them that is in use.
    pub(crate) fn gpu_use(&self, node: &str) -> Option<(&Symbol, f64)> {
        let pools = || self.local_pools(node).filter(|pool| pool.is_of_gpus());
        let driver = &pools().next()?.id.driver;
        let whole: usize = pools().map(|pool| pool.whole_devices()).sum();
        Some((driver, pools().map(|pool| pool.devices_in_use()).sum::<f64>() / whole as f64))
            .filter(|_| whole > 0)
    }

    /// For each served resource, how many devices of these pools its class selects.
    pub(crate) fn count_by_class<'p>(&self, pools: impl Iterator<Item = &'p Arc<Pool>>) -> Resources {
        let mut counts = Resources::default();
        for slice in pools.filter(|pool| pool.is_usable).flat_map(|pool| &pool.slices) {
            for (resource, class) in self.served() {
                let selectors = self.classes.get(class.as_str()).into_iter().flat_map(|it| &it.selectors);
                // Only an administrator writes classes, so no namespace's allowance is spent.
                let selection = slice.content.select(u128::MAX, selectors, &mut { usize::MAX });
                let count = selection.map_or(0, |it| it.selected.count_ones());
                counts.set(resource, counts.get(resource) + i64::from(count));
            }
        }
        counts
    }

    pub(crate) fn claim(&self, key: &str) -> Option<&Arc<DeviceClaim>> {
        self.claims.get(key)
    }

    pub(crate) fn class_names(&self) -> impl Iterator<Item = &String> {
        self.classes.keys()
    }

    pub(crate) fn claim_keys(&self) -> impl Iterator<Item = &Symbol> {
        self.claims.keys()
    }

    pub(crate) fn slice_names(&self) -> impl Iterator<Item = &String> {
        self.pool_ids.keys()
    }

    /// The claims that the pod owns or consumes.
    pub(crate) fn claims_of(&self, pod: &str) -> &[Arc<DeviceClaim>] {
        self.claims_by_pod.get(pod).map_or(&[], Vec::as_slice)
    }

    /// The claim that was made for this entry of the pod's `spec.resourceClaims`.
    pub(crate) fn own_claim(&self, pod: &Pod, name: &Symbol) -> Option<&Arc<DeviceClaim>> {
        let is_it = |(uid, entry): &(Arc<str>, Symbol)| entry == name && *uid == pod.uid;
        self.claims_of(&pod.uid).iter().find(|claim| claim.owner.as_ref().is_some_and(is_it))
    }

    /// Whether the scheduler holds the pod back because a claim has yet to be made for it, which a quota may forbid.
    pub(crate) fn lack_claim_for(&self, pod: &Pod) -> bool {
        let mut own = pod.shape.claims.iter().filter(|it| matches!(it.source, ClaimSource::Template(_)));
        own.any(|it| self.own_claim(pod, &it.name).is_none()) && self.are_simulated()
    }

    pub(crate) fn set_class(&mut self, name: &str, class: Option<DeviceClass>) -> Change {
        if self.classes.get(name) == class.as_ref() {
            return Change::None;
        }
        self.classes.remove(name);
        self.classes.extend(class.map(|class| (name.to_owned(), class)));
        // Of the classes that name one extended resource, the newest serves it, and then the first by name.
        let mut by_rank: Vec<_> = self.classes.iter().rev().collect();
        by_rank.sort_by_key(|(_, class)| class.created);
        let served = by_rank.into_iter().flat_map(|(name, class)| {
            let resources = class.extended_resource.clone().into_iter().chain([class_resource(name)]);
            resources.map(|resource| (resource, name.as_str().into()))
        });
        self.served = served.collect();
        Change::Routine
    }

    pub(crate) fn set_slice(&mut self, name: &str, slice: Option<ResourceSlice>) -> Change {
        let known = self.pool_ids.get(name).and_then(|id| self.slices.get(id)?.get(name));
        if known.map(Arc::as_ref) == slice.as_ref() {
            return Change::None;
        }
        if let Some(id) = self.pool_ids.remove(name) {
            self.slices.entry(id.clone()).or_default().remove(name);
            self.rebuild_pool(&id);
        }
        if let Some(slice) = slice {
            let id = slice.pool.clone();
            self.pool_ids.insert(name.into(), id.clone());
            self.slices.entry(id.clone()).or_default().insert(name.into(), Arc::new(slice));
            self.rebuild_pool(&id);
        }
        Change::Routine
    }

    fn rebuild_pool(&mut self, id: &PoolId) {
        self.remote_pools.remove(id);
        if let Some(node) = self.pools.remove(id).as_ref().and_then(|old| old.node()) {
            remove_from(&mut self.local_pools, node, |it| it == id);
        }
        let Some(slices) = self.slices.get(id).filter(|slices| !slices.is_empty()) else {
            self.slices.remove(id);
            return;
        };
        let mut pool = Pool::new(id.clone(), slices.values().cloned().collect());
        for device in self.claims_by_pool.get(id).into_iter().flatten().flat_map(|claim| claim.devices()) {
            if let Some(holding) = device.holding_in(&pool) {
                pool.usage.add(holding);
            }
        }
        match pool.node() {
            Some(node) => {
                let ids = self.local_pools.entry(node.clone()).or_default();
                ids.insert(ids.partition_point(|known| known < id), id.clone());
            }
            None => _ = self.remote_pools.insert(id.clone()),
        }
        self.pools.insert(id.clone(), Arc::new(pool));
    }

    pub(crate) fn set_claim(&mut self, key: &str, claim: Option<DeviceClaim>) -> Change {
        if self.claims.get(key).map(Arc::as_ref) == claim.as_ref() {
            return Change::None;
        }
        if let Some(old) = self.claims.remove(key) {
            let is_old = |it: &Arc<DeviceClaim>| Arc::ptr_eq(it, &old);
            pods_of(&old).iter().for_each(|pod| remove_from(&mut self.claims_by_pod, pod, is_old));
            pools_of(&old).iter().for_each(|pool| remove_from(&mut self.claims_by_pool, pool, is_old));
            self.edit_usage(&old, |pool, holding| _ = pool.usage.remove(&holding));
        }
        if let Some(new) = claim.map(Arc::new) {
            for pod in pods_of(&new) {
                self.claims_by_pod.entry(pod.clone()).or_default().push(new.clone());
            }
            for pool in pools_of(&new) {
                self.claims_by_pool.entry(pool.clone()).or_default().push(new.clone());
            }
            self.edit_usage(&new, |pool, holding| pool.usage.add(holding));
            self.claims.insert(key.into(), new);
        }
        Change::Routine
    }

    fn edit_usage(&mut self, claim: &DeviceClaim, edit: impl Fn(&mut Pool, Holding)) {
        for device in claim.devices() {
            if let Some(pool) = self.pools.get_mut(&device.pool)
                && let Some(holding) = device.holding_in(pool)
            {
                edit(Arc::make_mut(pool), holding);
            }
        }
    }

    /// Does what Kubernetes does once a pod is gone: deletes its own claims, and frees those that no other pod uses.
    pub(crate) fn release_claims_of(&mut self, pod: &str) {
        for claim in self.claims_of(pod).to_vec() {
            let mut left = DeviceClaim::clone(&claim);
            left.consumers.retain(|uid| **uid != *pod);
            left.allocation.take_if(|_| left.consumers.is_empty());
            self.set_claim(&claim.key, Some(left).filter(|it| it.owner.is_none()));
        }
    }

    /// Publishes pools for a node that a forecast has added.
    pub(crate) fn add_slices_of(&mut self, node: &Symbol, pools: &[Arc<Pool>]) {
        for (number, pool) in pools.iter().enumerate() {
            let id = PoolId { driver: pool.id.driver.clone(), name: format!("{node} {number}").into() };
            for (index, slice) in pool.slices.iter().enumerate() {
                let slice = ResourceSlice {
                    pool: id.clone(),
                    reach: Reach::only(node),
                    ..ResourceSlice::clone(slice)
                };
                self.set_slice(&format!("{} {index:04}", id.name), Some(slice));
            }
        }
    }

    /// Deletes the slices of a node that is gone.
    pub(crate) fn remove_slices_of(&mut self, node: &str) {
        let pools = self.local_pools.get(node).into_iter().flatten();
        let names: Vec<_> =
            pools.filter_map(|id| self.slices.get(id)).flat_map(|it| it.keys().cloned()).collect();
        names.iter().for_each(|name| _ = self.set_slice(name, None));
    }
}

impl AllocatedDevice {
    /// `None` if the pool does not list the device.
    pub(crate) fn holding_in(&self, pool: &Pool) -> Option<Holding> {
        let at = (self.pool == pool.id).then(|| pool.find(&self.name))??;
        Some(Holding { at, share: self.share.clone() })
    }
}

fn pods_of(claim: &DeviceClaim) -> BTreeSet<&Arc<str>> {
    claim.owner.iter().map(|(uid, _)| uid).chain(&claim.consumers).collect()
}

fn pools_of(claim: &DeviceClaim) -> BTreeSet<&PoolId> {
    claim.devices().iter().map(|device| &device.pool).collect()
}

fn remove_from<K: Eq + Hash, V>(index: &mut FxHashMap<K, Vec<V>>, key: &K, is_gone: impl Fn(&V) -> bool) {
    if let Some(values) = index.get_mut(key) {
        values.retain(|value| !is_gone(value));
        if values.is_empty() {
            index.remove(key);
        }
    }
}
