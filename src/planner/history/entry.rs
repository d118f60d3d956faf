//! Makes entries of a bounded size, so that a page of them fits in a ConfigMap.

use std::sync::Arc;

use crate::{
    api::{HistoryAction, HistoryEntry, Time},
    model::Pod,
    planner::groups::GroupView,
};

const MAX_BYTES_OF_POD_NAMES: usize = 700;
const MAX_BYTES_OF_DETAIL: usize = 250;

/// An entry that concerns no node or pod yet.
pub(super) fn new(action: HistoryAction, cause: &str, group: &GroupView<'_>, time: Time) -> HistoryEntry {
    HistoryEntry {
        time,
        ended: None,
        action,
        cause: cause.into(),
        detail: None,
        policy: group.policy_name().into(),
        template: group.template_name().into(),
        group: group.cloud.id.name.clone(),
        node: None,
        instance: None,
        nodes: 0,
        hourly_price: group.expected.price,
        hourly_cost_change: 0.0,
        pods: Vec::new(),
        pod_count: 0,
    }
}

pub(super) fn first_names<'p>(pods: impl IntoIterator<Item = &'p Arc<Pod>>) -> Vec<String> {
    let mut bytes = 0;
    let names = pods.into_iter().map(ToString::to_string).take_while(|name| {
        bytes += name.len() + "\"\",".len();
        bytes <= MAX_BYTES_OF_POD_NAMES
    });
    names.collect()
}

pub(super) fn shortened(detail: &str) -> String {
    detail[..detail.floor_char_boundary(MAX_BYTES_OF_DETAIL)].into()
}
