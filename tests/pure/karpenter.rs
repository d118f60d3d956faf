//! `tidegate import` of Karpenter's NodePools.

use crate::{
    import::{OLD_TOOLS, import, import_objects, specs},
    prelude::*,
    preview::plan_of,
};

const KARPENTER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/pure/karpenter.yaml");
const LOCATION: [&str; 2] = ["--region=eu-west-1", "--cluster-name=prod"];

fn node_pool(name: &str, spec: Value) -> Value {
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "standard"});
    object("NodePool", name, json!({"template": {"spec": {"nodeClassRef": class, "requirements": []}}}))
        .with(json!({"apiVersion": "karpenter.sh/v1"}))
        .with_spec(spec)
}

fn node_spec(spec: Value) -> Value {
    json!({"template": {"spec": spec}})
}

fn controller(gates: &str) -> Value {
    let container =
        json!({"image": "example.com/karpenter/controller:1", "args": [format!("--feature-gates={gates}")]});
    object("Deployment", "karpenter", json!({"template": {"spec": {"containers": [container]}}}))
        .with(json!({"apiVersion": "apps/v1"}))
}

/// The spec of the policy for a NodePool with this spec, and the notes.
fn policy_for(spec: Value) -> (Value, String) {
    let (resources, notes) = import_objects(&[node_pool("default", spec)], &[]).expect("a policy");
    (specs(&resources, "AutoscalingPolicy").remove(0), notes)
}

fn budgets_for(budgets: Value) -> (Value, String) {
    let (policy, notes) = policy_for(json!({"disruption": {"budgets": budgets}}));
    (policy["budgets"].clone(), notes)
}

#[test]
fn each_node_pool_becomes_a_policy_with_its_limits_budgets_consolidation_and_expiry() {
    let (resources, _) = import(&["-f", KARPENTER]).unwrap();
    assert!(resources.iter().all(|it| it["spec"]["mode"] == "DryRun"));
    let window = json!({"cron": "0 9 * * mon-fri", "duration": "8h", "timeZone": "UTC"});
    let general = json!({
        "limits": {"nodes": 50, "resources": {"cpu": "1000", "memory": "1000Gi"}},
        "scaleDown": {"unneededFor": "1m", "utilizationThresholdPercent": 100, "replaceWithCheaper": true},
        "refresh": {"onDrift": true, "maxNodeAge": "168h"},
        "budgets": [{"nodes": "20%"}, {"nodes": 0, "reasons": ["Underutilized", "Replaced", "Drifted"], "window": window}],
    });
    let gpu = json!({
        "limits": {"resources": {"nvidia.com/gpu": "16"}},
        "scaleDown": {"unneededFor": "30m", "utilizationThresholdPercent": 0, "ignoreDaemonSetUtilization": true},
        "refresh": {"onDrift": true},
        "budgets": [{"nodes": "10%"}, {"nodes": 0, "reasons": ["Underutilized", "Replaced"]}],
    });
    assert_eq!(specs(&resources, "AutoscalingPolicy"), [general, gpu]);
    plan_of(json!(resources).to_string()).expect("plan accepts them");
}

#[test]
fn templates_discover_the_groups_that_the_notes_ask_for() {
    let (resources, notes) = import(&["-f", KARPENTER]).unwrap();
    let tagged = |name: &str| {
        assert!(
            notes.contains(&format!("cluster-autoscaler/prod and tidegate.dev/template={name}\n")),
            "{notes}"
        );
        let discover = json!({"clusterName": "prod", "tags": {"tidegate.dev/template": name}});
        json!({"provider": {"aws": {"region": "eu-west-1", "discover": discover}}})
    };
    let node = json!({"labels": {"team": "shop"}, "startupTaints": [{"key": "example.com/starting", "effect": "NoExecute"}]});
    let general = json!({"policyName": "general", "priority": 10, "expectedNode": node});
    let taint = json!({"key": "nvidia.com/gpu", "value": "true", "effect": "NoSchedule"});
    let templates = [
        tagged("general").with(general.clone()),
        tagged("general-spot").with(general).with(json!({"scaleDown": {"replaceWithCheaper": false}})),
        tagged("gpu").with(json!({"policyName": "gpu", "expectedNode": {"taints": [taint]}})),
    ];
    assert_eq!(specs(&resources, "NodeGroupTemplate"), templates);
}

#[test]
fn what_is_not_carried_over_is_named_without_secrets() {
    let (_, notes) = import(&["-f", KARPENTER]).unwrap();
    for part in [
        "general: spec.template.spec.terminationGracePeriod",
        "general: spec.template.metadata.annotations",
        "gpu: spec.template.spec.kubelet",
        "instance-category In [c, m] (at least 2 of them)",
        "EC2NodeClass standard",
        "NodeClaims",
        "prod-notices",
        "NodeRepair",
        "AWS_SECRET_ACCESS_KEY, BATCH_MAX_DURATION, RESERVED_ENIS",
        "does not stand back for Karpenter",
    ] {
        assert!(notes.contains(part), "{part}: {notes}");
    }
    assert!(!notes.contains("hunter2") && !notes.contains("LOG_LEVEL"), "{notes}");

    let (policy, notes) = policy_for(
        json!({"limit": {}, "limits": {"cpus": 4, "cpu": 0.5}, "disruption": {"budgets": [{"node": "1"}], "pace": 1}}),
    );
    assert_eq!(policy["limits"], json!({"resources": {"cpu": "500m"}}));
    for path in
        ["spec.limit ", "spec.limits.cpus ", "spec.disruption.budgets[].node ", "spec.disruption.pace "]
    {
        assert!(notes.contains(path), "{path}: {notes}");
    }
}

#[test]
fn karpenters_defaults_are_kept() {
    let expected = json!({
        "scaleDown": {"unneededFor": "0s", "utilizationThresholdPercent": 100, "replaceWithCheaper": true},
        "refresh": {"onDrift": true, "maxNodeAge": "720h"},
        "budgets": [{"nodes": "10%"}],
    });
    assert_eq!(policy_for(json!({})).0, expected);
    let older = node_pool("a", json!({"disruption": {"consolidationPolicy": "WhenUnderutilized"}}))
        .with(json!({"apiVersion": "karpenter.sh/v1beta1"}));
    assert_eq!(specs(&import_objects(&[older], &[]).unwrap().0, "AutoscalingPolicy"), [expected]);
}

#[test]
fn the_policy_removes_no_node_that_karpenter_would_keep() {
    let cases = [
        (json!({}), vec!["busy", "empty", "idle"]),
        (json!({"consolidationPolicy": "WhenEmpty"}), vec!["empty"]),
        (json!({"consolidationPolicy": "Balanced"}), vec!["empty"]),
        (json!({"consolidateAfter": "Never"}), vec![]),
        (json!({"consolidateAfter": "1h"}), vec![]),
        (json!({"budgets": [{"nodes": "0"}]}), vec![]),
        (json!({"budgets": [{"nodes": "0", "reasons": ["Underutilized"]}]}), vec!["empty"]),
        (json!({"budgets": [{"nodes": "0", "schedule": "@midnight", "duration": "1h"}]}), vec![]),
    ];
    for (disruption, removed) in cases {
        let generous = json!({"budgets": [{"nodes": "100%"}]});
        let (spec, _) = policy_for(json!({"disruption": generous.with(disruption.clone())}));
        let mut world = World::new(allowing_downtime(policy().with_spec(spec)));
        world.add_template(template("g"));
        ["busy", "empty", "idle"].into_iter().for_each(|name| world.join("g", node(name)));
        world.set_node(node("outside"));
        world.bind("busy", replicated(pod("large", "3")));
        world.bind("idle", replicated(pod_with("without-requests", json!({}))));
        world.bind(
            "empty",
            pod("agent", "1").annotated("cluster-autoscaler.kubernetes.io/daemonset-pod", "true"),
        );
        assert_eq!(world.pass().removed(), removed, "{disruption}");
    }
}

#[test]
fn a_schedule_is_translated_or_else_stops_every_removal() {
    for (theirs, ours) in [("@annually", "@yearly"), ("@midnight", "@daily"), ("0 9 ? * 1", "0 9 * * 1")] {
        let (budgets, notes) =
            budgets_for(json!([{"nodes": "3", "schedule": theirs, "duration": "1h30m0s"}]));
        assert_eq!(
            budgets,
            json!([{"nodes": 3, "window": {"cron": ours, "duration": "1h30m", "timeZone": "UTC"}}])
        );
        assert!(notes.contains("Tidegate allows 10%"), "{notes}");
    }
    for window in [
        json!({"schedule": "0 17-9 * * *", "duration": "1h"}),
        json!({"schedule": "CRON_TZ=Asia/Tokyo 0 9 * * *", "duration": "1h"}),
        json!({"schedule": "@daily"}),
        json!({"duration": "1h"}),
    ] {
        let (budgets, notes) = budgets_for(json!([{"nodes": "5"}, window.with(json!({"nodes": "50%"}))]));
        assert_eq!(budgets, json!([{"nodes": 5}, {"nodes": 0}]));
        assert!(notes.contains("budgets[1] becomes a budget of 0"), "{notes}");
    }
}

#[test]
fn an_expiry_that_the_crd_cannot_hold_is_noted() {
    for (theirs, ours, note) in
        [("876000h", json!("99999h"), "the longest"), ("0s", Value::Null, "no node expires")]
    {
        let (policy, notes) = policy_for(node_spec(json!({"expireAfter": theirs})));
        assert_eq!(policy["refresh"]["maxNodeAge"], ours);
        assert!(notes.contains(note), "{notes}");
    }
}

#[test]
fn spot_nodes_are_swapped_and_drift_is_replaced_only_if_karpenter_does_so() {
    let cases = [
        ("In", "spot", "", false, 1),
        ("NotIn", "on-demand", "", false, 1),
        ("In", "on-demand", "", true, 1),
        ("NotIn", "reserved", "", true, 2),
        ("In", "spot", "SpotToSpotConsolidation=true", true, 1),
        ("NotIn", "reserved", "Drift=false, SpotToSpotConsolidation=true", true, 1),
    ];
    for (operator, value, gates, swaps, templates) in cases {
        let requirement =
            json!({"key": "karpenter.sh/capacity-type", "operator": operator, "values": [value]});
        let pool = node_pool("a", node_spec(json!({"requirements": [requirement]})));
        let (resources, _) = import_objects(&[pool, controller(gates)], &LOCATION).unwrap();
        let policy = &resources[0]["spec"];
        assert_eq!(policy["scaleDown"]["replaceWithCheaper"], swaps, "{requirement} {gates}");
        assert_eq!(policy["refresh"]["onDrift"], !gates.contains("Drift=false"));
        assert_eq!(specs(&resources, "NodeGroupTemplate").len(), templates, "{requirement} {gates}");
    }
}

#[test]
fn a_static_node_pool_keeps_its_size() {
    let pool = node_pool("a", json!({"replicas": 5, "limits": {"nodes": 10}}));
    let (resources, _) = import_objects(&[pool], &LOCATION).unwrap();
    let [policy, template] = &resources[..] else { panic!("{resources:?}") };
    assert_eq!(policy["spec"]["scaleDown"], json!({"enabled": false}));
    let sizes =
        [&policy["spec"]["limits"]["nodes"], &template["spec"]["minSize"], &template["spec"]["maxSize"]];
    assert_eq!(sizes, [&json!(5); 3]);
}

#[test]
fn without_a_known_cloud_a_note_gives_the_template_to_write() {
    let azure = node_spec(json!({"nodeClassRef": {"kind": "AKSNodeClass"}}));
    for (spec, flags, advice) in [
        (json!({}), &LOCATION[..0], "add --region and --cluster-name"),
        (json!({}), &LOCATION[..1], "add --cluster-name"),
        (azure, &LOCATION[..], "write one for the groups' provider"),
    ] {
        let (resources, notes) =
            import_objects(&[node_pool("a", spec.with(json!({"weight": 7})))], flags).unwrap();
        assert_eq!(resources.len(), 1);
        assert!(notes.contains(advice) && notes.contains(r#"{"policyName":"a","priority":7}"#), "{notes}");
    }
}

#[test]
fn no_two_resources_of_a_kind_share_a_name() {
    let pools = ["default", "a", "a", "a-spot"].map(|name| node_pool(name, json!({})));
    let (resources, notes) = import_objects(&pools, &["-f", OLD_TOOLS, LOCATION[0], LOCATION[1]]).unwrap();
    let names: std::collections::BTreeSet<_> =
        resources.iter().map(|it| (it["kind"].to_string(), name_of(it))).collect();
    assert_eq!((names.len(), specs(&resources, "AutoscalingPolicy").len()), (resources.len(), 4));
    assert!(notes.contains("NodePool a is given more than once") && notes.contains("narrow that discovery"));
}

#[test]
fn a_node_pool_that_cannot_be_read_names_its_field_and_spoils_no_other() {
    let cases = [
        (json!({"disruption": {"consolidateAfter": "never"}}), "spec.disruption.consolidateAfter"),
        (json!({"disruption": {"consolidationPolicy": "whenEmpty"}}), "spec.disruption.consolidationPolicy"),
        (json!({"disruption": {"budgets": [{"nodes": "150%"}]}}), "spec.disruption.budgets[0].nodes"),
        (
            json!({"disruption": {"budgets": [{"reasons": ["Idle"]}]}}),
            "spec.disruption.budgets[0].reasons[0]",
        ),
        (json!({"limits": {"memory": "lots"}}), "spec.limits.memory"),
        (json!({"template": 3}), "spec.template"),
    ];
    for (spec, field) in cases {
        let pools = [node_pool("bad", spec), node_pool("good", json!({}))];
        let (resources, notes) = import_objects(&pools, &[]).unwrap();
        assert_eq!(Vec::from_iter(resources.iter().map(name_of)), ["good"]);
        assert!(notes.contains(&format!("NodePool bad: {field}: ")), "{notes}");
    }
}

#[test]
fn nodes_that_are_born_with_do_not_disrupt_stay() {
    let metadata = json!({"annotations": {"karpenter.sh/do-not-disrupt": "true"}});
    let (spec, notes) = policy_for(json!({"template": {"metadata": metadata}}));
    let mut world = World::surplus(&["empty"]);
    world.set_policy(spec);
    assert_eq!(world.pass().fate("empty"), "BudgetSpent");
    assert!(notes.contains("do-not-disrupt becomes a budget of 0"), "{notes}");
}

#[test]
fn a_field_that_is_indented_too_little_is_named() {
    let pool = node_pool("a", json!({})).with(json!({"disruption": {}, "status": {}}));
    let (_, notes) = import_objects(&[pool], &[]).unwrap();
    assert!(notes.contains("a: disruption is not carried over") && !notes.contains("status"), "{notes}");
}

#[test]
fn the_node_pool_of_greater_weight_gets_the_pods() {
    for (weight, chosen) in [(1, "a"), (9, "b")] {
        let pools = [node_pool("a", json!({"weight": 5})), node_pool("b", json!({"weight": weight}))];
        let (resources, _) = import_objects(&pools, &LOCATION).unwrap();
        let mut world = World::new(policy());
        for resource in resources {
            let (name, spec) = (name_of(&resource), resource["spec"].clone().with(json!({"mode": null})));
            if resource["kind"] == "AutoscalingPolicy" {
                world.set_policy_named(name, spec);
            } else if !name.ends_with("-spot") {
                world.add_template(template(name).with_spec(spec.with(json!({"provider": null}))));
            }
        }
        world.pend(1, pod("web", "1"));
        assert_eq!(world.pass().ordered(), [(chosen, 1)]);
    }
}
