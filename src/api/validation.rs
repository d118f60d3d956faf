//! Validation rules that several fields share. Each exists twice: for garde, and for the CRD's schema.

use std::{
    collections::BTreeMap,
    sync::{LazyLock, OnceLock},
};

use regex::Regex;
use serde_json::{Value, json};

use super::Duration;

pub(super) const LABEL_KEY: &str =
    "^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$";
pub(super) const LABEL_VALUE: &str = "^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$";
pub(super) const OBJECT_NAME: &str = "^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$";
pub(super) const MAX_ENTRIES: usize = 64;

/// The resources that Kubernetes itself defines, and those with a vendor's prefix.
const RESOURCE_NAME: &str = "^(cpu|memory|ephemeral-storage|pods|(hugepages|attachable-volumes)-.+|.+/.+)$";
pub(super) const NO_SUCH_RESOURCE: &str = "there is no such resource: write cpu, memory, ephemeral-storage, pods, hugepages-SIZE, or a name with its prefix, such as nvidia.com/gpu";
pub(super) const BAD_VALUE: &str = "a value must be up to 63 letters, digits, '-', '_' or '.'";
pub(super) const BAD_NAME: &str = "must be a Kubernetes name: lower-case letters, digits, '-' and '.'";
const TOO_OFTEN: &str = "must be at least 100ms";
const BAD_KEY: &str = "each key must be a name of up to 63 letters, digits, '-', '_' or '.', with an optional prefix such as example.com/";

pub(super) fn compiled(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is a constant")
}

/// A pattern that a string field must match, for both the schema and garde, with an example for the error message.
pub(super) struct Pattern {
    pub pattern: &'static str,
    example: &'static str,
    regex: OnceLock<Regex>,
}

impl Pattern {
    pub(super) const fn new(pattern: &'static str, example: &'static str) -> Self {
        Self { pattern, example, regex: OnceLock::new() }
    }

    pub(super) fn rule(&self) -> impl Fn(&String, &()) -> garde::Result {
        move |text, ()| {
            let regex = self.regex.get_or_init(|| compiled(self.pattern));
            require(regex.is_match(text), &format!("must look like {}", self.example))
        }
    }
}

pub(crate) fn is_label_key(text: &str) -> bool {
    static KEY: LazyLock<Regex> = LazyLock::new(|| compiled(LABEL_KEY));
    KEY.is_match(text)
}

pub(crate) fn is_label_value(text: &str) -> bool {
    static VALUE: LazyLock<Regex> = LazyLock::new(|| compiled(LABEL_VALUE));
    VALUE.is_match(text)
}

pub(crate) fn is_object_name(text: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| compiled(OBJECT_NAME));
    NAME.is_match(text)
}

pub(super) fn is_resource_name(text: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| compiled(RESOURCE_NAME));
    NAME.is_match(text)
}

pub(super) fn require(holds: bool, message: &str) -> garde::Result {
    if holds { Ok(()) } else { Err(garde::Error::new(message)) }
}

/// A CEL rule, as the value of `x-kubernetes-validations`.
pub(super) fn rule(rule: &str, message: &str) -> Value {
    json!([{"rule": rule, "message": message}])
}

pub(super) fn positive(duration: &Duration, _: &()) -> garde::Result {
    require(*duration > Duration::ZERO, "must be longer than 0s")
}

pub(super) fn positive_rule() -> Value {
    rule("duration(self) > duration('0s')", "must be longer than 0s")
}

/// A duration of `N` seconds, for use as a field's serde default.
pub(super) fn seconds<const N: u64>() -> Duration {
    Duration::seconds(N)
}

pub(super) fn not_too_often(period: &Duration, _: &()) -> garde::Result {
    require(*period >= Duration::millis(100), TOO_OFTEN)
}

pub(super) fn not_too_often_schema(schema: &mut schemars::Schema) {
    schema.insert("x-kubernetes-validations".into(), rule("duration(self) >= duration('100ms')", TOO_OFTEN));
}

pub(super) fn label_key(key: &str, _: &()) -> garde::Result {
    require(is_label_key(key), BAD_KEY)
}

pub(super) fn label_value(value: &str, _: &()) -> garde::Result {
    require(is_label_value(value), BAD_VALUE)
}

pub(super) fn object_name(name: &str, _: &()) -> garde::Result {
    require(is_object_name(name), BAD_NAME)
}

pub(super) fn qualified_keys<V>(map: &BTreeMap<String, V>, context: &()) -> garde::Result {
    require(map.len() <= MAX_ENTRIES, "must have at most 64 entries")?;
    map.keys().try_for_each(|key| label_key(key, context))
}

pub(super) fn label_map(map: &BTreeMap<String, String>, context: &()) -> garde::Result {
    qualified_keys(map, context)?;
    map.values().try_for_each(|value| label_value(value, context))
}

/// The schema's equivalent of [`qualified_keys`].
pub(super) fn qualified_keys_schema(schema: &mut schemars::Schema) {
    let every_key = format!("self.all(key, key.matches('{LABEL_KEY}'))");
    schema.insert("maxProperties".into(), MAX_ENTRIES.into());
    schema.insert("x-kubernetes-validations".into(), rule(&every_key, BAD_KEY));
}

/// The schema's equivalent of [`label_map`].
pub(super) fn label_map_schema(schema: &mut schemars::Schema) {
    qualified_keys_schema(schema);
    let value = json!({"type": "string", "maxLength": 63, "pattern": LABEL_VALUE});
    schema.insert("additionalProperties".into(), value);
}

/// The schema's equivalent of [`qualified_keys`] and [`is_resource_name`].
pub(super) fn resource_keys_schema(schema: &mut schemars::Schema) {
    qualified_keys_schema(schema);
    let every_key = format!("self.all(key, key.matches('{RESOURCE_NAME}'))");
    if let Some(Value::Array(rules)) = schema.get_mut("x-kubernetes-validations") {
        rules.push(json!({"rule": every_key, "message": NO_SUCH_RESOURCE}));
    }
}
