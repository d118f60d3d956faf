//! The results of a pass, as reports for the status of each policy and template.

mod costs;
mod policy;
mod roll;
mod template;

pub(crate) use self::{costs::GroupCost, policy::PolicyReport, template::TemplateReport};
pub(super) use self::{
    costs::costs,
    policy::{hourly_cost, policies},
    template::templates,
};

/// Rounds away the floating-point error that adding up prices leaves.
pub(crate) fn round_price(amount: f64) -> f64 {
    (amount * 1e6).round() / 1e6 + 0.0
}
