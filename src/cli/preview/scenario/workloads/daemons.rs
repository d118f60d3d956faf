//! The pods of new and changed DaemonSets, on the nodes that exist.

use super::changes::Change;
use crate::{
    cli::preview::scenario::{Scenario, counted, owners::Id},
    model::{Interned, Pod, Resources, Scheduling, Shape},
};

impl Scenario {
    /// Resizes a changed DaemonSet's pods where they are, and removes them from nodes that it no longer selects.
    pub(super) fn update_daemons(&mut self, workload: &Id, change: &Change) {
        let template = change.set.admitted(&change.set.template, &self.cluster).and_then(|it| it.to_pod());
        let (Some(template), Some(baseline)) = (template, &change.baseline) else { return };
        let requests = baseline.with_additions(&template.shape).requests.clone();
        let mut full = 0;
        for pod in &change.outdated {
            let node = pod.node().and_then(|name| self.cluster.node(name)).cloned();
            if node.as_ref().is_some_and(|node| !template.shape.nodes.matches(node)) {
                self.delete_pod(pod);
                continue;
            }
            let shape = Interned::new(Shape { requests: requests.clone(), ..(*pod.shape).clone() });
            self.cluster.set_pod(Pod { shape, ..(**pod).clone() });
            self.owners.add_member(workload, pod);
            full += usize::from(node.is_some_and(|node| {
                let mut requested = Resources::default();
                self.cluster.pods_on(&node.name).iter().for_each(|pod| requested += &pod.shape.requests);
                !requested.fits_within(&node.allocatable)
            }));
        }
        if full > 0 {
            let nodes = counted(full, "node");
            self.notes.push(format!("the changed pods of {workload} do not fit on {nodes} that they run on"));
            self.unfit_daemon_pods += full;
        }
    }

    /// Gives a new DaemonSet its pods on the nodes that exist.
    pub(super) fn start_daemons(&mut self, workload: &Id) {
        let uid = self.cluster.daemon_set_uid(&workload.key);
        let Some(pod) = self.cluster.daemon_sets().find(|it| Some(&it.uid) == uid).map(|it| it.pod.clone())
        else {
            return;
        };
        let selected = self.cluster.nodes().filter(|(node, _)| pod.shape.accepts(node));
        let rooms = selected.map(|(node, entry)| {
            let mut free = node.allocatable.clone();
            free -= &entry.requested;
            (node.name.clone(), pod.shape.requests.fits_within(&free))
        });
        let (fitting, full): (Vec<_>, Vec<_>) = rooms.partition(|(_, fits)| *fits);
        for (node, _) in fitting {
            let name = format!("{}-{node}", pod.name);
            let (uid, scheduling) =
                (format!("{}/{name}", pod.identity.namespace).into(), Scheduling::Bound(node));
            let pod = Pod { name: name.into(), uid, scheduling, ..Pod::clone(&pod) };
            self.owners.add_member(workload, &pod);
            self.cluster.set_pod(pod);
        }
        if !full.is_empty() {
            self.notes.push(format!(
                "the pods of {workload} do not fit on {} that it selects",
                counted(full.len(), "node")
            ));
            self.unfit_daemon_pods += full.len();
        }
    }
}
