//! The pods to ask about, each with claims that use one feature of the allocator.

use std::fmt;

use super::{
    Gates,
    scene::{MODELS, NUMA, Scene},
};
use crate::{differential::dice::tidy, prelude::*};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feature {
    Count,
    Selectors,
    All,
    FirstAvailable,
    MatchAttribute,
    SeveralClaims,
    SharedClaim,
    NetworkPool,
    AdminAccess,
    Tolerations,
    DistinctAttribute,
    Partitions,
    ConsumableCapacity,
    ExtendedResource,
}

impl Feature {
    pub fn under(gates: Gates) -> Vec<Self> {
        use Feature::*;
        let usual = [
            Count,
            Selectors,
            All,
            FirstAvailable,
            MatchAttribute,
            SeveralClaims,
            SharedClaim,
            NetworkPool,
            AdminAccess,
        ];
        match gates {
            Gates::Default => usual.into(),
            Gates::TaintsPartitionsAndExtendedResources => {
                [&usual[..], &[Tolerations, Partitions, ExtendedResource]].concat()
            }
            Gates::ConsumableCapacity => vec![Selectors, DistinctAttribute, ConsumableCapacity],
        }
    }
}

pub struct Probe {
    pub feature: Feature,
    pub pod: Value,
    /// The claims that the pod is to own, each with the pod's name for it.
    pub own_claims: Vec<(String, Value)>,
}

impl fmt::Display for Probe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let claims: Value = self.own_claims.iter().map(|(_, claim)| claim["spec"].clone()).collect();
        write!(f, "{:?}: {} with {claims}", self.feature, self.pod["spec"])
    }
}

fn exactly(name: &str, class: &str, fields: Value) -> Value {
    json!({"name": name, "exactly": json!({"deviceClassName": class}).with(fields)})
}

impl Scene {
    pub(super) fn probe(&mut self, name: &str, feature: Feature) -> Probe {
        let (mut entries, mut statuses, mut own_claims) = (Vec::new(), Vec::new(), Vec::new());
        for (index, devices) in self.own_claims(feature).into_iter().map(tidy).enumerate() {
            let (entry, claim) = (format!("entry-{index}"), format!("{name}-{index}"));
            // A template may have been deleted since its claims were made.
            if self.dice.chance(30) {
                self.add(claim_template(&claim, devices.clone()));
            }
            entries.push(json!({"name": entry, "resourceClaimTemplateName": claim}));
            statuses.push(json!({"name": entry, "resourceClaimName": claim}));
            own_claims.push((entry, resource_claim(&claim, devices)));
        }
        if feature == Feature::SharedClaim {
            let is_allocated = self.dice.chance(60);
            let claim = if is_allocated { self.dice.pick(&self.allocated) } else { format!("{name}-shared") };
            if !is_allocated {
                self.add(resource_claim(&claim, gpus(self.some_gpus())));
            }
            entries.push(json!({"name": "shared", "resourceClaimName": claim}));
        }
        // Beside a claim, Kubernetes 1.34 allocates devices even for a resource that a device plugin has.
        let resource = if entries.is_empty() { "example.com/gpu" } else { "example.com/large" };
        let amount =
            (feature == Feature::ExtendedResource).then(|| json!({resource: self.dice.number(1..=2)}));
        let spec = json!({"resourceClaims": entries, "tolerations": [{"operator": "Exists"}]});
        let status = (!statuses.is_empty()).then(|| json!({"resourceClaimStatuses": statuses}));
        let pod = pod_with(name, json!({"limits": amount, "requests": amount})).with_spec(spec);
        Probe { feature, pod: tidy(pod.with(json!({"status": status}))), own_claims }
    }

    /// The `devices` of each claim that the pod has to itself.
    fn own_claims(&self, feature: Feature) -> Vec<Value> {
        let dice = &self.dice;
        let one = |requests: Vec<Value>| vec![json!({"requests": requests})];
        let count = |most| json!({"count": dice.number(1..=most)});
        match feature {
            Feature::Count => {
                one(vec![exactly("a", dice.pick(&["gpu", "gpu", "gpu", "large", "nic", "absent"]), count(3))])
            }
            // This selector fails on every GPU, so the order in which the scheduler meets them does not matter.
            Feature::Selectors if dice.chance(8) => {
                vec![gpus(
                    json!({"selectors": selectors(&["device.attributes['gpu.example.com'].cores > 1"])}),
                )]
            }
            Feature::Selectors => vec![gpus(json!({"selectors": dice.several(1..=2, |_| self.selector())}))],
            Feature::All => {
                let all = json!({"allocationMode": "All", "selectors": dice.maybe(60, [self.selector()])});
                let others = dice.chance(25).then(|| exactly("b", "gpu", json!({})));
                one([exactly("a", "gpu", all)].into_iter().chain(others).collect())
            }
            Feature::FirstAvailable => {
                let choice = |index| {
                    self.some_gpus().with(
                        json!({"name": format!("c{index}"), "deviceClassName": dice.pick(&["gpu", "large"])}),
                    )
                };
                let others = dice.chance(50).then(|| exactly("b", "gpu", count(2)));
                let requests: Vec<_> = [json!({"name": "a", "firstAvailable": dice.several(2..=3, choice)})]
                    .into_iter()
                    .chain(others.clone())
                    .collect();
                let constraint = json!({"requests": ["a/c0", "b"], "matchAttribute": NUMA});
                vec![json!({"requests": requests, "constraints": others.map(|_| [constraint])})]
            }
            Feature::MatchAttribute => {
                let requests =
                    [exactly("a", "gpu", count(2)), exactly("b", dice.pick(&["nic", "gpu"]), json!({}))];
                let by_model = json!({"requests": ["a"], "matchAttribute": "gpu.example.com/model"});
                vec![
                    json!({"requests": requests, "constraints": [dice.pick(&[json!({"matchAttribute": NUMA}), by_model])]}),
                ]
            }
            Feature::SeveralClaims => vec![gpus(count(2)), gpus(self.some_gpus().with(json!({"count": 1})))],
            Feature::SharedClaim => dice.several(0..=1, |_| gpus(json!({}))),
            Feature::NetworkPool => one(vec![exactly("a", "fpga", count(3))]),
            Feature::AdminAccess => {
                let amount = if dice.chance(30) { json!({"allocationMode": "All"}) } else { count(5) };
                vec![gpus(amount.with(json!({"adminAccess": true})))]
            }
            Feature::Tolerations => {
                let how = dice.pick(&[
                    json!({"operator": "Exists"}),
                    json!({"operator": "Equal", "value": "x"}),
                    json!({}),
                ]);
                let toleration = how.with(
                    json!({"key": dice.pick(&["repair", "hot"]), "effect": dice.maybe(40, "NoSchedule")}),
                );
                vec![gpus(count(3).with(json!({"tolerations": [toleration]})))]
            }
            // Kubernetes 1.34 finds a value repeated only on the same device, so each link has a port of its own.
            Feature::DistinctAttribute => {
                let lanes = || json!({"capacity": {"requests": {"lanes": dice.number(1..=3).to_string()}}});
                let requests = ["a", "b"].map(|name| exactly(name, "link", lanes()));
                vec![
                    json!({"requests": requests, "constraints": [{"distinctAttribute": "link.example.com/port"}]}),
                ]
            }
            Feature::Partitions => one(dice.several(1..=2, |index| {
                let size = format!(
                    "device.attributes['mig.example.com'].size {}",
                    dice.pick(&["== 1", "== 2", ">= 2", "== 4", "> 0"])
                );
                exactly(
                    &format!("r{index}"),
                    "mig",
                    json!({"count": dice.pick(&[1, 1, 2]), "selectors": selectors(&[&size])}),
                )
            })),
            Feature::ConsumableCapacity => one(dice.several(1..=2, |index| {
                let lanes = json!({"requests": {"lanes": dice.number(1..=7).to_string()}});
                exactly(&format!("r{index}"), "link", json!({"capacity": dice.maybe(80, lanes)}))
            })),
            Feature::ExtendedResource => dice.several(0..=1, |_| gpus(json!({}))),
        }
    }

    fn some_gpus(&self) -> Value {
        json!({"count": self.dice.number(1..=2), "selectors": self.dice.maybe(60, [self.selector()])})
    }

    fn selector(&self) -> Value {
        let dice = &self.dice;
        let (own, model) = ("device.attributes['gpu.example.com']", dice.pick(&MODELS));
        let (memory, version) =
            (dice.pick(&["40Gi", "43G", "16384Mi"]), dice.pick(&["1.10.0", "2.0.0", "2.0.0-rc.2"]));
        let comparison = dice.pick(&["> 0", ">= 0", "== 0", "< 0"]);
        let expression = dice.pick(&[
            format!("{own}.model == '{model}'"),
            format!("{own}.model in ['{model}', 'v100'] || {own}.model.upperAscii().startsWith('H')"),
            format!("{own}.model.matches('^[ah]1[0-9]+$') && {own}.model != '{model}'"),
            format!("device.capacity['gpu.example.com'].memory.compareTo(quantity('{memory}')) {comparison}"),
            format!("device.capacity['gpu.example.com'].memory.sub(quantity('1Gi')).isLessThan(quantity('{memory}'))"),
            format!("{own}.driverVersion.compareTo(semver('{version}')) {comparison}"),
            format!("cel.bind(v, {own}.driverVersion, v.major() == 2 && !v.isLessThan(semver('{version}')))"),
            format!("has({own}.ecc) && {own}.ecc"),
            format!("{own}.?ecc.orValue(false) == false && !has(device.attributes['absent.io'].ecc)"),
            "'numa' in device.attributes['example.com'] && device.attributes['example.com'].numa == 1".into(),
        ]);
        json!({"cel": {"expression": expression}})
    }
}
