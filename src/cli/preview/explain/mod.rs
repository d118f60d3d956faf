//! Explains why pods wait, and why nodes stay.

mod nodes;
mod pods;

use anyhow::Context;

use super::{Acting, Scenario, scenario::workload_kinds};
use crate::planner::Preview;

/// kubectl's short names for the kinds that have pods.
const SHORT_NAMES: [(&str, &str); 7] = [
    ("po", "Pod"),
    ("deploy", "Deployment"),
    ("sts", "StatefulSet"),
    ("rs", "ReplicaSet"),
    ("ds", "DaemonSet"),
    ("rc", "ReplicationController"),
    ("cj", "CronJob"),
];

/// The kind that kubectl knows by this name in lower case, if that kind has pods.
fn kind_with_pods(name: &str) -> Option<&'static str> {
    let is_named = |kind: &&str| {
        name.strip_prefix(&kind.to_lowercase()).is_some_and(|end| ["", "s", "es"].contains(&end))
    };
    let short = SHORT_NAMES.iter().find(|(short, _)| *short == name).map(|(_, kind)| *kind);
    short.or_else(|| workload_kinds().chain(["Pod"]).find(is_named))
}

/// What `tidegate explain` was asked about.
pub(super) enum Explained {
    /// A pod, or a workload.
    Pods {
        kind: &'static str,
        namespace: Option<String>,
        name: String,
    },
    Node(String),
    Nodes,
}

impl Explained {
    /// A namespace in the text comes before the one of the flag.
    pub(super) fn parse(text: &str, namespace: Option<String>) -> Result<Self, &'static str> {
        const FIX: &str = "write pod/NAME, node/NAME, nodes, or a workload such as deploy/NAME";
        let mut parts = text.split('/');
        // `kubectl get -o name` prints the API group too, as in deployment.apps/web.
        let kind = parts.next().and_then(|it| it.split('.').next()).unwrap_or_default().to_lowercase();
        let has_pods = kind_with_pods(&kind);
        match (&*kind, has_pods, &parts.collect::<Vec<_>>()[..]) {
            (.., [.., ""]) => Err(FIX),
            ("no" | "node" | "nodes", _, []) => Ok(Self::Nodes),
            ("no" | "node" | "nodes", _, [name]) => Ok(Self::Node((*name).into())),
            (_, Some(kind), [name]) => Ok(Self::Pods { kind, namespace, name: (*name).into() }),
            (_, Some(kind), [namespace, name]) => {
                Ok(Self::Pods { kind, namespace: Some((*namespace).into()), name: (*name).into() })
            }
            _ => Err(FIX),
        }
    }
}

pub(super) struct Explanation<'s> {
    scenario: &'s Scenario,
    /// What the operator does.
    actual: Preview,
    /// What it would do if every template were active. `None` if they all are.
    if_active: Option<Preview>,
}

impl<'s> Explanation<'s> {
    pub(super) fn new(scenario: &'s Scenario) -> Self {
        let has_inactive = scenario.templates.keys().any(|name| scenario.why_inactive(name).is_some());
        Self {
            scenario,
            actual: Preview::of(&scenario.inputs(Acting::AsStated)),
            if_active: has_inactive.then(|| Preview::of(&scenario.inputs(Acting::All))),
        }
    }

    /// An object without a namespace is looked for in `preferred` first, and then everywhere.
    pub(super) fn of(&self, object: &Explained, preferred: &str) -> anyhow::Result<String> {
        let lines = match object {
            Explained::Pods { kind, namespace, name } => {
                self.of_pods(kind, namespace.as_deref(), name, preferred)?
            }
            Explained::Node(name) => self.of_node(
                self.scenario.cluster.node(name).with_context(|| format!("there is no node {name}"))?,
            ),
            Explained::Nodes => return Ok(self.node_table()?),
        };
        Ok(lines.join("\n  ") + "\n")
    }
}
