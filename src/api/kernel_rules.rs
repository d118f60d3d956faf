//! The built-in rules for the kernel's log. Their conditions and reasons are node-problem-detector's, apart from those for GPUs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A reason and a pattern.
type Rule = (&'static str, &'static str);

const EVENTS: &[Rule] = &[
    ("OOMKilling", r"(^|: )Killed process \d+ \("),
    ("TaskHung", r"^INFO: task .+:\d+ blocked .*for more than \d+ seconds"),
    ("UnregisterNetDevice", r"^unregister_netdevice: waiting for \S+ to become free"),
    (
        "KernelOops",
        r"^(BUG: (unable to handle|kernel NULL pointer)|Unable to handle kernel|(Oops: )?divide error:) ",
    ),
    ("Ext4Error", r"^EXT4-fs error\b"),
    ("Ext4Warning", r"^EXT4-fs warning\b"),
    ("IOError", r"^Buffer I/O error\b"),
    ("MemoryReadError", r"\bCE memory read error\b"),
    ("CperHardwareErrorCorrected", r"^(\{\d+\})?\[Hardware Error\]: +event severity: corrected"),
    ("CperHardwareErrorRecoverable", r"^(\{\d+\})?\[Hardware Error\]: +event severity: recoverable"),
    ("GPUXidError", r"^NVRM: Xid \("),
];

/// Most Xid codes report a fault of the application. These mean that the GPU needs a reset or a repair.
const GPU_FAULTS: &[Rule] = &[
    (
        "GPUFellOffTheBus",
        r"^NVRM: (Xid \([^)]+\): 79,|GPU (at )?[0-9a-fA-F:.]+ (GPU )?has fallen off the bus)",
    ),
    ("GPUMemoryError", r"^NVRM: Xid \([^)]+\): (48|64|95|140),"),
    ("GPUFirmwareError", r"^NVRM: Xid \([^)]+\): (119|120),"),
    ("GPUResetFailed", r"^amdgpu \S+: (amdgpu: )?GPU reset\(\d+\) failed"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum BuiltInRules {
    Events,
    KernelDeadlock,
    ReadonlyFilesystem,
    XfsShutdown,
    CperHardwareErrorFatal,
    #[serde(rename = "GPUFault")]
    GpuFault,
}

impl BuiltInRules {
    /// A pattern that raises a condition starts at the record's first byte. A pod can put text of its choice further
    /// on, such as its process name, and must not get its node replaced that way.
    pub(crate) fn rules(self) -> &'static [Rule] {
        match self {
            Self::Events => EVENTS,
            Self::KernelDeadlock => {
                &[("DockerHung", r"^INFO: task docker:\d+ blocked .*for more than \d+ seconds")]
            }
            Self::ReadonlyFilesystem => {
                &[("FilesystemIsReadOnly", r"^(\S+ \(\S+\): )?Remounting filesystem read-only")]
            }
            Self::XfsShutdown => &[(
                "XfsHasShutdown",
                r"^XFS \(\S+\): (.*Shutting down filesystem|Filesystem has been shut down)",
            )],
            Self::CperHardwareErrorFatal => {
                &[("CperHardwareErrorFatal", r"^(\{\d+\})?\[Hardware Error\]: +event severity: fatal")]
            }
            Self::GpuFault => GPU_FAULTS,
        }
    }

    /// The type of the set's condition, and its reason while it is False.
    pub(super) fn condition(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Events => None,
            Self::KernelDeadlock => Some(("KernelDeadlock", "KernelHasNoDeadlock")),
            Self::ReadonlyFilesystem => Some(("ReadonlyFilesystem", "FilesystemIsNotReadOnly")),
            Self::XfsShutdown => Some(("XfsShutdown", "XfsHasNotShutDown")),
            Self::CperHardwareErrorFatal => Some(("CperHardwareErrorFatal", "CperHardwareHasNoFatalError")),
            Self::GpuFault => Some(("GPUFault", "GPUsHaveNoFault")),
        }
    }
}
