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

/// The Service whose pods or nodes Tidegate registers, and the existing AWS
/// target group to register them in. The binding does nothing until the
/// administrator's access rules allow its namespace to use the target group.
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
    /// Whether the binding changes the target group or only reports. Active, the
    /// default, registers and deregisters targets. DryRun lists in the status which
    /// targets would be registered and deregistered, and changes nothing else.
    #[serde(default)]
    pub mode: Mode,
    #[garde(dive)]
    pub service_ref: ServiceRef,
    /// The ARN of the target group. Set targetGroupARN or targetGroupName. If both
    /// are set, the ARN is used. The ARN cannot be changed after the binding is
    /// created.
    #[serde(rename = "targetGroupARN")]
    #[schemars(pattern(GROUP_ARN.pattern))]
    #[garde(inner(custom(GROUP_ARN.rule())), custom(|_, _| require(self.group_name().is_some(), NO_GROUP)))]
    pub target_group_arn: Option<String>,
    /// The name of the target group, which Tidegate looks up in the operator's AWS
    /// region. The name is ignored if targetGroupARN is set, and cannot be changed
    /// after the binding is created.
    #[schemars(pattern(GROUP_NAME.pattern))]
    #[garde(inner(custom(GROUP_NAME.rule())))]
    pub target_group_name: Option<String>,
    /// The kind of target to register. The type ip registers pod addresses. The
    /// type instance registers nodes, on the Service's node port. By default
    /// Tidegate reads the type from the target group, and a value set here must
    /// match the target group.
    pub target_type: Option<TargetType>,
    /// The IP family of the targets: ipv4 or ipv6. By default Tidegate reads the
    /// family from the target group, and a value set here must match the target
    /// group.
    pub ip_address_type: Option<IpFamily>,
    /// The protocol of the target group, such as HTTP or TCP. By default Tidegate
    /// reads the protocol from the target group, and a value set here must match
    /// the target group. Tidegate refuses QUIC target groups.
    pub target_group_protocol: Option<Protocol>,
    /// The ID of the target group's VPC, such as vpc-0123abcd. By default Tidegate
    /// reads the ID from the target group, and a value set here must match the
    /// target group.
    #[serde(rename = "vpcID")]
    #[schemars(pattern(VPC_ID.pattern))]
    #[garde(inner(custom(VPC_ID.rule())))]
    pub vpc_id: Option<String>,
    /// A label selector for the nodes to register, allowed only for the target type
    /// instance. The default is all nodes.
    #[garde(dive, custom(|it: &Option<_>, _| require(it.is_none() || self.target_type != Some(TargetType::Ip), SELECTOR_NEEDS_INSTANCES)))]
    pub node_selector: Option<LabelSelector>,
    #[garde(dive)]
    pub networking: Option<Networking>,
    /// Whether other clusters or tools also register targets in the target group.
    /// If true, the binding deregisters only its own targets. If false, the
    /// default, the binding deregisters every target that does not belong to its
    /// Service.
    #[serde(default)]
    pub multi_cluster_target_group: bool,
    /// The ARN of an IAM role to assume for a target group in another AWS account.
    /// The role is allowed only for the target type ip, and only if the
    /// administrator's access rules list the role. By default Tidegate uses the
    /// operator's own credentials.
    #[schemars(pattern(ROLE_ARN.pattern))]
    #[garde(inner(custom(ROLE_ARN.rule())), custom(|it: &Option<_>, _| require(it.is_none() || self.target_type != Some(TargetType::Instance), ROLE_NEEDS_IPS)))]
    pub iam_role_arn_to_assume: Option<String>,
    /// The external ID that Tidegate sends to AWS when assuming the role in
    /// iamRoleArnToAssume. By default no external ID is sent.
    #[schemars(pattern(EXTERNAL_ID.pattern))]
    #[garde(inner(custom(EXTERNAL_ID.rule())))]
    pub assume_role_external_id: Option<String>,
    /// How often Tidegate reads the targets' health while a pod's readiness gate or
    /// a node's removal is waiting for a target. The default is 2s and the minimum
    /// is 100ms.
    #[serde(default = "seconds::<2>")]
    #[garde(custom(not_too_often))]
    #[schemars(transform = not_too_often_schema)]
    pub health_poll_interval: Duration,
    /// How often Tidegate reads the target group while nothing is changing, to
    /// correct changes that others have made. The default is 1m. The interval that
    /// applies is at least half a second times the number of bindings.
    #[serde(default = "seconds::<60>")]
    #[garde(custom(not_too_often))]
    #[schemars(transform = not_too_often_schema)]
    pub resync_interval: Duration,
    /// How long the load balancer may keep sending new requests to a target after
    /// the target is deregistered. The default is 15s for an HTTP or HTTPS target
    /// group, and 2m for any other. Tidegate's webhook gives new pods a preStop
    /// sleep of this delay plus 5 seconds, or no sleep if the delay is 0s.
    pub propagation_delay: Option<Duration>,
    /// How long old healthy targets stay registered while none of the new targets
    /// is healthy, as after a change of the Service's selector. The default is 10m.
    #[serde(default = "seconds::<600>")]
    pub successor_timeout: Duration,
    /// What happens in AWS when the binding is deleted. Deregister, the default,
    /// removes the binding's targets and security group rules. Keep leaves the
    /// targets and the rules in place.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
    /// How long Tidegate keeps trying to deregister the targets of a deleted
    /// binding. After this time, Tidegate gives up with a TargetsLeft warning
    /// event. The default is 10m.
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

/// The Service, in the binding's namespace, whose pods or node port receive the
/// target group's traffic.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
pub struct ServiceRef {
    /// The name of a Service in the binding's namespace.
    #[garde(custom(object_name))]
    #[schemars(pattern(OBJECT_NAME))]
    pub name: String,
    /// The number or the name of the Service port that receives the traffic, such
    /// as 80 or http.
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
