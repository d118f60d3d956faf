//! What a group launches: its templates or configuration, and their instance types.

use std::{sync::Arc, time::Duration};

use roxmltree::Node;

use super::{
    images::{Image, Images},
    objects::{AutoScalingGroup, Requirements, TemplateRef},
};
use crate::cloud::{
    CloudError, Result,
    aws::{
        client::Client,
        xml::{child, items, number, string, text},
    },
    calls::field,
    node_groups::{
        cache::Cache,
        drift::LaunchSources,
        hardware::{DEFAULT_PODS, MachineType},
    },
};

/// How long to cache what cannot be edited.
const LONG_TTL: Duration = Duration::from_secs(12 * 3600);
/// How long to cache which version of each template is the latest, and which the default.
const SHORT_TTL: Duration = Duration::from_secs(60);
/// The size of the root volume of EKS's images.
const DEFAULT_DISK_GIB: u32 = 20;
const NVIDIA: &str = "nvidia.com/gpu";

#[derive(Default)]
pub(super) struct Launch {
    pub types: Vec<MachineType>,
    pub disk_gib: Option<u32>,
    pub sources: LaunchSources,
    /// The market type, such as `spot`, unless the machines are on-demand.
    pub market: Option<String>,
    /// Why the architecture of one of the types is not known.
    pub architecture_error: Option<CloudError>,
}

/// One version of a launch template, or a launch configuration.
#[derive(Clone)]
struct LaunchSpec {
    version: String,
    instance_type: Option<String>,
    at_least: Option<MachineType>,
    image: Option<Image>,
    market: Option<String>,
    disk_gib: Option<u32>,
}

#[derive(Clone)]
struct Template {
    id: String,
    name: String,
    latest: String,
    default: String,
}

pub(super) struct Catalogue {
    client: Client,
    ec2: Client,
    templates: Cache<(), Arc<Vec<Template>>>,
    /// By template and version, or by configuration.
    specs: Cache<(String, String), LaunchSpec>,
    /// By template and alias, for a `$Latest` or `$Default` that the listing of templates does not resolve.
    aliased_specs: Cache<(String, String), LaunchSpec>,
    types: Cache<String, MachineType>,
    images: Images,
}

impl Catalogue {
    pub(super) fn new(client: Client, ec2: Client) -> Self {
        Self {
            client,
            images: Images::new(ec2.clone()),
            ec2,
            templates: Cache::new(SHORT_TTL),
            specs: Cache::new(LONG_TTL),
            aliased_specs: Cache::new(SHORT_TTL),
            types: Cache::new(LONG_TTL),
        }
    }

    pub(super) async fn launch(&self, group: &AutoScalingGroup) -> Result<Launch> {
        let base = match (&group.launch_template, group.launch_configuration.as_deref()) {
            (Some(template), _) => self.version(template).await?,
            (None, name) => self.configuration(name.unwrap_or_default()).await?,
        };
        let (mut specs, market) = (Vec::new(), base.market.clone());
        for choice in &group.overrides {
            let mut own = match &choice.launch_template {
                Some(template) => self.version(template).await?,
                None => base.clone(),
            };
            own.image = choice.image.clone().map(Image::Id).or(own.image);
            specs.push(match (choice.instance_type.as_deref(), choice.requirements.as_ref()) {
                (None, None) => own,
                (name, wanted) => {
                    LaunchSpec { instance_type: name.map(Into::into), at_least: wanted.map(at_least), ..own }
                }
            });
        }
        specs.extend(specs.is_empty().then_some(base));
        let (mut types, mut architecture_error) = (Vec::new(), None);
        for launch_spec in &specs {
            types.push(match (&launch_spec.instance_type, &launch_spec.at_least) {
                (Some(name), _) => self.machine_type(name).await?,
                (None, Some(least)) if least.architecture.is_some() => least.clone(),
                (None, Some(least)) => {
                    let found = self.images.architecture(launch_spec.image.as_ref()).await;
                    let architecture = found.map_err(|error| architecture_error = Some(error)).ok();
                    MachineType { architecture, ..least.clone() }
                }
                (None, None) => {
                    return Err(CloudError::Refused(format!("{} has no instance type", launch_spec.version)));
                }
            });
        }
        let mut current = Vec::from_iter(specs.iter().map(|it| it.version.clone()));
        current.dedup();
        let mut templates =
            group.launch_template.iter().chain(group.overrides.iter().flat_map(|it| &it.launch_template));
        let has_alias = templates.any(|it| it.version.as_deref().is_none_or(is_alias));
        let sources = LaunchSources { current, lag: if has_alias { 2 * SHORT_TTL } else { Duration::ZERO } };
        let disk_gib = specs.iter().map(|it| it.disk_gib.unwrap_or(DEFAULT_DISK_GIB)).min();
        Ok(Launch { types, disk_gib, sources, market, architecture_error })
    }

    /// The number of the version that `$Latest` or `$Default` stands for. One call gives those of all templates.
    ///
    /// `None` for a template that is too new to be listed, or without the permission, which Cluster Autoscaler's role lacks.
    async fn resolve(&self, spec: &TemplateRef, alias: &str) -> Result<Option<String>> {
        let read = |node: Node<'_, '_>| {
            let field = |name| text(node, name).unwrap_or_default().to_owned();
            let (latest, default) = (field("latestVersionNumber"), field("defaultVersionNumber"));
            Template { id: field("launchTemplateId"), name: field("launchTemplateName"), latest, default }
        };
        let all = async {
            let largest_page = [field("MaxResults", 200)];
            self.ec2
                .list("DescribeLaunchTemplates", &largest_page, "launchTemplates", read)
                .await
                .map(Arc::new)
        };
        let all = match self.templates.get((), all).await {
            Err(CloudError::Denied(_)) => return Ok(None),
            all => all?,
        };
        let (id, name) = (spec.id.as_deref(), spec.name.as_deref());
        let known = all.iter().find(|it| id.map_or(name == Some(&it.name), |id| id == it.id));
        Ok(known.map(|it| if alias == "$Latest" { it.latest.clone() } else { it.default.clone() }))
    }

    async fn version(&self, spec: &TemplateRef) -> Result<LaunchSpec> {
        let stated = spec.version.as_deref().unwrap_or("$Default");
        let resolved = if is_alias(stated) { self.resolve(spec, stated).await? } else { None };
        let version = resolved.as_deref().unwrap_or(stated);
        let (id, name) = (spec.id.as_deref(), spec.name.as_deref());
        let (key, template) =
            id.map_or(("LaunchTemplateName", name.unwrap_or_default()), |id| ("LaunchTemplateId", id));
        let fetch = async {
            let fields = [field(key, template), field("LaunchTemplateVersion.1", version)];
            let found = self
                .ec2
                .list("DescribeLaunchTemplateVersions", &fields, "launchTemplateVersionSet", launch_spec)
                .await?;
            found.into_iter().next().ok_or_else(|| {
                CloudError::Refused(format!("launch template {template} has no version {version}"))
            })
        };
        let cache = if is_alias(version) { &self.aliased_specs } else { &self.specs };
        cache.get((template.into(), version.into()), fetch).await
    }

    async fn configuration(&self, name: &str) -> Result<LaunchSpec> {
        let fetch = async {
            let fields = [field("LaunchConfigurationNames.member.1", name)];
            let read = |node: Node<'_, '_>| {
                let disks = items(node, "BlockDeviceMappings");
                LaunchSpec {
                    version: name.into(),
                    instance_type: string(node, "InstanceType"),
                    at_least: None,
                    image: None,
                    market: text(node, "SpotPrice").map(|_| "spot".into()),
                    disk_gib: pod_disk(
                        disks.map(|it| (text(it, "DeviceName"), number(it, "Ebs/VolumeSize"))),
                    ),
                }
            };
            let found = self
                .client
                .list("DescribeLaunchConfigurations", &fields, "LaunchConfigurations", read)
                .await?;
            let missing = || CloudError::Refused(format!("there is no launch configuration {name:?}"));
            found.into_iter().next().ok_or_else(missing)
        };
        self.specs.get((name.into(), String::new()), fetch).await
    }

    async fn machine_type(&self, name: &str) -> Result<MachineType> {
        let fetch = async {
            let fields = [field("InstanceType.1", name)];
            let found =
                self.ec2.list("DescribeInstanceTypes", &fields, "instanceTypeSet", machine_type).await?;
            found
                .into_iter()
                .flatten()
                .next()
                .ok_or_else(|| CloudError::Refused(format!("there is no instance type {name}")))
        };
        self.types.get(name.into(), fetch).await
    }
}

fn is_alias(version: &str) -> bool {
    version.starts_with('$')
}

/// Bottlerocket keeps pods on `/dev/xvdb`, beside a root volume too small for anything. Other images use their first volume.
fn pod_disk<'a>(disks: impl Iterator<Item = (Option<&'a str>, Option<u32>)>) -> Option<u32> {
    let mut disks: Vec<_> =
        disks.filter_map(|(device, size)| Some((device?, size.filter(|size| *size > 4)?))).collect();
    disks.sort_by_key(|(device, _)| {
        ["/dev/xvda", "/dev/sda1", "/dev/xvdb"].iter().position(|it| it == device).unwrap_or(3)
    });
    disks.first().filter(|(device, _)| device.ends_with(['a', '1', 'b'])).map(|(_, size)| *size)
}

fn launch_spec(version: Node<'_, '_>) -> LaunchSpec {
    let disks = items(version, "launchTemplateData/blockDeviceMappingSet");
    let wanted = child(version, "launchTemplateData/instanceRequirements").map(Requirements::of_template);
    LaunchSpec {
        version: ["launchTemplateId", "versionNumber"]
            .map(|it| text(version, it).unwrap_or_default())
            .join(":"),
        instance_type: text(version, "launchTemplateData/instanceType").map(Into::into),
        at_least: wanted.as_ref().map(at_least),
        image: Image::of_template(version),
        market: string(version, "launchTemplateData/instanceMarketOptions/marketType"),
        disk_gib: pod_disk(disks.map(|it| (text(it, "deviceName"), number(it, "ebs/volumeSize")))),
    }
}

fn at_least(wanted: &Requirements) -> MachineType {
    let mut least = of_size(wanted.cpus, wanted.memory_mib);
    least.architecture = wanted.architecture;
    least.devices.extend(wanted.nvidia_gpus.map(|count| (NVIDIA, count)));
    least
}

/// Any type of at least this size. Its network interfaces are unknown, so it gets the usual pod limit for that size.
fn of_size(cpus: u32, memory_mib: u32) -> MachineType {
    let pods = [(1, 8), (3, 17), (15, 58)]
        .into_iter()
        .find(|(most, _)| cpus <= *most)
        .map_or(DEFAULT_PODS, |(_, pods)| pods);
    MachineType { pods, ..MachineType::at_least(cpus, memory_mib) }
}

fn machine_type(node: Node<'_, '_>) -> Option<MachineType> {
    let mut machine = MachineType {
        name: text(node, "instanceType")?.into(),
        cpus: number(node, "vCpuInfo/defaultVCpus")?,
        memory_mib: number(node, "memoryInfo/sizeInMiB")?,
        ..MachineType::default()
    };
    let is_arm = items(node, "processorInfo/supportedArchitectures")
        .any(|it| it.text().is_some_and(|it| it.starts_with("arm64")));
    machine.architecture = Some(if is_arm { "arm64" } else { "amd64" });
    let gpus = items(node, "gpuInfo/gpus").filter_map(|gpu| {
        match text(gpu, "manufacturer")?.to_ascii_lowercase().as_str() {
            "nvidia" => Some((NVIDIA, gpu)),
            "amd" => Some(("amd.com/gpu", gpu)),
            _ => None,
        }
    });
    for (resource, device) in
        gpus.chain(items(node, "neuronInfo/neuronDevices").map(|it| ("aws.amazon.com/neuron", it)))
    {
        let total = machine.devices.entry(resource).or_default();
        *total = total.saturating_add(number(device, "count").unwrap_or(0));
    }
    // The VPC's network plugin gives each pod an address of the first card, and two pods use the host's network.
    let first_card = items(node, "networkInfo/networkCards")
        .next()
        .and_then(|card| number(card, "maximumNetworkInterfaces"));
    let interfaces = first_card.or(number(node, "networkInfo/maximumNetworkInterfaces"));
    let addresses = interfaces.zip(number(node, "networkInfo/ipv4AddressesPerInterface"));
    let pods = addresses.map_or(DEFAULT_PODS, |(interfaces, each)| {
        interfaces.saturating_mul(each.saturating_sub(1)).saturating_add(2)
    });
    // EKS's managed node groups have the same cap.
    machine.pods = pods.min(if machine.cpus > 30 { 250 } else { DEFAULT_PODS });
    Some(machine)
}
