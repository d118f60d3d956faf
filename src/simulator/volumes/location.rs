//! Whether a host is where a volume can be used.

use crate::{
    api::names,
    model::{Labels, Reach, Requirement, Selector},
};

/// A host's labels, as volumes see them.
#[derive(Clone, Copy)]
pub struct Location<'a> {
    pub labels: &'a Labels,
    /// Its drivers have yet to add their own labels for its zone and region.
    pub awaits_drivers: bool,
}

/// The standard label that a driver's label for a zone or region repeats.
pub fn repeated_by(key: &str) -> Option<&'static str> {
    let (_, name) = key.split_once('/')?;
    let mut standard = names::ZONE_LABELS.into_iter().map(|(stable, _)| stable);
    standard.find(|stable| stable.rsplit('/').next() == Some(name))
}

impl Location<'_> {
    pub fn matches(self, selector: &Selector) -> bool {
        selector.0.iter().all(|rule| self.meets(rule))
    }

    fn meets(self, Requirement { key, operator }: &Requirement) -> bool {
        let coming = || self.labels.named(repeated_by(key).filter(|_| self.awaits_drivers)?);
        operator.admits(self.labels.get(key).or_else(coming))
    }

    /// What keeps the host out of reach.
    pub fn unmet(self, reach: &Reach) -> Option<&Requirement> {
        let mut terms = reach.terms.iter().map(|term| term.0.iter().find(|rule| !self.meets(rule)));
        let by_affinity = terms.next().flatten().filter(|_| terms.all(|unmet| unmet.is_some()));
        by_affinity.or_else(|| reach.zones.0.iter().find(|rule| !self.is_in_zone(rule)))
    }

    fn is_in_zone(self, Requirement { key, operator }: &Requirement) -> bool {
        let mut keys = names::ZONE_LABELS.iter().flat_map(|(stable, beta)| [stable, beta]);
        let is_nowhere = !self.awaits_drivers && keys.all(|key| self.labels.named(key).is_none());
        is_nowhere || operator.admits(self.labels.get(key).or_else(|| self.labels.named(repeated_by(key)?)))
    }
}
