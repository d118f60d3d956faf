//! A template's settings for the providers outside the cluster: AWS, Alibaba Cloud and gRPC.

use std::collections::BTreeMap;

use garde::Validate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{
    Duration,
    validation::{OBJECT_NAME, Pattern, object_name, positive, positive_rule, require, rule, seconds},
};

static REGION: Pattern = Pattern::new("^[a-z]{2,4}(-[a-z0-9]{1,16}){1,4}$", "us-east-1 or cn-hangzhou");
static GROUP_NAME: Pattern = Pattern::new("^[ -9;-~]{1,255}$", "workers: its name, and not its ARN");
static GROUP_ID: Pattern = Pattern::new("^asg-[A-Za-z0-9-]{1,64}$", "asg-bp14wlu85wrpchm0");
static CLUSTER: Pattern = Pattern::new("^[A-Za-z0-9][-A-Za-z0-9_.]{0,99}$", "prod");
static QUEUE: Pattern =
    Pattern::new("^[-A-Za-z0-9_]{1,80}$", "prod-interruptions: its name, and not its URL");
static ADDRESS: Pattern = Pattern::new(
    r"^([A-Za-z0-9][-A-Za-z0-9.]{0,252}|\[[0-9A-Fa-f:.]{2,45}\]):[0-9]{1,5}$",
    "provider.kube-system:8086",
);

const AWS_CHOICE: &str = "set exactly one of autoScalingGroup and discover";
const ALIBABA_CHOICE: &str = "set exactly one of scalingGroupID and discover";

/// Node groups that are EC2 Auto Scaling groups, including the groups behind
/// EKS managed node groups. Set exactly one of autoScalingGroup and discover.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rule("has(self.autoScalingGroup) != has(self.discover)", AWS_CHOICE)))]
pub struct AwsProvider {
    /// The AWS region of the Auto Scaling groups, such as us-east-1.
    #[garde(custom(REGION.rule()))]
    #[schemars(pattern(REGION.pattern))]
    pub region: String,
    /// The name, not the ARN, of a single Auto Scaling group to scale. Set exactly
    /// one of autoScalingGroup and discover.
    #[garde(inner(custom(GROUP_NAME.rule())))]
    #[schemars(pattern(GROUP_NAME.pattern))]
    pub auto_scaling_group: Option<String>,
    #[garde(dive, custom(|it: &Option<_>, _| require(it.is_some() != self.auto_scaling_group.is_some(), AWS_CHOICE)))]
    pub discover: Option<Discovery>,
    #[garde(dive)]
    pub interruptions: Option<InterruptionQueue>,
}

/// The SQS queue from which Tidegate reads spot warnings, scheduled
/// maintenance, instance state changes and termination lifecycle hooks.
/// Tidegate uses the notices to drain a node before AWS terminates the
/// instance. By default no queue is read.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase")]
#[garde(allow_unvalidated)]
pub struct InterruptionQueue {
    /// The name, not the URL, of a standard SQS queue in the same region and
    /// account as the Auto Scaling groups. Several templates may name one queue.
    #[garde(custom(QUEUE.rule()))]
    #[schemars(pattern(QUEUE.pattern))]
    pub queue: String,
    /// Whether Tidegate also replaces a node when EC2 sends a rebalance
    /// recommendation for the instance. The default is false.
    #[serde(default)]
    pub rebalance_recommendations: bool,
}

/// Node groups that are Alibaba Cloud Auto Scaling (ESS) scaling groups. Set
/// exactly one of scalingGroupID and discover.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[schemars(extend("x-kubernetes-validations" = rule("has(self.scalingGroupID) != has(self.discover)", ALIBABA_CHOICE)))]
pub struct AlibabaProvider {
    /// The Alibaba Cloud region of the scaling groups, such as cn-hangzhou.
    #[garde(custom(REGION.rule()))]
    #[schemars(pattern(REGION.pattern))]
    pub region: String,
    /// The ID of a single scaling group to scale, such as asg-bp14wlu85wrpchm0. Set
    /// exactly one of scalingGroupID and discover.
    #[serde(rename = "scalingGroupID")]
    #[garde(inner(custom(GROUP_ID.rule())))]
    #[schemars(pattern(GROUP_ID.pattern))]
    pub scaling_group_id: Option<String>,
    #[garde(dive, custom(|it: &Option<_>, _| require(it.is_some() != self.scaling_group_id.is_some(), ALIBABA_CHOICE)))]
    pub discover: Option<Discovery>,
}

/// Finds node groups by their tags, instead of naming a single group. Tidegate
/// manages every group in the region that has the tags
/// k8s.io/cluster-autoscaler/enabled and k8s.io/cluster-autoscaler/NAME, where
/// NAME is clusterName.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase")]
pub struct Discovery {
    /// The cluster's name in the groups' tags. With the name prod, Tidegate
    /// discovers the groups that have the tags k8s.io/cluster-autoscaler/prod and
    /// k8s.io/cluster-autoscaler/enabled.
    #[garde(custom(CLUSTER.rule()))]
    #[schemars(pattern(CLUSTER.pattern))]
    pub cluster_name: String,
    /// Additional tags that a group must have to be discovered, such as
    /// {pool: spot}. An empty value matches any value of the tag.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[garde(custom(|it: &BTreeMap<_, _>, _| require(it.len() <= 50, "must have at most 50 entries")))]
    #[schemars(extend("maxProperties" = 50))]
    pub tags: BTreeMap<String, String>,
}

impl Discovery {
    /// The keys of Cluster Autoscaler's tags that a group must have.
    pub(crate) fn keys(&self) -> [String; 2] {
        ["enabled", &self.cluster_name].map(|name| format!("k8s.io/cluster-autoscaler/{name}"))
    }

    /// Describes the groups that are looked for.
    pub(super) fn describe(&self, noun: &str, region: &str) -> String {
        let more = (self.tags.iter())
            .map(|(key, value)| if value.is_empty() { key.clone() } else { format!("{key}={value}") });
        format!(
            "{noun} in {region} with all of the tags {}",
            Vec::from_iter(self.keys().into_iter().chain(more)).join(", ")
        )
    }
}

/// Node groups that are managed through a server of Cluster Autoscaler's
/// externalgrpc protocol. Use this provider for a cloud that Tidegate does not
/// support directly.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase")]
pub struct GrpcProvider {
    /// The host and port of the gRPC server, such as provider.kube-system:8086.
    /// With TLS, the server's certificate must name the host.
    #[garde(custom(ADDRESS.rule()))]
    #[schemars(pattern(ADDRESS.pattern))]
    pub address: String,
    /// The name of a Secret in Tidegate's namespace with the keys tls.crt, tls.key
    /// and ca.crt, for mutual TLS with the gRPC server. Also list the Secret in the
    /// chart's externalGRPC.tlsSecretNames. Without a Secret, the connection is not
    /// encrypted.
    #[garde(inner(custom(object_name)))]
    #[schemars(pattern(OBJECT_NAME))]
    pub tls_secret_name: Option<String>,
    /// The ID of a single node group on the gRPC server. By default Tidegate
    /// manages every group that the server lists.
    #[garde(length(min = 1, max = 512))]
    pub node_group: Option<String>,
    /// How long Tidegate waits for the gRPC server to answer a call that only
    /// reads. The default is 5s.
    #[serde(default = "seconds::<5>")]
    #[garde(custom(positive))]
    #[schemars(extend("x-kubernetes-validations" = positive_rule()))]
    pub timeout: Duration,
    /// How long Tidegate waits for the gRPC server to answer a call that resizes a
    /// group or deletes a machine. Some servers answer only once the new machines
    /// exist. The default is 2m.
    #[serde(default = "seconds::<120>")]
    #[garde(custom(positive))]
    #[schemars(extend("x-kubernetes-validations" = positive_rule()))]
    pub resize_timeout: Duration,
}
