//! Keeps steering from putting more than half of a controller's pods, rounded up, on one node or into one zone.
//! The scheduler spreads replicas so that one failure does not take them all, and a saving must not undo that.

use std::collections::BTreeMap;

use crate::model::{Cluster, Node, Owner, Symbol};

pub(super) struct ReplicaSpread<'c> {
    most: usize,
    /// For each zone that the plan moves pods into from another, how many pods it would then have.
    growing_zones: BTreeMap<&'c Symbol, usize>,
}

impl<'c> ReplicaSpread<'c> {
    /// `moves` has the old and the new node of each of the controller's pods that is to move.
    pub(super) fn of(
        owner: &Owner,
        moves: impl Iterator<Item = (&'c Node, &'c Node)>,
        cluster: &Cluster,
    ) -> Self {
        let mut growing_zones = BTreeMap::<&Symbol, usize>::new();
        for zone in moves.filter(|(from, to)| from.zone() != to.zone()).filter_map(|(_, to)| to.zone()) {
            *growing_zones.entry(zone).or_default() += 1;
        }
        for (zone, pods) in &mut growing_zones {
            let nodes = cluster.replicas().ready(owner).filter_map(|pod| cluster.node(pod.node()?));
            *pods += nodes.filter(|node| node.zone() == Some(zone)).count();
        }
        let replicas = cluster.controller(owner).and_then(|controller| controller.replicas);
        Self { most: replicas.unwrap_or(1).div_ceil(2).max(1) as usize, growing_zones }
    }

    pub(super) fn allows(&self, pods: usize) -> bool {
        pods <= self.most
    }

    pub(super) fn allows_zone_of(&self, node: &Node) -> bool {
        node.zone().and_then(|zone| self.growing_zones.get(zone)).is_none_or(|pods| self.allows(*pods))
    }
}
