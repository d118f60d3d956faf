//! `tidegate import` on node-problem-detector as its chart renders it.

use crate::{
    import::{import, import_objects},
    prelude::*,
};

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

fn daemon_set(command: Value, pod: Value) -> Value {
    let container = json!({"command": command, "volumeMounts": [{"name": "own", "mountPath": "/own"}]});
    let pod = json!({"containers": [container]}).with(pod);
    json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "a"}, "spec": {"template": {"spec": pod}}})
}

fn loading(monitors: &str) -> Value {
    json!(["/node-problem-detector", format!("--config.system-log-monitor={monitors}")])
}

fn log_monitor(condition: &str, pattern: &str) -> Value {
    json!({"plugin": "kmsg", "rules": [{"type": "permanent", "condition": condition, "reason": "Bad", "pattern": pattern}]})
}

fn config_map(data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "monitors"}, "data": data})
}

#[test]
fn a_volume_over_the_images_monitors_hides_them() {
    let over = |volume: Value| {
        let pod = json!({"volumes": [volume.with(json!({"name": "own"}))]});
        let mut detector = daemon_set(loading("/config/kernel-monitor.json"), pod);
        detector["spec"]["template"]["spec"]["containers"][0]["volumeMounts"][0]["mountPath"] =
            json!("/config");
        let own = config_map(json!({"kernel-monitor.json": log_monitor("Own", "dead").to_string()}));
        import_objects(&[detector, own], &[])
    };
    let sources = json!([{"configMap": {"name": "other"}}, {"configMap": {"name": "monitors"}}]);
    assert_eq!(probe_names(&over(json!({"projected": {"sources": sources}})).unwrap().0[0]), ["own"]);
    for volume in [json!({"configMap": {"name": "monitors-5t8h9"}}), json!({"hostPath": {"path": "/etc/a"}})]
    {
        assert!(over(volume).is_err_and(|it| it.contains("ConfigMap is missing")));
    }
}

#[test]
fn daemon_sets_that_differ_only_in_affinity_each_get_a_policy_and_their_pods_get_none() {
    let on = |term: Value| daemon_set(loading("/config/readonly-monitor.json"), requiring(json!([term])));
    let pool = |name| json!({"matchExpressions": [{"key": "pool", "operator": "In", "values": [name]}]});
    let pinned = on(json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n"]}]}));
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a-1"}, "spec": pinned["spec"]["template"]["spec"]});
    let (policies, _) = import_objects(&[pod, on(pool("cpu")), on(pool("gpu"))], &[]).unwrap();
    assert_eq!(
        Vec::from_iter(policies.iter().map(|it| &it["spec"]["nodeSelector"])),
        [&pool("cpu"), &pool("gpu")]
    );
}

#[test]
fn a_pattern_means_what_it_means_in_go_or_is_named() {
    let pattern_for = |pattern| {
        let map = config_map(json!({"a.json": log_monitor("Own", pattern).to_string()}));
        Ok::<_, String>(
            import_objects(&[map], &[])?.0[0]["spec"]["probes"][0]["kernelLog"]["rules"][0]["pattern"]
                .clone(),
        )
    };
    assert_eq!(pattern_for(r"state \<DOWN\> \\<\d").unwrap(), r"state <DOWN> \\<\d$");
    assert!(pattern_for("(?is)first.*second").is_err_and(|it| it.contains("spans several records")));
}

#[test]
fn a_monitors_keys_may_have_any_case_and_one_that_is_not_json_is_named() {
    let rule =
        json!({"Type": "permanent", "Condition": "Full", "Reason": "Bad", "Path": "/a.sh", "Args": ["/Var"]});
    let data = json!({
        "a.json": json!({"Plugin": "custom", "PluginConfig": {"Timeout": "7s"}, "Rules": [rule]}).to_string(),
        "b.json": r#"{"plugin": "kmsg", "rules": [{},]}"#,
    });
    let (policies, notes) = import_objects(&[config_map(data)], &[]).unwrap();
    let probe = &policies[0]["spec"]["probes"][0];
    assert_eq!(
        json!([probe["conditionType"], probe["script"]["args"], probe["timeout"]]),
        json!(["Full", ["/Var"], "7s"])
    );
    assert!(notes.contains("b.json is not carried over: it is not valid JSON: trailing comma"), "{notes}");
}

#[test]
fn monitor_files_of_one_name_are_told_apart_by_their_folders() {
    let folder = tempfile::tempdir().unwrap();
    let files = [
        ("x/m.json", log_monitor("First", "a")),
        ("y/m.json", log_monitor("Second", "b")),
        ("z/detector.json", daemon_set(loading("/etc/y/m.json,/etc/x/m.json"), json!({}))),
    ];
    for (name, content) in files {
        let path = folder.path().join(name);
        std::fs::create_dir(path.parent().unwrap()).unwrap();
        std::fs::write(path, content.to_string()).unwrap();
    }
    let (policies, _) = import(&["-f", folder.path().to_str().unwrap()]).unwrap();
    assert_eq!(probe_names(&policies[0]), ["second", "first"]);
}

#[test]
fn a_shell_script_is_read_as_the_shell_reads_it() {
    let script = "# Don't run it twice.\nexec /node-problem-detector --config.system-log-monitor \\\n  '/config/readonly-monitor.json';\n# --config.custom-plugin-monitor=/config/health-checker-kubelet.json\n";
    for command in [json!(["/bin/sh", "-ec", script]), json!(["env", "bash", "-e", "-c", script])] {
        let (policies, _) = import_objects(&[daemon_set(command, json!({}))], &[]).unwrap();
        assert_eq!(probe_names(&policies[0]), ["readonly-filesystem"]);
    }
}

#[test]
fn releases_with_the_same_names_in_two_namespaces_each_keep_their_monitors() {
    let in_namespace = |condition: &str| {
        let pod = json!({"volumes": [{"name": "own", "configMap": {"name": "monitors"}}]});
        let map = config_map(json!({"a.json": log_monitor(condition, "dead").to_string()}));
        [daemon_set(loading("/own/a.json"), pod), map]
            .map(|it| it.with(json!({"metadata": {"namespace": condition.to_lowercase()}})))
    };
    let (policies, _) = import_objects(&["Nic", "Gpu"].map(in_namespace).concat(), &[]).unwrap();
    assert_eq!(Vec::from_iter(policies.iter().map(probe_names)), [["nic"], ["gpu"]]);
}
