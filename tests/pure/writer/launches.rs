//! The planner and the writer together, over several passes.

use tidegate::{api::GroupStatus, planner::Plan};

use super::*;

/// Runs a pass, and has the writers carry out its changes. Also returns each order and warning, with its group.
fn reconcile(world: &mut World) -> (Plan, Vec<String>) {
    let Decisions { changes, plan, .. } = world.decide().0;
    let mut log = Vec::new();
    for change in changes {
        let name = change.group.name.clone();
        log.extend(change.notices.iter().map(|it| format!("{name}: {}: {}", it.reason, it.message)));
        let mut rig = Rig::new(world, &name);
        rig.run(apply(change)).unwrap();
        log.extend(rig.progress.order.iter().flatten().map(|(from, to)| format!("{name}: {from} to {to}")));
    }
    (plan, log)
}

/// Reconciles once a second, and returns the last plan with the whole log.
fn reconcile_for(world: &mut World, seconds: u64) -> (Plan, Vec<String>) {
    let mut log = Vec::new();
    for _ in 0..seconds {
        log.extend(reconcile(world).1);
        world.advance(1);
    }
    let (plan, last) = reconcile(world);
    (plan, [log, last].concat())
}

fn status_of<'a>(plan: &'a Plan, template: &str) -> &'a GroupStatus {
    &plan.templates[template].groups[0].0
}

#[test]
fn on_demand_is_reached_before_any_spot_group_is_tried_again() {
    let mut world = World::new(policy());
    let spots = ["spot-a", "spot-b", "spot-c"];
    for spot in spots {
        let preferred = json!({"priority": 10, "launchRetry": {"initialDelay": "1ms", "maxDelay": "1ms"}});
        world.add_template(template(spot).with_spec(preferred)).group(spot).group.can_cancel = true;
    }
    world.add_template(template("on-demand"));
    world.pend(1, pod("web", "1"));
    let mut log = Vec::new();
    for _ in 0..20 {
        log.extend(reconcile(&mut world).1);
        world.advance(1);
        for spot in spots {
            let group = &mut world.group(spot).group;
            group.launch_error = (group.size > 0).then(|| "out of stock".into());
        }
    }
    log.sort();
    assert_eq!(log.remove(0), "on-demand: 0 to 1");
    let tried_once = |spot| [format!("{spot}: 0 to 1"), format!("{spot}: ScaleUpFailed: out of stock")];
    assert_eq!(log, spots.map(tried_once).concat());
    assert_eq!(spots.map(|spot| world.group(spot).group.size), [0; 3]);
}

/// Five instances, and five busy nodes whose providerIDs match none of them. Returns the group's problems.
fn problems_of_mismatch(is_adopted_first: bool) -> Vec<String> {
    let mut world = World::new(eager_policy());
    world.add_template(template("g").with_spec(json!({"scaleUp": {"maxProvisionTime": "15s"}})));
    if is_adopted_first {
        reconcile(&mut world);
    }
    for number in 1..=5 {
        let name = format!("odd-{number}");
        world.launch("g", &format!("g-{number}"));
        world.set_node(node(&name).with(json!({"metadata": {"creationTimestamp": world.now}})));
        world.bind(&name, pod(&format!("busy-{number}"), "0"));
    }
    let (plan, _) = reconcile_for(&mut world, 60);
    let group = &world.group("g").group;
    assert_eq!((group.size, group.launched()), (5, 5));
    status_of(&plan, "g").problems.clone()
}

#[test]
fn instances_from_before_adoption_that_match_no_node_are_left_running() {
    let problems = problems_of_mismatch(false);
    assert_eq!(problems.len(), 5);
    assert!(problems.iter().all(|it| it.contains("older than Tidegate's adoption")), "{problems:?}");
}

#[test]
fn new_instances_are_left_running_while_unclaimed_nodes_may_be_theirs() {
    let problems = problems_of_mismatch(true);
    assert_eq!(problems.len(), 5);
    assert!(
        problems.iter().all(|it| it.contains("may be this machine under another providerID")),
        "{problems:?}"
    );
}

#[test]
fn the_template_beats_the_node_that_the_group_last_had() {
    let mut world = World::new(policy());
    world.add_template(template("g").with_spec(json!({"expectedNode": {"taints": [taint("dedicated")]}})));
    world.join("g", node("g-1").with_spec(json!({"taints": [taint("dedicated")]})));
    world.pend(1, pod("plain", "1"));
    let (plan, log) = reconcile_for(&mut world, 10);
    assert_eq!(log, [""; 0]);
    assert!(plan.unplaced[0].reasons["g"].contains("taint dedicated:NoSchedule is not tolerated"));

    world.cluster.remove_node("g-1");
    let managed = world.group("g");
    (managed.group.size, managed.group.instances) = (0, Vec::new());
    assert_eq!(reconcile_for(&mut world, 10).1, [""; 0]);

    let ledger = world.group("g").ledger.clone();
    world.add_template(template("g")).group("g").ledger = ledger;
    assert_eq!(reconcile(&mut world).1, ["g: 0 to 1"]);
}

#[test]
fn a_node_that_lists_its_gpu_late_is_waited_for() {
    let mut world = World::new(eager_policy());
    let gpu = json!({"allocatable": {"nvidia.com/gpu": "1"}});
    world.add_template(template("g").with_spec(json!({"expectedNode": gpu})));
    world.pend(1, gpu_pod("trainer"));
    assert_eq!(reconcile(&mut world).1, ["g: 0 to 1"]);

    world.join("g", node("g-1"));
    let (plan, log) = reconcile_for(&mut world, 60);
    assert_eq!((log.len(), plan.removals.len(), status_of(&plan, "g").nodes.starting), (0, 0, 1));

    world.change_node("g-1", json!({"status": gpu}));
    let (plan, log) = reconcile_for(&mut world, 2);
    assert_eq!((log.len(), plan.removals.len(), status_of(&plan, "g").nodes.ready), (0, 0, 1));
    assert_eq!(plan.unplaced_pods, 0);
}
