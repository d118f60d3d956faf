use super::{Host, HostId, Rules, Simulation};
use crate::model::{Pod, Shape};

/// Which filter refused a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misfit {
    Gone,
    Resources,
    Taint,
    NodeSelector,
    HostPort,
    /// The host lacks a label that one of the pod's spread or affinity rules goes by.
    TopologyKey,
    Spread,
    Affinity,
    AntiAffinity,
    /// Another pod's anti-affinity.
    Repelled,
}

impl Misfit {
    /// Whether placing more pods or opening more hosts could change the answer.
    pub fn may_pass_later(self) -> bool {
        matches!(self, Self::Spread | Self::Affinity)
    }
}

impl Simulation<'_> {
    /// Why the pod does not fit, in a user's words. A wrong kind of node is named before a small one.
    pub fn explain(&self, pod: &Pod, rules: &Rules, id: HostId) -> Option<String> {
        let misfit = self.check(pod, rules, id).err()?;
        let (host, shape) = (self.host(id), &*pod.shape);
        let detail = wrong_kind(host, shape).or_else(|| too_small(host, shape));
        Some(detail.unwrap_or_else(|| match misfit {
            Misfit::HostPort => {
                let port = host.taken_port(shape).map_or(0, |port| port.port);
                format!("host port {port} is taken")
            }
            Misfit::TopologyKey => {
                let spread = shape.spread.iter().map(|rule| &rule.topology_key);
                let mut keys = spread.chain(shape.affinity.iter().map(|term| &term.topology_key));
                let key = keys.find(|key| host.node.labels.get(key).is_none());
                format!("a node lacks the topology label {}", key.map_or("", |key| key))
            }
            Misfit::Spread => "its topology spread would exceed maxSkew".into(),
            Misfit::Affinity => "its pod affinity is not met".into(),
            Misfit::AntiAffinity => "its pod anti-affinity forbids it".into(),
            Misfit::Repelled => "another pod's anti-affinity forbids it".into(),
            _ => "the node is going".into(),
        }))
    }
}

fn wrong_kind(host: &Host<'_>, shape: &Shape) -> Option<String> {
    let labels = &host.node.labels;
    if let Some(unmet) = shape.nodes.selector.first_unmet(labels) {
        return Some(format!("node selector {unmet} does not match"));
    }
    if !shape.nodes.matches(&host.node) {
        let unmet = shape.nodes.terms.iter().find_map(|term| term.labels.first_unmet(labels));
        return Some(match unmet {
            Some(unmet) => format!("node affinity {unmet} does not match"),
            None => "node affinity names another node".into(),
        });
    }
    let taint = host.node.taints.iter().find(|taint| taint.repels(&shape.tolerations))?;
    Some(format!("taint {taint} is not tolerated"))
}

fn too_small(host: &Host<'_>, shape: &Shape) -> Option<String> {
    let (resource, wanted) =
        shape.requests.iter().find(|(resource, wanted)| *wanted > host.free.get(resource))?;
    let free = resource.show(host.free.get(&resource).max(0));
    Some(format!("needs {} {resource}, a node has {free}", resource.show(wanted)))
}
