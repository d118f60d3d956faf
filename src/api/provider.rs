//! A template's choice of provider, and the settings of the simulated and Cluster API providers.

use std::collections::BTreeMap;

use garde::Validate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{
    AlibabaProvider, AwsProvider, Duration, GrpcProvider, InterruptionQueue, NodeDescription,
    validation::{
        LABEL_VALUE, OBJECT_NAME, label_map, label_map_schema, label_value, object_name, require, rule,
    },
};

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[schemars(extend("x-kubernetes-validations" = rule(ONE_PROVIDER_RULE, ONE_PROVIDER)))]
pub struct ProviderSpec {
    #[garde(dive)]
    pub simulated: Option<SimulatedProvider>,
    #[serde(rename = "clusterAPI")]
    #[garde(dive, custom(names_or_discovers))]
    pub cluster_api: Option<ClusterApiProvider>,
    #[garde(dive)]
    pub aws: Option<AwsProvider>,
    #[serde(rename = "alibabaCloud")]
    #[garde(dive)]
    pub alibaba_cloud: Option<AlibabaProvider>,
    #[serde(rename = "externalGRPC")]
    #[garde(dive)]
    pub external_grpc: Option<GrpcProvider>,
}

const ONE_PROVIDER: &str = "set exactly one of simulated, clusterAPI, aws, alibabaCloud and externalGRPC";
const ONE_PROVIDER_RULE: &str = "[has(self.simulated), has(self.clusterAPI), has(self.aws), has(self.alibabaCloud), has(self.externalGRPC)].exists_one(it, it)";

pub(super) fn exactly_one(spec: &ProviderSpec, _: &()) -> garde::Result {
    require(spec.kind().is_some(), ONE_PROVIDER)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub enum ProviderKind {
    #[serde(rename = "simulated")]
    Simulated,
    #[serde(rename = "clusterAPI")]
    ClusterApi,
    #[serde(rename = "aws")]
    Aws,
    #[serde(rename = "alibabaCloud")]
    AlibabaCloud,
    #[serde(rename = "externalGRPC")]
    ExternalGrpc,
}

impl ProviderKind {
    pub const ALL: [Self; 5] =
        [Self::Simulated, Self::ClusterApi, Self::Aws, Self::AlibabaCloud, Self::ExternalGrpc];

    /// The name of the provider's field in a template.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Simulated => "simulated",
            Self::ClusterApi => "clusterAPI",
            Self::Aws => "aws",
            Self::AlibabaCloud => "alibabaCloud",
            Self::ExternalGrpc => "externalGRPC",
        }
    }
}

impl ProviderSpec {
    /// The provider, if exactly one is set.
    pub fn kind(&self) -> Option<ProviderKind> {
        let kinds = [
            self.simulated.is_some().then_some(ProviderKind::Simulated),
            self.cluster_api.is_some().then_some(ProviderKind::ClusterApi),
            self.aws.is_some().then_some(ProviderKind::Aws),
            self.alibaba_cloud.is_some().then_some(ProviderKind::AlibabaCloud),
            self.external_grpc.is_some().then_some(ProviderKind::ExternalGrpc),
        ];
        let mut kinds = kinds.into_iter().flatten();
        kinds.next().filter(|_| kinds.next().is_none())
    }

    /// Describes the groups that the template discovers, as in "no … was found". `None` if it names its group.
    pub(crate) fn describe_discovery(&self) -> Option<String> {
        if let Some(aws) = &self.aws {
            Some(aws.discover.as_ref()?.describe("Auto Scaling group", &aws.region))
        } else if let Some(alibaba) = &self.alibaba_cloud {
            Some(alibaba.discover.as_ref()?.describe("scaling group", &alibaba.region))
        } else if let Some(grpc) = &self.external_grpc {
            grpc.node_group.is_none().then(|| format!("node group at {}", grpc.address))
        } else {
            self.cluster_api
                .as_ref()
                .filter(|it| it.name.is_none())
                .map(ClusterApiProvider::describe_discovery)
        }
    }

    /// The queue of the provider's interruption notices, with its region.
    pub(crate) fn interruption_queue(&self) -> Option<(&str, &InterruptionQueue)> {
        let aws = self.aws.as_ref()?;
        Some((&aws.region, aws.interruptions.as_ref()?))
    }
}

/// A simulated node group for demos and tests, whose machines exist only as
/// Node objects. Pods on these nodes run nothing, so do not use this provider
/// in a cluster with real workloads.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase", default)]
#[garde(allow_unvalidated)]
pub struct SimulatedProvider {
    /// A name that stands for the simulated group's launch template, such as v2.
    /// Changing the name makes the existing machines out of date, so that you can
    /// try refresh.onDrift.
    #[garde(inner(custom(label_value)))]
    #[schemars(pattern(LABEL_VALUE))]
    pub image: Option<String>,
    /// How long a simulated machine takes from its launch until its node registers.
    /// The default is 2s.
    pub boot_time: Duration,
    /// How long a new simulated node keeps its startup taints and hides its GPUs,
    /// other extended resources and ResourceSlices, such as 30s. By default there
    /// is no such delay.
    pub startup_time: Option<Duration>,
    /// The maximum number of simulated machines that can exist at once. Further
    /// launches fail as out of stock. By default the stock is unlimited.
    pub stock: Option<u32>,
    /// The simulated machines that never register as nodes, by their position in
    /// launch order, counting from 1. By default every machine registers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[garde(length(max = 64))]
    pub never_join: Vec<u32>,
    /// What the simulated nodes are really like. Set this field to simulate nodes
    /// that differ from spec.expectedNode. By default the nodes match
    /// spec.expectedNode.
    #[garde(dive)]
    pub node: Option<NodeDescription>,
}

impl Default for SimulatedProvider {
    fn default() -> Self {
        Self {
            image: None,
            boot_time: Duration::seconds(2),
            startup_time: None,
            stock: None,
            never_join: Vec::new(),
            node: None,
        }
    }
}

/// Node groups that Cluster API manages: MachineDeployments, MachineSets or
/// MachinePools. Set name and namespace for a single group. Without a name,
/// Tidegate discovers every matching group whose annotation
/// cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size is above 0.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase", default)]
#[schemars(extend("x-kubernetes-validations" = rule(
    "!has(self.name) || (has(self.__namespace__) && !has(self.clusterName) && !has(self.selector))",
    NAME_OR_DISCOVER,
)))]
pub struct ClusterApiProvider {
    /// The namespace of the Cluster API node groups. The namespace is required if
    /// name is set. Otherwise the default is to search every namespace.
    #[garde(inner(custom(object_name)))]
    #[schemars(pattern(OBJECT_NAME))]
    pub namespace: Option<String>,
    /// The kind of Cluster API object to scale: MachineDeployment, MachineSet or
    /// MachinePool. The default is MachineDeployment if name is set. Otherwise the
    /// default is to discover all three kinds.
    #[garde(skip)]
    pub kind: Option<ClusterApiKind>,
    /// The name of a single MachineDeployment, MachineSet or MachinePool to scale.
    /// A name needs namespace, and cannot be combined with clusterName or selector.
    /// Leave the name out to discover groups.
    #[garde(inner(custom(object_name)))]
    #[schemars(pattern(OBJECT_NAME))]
    pub name: Option<String>,
    /// The name of the Cluster API Cluster whose node groups Tidegate discovers.
    /// The default is the Cluster that this cluster's nodes belong to.
    #[garde(inner(custom(label_value)))]
    #[schemars(pattern(LABEL_VALUE))]
    pub cluster_name: Option<String>,
    /// Limits discovery to the Cluster API node groups that have certain labels. By
    /// default a group's labels do not matter.
    #[garde(dive)]
    pub selector: Option<GroupSelector>,
    /// The name of a Secret in Tidegate's namespace that holds the management
    /// cluster's kubeconfig, under the key "value" or "kubeconfig". Also list the
    /// Secret in the chart's clusterAPI.kubeconfigSecretNames. By default Tidegate
    /// looks for the groups in the cluster where the operator runs.
    #[garde(inner(custom(object_name)))]
    #[schemars(pattern(OBJECT_NAME))]
    pub kubeconfig_secret_name: Option<String>,
}

impl ClusterApiProvider {
    fn describe_discovery(&self) -> String {
        let kind = self.kind.map_or("MachineDeployment, MachineSet or MachinePool", ClusterApiKind::as_str);
        let cluster =
            self.cluster_name.as_ref().map_or("this cluster".into(), |name| format!("Cluster {name}"));
        let place =
            self.namespace.as_ref().map_or("any namespace".into(), |name| format!("namespace {name}"));
        let labels = self.selector.iter().flat_map(|selector| &selector.match_labels);
        let labels: String = labels.map(|(key, value)| format!(" and the label {key}={value}")).collect();
        let annotation = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size";
        format!("{kind} of {cluster} in {place} with the annotation {annotation} above 0{labels}")
    }
}

const NAME_OR_DISCOVER: &str = "name needs namespace, and cannot go with clusterName or selector";

fn names_or_discovers(spec: &Option<ClusterApiProvider>, _: &()) -> garde::Result {
    let Some(spec) = spec else { return Ok(()) };
    let discovers = spec.cluster_name.is_some() || spec.selector.is_some();
    require(spec.name.is_none() || (spec.namespace.is_some() && !discovers), NAME_OR_DISCOVER)
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase")]
pub struct GroupSelector {
    /// The labels that a MachineDeployment, MachineSet or MachinePool must all have
    /// to be discovered, such as {pool: spot}.
    #[garde(custom(label_map))]
    #[schemars(transform = label_map_schema)]
    pub match_labels: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum ClusterApiKind {
    MachineDeployment,
    MachineSet,
    MachinePool,
}

impl ClusterApiKind {
    pub const ALL: [Self; 3] = [Self::MachineDeployment, Self::MachineSet, Self::MachinePool];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::MachineDeployment => "MachineDeployment",
            Self::MachineSet => "MachineSet",
            Self::MachinePool => "MachinePool",
        }
    }
}
