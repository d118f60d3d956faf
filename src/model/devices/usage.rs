//! What claims hold of one pool.

use smallvec::SmallVec;

use super::{Pool, Position};
use crate::model::Symbol;

/// One claim's hold on one device.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Holding {
    pub at: Position,
    /// The thousandths of each capacity that are held. `None` if the whole device is.
    pub share: Option<Vec<(Symbol, i128)>>,
}

impl Holding {
    pub(crate) fn amount(&self, capacity: &Symbol) -> i128 {
        self.share.iter().flatten().find(|(name, _)| name == capacity).map_or(0, |(_, amount)| *amount)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct PoolUsage {
    holdings: Vec<Holding>,
    /// For each slice, a bit for each device that is held whole.
    taken: SmallVec<[u128; 1]>,
}

impl PoolUsage {
    pub(crate) fn holdings(&self) -> &[Holding] {
        &self.holdings
    }

    pub(crate) fn taken(&self, slice: usize) -> u128 {
        self.taken.get(slice).copied().unwrap_or(0)
    }

    pub(crate) fn add(&mut self, holding: Holding) {
        if holding.share.is_none() {
            self.taken.resize(self.taken.len().max(holding.at.slice + 1), 0);
            self.taken[holding.at.slice] |= 1 << holding.at.index;
        }
        self.holdings.push(holding);
    }

    /// Returns whether there was such a holding.
    pub(crate) fn remove(&mut self, holding: &Holding) -> bool {
        let Some(position) = self.holdings.iter().rposition(|it| it == holding) else { return false };
        self.holdings.swap_remove(position);
        // A watch may show a device's new claim before it shows the end of the old one.
        if holding.share.is_none() && !self.holdings.contains(holding) {
            self.taken[holding.at.slice] &= !(1 << holding.at.index);
        }
        true
    }
}

impl Pool {
    /// The thousandths of a counter that the held devices take. A device counts once, however many claims share it.
    pub(crate) fn counted<'h>(
        &self,
        set: &Symbol,
        counter: &Symbol,
        holdings: impl Iterator<Item = &'h Holding>,
    ) -> i128 {
        let (mut seen, mut sum) = (SmallVec::<[Position; 8]>::new(), 0);
        for &Holding { at, .. } in holdings {
            let taken = self.device(at).consumes_counters.iter().find(|it| it.name == *set);
            if let Some(amount) =
                taken.and_then(|it| it.counters.get(counter)).filter(|_| !seen.contains(&at))
            {
                seen.push(at);
                sum += amount.value.thousandths();
            }
        }
        sum
    }

    /// How many of the pool's [whole devices](Self::whole_devices) are in use. A device that is shared or partitioned
    /// counts by the largest share of any of its capacities or counters.
    pub(crate) fn devices_in_use(&self) -> f64 {
        let holdings = || self.usage.holdings.iter();
        let share = |used: i128, whole: i128| used as f64 / whole.max(1) as f64;
        let of_sets = self.counter_sets().map(|set| {
            let counters = set.counters.iter();
            let shares = counters
                .map(|(name, it)| share(self.counted(&set.name, name, holdings()), it.value.thousandths()));
            shares.fold(0.0, f64::max)
        });
        let unpartitioned = holdings().filter(|it| self.device(it.at).consumes_counters.is_empty());
        let of_devices = unpartitioned.map(|holding| match holding.share {
            None => 1.0,
            Some(_) => (self.device(holding.at).capacity.iter())
                .map(|(name, it)| share(holding.amount(name), it.value.thousandths()))
                .fold(0.0, f64::max),
        });
        of_sets.chain(of_devices).fold(0.0, |sum, part| sum + part)
    }
}
