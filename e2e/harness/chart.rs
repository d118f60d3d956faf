//! The chart, and the permissions that it gives the operator.

use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

use http::Method;
use serde_json::{Value, json};

use super::Cluster;

pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/charts/tidegate");

/// The chart's values for everything that the tests switch on, apart from playing machines.
static PERMISSIONS: LazyLock<Vec<Value>> = LazyLock::new(|| permissions("simulated.enabled=false"));

/// The chart's RBAC objects, for the namespace `default`.
pub fn permissions(more: &str) -> Vec<Value> {
    let values = "clusterAutoscalerCompat.enabled=true,externalGRPC.tlsSecretNames={provider-client}";
    let mut helm = std::process::Command::new("helm");
    helm.args([
        "template",
        CHART,
        "--kube-version=1.34.0",
        "--namespace=default",
        "--show-only=templates/rbac.yaml",
    ]);
    let output =
        helm.args(["--set", values, "--set", more]).output().expect("helm runs: run the tests with e2e/test");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_saphyr::from_multiple(&String::from_utf8_lossy(&output.stdout)).expect("YAML")
}

impl Cluster {
    /// A kubeconfig with a token of the chart's ServiceAccount.
    pub fn operator_kubeconfig(&self) -> PathBuf {
        self.dir().join("operator")
    }

    pub(super) async fn admit_operator(&self) {
        for object in PERMISSIONS.iter() {
            self.apply(object.clone()).await;
        }
        let (path, request) = (
            format!("{}/tidegate/token", self.path("ServiceAccount")),
            json!({"spec": {"expirationSeconds": 86_400}}),
        );
        let issued = self.send(Method::POST, &path, "application/json", &request).await.expect("a token");
        self.write_kubeconfig("operator", issued["status"]["token"].as_str().expect("a token"));
    }

    pub fn write_kubeconfig(&self, name: &str, token: &str) -> PathBuf {
        let admin = std::fs::read_to_string(self.kubeconfig()).expect("it is readable");
        let (path, (shared, _)) = (self.dir().join(name), admin.split_once("users:").expect("a user"));
        std::fs::write(&path, format!("{shared}users: [{{name: admin, user: {{token: {token}}}}}]"))
            .expect("it is written");
        path
    }

    /// One of this cluster's kubeconfigs as a Secret would hold it, with no file to read.
    pub fn self_contained(&self, kubeconfig: &Path) -> Value {
        let path = kubeconfig.to_str().expect("a path in UTF-8");
        let flattened = self.kubectl(&["config", "view", "--flatten", "--output=json", "--kubeconfig", path]);
        serde_json::from_str(&flattened.expect("it is flattened")).expect("JSON")
    }

    /// Runs Helm, and returns its output or its error.
    pub async fn helm(&self, arguments: &[&str]) -> Result<String, String> {
        let mut helm = tokio::process::Command::new("helm");
        helm.env("KUBECONFIG", self.kubeconfig()).env("KUBECACHEDIR", self.dir()).kill_on_drop(true);
        let output = helm.args(arguments).output().await.expect("helm runs");
        let text = |bytes| String::from_utf8(bytes).expect("text");
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }
}
