//! One node in a simulation, and the scheduler's filters that need only that node.

use std::{
    borrow::Cow,
    sync::{Arc, OnceLock},
};

use rustc_hash::FxHashMap;

use super::{
    Misfit,
    new_node::{CsiDrivers, NewDevices},
};
use crate::model::{
    Drivers, HostPort, Node, NodeEntry, Pod, Resource, Resources, Shape, Storage, Symbol,
    devices::{Devices, Pool},
};

/// The free amount of a resource that only the device allocator can count.
pub(crate) const UNCOUNTED: i64 = i32::MAX as i64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostId(pub usize);

pub(super) struct Hosts<'a> {
    pub all: Vec<Host<'a>>,
    /// The hosts of real nodes, keyed by the address of the node's interned name.
    pub real: FxHashMap<usize, HostId>,
}

impl Hosts<'_> {
    pub(super) fn find(&self, name: &Symbol) -> Option<HostId> {
        self.real.get(&name.address()).copied()
    }
}

/// A real or planned node, and the pods on it.
pub struct Host<'a> {
    pub node: Arc<Node>,
    pub free: Resources,
    /// The part of `free` that expendable pods hold.
    preemptible: Option<Box<Resources>>,
    pub(super) presence: Presence,
    origin: Origin<'a>,
    placed: Vec<Arc<Pod>>,
    /// The device pools within the host's reach, which are looked up when a pod first needs them.
    pools: OnceLock<Box<[Arc<Pool>]>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Presence {
    Open,
    /// The host's pods are gone and it takes no others, but the scheduler still counts it as a topology domain.
    Drained,
    Closed,
}

enum Origin<'a> {
    Real { node_entry: &'a NodeEntry, expendable_below: i32 },
    Planned(Arc<CsiDrivers>, Arc<NewDevices>),
}

impl<'a> Host<'a> {
    pub(super) fn real(node: Arc<Node>, node_entry: &'a NodeEntry, expendable_below: i32) -> Self {
        let mut host = Self::new(node, Origin::Real { node_entry, expendable_below });
        host.free -= &node_entry.requested;
        if node_entry.lowest_priority < expendable_below || expendable_below > 0 {
            for pod in node_entry.pods.iter().filter(|pod| pod.shape.priority < expendable_below) {
                host.free += &pod.shape.requests;
                **host.preemptible.get_or_insert_default() += &pod.shape.requests;
            }
        }
        host
    }

    pub(super) fn planned(node: Arc<Node>, csi: Arc<CsiDrivers>, devices: Arc<NewDevices>) -> Self {
        Self::new(node, Origin::Planned(csi, devices))
    }

    fn new(node: Arc<Node>, origin: Origin<'a>) -> Self {
        Self {
            free: node.allocatable.clone(),
            node,
            preemptible: None,
            presence: Presence::Open,
            origin,
            placed: Vec::new(),
            pools: OnceLock::new(),
        }
    }

    pub(crate) fn is_real(&self) -> bool {
        matches!(self.origin, Origin::Real { .. })
    }

    /// The free resources for a pod of this shape. They include what expendable pods hold only if the pod can preempt
    /// them.
    pub(super) fn free_for(&self, shape: &Shape) -> Cow<'_, Resources> {
        let mut free = Cow::Borrowed(&self.free);
        if let Some(preemptible) = self.preemptible.as_deref().filter(|_| !self.allows_preemption_by(shape)) {
            *free.to_mut() -= preemptible;
        }
        free
    }

    /// Whether the scheduler would preempt the host's expendable pods for a pod of this shape.
    fn allows_preemption_by(&self, shape: &Shape) -> bool {
        // Many other schedulers never preempt, or only within their own queues.
        let preempts = !shape.never_preempts && shape.scheduler.is_none();
        matches!(self.origin, Origin::Real { expendable_below, .. } if preempts && shape.priority >= expendable_below)
    }

    pub fn is_open(&self) -> bool {
        self.presence == Presence::Open
    }

    /// Whether a plan can rely on the host's room: it is open and healthy, and has no diagnosis.
    pub(crate) fn is_reliable(&self) -> bool {
        self.is_open() && self.node.is_healthy() && self.node.diagnosis.is_none()
    }

    /// The pods that the simulation has placed on the host.
    pub fn placed(&self) -> &[Arc<Pod>] {
        &self.placed
    }

    /// The model's entry for a real node, or `None` for a planned one.
    pub(crate) fn node_entry(&self) -> Option<&'a NodeEntry> {
        match self.origin {
            Origin::Real { node_entry, .. } => Some(node_entry),
            Origin::Planned(..) => None,
        }
    }

    /// The bound and placed pods that take room on the host. Expendable bound pods are left out.
    pub fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.bound(|_| true).chain(&self.placed)
    }

    /// The pods that are bound to the real node, except expendable ones. Yields none unless the node passes
    /// `is_of_interest`, which saves a walk of its pods.
    fn bound(&self, is_of_interest: fn(&NodeEntry) -> bool) -> impl Iterator<Item = &Arc<Pod>> {
        let (pods, cutoff) = match self.origin {
            Origin::Real { node_entry, expendable_below } if is_of_interest(node_entry) => (
                &node_entry.pods[..],
                Some(expendable_below).filter(|it| node_entry.lowest_priority < *it || *it > 0),
            ),
            _ => (&[][..], None),
        };
        pods.iter().filter(move |pod| cutoff.is_none_or(|cutoff| pod.shape.priority >= cutoff))
    }

    pub(super) fn drivers<'s>(&'s self, storage: &'s Storage) -> Option<&'s Drivers> {
        match &self.origin {
            Origin::Real { .. } => storage.drivers.get(self.node.name.as_str()),
            Origin::Planned(csi, _) => Some(&csi.drivers),
        }
    }

    pub(super) fn awaits_drivers(&self) -> bool {
        matches!(&self.origin, Origin::Planned(csi, _) if csi.awaits_labels)
    }

    /// The device pools within the host's reach, in the order in which the scheduler searches them.
    pub(super) fn pools(&self, devices: &Devices) -> &[Arc<Pool>] {
        self.pools.get_or_init(|| {
            let mut pools: Vec<_> = devices.remote_pools(&self.node).cloned().collect();
            match &self.origin {
                Origin::Real { .. } => pools.extend(devices.local_pools(&self.node.name).cloned()),
                Origin::Planned(_, new) => pools.extend_from_slice(&new.pools),
            }
            pools.sort_by(|a, b| a.id.cmp(&b.id));
            pools.into()
        })
    }

    /// Whether the scheduler would meet a request for this served resource with a claim, for want of a device plugin.
    pub(super) fn leaves_to_drivers(&self, resource: &Resource) -> bool {
        match &self.origin {
            Origin::Real { .. } => self.node.allocatable.get(resource) == 0,
            Origin::Planned(_, new) => self.node.allocatable.get(resource) == new.counts.get(resource),
        }
    }

    /// Lets any amount of the resources that the host leaves to drivers pass, so that the device allocator decides.
    pub(super) fn defer_to_drivers(&mut self, devices: &Devices) {
        let has_pools = match &self.origin {
            Origin::Real { .. } => devices.local_pools(&self.node.name).next().is_some(),
            Origin::Planned(_, new) => !new.pools.is_empty(),
        };
        for (resource, _) in devices.served().filter(|_| has_pools || devices.has_remote_pools()) {
            if self.leaves_to_drivers(resource) {
                self.free.set(resource, UNCOUNTED);
            }
        }
    }

    /// Places pods, which must all have the same shape.
    pub(super) fn add(&mut self, pods: &[Arc<Pod>]) {
        self.free -= &requests(pods);
        self.placed.extend_from_slice(pods);
    }

    /// Undoes the last [`add`](Self::add).
    pub(super) fn take_last(&mut self, count: usize) {
        let kept = self.placed.len() - count;
        self.free += &requests(&self.placed[kept..]);
        self.placed.truncate(kept);
    }

    /// Checks taints, node selection and host ports: the filters that need only this host, apart from resources.
    pub(super) fn check_kind(&self, shape: &Shape) -> Result<(), Misfit> {
        if self.node.taints.iter().any(|taint| taint.repels(&shape.tolerations)) {
            Err(Misfit::Taint)
        } else if !shape.nodes.matches(&self.node) {
            Err(Misfit::NodeSelector)
        } else if self.taken_port(shape).is_some() {
            Err(Misfit::HostPort)
        } else {
            Ok(())
        }
    }

    pub(super) fn taken_port<'s>(&self, shape: &'s Shape) -> Option<&'s HostPort> {
        let not_preempted =
            self.node_entry().filter(|_| self.preemptible.is_some() && !self.allows_preemption_by(shape));
        let not_preempted = not_preempted.map_or(&[][..], |node_entry| &node_entry.pods);
        let pods =
            || self.bound(|node_entry| node_entry.has_exclusive_pod).chain(not_preempted).chain(&self.placed);
        shape
            .ports
            .iter()
            .find(|wanted| pods().flat_map(|pod| &pod.shape.ports).any(|it| it.conflicts_with(wanted)))
    }
}

fn requests(pods: &[Arc<Pod>]) -> Resources {
    pods.first().map(|pod| pod.shape.requests.times(pods.len() as i64)).unwrap_or_default()
}
