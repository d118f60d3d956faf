//! The conditions that a pass finds for ProvisioningRequests.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    model::{ProvisioningRequest, RequestClass},
    planner::{Inputs, RequestCondition, RequestReply},
};

const ACCEPTED: &str = "Accepted";
pub(super) const PROVISIONED: &str = "Provisioned";
pub(super) const BOOKING_EXPIRED: &str = "BookingExpired";
pub(super) const FAILED: &str = "Failed";

/// The conditions that each request should have, by `namespace/name`, whether or not its status shows them already.
#[derive(Default)]
pub(crate) struct Replies(BTreeMap<String, RequestReply>);

impl Replies {
    pub(super) fn delete(&mut self, request: &Arc<ProvisioningRequest>) {
        self.reply_to(request).is_obsolete = true;
    }

    pub(super) fn accept(&mut self, request: &Arc<ProvisioningRequest>) {
        self.set(request, ACCEPTED, true, "Accepted", "Tidegate serves this request");
    }

    pub(super) fn confirm(&mut self, request: &Arc<ProvisioningRequest>) {
        let reason = match request.class {
            RequestClass::CheckCapacity => "CapacityIsFound",
            RequestClass::AtomicScaleUp => "CapacityIsProvisioned",
        };
        self.set(request, PROVISIONED, true, reason, "Room for all its pods is booked");
    }

    pub(super) fn set(
        &mut self,
        request: &Arc<ProvisioningRequest>,
        kind: &'static str,
        holds: bool,
        reason: &'static str,
        message: impl ToString,
    ) {
        self.reply_to(request).conditions.push(RequestCondition::new(kind, holds, reason, message));
    }

    fn reply_to(&mut self, request: &Arc<ProvisioningRequest>) -> &mut RequestReply {
        let empty = || RequestReply { request: request.clone(), conditions: Vec::new(), is_obsolete: false };
        self.0.entry(request.to_string()).or_insert_with(empty)
    }

    /// How many requests have been accepted, but not examined further in this pass.
    pub(crate) fn unanswered(&self) -> usize {
        let latest = self.0.values().filter_map(|reply| reply.conditions.last());
        latest.filter(|it| it.kind == ACCEPTED).count()
    }

    /// The last condition that this pass has set on each request.
    pub(crate) fn verdicts(self) -> Vec<(String, RequestCondition)> {
        self.0.into_iter().filter_map(|(key, mut reply)| Some((key, reply.conditions.pop()?))).collect()
    }

    /// The conditions that differ from each request's status, and the requests to delete.
    pub(crate) fn changes(self, inputs: &Inputs<'_>) -> BTreeMap<String, RequestReply> {
        // Tidegate answers requests only while some policy is acting.
        let mut replies = if inputs.any_policy_acts() { self.0 } else { BTreeMap::new() };
        replies.retain(|_, RequestReply { request, conditions, is_obsolete }| {
            conditions.retain(|new| {
                let old = request.condition(new.kind);
                old.is_none_or(|old| {
                    (old.status == "True") != new.holds
                        || old.reason != new.reason
                        || (!new.holds && old.message != new.message)
                })
            });
            *is_obsolete || !conditions.is_empty()
        });
        replies
    }
}
