//! Validation, defaults and status of the resources, as `kubectl` sees them.

use tidegate::{
    api::{AutoscalingPolicy, HealthProbePolicy, NodeGroupTemplate, TargetGroupBinding, parse_strictly},
    cli::manifests,
};

use crate::prelude::{bindings::*, *};

/// Each invalid manifest, with the field that its error must name.
fn invalid_manifests() -> Vec<(Value, &'static str)> {
    let policy = |spec| policy().with_spec(spec);
    let window = |more| {
        let window = json!({"cron": "0 9 * * *", "duration": "1h"}).with(more);
        policy(json!({"budgets": [{"nodes": 0, "window": window}]}))
    };
    let spare = json!({"name": "a", "replicas": 1, "requests": {"cpu": 1}});
    let headroom = |more| policy(json!({"headroom": [spare.clone().with(more)]}));
    let template = |spec| template("t").with_spec(spec);
    let cluster_api = |spec| template(json!({"provider": {"simulated": null, "clusterAPI": spec}}));
    let on = |cloud: &str, spec| template(json!({"provider": {"simulated": null, cloud: spec}}));
    let binding = |spec| binding("web").with_spec(spec);
    let from = |peer| binding(json!({"networking": {"ingress": [{"from": [peer]}]}}));
    let probe = |more| health_policy(&[proxy_probe(1).with(more)]);
    let custom =
        |more: Value| probe(json!({"component": null, "port": null, "conditionType": "Bad"}).with(more));
    vec![
        (probe(json!({"name": "Not a name"})), "spec.probes[0].name"),
        (probe(json!({"component": "Etcd"})), "spec.probes[0].component"),
        (probe(json!({"tcpSocket": {"port": 1}, "conditionType": "Bad"})), "exactly one of component"),
        (custom(json!({})), "exactly one of component"),
        (custom(json!({"tcpSocket": {"port": 1}, "conditionType": null})), "need a conditionType"),
        (custom(json!({"tcpSocket": {"port": 70_000}})), "spec.probes[0].tcpSocket.port"),
        (custom(json!({"httpGet": {"port": 0}})), "spec.probes[0].httpGet.port"),
        (custom(json!({"httpGet": {"port": 1, "path": "/a HTTP/1.1\r\n"}})), "spec.probes[0].httpGet.path"),
        (custom(json!({"httpGet": {"port": 1, "host": "example.com"}})), "httpGet.host"),
        (custom(json!({"nodeCondition": {"type": "Ready", "statuses": []}})), "nodeCondition.statuses"),
        (
            custom(json!({"nodeCondition": {"type": "Ready", "statuses": [false]}})),
            "nodeCondition.statuses[0]",
        ),
        (custom(json!({"nodeCondition": {"type": "a b", "statuses": ["True"]}})), "nodeCondition.type"),
        (probe(json!({"conditionType": "Ready"})), "this conditionType is not for probes"),
        (probe(json!({"component": "ContainerRuntime"})), "port is only for"),
        (
            probe(json!({"component": "ContainerRuntime", "port": null, "prober": "Operator"})),
            "remove prober",
        ),
        (probe(json!({"period": "1ms"})), "spec.probes[0].period"),
        (probe(json!({"failureThreshold": 0})), "spec.probes[0].failureThreshold"),
        (probe(json!({"remediation": {"action": "Reboot"}})), "spec.probes[0].remediation.action"),
        (health_policy(&[proxy_probe(1), proxy_probe(2)]), ".probes"),
        (health_policy(&[]).with_spec(json!({"maxUnhealthy": "120%"})), "spec.maxUnhealthy"),
        (binding(json!({"targetGroupARN": null})), "targetGroupARN"),
        (binding(json!({"targetGroupARN": "web"})), "spec.targetGroupARN"),
        (binding(json!({"targetGroupName": "no/slash"})), "spec.targetGroupName"),
        (binding(json!({"serviceRef": {"port": 70_000}})), "spec.serviceRef.port"),
        (binding(json!({"serviceRef": {"name": "Web"}})), "spec.serviceRef.name"),
        (binding(json!({"targetType": "lambda"})), "spec.targetType"),
        (binding(json!({"vpcID": "123"})), "spec.vpcID"),
        (binding(json!({"targetType": "ip", "nodeSelector": {}})), "nodeSelector"),
        (
            binding(json!({"nodeSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}})),
            "spec.nodeSelector.matchExpressions[0]",
        ),
        (
            binding(
                json!({"targetType": "instance", "iamRoleArnToAssume": "arn:aws:iam::111111111111:role/a"}),
            ),
            "iamRoleArnToAssume",
        ),
        (binding(json!({"healthPollInterval": "1ms"})), "spec.healthPollInterval"),
        (from(json!({})), "spec.networking.ingress[0].from[0]"),
        (from(json!({"ipBlock": {"cidr": "10.0.0.0"}})), "spec.networking.ingress[0].from[0].ipBlock.cidr"),
        (from(json!({"securityGroup": {"groupID": "web"}})), "from[0].securityGroup.groupID"),
        (policy(json!({"mode": "Off"})), "spec.mode"),
        (policy(json!({"limits": {"nodes": -1}})), "spec.limits.nodes"),
        (policy(json!({"limits": {"nodes": 5_000_000_000u64}})), "spec.limits.nodes"),
        (policy(json!({"limits": {"resources": {"cpu": "lots"}}})), "spec.limits.resources"),
        (policy(json!({"limits": {"resources": {"cpu": -4}}})), "spec.limits.resources"),
        (policy(json!({"limits": {"resources": {"cpus": "4"}}})), "spec.limits.resources"),
        (policy(json!({"limits": {"resources": {"c p u": "4"}}})), "spec.limits.resources"),
        (policy(json!({"scaleUp": {"batchWindow": "2m"}})), "spec.scaleUp.batchWindow"),
        (policy(json!({"scaleUp": {"maxProvisionTime": "0s"}})), "spec.scaleUp.maxProvisionTime"),
        (
            policy(json!({"scaleUp": {"expendableBelowPriority": 3_000_000_000u64}})),
            "spec.scaleUp.expendableBelowPriority",
        ),
        (policy(json!({"scaleDown": {"unneededFor": "10"}})), "spec.scaleDown.unneededFor"),
        (policy(json!({"scaleDown": {"unneededFor": "1d"}})), "spec.scaleDown.unneededFor"),
        (policy(json!({"scaleDown": {"unneededFor": "-5m"}})), "spec.scaleDown.unneededFor"),
        (
            policy(json!({"scaleDown": {"utilizationThresholdPercent": 101}})),
            "spec.scaleDown.utilizationThresholdPercent",
        ),
        (policy(json!({"budgets": [{"nodes": "120%"}]})), "spec.budgets[0].nodes"),
        (policy(json!({"budgets": [{"nodes": -1}]})), "spec.budgets[0].nodes"),
        (policy(json!({"budgets": [{"nodes": 1, "reasons": ["Bored"]}]})), "spec.budgets[0].reasons[0]"),
        (policy(json!({"budgets": [{"nodes": 1, "reasons": ["Interrupted"]}]})), "spec.budgets[0].reasons"),
        (policy(json!({"scaleDown": {"minSavingsPercent": 101}})), "spec.scaleDown.minSavingsPercent"),
        (policy(json!({"interruptionTaints": ["not a key"]})), "spec.interruptionTaints[0]"),
        (policy(json!({"headroom": [spare, spare]})), ".headroom"),
        (headroom(json!({"replicas": 10_001})), "spec.headroom[0].replicas"),
        (headroom(json!({"requests": {"cpu": "lots"}})), "spec.headroom[0].requests"),
        (headroom(json!({"nodeSelector": {"a b": "c"}})), "spec.headroom[0].nodeSelector"),
        (headroom(json!({"tolerations": [{"value": "a"}]})), "spec.headroom[0].tolerations[0]"),
        (window(json!({"cron": "0 25 * * *"})), "spec.budgets[0].window.cron"),
        (window(json!({"cron": "0 0 9 * * *"})), "spec.budgets[0].window.cron"),
        (window(json!({"cron": "0 9 L * *"})), "spec.budgets[0].window.cron"),
        (window(json!({"duration": "0s"})), "spec.budgets[0].window.duration"),
        (window(json!({"timeZone": "Europe/Berln"})), "spec.budgets[0].window.timeZone"),
        (window(json!({"timeZone": "Local"})), "spec.budgets[0].window.timeZone"),
        (window(json!({"timeZone": "+02:00"})), "spec.budgets[0].window.timeZone"),
        (policy(json!({"retry": {"maxDelay": "0"}})), "spec.retry.maxDelay"),
        (template(json!({"provider": {"simulated": null}})), "spec.provider"),
        (template(json!({"provider": {"clusterAPI": {}}})), "spec.provider"),
        (template(json!({"minSize": 11})), "minSize"),
        (template(json!({"hourlyPrice": -0.5})), "spec.hourlyPrice"),
        (template(json!({"policyName": "Not A Name"})), "spec.policyName"),
        (template(json!({"expectedNode": {"labels": {"disk": "not valid"}}})), "spec.expectedNode.labels"),
        (
            template(json!({"expectedNode": {"taints": [{"key": "a", "effect": "Never"}]}})),
            "spec.expectedNode.taints[0].effect",
        ),
        (template(json!({"drain": {"timeout": "0s"}})), "spec.drain.timeout"),
        (policy(json!({"drain": {"volumeDetachTimeout": "soon"}})), "spec.drain.volumeDetachTimeout"),
        (template(json!({"expectedNode": {"volumeLimits": {EBS: -1}}})), "spec.expectedNode.volumeLimits"),
        (
            template(json!({"expectedNode": {"volumeLimits": {EBS: 70_000}}})),
            "spec.expectedNode.volumeLimits",
        ),
        (template(json!({"expectedNode": {"volumeLimits": {"a b": 1}}})), "spec.expectedNode.volumeLimits"),
        (policy(json!({"scaleDown": {"unneededfor": "1m"}})), "spec.scaleDown.unneededfor"),
        (policy(json!({"budgets": [{"nodes": 1, "reason": ["Empty"]}]})), "spec.budgets[0].reason"),
        (template(json!({"maxNodes": 3})), "spec.maxNodes"),
        (on("aws", json!({"region": "us-east-1"})), "autoScalingGroup and discover"),
        (on("aws", json!({"region": "evil.com/", "autoScalingGroup": "a"})), "spec.provider.aws.region"),
        (on("aws", json!({"region": "us-east-1", "autoScalingGroup": "arn:aws:a"})), "aws.autoScalingGroup"),
        (on("aws", json!({"region": "us-east-1", "discover": {"tags": {"a": ""}}})), "clusterName"),
        (
            on("alibabaCloud", json!({"region": "cn-hangzhou", "scalingGroupID": "a"})),
            "alibabaCloud.scalingGroupID",
        ),
        (on("externalGRPC", json!({"address": "https://provider"})), "spec.provider.externalGRPC.address"),
        (
            on("externalGRPC", json!({"address": "a:1", "timeout": "0s"})),
            "spec.provider.externalGRPC.timeout",
        ),
        (template(json!({"provider": {"externalGRPC": {"address": "a:1"}}})), "spec.provider"),
        (cluster_api(json!({"name": "workers"})), "spec.provider.clusterAPI"),
        (
            cluster_api(json!({"namespace": "a", "name": "workers", "clusterName": "prod"})),
            "spec.provider.clusterAPI",
        ),
        (cluster_api(json!({"namespace": "../secrets"})), "spec.provider.clusterAPI.namespace"),
    ]
}

#[tokio::test]
async fn the_api_server_and_garde_refuse_the_same_manifests_and_name_the_field() {
    let cluster = Cluster::start().await;
    for (manifest, field) in invalid_manifests() {
        let offline = match manifest["kind"].as_str() {
            Some(POLICY) => parse_strictly::<AutoscalingPolicy>(manifest.clone()).map(drop),
            Some(HEALTH) => parse_strictly::<HealthProbePolicy>(manifest.clone()).map(drop),
            Some(BINDING) => parse_strictly::<TargetGroupBinding>(manifest.clone()).map(drop),
            _ => parse_strictly::<NodeGroupTemplate>(manifest.clone()).map(drop),
        };
        assert!(offline.as_ref().is_err_and(|error| error.contains(field)), "{manifest}: {offline:?}");
        let online = cluster
            .try_apply_as("test", manifest.clone())
            .await
            .map_err(|error| tidegate::cluster::describe(&error));
        assert!(online.as_ref().is_err_and(|error| error.contains(field)), "{manifest}: {online:?}");
    }
}

#[tokio::test]
async fn the_api_server_gives_the_fix_and_no_regular_expression() {
    let cluster = Cluster::start().await;
    let (policy, template) = (|spec| policy().with_spec(spec), |spec| template("t").with_spec(spec));
    let window = json!({"cron": "0 25 * * *", "duration": "1h"});
    let cases = [
        (policy(json!({"scaleDown": {"unneededFor": "1d"}})), "a day is 24h"),
        (policy(json!({"drain": {"timeout": "1d"}})), "a day is 24h"),
        (policy(json!({"limits": {"resources": {"memory": "16GB"}}})), "16Gi or 16G"),
        (
            policy(json!({"budgets": [{"nodes": 0, "window": window}]})),
            "minute, hour, day, month and weekday",
        ),
        (template(json!({"expectedNode": {"allocatable": {"memory": "16gi"}}})), "16Gi or 16G"),
        (template(json!({"expectedNode": {"labels": {"disk": "not valid"}}})), "up to 63 letters"),
        (template(json!({"policyName": "Not A Name"})), "must be a Kubernetes name"),
        (binding("web").with_spec(json!({"vpcID": "123"})), "must look like vpc-0123abcd"),
        (health_policy(&[]).with_spec(json!({"maxUnhealthy": "120%"})), "up to 100%"),
    ];
    for (manifest, fix) in cases {
        let error = tidegate::cluster::describe(&cluster.try_apply_as("test", manifest).await.unwrap_err());
        assert!(error.contains(fix) && !error.contains('^') && !error.contains("evaluating"), "{error}");
    }
}

#[tokio::test]
async fn resources_are_defaulted_and_say_whether_they_are_fine() {
    let cluster = Cluster::start().await;
    let bare = cluster.apply(json!({"kind": POLICY, "metadata": {"name": "bare"}})).await;
    assert_eq!(bare["status"], json!({"observedGeneration": -1}));
    assert_eq!(bare["spec"], json!(tidegate::api::AutoscalingPolicySpec::default()));
    assert_eq!(
        (&bare["spec"]["scaleDown"]["unneededFor"], &bare["spec"]["retry"]["initialDelay"]),
        (&json!("10m"), &json!("200ms"))
    );

    let _operator = cluster.operator();
    cluster.apply(template("general")).await;
    cluster.await_condition(TEMPLATE, "general", "Reconciling", "PolicyNotFound").await;
    let table = cluster.kubectl(&["get", "tidegate", "-A"]).expect("a table");
    assert!(
        table.contains("there is no valid AutoscalingPolicy default") && table.contains("/bare"),
        "{table}"
    );

    cluster.apply(policy()).await;
    cluster.await_ready(TEMPLATE, "general").await;
    assert_eq!(
        cluster.get(TEMPLATE, "general").await["metadata"]["generation"],
        1,
        "the spec is never written"
    );
}

#[tokio::test]
async fn a_resource_that_cannot_be_read_is_stalled_and_harms_no_other() {
    let cluster = Cluster::start().await;
    // As after a downgrade, the CRD admits what this version cannot read.
    let yaml = &manifests::crds().expect("the CRDs")[1];
    cluster
        .apply(
            serde_saphyr::from_str(&yaml.replace("- DryRun", "- DryRun\n                - Future"))
                .expect("YAML"),
        )
        .await;
    let future = template("future").with_spec(json!({"mode": "Future"}));
    eventually("it is admitted", async || cluster.try_apply_as("test", future.clone()).await.is_ok()).await;
    let _operator = cluster.operator();

    cluster.grow(template("general"), 1).await;
    let message = cluster.await_condition(TEMPLATE, "future", "Stalled", "InvalidSpec").await;
    assert!(message.starts_with("spec.mode: unknown variant"), "{message}");
}

#[tokio::test]
async fn a_damaged_ledger_stalls_only_its_own_group() {
    let cluster = Cluster::start().await;
    let operator = cluster.operator();
    cluster.grow(template("damaged"), 1).await;
    drop(operator);
    let ledger =
        cluster.names("ConfigMap").await.into_iter().find(|name| name.contains("ledger")).expect("a ledger");
    cluster.patch("ConfigMap", &ledger, json!({"data": {"ledger": "{oops"}})).await;
    let _operator = cluster.operator();
    cluster.apply(template("sound").with_spec(json!({"minSize": 1}))).await;

    let message = cluster.await_condition(TEMPLATE, "damaged", "Stalled", "InvalidGroup").await;
    assert!(message.contains(&ledger), "{message}");
    cluster.await_nodes(2).await;
    cluster.delete("ConfigMap", &ledger).await;
    cluster.await_ready(TEMPLATE, "damaged").await;
}
