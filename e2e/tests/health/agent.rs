//! `tidegate agent`, as a process beside the operator.

use std::path::Path;

use super::*;

const KUBELET: &str = "KubeletUnhealthy";
const RUNTIME: &str = "ContainerRuntimeUnhealthy";
pub(super) const MANIFEST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/config/agent.yaml");

fn agent(kubeconfig: &Path, node: &str, socket: &Path) -> Process {
    Process::start(kubeconfig, &["agent", "--node-name", node, "--runtime-socket", &socket.to_string_lossy()])
}

fn probes(kubelet_port: u16) -> [Value; 2] {
    [
        json!({"name": "kubelet", "component": "Kubelet", "port": kubelet_port}),
        json!({"name": "runtime", "component": "ContainerRuntime"}),
    ]
}

/// With the token of the DaemonSet's pod on this node.
pub(super) async fn kubeconfig_on(cluster: &Cluster, node: &str) -> String {
    let path = format!("{}?fieldSelector=spec.nodeName={node}", cluster.path_in("tidegate-agent", "Pod"));
    let pod = found("it has a pod", async || cluster.try_list_at(&path).await.ok()?.pop()).await;
    let request = "create token tidegate-agent -n tidegate-agent --bound-object-kind Pod --bound-object-name";
    let token = cluster.kubectl(&Vec::from_iter(request.split(' ').chain([name_of(&pod)]))).expect("a token");
    cluster.write_kubeconfig("agent", token.trim()).to_string_lossy().into()
}

#[tokio::test]
async fn the_agent_probes_its_node_and_may_write_only_its_own_report() {
    let (cluster, kubelet) = (Cluster::start().await, Responder::start().await);
    let _operator = cluster.operator();
    let nodes = cluster.grow(template("general"), 2).await;
    let (node, other, socket) = (&nodes[0], &nodes[1], cluster.dir().join("runtime.sock"));
    cluster.kubectl(&["apply", "-f", MANIFEST]).expect("the manifest is accepted");
    let kubeconfig = kubeconfig_on(&cluster, node).await;
    let as_agent = Api::connect(kubeconfig.as_ref()).await;
    let is_refused = async |node: &str, patch: Value, why: &str| {
        let path = format!("/api/v1/nodes/{node}/status?dryRun=All");
        let reply =
            as_agent.send(http::Method::PATCH, &path, "application/strategic-merge-patch+json", &patch).await;
        reply.is_err_and(|error| error.to_string().contains(why))
    };
    let condition = |kind: &str| json!({"status": {"conditions": [{"type": kind, "status": "False"}]}});
    eventually("the policy is in force", async || {
        is_refused(other, condition("TidegateAgent"), "node that it runs on").await
    })
    .await;
    for patch in [
        condition("Ready"),
        condition(KUBELET),
        json!({"status": {"conditions": [{"type": "Ready", "$patch": "delete"}]}}),
        json!({"status": {"allocatable": {"cpu": "400"}}}),
        json!({}).annotated(UNHEALTHY, "{}"),
    ] {
        assert!(is_refused(node, patch.clone(), "only the condition TidegateAgent").await, "{patch}");
    }

    let runtime = fake_runtime(&socket, 0);
    let process = agent(kubeconfig.as_ref(), node, &socket);
    cluster.apply(health_policy(&probes(kubelet.port))).await;
    assert_eq!(cluster.await_node_condition(node, KUBELET, "False").await["reason"], "KubeletIsHealthy");
    cluster.await_node_condition(node, RUNTIME, "False").await;
    assert_eq!(cluster.await_node_condition(other, KUBELET, "Unknown").await["reason"], "AgentMissing");
    cluster.await_counts([1, 0, 1, 0]).await;
    let missing = cluster.await_condition(HEALTH, "default", "ProbesWorking", "AgentMissing").await;
    assert!(missing.contains(other), "{missing}");

    kubelet.answer(|_| None);
    drop(runtime);
    std::fs::remove_file(&socket).expect("it is removed");
    cluster.await_event(node, RUNTIME, "runtime.sock").await;
    let hung = cluster.await_node_condition(node, KUBELET, "True").await;
    assert!(hung["message"].as_str().is_some_and(|it| it.ends_with("no answer within 2s")), "{hung}");

    drop(process);
    assert_eq!(cluster.await_node_condition(node, KUBELET, "Unknown").await["reason"], "AgentMissing");
    cluster.delete(HEALTH, "default").await;
    let left = async || cluster.status("Node", node).await["conditions"].as_array().map(Vec::len);
    eventually("only Ready is left", async || left().await == Some(1)).await;

    #[cfg(feature = "alibaba")]
    a_spot_notice_in_the_metadata_empties_the_node(&cluster, kubeconfig.as_ref(), node, &socket).await;
}

/// No HealthProbePolicy is needed for this.
#[cfg(feature = "alibaba")]
async fn a_spot_notice_in_the_metadata_empties_the_node(
    cluster: &Cluster,
    kubeconfig: &Path,
    node: &str,
    socket: &Path,
) {
    const NOTICE_PATH: &str = "/latest/meta-data/instance/spot/termination-time";
    let metadata = Responder::start().await;
    let announce = |status: u16, body: String| {
        metadata.answer(move |path| {
            let (status, body) = if path == NOTICE_PATH { (status, &*body) } else { (200, "session") };
            let head =
                format!("HTTP/1.1 {status} Words\r\nConnection: close\r\nContent-Length: {}", body.len());
            Some(format!("{head}\r\n\r\n{body}").into())
        })
    };
    announce(404, "<html>Not Found</html>".into());
    let url = format!("ALIBABA_CLOUD_ECS_METADATA_URL=http://{SOUND}:{}", metadata.port);
    let variables = [&url, "ALIBABA_CLOUD_ECS_METADATA_DISABLED=false"];
    let command = [env!("CARGO_BIN_EXE_tidegate"), "agent", "--node-name", node, "--alibaba-spot-notice"];
    let runtime = ["--runtime-socket", &socket.to_string_lossy()];
    let process = Process::start_program("env", kubeconfig, &[&variables[..], &command, &runtime].concat());
    cluster.deploy_on(node, deployment(1, pod("web", "1"))).await;
    eventually("it asks", async || metadata.requests().iter().any(|(_, path)| path == NOTICE_PATH)).await;
    assert_eq!(phase_of(&cluster.get("Node", node).await), None);

    let deadline = tidegate::api::to_the_second(chrono::Utc::now() + std::time::Duration::from_secs(300));
    announce(200, deadline.clone());
    cluster.await_event(node, "Interrupted", &format!("being reclaimed, at {deadline}")).await;
    eventually("the pod has moved", async || {
        matches!(&cluster.list("Pod").await[..], [pod] if pod["spec"]["nodeName"].as_str().is_some_and(|it| it != node))
    })
    .await;
    assert!(!process.log().contains("cannot read the spot notice"), "{}", process.log());
}
