//! Reads and writes Kubernetes objects as plain JSON.

use std::path::Path;

use http::{Method, Request, header::CONTENT_TYPE};
use kube::{
    Client, Config,
    api::{ApiResource, GroupVersionKind},
    config::Kubeconfig,
};
use serde_json::{Value, json};

use super::name_of;

const GLOBAL_KUEUE_KINDS: [&str; 4] =
    ["AdmissionCheck", "ClusterQueue", "ProvisioningRequestConfig", "ResourceFlavor"];

/// The API server, in plain JSON. Namespaced objects are in `default`, unless they say otherwise.
#[derive(Clone)]
pub struct Api {
    pub client: Client,
    pub cluster_api_version: &'static str,
}

impl Api {
    pub async fn connect(kubeconfig: &Path) -> Self {
        let (kubeconfig, options) =
            (Kubeconfig::read_from(kubeconfig).expect("a kubeconfig"), Default::default());
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &options).await.expect("a config");
        config.default_retry = false;
        Self { client: Client::try_from(config).expect("a client"), cluster_api_version: "" }
    }

    fn api_version(&self, kind: &str) -> String {
        match kind {
            _ if kind.starts_with("Mutating") || kind.starts_with("Validating") => {
                "admissionregistration.k8s.io/v1".into()
            }
            "EndpointSlice" => "discovery.k8s.io/v1".into(),
            "AutoscalingPolicy" | "NodeGroupTemplate" | "TargetGroupBinding" | "HealthProbePolicy" => {
                "tidegate.dev/v1".into()
            }
            "Deployment" | "ReplicaSet" | "DaemonSet" | "StatefulSet" => "apps/v1".into(),
            "Job" => "batch/v1".into(),
            "PodDisruptionBudget" => "policy/v1".into(),
            "StorageClass" | "VolumeAttachment" => "storage.k8s.io/v1".into(),
            _ if kind.starts_with("CSI") => "storage.k8s.io/v1".into(),
            "ProvisioningRequest" => "autoscaling.x-k8s.io/v1".into(),
            "CapacityBuffer" => "autoscaling.x-k8s.io/v1beta1".into(),
            "DeviceClass" | "ResourceSlice" | "ResourceClaim" | "ResourceClaimTemplate" => {
                "resource.k8s.io/v1".into()
            }
            "PriorityClass" => "scheduling.k8s.io/v1".into(),
            "RuntimeClass" => "node.k8s.io/v1".into(),
            "ClusterRole" | "ClusterRoleBinding" | "Role" | "RoleBinding" => {
                "rbac.authorization.k8s.io/v1".into()
            }
            "Lease" => "coordination.k8s.io/v1".into(),
            "CustomResourceDefinition" => "apiextensions.k8s.io/v1".into(),
            "Workload" | "LocalQueue" => "kueue.x-k8s.io/v1beta2".into(),
            _ if GLOBAL_KUEUE_KINDS.contains(&kind) => "kueue.x-k8s.io/v1beta2".into(),
            _ if kind.starts_with("Fake") || kind == "AWSMachinePool" => {
                "infrastructure.cluster.x-k8s.io/v1".into()
            }
            _ if kind.starts_with("Machine") || kind == "Cluster" => {
                format!("cluster.x-k8s.io/{}", self.cluster_api_version)
            }
            _ => "v1".into(),
        }
    }

    pub fn path(&self, kind: &str) -> String {
        self.path_in("default", kind)
    }

    pub fn path_in(&self, namespace: &str, kind: &str) -> String {
        let version = self.api_version(kind);
        let root = if version == "v1" { "api" } else { "apis" };
        let is_global = ["tidegate", "storage", "node", "rbac", "scheduling", "apiextensions", "admission"]
            .iter()
            .any(|it| version.starts_with(it))
            || ["Node", "Namespace", "PersistentVolume", "DeviceClass", "ResourceSlice"].contains(&kind)
            || GLOBAL_KUEUE_KINDS.contains(&kind);
        let plural = ApiResource::from_gvk(&GroupVersionKind::gvk("", "", kind)).plural;
        let scope = if is_global
            && !["CSIStorageCapacity", "TargetGroupBinding", "Role", "RoleBinding"].contains(&kind)
        {
            String::new()
        } else {
            format!("namespaces/{namespace}/")
        };
        format!("/{root}/{version}/{scope}{plural}")
    }

    /// Creates an object in the namespace that it names, and then gives it its status.
    pub async fn create(&self, mut object: Value) -> Value {
        let kind = object["kind"].as_str().expect("an object has a kind").to_owned();
        object["apiVersion"] = self.api_version(&kind).into();
        let path = self.path_in(object["metadata"]["namespace"].as_str().unwrap_or("default"), &kind);
        let created = self.send(Method::POST, &path, "application/json", &object).await;
        let created = created.unwrap_or_else(|error| panic!("{object} is refused: {error}"));
        if object["status"].is_null() {
            return created;
        }
        let (path, status) =
            (format!("{path}/{}/status", name_of(&object)), json!({"status": object["status"]}));
        self.send(Method::PATCH, &path, "application/merge-patch+json", &status)
            .await
            .expect("the status is accepted")
    }

    /// Creates an object in one call, which drops its status unless it is a Node.
    pub async fn try_create(&self, object: &Value) -> kube::Result<Value> {
        let (kind, mut object) = (object["kind"].as_str().expect("an object has a kind"), object.clone());
        object["apiVersion"] = self.api_version(kind).into();
        self.send(Method::POST, &self.path(kind), "application/json", &object).await
    }

    pub async fn send(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> kube::Result<Value> {
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request =
            Request::builder().method(method).uri(path).header(CONTENT_TYPE, content_type).body(body);
        self.client.request(request.expect("a valid request")).await
    }

    pub async fn try_apply_as(&self, manager: &str, mut object: Value) -> kube::Result<Value> {
        let kind = object["kind"].as_str().expect("an object has a kind").to_owned();
        object["apiVersion"] = self.api_version(&kind).into();
        let path = self.path_in(object["metadata"]["namespace"].as_str().unwrap_or("default"), &kind);
        let path = format!("{path}/{}?fieldManager={manager}&force=true", name_of(&object));
        self.send(Method::PATCH, &path, "application/apply-patch+yaml", &object).await
    }

    pub async fn apply(&self, object: Value) -> Value {
        self.try_apply_as("test", object).await.expect("the object is accepted")
    }

    /// `name` may end in a subresource.
    pub async fn try_patch(&self, kind: &str, name: &str, patch: Value) -> kube::Result<Value> {
        let path = format!("{}/{name}?fieldManager=test", self.path(kind));
        self.send(Method::PATCH, &path, "application/merge-patch+json", &patch).await
    }

    pub async fn patch(&self, kind: &str, name: &str, patch: Value) -> Value {
        self.try_patch(kind, name, patch).await.expect("the patch is accepted")
    }

    pub async fn patch_spec(&self, kind: &str, name: &str, spec: Value) {
        self.patch(kind, name, json!({"spec": spec})).await;
    }

    /// Returns null if the object does not exist.
    pub async fn get(&self, kind: &str, name: &str) -> Value {
        match self
            .send(Method::GET, &format!("{}/{name}", self.path(kind)), "application/json", &Value::Null)
            .await
        {
            Err(kube::Error::Api(status)) if status.code == 404 => Value::Null,
            result => result.expect("the API server answers"),
        }
    }

    pub async fn try_list(&self, kind: &str) -> kube::Result<Vec<Value>> {
        self.try_list_at(&self.path(kind)).await
    }

    pub async fn try_list_at(&self, path: &str) -> kube::Result<Vec<Value>> {
        let mut list = self.send(Method::GET, path, "application/json", &Value::Null).await?;
        Ok(list["items"].as_array_mut().map(std::mem::take).unwrap_or_default())
    }

    pub async fn list(&self, kind: &str) -> Vec<Value> {
        self.try_list(kind).await.expect("the API server answers")
    }

    pub async fn names(&self, kind: &str) -> Vec<String> {
        self.list(kind).await.iter().map(|object| name_of(object).to_owned()).collect()
    }

    /// With an empty name, deletes every object of the kind.
    pub async fn delete(&self, kind: &str, name: &str) {
        let path = format!("{}/{name}", self.path(kind));
        match self.send(Method::DELETE, path.trim_end_matches('/'), "application/json", &Value::Null).await {
            Err(kube::Error::Api(status)) if status.code == 404 => {}
            result => drop(result.expect("the API server answers")),
        }
    }
}
