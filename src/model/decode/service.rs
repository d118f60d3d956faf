use k8s_openapi::api::{core::v1 as core, discovery::v1 as discovery};

use crate::{
    api::IpFamily,
    model::{Endpoint, Requirement, Selector, Service, ServicePort, Slice},
};

pub const SERVICE_NAME_LABEL: &str = "kubernetes.io/service-name";

pub fn service(service: core::Service) -> Service {
    let spec = service.spec.unwrap_or_default();
    let port = |port: core::ServicePort| {
        Some(ServicePort {
            name: port.name.unwrap_or_default().into(),
            number: port.port.try_into().ok()?,
            node_port: port.node_port.and_then(|number| number.try_into().ok()),
        })
    };
    let equal = |(key, value): (String, String)| Requirement::equal(key.into(), value.into());
    let selector = spec.selector.filter(|labels| !labels.is_empty());
    Service {
        selector: selector.map(|labels| Selector(labels.into_iter().map(equal).collect())),
        ports: spec.ports.into_iter().flatten().filter_map(port).collect(),
        is_local: spec.external_traffic_policy.as_deref() == Some("Local"),
    }
}

/// `None` for a slice of host names, or of no Service.
pub fn slice(slice: discovery::EndpointSlice) -> Option<Slice> {
    let endpoint = |endpoint: discovery::Endpoint| {
        let pod = endpoint.target_ref.filter(|target| target.kind.as_deref() == Some("Pod"))?;
        Some(Endpoint {
            address: endpoint.addresses.first()?.parse().ok()?,
            pod_uid: pod.uid?.into(),
            is_ready: endpoint.conditions.and_then(|conditions| conditions.ready).unwrap_or(true),
        })
    };
    let port = |port: discovery::EndpointPort| {
        Some((port.name.unwrap_or_default().into(), port.port?.try_into().ok()?))
    };
    Some(Slice {
        service: format!("{}/{}", slice.metadata.namespace?, slice.metadata.labels?.get(SERVICE_NAME_LABEL)?),
        family: match slice.address_type.as_str() {
            "IPv4" => IpFamily::Ipv4,
            "IPv6" => IpFamily::Ipv6,
            _ => return None,
        },
        ports: slice.ports.into_iter().flatten().filter_map(port).collect(),
        endpoints: slice.endpoints.into_iter().filter_map(endpoint).collect(),
    })
}
