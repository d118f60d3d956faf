//! The node that a group would launch, as the simulator sees it.

use std::sync::Arc;

use super::{HostId, host::UNCOUNTED};
use crate::{
    api::names,
    model::{
        Drivers, Node, Pod, Resources, Symbol,
        devices::{Devices, Pool},
    },
};

/// A node that a group would launch, with its DaemonSet pods and static pods.
#[derive(Clone, Debug)]
pub struct NewNode {
    node: Node,
    daemons: Vec<Arc<Pod>>,
    available: Resources,
    hostname_key: Symbol,
    csi: Arc<CsiDrivers>,
    devices: Arc<NewDevices>,
}

/// What a new node's DRA drivers will publish.
#[derive(Debug, Default)]
pub(crate) struct NewDevices {
    pub pools: Vec<Arc<Pool>>,
    /// The number of devices for each resource that a class serves, unless a device plugin has that resource.
    pub counts: Resources,
}

/// The CSI drivers that a new node will have.
#[derive(Clone, Debug, Default)]
pub struct CsiDrivers {
    pub drivers: Drivers,
    /// The node's labels lack the topology labels that its drivers will add. A driver's zone label is then assumed to
    /// equal the standard zone label.
    pub awaits_labels: bool,
}

impl NewNode {
    /// Works out which of the DaemonSets' pods land on `node`. `static_pods` run there regardless.
    pub fn new<'p>(
        mut node: Node,
        static_pods: Vec<Arc<Pod>>,
        daemon_pods: impl Iterator<Item = &'p Arc<Pod>>,
    ) -> Self {
        let hostname_key = Symbol::from(names::HOSTNAME);
        node.labels.set(hostname_key.clone(), "new node".into());
        let mut daemons = static_pods;
        let mut available = node.allocatable.clone();
        daemons.iter().for_each(|pod| available -= &pod.shape.requests);
        for pod in daemon_pods {
            let shape = &pod.shape;
            // A DaemonSet pod that is too large for the node stays pending, and takes no room.
            if shape.accepts(&node) && shape.requests.fits_within(&available) {
                available -= &shape.requests;
                daemons.push(pod.clone());
            }
        }
        Self { node, daemons, available, hostname_key, csi: Arc::default(), devices: Arc::default() }
    }

    pub fn with(self, csi: CsiDrivers) -> Self {
        Self { csi: Arc::new(csi), ..self }
    }

    /// Adds the node's own pools. Their devices count as allocatable by class, so that limits and packing see them.
    pub(crate) fn with_pools(mut self, pools: Vec<Arc<Pool>>, devices: &Devices) -> Self {
        let mut counts = devices.count_by_class(pools.iter());
        let is_shareable = |pool: &&Arc<Pool>| pool.devices().any(|it| it.allow_multiple_allocations);
        // A count bounds nothing where pods can share a device, or use one that is not the node's.
        let unbounded = devices.count_by_class(pools.iter().filter(is_shareable));
        for (resource, _) in devices.served() {
            if self.node.allocatable.get(resource) > 0 {
                counts.set(resource, 0);
                continue;
            }
            let is_unbounded = unbounded.get(resource) > 0 || devices.has_remote_pools();
            self.node.allocatable.set(resource, counts.get(resource));
            self.available.set(resource, if is_unbounded { UNCOUNTED } else { counts.get(resource) });
        }
        Self { devices: Arc::new(NewDevices { pools, counts }), ..self }
    }

    pub(crate) fn devices(&self) -> &Arc<NewDevices> {
        &self.devices
    }

    /// A copy in which every label with the value `from` has the value `to`.
    pub(crate) fn relabelled(&self, from: &Symbol, to: &Symbol) -> Self {
        let labels = self
            .node
            .labels
            .iter()
            .map(|(key, value)| (key.clone(), if value == from { to } else { value }.clone()));
        Self { node: Node { labels: labels.collect(), ..self.node.clone() }, ..self.clone() }
    }

    pub(crate) fn csi(&self) -> &Arc<CsiDrivers> {
        &self.csi
    }

    pub fn node(&self) -> &Node {
        &self.node
    }

    pub(crate) fn daemons(&self) -> &[Arc<Pod>] {
        &self.daemons
    }

    /// The resources that DaemonSet pods and static pods leave for other pods.
    pub fn available(&self) -> &Resources {
        &self.available
    }

    /// A copy of the node with a unique name. The name contains a space, so it cannot clash with a real node's.
    pub(super) fn named(&self, id: HostId) -> Arc<Node> {
        let mut node = self.node.clone();
        node.name = format!("new node {}", id.0).into();
        node.labels.set(self.hostname_key.clone(), node.name.clone());
        Arc::new(node)
    }
}
