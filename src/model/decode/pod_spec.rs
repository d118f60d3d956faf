//! From a pod's spec to its shape.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{self as core, Affinity, PodAffinityTerm, TopologySpreadConstraint};
use serde::{Deserialize, de::IgnoredAny};

use super::{
    amounts::Amounts,
    pod_volume::PodVolume,
    requests::{Container, Granted, Requirements},
    selector::{label_selector, node_terms},
    serving::ReadinessGate,
};
use crate::{
    api::names,
    model::{
        HostPort, Identity, NodeFeature, NodeFilter, Operator, PodSelector, PodTerm, Requirement, Selector,
        Shape, Spread, Symbol, Tolerated, Toleration,
        devices::{ClaimSource, PodClaim},
    },
};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct PodSpec {
    pub node_name: Option<Symbol>,
    pub scheduling_gates: Vec<IgnoredAny>,
    pub termination_grace_period_seconds: Option<i64>,
    pub host_network: bool,
    pub readiness_gates: Vec<ReadinessGate>,
    pub volumes: Vec<PodVolume>,
    pub tolerations: Vec<core::Toleration>,
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
    pub resources: Requirements,
    pub overhead: Amounts,
    pub priority: i32,
    pub priority_class_name: String,
    pub runtime_class_name: String,
    pub node_selector: BTreeMap<Symbol, Symbol>,
    host_users: Option<bool>,
    affinity: Option<Box<Affinity>>,
    topology_spread_constraints: Vec<TopologySpreadConstraint>,
    preemption_policy: Option<Symbol>,
    scheduler_name: Option<Symbol>,
    resource_claims: Vec<ResourceClaim>,
    /// Kubernetes 1.35 calls this field `workloadRef`.
    #[serde(alias = "workloadRef")]
    scheduling_group: Option<SchedulingGroup>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ResourceClaim {
    name: Symbol,
    resource_claim_name: Option<String>,
    resource_claim_template_name: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct SchedulingGroup {
    #[serde(alias = "name")]
    pod_group_name: String,
}

impl ResourceClaim {
    fn in_namespace(&self, namespace: &str) -> PodClaim {
        let key = |name: &str| format!("{namespace}/{name}").into();
        let source = match &self.resource_claim_name {
            Some(name) => ClaimSource::Shared(key(name)),
            None => {
                ClaimSource::Template(key(self.resource_claim_template_name.as_deref().unwrap_or_default()))
            }
        };
        PodClaim { name: self.name.clone(), source }
    }
}

impl PodSpec {
    pub(super) fn shape(&self, pod: &Identity, granted: &Granted<'_>) -> Shape {
        let affinity = self.affinity.as_deref();
        let terms = |terms: Option<&Vec<PodAffinityTerm>>| {
            terms.map_or_else(Vec::new, |terms| terms.iter().map(|term| pod_term(term, pod)).collect())
        };
        Shape {
            requests: self.requests(granted),
            priority: self.priority,
            never_preempts: self.preemption_policy.as_deref() == Some("Never"),
            scheduler: self
                .scheduler_name
                .clone()
                .filter(|name| !["", "default-scheduler"].contains(&name.as_str())),
            dependencies: self.dependencies(pod),
            nodes: self.node_filter(),
            tolerations: self.tolerations.iter().filter_map(toleration).collect(),
            ports: self.host_ports(),
            spread: self.topology_spread_constraints.iter().filter_map(|rule| spread(rule, pod)).collect(),
            affinity: terms(affinity.and_then(|rules| {
                rules.pod_affinity.as_ref()?.required_during_scheduling_ignored_during_execution.as_ref()
            })),
            anti_affinity: terms(affinity.and_then(|rules| {
                rules.pod_anti_affinity.as_ref()?.required_during_scheduling_ignored_during_execution.as_ref()
            })),
            claims: self.resource_claims.iter().map(|claim| claim.in_namespace(&pod.namespace)).collect(),
            features: self.features(),
        }
    }

    /// The name of the gang that the pod is scheduled with.
    pub(crate) fn scheduling_group<'a>(&'a self, pod: &'a Identity) -> Option<&'a str> {
        let by_label =
            || names::POD_GROUP_LABELS.iter().find_map(|key| pod.labels.named(key)).map(Symbol::as_str);
        self.pod_group().or_else(by_label)
    }

    pub(super) fn pod_group(&self) -> Option<&str> {
        self.scheduling_group.as_ref().map(|group| group.pod_group_name.as_str())
    }

    pub(super) fn has_preferences(&self) -> bool {
        fn has_any<T>(terms: &Option<Vec<T>>) -> bool {
            terms.as_ref().is_some_and(|terms| !terms.is_empty())
        }
        let prefers = |rules: &Affinity| {
            let Affinity { node_affinity: nodes, pod_affinity: near, pod_anti_affinity: apart } = rules;
            nodes.iter().any(|it| has_any(&it.preferred_during_scheduling_ignored_during_execution))
                || near.iter().any(|it| has_any(&it.preferred_during_scheduling_ignored_during_execution))
                || apart.iter().any(|it| has_any(&it.preferred_during_scheduling_ignored_during_execution))
        };
        self.affinity.as_deref().is_some_and(prefers)
            || self.topology_spread_constraints.iter().any(|rule| rule.when_unsatisfiable == "ScheduleAnyway")
    }

    fn dependencies(&self, pod: &Identity) -> Option<Symbol> {
        let group = self.scheduling_group(pod);
        (group.is_some() || self.volumes.iter().any(PodVolume::is_claim))
            .then(|| format!("{}/{}", pod.namespace, group.unwrap_or_default()).into())
    }

    fn node_filter(&self) -> NodeFilter {
        let labels = self.node_selector.iter();
        let required = self.affinity.as_ref().and_then(|affinity| {
            affinity.node_affinity.as_ref()?.required_during_scheduling_ignored_during_execution.as_ref()
        });
        NodeFilter {
            selector: Selector(
                labels.map(|(key, value)| Requirement::equal(key.clone(), value.clone())).collect(),
            ),
            terms: required.map(node_terms).unwrap_or_default(),
        }
    }

    fn host_ports(&self) -> Vec<HostPort> {
        let sidecars = self.init_containers.iter().filter(|container| container.is_sidecar());
        let ports = sidecars.chain(&self.containers).flat_map(|container| &container.ports);
        ports
            .map(|port| (port, if self.host_network { port.container_port } else { port.host_port }))
            .filter(|(_, number)| *number != 0)
            .map(|(port, number)| HostPort {
                port: number,
                protocol: port.protocol.clone().unwrap_or_else(|| "TCP".into()),
                address: port.host_ip.clone().filter(|ip| !["", "0.0.0.0"].contains(&ip.as_str())),
            })
            .collect()
    }

    fn features(&self) -> Vec<NodeFeature> {
        let containers = || self.containers.iter().chain(&self.init_containers);
        let is_used = |feature: &NodeFeature| match feature {
            NodeFeature::RestartAllContainersOnContainerExits => containers().any(Container::restarts_all),
            NodeFeature::UserNamespacesHostNetworkSupport => {
                self.host_network && self.host_users == Some(false)
            }
            NodeFeature::VolumeBindMountOptions => containers().any(Container::has_bind_mount_options),
            NodeFeature::Other => false,
        };
        NodeFeature::SCHEDULED_BY.into_iter().filter(is_used).collect()
    }
}

/// A toleration with an operator or effect that we do not know tolerates nothing.
fn toleration(toleration: &core::Toleration) -> Option<Toleration> {
    fn given(text: &Option<String>) -> Option<&str> {
        text.as_deref().filter(|text| !text.is_empty())
    }
    let value = given(&toleration.value).unwrap_or_default();
    Some(Toleration {
        key: given(&toleration.key).map(Symbol::from),
        value: match given(&toleration.operator) {
            Some("Exists") => None,
            Some("Equal") | None => Some(Tolerated::Equal(value.into())),
            Some("Gt") => Some(Tolerated::Above(Tolerated::number(value)?)),
            Some("Lt") => Some(Tolerated::Below(Tolerated::number(value)?)),
            Some(_) => return None,
        },
        effect: given(&toleration.effect).map(str::parse).transpose().ok()?,
    })
}

fn pod_term(term: &PodAffinityTerm, pod: &Identity) -> PodTerm {
    let mut labels = label_selector(term.label_selector.as_ref());
    add_match_label_keys(&mut labels, term.match_label_keys.as_deref(), pod, Operator::In);
    add_match_label_keys(&mut labels, term.mismatch_label_keys.as_deref(), pod, Operator::NotIn);
    let mut namespaces: Vec<Symbol> =
        term.namespaces.iter().flatten().map(|name| name.as_str().into()).collect();
    let namespace_labels = term.namespace_selector.as_ref().map(|selector| label_selector(Some(selector)));
    if namespaces.is_empty() && namespace_labels.is_none() {
        namespaces.push(pod.namespace.clone());
    }
    PodTerm {
        pods: PodSelector { labels, namespaces, namespace_labels },
        topology_key: term.topology_key.as_str().into(),
    }
}

fn spread(rule: &TopologySpreadConstraint, pod: &Identity) -> Option<Spread> {
    if rule.when_unsatisfiable != "DoNotSchedule" {
        return None;
    }
    let mut labels = label_selector(rule.label_selector.as_ref());
    add_match_label_keys(&mut labels, rule.match_label_keys.as_deref(), pod, Operator::In);
    Some(Spread {
        pods: PodSelector { labels, namespaces: vec![pod.namespace.clone()], namespace_labels: None },
        topology_key: rule.topology_key.as_str().into(),
        max_skew: rule.max_skew.unsigned_abs(),
        min_domains: rule.min_domains.map_or(1, i32::unsigned_abs),
        honours_node_affinity: rule.node_affinity_policy.as_deref() != Some("Ignore"),
        honours_taints: rule.node_taints_policy.as_deref() == Some("Honor"),
    })
}

/// Adds the pod's own values of `keys` to a selector, unless the API server already has.
fn add_match_label_keys(
    selector: &mut Selector,
    keys: Option<&[String]>,
    pod: &Identity,
    operator: fn(Vec<Symbol>) -> Operator,
) {
    for key in keys.unwrap_or_default() {
        let key = Symbol::from(key.as_str());
        if let Some(value) = pod.labels.get(&key)
            && selector.0.iter().all(|requirement| requirement.key != key)
        {
            selector.0.push(Requirement { operator: operator(vec![value.clone()]), key });
        }
    }
}
