//! Where the pods of the leaving nodes can go.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{
    Room,
    demand::{Demand, Need},
};
use crate::{
    model::{Pod, Symbol},
    planner::pool::Pool,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Refuge {
    Coming,
    Missing(Arc<Pod>),
}

impl Room<'_> {
    fn displaced(&self) -> impl Iterator<Item = &Demand> {
        self.demands.iter().filter(|demand| demand.need != Need::Pending)
    }

    /// For each leaving node whose pods have no room yet: whether it is coming.
    pub fn refuges(&self) -> FxHashMap<Symbol, Refuge> {
        let planned = self
            .displaced()
            .flat_map(Demand::placed)
            .filter(|(_, host)| !self.simulation.host(*host).is_real());
        let coming = planned.map(|(pod, _)| (pod, Refuge::Coming));
        let missing =
            self.displaced().flat_map(Demand::waiting).map(|pod| (pod, Refuge::Missing(pod.clone())));
        coming.chain(missing).filter_map(|(pod, refuge)| Some((pod.node()?.clone(), refuge))).collect()
    }

    /// The node's pods for which no room exists or can be ordered.
    pub fn homeless(&self, node: &Symbol) -> Vec<Arc<Pod>> {
        self.displaced().flat_map(Demand::waiting).filter(|pod| pod.node() == Some(node)).cloned().collect()
    }

    /// The first of those that would not fit a new node of the pool either.
    pub fn misfit_on_successor(&mut self, node: &Symbol, pool: &Pool<'_>) -> Option<Arc<Pod>> {
        let (homeless, checkpoint) = (self.homeless(node), self.simulation.checkpoint());
        let successor = pool.expected.node.as_ref().map(|new| self.simulation.open(new));
        let misfit = homeless.into_iter().find(|pod| {
            let rules = self.simulation.rules(pod);
            let host = successor.filter(|host| self.simulation.check(pod, &rules, *host).is_ok());
            host.inspect(|host| self.simulation.place(pod, *host)).is_none()
        });
        self.simulation.roll_back(checkpoint);
        misfit
    }
}
