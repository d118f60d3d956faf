//! From a pod's spec to its shape.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{self as core, Affinity, PodAffinityTerm, TopologySpreadConstraint};
use serde::{Deserialize, de::IgnoredAny};

use super::selector::{label_selector, node_terms};
use crate::{
    api::Quantity,
    model::{
        HostPort, Identity, NodeFilter, Operator, PodSelector, PodTerm, Requirement, Resource, Resources,
        Selector, Shape, Spread, Symbol, Toleration,
    },
};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodSpec {
    pub node_name: Option<Symbol>,
    pub scheduling_gates: Vec<IgnoredAny>,
    pub termination_grace_period_seconds: Option<i64>,
    pub host_network: bool,
    pub volumes: Vec<Volume>,
    pub tolerations: Vec<core::Toleration>,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    resources: Requirements,
    overhead: BTreeMap<String, Quantity>,
    priority: i32,
    node_selector: BTreeMap<Symbol, Symbol>,
    affinity: Option<Box<Affinity>>,
    topology_spread_constraints: Vec<TopologySpreadConstraint>,
    resource_claims: Vec<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Container {
    resources: Requirements,
    ports: Vec<Port>,
    restart_policy: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Requirements {
    requests: BTreeMap<String, Quantity>,
    limits: BTreeMap<String, Quantity>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Port {
    container_port: u16,
    host_port: u16,
    protocol: Option<Symbol>,
    #[serde(rename = "hostIP")]
    host_ip: Option<Symbol>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Volume {
    pub name: String,
    host_path: Option<IgnoredAny>,
    empty_dir: Option<EmptyDir>,
    persistent_volume_claim: Option<IgnoredAny>,
    ephemeral: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct EmptyDir {
    medium: String,
}

impl Volume {
    pub fn is_on_local_disk(&self) -> bool {
        self.host_path.is_some() || self.empty_dir.as_ref().is_some_and(|dir| dir.medium != "Memory")
    }
}

impl Container {
    fn is_sidecar(&self) -> bool {
        self.restart_policy.as_deref() == Some("Always")
    }

    /// A limit stands in for a missing request. The API server does that for pods, but not for templates.
    fn requests(&self) -> Resources {
        let mut requests = Resources::from(&self.resources.limits);
        overwrite(&mut requests, &self.resources.requests);
        requests
    }
}

fn overwrite(resources: &mut Resources, quantities: &BTreeMap<String, Quantity>) {
    for (name, quantity) in quantities {
        let resource = Resource::from(name.as_str());
        resources.set(&resource, resource.amount(*quantity));
    }
}

impl PodSpec {
    pub fn shape(&self, pod: &Identity) -> Shape {
        let affinity = self.affinity.as_deref();
        let terms = |terms: Option<&Vec<PodAffinityTerm>>| {
            terms.into_iter().flatten().map(|term| pod_term(term, pod)).collect()
        };
        Shape {
            requests: self.requests(),
            priority: self.priority,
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
            unsimulated: self.unsimulated(),
        }
    }

    fn requests(&self) -> Resources {
        // Init containers run one at a time, each beside the sidecars that started before it.
        let mut running = Resources::default();
        let mut peak = Resources::default();
        for container in &self.init_containers {
            let mut requests = container.requests();
            requests += &running;
            peak.raise_to(&requests);
            if container.is_sidecar() {
                running = requests;
            }
        }
        for container in &self.containers {
            running += &container.requests();
        }
        running.raise_to(&peak);
        overwrite(&mut running, &self.resources.requests);
        running += &Resources::from(&self.overhead);
        running.set(&Resource::Pods, 1);
        running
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

    fn unsimulated(&self) -> Option<&'static str> {
        let is_claim =
            |volume: &Volume| volume.persistent_volume_claim.is_some() || volume.ephemeral.is_some();
        if !self.resource_claims.is_empty() {
            Some("resource claims")
        } else {
            self.volumes.iter().any(is_claim).then_some("persistent volumes")
        }
    }
}

/// A toleration with an operator or effect that we do not know tolerates nothing.
fn toleration(toleration: &core::Toleration) -> Option<Toleration> {
    fn given(text: &Option<String>) -> Option<&str> {
        text.as_deref().filter(|text| !text.is_empty())
    }
    Some(Toleration {
        key: given(&toleration.key).map(Symbol::from),
        value: match given(&toleration.operator) {
            Some("Exists") => None,
            Some("Equal") | None => Some(given(&toleration.value).unwrap_or_default().into()),
            Some(_) => return None,
        },
        effect: given(&toleration.effect).map(str::parse).transpose().ok()?,
    })
}

fn pod_term(term: &PodAffinityTerm, pod: &Identity) -> PodTerm {
    let mut labels = label_selector(term.label_selector.as_ref());
    narrow(&mut labels, term.match_label_keys.as_deref(), pod, Operator::In);
    narrow(&mut labels, term.mismatch_label_keys.as_deref(), pod, Operator::NotIn);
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
    narrow(&mut labels, rule.match_label_keys.as_deref(), pod, Operator::In);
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
fn narrow(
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
