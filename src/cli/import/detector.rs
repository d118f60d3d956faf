//! Imports node-problem-detector's health checks as probes.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    Import,
    autoscaler::{boolean, duration},
    config_files, file_name,
    flags::Flags,
};
use crate::{api::HealthProbePolicy, cli::files::Object};

/// The health checks that node-problem-detector's image comes with, by the end of their files' names.
const SHIPPED: [(&str, &str); 3] = [
    ("health-checker-kubelet.json", "kubelet"),
    ("health-checker-containerd.json", "cri"),
    ("health-checker-kubeproxy.json", "kube-proxy"),
];

fn is_monitor(document: &Value) -> bool {
    document["plugin"].is_string() && document["rules"].is_array()
}

/// A monitor's own file counts as a ConfigMap that holds it.
pub(crate) fn adapt(file: &str, document: Value) -> Value {
    if !is_monitor(&document) {
        return document;
    }
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {}, "data": {file_name(file): document.to_string()}})
}

fn probe_of(component: &str) -> Option<Value> {
    let (name, component) = match component {
        "kubelet" => ("kubelet", "Kubelet"),
        "cri" => ("container-runtime", "ContainerRuntime"),
        "kube-proxy" => ("kube-proxy", "KubeProxy"),
        _ => return None,
    };
    Some(json!({"name": name, "component": component}))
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
            let found =
                match (monitors.get(file.as_str()), SHIPPED.iter().find(|(name, _)| file.ends_with(name))) {
                    (Some(monitor), _) => self.probes_of(file, monitor),
                    (None, Some((_, component))) => Vec::from_iter(probe_of(component)),
                    (None, None) => {
                        self.note(format!(
                            "{file} is not carried over: it is no health check, or its ConfigMap is missing"
                        ));
                        continue;
                    }
                };
            for probe in found {
                probes.extend(probes.iter().all(|known| known["name"] != probe["name"]).then_some(probe));
            }
        }
        if probes.iter().any(|probe| probe["component"] != "KubeProxy") {
            self.note("the kubelet and the container runtime are probed by the agent: set agent.enabled in the chart");
        }
        if !probes.is_empty() {
            let mut spec = json!({"probes": probes});
            if let Some(labels) =
                detectors.first().filter(|_| detectors.len() == 1).and_then(|it| it.node_selector.as_ref())
            {
                spec["nodeSelector"] = json!({"matchLabels": labels});
            }
            self.add::<HealthProbePolicy>(json!({"name": "default"}), spec);
        }
    }

    fn probes_of(&mut self, file: &str, monitor: &Value) -> Vec<Value> {
        if monitor["plugin"] != "custom" {
            self.note(format!("{file} is not carried over: Tidegate reads no logs"));
            return Vec::new();
        }
        if monitor["rules"].get(0).is_none() {
            self.note(format!("{file} is not carried over: it has no rules"));
        }
        let mut probes = Vec::new();
        for rule in monitor["rules"].as_array().into_iter().flatten() {
            let words = rule["args"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let mut flags = Flags::parse(words.map(String::from).collect());
            let is_check =
                rule["path"].as_str().is_some_and(|path| file_name(path).starts_with("health-checker"));
            let component = flags.take("component").unwrap_or("kubelet".into());
            let Some(mut probe) = probe_of(&component).filter(|_| is_check) else {
                self.note(format!(
                    "{file}: the rule {} is not carried over: Tidegate runs no plugins",
                    rule["reason"]
                ));
                continue;
            };
            let settings = [
                ("conditionType", rule.get("condition").cloned()),
                ("period", duration(monitor["pluginConfig"]["invoke_interval"].as_str().unwrap_or("30s"))),
                ("timeout", duration(&flags.take("health-check-timeout").unwrap_or("10s".into()))),
                ("failureThreshold", Some(1.into())),
            ];
            settings
                .into_iter()
                .filter_map(|(field, value)| Some((field, value?)))
                .for_each(|(field, value)| probe[field] = value);
            if flags.take("enable-repair").and_then(|text| boolean(&text)) != Some(false.into()) {
                self.note(format!("{file}: Tidegate restarts no service: set remediation to have the node tainted or replaced"));
            }
            for flag in
                flags.rest().filter(|flag| !["cooldown-time", "loopback-time", "service"].contains(flag))
            {
                self.note(format!("{file}: --{flag} is not carried over"));
            }
            probes.push(probe);
        }
        probes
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
