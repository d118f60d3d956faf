//! The security group rules that a binding's `networking` asks for.

use std::collections::BTreeSet;

use ipnet::IpNet;

use crate::{
    api::{IngressPort, Networking, Peer, Port},
    model::{Opening, Pod},
};

/// `targets` gives each target's security group, and its pod if it has one. A port's name is looked up in those pods.
pub fn openings(
    networking: &Networking,
    targets: &[(&str, Option<&Pod>)],
) -> Result<BTreeSet<Opening>, String> {
    let every_port = [IngressPort::default()];
    let mut openings = BTreeSet::new();
    for rule in &networking.ingress {
        for IngressPort { protocol, port } in
            if rule.ports.is_empty() { &every_port[..] } else { &rule.ports }
        {
            let range = |pod: Option<&Pod>| match port {
                None => Some((0, u16::MAX)),
                Some(Port::Number(number)) => Some((*number, *number)),
                Some(Port::Name(name)) => pod?.serving.named_port(name).map(|number| (number, number)),
            };
            let ranges: BTreeSet<_> =
                targets.iter().filter_map(|(group, pod)| Some((*group, range(*pod)?))).collect();
            if let Some(name) = port.as_ref().filter(|_| ranges.is_empty() && !targets.is_empty()) {
                return Err(format!(
                    "no target is a pod with a port named {name}: write a number in spec.networking"
                ));
            }
            for (group, ports) in ranges {
                let opening =
                    |source| Opening { security_group: group.into(), protocol: *protocol, ports, source };
                openings.extend(rule.from.iter().filter_map(source).map(opening));
            }
        }
    }
    Ok(openings)
}

/// A range is spelt as EC2 stores it, so that the two compare equal.
fn source(peer: &Peer) -> Option<String> {
    let range = peer.ip_block.as_ref().and_then(|block| block.cidr.parse::<IpNet>().ok());
    range
        .map(|range| range.trunc().to_string())
        .or_else(|| Some(peer.security_group.as_ref()?.group_id.clone()))
}
