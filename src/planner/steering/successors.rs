//! Keeps the place of each moved pod's successor in the record of the removal, so that every pass and every replica of
//! the webhook agree on it.

use std::sync::Arc;

use crate::{
    api::{PlannedSuccessor, PlannedSuccessors},
    model::{Cluster, Pod},
    simulator::{HostId, Rules, Simulation},
};

/// Keeps a record far below the 256 KiB that a Node's annotations may take together.
const MAX_SUCCESSORS: usize = 256;

/// The record's entries for one node's pods and their hosts. A host that is not a usable node yet gets none.
pub(crate) fn planned_successors<'p>(
    placed: impl IntoIterator<Item = (&'p Arc<Pod>, HostId)>,
    simulation: &Simulation<'_>,
) -> PlannedSuccessors {
    let entry = |(pod, host): (&Arc<Pod>, HostId)| {
        let (owner, host) = (pod.handling.owner.as_ref()?, simulation.host(host));
        let successor =
            || PlannedSuccessor { owner: owner.uid.to_string(), node: host.node.name.to_string() };
        host.is_real().then(|| (pod.to_string(), successor()))
    };
    placed.into_iter().filter_map(entry).take(MAX_SUCCESSORS).collect()
}

/// The host that the removal of the pod's node has recorded for the pod's successor, if that still fits there.
pub(crate) fn recorded_host(
    pod: &Pod,
    rules: &Rules,
    simulation: &Simulation<'_>,
    cluster: &Cluster,
) -> Option<HostId> {
    let record = cluster.node(pod.node()?)?.removal_record.as_ref()?;
    let host = simulation.find(&record.successors.get(&pod.to_string())?.node)?;
    simulation.check(pod, rules, host).is_ok().then_some(host)
}
