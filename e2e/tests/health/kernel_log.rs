//! The agent's kernel log and script probes. A file in the format of `/dev/kmsg` stands in for the kernel.

use std::{fs, io::Write, os::unix::fs::symlink};

use super::{agent::*, *};

const READ_ONLY: &str = "ReadonlyFilesystem";

#[tokio::test]
async fn kernel_records_and_scripts_raise_conditions_and_events_that_a_restart_neither_loses_nor_repeats() {
    let cluster = Cluster::start().await;
    let _operator = cluster.operator();
    let nodes = cluster.grow(template("general"), 2).await;
    let (node, log) = (&nodes[0], cluster.dir().join("kmsg"));
    cluster.kubectl(&["apply", "-f", MANIFEST]).expect("the manifest is accepted");
    let kubeconfig = kubeconfig_on(&cluster, node).await;
    symlink("/bin/sh", cluster.dir().join("sh")).expect("a link");
    let start = || {
        let paths = ["--kernel-log", &log.to_string_lossy(), "--scripts", &cluster.dir().to_string_lossy()];
        Process::start(kubeconfig.as_ref(), &[&["agent", "--node-name", node][..], &paths].concat())
    };
    let write = |priority: u8, sequence: u32, text: &str| {
        let mut file = fs::File::options().create(true).append(true).open(&log).expect("the log");
        // A time that the machine's own clock has not reached makes the record new.
        writeln!(file, "{priority},{sequence},{},-;{text}\n SUBSYSTEM=block", u64::MAX / 2)
            .expect("a record");
    };
    let script = |reason| json!({"file": "sh", "args": ["-c", "echo it is down; exit 1"], "reason": reason});
    let probes = [
        json!({"name": "events", "kernelLog": {"builtIn": "Events"}}),
        json!({"name": "disk", "kernelLog": {"builtIn": READ_ONLY}, "remediation": {"action": "Taint", "after": "0s"}}),
        json!({"name": "ntp", "script": script("NTPIsDown"), "conditionType": "NTPProblem"}),
        json!({"name": "dns", "script": script("DNSIsDown")}),
    ];
    let selector = json!({"nodeSelector": {"matchLabels": {"kubernetes.io/hostname": node}}});
    let policy_of = |probes: &[Value]| health_policy(probes).with_spec(selector.clone());
    cluster.apply(policy_of(&probes)).await;
    let process = start();
    let advises = async || {
        cluster.condition("Node", node, READ_ONLY).await["message"].to_string().contains("agent.kernelLog")
    };
    eventually("a log that is missing gives Unknown", advises).await;
    assert_eq!(cluster.await_node_condition(node, "NTPProblem", "True").await["reason"], "NTPIsDown");
    cluster.await_event(node, "DNSIsDown", "it is down").await;

    let read_only = "EXT4-fs (sda1): Remounting filesystem read-only";
    write(12, 1, read_only);
    write(3, 2, "Buffer I/O error on dev sda1, logical block 1");
    cluster.await_event(node, "IOError", "block 1").await;
    assert_eq!(
        cluster.await_node_condition(node, READ_ONLY, "False").await["reason"],
        "FilesystemIsNotReadOnly"
    );
    write(2, 3, read_only);
    assert_eq!(cluster.await_node_condition(node, READ_ONLY, "True").await["reason"], "FilesystemIsReadOnly");
    eventually("it is tainted", async || cluster.has_health_taint(node).await).await;

    // While no agent runs, the kernel overwrites the record of the condition, and logs another error.
    drop(process);
    fs::remove_file(&log).expect("it is removed");
    write(3, 2, "Buffer I/O error on dev sda1, logical block 1");
    write(3, 4, "Buffer I/O error on dev sda1, logical block 2");
    // A typo makes the policy unreadable while the new agent first reports, for another policy.
    let typo = json!({"name": "typo", "kernelLog": {"rules": [{"reason": "A", "pattern": "("}]}});
    cluster.apply(policy_of(&[&probes[..], &[typo]].concat())).await;
    cluster
        .apply(
            policy_of(&[json!({"name": "a", "kernelLog": {"rules": [{"reason": "A", "pattern": "never"}]}})])
                .with(json!({"metadata": {"name": "other"}})),
        )
        .await;
    let _process = start();
    let reports = async |text: &str| {
        cluster.condition("Node", node, "TidegateAgent").await["message"].to_string().contains(text)
    };
    eventually("the other policy is reported", async || reports("other/a").await).await;
    cluster.apply(policy_of(&probes)).await;
    cluster.await_event(node, "IOError", "block 2").await;
    let events = cluster.try_list_at("/api/v1/events?fieldSelector=reason=IOError").await.expect("events");
    assert_eq!(events.len(), 2);
    eventually("the corrected policy is reported", async || reports("FilesystemIsReadOnly").await).await;
    cluster.await_node_condition(node, READ_ONLY, "True").await;

    let as_agent = Api::connect(kubeconfig.as_ref()).await;
    let event = json!({
        "metadata": {"name": "e"}, "eventTime": "2026-01-01T00:00:00.000000Z", "type": "Warning", "reason": "A", "action": "A",
        "reportingController": "a", "reportingInstance": "a", "regarding": {"kind": "Node", "name": nodes[1]},
    });
    let path = "/apis/events.k8s.io/v1/namespaces/default/events?dryRun=All";
    let is_refused = async || {
        let reply = as_agent.send(http::Method::POST, path, "application/json", &event).await;
        reply.is_err_and(|error| error.to_string().contains("node that it runs on"))
    };
    eventually("an event about another node is refused", is_refused).await;
}
