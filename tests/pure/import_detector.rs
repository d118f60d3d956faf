//! `tidegate import` on node-problem-detector as its chart renders it.

use crate::{import::import_objects, prelude::*};

const CUSTOM: &str = "/custom-config/kernel-monitor.json";

/// A DaemonSet that loads these monitors, and its ConfigMap with one, which sets this condition.
fn release(condition: &str, monitors: &str, pod: Value) -> [Value; 2] {
    let name = condition.to_lowercase();
    let rule = json!({"type": "permanent", "condition": condition, "reason": "Down", "path": "/custom-config/check.sh"});
    let data = json!({"kernel-monitor.json": json!({"plugin": "custom", "rules": [rule]}).to_string()});
    let container = json!({
        "command": ["/node-problem-detector", format!("--config.system-log-monitor={monitors}")],
        "env": [{"name": "NODE_NAME", "value": "a"}, {"name": "TOKEN", "value": "hunter2"}],
        "volumeMounts": [{"name": "custom", "mountPath": "/custom-config/"}],
    });
    let pod = pod.with(
        json!({"containers": [container], "volumes": [{"name": "custom", "configMap": {"name": name}}]}),
    );
    [
        json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": name}, "spec": {"template": {"spec": pod}}}),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}),
    ]
}

fn probe_names(policy: &Value) -> Vec<&str> {
    policy["spec"]["probes"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap()).collect()
}

fn requiring(terms: Value) -> Value {
    json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}})
}

#[test]
fn each_release_keeps_its_own_monitors_and_its_own_nodes() {
    let releases = ["Nic", "Gpu"].map(|it| release(it, CUSTOM, json!({"nodeSelector": {"pool": it}})));
    let (policies, _) = import_objects(&releases.concat(), &[]).unwrap();
    let found = policies
        .iter()
        .map(|it| json!([name_of(it), probe_names(it), it["spec"]["nodeSelector"]["matchLabels"]]));
    assert_eq!(
        Value::from_iter(found),
        json!([["default", ["nic"], {"pool": "Nic"}], ["default-2", ["gpu"], {"pool": "Gpu"}]])
    );
}

#[test]
fn a_monitor_is_told_from_a_shipped_one_of_the_same_name_by_its_path() {
    let both = release("Nic", &format!("/config/kernel-monitor.json,{CUSTOM}"), json!({}));
    let (policies, _) = import_objects(&both, &[]).unwrap();
    let names = probe_names(&policies[0]);
    assert_eq!((names.len(), names[0], names[5]), (6, "kernel-events", "nic"));

    let without_its_config_map = &release("Nic", CUSTOM, json!({}))[..1];
    assert!(import_objects(without_its_config_map, &[]).is_err_and(|it| it.contains("ConfigMap is missing")));
}

#[test]
fn a_required_affinity_becomes_the_selector_or_is_named() {
    let term = json!({"matchExpressions": [{"key": "pool", "operator": "In", "values": ["gpu"]}]});
    let (policies, _) = import_objects(&release("Gpu", CUSTOM, requiring(json!([term]))), &[]).unwrap();
    assert_eq!(policies[0]["spec"]["nodeSelector"], term);
    let (_, notes) = import_objects(&release("Gpu", CUSTOM, requiring(json!([term, term]))), &[]).unwrap();
    assert!(notes.contains("affinity is not carried over"), "{notes}");
}

#[test]
fn what_scripts_and_shipped_health_checks_lose_is_named() {
    let monitors = format!("{CUSTOM},/config/health-checker-kubelet.json");
    let (_, notes) = import_objects(&release("Nic", &monitors, json!({"hostPID": true})), &[]).unwrap();
    assert!(["TOKEN", "agent.hostPID", "restarts no service"].iter().all(|it| notes.contains(it)), "{notes}");
    assert!(!notes.contains("hunter2") && !notes.contains("NODE_NAME"), "{notes}");
}
