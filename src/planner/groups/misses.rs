//! Checks whether the pods that an order was for were bound to its nodes. A miss is an order whose nodes got none of a
//! shape's pods.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use rustc_hash::FxHashMap;

use super::{
    FAILURE_MEMORY, config::GroupConfig, inventory::Inventory, learning::learn_from_miss, slices,
    update::GroupUpdate, zones::Zones,
};
use crate::{
    api,
    api::{LaunchRetry, Time},
    model::{Backoff, Cluster, Node, Order, Pod, ShapeId},
    planner::Notice,
};

// A node that other pods fill after a miss is not removed as empty, so the pauses must grow until scale-down can keep
// up.
const LONGEST_PAUSE: api::Duration = api::Duration::minutes(60);
/// The pause for a pod that probably could not have run on the node even when the node was empty.
const UNSUITED: LaunchRetry =
    LaunchRetry { initial_delay: api::Duration::minutes(15), max_delay: LONGEST_PAUSE };
/// The pause for a pod whose new node was twice filled by other pods, or launched in the wrong zone.
const OVERTAKEN: LaunchRetry =
    LaunchRetry { initial_delay: api::Duration::minutes(2), max_delay: LONGEST_PAUSE };
/// How long a shape's first miss is remembered.
const FIRST_MISS_MEMORY: Duration = Duration::from_secs(3600);
/// Keeps a ledger far below a ConfigMap's 1 MiB.
const MAX_SHAPES: usize = 500;

fn workloads<'c>(node: &Node, cluster: &'c Cluster) -> impl Iterator<Item = &'c Arc<Pod>> + use<'c> {
    cluster.pods_on(&node.name).iter().filter(|pod| pod.is_workload())
}

/// The step of a group's survey that maintains its backoffs for pod shapes.
pub(super) struct Misses<'s> {
    pub config: &'s GroupConfig<'s>,
    pub zones: Option<&'s Zones>,
    pub update: &'s mut GroupUpdate,
    pub cluster: &'s Cluster,
    pub now: Time,
}

impl Misses<'_> {
    /// Backs off each shape of the order that still has pending pods, and that has no pod on the order's `nodes`.
    pub(crate) fn judge_order(&mut self, order: &Order, nodes: &[&Arc<Node>]) {
        let cluster = self.cluster;
        // A pod whose volume is being made on one of the nodes is as good as bound.
        let is_provisioning = |pod: &&Arc<Pod>| {
            cluster.provisioning_on(pod).is_some_and(|name| nodes.iter().any(|node| node.name == *name))
        };
        let on_nodes = nodes.iter().flat_map(|node| workloads(node, cluster));
        let bound = oldest_by_shape(on_nodes.chain(cluster.unbound_pods().filter(is_provisioning)));
        let is_waiting = |pod: &&Arc<Pod>| cluster.is_unschedulable(pod) && !cluster.awaits_its_try(pod);
        let waiting = oldest_by_shape(cluster.unbound_pods().filter(is_waiting));
        let shapes: BTreeSet<_> = order.layouts.iter().flat_map(|layout| layout.pods.keys()).collect();
        for shape in shapes {
            if bound.contains_key(shape) {
                self.update.ledger.shape_backoffs.remove(shape);
                self.update.ledger.first_misses.remove(shape);
            } else if let Some(pod) = waiting.get(shape) {
                self.note_miss(pod, order, nodes);
            }
        }
    }

    fn note_miss(&mut self, pod: &Pod, order: &Order, nodes: &[&Arc<Node>]) {
        let (cluster, now) = (self.cluster, self.now);
        let (shape, is_empty) = (pod.shape.id(), |node: &Node| workloads(node, cluster).next().is_none());
        let (empty, taken) =
            (nodes.iter().find(|node| is_empty(node)), nodes.iter().find(|node| !is_empty(node)));
        let zone_matters = self.zones.is_some_and(|zones| zones.may_matter_to(pod));
        // A taint that was added to the node, as by a script, is no sign that the next node will have it.
        let is_born_tainted =
            |node: &Node| pod.shape.repelling_taints(node).any(|it| node.was_born_with(&it.key));
        let is_unsuited = |node: &Node| {
            cluster.unsimulated(pod).is_some()
                || is_born_tainted(node)
                || (!pod.shape.nodes.matches(node) && !zone_matters)
        };
        let has_missed = self.update.ledger.shape_backoffs.contains_key(&shape);
        let (node, retry) = match (empty, taken) {
            (_, Some(node)) if is_unsuited(node) => (node, UNSUITED),
            // A pod that was created after the order may not have had its turn with the scheduler.
            _ if Some(pod.created) > order.newest_pod => return,
            (Some(node), _) if is_born_tainted(node) => (node, UNSUITED),
            (Some(node), _) if !zone_matters => (node, self.config.template.spec.launch_retry),
            (Some(node), _) | (None, Some(node)) => {
                // Orders that were open at the same time miss for the same cause, so they count as one miss.
                let first = *self.update.ledger.first_misses.entry(shape.clone()).or_insert(now);
                let is_second = pod.created <= first && first <= order.at;
                if !is_second && !has_missed {
                    return;
                }
                (node, OVERTAKEN)
            }
            (None, None) => return,
        };
        let is_repeat = self.update.ledger.shape_backoffs.get(&shape).is_some_and(|it| it.at <= order.at);
        let definition = &mut self.update.ledger.definition;
        learn_from_miss(pod, node, is_repeat, self.config, definition);
        if is_repeat && definition.made(node.created) && cluster.devices.are_needed_by(&pod.shape) {
            slices::learn_absence(node, self.config, &cluster.devices, definition);
        }
        let message =
            format!("node {} was added for pods like {pod}, and the scheduler put none there", node.name);
        let backoff =
            Backoff::after(self.update.ledger.shape_backoffs.get(&shape), message.clone(), &retry, now);
        self.update.ledger.shape_backoffs.insert(shape, backoff);
        self.update.notices.push(Notice { reason: "ScaleUpUnused", message });
    }

    /// Forgets old misses, and ends a shape's backoff once one of its waiting pods has started on a node of the group.
    pub(crate) fn forget_old(&mut self, machines: &Inventory<'_>) {
        let (cluster, now) = (self.cluster, self.now);
        let active = self.update.ledger.shape_backoffs.values().filter(|backoff| backoff.is_active(now));
        if let Some(since) = active.map(|backoff| backoff.at).min() {
            let started = machines
                .nodes()
                .flat_map(|(node, _)| workloads(node, cluster))
                .filter(|pod| pod.started > Some(since));
            for (shape, pod) in oldest_by_shape(started) {
                let waited = |backoff: &Backoff| pod.created < backoff.at && pod.started > Some(backoff.at);
                if self.update.ledger.shape_backoffs.get(&shape).is_some_and(waited) {
                    self.update.ledger.shape_backoffs.remove(&shape);
                }
            }
        }
        keep_latest(&mut self.update.ledger.shape_backoffs, |backoff| backoff.until + FAILURE_MEMORY, now);
        keep_latest(&mut self.update.ledger.first_misses, |at| *at + FIRST_MISS_MEMORY, now);
    }
}

/// Drops the expired entries. If more than [`MAX_SHAPES`] remain, also drops those that would expire first.
fn keep_latest<V>(entries: &mut BTreeMap<ShapeId, V>, expiry: impl Fn(&V) -> Time, now: Time) {
    entries.retain(|_, entry| now < expiry(entry));
    if let Some(excess @ 1..) = entries.len().checked_sub(MAX_SHAPES) {
        let mut by_expiry: Vec<_> =
            entries.iter().map(|(shape, entry)| (expiry(entry), shape.clone())).collect();
        by_expiry.sort_unstable();
        by_expiry[..excess].iter().for_each(|(_, shape)| _ = entries.remove(shape));
    }
}

fn oldest_by_shape<'p>(pods: impl Iterator<Item = &'p Arc<Pod>>) -> BTreeMap<ShapeId, &'p Arc<Pod>> {
    let mut by_shape = FxHashMap::<_, &Arc<Pod>>::default();
    for pod in pods {
        let oldest = by_shape.entry(&pod.shape).or_insert(pod);
        if (pod.created, &pod.name, &pod.uid) < (oldest.created, &oldest.name, &oldest.uid) {
            *oldest = pod;
        }
    }
    by_shape.into_iter().map(|(shape, pod)| (shape.id(), pod)).collect()
}
