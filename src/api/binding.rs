//! The spec of a TargetGroupBinding.

use std::fmt;

use garde::Validate;
use kube::CustomResource;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_with::skip_serializing_none;

use super::{
    Duration, LabelSelector, Managed, Mode, Networking, Port, RetryPolicy, TargetGroupBindingStatus,
    validation::{OBJECT_NAME, Pattern, not_too_often, not_too_often_schema, object_name, require, seconds},
};

static GROUP_ARN: Pattern = Pattern::new(
    "^arn:[a-z-]{1,20}:elasticloadbalancing:[a-z0-9-]{1,30}:[0-9]{12}:targetgroup/[A-Za-z0-9-]{1,32}/[A-Za-z0-9]{1,32}$",
    "arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/web/0123456789abcdef",
);
static GROUP_NAME: Pattern = Pattern::new("^[A-Za-z0-9-]{1,32}$", "web-1, with at most 32 characters");
static ROLE_ARN: Pattern = Pattern::new(
    "^arn:[a-z-]{1,20}:iam::[0-9]{12}:role/[!-~]{1,576}$",
    "arn:aws:iam::123456789012:role/name",
);
static EXTERNAL_ID: Pattern = Pattern::new("^[A-Za-z0-9_+=,.@:/-]{2,1000}$", "a-shared-word, with no spaces");
static VPC_ID: Pattern = Pattern::new("^vpc-[0-9a-f]{8,32}$", "vpc-0123abcd");

const NO_GROUP: &str = "set targetGroupARN or targetGroupName";
const SELECTOR_NEEDS_INSTANCES: &str = "nodeSelector is only for targetType instance: remove it";
const ROLE_NEEDS_IPS: &str = "iamRoleArnToAssume is only for targetType ip: remove it";
const LONG_NAME: &str = "metadata.name must have at most 63 characters, since it names a readiness gate";

/// Keeps a Service's pods or nodes registered in a target group that exists.
#[skip_serializing_none]
#[derive(CustomResource, Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[kube(
    group = "tidegate.dev",
    version = "v1",
    kind = "TargetGroupBinding",
    namespaced,
    category = "tidegate",
    shortname = "tgb",
    doc = "Keeps a Service's pods or nodes registered in an AWS target group.",
    status = "TargetGroupBindingStatus",
    validation = Rule::new("size(self.metadata.name) <= 63").message(LONG_NAME),
    printcolumn = r#"{"name": "Service", "type": "string", "jsonPath": ".spec.serviceRef.name"}"#,
    printcolumn = r#"{"name": "Healthy", "type": "integer", "jsonPath": ".status.targets.healthy"}"#,
    printcolumn = r#"{"name": "Unhealthy", "type": "integer", "jsonPath": ".status.targets.unhealthy"}"#,
    printcolumn = r#"{"name": "Gated", "type": "integer", "jsonPath": ".status.closedGates"}"#
)]
#[serde(rename_all = "camelCase")]
#[garde(allow_unvalidated)]
#[schemars(transform = rules_between_fields)]
pub struct TargetGroupBindingSpec {
    /// Active or DryRun. DryRun reports which targets would be registered and deregistered, and changes nothing else.
    #[serde(default)]
    pub mode: Mode,
    #[garde(dive)]
    pub service_ref: ServiceRef,
    /// The ARN of the target group. It takes precedence over targetGroupName, and cannot be changed.
    #[serde(rename = "targetGroupARN")]
    #[schemars(pattern(GROUP_ARN.pattern))]
    #[garde(inner(custom(GROUP_ARN.rule())), custom(|_, _| require(self.group_name().is_some(), NO_GROUP)))]
    pub target_group_arn: Option<String>,
    /// The name of the target group, in the operator's region. It cannot be changed.
    #[schemars(pattern(GROUP_NAME.pattern))]
    #[garde(inner(custom(GROUP_NAME.rule())))]
    pub target_group_name: Option<String>,
    /// What is registered: ip for pod addresses, or instance for nodes and a node port. It is read from the target group, and must match it if set.
    pub target_type: Option<TargetType>,
    /// The address family of the targets. It is read from the target group, and must match it if set.
    pub ip_address_type: Option<IpFamily>,
    /// The protocol of the target group. It is read from the target group, and must match it if set.
    pub target_group_protocol: Option<Protocol>,
    /// The VPC of the target group. It is read from the target group, and must match it if set.
    #[serde(rename = "vpcID")]
    #[schemars(pattern(VPC_ID.pattern))]
    #[garde(inner(custom(VPC_ID.rule())))]
    pub vpc_id: Option<String>,
    /// For targetType instance: selects the nodes to register. The default is all nodes.
    #[garde(dive, custom(|it: &Option<_>, _| require(it.is_none() || self.target_type != Some(TargetType::Ip), SELECTOR_NEEDS_INSTANCES)))]
    pub node_selector: Option<LabelSelector>,
    #[garde(dive)]
    pub networking: Option<Networking>,
    /// Set this if other clusters or tools register targets in the same group. The binding then deregisters only its own targets.
    #[serde(default)]
    pub multi_cluster_target_group: bool,
    /// An IAM role to assume in the load balancer's account. The administrator's access rules must allow it.
    #[schemars(pattern(ROLE_ARN.pattern))]
    #[garde(inner(custom(ROLE_ARN.rule())), custom(|it: &Option<_>, _| require(it.is_none() || self.target_type != Some(TargetType::Instance), ROLE_NEEDS_IPS)))]
    pub iam_role_arn_to_assume: Option<String>,
    /// The external ID to send when assuming iamRoleArnToAssume.
    #[schemars(pattern(EXTERNAL_ID.pattern))]
    #[garde(inner(custom(EXTERNAL_ID.rule())))]
    pub assume_role_external_id: Option<String>,
    /// How often target health is read while a readiness gate or a node's removal waits for a target.
    #[serde(default = "seconds::<2>")]
    #[garde(custom(not_too_often))]
    #[schemars(transform = not_too_often_schema)]
    pub health_poll_interval: Duration,
    /// How often the target group is read while nothing is changing, to repair changes made by others.
    #[serde(default = "seconds::<60>")]
    #[garde(custom(not_too_often))]
    #[schemars(transform = not_too_often_schema)]
    pub resync_interval: Duration,
    /// How long the load balancer may still send new requests to a target that has been deregistered. The default is 15s for an HTTP or HTTPS target group, and 2m for any other. The webhook gives new pods a preStop sleep that outlasts it, unless it is 0s.
    pub propagation_delay: Option<Duration>,
    /// How long old healthy targets stay registered while none of the desired targets is healthy yet.
    #[serde(default = "seconds::<600>")]
    pub successor_timeout: Duration,
    /// What deleting the binding does to its targets and its security group rules.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
    /// How long deleting the binding keeps trying to deregister its targets, before it gives up with a warning.
    #[serde(default = "seconds::<600>")]
    pub deletion_timeout: Duration,
    #[serde(default)]
    #[garde(dive)]
    pub retry: RetryPolicy,
}

fn rules_between_fields(schema: &mut Schema) {
    let unless = |field: &str, kind: &str| {
        format!("!has(self.{field}) || !has(self.targetType) || self.targetType != '{kind}'")
    };
    let fixed = |field: &str| {
        json!({
            "rule": format!("has(self.{field}) ? has(oldSelf.{field}) && self.{field} == oldSelf.{field} : !has(oldSelf.{field})"),
            "message": format!("{field} cannot be changed: make another binding"),
        })
    };
    let rules = json!([
        {"rule": "has(self.targetGroupARN) || has(self.targetGroupName)", "message": NO_GROUP},
        {"rule": unless("nodeSelector", "ip"), "message": SELECTOR_NEEDS_INSTANCES},
        {"rule": unless("iamRoleArnToAssume", "instance"), "message": ROLE_NEEDS_IPS},
        fixed("targetGroupARN"),
        fixed("targetGroupName"),
    ]);
    schema.insert("x-kubernetes-validations".into(), rules);
}

impl TargetGroupBindingSpec {
    pub(crate) fn group_name(&self) -> Option<&str> {
        match &self.target_group_arn {
            Some(arn) => arn.split('/').nth(1),
            None => self.target_group_name.as_deref(),
        }
    }

    /// Whether the two specs name the same target group, as far as can be told without calling AWS.
    pub(crate) fn shares_group_with(&self, other: &Self) -> bool {
        match (&self.target_group_arn, &other.target_group_arn) {
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => self.group_name() == other.group_name() && self.role_account() == other.role_account(),
        }
    }

    /// Whether both bindings may act on the same target group at once.
    pub(crate) fn tolerates(&self, other: &Self) -> bool {
        self.multi_cluster_target_group && other.multi_cluster_target_group
    }

    pub(crate) fn role_account(&self) -> Option<&str> {
        self.iam_role_arn_to_assume.as_ref()?.split(':').nth(4)
    }

    /// Why the spec cannot be used with targets of this type.
    pub(crate) fn misfit_for(&self, kind: TargetType) -> Option<&'static str> {
        match kind {
            TargetType::Ip => self.node_selector.is_some().then_some(SELECTOR_NEEDS_INSTANCES),
            TargetType::Instance => self.iam_role_arn_to_assume.is_some().then_some(ROLE_NEEDS_IPS),
        }
    }
}

impl Managed for TargetGroupBinding {
    fn mode(&self) -> Mode {
        self.spec.mode
    }

    fn retry(&self) -> RetryPolicy {
        self.spec.retry
    }

    fn validate(&self) -> Result<(), garde::Report> {
        self.spec.validate()
    }
}

/// A Service in the binding's namespace.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
pub struct ServiceRef {
    #[garde(custom(object_name))]
    #[schemars(pattern(OBJECT_NAME))]
    pub name: String,
    /// The number or name of one of the Service's ports.
    #[garde(skip)]
    pub port: Port,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TargetType {
    #[default]
    Ip,
    Instance,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum IpFamily {
    #[default]
    Ipv4,
    Ipv6,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Protocol {
    Http,
    Https,
    Tcp,
    Tls,
    Udp,
    TcpUdp,
    Quic,
    TcpQuic,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum DeletionPolicy {
    #[default]
    Deregister,
    Keep,
}

macro_rules! shown_as_written {
    ($($kind:ty),*) => {$(
        impl fmt::Display for $kind {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}

shown_as_written!(TargetType, IpFamily, Protocol);
