use std::{collections::BTreeMap, sync::Arc};

use rustc_hash::FxHashMap;

use super::{Interned, OwnerKind, Pod, Resource, Resources, Shape, Symbol};

/// The pod that each DaemonSet would start on a new node.
///
/// A webhook may make it larger than its template says. So it counts as at least the size that most of its running pods have.
#[derive(Debug, Default)]
pub(super) struct Daemons {
    /// By namespace and name.
    sets: BTreeMap<String, DaemonSet>,
    /// How many running pods have each size, by the UID of their DaemonSet.
    sizes: FxHashMap<Symbol, FxHashMap<Resources, i64>>,
}

#[derive(Debug, PartialEq)]
pub(super) struct DaemonSet {
    pub uid: Symbol,
    declared: Pod,
    expected: Arc<Pod>,
}

impl Daemons {
    pub fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.sets.values().map(|set| &set.expected)
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.sets.keys()
    }

    pub fn get(&self, key: &str) -> Option<&DaemonSet> {
        self.sets.get(key)
    }

    pub fn remove(&mut self, key: &str) -> Option<DaemonSet> {
        self.sets.remove(key)
    }

    pub fn insert(&mut self, key: &str, uid: Symbol, declared: Pod) {
        let expected = Arc::new(declared.clone());
        self.sets.insert(key.into(), DaemonSet { uid: uid.clone(), declared, expected });
        self.resize(&uid);
    }

    /// Counts a running pod in or out.
    pub fn count(&mut self, pod: &Pod, sign: i64) {
        let Some(owner) = pod.handling.owner.as_ref().filter(|it| it.kind == OwnerKind::DaemonSet) else {
            return;
        };
        let sizes = self.sizes.entry(owner.uid.clone()).or_default();
        *sizes.entry(pod.shape.requests.clone()).or_default() += sign;
        sizes.retain(|_, pods| *pods > 0);
        if sizes.is_empty() {
            self.sizes.remove(&owner.uid);
        } else {
            self.resize(&owner.uid);
        }
    }

    fn resize(&mut self, uid: &Symbol) {
        let Some(set) = self.sets.values_mut().find(|set| set.uid == *uid) else { return };
        let rank = |(size, pods): &(&Resources, &i64)| {
            (**pods, size.get(&Resource::Cpu), size.get(&Resource::Memory))
        };
        let Some((usual, _)) = self.sizes.get(uid).and_then(|sizes| sizes.iter().max_by_key(rank)) else {
            return;
        };
        let mut requests = set.declared.shape.requests.clone();
        requests.raise_to(usual);
        if requests != set.expected.shape.requests {
            let shape = Interned::new(Shape { requests, ..(*set.declared.shape).clone() });
            set.expected = Arc::new(Pod { shape, ..set.declared.clone() });
        }
    }
}
