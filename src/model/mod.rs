//! The compact cluster that decisions read, and conversion into it.

mod autoscalers;
mod budget;
mod buffer;
mod cluster;
mod daemons;
pub mod decode;
pub(crate) mod devices;
mod digest;
mod features;
mod group;
mod labels;
mod ledger;
mod node;
mod node_entries;
mod node_status;
mod owner;
mod pod;
mod pod_index;
mod pod_set;
mod price;
mod provisioning;
mod recent;
mod replicas;
mod resources;
mod services;
mod serving;
mod shape;
mod storage;
mod symbol;
mod taint;
mod target;

pub use autoscalers::{AutoscalerEvidence, Heartbeat, HeartbeatKind, HeartbeatSource, OtherAutoscalers};
pub(crate) use budget::{DisruptionBudget, Quota, Slack, UnreadyPods};
pub(crate) use buffer::{BufferSource, BufferStatus, CapacityBuffer, LocalReference, WorkloadRef};
pub(crate) use cluster::in_namespace;
pub use cluster::{Change, Cluster};
pub(crate) use daemons::{Coverage, DaemonSet};
pub(crate) use digest::{digest, hash};
pub(crate) use features::NodeFeature;
pub use group::{Fault, Group, GroupId, IGNORED, Instance, InstanceState, OtherRollout};
pub use labels::{Labels, Operator};
pub(crate) use labels::{Requirement, Selector, alternatives, one_of};
pub use ledger::{Backoff, Ledger};
pub(crate) use ledger::{
    Declarations, Definition, Footprint, Layout, Order, RepairRecord, Reversal, Shrink, Termination,
    TerminationState, Trial, TrialResult,
};
pub use node::Node;
pub(crate) use node::{DEFAULT_POD_SLOTS, Readiness};
pub(crate) use node_entries::NodeEntry;
pub use node_status::Attribution;
pub(crate) use node_status::{NodeCondition, NodeStatus};
pub use owner::{Controller, OwnerKind};
pub(crate) use owner::{Deployment, Owner, Revision};
pub use pod::Pod;
pub(crate) use pod::{Handling, Identity, Protection, Role, SafeToEvict, Scheduling};
pub(crate) use pod_index::PodIndex;
pub use price::{Allocation, Mix, Offering, PriceList, Pricing, Purchase};
pub(crate) use provisioning::{ProvisioningRequest, RequestClass};
pub(crate) use replicas::Replicas;
pub use resources::{Resource, Resources};
pub use services::{Endpoint, Services};
pub(crate) use services::{Service, ServicePort, Slice};
pub(crate) use serving::{Gate, Serving};
pub use shape::{HostPort, ShapeId, Spread};
pub(crate) use shape::{NodeFilter, NodeTerm, PodSelector, PodTerm, Shape};
pub(crate) use storage::{
    Attachment, Capacity, Disk, Drivers, Mount, Storage, StorageClass, UnboundVolume, Volume, VolumeTopology,
    VolumeTraits,
};
pub use storage::{Claim, InlineDisk, Request};
pub(crate) use symbol::Interned;
pub use symbol::Symbol;
pub use taint::Taint;
pub(crate) use taint::{Tolerated, Toleration};
pub use target::{
    Healths, OwnedResources, SecurityGroupRule, Target, TargetGroup, TargetHealth, TargetState,
};

/// Whether a creation time, which is cut to whole seconds, may lie after `time`.
fn is_after(created: crate::api::Time, time: crate::api::Time) -> bool {
    created + std::time::Duration::from_secs(1) > time
}
