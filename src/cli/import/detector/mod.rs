//! Imports node-problem-detector's monitors as probes.

mod logs;
mod plugins;

use std::{collections::BTreeMap, sync::LazyLock};

use regex::Regex;
use serde_json::{Value, json};

use super::{Import, config_files, file_name, flags::Flags};
use crate::{
    api::{HealthProbePolicy, parse_strictly},
    cli::files::Object,
};

/// The most that one HealthProbePolicy holds.
const MAX_PROBES: usize = 16;

fn is_monitor(document: &Value) -> bool {
    (document["plugin"].is_string() && document["rules"].is_array()) || is_stats_monitor(document)
}

fn is_stats_monitor(document: &Value) -> bool {
    document["invokeInterval"].is_string()
}

/// A monitor's own file counts as a ConfigMap that holds it.
pub(crate) fn adapt(file: &str, document: Value) -> Value {
    if !is_monitor(&document) {
        return document;
    }
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {}, "data": {file_name(file): document.to_string()}})
}

fn component_probe(component: &str) -> Option<Value> {
    let (name, component) = match component {
        "kubelet" => ("kubelet", "Kubelet"),
        "cri" => ("container-runtime", "ContainerRuntime"),
        "kube-proxy" => ("kube-proxy", "KubeProxy"),
        _ => return None,
    };
    Some(json!({"name": name, "component": component}))
}

/// The probes for a monitor that node-problem-detector's image comes with.
fn shipped_probes(file: &str) -> Vec<Value> {
    let built_in = |set: &&str| {
        let name = if *set == "Events" { "kernel-events".into() } else { probe_name(set) };
        json!({"name": name, "kernelLog": {"builtIn": set}})
    };
    let component = |name| Vec::from_iter(component_probe(name));
    match file.trim_start_matches("windows-") {
        "health-checker-kubelet.json" => component("kubelet"),
        "health-checker-containerd.json" => component("cri"),
        "health-checker-kubeproxy.json" => component("kube-proxy"),
        // Older images have the rule for a read-only file system in this monitor too.
        "kernel-monitor.json" | "kernel-monitor-filelog.json" => {
            let sets =
                ["Events", "KernelDeadlock", "ReadonlyFilesystem", "XfsShutdown", "CperHardwareErrorFatal"];
            sets.iter().map(built_in).collect()
        }
        "readonly-monitor.json" => vec![built_in(&"ReadonlyFilesystem")],
        _ => Vec::new(),
    }
}

/// The condition that a rule sets. A temporary rule only raises events.
fn condition_of(rule: &Value) -> Option<&str> {
    rule["condition"].as_str().filter(|_| rule["type"] != "temporary")
}

/// A condition type or a reason as a probe's name, such as `ntp-problem` for `NTPProblem`.
fn probe_name(text: &str) -> String {
    static WORD_START: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("[A-Z][a-z]").expect("the pattern is a constant"));
    let spaced = WORD_START.replace_all(text, " $0").to_ascii_lowercase();
    let words: Vec<_> =
        spaced.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty()).collect();
    // This leaves room for a number that tells equal names apart.
    words.join("-").chars().take(56).collect::<String>().trim_end_matches('-').into()
}

/// Why the API server would refuse the probe. One such probe must not cost the policy its others.
fn problem_of(probe: &Value) -> Option<String> {
    let policy = json!({"apiVersion": "tidegate.dev/v1", "kind": "HealthProbePolicy", "metadata": {"name": "default"}, "spec": {"probes": [probe]}});
    let problem = parse_strictly::<HealthProbePolicy>(policy).err()?;
    Some(problem.to_string().replace("spec.probes[0].", ""))
}

/// Adds the probe under a name of its own, unless it repeats another.
fn add_probe(probes: &mut Vec<Value>, mut probe: Value) {
    let is_same = |known: &Value| match probe.get("component") {
        Some(component) => known["component"] == *component,
        None => ["kernelLog", "script", "conditionType"].iter().all(|it| known[it] == probe[it]),
    };
    if !probes.iter().any(is_same) {
        let stem = probe["name"].as_str().unwrap_or_default().to_owned();
        let mut names = [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}-{number}")));
        probe["name"] = json!(names.find(|name| probes.iter().all(|known| known["name"] != *name)));
        probes.push(probe);
    }
}

impl Import {
    pub(super) fn detector(&mut self, objects: &[Object]) {
        let read = |(_, key, text)| Some((key, serde_json::from_str(text).ok().filter(is_monitor)?));
        let monitors: BTreeMap<&str, Value> = config_files(objects).filter_map(read).collect();
        let mut detectors = Flags::find(objects, "node-problem-detector");
        let mut files: Vec<_> = detectors.iter_mut().flat_map(monitor_files).collect();
        if detectors.is_empty() {
            files.extend(monitors.keys().map(ToString::to_string));
        } else if files.is_empty() {
            self.note("node-problem-detector's flags name no monitor, so no probe is carried over: give its ConfigMap without its DaemonSet");
        }
        let mut probes = Vec::<Value>::new();
        for file in &files {
            let found = match monitors.get(file.as_str()) {
                Some(monitor) if is_stats_monitor(monitor) => {
                    self.note(format!("{file} is not carried over: Tidegate exports no system statistics"));
                    continue;
                }
                Some(monitor) if monitor["rules"].get(0).is_none() => {
                    self.note(format!("{file} is not carried over: it has no rules"));
                    continue;
                }
                Some(monitor) if monitor["plugin"] == "custom" => self.plugin_probes(file, monitor),
                Some(monitor) => self.log_probes(file, monitor),
                None => shipped_probes(file),
            };
            if found.is_empty() && !monitors.contains_key(file.as_str()) {
                self.note(format!(
                    "{file} is not carried over: Tidegate has no such monitor, or its ConfigMap is missing"
                ));
            }
            for probe in found {
                match problem_of(&probe) {
                    Some(problem) => {
                        self.note(format!("{file}: the probe {} is left out: {problem}", probe["name"]))
                    }
                    None => add_probe(&mut probes, probe),
                }
            }
        }
        if probes.iter().any(|probe| probe["component"] != "KubeProxy") {
            self.note("some probes are run by the agent: set agent.enabled in the chart");
        }
        if probes.iter().any(|probe| probe.get("kernelLog").is_some()) {
            self.note("the agent must read the kernel's log: set agent.kernelLog in the chart");
        }
        let selector =
            detectors.first().filter(|_| detectors.len() == 1).and_then(|it| it.node_selector.as_ref());
        for (index, probes) in probes.chunks(MAX_PROBES).enumerate() {
            let mut spec = json!({"probes": probes});
            selector.into_iter().for_each(|labels| spec["nodeSelector"] = json!({"matchLabels": labels}));
            let name = if index == 0 { "default".into() } else { format!("default-{}", index + 1) };
            self.add::<HealthProbePolicy>(json!({"name": name}), spec);
        }
    }
}

fn monitor_files(flags: &mut Flags) -> Vec<String> {
    let names = flags.rest().filter(|flag| flag.starts_with("config.") || flag.ends_with("-monitors"));
    let lists: Vec<_> =
        Vec::from_iter(names.map(String::from)).iter().flat_map(|name| flags.take_all(name)).collect();
    lists
        .iter()
        .flat_map(|list| list.split(','))
        .filter(|path| !path.is_empty())
        .map(|path| file_name(path).into())
        .collect()
}
