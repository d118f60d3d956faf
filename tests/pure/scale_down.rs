//! Which nodes are removed, why the others stay, and when a removal is held or called off.

use tidegate::{
    model::Fault,
    planner::{Access, Verdict},
};

use crate::prelude::*;

const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

fn web(name: &str, cpu: &str) -> Value {
    labelled(replicated(pod(name, cpu)), json!({"app": "web"}))
}

fn verdict(world: &mut World, node: &str) -> Verdict {
    world.pass().plan.permits[node].verdict.clone()
}

#[test]
fn each_drain_rule_decides_as_documented() {
    let web = || web("p", "100m");
    let aged = |pod: Value| {
        pod.with(json!({"metadata": {"creationTimestamp": "2029-12-31T22:00:00Z"}, "status": {"startTime": "2029-12-31T22:00:00Z"}}))
    };
    let system = || web().with(json!({"metadata": {"namespace": "kube-system"}}));
    let volume = |source: Value| web().with_spec(json!({"volumes": [json!({"name": "data"}).with(source)]}));
    let expendable = || pod("p", "100m").with_spec(json!({"priority": -100}));
    let cases = [
        (web(), "Removed"),
        (pod("p", "100m"), "NotReplicated"),
        (pod("p", "100m").annotated(SAFE_TO_EVICT, "true"), "Removed"),
        (pod("p", "100m").annotated("kubernetes.io/config.mirror", "x"), "Removed"),
        (pod("p", "100m").annotated("cluster-autoscaler.kubernetes.io/daemonset-pod", "true"), "Removed"),
        (
            owned_by(web(), "apps/v1", "ReplicaSet", "gone").annotated(SAFE_TO_EVICT, "true"),
            "ControllerNotFound",
        ),
        (owned_by(web(), "apps.kruise.io/v1", "StatefulSet", "custom"), "NotReplicated"),
        (web().annotated(SAFE_TO_EVICT, "false"), "NotSafeToEvictAnnotation"),
        (web().annotated(SAFE_TO_EVICT, "on-completion"), "WaitingForCompletion"),
        (system(), "UnmovableKubeSystemPod"),
        (aged(system()), "Removed"),
        (aged(system()).annotated(SAFE_TO_EVICT, "false"), "NotSafeToEvictAnnotation"),
        (
            aged(volume(json!({"emptyDir": {}}))).with(json!({"metadata": {"namespace": "kube-system"}})),
            "LocalStorageRequested",
        ),
        (volume(json!({"hostPath": {"path": "/"}})), "LocalStorageRequested"),
        (volume(json!({"emptyDir": {"medium": "Memory"}})), "Removed"),
        (
            volume(json!({"emptyDir": {}}))
                .annotated("cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes", "cache, data"),
            "Removed",
        ),
        (volume(json!({"persistentVolumeClaim": {"claimName": "missing"}})), "NoPlaceToMovePods"),
        (web().with_spec(json!({"resourceClaims": [{"name": "gpu"}]})), "NoPlaceToMovePods"),
        (web().with_spec(json!({"hostNetwork": true, "hostUsers": false})), "Removed"),
        (web().annotated(DO_NOT_DISRUPT, "true").annotated(SAFE_TO_EVICT, "true"), "DoNotDisrupt"),
        (aged(web()).annotated(DO_NOT_DISRUPT, "3h"), "DoNotDisrupt"),
        (aged(web()).annotated(DO_NOT_DISRUPT, "1h"), "Removed"),
        (expendable(), "Removed"),
        (expendable().annotated(SAFE_TO_EVICT, "false"), "NotSafeToEvictAnnotation"),
        (web().with_spec(json!({"nodeSelector": {"kubernetes.io/hostname": "n"}})), "NoPlaceToMovePods"),
    ];
    for (pod, expected) in cases {
        let mut world = World::surplus(&["n"]);
        world.bind("n", pod.clone());
        assert_eq!(world.pass().fate("n"), expected, "{pod}");
    }
}

#[test]
fn block_on_switches_each_rule_off() {
    let cases = [
        ("localStorage", web("p", "1").with_spec(json!({"volumes": [{"name": "data", "emptyDir": {}}]}))),
        ("systemPods", web("p", "1").with(json!({"metadata": {"namespace": "kube-system"}}))),
        ("customControllers", owned_by(web("p", "1"), "example.com/v1", "Thing", "custom")),
    ];
    for (rule, pod) in cases {
        let mut world = World::surplus(&["n"]);
        world.bind("n", pod);
        assert_ne!(world.pass().fate("n"), "Removed");
        world.set_policy(json!({"drain": {"blockOn": {rule: false}}}));
        assert_eq!(world.pass().fate("n"), "Removed", "{rule}");
    }
}

#[test]
fn a_disruption_budget_applies_to_pods_that_are_safe_to_evict_and_to_daemons() {
    for annotation in [SAFE_TO_EVICT, "cluster-autoscaler.kubernetes.io/daemonset-pod"] {
        let mut world = World::surplus(&["n"]);
        world.bind("n", web("p", "1").annotated(annotation, "true"));
        world.add_budget("web", "web", 0);
        assert_eq!(world.pass().fate("n"), "NotEnoughPdb");
    }
}

#[test]
fn a_disruption_budget_is_shared_among_nodes_and_with_drains_under_way() {
    let mut world = World::surplus(&["a", "b"]);
    for (name, node) in [("p1", "a"), ("p2", "a"), ("p3", "b")] {
        world.bind(node, web(name, "100m"));
    }
    world.add_budget("web", "web", 1);
    assert_eq!(world.pass().removed().len(), 1);
    assert_eq!(world.pass().removed().len(), 0);
}

#[test]
fn the_threshold_is_inclusive_and_gpu_nodes_go_by_gpus_alone() {
    let mut world = World::surplus(&["half", "over", "memory"]);
    world.join("g", node("gpu").with(json!({"status": {"allocatable": {"nvidia.com/gpu": 1}}})));
    world.set_node(node("roomy"));
    world.bind("half", web("a", "2"));
    world.bind("over", web("b", "2001m"));
    world.bind("memory", replicated(pod_with("c", json!({"requests": {"memory": "9Gi"}}))));
    world.bind("gpu", web("d", "4"));
    assert_eq!(world.pass().removed(), ["gpu", "half"]);
}

#[test]
fn daemons_can_be_left_out_of_both_sides_of_utilization() {
    for (cpu, expected) in [("1", "Removed"), ("1100m", "NotUnderutilized")] {
        let mut world = World::surplus(&["n"]);
        world
            .bind("n", pod("agent", "2").annotated("cluster-autoscaler.kubernetes.io/daemonset-pod", "true"));
        world.bind("n", web("p", cpu));
        assert_eq!(world.pass().fate("n"), "NotUnderutilized");
        world.set_policy(json!({"scaleDown": {"ignoreDaemonSetUtilization": true}}));
        assert_eq!(world.pass().fate("n"), expected);
    }
}

#[test]
fn room_is_counted_once_over_all_nodes_and_passes() {
    let mut world = World::surplus(&["a", "b", "c"]);
    world.bind("outside", pod("anchor", "2"));
    ["a", "b", "c"].into_iter().for_each(|node| world.bind(node, web(node, "2")));
    assert_eq!(world.pass().removed().len(), 2, "one moves outside, and one to the node that stays");
    assert_eq!(world.pass().removed().len(), 0);
}

#[test]
fn a_node_must_be_unneeded_for_the_whole_wait_which_its_template_may_set() {
    let mut world = World::new(policy());
    world.add_template(template("g").with_spec(json!({"scaleDown": {"unneededFor": "2m"}})));
    world.join("g", node("n"));
    let first = world.pass();
    assert!(first.fate("n") == "NotUnneededLongEnough" && first.plan.soft_taints[0].unneeded);
    world.advance(119);
    world.bind("n", pod("visitor", "1"));
    world.pass();
    world.cluster.remove_pod("visitor");
    world.pass();
    world.advance(119);
    assert_eq!(world.pass().fate("n"), "NotUnneededLongEnough");
    world.advance(1);
    assert_eq!(world.pass().fate("n"), "Removed");
}

#[test]
fn the_strictest_budget_wins_and_none_means_ten_percent_rounded_up() {
    let names: Vec<_> = (0..11).map(|index| format!("n{index}")).collect();
    let cases = [
        (json!([]), 2),
        (json!([{"nodes": "50%"}, {"nodes": 4}]), 4),
        (json!([{"nodes": "50%"}, {"nodes": 0, "reasons": ["Underutilized"]}]), 6),
        (json!([{"nodes": 0, "reasons": ["Empty"]}]), 0),
    ];
    for (budgets, expected) in cases {
        let mut world = World::surplus(&names.iter().map(String::as_str).collect::<Vec<_>>());
        world.set_policy(json!({"budgets": budgets}));
        assert_eq!((world.pass().removed().len(), world.pass().removed().len()), (expected, 0), "{budgets}");
    }
}

#[test]
fn a_budget_is_in_force_only_inside_its_window_and_a_pass_is_due_when_that_changes() {
    let names: Vec<_> = (0..11).map(|index| format!("n{index}")).collect();
    let mut world = World::surplus(&names.iter().map(String::as_str).collect::<Vec<_>>());
    let between = |hour: u32, nodes: u32| json!({"nodes": nodes, "window": {"cron": format!("0 {hour} * * *"), "duration": "1h"}});
    world.set_policy(json!({"budgets": [between(1, 0), between(2, 5)]}));
    for expected in [2, 0, 5, 2] {
        world.advance(3599);
        let (decisions, _) = world.decide();
        assert_eq!(decisions.removed().len(), expected, "{}", world.now);
        world.advance(1);
        let is_last = world.now.format("%H").to_string() == "04";
        assert_eq!(decisions.plan.next_pass == Some(world.now), !is_last, "{}", world.now);
    }
}

#[test]
fn opt_outs_protection_and_stale_data_keep_a_node() {
    let mut world = World::surplus(&["disabled", "karpenter", "protected", "plain"]);
    world.change_node(
        "disabled",
        json!({}).annotated("cluster-autoscaler.kubernetes.io/scale-down-disabled", "true"),
    );
    world.change_node("karpenter", json!({}).annotated(DO_NOT_DISRUPT, "true"));
    world.group("g").group.instances[2].protected = true;
    world.group("g").access = Access::Stale;
    assert_eq!(world.pass().fate("plain"), "StaleData");
    world.group("g").access = Access::Fresh;
    assert_eq!(world.pass().removed(), ["plain"]);
}

#[test]
fn the_minimum_counts_ready_nodes_and_not_broken_ones() {
    let mut world =
        World::new(eager_policy().with_spec(json!({"scaleDown": {"unneededFor": "0s", "unreadyFor": "0s"}})));
    world.add_template(template("g").with_spec(json!({"minSize": 1})));
    world.join("g", node("ready"));
    world.join(
        "g",
        node("silent").with(json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}})),
    );
    let decisions = world.pass();
    assert_eq!((decisions.fate("ready"), decisions.fate("silent")), ("NodeGroupMinSizeReached", "Removed"));
}

#[test]
fn a_removal_waits_five_seconds_for_pods_that_are_already_assigned() {
    let mut world = World::surplus(&["n"]);
    world.pass();
    assert_eq!(verdict(&mut world, "n"), Verdict::Hold("bindings in flight"));
    world.advance(5);
    assert_eq!(verdict(&mut world, "n"), Verdict::Proceed);
    world.group("g").access = Access::Stale;
    assert_eq!(verdict(&mut world, "n"), Verdict::Hold("a fresh read of its group"));
    world.advance(3600);
    assert!(matches!(verdict(&mut world, "n"), Verdict::CallOff(_)), "no taint is held for ever");
}

#[test]
fn a_removal_that_has_evicted_nothing_is_called_off_without_a_scale_up_when_its_room_goes() {
    let mut world = World::surplus(&["n"]);
    world.bind("n", web("p", "1"));
    world.pass();
    world.bind("outside", pod("newcomer", "4"));
    let decisions = world.pass();
    assert_eq!(decisions.ordered(), []);
    assert_eq!(
        decisions.plan.permits["n"].verdict,
        Verdict::CallOff("pod default/p fits on no other node".into())
    );
}

#[test]
fn a_drain_whose_room_goes_waits_for_a_new_node() {
    let mut world = World::surplus(&["n"]);
    world.bind("n", web("p", "1"));
    world.pass();
    patch_removal_record(&mut world, "n", json!({"phase": "Draining"}));
    world.bind("outside", pod("newcomer", "4"));
    assert_eq!(world.pass().ordered(), [("g", 1)]);
    assert_eq!(verdict(&mut world, "n"), Verdict::Hold("a new node to take its pods"));
}

#[test]
fn a_node_that_someone_else_is_removing_is_left_alone() {
    let mut world = World::surplus(&["theirs", "unreadable"]);
    world.change_node("theirs", json!({"spec": {"taints": [taint("ToBeDeletedByClusterAutoscaler")]}}));
    world.change_node("unreadable", json!({}).annotated("tidegate.dev/retirement", "{"));
    let decisions = world.pass();
    assert_eq!(["theirs", "unreadable"].map(|node| decisions.fate(node)), ["RemovedByOthers"; 2]);
    assert!(decisions.plan.permits.is_empty());
}

fn patch_removal_record(world: &mut World, node: &str, change: Value) {
    let record = json!(world.cluster.node(node).unwrap().removal_record).with(change);
    world.change_node(node, json!({}).annotated("tidegate.dev/retirement", &record.to_string()));
}

#[test]
fn a_machine_that_has_two_nodes_is_not_ended_for_either() {
    let mut world = World::surplus(&["n"]);
    world.pass();
    world.advance(10);
    world.set_node(
        node("renamed")
            .with(json!({"metadata": {"creationTimestamp": world.now}, "spec": {"providerID": "n"}})),
    );
    assert!(matches!(verdict(&mut world, "n"), Verdict::CallOff(_)));
    assert_eq!(world.pass().fate("renamed"), "DuplicateProviderID");
}

#[test]
fn a_record_that_names_another_nodes_machine_is_called_off() {
    let mut world = World::surplus(&["forger", "busy"]);
    world.bind("busy", pod("work", "4"));
    world.pass();
    patch_removal_record(&mut world, "forger", json!({"phase": "Terminating", "instance": "busy"}));
    assert!(matches!(verdict(&mut world, "forger"), Verdict::CallOff(_)));
}

/// The removal of `n` is called off, because this pod is bound to it during the drain.
fn after_a_late_binding(pod: Value) -> World {
    let mut world = World::surplus(&["n"]);
    world.bind("n", web("first", "1"));
    world.pass();
    patch_removal_record(&mut world, "n", json!({"phase": "Draining"}));
    world.advance(2);
    world.cluster.remove_pod("first");
    world.bind("n", pod);
    assert!(matches!(verdict(&mut world, "n"), Verdict::CallOff(_)));
    world.change_node("n", json!({"metadata": {"annotations": null}}));
    world
}

#[test]
fn a_pod_that_comes_back_to_the_draining_node_is_not_evicted_again() {
    let tolerant = web("again", "1").with_spec(json!({"tolerations": [{"operator": "Exists"}]}));
    let mut world = after_a_late_binding(tolerant);
    assert_eq!([world.pass().fate("n"), world.pass().fate("n")], ["ToleratesRemoval"; 2]);
}

#[test]
fn a_pod_that_a_scheduler_bound_without_seeing_the_taint_does_not_keep_its_node() {
    let mut world = after_a_late_binding(web("again", "1"));
    assert_eq!(world.pass().removed(), ["n"]);
}

#[test]
fn no_drain_begins_while_the_provider_would_take_the_lower_size_for_a_cancel() {
    let mut world = World::surplus(&["n"]);
    world.group("g").group.size = 2;
    assert_eq!(world.pass().fate("n"), "GroupCannotShrink");
}

#[test]
fn a_read_that_partly_fails_holds_a_removal_and_does_not_undo_it() {
    let mut world = World::surplus(&["n"]);
    world.pass();
    world.group("g").group.fault = Some(Fault::Unreadable("timeout".into()));
    assert_eq!(verdict(&mut world, "n"), Verdict::Hold("a fresh read of its group"));
}
