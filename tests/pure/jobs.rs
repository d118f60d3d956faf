//! A Job's pod runs to completion, and its node is removed afterwards.

use tidegate::planner::Verdict;

use crate::prelude::*;

const WAITS: &str = "WaitingForCompletion";

/// Adds the Job `batch` with these rules as its podFailurePolicy.
fn add_job(world: &mut World, rules: Value) {
    let spec = json!({"podFailurePolicy": {"rules": rules}});
    world.add(job(pod("batch", "1")).with_spec(spec).with(json!({"metadata": {"uid": "batch"}})));
}

fn job_pod(name: &str) -> Value {
    owned_by(pod(name, "1"), "batch/v1", "Job", "batch")
}

fn with_job(nodes: &[&str]) -> World {
    let mut world = World::surplus(nodes);
    add_job(&mut world, json!([]));
    world
}

#[test]
fn a_jobs_pod_keeps_its_node_unless_the_user_says_otherwise() {
    let cases = [
        (job_pod("p"), json!({}), WAITS),
        (job_pod("p").with_spec(json!({"priority": -100})), json!({}), WAITS),
        (job_pod("p").annotated(SAFE_TO_EVICT, "true"), json!({}), "Removed"),
        (job_pod("p"), json!({"drain": {"blockOn": {"jobs": false}}}), "Removed"),
    ];
    for (pod, policy, expected) in cases {
        let mut world = with_job(&["n"]);
        world.set_policy(policy);
        world.bind("n", pod.clone());
        assert_eq!(world.pass().fate("n"), expected, "{pod}");
    }
}

#[test]
fn a_jobs_pod_is_evicted_only_if_its_failure_policy_surely_ignores_that() {
    let on = |action: &str, kind: &str| json!({"action": action, "onPodConditions": [{"type": kind}]});
    let exits = |operator: &str, code: u32| json!({"action": "FailJob", "onExitCodes": {"operator": operator, "values": [code]}});
    let ignore = || on("Ignore", "DisruptionTarget");
    let cases = [
        (json!([ignore()]), "Removed"),
        (json!([exits("In", 42), on("FailJob", "ConfigIssue"), ignore()]), "Removed"),
        (json!([ignore(), exits("NotIn", 42)]), "Removed"),
        (json!([exits("NotIn", 42), ignore()]), WAITS),
        (json!([exits("In", 137), ignore()]), WAITS),
        (json!([on("Count", "DisruptionTarget"), ignore()]), WAITS),
        (json!([on("Ignore", "ConfigIssue")]), WAITS),
        (
            json!([{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "False"}]}]),
            WAITS,
        ),
    ];
    for (rules, expected) in cases {
        let mut world = World::surplus(&["n"]);
        add_job(&mut world, rules.clone());
        world.bind("n", job_pod("p"));
        assert_eq!(world.pass().fate("n"), expected, "{rules}");
    }
}

#[test]
fn a_gangs_pod_is_not_evicted_alone() {
    let gang = |pod: Value| pod.with_spec(json!({"schedulingGroup": {"podGroupName": "train"}}));
    let web = || replicated(pod("p", "1"));
    let cases = [
        (gang(job_pod("p")), WAITS),
        (gang(web()), "InSchedulingGroup"),
        (labelled(web(), json!({"scheduling.x-k8s.io/pod-group": "train"})), "InSchedulingGroup"),
        (gang(web()).annotated(SAFE_TO_EVICT, "true"), "Removed"),
    ];
    for (pod, expected) in cases {
        let mut world = World::surplus(&["n"]);
        add_job(&mut world, json!([{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]));
        world.bind("n", pod.clone());
        assert_eq!(world.pass().fate("n"), expected, "{pod}");
    }
}

#[test]
fn the_node_goes_as_soon_as_a_long_job_ends_and_takes_pods_until_then() {
    let mut world = with_job(&["n"]);
    world.set_policy(json!({"scaleDown": {"unneededFor": "10m"}}));
    world.bind("n", job_pod("long"));
    world.pass();
    world.advance(7200);
    assert_eq!(world.pass().fate("n"), WAITS);
    world.cluster.remove_pod("long");
    assert_eq!(world.pass().removed(), ["n"]);
}

#[test]
fn a_node_that_waits_for_a_long_job_takes_the_pods_of_one_that_can_go() {
    let mut world = with_job(&["a", "b"]);
    world.cluster.remove_node("outside");
    world.bind("a", job_pod("long"));
    world.bind("b", replicated(pod("web", "1500m")));
    assert_eq!(world.pass().removed(), ["b"]);
}

/// Starts a pod on the node each minute and deletes the previous one. Returns whether a removal began within `minutes`.
fn run_stream(world: &mut World, node: &str, minutes: u32, pod: impl Fn(&str) -> Value) -> bool {
    world.set_policy(json!({"scaleDown": {"unneededFor": "10m"}}));
    let began = (1..=minutes).any(|minute| {
        world.bind(node, pod(&format!("run-{minute}")));
        world.cluster.remove_pod(&format!("run-{}", minute - 1));
        world.advance(60);
        !world.pass().removed().is_empty()
    });
    world.pass();
    world.advance(6);
    began
}

fn stream_until_tainted(pod: impl Fn(&str) -> Value) -> World {
    let mut world = with_job(&["n"]);
    assert!(run_stream(&mut world, "n", 12, pod), "the stream holds the node");
    world
}

#[test]
fn a_stream_of_short_jobs_is_kept_off_a_surplus_node_and_the_last_one_finishes() {
    let on_completion = |name: &str| replicated(pod(name, "1")).annotated(SAFE_TO_EVICT, "on-completion");
    for mut world in [stream_until_tainted(job_pod), stream_until_tainted(on_completion)] {
        let verdict = format!("{:?}", world.pass().verdict("n"));
        assert!(verdict.contains("pod default/run-11 to finish"), "{verdict}");
        world.cluster.remove_pod("run-11");
        assert_eq!(*world.pass().verdict("n"), Verdict::Proceed);
    }
}

#[test]
fn a_job_that_outlasts_the_drain_timeout_calls_off_the_removal() {
    let mut world = stream_until_tainted(job_pod);
    world.pass();
    world.advance(3600);
    assert!(matches!(world.pass().verdict("n"), Verdict::CallOff(_)));
    world.undo_removal("n");
    world.pass();
    world.advance(3600);
    assert_eq!(world.pass().fate("n"), WAITS);
}

#[test]
fn a_zero_budget_calls_off_a_removal_that_still_waits_for_a_job() {
    let mut world = stream_until_tainted(job_pod);
    world.set_policy(json!({"budgets": [{"nodes": 0}]}));
    assert!(matches!(world.pass().verdict("n"), Verdict::CallOff(_)));
}

#[test]
fn the_only_node_that_can_run_a_stream_of_jobs_is_not_removed_between_two() {
    let mut world = with_job(&["n"]);
    world.cluster.remove_node("outside");
    world.set_policy(json!({"scaleDown": {"unneededFor": "10m"}}));
    for minute in 0..30 {
        world.bind("n", job_pod("run"));
        assert_eq!(world.pass().removed(), [""; 0], "minute {minute}");
        world.advance(55);
        world.cluster.remove_pod("run");
        assert_eq!(world.pass().removed(), [""; 0], "minute {minute}");
        world.advance(5);
    }
}

#[test]
fn a_job_does_not_keep_a_dead_node() {
    let mut world = with_job(&["n"]);
    world.set_policy(json!({"scaleDown": {"unreadyFor": "0s"}}));
    world.bind("n", job_pod("p"));
    world.change_node("n", json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}));
    assert_eq!(world.pass().removed(), ["n"]);
}

#[test]
fn a_stream_of_jobs_is_stopped_by_a_taint_whatever_keeps_its_pods_from_eviction() {
    let scratch = json!({"volumes": [{"name": "tmp", "emptyDir": {}}]});
    stream_until_tainted(|name| job_pod(name).annotated(SAFE_TO_EVICT, "false"));
    stream_until_tainted(|name| job_pod(name).with_spec(scratch.clone()));
    let mut world =
        stream_until_tainted(|name| job_pod(name).annotated("karpenter.sh/do-not-disrupt", "true"));
    assert!(matches!(world.pass().verdict("n"), Verdict::ReportedHold(_)));
}

#[test]
fn a_long_job_on_another_node_does_not_keep_a_streams_node() {
    let mut world = with_job(&["long", "n"]);
    world.cluster.remove_node("outside");
    world.bind("long", job_pod("days"));
    assert!(run_stream(&mut world, "n", 75, job_pod), "the stream holds the node");
}

#[test]
fn no_node_of_an_atomic_group_is_drained_while_another_waits_for_a_job() {
    let mut world = with_job(&[]);
    world.add_template(template("slice").with_spec(json!({"atomic": true, "maxSize": 2})));
    ["a", "b"].into_iter().for_each(|name| world.join("slice", node(name)));
    world.bind("b", replicated(pod("web", "1")));
    assert!(run_stream(&mut world, "a", 12, job_pod));
    assert!(matches!(world.pass().verdict("b"), Verdict::ReportedHold(_)));
}

#[test]
fn a_job_that_names_its_node_keeps_it_for_the_next_attempt() {
    let mut world = World::surplus(&["n"]);
    world.set_policy(json!({"scaleDown": {"unneededFor": "10m"}}));
    world.add(
        job(pod("batch", "1").with_spec(json!({"nodeName": "n"})))
            .with(json!({"metadata": {"uid": "batch"}})),
    );
    world.bind("n", job_pod("first-try"));
    world.pass();
    world.advance(3600);
    world.pass();
    world.cluster.remove_pod("first-try");
    assert_eq!(world.pass().fate("n"), "NotUnneededLongEnough");
}

#[test]
fn no_node_is_bought_for_a_retired_node_until_its_job_has_finished() {
    let mut world = with_job(&["n"]);
    world.bind("outside", pod("filler", "4"));
    world.bind("n", job_pod("p"));
    world.bind("n", replicated(pod("web", "1")));
    world.change_node("n", json!({}).annotated("tidegate.dev/retire", "a bad disk"));
    assert_eq!(world.pass().removed(), ["n"]);
    assert_eq!(world.pass().ordered(), []);
    world.advance(6);
    assert!(matches!(world.pass().verdict("n"), Verdict::ReportedHold(_)));
    world.cluster.remove_pod("p");
    let decisions = world.pass();
    assert_eq!(decisions.ordered(), [("g", 1)]);
    assert_eq!(*decisions.verdict("n"), Verdict::Hold("a new node to take its pods"));
}
