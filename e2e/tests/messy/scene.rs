//! A random cluster: groups that misdescribe their nodes, and workloads with mixed needs.

use fastrand::Rng;

use crate::prelude::*;

const GPU: &str = "nvidia.com/gpu";
const DEDICATED: &str = "dedicated";
pub const URGENT: &str = "urgent";

/// What a group's nodes really are. Tidegate is told something else.
#[derive(Debug)]
pub struct Group {
    pub name: String,
    cpu: u32,
    zone: &'static str,
    has_ssd: bool,
    has_gpu: bool,
    is_dedicated: bool,
    startup_taint: Option<&'static str>,
    startup_seconds: u32,
    priority: i32,
    flaw: Flaw,
}

/// How a group's template differs from its nodes. Each flaw promises too much, since nothing would make Tidegate try a
/// group that claims to be useless.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    None,
    DoublesCpu,
    ClaimsSsd,
    ClaimsGpu,
    HidesTaint,
}

#[derive(Debug)]
pub struct Workload {
    pub name: String,
    pub kind: Kind,
    pub replicas: u32,
    millicores: u32,
    need: Need,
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
enum Need {
    None,
    Ssd,
    Gpu,
    VolumeIn(&'static str),
    SpreadByHost(u32),
    /// A label that no node has, as another team might ask for by mistake.
    Impossible,
}

#[derive(Debug)]
pub struct Scene {
    pub groups: Vec<Group>,
    pub workloads: Vec<Workload>,
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

impl Scene {
    pub fn random(rng: &mut Rng) -> Self {
        Self {
            groups: (0..rng.u32(2..=3)).map(|index| Group::random(index, rng)).collect(),
            workloads: (0..rng.u32(3..=5)).map(|index| Workload::random(index, rng)).collect(),
        }
    }

    /// Whether the real nodes of some group could run the workload's pods.
    pub fn can_run(&self, workload: &Workload) -> bool {
        self.groups.iter().any(|group| {
            let meets_need = match workload.need {
                Need::None | Need::SpreadByHost(_) => true,
                Need::Ssd => group.has_ssd,
                Need::Gpu => group.has_gpu,
                Need::VolumeIn(zone) => group.zone == zone,
                Need::Impossible => false,
            };
            meets_need
                && workload.millicores <= group.cpu * 1000
                && (workload.is_tolerant || !group.is_dedicated)
        })
    }
}

impl Group {
    fn random(index: u32, rng: &mut Rng) -> Self {
        Self {
            name: format!("group{index}"),
            cpu: pick(rng, &[2, 4, 8]),
            zone: pick(rng, &["a", "b"]),
            has_ssd: rng.bool(),
            has_gpu: rng.u32(..3) == 0,
            is_dedicated: rng.u32(..3) == 0,
            startup_taint: pick(
                rng,
                &[None, Some("node.cilium.io/agent-not-ready"), Some("example.com/starting")],
            ),
            startup_seconds: pick(rng, &[0, 2, 8]),
            priority: rng.i32(0..2),
            flaw: pick(
                rng,
                &[Flaw::None, Flaw::DoublesCpu, Flaw::ClaimsSsd, Flaw::ClaimsGpu, Flaw::HidesTaint],
            ),
        }
    }

    pub fn manifest(&self) -> Value {
        let describe = |flaw: Flaw| {
            let cpu = if flaw == Flaw::DoublesCpu { 2 * self.cpu } else { self.cpu };
            let gpus = u32::from(self.has_gpu || flaw == Flaw::ClaimsGpu);
            let disk = if self.has_ssd || flaw == Flaw::ClaimsSsd { "ssd" } else { "hdd" };
            let taints =
                Vec::from_iter((self.is_dedicated && flaw != Flaw::HidesTaint).then(|| taint(DEDICATED)));
            json!({
                "allocatable": {"cpu": cpu, "memory": "16Gi", GPU: gpus}, "labels": {ZONE: self.zone, "disk": disk},
                "taints": taints, "volumeLimits": {EBS: 25},
            })
        };
        let real = describe(Flaw::None)
            .with(json!({"startupTaints": Vec::from_iter(self.startup_taint.map(taint))}));
        let mut stated = describe(self.flaw);
        // Cilium has its users list its taint among the group's own. The other startup taint is declared nowhere.
        let listed = self.startup_taint.filter(|key| key.contains("cilium")).map(taint);
        stated["taints"].as_array_mut().expect("a list").extend(listed);
        template(&self.name)
            .with_spec(simulated(json!({"node": real, "startupTime": format!("{}s", self.startup_seconds)})))
            .with_spec(json!({"maxSize": 40, "priority": self.priority, "expectedNode": stated}))
    }
}

impl Workload {
    fn random(index: u32, rng: &mut Rng) -> Self {
        let (zone, skew) = (pick(rng, &["a", "b"]), rng.u32(1..=2));
        let needs = [
            Need::None,
            Need::Ssd,
            Need::Gpu,
            Need::VolumeIn(zone),
            Need::SpreadByHost(skew),
            Need::Impossible,
        ];
        let need = pick(rng, &needs);
        let kind = pick(rng, &[Kind::Deployment, Kind::Budgeted, Kind::Budgeted, Kind::Urgent, Kind::Job]);
        let is_single = kind == Kind::Job || matches!(need, Need::VolumeIn(_));
        Self {
            name: format!("work{index}"),
            kind,
            replicas: if is_single { 1 } else { rng.u32(2..=4) },
            millicores: pick(rng, &[200, 700, 1500, 3000]),
            need,
            is_tolerant: rng.bool(),
        }
    }

    pub fn manifests(&self) -> Vec<Value> {
        let (name, mut all) = (self.name.as_str(), Vec::new());
        let mut pod = pod(name, &format!("{}m", self.millicores));
        match self.need {
            Need::None => {}
            Need::Ssd => pod = pod.with_spec(json!({"nodeSelector": {"disk": "ssd"}})),
            Need::Impossible => pod = pod.with_spec(json!({"nodeSelector": {"disk": "tape"}})),
            Need::Gpu => pod["spec"]["containers"][0]["resources"]["limits"] = json!({GPU: 1}),
            Need::VolumeIn(zone) => {
                all.extend([bound_claim(name), only_where(volume(name), ZONE, zone)]);
                pod = mounting(pod, &[name]);
            }
            Need::SpreadByHost(skew) => {
                pod = pod.with_spec(spread(&json!({"app": name}), HOST));
                pod["spec"]["topologySpreadConstraints"][0]["maxSkew"] = skew.into();
            }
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
