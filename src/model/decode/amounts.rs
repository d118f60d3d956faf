//! Decodes maps of resource quantities, such as requests and limits.

use std::{convert::Infallible, fmt, str::FromStr};

use serde::{Deserialize, Deserializer, de};
use serde_with::DeserializeFromStr;
use smallvec::SmallVec;

use crate::{
    api::Quantity,
    model::{Resource, Resources},
};

/// A map of resources to quantities, read without a string or a tree in between. Unlike [`Resources`], it keeps zeroes.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Amounts(SmallVec<[(Resource, i64); 2]>);

impl Amounts {
    pub(crate) fn resources(&self) -> Resources {
        let mut resources = Resources::default();
        self.write_to(&mut resources);
        resources
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &(Resource, i64)> {
        self.0.iter()
    }

    /// Sets the amounts that are listed here, and keeps the others.
    pub(crate) fn write_to(&self, resources: &mut Resources) {
        self.0.iter().for_each(|(resource, amount)| resources.set(resource, *amount));
    }

    /// Adds each default that neither `self` nor `limits` lists. Of two defaults for one resource, the later wins.
    pub(crate) fn fill_in(&mut self, defaults: &Self, limits: &Self) {
        for (resource, amount) in defaults.0.iter().rev() {
            if self.0.iter().chain(&limits.0).all(|(listed, _)| listed != resource) {
                self.0.push((resource.clone(), *amount));
            }
        }
    }
}

impl FromIterator<(Resource, Quantity)> for Amounts {
    fn from_iter<I: IntoIterator<Item = (Resource, Quantity)>>(quantities: I) -> Self {
        Self(
            quantities
                .into_iter()
                .map(|(resource, quantity)| (resource.clone(), resource.amount(quantity)))
                .collect(),
        )
    }
}

impl<'de> Deserialize<'de> for Amounts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> de::Visitor<'de> for Amounts {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("resources with their quantities, such as {cpu: 500m}")
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((Name(resource), quantity)) = entries.next_entry()? {
            let amount = resource.amount(quantity);
            self.0.push((resource, amount));
        }
        Ok(self)
    }
}

#[derive(DeserializeFromStr)]
struct Name(Resource);

impl FromStr for Name {
    type Err = Infallible;

    fn from_str(name: &str) -> Result<Self, Infallible> {
        Ok(Self(name.into()))
    }
}
