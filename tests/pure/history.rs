//! What the history records, and which savings it counts as realised.

use tidegate::{
    api::{History, HistoryEntry, Time},
    model::{Mix, Offering, PriceList, Pricing, Purchase},
    planner::{Action, Pass, history, writer::Progress},
};

use crate::prelude::*;

struct Recorded {
    world: World,
    history: History,
    loaded: Time,
}

impl Recorded {
    /// The group `g` at 0.5 an hour, with these nodes.
    fn new(nodes: &[&str]) -> Self {
        let mut world = World::new(eager_policy().with_spec(json!({"scaleDown": {"unneededFor": "0s"}})));
        world.add_template(template("g").with_spec(json!({"hourlyPrice": 0.5})));
        nodes.iter().for_each(|name| world.join("g", node(name)));
        Self { history: History::default(), loaded: world.now, world }
    }

    /// Updates the history, as if the operator died before it could report a writer's result.
    fn observe(&mut self) {
        let (history, loaded) = (&mut self.history, self.loaded);
        self.world.with_inputs(|inputs, memory| {
            Pass::scale_up(inputs, &mut memory.clone()).0.update_history(history, loaded);
        });
    }

    /// Runs a pass whose orders all succeed.
    fn pass(&mut self) {
        self.observe();
        let history = &mut self.history;
        self.world.with_inputs(|inputs, memory| {
            let mut memory = memory.clone();
            let (pass, changes) = Pass::scale_up(inputs, &mut memory);
            for change in &changes {
                let Some(Action::Grow { order, .. }) = &change.action else { continue };
                let progress =
                    Progress { order: Some(Ok((order.before, order.wanted))), ..Progress::default() };
                let entries = pass.entry_for(change).unwrap().entries(&progress, true, inputs.now);
                entries.into_iter().for_each(|entry| history::record(history, entry));
            }
        });
        self.world.pass();
        self.observe();
    }

    fn restart(&mut self) {
        self.world.advance(1);
        self.world.restart();
        (self.history, self.loaded) = (typed(json!(self.history)), self.world.now);
    }

    fn end(&mut self, group: &str, node: &str) {
        let group = &mut self.world.group(group).group;
        group.instances.retain(|instance| instance.id != node);
        group.size -= 1;
        for pod in self.world.cluster.pods_on(node).to_vec() {
            self.world.cluster.remove_pod(&pod.uid);
        }
        self.world.cluster.remove_node(node);
        self.observe();
    }

    fn join(&mut self, group: &str, node: Value) {
        self.world.join(group, node);
        self.observe();
    }

    fn entries(&self) -> Vec<String> {
        let text = |it: &HistoryEntry| {
            let nodes = it.node.clone().unwrap_or(it.nodes.to_string());
            format!("{} {nodes} {} {} {:?}", it.action, it.cause, it.hourly_cost_change, it.pods)
                .replace('"', "")
        };
        self.history.entries.iter().map(text).collect()
    }

    fn savings(&self) -> f64 {
        self.history.totals.values().map(|it| it.realized_hourly_savings).sum()
    }

    /// Has swapped the node `old` for one of the group `small`.
    fn after_swap() -> Self {
        let mut it = Self::new(&["old"]);
        it.world.set_policy(json!({"scaleDown": {"replaceWithCheaper": true}}));
        it.world.add_template(with_cpu(template("small"), 2).with_spec(json!({"hourlyPrice": 0.125})));
        it.world.bind("old", replicated(pod("web", "1")));
        it.pass();
        it.pass();
        it.join("small", with_cpu(node("new"), 2));
        it.end("g", "old");
        it
    }

    /// Has saved 1.0 an hour, and keeps the node `kept`.
    fn after_scale_down() -> Self {
        let mut it = Self::new(&["a", "b", "kept"]);
        it.world.bind("kept", replicated(pod("anchor", "3")));
        it.pass();
        ["a", "b"].into_iter().for_each(|node| it.end("g", node));
        it
    }
}

#[test]
fn an_order_and_a_removal_each_have_their_cause_price_and_pods() {
    let mut it = Recorded::new(&["a", "b"]);
    it.world.bind("a", replicated(pod("anchor", "3")));
    it.world.bind("b", replicated(pod("web", "1")));
    it.pass();
    assert_eq!((it.history.removals.len(), it.savings()), (1, 0.0));
    it.end("g", "b");
    it.world.pend(2, pod("big", "3"));
    it.pass();
    assert_eq!(
        it.entries(),
        [
            "Removed b Underutilized -0.5 [default/web]",
            "Ordered 2 PendingPods 1 [default/big-0, default/big-1]"
        ]
    );
}

#[test]
fn cost_and_savings_add_up_over_time_and_across_a_restart_without_a_write() {
    let mut it = Recorded::after_scale_down();
    let stored = it.history.clone();
    it.world.advance(2 * 3600 - 1);
    it.restart();
    it.pass();
    let totals = &it.history.totals_at(it.world.now)[0];
    assert_eq!((totals.nodes_removed, totals.hourly_cost, totals.cost, totals.saved), (2, 0.5, 1.0, 2.0));
    assert_eq!(it.history, stored);
}

#[test]
fn a_node_that_is_needed_again_stops_saving_in_any_group_of_the_policy() {
    let mut it = Recorded::after_scale_down();
    it.world.add_template(template("other").with_spec(json!({"hourlyPrice": 0.75, "minSize": 2})));
    it.pass();
    assert_eq!(it.savings(), 1.0, "an order that never arrives must not count");
    it.join("other", node("c"));
    assert_eq!(it.savings(), 0.25);
    it.join("other", node("d"));
    assert_eq!((it.savings(), it.entries()[2].as_str()), (0.0, "Ordered 2 MinSize 1.5 []"));
}

#[test]
fn a_swap_saves_the_difference_in_price() {
    let it = Recorded::after_swap();
    assert_eq!(
        it.entries(),
        ["Ordered 1 Swap 0.125 [default/web]", "Removed old Replaced -0.5 [default/web]"]
    );
    assert_eq!(it.savings(), 0.375);
}

#[test]
fn a_replacement_neither_saves_nor_costs_whether_it_comes_first_or_last() {
    let mut it = Recorded::after_scale_down();
    it.world.change_node("kept", json!({}).annotated("tidegate.dev/retire", "a bad disk"));
    it.pass();
    it.pass();
    it.join("g", node("first"));
    assert_eq!(it.savings(), 1.0);
    it.end("g", "kept");
    assert_eq!((it.savings(), it.history.entries[3].detail.as_deref()), (1.0, Some("a bad disk")));
    assert_eq!(it.entries()[2], "Ordered 1 LeavingNodes 0.5 [default/anchor]");

    it.world.group("g").group.size += 1;
    it.end("g", "first");
    assert_eq!(it.savings(), 1.0, "someone else ended this machine, and the group keeps its size");
    it.join("g", node("last"));
    assert_eq!(it.savings(), 1.0);
}

#[test]
fn a_removal_that_is_called_off_says_why_and_saves_nothing() {
    let mut it = Recorded::new(&["a"]);
    it.pass();
    history::explain_call_off(&mut it.history, "a", "a pod was bound to it");
    it.world.undo_removal("a");
    it.observe();
    assert_eq!((it.entries(), it.savings()), (vec!["CalledOff a Empty 0 []".into()], 0.0));
    assert_eq!(it.history.entries[0].detail.as_deref(), Some("a pod was bound to it"));
}

#[test]
fn a_removal_counts_once_whether_its_node_lingers_or_went_while_no_operator_ran() {
    let mut it = Recorded::new(&["lingers", "went"]);
    it.pass();
    it.world.set_phase("lingers", "Terminated");
    it.restart();
    it.end("g", "went");
    it.restart();
    it.end("g", "lingers");
    assert_eq!((it.entries().len(), it.savings()), (2, 1.0));
}

#[test]
fn an_order_that_a_crash_left_out_is_added_once_and_one_without_effect_never() {
    for (has_effect, expected) in [(true, vec!["Ordered 2 Unknown 1 []"]), (false, vec![])] {
        let mut it = Recorded::new(&[]);
        it.world.pend(2, pod("big", "3"));
        it.world.pass();
        it.world.group("g").group.size *= u32::from(has_effect);
        for _ in 0..2 {
            it.restart();
            it.pass();
        }
        assert_eq!(it.entries(), expected);
    }
}

#[test]
fn an_entry_is_small_however_many_pods_it_concerns() {
    let mut it = Recorded::new(&[]);
    it.world.pend(500, pod(&"a".repeat(200), "10m"));
    it.pass();
    let entry = &it.history.entries[0];
    assert!(entry.pod_count == 500 && !entry.pods.is_empty() && json!(entry).to_string().len() < 1100);
}

#[test]
fn a_dry_run_has_no_history_and_a_deleted_templates_totals_stand_still_and_then_go() {
    let mut dry = Recorded::new(&["a"]);
    dry.world.set_policy(json!({"mode": "DryRun"}));
    dry.pass();
    assert_eq!(dry.history, History::default());

    let mut it = Recorded::after_scale_down();
    it.world.advance(3600);
    it.world.group("g").is_read = false;
    it.observe();
    assert_eq!(it.savings(), 1.0, "a group that cannot be read is still there");
    it.world.groups.clear();
    it.observe();
    it.world.advance(3600);
    assert_eq!(it.history.totals_at(it.world.now)[0].saved, 1.0);
    it.world.advance(30 * 24 * 3600);
    it.observe();
    assert!(it.history.totals.is_empty() && it.history.entries.len() == 2);
}

#[test]
fn a_stored_history_reads_back_whole() {
    let entry = json!({
        "time": "2030-01-01T00:00:00Z", "ended": "2030-01-01T00:01:00Z", "action": "Repaired", "cause": "Unhealthy",
        "detail": "it fails probe disk of nodes", "policy": "default", "template": "t", "group": "g", "node": "n", "instance": "i-1",
        "nodes": 1, "hourlyPrice": 0.5, "hourlyCostChange": -0.5, "pods": ["default/web"], "podCount": 1,
    });
    let totals = json!({
        "policy": "default", "template": "t", "group": "g", "since": "2030-01-01T00:00:00Z", "nodesOrdered": 3,
        "nodesCancelled": 1, "nodesRemoved": 1, "savedNodes": 1, "hourlyCost": 1.0, "realizedHourlySavings": 0.5, "cost": 2.5, "saved": 0.25,
        "asOf": "2030-01-01T02:00:00Z", "expectedNodes": 2, "lastOrder": "2030-01-01T00:00:00Z",
    });
    let stored = json!({
        "entries": [entry], "pages": 2, "removals": {"uid": entry}, "totals": {"t/g": totals}, "overlap": {"default": 0.5},
    });
    assert_eq!(json!(typed::<History>(stored.clone())), stored);
    let page = json!({"number": 1, "entries": [entry]});
    assert_eq!(json!(typed::<tidegate::api::HistoryPage>(page.clone())), page);
}

#[test]
fn what_no_pod_requests_is_priced_by_the_fullest_resource() {
    let mut it = Recorded::new(&["full", "quarter"]);
    it.world.bind("full", pod("a", "4"));
    it.world.bind("quarter", pod("b", "1"));
    let plan = it.world.pass().plan;
    assert_eq!(
        (plan.costs[0].unrequested_hourly_cost, plan.policies["default"].unrequested_hourly_cost),
        (0.375, 0.38)
    );
}

#[test]
fn a_node_that_comes_back_takes_its_own_price_off_the_savings() {
    let mut it = Recorded::new(&[]);
    it.world.add_template(template("g"));
    let mut prices = PriceList::new("USD");
    prices.set(Purchase::OnDemand, "m", "", 0.5);
    prices.set(Purchase::Spot, "m", "a", 0.125);
    let mix = Mix {
        types: vec!["m".into()],
        zones: vec!["a".into()],
        on_demand_base: 1,
        spot_percent: 100,
        ..Mix::default()
    };
    let offering = Offering {
        instance_type: Some("m".into()),
        zone: Some("a".into()),
        purchase: Some(Purchase::OnDemand),
    };
    let machines = (0..4).map(|day| (format!("n{day}"), offering.clone())).collect();
    it.world.group("g").group.pricing = Some(Pricing { mix, machines, prices, ..Pricing::default() });
    it.join("g", node("n0"));
    for day in 0..3 {
        it.world.advance(3600);
        it.pass();
        assert_eq!(it.history.removals.len(), 1);
        it.end("g", &format!("n{day}"));
        it.join("g", node(&format!("n{}", day + 1)));
    }
    assert_eq!(it.savings(), 0.0);
}

#[test]
fn a_policys_savings_outlast_the_template_that_it_swapped_away_from() {
    let mut it = Recorded::after_swap();
    it.world.groups.remove("g");
    it.observe();
    assert_eq!(it.savings(), 0.375);
}

#[test]
fn a_node_that_is_deleted_while_its_machine_runs_on_saves_nothing() {
    let mut it = Recorded::new(&["a"]);
    it.pass();
    it.world.cluster.remove_node("a");
    it.observe();
    it.world.advance(60);
    it.observe();
    assert_eq!((it.savings(), it.entries()), (0.0, vec!["CalledOff a Empty 0 []".into()]));
}

#[test]
fn a_node_that_goes_before_its_provider_has_answered_counts_as_removed() {
    let mut it = Recorded::new(&["a"]);
    it.pass();
    it.world.cluster.remove_node("a");
    it.observe();
    it.world.advance(1);
    it.end("g", "a");
    assert_eq!((it.savings(), it.entries()), (0.5, vec!["Removed a Empty -0.5 []".into()]));
}

#[test]
fn a_machine_that_was_never_launched_costs_nothing() {
    let mut it = Recorded::new(&[]);
    it.world.pend(4, pod("big", "3"));
    it.pass();
    it.world.advance(600);
    assert_eq!(it.history.totals_at(it.world.now)[0].cost, 0.0);
}

#[test]
fn a_repair_whose_room_comes_before_its_removal_begins_leaves_the_savings_alone() {
    const UNHEALTHY: &str = "tidegate.dev/unhealthy";
    let mut it = Recorded::after_scale_down();
    it.world.advance(3600);
    let now = it.world.now;
    let diagnosis = json!({"policy": "p", "probe": "a", "action": "Replace", "since": now, "confirmed": now, "bornBroken": false});
    it.world.change_node(
        "kept",
        json!({"spec": {"taints": [taint(UNHEALTHY)]}}).annotated(UNHEALTHY, &diagnosis.to_string()),
    );
    it.pass();
    it.join("g", node("new"));
    it.pass();
    it.end("g", "kept");
    assert_eq!(it.savings(), 1.0, "{:?}", it.entries());
}

#[test]
fn a_cluster_that_is_back_at_its_size_saves_nothing_after_a_change_in_price_or_a_retirement() {
    let mut it = Recorded::after_scale_down();
    let template = std::sync::Arc::make_mut(&mut it.world.group("g").template);
    template.spec.hourly_price = Some(0.125);
    ["c", "d"].into_iter().for_each(|name| it.join("g", node(name)));
    assert_eq!(it.savings(), 0.0);

    let mut it = Recorded::after_scale_down();
    it.end("g", "kept");
    ["c", "d"].into_iter().for_each(|name| it.join("g", node(name)));
    assert_eq!(it.savings(), 0.0);
}

#[test]
fn the_savings_outlast_a_policy_that_is_applied_again() {
    let mut it = Recorded::after_scale_down();
    for policy in ["missing", "default"] {
        std::sync::Arc::make_mut(&mut it.world.group("g").template).spec.policy_name = policy.into();
        it.observe();
    }
    assert_eq!(it.savings(), 1.0);
}
