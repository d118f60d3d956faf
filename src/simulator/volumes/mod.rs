//! The scheduler's four volume filters: VolumeBinding, VolumeZone, VolumeRestrictions and NodeVolumeLimits.

mod attachments;
mod binding;
mod fault;
mod location;
mod supply;

use std::sync::OnceLock;

use rustc_hash::{FxHashMap, FxHashSet};

pub use self::fault::Fault;
use self::{
    binding::Need,
    supply::{Named, Supply},
};
use super::{Host, HostId, Hosts};
use crate::model::{Cluster, Disk, InlineDisk, Interned, Mount, Pod, Reach, Request, Symbol};

/// What matters of one of a pod's volumes. Pods whose volumes are alike are interchangeable.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Likeness {
    /// By where it can go, and by its driver.
    Bound(Interned<Reach>, Option<Symbol>),
    Unbound(Interned<Request>),
    /// Only this very claim is like it: it is shared, unusable or spoken for.
    Claim(Symbol),
    Inline(InlineDisk),
}

/// A claim that placed pods use.
struct Use<'a> {
    hosts: Vec<HostId>,
    /// The ready-made volume that it was given with its first pod.
    volume: Option<Named<'a>>,
}

pub(super) struct Volumes<'a> {
    cluster: &'a Cluster,
    supply: OnceLock<Supply<'a>>,
    /// By node.
    attached: OnceLock<FxHashMap<Symbol, Vec<Disk>>>,
    uses: FxHashMap<Symbol, Use<'a>>,
    /// The names of the volumes in `uses`.
    given: FxHashSet<&'a str>,
}

impl<'a> Volumes<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let (supply, attached) = Default::default();
        Self { cluster, supply, attached, uses: FxHashMap::default(), given: FxHashSet::default() }
    }

    pub fn apply_to(&self, pod: &Pod) -> bool {
        !pod.mounts.is_empty() && self.cluster.unreadable_storage.is_empty()
    }

    pub fn likeness(&self, pod: &Pod) -> Vec<Likeness> {
        let of_claim = |key: &Symbol, is_ephemeral: bool| {
            let is_shared = self.cluster.users_of(key).iter().any(|user| user.uid != pod.uid);
            match self.need(pod, key, is_ephemeral) {
                Ok(Need::Bound(volume)) if !is_shared => Likeness::Bound(
                    volume.reach.clone(),
                    volume.disk.as_ref().map(|disk| disk.driver.clone()),
                ),
                Ok(Need::Unbound(wish)) if !is_shared && !self.is_spoken_for(&wish) => {
                    Likeness::Unbound(wish.claim.request.clone())
                }
                _ => Likeness::Claim(key.clone()),
            }
        };
        let mounts = pod.mounts.iter().filter(|_| self.apply_to(pod));
        mounts
            .map(|mount| match mount {
                Mount::Claim { key, is_ephemeral } => of_claim(key, *is_ephemeral),
                Mount::Inline(disk) => Likeness::Inline((**disk).clone()),
            })
            .collect()
    }

    pub fn check(&self, pod: &Pod, id: HostId, hosts: &Hosts<'_>) -> Result<(), Fault> {
        let host = &hosts.all[id.0];
        self.bind(pod, id, host, host.awaits_drivers())?;
        self.check_sharing(pod, host, hosts)?;
        self.check_attachments(pod, host)
    }

    /// Whether the volumes can be had on the host, once its drivers have started and labelled it.
    pub fn will_reach(&self, pod: &Pod, id: HostId, host: &Host<'_>) -> bool {
        self.bind(pod, id, host, true).is_ok()
    }

    fn check_sharing(&self, pod: &Pod, host: &Host<'_>, hosts: &Hosts<'_>) -> Result<(), Fault> {
        let is_taken = |disk: &InlineDisk| {
            let mut mounts = host.pods().flat_map(|pod| &pod.mounts);
            mounts.any(|mount| matches!(mount, Mount::Inline(other) if other.clashes_with(disk)))
        };
        for mount in &pod.mounts {
            match mount {
                Mount::Inline(disk) if is_taken(disk) => {
                    return Err(Fault::DiskInUse(disk.locks[0].clone()));
                }
                Mount::Claim { key, is_ephemeral: false } if self.is_held(key, hosts) => {
                    return Err(Fault::ClaimInUse(key.clone()));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Whether the claim is for one pod only, and has it.
    fn is_held(&self, key: &Symbol, hosts: &Hosts<'_>) -> bool {
        let claim = self.cluster.storage.claims.get(key.as_str());
        let bound = self.cluster.users_of(key).iter().filter_map(|user| hosts.find(user.node()?));
        let placed = self.uses.get(key).into_iter().flat_map(|it| it.hosts.iter().copied());
        claim.is_some_and(|claim| claim.request.is_for_one_pod())
            && bound.chain(placed).any(|host| hosts.all[host.0].is_open())
    }

    pub fn place(&mut self, pod: &Pod, id: HostId, host: &Host<'_>) {
        let given = self.bind(pod, id, host, true).unwrap_or_default();
        for key in pod.claims() {
            let volume = given.iter().find(|(claim, _)| claim == key).map(|(_, volume)| *volume);
            self.uses.entry(key.clone()).or_insert(Use { hosts: Vec::new(), volume }).hosts.push(id);
            self.given.extend(volume.map(|(name, _)| name));
        }
    }

    /// Undoes the last [`place`](Self::place).
    pub fn take_back(&mut self, pod: &Pod) {
        for key in pod.claims() {
            let is_last =
                self.uses.get_mut(key).is_some_and(|it| it.hosts.pop().is_some() && it.hosts.is_empty());
            if is_last && let Some((name, _)) = self.uses.remove(key).and_then(|it| it.volume) {
                self.given.remove(name);
            }
        }
    }
}
