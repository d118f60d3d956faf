//! Recognises and reads the files that configure node-problem-detector's monitors.

use serde_json::{Value, json};

/// Reads a monitor. Its keys come back in lower case, since the detector accepts them in any case.
pub(super) fn parse(text: &str) -> Option<Value> {
    Some(with_lower_case_keys(serde_json::from_str(text).ok()?)).filter(is_monitor)
}

/// Why a text that looks like a monitor cannot be read.
pub(super) fn syntax_error(text: &str) -> Option<serde_json::Error> {
    let has_key = |key| text.to_ascii_lowercase().contains(&format!("\"{key}\""));
    let looks_like_one = text.trim_start().starts_with('{') && has_key("plugin") && has_key("rules");
    looks_like_one.then(|| serde_json::from_str::<Value>(text).err())?
}

/// A monitor's own file counts as a ConfigMap without a name, whose key is the file's path.
pub(crate) fn adapt(file: &str, document: Value) -> Value {
    if document.get("kind").is_some() || !is_monitor(&with_lower_case_keys(document.clone())) {
        return document;
    }
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {}, "data": {file: document.to_string()}})
}

pub(super) fn is_of_statistics(monitor: &Value) -> bool {
    monitor["invokeinterval"].is_string()
}

fn is_monitor(document: &Value) -> bool {
    (document["plugin"].is_string() && document["rules"].is_array()) || is_of_statistics(document)
}

fn with_lower_case_keys(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(with_lower_case_keys).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(key, it)| (key.to_ascii_lowercase(), with_lower_case_keys(it))).collect()
        }
        other => other,
    }
}
