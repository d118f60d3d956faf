//! Finds the Kubernetes objects in documents, and decodes them.

use std::sync::Arc;

use anyhow::{anyhow, bail};
use kube::{CustomResourceExt, Resource};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    field::{Field, in_plain_words},
    kinds::{known, misspelt},
    packed::Json,
};
use crate::api::{AutoscalingPolicy, Managed, parse_strictly};

pub(crate) struct Object {
    pub file: Arc<str>,
    pub kind: String,
    pub value: Value,
}

impl Object {
    pub(crate) fn text(&self, pointer: &str) -> Option<&str> {
        self.value.pointer(pointer)?.as_str().filter(|text| !text.is_empty())
    }

    pub(crate) fn name(&self) -> &str {
        self.text("/metadata/name").unwrap_or_default()
    }

    pub(crate) fn namespace(&self) -> &str {
        self.text("/metadata/namespace").unwrap_or("default")
    }

    pub(crate) fn group(&self) -> &str {
        self.text("/apiVersion").and_then(|it| it.split_once('/')).map_or("", |(group, _)| group)
    }

    pub(crate) fn is<K: Resource<DynamicType = ()>>(&self) -> bool {
        self.kind == K::kind(&()) && self.group() == K::group(&())
    }

    /// `namespace/name`, or the name alone for a cluster-scoped kind, even if kustomize has given it a namespace.
    pub(crate) fn key(&self) -> String {
        if self.is_namespaced() {
            format!("{}/{}", self.namespace(), self.name())
        } else {
            self.name().into()
        }
    }

    pub(crate) fn is_namespaced(&self) -> bool {
        known(&self.kind).is_none_or(|kind| kind.is_namespaced)
    }

    /// Rejects a misspelt kind or API version, since the object would otherwise be skipped in silence.
    fn check_kind(&self) -> anyhow::Result<()> {
        let (group, ours) = (self.group(), AutoscalingPolicy::group(&()));
        match known(&self.kind).or_else(|| misspelt(group, &self.kind)) {
            None if !self.kind.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') => {
                Err(self.error("kind: write it in plain letters, such as Deployment"))
            }
            None if group == ours => Err(self.error(
                "kind: write AutoscalingPolicy, NodeGroupTemplate, HealthProbePolicy or TargetGroupBinding",
            )),
            Some(kind) if kind.has_other_versions() && self.kind == kind.name && group.contains('.') => {
                Ok(())
            }
            // Other projects have kinds of these names too, in groups of their own.
            Some(kind) if !group.contains('.') || strsim::osa_distance(group, kind.group()) <= 2 => {
                if self.kind != kind.name {
                    Err(self.error(format!("kind: write {}", kind.name)))
                } else if self.text("/apiVersion") != Some(kind.api_version) {
                    Err(self.error(format!("apiVersion: write {}", kind.api_version)))
                } else if self.name().is_empty() {
                    Err(self.error("metadata.name is missing or not text: add it, in quotes"))
                } else {
                    Ok(())
                }
            }
            _ => Ok(()),
        }
    }

    /// Whether the object was dumped from a cluster, and so has been through admission and its controllers.
    pub(crate) fn is_from_cluster(&self) -> bool {
        self.text("/metadata/uid").is_some()
    }

    /// An error that names the file and this object.
    pub(crate) fn error(&self, problem: impl std::fmt::Display) -> anyhow::Error {
        let namespace = self.text("/metadata/namespace").map(|it| format!("{it}/")).unwrap_or_default();
        anyhow!("{}: {} {namespace}{}: {problem}", self.file, self.kind, self.name())
    }

    /// The field at a path such as `spec.replicas`.
    pub(crate) fn field(&self, path: &str) -> Field<'_> {
        Field::root(self).get(path)
    }

    pub(crate) fn decode<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        Field::root(self).decode()
    }

    pub(crate) fn decode_strictly<K: Managed + CustomResourceExt>(&self) -> anyhow::Result<K> {
        parse_strictly(self.value.clone()).map_err(|problem| self.error(in_plain_words(problem)))
    }
}

/// The API version and the kind that a List implies for its items.
type Implied = (Value, String);

/// `None` if the value is not a List.
fn implied_by(list: &Value) -> Option<Implied> {
    let kind = list["kind"].as_str()?.strip_suffix("List")?;
    (kind.is_empty() || list.get("spec").is_none()).then(|| (list["apiVersion"].clone(), kind.into()))
}

/// Finds the objects in documents, and hands each one on.
pub(super) struct Finder<'a> {
    pub file: Arc<str>,
    pub take: &'a mut dyn FnMut(Object),
    /// How many objects and Lists have been found, in all files.
    pub objects: usize,
    pub lists: usize,
}

impl Finder<'_> {
    /// Adds a document, whose items were read apart from its outline.
    pub(super) fn add_document(&mut self, mut outline: Value, items: Vec<Json>) -> anyhow::Result<()> {
        let implied = implied_by(&outline);
        if implied.is_some() || outline.is_array() {
            self.add(outline, None)?;
            return items.into_iter().try_for_each(|item| self.add(item.value(), implied.as_ref()));
        }
        if let Some(Value::Array(own)) = outline.get_mut("items") {
            own.extend(items.iter().map(Json::value));
        }
        self.add(outline, None)
    }

    fn add(&mut self, mut value: Value, implied: Option<&Implied>) -> anyhow::Result<()> {
        if let Some(implied) = implied_by(&value) {
            self.lists += 1;
            return self.add(value["items"].take(), Some(&implied));
        }
        let mut fields = match value {
            Value::Array(items) => return items.into_iter().try_for_each(|item| self.add(item, implied)),
            Value::Object(fields) => fields,
            _ => return Ok(()),
        };
        if let Some((version, kind)) = implied.filter(|(_, kind)| !kind.is_empty()) {
            fields.entry("apiVersion").or_insert_with(|| version.clone());
            fields.entry("kind").or_insert_with(|| json!(kind));
        }
        let kind = fields.get("kind").and_then(Value::as_str).unwrap_or_default().to_owned();
        // A chart's values and the like are not Kubernetes objects, and are skipped without an error.
        if [["metadata", "spec"], ["kind", "apiVersion"]]
            .iter()
            .any(|either| either.iter().all(|it| !fields.contains_key(*it)))
        {
            return Ok(());
        }
        let mut object = Object { file: self.file.clone(), kind, value: fields.into() };
        if let (None, Some(stem)) =
            (object.value.pointer("/metadata/name"), object.text("/metadata/generateName"))
        {
            object.value["metadata"]["name"] = format!("{stem}{}", self.objects).into();
        }
        if object.kind.is_empty() {
            bail!("{}: object {:?}: kind is missing: add it", self.file, object.name());
        } else if object.text("/apiVersion").is_none() {
            return Err(object.error("apiVersion is missing: add it"));
        }
        if object.value.pointer("/metadata/namespace").is_some_and(|namespace| !namespace.is_string()) {
            return Err(object.error("metadata.namespace is not text: put it in quotes"));
        }
        object.check_kind()?;
        self.objects += 1;
        (self.take)(object);
        Ok(())
    }
}
