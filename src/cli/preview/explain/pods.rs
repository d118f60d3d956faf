//! Why a pod waits, or the pods of a workload do.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::bail;

use super::Explanation;
use crate::{
    cli::{
        preview::{Inactive, report::reasons},
        table::{counted, first_few},
    },
    model::{Pod, Role, Scheduling},
    planner::{Destination, Preview},
};

impl Explanation<'_> {
    pub(super) fn of_pods(
        &self,
        kind: &str,
        namespace: Option<&str>,
        name: &str,
        preferred: &str,
    ) -> anyhow::Result<Vec<String>> {
        let (namespace, pods) = self.find(kind, namespace, name, preferred)?;
        if let ("Pod", [pod]) = (kind, &pods[..]) {
            let mut lines = self.of_pod(pod);
            lines[0] = format!("Pod {pod} {}", lines[0]);
            return Ok(lines);
        }
        let (bound, waiting): (Vec<_>, Vec<_>) = pods.iter().partition(|pod| pod.node().is_some());
        let counts = format!("{} on a node, and {} without", counted(bound.len(), "pod"), waiting.len());
        let mut alike = Vec::<(Vec<String>, Vec<&str>)>::new();
        for pod in waiting {
            let lines = self.of_pod(pod);
            match alike.iter_mut().find(|(known, _)| *known == lines) {
                Some((_, names)) => names.push(&pod.name),
                None => alike.push((lines, vec![&pod.name])),
            }
        }
        let mut all = vec![format!("{kind} {namespace}/{name} has {counts}.")];
        for (lines, names) in alike {
            let subject = if names.len() == 1 { "Pod" } else { "Each of" };
            all.push(format!("{subject} {} {}", first_few(&names), lines[0]));
            all.extend(lines[1..].iter().map(|line| format!("  {line}")));
        }
        Ok(all)
    }

    /// The namespace, and the pods in the order of their names.
    fn find(
        &self,
        kind: &str,
        namespace: Option<&str>,
        name: &str,
        preferred: &str,
    ) -> anyhow::Result<(String, Vec<Arc<Pod>>)> {
        let cluster = &self.scenario.cluster;
        let pods_in = |namespace: &str| match kind {
            "Pod" => {
                let named = cluster
                    .pods()
                    .filter(|it| *it.name == *name && it.identity.namespace.as_str() == namespace);
                named.min_by_key(|pod| pod.is_terminating()).into_iter().cloned().collect()
            }
            _ => self.scenario.pods_of(kind, namespace, name),
        };
        let first = namespace.unwrap_or(preferred);
        let mut found = vec![(first, pods_in(first))];
        if found[0].1.is_empty() && namespace.is_none() {
            let all: BTreeSet<_> = cluster.pods().map(|pod| pod.identity.namespace.as_str()).collect();
            found = all.into_iter().map(|namespace| (namespace, pods_in(namespace))).collect();
        }
        found.retain(|(_, pods)| !pods.is_empty());
        let (what, place) = (kind.to_lowercase(), namespace.unwrap_or("any namespace"));
        match &mut found[..] {
            [] if kind == "Pod" => bail!("there is no pod {name} in {place}, or it has finished"),
            [] => bail!("there is no {what} {name} in {place}, or it has no pods"),
            [(namespace, pods)] => {
                pods.sort_by(|a, b| (a.name.len(), &a.name).cmp(&(b.name.len(), &b.name)));
                Ok(((*namespace).into(), std::mem::take(pods)))
            }
            several => {
                let namespaces: Vec<_> = several.iter().map(|(namespace, _)| *namespace).collect();
                bail!("there is a {what} {name} in {}: choose one with --namespace", first_few(&namespaces))
            }
        }
    }

    /// The first line continues a sentence that starts with the pod's name.
    fn of_pod(&self, pod: &Arc<Pod>) -> Vec<String> {
        let is_unplaced = |preview: &Preview| preview.unplaced.iter().any(|it| it.pods.contains(pod));
        let preview = self.if_active.as_ref().filter(|_| is_unplaced(&self.actual)).unwrap_or(&self.actual);
        if let Some(unplaced) = preview.unplaced.iter().find(|it| it.pods.contains(pod)) {
            let first = "has no room, and gets no new node:".to_owned();
            return [vec![first], reasons(unplaced, |groups| groups.join(", "))].concat();
        }
        let new = preview.additions.iter().find(|(_, pods)| pods.contains(pod));
        let line = match (&pod.scheduling, new, preview.destinations.iter().find(|(it, _)| it == pod)) {
            (Scheduling::Bound(node), ..) => format!("is not waiting: it is on node {node}."),
            (_, Some((group, _)), _) => match self.scenario.why_inactive(&group.template) {
                Some(Inactive { message: why, .. }) => format!(
                    "has no room, and gets no new node while {why}. Otherwise it would get one of group {}.",
                    group.name
                ),
                None => format!("has no room, and gets a new node of group {}.", group.name),
            },
            (.., Some((_, Destination::Coming(group)))) => {
                format!("waits for a node of group {group}, which is on its way.")
            }
            (.., Some((_, Destination::Node(node)))) => {
                format!(
                    "has room, such as on node {node}. If it stays pending, see its FailedScheduling event."
                )
            }
            _ => format!("gets no node: {}.", why_not_waiting(pod)),
        };
        let unsimulated = self.scenario.cluster.unsimulated(pod);
        [line]
            .into_iter()
            .chain(unsimulated.map(|need| format!("It uses {need}, which are not simulated.")))
            .collect()
    }
}

/// Why the planner does not count a pod without a node as waiting for one.
fn why_not_waiting(pod: &Pod) -> String {
    match &pod.scheduling {
        _ if pod.is_terminating() => "it is being deleted".into(),
        _ if pod.handling.role != Role::Workload => {
            "it belongs to one node, as a DaemonSet's pod does".into()
        }
        Scheduling::Gated => "it has a scheduling gate".into(),
        Scheduling::Nominated(node) => format!("the scheduler is making room for it on node {node}"),
        _ if pod.handling.request.is_some() => "a ProvisioningRequest is to order its node".into(),
        Scheduling::Queued => "the scheduler has not tried it yet".into(),
        _ => format!("its priority of {} is below scaleUp.expendableBelowPriority", pod.shape.priority),
    }
}
