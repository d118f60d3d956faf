//! Which nodes can go, and why the others stay.
//!
//! [`Search`] starts removals, and [`PermitReview`] says whether those under way may go on.
//! The reasons for a node to stay are listed in [`StayReason`], and those that a pod gives in [`Blocker`].

mod all_reasons;
mod blocker;
mod budget;
mod candidate;
mod consolidation;
mod decisions;
mod eviction;
mod guards;
mod last_replica;
mod permits;
mod pod_budgets;
mod relocation;
mod repair;
mod replacement;
mod rotation;
mod search;
mod stay;
mod successor_delay;
mod successors;
mod surge;
mod surplus;
mod swap;
mod swap_choice;
mod swap_search;
mod unbound;
mod unrequested;

pub(crate) use self::stay::StayReason;
pub(super) use self::{
    blocker::Blocker,
    budget::Budgets,
    decisions::Decisions,
    last_replica::Move,
    permits::PermitReview,
    repair::Repairs,
    rotation::RunningRotations,
    search::Search,
    surge::surge_record,
    swap::{RunningSwaps, leaving_nodes},
    unbound::LazyUnboundPods,
    unrequested::unrequested_costs,
};
pub use self::{
    eviction::EvictionRules,
    surge::{Restoration, restorations},
};
