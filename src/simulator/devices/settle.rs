//! Gives devices to pods that no scheduler has bound: those of files, and those that a forecast has moved.

use std::sync::Arc;

use super::demand::Origin;
use crate::{
    model::{
        Cluster, Pod,
        devices::{Allocation, DeviceClaim},
    },
    simulator::Simulation,
};

/// Allocates and reserves the claims of each bound pod that holds none, as far as its node's devices allow.
pub(crate) fn allocate_claims(cluster: &mut Cluster) {
    if !cluster.devices.has_pools() {
        return;
    }
    let mut changes = Vec::new();
    let mut simulation = Simulation::new(cluster, |_| i32::MIN);
    for (node, entry) in cluster.nodes() {
        let Some(id) = simulation.host_of(&node.name) else { continue };
        let Simulation { devices: filter, hosts, .. } = &mut simulation;
        for pod in entry.pods.iter().filter(|pod| cluster.devices.claims_of(&pod.uid).is_empty()) {
            let Some(demand) = filter.demand(pod) else { continue };
            let Some(grants) = filter.grants(&demand, id, hosts) else { continue };
            for (index, wanted) in demand.claims.iter().flatten().enumerate() {
                let held = grants.iter().find(|(it, _)| std::ptr::eq(*it, wanted));
                let allocation = held.map(|(_, held)| filter.allocation(held, &hosts.all[id.0]));
                // A real claim's name has no space.
                let (key, entry) = match &wanted.origin {
                    Origin::Named(key) => (key.clone(), None),
                    Origin::Own(entry) => (format!("{pod} {} {index}", pod.uid).into(), Some(entry.clone())),
                    Origin::Extended(_) if allocation.is_none() => continue,
                    Origin::Extended(_) => (format!("{pod} {} {index}", pod.uid).into(), Some("".into())),
                };
                let unallocated = DeviceClaim {
                    key,
                    spec: wanted.spec.clone(),
                    owner: entry.map(|entry| (pod.uid.clone(), entry)),
                    is_deleting: false,
                    allocation: None,
                    consumers: Vec::new(),
                };
                changes.push((pod.clone(), unallocated, allocation));
            }
            filter.place(&demand, id, hosts, 0);
        }
    }
    changes.into_iter().for_each(|(pod, claim, allocation)| reserve(&pod, claim, allocation, cluster));
}

/// `unallocated` is used if the cluster has no claim with its key.
fn reserve(pod: &Arc<Pod>, unallocated: DeviceClaim, allocation: Option<Allocation>, cluster: &mut Cluster) {
    let mut claim = cluster.devices.claim(&unallocated.key).map_or(unallocated, |it| DeviceClaim::clone(it));
    claim.allocation = allocation.or(claim.allocation);
    claim.consumers.push(pod.uid.clone());
    cluster.devices.set_claim(&claim.key.clone(), Some(claim));
}
