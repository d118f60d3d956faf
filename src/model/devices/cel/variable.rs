//! The variable `device`, as a selector sees it.

use std::collections::{BTreeMap, HashMap};

use cel::{
    ExecutionError,
    common::{
        traits::{Container, Indexer, Iterable, Sizer},
        types::{CelBool, CelInt, CelMap, CelMapKey, CelString, Type},
        value::{CowVal, Val},
    },
};

use super::{quantity::Amount, version::Version};
use crate::model::{
    Symbol,
    devices::{Attribute, Device},
};

type Fields<'v> = HashMap<CelMapKey<'v>, Box<dyn Val + 'v>>;

pub(super) fn device<'v>(driver: &'v str, device: &'v Device) -> Box<dyn Val + 'v> {
    let attributes = device.attributes.iter().filter_map(|(name, it)| Some((name, attribute(it)?)));
    let capacity = (device.capacity.iter())
        .map(|(name, it)| (name, Box::new(Amount(it.value.thousandths())) as Box<dyn Val + 'v>));
    let mut fields = Fields::new();
    fields.insert("driver".into(), Box::new(CelString::from(driver)));
    fields.insert(
        "allowMultipleAllocations".into(),
        Box::new(CelBool::from(device.allow_multiple_allocations)),
    );
    fields.insert("attributes".into(), Box::new(Domains::new(driver, attributes)));
    fields.insert("capacity".into(), Box::new(Domains::new(driver, capacity)));
    Box::new(CelMap::from(fields))
}

fn attribute(attribute: &Attribute) -> Option<Box<dyn Val + '_>> {
    Some(match attribute {
        Attribute::Int(number) => Box::new(CelInt::from(*number)),
        Attribute::Bool(holds) => Box::new(CelBool::from(*holds)),
        Attribute::String(text) => Box::new(CelString::from(text.as_str())),
        Attribute::Version(text) => Box::new(Version::parse(text).ok()?),
        Attribute::List(_) => return None,
    })
}

/// A map from domains to named values, in which a domain that the device lacks is empty.
#[derive(Clone, Debug)]
struct Domains<'v>(CelMap<'v>);

impl<'v> Domains<'v> {
    fn new(driver: &'v str, values: impl Iterator<Item = (&'v Symbol, Box<dyn Val + 'v>)>) -> Self {
        let mut domains = BTreeMap::<&str, Fields<'v>>::new();
        for (name, value) in values {
            let (domain, name) = name.as_str().split_once('/').unwrap_or((driver, name.as_str()));
            domains.entry(domain).or_default().insert(name.into(), value);
        }
        let boxed = |fields: Fields<'v>| Box::new(CelMap::from(fields)) as Box<dyn Val + 'v>;
        Self(
            domains.into_iter().map(|(domain, it)| (domain.into(), boxed(it))).collect::<Fields<'v>>().into(),
        )
    }
}

impl Indexer for Domains<'_> {
    fn get<'b, 'w>(&'b self, domain: &dyn Val) -> Result<CowVal<'b, 'w>, ExecutionError>
    where
        Self: 'w,
    {
        Indexer::get(&self.0, domain).or_else(|_| Ok(CowVal::owned(CelMap::default())))
    }

    fn steal<'w>(self: Box<Self>, domain: &dyn Val) -> Result<Box<dyn Val + 'w>, ExecutionError>
    where
        Self: 'w,
    {
        Indexer::get(&*self, domain).map(CowVal::into_owned)
    }
}

impl Val for Domains<'_> {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        <CelMap<'_> as Val>::cel_type()
    }

    fn as_container(&self) -> Option<&dyn Container> {
        Some(&self.0)
    }

    fn as_indexer<'b, 'w>(&'b self) -> Option<&'b (dyn Indexer + 'w)>
    where
        Self: 'w,
    {
        Some(self)
    }

    fn into_indexer<'w>(self: Box<Self>) -> Option<Box<dyn Indexer + 'w>>
    where
        Self: 'w,
    {
        Some(self)
    }

    fn as_iterable<'b, 'w>(&'b self) -> Option<&'b (dyn Iterable + 'w)>
    where
        Self: 'w,
    {
        Some(&self.0)
    }

    fn as_sizer(&self) -> Option<&dyn Sizer> {
        Some(&self.0)
    }

    fn clone_as_boxed<'w>(&self) -> Box<dyn Val + 'w>
    where
        Self: 'w,
    {
        Box::new(self.clone())
    }
}
