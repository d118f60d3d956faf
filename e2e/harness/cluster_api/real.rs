//! Cluster API's own core manager, from `CLUSTER_API_MANAGER` and `CLUSTER_API_CONFIG`.
//!
//! The infrastructure provider, the control plane provider and the kubelets are still stand-ins.

use std::{fs, sync::Arc};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::{
    super::{
        Api, Cluster, Process, eventually,
        manifests::{With, object},
        next_port,
        real_controller::{RealController, apply_once_up},
    },
    Record,
    infrastructure::{Infrastructure, kubelet_status},
    objects::{CLUSTER, CLUSTER_LABEL, INFRASTRUCTURE, crd},
    status_of,
};

const PROJECT: &str = "CLUSTER_API";
const CONTROL_PLANE: &str = "FakeControlPlane";
const PROVIDER_KINDS: [&str; 5] =
    [CONTROL_PLANE, "FakeMachine", "FakeMachineTemplate", "FakeMachinePool", "AWSMachinePool"];

/// The manager runs twice, so that its controllers can be stopped while its webhooks still answer.
pub struct RealClusterApi {
    controllers: Process,
    _webhooks: Process,
    infrastructure: JoinHandle<()>,
    record: Arc<Mutex<Record>>,
}

impl Drop for RealClusterApi {
    fn drop(&mut self) {
        self.infrastructure.abort();
    }
}

impl RealClusterApi {
    pub(super) fn is_named() -> bool {
        RealController::is_named(PROJECT)
    }

    pub async fn start(cluster: &Cluster) -> Self {
        Self::start_managing(cluster, cluster).await
    }

    pub(super) async fn start_managing(management: &Cluster, workload: &Cluster) -> Self {
        let manager = RealController::named_by(PROJECT, "capi");
        let issued = rcgen::generate_simple_self_signed([manager.webhook_host()]).expect("a certificate");
        let certificates = management.dir().join("capi-certificates");
        fs::create_dir(&certificates).expect("it is made");
        for (name, pem) in [("tls.crt", issued.cert.pem()), ("tls.key", issued.signing_key.serialize_pem())] {
            fs::write(certificates.join(name), pem).expect("it is written");
        }
        let has_versions = |crd: &Value| crd["spec"]["versions"].get(1).is_some();
        manager.install(management, Some(&issued.cert.pem()), has_versions).await;
        install_providers(management, workload).await;

        let start = |port: u16, watch_filter: &str| {
            let flags = [
                &format!("--webhook-port={port}"),
                &format!("--webhook-cert-dir={}", certificates.display()),
                &format!("--watch-filter={watch_filter}"),
                "--health-addr=0",
                "--diagnostics-address=0",
                "--skip-crd-migration-phases=StorageVersionMigration,CleanupManagedFields",
            ];
            manager.start(management, &flags)
        };
        let (webhooks, controllers) = (start(manager.webhook_port, "nothing"), start(next_port(), ""));
        let latest = Api { cluster_api_version: "v1beta2", ..Api::clone(management) };
        let reference = json!({"apiGroup": INFRASTRUCTURE, "kind": CONTROL_PLANE, "name": CLUSTER});
        apply_once_up(&latest, &webhooks, object("Cluster", CLUSTER, json!({"controlPlaneRef": reference})))
            .await;
        eventually("Cluster API has reached the workload cluster", async || {
            assert_eq!(controllers.exit_status(), None, "Cluster API has exited");
            latest.condition("Cluster", CLUSTER, "RemoteConnectionProbe").await["status"] == "True"
        })
        .await;

        let record = Arc::<Mutex<Record>>::default();
        let provider = Infrastructure { api: latest, workload: Api::clone(workload), record: record.clone() };
        Self { controllers, _webhooks: webhooks, infrastructure: tokio::spawn(provider.run()), record }
    }

    pub fn pause(&self, is_paused: bool) {
        self.record.lock().is_paused = is_paused;
        self.controllers.signal(if is_paused { "STOP" } else { "CONT" });
    }

    pub fn record(&self) -> Record {
        self.record.lock().clone()
    }
}

/// Writes what a control plane provider and an infrastructure provider would.
async fn install_providers(management: &Cluster, workload: &Cluster) {
    // Cluster API finds a kind's version through this label, and refuses a kind without it.
    let contract = json!({"metadata": {"labels": {"cluster.x-k8s.io/v1beta2": "v1"}}});
    for kind in PROVIDER_KINDS {
        management.install(crd(INFRASTRUCTURE, "v1", kind, json!({})).with(contract.clone())).await;
    }
    // Cluster API sees only the Secrets that have this label.
    let metadata = json!({"name": format!("{CLUSTER}-kubeconfig"), "labels": {CLUSTER_LABEL: CLUSTER}});
    let kubeconfig = workload.self_contained(&workload.kubeconfig()).to_string();
    // In a cluster with neither this flag nor control plane Machines, Cluster API neither drains nor deletes a Node.
    let status =
        json!({"externalManagedControlPlane": true, "initialization": {"controlPlaneInitialized": true}});
    for object in [
        json!({"kind": "Secret", "metadata": metadata, "stringData": {"value": kubeconfig}}),
        object(CONTROL_PLANE, CLUSTER, json!({})).with(json!({"status": status})),
        object("FakeMachineTemplate", "standard", json!({"template": {"spec": {}}})),
    ] {
        management.try_apply_as("provider", object).await.expect("it is accepted");
    }
}

/// A control plane with a version in its spec and none in its status is still provisioning, so no Machine is created.
pub(super) async fn fail_preflight_checks(api: &Api) {
    api.patch_spec(CONTROL_PLANE, CLUSTER, json!({"version": "v1.34.0"})).await;
}

pub(super) async fn set_node_health(api: &Api, machine: &str, is_healthy: bool) {
    api.patch("Node", &format!("{machine}/status"), kubelet_status(is_healthy)).await;
    eventually("the Machine shows its node's health", async || {
        api.condition("Machine", machine, "NodeHealthy").await["status"] == status_of(is_healthy)
    })
    .await;
}
