//! What a pod asks of devices, with its templates and claims looked up.

use rustc_hash::FxHashMap;

use super::{DeviceFault, allocator::MAX_DEVICES};
use crate::model::{
    Interned, Pod, Resource, Resources, Symbol,
    devices::{ClaimSource, ClaimSpec, DeviceClaim, Devices, PodClaim, class_resource},
};

/// Pods with equal demands get devices in the same way, so the pods of one claim template share one.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Demand {
    /// The namespace whose allowance of steps the claims use. Extended resources use none's, since they bring no
    /// selector of their own, and pods of many namespaces share their shape.
    pub(super) namespace: Symbol,
    pub(super) claims: Result<Vec<Wanted>, DeviceFault>,
    /// The devices that the pod is sure to hold alone, under each class's resource name. Packing plans by these.
    pub(crate) by_class: Resources,
}

/// One claim of a pod.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Wanted {
    pub spec: Interned<ClaimSpec>,
    pub origin: Origin,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Origin {
    /// The pod's own claim, with the pod's name for it.
    Own(Symbol),
    /// The claim with this key, which may have devices already.
    Named(Symbol),
    /// The scheduler makes the claim, on a node where no device plugin has this resource.
    Extended(Resource),
}

impl Demand {
    /// The demand of any pod of this shape whose claims are, or will be, fresh from their templates.
    pub(super) fn typical(pod: &Pod, devices: &Devices) -> Self {
        Self::new(pod, devices, |_| None)
    }

    /// The demand of a waiting pod, by the claims that were made for it.
    pub(super) fn particular(pod: &Pod, devices: &Devices) -> Self {
        Self::new(pod, devices, |entry| devices.own_claim(pod, entry).map(AsRef::as_ref))
    }

    /// Whether one of a waiting pod's own claims is allocated, being deleted, or unlike this typical demand.
    pub(super) fn differs_from_claims_of(&self, pod: &Pod, devices: &Devices) -> bool {
        let is_typical = |claim: &DeviceClaim, entry: &Symbol| {
            let mut wanted = self.claims.iter().flatten();
            claim.allocation.is_none()
                && !claim.is_deleting
                && wanted
                    .any(|it| it.spec == claim.spec && matches!(&it.origin, Origin::Own(own) if own == entry))
        };
        let mut claims = devices.claims_of(&pod.uid).iter().filter(|_| pod.node().is_none());
        claims.any(|claim| claim.owner.as_ref().is_some_and(|(_, entry)| !is_typical(claim, entry)))
    }

    fn new<'d>(pod: &Pod, devices: &Devices, own: impl Fn(&Symbol) -> Option<&'d DeviceClaim>) -> Self {
        let claims = pod.shape.claims.iter().map(|claim| Wanted::of(claim, own(&claim.name), devices));
        let extended = devices.served().filter_map(|(resource, class)| {
            let count = usize::try_from(pod.shape.requests.get(resource)).ok().filter(|it| *it > 0)?;
            let spec = Interned::new(ClaimSpec::for_count(class, count));
            Some(Ok(Wanted { spec, origin: Origin::Extended(resource.clone()) }))
        });
        let claims: Result<Vec<_>, _> = claims.chain(extended).collect();
        let mut by_class = Resources::default();
        let own = claims.iter().flatten().filter(|it| matches!(it.origin, Origin::Own(_)));
        for request in own.flat_map(|it| &it.spec.requests) {
            if let [choice] = &request.choices[..]
                && !choice.admin_access
            {
                let (resource, count) = (class_resource(&choice.class), choice.count.unwrap_or(1));
                by_class.set(&resource, by_class.get(&resource) + count.min(MAX_DEVICES) as i64);
            }
        }
        let namespace =
            if pod.shape.claims.is_empty() { Symbol::default() } else { pod.identity.namespace.clone() };
        Self { namespace, claims, by_class }
    }
}

/// A pod's requests, and the most devices that its claims may take under each name by which their class is served.
pub(crate) fn requests_with_devices(pod: &Pod, devices: &Devices) -> Resources {
    let (mut requests, mut by_class) = (pod.shape.requests.clone(), FxHashMap::<&Symbol, i64>::default());
    let demand = Demand::typical(pod, devices);
    let is_allocated = |claim: &Wanted| match &claim.origin {
        Origin::Named(key) => devices.claim(key).is_some_and(|it| it.allocation.is_some()),
        _ => false,
    };
    for request in
        demand.claims.iter().flatten().filter(|it| !is_allocated(it)).flat_map(|it| &it.spec.requests)
    {
        let mut largest = FxHashMap::<&Symbol, usize>::default();
        for choice in &request.choices {
            let most = largest.entry(&choice.class).or_default();
            *most = choice.count.unwrap_or(MAX_DEVICES).clamp(*most, MAX_DEVICES);
        }
        largest.into_iter().for_each(|(class, most)| *by_class.entry(class).or_default() += most as i64);
    }
    for (resource, class) in devices.served() {
        requests.set(resource, by_class.get(class).copied().unwrap_or(0).max(requests.get(resource)));
    }
    requests
}

impl Wanted {
    fn of(claim: &PodClaim, own: Option<&DeviceClaim>, devices: &Devices) -> Result<Self, DeviceFault> {
        let missing = |kind, name: &Symbol| DeviceFault::Unusable(kind, name.clone(), "does not exist");
        let own_origin = || Origin::Own(claim.name.clone());
        let existing = match (&claim.source, own) {
            (ClaimSource::Shared(key), _) => {
                &**devices.claim(key).ok_or_else(|| missing("ResourceClaim", key))?
            }
            (ClaimSource::Template(_), Some(own)) => own,
            (ClaimSource::Template(key), None) => {
                let spec = devices.templates.get(key.as_str());
                let spec = spec.ok_or_else(|| missing("ResourceClaimTemplate", key))?;
                return Ok(Self { spec: spec.clone(), origin: own_origin() });
            }
        };
        if existing.is_deleting {
            return Err(DeviceFault::Unusable("ResourceClaim", existing.key.clone(), "is being deleted"));
        }
        let is_fresh = own.is_some() && existing.allocation.is_none();
        let origin = if is_fresh { own_origin() } else { Origin::Named(existing.key.clone()) };
        Ok(Self { spec: existing.spec.clone(), origin })
    }
}
