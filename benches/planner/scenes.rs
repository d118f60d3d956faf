//! The work of the peers' benchmarks, with the same sizes and counts.

use clap::ValueEnum;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tidegate::model::decode::{NodeObject, PodObject};

use crate::{
    devices::*,
    manifests::*,
    trace::{Row, Trace},
    world::*,
};

pub struct Scene {
    pub world: World,
    pub nodes: Vec<NodeObject>,
    pub pods: Vec<PodObject>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Work {
    BinPacking,
    ScaleUp,
    ScaleDown,
    Rules,
}

impl Work {
    pub fn peer_benchmark(self) -> &'static str {
        match self {
            Self::BinPacking => "BenchmarkBinpackingEstimate",
            Self::ScaleUp => "BenchmarkRunOnceScaleUp",
            Self::ScaleDown => "BenchmarkRunOnceScaleDown",
            Self::Rules => "BenchmarkScheduling5000",
        }
    }

    /// If pods are `distinct`, each has a label of its own, and a size within 50% of the usual.
    pub fn scene(self, scale: usize, distinct: bool) -> Scene {
        let at_once = json!({"scaleDown": {"unneededFor": "0s", "delayAfterScaleUp": "0s"}, "budgets": [{"nodes": "100%"}]});
        let world = World::new(policy().with_spec(at_once));
        let (nodes, pods) = Default::default();
        let mut builder = Builder { world, nodes, pods, distinct, random: fastrand::Rng::with_seed(42) };
        match self {
            Self::BinPacking => builder.bin_packing(scale),
            Self::ScaleUp => builder.scale_up(scale),
            Self::ScaleDown => builder.scale_down(scale),
            Self::Rules => builder.rules(scale),
        }
        Scene { world: builder.world, nodes: builder.nodes.decode(), pods: builder.pods.decode() }
    }
}

pub fn production(trace: &Trace) -> Scene {
    let mut world = World::new(policy());
    trace.node_types().iter().for_each(|kind| _ = world.add_template(kind.simulated()));
    let pods = trace.rows().iter().map(|row| typed(unschedulable(row.to_pod()))).collect();
    Scene { world, nodes: Vec::new(), pods }
}

/// The same workload, with a claim from a template for each pod that has GPUs. A selector takes the place of a node
/// affinity for GPU models.
pub fn production_with_claims(trace: &Trace) -> Scene {
    let mut world = World::new(policy());
    world.add(device_class("gpu"));
    for kind in trace.node_types() {
        let devices = json!({"driver": GPU_DRIVER, "count": kind.gpu, "attributes": {"model": {"string": kind.gpu_model}}});
        let node =
            json!({"allocatable": {"nvidia.com/gpu": null}, "devices": (kind.gpu > 0).then_some([devices])});
        world.add_template(kind.simulated().with_spec(json!({"expectedNode": node})));
    }
    let mut pod = |row: &Row| {
        let mut pod = row.to_pod().with(json!({"metadata": {"uid": row.name}, "spec": {"affinity": null}}));
        if row.num_gpu > 0 {
            let models = row.gpu_spec.as_ref().map(|models| Vec::from_iter(models.split('|')));
            let selector =
                models.map(|it| selectors(&[&format!("device.attributes['{GPU_DRIVER}'].model in {it:?}")]));
            let devices = gpus(json!({"count": row.num_gpu, "selectors": selector}));
            let template = format!("{}-of-{}", row.num_gpu, row.gpu_spec.as_deref().unwrap_or("any"));
            world.add(claim_template(&template, devices.clone()));
            world.add(made_for(resource_claim(&row.name, devices), &row.name, &row.name, "gpu"));
            pod["spec"]["containers"][0]["resources"]["limits"] = json!({});
            pod = claiming(pod, &template);
        }
        typed(unschedulable(pod))
    };
    let pods = trace.rows().iter().map(&mut pod).collect();
    Scene { world, nodes: Vec::new(), pods }
}

/// Objects as JSON text. They are decoded one after another, as those of a list are.
#[derive(Default)]
struct List {
    text: String,
    len: usize,
}

impl List {
    fn push(&mut self, object: &Value) {
        self.text += &object.to_string();
        self.len += 1;
    }

    fn decode<T: DeserializeOwned>(&self) -> Vec<T> {
        let objects = serde_json::Deserializer::from_str(&self.text).into_iter();
        objects.collect::<Result<_, _>>().expect("valid objects")
    }
}

struct Builder {
    world: World,
    nodes: List,
    pods: List,
    distinct: bool,
    random: fastrand::Rng,
}

impl Builder {
    /// Memory is in MiB.
    fn size(millicores: usize, memory: usize, pods: usize) -> Value {
        json!({"cpu": format!("{millicores}m"), "memory": format!("{memory}Mi"), "pods": pods})
    }

    fn group(&mut self, name: &str, price: f64, node: Value) {
        let spec = json!({"maxSize": 100_000, "hourlyPrice": price, "expectedNode": node});
        self.world.add_template(template(name).with_spec(spec));
    }

    fn pod(&mut self, millicores: usize, memory: usize, more: &Value) {
        let name = format!("pod-{}", self.pods.len);
        let mut vary = |amount: usize| {
            if self.distinct { self.random.usize(amount / 2..=amount * 3 / 2) } else { amount }
        };
        let requests = json!({"cpu": format!("{}m", vary(millicores)), "memory": vary(memory << 20)});
        let labels = if self.distinct { json!({"name": name}) } else { json!({}) };
        let pod = labelled(pod_with(&name, json!({"requests": requests})), labels);
        self.pods.push(&pod.with(json!({"metadata": {"uid": name}})).with(more.clone()));
    }

    fn bin_packing(&mut self, scale: usize) {
        self.group("small", 1.0, json!({"allocatable": Self::size(1000, 5000, 100)}));
        let pending = unschedulable(labelled(json!({}), json!({"app": "estimatee"})));
        (0..50_000 * scale).for_each(|_| self.pod(50, 100, &pending));
        (0..1000 * scale).for_each(|_| self.pod(95, 190, &pending));
    }

    fn scale_up(&mut self, scale: usize) {
        self.group("large", 1.0, json!({"allocatable": Self::size(10_000, 10_000, 100)}));
        let pending = unschedulable(json!({}));
        (0..50_000 * scale).for_each(|_| self.pod(200, 200, &pending));
    }

    fn scale_down(&mut self, scale: usize) {
        let size = json!({"allocatable": Self::size(10_000, 10_000, 100)});
        self.group("large", 1.0, size.clone());
        for name in (0..2000 * scale).map(|index| format!("node-{index}")) {
            self.world.launch("large", &name);
            self.nodes.push(&node(&name).with(json!({"status": size})));
        }
        let movable = json!({}).annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", "true");
        for index in 0..80_000 * scale {
            self.pod(
                100,
                100,
                &movable.clone().with_spec(json!({"nodeName": format!("node-{}", index % (2000 * scale))})),
            );
        }
    }

    /// Each of the 400 types is offered in three zones, which makes 1,200 groups.
    fn rules(&mut self, scale: usize) {
        for (cores, zone) in (1..=400).flat_map(|cores| ["a", "b", "c"].map(|zone| (cores, zone))) {
            let labels = json!({ZONE: zone, "node.kubernetes.io/instance-type": format!("type-{cores}")});
            let node = json!({"allocatable": Self::size(cores * 1000 - 100, cores * 2048 - 10, cores * 10), "labels": labels});
            let price = 0.1 * cores as f64 + 0.1 * (cores << 31) as f64 / 1e9;
            self.group(&format!("type-{cores}-{zone}"), price, node);
        }
        for index in 0..5000 * scale {
            let mut label = |key: &str| json!({key: self.random.char('a'..='g')});
            let (own, other, near, web) =
                (label("label"), label("label"), label("near"), json!({"app": "web"}));
            let (labels, spec) = match index / (1000 * scale) {
                0 => (own, json!({})),
                1 => (own, spread(&other, ZONE)),
                2 => (own, spread(&other, HOST)),
                3 => (near.clone(), required("podAffinity", &near, ZONE)),
                _ => (web.clone(), required("podAntiAffinity", &web, HOST)),
            };
            let cpu = [100, 250, 500, 1000, 1500][self.random.usize(..5)];
            let memory = [100, 256, 512, 1024, 2048, 4096][self.random.usize(..6)];
            self.pod(cpu, memory, &unschedulable(labelled(json!({"spec": spec}), labels)));
        }
    }
}
