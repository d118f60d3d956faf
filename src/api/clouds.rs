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

/// EC2 Auto Scaling groups.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rule("has(self.autoScalingGroup) != has(self.discover)", AWS_CHOICE)))]
pub struct AwsProvider {
    #[garde(custom(REGION.rule()))]
    #[schemars(pattern(REGION.pattern))]
    pub region: String,
    /// The name of a single Auto Scaling group. Set either this or discover.
    #[garde(inner(custom(GROUP_NAME.rule())))]
    #[schemars(pattern(GROUP_NAME.pattern))]
    pub auto_scaling_group: Option<String>,
    #[garde(dive, custom(|it: &Option<_>, _| require(it.is_some() != self.auto_scaling_group.is_some(), AWS_CHOICE)))]
    pub discover: Option<Discovery>,
    #[garde(dive)]
    pub interruptions: Option<InterruptionQueue>,
}

/// The SQS queue that gets the groups' spot warnings, scheduled maintenance, state changes and termination hooks.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase")]
#[garde(allow_unvalidated)]
pub struct InterruptionQueue {
    /// The name of a standard queue in the same region and account. Several templates may name the same one.
    #[garde(custom(QUEUE.rule()))]
    #[schemars(pattern(QUEUE.pattern))]
    pub queue: String,
    /// Also replaces a node for which AWS only recommends a rebalance.
    #[serde(default)]
    pub rebalance_recommendations: bool,
}

/// Auto Scaling (ESS) groups.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[schemars(extend("x-kubernetes-validations" = rule("has(self.scalingGroupID) != has(self.discover)", ALIBABA_CHOICE)))]
pub struct AlibabaProvider {
    #[garde(custom(REGION.rule()))]
    #[schemars(pattern(REGION.pattern))]
    pub region: String,
    /// The ID of a single scaling group. Set either this or discover.
    #[serde(rename = "scalingGroupID")]
    #[garde(inner(custom(GROUP_ID.rule())))]
    #[schemars(pattern(GROUP_ID.pattern))]
    pub scaling_group_id: Option<String>,
    #[garde(dive, custom(|it: &Option<_>, _| require(it.is_some() != self.scaling_group_id.is_some(), ALIBABA_CHOICE)))]
    pub discover: Option<Discovery>,
}

/// Discovers every group with the tags k8s.io/cluster-autoscaler/enabled and k8s.io/cluster-autoscaler/CLUSTERNAME.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase")]
pub struct Discovery {
    #[garde(custom(CLUSTER.rule()))]
    #[schemars(pattern(CLUSTER.pattern))]
    pub cluster_name: String,
    /// Further tags that a group must have. An empty value matches any value.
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

/// A server of Cluster Autoscaler's externalgrpc protocol.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase")]
pub struct GrpcProvider {
    /// The server's host and port. With TLS, the server's certificate must name that host.
    #[garde(custom(ADDRESS.rule()))]
    #[schemars(pattern(ADDRESS.pattern))]
    pub address: String,
    /// The name of a Secret in the operator's namespace with tls.crt, tls.key and ca.crt. Without one, the connection is not encrypted.
    #[garde(inner(custom(object_name)))]
    #[schemars(pattern(OBJECT_NAME))]
    pub tls_secret_name: Option<String>,
    /// The ID of a single node group. The default is every group that the server has.
    #[garde(length(min = 1, max = 512))]
    pub node_group: Option<String>,
    /// How long a call that only reads may take.
    #[serde(default = "seconds::<5>")]
    #[garde(custom(positive))]
    #[schemars(extend("x-kubernetes-validations" = positive_rule()))]
    pub timeout: Duration,
    /// How long a call that resizes a group may take. Some providers answer only once the machines exist.
    #[serde(default = "seconds::<120>")]
    #[garde(custom(positive))]
    #[schemars(extend("x-kubernetes-validations" = positive_rule()))]
    pub resize_timeout: Duration,
}
