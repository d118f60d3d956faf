//! Amounts of CPU, memory and other resources, and arithmetic on them.

use std::{
    collections::BTreeMap,
    fmt,
    ops::{AddAssign, SubAssign},
};

use super::Symbol;
use crate::api::Quantity;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Resource {
    Cpu,
    Memory,
    Storage,
    Pods,
    Extended(Symbol),
}

const BASIC: [Resource; 4] = [Resource::Cpu, Resource::Memory, Resource::Storage, Resource::Pods];

impl Resource {
    pub fn name(&self) -> &str {
        match self {
            Self::Cpu => "cpu",
            Self::Memory => "memory",
            Self::Storage => "ephemeral-storage",
            Self::Pods => "pods",
            Self::Extended(name) => name,
        }
    }

    /// Converts a quantity to the unit used here: millicores for CPU, and whole units for everything else.
    pub fn amount(&self, quantity: Quantity) -> i64 {
        if *self == Self::Cpu { quantity.millis() } else { quantity.units() }
    }

    pub fn quantity(&self, amount: i64) -> Quantity {
        if *self == Self::Cpu { Quantity::from_millis(amount) } else { Quantity::from_units(amount) }
    }

    /// Formats an amount for people to read, such as `3.9` or `7.5Gi`.
    pub(crate) fn show(&self, amount: i64) -> String {
        let (scale, suffix) = match self {
            Self::Cpu => (1000, ""),
            Self::Memory | Self::Storage if amount >= 1 << 30 => (1 << 30, "Gi"),
            Self::Memory | Self::Storage if amount >= 1 << 20 => (1 << 20, "Mi"),
            _ => (1, ""),
        };
        format!("{}{suffix}", (amount as f64 / f64::from(scale) * 1000.0).round() / 1000.0)
    }

    /// Whether a device plugin provides the resource. A node may list such a resource only some time after it is Ready.
    pub(crate) fn is_device(&self) -> bool {
        matches!(self, Self::Extended(name) if name.contains('/'))
    }

    pub(crate) fn is_gpu(&self) -> bool {
        self.is_device() && names_gpu(self.name())
    }

    fn slot(&self) -> Result<usize, &Symbol> {
        match self {
            Self::Cpu => Ok(0),
            Self::Memory => Ok(1),
            Self::Storage => Ok(2),
            Self::Pods => Ok(3),
            Self::Extended(name) => Err(name),
        }
    }
}

/// Whether a resource or a DRA driver with this name stands for GPUs or other accelerators.
pub(super) fn names_gpu(name: &str) -> bool {
    let vendors = ["gpu", "nvidia.com/mig", "neuron", "gaudi", "google.com/tpu", "tpu.google.com"];
    vendors.iter().any(|part| name.contains(part))
}

impl From<&str> for Resource {
    fn from(name: &str) -> Self {
        let basic = BASIC.into_iter().find(|resource| resource.name() == name);
        basic.unwrap_or_else(|| Self::Extended(name.into()))
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// An amount of each resource. A resource that is not listed is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources {
    basic: [i64; 4],
    /// Sorted by name and free of zeroes, so that equal amounts compare equal.
    extended: Vec<(Symbol, i64)>,
}

impl Resources {
    pub fn get(&self, resource: &Resource) -> i64 {
        resource.slot().map_or_else(|name| self.extended(name), |slot| self.basic[slot])
    }

    pub fn set(&mut self, resource: &Resource, amount: i64) {
        match resource.slot() {
            Ok(slot) => self.basic[slot] = amount,
            Err(name) => self.set_extended(name, amount),
        }
    }

    /// The amounts that are not zero.
    pub fn iter(&self) -> impl Iterator<Item = (Resource, i64)> {
        let basic = BASIC.into_iter().zip(self.basic).filter(|(_, amount)| *amount != 0);
        let extended = self.extended.iter();
        basic.chain(extended.map(|(name, amount)| (Resource::Extended(name.clone()), *amount)))
    }

    pub(crate) fn devices(&self) -> impl Iterator<Item = Resource> {
        self.extended.iter().map(|(name, _)| Resource::Extended(name.clone())).filter(Resource::is_device)
    }

    pub(crate) fn has_gpu(&self) -> bool {
        self.devices().any(|device| device.is_gpu())
    }

    /// Whether this GPU resource is absent while another is listed, as with MIG or time-slicing.
    pub(crate) fn has_other_gpu_than(&self, resource: &Resource) -> bool {
        resource.is_gpu() && self.get(resource) == 0 && self.has_gpu()
    }

    /// How many times these requests fit into `free`.
    pub(crate) fn times_within(&self, free: &Self) -> usize {
        let times = self.against(free).map(|(wanted, free)| free.max(0) / wanted).min();
        times.map_or(usize::MAX, |times| times.try_into().unwrap_or(usize::MAX))
    }

    pub(crate) fn fits_within(&self, free: &Self) -> bool {
        self.basic.iter().zip(&free.basic).all(|(wanted, free)| *wanted <= 0 || wanted <= free)
            && self.extended.iter().all(|(name, wanted)| *wanted <= 0 || *wanted <= free.extended(name))
    }

    /// The sum of the amounts of all extended resources.
    pub(crate) fn extended_total(&self) -> i64 {
        self.extended.iter().fold(0, |sum, (_, amount)| sum.saturating_add(*amount.max(&0)))
    }

    /// The largest share of any one resource that these requests take of `whole`.
    pub(crate) fn dominant_share(&self, whole: &Self) -> f64 {
        self.against(whole).map(|(wanted, whole)| wanted as f64 / whole as f64).fold(0.0, f64::max)
    }

    /// Raises each amount to at least that of `other`.
    pub(crate) fn raise_to(&mut self, other: &Self) {
        self.combine(other, i64::max);
    }

    pub fn times(&self, factor: i64) -> Self {
        let mut product = Self::default();
        product.combine(self, |_, amount| amount.saturating_mul(factor));
        product
    }

    pub(crate) fn to_quantities(&self) -> BTreeMap<String, Quantity> {
        self.iter().map(|(resource, amount)| (resource.to_string(), resource.quantity(amount))).collect()
    }

    /// Pairs each positive amount here with the amount of the same resource in `other`.
    fn against(&self, other: &Self) -> impl Iterator<Item = (i64, i64)> {
        let extended = self.extended.iter().map(|(name, amount)| (*amount, other.extended(name)));
        self.basic.into_iter().zip(other.basic).chain(extended).filter(|(wanted, _)| *wanted > 0)
    }

    fn extended(&self, name: &Symbol) -> i64 {
        self.extended.iter().find(|(known, _)| known == name).map_or(0, |(_, amount)| *amount)
    }

    fn set_extended(&mut self, name: &Symbol, amount: i64) {
        match (self.extended.iter().position(|(known, _)| known == name), amount) {
            (Some(index), 0) => drop(self.extended.remove(index)),
            (Some(index), _) => self.extended[index].1 = amount,
            (None, 0) => {}
            (None, _) => {
                let index = self.extended.partition_point(|(known, _)| known < name);
                self.extended.insert(index, (name.clone(), amount));
            }
        }
    }

    fn combine(&mut self, other: &Self, operation: impl Fn(i64, i64) -> i64) {
        for (mine, theirs) in self.basic.iter_mut().zip(other.basic) {
            *mine = operation(*mine, theirs);
        }
        for (name, theirs) in &other.extended {
            self.set_extended(name, operation(self.extended(name), *theirs));
        }
    }
}

impl AddAssign<&Self> for Resources {
    fn add_assign(&mut self, other: &Self) {
        self.combine(other, i64::saturating_add);
    }
}

impl SubAssign<&Self> for Resources {
    fn sub_assign(&mut self, other: &Self) {
        self.combine(other, i64::saturating_sub);
    }
}

impl From<&BTreeMap<String, Quantity>> for Resources {
    fn from(quantities: &BTreeMap<String, Quantity>) -> Self {
        let mut resources = Self::default();
        for (name, quantity) in quantities {
            let resource = Resource::from(name.as_str());
            resources.set(&resource, resource.amount(*quantity));
        }
        resources
    }
}
