//! Stores what the protocol does not tell about a group: its server, when its machines came, and the calls in doubt.

use std::collections::BTreeMap;

use chrono::Utc;
use kube::Client;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{
    description::Description,
    messages::{self, CREATING, DELETING},
};
use crate::{
    api::{GrpcProvider, Time},
    cloud::node_groups::{ProviderError, Result, terminations::Terminations},
    cluster::records::{Record, Version},
    model::{Group, GroupId, Instance, InstanceState, digest},
};

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct GroupRecord {
    /// The server is stored so that a removal can be finished or undone even if its template is gone.
    pub server: Option<GrpcProvider>,
    /// When each instance was first seen, in Unix seconds, by the digest of the instance's id. `None` until the group has been read.
    first_seen: Option<BTreeMap<String, i64>>,
    #[serde(rename = "endings")]
    pub(super) terminations: Terminations,
    /// The size that an increase was sent for, and until when the server may still be at work on it.
    #[serde(rename = "rising")]
    pub pending_increase: Option<(u32, Time)>,
    /// The machine that is being replaced, and the size to end with.
    pub replacing: Option<(String, u32)>,
}

impl GroupRecord {
    /// Fails while a call is in doubt. The group's size will settle the doubt, so no other call may change it.
    pub(crate) fn require_settled(&self) -> Result<()> {
        match self.pending_increase {
            Some((size, _)) => Err(ProviderError::NotNow(format!(
                "it is not known yet whether its size is rising to {size}"
            ))),
            None => self.terminations.require_settled(),
        }
    }

    /// Applies the calls that the server may still be working on to a group that has just been read.
    pub fn apply(&mut self, group: &mut Group) {
        self.terminations.apply(group);
        self.pending_increase.take_if(|(size, until)| group.size >= *size || Utc::now() >= *until);
        group.size = self.pending_increase.map_or(group.size, |(size, _)| size);
    }

    /// An instance that was running at the first read counts as old, so it is never terminated for failing to register.
    pub fn instances(&mut self, listed: Vec<messages::Instance>) -> Vec<Instance> {
        let (before, mut seen) = (self.first_seen.take(), BTreeMap::new());
        let convert = |messages::Instance { id, status }| {
            let (status, key) = (status.unwrap_or_default(), digest(&id));
            let known =
                before.as_ref().map_or((status.state != CREATING).then_some(0), |it| it.get(&key).copied());
            let launched = *seen.entry(key).or_insert(known.unwrap_or_else(|| Utc::now().timestamp()));
            let state = match status.error.filter(|error| !error.code.is_empty()) {
                _ if status.state == DELETING => InstanceState::Leaving,
                Some(error) if status.state == CREATING => {
                    InstanceState::Failed(format!("{}: {}", error.code, error.message))
                }
                _ => InstanceState::Alive,
            };
            let launched =
                Time::from_timestamp(launched, 0).filter(|it| *it <= Utc::now()).unwrap_or_else(Utc::now);
            Instance {
                provider_id: Some(id.clone()),
                id,
                node_name: None,
                launched,
                state,
                protected: false,
                drift: None,
            }
        };
        let mut instances: Vec<_> = listed.into_iter().filter(|it| !it.id.is_empty()).map(convert).collect();
        self.first_seen = Some(seen);
        instances.sort_by(|a, b| (a.launched, &a.id).cmp(&(b.launched, &b.id)));
        instances.dedup_by(|a, b| a.id == b.id);
        instances
    }
}

/// A group's record in memory, and the ConfigMap that it is saved to.
pub(super) struct GroupState {
    pub record: GroupRecord,
    /// The latest description, which is not stored.
    pub description: Option<Description>,
    config_map: Record,
    stored: GroupRecord,
    version: Version,
}

impl GroupState {
    /// A damaged record is replaced by an empty one, which only makes every machine count as old.
    pub(crate) async fn load(client: &Client, id: &GroupId) -> Result<Self> {
        let config_map = Record::new(client, "grpc", &id.name);
        let (stored, version) = config_map.read::<GroupRecord>().await?;
        let stored = stored.unwrap_or_default();
        Ok(Self { record: stored.clone(), description: None, config_map, stored, version })
    }

    pub(crate) async fn save(&mut self) -> Result<()> {
        if self.record == self.stored {
            return Ok(());
        }
        match self.config_map.write(&self.record, self.version.clone(), None).await {
            Ok(version) => {
                (self.stored, self.version) = (self.record.clone(), version);
                Ok(())
            }
            Err(error) => {
                // The write may have taken effect, or the ConfigMap may have been deleted. Nobody else writes it,
                // so the next save may overwrite whichever version is there.
                if let Ok((_, version)) = self.config_map.read::<GroupRecord>().await {
                    self.version = version;
                }
                Err(ProviderError::NotNow(format!(
                    "ConfigMap {} cannot be written: {}",
                    self.config_map.name(),
                    crate::cluster::describe(&error)
                )))
            }
        }
    }
}
