//! The in-memory cluster: nodes, pods and the other objects that decisions read, with indexes over them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use rustc_hash::FxHashMap;

use super::{
    CapacityBuffer, Controller, Deployment, DisruptionBudget, Labels, Node, NodeStatus, Owner, OwnerKind,
    Pod, PodIndex, ProvisioningRequest, Quota, Readiness, Replicas, Scheduling, Shape, Storage, Symbol,
    daemons::{DaemonSet, Daemons},
    decode::{Admission, DaemonSetObject, PodTemplateObject},
    devices::Devices,
    node_entries::{NodeEntries, NodeEntry},
    pod_set::PodSet,
};
use crate::api::Time;

/// The cluster as decisions see it, updated one object at a time.
#[derive(Clone, Debug, Default)]
pub struct Cluster {
    node_entries: NodeEntries,
    bound: PodSet,
    unbound: PodSet,
    /// How many unbound pods are nominated for a node, by the scheduler or by us.
    nominated: usize,
    /// The bound pods. Each node key in this index is the address of the node's interned name.
    pod_index: PodIndex,
    /// The pods that use each claim.
    claim_users: FxHashMap<Symbol, Vec<Arc<Pod>>>,
    /// The pods with a closed readiness gate, by the `namespace/name` of the gate's binding, and then by pod UID.
    gated: BTreeMap<String, BTreeMap<Arc<str>, Arc<Pod>>>,
    replicas: Replicas,
    daemons: Daemons,
    /// The DaemonSets as received, so that their pods can be worked out again when admission settings change.
    daemon_templates: BTreeMap<String, DaemonSetObject>,
    admission: Admission,

    pub storage: Storage,
    pub devices: Devices,
    /// The status of each node, by node name.
    pub node_status: BTreeMap<String, NodeStatus>,
    /// The PodDisruptionBudgets, by `namespace/name`.
    pub budgets: BTreeMap<String, DisruptionBudget>,
    /// The ResourceQuotas, by `namespace/name`.
    pub quotas: BTreeMap<String, Quota>,
    /// The Deployments, by `namespace/name`.
    pub deployments: BTreeMap<String, Deployment>,
    pub requests: BTreeMap<String, Arc<ProvisioningRequest>>,
    pub pod_templates: BTreeMap<String, PodTemplateObject>,
    /// The CapacityBuffers, by `namespace/name`.
    pub buffers: BTreeMap<String, Arc<CapacityBuffer>>,
    /// The pod templates of the Deployments that are scaled to zero, by `namespace/name`. A buffer may name one.
    pub idle_templates: BTreeMap<String, PodTemplateObject>,
    /// For each PodGroup by `namespace/name`: how many of its pods must have room before any is bound.
    pub gang_sizes: BTreeMap<String, usize>,
    pub namespaces: BTreeMap<String, Labels>,
    /// Set in a preview that has taken pods away, where a controller's `replicas` no longer says how many it wants.
    pub ignores_missing_pods: bool,
    /// The built-in controllers that exist, by UID.
    pub owners: BTreeMap<OwnerKind, FxHashMap<Symbol, Controller>>,
    /// A message for each object that could not be decoded, by kind and then by the object's key.
    pub unreadable: BTreeMap<String, BTreeMap<String, String>>,
    /// The kinds of storage object that we may not read. Volumes are simulated only while this set is empty.
    pub unreadable_storage: BTreeSet<String>,
    /// The API server's minor version, if known: 34 for Kubernetes 1.34.
    pub minor_version: Option<u32>,
}

/// How soon a change needs a new plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    None,
    Routine,
    /// A pod may now be waiting for a node.
    Urgent,
}

impl From<bool> for Change {
    fn from(changed: bool) -> Self {
        if changed { Self::Routine } else { Self::None }
    }
}

impl Cluster {
    /// Every node with its pods, in name order.
    pub fn nodes(&self) -> impl Iterator<Item = (&Arc<Node>, &NodeEntry)> {
        self.node_entries
            .in_name_order()
            .filter_map(|node_entry| Some((node_entry.node.as_ref()?, node_entry)))
    }

    /// The number of node names, including those that pods are bound to but that have no Node in the model.
    pub(crate) fn node_count(&self) -> usize {
        self.node_entries.len()
    }

    pub fn node(&self, name: &str) -> Option<&Arc<Node>> {
        self.node_entries.get(name)?.node.as_ref()
    }

    pub fn pods_on(&self, node: &str) -> &[Arc<Pod>] {
        self.node_entries.get(node).map_or(&[], |node_entry| &node_entry.pods)
    }

    /// All pods, in no particular order.
    pub fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.bound.iter().chain(self.unbound.iter())
    }

    pub fn pod(&self, uid: &str) -> Option<&Arc<Pod>> {
        self.bound.get(uid).or_else(|| self.unbound.get(uid))
    }

    /// The `namespace/name` of each binding that a pod's readiness gate waits for, whether or not the binding exists.
    pub(crate) fn awaited_bindings(&self) -> impl Iterator<Item = &String> {
        self.gated.keys()
    }

    pub(crate) fn pods_awaiting(&self, binding: &str) -> impl Iterator<Item = &Arc<Pod>> {
        self.gated.get(binding).into_iter().flat_map(BTreeMap::values)
    }

    /// Since when the pod has been leaving its load balancers. A mark counts only during the drain that set it.
    pub fn mark_of(&self, pod: &Pod) -> Option<Time> {
        let mark = pod.serving.mark()?;
        (mark >= self.node(pod.node()?)?.leaving_since()?).then_some(mark)
    }

    pub(crate) fn pod_uids(&self) -> impl Iterator<Item = &Arc<str>> {
        self.pods().map(|pod| &pod.uid)
    }

    /// The pods without a node, in no particular order.
    pub fn unbound_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.unbound.iter()
    }

    /// Whether any pod shows a nomination. Usually none does, which saves a pass several walks of the waiting pods.
    pub(crate) fn has_nominations(&self) -> bool {
        self.nominated > 0
    }

    /// Whether the owner is a built-in controller that is gone. Custom controllers are not watched, so they are taken
    /// to exist.
    pub(crate) fn lacks(&self, owner: &Owner) -> bool {
        owner.kind != OwnerKind::Custom && self.controller(owner).is_none()
    }

    pub fn controller(&self, owner: &Owner) -> Option<&Controller> {
        self.owners.get(&owner.kind)?.get(&owner.uid)
    }

    /// The pod that will need room once `pod` is evicted. It differs from `pod` only for an outdated pod of a
    /// StatefulSet.
    pub fn successor(&self, pod: &Arc<Pod>) -> Arc<Pod> {
        let owner = pod.handling.owner.as_ref().filter(|owner| owner.kind == OwnerKind::StatefulSet);
        let revision = owner.and_then(|owner| self.controller(owner)?.revision.as_ref());
        revision.and_then(|revision| revision.successor(pod)).unwrap_or_else(|| pod.clone())
    }

    /// The disruption budgets that cover the pod, each with its key.
    pub(crate) fn budgets_of<'c, 'p>(
        &'c self,
        pod: &'p Pod,
    ) -> impl Iterator<Item = (&'c String, &'c DisruptionBudget)> + use<'c, 'p> {
        in_namespace(&self.budgets, &pod.identity.namespace).filter(|(_, budget)| budget.covers(pod))
    }

    pub fn has_budget(&self, pod: &Pod) -> bool {
        self.budgets_of(pod).next().is_some()
    }

    pub(crate) fn replicas(&self) -> &Replicas {
        &self.replicas
    }

    pub(crate) fn pod_index(&self) -> &PodIndex {
        &self.pod_index
    }

    pub(crate) fn users_of(&self, claim: &Symbol) -> &[Arc<Pod>] {
        self.claim_users.get(claim).map_or(&[], Vec::as_slice)
    }

    /// The node on which a volume is being made for the pod. The scheduler binds the pod there once that is done.
    pub(crate) fn provisioning_on(&self, pod: &Pod) -> Option<&Symbol> {
        let claims = pod.claims().filter_map(|key| self.storage.claims.get(key.as_str()));
        claims.filter(|claim| !claim.is_bound).find_map(|claim| claim.selected_node.as_ref())
    }

    /// Whether the scheduler has found no node for the pod, or has nominated one that is gone.
    pub(crate) fn is_unschedulable(&self, pod: &Pod) -> bool {
        match &pod.scheduling {
            Scheduling::Nominated(node) => {
                self.node(node).is_none_or(|node| node.deleting || node.readiness == Readiness::Silent)
            }
            scheduling => *scheduling == Scheduling::Unschedulable,
        }
    }

    /// Whether we have nominated the pod for a node that is open to it, and the scheduler has yet to try it there.
    /// A failed try clears the nomination.
    pub(crate) fn awaits_its_try(&self, pod: &Pod) -> bool {
        let node = pod.handling.nomination.as_ref().and_then(|name| self.node(name));
        node.is_some_and(|node| self.admits(&pod.shape, node))
    }

    /// Whether the node, as it is now, would take a pod of this shape if it were empty.
    pub(crate) fn admits(&self, shape: &Shape, node: &Node) -> bool {
        shape.nodes.matches(node)
            && self.is_large_enough(shape, node)
            && !node.taints.iter().any(|taint| taint.repels(&shape.tolerations))
    }

    /// Whether the empty node has the shape's resources. Any pool in its reach is taken to have the shape's devices.
    pub(crate) fn is_large_enough(&self, shape: &Shape, node: &Node) -> bool {
        let has = |(resource, wanted)| match node.allocatable.get(&resource) {
            0 => self.devices.serves(&resource),
            listed => wanted <= listed,
        };
        shape.requests.iter().all(has) && !self.lacks_devices(shape, node)
    }

    /// Whether the shape needs a device, and neither a device plugin nor a DRA driver offers one on the node so far.
    pub(crate) fn lacks_devices(&self, shape: &Shape, node: &Node) -> bool {
        let mut unlisted = shape.requests.devices().filter(|it| node.allocatable.get(it) == 0).peekable();
        let needs_pool =
            unlisted.peek().is_some() || (!shape.claims.is_empty() && self.devices.are_simulated());
        unlisted.any(|it| !self.devices.serves(&it)) || (needs_pool && !self.devices.reach(node))
    }

    /// A requirement of the pod that the simulator cannot check, if it has one.
    pub(crate) fn unsimulated(&self, pod: &Pod) -> Option<&'static str> {
        let has_unreadable_volumes = !pod.mounts.is_empty() && !self.unreadable_storage.is_empty();
        let has_unreadable_claims = !pod.shape.claims.is_empty() && !self.devices.are_simulated();
        (has_unreadable_claims.then_some("resource claims"))
            .or(has_unreadable_volumes.then_some("volumes that Tidegate may not read"))
    }

    pub fn daemon_sets(&self) -> impl Iterator<Item = &DaemonSet> {
        self.daemons.all()
    }

    pub(crate) fn daemon_set_names(&self) -> impl Iterator<Item = &String> {
        self.daemons.names()
    }

    pub(crate) fn daemon_set_uid(&self, key: &str) -> Option<&Symbol> {
        self.daemons.get(key).map(|set| &set.uid)
    }

    /// Stores a DaemonSet, with the changes that admission would make to its pod. `None` removes the DaemonSet.
    pub(crate) fn admit_daemon_set(&mut self, key: &str, object: Option<DaemonSetObject>) -> Change {
        let new = object.as_ref().and_then(|object| {
            let uid = object.metadata.uid.as_deref().unwrap_or(key);
            Some((uid.into(), object.clone().admitted(&self.admission)?, object.coverage()))
        });
        self.daemon_templates.remove(key);
        self.daemon_templates.extend(object.filter(|_| new.is_some()).map(|object| (key.to_owned(), object)));
        let (old, new) = (self.daemons.set(key, new), self.daemons.get(key));
        let owners = self.owners.entry(OwnerKind::DaemonSet).or_default();
        old.iter().for_each(|old| _ = owners.remove(&old.uid));
        owners.extend(new.map(|new| (new.uid.clone(), Controller::default())));
        (old.as_ref() != new).into()
    }

    pub(crate) fn admission(&self) -> &Admission {
        &self.admission
    }

    pub(crate) fn edit_admission(&mut self, edit: impl FnOnce(&mut Admission) -> Change) -> Change {
        if edit(&mut self.admission) == Change::None {
            return Change::None;
        }
        let templates = std::mem::take(&mut self.daemon_templates).into_iter();
        templates.map(|(key, object)| self.admit_daemon_set(&key, Some(object))).max().unwrap_or(Change::None)
    }

    pub fn set_node(&mut self, mut node: Node) -> Change {
        let node_entry = self.node_entries.get_or_insert(&node.name);
        if let Some(known) = node_entry.node.as_ref().filter(|known| known.uid == node.uid) {
            node.first_taints.clone_from(&known.first_taints);
        }
        let changed = node_entry.node.as_deref() != Some(&node);
        let known_notice = node_entry.node.as_ref().and_then(|known| known.interruption.as_ref());
        let is_interrupted = node.interruption.is_some() && node.interruption.as_ref() != known_notice;
        if changed {
            node_entry.node = Some(Arc::new(node));
        }
        if is_interrupted { Change::Urgent } else { changed.into() }
    }

    pub fn remove_node(&mut self, name: &str) -> Change {
        let removed = self.node_entries.get_mut(name).and_then(|node_entry| node_entry.node.take());
        self.node_entries.drop_if_empty(name);
        removed.is_some().into()
    }

    pub fn set_pod(&mut self, pod: Pod) -> Change {
        let old = self.pod(&pod.uid);
        if old.is_some_and(|old| **old == pod) {
            return Change::None;
        }
        let was_nominated = old.is_some_and(|old| old.handling.nomination.is_some());
        if old.is_some() {
            self.remove_pod(&pod.uid);
        }
        let pod = Arc::new(pod);
        self.replicas.count(&pod, 1);
        for claim in pod.claims() {
            self.claim_users.entry(claim.clone()).or_default().push(pod.clone());
        }
        for binding in awaited_by(&pod) {
            self.gated.entry(binding).or_default().insert(pod.uid.clone(), pod.clone());
        }
        if let Some(node) = pod.node() {
            self.pod_index.add(&pod, node.address());
            self.replicas.add(&pod);
            self.daemons.count(&pod, 1);
            self.node_entries.get_or_insert(node).add(pod.clone());
            self.bound.insert_new(pod);
            return Change::Routine;
        }
        let is_new_to_plan = !pod.is_terminating() && pod.handling.nomination.is_none() && !was_nominated;
        let waits = pod.scheduling == Scheduling::Unschedulable && is_new_to_plan;
        self.nominated += usize::from(is_nominated(&pod));
        self.unbound.insert_new(pod);
        if waits { Change::Urgent } else { Change::Routine }
    }

    pub fn remove_pod(&mut self, uid: &str) -> Change {
        let removed = self.bound.remove(uid).or_else(|| self.unbound.remove(uid));
        removed.inspect(|pod| self.unindex(pod)).is_some().into()
    }

    fn unindex(&mut self, pod: &Arc<Pod>) {
        self.nominated -= usize::from(is_nominated(pod));
        self.replicas.count(pod, -1);
        for claim in pod.claims() {
            let users = self.claim_users.entry(claim.clone()).or_default();
            users.retain(|user| !Arc::ptr_eq(user, pod));
            if users.is_empty() {
                self.claim_users.remove(claim);
            }
        }
        for binding in awaited_by(pod) {
            let pods = self.gated.entry(binding.clone()).or_default();
            pods.remove(&pod.uid);
            if pods.is_empty() {
                self.gated.remove(&binding);
            }
        }
        if let Some(node) = pod.node() {
            self.pod_index.remove(pod, node.address());
            self.replicas.remove(pod);
            self.daemons.count(pod, -1);
            if let Some(node_entry) = self.node_entries.get_mut(node) {
                node_entry.remove(pod);
            }
            self.node_entries.drop_if_empty(node);
        }
    }
}

/// The entries of one namespace, in a map by `namespace/name`.
pub(crate) fn in_namespace<'m, V>(
    map: &'m BTreeMap<String, V>,
    namespace: &str,
) -> impl Iterator<Item = (&'m String, &'m V)> + use<'m, V> {
    let prefix = format!("{namespace}/");
    map.range(prefix.clone()..).take_while(move |(key, _)| key.starts_with(&prefix))
}

fn is_nominated(pod: &Pod) -> bool {
    pod.node().is_none()
        && (matches!(pod.scheduling, Scheduling::Nominated(_)) || pod.handling.nomination.is_some())
}

fn awaited_by(pod: &Pod) -> impl Iterator<Item = String> {
    let closed = pod.serving.closed_gates().filter(|_| !pod.is_terminating());
    closed.map(|gate| format!("{}/{}", pod.identity.namespace, gate.binding()))
}
