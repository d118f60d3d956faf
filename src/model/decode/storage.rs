//! From the storage API's objects to the model.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{
        core::v1::{self as core, TopologySelectorTerm},
        storage::v1 as api,
    },
    apimachinery::pkg::{
        api::resource,
        apis::meta::v1::{LabelSelector, ObjectMeta},
    },
};
use serde::{Deserialize, de::IgnoredAny};

use super::{
    Slim, annotation, controller_of, metadata,
    selector::{label_selector, node_terms},
};
use crate::{
    api::{Quantity, names},
    model::{
        Attachment, Capacity, Claim, Disk, Drivers, Interned, Labels, Operator, Request, Requirement,
        Selector, StorageClass, Symbol, UnboundVolume, Volume, VolumeTopology, VolumeTraits,
    },
};

pub type ClaimObject =
    Slim<core::PersistentVolumeClaim, Option<core::PersistentVolumeClaimSpec>, Option<Status>>;
pub type VolumeObject = Slim<core::PersistentVolume, Option<VolumeSpec>, Option<Status>>;
pub type AttachmentObject = Slim<api::VolumeAttachment, AttachmentSpec>;
pub type CsiNodeObject = Slim<api::CSINode, api::CSINodeSpec>;
pub type DriverObject = Slim<api::CSIDriver, api::CSIDriverSpec>;

/// k8s-openapi's type would compile a decoder for each of some 20 kinds of volume source.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VolumeSpec {
    access_modes: Option<Vec<String>>,
    capacity: Option<BTreeMap<String, resource::Quantity>>,
    claim_ref: Option<core::ObjectReference>,
    node_affinity: Option<core::VolumeNodeAffinity>,
    storage_class_name: Option<String>,
    volume_attributes_class_name: Option<String>,
    volume_mode: Option<String>,
    csi: Option<CsiSource>,
    host_path: Option<IgnoredAny>,
    local: Option<IgnoredAny>,
    aws_elastic_block_store: Option<InTreeSource>,
    gce_persistent_disk: Option<InTreeSource>,
    azure_disk: Option<InTreeSource>,
    cinder: Option<InTreeSource>,
    portworx_volume: Option<InTreeSource>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct CsiSource {
    driver: String,
    volume_handle: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct InTreeSource {
    #[serde(rename = "volumeID", alias = "pdName", alias = "diskURI")]
    id: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct AttachmentSpec {
    attacher: String,
    node_name: String,
    source: AttachmentSource,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct AttachmentSource {
    persistent_volume_name: Option<String>,
}

/// The status of a claim or of a volume.
#[derive(Clone, Debug, Deserialize)]
pub struct Status {
    phase: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClassObject {
    #[serde(deserialize_with = "metadata")]
    pub metadata: ObjectMeta,
    provisioner: String,
    volume_binding_mode: Option<String>,
    allowed_topologies: Option<Vec<TopologySelectorTerm>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct CapacityObject {
    #[serde(deserialize_with = "metadata")]
    pub metadata: ObjectMeta,
    storage_class_name: String,
    node_topology: Option<LabelSelector>,
    capacity: Option<resource::Quantity>,
    maximum_volume_size: Option<resource::Quantity>,
}

const BETA_CLASS: &str = "volume.beta.kubernetes.io/storage-class";

/// An in-tree volume type, which Kubernetes migrates to a CSI driver.
#[derive(Clone, Copy)]
pub(super) enum InTree {
    Aws,
    Gce,
    Azure,
    Cinder,
    Portworx,
}

impl InTree {
    const ALL: [Self; 5] = [Self::Aws, Self::Gce, Self::Azure, Self::Cinder, Self::Portworx];

    fn provisioner_and_driver(self) -> (&'static str, &'static str) {
        match self {
            Self::Aws => ("kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
            Self::Gce => ("kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
            Self::Azure => ("kubernetes.io/azure-disk", "disk.csi.azure.com"),
            Self::Cinder => ("kubernetes.io/cinder", "cinder.csi.openstack.org"),
            Self::Portworx => ("kubernetes.io/portworx-volume", "pxd.portworx.com"),
        }
    }

    pub(super) fn disk(self, id: &str) -> Disk {
        // AWS writes both `vol-1` and `aws://zone/vol-1`.
        let id = if matches!(self, Self::Aws) { id.rsplit('/').next().unwrap_or(id) } else { id };
        Disk { driver: self.provisioner_and_driver().1.into(), handle: id.into() }
    }
}

fn bytes(quantity: Option<&resource::Quantity>) -> i64 {
    quantity.and_then(|it| it.0.parse().ok()).map_or(0, Quantity::units)
}

fn traits(
    size: Option<&BTreeMap<String, resource::Quantity>>,
    access_modes: Option<&[String]>,
    mode: Option<&str>,
    attributes_class: Option<&str>,
) -> VolumeTraits {
    VolumeTraits {
        size: bytes(size.and_then(|size| size.get("storage"))),
        access_modes: access_modes.unwrap_or_default().iter().map(|mode| mode.as_str().into()).collect(),
        is_block: mode == Some("Block"),
        attributes_class: attributes_class.unwrap_or_default().into(),
    }
}

pub fn claim(claim: ClaimObject) -> Claim {
    let (metadata, spec) = (&claim.metadata, claim.spec.unwrap_or_default());
    let request = Request {
        class: annotation(metadata, BETA_CLASS)
            .or(spec.storage_class_name.as_deref())
            .unwrap_or_default()
            .into(),
        traits: traits(
            spec.resources.as_ref().and_then(|resources| resources.requests.as_ref()),
            spec.access_modes.as_deref(),
            spec.volume_mode.as_deref(),
            spec.volume_attributes_class_name.as_deref(),
        ),
        selector: spec.selector.as_ref().map(|selector| label_selector(Some(selector))).unwrap_or_default(),
    };
    let volume = spec.volume_name.filter(|name| !name.is_empty()).map(Symbol::from);
    let is_lost = claim.status.is_some_and(|status| status.phase.as_deref() == Some("Lost"));
    Claim {
        uid: metadata.uid.as_deref().unwrap_or_default().into(),
        owner: controller_of(metadata).map(|owner| owner.uid.as_str().into()),
        request: Interned::new(request),
        is_bound: volume.is_some() && annotation(metadata, names::BIND_COMPLETED).is_some(),
        volume,
        selected_node: annotation(metadata, "volume.kubernetes.io/selected-node").map(Symbol::from),
        fault: match metadata.deletion_timestamp {
            Some(_) => Some("is being deleted"),
            None => is_lost.then_some("has lost its volume"),
        },
    }
}

pub fn volume(volume: VolumeObject) -> Volume {
    let (metadata, spec) = (&volume.metadata, volume.spec.unwrap_or_default());
    let labels = metadata.labels.as_ref().map(Labels::from).unwrap_or_default();
    let required = spec.node_affinity.as_ref().and_then(|affinity| affinity.required.as_ref());
    // The scheduler shows a volume's affinity only the node's labels, and skips the rules on the node's name.
    let terms = required.into_iter().flat_map(node_terms).map(|term| term.labels).collect();
    let in_tree = [
        (InTree::Aws, spec.aws_elastic_block_store),
        (InTree::Gce, spec.gce_persistent_disk),
        (InTree::Azure, spec.azure_disk),
        (InTree::Cinder, spec.cinder),
        (InTree::Portworx, spec.portworx_volume),
    ];
    let csi = spec.csi.map(|csi| Disk { driver: csi.driver.into(), handle: csi.volume_handle.into() });
    let reserved_for = spec.claim_ref.map(|claim| {
        let key = format!("{}/{}", claim.namespace.unwrap_or_default(), claim.name.unwrap_or_default());
        (key.into(), claim.uid.filter(|uid| !uid.is_empty()).map(Into::into))
    });
    let is_vacant = metadata.deletion_timestamp.is_none()
        && match volume.status.and_then(|status| status.phase).as_deref() {
            Some("Available") => true,
            Some("Bound") => false,
            _ => reserved_for.is_some(),
        };
    let class = annotation(metadata, BETA_CLASS).or(spec.storage_class_name.as_deref());
    Volume {
        reach: Interned::new(VolumeTopology { terms, zones: zones(&labels) }),
        is_in_tree: csi.is_none(),
        is_local: spec.host_path.is_some() || spec.local.is_some(),
        disk: csi.or_else(|| in_tree.into_iter().find_map(|(kind, source)| Some(kind.disk(&source?.id)))),
        available: is_vacant.then(|| {
            let traits = traits(
                spec.capacity.as_ref(),
                spec.access_modes.as_deref(),
                spec.volume_mode.as_deref(),
                spec.volume_attributes_class_name.as_deref(),
            );
            Box::new(UnboundVolume { class: class.unwrap_or_default().into(), traits, labels, reserved_for })
        }),
    }
}

/// A volume in several zones lists them with `__` in between.
fn zones(labels: &Labels) -> Selector {
    let requirement = |key: &str| {
        let zones: Vec<Symbol> = labels.named(key)?.split("__").map(|zone| zone.trim().into()).collect();
        let is_readable = zones.iter().all(|zone| !zone.is_empty());
        is_readable.then(|| Requirement { key: key.into(), operator: Operator::In(zones) })
    };
    Selector(
        names::ZONE_LABELS
            .iter()
            .flat_map(|(stable, beta)| [*stable, *beta])
            .filter_map(requirement)
            .collect(),
    )
}

pub fn storage_class(class: ClassObject) -> StorageClass {
    let term = |term: &TopologySelectorTerm| {
        let requirements = term.match_label_expressions.iter().flatten().map(|rule| Requirement {
            key: rule.key.as_str().into(),
            operator: Operator::In(rule.values.iter().map(|value| value.as_str().into()).collect()),
        });
        Some(Selector(requirements.collect())).filter(|it| !it.0.is_empty()).unwrap_or_else(Selector::nothing)
    };
    let provisioner = class.provisioner.as_str();
    let mut in_tree = InTree::ALL.into_iter().map(InTree::provisioner_and_driver);
    StorageClass {
        provisioner: (!["", "kubernetes.io/no-provisioner"].contains(&provisioner))
            .then(|| provisioner.into()),
        driver: in_tree
            .find(|(name, _)| *name == provisioner)
            .map_or(provisioner, |(_, driver)| driver)
            .into(),
        is_default: annotation(&class.metadata, "storageclass.kubernetes.io/is-default-class")
            == Some("true"),
        waits_for_pod: class.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer"),
        reach: VolumeTopology {
            terms: class.allowed_topologies.iter().flatten().map(term).collect(),
            ..VolumeTopology::default()
        },
    }
}

pub(crate) fn tracks_capacity(driver: DriverObject) -> bool {
    driver.spec.storage_capacity == Some(true)
}

pub fn capacity(capacity: CapacityObject) -> Capacity {
    Capacity {
        class: capacity.storage_class_name.into(),
        nodes: label_selector(capacity.node_topology.as_ref()),
        largest_volume: bytes(capacity.maximum_volume_size.or(capacity.capacity).as_ref()),
    }
}

pub(crate) fn drivers(node: CsiNodeObject) -> Drivers {
    let limit = |driver: &api::CSINodeDriver| driver.allocatable.as_ref()?.count?.try_into().ok();
    node.spec.drivers.iter().map(|driver| (driver.name.as_str().into(), limit(driver))).collect()
}

pub fn attachment(attachment: AttachmentObject) -> Attachment {
    let spec = attachment.spec;
    Attachment {
        node: spec.node_name.into(),
        driver: spec.attacher.into(),
        volume: spec.source.persistent_volume_name.map(Symbol::from),
    }
}
