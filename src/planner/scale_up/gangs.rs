//! Keeps nodes from being ordered for a part of a gang, which the scheduler would never bind.

use std::{cmp::Reverse, collections::BTreeMap};

use rustc_hash::FxHashMap;

use super::{Explainer, pod_group::PodGroup, waiting::WaitingPods};
use crate::{
    model::{Cluster, Scheduling, Symbol},
    planner::{Unplaced, context::PassContext, draft::Draft},
};

/// After this many attempts, every gang that is still short is held back.
const ATTEMPTS: usize = 5;

/// The gangs that get no room in this pass, by their PodGroup's `namespace/name`, each with why. The pods are left out.
#[derive(Default)]
pub(crate) struct HeldGangs(BTreeMap<Symbol, Unplaced>);

/// A gang that has room for fewer pods than its PodGroup's `minCount`.
struct ShortGang<'p> {
    key: &'p Symbol,
    min_count: usize,
    /// How many of its pods are bound or have room.
    with_room: usize,
    /// How many of those the plan has placed.
    placed: usize,
    unplaced: &'p PodGroup,
}

impl HeldGangs {
    /// Why the pods are held back, if they are.
    pub(super) fn reason(&self, pods: &PodGroup) -> Option<&Unplaced> {
        self.0.get(pods.sample().handling.pod_group.as_ref()?).filter(|_| pods.sample().node().is_none())
    }

    /// Holds back more gangs, and returns whether the pods must be placed again without them. Gangs may be short only
    /// because of each other, so the smaller half gets another try.
    pub(crate) fn hold_more(
        &mut self,
        attempt: usize,
        waiting: &WaitingPods,
        context: &PassContext<'_>,
        draft: &mut Draft<'_>,
    ) -> bool {
        let mut short = short_gangs(waiting, context.cluster);
        short.sort_by_key(|gang| (gang.placed == 0, Reverse(gang.min_count), Reverse(gang.key)));
        let partial = short.iter().filter(|gang| gang.placed > 0).count();
        if partial == 0 || attempt > ATTEMPTS {
            return false;
        }
        short.truncate(if attempt == ATTEMPTS { short.len() } else { partial.div_ceil(2) });
        for ShortGang { key, min_count, with_room, unplaced, .. } in short {
            let why = Explainer { context, draft }.why_no_node(&unplaced.waiting()[0], context.groups.iter());
            let remark = format!(
                "PodGroup {key} needs room for {min_count} pods at once, and only {with_room} would have it"
            );
            self.0.insert(key.clone(), Unplaced { pods: Vec::new(), remark: Some(remark), ..why });
        }
        true
    }
}

fn short_gangs<'p>(waiting: &'p WaitingPods, cluster: &Cluster) -> Vec<ShortGang<'p>> {
    let mut gangs = FxHashMap::<&Symbol, (usize, Option<&PodGroup>)>::default();
    for pods in waiting.pending().filter(|_| !cluster.gang_sizes.is_empty()) {
        let Some(key) = &pods.sample().handling.pod_group else { continue };
        let (placed, unplaced) = gangs.entry(key).or_default();
        *placed += pods.placed_count();
        *unplaced = unplaced.or(Some(pods).filter(|it| !it.waiting().is_empty()));
    }
    let gang = |(key, (placed, unplaced)): (&'p Symbol, (usize, Option<&'p PodGroup>))| {
        let min_count = *cluster.gang_sizes.get(key.as_str()).filter(|it| placed < **it)?;
        Some((key, ShortGang { key, min_count, with_room: placed, placed, unplaced: unplaced? }))
    };
    let mut short: FxHashMap<_, _> = gangs.into_iter().filter_map(gang).collect();
    if !short.is_empty() {
        let scheduled = cluster
            .pods()
            .filter(|pod| matches!(pod.scheduling, Scheduling::Bound(_) | Scheduling::Nominated(_)));
        for key in scheduled.filter_map(|pod| pod.handling.pod_group.as_ref()) {
            short.get_mut(key).into_iter().for_each(|gang| gang.with_room += 1);
        }
    }
    short.into_values().filter(|gang| gang.with_room < gang.min_count).collect()
}
