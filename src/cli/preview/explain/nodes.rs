//! Why a node stays, and the table of all nodes.

use std::{
    collections::BTreeSet,
    fmt::{self, Write},
};

use super::Explanation;
use crate::{
    api::{RemovalReason, ScaleDown, names},
    cli::{
        preview::Inactive,
        table::{counted, money, table},
    },
    model::{Instance, Node, NodeEntry, Resource},
    planner::{ManagedNode, Preview, StayReason},
};

/// What becomes of a node, if its template is active.
enum Fate<'p> {
    Leaving,
    Removable(RemovalReason, &'p ScaleDown),
    Stays(&'p [StayReason]),
    /// No pass judges the node yet.
    Starting,
    Unmanaged,
}

impl Explanation<'_> {
    /// Why the node's template is not active, and the preview in which it is.
    fn preview_for(&self, node: &Node) -> (Option<Inactive>, &Preview) {
        let why = self.actual.nodes.get(&node.name).and_then(|it| self.scenario.why_inactive(&it.template));
        let preview = self.if_active.as_ref().filter(|_| why.is_some());
        (why, preview.unwrap_or(&self.actual))
    }

    fn fate<'p>(&self, node: &Node, preview: &'p Preview) -> Fate<'p> {
        let removal = || preview.removals.iter().find(|(_, it)| it.node.name == node.name);
        let is_of_node = |instance: &Instance| {
            instance.provider_id.as_ref() == Some(&node.provider_id)
                || instance.node_name.as_deref() == Some(&node.name)
        };
        if node.removal_record.is_some() {
            Fate::Leaving
        } else if let Some((_, reasons)) = preview.stays.iter().find(|(it, _)| it.name == node.name) {
            Fate::Stays(reasons)
        } else if let Some((group, removal)) = removal() {
            Fate::Removable(removal.removal_record.reason, &group.scale_down)
        } else if node.is_leaving() {
            Fate::Leaving
        } else if self.scenario.groups.values().flatten().flat_map(|it| &it.group.instances).any(is_of_node) {
            Fate::Starting
        } else {
            Fate::Unmanaged
        }
    }

    pub(super) fn of_node(&self, node: &Node) -> Vec<String> {
        let (inactive, preview) = self.preview_for(node);
        let mut lines = match self.fate(node, preview) {
            Fate::Leaving => vec![leaving(node)],
            Fate::Removable(reason, settings) => {
                let prefix =
                    inactive.as_ref().map(|why| format!("stays while {}. Otherwise it ", why.message));
                vec![prefix.unwrap_or_default() + &self.removable(node, reason, settings)]
            }
            Fate::Stays(reasons) => {
                let verbs = ["stays"].into_iter().chain(std::iter::repeat("Also"));
                let lines =
                    verbs.zip(reasons).map(|(verb, stay)| format!("{verb} ({}): {stay}.", stay.reason()));
                lines.chain(inactive.map(|why| format!("Also ({}): {}.", why.reason, why.message))).collect()
            }
            Fate::Starting => vec!["stays: it is still starting, or its template has no policy.".into()],
            Fate::Unmanaged => vec!["stays: it is in no group of any template.".into()],
        };
        lines[0] = format!("Node {} {}", node.name, lines[0]);
        let outdated = preview.outdated.iter().find(|(name, _)| *name == node.name);
        let facts = [
            (!node.is_up()).then(|| "It is not Ready.".into()),
            outdated.map(|(_, cause)| format!("It is out of date: {cause}.")),
            node.retire_reason.as_ref().map(|reason| format!("Someone has asked for its removal: {reason:?}.")),
            node.interruption.as_ref().map(|notice| format!("Its cloud has given notice: {notice}.")),
            node.has_taint(names::UNSCHEDULABLE_TAINT).then(|| {
                format!("It is cordoned, which is no request to remove it. For that, run: tidegate retire node/{}", node.name)
            }),
            preview.nodes.get(&node.name).map(|it| {
                let (price, unrequested) = (money(it.hourly_price), money(it.unrequested_hourly_cost));
                format!("It is in group {}, and costs {price} an hour, of which {unrequested} is not requested.", it.group)
            }),
        ];
        lines.into_iter().chain(facts.into_iter().flatten()).collect()
    }

    fn removable(&self, node: &Node, reason: RemovalReason, settings: &ScaleDown) -> String {
        let wait = settings.wait_for(reason);
        match reason {
            RemovalReason::Interrupted => INTERRUPTED.into(),
            RemovalReason::Unhealthy if node.replace_diagnosis().is_some() => {
                "is about to be replaced: it fails a probe, and nothing keeps it.".into()
            }
            RemovalReason::Replaced => format!(
                "can be swapped for cheaper or preferred room, as `tidegate plan` shows. That begins once it has been so for {wait}."
            ),
            _ if reason.is_rotation() => {
                format!("is about to be removed, since it is {reason}. Its pods get room first.")
            }
            _ => {
                let pods =
                    self.scenario.cluster.pods_on(&node.name).iter().filter(|pod| pod.is_workload()).count();
                let moving = (pods > 0).then(|| format!(", and its {} can go", counted(pods, "pod")));
                let moving = moving.unwrap_or_default();
                format!("can be removed: it is {reason}{moving}. It goes once that has been so for {wait}.")
            }
        }
    }

    pub(super) fn node_table(&self) -> Result<String, fmt::Error> {
        let mut text = String::new();
        let rows: Vec<_> = self.scenario.cluster.nodes().map(|(node, entry)| self.row(node, entry)).collect();
        let header =
            ["NODE", "GROUP", "CPU", "MEMORY", "GPU", "PODS", "HOURLY", "UNREQUESTED", "WHY IT STAYS"];
        table(&mut text, &counted(rows.len(), "node"), header, rows)?;
        let sum = |part: fn(&ManagedNode) -> f64| money(self.actual.nodes.values().map(part).sum());
        let (cost, unrequested) = (sum(|it| it.hourly_price), sum(|it| it.unrequested_hourly_cost));
        writeln!(text, "Hourly cost: {cost}, of which {unrequested} is not requested.")?;
        Ok(text)
    }

    fn row(&self, node: &Node, entry: &NodeEntry) -> [String; 9] {
        let (inactive, preview) = self.preview_for(node);
        let mut reasons = match self.fate(node, preview) {
            Fate::Leaving => vec!["(leaving)".into()],
            Fate::Removable(reason, _) => vec![format!("(can go: {reason})")],
            Fate::Stays(reasons) => reasons.iter().map(|stay| stay.reason().to_owned()).collect(),
            Fate::Starting => vec!["(starting)".into()],
            Fate::Unmanaged => vec![StayReason::Unmanaged.reason().into()],
        };
        reasons.extend(inactive.map(|why| why.reason.into()));
        let mut seen = BTreeSet::new();
        reasons.retain(|reason| seen.insert(reason.clone()));
        let share = |is_wanted: fn(&Resource) -> bool| {
            let wanted =
                node.allocatable.iter().filter(|(resource, amount)| is_wanted(resource) && *amount > 0);
            let shares =
                wanted.map(|(resource, amount)| entry.requested.get(&resource) as f64 / amount as f64);
            shares.reduce(f64::max).map_or("-".into(), |share| format!("{:.0}%", share * 100.0))
        };
        let published =
            self.scenario.cluster.devices.gpu_use(&node.name).filter(|_| !node.allocatable.has_gpu());
        let managed =
            |cell: fn(&ManagedNode) -> String| preview.nodes.get(&node.name).map_or("-".into(), cell);
        [
            node.name.to_string(),
            managed(|it| it.group.clone()),
            share(|it| *it == Resource::Cpu),
            share(|it| *it == Resource::Memory),
            published.map_or_else(|| share(Resource::is_gpu), |(_, share)| format!("{:.0}%", share * 100.0)),
            entry.pods.len().to_string(),
            managed(|it| money(it.hourly_price)),
            managed(|it| money(it.unrequested_hourly_cost)),
            reasons.join(", "),
        ]
    }
}

const INTERRUPTED: &str = "is being taken away by its cloud.";

fn leaving(node: &Node) -> String {
    match node.removal_record.as_deref() {
        Some(record) if record.reason == RemovalReason::Interrupted => INTERRUPTED.into(),
        Some(record) => {
            format!("is being removed, since it was {}. The phase is {:?}.", record.reason, record.phase)
        }
        None => "is leaving already.".into(),
    }
}
