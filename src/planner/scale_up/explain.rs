//! Why pods get no node, group by group.

use std::collections::BTreeMap;

use super::{
    Room,
    demand::{Demand, Need},
};
use crate::{
    api::{Mode, Time},
    planner::{GrowthBlocker, Unplaced, pool::Pool},
    simulator::HostId,
};

/// The most pairs of a kind of pod and a group that one pass explains.
const MAX_REASONS: usize = 50_000;

impl Room<'_> {
    /// Says nothing while no group is active: DryRun leaves no events on pods.
    pub fn explain(&mut self, pools: &[Pool<'_>], now: Time) -> Vec<Unplaced> {
        if pools.iter().all(|pool| pool.mode == Mode::DryRun) {
            return Vec::new();
        }
        let demands = self.demands.iter().filter(|it| it.need == Need::Pending && !it.waiting().is_empty());
        let mut unplaced: Vec<_> =
            demands.take(MAX_REASONS / pools.len()).map(|it| (it, BTreeMap::new())).collect();
        for pool in pools.iter().filter(|_| !unplaced.is_empty()).collect::<Vec<_>>() {
            let checkpoint = self.simulation.checkpoint();
            let host = pool.expected.node.as_ref().map(|node| self.simulation.open(node));
            for (demand, reasons) in &mut unplaced {
                reasons.insert(pool.group.id.name.clone(), self.reason(demand, pool, host, now));
            }
            self.simulation.roll_back(checkpoint);
        }
        let caveat = |demand: &Demand| {
            demand.sample().shape.unsimulated.map(|need| format!("its {need} are not simulated"))
        };
        let unplaced = unplaced.into_iter().map(|(demand, reasons)| Unplaced {
            pods: demand.waiting().to_vec(),
            reasons,
            remark: caveat(demand),
        });
        let ignored = self.ignored.iter().map(|(index, host)| {
            let (demand, node) = (&self.demands[*index], &self.simulation.host(*host).node.name);
            let why = caveat(demand).unwrap_or_else(|| "see its FailedScheduling event".into());
            let placed = demand.placed().filter(|(_, host)| self.simulation.host(*host).is_real());
            Unplaced {
                pods: placed.map(|(pod, _)| pod.clone()).collect(),
                reasons: BTreeMap::new(),
                remark: Some(format!(
                    "there is room for it, such as on node {node}, but the scheduler does not use it: {why}"
                )),
            }
        });
        unplaced.chain(ignored).collect()
    }

    /// That a node would not help is said before that none can be had.
    fn reason(&self, demand: &Demand, pool: &Pool<'_>, host: Option<HostId>, now: Time) -> String {
        let (pod, policy) = (&demand.waiting()[0], &pool.policy.spec.scale_up);
        if let Some(misfit) = host.and_then(|host| self.simulation.explain(pod, &demand.rules, host)) {
            misfit
        } else if let Some(blocker) = pool.resize_blocker(pool.planned_size(), now) {
            blocker.to_string()
        } else if host.is_none() {
            GrowthBlocker::UnknownNodeSize.to_string()
        } else if pool.mode == Mode::DryRun {
            "it is not active".into()
        } else if pod.shape.priority < policy.expendable_below_priority {
            format!("pods of a priority below {} are expendable", policy.expendable_below_priority)
        } else if let Some(backoff) = pool.shape_backoff(&demand.shape, now) {
            backoff.to_string()
        } else {
            let usage = self.usage.get(pool.policy_name());
            let limit = usage.and_then(|usage| usage.exceeded_by(&pool.expected.resources()));
            limit.unwrap_or_else(|| "the pod is younger than its scale-up delay".into())
        }
    }
}
