//! Every decision of the HealthProbePolicies: what to probe, which conditions to write, and which nodes to taint.
//!
//! [`PolicySet::survey`] looks at all nodes, and [`PolicySet::node_health`] at one.

mod assignment;
mod conditions;
mod diagnosis;
mod node;
mod policies;
mod report;
mod survey;
mod verdict;

pub use self::{
    assignment::{AgentWork, Assignment, Check, KernelCheck, Key, Sample},
    conditions::ConditionChange,
    node::Readings,
    policies::PolicySet,
    report::ProbeFlaw,
    survey::Survey,
};
pub(crate) use self::{node::NodeHealth, report::HealthReport, survey::Halt, verdict::ProbeVerdict};
