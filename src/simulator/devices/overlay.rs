//! What the simulation has changed in the use of devices, with a log to undo it.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::{
    model::{
        Symbol,
        devices::{Holding, Pool, PoolUsage, Reach},
    },
    simulator::{HostId, Hosts},
};

/// A pool's address. All new nodes of a group share their pools' descriptions, so for those the host counts too.
type PoolKey = (usize, Option<HostId>);

fn key(pool: &Arc<Pool>, host: HostId) -> PoolKey {
    (Arc::as_ptr(pool).addr(), pool.id.name.is_empty().then_some(host))
}

/// A named claim that placed pods use.
pub(super) struct SharedClaim {
    pub reach: Reach,
    /// The host of each of those pods.
    pub hosts: Vec<HostId>,
}

impl SharedClaim {
    pub(super) fn open_hosts(&self, hosts: &Hosts<'_>) -> usize {
        self.hosts.iter().filter(|id| hosts.all[id.0].is_open()).count()
    }
}

#[derive(Default)]
pub(super) struct Overlay {
    /// A copy of the usage of each pool that has been changed.
    usages: FxHashMap<PoolKey, PoolUsage>,
    shared: FxHashMap<Symbol, SharedClaim>,
    /// Each change with its position in the simulation's undo log.
    log: Vec<(usize, Change)>,
}

enum Change {
    /// `is_own` says that the claim ends with its pod.
    Took {
        pool: Arc<Pool>,
        host: HostId,
        holding: Holding,
        is_own: bool,
    },
    Released(PoolKey, Holding),
    /// With the claim's state before the change.
    Shared(Symbol, Option<SharedClaim>),
}

impl Overlay {
    pub(super) fn usage<'s>(&'s self, pool: &'s Arc<Pool>, host: HostId) -> &'s PoolUsage {
        self.usages.get(&key(pool, host)).unwrap_or(&pool.usage)
    }

    fn usage_mut(&mut self, pool: &Arc<Pool>, host: HostId) -> &mut PoolUsage {
        self.usages.entry(key(pool, host)).or_insert_with(|| pool.usage.clone())
    }

    pub(super) fn shared(&self, claim: &Symbol) -> Option<&SharedClaim> {
        self.shared.get(claim)
    }

    pub(super) fn share(&mut self, claim: &Symbol, state: SharedClaim, step: usize) {
        let before = self.shared.insert(claim.clone(), state);
        self.log.push((step, Change::Shared(claim.clone(), before)));
    }

    pub(super) fn take(
        &mut self,
        pool: &Arc<Pool>,
        host: HostId,
        holding: Holding,
        is_own: bool,
        step: usize,
    ) {
        self.usage_mut(pool, host).add(holding.clone());
        self.log.push((step, Change::Took { pool: pool.clone(), host, holding, is_own }));
    }

    pub(super) fn release(&mut self, pool: &Arc<Pool>, host: HostId, holding: Holding, step: usize) {
        if self.usage_mut(pool, host).remove(&holding) {
            self.log.push((step, Change::Released(key(pool, host), holding)));
        }
    }

    /// Releases what the pods that were placed on the host hold by their own claims, in the pools that `includes` accepts.
    pub(super) fn release_own(&mut self, id: HostId, includes: impl Fn(&Pool) -> bool, step: usize) {
        let held = self.log.iter().filter_map(|(_, change)| match change {
            Change::Took { pool, host, holding, is_own: true } if *host == id && includes(pool) => {
                Some((pool.clone(), holding.clone()))
            }
            _ => None,
        });
        held.collect::<Vec<_>>()
            .into_iter()
            .for_each(|(pool, holding)| self.release(&pool, id, holding, step));
    }

    pub(super) fn roll_back(&mut self, step: usize) {
        while let Some((_, change)) = self.log.pop_if(|(made, _)| *made >= step) {
            match change {
                Change::Took { pool, host, holding, .. } => _ = self.usage_mut(&pool, host).remove(&holding),
                Change::Released(key, holding) => self.usages.entry(key).or_default().add(holding),
                Change::Shared(claim, Some(before)) => _ = self.shared.insert(claim, before),
                Change::Shared(claim, None) => _ = self.shared.remove(&claim),
            }
        }
    }
}
