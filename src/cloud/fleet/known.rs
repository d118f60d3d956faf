//! Which groups each template has, with the ledgers of the groups that no poll of this term has shown.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use kube::ResourceExt;

use crate::{
    api::{NodeGroupTemplate, NodeGroupTemplateSpec},
    cloud::node_groups::Result,
    model::{Change, Footprint, Group, GroupId, Ledger},
    planner::{
        Access, GroupState, TemplateState,
        writer::{CachedGroup, LedgerRead, ProviderError, Tick},
    },
};

/// A template's groups, each with its ledger where that had to be read.
pub(super) type Poll = Result<Vec<(Group, Option<LedgerRead>)>>;

#[derive(Default)]
pub(super) struct KnownGroups {
    ticks: Tick,
    /// By the template's name.
    listings: BTreeMap<String, Listing>,
    pub groups: BTreeMap<GroupId, CachedGroup>,
    /// The ledgers of the groups that their templates have not listed yet.
    pub unread: BTreeMap<GroupId, Arc<Ledger>>,
}

/// What the polls of one template have shown.
struct Listing {
    /// The template as it was at the last poll.
    template: NodeGroupTemplate,
    /// `None` if no poll has succeeded.
    groups: Option<Vec<GroupId>>,
    /// The template may have an order open, and the last poll failed in a way that may pass.
    is_in_doubt: bool,
    /// The last poll failed in a way that will not pass.
    is_refused: bool,
}

impl Listing {
    fn is_for(&self, template: &NodeGroupTemplate) -> bool {
        self.template.spec.provider == template.spec.provider
    }
}

impl KnownGroups {
    pub(super) fn tick(&mut self) -> Tick {
        self.ticks += 1;
        self.ticks
    }

    /// Takes in a poll that began at this tick. `has_ledgers` is false if the stored ledgers could not be listed.
    pub(super) fn observe(
        &mut self,
        template: &NodeGroupTemplate,
        poll: Poll,
        has_ledgers: bool,
        began: Tick,
    ) -> Change {
        let mut old = self.listings.remove(&template.name_any());
        // A template whose provider settings have changed may well reach the same groups.
        for id in old.take_if(|old| !old.is_for(template)).and_then(|old| old.groups).into_iter().flatten() {
            self.unread.extend(self.groups.get(&id).map(|cached| (id, cached.ledger().clone())));
        }
        let is_refused = matches!(poll, Err(ProviderError::Refused(_)));
        let had_orders = || self.unread_of(template).iter().any(|it| !it.ledger.orders.is_empty());
        let is_in_doubt = poll.is_err() && !is_refused && (!has_ledgers || had_orders());
        let mut change = Change::from(old.as_ref().is_none_or(|old| old.is_refused != is_refused));
        let old_groups = old.and_then(|old| old.groups);
        let groups = match poll {
            Ok(polled) => {
                let ids = Some(polled.iter().map(|(group, _)| group.id.clone()).collect());
                if ids != old_groups {
                    change = Change::Urgent;
                }
                self.unread.retain(|_, ledger| template.metadata.uid.as_ref() != Some(&ledger.template));
                for (group, ledger) in polled {
                    self.unread.remove(&group.id);
                    let cached = self
                        .groups
                        .entry(group.id.clone())
                        .or_insert_with_key(|id| CachedGroup::new(id.clone()));
                    change = change.max(cached.observe_poll(group, ledger, began));
                }
                ids
            }
            Err(_) => {
                for id in old_groups.iter().flatten() {
                    change = change
                        .max(self.groups.get_mut(id).map_or(Change::None, CachedGroup::observe_failed_poll));
                }
                old_groups
            }
        };
        self.listings.insert(
            template.name_any(),
            Listing { template: template.clone(), groups, is_in_doubt, is_refused },
        );
        change
    }

    /// Forgets the templates that are gone, and the groups that no template lists.
    pub(crate) fn prune(&mut self, exists: impl Fn(&str) -> bool) {
        self.listings.retain(|name, _| exists(name));
        let listed: BTreeSet<_> =
            self.listings.values().flat_map(|listing| listing.groups.iter().flatten()).collect();
        self.groups.retain(|id, cached| listed.contains(id) || cached.is_reserved());
    }

    pub(super) fn state_of(&self, name: &str, template: Arc<NodeGroupTemplate>) -> TemplateState {
        let listing = self.listings.get(name).filter(|listing| listing.is_for(&template));
        let groups = match listing.and_then(|listing| listing.groups.as_ref()) {
            Some(ids) => {
                Some(ids.iter().filter_map(|id| self.groups.get(id).map(CachedGroup::state)).collect())
            }
            None => self.groups_from_ledgers(&template, listing.is_some_and(|listing| listing.is_refused)),
        };
        TemplateState { template, groups }
    }

    /// A stand-in without a provider for each group of an invalid template, since its machines are still there.
    pub(crate) fn stand_ins(&self, is_invalid: impl Fn(&str) -> bool) -> Vec<TemplateState> {
        let read = self.groups.iter().map(|(id, cached)| (id, cached.ledger()));
        let state = |(id, ledger): (&GroupId, &Arc<Ledger>)| {
            let footprint = ledger.footprint.as_ref().filter(|it| is_invalid(&it.template))?;
            let spec = NodeGroupTemplateSpec { policy_name: footprint.policy.clone(), ..Default::default() };
            let template = Arc::new(NodeGroupTemplate::new(&footprint.template, spec));
            Some(TemplateState { template, groups: Some(vec![unread(id, ledger)]) })
        };
        read.chain(&self.unread).filter_map(state).collect()
    }

    pub(crate) fn may_hide_orders(&self, template: &str) -> bool {
        self.listings.get(template).is_none_or(|listing| listing.groups.is_none() && listing.is_in_doubt)
    }

    /// The groups that the template's last good poll listed.
    pub(super) fn listed_by(&self, template: &str) -> impl Iterator<Item = &CachedGroup> {
        let ids = self.listings.get(template).into_iter().flat_map(|listing| listing.groups.iter().flatten());
        ids.filter_map(|id| self.groups.get(id))
    }

    pub(super) fn write_error(&self, template: &str) -> Option<String> {
        let mut ids = self.listings.get(template)?.groups.iter().flatten();
        ids.find_map(|id| Some(format!("{id}: {}", self.groups.get(id)?.write_error()?)))
    }

    /// The name of the polled template that has this UID.
    pub(crate) fn template_with_uid(&self, uid: &str) -> Option<String> {
        let mut templates = self.listings.values().map(|listing| &listing.template);
        templates.find(|template| template.metadata.uid.as_deref() == Some(uid)).map(ResourceExt::name_any)
    }

    /// The unread groups that the template may still have, by the ledgers that it has written.
    fn unread_of(&self, template: &NodeGroupTemplate) -> Vec<GroupState> {
        let (named, uid) = (GroupId::named_by(template), template.metadata.uid.as_ref());
        let belongs = |(id, ledger): &(&GroupId, &Arc<Ledger>)| match &named {
            Some(named) => named == *id,
            None => Some(&ledger.template) == uid && Some(id.provider) == template.spec.provider.kind(),
        };
        self.unread.iter().filter(belongs).map(|(id, ledger)| unread(id, ledger)).collect()
    }

    /// The groups of a template that no poll has shown. `None` if nothing at all is known.
    fn groups_from_ledgers(&self, template: &NodeGroupTemplate, is_refused: bool) -> Option<Vec<GroupState>> {
        let mut groups = self.unread_of(template);
        // A mistyped name has no machines, and must not take a share of the limits.
        if let Some(provider) = template.spec.provider.kind().filter(|_| groups.is_empty() && is_refused) {
            let id = GroupId::named_by(template).unwrap_or(GroupId { provider, name: template.name_any() });
            let empty = Ledger { footprint: Some(Footprint::default()), ..Ledger::default() };
            groups.push(unread(&id, &Arc::new(empty)));
        }
        Some(groups).filter(|groups| !groups.is_empty())
    }
}

fn unread(id: &GroupId, ledger: &Arc<Ledger>) -> GroupState {
    GroupState { group: Arc::new(Group::new(id.clone())), ledger: ledger.clone(), access: Access::Unread }
}
