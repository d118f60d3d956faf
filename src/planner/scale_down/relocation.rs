use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Stay;
use crate::{
    model::{Interned, Pod, Resource, Shape},
    simulator::{HostId, Simulation},
};

/// The most pairs of a pod and a node that one search checks.
const STEP_LIMIT: usize = 5_000_000;

/// Moves the pods of one node after another onto the nodes that stay.
pub struct Relocation {
    /// Healthy, real nodes; those most likely to stay come first.
    refuges: Vec<HostId>,
    /// Where each shape last found room. The next of its pods looks there first.
    hints: FxHashMap<Interned<Shape>, usize>,
    steps: usize,
}

impl Relocation {
    /// `candidates` are in the order in which they will be tried for removal.
    pub fn new(simulation: &Simulation<'_>, candidates: &[HostId]) -> Self {
        let may_go: FxHashSet<_> = candidates.iter().collect();
        let staying = (0..simulation.host_count()).map(HostId).filter(|host| !may_go.contains(host));
        let is_sound = |id: &HostId| {
            let host = simulation.host(*id);
            host.is_real() && host.is_open() && host.node.is_healthy()
        };
        let refuges = staying.chain(candidates.iter().rev().copied()).filter(is_sound).collect();
        Self { refuges, hints: FxHashMap::default(), steps: 0 }
    }

    /// Takes a host out of the simulation and returns where its pods went, or leaves everything as it was.
    pub fn vacate(
        &mut self,
        host: HostId,
        mut pods: Vec<&Arc<Pod>>,
        simulation: &mut Simulation<'_>,
    ) -> Result<Vec<HostId>, Stay> {
        if self.steps > STEP_LIMIT && !pods.is_empty() {
            return Err(Stay::NotExamined);
        }
        let size =
            |pod: &Pod| [Resource::Cpu, Resource::Memory].map(|resource| pod.shape.requests.get(&resource));
        pods.sort_unstable_by(|a, b| size(b).cmp(&size(a)).then_with(|| a.uid.cmp(&b.uid)));
        let checkpoint = simulation.checkpoint();
        simulation.close(host);
        let moved = pods
            .into_iter()
            .map(|pod| self.rehouse(pod, simulation).ok_or_else(|| Stay::NoRoom(pod.clone())));
        moved.collect::<Result<_, _>>().inspect_err(|_| simulation.roll_back(checkpoint))
    }

    fn rehouse(&mut self, pod: &Arc<Pod>, simulation: &mut Simulation<'_>) -> Option<HostId> {
        let rules = simulation.rules(pod);
        let hint = self.hints.entry(pod.shape.clone()).or_default();
        let found = (*hint..self.refuges.len()).chain(0..*hint).find(|index| {
            self.steps += 1;
            simulation.check(pod, &rules, self.refuges[*index]).is_ok()
        })?;
        *hint = found;
        simulation.place(pod, self.refuges[found]);
        Some(self.refuges[found])
    }
}
