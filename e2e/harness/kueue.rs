//! The real Kueue, from `KUEUE_MANAGER` and `KUEUE_CONFIG`, with one queue whose Jobs wait for a ProvisioningRequest.

use std::{fs, path::Path};

use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use super::{
    Cluster, Process, found,
    manifests::{ATOMIC_SCALE_UP, With, object},
    next_port,
    real_controller::{RealController, apply_once_up},
};

const QUEUE: &str = "batch";
const CERTIFICATE_SECRET: &str = "kueue-webhook-server-cert";
/// Kueue does not start until it has written its authority into the conversion webhook of each of these.
const CONVERTED_KINDS: [&str; 5] = ["ClusterQueue", "Cohort", "LocalQueue", "MultiKueueCluster", "Workload"];

/// Kueue looks for the ProvisioningRequest CRD only as it starts, so install that first.
pub async fn start_kueue(cluster: &Cluster) -> Process {
    let kueue = RealController::named_by("KUEUE", "kueue");
    let is_converted = |crd: &Value| CONVERTED_KINDS.iter().any(|kind| crd["spec"]["names"]["kind"] == *kind);
    kueue.install(cluster, None, is_converted).await;
    let metadata = json!({"name": CERTIFICATE_SECRET, "namespace": kueue.namespace()});
    cluster.apply(json!({"kind": "Secret", "metadata": metadata})).await;

    let (certificates, path) = (cluster.dir().join("kueue-certificates"), cluster.dir().join("kueue.json"));
    let configuration = json!({
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "namespace": kueue.namespace(),
        "webhook": {"host": "127.0.0.1", "port": kueue.webhook_port, "certDir": certificates},
        "health": {"healthProbeBindAddress": format!("127.0.0.1:{}", next_port())},
        "metrics": {"bindAddress": "0"},
        "leaderElection": {"leaderElect": false},
        "featureGates": {"VisibilityOnDemand": false},
    });
    fs::write(&path, configuration.to_string()).expect("it is written");
    let process = kueue.start(cluster, &[&format!("--config={}", path.display())]);
    mount_certificate(cluster, &kueue.namespace(), &process, &certificates).await;
    for object in queue() {
        apply_once_up(cluster, &process, object).await;
    }
    process
}

/// Kueue writes its certificate to a Secret, and waits for the kubelet to mount that.
async fn mount_certificate(cluster: &Cluster, namespace: &str, kueue: &Process, folder: &Path) {
    let secrets = kube::Api::<Secret>::namespaced(cluster.client.clone(), namespace);
    let files = found("Kueue has made its certificate", async || {
        assert_eq!(kueue.exit_status(), None, "Kueue has exited");
        secrets.get(CERTIFICATE_SECRET).await.ok()?.data.filter(|files| files.contains_key("tls.crt"))
    })
    .await;
    let partial = folder.with_extension("partial");
    fs::create_dir(&partial).expect("it is made");
    for (name, bytes) in files {
        fs::write(partial.join(name), bytes.0).expect("it is written");
    }
    fs::rename(partial, folder).expect("it is renamed");
}

fn queue() -> [Value; 5] {
    let parameters =
        json!({"apiGroup": "kueue.x-k8s.io", "kind": "ProvisioningRequestConfig", "name": QUEUE});
    let flavor = json!({"name": QUEUE, "resources": [{"name": "cpu", "nominalQuota": 100}]});
    let cluster_queue = json!({
        "namespaceSelector": {},
        "resourceGroups": [{"coveredResources": ["cpu"], "flavors": [flavor]}],
        "admissionChecksStrategy": {"admissionChecks": [{"name": QUEUE}]},
    });
    [
        ("ResourceFlavor", json!({})),
        ("ProvisioningRequestConfig", json!({"provisioningClassName": ATOMIC_SCALE_UP})),
        (
            "AdmissionCheck",
            json!({"controllerName": "kueue.x-k8s.io/provisioning-request", "parameters": parameters}),
        ),
        ("ClusterQueue", cluster_queue),
        ("LocalQueue", json!({"clusterQueue": QUEUE})),
    ]
    .map(|(kind, spec)| object(kind, QUEUE, spec))
}

/// A Job of this many pods at once, which Kueue's webhook suspends until it is admitted.
pub fn queued(job: Value, pods: u32) -> Value {
    job.with(json!({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": QUEUE}}}))
        .with_spec(json!({"parallelism": pods, "completions": pods}))
}
