//! Random workloads with mixed needs.

use fastrand::Rng;

use super::{
    groups::{DEDICATED, GPU, Node, ZONES},
    pick,
};
use crate::prelude::*;

pub const URGENT: &str = "urgent";

#[derive(Debug)]
pub struct Workload {
    pub name: String,
    pub kind: Kind,
    pub replicas: u32,
    pub need: Need,
    millicores: u32,
    is_tolerant: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Deployment,
    /// A Deployment with a disruption budget of one pod.
    Budgeted,
    /// A Deployment that preempts the others.
    Urgent,
    /// A Job that fails for good if its pod is evicted.
    Job,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    None,
    Ssd,
    Gpu,
    VolumeIn(&'static str),
    /// With this `maxSkew`.
    SpreadByHost(u32),
    SpreadByZone,
    OwnNode,
}

impl Workload {
    pub fn random(index: u32, rng: &mut Rng) -> Self {
        let (zone, skew) = (pick(rng, &ZONES), rng.u32(1..=2));
        let needs = [
            Need::None,
            Need::None,
            Need::Ssd,
            Need::Gpu,
            Need::VolumeIn(zone),
            Need::SpreadByHost(skew),
            Need::SpreadByZone,
            Need::OwnNode,
        ];
        let need = pick(rng, &needs);
        let kind = pick(rng, &[Kind::Deployment, Kind::Budgeted, Kind::Budgeted, Kind::Urgent, Kind::Job]);
        let is_single = kind == Kind::Job || matches!(need, Need::VolumeIn(_));
        Self {
            name: format!("work{index}"),
            kind,
            replicas: if is_single { 1 } else { rng.u32(1..=4) },
            need,
            millicores: pick(rng, &[200, 700, 1500, 3000]),
            is_tolerant: rng.bool(),
        }
    }

    /// Whether one of the pods would run on such a node, if it were empty.
    pub fn fits(&self, node: Node) -> bool {
        let meets_need = match self.need {
            Need::None | Need::SpreadByHost(_) | Need::SpreadByZone | Need::OwnNode => true,
            Need::Ssd => node.has_ssd,
            Need::Gpu => node.has_gpu,
            Need::VolumeIn(zone) => node.zone == zone,
        };
        meets_need && self.millicores <= node.cpu * 1000 && (self.is_tolerant || !node.is_dedicated)
    }

    /// Whether the workload's budget allows its only pod to go, and its volume allows no second pod.
    pub fn may_go_down(&self) -> bool {
        self.kind == Kind::Budgeted && matches!(self.need, Need::VolumeIn(_))
    }

    pub fn manifests(&self) -> Vec<Value> {
        let (name, mut all) = (self.name.as_str(), Vec::new());
        let (mut pod, own) = (pod(name, &format!("{}m", self.millicores)), json!({"app": name}));
        match self.need {
            Need::None => {}
            Need::Ssd => pod = pod.with_spec(json!({"nodeSelector": {"disk": "ssd"}})),
            Need::Gpu => pod["spec"]["containers"][0]["resources"]["limits"] = json!({GPU: 1}),
            Need::VolumeIn(zone) => {
                all.extend([bound_claim(name), only_where(volume(name), ZONE, zone)]);
                pod = mounting(pod, &[name]);
            }
            Need::SpreadByHost(skew) => {
                pod = pod.with_spec(spread(&own, HOST));
                pod["spec"]["topologySpreadConstraints"][0]["maxSkew"] = skew.into();
            }
            Need::SpreadByZone => pod = pod.with_spec(spread(&own, ZONE)),
            Need::OwnNode => pod = pod.with_spec(required("podAntiAffinity", &own, HOST)),
        }
        if self.is_tolerant {
            pod = pod.with_spec(json!({"tolerations": [{"key": DEDICATED, "operator": "Exists"}]}));
        }
        // No pod may preempt a Job's, so that only Tidegate could make a Job fail.
        if matches!(self.kind, Kind::Urgent | Kind::Job) {
            pod = pod.with_spec(json!({"priorityClassName": URGENT}));
        }
        all.extend((self.kind == Kind::Budgeted).then(|| disruption_budget(name, 1)));
        all.push(if self.kind == Kind::Job { job(pod) } else { deployment(self.replicas, pod) });
        all
    }
}

/// Some of another team's mistakes. None of its pods can ever run, so none may cost a node or hold up the others.
pub fn other_team(rng: &mut Rng) -> Vec<Value> {
    let protected = |pod: Value| pod.annotated("karpenter.sh/do-not-disrupt", "true");
    let mistakes = [
        deployment(20, pod("tape", "1").with_spec(json!({"nodeSelector": {"disk": "tape"}}))),
        deployment(5, pod("huge", "64").with_spec(json!({"priorityClassName": URGENT}))),
        deployment(5, protected(pod("unscheduled", "1")).with_spec(json!({"schedulerName": "absent"}))),
        deployment(
            5,
            pod("gated", "1").with_spec(json!({"schedulingGates": [{"name": "example.com/never"}]})),
        ),
        deployment(5, mounting(pod("unclaimed", "1"), &["absent"])),
        deployment(5, pod("lonely", "1").with_spec(required("podAffinity", &json!({"app": "absent"}), HOST))),
        object("PodDisruptionBudget", "all", json!({"selector": {}, "maxUnavailable": 0})),
    ];
    let in_team = |object: Value| object.with(json!({"metadata": {"namespace": "team"}}));
    let namespace = json!({"kind": "Namespace", "metadata": {"name": "team"}});
    [namespace].into_iter().chain(mistakes.into_iter().filter(|_| rng.u32(..3) == 0).map(in_team)).collect()
}
