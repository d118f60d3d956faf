//! Reads the settings of Karpenter's own Deployment.

use serde_json::Value;

use super::Import;
use crate::cli::{
    files::Object,
    import::{autoscaler::boolean, flags::Flags},
};

/// The settings that begin with these configure Karpenter's own process.
const NOT_NEEDED: [&str; 17] = [
    "KARPENTER_SERVICE",
    "KUBERNETES_MIN_VERSION",
    "SYSTEM_NAMESPACE",
    "LOG_",
    "METRICS_PORT",
    "HEALTH_PROBE_PORT",
    "WEBHOOK_",
    "DISABLE_WEBHOOK",
    "ENABLE_PROFILING",
    "KUBE_CLIENT_",
    "LEADER_ELECT",
    "DISABLE_LEADER_ELECTION",
    "MEMORY_LIMIT",
    "CPU_REQUESTS",
    "AWS_ROLE_ARN",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_STS_REGIONAL_ENDPOINTS",
];

#[derive(Default)]
pub(super) struct Controller {
    pub region: Option<String>,
    pub cluster_name: Option<String>,
    /// A list such as `NodeRepair=true,Drift=false`.
    feature_gates: String,
}

impl Controller {
    /// Whether the feature is on, if the Deployment says.
    pub(super) fn gate(&self, feature: &str) -> Option<bool> {
        let mut gates = self.feature_gates.rsplit(',').filter_map(|gate| gate.split_once('='));
        boolean(gates.find(|(name, _)| name.trim() == feature)?.1.trim())?.as_bool()
    }
}

/// The image is only called `controller`, and may come from a mirror, so the chart's variable counts too.
fn runs_karpenter(container: &Value, flags: &Flags) -> bool {
    flags.environment.contains_key("KARPENTER_SERVICE")
        || container["image"].as_str().is_some_and(|image| image.contains("karpenter/controller"))
}

impl Import {
    pub(super) fn karpenter_controller(&mut self, objects: &[Object]) -> Option<Controller> {
        let mut flags = Flags::find_by(objects, runs_karpenter).into_iter().next()?;
        // Each of Karpenter's flags has a variable of the same name, and the flag wins.
        let mut settings = std::mem::take(&mut flags.environment);
        for flag in Vec::from_iter(flags.rest().map(String::from)) {
            settings.extend(flags.take(&flag).map(|value| (flag.to_uppercase().replace('-', "_"), value)));
        }
        let mut take = |name: &str| settings.remove(name).filter(|value| !value.is_empty());
        let controller = Controller {
            region: take("AWS_REGION").or(take("AWS_DEFAULT_REGION")),
            cluster_name: take("CLUSTER_NAME"),
            feature_gates: take("FEATURE_GATES").unwrap_or_default(),
        };
        if let Some(queue) = take("INTERRUPTION_QUEUE") {
            self.note(format!(
                "Karpenter's interruption queue {queue} is not carried over, since a queue can have only one reader: once Karpenter has stopped, name it in the templates' provider.aws.interruptions.queue"
            ));
        }
        if controller.gate("NodeRepair") == Some(true) {
            self.note(
                "Karpenter's NodeRepair is not carried over: write a HealthProbePolicy with a remediation",
            );
        }
        let others = settings.keys().chain(&flags.referenced).map(String::as_str);
        let others: Vec<_> =
            others.filter(|name| !NOT_NEEDED.iter().any(|it| name.starts_with(it))).collect();
        if !others.is_empty() {
            self.note(format!("these settings of Karpenter are not carried over: {}", others.join(", ")));
        }
        Some(controller)
    }
}
