//! Estimates what a node of an instance type offers. The estimate errs low, and a real node corrects it.

use std::collections::BTreeMap;

use crate::{
    api::{NodeDescription, Quantity, names},
    model::one_of,
};

const MIB: i64 = 1 << 20;
/// What the hypervisor and the kernel keep of the advertised memory.
const MEMORY_OVERHEAD: f64 = 0.075;
/// The kubelet keeps this share, in hundredths of a percent, of each band of cores, as on EKS.
const CPU_RESERVES: [(i64, i64); 4] = [(1, 600), (1, 100), (2, 50), (i64::MAX, 25)];
const ANY_TYPE: &str = "{any}";
pub(crate) const DEFAULT_PODS: u32 = 110;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MachineType {
    pub name: String,
    pub cpus: u32,
    pub memory_mib: u32,
    /// The number of each device, by resource name.
    pub devices: BTreeMap<&'static str, u32>,
    pub architecture: Option<&'static str>,
    pub pods: u32,
}

impl MachineType {
    /// Stands for every type of at least this size.
    pub fn at_least(cpus: u32, memory_mib: u32) -> Self {
        Self { name: ANY_TYPE.into(), cpus, memory_mib, pods: DEFAULT_PODS, ..Self::default() }
    }

    fn allocatable(&self) -> BTreeMap<&'static str, Quantity> {
        let (mut cores, mut millis) = (i64::from(self.cpus), i64::from(self.cpus) * 1000);
        for (band, share) in CPU_RESERVES {
            millis -= cores.min(band) * share / 10;
            cores -= cores.min(band);
        }
        // The kubelet reserves 11 MiB for each pod and 255 MiB for itself, and evicts when 100 MiB are left.
        let reserved = 11 * i64::from(self.pods) + 255 + 100;
        let memory = (f64::from(self.memory_mib) * (1.0 - MEMORY_OVERHEAD)) as i64 - reserved;
        let counts = self.devices.iter().map(|(name, count)| (*name, *count)).chain([("pods", self.pods)]);
        let counts = counts
            .filter(|(_, count)| *count > 0)
            .map(|(name, count)| (name, Quantity::from_units(count.into())));
        counts
            .chain([("cpu", Quantity::from_millis(millis)), ("memory", Quantity::from_units(memory * MIB))])
            .collect()
    }
}

/// The names of the types. There are none if some stand for any type of a size.
pub(crate) fn named_types(types: &[MachineType]) -> Vec<String> {
    let are_named = types.iter().all(|it| it.name != ANY_TYPE);
    types.iter().filter(|_| are_named).map(|it| it.name.clone()).collect()
}

/// Describes a node that may be of any of these types and in any of these zones. It has the least of each resource.
pub fn describe(
    types: &[MachineType],
    disk_gib: Option<u32>,
    region: &str,
    zones: &[String],
) -> NodeDescription {
    let least = types.iter().map(MachineType::allocatable).reduce(|least, other| {
        least.into_iter().filter_map(|(name, amount)| Some((name, amount.min(*other.get(name)?)))).collect()
    });
    // The file system and the system take about 1 GiB, the kubelet reserves another, and it evicts at the last tenth.
    let disk = disk_gib.map(|gib| {
        ("ephemeral-storage", Quantity::from_units((i64::from(gib) * 1024 * 9 / 10 - 2048) * MIB))
    });
    let has_any_type = types.iter().any(|it| it.name == ANY_TYPE);
    let name =
        if has_any_type { Some(ANY_TYPE.into()) } else { one_of(types.iter().map(|it| it.name.as_str())) };
    let zone = one_of(zones.iter().map(String::as_str));
    let [(zone_key, old_zone_key), (region_key, old_region_key)] = names::ZONE_LABELS;
    let labels = [
        (names::INSTANCE_TYPE, name),
        (names::ARCH, architecture(types)),
        (zone_key, zone.clone()),
        (old_zone_key, zone),
        (region_key, Some(region.into())),
        (old_region_key, Some(region.into())),
    ];
    NodeDescription {
        allocatable: least
            .into_iter()
            .flatten()
            .chain(disk)
            .filter(|(_, amount)| *amount > Quantity::default())
            .map(|(name, amount)| (name.into(), amount))
            .collect(),
        labels: labels.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect(),
        ..NodeDescription::default()
    }
}

/// `None` if no type's architecture is known. Beside a type whose architecture is, an unknown one may be either.
fn architecture(types: &[MachineType]) -> Option<String> {
    let known = one_of(types.iter().filter_map(|it| it.architecture))?;
    if types.iter().all(|it| it.architecture.is_some()) { Some(known) } else { one_of(["amd64", "arm64"]) }
}
