//! Reads one field of an object, with errors that name the file, the object and the field.

use std::fmt::Display;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::Object;

/// A field of an object. Its value is null if the field is not set.
#[derive(Clone)]
pub(crate) struct Field<'a> {
    pub object: &'a Object,
    pub value: &'a Value,
    /// Such as `spec.containers[0].name`.
    pub path: String,
}

impl<'a> Field<'a> {
    pub(super) fn root(object: &'a Object) -> Self {
        Self { object, value: &object.value, path: String::new() }
    }

    /// The field at a path below this one, such as `template.spec`.
    pub(crate) fn get(&self, path: &str) -> Self {
        self.child(path.split('.').fold(self.value, |value, name| &value[name]), path)
    }

    fn child(&self, value: &'a Value, path: &str) -> Self {
        let dot = if self.path.is_empty() || path.starts_with('[') { "" } else { "." };
        Self { object: self.object, value, path: format!("{}{dot}{path}", self.path) }
    }

    pub(crate) fn is_set(&self) -> bool {
        !self.value.is_null()
    }

    pub(crate) fn items(&self) -> anyhow::Result<Vec<Self>> {
        if self.is_set() && !self.value.is_array() {
            return Err(self.error("expected a list"));
        }
        let items = self.value.as_array().into_iter().flatten().enumerate();
        Ok(items.map(|(index, item)| self.child(item, &format!("[{index}]"))).collect())
    }

    pub(crate) fn entries(&self) -> anyhow::Result<Vec<(&'a str, Self)>> {
        if self.is_set() && !self.value.is_object() {
            return Err(self.error("expected a map"));
        }
        let entries = self.value.as_object().into_iter().flat_map(Map::iter);
        Ok(entries.map(|(name, value)| (name.as_str(), self.child(value, name))).collect())
    }

    /// Text that must be given.
    pub(crate) fn name(&self) -> anyhow::Result<String> {
        let name = self.decode::<Option<String>>()?.filter(|name| !name.is_empty());
        name.ok_or_else(|| self.object.error(format!("{} is missing: add it", self.path)))
    }

    pub(crate) fn count(&self) -> anyhow::Result<Option<usize>> {
        Ok(self.decode::<Option<u32>>()?.map(|count| count as usize))
    }

    pub(crate) fn is_true(&self) -> anyhow::Result<bool> {
        Ok(self.decode::<Option<bool>>()? == Some(true))
    }

    pub(crate) fn decode<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        serde_path_to_error::deserialize(self.value).map_err(|error| {
            let problem = error.inner().to_string();
            let is_bare = problem.ends_with("expected a string")
                && !problem.contains("map")
                && !problem.contains("sequence");
            let problem =
                if is_bare { format!("{problem}: put it in quotes") } else { in_plain_words(problem) };
            match error.path().iter().next() {
                Some(_) => self.child(self.value, &error.path().to_string()).error(problem),
                None => self.error(problem),
            }
        })
    }

    pub(crate) fn error(&self, problem: impl Display) -> anyhow::Error {
        let colon = if self.path.is_empty() { "" } else { ": " };
        self.object.error(format!("{}{colon}{problem}", self.path))
    }
}

/// Replaces the Rust type names in serde's message with words that a user knows.
pub(super) fn in_plain_words(problem: String) -> String {
    let Some((what, expected)) = problem.rsplit_once(", expected ") else { return problem };
    match expected {
        "u16" | "u32" => format!("{what}, expected a whole number that is not negative, without quotes"),
        "i32" | "i64" => format!("{what}, expected a whole number, without quotes"),
        "f64" => format!("{what}, expected a number, without quotes"),
        "a boolean" => format!("{what}, expected true or false, without quotes"),
        _ if expected.starts_with("struct ") => format!("{what}, expected a map of fields"),
        _ => problem,
    }
}
