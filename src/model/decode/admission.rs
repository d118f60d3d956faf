//! What the API server adds to a pod that is made from a template.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{
        core::v1::{LimitRange, LimitRangeSpec},
        node::v1::{Overhead, Scheduling},
    },
    apimachinery::pkg::{api::resource, apis::meta::v1::ObjectMeta},
};
use serde::Deserialize;

use super::{Amounts, PodObject, Slim, metadata};
use crate::model::in_namespace;

pub(crate) type LimitRangeObject = Slim<LimitRange, Option<LimitRangeSpec>>;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct RuntimeClassObject {
    #[serde(deserialize_with = "metadata")]
    pub metadata: ObjectMeta,
    overhead: Option<Overhead>,
    scheduling: Option<Scheduling>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct PriorityClassObject {
    #[serde(deserialize_with = "metadata")]
    pub metadata: ObjectMeta,
    value: i32,
    global_default: Option<bool>,
}

/// The objects that admission reads. Classes are keyed by name, and LimitRanges by `namespace/name`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Admission {
    /// The requests that each LimitRange gives to a container without its own.
    pub limit_ranges: BTreeMap<String, Amounts>,
    pub runtime_classes: BTreeMap<String, RuntimeClassObject>,
    pub priority_classes: BTreeMap<String, PriorityClassObject>,
}

fn amounts(maps: impl IntoIterator<Item = BTreeMap<String, resource::Quantity>>) -> Amounts {
    maps.into_iter()
        .flatten()
        .filter_map(|(name, amount)| Some((name.as_str().into(), amount.0.parse().ok()?)))
        .collect()
}

/// The API server fills in `defaultRequest` from the other fields, but a file may never have been sent to it.
pub(crate) fn default_requests(range: LimitRangeObject) -> Amounts {
    let items = range.spec.into_iter().flat_map(|spec| spec.limits).filter(|item| item.type_ == "Container");
    let weakest_first = items.flat_map(|item| [item.min, item.max, item.default, item.default_request]);
    amounts(weakest_first.flatten())
}

impl Admission {
    pub(crate) fn admit(&self, pod: &mut PodObject) {
        let ranges = in_namespace(&self.limit_ranges, pod.metadata.namespace.as_deref().unwrap_or("default"));
        let spec = &mut pod.spec;
        for (_, defaults) in ranges {
            for container in spec.containers.iter_mut().chain(&mut spec.init_containers) {
                container.resources.requests.fill_in(defaults, &container.resources.limits);
            }
        }
        if let Some(class) = self.runtime_classes.get(&spec.runtime_class_name) {
            spec.overhead = amounts(class.overhead.clone().and_then(|it| it.pod_fixed));
            let scheduling = class.scheduling.clone().unwrap_or_default();
            let labels = scheduling.node_selector.into_iter().flatten();
            spec.node_selector.extend(labels.map(|(key, value)| (key.into(), value.into())));
            spec.tolerations.extend(scheduling.tolerations.into_iter().flatten());
        }
        let class = match spec.priority_class_name.as_str() {
            "" => self.priority_classes.values().find(|class| class.global_default == Some(true)),
            name => self.priority_classes.get(name),
        };
        spec.priority = class.map_or(spec.priority, |class| class.value);
    }
}
