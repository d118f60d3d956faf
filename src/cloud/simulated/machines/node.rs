//! Plays a kubelet's work on its Node: registration, readiness, start-up and heartbeats.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use chrono::{SecondsFormat, Utc};
use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{Node, Taint},
    storage::v1::CSINode,
};
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams, PostParams},
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{KUBELET_LABEL, outcome, slices, view::View};
use crate::{
    api::{
        self, NodeDescription, NodeDevices, NodeGroupTemplate, Quantity, SimulatedProvider, Time,
        is_label_value, names, to_the_second,
    },
    cloud::simulated::{CloudMachine, default_node},
    cluster::api_code,
    model::Resource,
    queue::{Controller, Outcome, Subject},
};

/// On a node that is still starting: what is to change, and when.
const STARTUP_ANNOTATION: &str = "simulated.tidegate.dev/startup";
/// On a node: the attach limits of its CSI drivers.
const DRIVERS_ANNOTATION: &str = "simulated.tidegate.dev/volume-limits";
/// Set this on a node to stop its kubelet.
const DEAD_ANNOTATION: &str = "simulated.tidegate.dev/dead";
/// A label on a node whose kubelet starts no pod, as with a broken image.
const NO_PODS_LABEL: &str = "simulated.tidegate.dev/starts-no-pods";
const MANAGER: &str = "simulated-kubelet";

#[derive(Deserialize, Serialize)]
struct Startup {
    until: Time,
    taints: Vec<String>,
    devices: BTreeMap<String, Quantity>,
    #[serde(default)]
    slices: Vec<NodeDevices>,
}

pub(super) struct NodeView {
    pub provider_id: String,
    /// Whether the node's kubelet is played here, and has not been stopped.
    pub is_played: bool,
    pub starts_pods: bool,
    uid: Option<String>,
    version: Option<String>,
    is_ready: bool,
    taints: Vec<Taint>,
    startup: Option<Startup>,
    volume_limits: BTreeMap<String, u16>,
}

impl From<Node> for NodeView {
    fn from(node: Node) -> Self {
        let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
        Self {
            is_played: node.labels().contains_key(KUBELET_LABEL)
                && !node.annotations().contains_key(DEAD_ANNOTATION),
            starts_pods: !node.labels().contains_key(NO_PODS_LABEL),
            is_ready: conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True"),
            startup: annotated(&node, STARTUP_ANNOTATION),
            volume_limits: annotated(&node, DRIVERS_ANNOTATION).unwrap_or_default(),
            provider_id: node.spec.as_ref().and_then(|spec| spec.provider_id.clone()).unwrap_or_default(),
            taints: node.spec.and_then(|spec| spec.taints).unwrap_or_default(),
            uid: node.metadata.uid,
            version: node.metadata.resource_version,
        }
    }
}

impl NodeView {
    /// The owner references of an object that is to be deleted with the node.
    fn as_owner(&self, name: &str) -> Value {
        json!([{"apiVersion": "v1", "kind": "Node", "name": name, "uid": self.uid}])
    }
}

fn annotated<T: DeserializeOwned>(node: &Node, key: &str) -> Option<T> {
    serde_json::from_str(node.annotations().get(key)?).ok()
}

fn ready_condition() -> Value {
    let now = to_the_second(Utc::now());
    json!({"type": "Ready", "status": "True", "reason": "KubeletReady", "message": "simulated", "lastHeartbeatTime": now, "lastTransitionTime": now})
}

/// Creates a machine's Node, as its kubelet would.
pub(super) async fn register(
    client: &Client,
    group: &str,
    machine: &CloudMachine,
    template: &NodeGroupTemplate,
    spec: &SimulatedProvider,
) -> kube::Result<()> {
    let name = machine.name(group);
    let stated = spec.node.as_ref().or(template.spec.expected_node.as_ref());
    let NodeDescription {
        allocatable: stated_size,
        mut labels,
        mut taints,
        startup_taints,
        volume_limits,
        devices: slices,
    } = stated.cloned().unwrap_or_default();
    let mut allocatable = default_node().allocatable;
    allocatable.extend(stated_size);
    for (key, value) in [
        (names::OS, "linux"),
        (names::ARCH, "amd64"),
        (KUBELET_LABEL, "true"),
        (names::SIMULATED_GROUP, group),
    ] {
        labels
            .entry(key.into())
            .or_insert_with(|| if is_label_value(value) { value.into() } else { String::new() });
    }
    labels.insert(names::HOSTNAME.into(), name.clone());
    let mut annotations = BTreeMap::new();
    // A node's slices need its UID, so they are always published after it has registered.
    if let Some(time) = spec.startup_time.or((!slices.is_empty()).then_some(api::Duration::ZERO)) {
        let devices =
            allocatable.extract_if(.., |name, _| Resource::from(name.as_str()).is_device()).collect();
        let startup = Startup {
            until: Utc::now() + time.get(),
            taints: startup_taints.iter().map(|it| it.key.clone()).collect(),
            devices,
            slices,
        };
        annotations.insert(STARTUP_ANNOTATION, json!(startup).to_string());
        taints.extend(startup_taints);
    }
    // A node with volume limits becomes Ready only after its CSINode exists. The scheduler would overfill a node that
    // is Ready earlier, and would overlook a node that is created after its CSINode.
    let conditions = Vec::from_iter(volume_limits.is_empty().then(ready_condition));
    annotations.extend(conditions.is_empty().then(|| (DRIVERS_ANNOTATION, json!(volume_limits).to_string())));
    let node = json!({
        "metadata": {"name": name, "labels": labels, "annotations": annotations},
        "spec": {"providerID": machine.provider_id(group), "taints": taints},
        "status": {
            "capacity": allocatable,
            "allocatable": allocatable,
            "conditions": conditions,
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        },
    });
    let node: Node = serde_json::from_value(node).map_err(kube::Error::SerdeError)?;
    let params = PostParams { field_manager: Some(MANAGER.into()), ..PostParams::default() };
    match Api::all(client.clone()).create(&params, &node).await {
        // The node exists, and the watch has yet to show it.
        Err(error) if api_code(&error) == Some(409) => Ok(()),
        result => result.map(drop),
    }
}

/// Writes a node's CSINode, if it has any driver.
async fn list_drivers(client: &Client, name: &str, node: &NodeView) -> kube::Result<()> {
    let limits = &node.volume_limits;
    if limits.is_empty() {
        return Ok(());
    }
    let driver = |(driver, count)| json!({"name": driver, "nodeID": name, "allocatable": {"count": count}});
    let object = json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "CSINode",
        "metadata": {"name": name, "ownerReferences": node.as_owner(name)},
        "spec": {"drivers": limits.iter().map(driver).collect::<Vec<_>>()},
    });
    let params = PatchParams::apply(MANAGER).force();
    Api::<CSINode>::all(client.clone()).patch(name, &params, &Patch::Apply(object)).await.map(drop)
}

pub(super) struct Nodes {
    view: Arc<View>,
    heartbeat: Duration,
    next_beats: Mutex<HashMap<String, Instant>>,
}

#[async_trait]
impl Controller for Nodes {
    const NAME: &'static str = "simulated-node";
    const WORKERS: usize = 4;

    async fn names(&self) -> Vec<String> {
        self.view.nodes.keys()
    }

    async fn subject(&self, name: &str) -> Option<Subject> {
        let subject = self.view.nodes.get(name).filter(|node| node.is_played).map(|_| Subject::default());
        if subject.is_none() {
            self.next_beats.lock().remove(name);
        }
        subject
    }

    async fn reconcile(&self, name: &str) -> Outcome {
        match self.view.nodes.get(name) {
            Some(node) => outcome(self.sync(name, &node).await),
            None => Outcome::DONE,
        }
    }
}

impl Nodes {
    pub(super) fn new(view: Arc<View>, heartbeat: Duration) -> Self {
        Self { view, heartbeat, next_beats: Mutex::default() }
    }

    async fn sync(&self, name: &str, node: &NodeView) -> kube::Result<Option<Duration>> {
        let (nodes, params) = (Api::<Node>::all(self.view.client.clone()), PatchParams::default());
        if !node.is_ready {
            list_drivers(&self.view.client, name, node).await?;
            nodes
                .patch_status(
                    name,
                    &params,
                    &Patch::Strategic(json!({"status": {"conditions": [ready_condition()]}})),
                )
                .await?;
        }
        let starting =
            node.startup.as_ref().map(|startup| (startup, (startup.until - Utc::now()).to_std().ok()));
        if let Some((startup, None)) = starting {
            let apply = PatchParams::apply(MANAGER).force();
            slices::publish(&self.view.client, name, &node.as_owner(name), &startup.slices, &apply).await?;
            let status = json!({"metadata": {"resourceVersion": node.version}, "status": {"capacity": startup.devices, "allocatable": startup.devices}});
            let listed = nodes.patch_status(name, &params, &Patch::Merge(status)).await?;
            let taints: Vec<_> =
                node.taints.iter().filter(|taint| !startup.taints.contains(&taint.key)).collect();
            let metadata = json!({"resourceVersion": listed.resource_version(), "annotations": {STARTUP_ANNOTATION: null}});
            nodes
                .patch(
                    name,
                    &params,
                    &Patch::Merge(json!({"metadata": metadata, "spec": {"taints": taints}})),
                )
                .await?;
        }
        let next_beat = self.renew_lease(name, node).await?;
        Ok(starting.and_then(|(_, left)| left).into_iter().chain([next_beat]).min())
    }

    /// Renews the node's Lease if that is due, and returns the time until the next renewal.
    async fn renew_lease(&self, name: &str, node: &NodeView) -> kube::Result<Duration> {
        let now = Instant::now();
        // The first heartbeat is at a random time, so that nodes which start together do not renew together.
        let due = *self
            .next_beats
            .lock()
            .entry(name.into())
            .or_insert_with(|| now + self.heartbeat.mul_f64(fastrand::f64()));
        if now < due {
            return Ok(due - now);
        }
        let lease = json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": name, "ownerReferences": node.as_owner(name)},
            "spec": {"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true)},
        });
        let leases = Api::<Lease>::namespaced(self.view.client.clone(), "kube-node-lease");
        leases.patch(name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(lease)).await?;
        self.next_beats.lock().insert(name.into(), now + self.heartbeat);
        Ok(self.heartbeat)
    }
}
