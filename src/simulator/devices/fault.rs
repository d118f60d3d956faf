//! Why a pod's claims cannot be allocated on a host.

use std::{fmt, sync::Arc};

use crate::{
    model::{Symbol, devices::OutOfSteps},
    simulator::Misfit,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum DeviceFault {
    /// An object of this kind and name keeps the pod off every node, for this reason.
    Unusable(&'static str, Symbol, &'static str),
    /// This claim already has devices, which the host cannot reach.
    Elsewhere(Symbol),
    /// A request wants more devices of a class than match it and are free. `None` wants all that match.
    TooFew {
        class: Symbol,
        wanted: Option<usize>,
        free: usize,
    },
    /// Each request finds enough devices, but not all at once.
    Conflict,
    Selector(Arc<str>),
    TooCostly,
}

impl From<OutOfSteps> for DeviceFault {
    fn from(_: OutOfSteps) -> Self {
        Self::TooCostly
    }
}

impl From<DeviceFault> for Misfit {
    fn from(fault: DeviceFault) -> Self {
        match fault {
            DeviceFault::Unusable(..) => Self::DeviceClaim,
            DeviceFault::Selector(_) => Self::DeviceSelector,
            _ => Self::Devices,
        }
    }
}

impl fmt::Display for DeviceFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unusable(kind, name, why) => write!(f, "{kind} {name} {why}"),
            Self::Elsewhere(claim) => write!(f, "ResourceClaim {claim} holds devices that a node cannot reach"),
            Self::TooFew { class, wanted: Some(wanted), free } => {
                let devices = if *wanted == 1 { "device" } else { "devices" };
                write!(f, "claims {wanted} matching {devices} of class {class}, a node has {free}")
            }
            Self::TooFew { class, wanted: None, .. } => {
                write!(f, "claims all matching devices of class {class}, and a node has none, or some in use")
            }
            Self::Conflict => f.write_str(
                "a node's devices do not meet all of its claims' requests, constraints and capacities at once",
            ),
            Self::Selector(error) => write!(f, "a device selector fails: {error}"),
            Self::TooCostly => f.write_str("its namespace's claims take too many steps to allocate"),
        }
    }
}
