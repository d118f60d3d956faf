//! Steps and questions that many tests share.

use serde_json::{Value, json};
use tidegate::cloud::simulated::CloudGroup;

use super::{Api, Cluster, eventually, found, manifests::With, name_of};

pub fn taint_keys(node: &Value) -> Vec<&str> {
    node["spec"]["taints"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|taint| taint["key"].as_str())
        .collect()
}

pub fn is_ready_pod(pod: &Value, prefix: &str) -> bool {
    name_of(pod).starts_with(prefix)
        && pod["metadata"]["deletionTimestamp"].is_null()
        && condition(pod, "Ready").is_some_and(|ready| ready["status"] == "True")
}

/// The phase of the node's removal.
pub fn phase_of(node: &Value) -> Option<String> {
    let record: Value =
        serde_json::from_str(node["metadata"]["annotations"]["tidegate.dev/retirement"].as_str()?).ok()?;
    record["phase"].as_str().map(str::to_owned)
}

pub fn condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    object["status"]["conditions"].as_array()?.iter().find(|condition| condition["type"] == kind)
}

/// Checks the invariants that Flux and Argo CD rely on, for any resource that the operator has seen.
fn assert_conditions_agree(object: &Value) {
    let is_true = |kind| condition(object, kind).is_some_and(|condition| condition["status"] == "True");
    let states = ["Ready", "Reconciling", "Stalled"].into_iter().filter(|kind| is_true(kind)).count();
    let status = &object["status"];
    assert!(states == 1 && condition(object, "Ready").is_some(), "exactly one state must hold: {status}");
    assert!(
        status["retry"].is_null() || is_true("Reconciling"),
        "only a failing resource has a retry: {status}"
    );
}

impl Api {
    pub async fn cloud(&self, group: &str) -> CloudGroup {
        CloudGroup::read(&self.client, group).await.expect("the simulated cloud is readable")
    }

    pub async fn resize_by_hand(&self, group: &str, size: u32) {
        let resize = |cloud: &mut CloudGroup| {
            cloud.size = size;
            Ok(())
        };
        CloudGroup::update(&self.client, group, resize).await.expect("the group is resized");
    }

    pub async fn status(&self, kind: &str, name: &str) -> Value {
        self.get(kind, name).await["status"].take()
    }

    /// Waits for a condition of the present generation with this reason, and returns its message.
    pub async fn await_condition(
        &self,
        kind: &str,
        name: &str,
        condition_type: &str,
        reason: &str,
    ) -> String {
        found(&format!("{kind} {name} is {condition_type}: {reason}"), async || {
            let object = self.get(kind, name).await;
            let is_current = object["status"]["observedGeneration"] == object["metadata"]["generation"];
            let condition = condition(&object, condition_type).filter(|_| is_current)?;
            assert_conditions_agree(&object);
            (condition["reason"] == reason)
                .then(|| condition["message"].as_str().unwrap_or_default().to_owned())
        })
        .await
    }

    pub async fn await_ready(&self, kind: &str, name: &str) {
        self.await_condition(kind, name, "Ready", "Succeeded").await;
    }

    pub async fn events(&self, name: &str, reason: &str) -> Vec<String> {
        let path = format!("{}?fieldSelector=involvedObject.name={name},reason={reason}", self.path("Event"));
        let events = self.try_list_at(&path).await.expect("events are listed");
        events.iter().filter_map(|event| Some(event["message"].as_str()?.to_owned())).collect()
    }

    /// Waits for an event that says `text`, and returns its whole message.
    pub async fn await_event(&self, name: &str, reason: &str, text: &str) -> String {
        let look =
            async || self.events(name, reason).await.into_iter().find(|message| message.contains(text));
        found(&format!("{name} has a {reason} event with {text:?}"), look).await
    }

    /// The pods whose names have this prefix, and that are Ready and not being deleted.
    pub async fn ready_pods(&self, prefix: &str) -> Vec<Value> {
        let mut pods = self.list("Pod").await;
        pods.retain(|pod| is_ready_pod(pod, prefix));
        pods
    }

    pub async fn await_pods(&self, prefix: &str, count: usize) {
        eventually(&format!("{count} {prefix} pods are ready"), async || {
            self.ready_pods(prefix).await.len() == count
        })
        .await;
    }

    pub async fn node_of(&self, pod: &str) -> String {
        found(&format!("{pod} is bound"), async || {
            Some(self.get("Pod", pod).await["spec"]["nodeName"].as_str()?.to_owned())
        })
        .await
    }

    /// Waits for exactly this many nodes, none of them still starting, and returns their names.
    pub async fn await_nodes(&self, count: usize) -> Vec<String> {
        let is_starting = |node: &Value| taint_keys(node).contains(&"node.kubernetes.io/not-ready");
        found(&format!("there are {count} nodes"), async || {
            let nodes = self.list("Node").await;
            (nodes.len() == count && !nodes.iter().any(is_starting))
                .then(|| nodes.iter().map(|node| name_of(node).to_owned()).collect())
        })
        .await
    }

    /// Applies a template and lets its group grow to `size`, with a policy that keeps the nodes for now.
    pub async fn grow(&self, template: Value, size: usize) -> Vec<String> {
        self.apply(super::manifests::policy()).await;
        self.apply(template.clone().with_spec(json!({"minSize": size}))).await;
        let nodes = self.await_nodes(size).await;
        self.apply(template).await;
        nodes
    }

    pub async fn put_on(&self, node: &str, pod: Value) {
        let pod = self.apply(pod.with_spec(json!({"nodeName": node}))).await;
        self.await_pods(name_of(&pod), 1).await;
    }

    /// Starts a Deployment's or a Job's pods on one node, and leaves their replacements free to go anywhere.
    pub async fn deploy_on(&self, node: &str, deployment: Value) {
        let others: Vec<_> = self.names("Node").await.into_iter().filter(|other| other != node).collect();
        let cordon = async |cordoned: bool| {
            for other in &others {
                self.patch_spec("Node", other, json!({"unschedulable": cordoned})).await;
                let is_tainted = async || {
                    taint_keys(&self.get("Node", other).await).contains(&"node.kubernetes.io/unschedulable")
                };
                eventually("the cordon's taint follows", async || is_tainted().await == cordoned).await;
            }
        };
        cordon(true).await;
        let deployment = self.apply(deployment).await;
        self.await_pods(name_of(&deployment), deployment["spec"]["replicas"].as_u64().unwrap_or(1) as usize)
            .await;
        cordon(false).await;
    }

    pub async fn await_phase(&self, node: &str, phase: &str) {
        eventually(&format!("{node} is {phase}"), async || {
            phase_of(&self.get("Node", node).await).is_some_and(|it| it == phase)
        })
        .await;
    }

    /// Whether no node carries a trace of a removal.
    pub async fn is_untainted(&self) -> bool {
        let is_ours = |key: &&str| key.starts_with("tidegate") || key.ends_with("ClusterAutoscaler");
        self.list("Node")
            .await
            .iter()
            .all(|node| phase_of(node).is_none() && !taint_keys(node).iter().any(is_ours))
    }
}

impl Cluster {
    /// What `tidegate history -o json` prints.
    pub async fn history(&self) -> Value {
        let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_tidegate"));
        let output =
            command.args(["history", "-o", "json", "--kubeconfig"]).arg(self.kubeconfig()).output().await;
        serde_json::from_slice(&output.expect("it runs").stdout).expect("JSON")
    }
}
