//! From the kinds of `resource.k8s.io` to the model.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, de};

use super::{Slim, annotation, controller_of, created, key_in};
use crate::{
    api::{MAX_SLICE_DEVICES, Quantity, names},
    model::{
        Interned, Symbol,
        devices::{
            AllocatedDevice, Allocation, ClaimSpec, Constraint, CounterSet, Device, DeviceChoice,
            DeviceClaim, DeviceClass, DeviceRequest, DeviceSelector, DeviceToleration, PoolId, Reach,
            ResourceSlice, SliceContent, TaintRule,
        },
    },
};

kind!(DeviceClassKind: "DeviceClass", "deviceclasses", "resource.k8s.io" / "v1", ClusterResourceScope);
kind!(SliceKind: "ResourceSlice", "resourceslices", "resource.k8s.io" / "v1", ClusterResourceScope);
kind!(TaintRuleKind: "DeviceTaintRule", "devicetaintrules", "resource.k8s.io" / "v1", ClusterResourceScope);
kind!(ClaimKind: "ResourceClaim", "resourceclaims", "resource.k8s.io" / "v1", NamespaceResourceScope);
kind!(TemplateKind: "ResourceClaimTemplate", "resourceclaimtemplates", "resource.k8s.io" / "v1", NamespaceResourceScope);

pub(crate) type DeviceClassObject = Slim<DeviceClassKind, ClassSpec>;
pub(crate) type ResourceSliceObject = Slim<SliceKind, SliceSpec>;
pub(crate) type TaintRuleObject = Slim<TaintRuleKind, TaintRule>;
pub(crate) type DeviceClaimObject = Slim<ClaimKind, Spec, Status>;
pub(crate) type ClaimTemplateObject = Slim<TemplateKind, TemplateSpec>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClassSpec {
    selectors: Vec<Selector>,
    extended_resource_name: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
struct Selector {
    cel: Cel,
}

#[derive(Clone, Debug, Deserialize)]
struct Cel {
    expression: String,
}

fn selectors(selectors: Vec<Selector>) -> Vec<DeviceSelector> {
    selectors.into_iter().map(|it| it.cel.expression.into()).collect()
}

pub(crate) fn device_class(object: DeviceClassObject) -> DeviceClass {
    DeviceClass {
        created: created(&object.metadata),
        selectors: selectors(object.spec.selectors),
        extended_resource: object.spec.extended_resource_name.as_deref().map(Into::into),
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SliceSpec {
    driver: Symbol,
    pool: PoolSpec,
    #[serde(deserialize_with = "slice_devices")]
    devices: Vec<Device>,
    shared_counters: Vec<CounterSet>,
    #[serde(flatten)]
    reach: Reach,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct PoolSpec {
    name: Symbol,
    generation: i64,
    resource_slice_count: Option<usize>,
}

pub(in crate::model) fn slice_devices<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<Device>, D::Error> {
    let devices = Option::<Vec<Device>>::deserialize(deserializer)?.unwrap_or_default();
    if devices.len() > MAX_SLICE_DEVICES.into() {
        return Err(de::Error::custom(format!(
            "a slice holds at most {MAX_SLICE_DEVICES} devices: split it"
        )));
    }
    Ok(devices)
}

pub(crate) fn resource_slice(object: ResourceSliceObject) -> ResourceSlice {
    let SliceSpec { driver, pool, devices, shared_counters, reach } = object.spec;
    ResourceSlice {
        pool: PoolId { driver: driver.clone(), name: pool.name },
        generation: pool.generation,
        slice_count: pool.resource_slice_count.unwrap_or(1),
        reach,
        content: Interned::new(SliceContent { driver, devices, shared_counters, ..SliceContent::default() }),
    }
}

pub(crate) fn taint_rule(object: TaintRuleObject) -> TaintRule {
    object.spec
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct TemplateSpec {
    spec: Spec,
    #[serde(rename = "devices", deserialize_with = "misplaced_devices")]
    _misplaced: (),
}

fn misplaced_devices<'de, D: Deserializer<'de>>(_: D) -> Result<(), D::Error> {
    Err(de::Error::custom("a template holds a claim's spec, so write spec.spec.devices"))
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Spec {
    devices: Requests,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Requests {
    requests: Option<Vec<Request>>,
    constraints: Vec<ConstraintSpec>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Request {
    name: Symbol,
    exactly: Option<Choice>,
    first_available: Vec<Choice>,
    #[serde(rename = "deviceClassName", deserialize_with = "misplaced_class")]
    _misplaced: (),
}

fn misplaced_class<'de, D: Deserializer<'de>>(_: D) -> Result<(), D::Error> {
    Err(de::Error::custom("resource.k8s.io/v1 has the class and the count under exactly"))
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Choice {
    name: Option<String>,
    device_class_name: Symbol,
    #[serde(default)]
    selectors: Vec<Selector>,
    allocation_mode: Option<AllocationMode>,
    count: Option<usize>,
    #[serde(default)]
    admin_access: bool,
    #[serde(default)]
    tolerations: Vec<DeviceToleration>,
    #[serde(default)]
    capacity: CapacityRequests,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
enum AllocationMode {
    ExactCount,
    All,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct CapacityRequests {
    requests: BTreeMap<Symbol, Quantity>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ConstraintSpec {
    requests: Vec<Symbol>,
    match_attribute: Option<Symbol>,
    distinct_attribute: Option<Symbol>,
}

impl Spec {
    fn intern(self) -> Interned<ClaimSpec> {
        let constraint = |it: ConstraintSpec| Constraint {
            requests: it.requests,
            is_distinct: it.match_attribute.is_none(),
            attribute: it.match_attribute.or(it.distinct_attribute).unwrap_or_default(),
        };
        Interned::new(ClaimSpec {
            requests: self.devices.requests.into_iter().flatten().map(device_request).collect(),
            constraints: self.devices.constraints.into_iter().map(constraint).collect(),
        })
    }
}

fn device_request(Request { name, exactly, first_available, .. }: Request) -> DeviceRequest {
    let choice = |it: Choice| DeviceChoice {
        name: it.name.map_or_else(|| name.clone(), |own| format!("{name}/{own}").into()),
        class: it.device_class_name,
        selectors: selectors(it.selectors),
        count: (it.allocation_mode != Some(AllocationMode::All)).then(|| it.count.unwrap_or(1).max(1)),
        admin_access: it.admin_access,
        tolerations: it.tolerations,
        capacity: it.capacity.requests,
    };
    DeviceRequest { choices: exactly.into_iter().chain(first_available).map(choice).collect(), name }
}

pub(crate) fn claim_template(object: ClaimTemplateObject) -> Interned<ClaimSpec> {
    object.spec.spec.intern()
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    allocation: Option<AllocationStatus>,
    reserved_for: Vec<Consumer>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct AllocationStatus {
    devices: Results,
    #[serde(flatten)]
    reach: Reach,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Results {
    results: Vec<DeviceResult>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct DeviceResult {
    driver: Symbol,
    pool: Symbol,
    device: Symbol,
    admin_access: Option<bool>,
    #[serde(rename = "shareID")]
    share_id: Option<String>,
    consumed_capacity: BTreeMap<Symbol, Quantity>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Consumer {
    uid: String,
}

pub(crate) fn device_claim(
    DeviceClaimObject { metadata, spec, status, .. }: DeviceClaimObject,
) -> DeviceClaim {
    let device = |it: DeviceResult| AllocatedDevice {
        pool: PoolId { driver: it.driver, name: it.pool },
        name: it.device,
        share: (it.share_id)
            .map(|_| it.consumed_capacity.into_iter().map(|(name, it)| (name, it.thousandths())).collect()),
    };
    let allocation = |AllocationStatus { devices, reach }| {
        let held = devices.results.into_iter().filter(|it| it.admin_access != Some(true));
        Allocation { devices: held.map(device).collect(), reach }
    };
    let owner = controller_of(&metadata).filter(|it| it.kind == "Pod" && it.api_version == "v1");
    let entry = annotation(&metadata, names::POD_CLAIM_NAME).unwrap_or_default();
    DeviceClaim {
        key: key_in(&metadata).into(),
        spec: spec.intern(),
        owner: owner.map(|pod| (pod.uid.as_str().into(), entry.into())),
        is_deleting: metadata.deletion_timestamp.is_some(),
        allocation: status.allocation.map(allocation),
        consumers: status.reserved_for.into_iter().map(|it| it.uid.into()).collect(),
    }
}
