use std::sync::Arc;

use super::Misfit;
use crate::model::{HostPort, Node, Pod, Resources, Shape, Site};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostId(pub usize);

/// A real or planned node, and the pods on it.
pub struct Host<'a> {
    pub node: Arc<Node>,
    pub free: Resources,
    pub(super) open: bool,
    site: Option<&'a Site>,
    expendable_below: i32,
    placed: Vec<Arc<Pod>>,
    ports: Vec<HostPort>,
}

impl<'a> Host<'a> {
    pub(super) fn real(node: Arc<Node>, site: &'a Site, expendable_below: i32) -> Self {
        let mut host = Self { site: Some(site), expendable_below, ..Self::planned(node) };
        host.free -= &site.requested;
        if site.lowest_priority < expendable_below || expendable_below > 0 {
            for pod in site.pods.iter().filter(|pod| pod.shape.priority < expendable_below) {
                host.free += &pod.shape.requests;
            }
        }
        host.ports = host.exclusive_pods().flat_map(|pod| pod.shape.ports.clone()).collect();
        host
    }

    pub(super) fn planned(node: Arc<Node>) -> Self {
        let free = node.allocatable.clone();
        Self {
            node,
            free,
            open: true,
            site: None,
            expendable_below: i32::MIN,
            placed: Vec::new(),
            ports: Vec::new(),
        }
    }

    pub fn is_real(&self) -> bool {
        self.site.is_some()
    }

    pub fn is_open(&self) -> bool {
        self.open
    }

    /// The pods that the simulation put here.
    pub fn placed(&self) -> &[Arc<Pod>] {
        &self.placed
    }

    /// Every pod that takes room here.
    pub fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        let bound = self.site.into_iter().flat_map(|site| &site.pods);
        bound.filter(|pod| pod.shape.priority >= self.expendable_below).chain(&self.placed)
    }

    /// The pods of a real node, if any has a host port or anti-affinity. Most nodes are skipped this way.
    pub(super) fn exclusive_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.site.filter(|site| site.has_exclusive_pod).into_iter().flat_map(|_| self.pods())
    }

    pub(super) fn add(&mut self, pod: Arc<Pod>) {
        self.free -= &pod.shape.requests;
        self.ports.extend_from_slice(&pod.shape.ports);
        self.placed.push(pod);
    }

    pub(super) fn take_last(&mut self) -> Option<Arc<Pod>> {
        let pod = self.placed.pop()?;
        self.free += &pod.shape.requests;
        self.ports.truncate(self.ports.len() - pod.shape.ports.len());
        Some(pod)
    }

    /// The filters that look at this host alone, cheapest first.
    pub(super) fn check(&self, shape: &Shape) -> Result<(), Misfit> {
        if !self.open {
            Err(Misfit::Gone)
        } else if !shape.requests.fits_within(&self.free) {
            Err(Misfit::Resources)
        } else if self.node.taints.iter().any(|taint| taint.repels(&shape.tolerations)) {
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
        shape.ports.iter().find(|wanted| self.ports.iter().any(|held| held.conflicts_with(wanted)))
    }
}
