//! Keeps nodes from being ordered for a part of a gang, which the scheduler would never bind.
//!
//! The first attempt places every pod. If that leaves a gang partly placed, all short gangs are held back. They may be
//! short only because of each other, so further attempts let them in a few at a time.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashMap;

use super::{Explainer, pod_group::PodGroup, waiting::WaitingPods};
use crate::{
    model::{Cluster, Scheduling, Symbol},
    planner::{Unplaced, context::PassContext, draft::Draft, stage::PassStage},
};

/// No gang is let in after this many attempts, since each attempt places all waiting pods again.
const ATTEMPTS: usize = 10;

/// The gangs that get no room in this pass. Each is named by its PodGroup's `namespace/name`.
#[derive(Default)]
pub(crate) struct HeldGangs {
    /// Why each gang is held back. The pods are left out.
    reasons: BTreeMap<Symbol, Unplaced>,
    /// The held gangs that may still be let in, in that order.
    queue: VecDeque<Symbol>,
    /// The gangs that the present attempt has let in, with why they were held back before.
    on_trial: Vec<(Symbol, Unplaced)>,
    attempts: usize,
}

/// A gang that has room for fewer pods than its PodGroup's `minCount`.
struct ShortGang<'p> {
    key: &'p Symbol,
    min_count: usize,
    /// How many of its pods are bound or have room.
    with_room: usize,
    /// How many of those the plan has placed.
    placed: usize,
    /// `None` if the gang lacks pods, and not room.
    unplaced: Option<&'p PodGroup>,
}

impl HeldGangs {
    /// Why the pods are held back, if they are.
    pub(super) fn reason(&self, pods: &PodGroup) -> Option<&Unplaced> {
        let pod = pods.sample();
        self.reasons.get(pod.handling.pod_group.as_ref()?).filter(|_| pod.node().is_none())
    }

    /// Judges an attempt, and returns whether the pods must be placed again with other gangs held back.
    pub(crate) fn revise(
        &mut self,
        waiting: &WaitingPods,
        context: &PassContext<'_>,
        draft: &mut Draft<'_>,
    ) -> bool {
        self.attempts += 1;
        let (mut short, tried) = (short_gangs(waiting, context.cluster), std::mem::take(&mut self.on_trial));
        if short.iter().all(|gang| gang.placed == 0) {
            return self.let_in(2 * tried.len().max(1));
        } else if self.attempts > ATTEMPTS + 1 {
            return false;
        }
        if tried.is_empty() {
            self.reasons.extend(short.iter().map(|gang| (gang.key.clone(), gang.explain(context, draft))));
            short.retain(|gang| gang.unplaced.is_some());
            if self.attempts == 1 && self.reasons.len() > 1 {
                short.sort_by_cached_key(|gang| {
                    (!gang.fits_a_new_node(context, draft), gang.min_count, gang.key)
                });
                self.queue = short.iter().map(|gang| gang.key.clone()).collect();
            }
        } else if tried.len() > 1 {
            tried.iter().rev().for_each(|(key, _)| self.queue.push_front(key.clone()));
        }
        self.reasons.extend(tried);
        self.let_in(1);
        true
    }

    /// Puts up to this many gangs on trial, and returns whether there was any.
    fn let_in(&mut self, count: usize) -> bool {
        let count = if self.attempts < ATTEMPTS { count.min(self.queue.len()) } else { 0 };
        self.on_trial = self.queue.drain(..count).filter_map(|key| self.reasons.remove_entry(&key)).collect();
        count > 0
    }
}

impl ShortGang<'_> {
    fn explain(&self, context: &PassContext<'_>, draft: &mut Draft<'_>) -> Unplaced {
        let Self { key, min_count, with_room, unplaced, .. } = self;
        let mut explainer = Explainer { context, draft };
        let why = unplaced.map(|pods| explainer.why_no_node(&pods.waiting()[0], context.groups.iter()));
        let lack = if why.is_some() { "would have it" } else { "exist" };
        Unplaced {
            pods: Vec::new(),
            reasons: why.map(|it| it.reasons).unwrap_or_default(),
            remark: Some(format!(
                "PodGroup {key} needs room for {min_count} pods at once, and only {with_room} {lack}"
            )),
        }
    }

    /// Whether a pod that the gang lacks room for suits an empty node of some group. If not, it probably fits nowhere.
    fn fits_a_new_node(&self, context: &PassContext<'_>, draft: &mut Draft<'_>) -> bool {
        let Some(pod) = self.unplaced.map(PodGroup::sample) else { return false };
        let (checkpoint, simulation) = (draft.simulation.checkpoint(), &mut draft.simulation);
        let mut nodes =
            context.groups.planned_in(PassStage::Active).flat_map(|it| it.expected.in_each_zone());
        let fits = nodes.any(|new| {
            let (host, rules) = (simulation.open(new), simulation.rules(pod));
            simulation.check(pod, &rules, host).is_ok()
        });
        simulation.roll_back(checkpoint);
        fits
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
        Some((key, ShortGang { key, min_count, with_room: placed, placed, unplaced }))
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
