//! `tidegate import`.

use std::process::Command;

use crate::prelude::*;

pub const OLD_TOOLS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/pure/old-tools.yaml");

/// Runs `tidegate import`, and returns its resources and its notes, or its error.
pub fn import(arguments: &[&str]) -> Result<(Vec<Value>, String), String> {
    let output =
        Command::new(env!("CARGO_BIN_EXE_tidegate")).arg("import").args(arguments).output().expect("it runs");
    let [resources, notes] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).expect("text"));
    if output.status.success() {
        Ok((serde_saphyr::from_multiple(&resources).expect("YAML"), notes))
    } else {
        Err(notes)
    }
}

/// Runs `tidegate import` on a file of these objects.
pub fn import_objects(objects: &[Value], flags: &[&str]) -> Result<(Vec<Value>, String), String> {
    let file = tempfile::NamedTempFile::new().expect("a file");
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    std::fs::write(&file, list.to_string()).expect("it is written");
    import(&[&["-f", file.path().to_str().expect("text")], flags].concat())
}

pub fn specs(resources: &[Value], kind: &str) -> Vec<Value> {
    resources
        .iter()
        .filter(|it| it["kind"] == kind)
        .map(|it| it["spec"].clone().with(json!({"mode": null})))
        .collect()
}

#[test]
fn the_three_tools_become_resources_that_change_nothing() {
    let (resources, _) = import(&["-f", OLD_TOOLS]).unwrap();
    assert!(resources.iter().all(|it| it["spec"]["mode"] == "DryRun" || it["kind"] == "ConfigMap"));
    let policy = json!({
        "limits": {"nodes": 200, "resources": {"memory": "4000Gi"}},
        "scaleUp": {"strategy": "LeastWaste", "balanceSimilarGroups": true, "expendableBelowPriority": -5},
        "scaleDown": {"utilizationThresholdPercent": 65, "unneededFor": "5m"},
        "budgets": [{"nodes": 10}, {"nodes": 3, "reasons": ["Underutilized", "Replaced"]}],
        "drain": {"maxPodGracePeriod": "10m", "blockOn": {"localStorage": false}},
    });
    assert_eq!(specs(&resources, "AutoscalingPolicy"), [policy]);
    let aws = |more| json!({"aws": json!({"region": "eu-west-1"}).with(more)});
    let templates = [
        json!({"provider": aws(json!({"autoScalingGroup": "GPU_Workers"})), "minSize": 1, "maxSize": 5, "priority": 10}),
        json!({"provider": aws(json!({"autoScalingGroup": "web-spot"})), "priority": 50}),
        json!({"provider": aws(json!({"discover": {"clusterName": "prod", "tags": {"pool": "web"}}}))}),
    ];
    assert_eq!(specs(&resources, "NodeGroupTemplate"), templates);
    let [binding] = &specs(&resources, "TargetGroupBinding")[..] else { panic!("one binding is the user's") };
    assert_eq!(
        (&binding["deletionPolicy"], &binding["networking"]["ingress"][0]["ports"][0]["port"]),
        (&json!("Keep"), &json!(8080))
    );
    let built_in = |name, set| json!({"name": name, "kernelLog": {"builtIn": set}});
    let probes = json!([
        {"name": "kubelet", "component": "Kubelet", "conditionType": "KubeletUnhealthy", "period": "20s", "timeout": "5s", "failureThreshold": 1},
        {"name": "clock-drift", "script": {"file": "ntp.sh", "reason": "NTPIsDown"}, "conditionType": "ClockDrift", "period": "20s", "timeout": "5s", "failureThreshold": 1},
        {"name": "container-runtime", "component": "ContainerRuntime", "timeout": "1m"},
        built_in("kernel-events", "Events"),
        built_in("kernel-deadlock", "KernelDeadlock"),
        built_in("readonly-filesystem", "ReadonlyFilesystem"),
        built_in("xfs-shutdown", "XfsShutdown"),
        built_in("cper-hardware-error-fatal", "CperHardwareErrorFatal"),
    ]);
    let health = json!({"probes": probes, "nodeSelector": {"matchLabels": {"kubernetes.io/os": "linux"}}});
    assert_eq!(specs(&resources, "HealthProbePolicy"), [health]);
}

#[test]
fn what_is_not_carried_over_is_listed_without_its_value() {
    let (_, notes) = import(&["-f", OLD_TOOLS]).unwrap();
    for part in [
        "--scale-down-delay-after-failure",
        "--secret-token",
        "shop/k8s-shop-api",
        "docker-monitor.json",
        "ntp.sh",
        "restarts no service",
    ] {
        assert!(notes.contains(part), "{part}: {notes}");
    }
    assert!(!notes.contains("hunter2") && !notes.contains("--v "), "{notes}");
}

#[test]
fn a_list_of_flags_will_do() {
    let cases = [
        ("--cloud-provider clusterapi", json!({"clusterAPI": {}})),
        (
            "--cloud-provider=clusterapi --node-group-auto-discovery=clusterapi:namespace=a,pool=spot",
            json!({"clusterAPI": {"namespace": "a", "selector": {"matchLabels": {"pool": "spot"}}}}),
        ),
        (
            "--cloud-provider=alicloud --nodes=0:3:asg-1",
            json!({"alibabaCloud": {"region": "cn-hangzhou", "scalingGroupID": "asg-1"}}),
        ),
    ];
    for (flags, provider) in cases {
        let (resources, _) =
            import(&Vec::from_iter(["--region=cn-hangzhou", "--"].into_iter().chain(flags.split(' '))))
                .unwrap();
        assert_eq!(
            Vec::from_iter(specs(&resources, "NodeGroupTemplate").iter().map(|it| &it["provider"])),
            [&provider]
        );
    }
}

#[test]
fn a_monitors_own_file_will_do() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let rule =
        json!({"path": "health-checker.exe", "args": ["--component=kube-proxy", "--enable-repair=false"]});
    std::fs::write(&file, json!({"plugin": "custom", "rules": [rule]}).to_string()).unwrap();
    let (resources, notes) = import(&["-f", file.path().to_str().unwrap()]).unwrap();
    assert_eq!((&resources[0]["spec"]["probes"][0]["component"], notes.as_str()), (&json!("KubeProxy"), ""));
}

#[test]
fn bad_input_names_its_fix_and_spoils_nothing_else() {
    assert!(import(&["--", "--cloud-provider=aws"]).is_err_and(|error| error.contains("add --region")));
    assert!(import(&["-f", crate::preview::SAMPLES]).is_err_and(|error| error.contains("nothing to import")));
    let flags = "--region=us-east-1 -- --cloud-provider=aws --nodes=many --nodes=5:1:crossed --nodes=0:1:fine --max-nodes-total=lots";
    let (resources, notes) = import(&Vec::from_iter(flags.split(' '))).unwrap();
    assert_eq!(Vec::from_iter(resources.iter().map(name_of)), ["default", "fine"]);
    assert!(
        ["MIN:MAX:NAME", "minSize must not exceed", "\"lots\" cannot be read"]
            .iter()
            .all(|it| notes.contains(it)),
        "{notes}"
    );
}

#[test]
fn the_bindings_come_with_the_access_rules_that_they_need_after_any_that_exist() {
    let access = |arguments: &[&str]| {
        let (resources, _) = import(arguments).unwrap();
        let map = resources.into_iter().find(|it| name_of(it) == "tidegate-access").expect("a ConfigMap");
        let rules: Value = serde_saphyr::from_str(map["data"]["rules.yaml"].as_str().unwrap()).unwrap();
        (map["metadata"]["namespace"].clone(), rules)
    };
    let group = "arn:aws:elasticloadbalancing:eu-west-1:123456789012:targetgroup/web/0123456789abcdef";
    let needed = json!({"namespaces": ["shop"], "targetGroups": [group], "networking": true});
    assert_eq!(access(&["-f", OLD_TOOLS]), (json!("tidegate"), json!([needed])));
    assert_eq!(access(&["-f", OLD_TOOLS, "--namespace=ops"]).0, "ops");

    let (file, old) =
        (tempfile::NamedTempFile::new().unwrap(), json!({"namespaces": ["a"], "targetGroups": ["a-*"]}));
    let metadata = json!({"name": "tidegate-access", "namespace": "ops"});
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"rules.yaml": json!([old]).to_string()}});
    std::fs::write(&file, map.to_string()).unwrap();
    let arguments = ["-f", OLD_TOOLS, "-f", file.path().to_str().unwrap(), "--namespace=ops"];
    assert_eq!(access(&arguments).1, json!([old, needed]));
}

#[test]
fn access_rules_that_are_given_are_never_dropped_in_silence() {
    let rules = "- {namespaces: [blog], targetGroups: [blog]}";
    let given = |more: Value| {
        let file = tempfile::NamedTempFile::new().unwrap();
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "tidegate-access"}});
        std::fs::write(&file, map.with(json!({"data": {"rules.yaml": rules}})).with(more).to_string())
            .unwrap();
        let (resources, notes) = import(&["-f", OLD_TOOLS, "-f", file.path().to_str().unwrap()])?;
        Ok::<_, String>((json!(resources).to_string().contains("blog"), notes))
    };
    assert!(given(json!({})).unwrap().0, "the sample names no namespace");
    let binary = json!({"rules.yaml": k8s_openapi::ByteString(rules.into())});
    assert!(given(json!({"data": null, "binaryData": binary})).unwrap().0);

    let (is_kept, notes) = given(json!({"metadata": {"namespace": "ops"}})).unwrap();
    assert!(!is_kept && notes.contains("--namespace=ops"), "{notes}");
    assert!(given(json!({"kind": "Configmap"})).unwrap_err().contains("write ConfigMap"));
    let misnamed = json!({"data": {"rules.yaml": null, "rules.yml": rules}});
    assert!(given(misnamed).unwrap_err().contains("no such key"));
}

#[test]
fn having_nothing_to_apply_is_an_error_that_says_why() {
    let of = |version: &str, kind: &str| object(kind, "a", json!({})).with(json!({"apiVersion": version}));
    let running = |image: &str| {
        of("apps/v1", "DaemonSet")
            .with_spec(json!({"template": {"spec": {"containers": [{"image": image}]}}}))
    };
    let monitor = |plugin: &str| {
        let text = json!({"plugin": plugin, "rules": []}).to_string();
        of("v1", "ConfigMap").with(json!({"data": {"monitor.json": text}}))
    };
    let binding = of("elbv2.k8s.aws/v1beta1", "TargetGroupBinding");
    let generated = json!({"metadata": {"labels": {"ingress.k8s.aws/stack": "a"}}});
    let cases = [
        (vec![], "holds no object"),
        (vec![of("v1", "Service"), running("nginx")], "(DaemonSet, Service)"),
        (vec![binding.clone().with(generated)], "left to AWS's controller"),
        (vec![binding], "is left out"),
        (vec![of("eks.amazonaws.com/v1", "TargetGroupBinding")], "those of elbv2.k8s.aws"),
        (vec![monitor("kmsg")], "it has no rules"),
        (vec![monitor("custom")], "has no rules"),
        (vec![running("node-problem-detector:v1")], "name no monitor"),
        (vec![running("aws-node-termination-handler:v1")], "name its queue"),
        (vec![running("karpenter/controller:1")], "kubectl get nodepools"),
        (vec![of("karpenter.sh/v1alpha5", "Provisioner")], "convert it to a NodePool"),
        (vec![of("karpenter.k8s.aws/v1", "EC2NodeClass")], "launch templates"),
        (vec![of("karpenter.sh/v2", "NodePool")], "karpenter.sh/v1 and karpenter.sh/v1beta1"),
        (vec![of("karpenter.sh/v1", "Nodepool")], "reads the kind NodePool"),
        (
            vec![of("karpenter.sh/v1", "NodePool").with(json!({"metadata": {"name": "${POOL}"}}))],
            "metadata.name",
        ),
    ];
    for (objects, why) in cases {
        let error = import_objects(&objects, &[]).expect_err(why);
        assert!(error.contains(why) && error.contains("nothing to import"), "{why}: {error}");
    }
}

#[test]
fn a_policy_without_groups_says_that_it_does_nothing() {
    let (resources, notes) = import(&["--region=us-east-1", "--", "--cloud-provider=aws"]).unwrap();
    assert!(resources.len() == 1 && notes.contains("no group is carried over"), "{notes}");
}

fn probes_of_monitor(monitor: Value) -> (Vec<Value>, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, monitor.to_string()).unwrap();
    let (resources, notes) = import(&["-f", file.path().to_str().unwrap()]).unwrap();
    (resources.iter().flat_map(|it| it["spec"]["probes"].as_array().unwrap().clone()).collect(), notes)
}

#[test]
fn a_statistics_monitor_is_listed_as_left_out_beside_the_others() {
    let folder = tempfile::tempdir().unwrap();
    let kernel =
        json!({"plugin": "kmsg", "rules": [{"type": "temporary", "reason": "Slow", "pattern": "slow"}]});
    for (file, monitor) in
        [("kernel.json", kernel), ("stats.json", json!({"cpu": {}, "invokeInterval": "60s"}))]
    {
        std::fs::write(folder.path().join(file), monitor.to_string()).unwrap();
    }
    let (resources, notes) = import(&["-f", folder.path().to_str().unwrap()]).unwrap();
    assert_eq!(resources[0]["spec"]["probes"][0]["name"], "kernel-events");
    assert!(notes.contains("stats.json is not carried over"), "{notes}");
}

#[test]
fn a_kernel_monitors_rules_become_a_probe_for_each_condition_and_one_for_events() {
    let rules = json!([
        {"type": "temporary", "reason": "Slow", "pattern": "slow|late", "condition": "Ignored"},
        {"type": "permanent", "condition": "NICProblem", "reason": "Reset", "pattern": r"reset \d+"},
        {"type": "temporary", "reason": "Trace", "pattern": r"oops\n.*trace"},
        {"type": "temporary", "reason": "OOMKilling", "pattern": r"Kill process .*\nKilled process .*"},
    ]);
    let (probes, notes) = probes_of_monitor(json!({"plugin": "kmsg", "rules": rules}));
    let expected = json!([
        {"name": "kernel-events", "kernelLog": {"rules": [{"reason": "Slow", "pattern": "(?:slow|late)$"}, {"reason": "OOMKilling", "pattern": r"(^|: )Killed process \d+ \("}]}},
        {"name": "nic-problem", "conditionType": "NICProblem", "kernelLog": {"rules": [{"reason": "Reset", "pattern": r"reset \d+$"}]}},
    ]);
    assert_eq!(json!(probes), expected);
    assert!(notes.contains("spans several records") && notes.contains("agent.kernelLog"), "{notes}");
}

#[test]
fn more_scripts_than_one_policy_holds_are_all_carried_over_and_none_runs_twice() {
    let rule = |number: u32| json!({"type": "permanent", "condition": "Broken", "reason": "No", "path": "/a/check.sh", "args": [number.to_string()]});
    let mut rules: Vec<_> = (0..20).map(rule).collect();
    rules.push(rule(0).with(json!({"type": "temporary"})));
    let (probes, _) = probes_of_monitor(json!({"plugin": "custom", "rules": rules}));
    assert_eq!((probes.len(), &probes[19]["name"]), (20, &json!("broken-20")));
}

#[test]
fn each_script_keeps_a_file_of_its_own_and_a_rule_that_cannot_be_carried_over_costs_no_other() {
    let rule =
        |path, condition| json!({"type": "permanent", "condition": condition, "reason": "No", "path": path});
    let rules = [
        rule("/a/check.sh", "A"),
        rule("/b/check.sh", "B"),
        rule("/a/health-checker-gpu.sh", "C"),
        rule("/bin/bash", "D"),
        rule("/a/net.sh", "NetworkUnavailable"),
    ];
    let (probes, notes) = probes_of_monitor(json!({"plugin": "custom", "rules": rules}));
    let files = Vec::from_iter(probes.iter().map(|it| &it["script"]["file"]));
    assert_eq!(files, ["check.sh", "2-check.sh", "health-checker-gpu.sh"]);
    for part in ["put its command in a script", "\"network-unavailable\" is left out: conditionType"] {
        assert!(notes.contains(part), "{part}: {notes}");
    }
}
