//! First fit without asking every host.

use rustc_hash::FxHashMap;

use super::{Host, HostId, Simulation};
use crate::model::{Resource, Resources};

const BLOCK: usize = 32;

/// A few numbers that are all at least as large for a host's room as for any request that fits it.
type Outline = [i64; 5];

const FULL: Outline = [-1; 5];
const UNKNOWN: Outline = [i64::MAX; 5];

fn outline(resources: &Resources) -> Outline {
    let [cpu, memory, storage] =
        [Resource::Cpu, Resource::Memory, Resource::Storage].map(|resource| resources.get(&resource).max(0));
    // The last tells a block with room from one where some hosts have only CPU left and the others only memory.
    [cpu, memory, storage, resources.extended_total(), cpu.min(memory >> 21)]
}

fn room(host: &Host<'_>) -> Outline {
    if host.is_open() && host.free.get(&Resource::Pods) > 0 { outline(&host.free) } else { FULL }
}

fn covers(room: &Outline, wanted: &Outline) -> bool {
    room.iter().zip(wanted).all(|(room, wanted)| room >= wanted)
}

/// Hosts in the order in which they are to be filled. Blocks of them that were found too full are skipped.
#[derive(Default)]
pub struct Vacancies {
    hosts: Vec<HostId>,
    positions: FxHashMap<HostId, usize>,
    /// No host of a block has more room than this.
    ceilings: Vec<Outline>,
}

impl Vacancies {
    pub fn hosts(&self) -> &[HostId] {
        &self.hosts
    }

    /// The first position from `from` on whose host may have room for these requests.
    pub fn next(&mut self, requests: &Resources, from: usize, simulation: &Simulation<'_>) -> Option<usize> {
        let wanted = outline(requests);
        for (block, ceiling) in self.ceilings.iter_mut().enumerate().skip(from / BLOCK) {
            if !covers(ceiling, &wanted) {
                continue;
            }
            let start = from.max(block * BLOCK);
            let mut highest = FULL;
            for position in start..self.hosts.len().min((block + 1) * BLOCK) {
                let room = room(simulation.host(self.hosts[position]));
                if covers(&room, &wanted) {
                    return Some(position);
                }
                highest = std::array::from_fn(|index| highest[index].max(room[index]));
            }
            if start == block * BLOCK {
                *ceiling = highest;
            }
        }
        None
    }

    /// Must be told of each host that has gained room.
    pub fn reopen(&mut self, host: HostId) {
        if let Some(position) = self.positions.get(&host) {
            self.ceilings[position / BLOCK] = UNKNOWN;
        }
    }
}

impl Extend<HostId> for Vacancies {
    fn extend<I: IntoIterator<Item = HostId>>(&mut self, hosts: I) {
        for host in hosts {
            self.positions.insert(host, self.hosts.len());
            self.ceilings.truncate(self.hosts.len() / BLOCK);
            self.ceilings.push(UNKNOWN);
            self.hosts.push(host);
        }
    }
}
