//! Alibaba's GPU cluster trace (cluster-trace-gpu-v2023): every pod pending, and every group at zero.

use std::{path::Path, time::Duration};

use futures::{StreamExt, stream};
use http::Method;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{
    contender::{Contender, footprint, options},
    harness::{Cluster, Options, Process, cluster_api::*, eventually, manifests::*},
};

/// No set of these nodes holds all the pods for less, by the cutting-stock linear program.
const LOWER_BOUND: f64 = 10_694.2;
const SCHEDULER_QPS: u32 = 1000;
const MAX_SIZE: u32 = 2000;
const GIVE_UP: Duration = Duration::from_secs(900);

#[derive(Deserialize)]
struct NodeType {
    name: String,
    cpu: u32,
    memory_gib: u32,
    gpu: u32,
    gpu_model: Option<String>,
    hourly_price: f64,
}

#[derive(Deserialize)]
struct Row {
    name: String,
    cpu_milli: u32,
    memory_mib: u32,
    num_gpu: u32,
    gpu_spec: Option<String>,
}

fn read<T: DeserializeOwned>(path: &Path) -> Vec<T> {
    let rows = csv::Reader::from_path(path).and_then(|reader| reader.into_deserialize().collect());
    rows.unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

impl Row {
    fn to_pod(&self) -> Value {
        let requests =
            json!({"cpu": format!("{}m", self.cpu_milli), "memory": format!("{}Mi", self.memory_mib)});
        let gpus = (self.num_gpu > 0).then(|| json!({"nvidia.com/gpu": self.num_gpu}));
        let affinity = self.gpu_spec.as_ref().map(|models| {
            let term = json!({"matchExpressions": [{"key": "gpu-model", "operator": "In", "values": models.split('|').collect::<Vec<_>>()}]});
            json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}})
        });
        pod_with(&self.name, json!({"requests": requests}).with(json!({"limits": gpus})))
            .with_spec(json!({"affinity": affinity}))
    }
}

impl NodeType {
    fn simulated(&self) -> Value {
        let size = json!({"cpu": self.cpu, "memory": format!("{}Gi", self.memory_gib), "pods": 110});
        let node =
            json!({"allocatable": size.with(json!({"nvidia.com/gpu": (self.gpu > 0).then_some(self.gpu)}))});
        let labels = self.gpu_model.as_ref().map(|model| json!({"gpu-model": model}));
        let spec = json!({"maxSize": MAX_SIZE, "hourlyPrice": self.hourly_price, "expectedNode": node.with(json!({"labels": labels}))});
        object("NodeGroupTemplate", &self.name, spec.with(simulated(json!({"bootTime": "2s"}))))
    }

    fn machine_deployment(&self, cluster: &Cluster) -> Value {
        let gpu = self.gpu_model.iter().flat_map(|model| {
            [
                ("gpu-type", "nvidia.com/gpu".into()),
                ("gpu-count", self.gpu.to_string()),
                ("labels", format!("gpu-model={model}")),
            ]
        });
        let capacity = [("cpu", self.cpu.to_string()), ("memory", format!("{}Gi", self.memory_gib))]
            .into_iter()
            .chain(gpu);
        capacity.fold(machine_deployment(cluster, &self.name, 0, (0, MAX_SIZE)), |group, (key, value)| {
            group.annotated(&format!("capacity.cluster-autoscaler.kubernetes.io/{key}"), &value)
        })
    }
}

async fn any(cluster: &Cluster, kind: &str, fields: &str) -> bool {
    let path = format!("{}?limit=1&fieldSelector={fields}", cluster.path(kind));
    !cluster.try_list_at(&path).await.expect("the API server answers").is_empty()
}

/// The seconds from `since` until no object matches.
async fn until_none(cluster: &Cluster, kind: &str, fields: &str, since: Instant) -> Option<f64> {
    while any(cluster, kind, fields).await {
        if since.elapsed() > GIVE_UP {
            return None;
        }
        sleep(Duration::from_secs(2)).await;
    }
    Some(since.elapsed().as_secs_f64())
}

async fn start_cluster(data: &Path) -> (Cluster, Vec<NodeType>) {
    let cluster = Cluster::start_with(Options { scheduler_qps: SCHEDULER_QPS, ..options() }).await;
    let path = cluster.path("Pod");
    let create = async |row: Row| {
        drop(cluster.send(Method::POST, &path, "application/json", &row.to_pod()).await.expect("a pod"))
    };
    let rows: Vec<Row> = read(&data.join("openb_pod_list_default.csv"));
    let last = rows.last().expect("a pod").name.clone();
    stream::iter(rows).for_each_concurrent(8, create).await;
    eventually("the scheduler has refused them all", async || {
        cluster.status("Pod", &last).await["conditions"].is_array()
    })
    .await;
    cluster.apply(policy()).await;
    (cluster, read(&data.join("node-types.csv")))
}

/// Starts the contender, and reports when the scheduler has bound every pod.
async fn scale_up(cluster: &Cluster, types: &[NodeType], contender: &Contender) -> (Process, [f64; 4]) {
    let (since, process) = (Instant::now(), contender.start(cluster));
    let time = until_none(cluster, "Pod", "spec.nodeName%3D", since).await;
    let (cpu, memory) = footprint(&process);
    let nodes = cluster.names("Node").await;
    let price = |node: &String| {
        types.iter().find(|kind| node.rsplit_once('-').is_some_and(|(group, _)| group == kind.name))
    };
    let cost: f64 = nodes.iter().filter_map(price).map(|kind| kind.hourly_price).sum();
    let outcome = time
        .map_or_else(|| format!("NOT all bound in {GIVE_UP:?}"), |time| format!("all bound in {time:.0} s"));
    println!(
        "{contender}: {outcome}; {} nodes at {cost:.1} an hour, {:.3} times the bound; {cpu:.1} CPU seconds, {memory:.0} MiB",
        nodes.len(),
        cost / LOWER_BOUND
    );
    (process, [time.unwrap_or(f64::INFINITY), cost, cpu, memory])
}

pub async fn there_and_back(data: &Path) {
    let (cluster, types) = start_cluster(data).await;
    for kind in &types {
        cluster.apply(kind.simulated()).await;
    }
    let (operator, _) = scale_up(&cluster, &types, &Contender::Tidegate).await;

    let since = Instant::now();
    while any(&cluster, "Pod", "").await {
        // One call times out before it has deleted them all.
        _ = cluster
            .send(
                Method::DELETE,
                &format!("{}?gracePeriodSeconds=0", cluster.path("Pod")),
                "application/json",
                &Value::Null,
            )
            .await;
    }
    let deleted = since.elapsed().as_secs_f64();
    let since = Instant::now();
    cluster.apply(eager_policy()).await;
    let time = until_none(&cluster, "Node", "", since).await.expect("a return to zero");
    let (cpu, memory) = footprint(&operator);
    println!(
        "pods deleted in {deleted:.0} s; at zero nodes {time:.0} s later; in all {cpu:.1} CPU seconds, {memory:.0} MiB"
    );
}

/// Both drive the same stand-in for Cluster API.
pub async fn compare(data: &Path, contenders: impl Iterator<Item = Contender>) {
    let mut ours = None;
    for contender in contenders {
        let (cluster, types) = start_cluster(data).await;
        let _capi = FakeClusterApi::start_with(&cluster, true).await;
        for kind in &types {
            cluster.apply(kind.machine_deployment(&cluster)).await;
            cluster.apply(naming(&kind.name).with_spec(json!({"hourlyPrice": kind.hourly_price}))).await;
        }
        let (_, figures) = scale_up(&cluster, &types, &contender).await;
        let ours = *ours.get_or_insert(figures);
        let [time, cost, cpu, memory] = std::array::from_fn(|index| figures[index] / ours[index]);
        println!("  times ours: time {time:.1}, cost {cost:.2}, CPU {cpu:.1}, memory {memory:.1}");
    }
}
