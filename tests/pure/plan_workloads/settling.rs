//! Where a cluster settles after a change to its workloads, and whether the checks for CI see that.

use super::*;

fn web(replicas: u32, cpu: &str) -> Value {
    deployment(replicas, pod("web", cpu))
}

/// The dumped Deployment, and each of its pods with a node to itself.
fn dump(deployment: Value) -> Vec<Value> {
    let owner = dumped(deployment);
    let set = child_of(&owner, object("ReplicaSet", "web-abc", owner["spec"].clone()));
    let template = owner["spec"]["template"].clone();
    let pods = (0..owner["spec"]["replicas"].as_u64().unwrap()).flat_map(|index| {
        let pod =
            template.clone().with(json!({"kind": "Pod", "metadata": {"name": format!("web-abc-{index}")}}));
        running(&set, pod, &json!({"app": "web", "pod-template-hash": "abc"}))
    });
    pods.chain([owner.clone(), set.clone()]).collect()
}

fn nodes(objects: &[Vec<Value>]) -> u64 {
    plan(&objects.concat())["settled"]["nodes"].as_u64().unwrap()
}

fn check(objects: &[Vec<Value>]) -> Result<Value, String> {
    try_plan(&objects.concat(), &["--fail-on-unplaced"])
}

fn stopping(pod: Value) -> Value {
    pod.with(json!({"metadata": {"deletionTimestamp": "2020-01-01T00:00:00Z"}}))
}

#[test]
fn a_disruption_budget_is_counted_for_the_pods_that_the_change_leaves() {
    assert_eq!(nodes(&[dump(web(6, "500m")), vec![web(8, "500m"), disruption_budget("web", 1)]]), 1);

    let at_least_four = object(
        "PodDisruptionBudget",
        "web",
        json!({"minAvailable": 4, "selector": {"matchLabels": {"app": "web"}}}),
    );
    let status = json!({"status": {"expectedPods": 6, "currentHealthy": 6, "desiredHealthy": 4, "disruptionsAllowed": 2}});
    assert_eq!(nodes(&[dump(web(6, "500m")), vec![dumped(at_least_four).with(status), web(3, "500m")]]), 3);
}

#[test]
fn a_stopping_pod_gives_up_its_room_and_a_stateful_one_comes_back() {
    let set = dumped(workload("StatefulSet", pod("db", "3")).with_spec(json!({"replicas": 2})));
    let replica = |pod: Value| running(&set, pod, &json!({"app": "db"})).to_vec();
    let full = template("general").with_spec(json!({"maxSize": 2}));
    let objects = [vec![set.clone(), full], replica(pod("db-0", "3")), replica(stopping(pod("db-1", "3")))];
    assert_eq!(check(&objects).unwrap()["settled"]["nodes"], 2);
}

#[test]
fn a_first_request_comes_on_top_of_a_sidecar_and_under_a_vertical_autoscaler_counts_for_nothing() {
    let with_pods = |deployment: Value, change: fn(Value) -> Value| {
        dump(deployment).into_iter().map(|it| if it["kind"] == "Pod" { change(it) } else { it }).collect()
    };
    let with_sidecar = |mut pod: Value| {
        let sidecar = json!({"name": "proxy", "resources": {"requests": {"cpu": 1}}});
        pod["spec"]["containers"].as_array_mut().unwrap().push(sidecar);
        pod
    };
    let unsized_pods = deployment(2, pod_with("web", json!({})));
    assert!(check(&[with_pods(unsized_pods, with_sidecar), vec![web(2, "3500m")]]).is_err());

    let resized =
        |it: Value| it.with_spec(pod("any", "3")["spec"].clone()).annotated("vpaUpdates", "cpu request");
    assert!(check(&[with_pods(web(2, "100m"), resized), vec![web(2, "2")]]).is_ok());
}

#[test]
fn a_new_daemon_set_takes_room_on_the_nodes_that_exist() {
    let agent = |cpu| vec![workload("DaemonSet", pod("agent", cpu))];
    assert_eq!([nodes(&[dump(web(4, "500m"))]), nodes(&[dump(web(4, "500m")), agent("3")])], [1, 4]);
    assert!(check(&[dump(web(4, "500m")), agent("16")]).unwrap_err().contains("no room for 4 pods"));
}

#[test]
fn an_annotation_against_eviction_rolls_out_like_any_other_change() {
    let held = || {
        let annotations = json!({"karpenter.sh/do-not-disrupt": "true"});
        web(4, "500m").with_spec(json!({"template": {"metadata": {"annotations": annotations}}}))
    };
    assert_eq!([nodes(&[dump(held())]), nodes(&[dump(held()), vec![web(4, "500m")]])], [4, 1]);
}

#[test]
fn a_manifest_counts_also_if_it_comes_before_the_dump() {
    assert!(check(&[vec![web(2, "16")], dump(web(2, "1"))]).is_err());
}

#[test]
fn a_new_disk_keeps_its_pod_in_its_zone() {
    let data = claim("data", "gp3").with(json!({"kind": null}));
    let database = workload("StatefulSet", pod("db", "1")).with_spec(json!({"volumeClaimTemplates": [data]}));
    let objects = vec![
        policy().with_spec(json!({"scaleDown": {"replaceWithCheaper": true}})),
        in_zone(template("general"), "a").with_spec(json!({"hourlyPrice": 1})),
        in_zone(template("cheap"), "b").with_spec(json!({"hourlyPrice": 0.1})),
        labelled(node("n"), json!({ZONE: "a"})).with_spec(json!({"providerID": "simulated://general/n"})),
        storage_class("gp3"),
        database,
    ];
    assert_eq!(plan(&objects)["settled"]["hourlyCost"], 1.0);
}

#[test]
fn a_note_names_what_the_forecast_leaves_out() {
    let cases = [
        (
            vec![pod("job", "64").with_spec(json!({"schedulingGates": [{"name": "quota"}]}))],
            "scheduling gate: default/job",
        ),
        (
            vec![pod("filler", "64").with_spec(json!({"priority": -100}))],
            "expendableBelowPriority: default/filler",
        ),
        (
            [dump(web(2, "1")), vec![web(2, "16").with_spec(json!({"paused": true}))]].concat(),
            "pods of an earlier template, which count as they are: Deployment default/web",
        ),
        (
            vec![custom(
                "serving.kserve.io/v1beta1",
                "InferenceService",
                "model",
                json!({"limits": {"nvidia.com/gpu": 1}}),
            )],
            "InferenceService default/model",
        ),
    ];
    for (objects, expected) in cases {
        let notes = plan(&objects)["notes"].to_string();
        assert!(notes.contains(expected), "{notes}");
    }
}

#[test]
fn a_cost_that_is_not_known_does_not_pass_for_zero() {
    let error = try_plan(&[node("stranger")], &["--max-hourly-cost", "100"]).unwrap_err();
    assert!(error.contains("the cost is not known"), "{error}");
}
