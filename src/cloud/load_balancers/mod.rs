//! The trait that a vendor implements for target groups, and for the security groups in front of their targets.

mod batches;
mod limits;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use tokio::{sync::Mutex, time::Instant};
use tracing::warn;

pub(crate) use self::limits::Limits;
use crate::{
    api::TargetGroupBindingSpec,
    cloud::{CloudError, Result},
    model::{Healths, Node, SecurityGroupRule, Target, TargetGroup},
};

const CACHE_TTL: Duration = Duration::from_secs(5);

/// One account in one region. Every call waits for its turn in that account's [`Limits`].
#[async_trait]
pub(crate) trait Balancer: Send + Sync {
    fn limits(&self) -> &Limits;

    /// The group that a binding names.
    async fn group(&self, spec: &TargetGroupBindingSpec) -> Result<TargetGroup>;

    async fn healths(&self, group_arn: &str) -> Result<Healths>;

    /// How long the group's targets drain. `None` if the group does not say.
    async fn deregistration_delay(&self, group_arn: &str) -> Result<Option<Duration>>;

    /// The zone to register each target with, if it needs one.
    async fn place(&self, group: &TargetGroup, targets: &[Host]) -> Result<Vec<ZonedTarget>>;

    /// Makes one call, which changes all of the targets or none.
    async fn change(&self, change: Change, group_arn: &str, targets: &[ZonedTarget]) -> Result<()>;

    /// The security group in front of each target, or why none can be chosen.
    async fn security_groups(
        &self,
        group: &TargetGroup,
        targets: &[Host],
        cluster: Option<&str>,
    ) -> Result<Vec<ChosenSecurityGroup>>;

    /// The ingress rules of these security groups, each with its description. A group that does not exist has none.
    async fn rules(&self, security_groups: &[&str]) -> Result<BTreeMap<SecurityGroupRule, String>>;

    async fn authorize(&self, rule: &SecurityGroupRule, description: &str) -> Result<()>;

    async fn set_description(&self, rule: &SecurityGroupRule, description: &str) -> Result<()>;

    async fn revoke(&self, rule: &SecurityGroupRule, description: &str) -> Result<()>;
}

/// The id of a security group, or why none can be chosen.
pub(crate) type ChosenSecurityGroup = std::result::Result<String, String>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Change {
    Register,
    Deregister,
}

/// A target, and where it runs.
#[derive(Clone, Debug)]
pub(crate) struct Host {
    pub target: Target,
    pub instance: Option<String>,
    pub zone: Option<String>,
}

impl Host {
    pub(crate) fn new(target: &Target, node: Option<&Node>) -> Self {
        Self {
            target: target.clone(),
            instance: node.and_then(Node::instance_id).map(Into::into),
            zone: node.and_then(|node| node.zone()).map(ToString::to_string),
        }
    }
}

/// A target, and the zone to register it with if it needs one.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ZonedTarget {
    pub target: Target,
    pub zone: Option<String>,
}

/// A vendor's load balancer clients. No client exists until a binding needs one.
#[async_trait]
pub(super) trait Accounts: Send + Sync {
    /// The client for the account and region of the binding's target group.
    async fn of(&self, spec: &TargetGroupBindingSpec) -> Result<Arc<dyn Balancer>>;
}

pub(crate) struct Balancers {
    accounts: Result<Box<dyn Accounts>>,
    /// By the group's ARN or name, and the role.
    cached_reads: Mutex<HashMap<String, CachedRead>>,
}

type CachedRead = (Instant, Result<Arc<Healths>>);

impl Default for Balancers {
    fn default() -> Self {
        Self { accounts: super::load_balancer_accounts(), cached_reads: Mutex::default() }
    }
}

impl Balancers {
    /// The health of a group's targets, for callers that change nothing. All of them share one cached read.
    pub(crate) async fn cached_healths(&self, spec: &TargetGroupBindingSpec) -> Result<Arc<Healths>> {
        let key = spec.target_group_arn.as_deref().or(spec.group_name()).unwrap_or_default();
        let slot = format!("{key} {:?}", spec.iam_role_arn_to_assume);
        let mut cache = self.cached_reads.lock().await;
        cache.retain(|_, (at, _)| at.elapsed() < CACHE_TTL);
        if let Some((_, healths)) = cache.get(&slot) {
            return healths.clone();
        }
        let read = async {
            let balancer = self.of(spec).await?;
            let arn = match &spec.target_group_arn {
                Some(arn) => arn.clone(),
                None => balancer.group(spec).await?.arn,
            };
            balancer.healths(&arn).await.map(Arc::new)
        };
        let healths = read.await;
        if let Err(CloudError::Denied(why)) = &healths {
            warn!(group = key, ?why, "may not read a target group, so removals do not wait for it");
        }
        cache.insert(slot, (Instant::now(), healths.clone()));
        healths
    }

    pub(crate) async fn of(&self, spec: &TargetGroupBindingSpec) -> Result<Arc<dyn Balancer>> {
        self.accounts.as_ref().map_err(Clone::clone)?.of(spec).await
    }
}
