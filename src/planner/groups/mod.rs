//! Each node group as one pass sees it: with its template, its policy, its machines and its ledger.
//!
//! [`survey`] brings each group's ledger up to date, step by step. The rest of the pass only reads the result.

mod arrivals;
mod atomic;
mod backlog;
mod config;
mod daemons;
mod devices;
mod drift;
mod expected;
mod failures;
mod growth;
mod health;
mod inventory;
mod learning;
mod lookup;
mod misses;
mod orders;
mod outdated;
mod prices;
mod registration;
mod repairs;
mod rivals;
mod settings;
mod settling;
mod slices;
mod survey;
mod taints;
mod termination;
mod trial;
mod unplanned;
mod update;
mod usage;
mod view;
mod zones;

use std::{collections::BTreeMap, ops::Index, time::Duration};

pub(crate) use self::growth::GrowthBlocker;
pub(super) use self::{
    arrivals::Arrival,
    expected::ExpectedNode,
    health::ClusterHealth,
    inventory::{Machine, MachineState},
    prices::GroupPrices,
    repairs::RepairHistory,
    survey::survey,
    trial::TrialState,
    unplanned::was_moved,
    usage::Usage,
    view::{GroupView, MachineKind},
    zones::Zones,
};
use super::{
    index::{IndexVec, typed_index},
    stage::PassStage,
};
use crate::api::AutoscalingPolicy;

/// How long a ledger keeps a size reversal or a lapsed backoff.
const FAILURE_MEMORY: Duration = Duration::from_secs(24 * 3600);

typed_index! {
    /// A group's index in [`Groups`], valid for one pass.
    GroupIndex
}

/// The groups that a pass manages, in the order of their ids. None can be changed through this type.
pub(super) struct Groups<'a> {
    views: IndexVec<GroupIndex, GroupView<'a>>,
    /// What each policy's unreadable groups use of its limits, by policy name.
    unread_usage: BTreeMap<&'a str, Usage>,
}

impl<'a> Groups<'a> {
    pub(super) fn len(&self) -> usize {
        self.views.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &GroupView<'a>> {
        self.views.iter()
    }

    pub(crate) fn planned_in(&self, stage: PassStage) -> impl Iterator<Item = &GroupView<'a>> {
        self.iter().filter(move |group| stage.plans(group.mode))
    }

    pub(crate) fn of_policy(&self, policy: &AutoscalingPolicy) -> impl Iterator<Item = &GroupView<'a>> {
        self.iter().filter(move |group| std::ptr::eq(group.policy, policy))
    }

    /// The policy's groups that this stage decides for.
    pub(crate) fn of_policy_in(
        &self,
        policy: &AutoscalingPolicy,
        stage: PassStage,
    ) -> impl Iterator<Item = &GroupView<'a>> {
        self.of_policy(policy).filter(move |group| stage.plans(group.mode))
    }

    /// One value for each group.
    pub(super) fn map<T>(&self, value: impl FnMut(&GroupView<'a>) -> T) -> IndexVec<GroupIndex, T> {
        self.views.map(value)
    }

    pub(crate) fn unread_usage(&self, policy: &str) -> Usage {
        self.unread_usage.get(policy).cloned().unwrap_or_default()
    }
}

impl<'a> Index<GroupIndex> for Groups<'a> {
    type Output = GroupView<'a>;

    fn index(&self, index: GroupIndex) -> &GroupView<'a> {
        &self.views[index]
    }
}
