//! What unbound claims can be given.

use rustc_hash::FxHashMap;

use super::location::repeated_by;
use crate::{
    model::{Capacity, Selector, Storage, Symbol, Vacancy, Volume},
    simulator::index::SelectorIndex,
};

/// A volume with its name.
pub type Named<'a> = (&'a str, &'a Volume);

#[derive(Default)]
pub struct Supply<'a> {
    /// By class, and then by node: there may be several for each of thousands.
    pub vacant: FxHashMap<&'a Symbol, SelectorIndex<(Named<'a>, &'a Vacancy)>>,
    /// By the claim that they are kept for.
    pub reserved: FxHashMap<&'a Symbol, Vec<(Named<'a>, &'a Vacancy)>>,
    /// By class, and then by node.
    pub capacities: FxHashMap<&'a Symbol, SelectorIndex<&'a Capacity>>,
}

/// What to file something under that these terms place. A zone will not do, since a new node may lack its driver's label.
fn whereabouts(terms: &[Selector]) -> Selector {
    let [only] = terms else { return Selector::default() };
    Selector(only.0.iter().filter(|rule| repeated_by(&rule.key).is_none()).cloned().collect())
}

impl<'a> Supply<'a> {
    pub fn of(storage: &'a Storage) -> Self {
        let mut supply = Self::default();
        for (name, volume) in &storage.volumes {
            let Some(vacancy) = volume.vacancy.as_deref() else { continue };
            let entry = ((name.as_str(), volume), vacancy);
            match &vacancy.reserved_for {
                Some((claim, _)) => supply.reserved.entry(claim).or_default().push(entry),
                None => supply
                    .vacant
                    .entry(&vacancy.class)
                    .or_default()
                    .insert(&whereabouts(&volume.reach.terms), entry),
            }
        }
        for capacity in storage.capacities.values() {
            let nodes = whereabouts(std::slice::from_ref(&capacity.nodes));
            supply.capacities.entry(&capacity.class).or_default().insert(&nodes, capacity);
        }
        supply
    }
}
