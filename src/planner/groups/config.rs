//! What a group's template, policy and provider say about it.

use std::sync::Arc;

use super::settings::Settings;
use crate::{
    api::{AutoscalingPolicy, GroupOverrides, Mode, NodeDescription, NodeGroupTemplate, PriceSource, Time},
    model::{Fault, Group, Instance, Ledger},
    planner::{
        Access, Inputs,
        ownership::{Owned, name_of},
    },
};

/// The facts about a group that its survey starts from.
pub(crate) struct GroupConfig<'a> {
    pub template: &'a NodeGroupTemplate,
    pub policy: &'a AutoscalingPolicy,
    /// The group as its provider last listed it.
    pub cloud: &'a Group,
    /// The ledger as the pass found it.
    pub stored_ledger: &'a Arc<Ledger>,
    pub(super) access: Access,
    /// DryRun if the template or the policy says so, or if the policy is wholly paused or is giving way to Cluster Autoscaler.
    pub mode: Mode,
    pub settings: Settings,
    /// The group's entry in `spec.groups`.
    entry: GroupOverrides,
    /// The template's minimum, within the provider's bounds.
    stated_min_size: u32,
    /// `None` if neither the template nor the provider gives a maximum size.
    pub max_size: Option<u32>,
}

fn within_bounds(size: u32, cloud: &Group) -> u32 {
    size.min(cloud.max_size.unwrap_or(u32::MAX)).max(cloud.min_size)
}

impl<'a> GroupConfig<'a> {
    /// `None` if the template's policy does not exist.
    pub(super) fn new((template, state): Owned<'a>, inputs: &'a Inputs<'_>) -> Option<Self> {
        let (spec, cloud) = (&template.spec, &*state.group);
        let policy = inputs.policies.get(&spec.policy_name)?;
        let acts = spec.mode == Mode::Active && inputs.acts(policy);
        let entries = spec.groups.iter().filter(|(name, _)| cloud.id.is_called(name));
        Some(Self {
            entry: entries.max_by_key(|(name, _)| name.len()).map(|(_, entry)| *entry).unwrap_or_default(),
            template,
            policy,
            cloud,
            stored_ledger: &state.ledger,
            access: state.access,
            mode: if acts { Mode::Active } else { Mode::DryRun },
            settings: Settings::resolve(&spec.overrides(), &cloud.overrides, &policy.spec),
            stated_min_size: within_bounds(spec.min_size.unwrap_or(0), cloud),
            max_size: spec.max_size.map(|size| within_bounds(size, cloud)).or(cloud.max_size),
        })
    }

    /// The provider's warnings, and the template's sizes that the provider does not allow.
    pub(super) fn problems(&self) -> Vec<String> {
        let (spec, mut problems) = (&self.template.spec, self.cloud.warnings.clone());
        for (field, size) in [("minSize", spec.min_size), ("maxSize", spec.max_size)] {
            if let Some(size) = size.filter(|size| within_bounds(*size, self.cloud) != *size) {
                problems.push(format!(
                    "spec.{field} {size} is outside the provider's bounds, so {} applies",
                    within_bounds(size, self.cloud)
                ));
            }
        }
        problems
    }

    /// What the template, the group's tags and its instance type say of a new node, strongest first.
    pub(super) fn descriptions(&self) -> impl DoubleEndedIterator<Item = &'a NodeDescription> + use<'a> {
        self.template.spec.expected_node.iter().chain([&self.cloud.tagged, &self.cloud.instance_type])
    }

    /// Whether `spec.expectedNode.taints` has a taint with this key.
    pub(super) fn states_taint(&self, key: &str) -> bool {
        self.template
            .spec
            .expected_node
            .iter()
            .flat_map(|stated| &stated.taints)
            .any(|taint| taint.key == key)
    }

    /// Whether any description of the group's nodes has a taint with this key.
    pub(super) fn lists_taint(&self, key: &str) -> bool {
        self.descriptions().flat_map(|description| &description.taints).any(|taint| taint.key == key)
    }

    /// Whether any source declares a startup taint with this key. Sources often disagree on the effect.
    pub(super) fn is_startup_taint(&self, key: &str) -> bool {
        self.descriptions().flat_map(|description| &description.startup_taints).any(|taint| taint.key == key)
    }

    pub(crate) fn template_name(&self) -> &'a str {
        name_of(self.template)
    }

    pub(crate) fn policy_name(&self) -> &'a str {
        name_of(self.policy)
    }

    pub(crate) fn priority(&self) -> i32 {
        self.entry.priority.or(self.cloud.tagged_choice.priority).unwrap_or(self.template.spec.priority)
    }

    /// What is stated for this group alone beats what is stated for all of its template's groups.
    pub(super) fn stated_price(&self) -> Option<(f64, PriceSource)> {
        let prices = [
            (self.entry.hourly_price, PriceSource::Template),
            (self.cloud.tagged_choice.hourly_price, PriceSource::Tag),
            (self.template.spec.hourly_price, PriceSource::Template),
            (self.cloud.hourly_price, PriceSource::Provider),
        ];
        prices.into_iter().find_map(|(price, source)| Some((price?, source)))
    }

    pub(crate) fn is_atomic(&self) -> bool {
        self.template.spec.atomic
    }

    pub(super) fn generation(&self) -> i64 {
        self.template.metadata.generation.unwrap_or_default()
    }

    pub(crate) fn expendable_below(&self) -> i32 {
        self.policy.spec.scale_up.expendable_below_priority
    }

    /// Whether waiting pods are nominated for the group's new nodes.
    pub(crate) fn nominates(&self) -> bool {
        self.mode == Mode::Active && self.policy.spec.steering.waiting_pods
    }

    pub(crate) fn is_fresh(&self) -> bool {
        self.access == Access::Fresh && !matches!(self.cloud.fault, Some(Fault::Unreadable(_)))
    }

    pub(crate) fn may_change(&self) -> bool {
        self.mode == Mode::Active && self.is_fresh() && self.cloud.fault.is_none()
    }

    /// The group's size, including an order that the last read may not show.
    pub(super) fn size_with(&self, ledger: &Ledger) -> u32 {
        let newest = ledger.orders.last().filter(|it| !it.confirmed || self.access == Access::Stale);
        newest.map_or(0, |order| order.wanted).max(self.cloud.size)
    }

    /// The minimum size in force. An atomic group with a nonzero minimum must have all of its nodes, except during a
    /// rollback.
    pub(super) fn min_size_with(&self, ledger: &Ledger) -> u32 {
        if ledger.incomplete {
            self.cloud.min_size
        } else if self.is_atomic() && self.stated_min_size > 0 {
            self.max_size.unwrap_or(self.stated_min_size)
        } else {
            self.stated_min_size
        }
    }

    /// The time by which an instance must be a usable node.
    pub(super) fn deadline(&self, instance: &Instance) -> Time {
        instance.launched + self.settings.max_provision_time.get()
    }
}
