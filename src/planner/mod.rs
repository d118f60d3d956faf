//! Every decision, as a pure function from the model, the policies and the time to what to add and remove, and why.
//!
//! The same inputs give the same plan. Searches are bounded by counted steps, never by time.

mod buffers;
mod changes;
mod clock;
mod concerns;
mod context;
mod draft;
mod forecast;
mod groups;
mod headroom;
pub mod health;
pub mod history;
mod index;
mod inputs;
mod memory;
pub mod notices;
mod ownership;
mod packing;
mod pass;
mod plan;
mod preview;
pub mod removal;
mod report;
mod requests;
mod scale_down;
mod scale_up;
mod stage;
pub mod steering;
pub mod targets;
mod timers;
pub mod writer;

pub(crate) use buffers::BufferReply;
pub(crate) use concerns::PolicyConcerns;
pub use forecast::{Forecast, Saving, Settled};
pub(crate) use groups::GrowthBlocker;
pub use inputs::{Access, GroupState, Inputs, TemplateState, WriteFailure};
pub use memory::{InterimMemory, PlannerMemory};
pub(crate) use ownership::Conflict;
pub use pass::Pass;
pub use plan::{Action, GroupChange, InstanceToEnd, Permit, Plan, Verdict};
pub(crate) use plan::{NewRemoval, Notice, RequestCondition, RequestReply, SoftTaintChange, Unplaced};
pub use preview::Preview;
pub(crate) use preview::{Destination, ManagedNode};
pub(crate) use report::{GroupCost, PolicyReport, TemplateReport, round_price};
pub(crate) use scale_down::StayReason;
pub use scale_down::{EvictionRules, Restoration, restorations};
