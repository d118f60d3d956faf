//! Files that change a workload which is already running.

use super::{scaling::autoscaler, *};

/// The pod after a webhook has given it a sidecar of 1 CPU, a toleration and a memory request.
fn injected(name: &str, cpu: &str) -> Value {
    let container = |name: &str, cpu: &str| json!({"name": name, "resources": {"requests": {"cpu": cpu, "memory": "1Gi"}}});
    let containers = [container("main", cpu), container("proxy", "1")];
    object(
        "Pod",
        name,
        json!({"containers": containers, "tolerations": [{"key": "mesh", "operator": "Exists"}]}),
    )
}

/// A Deployment, its ReplicaSet, and its three pods of 2 + 1 CPUs, each with its node.
fn dump_of(name: &str) -> Vec<Value> {
    let owner = dumped(deployment(3, pod(name, "2")));
    let set = object("ReplicaSet", &format!("{name}-abc"), owner["spec"].clone());
    let (set, labels) = (child_of(&owner, set), json!({"app": "web", "pod-template-hash": "abc"}));
    let pods = (0..3).flat_map(|index| running(&set, injected(&format!("{name}-abc-{index}"), "2"), &labels));
    [owner, set.clone()].into_iter().chain(pods).collect()
}

/// The plans for a file on a whole dump, on one without the Deployment, and on one of only pods and nodes.
fn plans_with(file: &[Value]) -> [Value; 3] {
    [0, 1, 2].map(|skipped| plan(&[&dump_of("web")[skipped..], file].concat()))
}

fn stateful_dump(spec: Value) -> (Value, Vec<Value>) {
    let set = workload("StatefulSet", pod("db", "3")).with_spec(json!({"replicas": 3}));
    let owner = dumped(set.clone());
    let pods =
        (0..3).flat_map(|index| running(&owner, pod(&format!("db-{index}"), "3"), &json!({"app": "db"})));
    (set.with_spec(spec), pods.chain([owner.clone()]).collect())
}

fn unplaced(plan: &Value) -> Vec<&str> {
    list(plan, "unplaced").iter().filter_map(|it| it["pod"].as_str()?.strip_prefix("default/")).collect()
}

fn changes_nothing(plan: &Value) -> bool {
    waiting(plan) == 0 && list(plan, "removeNodes").is_empty()
}

#[test]
fn a_dump_and_an_unchanged_file_change_nothing() {
    for plan in plans_with(&[]).iter().chain(&plans_with(&[deployment(3, pod("web", "2"))])) {
        assert!(changes_nothing(plan), "{plan}");
    }
}

#[test]
fn a_raised_request_replaces_the_pods_and_keeps_their_sidecar() {
    for plan in plans_with(&[deployment(3, pod("web", "16"))]) {
        assert_eq!(unplaced(&plan), ["web-0", "web-1", "web-2"]);
        assert_eq!(plan["unplaced"][0]["reasons"]["general"], "needs 17 cpu, a node has 4");
        let notes = plan["notes"].to_string();
        assert!(
            notes.contains("count as rolled out: Deployment default/web") && !notes.contains("no pod runs")
        );
    }
}

#[test]
fn a_lowered_request_or_another_node_selector_replaces_the_pods_too() {
    for plan in plans_with(&[deployment(3, pod("web", "100m"))]) {
        assert_eq!(plan["podsWithRoom"], 3);
    }
    for plan in
        plans_with(&[deployment(3, pod("web", "2").with_spec(json!({"nodeSelector": {"disk": "ssd"}})))])
    {
        assert_eq!(unplaced(&plan).len(), 3);
    }
}

#[test]
fn a_dump_that_was_edited_counts_as_changed() {
    let edited = dumped(deployment(3, pod("web", "16")));
    for skipped in [1, 2] {
        assert_eq!(
            unplaced(&plan(&[&dump_of("web")[skipped..], std::slice::from_ref(&edited)].concat())).len(),
            3
        );
    }
}

#[test]
fn pods_that_a_vertical_autoscaler_has_shrunk_are_no_change() {
    let mut dump = dump_of("web").split_off(2);
    dump.iter_mut().for_each(|object| *object = object.clone().annotated("vpaUpdates", "cpu request"));
    dump.push(dumped(deployment(3, pod("web", "16"))));
    assert!(changes_nothing(&plan(&dump)));
}

#[test]
fn more_replicas_get_the_sidecar_and_fewer_free_their_nodes() {
    for plan in plans_with(&[deployment(5, pod("web", "2"))]) {
        assert_eq!(list(&plan, "addNodes").len(), 2, "each new pod needs 3 CPUs");
    }
    for plan in plans_with(&[deployment(2, pod("web", "2"))]) {
        assert_eq!((waiting(&plan), &plan["removeNodes"][0]["node"]), (0, &json!("web-abc-2")));
    }
}

#[test]
fn a_file_does_not_undo_what_an_autoscaler_has_added() {
    let with_autoscaler = [deployment(1, pod("web", "2")), autoscaler("Deployment", 1, 9)];
    for plan in
        plans_with(&with_autoscaler).iter().chain(&plans_with(&[workload("Deployment", pod("web", "2"))]))
    {
        assert!(changes_nothing(plan), "{plan}");
    }
}

#[test]
fn a_dump_of_a_rollout_that_is_under_way_changes_nothing() {
    let mut dump = dump_of("web");
    dump[0] = dumped(deployment(3, pod("web", "2500m")));
    let set = child_of(&dump[0], object("ReplicaSet", "web-def", dump[0]["spec"].clone()));
    dump.extend(running(
        &set,
        injected("web-def-0", "2500m"),
        &json!({"app": "web", "pod-template-hash": "def"}),
    ));
    dump.push(set);
    assert!(changes_nothing(&plan(&dump)));
}

#[test]
fn a_selector_that_matches_another_deployments_pods_leaves_them_alone() {
    let plan = plan(&[&dump_of("canary")[2..], &[deployment(0, pod("web", "2"))]].concat());
    assert!(changes_nothing(&plan), "{plan}");
}

#[test]
fn a_stateful_set_rolls_as_its_strategy_says_and_shrinks_from_the_top() {
    let plan_with = |spec: Value| {
        let (file, dump) = stateful_dump(spec);
        plan(&[dump, vec![file]].concat())
    };
    let larger =
        |strategy| json!({"template": {"spec": pod("db", "16")["spec"]}, "updateStrategy": strategy});
    assert_eq!(unplaced(&plan_with(larger(json!({})))), ["db-0", "db-1", "db-2"]);
    assert_eq!(unplaced(&plan_with(larger(json!({"rollingUpdate": {"partition": 2}})))), ["db-2"]);
    assert!(changes_nothing(&plan_with(larger(json!({"type": "OnDelete"})))));
    assert_eq!(plan_with(json!({"replicas": 2}))["removeNodes"][0]["node"], "db-2");
}

#[test]
fn a_changed_daemon_set_takes_its_new_size_on_the_nodes_that_exist() {
    let owner = dumped(workload("DaemonSet", pod("agent", "1")));
    let dump =
        [&running(&owner, pod("agent-a", "1"), &json!({"app": "agent"}))[..], &[owner, pod("web", "2")]]
            .concat();
    let plan_with = |cpu| plan(&[&dump[..], &[workload("DaemonSet", pod("agent", cpu))]].concat());
    assert_eq!(plan_with("1")["podsWithRoom"], 1);
    assert_eq!(unplaced(&plan_with("3")), ["web"]);
    assert!(plan_with("16")["notes"].to_string().contains("DaemonSet default/agent do not fit on 1 node"));
}
