//! The status that a pass finds for a CapacityBuffer.

use std::sync::Arc;

use super::{Buffer, Grant};
use crate::{
    api::{HeadroomStatus, names},
    model::{BufferSource, BufferStatus, CapacityBuffer, LocalReference},
    planner::{Inputs, RequestCondition},
};

const READY: &str = "ReadyForProvisioning";
const PROVISIONING: &str = "Provisioning";
const LIMITED: &str = "LimitedByQuotas";
/// Starts the message of a `Provisioning` condition that Tidegate has written.
const OURS: &str = "Tidegate keeps room for";

#[derive(Clone, Debug, PartialEq)]
pub struct BufferReply {
    /// The buffer as the pass read it.
    pub buffer: Arc<CapacityBuffer>,
    pub status: BufferStatus,
    pub conditions: Vec<RequestCondition>,
}

impl Buffer<'_> {
    /// `room` is what the pass has found for the buffer's placeholders.
    pub(in crate::planner) fn reply(&self, room: Option<&HeadroomStatus>) -> BufferReply {
        let mut status = BufferStatus {
            provisioning_strategy: Some(names::ACTIVE_CAPACITY.into()),
            ..BufferStatus::default()
        };
        let conditions = match &self.grant {
            Ok(grant) => {
                if let Some(BufferSource::PodTemplate(name)) = &self.object.source {
                    status.pod_template_ref = Some(LocalReference { name: name.clone() });
                }
                (status.replicas, status.pod_template_generation) =
                    (Some(grant.replicas), grant.template_generation);
                let ready = RequestCondition::new(
                    READY,
                    true,
                    "AttributesSetSuccessfully",
                    "Its pods and their number are known",
                );
                [ready, limited(grant)].into_iter().chain(room.map(provisioning)).collect()
            }
            Err(it) => [READY, PROVISIONING, LIMITED]
                .map(|kind| RequestCondition::new(kind, false, it.reason, &it.message))
                .into(),
        };
        BufferReply { buffer: self.object.clone(), status, conditions }
    }

    /// Whether the buffer's status is Tidegate's to write. While no acting policy serves any buffer, another autoscaler
    /// may, and only a status of our own is withdrawn.
    pub(in crate::planner) fn is_ours_to_answer(&self, inputs: &Inputs<'_>) -> bool {
        let acting = || inputs.policies.values().filter(|policy| inputs.acts(policy));
        let was_ours = || self.object.conditions.iter().any(|it| it.message.starts_with(OURS));
        match self.policies.first() {
            Some(policy) => inputs.acts(policy),
            None => acting().any(|policy| policy.spec.capacity_buffers.is_some() || was_ours()),
        }
    }
}

fn pods(count: u32) -> &'static str {
    if count == 1 { "pod" } else { "pods" }
}

fn limited(Grant { replicas, asked, limit, .. }: &Grant) -> RequestCondition {
    let message = match limit {
        Some(limit) => format!("It asks for {asked} {}, and {limit} allows {replicas}", pods(*asked)),
        None => "No quota or policy limits it".into(),
    };
    RequestCondition::new(LIMITED, limit.is_some(), "ResourceQuotasAllocated", message)
}

fn provisioning(
    HeadroomStatus { wanted, available, coming, message, .. }: &HeadroomStatus,
) -> RequestCondition {
    let pods = pods(*wanted);
    let counts = format!("{OURS} {available} of its {wanted} {pods}, and room for {coming} is on order");
    match message {
        _ if *wanted == 0 => {
            RequestCondition::new(PROVISIONING, false, "BufferIsEmpty", format!("{OURS} no pod"))
        }
        Some(why) => {
            RequestCondition::new(PROVISIONING, false, "CapacityIsNotFound", format!("{counts}: {why}"))
        }
        None => RequestCondition::new(PROVISIONING, true, "FakePodsInjected", counts),
    }
}

impl BufferReply {
    /// The reason and the message of `Provisioning`, followed by any limit.
    pub(crate) fn summary(&self) -> (&'static str, String) {
        let find = |kind| self.conditions.iter().find(|it| it.kind == kind);
        let shown = find(PROVISIONING).into_iter().chain(find(LIMITED).filter(|it| it.holds));
        let message = shown.map(|it| it.message.as_str()).collect::<Vec<_>>().join(". ");
        (find(PROVISIONING).map_or("", |it| it.reason), message)
    }

    /// Whether the buffer shows anything else so far.
    pub(in crate::planner) fn is_news(&self) -> bool {
        let is_shown = |new: &RequestCondition| {
            self.buffer.conditions.iter().any(|old| {
                (&*old.type_, old.status == "True", &*old.reason, &old.message, old.observed_generation)
                    == (new.kind, new.holds, new.reason, &new.message, self.buffer.generation)
            })
        };
        self.status != self.buffer.status || !self.conditions.iter().all(is_shown)
    }
}
