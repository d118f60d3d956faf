//! Dynamic resource allocation: the devices that drivers publish, and the claims that pods make on them.

mod cel;
mod claim;
mod device;
mod pool;
mod selector;
mod store;
mod usage;

pub(crate) use self::{
    claim::{
        AllocatedDevice, Allocation, ClaimSource, ClaimSpec, Constraint, DeviceChoice, DeviceClaim,
        DeviceClass, DeviceRequest, PodClaim, class_resource,
    },
    device::{Attribute, CounterSet, Device, DeviceToleration, Reach, TaintRule},
    pool::{Pool, PoolId, PoolTemplate, Position, ResourceSlice, SliceContent},
    selector::{DeviceSelector, OutOfSteps},
    store::Devices,
    usage::{Holding, PoolUsage},
};
