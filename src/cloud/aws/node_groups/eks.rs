//! What EKS knows of a managed node group. EKS copies none of it to the tags of the Auto Scaling group.

use std::{collections::BTreeMap, time::Duration};

use parking_lot::Mutex;
use percent_encoding::utf8_percent_encode;
use serde::Deserialize;
use tokio::time::Instant;

use crate::{
    api::{NodeTaint, TaintEffect, names},
    cloud::{
        CloudError, Result,
        aws::client::Client,
        calls::RESERVED_IN_URL,
        node_groups::{
            cache::Cache,
            drift::{ROLLOUT_TTL, other_rollout},
            or_warn,
            tags::{self, Tags},
        },
    },
    model::{Group, OtherRollout},
};

pub(super) const NAME_TAG: &str = "eks:nodegroup-name";
/// Long, because each group takes a call of its own.
const TTL: Duration = Duration::from_secs(15 * 60);
/// The bounds of the pause after a call that EKS did not answer.
const MIN_PAUSE: Duration = Duration::from_secs(5);
const MAX_PAUSE: Duration = Duration::from_secs(300);

pub(super) struct ManagedGroups {
    client: Client,
    /// By cluster and node group.
    groups: Cache<(String, String), ManagedGroup>,
    is_updating: Cache<(String, String), bool>,
    outage: Mutex<Option<Outage>>,
}

/// A private cluster may have no route to EKS at all. Each call then takes seconds to fail, and holds up the listing
/// of the whole region. So calls pause for as long as the outage has lasted.
struct Outage {
    error: CloudError,
    since: Instant,
    retry_at: Instant,
}

#[derive(Deserialize)]
struct Reply {
    nodegroup: Option<ManagedGroup>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ManagedGroup {
    status: Option<String>,
    ami_type: Option<String>,
    capacity_type: Option<String>,
    labels: Option<BTreeMap<String, String>>,
    taints: Option<Vec<Taint>>,
    tags: Option<Tags>,
}

#[derive(Clone, Deserialize)]
struct Taint {
    key: Option<String>,
    value: Option<String>,
    effect: Option<String>,
}

/// The names of the cluster and of the node group.
fn managed_name(tags: &Tags) -> Option<(&String, &String)> {
    tags.get("eks:cluster-name").zip(tags.get(NAME_TAG))
}

impl ManagedGroups {
    pub(super) fn new(client: Client) -> Self {
        Self {
            client,
            groups: Cache::new(TTL),
            is_updating: Cache::new(ROLLOUT_TTL),
            outage: Mutex::default(),
        }
    }

    /// Describes a group by the tags of its Auto Scaling group, and by its node group if EKS manages it.
    pub(super) async fn describe(&self, tags: &Tags, group: &mut Group) {
        let Some((cluster, name)) = managed_name(tags) else {
            return tags::read(tags, group);
        };
        let managed = match self.groups.get((cluster.clone(), name.clone()), self.fetch(cluster, name)).await
        {
            // Throttling shows that EKS can be reached, so its answer is worth waiting for.
            result @ (Ok(_) | Err(CloudError::Throttled(_))) => or_warn(group, "its EKS node group", result),
            Err(error) => {
                group.warnings.push(format!(
                    "its EKS node group cannot be read, so its labels and taints are known only from tags and nodes: {error}"
                ));
                None
            }
        };
        group.is_partly_tagged = managed.is_none();
        managed.unwrap_or_default().describe(name, tags, group);
    }

    /// Whether EKS is updating the group, if it manages it.
    pub(super) async fn update(&self, tags: &Tags) -> Option<OtherRollout> {
        let (cluster, name) = managed_name(tags)?;
        let fetch = async { Ok(self.fetch(cluster, name).await?.status.as_deref() == Some("UPDATING")) };
        other_rollout("an EKS update", self.is_updating.get((cluster.clone(), name.clone()), fetch).await)
    }

    async fn fetch(&self, cluster: &str, name: &str) -> Result<ManagedGroup> {
        if let Some(outage) = self.outage.lock().as_ref().filter(|it| Instant::now() < it.retry_at) {
            return Err(outage.error.clone());
        }
        let escaped = |segment| utf8_percent_encode(segment, RESERVED_IN_URL);
        let path = format!("/clusters/{}/node-groups/{}", escaped(cluster), escaped(name));
        let reply = self.client.get_json::<Reply>("DescribeNodegroup", &path).await.map_err(CloudError::from);
        self.note_outcome(reply.as_ref().err());
        Ok(reply?.nodegroup.unwrap_or_default())
    }

    fn note_outcome(&self, error: Option<&CloudError>) {
        let (mut outage, now) = (self.outage.lock(), Instant::now());
        let since = outage.as_ref().map_or(now, |it| it.since);
        let retry_at = now + (now - since).clamp(MIN_PAUSE, MAX_PAUSE);
        let unanswered = error.filter(|error| matches!(error, CloudError::Unknown(_)));
        *outage = unanswered.map(|error| Outage { error: error.clone(), since, retry_at });
    }
}

impl ManagedGroup {
    /// The node group's labels and taints are what the kubelet registers with, so no tag overrides them.
    fn describe(self, name: &str, auto_scaling_tags: &Tags, group: &mut Group) {
        let mut own_tags = self.tags.unwrap_or_default();
        // Cluster Autoscaler ignores options here, so one that is left over must not start to remove nodes sooner.
        own_tags.retain(|key, _| !key.contains("/autoscaling-options/"));
        tags::read(&auto_scaling_tags.clone().into_iter().chain(own_tags).collect(), group);

        let is_windows = self.ami_type.is_some_and(|it| it.starts_with("WINDOWS"));
        let set_by_eks = [
            ("eks.amazonaws.com/nodegroup", Some(name)),
            (names::EKS_CAPACITY_TYPE, self.capacity_type.as_deref()),
            (names::OS, is_windows.then_some("windows")),
        ];
        let set_by_eks = set_by_eks.into_iter().filter_map(|(key, value)| Some((key.into(), value?.into())));
        let node = &mut group.tagged;
        node.labels.extend(set_by_eks.chain(self.labels.unwrap_or_default()));
        let mut taints = Vec::from_iter(self.taints.into_iter().flatten().filter_map(Taint::convert));
        node.taints.retain(|tagged| {
            !taints.iter().any(|own| (&own.key, own.effect) == (&tagged.key, tagged.effect))
        });
        taints.append(&mut node.taints);
        node.taints = taints;
    }
}

impl Taint {
    fn convert(self) -> Option<NodeTaint> {
        let effect = match self.effect?.as_str() {
            "NO_EXECUTE" => TaintEffect::NoExecute,
            "PREFER_NO_SCHEDULE" => TaintEffect::PreferNoSchedule,
            _ => TaintEffect::NoSchedule,
        };
        Some(NodeTaint { key: self.key?, value: self.value.unwrap_or_default(), effect })
    }
}
