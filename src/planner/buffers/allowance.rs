//! How much spare room one namespace may keep: what its policies allow, and what its quotas have left for new pods.

use crate::{
    api::AutoscalingPolicy,
    model::{Cluster, Resource, Resources, in_namespace},
    planner::ownership::name_of,
};

pub(super) struct Allowance(Vec<Limit>);

struct Limit {
    /// Names the limit in a message.
    name: String,
    resource: Resource,
    left: i64,
}

impl Allowance {
    pub(super) fn new(namespace: &str, policies: &[&AutoscalingPolicy], cluster: &Cluster) -> Self {
        let mut limits = Vec::new();
        for (policy, stated) in
            policies.iter().filter_map(|it| Some((name_of(*it), it.spec.capacity_buffers.as_ref()?)))
        {
            let name = |field: &str| format!("spec.capacityBuffers.{field} of AutoscalingPolicy {policy}");
            let left = stated.pods_per_namespace.into();
            limits.push(Limit { name: name("podsPerNamespace"), resource: Resource::Pods, left });
            limits.extend(stated.resources_per_namespace.iter().map(|(resource, most)| {
                let resource = Resource::from(resource.as_str());
                Limit {
                    name: name(&format!("resourcesPerNamespace.{resource}")),
                    left: resource.amount(*most),
                    resource,
                }
            }));
        }
        for (key, quota) in in_namespace(&cluster.quotas, namespace) {
            limits.extend(quota.left.iter().map(|(resource, left)| Limit {
                name: format!("the {resource} of ResourceQuota {key}"),
                resource: resource.clone(),
                left: *left,
            }));
        }
        Self(limits)
    }

    /// Takes room for up to `asked` pods. Returns for how many it did, and which limit allows no more, if that is fewer.
    pub(super) fn take(&mut self, asked: u32, requests: &Resources) -> (u32, Option<String>) {
        let allowed = self
            .0
            .iter()
            .filter_map(|it| Some((it.left.max(0).checked_div(requests.get(&it.resource))?, it)));
        let tightest = allowed.min_by_key(|(pods, _)| *pods).filter(|(pods, _)| *pods < asked.into());
        let (taken, limit) =
            tightest.map_or((asked, None), |(pods, it)| (pods as u32, Some(it.name.clone())));
        for limit in &mut self.0 {
            limit.left =
                limit.left.saturating_sub(requests.get(&limit.resource).saturating_mul(taken.into()));
        }
        (taken, limit)
    }
}
