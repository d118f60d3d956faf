//! A group that has all of its machines or none.

use super::{Pool, State};

impl Pool<'_> {
    pub fn is_atomic(&self) -> bool {
        self.template.spec.atomic
    }

    /// How many nodes it grows by at the least.
    pub fn step(&self) -> u32 {
        if self.is_atomic() {
            self.max_size.unwrap_or(0).saturating_sub(self.planned_size()).max(1)
        } else {
            1
        }
    }

    /// Ends a rollback that has nothing left to do, and sets the minimum to all or nothing.
    pub(super) fn keep_whole(&mut self) {
        let ready = self.machines.iter().filter(|machine| machine.state == State::Ready).count() as u32;
        let is_settled = self.group.size <= self.group.min_size || Some(ready) >= self.max_size;
        self.ledger.incomplete &= self.is_atomic() && !(is_settled && self.is_fresh());
        if self.ledger.incomplete {
            self.min_size = self.group.min_size;
        } else if self.is_atomic() && self.min_size > 0 {
            self.min_size = self.max_size.unwrap_or(self.min_size);
        }
    }

    /// Begins to give up an order of which a part has failed.
    pub(super) fn roll_back(&mut self) {
        self.ledger.incomplete = true;
        self.keep_whole();
    }

    /// Whether it must be empty before it can grow again.
    pub(super) fn is_emptying(&self) -> bool {
        self.ledger.incomplete
            || (self.is_atomic() && self.nodes().any(|(node, _)| node.retirement.is_some()))
    }
}
