//! The nodes that a pass adds to one group.

use crate::simulator::HostId;

#[derive(Default)]
pub(crate) struct Additions {
    /// The nodes that this pass adds. A node has no host if the size of the group's nodes is unknown.
    hosts: Vec<Option<HostId>>,
    /// How many of the added nodes are replacements in a swap.
    pub replacements: u32,
}

impl Additions {
    pub(crate) fn len(&self) -> usize {
        self.hosts.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.hosts.is_empty()
    }

    pub(crate) fn all(&self) -> &[Option<HostId>] {
        &self.hosts
    }

    pub(super) fn push(&mut self, host: Option<HostId>) {
        self.hosts.push(host);
    }

    /// Drops the nodes that were pushed since there were `len` in all.
    pub(super) fn roll_back_to(&mut self, len: usize) {
        self.hosts.truncate(len);
    }
}
