use std::collections::BTreeMap;

use crate::{
    api::Limits,
    model::{Resource, Resources},
    planner::pool::Pool,
};

/// What a policy's groups hold and have on order, against its limits.
#[derive(Clone)]
pub struct Usage<'a> {
    limits: &'a Limits,
    nodes: u32,
    resources: Resources,
    /// The limit that has refused a node.
    pub reached: Option<String>,
}

pub fn usage<'a>(pools: &[Pool<'a>]) -> BTreeMap<&'a str, Usage<'a>> {
    let mut by_policy = BTreeMap::new();
    for pool in pools {
        let limits = &pool.policy.spec.limits;
        let empty = Usage { limits, nodes: 0, resources: Resources::default(), reached: None };
        let usage = by_policy.entry(pool.policy_name()).or_insert(empty);
        usage.nodes = usage.nodes.saturating_add(pool.size());
        if limits.resources.is_empty() {
            continue;
        }
        // Old nodes may be larger than new ones, and a node that is starting may not list its GPUs yet.
        let expected = pool.expected.resources();
        let mut unregistered = i64::from(pool.size());
        for (node, _) in pool.nodes().filter(|(_, machine)| machine.counts_toward_size()) {
            let mut resources = node.allocatable.clone();
            resources.raise_to(&expected);
            usage.resources += &resources;
            unregistered -= 1;
        }
        usage.resources += &expected.times(unregistered.max(0));
    }
    by_policy
}

impl Usage<'_> {
    /// The limit that this many more nodes of this size would exceed.
    pub fn exceeded_by(&self, count: u32, node: &Resources) -> Option<String> {
        if let Some(limit) = self.limits.nodes.filter(|limit| self.nodes.saturating_add(count) > *limit) {
            return Some(format!("the policy's limit of {limit} nodes is reached"));
        }
        self.limits.resources.iter().find_map(|(name, limit)| {
            let resource = Resource::from(name.as_str());
            let (limit, added) = (resource.amount(*limit), node.get(&resource).saturating_mul(count.into()));
            let exceeds = added > 0 && self.resources.get(&resource).saturating_add(added) > limit;
            exceeds.then(|| format!("the policy's limit of {} {resource} is reached", resource.show(limit)))
        })
    }

    /// What is left of each limit. `None` stands for the number of nodes.
    pub fn left(&self) -> Vec<(Option<Resource>, i64)> {
        let nodes = self.limits.nodes.map(|limit| (None, limit.saturating_sub(self.nodes).into()));
        let resources = self.limits.resources.iter().map(|(name, limit)| {
            let resource = Resource::from(name.as_str());
            let left = resource.amount(*limit).saturating_sub(self.resources.get(&resource)).max(0);
            (Some(resource), left)
        });
        nodes.into_iter().chain(resources).collect()
    }

    pub fn add(&mut self, node: &Resources) {
        self.nodes += 1;
        self.resources += node;
    }
}
