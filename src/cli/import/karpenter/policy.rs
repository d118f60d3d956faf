//! Imports a NodePool's limits, consolidation, drift and expiry as a policy.

use serde_json::{Value, json};

use super::{
    Import,
    controller::Controller,
    keeps_spot_nodes,
    node_pool::{ConsolidationPolicy, LONGEST, NodePool, Wait},
};
use crate::api::{AutoscalingPolicy, Duration, Managed, names::DO_NOT_DISRUPT, parse};

/// Whether a policy may have a limit of this name. Karpenter accepts any name.
fn can_be_limited(resource: &str) -> bool {
    let policy = json!({"metadata": {}, "spec": {"limits": {"resources": {resource: 1}}}});
    parse::<AutoscalingPolicy>(policy).is_ok_and(|policy| policy.validate_new().is_ok())
}

impl Import {
    pub(super) fn pool_policy(&mut self, pool: &NodePool, controller: &Controller) -> Value {
        let scale_down = self.scale_down(pool, controller);
        let mut budgets = self.budgets(pool);
        budgets.extend(self.budget_for_annotations(pool));
        // A threshold of zero would still let a node go whose pods request nothing.
        if scale_down["utilizationThresholdPercent"] == 0 {
            budgets.push(json!({"nodes": 0, "reasons": ["Underutilized", "Replaced"]}));
        }
        let mut spec = json!({"scaleDown": scale_down, "budgets": budgets});
        spec["refresh"] = self.refresh(pool, controller);
        if let Some(limits) = self.limits(pool) {
            spec["limits"] = limits;
        }
        for path in pool.other_fields() {
            self.note_on(pool, format!("{path} is not carried over: {}", advice(&path)));
        }
        self.note("some pods that Karpenter would evict keep their node, such as those with local storage, without a controller or of a Job: see drain.blockOn");
        spec
    }

    /// Tidegate annotates no new node, so a budget must do the work of `karpenter.sh/do-not-disrupt`.
    fn budget_for_annotations(&mut self, pool: &NodePool) -> Option<Value> {
        let annotations = &pool.spec.template.metadata.annotations;
        if !annotations.is_empty() {
            self.note_on(
                pool,
                "spec.template.metadata.annotations is not carried over: Tidegate annotates no new node",
            );
        }
        annotations.get(DO_NOT_DISRUPT).filter(|value| *value == "true")?;
        self.note_on(
            pool,
            format!("{DO_NOT_DISRUPT} becomes a budget of 0 for scale-down, drift and expiry"),
        );
        Some(json!({"nodes": 0, "reasons": ["Empty", "Underutilized", "Replaced", "Drifted", "Expired"]}))
    }

    fn limits(&mut self, pool: &NodePool) -> Option<Value> {
        let (mut limits, mut nodes) = (Value::Null, pool.spec.replicas);
        for (name, amount) in &pool.spec.limits {
            if name == "nodes" {
                let most = u32::try_from(amount.millis() / 1000).unwrap_or(u32::MAX);
                nodes = Some(nodes.map_or(most, |replicas| replicas.min(most)));
            } else if can_be_limited(name) {
                limits["resources"][name] = json!(amount);
                self.note("limits count what nodes can allocate, and Karpenter's count their capacity, so the same limit may allow a few more nodes");
            } else {
                self.note_on(
                    pool,
                    format!("spec.limits.{name} is not carried over: no node has such a resource"),
                );
            }
        }
        if let Some(nodes) = nodes {
            limits["nodes"] = nodes.into();
        }
        (!limits.is_null()).then_some(limits)
    }

    fn scale_down(&mut self, pool: &NodePool, controller: &Controller) -> Value {
        let disruption = &pool.spec.disruption;
        if pool.spec.replicas.is_some() {
            return json!({"enabled": false});
        }
        let wait = match disruption.consolidate_after.unwrap_or(Wait::For(Duration::ZERO)) {
            Wait::For(wait) => self.within_range(pool, "consolidateAfter", wait),
            Wait::Never => return json!({"enabled": false}),
        };
        self.note("consolidateAfter becomes scaleDown.unneededFor, which counts from when a node can go, and not from when a pod last came or left. A group also keeps its nodes for scaleDown.delayAfterScaleUp after it grew, and a node that is down may go after scaleDown.unreadyFor");
        if disruption.consolidation_policy == ConsolidationPolicy::Balanced {
            self.note_on(pool, "consolidationPolicy Balanced has no match, so only empty nodes go: to move pods too, raise scaleDown.utilizationThresholdPercent and remove the last budget");
        }
        if !pool.consolidates_fully() {
            self.note("where only empty nodes go, a static pod with requests keeps its node: if the nodes have one, raise scaleDown.utilizationThresholdPercent");
            return json!({"unneededFor": wait, "utilizationThresholdPercent": 0, "ignoreDaemonSetUtilization": true});
        }
        let swaps = pool.allows_capacity_type("on-demand") || !keeps_spot_nodes(pool, controller);
        if swaps {
            self.note("scaleDown.replaceWithCheaper swaps a node only for nodes of the same policy, whose prices are known and save scaleDown.minSavingsPercent");
        }
        // Karpenter has no threshold: any node whose pods fit elsewhere may go.
        json!({"unneededFor": wait, "utilizationThresholdPercent": 100, "replaceWithCheaper": swaps})
    }

    fn refresh(&mut self, pool: &NodePool, controller: &Controller) -> Value {
        let on_drift = controller.gate("Drift").unwrap_or(true);
        if on_drift {
            self.note("refresh.onDrift replaces the nodes that differ from their group's launch template, labels or taints. It does not see a new image behind an alias or an SSM parameter");
        }
        let mut refresh = json!({"onDrift": on_drift});
        match pool.expire_after() {
            Wait::Never => {}
            Wait::For(Duration::ZERO) => self.note_on(
                pool,
                "an expireAfter of 0s is not carried over, so no node expires: set refresh.maxNodeAge",
            ),
            Wait::For(age) => {
                refresh["maxNodeAge"] = json!(self.within_range(pool, "expireAfter", age));
                self.note("expireAfter, which is 720h unless set, becomes refresh.maxNodeAge. A node expires up to a tenth sooner, and goes only when its pods have room and the budgets allow it");
            }
        }
        refresh
    }

    /// The duration, or the longest that the CRDs allow.
    pub(super) fn within_range(&mut self, pool: &NodePool, field: &str, duration: Duration) -> Duration {
        if duration > LONGEST {
            self.note_on(
                pool,
                format!("{field} of {duration} becomes {LONGEST}, the longest that Tidegate takes"),
            );
        }
        duration.min(LONGEST)
    }
}

fn advice(path: &str) -> &'static str {
    match path {
        "spec.template.spec.terminationGracePeriod" => {
            "Tidegate forces no eviction, and calls a blocked drain off after drain.timeout"
        }
        "spec.template.spec.kubelet" => "configure the kubelet in the new groups' launch templates",
        _ => "Tidegate has no such setting, or it is misspelt or misplaced",
    }
}
