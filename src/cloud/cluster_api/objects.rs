//! The parts of Cluster API's objects that we read, in both v1beta1 and v1beta2.

use std::{borrow::Cow, collections::BTreeMap};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::{
    Resource,
    api::{ApiResource, ObjectMeta},
    core::DynamicResourceScope,
};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error},
};
use serde_json::Value;

use super::machine::Machine;
use crate::{
    api::{ClusterApiKind, NodeTaint, Quantity, names},
    model::GroupId,
};

/// An object of any kind, whose decoding does not depend on what its writers put in it.
#[derive(Clone, Debug, Deserialize)]
pub(super) struct Object {
    #[serde(deserialize_with = "without_managed_field_times")]
    pub metadata: ObjectMeta,
    #[serde(flatten)]
    pub data: Value,
}

/// Anyone who may write an object can set these times to a year that `ObjectMeta` cannot hold. The rest of
/// `managedFields` is kept, because it says who owns a group's size.
fn without_managed_field_times<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    let mut metadata = Value::deserialize(deserializer)?;
    let entries = metadata.get_mut("managedFields").and_then(Value::as_array_mut).into_iter().flatten();
    for entry in entries.filter_map(Value::as_object_mut) {
        entry.remove("time");
    }
    serde_json::from_value(metadata).map_err(Error::custom)
}

/// Lets a client fetch the type at a group and version that are known only at run time.
macro_rules! dynamic_resource {
    ($object:ty) => {
        impl Resource for $object {
            type DynamicType = ApiResource;
            type Scope = DynamicResourceScope;

            fn kind(resource: &ApiResource) -> Cow<'_, str> {
                resource.kind.as_str().into()
            }

            fn group(resource: &ApiResource) -> Cow<'_, str> {
                resource.group.as_str().into()
            }

            fn version(resource: &ApiResource) -> Cow<'_, str> {
                resource.version.as_str().into()
            }

            fn plural(resource: &ApiResource) -> Cow<'_, str> {
                resource.plural.as_str().into()
            }

            fn meta(&self) -> &ObjectMeta {
                &self.metadata
            }

            fn meta_mut(&mut self) -> &mut ObjectMeta {
                &mut self.metadata
            }
        }
    };
}

dynamic_resource!(Object);
dynamic_resource!(Machine);

/// A MachineDeployment, MachineSet or MachinePool.
pub(super) struct Scalable {
    pub kind: ClusterApiKind,
    pub metadata: ObjectMeta,
    /// This is read apart from the rest of the spec, so that a broken group is still found.
    pub cluster_name: Option<String>,
    /// The error says why the spec could not be read.
    pub spec: Result<ScalableSpec, String>,
    pub status: Value,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct ScalableSpec {
    pub replicas: Option<u32>,
    pub selector: LabelSelector,
    pub template: MachineTemplate,
    #[serde(rename = "providerIDList")]
    pub provider_ids: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct MachineTemplate {
    pub metadata: TemplateMetadata,
    pub spec: MachineSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct TemplateMetadata {
    pub labels: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct MachineSpec {
    pub infrastructure_ref: Reference,
    pub bootstrap: Value,
    pub version: String,
    pub taints: Vec<NodeTaint>,
}

/// v1beta1 gives `apiVersion`, and v1beta2 only `apiGroup`.
#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Reference {
    pub api_version: String,
    pub api_group: String,
    pub kind: String,
    pub name: String,
}

/// The status of an infrastructure template.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Infrastructure {
    pub capacity: BTreeMap<String, Quantity>,
    pub node_info: NodeInfo,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeInfo {
    pub architecture: Option<String>,
    pub operating_system: Option<String>,
}

pub(super) fn field<T: DeserializeOwned + Default>(object: &Object, name: &str) -> Result<T, String> {
    let parse = |value| serde_path_to_error::deserialize(value).map_err(|error| format!("{name}.{error}"));
    object.data.get(name).map_or_else(|| Ok(T::default()), parse)
}

fn text<'a>(object: &'a Object, pointer: &str) -> Option<&'a str> {
    object.data.pointer(pointer)?.as_str().filter(|text| !text.is_empty())
}

/// Whether the object's owner of this kind has this name. `None` if it has no owner of this kind.
pub(crate) fn is_owned_by(object: &ObjectMeta, kind: &str, name: &str) -> Option<bool> {
    let owner = object.owner_references.iter().flatten().find(|owner| owner.kind == kind)?;
    Some(owner.name == name)
}

/// v1beta1 keeps the newer conditions in a list of their own.
pub(super) fn has_condition(status: &Value, kind: &str, value: &str) -> bool {
    let lists = [&status["conditions"], &status["v1beta2"]["conditions"]];
    lists
        .into_iter()
        .filter_map(Value::as_array)
        .flatten()
        .any(|it| it["type"] == kind && it["status"] == value)
}

pub(crate) fn locate(id: &GroupId) -> Option<(ClusterApiKind, &str, &str)> {
    let (kind, rest) = id.cluster_api_parts().0.split_once('/')?;
    let (namespace, name) = rest.split_once('/')?;
    Some((ClusterApiKind::ALL.into_iter().find(|known| known.as_str() == kind)?, namespace, name))
}

impl Scalable {
    pub(super) fn new(kind: ClusterApiKind, object: Object) -> Self {
        let cluster_name = text(&object, "/spec/clusterName").map(str::to_owned);
        let status = object.data["status"].clone();
        Self { kind, cluster_name, status, spec: field(&object, "spec"), metadata: object.metadata }
    }

    pub(super) fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub(super) fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    /// Whether nothing but the status has changed since `earlier` was read.
    pub(super) fn has_spec_of(&self, earlier: &Self) -> bool {
        let (now, then) = (&self.metadata, &earlier.metadata);
        (&now.uid, now.generation, &now.annotations) == (&then.uid, then.generation, &then.annotations)
    }

    /// Whether this is a MachineSet whose size a MachineDeployment sets.
    pub(crate) fn belongs_to_deployment(&self) -> bool {
        is_owned_by(&self.metadata, ClusterApiKind::MachineDeployment.as_str(), "").is_some()
    }

    /// The field manager of `spec.replicas`. If there are several, one other than Tidegate is returned.
    ///
    /// A size without a manager counts as ours. The API server forgets the managers when a group is scaled to zero, and
    /// then records none for any write to its scale, until someone applies `replicas` again.
    pub(super) fn size_manager(&self) -> String {
        let entries = self.metadata.managed_fields.iter().flatten();
        let owners = entries.filter(|entry| {
            entry.fields_v1.as_ref().is_some_and(|it| it.0.pointer("/f:spec/f:replicas").is_some())
        });
        let mut managers = owners.filter_map(|entry| entry.manager.as_deref());
        managers.find(|manager| *manager != names::MANAGER).unwrap_or(names::MANAGER).into()
    }
}
