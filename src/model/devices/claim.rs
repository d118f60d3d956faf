//! DeviceClasses and ResourceClaims.

use std::{collections::BTreeMap, sync::Arc};

use super::{DeviceSelector, DeviceToleration, PoolId, Reach};
use crate::{
    api::{Quantity, Time, names},
    model::{Interned, Resource, Symbol},
};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DeviceClass {
    pub selectors: Vec<DeviceSelector>,
    /// A further extended resource, such as `nvidia.com/gpu`, under which pods may ask for the class's devices.
    pub extended_resource: Option<Resource>,
    pub created: Time,
}

/// The extended resource that every class serves. Limits and headroom count its devices under this name too.
pub(crate) fn class_resource(class: &str) -> Resource {
    Resource::Extended(format!("{}{class}", names::DEVICE_CLASS_PREFIX).into())
}

/// An entry of a pod's `spec.resourceClaims`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodClaim {
    pub name: Symbol,
    pub source: ClaimSource,
}

/// Each variant has an object's `namespace/name`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ClaimSource {
    /// Each pod gets a claim of its own from this ResourceClaimTemplate.
    Template(Symbol),
    /// The pod names this ResourceClaim, as other pods may.
    Shared(Symbol),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ClaimSpec {
    pub requests: Vec<DeviceRequest>,
    pub constraints: Vec<Constraint>,
}

impl ClaimSpec {
    /// The claim that the scheduler makes for an extended resource.
    pub(crate) fn for_count(class: &Symbol, count: usize) -> Self {
        let choice = DeviceChoice { class: class.clone(), count: Some(count), ..DeviceChoice::default() };
        let request = DeviceRequest { name: Symbol::default(), choices: vec![choice] };
        Self { requests: vec![request], constraints: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DeviceRequest {
    pub name: Symbol,
    /// The entries of `firstAvailable`, or the one of `exactly`.
    pub choices: Vec<DeviceChoice>,
}

/// One way to meet a request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DeviceChoice {
    /// The request's name, or `request/subrequest`.
    pub name: Symbol,
    pub class: Symbol,
    pub selectors: Vec<DeviceSelector>,
    /// `None` asks for all the devices that match.
    pub count: Option<usize>,
    /// The request may use devices that others hold, and holds none itself.
    pub admin_access: bool,
    pub tolerations: Vec<DeviceToleration>,
    pub capacity: BTreeMap<Symbol, Quantity>,
}

/// The devices of some requests must all have the same value of an attribute, or all a different one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Constraint {
    /// An empty list means all of the claim's requests.
    pub requests: Vec<Symbol>,
    pub attribute: Symbol,
    pub is_distinct: bool,
}

impl Constraint {
    pub(crate) fn covers(&self, request: &DeviceRequest, choice: &DeviceChoice) -> bool {
        self.requests.is_empty() || self.requests.iter().any(|it| *it == request.name || *it == choice.name)
    }
}

/// A ResourceClaim.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DeviceClaim {
    /// The claim's `namespace/name`.
    pub key: Symbol,
    pub spec: Interned<ClaimSpec>,
    /// For a claim that was made for one pod: the pod's UID, and the pod's name for the claim.
    pub owner: Option<(Arc<str>, Symbol)>,
    pub is_deleting: bool,
    pub allocation: Option<Allocation>,
    /// The UIDs of the pods that the claim is reserved for.
    pub consumers: Vec<Arc<str>>,
}

impl DeviceClaim {
    pub(crate) fn devices(&self) -> &[AllocatedDevice] {
        self.allocation.as_ref().map_or(&[], |allocation| &allocation.devices)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Allocation {
    /// The devices that the claim holds. Those with admin access are left out.
    pub devices: Vec<AllocatedDevice>,
    pub reach: Reach,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct AllocatedDevice {
    pub pool: PoolId,
    pub name: Symbol,
    /// The thousandths of each capacity that the claim holds. `None` if it holds the whole device.
    pub share: Option<Vec<(Symbol, i128)>>,
}
