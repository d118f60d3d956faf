//! Alibaba's GPU cluster trace (cluster-trace-gpu-v2023), as pods and node groups.

use std::path::{Path, PathBuf};

use clap::Args;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::manifests::*;

pub const MAX_SIZE: u32 = 2000;

#[derive(Args)]
pub struct Trace {
    /// The folder with node-types.csv and the pods
    data: PathBuf,
    /// The file of pods, from that folder
    #[arg(long, default_value = "openb_pod_list_default.csv")]
    pods: PathBuf,
    /// The least that any nodes for those pods can cost, by the cutting-stock linear program
    #[arg(long, default_value_t = 10_694.2)]
    pub bound: f64,
}

impl Trace {
    pub fn rows(&self) -> Vec<Row> {
        read(&self.data.join(&self.pods))
    }

    /// Leaves out the pods that fit no node type, which no run could ever bind.
    pub fn placeable_rows(&self) -> Vec<Row> {
        let types = self.node_types();
        self.rows().into_iter().filter(|row| types.iter().any(|kind| row.fits(kind))).collect()
    }

    pub fn node_types(&self) -> Vec<NodeType> {
        read(&self.data.join("node-types.csv"))
    }
}

#[derive(Deserialize)]
pub struct NodeType {
    pub name: String,
    pub cpu: u32,
    pub memory_gib: u32,
    pub gpu: u32,
    pub gpu_model: Option<String>,
    pub hourly_price: f64,
}

#[derive(Deserialize)]
pub struct Row {
    pub name: String,
    cpu_milli: u32,
    memory_mib: u32,
    pub num_gpu: u32,
    pub gpu_spec: Option<String>,
}

fn read<T: DeserializeOwned>(path: &Path) -> Vec<T> {
    let rows = csv::Reader::from_path(path).and_then(|reader| reader.into_deserialize().collect());
    rows.unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

impl Row {
    fn fits(&self, kind: &NodeType) -> bool {
        let is_listed = |models: &String| models.split('|').any(|it| Some(it) == kind.gpu_model.as_deref());
        self.cpu_milli <= kind.cpu * 1000
            && self.memory_mib <= kind.memory_gib * 1024
            && self.num_gpu <= kind.gpu
            && self.gpu_spec.as_ref().is_none_or(is_listed)
    }

    pub fn to_pod(&self) -> Value {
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
    pub fn simulated(&self) -> Value {
        let size = json!({"cpu": self.cpu, "memory": format!("{}Gi", self.memory_gib), "pods": 110});
        let node =
            json!({"allocatable": size.with(json!({"nvidia.com/gpu": (self.gpu > 0).then_some(self.gpu)}))});
        let labels = self.gpu_model.as_ref().map(|model| json!({"gpu-model": model}));
        let spec = json!({"maxSize": MAX_SIZE, "hourlyPrice": self.hourly_price, "expectedNode": node.with(json!({"labels": labels}))});
        object("NodeGroupTemplate", &self.name, spec.with(simulated(json!({"bootTime": "2s"}))))
    }
}
