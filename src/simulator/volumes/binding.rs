//! Whether each of a pod's claims has, or can get, a volume that the host can use.

use super::{
    Fault, Volumes,
    location::Location,
    supply::{Named, Supply},
};
use crate::{
    model::{Capacity, Claim, Mount, Pod, StorageClass, Symbol, Vacancy, Volume},
    simulator::{Host, HostId},
};

pub(super) enum Need<'a> {
    Bound(&'a Volume),
    Unbound(Wish<'a>),
}

/// A claim that gets its volume when its pod gets a node.
pub(super) struct Wish<'a> {
    pub claim: &'a Claim,
    key: Symbol,
    class: &'a StorageClass,
    selected_node: Option<&'a Symbol>,
}

impl<'a> Volumes<'a> {
    fn supply(&self) -> &Supply<'a> {
        self.supply.get_or_init(|| Supply::of(&self.cluster.storage))
    }

    /// What a claim asks of a node, or why no node will do.
    pub(super) fn need(&self, pod: &Pod, key: &Symbol, is_ephemeral: bool) -> Result<Need<'a>, Fault> {
        let storage = &self.cluster.storage;
        let unusable = |why| Fault::Unusable(key.clone(), why);
        let claim = storage.claims.get(key.as_str()).ok_or_else(|| unusable("does not exist"))?;
        let class = storage.classes.get(claim.request.class.as_str());
        let wish =
            |class, selected_node| Need::Unbound(Wish { claim, key: key.clone(), class, selected_node });
        match class {
            // Its replacement gets a claim of its own. Where space may run out, that is not counted on.
            Some(class) if is_ephemeral && pod.node().is_some() && !storage.tracks_capacity_of(class) => {
                Ok(wish(class, None))
            }
            _ if let Some(fault) = claim.fault => Err(unusable(fault)),
            _ if is_ephemeral && claim.owner.as_deref() != Some(&pod.uid) => {
                Err(unusable("was not made for this pod"))
            }
            _ if claim.is_bound => {
                storage.volume_of(claim).map(Need::Bound).ok_or_else(|| unusable("has lost its volume"))
            }
            Some(class) if class.waits_for_pod && claim.volume.is_none() => {
                Ok(wish(class, claim.selected_node.as_ref()))
            }
            _ => Err(unusable("is not bound yet, and does not wait for a node")),
        }
    }

    pub(super) fn is_spoken_for(&self, wish: &Wish<'_>) -> bool {
        wish.selected_node.is_some() || self.supply().reserved.contains_key(&wish.key)
    }

    /// Returns the ready-made volumes that the pod's claims would be given there.
    pub(super) fn bind(
        &self,
        pod: &Pod,
        id: HostId,
        host: &Host<'_>,
        awaits_drivers: bool,
    ) -> Result<Vec<(Symbol, Named<'a>)>, Fault> {
        let location = Location { labels: &host.node.labels, awaits_drivers };
        let mut bound = Vec::new();
        let mut wishes = Vec::new();
        for mount in &pod.mounts {
            let Mount::Claim { key, is_ephemeral } = mount else { continue };
            match (self.need(pod, key, *is_ephemeral)?, self.uses.get(key).and_then(|it| it.volume)) {
                (Need::Bound(volume), _) | (_, Some((_, volume))) => bound.push((key, volume)),
                (Need::Unbound(wish), None) => wishes.push(wish),
            }
        }
        for (key, volume) in bound {
            if let Some(unmet) = location.unmet(&volume.reach) {
                return Err(Fault::OutOfReach(key.clone(), unmet.clone()));
            }
        }
        wishes.sort_by_key(|wish| wish.claim.request.traits.size);
        let mut given = Vec::new();
        for wish in wishes {
            let placed_here = self.uses.get(&wish.key).map(|it| it.hosts.first() == Some(&id));
            match wish.selected_node.map(|node| *node == host.node.name).or(placed_here) {
                Some(false) => return Err(Fault::Elsewhere(wish.key)),
                None if let Some(volume) = self.ready_made(&wish, location, &given) => {
                    given.push((wish.key, volume))
                }
                _ => self.provision(&wish, location)?,
            }
        }
        Ok(given)
    }

    fn ready_made(
        &self,
        wish: &Wish<'_>,
        location: Location<'_>,
        given: &[(Symbol, Named<'a>)],
    ) -> Option<Named<'a>> {
        let (request, supply) = (&wish.claim.request, self.supply());
        let wanted = &request.traits;
        let suits = |((name, _), Vacancy { traits, .. }): &&(Named<'a>, &Vacancy)| {
            traits.size >= wanted.size
                && (traits.is_block, &traits.attributes_class) == (wanted.is_block, &wanted.attributes_class)
                && given.iter().all(|(_, (other, _))| other != name)
        };
        // Only affinity counts here: a volume's zone labels bind once it is bound.
        let is_near = |volume: &Volume| {
            let terms = &volume.reach.terms;
            terms.is_empty() || terms.iter().any(|term| location.matches(term))
        };
        let is_its_own = |vacancy: &Vacancy| {
            let uid = vacancy.reserved_for.as_ref().and_then(|(_, uid)| uid.as_ref());
            vacancy.class == request.class && uid.is_none_or(|uid| *uid == wish.claim.uid)
        };
        let mut reserved = supply.reserved.get(&wish.key).into_iter().flatten().filter(suits);
        if let Some((volume, _)) = reserved.find(|(_, vacancy)| is_its_own(vacancy)) {
            return is_near(volume.1).then_some(*volume);
        }
        let vacant = supply.vacant.get(&request.class)?.candidates(location.labels).filter(suits);
        let usable = vacant.filter(|((name, volume), vacancy)| {
            is_near(volume)
                && !self.given.contains(name)
                && request.selector.matches(&vacancy.labels)
                && wanted.access_modes.iter().all(|mode| vacancy.traits.access_modes.contains(mode))
        });
        usable.min_by_key(|((name, _), vacancy)| (vacancy.traits.size, *name)).map(|(volume, _)| *volume)
    }

    fn provision(&self, wish: &Wish<'_>, location: Location<'_>) -> Result<(), Fault> {
        let (key, request) = (|| wish.key.clone(), &wish.claim.request);
        if wish.class.provisioner.is_none() {
            return Err(Fault::NoVolume(key()));
        } else if let Some(unmet) = location.unmet(&wish.class.reach) {
            return Err(Fault::OutOfReach(key(), unmet.clone()));
        }
        let has_space =
            |it: &&Capacity| it.largest_volume >= request.traits.size && location.matches(&it.nodes);
        let is_tracked = self.cluster.storage.tracks_capacity_of(wish.class);
        let of_class = self.supply().capacities.get(&request.class);
        let mut capacities = of_class.into_iter().flat_map(|all| all.candidates(location.labels));
        if is_tracked && !capacities.any(has_space) { Err(Fault::NoSpace(key())) } else { Ok(()) }
    }
}
