//! Cluster API's objects, for tests and for the stand-ins.

use serde_json::{Value, json};

use super::{
    super::{
        Api, eventually,
        manifests::{With, name_of, object},
    },
    DELETE_MARK,
};

pub(super) const CLUSTER: &str = "prod";
pub(super) const CLUSTER_LABEL: &str = "cluster.x-k8s.io/cluster-name";
pub(super) const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";
pub(super) const MEMBER_LABEL: &str = "test/group";
pub(super) const NO_CAPACITY: &str = "no capacity in this zone";

pub(super) fn crd(group: &str, version: &str, kind: &str, subresources: Value) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": {
        "spec": {"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": {"replicas": {"type": "integer"}}},
    }}});
    let versions = json!([{"name": version, "served": true, "storage": true, "schema": schema, "subresources": subresources}]);
    let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions});
    object("CustomResourceDefinition", &format!("{plural}.{group}"), spec)
}

/// Installs a kind that [`Api`] has no path for, and returns its path.
pub async fn install_kind(api: &Api, group: &str, version: &str, kind: &str) -> String {
    api.apply(crd(group, version, kind, json!({}))).await;
    let path = format!("/apis/{group}/{version}/namespaces/default/{}s", kind.to_lowercase());
    eventually(&format!("{kind} is served"), async || api.try_list_at(&path).await.is_ok()).await;
    path
}

/// Pauses or resumes the Cluster that [`group`] names.
pub async fn set_paused(api: &Api, is_paused: bool) {
    if api.try_list("Cluster").await.is_err() {
        install_kind(api, "cluster.x-k8s.io", api.cluster_api_version, "Cluster").await;
    }
    api.apply(object("Cluster", CLUSTER, json!({"paused": is_paused}))).await;
}

/// Lets the chart's ServiceAccount get one more resource in its namespace.
pub async fn allow_operator(api: &Api, group: &str, resource: &str) {
    let (name, rule) =
        (json!({"name": resource}), json!({"apiGroups": [group], "resources": [resource], "verbs": ["get"]}));
    api.apply(json!({"kind": "Role", "metadata": name, "rules": [rule]})).await;
    let role = json!({"kind": "Role", "name": resource});
    let account = json!({"kind": "ServiceAccount", "name": "tidegate", "namespace": "default"});
    api.apply(json!({"kind": "RoleBinding", "metadata": name, "roleRef": role, "subjects": [account]})).await;
}

pub(super) fn machine_spec(api: &Api) -> Value {
    let api_field = match api.cluster_api_version {
        "v1beta1" => json!({"apiVersion": format!("{INFRASTRUCTURE}/v1")}),
        _ => json!({"apiGroup": INFRASTRUCTURE}),
    };
    let infrastructure = api_field.with(json!({"kind": "FakeMachineTemplate", "name": "standard"}));
    json!({"clusterName": CLUSTER, "bootstrap": {"dataSecretName": "none"}, "infrastructureRef": infrastructure})
}

/// A group of machines with 4 CPUs and 16Gi, as its annotations say.
pub fn group(api: &Api, kind: &str, name: &str, replicas: u32, (min, max): (u32, u32)) -> Value {
    let labels = json!({MEMBER_LABEL: name});
    let (selector, spec) = match kind {
        "MachinePool" => {
            let own_pool = json!({"infrastructureRef": {"kind": "FakeMachinePool", "name": name}});
            (Value::Null, machine_spec(api).with(own_pool))
        }
        _ => (json!({"matchLabels": labels}), machine_spec(api)),
    };
    let template = json!({"metadata": {"labels": labels}, "spec": spec});
    object(kind, name, json!({"clusterName": CLUSTER, "replicas": replicas, "template": template}))
        .with_spec(json!({"selector": selector}))
        .annotated("cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size", &min.to_string())
        .annotated("cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size", &max.to_string())
        .annotated("capacity.cluster-autoscaler.kubernetes.io/cpu", "4")
        .annotated("capacity.cluster-autoscaler.kubernetes.io/memory", "16Gi")
}

pub fn machine_deployment(api: &Api, name: &str, replicas: u32, bounds: (u32, u32)) -> Value {
    group(api, "MachineDeployment", name, replicas, bounds)
}

/// The same group, in another Cluster than `prod`.
pub fn of_cluster(group: Value, name: &str) -> Value {
    group.with_spec(json!({"clusterName": name, "template": {"spec": {"clusterName": name}}}))
}

pub fn owned_by(object: Value, owner: &Value) -> Value {
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name_of(owner), "uid": owner["metadata"]["uid"]});
    object.with(json!({"metadata": {"ownerReferences": [reference]}}))
}

/// A template for the MachineDeployment of the same name.
pub fn naming(name: &str) -> Value {
    object(
        "NodeGroupTemplate",
        name,
        json!({"provider": {"clusterAPI": {"namespace": "default", "name": name}}}),
    )
}

pub async fn replicas(api: &Api, name: &str) -> u64 {
    api.get("MachineDeployment", name).await["spec"]["replicas"].as_u64().expect("replicas")
}

/// Waits for this many nodes, and until their Machines name them, which takes the real controllers a moment more.
pub async fn await_machines(api: &Api, count: usize) -> Vec<String> {
    let nodes = api.await_nodes(count).await;
    eventually("each Machine names its node", async || {
        api.list("Machine").await.iter().all(|machine| machine["status"]["nodeRef"].is_object())
    })
    .await;
    nodes
}

pub(super) fn is_marked(machine: &Value) -> bool {
    !machine["metadata"]["annotations"][DELETE_MARK].is_null()
}

pub(super) fn provider_id(machine: &str) -> String {
    format!("fake://{machine}")
}

/// The Node that a machine of this group registers. It shares its Machine's name.
pub(super) fn node(name: &str, group: &Value) -> Value {
    let stated = |name: &str| {
        &group["metadata"]["annotations"][format!("capacity.cluster-autoscaler.kubernetes.io/{name}")]
    };
    let labels =
        json!({tidegate::cloud::simulated::machines::KUBELET_LABEL: "true", "kubernetes.io/hostname": name});
    let label = stated("labels").as_str().and_then(|label| label.split_once('='));
    let labels = label.into_iter().fold(labels, |labels, (key, value)| labels.with(json!({key: value})));
    let or = |name, default: &str| stated(name).as_str().unwrap_or(default).to_owned();
    let size = json!({"cpu": or("cpu", "4"), "memory": or("memory", "16Gi"), "pods": "110"})
        .with(json!({"nvidia.com/gpu": stated("gpu-count")}));
    let status =
        json!({"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]});
    object("Node", name, json!({"providerID": provider_id(name)}))
        .with(json!({"metadata": {"labels": labels}, "status": status}))
}

/// A patch that leaves a status with only this condition.
pub fn with_condition(kind: &str, status: &str) -> Value {
    let condition = json!({"type": kind, "status": status, "reason": "Test", "message": "", "lastTransitionTime": "2030-01-01T00:00:00Z"});
    json!({"status": {"conditions": [condition]}})
}
