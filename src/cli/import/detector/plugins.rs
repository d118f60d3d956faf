//! Turns a custom plugin monitor into probes: of components for its health checks, and of scripts for the rest.

use serde_json::{Value, json};

use super::{Import, component_probe, condition_of, probe_name};
use crate::cli::import::{
    autoscaler::{boolean, duration},
    file_name,
    flags::Flags,
};

impl Import {
    pub(super) fn plugin_probes(&mut self, file: &str, monitor: &Value) -> Vec<Value> {
        let (rules, config) =
            (monitor["rules"].as_array().map_or(&[][..], Vec::as_slice), &monitor["pluginconfig"]);
        // A condition that turns True is an event too, so a script need not run twice.
        let is_repeated = |rule: &&Value| {
            let is_same = |other: &Value| ["path", "args", "reason"].iter().all(|it| other[it] == rule[it]);
            condition_of(rule).is_none() && rules.iter().any(|it| condition_of(it).is_some() && is_same(it))
        };
        let probe = |rule: &Value| {
            let mut probe = match file_name(rule["path"].as_str().unwrap_or_default()) {
                "health-checker" | "health-checker.exe" => self.health_check(file, rule),
                "log-counter" => Err("it counts records in the journal, which Tidegate does not read"),
                "" => Err("it has no path"),
                "sh" | "bash" | "dash" | "env" | "nsenter" | "chroot" | "python" | "python3" => {
                    Err("its program would let a policy run anything: put its command in a script")
                }
                program if program.ends_with(".ps1") => Err("the agent does not run on Windows"),
                _ => Ok(self.script(rule, config)),
            }
            .map_err(|why| {
                self.note(format!("{file}: the rule {} is not carried over: {why}", rule["reason"]))
            })
            .ok()?;
            set(&mut probe, "conditionType", condition_of(rule).map(Value::from));
            set(&mut probe, "period", duration(config["invoke_interval"].as_str().unwrap_or("30s")));
            probe["failureThreshold"] = 1.into();
            Some(probe)
        };
        rules.iter().filter(|rule| !is_repeated(rule)).filter_map(probe).collect()
    }

    pub(super) fn health_check(&mut self, file: &str, rule: &Value) -> Result<Value, &'static str> {
        let words = rule["args"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let mut flags = Flags::parse(words.map(String::from).collect());
        let component = flags.take("component").unwrap_or("kubelet".into());
        let mut probe = component_probe(&component).ok_or("Tidegate has no check of its component")?;
        set(&mut probe, "timeout", duration(&flags.take("health-check-timeout").unwrap_or("10s".into())));
        if flags.take("enable-repair").and_then(|text| boolean(&text)) != Some(false.into()) {
            self.note(format!(
                "{file}: Tidegate restarts no service: set remediation to have the node tainted or replaced"
            ));
        }
        for flag in flags.rest().filter(|flag| !["cooldown-time", "loopback-time", "service"].contains(flag))
        {
            self.note(format!("{file}: --{flag} is not carried over"));
        }
        Ok(probe)
    }

    fn script(&mut self, rule: &Value, config: &Value) -> Value {
        let path = rule["path"].as_str().unwrap_or_default();
        // All scripts share one folder, so a second one of the same name gets a number.
        let paths = self.script_paths.entry(file_name(path).into()).or_default();
        paths.extend((!paths.iter().any(|it| it == path)).then(|| path.into()));
        let program = &match paths.iter().position(|it| it == path) {
            Some(index @ 1..) => format!("{}-{}", index + 1, file_name(path)),
            _ => file_name(path).into(),
        };
        self.note(format!("put {path} in the ConfigMap of agent.scripts as {program}, and give the agent an image that can run it"));
        let name = probe_name(condition_of(rule).or(rule["reason"].as_str()).unwrap_or(program));
        let mut probe = json!({"name": name, "script": {"file": program}});
        ["args", "reason"].iter().for_each(|it| set(&mut probe["script"], it, rule.get(it).cloned()));
        let timeout = [&rule["timeout"], &config["timeout"]].into_iter().find_map(Value::as_str);
        set(&mut probe, "timeout", duration(timeout.unwrap_or("5s")));
        probe
    }
}

fn set(object: &mut Value, field: &str, value: Option<Value>) {
    value.into_iter().filter(|it| !it.is_null()).for_each(|value| object[field] = value);
}
