//! What `plan` and `explain` say of files.

use std::{
    io::Write,
    process::{Command, Stdio},
};

use crate::prelude::*;

pub const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/samples");

/// Runs the program, and returns its output or its error.
pub fn tidegate(arguments: &[&str], input: &[u8]) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tidegate"));
    command.args(arguments).env_clear().stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().expect("it runs");
    // The program may refuse the input before it has read all of it.
    _ = child.stdin.take().expect("a pipe").write_all(input);
    let output = child.wait_with_output().expect("it ends");
    let text = |bytes| String::from_utf8(bytes).expect("text");
    assert!(matches!(output.status.code(), Some(0..=3)), "it crashed: {}", text(output.stderr));
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

pub fn plan_of(input: impl AsRef<[u8]>) -> Result<Value, String> {
    tidegate(&["plan", "-f", "-", "-o", "json"], input.as_ref())
        .map(|text| serde_json::from_str(&text).expect("JSON"))
}

pub fn manifest(objects: &[Value]) -> String {
    let document = |object: &Value| {
        let version = match object["kind"].as_str().expect("a kind") {
            "AutoscalingPolicy" | "NodeGroupTemplate" => "tidegate.dev/v1",
            "Deployment" | "ReplicaSet" | "StatefulSet" | "DaemonSet" => "apps/v1",
            "Job" | "CronJob" => "batch/v1",
            "PodDisruptionBudget" => "policy/v1",
            "HorizontalPodAutoscaler" => "autoscaling/v2",
            "PriorityClass" => "scheduling.k8s.io/v1",
            "StorageClass" => "storage.k8s.io/v1",
            "CapacityBuffer" => "autoscaling.x-k8s.io/v1beta1",
            "DeviceClass" | "ResourceSlice" | "ResourceClaim" | "ResourceClaimTemplate" => {
                "resource.k8s.io/v1"
            }
            _ => "v1",
        };
        format!("---\n{}\n", json!({"apiVersion": version}).with(object.clone()))
    };
    objects.iter().map(document).collect()
}

fn plan(objects: &[Value]) -> Value {
    plan_of(manifest(&[&[template("general")], objects].concat())).expect("a plan")
}

fn placed(plan: &Value) -> Vec<&str> {
    let pods = plan["addNodes"].as_array().unwrap().iter().flat_map(|node| node["pods"].as_array().unwrap());
    let mut names: Vec<_> = pods.filter_map(|pod| pod.as_str()?.strip_prefix("default/")).collect();
    names.sort_unstable();
    names
}

fn member(name: &str) -> Value {
    node(name).with_spec(json!({"providerID": format!("simulated://general/{name}")}))
}

fn running(name: &str, node: &str, cpu: &str) -> Value {
    labelled(replicated(pod(name, cpu)), json!({"app": "web"})).with_spec(json!({"nodeName": node}))
}

#[test]
fn the_samples_give_the_table_in_the_readme() {
    let table = tidegate(&["plan", "-f", SAMPLES], b"").unwrap();
    assert!(
        table.contains("Hourly cost: +1.77") && include_str!("../../README.md").contains(&table),
        "{table}"
    );
}

#[test]
fn json_has_one_entry_for_each_node_and_each_pod_without_one() {
    let plan = plan(&[
        template("general").with_spec(json!({"hourlyPrice": 0.1})),
        deployment(3, pod("web", "3")),
        pod("big", "64"),
    ]);
    assert_eq!(
        plan["addNodes"][2],
        json!({"template": "general", "group": "general", "pods": ["default/web-2"], "hourlyPrice": 0.1})
    );
    assert_eq!(
        plan["unplaced"],
        json!([{"pod": "default/big", "reasons": {"general": "needs 64 cpu, a node has 4"}}])
    );
    assert_eq!((&plan["removeNodes"], &plan["hourlyCostChange"]), (&json!([]), &json!(0.3)));
}

#[test]
fn workloads_count_as_the_pods_that_they_lack() {
    let job =
        |name, spec| workload("Job", pod(name, "100m")).with_spec(json!({"selector": null})).with_spec(spec);
    let plan = plan(&[
        deployment(3, pod("web", "100m")),
        running("web-0", "elsewhere", "100m"),
        owned_by(workload("ReplicaSet", pod("web", "100m")), "apps/v1", "Deployment", "x")
            .with(json!({"metadata": {"ownerReferences": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": "x"}]}}))
            .with_spec(json!({"replicas": 3})),
        deployment(0, pod("off", "100m")),
        workload("StatefulSet", pod("db", "100m")),
        job("batch", json!({"parallelism": 5, "completions": 2})),
        job("paused", json!({"suspend": true})),
        job("done", json!({})).with(json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}})),
        object("CronJob", "nightly", json!({"jobTemplate": {"spec": job("nightly", json!({}))["spec"]}})),
    ]);
    assert_eq!(placed(&plan), ["batch-0", "batch-1", "db-0", "nightly-0", "web-1", "web-2"]);
}

#[test]
fn made_pods_have_their_controllers_labels_numbers_and_minimums() {
    let apart =
        pod("batch", "100m").with_spec(required("podAntiAffinity", &json!({"job-name": "batch"}), HOST));
    let stopping = running("db-0", "elsewhere", "1")
        .with(json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}));
    let target = json!({"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "minReplicas": 2});
    let plan = plan(&[
        workload("Job", apart).with_spec(json!({"parallelism": 3})),
        workload("StatefulSet", pod("db", "100m")),
        stopping,
        workload("Deployment", pod("web", "100m")),
        object("HorizontalPodAutoscaler", "web", target),
        owned_by(running("migration", "elsewhere", "1"), "batch/v1", "Job", "x"),
    ]);
    assert_eq!(placed(&plan), ["batch-0", "batch-1", "batch-2", "db-0", "web-0", "web-1"]);
    assert_eq!(plan["addNodes"].as_array().unwrap().len(), 3);
}

#[test]
fn a_charts_claim_does_not_unbind_the_one_that_exists() {
    let dumped = bound_claim("data").with(json!({"metadata": {"uid": "1"}}));
    let plan = plan(&[
        member("a"),
        member("b"),
        pod("anchor", "1").with_spec(json!({"nodeName": "b"})),
        mounting(running("db", "a", "1"), &["data"]),
        only_where(volume("data"), HOST, "a"),
        dumped,
        claim("data", "gp3"),
    ]);
    assert_eq!(plan["keepNodes"][0]["reason"], "LocalStorageRequested");
}

#[test]
fn notes_say_what_makes_a_plan_doubtful() {
    let cases = [
        (vec![running("web-0", "a", "1")], "pods run on nodes that the files lack (a)"),
        (vec![member("a")], "no pod runs on any node"),
        (vec![mounting(pod("db", "1"), &["data"])], "the files lack the claim or volume of default/data"),
        (
            vec![pod("db", "1"), pod("db", "2")],
            "these replace earlier ones: Pod default/db in standard input",
        ),
    ];
    for (objects, expected) in cases {
        let notes = plan(&objects)["notes"].to_string();
        assert!(notes.contains(expected), "{notes}");
    }
}

#[test]
fn templates_get_what_admission_and_daemon_sets_would_add() {
    let plan = plan(&[
        object("LimitRange", "defaults", json!({"limits": [{"type": "Container", "max": {"cpu": 2}}]})),
        json!({"kind": "PriorityClass", "metadata": {"name": "filler"}, "value": -100}),
        workload("DaemonSet", pod("agent", "1")),
        deployment(2, pod_with("web", json!({}))),
        deployment(9, pod("filler", "1").with_spec(json!({"priorityClassName": "filler"}))),
    ]);
    assert_eq!((placed(&plan), plan["addNodes"].as_array().unwrap().len()), (vec!["web-0", "web-1"], 2));
}

#[test]
fn a_stateful_sets_claims_count_against_the_attach_limit_of_the_default_class() {
    let data = claim("data", "").with(json!({"kind": null, "spec": {"storageClassName": null}}));
    let database = workload("StatefulSet", pod("db", "10m"))
        .with_spec(json!({"replicas": 5, "volumeClaimTemplates": [data]}));
    let limited = template("general").with_spec(json!({"expectedNode": {"volumeLimits": {EBS: 2}}}));
    let class = storage_class("gp3")
        .with(json!({"volumeBindingMode": "Immediate"}))
        .annotated("storageclass.kubernetes.io/is-default-class", "true");
    assert_eq!(plan(&[database.clone(), limited.clone(), class])["addNodes"].as_array().unwrap().len(), 3);
    let unknown = plan(&[database, limited]);
    assert!(
        placed(&unknown).len() == 5
            && unknown["notes"].to_string().contains("StorageClass (default) is not known")
    );
}

#[test]
fn removals_skip_the_wait_and_keep_to_the_budgets() {
    let nodes =
        [member("a"), member("b"), member("c"), running("one", "a", "3"), running("two", "b", "500m")];
    let removed = |more: &[Value]| {
        let plan = plan(&[&nodes, more].concat());
        let removals = plan["removeNodes"].as_array().unwrap().iter();
        removals.map(|it| format!("{} {}", it["node"], it["reason"]).replace('"', "")).collect::<Vec<_>>()
    };
    let all = policy().with_spec(json!({"mode": "DryRun", "budgets": [{"nodes": "100%"}]}));
    assert_eq!(removed(&[]), ["c Empty"]);
    assert_eq!(removed(&[all.clone(), disruption_budget("web", 1)]), ["b Underutilized", "c Empty"]);
    assert_eq!(removed(&[all, disruption_budget("web", 0)]), ["c Empty"]);
}

#[test]
fn a_node_is_its_templates_by_what_its_provider_wrote_or_else_by_its_labels() {
    let named = |name: &str| {
        object(
            "NodeGroupTemplate",
            name,
            json!({"provider": {"clusterAPI": {"namespace": "a", "name": name}}}),
        )
    };
    let plan = plan(&[
        policy().with_spec(json!({"budgets": [{"nodes": "100%"}]})),
        named("workers"),
        in_zone(named("zonal"), "b"),
        labelled(node("one"), json!({ZONE: "b"})).annotated("cluster.x-k8s.io/owner-name", "workers-x7k2p"),
        labelled(node("two"), json!({ZONE: "b"})),
        node("stranger"),
    ]);
    let groups: Vec<_> = plan["removeNodes"].as_array().unwrap().iter().map(|it| &it["group"]).collect();
    assert_eq!(groups, ["MachineDeployment/a/workers", "MachineDeployment/a/zonal"]);
    assert!(plan["notes"].to_string().contains("no template matches 1 node (stranger)"));
}

#[test]
fn explain_says_why_a_pod_waits_and_a_node_stays() {
    let elsewhere = |pod: Value, namespace| pod.with(json!({"metadata": {"namespace": namespace}}));
    let files = manifest(&[
        template("general"),
        member("busy"),
        member("idle"),
        node("stranger").with_spec(json!({"unschedulable": true})),
        running("web", "busy", "3"),
        pod("big", "64"),
        pod("small", "1"),
        pod("gated", "1").with_spec(json!({"schedulingGates": [{"name": "quota"}]})),
        elsewhere(pod("twin", "64"), "a"),
        elsewhere(pod("twin", "64"), "b"),
    ]);
    let explain = |subject: &[&str]| tidegate(&[&["explain", "-f", "-"], subject].concat(), files.as_bytes());
    let cases = [
        (
            "pod/big",
            "Pod default/big has no room, and gets no new node:\n  general: needs 64 cpu, a node has 4\n",
        ),
        ("pod/small", "has room, such as on node busy"),
        ("po/gated", "it has a scheduling gate"),
        ("pod/web", "it is on node busy"),
        ("pod/b/twin", "Pod b/twin"),
        ("node/busy", "stays (NotUnderutilized): its pods request more than 50% of its cpu"),
        ("node/idle", "can be removed: it is Empty. It goes once that has been so for 10m"),
        ("node/stranger", "it is in no group"),
    ];
    for (subject, expected) in cases {
        assert!(explain(&[subject]).is_ok_and(|text| text.contains(expected)), "{:?}", explain(&[subject]));
    }
    assert!(explain(&["pod/twin", "-n", "a"]).is_ok_and(|text| text.starts_with("Pod a/twin")));
    for (subject, expected) in
        [("pod/twin", "--namespace"), ("node/none", "no node none"), ("web", "pod/NAME")]
    {
        assert!(explain(&[subject]).is_err_and(|text| text.contains(expected)), "{subject}");
    }
}

#[test]
fn a_name_cannot_command_the_terminal() {
    let table = tidegate(&["plan", "-f", "-"], manifest(&[pod("a\u{1b}[2J", "1")]).as_bytes()).unwrap();
    assert!(table.contains("a\\u{1b}[2J"), "{table:?}");
}

#[test]
fn explain_tells_of_a_cordon_a_retirement_and_an_expiry() {
    let explain = |node: Value, policy: Value| {
        let input = manifest(&[
            template("general"),
            policy,
            node,
            running("web", "a", "3").annotated(SAFE_TO_EVICT, "true"),
        ]);
        tidegate(&["explain", "node/a", "-f", "-"], input.as_bytes()).unwrap()
    };
    let cordoned = explain(member("a").with_spec(json!({"unschedulable": true})), policy());
    assert!(cordoned.contains("It is cordoned") && cordoned.contains("tidegate retire node/a"), "{cordoned}");

    let retired = explain(member("a").annotated("tidegate.dev/retire", "a bad\u{1b} disk"), policy());
    assert!(retired.contains("since it is Requested") && retired.contains("a bad\\u{1b} disk"), "{retired}");

    let old = member("a").with(json!({"metadata": {"creationTimestamp": "2020-01-01T00:00:00Z"}}));
    let expired = explain(old, policy().with_spec(json!({"refresh": {"maxNodeAge": "720h"}})));
    assert!(expired.contains("since it is Expired") && expired.contains("maxNodeAge of 720h"), "{expired}");
}

#[test]
fn retire_says_how_to_name_a_node() {
    for name in ["a", "pod/a", "node/", "node/a/../b"] {
        assert!(tidegate(&["retire", name], b"").unwrap_err().contains("write node/NAME"), "{name}");
    }
}
