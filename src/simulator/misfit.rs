//! Why a pod does not fit a host, as a value and as a message for the user.

use super::{Host, volumes::VolumeFault};
use crate::model::Shape;

/// Which filter refused a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misfit {
    Gone,
    Resources,
    Taint,
    NodeSelector,
    HostPort,
    /// The host lacks the topology key of one of the pod's spread or affinity rules.
    TopologyKey,
    Spread,
    Affinity,
    AntiAffinity,
    /// Another pod's anti-affinity keeps the pod away.
    Repelled,
    /// A claim is missing, unbound or being deleted, so the pod fits no host.
    Claim,
    /// A volume is, or would be provisioned, where the host cannot use it.
    VolumeReach,
    /// No volume can be found or provisioned on this host for a claim.
    VolumeSupply,
    /// Another pod has a volume that cannot be shared.
    VolumeInUse,
    VolumeLimit,
    /// The host does not declare a feature that the pod uses.
    NodeFeature,
    /// A resource claim, its template or its class is missing or unusable, so the pod fits no host.
    DeviceClaim,
    /// A selector fails on one of the host's devices. The scheduler then binds the pod nowhere.
    DeviceSelector,
    Devices,
}

impl Misfit {
    /// Whether placing more pods or opening more hosts could change the answer.
    pub(crate) fn may_pass_later(self) -> bool {
        matches!(self, Self::Spread | Self::Affinity)
    }

    /// The misfit in a user's words. A mismatch of labels, taints or volumes is reported before a lack of resources.
    /// `lack` is a feature or a device that the host lacks.
    pub(super) fn explain(
        self,
        host: &Host<'_>,
        shape: &Shape,
        fault: Option<VolumeFault>,
        lack: Option<String>,
    ) -> String {
        if let Some(fault @ VolumeFault::Unusable(..)) = fault {
            return fault.to_string();
        }
        let detail = mismatch(host, shape)
            .or(fault.map(|it| it.to_string()))
            .or(lack)
            .or_else(|| too_small(host, shape));
        detail.unwrap_or_else(|| match self {
            Misfit::HostPort => {
                let port = host.taken_port(shape).map_or(0, |port| port.port);
                format!("host port {port} is taken")
            }
            Misfit::TopologyKey => {
                let key = shape.topology_keys().find(|key| host.node.labels.get(key).is_none());
                format!("a node lacks the topology label {}", key.map_or("", |key| key))
            }
            Misfit::Spread => "its topology spread would exceed maxSkew".into(),
            Misfit::Affinity => "its pod affinity is not met".into(),
            Misfit::AntiAffinity => "its pod anti-affinity forbids it".into(),
            Misfit::Repelled => "another pod's anti-affinity forbids it".into(),
            _ => "the node is going".into(),
        })
    }
}

fn mismatch(host: &Host<'_>, shape: &Shape) -> Option<String> {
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
