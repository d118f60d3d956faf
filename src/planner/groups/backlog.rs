//! The pods that a group's open orders are for, and what may keep them off a new node although it is Ready.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use rustc_hash::FxHashMap;

use crate::{
    api::Time,
    model::{Cluster, Node, Order, Pod, Selector, Symbol},
};

/// How long after a node became usable its labels and CSI drivers are waited for.
const BRIEF_WAIT: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(super) struct Backlog<'a> {
    /// How many pods were waiting when the oldest open order was made, and still are.
    pub count: Option<usize>,
    /// One pod of each ordered shape that still needs a node.
    samples: Vec<&'a Arc<Pod>>,
    /// The CSI drivers that the ordered pods need.
    drivers: BTreeSet<Symbol>,
}

/// A new node cannot take its pods yet, but may by itself.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Delay {
    /// The node lacks a CSI driver.
    Driver,
    /// The node lacks a label, or has been given a taint since it registered.
    LabelOrTaint,
    /// The node lacks a device, or still has a taint that it was born with.
    Startup,
}

impl Delay {
    /// When the wait ends, for a node that has been usable and past any startup delay since `usable`, and
    /// must have started by `deadline`.
    pub(super) fn ends(self, usable: Time, deadline: Time) -> Time {
        match self {
            Self::Driver => usable + BRIEF_WAIT,
            Self::LabelOrTaint => deadline.min(usable + BRIEF_WAIT),
            Self::Startup => deadline,
        }
    }

    /// Whether the simulator must plan with the node that is expected, since the real one rejects the pods.
    pub(super) fn hides_node(self) -> bool {
        matches!(self, Self::LabelOrTaint | Self::Startup)
    }
}

impl<'a> Backlog<'a> {
    pub(super) fn of(orders: &[Order], cluster: &'a Cluster) -> Self {
        let Some(newest) = orders.iter().find_map(|order| order.newest_pod) else { return Self::default() };
        let layouts = orders.iter().flat_map(|order| &order.layouts);
        let shapes: BTreeSet<_> = layouts.flat_map(|layout| layout.pods.keys()).collect();
        let count = cluster.unbound_pods().filter(|pod| pod.created <= newest).count();
        let mut backlog = Self { count: Some(count), ..Self::default() };

        let leaving = cluster.nodes().filter(|(node, _)| node.is_leaving() || node.diagnosis.is_some());
        let displaced = leaving.flat_map(|(_, node_entry)| &node_entry.pods);
        let mut is_ordered = FxHashMap::default();
        for pod in cluster.unbound_pods().chain(displaced) {
            let is_ordered = *is_ordered.entry(&pod.shape).or_insert_with(|| {
                let is_ordered = shapes.contains(&pod.shape.id());
                backlog.samples.extend(is_ordered.then_some(pod));
                is_ordered
            });
            if is_ordered && !pod.mounts.is_empty() && pod.node().is_none() {
                // A provisioner that is not a CSI driver has a slash in its name, and no node lists it.
                let drivers = cluster.storage.disks(pod).map(|disk| disk.driver);
                backlog.drivers.extend(drivers.filter(|driver| !driver.contains('/')));
            }
        }
        backlog
    }

    /// Whether the node has no workload yet, although it would take one of the ordered pods that are pending.
    pub(super) fn has_yet_to_use(&self, node: &Node, cluster: &Cluster) -> bool {
        let fits = |pod: &Pod| pod.shape.accepts(node) && cluster.is_large_enough(&pod.shape, node);
        self.samples.iter().any(|pod| pod.node().is_none() && fits(pod))
            && !cluster.pods_on(&node.name).iter().any(|pod| pod.is_workload())
    }

    /// The longest delay that the node shows.
    pub(super) fn delay_of(&self, node: &Node, cluster: &Cluster) -> Option<Delay> {
        let listed = cluster.storage.drivers.get(node.name.as_str());
        let lacks_driver = self.drivers.iter().any(|it| listed.is_none_or(|all| !all.contains_key(it)));
        self.samples
            .iter()
            .filter_map(|pod| delay_for(pod, node, cluster))
            .chain(lacks_driver.then_some(Delay::Driver))
            .max()
    }
}

fn delay_for(pod: &Pod, node: &Node, cluster: &Cluster) -> Option<Delay> {
    let (shape, filter) = (&pod.shape, &pod.shape.nodes);
    // A label that has another value is not going to change, so nothing else is worth waiting for.
    let may_match = |selector: &Selector| {
        let mut values = selector.0.iter().map(|it| (&it.operator, node.labels.get(&it.key)));
        values.all(|(operator, value)| value.is_none() || operator.admits(value))
    };
    let may_match_a_term = filter.terms.is_empty() || filter.terms.iter().any(|term| may_match(&term.labels));
    if !may_match(&filter.selector) || !may_match_a_term {
        return None;
    }
    if cluster.lacks_devices(shape, node)
        || shape.repelling_taints(node).any(|taint| node.was_born_with(&taint.key))
    {
        Some(Delay::Startup)
    } else {
        (!shape.accepts(node)).then_some(Delay::LabelOrTaint)
    }
}
