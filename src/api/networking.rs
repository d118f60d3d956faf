//! The security group rules that a TargetGroupBinding asks for.

use std::{borrow::Cow, fmt};

use garde::Validate;
use ipnet::IpNet;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use super::validation::{Pattern, is_label_value, is_object_name, require, rule};

static SECURITY_GROUP_ID: Pattern = Pattern::new("^sg-[0-9a-f]{8,32}$", "sg-0123abcd");
const ONE_SOURCE: &str = "set exactly one of ipBlock and securityGroup";
const NOT_A_RANGE: &str = "must be a range such as 10.0.0.0/16 or 2001:db8::/56";

/// The rules that Tidegate adds to the targets' security groups, so that the
/// load balancer can reach the targets. The administrator's access rules must
/// allow networking for the binding's namespace. By default Tidegate adds no
/// rules.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(default)]
pub struct Networking {
    /// The inbound rules to add to the targets' security groups. Each rule opens a
    /// list of ports to a list of sources.
    #[garde(dive, length(max = 16))]
    pub ingress: Vec<IngressRule>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
pub struct IngressRule {
    /// The sources that may reach the targets, such as the load balancer's security
    /// group. Each entry sets exactly one of ipBlock and securityGroup.
    #[garde(dive, length(min = 1, max = 32))]
    pub from: Vec<Peer>,
    /// The ports on the targets that the rule opens. The default is every TCP port.
    #[serde(default)]
    #[garde(length(max = 32))]
    pub ports: Vec<IngressPort>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rule("has(self.ipBlock) != has(self.securityGroup)", ONE_SOURCE)))]
pub struct Peer {
    /// A range of IP addresses that may reach the targets. Set exactly one of
    /// ipBlock and securityGroup.
    #[garde(dive, custom(|it: &Option<_>, _| require(it.is_some() != self.security_group.is_some(), ONE_SOURCE)))]
    pub ip_block: Option<IpBlock>,
    /// A security group whose members may reach the targets. Set exactly one of
    /// ipBlock and securityGroup.
    #[garde(dive)]
    pub security_group: Option<SecurityGroupRef>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
pub struct IpBlock {
    /// The IPv4 or IPv6 range that may reach the targets, in CIDR notation, such as
    /// 10.0.0.0/16.
    #[garde(custom(|it: &String, _| require(it.parse::<IpNet>().is_ok(), NOT_A_RANGE)))]
    #[schemars(length(max = 49), extend("format" = "cidr"))]
    pub cidr: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
pub struct SecurityGroupRef {
    /// The ID of the security group whose members may reach the targets, such as
    /// sg-0123abcd.
    #[serde(rename = "groupID")]
    #[schemars(pattern(SECURITY_GROUP_ID.pattern))]
    #[garde(custom(SECURITY_GROUP_ID.rule()))]
    pub group_id: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct IngressPort {
    /// The protocol of the port to open: TCP or UDP. The default is TCP.
    pub protocol: Transport,
    /// The number of the port to open, such as 8080. For the target type ip, the
    /// name of a container port also works. The default is every port.
    pub port: Option<Port>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Transport {
    #[default]
    Tcp,
    Udp,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "Value", into = "Value")]
pub enum Port {
    Number(u16),
    Name(String),
}

impl TryFrom<Value> for Port {
    type Error = String;

    /// A quoted number is read as a number, not as a port's name.
    fn try_from(value: Value) -> Result<Self, String> {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        match text.parse() {
            Ok(number @ 1..) => Ok(Self::Number(number)),
            _ if value.is_string()
                && is_label_value(&text)
                && is_object_name(&text)
                && !text.contains('.') =>
            {
                Ok(Self::Name(text))
            }
            _ => Err(format!("{value} is not a port: write a number from 1 to 65535, or a port's name")),
        }
    }
}

impl From<Port> for Value {
    fn from(port: Port) -> Self {
        match port {
            Port::Number(number) => number.into(),
            Port::Name(name) => name.into(),
        }
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}

impl JsonSchema for Port {
    fn schema_name() -> Cow<'static, str> {
        "Port".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "minimum": 1,
            "maximum": u16::MAX,
            "pattern": "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$",
        })
    }
}
