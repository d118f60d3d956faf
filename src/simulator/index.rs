use rustc_hash::FxHashMap;

use crate::model::{Labels, Selector};

/// Finds, among the owners of many selectors, the few that may match some labels.
pub struct SelectorIndex<T> {
    by_label: FxHashMap<(usize, usize), Vec<T>>,
    others: Vec<T>,
}

impl<T> Default for SelectorIndex<T> {
    fn default() -> Self {
        Self { by_label: FxHashMap::default(), others: Vec::new() }
    }
}

impl<T: Clone> SelectorIndex<T> {
    /// Labels are known by address, so the selector, or a copy of it, must outlive the index.
    pub fn insert(&mut self, selector: &Selector, owner: T) {
        let Some(labels) = selector.anchors() else { return self.others.push(owner) };
        let mut labels: Vec<_> = labels.collect();
        labels.sort_unstable();
        labels.dedup();
        labels.into_iter().for_each(|label| self.by_label.entry(label).or_default().push(owner.clone()));
    }

    /// Each comes once.
    pub fn candidates(&self, labels: &Labels) -> impl Iterator<Item = &T> {
        labels.addresses().filter_map(|label| self.by_label.get(&label)).flatten().chain(&self.others)
    }
}
