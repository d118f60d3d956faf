//! Keeps objects as JSON text, which takes a tenth of the memory of a tree of values.

use std::sync::Arc;

use kube::Resource;
use serde_json::Value;

use super::Object;
use crate::model::Symbol;

/// A value as JSON text.
#[derive(PartialEq)]
pub(super) struct Json(Box<str>);

impl Json {
    pub(super) fn of(value: &Value) -> Self {
        Self(serde_json::to_string(value).unwrap_or_default().into())
    }

    pub(super) fn value(&self) -> Value {
        serde_json::from_str(&self.0).unwrap_or_default()
    }
}

/// An object as JSON text, with what is needed to find it.
pub(crate) struct Packed {
    pub file: Arc<str>,
    pub group: Symbol,
    pub kind: Symbol,
    pub key: Box<str>,
    pub is_from_cluster: bool,
    json: Json,
}

impl Packed {
    pub(crate) fn of(object: &Object) -> Self {
        Self {
            file: object.file.clone(),
            group: object.group().into(),
            kind: object.kind.as_str().into(),
            key: object.key().into(),
            is_from_cluster: object.is_from_cluster(),
            json: Json::of(&object.value),
        }
    }

    pub(crate) fn unpack(&self) -> Object {
        Object { file: self.file.clone(), kind: self.kind.to_string(), value: self.json.value() }
    }

    pub(crate) fn is<K: Resource<DynamicType = ()>>(&self) -> bool {
        self.kind.as_str() == K::kind(&()) && self.group.as_str() == K::group(&())
    }

    /// What two versions of one object have in common.
    pub(crate) fn identity(&self) -> (&str, &str, &str) {
        (self.group.as_str(), self.kind.as_str(), &self.key)
    }

    pub(crate) fn differs_from(&self, other: &Self) -> bool {
        self.json != other.json && self.json.value() != other.json.value()
    }
}
