//! Works out which placeholders each CapacityBuffer gets. [`Headroom`](super::headroom::Headroom) finds room for them.

mod allowance;
mod reply;
mod source;

use std::sync::Arc;

pub(crate) use self::reply::BufferReply;
use self::{allowance::Allowance, source::Sources};
use super::Inputs;
use crate::{
    api::{AutoscalingPolicy, Time},
    model::{CapacityBuffer, Interned, Operator, Pod, PodTerm, Requirement, Resources},
    simulator::requests_with_devices,
};

/// Each buffer costs every pass some work, so one namespace may have only this many served.
const MAX_PER_NAMESPACE: usize = 100;
/// Marks a buffer's placeholders with its namespace. No real pod has this label, since a key cannot contain a space.
const NAMESPACE_LABEL: &str = "buffer of";

pub(super) struct Buffer<'a> {
    pub object: &'a Arc<CapacityBuffer>,
    /// The policies whose groups may grow for the buffer.
    pub policies: Vec<&'a AutoscalingPolicy>,
    pub grant: Result<Grant, Refusal>,
}

/// The room that a buffer is allowed.
pub(super) struct Grant {
    pub placeholder: Arc<Pod>,
    pub replicas: u32,
    /// How many the buffer asks for.
    asked: u32,
    /// What allows fewer than that.
    limit: Option<String>,
    template_generation: Option<i64>,
}

pub(super) struct Refusal {
    reason: &'static str,
    message: String,
}

impl Refusal {
    fn invalid(message: impl Into<String>) -> Self {
        Self { reason: "InvalidSpec", message: message.into() }
    }

    fn not_served(message: String) -> Self {
        Self { reason: "NotServed", message }
    }
}

/// Every buffer, the oldest of a namespace first. `created` is the creation time to give placeholders.
pub(super) fn review<'a>(inputs: &'a Inputs<'a>, created: Time) -> Vec<Buffer<'a>> {
    let cluster = inputs.cluster;
    let mut objects: Vec<_> = cluster.buffers.values().collect();
    objects.sort_by_key(|it| (&it.namespace, it.created, &it.name));
    let (sources, mut buffers) = (Sources::new(cluster), Vec::new());
    for objects in objects.chunk_by(|a, b| a.namespace == b.namespace) {
        let namespace = &objects[0].namespace;
        let policies = policies_for(namespace, inputs);
        let mut allowance = Allowance::new(namespace, &policies, cluster);
        for (rank, object) in objects.iter().enumerate() {
            let grant = if policies.is_empty() {
                Err(Refusal::not_served(format!(
                    "No AutoscalingPolicy serves namespace {namespace}: an administrator must allow it in spec.capacityBuffers"
                )))
            } else if rank >= MAX_PER_NAMESPACE {
                Err(Refusal::not_served(format!(
                    "Only a namespace's {MAX_PER_NAMESPACE} oldest buffers are served"
                )))
            } else {
                grant(object, &sources, &mut allowance, created)
            };
            buffers.push(Buffer { object, policies: policies.clone(), grant });
        }
    }
    buffers
}

/// The acting policies that serve the namespace. If there are none, those in DryRun plan for its buffers.
fn policies_for<'a>(namespace: &str, inputs: &'a Inputs<'a>) -> Vec<&'a AutoscalingPolicy> {
    let serves = |policy: &&AutoscalingPolicy| {
        policy.spec.capacity_buffers.as_ref().is_some_and(|it| it.serves(namespace))
    };
    let (acting, others): (Vec<_>, Vec<_>) =
        inputs.policies.values().map(AsRef::as_ref).filter(serves).partition(|policy| inputs.acts(policy));
    if acting.is_empty() { others } else { acting }
}

fn grant(
    buffer: &CapacityBuffer,
    sources: &Sources<'_>,
    allowance: &mut Allowance,
    created: Time,
) -> Result<Grant, Refusal> {
    let (source, cluster) = (sources.of(buffer)?, sources.cluster);
    if !source.pod.shape.claims.is_empty() && !cluster.devices.are_simulated() {
        return Err(Refusal::invalid(
            "Its pods use resource claims, which Tidegate cannot read in this cluster",
        ));
    }
    let pod = sparing_other_buffers(Pod { name: buffer.name.as_str().into(), ..source.pod });
    let requests = requests_with_devices(&pod, &cluster.devices);
    let asked = asked_for(buffer, source.replicas, &requests)?;
    let (replicas, limit) = allowance.take(asked, &requests);
    Ok(Grant {
        placeholder: pod.placeholder_for(&format!("buffer/{buffer}"), created, cluster),
        replicas,
        asked,
        limit,
        template_generation: source.generation,
    })
}

/// The pod with an anti-affinity that does not select the placeholders of other namespaces' buffers. A pod that does not
/// exist must not cost another team its room.
fn sparing_other_buffers(pod: Pod) -> Pod {
    let (mut identity, mut shape) = ((*pod.identity).clone(), (*pod.shape).clone());
    identity.labels.set(NAMESPACE_LABEL.into(), identity.namespace.clone());
    let narrowed = |term: &PodTerm, operator| {
        let mut term = term.clone();
        term.pods.labels.0.push(Requirement { key: NAMESPACE_LABEL.into(), operator });
        term
    };
    let own = || Operator::In(vec![identity.namespace.clone()]);
    let terms = pod.shape.anti_affinity.iter();
    shape.anti_affinity =
        terms.flat_map(|it| [narrowed(it, Operator::DoesNotExist), narrowed(it, own())]).collect();
    Pod { identity: Interned::new(identity), shape: Interned::new(shape), ..pod }
}

/// The larger of `replicas` and `percentage`, within what `limits` holds.
fn asked_for(buffer: &CapacityBuffer, scale: Option<u32>, requests: &Resources) -> Result<u32, Refusal> {
    let by_percentage = buffer
        .percentage
        .zip(scale)
        .map(|(percent, scale)| (u64::from(percent) * u64::from(scale)).div_ceil(100));
    let wanted = buffer.replicas.map(u64::from).max(by_percentage);
    let by_limits = buffer.limits.iter().filter_map(|(resource, limit)| {
        limit.unsigned_abs().checked_div(requests.get(resource).unsigned_abs())
    });
    let asked = wanted.into_iter().chain(by_limits).min().ok_or_else(|| {
        Refusal::invalid("Set spec.replicas, spec.percentage with spec.scalableRef, or spec.limits on a resource that its pods request")
    })?;
    Ok(asked.try_into().unwrap_or(u32::MAX))
}
