//! The trait that each vendor implements for its node groups, and the parts that vendors share.

pub(super) mod cache;
pub(super) mod drift;
pub mod hardware;
pub(super) mod prices;
pub(super) mod regional;
pub mod tags;
pub(super) mod terminations;

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;
use kube::Client;

pub use crate::planner::writer::{AfterTermination, ProviderError};
use crate::{
    api::{NodeGroupTemplate, ProviderKind},
    cloud::CloudError,
    cluster::{api_code, describe},
    model::{Fault, Group, GroupId},
};

/// What Tidegate needs of a cloud. One suite of tests holds every provider to this contract.
///
/// Calls for one group come one at a time, each with the result of a read made just before.
#[async_trait]
pub trait Provider: Send + Sync {
    /// The groups that a template names or discovers. An error never reads as an empty group,
    /// and a group that is merely misconfigured is returned with its fault.
    async fn groups(&self, template: &NodeGroupTemplate) -> Result<Vec<Group>>;

    /// One group, without its template. `None` if it does not exist.
    async fn read(&self, id: &GroupId) -> Result<Option<Group>>;

    /// Raises the size, if it is still the one that was read.
    async fn grow(&self, group: &Group, size: u32) -> Result<()>;

    /// Lowers the size toward `size`, giving up only machines that were never launched.
    async fn cancel(&self, group: &Group, size: u32) -> Result<()>;

    /// Terminates exactly this instance. Asking again, after a lost reply, changes nothing more.
    async fn terminate(&self, group: &Group, instance: &str, then: AfterTermination) -> Result<()>;

    /// Undoes whatever an unfinished `terminate` has left on an instance that is still alive.
    async fn spare(&self, _group: &Group, _instance: &str) -> Result<()> {
        Ok(())
    }

    fn poll_periods(&self) -> PollPeriods;
}

/// How often a provider's groups are read.
#[derive(Clone, Copy)]
pub struct PollPeriods {
    /// The period while machines are being launched or terminated.
    pub busy: Duration,
    pub idle: Duration,
}

pub type Result<T> = std::result::Result<T, ProviderError>;

impl From<kube::Error> for ProviderError {
    fn from(error: kube::Error) -> Self {
        match api_code(&error) {
            Some(409) => Self::Outdated,
            Some(429) => Self::NotNow(describe(&error)),
            Some(400..500) => Self::Refused(describe(&error)),
            _ => Self::Unknown(describe(&error)),
        }
    }
}

impl From<CloudError> for ProviderError {
    fn from(error: CloudError) -> Self {
        match error {
            CloudError::Throttled(why) => Self::NotNow(why),
            CloudError::Unknown(why) => Self::Unknown(why),
            CloudError::NotFound(why) | CloudError::Refused(why) | CloudError::Denied(why) => {
                Self::Refused(why)
            }
        }
    }
}

/// Returns one part of a group's description, or else adds a warning to the group.
///
/// After a transient error the group is unreadable, and must wait. After any other, the group does without that part.
pub(super) fn or_warn<T>(group: &mut Group, what: &str, result: super::Result<T>) -> Option<T> {
    let warn = |error: &CloudError| {
        let problem = format!("{what} cannot be read: {error}");
        if error.is_transient() {
            group.fault.get_or_insert_with(|| Fault::Unreadable(problem.clone()));
        }
        group.warnings.push(problem);
    };
    result.inspect_err(warn).ok()
}

/// One provider of each kind. None makes a call before a template names it.
pub(crate) struct Providers(BTreeMap<ProviderKind, Box<dyn Provider>>);

impl Providers {
    pub(crate) fn new(client: &Client) -> Self {
        let built = |kind| Some((kind, super::provider(kind, client)?));
        Self(ProviderKind::ALL.into_iter().filter_map(built).collect())
    }

    pub(crate) fn get(&self, kind: ProviderKind) -> &dyn Provider {
        self.0.get(&kind).map_or(&NotBuilt, Box::as_ref)
    }
}

/// Stands for a provider whose cargo feature is off.
struct NotBuilt;

fn not_built<T>() -> Result<T> {
    Err(ProviderError::Refused(
        "this Tidegate was built without that provider: use a build with the default cargo features".into(),
    ))
}

#[async_trait]
impl Provider for NotBuilt {
    async fn groups(&self, _: &NodeGroupTemplate) -> Result<Vec<Group>> {
        not_built()
    }

    async fn read(&self, _: &GroupId) -> Result<Option<Group>> {
        not_built()
    }

    async fn grow(&self, _: &Group, _: u32) -> Result<()> {
        not_built()
    }

    async fn cancel(&self, _: &Group, _: u32) -> Result<()> {
        not_built()
    }

    async fn terminate(&self, _: &Group, _: &str, _: AfterTermination) -> Result<()> {
        not_built()
    }

    fn poll_periods(&self) -> PollPeriods {
        PollPeriods { busy: Duration::from_secs(60), idle: Duration::from_secs(60) }
    }
}
