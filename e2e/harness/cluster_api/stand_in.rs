//! A stand-in for Cluster API's controllers. If no Machine has `delete-machine`, it deletes the oldest.
//!
//! `CLUSTER_API_CRDS` may name a folder with the real CRDs, to check our writes against those.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::super::{
    Api, Cluster,
    manifests::{With, name_of, object},
};
use super::{
    CREATES_NOTHING, IGNORED, IGNORES_MARKS, LAUNCH_FAULT, Record,
    objects::{
        INFRASTRUCTURE, MEMBER_LABEL, NO_CAPACITY, crd, group, is_marked, machine_spec, node, owned_by,
        provider_id,
    },
};

pub struct FakeClusterApi {
    task: JoinHandle<()>,
    record: Arc<Mutex<Record>>,
}

impl Drop for FakeClusterApi {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn real_crd(kind: &str, version: &str) -> Option<Value> {
    let path =
        format!("{}/cluster.x-k8s.io_{}s.yaml", std::env::var("CLUSTER_API_CRDS").ok()?, kind.to_lowercase());
    let mut crd: Value =
        serde_saphyr::from_str(&std::fs::read_to_string(path).expect("the CRD's file")).expect("YAML");
    let served = crd["spec"]["versions"]
        .as_array()?
        .iter()
        .find(|it| it["name"] == version)
        .expect("the version")
        .clone();
    crd["spec"]["versions"] = json!([served.with(json!({"served": true, "storage": true}))]);
    Some(crd)
}

pub async fn install_crds(cluster: &Cluster) {
    let version = cluster.cluster_api_version;
    for kind in ["MachineDeployment", "MachineSet", "MachinePool", "Machine"] {
        let scale = json!({"scale": {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"}});
        let subresources = json!({"status": {}}).with(if kind == "Machine" { json!({}) } else { scale });
        cluster
            .install(
                real_crd(kind, version)
                    .unwrap_or_else(|| crd("cluster.x-k8s.io", version, kind, subresources)),
            )
            .await;
    }
    cluster.install(crd(INFRASTRUCTURE, "v1", "FakeMachineTemplate", json!({}))).await;
}

impl FakeClusterApi {
    pub async fn start(cluster: &Cluster) -> Self {
        Self::start_with(cluster, false).await
    }

    /// With `trusts_memory`, the stand-in does not notice a Machine that someone else deletes, and costs far less.
    pub async fn start_with(cluster: &Cluster, trusts_memory: bool) -> Self {
        Self::run(cluster, cluster, trusts_memory).await
    }

    /// The Machines are in `cluster`, and become nodes of `workload`.
    pub(super) async fn run(cluster: &Cluster, workload: &Cluster, trusts_memory: bool) -> Self {
        install_crds(cluster).await;
        let record = Arc::<Mutex<Record>>::default();
        let controller = Controller {
            api: Api::clone(cluster),
            workload: Api::clone(workload),
            trusts_memory,
            nodes: Mutex::default(),
            record: record.clone(),
        };
        let task = tokio::spawn(async move {
            loop {
                // An error is a race with the test or with the operator, and the next round mends it.
                _ = controller.round().await;
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        });
        Self { task, record }
    }

    /// While paused, the stand-in neither creates nor deletes Machines.
    pub fn pause(&self, is_paused: bool) {
        self.record.lock().is_paused = is_paused;
    }

    pub fn record(&self) -> Record {
        self.record.lock().clone()
    }
}

struct Controller {
    api: Api,
    workload: Api,
    trusts_memory: bool,
    /// The names of each group's nodes.
    nodes: Mutex<HashMap<String, BTreeSet<String>>>,
    record: Arc<Mutex<Record>>,
}

impl Controller {
    async fn round(&self) -> kube::Result<()> {
        for kind in ["MachineDeployment", "MachineSet", "MachinePool"] {
            for group in self.api.try_list(kind).await? {
                let metadata = &group["metadata"];
                let is_left_alone =
                    !metadata["ownerReferences"].is_null() || !metadata["annotations"][IGNORED].is_null();
                if !is_left_alone && !self.record.lock().is_paused {
                    self.reconcile(kind, &group).await?;
                }
            }
        }
        Ok(())
    }

    async fn reconcile(&self, kind: &str, group: &Value) -> kube::Result<()> {
        let wanted = group["spec"]["replicas"].as_u64().unwrap_or(0) as usize;
        let known = self.nodes.lock().get(name_of(group)).cloned().unwrap_or_default();
        // Listing Machines is expensive, and in a benchmark nobody else deletes any.
        if self.trusts_memory && known.len() == wanted {
            return Ok(());
        }
        let path = format!("{}?labelSelector={MEMBER_LABEL}%3D{}", self.api.path("Machine"), name_of(group));
        let mut machines = self.api.try_list_at(&path).await?;
        if group["metadata"]["annotations"][IGNORES_MARKS].is_null() {
            machines.sort_by_key(|machine| !is_marked(machine));
        }
        for machine in machines.drain(..machines.len().saturating_sub(wanted)).collect::<Vec<_>>() {
            let name = name_of(&machine).to_owned();
            self.record.lock().note_end(&machine);
            self.api.delete("Machine", &name).await;
        }
        let mut names: BTreeSet<_> = machines.iter().map(|machine| name_of(machine).to_owned()).collect();
        for orphan in known.difference(&names) {
            self.workload.delete("Node", orphan).await;
        }
        let wanted = if group["metadata"]["annotations"][CREATES_NOTHING].is_null() { wanted } else { 0 };
        let owner = if kind == "MachineDeployment" && names.len() < wanted {
            self.machine_set(group).await?
        } else {
            group.clone()
        };
        let launches =
            stream::iter(names.len()..wanted).map(|_| self.launch(kind, group, &owner)).buffered(4);
        names.extend(launches.try_collect::<Vec<_>>().await?);
        self.nodes.lock().insert(name_of(group).into(), names);
        Ok(())
    }

    /// The MachineSet between a MachineDeployment and its Machines. Only its owner reference matters here.
    async fn machine_set(&self, deployment: &Value) -> kube::Result<Value> {
        let set = group(&self.api, "MachineSet", name_of(deployment), 0, (0, 0));
        self.api.try_apply_as("capi", owned_by(set, deployment)).await
    }

    /// Returns the name of the Machine, which its node shares.
    async fn launch(&self, kind: &str, group: &Value, owner: &Value) -> kube::Result<String> {
        self.record.lock().created += 1;
        let name = format!("{}-{:03}", name_of(group), self.record.lock().created);
        let provider_id = provider_id(&name);
        let pool = (kind == "MachinePool").then(|| name_of(group));
        let labels = json!({MEMBER_LABEL: name_of(group)}).with(json!({"cluster.x-k8s.io/pool-name": pool}));
        let machine =
            object("Machine", &name, machine_spec(&self.api)).with(json!({"metadata": {"labels": labels}}));
        self.api
            .try_apply_as("capi", owned_by(machine, owner).with_spec(json!({"providerID": provider_id})))
            .await?;

        let failure = json!({"failureMessage": NO_CAPACITY});
        let status =
            match (group["metadata"]["annotations"][LAUNCH_FAULT].as_str(), self.api.cluster_api_version) {
                (Some("Failed"), "v1beta1") => failure.with(json!({"phase": "Failed"})),
                (Some("Failed"), _) => json!({"deprecated": {"v1beta1": failure}}),
                (Some(_), _) => return Ok(name),
                (None, _) => {
                    self.workload.try_create(&node(&name, group)).await?;
                    json!({"nodeRef": {"name": name}})
                }
            };
        self.api
            .try_patch("Machine", &format!("{name}/status"), json!({"status": status}))
            .await
            .map(|_| name)
    }
}
