//! What tags and instance types say of a group's next node.

use tidegate::{
    cloud::node_groups::{
        hardware::{MachineType, describe},
        tags::{self, PREFIX},
    },
    model::{Group, GroupId},
};

use crate::prelude::*;

fn read(hint: &str, value: &str) -> Group {
    let mut group = Group::new(GroupId::simulated("g"));
    tags::read(
        &[(format!("{PREFIX}{hint}"), value.into()), ("Name".into(), "any text".into())].into(),
        &mut group,
    );
    group
}

#[test]
fn a_malformed_tag_is_named_and_changes_nothing() {
    let cases = [
        ("label/", "a"),
        ("label/a b", "a"),
        ("label/a", "not valid"),
        ("taint/a", "NoSchedule"),
        ("taint/a", "b:NoScheduleX"),
        ("taint/a", "b=c:NoSchedule"),
        ("resources/cpu", "-1"),
        ("resources/memory", "16 GB"),
        ("labels/a", "b"),
        ("autoscaling-options/scaledownutilizationthreshold", "50"),
        ("autoscaling-options/scaledowngpuutilizationthreshold", "NaN"),
        ("autoscaling-options/scaledownunneededtime", "10"),
        ("autoscaling-options/unheard-of", "1"),
    ];
    for (hint, value) in cases {
        let group = read(hint, value);
        assert!(
            matches!(&group.warnings[..], [only] if only.starts_with(&format!("tag {PREFIX}{hint} is ignored: "))),
            "{hint}"
        );
        assert_eq!((group.tagged, group.overrides), Default::default(), "{hint}");
    }
}

#[test]
fn a_tag_reads_the_same_as_people_type_it() {
    for (hint, clean, typed) in [
        ("taint/a", "b:NoSchedule", " b:NoSchedule\r\n"),
        ("resources/cpu", "4", "4.0 "),
        ("autoscaling-options/ignoredaemonsetsutilization", "true", "True"),
    ] {
        assert!(read(hint, clean).warnings.is_empty());
        assert_eq!(read(hint, typed), read(hint, clean));
    }
}

#[test]
fn one_large_node_in_one_zone_says_nothing_of_a_mixed_groups_next() {
    let of_size = |name: &str, cpus| MachineType { name: name.into(), ..MachineType::at_least(cpus, 16_384) };
    let mut world = World::new(policy());
    world.add_template(template("g").with_spec(json!({"expectedNode": null})));
    world.group("g").group.instance_type =
        describe(&[of_size("small", 2), of_size("large", 4)], None, "r", &["a".into(), "b".into()]);
    let labels = json!({ZONE: "a", EBS_ZONE: "a", "node.kubernetes.io/instance-type": "large"});
    let extra = json!({"status": {"allocatable": {"hugepages-2Mi": "1Gi"}}});
    world.join("g", labelled(node("large"), labels).with(extra));
    world.bind("large", pod("filler", "4"));
    world.advance(3600);
    for (pod, reason) in [
        (pod("p", "3"), "needs 3 cpu, a node has 1.93"),
        (
            pod("p", "1").with_spec(json!({"nodeSelector": {"node.kubernetes.io/instance-type": "large"}})),
            "does not match",
        ),
    ] {
        world.pend(1, pod);
        let decisions = world.pass();
        assert!(
            decisions.ordered().is_empty() && decisions.reason("g").contains(reason),
            "{}",
            decisions.reason("g")
        );
    }
    let labels = world.pass().plan.templates["g"].groups[0].0.expected_node.labels.clone();
    assert_eq!(labels[EBS_ZONE].value, "{a,b}");
    world.pend(1, pod_with("p", json!({"requests": {"cpu": "1", "hugepages-2Mi": "2Mi"}})));
    assert_eq!(world.pass().ordered(), [("g", 1)]);
}

#[test]
fn a_price_or_a_priority_tag_is_read_or_named() {
    let read = |price: &str, priority: &str| {
        let mut group = Group::new(GroupId::simulated("g"));
        let pairs = [("tidegate.dev/hourly-price", price), ("tidegate.dev/priority", priority)];
        tags::read(&pairs.map(|(key, value)| (key.into(), value.into())).into(), &mut group);
        (group.tagged_choice.hourly_price, group.tagged_choice.priority, group.warnings)
    };
    assert_eq!(read(" 0.25", "-3"), (Some(0.25), Some(-3), vec![]));
    for bad in ["", "$1", "0,2", "NaN", "inf", "-0.5"] {
        let (price, priority, warnings) = read(bad, bad);
        assert_eq!((price, priority, warnings.len()), (None, None, 2), "{bad}");
        assert!(warnings[0].contains("tag tidegate.dev/hourly-price is ignored"), "{warnings:?}");
    }
}
