//! Holds back a new group's first order while the rest of its configuration is being applied.
//!
//! `kubectl apply` and GitOps tools create templates one by one, and a preferred one may come last.

use std::time::Duration;

use super::config::GroupConfig;
use crate::{
    api::Mode,
    model::decode::created,
    planner::{Inputs, clock::Clock},
};

/// How long after the newest template another is expected. Creation times are cut to whole seconds.
const QUIET: Duration = Duration::from_secs(2);
/// The longest that a group waits, for further templates or for the first answers of their providers.
const MAX_WAIT: Duration = Duration::from_secs(10);

pub(super) fn is_settling(config: &GroupConfig<'_>, inputs: &Inputs<'_>, clock: &Clock) -> bool {
    let own = created(&config.template.metadata).max(created(&config.policy.metadata));
    // A time far ahead shows only that the API server's clock differs from ours.
    if !(own - QUIET..own + MAX_WAIT).contains(&clock.now) {
        return false;
    }
    let cluster = inputs.cluster;
    let has_demand = cluster.unbound_pods().any(|pod| pod.created <= own)
        || !cluster.requests.is_empty()
        || !cluster.buffers.is_empty()
        || !config.policy.spec.headroom.is_empty();
    let rivals = (inputs.templates.iter())
        .filter(|it| {
            it.template.spec.mode == Mode::Active && it.template.spec.policy_name == config.policy_name()
        })
        .map(|it| (it, created(&it.template.metadata)))
        .filter(|(_, created)| clock.now < *created + MAX_WAIT);
    let ends = rivals.map(|(it, created)| created + if it.is_unread() { MAX_WAIT } else { QUIET });
    has_demand && !clock.has_passed(ends.fold(own + QUIET, Ord::max).min(own + MAX_WAIT))
}
