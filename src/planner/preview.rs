//! A pass for `tidegate plan` and `explain`. It lists the pods of each new node, and treats every wait such as
//! `unneededFor` as over.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    BufferReply, Inputs, NewRemoval, Pass, PlannerMemory, RequestCondition, StayReason, Unplaced, concerns,
    context::PassContext,
    draft::Draft,
    groups::GroupView,
    pass::Searched,
    report::{hourly_cost, round_price},
    scale_down::unrequested_costs,
};
use crate::{
    api,
    api::{HeadroomStatus, to_the_second},
    model::{Node, Pod, Symbol},
};

pub struct Preview {
    /// One entry for each new node, with its group and its pods.
    pub additions: Vec<(GroupSummary, Vec<Arc<Pod>>)>,
    pub removals: Vec<(GroupSummary, NewRemoval)>,
    /// Each node that stays, with every reason. The first is the one to act on first.
    pub stays: Vec<(Arc<Node>, Vec<StayReason>)>,
    pub nodes: BTreeMap<Symbol, ManagedNode>,
    /// The nodes that are out of date or have expired, each with the cause.
    pub outdated: Vec<(Symbol, String)>,
    /// The pending pods that need no new node, and where they go.
    pub destinations: Vec<(Arc<Pod>, Destination)>,
    pub unplaced: Vec<Unplaced>,
    /// Each headroom entry, with its policy's name.
    pub headroom: Vec<(String, HeadroomStatus)>,
    /// The condition that each ProvisioningRequest would get, with the request's `namespace/name`.
    pub requests: Vec<(String, RequestCondition)>,
    /// The status that each CapacityBuffer would get.
    pub buffers: Vec<BufferReply>,
    /// The hourly cost before any of the planned changes.
    pub hourly_cost: f64,
    /// What is wrong with a template or a group, and what the plan leaves out.
    pub problems: Vec<String>,
}

pub struct GroupSummary {
    pub template: String,
    pub name: String,
    pub hourly_price: f64,
    pub scale_down: api::ScaleDown,
}

/// A node that one of the groups pays for.
pub struct ManagedNode {
    pub template: String,
    pub group: String,
    pub hourly_price: f64,
    pub unrequested_hourly_cost: f64,
}

pub enum Destination {
    Node(Symbol),
    /// The pod goes to a node that this group has on order.
    Coming(String),
}

/// The most pairs of a pod group and a node group that a preview gives a reason for.
const MAX_REASONS: usize = 2_000_000;

fn summary(group: &GroupView<'_>) -> GroupSummary {
    GroupSummary {
        template: group.template_name().into(),
        name: group.cloud.id.name.clone(),
        hourly_price: group.expected.price,
        scale_down: group.settings.scale_down,
    }
}

impl Preview {
    /// Plans for the Active groups.
    pub fn of(inputs: &Inputs<'_>) -> Self {
        let mut memory = PlannerMemory::long_idle();
        let (mut pass, _) = Pass::scale_up(inputs, &mut memory);
        let destinations = pass.waiting.destinations(&pass.context.groups, &pass.draft);
        let unplaced = pass.explain(MAX_REASONS);
        let mut searched = pass.search();
        let stays = searched.all_reasons();
        let Searched { pass: Pass { context, draft, requests, headroom, .. }, decisions } = searched;
        let (groups, replies) = (&context.groups, requests.into_replies());
        let pods_on = |host| {
            draft.simulation.host(host).placed().iter().filter(|pod| pod.is_workload()).cloned().collect()
        };
        let added = groups
            .iter()
            .flat_map(|group| draft.additions(group).all().iter().map(move |host| (group, *host)));
        Self {
            additions: added
                .map(|(group, host)| (summary(group), host.map(pods_on).unwrap_or_default()))
                .collect(),
            removals: decisions
                .removals
                .into_iter()
                .map(|(group, removal)| {
                    (
                        GroupSummary {
                            hourly_price: groups[group].price_of(&removal.node),
                            ..summary(&groups[group])
                        },
                        removal,
                    )
                })
                .collect(),
            stays,
            nodes: groups.iter().flat_map(|group| managed_nodes(group, &draft)).collect(),
            outdated: (groups.iter().flat_map(|group| &group.outdated))
                .map(|(name, it)| (Symbol::clone(name), it.cause.to_string()))
                .collect(),
            destinations,
            unplaced,
            headroom: (inputs.policies.keys())
                .flat_map(|policy| headroom.status(policy).into_iter().map(|status| (policy.clone(), status)))
                .collect(),
            buffers: headroom.buffer_replies().map(|(_, reply)| reply).collect(),
            problems: problems(&context, replies.unanswered()),
            requests: replies.verdicts(),
            hourly_cost: hourly_cost(groups.iter()),
        }
    }
}

fn managed_nodes(group: &GroupView<'_>, draft: &Draft<'_>) -> Vec<(Symbol, ManagedNode)> {
    let managed = |(node, unrequested): (&Arc<Node>, f64)| {
        let managed = ManagedNode {
            template: group.template_name().into(),
            group: group.cloud.id.name.clone(),
            hourly_price: group.price_of(node),
            unrequested_hourly_cost: round_price(unrequested),
        };
        (node.name.clone(), managed)
    };
    unrequested_costs(group, draft).map(managed).collect()
}

fn problems(context: &PassContext<'_>, later: usize) -> Vec<String> {
    let PassContext { inputs, groups, conflicts, .. } = context;
    let of_groups = groups.iter().flat_map(|group| {
        let blocker = group.growth_blocker(inputs.now).filter(|it| it.needs_user());
        let pause = (group.swaps_paused_until(inputs.now))
            .map(|until| format!("swaps for savings are paused until {}", to_the_second(until)));
        let problems = blocker.map(|it| it.to_string()).into_iter().chain(pause);
        let problems = problems.chain(group.problems.iter().take(3).cloned());
        problems.map(|problem| format!("group {}: {problem}", group.cloud.id))
    });
    let lost = conflicts
        .iter()
        .map(|(name, it)| format!("template {name}: group {} is template {}'s", it.group, it.owner));
    let idle_limits = inputs.policies.iter().filter_map(|(name, policy)| {
        concerns::idle_limit(policy, groups).map(|problem| format!("policy {name}: {problem}"))
    });
    let later = (later > 0)
        .then(|| format!("ProvisioningRequests left to later passes, whose nodes are not shown: {later}"));
    of_groups.chain(lost).chain(idle_limits).chain(concerns::unreadable(inputs)).chain(later).collect()
}
