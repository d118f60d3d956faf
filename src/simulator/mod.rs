//! Answers whether a pod would fit a node, by running the scheduler's filters on an overlay of the model that can be
//! undone.

mod devices;
mod host;
mod index;
mod misfit;
mod new_node;
mod topology;
mod vacancies;
mod volumes;

use std::{slice, sync::Arc};

use self::{
    devices::DeviceFilter,
    host::{Hosts, Presence},
    topology::{PodRules, Topology},
    volumes::{VolumeKey, Volumes},
};
pub(crate) use self::{
    devices::{Demand, allocate_claims, requests_with_devices},
    host::{Host, UNCOUNTED},
    new_node::{CsiDrivers, NewDevices},
    topology::SpreadCounts,
    vacancies::Vacancies,
};
pub use self::{host::HostId, misfit::Misfit, new_node::NewNode};
use crate::model::{Cluster, Interned, Node, Pod, Symbol};

/// The cluster's nodes and pods, with the changes that a plan has tried on top of them.
pub struct Simulation<'a> {
    cluster: &'a Cluster,
    hosts: Hosts<'a>,
    topology: Topology<'a>,
    volumes: Volumes<'a>,
    devices: DeviceFilter<'a>,
    undo_log: Vec<Step>,
}

/// What a pod must satisfy beyond its shape. Pods of one shape with equal rules are interchangeable.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Rules {
    pods: PodRules,
    volumes: Vec<VolumeKey>,
    devices: Option<Interned<Demand>>,
}

impl Rules {
    /// Whether the pod's fit depends on other pods, through spread, affinity or anti-affinity.
    pub(crate) fn depend_on_other_pods(&self) -> bool {
        self.pods.depend_on_other_pods()
    }

    /// What the pod asks of the devices that DRA drivers publish.
    pub(crate) fn devices(&self) -> Option<&Interned<Demand>> {
        self.devices.as_ref()
    }

    /// Whether this pod satisfies a pod affinity of `other`.
    pub(crate) fn attracts(&self, other: &Self) -> bool {
        self.pods.attracts(&other.pods)
    }
}

/// A point in the undo log, for [`Simulation::roll_back`].
#[derive(Clone, Copy)]
pub struct Checkpoint(usize);

enum Step {
    Opened,
    /// With the host's presence before the change.
    Changed(HostId, Presence),
    Placed(HostId, usize),
}

impl<'a> Simulation<'a> {
    /// Creates one host per node, in name order. A pod with a priority below `expendable_below` for its node is
    /// expendable: its room is free for pods that can preempt it.
    pub fn new(cluster: &'a Cluster, expendable_below: impl Fn(&Node) -> i32) -> Self {
        let mut all = Vec::with_capacity(cluster.node_count() + 1);
        all.extend(
            cluster
                .nodes()
                .map(|(node, node_entry)| Host::real(node.clone(), node_entry, expendable_below(node))),
        );
        if cluster.devices.has_pools() {
            all.iter_mut().for_each(|host| host.defer_to_drivers(&cluster.devices));
        }
        let real =
            all.iter().enumerate().map(|(index, host)| (host.node.name.address(), HostId(index))).collect();
        Self {
            cluster,
            hosts: Hosts { all, real },
            topology: Topology::new(cluster),
            volumes: Volumes::new(cluster),
            devices: DeviceFilter::new(cluster),
            undo_log: Vec::new(),
        }
    }

    pub(crate) fn cluster(&self) -> &'a Cluster {
        self.cluster
    }

    pub fn host(&self, id: HostId) -> &Host<'a> {
        &self.hosts.all[id.0]
    }

    /// All hosts, in the order of their ids.
    pub(crate) fn hosts(&self) -> impl Iterator<Item = &Host<'a>> {
        self.hosts.all.iter()
    }

    pub fn host_count(&self) -> usize {
        self.hosts.all.len()
    }

    /// The host of a real node.
    pub fn find(&self, name: &str) -> Option<HostId> {
        self.host_of(&name.into())
    }

    /// Like [`find`](Self::find), and faster.
    pub fn host_of(&self, name: &Symbol) -> Option<HostId> {
        self.hosts.find(name)
    }

    /// The rules between this pod and others. The result stays valid as hosts and pods come and go, unless a pod placed
    /// later brings a new anti-affinity term. Call [`Self::introduce`] for such pods first.
    pub fn rules(&mut self, pod: &Pod) -> Rules {
        Rules {
            pods: self.topology.rules(pod, &self.hosts),
            volumes: self.volumes.keys(pod),
            devices: self.devices.demand(pod),
        }
    }

    /// Whether the pod's resource claims may give it other rules than the other pods of its shape and labels have.
    pub(crate) fn has_particular_claims(&mut self, pod: &Pod) -> bool {
        self.devices.is_particular(pod)
    }

    /// Announces a pod that may be placed, so that later calls to [`Self::rules`] account for it.
    pub fn introduce(&mut self, pod: &Pod) {
        self.topology.introduce(pod, &self.hosts);
    }

    /// Whether the scheduler would let the pod onto the host, and if not, the first reason.
    pub fn check(&self, pod: &Pod, rules: &Rules, id: HostId) -> Result<(), Misfit> {
        let host = self.host(id);
        if !host.is_open() {
            Err(Misfit::Gone)
        } else if !pod.shape.requests.fits_within(&host.free_for(&pod.shape)) {
            Err(Misfit::Resources)
        } else {
            self.check_kind(pod, rules, id)
        }
    }

    /// Like [`check`](Self::check), but ignores the pod's requests. A misfit that [may pass
    /// later](Misfit::may_pass_later) is reported only if there is no other.
    pub(crate) fn check_kind(&self, pod: &Pod, rules: &Rules, id: HostId) -> Result<(), Misfit> {
        let verdict = self.check_without_devices(pod, rules, id);
        if let Some(demand) = &rules.devices
            && verdict.err().is_none_or(Misfit::may_pass_later)
        {
            self.devices.check(demand, id, &self.hosts)?;
        }
        verdict
    }

    fn check_without_devices(&self, pod: &Pod, rules: &Rules, id: HostId) -> Result<(), Misfit> {
        let host = self.host(id);
        host.check_kind(&pod.shape)?;
        if self.cluster.missing_feature(&pod.shape.features, &host.node).is_some() {
            return Err(Misfit::NodeFeature);
        }
        if self.volumes.apply_to(pod) {
            self.volumes.check(pod, id, &self.hosts)?;
        }
        self.topology.check(&rules.pods, &host.node)
    }

    /// Whether one of the pod's device selectors fails on a node that passes the other filters. That ends the
    /// scheduler's attempt, however many other nodes would do.
    pub(crate) fn has_failing_selector(&self, pod: &Pod, rules: &Rules) -> bool {
        let Some(demand) = rules.devices.as_ref().filter(|it| self.devices.may_fail(it)) else {
            return false;
        };
        let fails = |id: HostId| {
            let host = self.host(id);
            host.is_open()
                && pod.shape.requests.fits_within(&host.free)
                && self.check_without_devices(pod, rules, id).is_ok()
                && self.devices.selector_error(demand, id, &self.hosts).is_some()
        };
        (0..self.host_count()).map(HostId).any(fails)
    }

    /// How many pods with this demand the host's devices can serve, up to `most`.
    pub(crate) fn room_in_devices(&mut self, demand: &Demand, id: HostId, most: usize) -> usize {
        let step = self.undo_log.len();
        let served = (0..most).take_while(|_| self.devices.place(demand, id, &self.hosts, step)).count();
        self.devices.roll_back(step);
        served
    }

    /// Why the pod does not fit the host, in a user's words. `None` if it fits.
    pub fn explain(&self, pod: &Pod, rules: &Rules, id: HostId) -> Option<String> {
        let misfit = self.check(pod, rules, id).err()?;
        let fault =
            self.volumes.apply_to(pod).then(|| self.volumes.check(pod, id, &self.hosts).err()).flatten();
        let feature = self.cluster.missing_feature(&pod.shape.features, &self.host(id).node);
        let device = || Some(self.devices.check(rules.devices.as_ref()?, id, &self.hosts).err()?.to_string());
        let lack = feature.map(|it| format!("a node does not declare the feature {it}")).or_else(device);
        Some(misfit.explain(self.host(id), &pod.shape, fault, lack))
    }

    /// Whether the pod's volumes will be usable on a new node, once the node's CSI drivers have started.
    pub(crate) fn can_use_volumes(&self, pod: &Pod, id: HostId) -> bool {
        !self.volumes.apply_to(pod) || self.volumes.can_use_volumes(pod, id, self.host(id))
    }

    /// How many pods with these rules may share a new node, with an id that is the same for all pods under that limit.
    pub(crate) fn most_per_host(&self, rules: &Rules) -> Option<(usize, u32)> {
        self.topology.most_per_host(&rules.pods)
    }

    /// The pod count of each domain, if pods with these rules spread themselves over zones or another key than the
    /// hostname.
    pub(crate) fn spread_counts(&self, rules: &Rules) -> Option<SpreadCounts> {
        self.topology.spread_counts(&rules.pods)
    }

    /// Puts a pod on a host without checking that it fits.
    pub fn place(&mut self, pod: &Arc<Pod>, id: HostId) {
        self.place_all(slice::from_ref(pod), id);
    }

    /// Puts interchangeable pods on a host without checking that they fit.
    pub(crate) fn place_all(&mut self, pods: &[Arc<Pod>], id: HostId) {
        let Some(first) = pods.first() else { return };
        self.introduce(first);
        if let Some(demand) = self.devices.demand(first) {
            pods.iter().for_each(|_| _ = self.devices.place(&demand, id, &self.hosts, self.undo_log.len()));
        }
        let host = &mut self.hosts.all[id.0];
        for pod in pods.iter().take_while(|_| !first.mounts.is_empty()) {
            self.volumes.place(pod, id, host);
        }
        host.add(pods);
        if host.is_open() {
            self.topology.count_pods(&host.node, pods.iter().map(|pod| &**pod), 1);
        }
        self.topology.note_placement(id);
        self.undo_log.push(Step::Placed(id, pods.len()));
    }

    /// Places interchangeable pods while they fit. Returns how many were placed, and why the next one was not.
    pub(crate) fn fill(&mut self, pods: &[Arc<Pod>], rules: &Rules, id: HostId) -> (usize, Option<Misfit>) {
        let mut placed = 0;
        while let Some(pod) = pods.get(placed) {
            if let Err(misfit) = self.check(pod, rules, id) {
                return (placed, Some(misfit));
            }
            // Pods that compete only for resources are placed in one batch.
            let is_plain = !rules.depend_on_other_pods()
                && pod.mounts.is_empty()
                && pod.shape.ports.is_empty()
                && rules.devices.is_none();
            let count = if is_plain {
                pod.shape.requests.times_within(&self.host(id).free_for(&pod.shape))
            } else {
                1
            };
            let batch = &pods[placed..][..count.min(pods.len() - placed)];
            self.place_all(batch, id);
            placed += batch.len();
        }
        (placed, None)
    }

    /// Adds a node that does not exist yet, with its own hostname and its DaemonSets' pods.
    pub fn open(&mut self, new: &NewNode) -> HostId {
        let id = HostId(self.host_count());
        let mut host = Host::planned(new.named(id), new.csi().clone(), new.devices().clone());
        host.defer_to_drivers(&self.cluster.devices);
        self.topology.count_host(&host, 1);
        self.hosts.all.push(host);
        self.undo_log.push(Step::Opened);
        new.daemons().iter().for_each(|pod| self.place(pod, id));
        id
    }

    /// Takes a host and its pods out of the cluster.
    pub fn close(&mut self, id: HostId) {
        self.change_presence(id, Presence::Closed);
    }

    /// Takes a host's pods out of the cluster, and leaves the host as the scheduler sees it until its Node is deleted:
    /// an empty domain, which limits how many pods with a spread rule the other domains may hold.
    pub(crate) fn drain(&mut self, id: HostId) {
        self.change_presence(id, Presence::Drained);
    }

    fn change_presence(&mut self, id: HostId, presence: Presence) {
        let before = self.host(id).presence;
        if before != presence {
            self.set_presence(id, presence);
            if before == Presence::Open {
                self.devices.vacate(id, &self.hosts, self.undo_log.len());
            }
            self.undo_log.push(Step::Changed(id, before));
        }
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint(self.undo_log.len())
    }

    pub fn roll_back(&mut self, checkpoint: Checkpoint) {
        self.devices.roll_back(checkpoint.0);
        while self.undo_log.len() > checkpoint.0 {
            match self.undo_log.pop() {
                Some(Step::Opened) => {
                    if let Some(host) = self.hosts.all.pop() {
                        self.topology.count_host(&host, -1);
                    }
                }
                Some(Step::Changed(id, before)) => self.set_presence(id, before),
                Some(Step::Placed(id, count)) => self.unplace(id, count),
                None => {}
            }
        }
    }

    fn unplace(&mut self, id: HostId, count: usize) {
        let host = &mut self.hosts.all[id.0];
        let pods = &host.placed()[host.placed().len() - count..];
        pods.iter().rev().for_each(|pod| self.volumes.unplace(pod));
        if host.is_open() {
            self.topology.count_pods(&host.node, pods.iter().map(|pod| &**pod), -1);
        }
        host.take_last(count);
    }

    fn set_presence(&mut self, id: HostId, presence: Presence) {
        let host = &mut self.hosts.all[id.0];
        self.topology.count_host(host, -1);
        host.presence = presence;
        self.topology.count_host(host, 1);
    }
}
