//! Keeps the security group rules that a binding asks for. Bindings share a rule, and the last to leave revokes it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use chrono::Utc;
use tracing::info;

use super::{Round, Setback, holdings::RECORD_KIND};
use crate::{
    api::Time,
    balancers::{Balancer, Host},
    cloud::CloudError,
    cluster::records,
    model::{Holdings, Opening, Target},
    planner::targets::{Backend, openings},
};

/// With the cluster's name, the description of each rule that we make. No rule without it is ever revoked.
const MARKER: &str = "tidegate.dev/targetGroupBinding=";
/// AWS's default quota is 60 for each security group.
const MAX_RULES: usize = 200;
const TURN_POLL: Duration = Duration::from_millis(250);
const FAILED: &str = "SecurityGroupFailed";

#[derive(Default)]
pub struct Firewall {
    /// Each target's security group, until it has drained.
    groups: BTreeMap<Target, (Result<String, String>, Backend)>,
    /// What was last found or made, and when.
    checked: Option<(BTreeSet<Opening>, Time)>,
    /// The wanted rules that someone else made, and so may revoke.
    pub borrowed: Vec<Opening>,
}

impl Firewall {
    pub fn is_in_place(&self) -> bool {
        self.checked.is_some()
    }
}

fn failed(error: CloudError) -> Setback {
    Setback::Failed(FAILED, error.to_string())
}

impl Round<'_> {
    pub(super) async fn keep_openings(&mut self) -> Result<(), Setback> {
        let held = self.holdings().await?.openings;
        if self.memory.roster.gap.is_some() || (self.spec.networking.is_none() && held.is_empty()) {
            return Ok(());
        }
        let balancer = self.context.balancers.of(self.spec).await?;
        let period = self.resync_period();
        let checked = self.memory.firewall.checked.take().filter(|(_, at)| Utc::now() < *at + period);
        self.find_security_groups(&*balancer, checked.is_none()).await?;
        let groups = self.memory.firewall.groups.values();
        let targets: Vec<_> =
            groups.filter_map(|(group, it)| Some((group.as_deref().ok()?, it.pod.as_deref()))).collect();
        let wanted = self.spec.networking.as_ref().map_or(Ok(BTreeSet::new()), |it| openings(it, &targets));
        let mut wanted = wanted.map_err(|why| Setback::Failed(FAILED, why))?;

        if wanted.len() > MAX_RULES {
            let why = format!(
                "spec.networking makes {} rules, and the limit is {MAX_RULES}: use wider ranges",
                wanted.len()
            );
            return Err(Setback::Failed(FAILED, why));
        }

        // A target whose security group is not known may need any rule that is held.
        let groups = &self.memory.firewall.groups;
        let problem = groups.values().find_map(|(group, _)| group.clone().err());
        let mut targets = self.memory.reading.iter().flat_map(|reading| reading.healths.keys());
        if self.spec.networking.is_some() && (problem.is_some() || targets.any(|it| !groups.contains_key(it)))
        {
            wanted.extend(held);
        }
        self.memory.firewall.checked = match checked {
            Some((last, at)) if last == wanted => Some((last, at)),
            _ => self.set_openings(&*balancer, &wanted).await.map(|()| Some((wanted, Utc::now())))?,
        };
        problem.map_or(Ok(()), |why| Err(Setback::Failed(FAILED, why)))
    }

    async fn find_security_groups(
        &mut self,
        balancer: &dyn Balancer,
        is_resync: bool,
    ) -> Result<(), Setback> {
        let memory = &mut *self.memory;
        let (groups, backends) = (&mut memory.firewall.groups, &memory.roster.backends);
        let is_there =
            |target: &Target| memory.reading.as_ref().is_some_and(|it| it.healths.contains_key(target));
        groups.retain(|target, _| is_there(target));
        let uid = |backend: &Backend| backend.pod.as_ref().map(|pod| pod.uid.clone());
        let is_due = |(target, backend): &(&Target, &Backend)| {
            let is_known =
                groups.get(target).is_some_and(|(group, old)| group.is_ok() && uid(old) == uid(backend));
            self.spec.networking.is_some() && is_there(target) && (is_resync || !is_known)
        };
        let due: Vec<_> = backends.iter().filter(is_due).collect();
        let hosts: Vec<_> =
            due.iter().map(|(target, backend)| Host::new(target, backend.node.as_deref())).collect();
        let found =
            balancer.security_groups(&hosts, self.bindings.cluster_name.as_deref()).await.map_err(failed)?;
        groups.extend(
            due.into_iter()
                .zip(found)
                .map(|((target, backend), group)| (target.clone(), (group, backend.clone()))),
        );
        Ok(())
    }

    pub(super) async fn set_openings(
        &mut self,
        balancer: &dyn Balancer,
        wanted: &BTreeSet<Opening>,
    ) -> Result<(), Setback> {
        // Waiting here would keep this binding's gates waiting too.
        let _turn = self.bindings.firewall_turn.try_lock().map_err(|_| Setback::Deferred(TURN_POLL))?;
        let marker = format!("{MARKER}{}", self.bindings.cluster_name.as_deref().unwrap_or("shared"));
        self.hold(|it| it.openings.extend(wanted.iter().cloned())).await?;
        let held = self.holdings().await?.openings;
        let groups: BTreeSet<_> = held.iter().map(|opening| opening.security_group.as_str()).collect();
        let present = balancer.openings(&Vec::from_iter(groups)).await.map_err(failed)?;
        let is_ours = |opening: &Opening| present.get(opening).map(|description| *description == marker);
        self.memory.firewall.borrowed =
            wanted.iter().filter(|it| is_ours(it) == Some(false)).cloned().collect();

        let mut result = Ok(());
        for opening in wanted.iter().filter(|it| is_ours(it).is_none()) {
            info!(binding = self.key, rule = %opening, "adding a security group rule");
            match balancer.authorize(opening, &marker).await {
                Err(refusal @ CloudError::Refused(_)) => result = Err(failed(refusal)),
                other => other.map_err(failed)?,
            }
        }
        // What an old rule let through may now depend on the new one.
        result?;
        let unwanted: Vec<_> = held.difference(wanted).filter(|it| is_ours(it) == Some(true)).collect();
        if !unwanted.is_empty() {
            let all: Vec<Holdings> = records::all(&self.context.term.client, RECORD_KIND).await?;
            let holders = |opening| all.iter().filter(|it| it.openings.contains(opening)).count();
            for opening in unwanted.into_iter().filter(|opening| holders(*opening) <= 1).collect::<Vec<_>>() {
                info!(binding = self.key, rule = %opening, "revoking a security group rule");
                balancer.revoke(opening, &marker).await.map_err(failed)?;
            }
        }
        self.hold(|it| it.openings.clone_from(wanted)).await
    }
}
