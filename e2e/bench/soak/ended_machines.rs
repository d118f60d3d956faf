//! Finds the pods that are on a machine after the operator has ended it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use chrono::{DateTime, Utc};
use serde_json::Value;

use crate::harness::{manifests::name_of, scenario::condition};

#[derive(Default)]
pub struct EndedMachines {
    /// When each machine was first seen ended, by the name of its node.
    ended_at: BTreeMap<String, DateTime<Utc>>,
    /// The pods that had started at the last look, each with its node.
    started_pods: BTreeMap<String, String>,
    /// The pods that are known to have started before their machine was ended, since a later look still found it running.
    early_pods: BTreeSet<String>,
    /// The pods that were seen on an ended machine, each with its node and the times of its binding and of that end.
    stranded_pods: BTreeMap<String, String>,
}

impl EndedMachines {
    /// Adds one look, in which `ended` must have been read before `pods`.
    pub fn add(&mut self, ended: &BTreeSet<String>, pods: &[Value]) {
        for node in ended {
            self.ended_at.entry(node.clone()).or_insert_with(Utc::now);
        }
        let earlier = std::mem::take(&mut self.started_pods).into_iter();
        self.early_pods.extend(earlier.filter(|(_, node)| !ended.contains(node)).map(|(pod, _)| pod));
        for pod in pods {
            let (name, Some(node)) = (name_of(pod), pod["spec"]["nodeName"].as_str()) else { continue };
            if let Some(ended_at) = self.ended_at.get(node) {
                let bound_at =
                    condition(pod, "PodScheduled").and_then(|it| it["lastTransitionTime"].as_str());
                let bound_at = bound_at.unwrap_or("an unknown time");
                let times = format!("bound to {node} at {bound_at}, which was seen ended at {ended_at:?}");
                self.stranded_pods.insert(name.into(), times);
            } else if pod["status"]["phase"] != "Pending" {
                self.started_pods.insert(name.into(), node.into());
            }
        }
    }

    pub fn has_lost_a_pod(&self) -> bool {
        self.stranded_pods.keys().any(|pod| self.early_pods.contains(pod))
    }
}

impl fmt::Display for EndedMachines {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A scheduler whose view is out of date can bind a pod to an ending machine, and a kubelet may start it.
        let (lost, misplaced): (BTreeMap<_, _>, BTreeMap<_, _>) =
            self.stranded_pods.iter().partition(|(pod, _)| self.early_pods.contains(*pod));
        write!(f, "lost pods: {lost:?}; pods that were bound to an ending machine: {misplaced:?}")
    }
}
