//! Machines in a management cluster, with Tidegate on either side.

use super::*;

/// A kubeconfig of the chart's ServiceAccount.
fn self_contained(cluster: &Cluster) -> Value {
    cluster.self_contained(&cluster.operator_kubeconfig())
}

async fn store(cluster: &Cluster, name: &str, kubeconfig: &str) {
    cluster
        .apply(json!({"kind": "Secret", "metadata": {"name": name}, "stringData": {"value": kubeconfig}}))
        .await;
}

#[tokio::test]
async fn machines_in_another_cluster_come_and_go_with_the_operator_on_either_side() {
    let workload = Cluster::start().await;
    let management = workload.start_another().await;
    let capi = CapiControllers::start_managing(&management, &workload).await;
    management.apply(machine_deployment(&management, "workers", 0, (0, 5))).await;
    for cluster in [&workload, &management] {
        allow_operator(cluster, "", "secrets").await;
    }
    workload.apply(policy()).await;
    let through_secret = json!({"provider": {"clusterAPI": {"kubeconfigSecretName": "management"}}});
    let quick = json!({"retry": {"maxDelay": "500ms"}});
    workload.apply(object(TEMPLATE, "workers", through_secret.with(quick))).await;
    let operator = workload.operator();
    let fails_with = async |text: &str| {
        eventually(&format!("the template says {text}"), async || {
            workload.await_condition(TEMPLATE, "workers", "Ready", "ProviderError").await.contains(text)
        })
        .await;
    };
    fails_with("Secret management").await;

    let (valid, trace) = (self_contained(&management), workload.dir().join("ran"));
    let with_user =
        |user: Value| valid.clone().with(json!({"users": [{"name": "admin", "user": user}]})).to_string();
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "/usr/bin/touch", "args": [trace]});
    let with_ca_file = std::fs::read_to_string(management.operator_kubeconfig()).unwrap();
    for (kubeconfig, complaint) in [
        (with_user(json!({"exec": exec})), "has exec"),
        (with_user(json!({"tokenFile": trace})), "has tokenFile"),
        (with_ca_file, "has certificate-authority"),
        ("kind: Config\nusers: [token: hunter2".into(), "not a valid kubeconfig at line 2"),
    ] {
        store(&workload, "management", &kubeconfig).await;
        fails_with(complaint).await;
    }
    assert!(!trace.exists() && !operator.log().contains("hunter2"));

    // A token that has expired is replaced in the Secret, and needs no restart.
    store(&workload, "management", &with_user(json!({"token": "expired"}))).await;
    fails_with("Unauthorized").await;
    let saved_on_windows = format!("\u{feff}{valid:#}").replace('\n', "\r\n");
    store(&workload, "management", &saved_on_windows).await;
    workload.apply(deployment(2, pod("web", "3"))).await;
    workload.await_pods("web", 2).await;
    workload.patch_spec("Deployment", "web", json!({"replicas": 1})).await;
    workload.apply(eager_policy()).await;
    workload.await_nodes(1).await;
    assert_eq!(replicas(&management, "workers").await, 1);

    // In the management cluster, the operator starts before its Secret is written.
    drop(operator);
    workload.apply(naming("workers")).await;
    let flags = ["run", "--listen=127.0.0.1:0", "--simulated-machines=external"];
    let arguments = [&flags[..], &["--workload-kubeconfig-secret=workload-kubeconfig"]].concat();
    let operator = Process::start(&management.operator_kubeconfig(), &arguments);
    eventually("it says what is missing", async || operator.log().contains("Secret workload-kubeconfig"))
        .await;
    store(&management, "workload-kubeconfig", &self_contained(&workload).to_string()).await;
    workload.patch_spec("Deployment", "web", json!({"replicas": 2})).await;
    workload.await_pods("web", 2).await;
    workload.delete("Deployment", "web").await;
    workload.await_nodes(0).await;
    assert_eq!((replicas(&management, "workers").await, capi.record().ended_unmarked.len()), (0, 0));
    assert!(!management.names("Lease").await.contains(&"tidegate".into()));
    assert!(workload.names("Lease").await.contains(&"tidegate".into()));
}

#[test]
fn import_carries_over_which_cluster_has_the_machines() {
    let import = |flags: &[&str]| {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_tidegate"));
        let output =
            command.args(["import", "--", "--cloud-provider=clusterapi"]).args(flags).output().unwrap();
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap())
    };
    let [resources, notes] = import(&["--cloud-config=/mnt/management"]);
    assert!(resources.contains("kubeconfigSecretName: management-kubeconfig"), "{resources}");
    assert!(notes.contains("Secret management-kubeconfig"), "{notes}");
    let [resources, notes] = import(&["--kubeconfig=/mnt/value", "--clusterapi-cloud-config-authoritative"]);
    assert!(
        !resources.contains("kubeconfigSecretName") && notes.contains("--workload-kubeconfig-secret"),
        "{notes}"
    );
}
