//! Writes a pass's conditions among those of another project's resource.

use chrono::{SubsecRound, Utc};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use crate::{
    cluster::{api_code, describe},
    model::decode::timestamp,
    planner::RequestCondition,
    queue::Outcome,
};

/// The new conditions, after the old ones that they do not replace.
pub(super) fn merged(old: &[Condition], new: &[RequestCondition], generation: Option<i64>) -> Vec<Condition> {
    let kept = old.iter().filter(|old| new.iter().all(|new| new.kind != old.type_));
    let written = new.iter().map(|new| {
        let status = if new.holds { "True" } else { "False" };
        let same = old.iter().find(|old| old.type_ == new.kind && old.status == status);
        let now = || Time(timestamp(Utc::now().trunc_subsecs(0)));
        Condition {
            type_: new.kind.into(),
            status: status.into(),
            reason: new.reason.into(),
            message: new.message.clone(),
            last_transition_time: same.map_or_else(now, |old| old.last_transition_time.clone()),
            observed_generation: generation,
        }
    });
    kept.cloned().chain(written).collect()
}

/// An object that was changed or deleted under the write needs no retry, since its watch event starts a new pass.
pub(super) fn outcome_of(write: kube::Result<()>, reason: &'static str) -> Outcome {
    match write {
        Err(error) if !matches!(api_code(&error), Some(404 | 409)) => {
            Outcome::failed(reason, describe(&error))
        }
        _ => Outcome::DONE,
    }
}
