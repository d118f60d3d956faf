//! Where a plan says that the cluster settles, what would save more, and the checks for a CI job.

use std::process::Command;

use tidegate::planner::{Forecast, Settled};

use crate::{
    prelude::*,
    preview::{manifest, plan_of, tidegate},
};

/// The group `g` at 1 an hour under the default policy, with a pod of this size on each node.
fn cluster(nodes: usize, cpu: &str) -> World {
    let mut world = World::new(policy());
    world.add_template(template("g").with_spec(json!({"hourlyPrice": 1, "maxSize": 500})));
    for index in 0..nodes {
        world.join("g", node(&format!("n{index}")));
        world.bind(
            &format!("n{index}"),
            labelled(replicated(pod(&format!("p{index}"), cpu)), json!({"app": "web"})),
        );
    }
    world
}

fn settle(world: &mut World) -> Settled {
    let settled = world.with_inputs(|inputs, _| Forecast::new(inputs).settle());
    assert!(settled.is_still);
    settled
}

#[test]
fn it_goes_on_past_the_first_budget_and_past_all_that_only_delays() {
    let mut world = cluster(40, "1");
    world.add_budget("web", "web", 1);
    let office_hours = json!({"nodes": 0, "window": {"cron": "0 * * * *", "duration": "1h"}});
    world.set_policy(json!({"budgets": [{"nodes": 1}, office_hours], "refresh": {"maxNodeAge": "1s"}}));
    world.group("g").ledger.last_scale_up = Some(world.now);
    let settled = settle(&mut world);
    assert_eq!((settled.hourly_cost(), settled.moved_pods, settled.unplaced_pods), (10.0, 30, 0));
}

#[test]
fn what_keeps_nodes_for_good_keeps_them_in_the_forecast() {
    type Change = fn(&mut World);
    let cases: [(Change, f64); 4] = [
        (|world| world.add_budget("web", "web", 0), 8.0),
        (|world| world.set_policy(json!({"budgets": [{"nodes": 0}]})), 8.0),
        (|world| world.group("g").group.min_size = 5, 5.0),
        (
            |world| {
                world.set_policy(json!({"headroom": [{"name": "ci", "replicas": 2, "requests": {"cpu": 4}}]}))
            },
            4.0,
        ),
    ];
    for (index, (keep, cost)) in cases.into_iter().enumerate() {
        let mut world = cluster(8, "1");
        keep(&mut world);
        assert_eq!(settle(&mut world).hourly_cost(), cost, "case {index}");
    }
}

#[test]
fn machines_on_their_way_and_nodes_that_are_leaving_count_as_done() {
    let mut world = cluster(2, "3");
    world.add_daemon_set(workload("DaemonSet", pod("agent", "1")));
    world.pend(3, replicated(pod("web", "2")));
    world.pass();
    world.launch("g", "booting");
    world.join(
        "g",
        node("starting").with(json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}})),
    );
    world.change_node("n0", json!({}).annotated("tidegate.dev/retire", "old"));
    world.pass();
    let settled = settle(&mut world);
    assert_eq!((settled.hourly_cost(), settled.unplaced_pods), (5.0, 0));
}

#[test]
fn every_node_gets_its_turn_to_be_swapped() {
    let mut world = cluster(150, "1");
    for index in 0..150 {
        let apart = required("podAntiAffinity", &json!({"app": "web"}), HOST);
        let pod = labelled(replicated(pod(&format!("p{index}"), "1")), json!({"app": "web"}));
        world.bind(&format!("n{index}"), pod.with_spec(apart));
    }
    world.add_template(with_cpu(template("small"), 2).with_spec(json!({"hourlyPrice": 0.5, "maxSize": 500})));
    world.set_policy(json!({"scaleDown": {"replaceWithCheaper": true}}));
    assert_eq!(settle(&mut world).hourly_cost(), 75.0);
}

#[test]
fn a_saving_is_what_the_change_alone_would_bring() {
    let mut world = cluster(1, "1");
    world.add_template(with_cpu(template("small"), 2).with_spec(json!({"hourlyPrice": 0.25})));
    world.bind("n0", replicated(pod("p0", "1")).with_spec(json!({"nodeSelector": {HOST: "n0"}})));
    let held = |name: &str| replicated(pod(name, "100m")).annotated("karpenter.sh/do-not-disrupt", "true");
    for (name, pods) in [("one", vec![held("a")]), ("both", vec![held("b"), pod("bare", "100m")])] {
        world.join("g", node(name));
        pods.into_iter().for_each(|pod| world.bind(name, pod));
    }
    let savings = world.with_inputs(|inputs, _| {
        let mut forecast = Forecast::new(inputs);
        let cost = forecast.settle().hourly_cost();
        forecast.savings(cost)
    });
    let savings: Vec<_> = savings.iter().map(|it| (it.reason, it.hourly_savings)).collect();
    assert_eq!(savings, [("DoNotDisrupt", 1.0), ("NotReplicated", 0.0), ("Swaps", 0.0), ("All", 2.0)]);
}

fn oversized() -> String {
    manifest(&[
        with_cpu(template("large"), 32).with_spec(json!({"hourlyPrice": 1.5})),
        template("small").with_spec(json!({"hourlyPrice": 0.2})),
        with_cpu(node("a"), 32).with_spec(json!({"providerID": "simulated://large/a"})),
        replicated(pod("web", "2")).with_spec(json!({"nodeName": "a"})),
    ])
}

#[test]
fn a_plan_shows_what_swaps_would_save() {
    let table = tidegate(&["plan", "--savings", "-f", "-"], oversized().as_bytes()).unwrap();
    let words = table.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains("Swaps 1.30 set scaleDown.replaceWithCheaper"), "{table}");
    assert!(
        table.ends_with("It settles at 1 node for 1.50 an hour, of which 1.4062 is not requested.\n"),
        "{table}"
    );
    assert_eq!(plan_of(oversized()).unwrap()["settled"]["groups"][0]["nodes"], 1);
}

#[test]
fn a_plan_does_not_advise_swaps_that_are_on_already() {
    let policy = policy().with_spec(json!({"scaleDown": {"replaceWithCheaper": true}}));
    let table =
        tidegate(&["plan", "--savings", "-f", "-"], (oversized() + &manifest(&[policy])).as_bytes()).unwrap();
    assert!(table.contains("What would save more") && !table.contains("replaceWithCheaper"), "{table}");
}

#[test]
fn a_failed_check_still_prints_the_plan_and_has_a_status_of_its_own() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, oversized() + &manifest(&[pod("huge", "64")])).unwrap();
    let cases = [
        (&[][..], 0, ""),
        (&["--max-hourly-cost", "1.5"], 0, ""),
        (&["--max-hourly-cost", "1.49"], 3, "the settled cost of 1.50 an hour is above 1.49"),
        (&["--fail-on-unplaced"], 3, "there is no room for 1 pod"),
        (&["--max-hourly-cost", "$5"], 2, "without a currency"),
    ];
    for (flags, status, message) in cases {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tidegate"));
        let output = command.args(["plan", "-f"]).arg(file.path()).args(flags).output().unwrap();
        let (plan, error) =
            (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
        assert!(output.status.code() == Some(status) && error.contains(message), "{flags:?}: {error}");
        assert_eq!(plan.contains("default/huge"), status != 2);
    }
}
