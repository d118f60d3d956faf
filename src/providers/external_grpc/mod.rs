//! Any server of Cluster Autoscaler's externalgrpc protocol. Its resizes are deltas, so none is ever sent twice.

mod description;
mod messages;
mod register;
mod server;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::{StreamExt, stream};
use kube::Client;
use tokio::sync::{Mutex, OwnedMappedMutexGuard, OwnedMutexGuard};

pub use self::register::Register;
use self::{
    description::Description,
    messages::{Deletion, Instances, NodeGroup, NodeGroups, NodeRef, Size, Text},
    register::Kept,
    server::Server,
};
use super::{
    AfterTermination, PollPeriods, Provider, ProviderError, Result,
    upkeep::{Memo, or_note},
};
use crate::{
    api::{GrpcProvider, NodeGroupTemplate, ProviderKind},
    cloud::{self, CloudError},
    cluster::nodes,
    model::{Group, GroupId, InstanceState},
};

/// How soon a renewed certificate, and an edit to a group's template or options, take effect; or twice that.
const LIFE: Duration = Duration::from_secs(60);
const LISTING_LIFE: Duration = Duration::from_secs(2);
const GROUPS_AT_ONCE: usize = 4;

pub struct ExternalGrpc {
    client: Client,
    /// By the settings, in JSON.
    servers: Memo<String, Server>,
    /// By address and Secret. Templates share them.
    listings: Memo<String, cloud::Result<Vec<NodeGroup>>>,
    descriptions: Memo<GroupId, Description>,
    registers: parking_lot::Mutex<BTreeMap<GroupId, Arc<Mutex<Option<Kept>>>>>,
}

type Turn = OwnedMappedMutexGuard<Option<Kept>, Kept>;

impl ExternalGrpc {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            servers: Memo::lasting(LIFE),
            listings: Memo::lasting(LISTING_LIFE),
            descriptions: Memo::lasting(LIFE),
            registers: Default::default(),
        }
    }

    async fn server(&self, spec: &GrpcProvider) -> cloud::Result<Server> {
        let key = serde_json::json!(GrpcProvider { node_group: None, ..spec.clone() }).to_string();
        self.servers.get(key, Server::new(spec, &self.client)).await
    }

    /// One reading or write of a group at a time, so that its register follows them in order.
    async fn turn(&self, id: &GroupId) -> Result<Turn> {
        let slot = self.registers.lock().entry(id.clone()).or_default().clone();
        let mut slot = slot.lock_owned().await;
        let kept = match slot.take() {
            Some(kept) => kept,
            None => Kept::load(&self.client, id).await?,
        };
        Ok(OwnedMutexGuard::map(slot, |slot| slot.insert(kept)))
    }

    /// With the server that the group was last read from.
    async fn reach(&self, id: &GroupId) -> Result<(Turn, Server)> {
        let turn = self.turn(id).await?;
        let unknown =
            || ProviderError::Refused(format!("it is not known how to reach {id}: apply a template for it"));
        let server = self.server(turn.register.server.as_ref().ok_or_else(unknown)?).await?;
        Ok((turn, server))
    }

    async fn describe(
        &self,
        server: &Server,
        listed: &NodeGroup,
        id: GroupId,
        turn: &mut Turn,
    ) -> cloud::Result<Group> {
        let name = || Text { text: listed.id.clone() };
        let size = target_size(server, &listed.id).await?;
        let instances = server.read::<Instances>("NodeGroupNodes", name()).await?.instances;
        let mut group = Group {
            size,
            min_size: listed.min_size.try_into().unwrap_or(0),
            max_size: Some(listed.max_size.max(listed.min_size).try_into().unwrap_or(0)),
            instances: turn.register.instances(instances),
            // The protocol has a server refuse to give up a machine that exists.
            can_cancel: true,
            ..Group::new(id.clone())
        };
        turn.register.endings.apply(&mut group);
        // It is tried again with each reading, and no machine is ended before it succeeds.
        _ = turn.save().await;
        let description = self.descriptions.get(id, Description::ask(server, &listed.id)).await;
        or_note(&mut group, "its template or options", description)
            .into_iter()
            .for_each(|it| it.apply(&mut group));
        Ok(group)
    }

    async fn read_listed(&self, server: &Server, spec: &GrpcProvider, listed: &NodeGroup) -> Result<Group> {
        let id = GroupId::at(ProviderKind::ExternalGrpc, &spec.address, &listed.id);
        let mut turn = self.turn(&id).await?;
        turn.register.server = Some(GrpcProvider { node_group: None, ..spec.clone() });
        Ok(self.describe(server, listed, id, &mut turn).await?)
    }

    async fn delete(&self, server: &Server, turn: &mut Turn, group: &Group, instance: &str) -> Result<()> {
        let node = match group.instance(instance).and_then(|it| it.node_name.as_deref()) {
            Some(name) => nodes::get(&self.client, name).await?.map(|node| node.metadata),
            None => None,
        };
        // Providers find a machine by any of these. One without a node goes by its id, as in Cluster Autoscaler.
        let node = node.unwrap_or_default();
        let node = NodeRef {
            provider_id: instance.into(),
            name: node.name.unwrap_or_else(|| instance.into()),
            labels: node.labels.unwrap_or_default(),
            annotations: node.annotations.unwrap_or_default(),
        };
        let deadline = turn.register.server.as_ref().map(|it| it.resize_timeout.get()).unwrap_or_default();
        turn.register.endings.begin(group, instance, deadline);
        let result = match turn.save().await {
            // An error of the provider's own may have come after it did part of the work.
            Ok(()) => match server
                .write("NodeGroupDeleteNodes", Deletion { nodes: vec![node], id: group.id.parts().1.into() })
                .await
            {
                Err(CloudError::Refused(why)) => Err(ProviderError::Unknown(why)),
                result => result.map_err(Into::into),
            },
            Err(error) => Err(error),
        };
        turn.register.endings.conclude(instance, &result);
        _ = turn.save().await;
        result
    }
}

async fn list(server: &Server) -> cloud::Result<Vec<NodeGroup>> {
    server.read_optional::<()>("Refresh", ()).await?;
    Ok(server.read::<NodeGroups>("NodeGroups", ()).await?.groups)
}

async fn target_size(server: &Server, id: &str) -> cloud::Result<u32> {
    let Size { size, .. } = server.read("NodeGroupTargetSize", Text { text: id.into() }).await?;
    size.try_into().map_err(|_| CloudError::Unknown(format!("NodeGroupTargetSize: {size} is no size")))
}

async fn resize(server: &Server, group: &Group, by: i64) -> Result<()> {
    let method = if by > 0 { "NodeGroupIncreaseSize" } else { "NodeGroupDecreaseTargetSize" };
    let size = by.clamp(i32::MIN.into(), i32::MAX.into()) as i32;
    Ok(server.write(method, Size { size, id: group.id.parts().1.into() }).await?)
}

#[async_trait]
impl Provider for ExternalGrpc {
    async fn groups(&self, template: &NodeGroupTemplate) -> Result<Vec<Group>> {
        let Some(spec) = &template.spec.provider.external_grpc else { return Ok(Vec::new()) };
        let server = self.server(spec).await?;
        // An error is kept as an answer, since an old listing must not hide it.
        let mut listed = self
            .listings
            .get(serde_json::json!([&spec.address, &spec.tls_secret_name]).to_string(), async {
                Ok(list(&server).await)
            })
            .await??;
        listed.retain(|it| !it.id.is_empty() && spec.node_group.as_ref().is_none_or(|id| *id == it.id));
        listed.sort_by(|a, b| a.id.cmp(&b.id));
        listed.dedup_by(|a, b| a.id == b.id);
        if let Some(id) = spec.node_group.as_ref().filter(|_| listed.is_empty()) {
            return Err(ProviderError::Refused(format!("{} serves no group {id}", spec.address)));
        }
        let reads: Vec<_> = listed.iter().map(|it| self.read_listed(&server, spec, it)).collect();
        let results: Vec<_> = stream::iter(reads).buffered(GROUPS_AT_ONCE).collect().await;
        if let Some(Err(error)) = results.first().filter(|_| results.iter().all(Result::is_err)) {
            return Err(error.clone());
        }
        // One that cannot be read harms no other.
        let or_unreadable = |(listed, result): (&NodeGroup, Result<Group>)| {
            result.unwrap_or_else(|error| {
                let mut group =
                    Group::new(GroupId::at(ProviderKind::ExternalGrpc, &spec.address, &listed.id));
                or_note::<()>(&mut group, "it", Err(CloudError::Unknown(error.to_string())));
                group
            })
        };
        Ok(listed.iter().zip(results).map(or_unreadable).collect())
    }

    async fn read(&self, id: &GroupId) -> Result<Option<Group>> {
        let (mut turn, server) = self.reach(id).await?;
        match list(&server).await?.iter().find(|it| it.id == id.parts().1) {
            Some(listed) => Ok(Some(self.describe(&server, listed, id.clone(), &mut turn).await?)),
            None => Ok(None),
        }
    }

    async fn grow(&self, group: &Group, size: u32) -> Result<()> {
        let (turn, server) = self.reach(&group.id).await?;
        turn.register.endings.require_settled()?;
        drop(turn);
        match target_size(&server, group.id.parts().1).await? {
            now if now != group.size => Err(ProviderError::Outdated),
            now if now < size => resize(&server, group, (size - now).into()).await,
            _ => Ok(()),
        }
    }

    async fn cancel(&self, group: &Group, size: u32) -> Result<()> {
        let Some(now) = self.read(&group.id).await? else { return Ok(()) };
        let (turn, server) = self.reach(&group.id).await?;
        turn.register.endings.require_settled()?;
        match now.size.saturating_sub(size.max(now.launched())) {
            0 => Ok(()),
            surplus => resize(&server, group, -i64::from(surplus)).await,
        }
    }

    /// Deleting always lowers the size, so a replacement is a second call. It comes first where the minimum demands that.
    async fn terminate(&self, group: &Group, instance: &str, then: AfterTermination) -> Result<()> {
        let is_live =
            |now: &Group| now.instance(instance).is_some_and(|it| it.state != InstanceState::Leaving);
        let Some(now) = self.read(&group.id).await?.filter(is_live) else { return Ok(()) };
        let (mut turn, server) = self.reach(&group.id).await?;
        turn.register.endings.require_settled()?;
        let (is_replaced, is_at_min) = (then == AfterTermination::Replace, now.size <= now.min_size);
        if is_replaced && is_at_min {
            resize(&server, group, 1).await?;
        }
        let size = now.size + u32::from(is_replaced && is_at_min);
        self.delete(&server, &mut turn, &Group { size, ..group.clone() }, instance).await?;
        if is_replaced && !is_at_min {
            resize(&server, group, 1).await?;
        }
        Ok(())
    }

    async fn spare(&self, group: &Group, _: &str) -> Result<()> {
        self.turn(&group.id).await?.register.endings.require_settled()
    }

    fn poll_periods(&self) -> PollPeriods {
        PollPeriods { busy: Duration::from_secs(2), idle: Duration::from_secs(20) }
    }
}
