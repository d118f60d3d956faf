//! The real kube-proxy. It rewrites the firewall, so the test runs itself again in a network namespace of its own.

use std::{env, process::Command};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::*;

const TEST: &str = "health::kube_proxy::a_draining_kube_proxy_raises_no_alarm_and_a_dead_one_does";
/// Set for the second run, to the namespace of the first.
const OUTER_NAMESPACE: &str = "TIDEGATE_OUTER_NAMESPACE";

fn own_namespace() -> std::path::PathBuf {
    std::fs::read_link("/proc/self/ns/net").expect("Linux")
}

fn in_new_namespace(script: &str) -> Command {
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--net", "sh", "-ec", &format!("ip link set lo up; {script}"), "sh"]);
    command
}

async fn status_of(path: &str) -> Option<String> {
    let mut stream = TcpStream::connect("127.0.0.1:10256").await.ok()?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.ok()?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await.ok()?;
    Some(reply.split(' ').nth(1)?.into())
}

#[tokio::test]
async fn a_draining_kube_proxy_raises_no_alarm_and_a_dead_one_does() {
    if env::var_os(OUTER_NAMESPACE).is_some_and(|outer| outer != own_namespace()) {
        return scenario().await;
    }
    let trial = in_new_namespace("nft add table ip trial; command -v kube-proxy").output();
    if !trial.as_ref().is_ok_and(|output| output.status.success()) {
        let why = format!(
            "it needs kube-proxy, nft, ip, and leave to run `unshare --map-root-user --net`: {trial:?}"
        );
        assert!(env::var_os("CI").is_none(), "{why}");
        // Past the capture, so that a passing run shows it.
        _ = std::io::Write::write_all(&mut std::io::stderr(), format!("SKIPPED {TEST}: {why}\n").as_bytes());
        return;
    }
    let mut inner = in_new_namespace("exec \"$@\"");
    inner
        .arg(env::current_exe().expect("its own path"))
        .args(["--exact", TEST])
        .env(OUTER_NAMESPACE, own_namespace());
    let _share = Cluster::share().await;
    let output = tokio::process::Command::from(inner).output().await.expect("it runs");
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
}

async fn scenario() {
    let cluster = Cluster::start().await;
    let operator = cluster.operator();
    let node = &cluster.grow(template("general"), 1).await[0];
    let flags = format!(
        "PATH={} kube-proxy --kubeconfig={} --hostname-override={node} --proxy-mode=nftables --oom-score-adj=0 \
         --conntrack-max-per-core=0 --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0",
        env::var("PATH").expect("a path").replace(' ', "_"),
        cluster.kubeconfig().display()
    );
    let proxy = Process::start_program("env", &cluster.kubeconfig(), &Vec::from_iter(flags.split(' ')));
    eventually("kube-proxy is up", async || status_of("/healthz").await.as_deref() == Some("200")).await;
    cluster.apply(health_policy(&[json!({"name": "proxy", "component": "KubeProxy", "period": "3s"})])).await;
    let healthy = cluster.await_node_condition(node, PROXY, "False").await;

    cluster.patch_spec("Node", node, json!({"taints": [taint("ToBeDeletedByClusterAutoscaler")]})).await;
    eventually("/healthz fails", async || status_of("/healthz").await.as_deref() == Some("503")).await;
    assert_eq!(status_of("/livez").await.as_deref(), Some("200"));
    throughout(12, "no alarm is raised", async || cluster.condition("Node", node, PROXY).await == healthy)
        .await;
    cluster.await_counts([0, 0, 0, 1]).await;
    assert_eq!(cluster.events(node, PROXY).await, [""; 0]);

    cluster.patch_spec("Node", node, json!({"taints": null})).await;
    cluster.await_counts([1, 0, 0, 0]).await;
    let failures = async || operator.metric(&["tidegate_probes_total", "failed"]).await;
    assert_eq!(failures().await, 0.0);
    drop(proxy);
    let raised = cluster.await_node_condition(node, PROXY, "True").await;
    assert!(
        raised["message"].as_str().is_some_and(|it| it.contains(":10256/livez: Connection refused")),
        "{raised}"
    );
    assert!((3.0..=4.0).contains(&failures().await), "it takes the threshold's three attempts");
}
