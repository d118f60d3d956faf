//! What the pods without a node mean for removals.

use std::{cell::OnceCell, sync::Arc};

use rustc_hash::FxHashMap;

use super::blocker::Blocker;
use crate::{
    api::names,
    model::{Cluster, Node, Operator, Pod, Scheduling, Selector, Symbol},
    planner::{
        Inputs,
        scale_up::{SCHEDULER_PATIENCE, WaitingPods},
    },
};

/// Finds the unbound pods when they are first asked for. Only a pass that has a node to remove needs them.
#[derive(Default)]
pub(crate) struct LazyUnboundPods(OnceCell<UnboundPods>);

impl LazyUnboundPods {
    pub(super) fn get(&self, inputs: &Inputs<'_>, waiting: &WaitingPods) -> &UnboundPods {
        self.0.get_or_init(|| UnboundPods::of(inputs, waiting))
    }
}

#[derive(Default)]
pub(super) struct UnboundPods {
    /// For each node that has one, a pod that is on its way there.
    inbound: FxHashMap<Symbol, Arc<Pod>>,
    /// By owner UID: a pod that no scheduler has tried, or that stays pending although it has room.
    stuck: FxHashMap<Symbol, Arc<Pod>>,
}

/// Keeps the pod with the lowest UID, so that the reason that a node reports does not change between passes.
fn keep_first(pods: &mut FxHashMap<Symbol, Arc<Pod>>, key: &Symbol, pod: &Arc<Pod>) {
    if pods.get(key).is_none_or(|known| pod.uid < known.uid) {
        pods.insert(key.clone(), pod.clone());
    }
}

impl UnboundPods {
    fn of(inputs: &Inputs<'_>, waiting: &WaitingPods) -> Self {
        let (mut all, cutoff) = (Self::default(), inputs.expendable_below());
        let has_waited = |pod: &Pod| inputs.now >= pod.created + SCHEDULER_PATIENCE;
        let nodes = Nodes { cluster: inputs.cluster, by_hostname: OnceCell::new() };
        for pod in
            inputs.cluster.unbound_pods().filter(|pod| pod.is_workload() && pod.shape.priority >= cutoff)
        {
            if let Some(node) = nodes.destination_of(pod) {
                keep_first(&mut all.inbound, &node.name, pod);
            } else if pod.scheduling == Scheduling::Queued && has_waited(pod) {
                all.note_stuck(pod);
            }
        }
        waiting.ignored_pods().filter(|pod| has_waited(pod)).for_each(|pod| all.note_stuck(pod));
        all
    }

    fn note_stuck(&mut self, pod: &Arc<Pod>) {
        pod.handling.owner.iter().for_each(|owner| keep_first(&mut self.stuck, &owner.uid, pod));
    }

    pub(crate) fn on_its_way_to(&self, node: &Node) -> Option<&Arc<Pod>> {
        self.inbound.get(&node.name)
    }

    pub(crate) fn blocker(&self, pod: &Pod) -> Option<Blocker> {
        let owner = pod.handling.owner.as_ref().filter(|_| !self.stuck.is_empty() && pod.is_workload())?;
        self.stuck.get(&owner.uid).cloned().map(Blocker::SiblingStaysPending)
    }
}

struct Nodes<'a> {
    cluster: &'a Cluster,
    /// The nodes by hostname label, which may differ from the name. The index is built on first use, because few passes
    /// need it.
    by_hostname: OnceCell<FxHashMap<&'a Symbol, &'a Arc<Node>>>,
}

impl<'a> Nodes<'a> {
    /// The node that the scheduler has chosen for the pod, or the only node that the pod and its volumes allow.
    fn destination_of(&self, pod: &Pod) -> Option<&'a Arc<Node>> {
        let (storage, filter) = (&self.cluster.storage, &pod.shape.nodes);
        let claims = || pod.claims().filter_map(|key| storage.claims.get(key.as_str()));
        // While a volume is being provisioned for a pod, the pod is as good as bound, and a later taint does not stop
        // it.
        let chosen = match &pod.scheduling {
            Scheduling::Nominated(node) => Some(node),
            _ => self.cluster.provisioning_on(pod),
        };
        if let Some(name) = chosen {
            return self.cluster.node(name);
        }
        let by_affinity = || {
            let term = only(&filter.terms)?;
            self.named_by(&term.labels)
                .or_else(|| self.cluster.node(term.name.iter().find_map(Operator::only_value)?))
        };
        let by_volume =
            || claims().find_map(|claim| self.named_by(only(&storage.volume_of(claim)?.reach.terms)?));
        let node = self.named_by(&filter.selector).or_else(by_affinity).or_else(by_volume)?;
        (pod.shape.accepts(node) && self.cluster.is_large_enough(&pod.shape, node)).then_some(node)
    }

    /// The single node that a selector names, by hostname or by one of the labels in which storage drivers repeat a
    /// node's name.
    fn named_by(&self, selector: &Selector) -> Option<&'a Arc<Node>> {
        selector.0.iter().find_map(|requirement| {
            let value = requirement.operator.only_value()?;
            let node = match requirement.key.as_str() {
                names::HOSTNAME => self.by_hostname().get(value).copied(),
                _ => self.cluster.node(value),
            };
            node.filter(|node| node.labels.get(&requirement.key) == Some(value))
        })
    }

    fn by_hostname(&self) -> &FxHashMap<&'a Symbol, &'a Arc<Node>> {
        self.by_hostname.get_or_init(|| {
            self.cluster
                .nodes()
                .filter_map(|(node, _)| Some((node.labels.named(names::HOSTNAME)?, node)))
                .collect()
        })
    }
}

fn only<T>(items: &[T]) -> Option<&T> {
    items.first().filter(|_| items.len() == 1)
}
