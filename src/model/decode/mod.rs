//! API objects, cut down to the fields that decisions read, and their conversion into the model.

/// Declares a kind that k8s-openapi lacks, for use in a [`Slim`].
macro_rules! kind {
    ($type:ident: $kind:literal, $plural:literal, $group:literal / $version:literal, $scope:ident) => {
        #[derive(Clone, Debug)]
        pub struct $type;

        impl k8s_openapi::Resource for $type {
            const API_VERSION: &'static str = concat!($group, "/", $version);
            const GROUP: &'static str = $group;
            const KIND: &'static str = $kind;
            const VERSION: &'static str = $version;
            const URL_PATH_SEGMENT: &'static str = $plural;
            type Scope = k8s_openapi::$scope;
        }
    };
}

mod admission;
mod amounts;
mod buffer;
pub(crate) mod devices;
mod gang;
pub(crate) mod json;
mod node;
mod owner;
mod pod;
mod pod_spec;
mod pod_volume;
mod provisioning;
mod requests;
mod selector;
pub mod service;
mod serving;
mod slim;
pub mod storage;
mod surge;
mod unreadable;
mod workload;

use std::collections::BTreeMap;

pub(crate) use admission::{
    Admission, LimitRangeObject, PriorityClassObject, RuntimeClassObject, default_requests,
};
pub(crate) use amounts::Amounts;
pub(crate) use buffer::{BufferObject, capacity_buffer};
pub(super) use devices::slice_devices;
pub(crate) use gang::{PodGroupObject, gang_size};
use k8s_openapi::{
    apimachinery::pkg::{
        apis::meta::v1::{self as meta, ObjectMeta, OwnerReference},
        util::intstr::IntOrString,
    },
    jiff::Timestamp,
};
pub use node::NodeObject;
pub(crate) use owner::{OwnerObject, stateful_set_controller};
pub use owner::{StatefulSetObject, controller};
pub use pod::PodObject;
pub(crate) use provisioning::{PodTemplateObject, RequestObject};
pub(crate) use selector::label_selector;
pub(super) use selector::optional_node_terms;
use serde::{Deserialize, Deserializer};
pub(crate) use slim::Slim;
pub(crate) use surge::{DeploymentObject, QuotaObject, deployment, idle_template, quota};
pub use unreadable::{Unreadable, decode};
pub use workload::disruption_budget;
pub(crate) use workload::{BudgetObject, DaemonSetObject, closed_budget};

use crate::{api::Time, model::Symbol};

/// k8s-openapi keeps time with jiff, and Tidegate with chrono.
pub fn time(timestamp: Timestamp) -> Time {
    Time::from_timestamp_micros(timestamp.as_microsecond()).unwrap_or_default()
}

/// jiff's times end a day before the year 10000, and Kubernetes' do not.
pub fn timestamp(time: Time) -> Timestamp {
    Timestamp::from_microsecond(time.timestamp_micros()).unwrap_or(Timestamp::MAX)
}

pub fn created(metadata: &ObjectMeta) -> Time {
    metadata.creation_timestamp.as_ref().map(|created| time(created.0)).unwrap_or_default()
}

pub fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

fn controller_of(metadata: &ObjectMeta) -> Option<&OwnerReference> {
    metadata.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
}

/// The number of a percentage, which may be written with leading zeroes. `None` for a plain count.
fn percentage(value: &IntOrString) -> Option<u32> {
    let IntOrString::String(text) = value else { return None };
    text.strip_suffix('%')?.parse().ok()
}

fn is_zero(value: &IntOrString) -> bool {
    *value == IntOrString::Int(0) || percentage(value) == Some(0)
}

/// An object's name, after its namespace and a slash if it has one.
pub(crate) fn key_in(metadata: &ObjectMeta) -> String {
    let name = metadata.name.as_deref().unwrap_or_default();
    metadata.namespace.as_ref().map_or_else(|| name.into(), |namespace| format!("{namespace}/{name}"))
}

/// Reads the metadata that Tidegate uses. `managedFields` is skipped: it is large, and any writer can put a time
/// there that jiff cannot hold.
pub(crate) fn metadata<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Fields {
        name: Option<String>,
        namespace: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
        generation: Option<i64>,
        creation_timestamp: Option<Time>,
        deletion_timestamp: Option<Time>,
        deletion_grace_period_seconds: Option<i64>,
        labels: Option<BTreeMap<String, String>>,
        annotations: Option<BTreeMap<String, String>>,
        owner_references: Option<Vec<OwnerReference>>,
        finalizers: Option<Vec<String>>,
    }
    let fields = Fields::deserialize(deserializer)?;
    Ok(ObjectMeta {
        name: fields.name,
        namespace: fields.namespace,
        uid: fields.uid,
        resource_version: fields.resource_version,
        generation: fields.generation,
        creation_timestamp: fields.creation_timestamp.map(|time| meta::Time(timestamp(time))),
        deletion_timestamp: fields.deletion_timestamp.map(|time| meta::Time(timestamp(time))),
        deletion_grace_period_seconds: fields.deletion_grace_period_seconds,
        labels: fields.labels,
        annotations: fields.annotations,
        owner_references: fields.owner_references,
        finalizers: fields.finalizers,
        ..ObjectMeta::default()
    })
}

/// A condition, without its times.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Condition {
    #[serde(rename = "type")]
    kind: Symbol,
    status: Symbol,
    reason: Symbol,
}

/// Lets a client fetch a cut-down object wherever it would fetch the whole one.
macro_rules! stands_for {
    ($slim:ty, $whole:ty) => {
        impl k8s_openapi::Resource for $slim {
            const API_VERSION: &'static str = <$whole>::API_VERSION;
            const GROUP: &'static str = <$whole>::GROUP;
            const KIND: &'static str = <$whole>::KIND;
            const VERSION: &'static str = <$whole>::VERSION;
            const URL_PATH_SEGMENT: &'static str = <$whole>::URL_PATH_SEGMENT;
            type Scope = <$whole as k8s_openapi::Resource>::Scope;
        }

        has_metadata!($slim);
    };
}

macro_rules! has_metadata {
    ($slim:ty) => {
        impl k8s_openapi::Metadata for $slim {
            type Ty = ObjectMeta;

            fn metadata(&self) -> &ObjectMeta {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut ObjectMeta {
                &mut self.metadata
            }
        }
    };
}

stands_for!(PodObject, k8s_openapi::api::core::v1::Pod);
stands_for!(NodeObject, k8s_openapi::api::core::v1::Node);
stands_for!(DaemonSetObject, k8s_openapi::api::apps::v1::DaemonSet);
stands_for!(RuntimeClassObject, k8s_openapi::api::node::v1::RuntimeClass);
stands_for!(PriorityClassObject, k8s_openapi::api::scheduling::v1::PriorityClass);
stands_for!(storage::ClassObject, k8s_openapi::api::storage::v1::StorageClass);
stands_for!(storage::CapacityObject, k8s_openapi::api::storage::v1::CSIStorageCapacity);
stands_for!(PodTemplateObject, k8s_openapi::api::core::v1::PodTemplate);
stands_for!(service::ServiceObject, k8s_openapi::api::core::v1::Service);
stands_for!(service::SliceObject, k8s_openapi::api::discovery::v1::EndpointSlice);
has_metadata!(RequestObject);
