use std::{collections::BTreeMap, sync::Arc};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Labels, Node, Owner, OwnerKind, Pod, Resources, Scheduling, Selector, Symbol};

/// The cluster as decisions see it, updated one object at a time.
#[derive(Debug, Default)]
pub struct Cluster {
    sites: BTreeMap<Symbol, Site>,
    pods: FxHashMap<Arc<str>, Arc<Pod>>,
    unbound: FxHashMap<Arc<str>, Arc<Pod>>,

    /// Each DaemonSet's UID and the pod that it would start, by namespace and name.
    daemon_sets: BTreeMap<String, (Symbol, Arc<Pod>)>,
    /// By namespace and name.
    pub budgets: BTreeMap<String, DisruptionBudget>,
    pub namespaces: BTreeMap<String, Labels>,
    /// The UIDs of the built-in controllers that exist.
    pub owners: BTreeMap<OwnerKind, FxHashSet<Symbol>>,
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

/// A node's name, and what is known under it. Watches are independent, so pods may come first.
#[derive(Debug, Default)]
pub struct Site {
    pub node: Option<Arc<Node>>,
    pub pods: Vec<Arc<Pod>>,
    pub requested: Resources,
    /// The lowest priority among the pods, if it is negative.
    pub lowest_priority: i32,
    /// Whether a pod holds a host port or has anti-affinity.
    pub has_exclusive_pod: bool,
}

impl Site {
    fn count(&mut self, pod: &Pod) {
        self.requested += &pod.shape.requests;
        self.lowest_priority = self.lowest_priority.min(pod.shape.priority);
        self.has_exclusive_pod |= !pod.shape.ports.is_empty() || !pod.shape.anti_affinity.is_empty();
    }

    fn add(&mut self, pod: Arc<Pod>) {
        self.count(&pod);
        self.pods.push(pod);
    }

    fn remove(&mut self, gone: &Arc<Pod>) {
        let mut pods = std::mem::take(&mut self.pods);
        pods.retain(|pod| !Arc::ptr_eq(pod, gone));
        *self = Self { node: self.node.take(), ..Self::default() };
        pods.iter().for_each(|pod| self.count(pod));
        self.pods = pods;
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct DisruptionBudget {
    pub namespace: Symbol,
    pub selector: Selector,
    /// Disruptions allowed now.
    pub allowed: u32,
}

impl DisruptionBudget {
    pub fn covers(&self, pod: &Pod) -> bool {
        self.namespace == pod.identity.namespace && self.selector.matches(&pod.identity.labels)
    }
}

impl Cluster {
    /// Every node with its pods, by name.
    pub fn nodes(&self) -> impl Iterator<Item = (&Arc<Node>, &Site)> {
        self.sites.values().filter_map(|site| Some((site.node.as_ref()?, site)))
    }

    pub fn node(&self, name: &str) -> Option<&Arc<Node>> {
        self.sites.get(name)?.node.as_ref()
    }

    pub fn pods_on(&self, node: &str) -> &[Arc<Pod>] {
        self.sites.get(node).map_or(&[], |site| &site.pods)
    }

    pub fn pod_uids(&self) -> impl Iterator<Item = &Arc<str>> {
        self.pods.keys()
    }

    /// The pods without a node, in no order.
    pub fn unbound_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.unbound.values()
    }

    /// Whether a built-in controller is gone. Of a custom one we cannot tell.
    pub fn lacks(&self, owner: &Owner) -> bool {
        owner.kind != OwnerKind::Custom
            && !self.owners.get(&owner.kind).is_some_and(|uids| uids.contains(&owner.uid))
    }

    pub fn daemon_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.daemon_sets.values().map(|(_, pod)| pod)
    }

    pub fn daemon_set_names(&self) -> impl Iterator<Item = &String> {
        self.daemon_sets.keys()
    }

    /// Stores a DaemonSet as its UID and its pod, or forgets it.
    pub fn set_daemon_set(&mut self, key: &str, daemon_set: Option<(Symbol, Pod)>) -> Change {
        let owners = self.owners.entry(OwnerKind::DaemonSet).or_default();
        let old = self.daemon_sets.remove(key).inspect(|(uid, _)| _ = owners.remove(uid));
        if let Some((uid, pod)) = daemon_set {
            owners.insert(uid.clone());
            self.daemon_sets.insert(key.into(), (uid, Arc::new(pod)));
        }
        (old.as_ref() != self.daemon_sets.get(key)).into()
    }

    pub fn set_node(&mut self, node: Node) -> Change {
        let site = self.sites.entry(node.name.clone()).or_default();

        let changed = site.node.as_deref() != Some(&node);
        if changed {
            site.node = Some(Arc::new(node));
        }
        changed.into()
    }

    pub fn remove_node(&mut self, name: &str) -> Change {
        let removed = self.sites.get_mut(name).and_then(|site| site.node.take());
        self.forget_if_vacant(name);
        removed.is_some().into()
    }

    pub fn set_pod(&mut self, pod: Pod) -> Change {
        if self.pods.get(&pod.uid).is_some_and(|old| **old == pod) {
            return Change::None;
        }
        self.remove_pod(&pod.uid);
        let pod = Arc::new(pod);
        self.pods.insert(pod.uid.clone(), pod.clone());
        if let Some(node) = pod.node() {
            self.sites.entry(node.clone()).or_default().add(pod);
            return Change::Routine;
        }
        let waits = pod.scheduling == Scheduling::Unschedulable && !pod.is_terminating();
        self.unbound.insert(pod.uid.clone(), pod);
        if waits { Change::Urgent } else { Change::Routine }
    }

    pub fn remove_pod(&mut self, uid: &str) -> Change {
        let Some(pod) = self.pods.remove(uid) else { return Change::None };
        self.unbound.remove(uid);
        if let Some(node) = pod.node() {
            if let Some(site) = self.sites.get_mut(node) {
                site.remove(&pod);
            }
            self.forget_if_vacant(node);
        }
        Change::Routine
    }

    fn forget_if_vacant(&mut self, name: &str) {
        if self.sites.get(name).is_some_and(|site| site.node.is_none() && site.pods.is_empty()) {
            self.sites.remove(name);
        }
    }
}
