//! Every decision of a TargetGroupBinding: what to register, which gates to open, and what may leave.
//!
//! [`Round`] is the entry point. The other modules hold the rules that it applies.

mod changes;
mod desired;
mod endpoints;
mod gates;
mod injection;
mod port_ranges;
mod removals;
mod resolver;
mod rollout;
mod room;
mod round;
mod rules;
mod stopped;

pub(crate) use self::{
    changes::Changes,
    desired::DesiredTargets,
    rollout::lacks_gate,
    room::{Shortage, shortage},
    round::GateWrite,
    rules::owner_names,
};
use self::{
    changes::changes,
    desired::{Backend, BackendStatus, ServiceProblem},
    gates::gate_states,
    removals::{RemovalRequest, releases},
    resolver::Resolver,
};
pub use self::{
    gates::GateState,
    injection::{Injection, inject},
    removals::Marked,
    rollout::{RolloutSafety, propagation_delay, rollout_safety},
    round::{
        Alone, Answer, CallResult, Conclusion, Memory, Next, Observed, Obstacle, Peers, Reply, Round,
        RoundError, RoundOutcome, Step, Urgency,
    },
};
use crate::{
    api::{TargetGroupBinding, TargetType},
    model::Service,
};

/// The `namespace/name` of the binding.
fn key_of(binding: &TargetGroupBinding) -> String {
    in_namespace_of(binding, binding.metadata.name.as_deref().unwrap_or_default())
}

/// The `namespace/name` of the binding's Service.
pub(crate) fn service_of(binding: &TargetGroupBinding) -> String {
    in_namespace_of(binding, &binding.spec.service_ref.name)
}

fn in_namespace_of(binding: &TargetGroupBinding, name: &str) -> String {
    format!("{}/{name}", binding.metadata.namespace.as_deref().unwrap_or_default())
}

/// Whether nodes may be the binding's targets, as far as can be told without asking the load balancer.
pub(crate) fn may_target_nodes(binding: &TargetGroupBinding, service: &Service) -> bool {
    binding.spec.target_type != Some(TargetType::Ip)
        && service.port(&binding.spec.service_ref.port).is_some_and(|port| port.node_port.is_some())
}

/// Whether evicting one pod may take a target away, as far as can be told without asking the load balancer.
pub(crate) fn may_follow_pods(binding: &TargetGroupBinding, service: &Service) -> bool {
    binding.spec.target_type != Some(TargetType::Instance) || service.is_local
}
