//! The formats of values that users write, and of records that earlier versions have stored.

use proptest::prelude::*;
use tidegate::{
    api::{
        Acknowledgement, AgentReport, AutoscalingPolicy, Diagnosis, Duration, Interruption, Phase, Quantity,
        RemovalRecord, SurgeRecord, parse,
    },
    cloud::simulated::CloudGroup,
    model::{Attribution, Ledger, OwnedResources},
};

use crate::prelude::*;

#[test]
fn durations_read_as_go_reads_them() {
    for (text, millis) in
        [("0", 0), ("90s", 90_000), ("1h30m", 5_400_000), ("1.5h", 5_400_000), ("200ms", 200), (".5s", 500)]
    {
        assert_eq!(text.parse::<Duration>().ok(), Some(Duration::millis(millis)), "{text}");
    }
    for text in ["", "5", "s", "1d", "-1s", "1h 30m", "1..5s", "1.5.5s", "9999999h", "5µ", "1e3s"] {
        assert!(text.parse::<Duration>().is_err(), "{text}");
    }
}

#[test]
fn quantities_read_as_kubernetes_reads_them() {
    let cases = [
        ("4", 4000),
        ("500m", 500),
        ("0.1", 100),
        ("1n", 1),
        ("1k", 1_000_000),
        ("1.5Ki", 1_536_000),
        ("12e2", 1_200_000),
        ("1E-3", 1),
        ("+2.", 2000),
        ("1e99999", i64::MAX),
    ];
    for (text, millis) in cases {
        assert_eq!(text.parse::<Quantity>().map(Quantity::millis).ok(), Some(millis), "{text}");
    }
    for text in ["", "Gi", "-1", "1GB", "1 Gi", "1.2.3", "1K", "1e", "."] {
        assert!(text.parse::<Quantity>().is_err(), "{text}");
    }
    assert_eq!(serde_json::from_value::<Quantity>(json!(0.5)).map(Quantity::millis).ok(), Some(500));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn what_is_printed_reads_back(number in 0..i64::MAX, shift in 0..60u32) {
        let number = number >> shift;
        for quantity in [Quantity::from_millis(number), Quantity::from_units(number), Quantity::from_units(number >> 20 << 20)] {
            prop_assert_eq!(quantity.to_string().parse::<Quantity>().ok(), Some(quantity));
        }
        let duration = Duration::millis(number.unsigned_abs() % 9_000_000_000_000);
        prop_assert_eq!(duration.to_string().parse::<Duration>().ok(), Some(duration));
    }

    /// The expected value comes from whole-number arithmetic on the parts.
    #[test]
    fn a_quantity_is_its_number_times_its_suffix_rounded_up(whole in 0..1_000_000u128, thousandths in 0..1000u128, suffix in 0..9usize) {
        let scales = [("n", 1, 1_000_000_000), ("m", 1, 1000), ("", 1, 1), ("k", 1000, 1), ("G", 1_000_000_000, 1), ("Ki", 1 << 10, 1), ("Gi", 1 << 30, 1), ("e3", 1000, 1), ("E-2", 1, 100)];
        let (suffix, times, over) = scales[suffix];
        let millis = ((whole * 1000 + thousandths) * times).div_ceil(over);
        let parsed: Quantity = format!("{whole}.{thousandths:03}{suffix}").parse().unwrap();
        prop_assert_eq!((parsed.millis() as u128, parsed.units() as u128), (millis, millis.div_ceil(1000)));
    }

    #[test]
    fn a_duration_is_the_sum_of_its_terms(terms in prop::collection::vec((0..10_000u64, 0..4usize), 1..6)) {
        let units = [("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];
        let text: String = terms.iter().map(|(number, unit)| format!("{number}{}", units[*unit].0)).collect();
        let millis = terms.iter().map(|(number, unit)| number * units[*unit].1).sum();
        prop_assert_eq!(text.parse::<Duration>().ok(), Some(Duration::millis(millis)));
    }

    #[test]
    fn no_text_makes_a_parser_panic_or_lose_the_text(text in "[0-9.+eEhmsunKMGiµ -]{0,50}") {
        let quoted = format!("{text:?}");
        prop_assert!(text.parse::<Quantity>().err().is_none_or(|error| error.to_string().contains(&quoted)));
        prop_assert!(text.parse::<Duration>().err().is_none_or(|error| error.to_string().contains(&quoted)));
    }
}

/// The API server wrote the default of `maxStagger` into every policy, until that field was removed.
#[test]
fn a_stored_policy_with_a_removed_field_keeps_its_other_settings() {
    let stored = policy().with_spec(json!({"scaleUp": {"maxStagger": "5m", "newPodDelay": "1m"}}));
    let read: AutoscalingPolicy = parse(stored.with(json!({"apiVersion": "tidegate.dev/v1"}))).unwrap();
    assert_eq!(read.spec.scale_up.new_pod_delay, Duration::minutes(1));
}

/// Records in these formats exist in users' clusters, so every later version must read and write them unchanged.
#[test]
fn stored_records_keep_their_format() {
    fn assert_kept<T: serde::Serialize + serde::de::DeserializeOwned>(stored: Value) -> T {
        let read: T = serde_json::from_value(stored.clone()).expect("it is readable");
        assert_eq!(json!(read), stored);
        read
    }
    let time = "2030-01-01T00:00:00Z";
    let backoff = json!({"failures": 2, "at": time, "until": time, "message": "out of stock"});
    assert_kept::<Ledger>(json!({
        "template": "uid", "inheritedUntil": time, "lastScaleUp": time, "launchBackoff": backoff, "shapeBackoffs": {"00ff": backoff}, "sizeSet": 3,
        "orders": [{"before": 1, "wanted": 3, "at": time, "confirmed": true, "newestPod": time, "layouts": [{"nodes": 2, "pods": {"00ff": 4}}]}],
        "definition": {"digest": "00ff", "since": time, "allocatable": {"cpu": "3900m", "memory": "7Gi"}, "volumeLimits": {EBS: 25}},
        "reversal": {"manager": "argocd-controller", "size": 1, "at": time, "repeated": true, "generation": 1},
    }));
    assert_kept::<Ledger>(json!(Ledger::default()).with(json!({
        "prices": {"currency": "USD", "onDemand": {"m5.xlarge": 0.192}, "spot": {"m5.xlarge": {"us-east-1a": 0.07}}},
    })));
    let lanes = json!({"value": "8", "requestPolicy": {"default": "1", "validRange": {"min": "1", "max": "4", "step": "1"}}});
    let counters = json!([{"name": "gpu", "counters": {"memory": {"value": "40Gi"}}}]);
    let device = json!({
        "name": "gpu-0", "attributes": {"a": {"int": 1}, "b": {"bool": true}, "c": {"string": "x"}, "d": {"version": "1.0.0"}},
        "capacity": {"lanes": lanes}, "consumesCounters": counters, "allowMultipleAllocations": true, "bindsToNode": true,
    });
    let pool = json!({"driver": GPU_DRIVER, "slices": [{"driver": GPU_DRIVER, "devices": [device], "sharedCounters": counters}]});
    assert_kept::<Ledger>(json!({
        "template": "uid", "definition": {"digest": "", "pools": [pool], "missingFeatures": ["VolumeBindMountOptions"]},
    }));
    assert_kept::<CloudGroup>(
        json!({"size": 1, "launches": 2, "machines": [{"number": 2, "launched": time, "terminating": true}]}),
    );
    let removal_record: RemovalRecord = assert_kept(json!({
        "reason": "Empty", "phase": "Draining", "since": time, "providerID": "p", "template": "t", "provider": "clusterAPI",
        "group": "MachineDeployment/default/workers", "instance": "i", "taints": ["tidegate.dev/retiring"], "refusedSince": time,
        "detachingSince": time,
    }));
    assert_eq!(removal_record.phase, Phase::Draining);
    assert_kept::<RemovalRecord>(json!(removal_record).with(json!({
        "owners": ["uid"], "successors": {"default/web-0": {"owner": "uid", "node": "n"}},
        "labels": ["node.kubernetes.io/exclude-from-external-load-balancers"],
        "departure": {"since": time, "addresses": {"default/web": ["10.0.0.1"]}, "emptiedSince": time, "reported": time},
    })));
    assert_kept::<RemovalRecord>(
        json!(removal_record).with(json!({"reason": "Unhealthy", "repair": "Relaunch"})),
    );
    assert_kept::<Ledger>(json!({
        "template": "uid", "definition": {"digest": ""},
        "repairs": [{"node": "uid", "diagnosed": time, "at": time, "isSuspect": true, "generation": 1}],
    }));
    assert_kept::<Ledger>(json!({
        "template": "uid", "definition": {"digest": ""}, "incomplete": true, "overspill": backoff, "overspillNodes": ["uid"],
        "swapPause": backoff,
        "orders": [{"before": 1, "wanted": 3, "at": time, "confirmed": true, "replacements": 1, "makesUp": true}],
    }));
    assert_kept::<Ledger>(json!({
        "template": "uid", "definition": {"digest": ""}, "lastShrink": {"size": 2, "at": time},
        "shrinkReversal": {"manager": "kustomize-controller", "size": 4, "at": time, "repeated": true, "generation": 1},
        "termination": {"instance": "b", "earlier": ["a"], "at": time, "sizeBefore": 3, "others": 2, "newest": time, "accepted": true},
    }));
    for reason in ["Replaced", "Interrupted", "Drifted", "Expired", "Requested"] {
        assert_kept::<RemovalRecord>(json!(removal_record).with(json!({"reason": reason})));
    }
    assert_kept::<RemovalRecord>(
        json!(removal_record).with(json!({"reason": "Drifted", "relaunches": true})),
    );
    assert_kept::<Ledger>(json!({
        "template": "uid", "definition": {"digest": ""}, "declarations": {"current": ["a=b"], "changed": {"a=b": time}},
        "trial": {"definition": "00ff", "since": time, "owners": ["uid"], "result": {"at": time, "failure": "f"}},
    }));
    assert_kept::<Interruption>(
        json!({"cause": "Termination", "at": time, "deadline": time, "hook": {"group": "g", "name": "h"}}),
    );
    assert_kept::<SurgeRecord>(json!({"templateHash": "5d8f7c9b6", "available": 1, "since": time}));
    assert_kept::<Diagnosis>(
        json!({"policy": "p", "probe": "a", "action": "Replace", "since": time, "confirmed": time, "bornBroken": true}),
    );
    assert_kept::<AgentReport>(
        json!({"until": time, "readings": {"p/a": {"state": "Failing", "since": time, "message": "m"}}}),
    );
    let fault = json!({"boot": "b", "rule": "00ff", "text": "m", "since": time, "sequence": 7, "cleared": time, "last": time});
    let reading = json!({"state": "Failing", "since": time, "message": "m", "reason": "DockerHung"});
    assert_kept::<AgentReport>(
        json!({"until": time, "readings": {"p/a": reading}, "kernelFaults": {"p/a": fault}}),
    );
    assert_kept::<AgentReport>(
        json!({"until": time, "readings": {"p/a": reading}, "failingChecks": {"p/a": "00ff"}}),
    );
    let message = "HealthProbePolicy p, probe a: port 1: refused";
    assert_eq!(
        Attribution::read(message).map(|it| (it.message(), it.probe)),
        Some((message.into(), "a".into()))
    );
    #[cfg(feature = "grpc")]
    assert_kept::<tidegate::cloud::grpc::GroupRecord>(json!({
        "server": {"address": "a:1", "tlsSecretName": "s", "timeout": "5s", "resizeTimeout": "2m"}, "firstSeen": {"00ff": 0},
        "endings": {"fake://i": {"until": time, "sizeBefore": 2, "isConfirmed": false}}, "rising": [3, time], "replacing": ["fake://i", 2],
    }));
    assert_kept::<Acknowledgement>(
        json!({"binding": "default/web", "mark": time, "state": "Drained", "since": time}),
    );
    assert_kept::<OwnedResources>(json!({
        "group": "arn", "targets": [{"id": "10.0.0.1", "port": 8080}],
        "openings": [{"securityGroup": "sg-1", "protocol": "TCP", "ports": [80, 80], "source": "10.0.0.0/16"}],
    }));
    assert_kept::<OwnedResources>(json!({
        "group": "arn", "targetType": "ip", "protocol": "TCP", "binding": "uid", "epoch": 1, "targets": [], "openings": [],
    }));
}
