//! The scheduler's DynamicResources filter, with the devices that placed pods are assumed to get.

mod allocator;
mod demand;
mod fault;
mod overlay;
mod settle;

use std::{cell::RefCell, sync::Arc};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use self::{
    allocator::{Allocator, Pick, PoolView},
    demand::{Origin, Wanted},
    overlay::{Overlay, SharedClaim},
};
pub(crate) use self::{
    demand::{Demand, requests_with_devices},
    fault::DeviceFault,
    settle::allocate_claims,
};
use super::{Host, HostId, Hosts};
use crate::model::{
    Cluster, Interned, Pod, Shape, Symbol,
    devices::{AllocatedDevice, Allocation, ClaimSpec, DeviceChoice, DeviceClaim, Devices, Holding, Reach},
};

/// The steps that one namespace's claims may take in one simulation, which come to about a second. After that its pods
/// with claims fit nowhere, so that they neither slow other teams nor get nodes on a guess.
const NAMESPACE_STEPS: usize = 50_000_000;
/// Each check has this many steps besides, so that a large cluster's ordinary claims never use up the allowance.
const FREE_STEPS: usize = 200;
/// The API's limit on the pods of one claim.
const MAX_CONSUMERS: usize = 256;

pub(super) struct DeviceFilter<'a> {
    cluster: &'a Cluster,
    devices: &'a Devices,
    typical: FxHashMap<Interned<Shape>, Interned<Demand>>,
    overlay: Overlay,
    /// The steps that each namespace has used.
    spent: RefCell<FxHashMap<Symbol, usize>>,
    /// The answers of [`Self::may_fail`].
    failing: RefCell<FxHashMap<Interned<Demand>, bool>>,
}

/// The devices that one claim would get, each with its pool's index among the host's.
type Grant<'d> = (&'d Wanted, SmallVec<[(usize, Holding); 2]>);

impl<'a> DeviceFilter<'a> {
    pub(super) fn new(cluster: &'a Cluster) -> Self {
        let (typical, overlay, spent, failing) = Default::default();
        Self { cluster, devices: &cluster.devices, typical, overlay, spent, failing }
    }

    /// `None` for a pod that needs no device of a DRA driver.
    pub(super) fn demand(&mut self, pod: &Pod) -> Option<Interned<Demand>> {
        let devices = self.devices;
        let typical = self.typical_demand(pod)?;
        Some(match typical.differs_from_claims_of(pod, devices) {
            true => Interned::new(Demand::particular(pod, devices)),
            false => typical.clone(),
        })
    }

    /// Whether the pod's demand may differ from that of other pods of its shape.
    pub(super) fn is_particular(&mut self, pod: &Pod) -> bool {
        let devices = self.devices;
        self.typical_demand(pod).is_some_and(|typical| typical.differs_from_claims_of(pod, devices))
    }

    fn typical_demand(&mut self, pod: &Pod) -> Option<&Interned<Demand>> {
        if !self.devices.are_needed_by(&pod.shape) {
            return None;
        } else if !self.typical.contains_key(&pod.shape) {
            self.typical.insert(pod.shape.clone(), Interned::new(Demand::typical(pod, self.devices)));
        }
        self.typical.get(&pod.shape)
    }

    pub(super) fn check(&self, demand: &Demand, id: HostId, hosts: &Hosts<'_>) -> Result<(), DeviceFault> {
        self.search(demand, id, hosts, |allocator, _| allocator.allocate().map(drop))
    }

    /// Whether one of the demand's selectors fails on any device in the cluster.
    pub(super) fn may_fail(&self, demand: &Interned<Demand>) -> bool {
        let devices = self.devices;
        let fails = |choice: &DeviceChoice, steps: &mut usize| {
            let class = devices.classes().get(choice.class.as_str());
            let selectors = || class.iter().flat_map(|it| &it.selectors).chain(&choice.selectors);
            let mut slices = devices.pools().flat_map(|pool| &pool.slices);
            slices.any(|it| it.content.select(u128::MAX, selectors(), steps).is_ok_and(|it| it.failed != 0))
        };
        let requests = demand.claims.iter().flatten().flat_map(|it| &it.spec.requests);
        let mut choices = requests.flat_map(|it| &it.choices);
        let mut known = self.failing.borrow_mut();
        *known.entry(demand.clone()).or_insert_with(|| {
            self.spend(&demand.namespace, |steps| Ok(choices.any(|it| fails(it, steps)))).unwrap_or(false)
        })
    }

    /// The error of one of the demand's selectors on a free device of the host.
    pub(super) fn selector_error(&self, demand: &Demand, id: HostId, hosts: &Hosts<'_>) -> Option<Arc<str>> {
        self.search(demand, id, hosts, |allocator, _| Ok(allocator.selector_error())).ok()?
    }

    /// Runs the allocator for those of the demand's claims that have no devices yet, and passes it those claims too.
    fn search<'d, T>(
        &self,
        demand: &'d Demand,
        id: HostId,
        hosts: &Hosts<'_>,
        run: impl FnOnce(Allocator<'_>, &[&'d Wanted]) -> Result<T, DeviceFault>,
    ) -> Result<T, DeviceFault> {
        let host = &hosts.all[id.0];
        let mut open = SmallVec::<[&Wanted; 2]>::new();
        for wanted in demand.claims.as_ref().map_err(Clone::clone)? {
            let needs_devices = match &wanted.origin {
                Origin::Own(_) => true,
                Origin::Named(key) => !self.is_allocated_for(key, host, hosts)?,
                Origin::Extended(resource) => host.leaves_to_drivers(resource),
            };
            open.extend(needs_devices.then_some(wanted));
        }
        let specs: SmallVec<[&ClaimSpec; 2]> = open.iter().map(|it| &*it.spec).collect();
        let pools = host.pools(self.devices).iter();
        let pools: SmallVec<[_; 2]> =
            pools.map(|pool| PoolView { pool, usage: self.overlay.usage(pool, id) }).collect();
        self.spend(&demand.namespace, |steps| {
            run(Allocator::new(self.devices, &host.node, &pools, &specs, steps), &open)
        })
    }

    /// Lets `work` take steps from the namespace's allowance.
    fn spend<T>(
        &self,
        namespace: &Symbol,
        work: impl FnOnce(&mut usize) -> Result<T, DeviceFault>,
    ) -> Result<T, DeviceFault> {
        let allowed = NAMESPACE_STEPS - self.spent.borrow().get(namespace).copied().unwrap_or(0);
        if allowed == 0 {
            return Err(DeviceFault::TooCostly);
        }
        let mut steps = allowed + FREE_STEPS;
        let result = work(&mut steps);
        if steps < allowed {
            self.spent.borrow_mut().insert(namespace.clone(), NAMESPACE_STEPS - steps);
        }
        result
    }

    /// Whether a named claim has devices, which must then be within the host's reach.
    fn is_allocated_for(
        &self,
        key: &Symbol,
        host: &Host<'_>,
        hosts: &Hosts<'_>,
    ) -> Result<bool, DeviceFault> {
        let Some((reach, consumers)) = self.allocation_of(key, hosts) else { return Ok(false) };
        if !reach.includes(&host.node) {
            Err(DeviceFault::Elsewhere(key.clone()))
        } else if consumers >= MAX_CONSUMERS {
            Err(DeviceFault::Unusable("ResourceClaim", key.clone(), "has as many pods as a claim can have"))
        } else {
            Ok(true)
        }
    }

    /// The reach of a named claim's devices, and how many pods use them. A claim loses its devices with its last pod.
    fn allocation_of(&self, key: &Symbol, hosts: &Hosts<'_>) -> Option<(&Reach, usize)> {
        let claim = self.devices.claim(key);
        let staying = claim.map_or(0, |claim| self.staying_consumers(claim, hosts));
        let placed = self.overlay.shared(key).map(|it| (&it.reach, it.open_hosts(hosts)));
        let real = claim.filter(|claim| staying > 0 || claim.consumers.is_empty());
        match placed {
            Some((reach, placed @ 1..)) => Some((reach, staying + placed)),
            _ => Some((&real?.allocation.as_ref()?.reach, staying)),
        }
    }

    /// How many of the claim's consumers are not on a host that the simulation has taken out.
    fn staying_consumers(&self, claim: &DeviceClaim, hosts: &Hosts<'_>) -> usize {
        let host_of = |uid: &str| hosts.find(self.cluster.pod(uid)?.node()?);
        claim.consumers.iter().filter(|uid| host_of(uid).is_none_or(|id| hosts.all[id.0].is_open())).count()
    }

    /// The devices that each of the demand's claims would get.
    fn grants<'d>(
        &self,
        demand: &'d Demand,
        id: HostId,
        hosts: &Hosts<'_>,
    ) -> Option<SmallVec<[Grant<'d>; 1]>> {
        let grants = self.search(demand, id, hosts, |allocator, open| {
            let mut grants: SmallVec<[Grant<'d>; 1]> = open.iter().map(|it| (*it, SmallVec::new())).collect();
            for Pick { pool, holding, goal } in allocator.allocate()? {
                grants[goal.claim].1.extend((!goal.choice.admin_access).then_some((pool, holding)));
            }
            Ok(grants)
        });
        grants.ok()
    }

    /// Gives a placed pod its devices, and returns whether they were there. `step` is the placement's position in the
    /// undo log.
    pub(super) fn place(&mut self, demand: &Demand, id: HostId, hosts: &Hosts<'_>, step: usize) -> bool {
        let Some(grants) = self.grants(demand, id, hosts) else { return false };
        let host = &hosts.all[id.0];
        for wanted in demand.claims.iter().flatten() {
            let Origin::Named(key) = &wanted.origin else { continue };
            let granted = grants.iter().find(|(it, _)| std::ptr::eq(*it, wanted));
            let reach = match granted {
                Some((_, held)) => self.allocation(held, host).reach,
                None => self.allocation_of(key, hosts).map(|(reach, _)| reach.clone()).unwrap_or_default(),
            };
            let earlier = self.overlay.shared(key).filter(|_| granted.is_none());
            let hosts = earlier.iter().flat_map(|it| it.hosts.iter().copied()).chain([id]).collect();
            self.overlay.share(key, SharedClaim { reach, hosts }, step);
        }
        for (wanted, held) in grants {
            for (pool, holding) in held {
                let is_own = !matches!(wanted.origin, Origin::Named(_));
                self.overlay.take(&host.pools(self.devices)[pool], id, holding, is_own, step);
            }
        }
        true
    }

    /// The allocation that the scheduler would write for these devices.
    fn allocation(&self, held: &[(usize, Holding)], host: &Host<'_>) -> Allocation {
        let mut allocation = Allocation::default();
        for (pool, holding) in held {
            let pool = &host.pools(self.devices)[*pool];
            let (slice, device) = (&pool.slices[holding.at.slice], pool.device(holding.at));
            if device.binds_to_node || !self.devices.is_remote(&pool.id) {
                allocation.reach.narrow_to(&Reach::only(&host.node.name));
            }
            allocation.reach.narrow_to(&slice.reach);
            allocation.reach.narrow_to(&device.reach);
            let (pool, name) = (pool.id.clone(), device.name.clone());
            allocation.devices.push(AllocatedDevice { pool, name, share: holding.share.clone() });
        }
        allocation
    }

    /// Frees what the pods of a host that has just been taken out held in pools that other hosts can use.
    pub(super) fn vacate(&mut self, id: HostId, hosts: &Hosts<'_>, step: usize) {
        let devices = self.devices;
        if !devices.has_remote_pools() {
            return;
        }
        self.overlay.release_own(id, |pool| devices.is_remote(&pool.id), step);
        let bound = hosts.all[id.0].node_entry().into_iter().flat_map(|entry| &entry.pods);
        let mut claims: Vec<_> = bound.flat_map(|pod| devices.claims_of(&pod.uid)).collect();
        claims.sort_unstable_by_key(|claim| &claim.key);
        claims.dedup_by_key(|claim| &claim.key);
        claims.retain(|claim| self.allocation_of(&claim.key, hosts).is_none());
        for device in claims.into_iter().flat_map(|it| it.devices()).filter(|it| devices.is_remote(&it.pool))
        {
            if let Some(pool) = devices.pool(&device.pool)
                && let Some(holding) = device.holding_in(pool)
            {
                self.overlay.release(pool, id, holding, step);
            }
        }
    }

    /// Undoes what was done from this position of the undo log on.
    pub(super) fn roll_back(&mut self, step: usize) {
        self.overlay.roll_back(step);
    }
}
