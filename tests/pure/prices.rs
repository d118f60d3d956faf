//! Prices from a cloud: what a group's nodes cost, and how decisions compare them.

use tidegate::{
    api::{GroupStatus, PriceSource},
    model::{
        Allocation, Mix, Offering, PriceList, Pricing,
        Purchase::{self, OnDemand, Spot},
    },
};

use crate::prelude::*;

fn prices(currency: &str, entries: &[(Purchase, &str, &str, f64)]) -> PriceList {
    let mut list = PriceList::new(currency);
    entries.iter().for_each(|(purchase, name, zone, price)| list.set(*purchase, name, zone, *price));
    list
}

fn mix(types: &[&str], zones: &[&str], spot_percent: u32) -> Mix {
    let [types, zones] = [types, zones].map(|names| names.iter().map(ToString::to_string).collect());
    Mix { types, zones, spot_percent, ..Mix::default() }
}

fn add_mixed(world: &mut World, name: &str, mix: Mix, prices: PriceList) {
    world.add_template(template(name));
    world.group(name).group.pricing = Some(Pricing { mix, prices, ..Pricing::default() });
}

/// Adds a group of 4-CPU nodes of the type `m`, in zone `a`.
fn add(world: &mut World, name: &str, purchase: Purchase, price: f64) {
    let mix = mix(&["m"], &["a"], if purchase == Spot { 100 } else { 0 });
    add_mixed(world, name, mix, prices("USD", &[(purchase, "m", "a", price)]));
}

fn pricing<'w>(world: &'w mut World, group: &str) -> &'w mut Pricing {
    world.group(group).group.pricing.as_mut().expect("a priced group")
}

/// Adds a node that runs one small pod.
fn run(world: &mut World, group: &str, name: &str, (purchase, kind, zone): (Purchase, &str, &str)) {
    world.join(group, node(name));
    world.bind(name, replicated(pod(name, "1")));
    let offering =
        Offering { instance_type: Some(kind.into()), zone: Some(zone.into()), purchase: Some(purchase) };
    pricing(world, group).machines.insert(name.into(), offering);
}

fn status(world: &mut World, group: &str) -> GroupStatus {
    world.pass().plan.templates[group].groups[0].0.clone()
}

fn orders_for(world: &mut World, pods: usize) -> Vec<(String, u32)> {
    world.pend(pods, pod("web", "3"));
    world.decide().0.ordered().into_iter().map(|(group, nodes)| (group.into(), nodes)).collect()
}

fn swapping(min_savings: u32) -> World {
    let scale_down = json!({"replaceWithCheaper": true, "minSavingsPercent": min_savings});
    World::new(eager_policy().with_spec(json!({"scaleDown": scale_down})))
}

fn swaps(world: &mut World) -> bool {
    world.pass();
    world.advance(6);
    !world.pass().removed().is_empty()
}

#[test]
fn the_next_nodes_price_follows_the_groups_mix() {
    let list = prices(
        "USD",
        &[
            (OnDemand, "m", "", 0.4),
            (OnDemand, "c", "", 0.3),
            (Spot, "m", "a", 0.2),
            (Spot, "m", "b", 0.1),
            (Spot, "c", "a", 0.04),
        ],
    );
    let both = |spot_percent| mix(&["m", "c"], &["a"], spot_percent);
    let cases = [
        (both(0), 0.4, "on-demand m or c"),
        (Mix { on_demand_allocation: Allocation::Cheapest(1), ..both(0) }, 0.3, "on-demand m or c"),
        (Mix { spot_allocation: Allocation::Cheapest(1), ..both(100) }, 0.04, "spot m or c in a"),
        (Mix { spot_allocation: Allocation::Any, ..both(100) }, 0.12, "spot m or c in a"),
        (both(75), 0.25, "75% spot m or c in a"),
        (Mix { on_demand_base: 1, ..both(100) }, 0.4, "on-demand m or c"),
        (mix(&["c", "m"], &["a", "b"], 100), 0.07, "spot c or m in a or b"),
    ];
    for (mix, price, basis) in cases {
        let mut world = World::new(policy());
        add_mixed(&mut world, "g", mix, list.clone());
        let status = status(&mut world, "g");
        assert_eq!((status.hourly_price, status.price_basis.as_deref()), (price, Some(basis)));
        assert_eq!(
            (status.price_source, status.currency.as_deref()),
            (Some(PriceSource::Cloud), Some("USD"))
        );
    }
}

#[test]
fn each_running_machine_counts_at_its_own_price_and_one_on_order_at_the_next_nodes() {
    let mut world = World::new(policy());
    let list =
        [(OnDemand, "m", "", 0.4), (Spot, "m", "a", 0.1), (Spot, "m", "b", 0.2), (Spot, "old", "b", 0.03)];
    add_mixed(
        &mut world,
        "g",
        Mix { on_demand_base: 1, ..mix(&["m"], &["a", "b"], 100) },
        prices("USD", &list),
    );
    for (name, offering) in [("x", (OnDemand, "m", "a")), ("y", (Spot, "m", "b")), ("z", (Spot, "old", "b"))]
    {
        run(&mut world, "g", name, offering);
    }
    world.group("g").group.size = 4;
    assert_eq!(status(&mut world, "g").hourly_cost, 0.78);
    assert_eq!(world.pass().plan.policies["default"].hourly_cost, 0.78);

    // The node's labels say what the cloud does not.
    pricing(&mut world, "g").machines.insert("z".into(), Offering::default());
    let labels =
        json!({"node.kubernetes.io/instance-type": "m", ZONE: "a", "eks.amazonaws.com/capacityType": "SPOT"});
    world.change_node("z", labelled(json!({}), labels));
    assert_eq!(status(&mut world, "g").hourly_cost, 0.85);
}

#[test]
fn what_is_stated_for_one_group_beats_its_template_which_beats_the_cloud() {
    let mut world = World::new(policy());
    add(&mut world, "g", OnDemand, 0.4);
    let state = |world: &mut World, spec: Value| {
        let group = world.group("g").group.clone();
        world.add_template(template("g").with_spec(spec)).group("g").group = group;
        let status = status(world, "g");
        (status.hourly_price, status.price_source.unwrap(), status.priority)
    };
    let for_all = json!({"hourlyPrice": 0.3, "priority": 1});
    assert_eq!(state(&mut world, json!({})), (0.4, PriceSource::Cloud, 0));
    assert_eq!(state(&mut world, for_all.clone()), (0.3, PriceSource::Template, 1));
    world.group("g").group.tagged_choice = typed(json!({"hourlyPrice": 0.2, "priority": 2}));
    assert_eq!(state(&mut world, for_all.clone()), (0.2, PriceSource::Tag, 2));
    let entries = json!({"groups": {"g": {"hourlyPrice": 0.1, "priority": 3}, "typo": {"priority": 4}}});
    assert_eq!(state(&mut world, for_all.with(entries)), (0.1, PriceSource::Template, 3));
    assert_eq!(world.pass().plan.templates["g"].unmatched_entries, ["typo"]);
}

#[test]
fn a_low_estimate_does_not_beat_a_real_price_but_a_far_better_fit_does() {
    let mut world = World::new(policy());
    world.add_template(template("a-unknown"));
    add(&mut world, "dear", OnDemand, 5.0);
    add(&mut world, "fair", OnDemand, 3.0);
    assert_eq!(orders_for(&mut world, 2), [("fair".into(), 2)]);
    assert!(status(&mut world, "a-unknown").price_note.is_some_and(|it| it.contains("counts as dearer")));

    let mut world = World::new(policy());
    let huge = json!({"hourlyPrice": 0.1, "expectedNode": {"allocatable": {"cpu": 64, "memory": "256Gi"}}});
    world.add_template(template("unknown")).add_template(template("huge").with_spec(huge));
    assert_eq!(orders_for(&mut world, 1), [("unknown".into(), 1)]);
}

#[test]
fn amounts_in_two_currencies_are_not_compared() {
    let mut world = swapping(15);
    for (name, currency, price) in [("dear", "CNY", 1.5), ("fair", "CNY", 1.4), ("foreign", "USD", 0.3)] {
        add(&mut world, name, OnDemand, price);
        pricing(&mut world, name).prices.currency = currency.into();
    }
    run(&mut world, "dear", "old", (OnDemand, "m", "a"));
    assert!(!swaps(&mut world));
    world.bind("old", pod("filler", "3"));
    assert_eq!(orders_for(&mut world, 1), [("fair".into(), 1)]);
}

#[test]
fn a_small_move_of_a_spot_price_is_reported_but_neither_stored_nor_followed() {
    let mut world = World::new(policy().with_spec(json!({"scaleUp": {"balanceSimilarGroups": false}})));
    add(&mut world, "a", Spot, 0.100);
    add(&mut world, "b", Spot, 0.102);
    world.pass();
    pricing(&mut world, "a").prices.set(Spot, "m", "a", 0.104);
    assert!(world.pass().changes.is_empty());
    assert_eq!(status(&mut world, "a").hourly_price, 0.104);
    assert_eq!(orders_for(&mut world, 1), [("a".into(), 1)]);
    pricing(&mut world, "a").prices.set(Spot, "m", "a", 0.12);
    assert_eq!(orders_for(&mut world, 1), [("b".into(), 1)]);
}

#[test]
fn zones_share_new_nodes_unless_their_spot_prices_are_far_apart() {
    for (price, pods, expected) in [(0.092, 4, vec![2, 2]), (0.092, 3, vec![1, 2]), (0.08, 4, vec![4])] {
        let mut world = World::new(policy());
        add(&mut world, "a", Spot, 0.1);
        add(&mut world, "b", Spot, price);
        assert_eq!(
            Vec::from_iter(orders_for(&mut world, pods).into_iter().map(|it| it.1)),
            expected,
            "{price}"
        );
    }
}

#[test]
fn the_last_prices_outlast_a_restart_without_the_price_api() {
    let mut world = World::new(policy());
    add(&mut world, "on-demand", OnDemand, 0.19);
    add(&mut world, "spot", Spot, 0.07);
    world.pass();
    world.restart();
    let since = world.now;
    for name in ["on-demand", "spot"] {
        let pricing = pricing(&mut world, name);
        (pricing.prices, pricing.awaited_since) = (PriceList::default(), Some(since));
    }
    let status = status(&mut world, "spot");
    assert_eq!((status.hourly_price, status.price_source), (0.07, Some(PriceSource::LastKnown)));
    assert_eq!(orders_for(&mut world, 1), [("spot".into(), 1)]);
}

#[test]
fn an_order_waits_only_seconds_for_prices_that_were_never_read() {
    let mut world = World::new(policy());
    add(&mut world, "on-demand", OnDemand, 0.19);
    add_mixed(&mut world, "spot", mix(&["m"], &["a"], 100), PriceList::default());
    pricing(&mut world, "spot").awaited_since = Some(world.now);
    assert_eq!(orders_for(&mut world, 1), []);
    world.advance(5);
    assert_eq!(orders_for(&mut world, 1), [("on-demand".into(), 1)]);
}

#[test]
fn a_swap_takes_the_clouds_prices_but_no_estimate_on_either_side() {
    for (unpriced, expected) in [(None, true), (Some("on-demand"), false), (Some("spot"), false)] {
        let mut world = swapping(15);
        add(&mut world, "on-demand", OnDemand, 0.5);
        add(&mut world, "spot", Spot, 0.07);
        run(&mut world, "on-demand", "old", (OnDemand, "m", "a"));
        unpriced.into_iter().for_each(|name| pricing(&mut world, name).prices = PriceList::default());
        assert_eq!(swaps(&mut world), expected, "{unpriced:?}");
        assert_eq!(world.pass().ordered(), Vec::from_iter(expected.then_some(("spot", 1))));
    }
}

#[test]
fn a_spot_node_is_not_swapped_for_a_small_saving_whatever_the_policy_allows() {
    for (price, expected) in [(0.093, false), (0.085, true)] {
        let mut world = swapping(0);
        add(&mut world, "own", Spot, 0.1);
        add_mixed(&mut world, "other", mix(&["c"], &["a"], 100), prices("USD", &[(Spot, "c", "a", price)]));
        run(&mut world, "own", "old", (Spot, "m", "a"));
        assert_eq!(swaps(&mut world), expected, "{price}");
    }
}

#[test]
fn a_swap_counts_the_old_node_at_its_own_price_and_the_new_one_at_the_most_that_it_can_cost() {
    let list = prices("USD", &[(OnDemand, "m", "", 0.2), (Spot, "m", "a", 0.05), (Spot, "c", "a", 0.08)]);
    let spot = mix(&["c"], &["a"], 100);
    for (own, other, expected) in [
        (OnDemand, spot.clone(), true),
        (Spot, spot.clone(), false),
        (OnDemand, mix(&["m"], &["a"], 90), false),
        (OnDemand, Mix { falls_back_to_on_demand: true, ..spot }, false),
    ] {
        let mut world = swapping(15);
        add_mixed(&mut world, "own", mix(&["m"], &["a"], 50), list.clone());
        add_mixed(&mut world, "other", other.clone(), list.clone());
        run(&mut world, "own", "old", (own, "m", "a"));
        assert_eq!(swaps(&mut world), expected, "{own} {other:?}");
    }
}

#[test]
fn a_swap_does_not_go_to_a_group_while_one_of_its_types_has_no_price() {
    let mut world = swapping(15);
    add(&mut world, "own", OnDemand, 0.2);
    // The group launches `dear` first, whose read has failed.
    add_mixed(
        &mut world,
        "other",
        mix(&["dear", "c"], &["a"], 0),
        prices("USD", &[(OnDemand, "c", "", 0.1)]),
    );
    pricing(&mut world, "other").note = Some("on-demand prices cannot be read: throttled".into());
    run(&mut world, "own", "old", (OnDemand, "m", "a"));
    assert!(!swaps(&mut world));
}

#[test]
fn an_order_waits_for_the_first_type_of_a_group_that_has_only_some_prices() {
    let mut world = World::new(policy());
    add(&mut world, "fair", OnDemand, 0.2);
    add_mixed(
        &mut world,
        "other",
        mix(&["dear", "c"], &["a"], 0),
        prices("USD", &[(OnDemand, "c", "", 0.1)]),
    );
    pricing(&mut world, "other").awaited_since = Some(world.now);
    assert_eq!(orders_for(&mut world, 1), []);
}

fn with_base(world: &mut World, name: &str, base: u32) {
    let list = prices("USD", &[(OnDemand, "m", "", 0.2), (Spot, "m", "a", 0.05)]);
    add_mixed(world, name, Mix { on_demand_base: base, ..mix(&["m"], &["a"], 100) }, list);
}

#[test]
fn a_group_that_has_lost_its_on_demand_base_launches_on_demand_next() {
    let mut world = swapping(15);
    add(&mut world, "own", OnDemand, 0.15);
    with_base(&mut world, "other", 1);
    run(&mut world, "own", "old", (OnDemand, "m", "a"));
    run(&mut world, "other", "spot", (Spot, "m", "a"));
    world.bind("spot", pod("filler", "3"));
    assert_eq!((status(&mut world, "other").hourly_price, swaps(&mut world)), (0.2, false));
}

#[test]
fn an_empty_group_keeps_its_last_price_while_its_launch_template_cannot_be_read() {
    let mut world = World::new(policy());
    add(&mut world, "spot", Spot, 0.07);
    world.pass();
    world.restart();
    // This is what `mix::pricing` makes of `Launch::default()`.
    *pricing(&mut world, "spot") = Pricing { mix: mix(&[], &["a"], 100), ..Pricing::default() };
    let status = status(&mut world, "spot");
    assert_eq!((status.hourly_price, status.price_source), (0.07, Some(PriceSource::LastKnown)));
}
