//! Answers ProvisioningRequests. What has been booked is read from their conditions, so a restart keeps it.

mod placeholders;
mod search;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use self::placeholders::{Consumers, Flaw, PodSets};
use super::{
    Inputs, Reply, RequestCondition,
    clock::{Clock, Timer},
    scale_up::Need,
};
use crate::{
    api::Time,
    model::{Pod, ProvisioningRequest, RequestClass},
};

const ACCEPTED: &str = "Accepted";
const PROVISIONED: &str = "Provisioned";
pub(super) const BOOKING_EXPIRED: &str = "BookingExpired";
const FAILED: &str = "Failed";

/// How long room is held for pods that have not come.
const BOOKING: Duration = Duration::from_secs(600);
/// How long a request may wait, and how long it is kept after that.
const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);
const MAX_MESSAGE_BYTES: usize = 2000;

pub(super) struct Requests<'a> {
    inputs: &'a Inputs<'a>,
    /// Those that have yet to find room.
    open: Vec<(&'a Arc<ProvisioningRequest>, PodSets)>,
    /// The placeholders of those that have.
    pub booked: Vec<(Need, Arc<Pod>)>,
    /// What holds of each, whether or not its status says so already.
    findings: BTreeMap<String, Reply>,
}

fn need_of(request: &ProvisioningRequest) -> Need {
    match request.class {
        RequestClass::CheckCapacity => Need::Checked,
        RequestClass::AtomicScaleUp => Need::Requested,
    }
}

impl<'a> Requests<'a> {
    pub fn review(inputs: &'a Inputs<'a>, clock: &mut Clock<'_>) -> Self {
        let mut requests = Self { inputs, open: Vec::new(), booked: Vec::new(), findings: BTreeMap::new() };
        let consumers = Consumers::new(inputs.cluster);
        for request in inputs.cluster.requests.values() {
            let (provisioned, failed) = (request.since(PROVISIONED), request.since(FAILED));
            let promised = Timer::Booked(request.uid.clone());
            if provisioned.max(failed).is_some_and(|settled| clock.has_passed(settled + WEEK)) {
                requests.reply_to(request).is_obsolete = true;
            } else if failed.is_some() || request.since(BOOKING_EXPIRED).is_some() {
                continue;
            } else if let Some(since) = provisioned {
                requests.hold(request, since, &consumers, clock);
            } else if clock.is_running(&promised) {
                requests.accept(request);
                requests.confirm(request);
                requests.hold(request, clock.since(promised), &consumers, clock);
            } else {
                requests.accept(request);
                requests.admit(request, clock);
            }
        }
        requests
    }

    fn admit(&mut self, request: &'a Arc<ProvisioningRequest>, clock: &mut Clock<'_>) {
        let patience = match request.parameters.get("ValidUntilSeconds").map(|text| text.parse::<u32>()) {
            Some(Ok(seconds)) => Duration::from_secs(seconds.into()),
            Some(Err(_)) => {
                let message = "spec.parameters.ValidUntilSeconds: write a whole number of seconds";
                return self.tell(request, FAILED, true, "InvalidParameter", message);
            }
            None => WEEK,
        };
        if request.created.is_some_and(|created| clock.has_passed(created + patience)) {
            return self.tell(request, FAILED, true, "Expired", "No room was found in time");
        }
        match PodSets::of(request, self.inputs.cluster) {
            Ok(pods) => self.open.push((request, pods)),
            // Its template may yet be applied.
            Err(flaw @ Flaw::NoTemplate(_)) => {
                self.tell(request, PROVISIONED, false, "FailedToCheckCapacity", flaw)
            }
            Err(flaw) => self.tell(request, FAILED, true, "FailedToCreatePods", flaw),
        }
    }

    /// Holds room for its pods that are not bound yet.
    fn hold(
        &mut self,
        request: &Arc<ProvisioningRequest>,
        since: Time,
        consumers: &Consumers<'_>,
        clock: &mut Clock<'_>,
    ) {
        let (consumers, pods) =
            (consumers.of(request), request.pod_sets.iter().map(|(_, count)| *count as usize));
        if consumers.len() >= pods.sum() {
            self.tell(
                request,
                BOOKING_EXPIRED,
                true,
                "CapacityBookingConsumed",
                "All its pods are scheduled",
            );
        } else if clock.has_passed(since + BOOKING) {
            let message = "Its room is no longer held";
            self.tell(request, BOOKING_EXPIRED, true, "CapacityReservationTimeExpired", message);
        } else {
            match PodSets::of(request, self.inputs.cluster) {
                Ok(sets) => {
                    self.booked.extend(sets.without(consumers).pods().map(|pod| (need_of(request), pod)))
                }
                Err(flaw) => self.tell(request, FAILED, true, "FailedToBookCapacity", flaw),
            }
        }
    }

    fn accept(&mut self, request: &Arc<ProvisioningRequest>) {
        self.tell(request, ACCEPTED, true, "Accepted", "Tidegate serves this request");
    }

    fn confirm(&mut self, request: &Arc<ProvisioningRequest>) {
        let reason = match request.class {
            RequestClass::CheckCapacity => "CapacityIsFound",
            RequestClass::AtomicScaleUp => "CapacityIsProvisioned",
        };
        self.tell(request, PROVISIONED, true, reason, "Room for all its pods is booked");
    }

    fn tell(
        &mut self,
        request: &Arc<ProvisioningRequest>,
        kind: &'static str,
        holds: bool,
        reason: &'static str,
        message: impl ToString,
    ) {
        let mut message = message.to_string();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        self.reply_to(request).conditions.push(RequestCondition { kind, holds, reason, message });
    }

    fn reply_to(&mut self, request: &Arc<ProvisioningRequest>) -> &mut Reply {
        let empty = || Reply { request: request.clone(), conditions: Vec::new(), is_obsolete: false };
        self.findings.entry(request.to_string()).or_insert_with(empty)
    }

    /// Whether any policy acts, so that requests are ours to answer.
    fn is_ours(&self) -> bool {
        self.inputs.policies.values().any(|policy| self.inputs.acts(policy))
    }

    /// How many have been told no more than that they are accepted.
    pub fn unanswered(&self) -> usize {
        let last_words = self.findings.values().filter_map(|reply| reply.conditions.last());
        last_words.filter(|it| it.kind == ACCEPTED).count()
    }

    /// The last word on each request that this pass has judged.
    pub fn verdicts(self) -> Vec<(String, RequestCondition)> {
        self.findings
            .into_iter()
            .filter_map(|(key, mut reply)| Some((key, reply.conditions.pop()?)))
            .collect()
    }

    /// What is news to each request.
    pub fn replies(self) -> BTreeMap<String, Reply> {
        let mut replies = if self.is_ours() { self.findings } else { BTreeMap::new() };
        replies.retain(|_, Reply { request, conditions, is_obsolete }| {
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
