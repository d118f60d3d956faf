//! The parts of Auto Scaling's replies that Tidegate reads.

use roxmltree::Node;

use crate::cloud::{
    Result,
    aws::xml::{child, items, number, parsed, string, text},
    node_groups::{drift::LaunchSources, tags::Tags},
};

pub(super) struct AutoScalingGroup {
    pub name: String,
    pub desired_capacity: Option<u32>,
    pub capacity_type: Option<String>,
    pub min_size: u32,
    pub max_size: u32,
    pub is_being_deleted: bool,
    pub zones: Vec<String>,
    pub suspended_processes: Vec<String>,
    pub tags: Tags,
    pub instances: Vec<GroupInstance>,
    pub launch_configuration: Option<String>,
    /// The template of its mixed instances policy, or else its own.
    pub launch_template: Option<TemplateRef>,
    pub overrides: Vec<Override>,
    pub distribution: Option<Distribution>,
}

/// How a mixed instances policy divides its machines between on-demand and spot, and chooses their types.
pub(super) struct Distribution {
    pub on_demand_base: Option<u32>,
    pub on_demand_percent: Option<u32>,
    pub on_demand_strategy: Option<String>,
    pub spot_strategy: Option<String>,
    pub spot_pools: Option<u32>,
}

pub(super) struct GroupInstance {
    pub id: String,
    pub instance_type: Option<String>,
    pub zone: String,
    pub lifecycle_state: String,
    pub is_protected: bool,
    /// The launch configuration or the version of a template that the instance was launched from.
    pub source: Option<String>,
}

pub(super) struct TemplateRef {
    pub id: Option<String>,
    pub name: Option<String>,
    pub version: Option<String>,
}

/// One of the choices of a mixed instances policy.
pub(super) struct Override {
    pub instance_type: Option<String>,
    pub requirements: Option<Requirements>,
    pub launch_template: Option<TemplateRef>,
    pub image: Option<String>,
    pub weight: Option<String>,
}

/// The least that an instance type must have.
pub(super) struct Requirements {
    pub cpus: u32,
    pub memory_mib: u32,
    /// Set only if NVIDIA is the one manufacturer that is allowed.
    pub nvidia_gpus: Option<u32>,
    /// Set only if the manufacturers of CPUs that are allowed leave no choice.
    pub architecture: Option<&'static str>,
}

impl AutoScalingGroup {
    pub(super) fn read(node: Node<'_, '_>) -> Result<Self> {
        let mixed = child(node, "MixedInstancesPolicy/LaunchTemplate");
        let template = mixed.and_then(|it| child(it, "LaunchTemplateSpecification"));
        let tag = |tag| Some((string(tag, "Key")?, string(tag, "Value").unwrap_or_default()));
        let instances = items(node, "Instances").filter_map(|it| GroupInstance::read(it).transpose());
        Ok(Self {
            name: string(node, "AutoScalingGroupName").unwrap_or_default(),
            desired_capacity: parsed(node, "DesiredCapacity")?,
            capacity_type: string(node, "DesiredCapacityType"),
            min_size: parsed(node, "MinSize")?.unwrap_or(0),
            max_size: parsed(node, "MaxSize")?.unwrap_or(0),
            // A group has a status only while it is being deleted.
            is_being_deleted: text(node, "Status").is_some(),
            zones: items(node, "AvailabilityZones").filter_map(|it| it.text()).map(Into::into).collect(),
            suspended_processes: items(node, "SuspendedProcesses")
                .filter_map(|it| string(it, "ProcessName"))
                .collect(),
            tags: items(node, "Tags").filter_map(tag).collect(),
            instances: instances.collect::<Result<_>>()?,
            launch_configuration: string(node, "LaunchConfigurationName"),
            launch_template: template.or(child(node, "LaunchTemplate")).map(TemplateRef::read),
            overrides: mixed.into_iter().flat_map(|it| items(it, "Overrides")).map(Override::read).collect(),
            distribution: child(node, "MixedInstancesPolicy/InstancesDistribution").map(Distribution::read),
        })
    }

    pub(crate) fn has_suspended(&self, process: &str) -> bool {
        self.suspended_processes.iter().any(|it| it == process)
    }
}

impl GroupInstance {
    fn read(node: Node<'_, '_>) -> Result<Option<Self>> {
        let is_protected = parsed(node, "ProtectedFromScaleIn")?.unwrap_or(false);
        let template =
            text(node, "LaunchTemplate/LaunchTemplateId").zip(text(node, "LaunchTemplate/Version"));
        let template = template.and_then(|(id, version)| LaunchSources::template(id, version));
        Ok(string(node, "InstanceId").map(|id| Self {
            id,
            instance_type: string(node, "InstanceType"),
            zone: string(node, "AvailabilityZone").unwrap_or_default(),
            lifecycle_state: string(node, "LifecycleState").unwrap_or_default(),
            is_protected,
            source: template.or_else(|| string(node, "LaunchConfigurationName")),
        }))
    }
}

impl Distribution {
    fn read(node: Node<'_, '_>) -> Self {
        Self {
            on_demand_base: number(node, "OnDemandBaseCapacity"),
            on_demand_percent: number(node, "OnDemandPercentageAboveBaseCapacity"),
            on_demand_strategy: string(node, "OnDemandAllocationStrategy"),
            spot_strategy: string(node, "SpotAllocationStrategy"),
            spot_pools: number(node, "SpotInstancePools"),
        }
    }
}

impl TemplateRef {
    fn read(node: Node<'_, '_>) -> Self {
        Self {
            id: string(node, "LaunchTemplateId"),
            name: string(node, "LaunchTemplateName"),
            version: string(node, "Version"),
        }
    }
}

impl Override {
    fn read(node: Node<'_, '_>) -> Self {
        Self {
            instance_type: string(node, "InstanceType"),
            requirements: child(node, "InstanceRequirements").map(Requirements::read),
            launch_template: child(node, "LaunchTemplateSpecification").map(TemplateRef::read),
            image: string(node, "ImageId"),
            weight: string(node, "WeightedCapacity"),
        }
    }
}

impl Requirements {
    fn read(node: Node<'_, '_>) -> Self {
        let least = ["VCpuCount/Min", "MemoryMiB/Min", "AcceleratorCount/Min"];
        Self::read_at(node, least, ["CpuManufacturers", "AcceleratorManufacturers"])
    }

    /// EC2 spells the same fields in its own way.
    pub(super) fn of_template(node: Node<'_, '_>) -> Self {
        let least = ["vCpuCount/min", "memoryMiB/min", "acceleratorCount/min"];
        Self::read_at(node, least, ["cpuManufacturerSet", "acceleratorManufacturerSet"])
    }

    fn read_at(node: Node<'_, '_>, least: [&str; 3], manufacturers: [&str; 2]) -> Self {
        let [cpus, memory_mib, accelerators] = least.map(|path| number(node, path).unwrap_or(0));
        let [of_cpus, of_accelerators] =
            manufacturers.map(|path| Vec::from_iter(items(node, path).filter_map(|it| it.text())));
        let architecture = match of_cpus[..] {
            ["amazon-web-services"] => Some("arm64"),
            ["intel" | "amd"] | ["intel" | "amd", "intel" | "amd"] => Some("amd64"),
            _ => None,
        };
        Self {
            cpus,
            memory_mib,
            nvidia_gpus: (of_accelerators == ["nvidia"]).then_some(accelerators),
            architecture,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn group(fields: &str) -> Result<AutoScalingGroup> {
        let xml = format!("<member xmlns='urn:aws'>{fields}</member>");
        AutoScalingGroup::read(roxmltree::Document::parse(&xml).unwrap().root_element())
    }

    fn instance(protection: &str) -> String {
        let fields =
            format!("<InstanceId>i-1</InstanceId><ProtectedFromScaleIn>{protection}</ProtectedFromScaleIn>");
        format!("<Instances> <member>{fields}</member> </Instances>")
    }

    #[test]
    fn a_malformed_size_or_protection_fails_the_read() {
        assert!(group(&instance("true")).unwrap().instances[0].is_protected);
        assert!(!group(&instance("false")).unwrap().instances[0].is_protected);
        assert!(group(&instance("yes")).is_err());
        assert!(group("<MinSize>two</MinSize>").is_err());
    }

    #[test]
    fn deletion_suspensions_weights_and_requirements_are_read() {
        let group = group(
            "<Status>Delete in progress</Status><DesiredCapacityType>vcpu</DesiredCapacityType>
            <SuspendedProcesses><member><ProcessName>Launch</ProcessName></member></SuspendedProcesses>
            <MixedInstancesPolicy><LaunchTemplate><Overrides><member>
              <WeightedCapacity>2</WeightedCapacity>
              <InstanceRequirements>
                <VCpuCount><Min>4</Min></VCpuCount><MemoryMiB><Min>8192</Min></MemoryMiB>
                <AcceleratorManufacturers><member>nvidia</member></AcceleratorManufacturers>
                <AcceleratorCount><Min>1</Min></AcceleratorCount>
              </InstanceRequirements>
            </member></Overrides></LaunchTemplate></MixedInstancesPolicy>",
        )
        .unwrap();
        assert!(group.is_being_deleted && group.has_suspended("Launch"));
        let choice = &group.overrides[0];
        assert_eq!((group.capacity_type.as_deref(), choice.weight.as_deref()), (Some("vcpu"), Some("2")));
        let least = choice.requirements.as_ref().unwrap();
        assert_eq!((least.cpus, least.memory_mib, least.nvidia_gpus), (4, 8192, Some(1)));
    }
}
