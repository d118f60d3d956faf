//! From the kernel's records to readings and events.

use std::time::Duration;

use tidegate::{
    api::{HealthProbePolicy, KernelFault, ProbeState::*, Time, parse},
    planner::health::KernelCheck,
    probes::kernel::{Matcher, Record},
};

use crate::prelude::*;

const NOW: Time = Time::from_timestamp(1_800_000_000, 0).unwrap();
const CONDITIONS: [&str; 5] =
    ["KernelDeadlock", "ReadonlyFilesystem", "XfsShutdown", "CperHardwareErrorFatal", "GPUFault"];
const READ_ONLY: &str = "EXT4-fs (nvme0n1p1): Remounting filesystem read-only";
const OOM: &str = "Memory cgroup out of memory: Killed process 81 (java) total-vm:9kB, anon-rss:8kB, file-rss:0kB, shmem-rss:0kB";

/// A record for each rule of node-problem-detector's kernel and read-only monitors, then newer forms, and those of GPUs.
/// Each has the rule's condition, if any, and its reason.
const SAMPLES: [(&str, &str, &str); 23] = [
    ("", "OOMKilling", OOM),
    ("", "TaskHung", "INFO: task jbd2/sda1-8:312 blocked for more than 120 seconds."),
    ("", "UnregisterNetDevice", "unregister_netdevice: waiting for lo to become free. Usage count = 1"),
    ("", "KernelOops", "BUG: unable to handle kernel NULL pointer dereference at 0000000000000078"),
    ("", "KernelOops", "divide error: 0000 [#1] SMP"),
    (
        "",
        "Ext4Error",
        "EXT4-fs error (device sda1): ext4_lookup:1855: inode #2: comm ls: iget: bad extra_isize",
    ),
    ("", "Ext4Warning", "EXT4-fs warning (device sda1): ext4_dx_add_entry:2516: Directory index full"),
    ("", "IOError", "Buffer I/O error on dev sda1, logical block 0, lost sync page write"),
    (
        "",
        "MemoryReadError",
        "EDAC MC0: 1 CE memory read error on CPU_SrcID#0_Ha#0_Chan#1_DIMM#0 (channel:1 slot:0)",
    ),
    ("", "CperHardwareErrorCorrected", "{1}[Hardware Error]: event severity: corrected"),
    ("", "CperHardwareErrorRecoverable", "{2}[Hardware Error]: event severity: recoverable"),
    ("XfsShutdown", "XfsHasShutdown", "XFS (dm-0): Log I/O Error Detected. Shutting down filesystem."),
    ("CperHardwareErrorFatal", "CperHardwareErrorFatal", "[Hardware Error]: event severity: fatal"),
    ("KernelDeadlock", "DockerHung", "INFO: task docker:20744 blocked for more than 120 seconds."),
    ("ReadonlyFilesystem", "FilesystemIsReadOnly", READ_ONLY),
    ("", "KernelOops", "BUG: kernel NULL pointer dereference, address: 0000000000000000"),
    ("", "GPUXidError", "NVRM: Xid (PCI:0000:af:00): 13, pid=1234, name=python"),
    ("GPUFault", "GPUFellOffTheBus", "NVRM: Xid (PCI:0000:3b:00): 79, pid=0, GPU has fallen off the bus."),
    (
        "GPUFault",
        "GPUMemoryError",
        "NVRM: Xid (PCI:0000:3b:00): 48, pid=7, An uncorrectable double bit error",
    ),
    (
        "GPUFault",
        "GPUFirmwareError",
        "NVRM: Xid (PCI:0000:3b:00): 119, pid=7, Timeout waiting for RPC from GSP!",
    ),
    ("GPUFault", "GPUMemoryError", "NVRM: Xid (PCI:0000:01:00 GPU-I:05 GPU-CI:00): 48, pid=7, name=python"),
    ("XfsShutdown", "XfsHasShutdown", "XFS (dm-0): Filesystem has been shut down due to log error (0x2)."),
    ("GPUFault", "GPUResetFailed", "amdgpu 0000:03:00.0: amdgpu: GPU reset(2) failed"),
];

fn check(log: Value) -> KernelCheck {
    KernelCheck {
        has_condition: log["builtIn"] != "Events",
        log: serde_json::from_value(log).unwrap(),
        raises_events: true,
    }
}

fn built_in(set: &str) -> Matcher {
    Matcher::new(check(json!({"builtIn": set})), "boot", None, NOW)
}

fn record(sequence: u64, text: &str) -> Record<'_> {
    Record { sequence, since_boot: Duration::from_millis(sequence), text }
}

/// The reason of the event or of the failure that one record leads to.
fn reason_for(mut matcher: Matcher, text: &str) -> Option<String> {
    let event = matcher.observe(&record(1, text), Duration::ZERO, NOW);
    event.map(|it| it.reason).or(matcher.reading(NOW).reason)
}

#[test]
fn each_sample_raises_its_event_or_its_condition_and_no_other_condition() {
    for (condition, reason, text) in SAMPLES {
        let set = if condition.is_empty() { "Events" } else { condition };
        assert_eq!(reason_for(built_in(set), text).as_deref(), Some(reason), "{text}");
        for other in CONDITIONS.iter().filter(|it| **it != condition) {
            assert_eq!(reason_for(built_in(other), text), None, "{other}: {text}");
        }
    }
}

#[test]
fn text_that_a_record_only_quotes_raises_no_condition() {
    for (condition, _, text) in SAMPLES.iter().filter(|it| !it.0.is_empty()) {
        assert_eq!(reason_for(built_in(condition), &format!("audit: type=1400 name={text}")), None);
    }
}

#[test]
fn only_the_kernels_own_records_are_read() {
    let text = |line| Record::parse(line).map(|it| (it.sequence, it.since_boot.as_secs(), it.text));
    assert_eq!(text("3,17,2000000,-,caller=T1;a; b\n"), Some((17, 2, "a; b")));
    for line in ["12,18,2,-;by a program", "30,19,2,-;by systemd", " DEVICE=3,1,2;x", "3,x,2,-;y", "3;z", ""]
    {
        assert_eq!(text(line), None, "{line}");
    }
}

#[test]
fn a_condition_clears_after_the_quiet_time_which_each_match_starts_again() {
    let quiet = check(json!({"builtIn": "ReadonlyFilesystem", "clearAfter": "10m"}));
    let mut matcher = Matcher::new(quiet, "boot", None, NOW);
    let minute = |count: u64| NOW + Duration::from_secs(60 * count);
    matcher.observe(&record(1, READ_ONLY), Duration::from_secs(3600), NOW);
    assert_eq!(matcher.reading(NOW).state, Passing);

    matcher.observe(&record(2, READ_ONLY), Duration::from_secs(60), NOW);
    let first = matcher.reading(NOW);
    assert_eq!((first.state, first.since), (Failing, NOW));
    matcher.observe(&record(3, READ_ONLY), Duration::ZERO, minute(5));
    assert_eq!((matcher.reading(minute(14)), matcher.reading(minute(15)).state), (first, Passing));
}

#[test]
fn a_fault_outlasts_a_restart_and_its_record_but_not_a_reboot_or_its_rule() {
    let mut first = built_in("ReadonlyFilesystem");
    first.observe(&record(1, READ_ONLY), Duration::ZERO, NOW);
    let stored: KernelFault = serde_json::from_value(json!(first.fault(NOW))).unwrap();
    let later = NOW + Duration::from_secs(86_400);
    let after = |set, boot| {
        Matcher::new(check(json!({"builtIn": set})), boot, Some(stored.clone()), later).reading(later)
    };
    assert_eq!(after("ReadonlyFilesystem", "boot"), first.reading(NOW));
    assert_eq!([after("ReadonlyFilesystem", "next").state, after("XfsShutdown", "boot").state], [Passing; 2]);
}

#[test]
fn a_fault_outlasts_a_change_of_its_pattern_if_its_record_still_matches() {
    let with = |pattern| check(json!({"rules": [{"reason": "Bad", "pattern": pattern}]}));
    let mut first = Matcher::new(with("read-only"), "boot", None, NOW);
    first.observe(&record(1, READ_ONLY), Duration::ZERO, NOW);
    let after = |pattern| Matcher::new(with(pattern), "boot", first.fault(NOW), NOW).reading(NOW);
    assert_eq!(after("^EXT4-fs .nvme0n1p1.: Remounting"), first.reading(NOW));
    assert_eq!(after("^EXT4-fs .sda1.: Remounting").state, Passing);
}

#[test]
fn a_longer_quiet_time_does_not_bring_a_cleared_fault_back() {
    let mut matcher =
        Matcher::new(check(json!({"builtIn": "ReadonlyFilesystem", "clearAfter": "3s"})), "boot", None, NOW);
    matcher.observe(&record(1, READ_ONLY), Duration::ZERO, NOW);
    let later = NOW + Duration::from_secs(60);
    let mut matcher =
        Matcher::new(check(json!({"builtIn": "ReadonlyFilesystem"})), "boot", matcher.fault(later), later);
    matcher.observe(&record(1, READ_ONLY), Duration::from_secs(60), later);
    assert_eq!(matcher.reading(later).state, Passing);
    matcher.observe(&record(2, READ_ONLY), Duration::ZERO, later);
    assert_eq!((matcher.reading(later).state, matcher.reading(later).since), (Failing, later));
}

#[test]
fn a_flood_raises_five_events_a_minute_and_a_second_reading_gives_them_the_same_names() {
    let ids = |age| -> Vec<_> {
        let mut matcher = built_in("Events");
        let events =
            (0..1200).filter_map(|it| matcher.observe(&record(it * 100, OOM), Duration::from_secs(age), NOW));
        events.map(|event| event.id).collect()
    };
    assert_eq!((ids(0).len(), ids(600), ids(3600)), (10, ids(0), vec![]));
}

#[test]
fn a_mistake_in_a_probe_is_named_with_its_fix() {
    let with = |pattern| json!({"kernelLog": {"rules": [{"reason": "Bad", "pattern": pattern}]}});
    let cases = [
        (with("(disk"), "must be a regular expression: unclosed group"),
        (with(".*"), "matches every record"),
        (with("(a{999}){999}"), "size limit"),
        (with("disk").with(json!({"remediation": {"action": "Replace"}})), "set conditionType"),
        (with("disk").with(json!({"prober": "Operator"})), "remove prober"),
        (json!({"script": {"file": "a"}, "remediation": {"action": "Taint"}}), "set conditionType"),
        (json!({"kernelLog": {}}), "set builtIn, rules or both"),
        (json!({"script": {"file": "../../bin/sh"}}), "without its folder"),
        (json!({"script": {"file": ".."}}), "without its folder"),
    ];
    for (probe, fix) in cases {
        let policy = object("HealthProbePolicy", "p", json!({"probes": [probe.with(json!({"name": "a"}))]}));
        let error =
            parse::<HealthProbePolicy>(policy.with(json!({"apiVersion": "tidegate.dev/v1"}))).unwrap_err();
        assert!(error.to_string().contains(fix), "{error}");
    }
}
