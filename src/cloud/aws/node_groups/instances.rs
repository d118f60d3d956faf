//! A group's instances, with their launch times and purchase options. EC2 is asked once for each instance.
//!
//! Cluster Autoscaler's IAM role may not ask EC2. The times then come from the group's scaling activities.

use std::{collections::HashMap, time::Duration};

use chrono::Utc;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    GROUPS_AT_ONCE,
    activities::Activities,
    objects::{AutoScalingGroup, GroupInstance},
};
use crate::{
    api::Time,
    cloud::{
        CloudError, Result,
        aws::{
            client::Client,
            xml::{items, text},
        },
    },
    model::{Instance, InstanceState, Purchase},
};

const CLOCK_SKEW: Duration = Duration::from_secs(5);
/// How often EC2 is asked again after it has denied the call.
const DENIED_RETRY: Duration = Duration::from_secs(300);
/// For how long after its launch EC2 is asked again about an instance that it does not list yet.
const LISTING_LAG: Duration = Duration::from_secs(300);

/// By instance: its launch time, and its purchase option if EC2 was asked.
type Found = HashMap<String, (Time, Option<Purchase>)>;

pub(super) struct LaunchTimes {
    ec2: Client,
    /// By group.
    known: Mutex<HashMap<String, LastRead>>,
    /// When EC2 denied the last call, if it did.
    denied_at: Mutex<Option<Instant>>,
}

struct LastRead {
    at: Time,
    instances: Found,
}

fn ids(group: &AutoScalingGroup) -> impl Iterator<Item = &str> {
    group.instances.iter().map(|it| it.id.as_str())
}

impl LaunchTimes {
    pub(super) fn new(ec2: Client) -> Self {
        Self { ec2, known: Mutex::default(), denied_at: Mutex::default() }
    }

    fn of(&self, group: &AutoScalingGroup, id: &str) -> Option<Time> {
        Some(self.known.lock().get(&group.name)?.instances.get(id)?.0)
    }

    pub(super) fn purchase(&self, group: &AutoScalingGroup, id: &str) -> Option<Purchase> {
        self.known.lock().get(&group.name)?.instances.get(id)?.1
    }

    fn is_unlisted(&self, group: &AutoScalingGroup, id: &str) -> bool {
        self.purchase(group, id).is_none()
            && self.of(group, id).is_none_or(|at| Utc::now() < at + LISTING_LAG)
    }

    fn new_in<'a>(&self, group: &'a AutoScalingGroup) -> Vec<&'a str> {
        ids(group).filter(|id| self.of(group, id).is_none()).collect()
    }

    pub(super) async fn learn(&self, groups: &[AutoScalingGroup], activities: &Activities) -> Result<()> {
        let now = Utc::now();
        let Some(found) = self.ask_ec2(groups).await? else {
            let reads =
                Vec::from_iter(groups.iter().map(|it| self.learn_from_activities(it, activities, now)));
            return stream::iter(reads).buffer_unordered(GROUPS_AT_ONCE).try_collect().await;
        };
        // An instance that EC2 does not list yet is seconds old.
        groups.iter().for_each(|group| self.record(group, &found, now, now));
        Ok(())
    }

    /// What EC2 says of the instances that are new. `None` without the permission.
    async fn ask_ec2(&self, groups: &[AutoScalingGroup]) -> Result<Option<Found>> {
        let mut asked: Vec<_> = groups
            .iter()
            .flat_map(|group| ids(group).filter(move |id| self.is_unlisted(group, id)))
            .collect();
        let denied_at = *self.denied_at.lock();
        if let Some(at) = denied_at {
            // Any instance will do to see whether the permission has been granted.
            asked.extend(groups.iter().flat_map(ids).next().filter(|_| asked.is_empty()));
            if asked.is_empty() || at.elapsed() < DENIED_RETRY {
                return Ok(None);
            }
        }
        let read = |reservation: roxmltree::Node<'_, '_>| {
            let one = |it| {
                let purchase = Purchase::spot_if(text(it, "instanceLifecycle") == Some("spot"));
                Some((
                    text(it, "instanceId")?.to_owned(),
                    (text(it, "launchTime")?.parse().ok()?, Some(purchase)),
                ))
            };
            Vec::from_iter(items(reservation, "instancesSet").filter_map(one))
        };
        let filter = ("instance-id", &asked[..]);
        let found =
            match self.ec2.list_matching("DescribeInstances", filter, &[], "reservationSet", read).await {
                Err(CloudError::Denied(_)) => None,
                found => Some(found?.into_iter().flatten().collect()),
            };
        *self.denied_at.lock() = found.is_none().then(Instant::now);
        Ok(found)
    }

    async fn learn_from_activities(
        &self,
        group: &AutoScalingGroup,
        activities: &Activities,
        now: Time,
    ) -> Result<()> {
        let (new, mut found) = (self.new_in(group), HashMap::new());
        if !new.is_empty() {
            match activities.launch_times(&group.name, &new).await {
                Ok(times) => found.extend(times.into_iter().map(|(id, time)| (id, (time, None)))),
                Err(error) if error.is_transient() => return Err(error),
                Err(_) => {}
            }
        }
        // An instance of unknown age must count as old. A young one without a node is ended as a failed launch, while
        // an old one may still run pods.
        self.record(group, &found, Time::default(), now);
        Ok(())
    }

    /// `otherwise` is the time for a new instance that was not `found`.
    fn record(&self, group: &AutoScalingGroup, found: &Found, otherwise: Time, now: Time) {
        // No instance counts from before the last read that did not show it. One from a warm pool was launched long
        // before it joined the group.
        let last_read =
            self.known.lock().get(&group.name).map(|last| last.at - CLOCK_SKEW).unwrap_or_default();
        let time = |id| {
            self.of(group, id).unwrap_or_else(|| last_read.max(found.get(id).map_or(otherwise, |it| it.0)))
        };
        let purchase = |id| self.purchase(group, id).or_else(|| found.get(id)?.1);
        let instances = ids(group).map(|id| (id.to_owned(), (time(id), purchase(id)))).collect();
        self.known.lock().insert(group.name.clone(), LastRead { at: now, instances });
    }

    pub(super) fn warning(&self) -> Option<String> {
        let text =
            "the permission ec2:DescribeInstances is missing, so launch times come from scaling activities";
        self.denied_at.lock().map(|_| text.into())
    }

    /// Instances that are on standby, being detached or in a warm pool do not count toward the size, and are left out.
    pub(super) fn instances(&self, group: &AutoScalingGroup) -> Vec<Instance> {
        let convert = |raw: &GroupInstance| {
            let (id, state) = (raw.id.as_str(), raw.lifecycle_state.as_str());
            let is_excluded =
                state.contains("Standby") || state.starts_with("Detach") || state.starts_with("Warmed");
            (!is_excluded).then(|| Instance {
                id: id.into(),
                provider_id: Some(format!("aws:///{}/{id}", raw.zone)),
                node_name: None,
                launched: self.of(group, id).unwrap_or_else(Utc::now),
                state: if state.starts_with("Terminat") {
                    InstanceState::Leaving
                } else {
                    InstanceState::Alive
                },
                protected: raw.is_protected,
                drift: None,
            })
        };
        group.instances.iter().filter_map(convert).collect()
    }
}
