//! The Helm chart, and the files that are generated from it.

use std::process::Command;

use tidegate::api::Access;

use crate::prelude::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const SWITCHES: [&str; 7] =
    ["webhook", "clusterAutoscalerCompat", "simulated", "agent", "serviceMonitor", "alerts", "dashboard"];

/// Runs a script in the repository, and returns its output or its error.
fn shell(script: &str, arguments: &[&str]) -> Result<String, String> {
    let script = format!("set -e; PATH=$(e2e/tools):$PATH; {script}");
    let output = Command::new("bash")
        .args(["-c", &script, "bash"])
        .args(arguments)
        .current_dir(ROOT)
        .output()
        .expect("it runs");
    let [printed, error] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).expect("text"));
    if output.status.success() { Ok(printed) } else { Err(printed + &error) }
}

fn render(values: &str) -> Result<String, String> {
    shell(
        r#"helm template tidegate charts/tidegate --namespace tidegate --kube-version 1.34.0 --set crds.enabled=false --set "$1""#,
        &[values],
    )
}

#[test]
fn the_generated_files_are_in_step_with_the_code() {
    let copy = tempfile::tempdir().unwrap();
    let script = r#"cp -r charts config crds "$2"; e2e/generate "$1" "$2"; for it in charts config crds; do diff -rq $it "$2/$it"; done"#;
    let difference = shell(script, &[env!("CARGO_BIN_EXE_tidegate"), copy.path().to_str().unwrap()]);
    assert_eq!(difference, Ok(String::new()), "run e2e/generate");
    let chart: Value = serde_saphyr::from_str(include_str!("../../charts/tidegate/Chart.yaml")).unwrap();
    assert_eq!(chart["appVersion"], env!("CARGO_PKG_VERSION"));
}

#[test]
fn the_chart_renders_the_same_twice_with_everything_on() {
    let values = SWITCHES.map(|switch| format!("{switch}.enabled=true")).join(",");
    let text = render(&values).unwrap();
    assert_eq!(render(&values).as_ref(), Ok(&text));
    let objects: Vec<Value> = serde_saphyr::from_multiple(&text).unwrap();
    for kind in ["DaemonSet", "ServiceMonitor", "PrometheusRule", "PodDisruptionBudget"] {
        assert!(objects.iter().any(|it| it["kind"] == kind), "{kind}");
    }
    let operator = objects.iter().find(|it| it["kind"] == "Deployment").expect("the operator");
    let arguments: Vec<String> = typed(operator["spec"]["template"]["spec"]["containers"][0]["args"].clone());
    let output = Command::new(env!("CARGO_BIN_EXE_tidegate"))
        .args(arguments)
        .env("KUBECONFIG", "/nowhere")
        .output()
        .unwrap();
    assert!(
        String::from_utf8_lossy(&output.stderr).contains("set KUBECONFIG"),
        "its flags are not all known"
    );
}

#[test]
fn the_webhook_is_on_by_default_and_its_role_goes_when_it_is_turned_off() {
    for part in ["--webhook-listen", "targetPort: webhook", "name: tidegate-webhook"] {
        assert!(render("replicas=2").unwrap().contains(part), "{part}");
        assert!(!render("webhook.enabled=false").unwrap().contains(part), "{part}");
    }
}

#[test]
fn a_value_that_is_misspelt_or_wrong_is_named() {
    for (values, name) in
        [("replica=3", "replica"), ("logFormat=xml", "logFormat"), ("webhook.enabled=maybe", "enabled")]
    {
        assert!(render(values).is_err_and(|error| error.contains(name)), "{values}");
    }
}

#[test]
fn access_rules_become_the_config_map_that_the_operator_reads() {
    let rules = |values: &str| {
        let objects: Vec<Value> = serde_saphyr::from_multiple(&render(values).unwrap()).unwrap();
        let map = objects.into_iter().find(|it| name_of(it) == Access::CONFIG_MAP)?;
        Some(Access::parse(map["data"][Access::KEY].as_str()?.as_bytes()))
    };
    assert_eq!(rules("replicas=2"), None, "a ConfigMap that was made by hand is left alone");
    assert_eq!(
        rules("access.rules[0].namespaces={*},access.rules[0].targetGroups={shop-*}"),
        Some(Access::parse(b"- {namespaces: ['*'], targetGroups: [shop-*]}"))
    );
    assert!(render("access.rules[0].namespaces={a}").is_err_and(|error| error.contains("targetGroups")));
}

#[test]
fn each_namespace_with_critical_pods_has_a_quota_for_their_priority_class() {
    let quotas = |values: &str| {
        let objects: Vec<Value> = serde_saphyr::from_multiple(&render(values).unwrap()).unwrap();
        let scope = |quota: &Value| {
            assert_eq!(quota["spec"]["hard"], json!({"pods": "1G"}), "it must not limit anyone's pods");
            json!([quota["metadata"]["namespace"], quota["spec"]["scopeSelector"]["matchExpressions"]])
        };
        Vec::from_iter(objects.iter().filter(|it| it["kind"] == "ResourceQuota").map(scope))
    };
    let of = |namespace: &str, class: &str| json!([namespace, [{"scopeName": "PriorityClass", "operator": "In", "values": [class]}]]);
    let both = quotas("agent.enabled=true");
    assert!(both.len() == 2 && both.contains(&of("tidegate-agent", "system-node-critical")), "{both:?}");
    assert_eq!(quotas("replicas=2"), [of("tidegate", "system-cluster-critical")]);
    assert_eq!(quotas("priorityClassName=system-node-critical"), [of("tidegate", "system-node-critical")]);
    assert!(quotas("priorityClassName=high").is_empty());
    assert!(quotas("agent.enabled=true,resourceQuota.enabled=false").is_empty());
}

#[test]
fn the_agent_is_privileged_only_for_the_kernels_log_and_mounts_what_scripts_need() {
    let pod = |values: &str| {
        let objects: Vec<Value> = serde_saphyr::from_multiple(&render(values).unwrap()).unwrap();
        objects.into_iter().find(|it| it["kind"] == "DaemonSet").unwrap()["spec"]["template"]["spec"].take()
    };
    let plain = pod("agent.enabled=true,agent.runtimeSocket=");
    assert_eq!(
        (&plain["containers"][0]["securityContext"]["runAsUser"], &plain["volumes"]),
        (&json!(65532), &Value::Null)
    );
    assert_eq!(pod("agent.enabled=true")["containers"][0]["securityContext"]["privileged"], Value::Null);

    let own = "agent.volumes[0].name=run,agent.volumeMounts[0].name=run,agent.volumeMounts[0].mountPath=/run";
    let full =
        pod(&format!("agent.enabled=true,agent.kernelLog=true,agent.scripts=checks,agent.image=own:1,{own}"));
    let container = &full["containers"][0];
    assert_eq!(
        (&container["securityContext"]["privileged"], &container["image"]),
        (&json!(true), &json!("own:1"))
    );
    for list in [&full["volumes"], &container["volumeMounts"]] {
        assert_eq!(
            Vec::from_iter(list.as_array().unwrap().iter().map(|it| &it["name"])),
            ["tidegate-runtime", "tidegate-scripts", "tidegate-tmp", "run"]
        );
    }
}
