//! What each group costs, and how much of that no pod has asked for.

use super::round_price;
use crate::planner::{draft::Draft, groups::Groups, scale_down::unrequested_costs};

#[derive(Clone, Debug, PartialEq)]
pub struct GroupCost {
    pub policy: String,
    pub template: String,
    pub group: String,
    pub size: u32,
    pub hourly_cost: f64,
    pub unrequested_hourly_cost: f64,
}

/// The costs of the groups that have machines.
pub(in crate::planner) fn costs(groups: &Groups<'_>, draft: &Draft<'_>) -> Vec<GroupCost> {
    let costs = groups.iter().filter(|group| group.size() > 0).map(|group| GroupCost {
        policy: group.policy_name().into(),
        template: group.template_name().into(),
        group: group.cloud.id.name.clone(),
        size: group.size(),
        hourly_cost: round_price(group.hourly_cost()),
        unrequested_hourly_cost: round_price(unrequested_costs(group, draft).map(|(_, cost)| cost).sum()),
    });
    costs.collect()
}
