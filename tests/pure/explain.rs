//! What `explain` says of resources that do not act, of a node with several reasons, of workloads and of all nodes.

use crate::{
    prelude::*,
    preview::{manifest, plan_of, tidegate},
};

fn explain(subject: &[&str], objects: &[Value]) -> String {
    tidegate(&[&["explain", "-f", "-"], subject].concat(), manifest(objects).as_bytes()).unwrap()
}

fn member(group: &str, name: &str) -> Value {
    labelled(node(name), json!({"pool": group}))
        .with_spec(json!({"providerID": format!("simulated://{group}/{name}")}))
}

fn on(node: &str, pod: Value) -> Value {
    replicated(pod).with_spec(json!({"nodeName": node}))
}

fn reasons(text: &str) -> Vec<&str> {
    text.lines().filter_map(|line| Some(line.split_once(" (")?.1.split_once("):")?.0)).collect()
}

#[test]
fn it_promises_nothing_of_a_resource_that_does_not_act() {
    let dry = json!({"mode": "DryRun"});
    let stalled = json!({"type": "Stalled", "status": "True", "reason": "ClusterAutoscalerActive", "message": "",
        "lastTransitionTime": "2030-01-01T00:00:00Z", "observedGeneration": 1});
    let cases = [
        (policy().with_spec(dry.clone()), template("g"), "policy default is in DryRun"),
        (policy(), template("g").with_spec(dry), "template g is in DryRun"),
        (policy().annotated("tidegate.dev/paused", "all"), template("g"), "policy default is paused"),
        (
            policy().with(json!({"status": {"conditions": [stalled]}})),
            template("g"),
            "policy default gives way to Cluster Autoscaler",
        ),
    ];
    for (policy, template, why) in cases {
        let pod = explain(&["pod/web"], &[policy.clone(), template.clone(), pod("web", "1")]);
        assert!(
            pod.contains(&format!("gets no new node while {why}. Otherwise it would get one of group g")),
            "{pod}"
        );
        let objects = [policy, template, member("g", "idle")];
        let node = explain(&["node/idle"], &objects);
        assert!(node.contains(&format!("stays while {why}. Otherwise it can be removed")), "{node}");
        assert!(plan_of(manifest(&objects)).unwrap()["notes"].to_string().contains(why));
    }
    let paused = policy().annotated("tidegate.dev/paused", "removals");
    assert_eq!(reasons(&explain(&["node/idle"], &[paused, template("g"), member("g", "idle")])), ["Paused"]);
}

#[test]
fn a_pod_gets_the_active_group_although_a_dry_run_is_cheaper() {
    let dry = template("dry").with_spec(json!({"mode": "DryRun", "hourlyPrice": 0.1}));
    let text =
        explain(&["pod/web"], &[dry, template("real").with_spec(json!({"hourlyPrice": 1})), pod("web", "1")]);
    assert!(text.contains("gets a new node of group real"), "{text}");
}

#[test]
fn a_dry_run_counts_the_pods_that_really_get_no_node_apart_from_those_that_would_not() {
    let mut world = World::new(policy().with_spec(json!({"mode": "DryRun"})));
    world.add_template(template("g")).pend(2, pod("web", "1"));
    world.pend(1, pod("huge", "64"));
    let report = &world.pass().plan.policies["default"];
    assert_eq!((report.unplaced_pods, report.would_leave_unplaced), (3, Some(1)));
}

#[test]
fn a_node_that_cannot_return_to_spot_names_the_cause_and_not_its_utilization() {
    let pool = |name: &str, priority: i32| {
        template(name).with_spec(json!({"priority": priority, "expectedNode": {"labels": {"pool": name}}}))
    };
    let cases = [
        (
            pod("web", "3").with_spec(json!({"nodeSelector": {"pool": "od"}})),
            json!({}),
            "NoRoomInPreferredGroups",
            "pool",
        ),
        (pod("web", "3"), json!({"maxSize": 0}), "NoRoomInPreferredGroups", "max size"),
        (
            pod("web", "3").annotated(SAFE_TO_EVICT, "false"),
            json!({}),
            "NotSafeToEvictAnnotation",
            "default/web",
        ),
    ];
    for (pod, spot, reason, words) in cases {
        let objects = [
            policy().with_spec(json!({"scaleDown": {"returnToPreferred": true}})),
            pool("od", 0),
            pool("spot", 10).with_spec(spot),
            member("od", "od-1"),
            on("od-1", pod),
        ];
        let text = explain(&["node", "od-1"], &objects);
        assert!(reasons(&text)[0] == reason && text.lines().next().unwrap().contains(words), "{text}");
        assert_eq!(plan_of(manifest(&objects)).unwrap()["keepNodes"][0]["reason"], reason);
    }
}

fn blocked() -> Vec<Value> {
    let scratch = json!({"volumes": [{"name": "scratch", "emptyDir": {}}]});
    vec![
        template("g").with_spec(json!({"minSize": 1, "hourlyPrice": 0.4})),
        member("g", "a").annotated("cluster-autoscaler.kubernetes.io/scale-down-disabled", "true"),
        on("a", pod("cache", "1").with_spec(scratch).annotated("karpenter.sh/do-not-disrupt", "true")),
        on("a", labelled(pod("db", "1"), json!({"app": "db"}))),
        disruption_budget("db", 0),
        pod("debug", "1").with_spec(json!({"nodeName": "a"})),
    ]
}

#[test]
fn a_node_has_every_reason_and_a_pod_every_blocker() {
    let expected = [
        "ScaleDownDisabledAnnotation",
        "NotUnderutilized",
        "NodeGroupMinSizeReached",
        "DoNotDisrupt",
        "LocalStorageRequested",
        "NotEnoughPdb",
        "NotReplicated",
        "NoPlaceToMovePods",
    ];
    assert_eq!(reasons(&explain(&["node/a"], &blocked())), expected);
    assert_eq!(plan_of(manifest(&blocked())).unwrap()["keepNodes"][0]["also"].as_array().unwrap().len(), 7);
}

#[test]
fn the_table_of_nodes_has_each_ones_use_price_and_reasons() {
    let text = explain(
        &["nodes"],
        &[blocked(), vec![node("stranger").with_spec(json!({"unschedulable": true}))]].concat(),
    );
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for expected in [
        "a g 75% 0% - 3 0.40 0.10 ScaleDownDisabledAnnotation, NotUnderutilized,",
        "stranger - 0% 0% - 0 - - NotManaged",
        "Hourly cost: 0.40, of which 0.10 is not requested.",
    ] {
        assert!(words.contains(expected), "{text}");
    }
}

#[test]
fn a_workload_is_explained_by_its_pods_under_each_of_kubectls_names() {
    let objects = [template("g").with_spec(json!({"maxSize": 2})), deployment(3, pod("web", "3"))];
    for subject in
        [&["deploy/web"][..], &["deployment", "web"], &["deployment.apps/web"], &["deploy/default/web"]]
    {
        let text = explain(subject, &objects);
        for expected in [
            "Deployment default/web has 0 pods on a node, and 3 without.",
            "Each of web-0, web-1 has no room, and gets a new node of group g.",
            "Pod web-2 has no room, and gets no new node:",
        ] {
            assert!(text.contains(expected), "{text}");
        }
    }
    let missing = tidegate(&["explain", "sts/web", "-f", "-"], manifest(&objects).as_bytes());
    assert!(missing.unwrap_err().contains("there is no statefulset web in any namespace"));
}

#[test]
fn a_reason_is_named_for_what_it_is() {
    let quiet = |name: &str| [member("g", name), on(name, pod(name, "500m"))];
    let nodes = [vec![template("g")], ["a", "b", "c"].into_iter().flat_map(quiet).collect()].concat();
    let with = |policy: Value, node: &str| explain(&["node", node], &[&nodes[..], &[policy]].concat());
    assert_eq!(reasons(&with(policy(), "c")), ["TakesOtherNodesPods"]);
    assert_eq!(reasons(&with(policy().annotated("tidegate.dev/paused", "all"), "c")).last(), Some(&"Paused"));
    let frozen = with(policy().with_spec(json!({"budgets": [{"nodes": 0}]})), "a");
    assert!(
        reasons(&frozen) == ["BudgetSpent"] && frozen.contains("allows no node to leave now"),
        "{frozen}"
    );
}

#[test]
fn a_retired_node_is_told_that_a_statefulset_would_not_replace_its_pod() {
    let set = workload("StatefulSet", pod("db", "1")).with(json!({"metadata": {"uid": "db"}}));
    let db = |name, node| owned_by(on(node, pod(name, "1")), "apps/v1", "StatefulSet", "db");
    let retired = member("g", "n").annotated("tidegate.dev/retire", "test");
    let held = db("db-1", "n").annotated(SAFE_TO_EVICT, "false");
    let objects = [policy(), template("g"), retired, member("g", "other"), set, db("db-0", "other"), held];
    let text = explain(&["node/n"], &objects);
    assert!(text.contains("while pod db-0 is not ready"), "{text}");
}
