//! Turns a monitor of the kernel's log into `kernelLog` probes.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::Regex;
use serde_json::{Value, json};

use super::{Import, condition_of, probe_name};
use crate::api::{BuiltInRules, MAX_KERNEL_RULES, compile_kernel_pattern};

/// The shipped monitors read the kernel's log from the device, from the journal or from a file.
fn reads_kernel_log(monitor: &Value) -> bool {
    match monitor["plugin"].as_str() {
        Some("journald") => monitor["pluginconfig"]["source"] == "kernel",
        Some("filelog") => monitor["logpath"].as_str().is_some_and(|path| path.ends_with("/kern.log")),
        plugin => plugin == Some("kmsg"),
    }
}

impl Import {
    /// One probe for each condition, and one for the rules that only raise events.
    pub(super) fn log_probes(&mut self, file: &str, monitor: &Value) -> Vec<Value> {
        if !reads_kernel_log(monitor) {
            self.note(format!("{file} is not carried over: Tidegate reads only the kernel's log"));
            return Vec::new();
        } else if monitor["skiplist"].get(0).is_some() {
            self.note(format!("{file}: skipList is not carried over: narrow the patterns instead"));
        }
        let mut by_condition = BTreeMap::<_, Vec<_>>::new();
        for rule in monitor["rules"].as_array().into_iter().flatten() {
            match pattern_of(rule) {
                Ok(pattern) => by_condition
                    .entry(condition_of(rule))
                    .or_default()
                    .push(json!({"reason": rule["reason"], "pattern": pattern})),
                Err(why) => {
                    self.note(format!("{file}: the rule {} is not carried over: {why}", rule["reason"]))
                }
            }
        }
        if by_condition.keys().any(Option::is_some) {
            self.note(format!("{file}: a condition counts every record since the boot, whatever the lookback was. Before you add a remediation, use a builtIn set, or extend its patterns to match from the record's first character, with ^"));
        }
        let probe = |condition: Option<&str>, rules: &[Value]| {
            let mut probe = json!({"name": probe_name(condition.unwrap_or("kernel-events")), "kernelLog": {"rules": rules}});
            condition.into_iter().for_each(|kind| probe["conditionType"] = kind.into());
            probe
        };
        let sets = by_condition
            .iter()
            .flat_map(|(kind, rules)| rules.chunks(MAX_KERNEL_RULES).map(|it| (*kind, it)));
        sets.map(|(condition, rules)| probe(condition, rules)).collect()
    }
}

/// node-problem-detector matches a pattern only at the end of a record, so the result says so.
fn pattern_of(rule: &Value) -> Result<String, &'static str> {
    let stated = in_rust_syntax(rule["pattern"].as_str().ok_or("it has no pattern")?);
    let pattern = if stated.contains('|') { format!("(?:{stated})$") } else { format!("{stated}$") };
    match compile_kernel_pattern(&pattern) {
        // The usual rule for OOMKilling spans two records, and the built-in one needs only the second.
        _ if spans_records(&stated) => {
            let built_in = BuiltInRules::Events.rules().iter().find(|(reason, _)| rule["reason"] == *reason);
            let of_event = built_in.filter(|_| condition_of(rule).is_none());
            of_event.map(|(_, pattern)| pattern.to_string()).ok_or("its pattern spans several records")
        }
        Ok(regex) if !regex.is_match(b"") => Ok(pattern),
        Ok(_) => Err("its pattern matches every record"),
        Err(_) => Err(
            r"its pattern is too large, or is no Rust regular expression: escape each literal {, and write \Q...\E out",
        ),
    }
}

/// Go reads `\<` and `\>` as those characters, where Rust reads them as the edges of a word.
fn in_rust_syntax(pattern: &str) -> String {
    let parts = pattern.split(r"\\").map(|part| part.replace(r"\<", "<").replace(r"\>", ">"));
    Vec::from_iter(parts).join(r"\\")
}

/// The detector matches its last records as the lines of one text.
fn spans_records(pattern: &str) -> bool {
    static NEWLINE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\n|\\n|\[\\s\\S\]|\(\?[imU]*s").expect("the pattern is a constant"));
    NEWLINE.is_match(&pattern.replace(r"[^\n", ""))
}
