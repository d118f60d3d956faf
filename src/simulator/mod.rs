//! Would this pod fit there? The scheduler's filters, over an overlay on the model that can be undone.

mod daemons;
mod host;
mod misfit;
mod topology;

use std::sync::Arc;

pub use daemons::NewNode;
pub use host::{Host, HostId};
pub use misfit::Misfit;
pub use topology::Rules;
use topology::Topology;

use crate::model::{Cluster, Node, Pod};

/// The cluster's nodes and pods, with whatever has been tried on top of them.
pub struct Simulation<'a> {
    hosts: Vec<Host<'a>>,
    topology: Topology<'a>,
    undo_log: Vec<Step>,
}

/// A state to go back to.
#[derive(Clone, Copy)]
pub struct Checkpoint(usize);

enum Step {
    Opened,
    Closed(HostId),
    Placed(HostId),
}

impl<'a> Simulation<'a> {
    /// One host per node, in name order. Pods of a priority below `expendable_below` for their node take no room.
    pub fn new(cluster: &'a Cluster, expendable_below: impl Fn(&Node) -> i32) -> Self {
        let hosts: Vec<_> = cluster
            .nodes()
            .map(|(node, site)| Host::real(node.clone(), site, expendable_below(node)))
            .collect();
        Self { topology: Topology::new(cluster, &hosts), hosts, undo_log: Vec::new() }
    }

    pub fn host(&self, id: HostId) -> &Host<'a> {
        &self.hosts[id.0]
    }

    pub fn host_count(&self) -> usize {
        self.hosts.len()
    }

    /// The host of a real node.
    pub fn find(&self, name: &str) -> Option<HostId> {
        let real = &self.hosts[..self.hosts.partition_point(Host::is_real)];
        real.binary_search_by(|host| host.node.name.as_str().cmp(name)).ok().map(HostId)
    }

    /// The rules between this pod and others. They stay true as hosts and pods come and go,
    /// except that a pod placed later may bring anti-affinity of a new kind: see [`Self::introduce`].
    pub fn rules(&mut self, pod: &Pod) -> Rules {
        self.topology.rules(pod, &self.hosts)
    }

    /// Announces a pod that may be placed, so that rules taken from now on account for it.
    pub fn introduce(&mut self, pod: &Pod) {
        self.topology.introduce(pod, &self.hosts);
    }

    /// Whether the scheduler would let the pod onto the host, and if not, the first reason.
    pub fn check(&self, pod: &Pod, rules: &Rules, id: HostId) -> Result<(), Misfit> {
        let host = self.host(id);
        host.check(&pod.shape)?;
        self.topology.check(rules, &host.node)
    }

    /// Puts a pod on a host without asking.
    pub fn place(&mut self, pod: &Arc<Pod>, id: HostId) {
        self.introduce(pod);
        let host = &mut self.hosts[id.0];
        host.add(pod.clone());
        if host.is_open() {
            self.topology.count_pod(&host.node, pod, 1);
        }
        self.undo_log.push(Step::Placed(id));
    }

    /// Adds a node that does not exist yet, with its own hostname and its DaemonSets' pods.
    pub fn open(&mut self, new: &NewNode) -> HostId {
        let id = HostId(self.hosts.len());
        let host = Host::planned(new.named(id));
        self.topology.count_host(&host, 1);
        self.hosts.push(host);
        self.undo_log.push(Step::Opened);
        new.daemons().iter().for_each(|pod| self.place(pod, id));
        id
    }

    /// Takes a host and its pods out of the cluster.
    pub fn close(&mut self, id: HostId) {
        if self.host(id).is_open() {
            self.set_open(id, false);
            self.undo_log.push(Step::Closed(id));
        }
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint(self.undo_log.len())
    }

    pub fn roll_back(&mut self, checkpoint: Checkpoint) {
        while self.undo_log.len() > checkpoint.0 {
            match self.undo_log.pop() {
                Some(Step::Opened) => {
                    if let Some(host) = self.hosts.pop() {
                        self.topology.count_host(&host, -1);
                    }
                }
                Some(Step::Closed(id)) => self.set_open(id, true),
                Some(Step::Placed(id)) => {
                    let host = &mut self.hosts[id.0];
                    if let Some(pod) = host.take_last().filter(|_| host.is_open()) {
                        self.topology.count_pod(&host.node, &pod, -1);
                    }
                }
                None => {}
            }
        }
    }

    fn set_open(&mut self, id: HostId, open: bool) {
        let host = &mut self.hosts[id.0];
        host.open = open;
        self.topology.count_host(host, if open { 1 } else { -1 });
    }
}
