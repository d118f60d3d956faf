//! Each node with the pods that are bound to it.

use std::{collections::BTreeMap, sync::Arc};

use rustc_hash::FxHashMap;

use super::{Node, Pod, Resources, Symbol};

/// A node and the pods that are bound to it. Watches are independent, so the pods may arrive before the node.
#[derive(Clone, Debug, Default)]
pub struct NodeEntry {
    pub node: Option<Arc<Node>>,
    pub pods: Vec<Arc<Pod>>,
    pub requested: Resources,
    /// The lowest priority among the pods, or 0 if none is negative.
    pub lowest_priority: i32,
    /// Whether a pod holds a host port or has anti-affinity.
    pub has_exclusive_pod: bool,
    pub has_terminating_pod: bool,
}

impl NodeEntry {
    fn count(&mut self, pod: &Pod) {
        self.requested += &pod.shape.requests;
        self.lowest_priority = self.lowest_priority.min(pod.shape.priority);
        self.has_terminating_pod |= pod.is_terminating();
        self.has_exclusive_pod |= !pod.shape.ports.is_empty() || !pod.shape.anti_affinity.is_empty();
    }

    pub(super) fn add(&mut self, pod: Arc<Pod>) {
        self.count(&pod);
        self.pods.push(pod);
    }

    pub(super) fn remove(&mut self, gone: &Arc<Pod>) {
        let mut pods = std::mem::take(&mut self.pods);
        pods.retain(|pod| !Arc::ptr_eq(pod, gone));
        *self = Self { node: self.node.take(), ..Self::default() };
        pods.iter().for_each(|pod| self.count(pod));
        self.pods = pods;
    }
}

/// The entries by node name. They are found by hash, and walked in name order.
#[derive(Clone, Debug, Default)]
pub(super) struct NodeEntries {
    entries: Vec<NodeEntry>,
    /// Each name's index in `entries`.
    by_name: FxHashMap<Symbol, usize>,
    in_order: BTreeMap<Symbol, usize>,
    /// The indexes of the entries that are empty and have no name, to be used again.
    unused: Vec<usize>,
}

impl NodeEntries {
    pub(super) fn len(&self) -> usize {
        self.by_name.len()
    }

    pub(super) fn in_name_order(&self) -> impl Iterator<Item = &NodeEntry> {
        self.in_order.values().map(|index| &self.entries[*index])
    }

    pub(super) fn get(&self, name: &str) -> Option<&NodeEntry> {
        Some(&self.entries[*self.by_name.get(name)?])
    }

    pub(super) fn get_mut(&mut self, name: &str) -> Option<&mut NodeEntry> {
        Some(&mut self.entries[*self.by_name.get(name)?])
    }

    pub(super) fn get_or_insert(&mut self, name: &Symbol) -> &mut NodeEntry {
        let index = self.by_name.get(name).copied().unwrap_or_else(|| {
            let index = self.unused.pop().unwrap_or(self.entries.len());
            self.entries.resize_with(self.entries.len().max(index + 1), NodeEntry::default);
            self.by_name.insert(name.clone(), index);
            self.in_order.insert(name.clone(), index);
            index
        });
        &mut self.entries[index]
    }

    /// Removes the entry if it has neither a node nor pods.
    pub(super) fn drop_if_empty(&mut self, name: &str) {
        if self.get(name).is_some_and(|entry| entry.node.is_none() && entry.pods.is_empty())
            && let Some(index) = self.by_name.remove(name)
        {
            self.in_order.remove(name);
            self.entries[index] = NodeEntry::default();
            self.unused.push(index);
        }
    }
}
