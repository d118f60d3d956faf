//! A small cache in front of the interner.
//!
//! The pods of one workload arrive together, and repeat each other's labels and needs. The interner takes locks, and
//! must be given a whole value before it can say that it has one already.

use std::{
    cell::RefCell,
    hash::{BuildHasher, Hash},
};

use rustc_hash::FxBuildHasher;

use super::Interned;

const SLOTS: usize = 128;

/// The values that one thread has interned lately. Each stays alive until another takes its slot.
pub(super) struct Recent<T: Eq + Hash + Send + Sync + 'static>(RefCell<[Option<Interned<T>>; SLOTS]>);

impl<T: Eq + Hash + Send + Sync> Recent<T> {
    pub(super) const fn new() -> Self {
        Self(RefCell::new([const { None }; SLOTS]))
    }

    /// `key` chooses the slot. It need only tell most values apart, so it can be a part that is cheap to hash.
    pub(super) fn intern(&self, key: impl Hash, value: T) -> Interned<T> {
        let slot = slot_of(key);
        self.find(slot, |known| *known == value).unwrap_or_else(|| self.store(slot, value))
    }

    /// Like [`intern`](Self::intern), but builds the value only if the cache lacks it.
    pub(super) fn intern_with(
        &self,
        key: impl Hash,
        is_equal: impl FnOnce(&T) -> bool,
        build: impl FnOnce() -> T,
    ) -> Interned<T> {
        let slot = slot_of(key);
        self.find(slot, is_equal).unwrap_or_else(|| self.store(slot, build()))
    }

    fn find(&self, slot: usize, is_equal: impl FnOnce(&T) -> bool) -> Option<Interned<T>> {
        self.0.borrow()[slot].as_ref().filter(|known| is_equal(known)).cloned()
    }

    fn store(&self, slot: usize, value: T) -> Interned<T> {
        self.0.borrow_mut()[slot].insert(Interned::new(value)).clone()
    }
}

fn slot_of(key: impl Hash) -> usize {
    FxBuildHasher.hash_one(key) as usize % SLOTS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_apart_values_that_share_a_slot() {
        let recent = Recent::new();
        for value in [1, 2, 2, 1] {
            assert_eq!(
                recent.intern_with("same key", |known| *known == value, || value),
                Interned::new(value)
            );
        }
    }

    #[test]
    fn keeps_a_bounded_number_of_values_alive() {
        #[derive(PartialEq, Eq, Hash)]
        struct Value(usize);

        let recent = Recent::new();
        (0..10 * SLOTS).for_each(|value| drop(recent.intern(value, Value(value))));
        assert!((1..=SLOTS).contains(&Interned::<Value>::num_objects_interned()));
    }
}
