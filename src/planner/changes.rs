//! Turns what a pass has decided for a group into one step for the group's writer.

use std::{borrow::Cow, collections::BTreeMap};

use rustc_hash::FxHashMap;

use super::{
    Action, GroupChange,
    draft::Draft,
    groups::{GroupView, RepairHistory, was_moved},
    memory::MoveMemory,
};
use crate::{
    api::Time,
    model::{Layout, Order, ShapeId},
};

/// Keeps a ledger far below a ConfigMap's 1 MiB. Pods whose layout is not recorded are packed again in later passes.
const MAX_LAYOUT_ENTRIES: usize = 8000;

/// The change for the group's writer to make. A scale-up that must wait for another action is planned again in a later
/// pass.
pub(super) fn group_change(
    group: &GroupView<'_>,
    draft: &Draft<'_>,
    repairs: Option<&RepairHistory>,
    moves: &MoveMemory,
    now: Time,
) -> Option<GroupChange> {
    if !group.may_change() {
        return None;
    }
    let action = group.action.clone().or_else(|| order(group, draft, moves, now));
    let mut ledger = Cow::Borrowed(&group.ledger);
    if let Some(repairs) = repairs {
        ledger.to_mut().repairs = repairs.records().to_vec();
    }
    (action.is_some() || *ledger != **group.stored_ledger).then(|| GroupChange {
        group: group.cloud.id.clone(),
        template: group.template_name().to_owned(),
        based_on: group.stored_ledger.clone(),
        ledger: ledger.into_owned(),
        action,
        notices: group.notices.clone(),
    })
}

/// The order for the nodes that this pass adds.
fn order(group: &GroupView<'_>, draft: &Draft<'_>, moves: &MoveMemory, now: Time) -> Option<Action> {
    let additions = draft.additions(group);
    let nodes = additions.all();
    if nodes.is_empty() || !group.can_order() {
        return None;
    }
    let mut ids = FxHashMap::default();
    let mut layouts = BTreeMap::<_, u32>::new();
    // An order may be for very many pods, so each is read only once, while it is in the processor's cache.
    let (mut pods, mut newest_pod, mut has_moved_pod) = (Vec::new(), None, false);
    for host in nodes.iter().flatten() {
        let mut layout = BTreeMap::<ShapeId, u32>::new();
        let placed = draft.simulation.host(*host).placed();
        let alike = placed.chunk_by(|a, b| a.shape == b.shape && a.is_workload() == b.is_workload());
        for alike in alike.filter(|alike| alike[0].is_workload()) {
            let id: &ShapeId = ids.entry(&alike[0].shape).or_insert_with(|| alike[0].shape.id());
            *layout.entry(id.clone()).or_default() += alike.len() as u32;
            has_moved_pod |= alike.iter().any(|pod| was_moved(pod, moves, now));
            for pod in alike.iter().filter(|pod| !pod.is_placeholder()) {
                newest_pod = newest_pod.max(Some(pod.created));
                pods.push(pod.clone());
            }
        }
        let zone = draft.simulation.host(*host).node.zone().filter(|_| group.expected.zones.is_some());
        *layouts.entry((layout, zone.map(ToString::to_string))).or_default() += 1;
    }
    let recorded = group.ledger.orders.iter().flat_map(|order| &order.layouts);
    let mut entries: usize = recorded.map(|layout| layout.pods.len()).sum();
    let layouts = layouts.into_iter().map(|((pods, zone), nodes)| Layout { nodes, pods, zone });
    let layouts = layouts.filter(|it| !it.pods.is_empty() || it.zone.is_some()).take_while(
        |Layout { pods, .. }| {
            entries += pods.len();
            entries <= MAX_LAYOUT_ENTRIES
        },
    );
    let is_unplanned = nodes.len() as u32 > additions.replacements && has_moved_pod;
    let order = Order {
        before: group.cloud.size,
        wanted: group.size().saturating_add(nodes.len() as u32),
        at: now,
        confirmed: false,
        newest_pod,
        layouts: layouts.collect(),
        replacements: Some(additions.replacements).filter(|nodes| *nodes > 0),
        is_unplanned,
    };
    Some(Action::Grow { order, pods, retry: group.template.spec.launch_retry, is_atomic: group.is_atomic() })
}
