//! The webhook that injects readiness gates and preStop sleeps.

use super::prelude::*;

const NAME: &str = "tidegate-webhook";
const REGISTRATION: &str = "MutatingWebhookConfiguration";
const AWS_INJECT: &str = "elbv2.k8s.aws/pod-readiness-gate-inject";

/// The gates that a new pod would get.
async fn gates_of(cluster: &Cluster, pod: Value) -> Value {
    cluster.admitted(pod).await["spec"]["readinessGates"].take()
}

/// The namespaces that the webhook is registered for by name.
async fn bound_namespaces(cluster: &Cluster) -> Value {
    let registration = cluster.get(REGISTRATION, NAME).await;
    let mut webhooks = registration["webhooks"].as_array().into_iter().flatten();
    let bound = webhooks.find(|it| it["name"] == "bound.gates.tidegate.dev");
    bound.map(|it| it["namespaceSelector"]["matchExpressions"][0]["values"].clone()).unwrap_or_default()
}

async fn label_namespace(cluster: &Cluster, labels: Value) {
    cluster.patch("Namespace", "default", json!({"metadata": {"labels": labels}})).await;
}

async fn await_gates(cluster: &Cluster, pod: Value, gates: &[&str]) {
    let wanted =
        (!gates.is_empty()).then(|| Vec::from_iter(gates.iter().map(|gate| json!({"conditionType": gate}))));
    eventually(&format!("a pod gets {gates:?}"), async || {
        gates_of(cluster, pod.clone()).await == json!(wanted)
    })
    .await;
}

#[tokio::test]
async fn any_replica_injects_unless_told_not_to_and_pods_are_created_while_none_answers() {
    let (cluster, elb) = Cluster::with_group("ip").await;
    let (leading, following) = (format!("127.0.0.1:{}", next_port()), format!("127.0.0.1:{}", next_port()));
    // Only the follower is ever called.
    let url = format!("https://{following}");
    let start = |listen| {
        cluster.operator_with_aws(
            &elb.url,
            &["--leader-elect", "--webhook-listen", listen, "--webhook-address", &url],
        )
    };
    let leader = start(&leading);
    eventually("the first leads", async || leader.metric(&["tidegate_leader"]).await == 1.0).await;
    let follower = start(&following);
    cluster.apply(binding("trial").with_spec(json!({"mode": "DryRun"}))).await;
    cluster.apply(default_binding("system").with(json!({"metadata": {"namespace": "kube-system"}}))).await;
    eventually("it is registered", async || !cluster.get(REGISTRATION, NAME).await.is_null()).await;
    assert_eq!(bound_namespaces(&cluster).await, Value::Null);
    cluster.apply(default_binding("web")).await;
    cluster.await_ready(BINDING, "web").await;
    cluster.apply(binding("web-twin").with_spec(json!({"targetGroupARN": group_arn("web")}))).await;
    cluster.await_condition(BINDING, "web-twin", "Stalled", "Conflict").await;

    await_gates(&cluster, web_pod("p"), &[GATE]).await;
    assert_eq!(bound_namespaces(&cluster).await, json!(["default"]));
    await_gates(&cluster, gated(web_pod("p"), "example.com/other"), &["example.com/other", GATE]).await;
    assert_eq!(gates_of(&cluster, gated(web_pod("p"), AWS_GATE)).await, json!([{"conditionType": AWS_GATE}]));
    // The follower never reads the group, so it must have learned from the leader that the protocol is HTTP.
    let injected = cluster.await_injected_sleep("web", 20).await;
    assert_eq!(injected["spec"]["terminationGracePeriodSeconds"], 50);
    assert_eq!(cluster.admitted(injected.clone()).await["spec"], injected["spec"]);

    let labelled = |labels| web_pod("p").with(json!({"metadata": {"labels": labels}}));
    for labels in
        [json!({"app": "other"}), json!({INJECT: "disabled"}), json!({"app.kubernetes.io/name": "tidegate"})]
    {
        let spec = cluster.admitted(labelled(labels.clone())).await["spec"].take();
        assert!(spec["readinessGates"].is_null() && spec["containers"][0]["lifecycle"].is_null(), "{labels}");
    }
    for (ours, aws, gates) in [
        (Some("disabled"), Some("enabled"), &[][..]),
        (None, Some("enabled"), &[GATE]),
        (None, Some("disabled"), &[]),
        (Some("enabled"), Some("disabled"), &[GATE]),
    ] {
        label_namespace(&cluster, json!({INJECT: ours, AWS_INJECT: aws})).await;
        await_gates(&cluster, web_pod("p"), gates).await;
    }

    // A pod that is also behind a Network Load Balancer sleeps for longer.
    elb.add_group("tcp", "ip");
    elb.state().groups.get_mut("tcp").unwrap().protocol = "TCP";
    cluster.apply(binding("tcp").with_spec(json!({"propagationDelay": null}))).await;
    eventually("it has its delay", async || cluster.status(BINDING, "tcp").await["propagationDelay"] == "2m")
        .await;
    cluster.await_injected_sleep("web", 125).await;
    cluster.delete(BINDING, "tcp").await;

    // After two renewals the first certificate is no longer trusted.
    for _ in 0..2 {
        let old = cluster
            .patch("Secret", NAME, json!({}).annotated("tidegate.dev/renew-after", "2000-01-01T00:00:00Z"))
            .await;
        let is_renewed =
            async || cluster.get("Secret", NAME).await["data"]["previous.crt"] == old["data"]["tls.crt"];
        eventually("it is renewed", is_renewed).await;
    }
    cluster.delete(REGISTRATION, NAME).await;
    eventually("it is registered again", async || !cluster.get(REGISTRATION, NAME).await.is_null()).await;
    await_gates(&cluster, web_pod("p"), &[GATE]).await;
    assert!(!leader.log().contains("PRIVATE KEY"));

    // A rollout must not replace the targets of a binding that has lost its access.
    cluster.delete("ConfigMap", ACCESS).await;
    cluster.await_condition(BINDING, "web", "Stalled", "NotAllowed").await;
    await_gates(&cluster, web_pod("p"), &[GATE]).await;

    drop((leader, follower));
    assert_eq!(cluster.apply(web_pod("unserved")).await["spec"]["readinessGates"], Value::Null);

    // Uninstalling the chart deletes this role.
    cluster.delete("ClusterRole", NAME).await;
    cluster.await_gone(REGISTRATION, NAME).await;
    cluster.await_gone("Secret", NAME).await;
}
