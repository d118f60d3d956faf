//! Gives the claims of a pod that is bound their volumes, which then keep the pod in its zone or on its node.

use crate::{
    api::names,
    model::{Cluster, Disk, Interned, Mount, Pod, Requirement, Selector, Volume, VolumeTopology},
};

/// A claim that several nodes can use is left unbound, since it is taken to be in no zone.
pub(super) fn provision(pod: &Pod, cluster: &mut Cluster) {
    let Some(node) = pod.node().and_then(|name| cluster.node(name)).cloned() else { return };
    let storage = &mut cluster.storage;
    for mount in &pod.mounts {
        let Mount::Claim { key, is_ephemeral: false } = mount else { continue };
        let Some(claim) = storage.claims.get_mut(key.as_str()).filter(|claim| !claim.is_bound) else {
            continue;
        };
        let is_disk = claim.request.is_for_one_node() || claim.request.is_for_one_pod();
        let Some(class) = storage.classes.get(claim.request.class.as_str()).filter(|_| is_disk) else {
            continue;
        };
        let is_local = class.provisioner.is_none();
        let label = if is_local { names::HOSTNAME } else { names::ZONE };
        let term = node
            .labels
            .named(label)
            .map(|value| Selector(vec![Requirement::equal(label.into(), value.clone())]));
        // A real volume's name has no slash.
        let volume = Volume {
            reach: Interned::new(VolumeTopology {
                terms: term.into_iter().collect(),
                ..VolumeTopology::default()
            }),
            disk: (!is_local).then(|| Disk { driver: class.driver.clone(), handle: key.clone() }),
            is_in_tree: false,
            is_local,
            available: None,
        };
        (claim.volume, claim.is_bound, claim.selected_node) = (Some(key.clone()), true, None);
        storage.volumes.insert(key.to_string(), volume);
    }
}
