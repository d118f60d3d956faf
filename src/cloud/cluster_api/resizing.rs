//! Changes a group's size.
//!
//! Cluster API has no call that removes a named Machine and lowers the size. That takes two writes, which are made
//! so that they are safe to interrupt and to repeat.

use kube::{ResourceExt, api::Patch};
use serde_json::{Value, json};

use super::{machine::Machine, management::Management, objects::Scalable};
use crate::{
    api::names,
    cloud::node_groups::{ProviderError, Result},
    cluster::{as_ourselves, exactly},
    model::{Group, InstanceState, decode::annotation},
};

const DELETE_MACHINE: &str = "delete-machine";
/// The group's status changes all the time, and each change fails our compare-and-swap.
const MAX_CONFLICTS: usize = 5;

impl Management {
    /// The value of the Machine's `delete-machine` annotation. Tidegate writes its own name there.
    pub(super) fn delete_annotation<'a>(&self, machine: &'a Machine) -> Option<&'a str> {
        annotation(&machine.metadata, &self.key(DELETE_MACHINE))
    }

    pub(super) async fn increase(&self, group: &Group, size: u32) -> Result<()> {
        for _ in 0..MAX_CONFLICTS {
            let scalable = self.scalable(&group.id).await?.ok_or(ProviderError::Outdated)?;
            if scalable.spec.as_ref().is_ok_and(|spec| spec.replicas.is_some_and(|now| now != group.size)) {
                break;
            }
            match self.set_replicas(&scalable, size).await {
                Err(ProviderError::Outdated) => {}
                result => return result,
            }
        }
        Err(ProviderError::Outdated)
    }

    /// Lowers the size toward `size`, and never below the number of Machines.
    pub(super) async fn cancel(&self, group: &Group, size: u32) -> Result<()> {
        let Some(scalable) = self.scalable(&group.id).await? else { return Ok(()) };
        let (now, related) = self.read_one(&scalable).await?;
        let size = size.max(now.launched());
        if !now.can_cancel || now.fault.is_some() || now.size != group.size || size >= now.size {
            return Ok(());
        }
        for machine in self.members(&scalable, &related) {
            if machine.metadata.deletion_timestamp.is_none() {
                self.clear_delete_annotation(machine).await?;
            }
        }
        self.lower_replicas(&now, &scalable, size).await
    }

    /// Annotates the Machine with `delete-machine`, then lowers the size by one.
    ///
    /// That removes the right Machine only if each Machine beyond the size is annotated, and no other is.
    /// The size is read before the Machines and written by compare-and-swap, so it is never lowered twice.
    pub(super) async fn remove(&self, group: &Group, name: &str) -> Result<()> {
        let not_now = |why: &str| Err(ProviderError::NotNow(why.into()));
        let Some(scalable) = self.scalable(&group.id).await? else { return Ok(()) };
        let (now, related) = self.read_one(&scalable).await?;
        let Some(instance) = now.instance(name).filter(|it| it.state != InstanceState::Leaving) else {
            return Ok(());
        };
        let must_wait = !now.awaiting_termination.is_empty() && !now.overlaps_terminations;
        if let Some(why) = &now.shrink_blocker {
            return not_now(why);
        } else if now.fault.is_some() || instance.protected {
            return not_now("the group or the Machine is paused, or cannot be read");
        } else if now.launched() != now.size || must_wait {
            return not_now("Cluster API has yet to match the number of Machines to the size");
        }
        let mut machines = self.members(&scalable, &related);
        machines.retain(|it| {
            it.metadata.deletion_timestamp.is_none() && !now.awaiting_termination.contains(&it.name_any())
        });
        for other in machines.iter().filter(|machine| machine.name_any() != name) {
            self.clear_delete_annotation(other).await?;
        }
        let Some(machine) = machines.iter().find(|machine| machine.name_any() == name) else { return Ok(()) };
        let annotated = match self.delete_annotation(machine) {
            Some(_) => (*machine).clone(),
            None => self.set_delete_annotation(machine, names::MANAGER.into()).await?,
        };
        let result = self.lower_replicas(&now, &scalable, now.size - 1).await;
        // An annotation without a lower size would let this Machine go in the place of another.
        if !matches!(result, Ok(()) | Err(ProviderError::Unknown(_))) {
            self.clear_delete_annotation(&annotated).await?;
        }
        result
    }

    /// Lowers the size, unless more than the group's status has changed since `read`.
    async fn lower_replicas(&self, group: &Group, read: &Scalable, size: u32) -> Result<()> {
        for _ in 0..MAX_CONFLICTS {
            let latest = self.scalable(&group.id).await?.filter(|latest| latest.has_spec_of(read));
            match self.set_replicas(&latest.ok_or(ProviderError::Outdated)?, size).await {
                Err(ProviderError::Outdated) => {}
                result => return result,
            }
        }
        Err(ProviderError::Outdated)
    }

    /// Deletes the Machine, which its owner then replaces.
    pub(super) async fn replace(&self, group: &Group, name: &str) -> Result<()> {
        let Some(machine) = self.machine(group, name).await? else { return Ok(()) };
        let params = exactly(machine.uid(), None);
        self.machines(machine.namespace().as_deref()).await?.delete(name, &params).await?;
        Ok(())
    }

    /// Removes a Machine's `delete-machine` annotation, but only if Tidegate set it.
    pub(super) async fn clear_delete_annotation(&self, machine: &Machine) -> Result<()> {
        if self.delete_annotation(machine) == Some(names::MANAGER) {
            self.set_delete_annotation(machine, Value::Null).await?;
        }
        Ok(())
    }

    async fn set_delete_annotation(&self, machine: &Machine, value: Value) -> Result<Machine> {
        let patch =
            json!({"metadata": {"uid": machine.uid(), "annotations": {self.key(DELETE_MACHINE): value}}});
        let machines = self.machines(machine.namespace().as_deref()).await?;
        Ok(machines.patch(&machine.name_any(), &as_ourselves(), &Patch::Merge(patch)).await?)
    }

    async fn set_replicas(&self, scalable: &Scalable, replicas: u32) -> Result<()> {
        let patch = json!({"metadata": {"resourceVersion": scalable.metadata.resource_version}, "spec": {"replicas": replicas}});
        let api = self.api(scalable.kind.as_str(), Some(scalable.namespace())).await?;
        api.patch_scale(scalable.name(), &as_ourselves(), &Patch::Merge(patch)).await?;
        Ok(())
    }
}
