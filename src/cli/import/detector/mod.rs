//! Imports node-problem-detector's monitors as probes.

mod logs;
mod monitors;
mod plugins;
mod workload;

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

pub(super) use self::monitors::adapt;
use super::{Import, config_files, file_name, flags::Flags};
use crate::{
    api::{HealthProbePolicy, parse_strictly},
    cli::files::Object,
};

/// The most that one HealthProbePolicy holds.
const MAX_PROBES: usize = 16;

fn component_probe(component: &str) -> Option<Value> {
    let (name, component) = match component {
        "kubelet" => ("kubelet", "Kubelet"),
        "cri" => ("container-runtime", "ContainerRuntime"),
        "kube-proxy" => ("kube-proxy", "KubeProxy"),
        _ => return None,
    };
    Some(json!({"name": name, "component": component}))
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
    /// Each of the detector's workloads gets policies of its own. Without one, every monitor in the input counts.
    pub(super) fn detector(&mut self, objects: &[Object]) {
        for (_, key, text) in config_files(objects) {
            if let Some(error) = monitors::syntax_error(text) {
                self.note(format!("{key} is not carried over: it is not valid JSON: {error}"));
            }
        }
        let detectors = Flags::find(objects, "node-problem-detector");
        if detectors.is_empty() {
            let read = |(_, key, text)| Some((key, Some(monitors::parse(text)?)));
            let mut monitors: Vec<_> = config_files(objects).filter_map(read).collect();
            monitors.sort_by_key(|(key, _)| file_name(key));
            let probes = self.probes_of(monitors.into_iter(), |_| false);
            self.add_health_policies(&probes, &json!({}));
        }
        for mut detector in detectors {
            let paths = workload::monitor_paths(&mut detector);
            if paths.is_empty() {
                self.note("node-problem-detector's flags name no monitor, so no probe is carried over: give its ConfigMap without its DaemonSet");
            }
            let probes = self.probes_of(
                paths.iter().map(|path| (&**path, workload::monitor_at(path, &detector, objects))),
                |path| workload::is_in_image(path, &detector),
            );
            let needs = workload::script_needs(&detector);
            if !needs.is_empty() && probes.iter().any(|probe| probe.get("script").is_some()) {
                self.note(format!(
                    "the detector's scripts also had {}: set what they use in the chart",
                    needs.join(", ")
                ));
            }
            let (selector, is_whole) = workload::node_selector(&detector.pod);
            if !is_whole && !probes.is_empty() {
                self.note("the detector's node affinity is not carried over, since it is no label selector: set the HealthProbePolicy's nodeSelector");
            }
            self.add_health_policies(&probes, &selector);
        }
    }

    /// The valid probes of the monitors at these paths. A monitor is `None` if the input lacks it.
    fn probes_of<'a>(
        &mut self,
        monitors: impl Iterator<Item = (&'a str, Option<Value>)>,
        is_in_image: impl Fn(&str) -> bool,
    ) -> Vec<Value> {
        let mut probes = Vec::new();
        for (path, monitor) in monitors {
            let file = file_name(path);
            let found = match monitor {
                Some(monitor) if monitors::is_of_statistics(&monitor) => {
                    Err("Tidegate exports no system statistics")
                }
                Some(monitor) if monitor["rules"].get(0).is_none() => Err("it has no rules"),
                Some(monitor) if monitor["plugin"] == "custom" => Ok(self.plugin_probes(file, &monitor)),
                Some(monitor) => Ok(self.log_probes(file, &monitor)),
                None if is_in_image(path) => self.shipped_probes(file),
                None => Err("its ConfigMap is missing, or holds no such monitor"),
            };
            let left_out = |why| self.note(format!("{file} is not carried over: {why}"));
            for probe in found.map_err(left_out).unwrap_or_default() {
                match problem_of(&probe) {
                    Some(problem) => {
                        self.note(format!("{file}: the probe {} is left out: {problem}", probe["name"]))
                    }
                    None => add_probe(&mut probes, probe),
                }
            }
        }
        probes
    }

    /// The probes for a monitor that node-problem-detector's image comes with.
    fn shipped_probes(&mut self, file: &str) -> Result<Vec<Value>, &'static str> {
        let built_in = |set: &str| {
            let name = if set == "Events" { "kernel-events".into() } else { probe_name(set) };
            json!({"name": name, "kernelLog": {"builtIn": set}})
        };
        let (component, timeout) = match file.trim_start_matches("windows-") {
            "health-checker-kubelet.json" => ("kubelet", "10s"),
            "health-checker-containerd.json" => ("cri", "60s"),
            "health-checker-kubeproxy.json" => ("kube-proxy", "10s"),
            // Older images have the rule for a read-only file system in this monitor too.
            "kernel-monitor.json" | "kernel-monitor-filelog.json" => {
                let sets = [
                    "Events",
                    "KernelDeadlock",
                    "ReadonlyFilesystem",
                    "XfsShutdown",
                    "CperHardwareErrorFatal",
                ];
                return Ok(sets.map(built_in).into());
            }
            "readonly-monitor.json" => return Ok(vec![built_in("ReadonlyFilesystem")]),
            _ => return Err("Tidegate has no such monitor, or its ConfigMap is missing"),
        };
        let args = ["--component", component, "--health-check-timeout", timeout];
        Ok(vec![self.health_check(file, &json!({"args": args}))?])
    }

    fn add_health_policies(&mut self, probes: &[Value], selector: &Value) {
        if probes.iter().any(|probe| probe["component"] != "KubeProxy") {
            self.note("some probes are run by the agent: set agent.enabled in the chart");
        }
        if probes.iter().any(|probe| probe.get("kernelLog").is_some()) {
            self.note("the agent must read the kernel's log: set agent.kernelLog in the chart");
        }
        for probes in probes.chunks(MAX_PROBES) {
            let mut spec = json!({"probes": probes});
            if *selector != json!({}) {
                spec["nodeSelector"] = selector.clone();
            }
            let name = match self.resources.iter().filter(|it| it.kind == "HealthProbePolicy").count() {
                0 => "default".into(),
                others => format!("default-{}", others + 1),
            };
            self.add::<HealthProbePolicy>(json!({"name": name}), spec);
        }
    }
}
