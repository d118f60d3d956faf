//! One probe of a HealthProbePolicy: what it checks, how often, and what follows a failure.

use garde::Validate;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_with::skip_serializing_none;

use super::{
    ConditionStatus, Duration, KernelLog,
    kernel_log::REASON,
    names,
    validation::{
        LABEL_KEY, Pattern, label_key, not_too_often, not_too_often_schema, positive, positive_rule, require,
        seconds,
    },
};

static NAME: Pattern =
    Pattern::new("^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$", "kube-proxy, with at most 63 characters");
static PATH: Pattern = Pattern::new("^/[!-~]{0,255}$", "/healthz, in ASCII with no spaces");
static FILE: Pattern =
    Pattern::new("^[A-Za-z0-9_][-A-Za-z0-9_.]{0,252}$", "check_ntp.sh: a file's name, without its folder");

/// The conditions that Kubernetes or the agent writes, and that a probe therefore may not.
const RESERVED: [&str; 6] =
    ["Ready", "MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable", names::AGENT_CONDITION];

const ONE_CHECK: &str =
    "set exactly one of component, httpGet, tcpSocket, nodeCondition, kernelLog and script";
const NEEDS_CONDITION: &str = "httpGet and tcpSocket need a conditionType, such as IngressUnhealthy";
const RESERVED_CONDITION: &str =
    "this conditionType is not for probes to write: choose another, or read it with nodeCondition";
const PORT_NOT_ALLOWED: &str = "port is only for the components KubeProxy and Kubelet: remove it";
const WRONG_PROBER: &str = "only the agent can probe ContainerRuntime, kernelLog or script, and only the operator a nodeCondition: remove prober";
const ONLY_EVENTS: &str = "a kernelLog or script probe without a condition only raises events: set conditionType, or remove the remediation";

/// One health check, with its schedule and its remediation.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
#[serde(rename_all = "camelCase")]
#[garde(allow_unvalidated)]
#[schemars(transform = rules_between_fields)]
pub struct Probe {
    /// The name of the probe, such as kube-proxy, which must be unique in the
    /// policy.
    #[garde(custom(NAME.rule()))]
    #[schemars(pattern(NAME.pattern))]
    pub name: String,
    /// A built-in check of a node component. KubeProxy calls kube-proxy's /livez
    /// endpoint, or /healthz if /livez does not exist. Kubelet calls the kubelet's
    /// /healthz endpoint. ContainerRuntime lists pod sandboxes through the
    /// runtime's CRI socket, and needs Tidegate's agent on the node.
    #[garde(custom(|_, _| require(self.checks() == 1, ONE_CHECK)))]
    pub component: Option<Component>,
    /// The port of the health endpoint for the component KubeProxy or Kubelet. The
    /// default is 10256 for KubeProxy and 10248 for Kubelet. No other kind of probe
    /// may set this field.
    #[garde(range(min = 1), custom(|it: &Option<_>, _| require(it.is_none() || self.has_port(), PORT_NOT_ALLOWED)))]
    pub port: Option<u16>,
    /// A check that sends an HTTP GET request to the node, and passes on a status
    /// from 200 to 399. Redirects are not followed. A probe with httpGet must also
    /// set conditionType.
    #[garde(dive)]
    pub http_get: Option<HttpGet>,
    /// A check that passes if a TCP port on the node accepts a connection. A probe
    /// with tcpSocket must also set conditionType.
    #[garde(dive)]
    pub tcp_socket: Option<TcpSocket>,
    /// A check of a node condition that another program reports, such as the
    /// kubelet's Ready condition. The check fails while the condition has one of
    /// the listed statuses, and passes if the condition is absent.
    #[garde(dive)]
    pub node_condition: Option<ConditionMatch>,
    #[garde(dive)]
    pub kernel_log: Option<KernelLog>,
    #[garde(dive)]
    pub script: Option<Script>,
    /// Where the probe runs. Operator calls the node's InternalIP from the
    /// operator's pod. Agent uses Tidegate's DaemonSet pod on the node, which calls
    /// 127.0.0.1.
    ///
    /// The default is Agent for kernelLog, script and the components Kubelet and
    /// ContainerRuntime, and Operator for other checks. Only Agent can run
    /// kernelLog, script and ContainerRuntime, and only Operator can run
    /// nodeCondition.
    #[garde(custom(|_, _| require(self.has_valid_prober(), WRONG_PROBER)))]
    pub prober: Option<Prober>,
    /// The type of the node condition that Tidegate sets to True while the probe
    /// fails, such as IngressUnhealthy. The type is required for httpGet and
    /// tcpSocket, and cannot be one of Kubernetes' own, such as Ready.
    ///
    /// A component's default is node-problem-detector's name for the condition,
    /// such as KubeletUnhealthy. The default for kernelLog.builtIn is the name of
    /// the rule set, except for Events. Other probes set no condition by default.
    #[garde(inner(custom(not_reserved)), custom(|it: &Option<_>, _| require(it.is_some() || !self.is_custom(), NEEDS_CONDITION)))]
    #[schemars(pattern(LABEL_KEY), extend("maxLength" = 317))]
    pub condition_type: Option<String>,
    /// How often the probe runs on each node. The default is 10s and the minimum is
    /// 100ms.
    #[serde(default = "seconds::<10>")]
    #[garde(custom(not_too_often))]
    #[schemars(transform = not_too_often_schema)]
    pub period: Duration,
    /// How long one attempt of the probe may take. The default is 3s. On the agent
    /// a timeout is a failure, except that a script's timeout gives the result
    /// Unknown. On the operator a timeout gives Unknown, because the operator's own
    /// network may be at fault.
    #[serde(default = "seconds::<3>")]
    #[garde(custom(positive))]
    #[schemars(extend("x-kubernetes-validations" = positive_rule()))]
    pub timeout: Duration,
    /// The number of consecutive attempts that must fail before the probe counts as
    /// failing. The default is 3. A kernelLog probe ignores the threshold, and
    /// fails at the first match.
    #[serde(default = "times::<3>")]
    #[garde(range(min = 1, max = 1000))]
    pub failure_threshold: u32,
    /// The number of consecutive attempts that must pass before a failing probe
    /// counts as recovered. The default is 1.
    #[serde(default = "times::<1>")]
    #[garde(range(min = 1, max = 1000))]
    pub success_threshold: u32,
    /// How long after a Node's creation Tidegate ignores the probe's failures on
    /// that node. The default is 2m.
    #[serde(default = "seconds::<120>")]
    pub startup_grace: Duration,
    #[serde(default)]
    #[garde(custom(|it: &Remediation, _| require(it.action == Remedy::None || self.can_fail(), ONLY_EVENTS)))]
    pub remediation: Remediation,
}

fn times<const N: u32>() -> u32 {
    N
}

fn not_reserved(kind: &str, context: &()) -> garde::Result {
    label_key(kind, context)?;
    require(!RESERVED.contains(&kind), RESERVED_CONDITION)
}

fn rules_between_fields(schema: &mut Schema) {
    let component = |names: &str| format!("has(self.component) && self.component in [{names}]");
    let checks = "[has(self.component), has(self.httpGet), has(self.tcpSocket), has(self.nodeCondition), has(self.kernelLog), has(self.script)]";
    let is_wrong_prober = format!(
        "self.prober == 'Agent' ? has(self.nodeCondition) : has(self.kernelLog) || has(self.script) || {}",
        component("'ContainerRuntime'")
    );
    let only_events = "!has(self.conditionType) && (has(self.script) || (has(self.kernelLog) && (!has(self.kernelLog.builtIn) || self.kernelLog.builtIn == 'Events')))";
    let rules = json!([
        {"rule": format!("{checks}.exists_one(it, it)"), "message": ONE_CHECK},
        {"rule": "has(self.conditionType) || !(has(self.httpGet) || has(self.tcpSocket))", "message": NEEDS_CONDITION},
        {"rule": format!("!has(self.conditionType) || !(self.conditionType in {})", json!(RESERVED)), "message": RESERVED_CONDITION},
        {"rule": format!("!has(self.port) || {}", component("'KubeProxy', 'Kubelet'")), "message": PORT_NOT_ALLOWED},
        {"rule": format!("!has(self.prober) || !({is_wrong_prober})"), "message": WRONG_PROBER},
        {"rule": format!("!({only_events}) || !has(self.remediation) || self.remediation.action == 'None'"), "message": ONLY_EVENTS},
    ]);
    schema.insert("x-kubernetes-validations".into(), rules);
}

impl Probe {
    /// The node condition that the probe writes, if any.
    pub fn condition(&self) -> Option<&str> {
        let built_in = self.built_in_condition().map(|(kind, _)| kind);
        self.condition_type.as_deref().or(self.component.map(Component::unhealthy)).or(built_in)
    }

    /// The reason of the probe's condition while the probe passes.
    pub(crate) fn passing_reason(&self) -> &str {
        let built_in = self.built_in_condition().map(|(_, reason)| reason);
        self.component.map(Component::healthy).or(built_in).unwrap_or("ProbePassed")
    }

    /// The reason for a failure. A node's agent can choose only among the reasons that the probe lists.
    pub(crate) fn failing_reason(&self, reported: Option<&str>) -> &str {
        let mut listed = self.kernel_log.iter().flat_map(KernelLog::all_rules).map(|(reason, _)| reason);
        let of_rule = listed.find(|reason| reported == Some(reason));
        let of_script = self.script.as_ref().and_then(|script| script.reason.as_deref());
        of_rule.or(of_script).or(self.component.map(Component::unhealthy)).unwrap_or("ProbeFailed")
    }

    fn built_in_condition(&self) -> Option<(&'static str, &'static str)> {
        self.kernel_log.as_ref()?.built_in?.condition()
    }

    fn can_fail(&self) -> bool {
        (self.kernel_log.is_none() && self.script.is_none()) || self.condition().is_some()
    }

    fn needs_agent(&self) -> bool {
        self.component == Some(Component::ContainerRuntime)
            || self.kernel_log.is_some()
            || self.script.is_some()
    }

    pub(crate) fn is_for_agent(&self) -> bool {
        let is_local = self.needs_agent() || self.component == Some(Component::Kubelet);
        self.prober.map_or(is_local, |prober| prober == Prober::Agent)
    }

    fn checks(&self) -> usize {
        let others = [
            self.component.is_some(),
            self.node_condition.is_some(),
            self.kernel_log.is_some(),
            self.script.is_some(),
        ];
        [self.http_get.is_some(), self.tcp_socket.is_some()]
            .into_iter()
            .chain(others)
            .filter(|it| *it)
            .count()
    }

    fn is_custom(&self) -> bool {
        self.http_get.is_some() || self.tcp_socket.is_some()
    }

    fn has_port(&self) -> bool {
        matches!(self.component, Some(Component::KubeProxy | Component::Kubelet))
    }

    fn has_valid_prober(&self) -> bool {
        match self.is_for_agent() {
            true => self.node_condition.is_none(),
            false => !self.needs_agent(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Component {
    KubeProxy,
    Kubelet,
    ContainerRuntime,
}

/// These are the condition types and reasons that node-problem-detector uses.
impl Component {
    /// The type of the component's condition, which is also the reason while the condition is True.
    pub fn unhealthy(self) -> &'static str {
        match self {
            Self::KubeProxy => "KubeProxyUnhealthy",
            Self::Kubelet => "KubeletUnhealthy",
            Self::ContainerRuntime => "ContainerRuntimeUnhealthy",
        }
    }

    pub fn healthy(self) -> &'static str {
        match self {
            Self::KubeProxy => "KubeProxyIsHealthy",
            Self::Kubelet => "KubeletIsHealthy",
            Self::ContainerRuntime => "ContainerRuntimeIsHealthy",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Prober {
    Operator,
    Agent,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
pub struct HttpGet {
    /// The port on the node to which the HTTP request is sent.
    #[garde(range(min = 1))]
    pub port: u16,
    /// The path of the HTTP request, such as /healthz. The default is /.
    #[serde(default = "root")]
    #[garde(custom(PATH.rule()))]
    #[schemars(pattern(PATH.pattern))]
    pub path: String,
    /// The protocol of the request: HTTP or HTTPS. The default is HTTP. As in the
    /// kubelet's probes, the server's certificate is not verified.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[garde(skip)]
    pub scheme: Option<Scheme>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Scheme {
    Http,
    Https,
}

/// A check that runs a program in Tidegate's agent on the node. Exit code 0
/// passes, exit code 1 fails, and any other code gives the result Unknown. The
/// first 200 bytes of standard output become the message. Without a
/// conditionType, a failure only raises an event on the node.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
pub struct Script {
    /// The file name of the program, without a folder, such as check_ntp.sh. The
    /// file must be in the agent's script folder, which the administrator fills
    /// through the chart's agent.scripts.
    #[garde(custom(FILE.rule()))]
    #[schemars(pattern(FILE.pattern))]
    pub file: String,
    /// The arguments to pass to the program. The arguments are passed as written,
    /// without a shell. By default there are none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[garde(length(max = 32), inner(length(max = 1024)))]
    pub args: Vec<String>,
    /// The reason that the node condition gets when the program fails, such as
    /// NTPIsDown. If the probe has no conditionType, the event gets this reason
    /// instead. The default is ProbeFailed.
    #[garde(inner(custom(REASON.rule())))]
    #[schemars(pattern(REASON.pattern))]
    pub reason: Option<String>,
}

fn root() -> String {
    "/".into()
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
pub struct TcpSocket {
    /// The TCP port on the node to connect to.
    #[garde(range(min = 1))]
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema, Validate)]
pub struct ConditionMatch {
    /// The type of the node condition to check, such as Ready.
    #[garde(custom(label_key))]
    #[schemars(pattern(LABEL_KEY))]
    pub r#type: String,
    /// The statuses of the node condition that count as a failure: any of "True",
    /// "False" and "Unknown". Quote "True" and "False" in YAML.
    #[garde(length(min = 1, max = 3))]
    pub statuses: Vec<ConditionStatus>,
}

/// What Tidegate does to a node on which the probe keeps failing. By default
/// Tidegate only reports the failure.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Remediation {
    /// What Tidegate does to a node on which the probe keeps failing. None, the
    /// default, only reports the failure. Taint adds the taint
    /// tidegate.dev/unhealthy:NoSchedule until the probe passes again. Replace adds
    /// that taint, then drains and removes the node once its pods have capacity
    /// elsewhere. A node that no NodeGroupTemplate manages is tainted but never
    /// removed.
    pub action: Remedy,
    /// How long the probe must keep failing on a node before Tidegate taints or
    /// replaces the node. The default is 5m.
    pub after: Duration,
}

impl Default for Remediation {
    fn default() -> Self {
        Self { action: Remedy::None, after: Duration::minutes(5) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
pub enum Remedy {
    None,
    Taint,
    Replace,
}
