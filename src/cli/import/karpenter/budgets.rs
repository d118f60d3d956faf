//! Imports a NodePool's disruption budgets.

use serde_json::{Value, json};

use super::{
    Import,
    node_pool::{Budget, NodePool, Reason},
};
use crate::api::{Cron, Duration, NodeCount};

const DEFAULT_NODES: NodeCount = NodeCount::Percent(10);
const REASONS: [Reason; 3] = [Reason::Empty, Reason::Underutilized, Reason::Drifted];

/// Tidegate's names for the removals that Karpenter makes for this reason.
fn our_reasons(reason: &Reason) -> &'static [&'static str] {
    match reason {
        Reason::Empty => &["Empty"],
        Reason::Underutilized => &["Underutilized", "Replaced"],
        Reason::Drifted => &["Drifted"],
    }
}

/// Karpenter's cron library has a few spellings that crontab lacks.
fn cron(schedule: &str) -> Result<Cron, String> {
    match schedule.trim() {
        "@annually" => "@yearly".parse(),
        "@midnight" => "@daily".parse(),
        schedule => schedule.replace('?', "*").parse(),
    }
}

impl Import {
    pub(super) fn budgets(&mut self, pool: &NodePool) -> Vec<Value> {
        let default = [Budget::default()];
        let budgets = pool.spec.disruption.budgets.as_deref().unwrap_or(&default);
        let is_always_limited = |reason: &Reason| {
            budgets
                .iter()
                .any(|it| it.schedule.is_none() && (it.reasons.is_empty() || it.reasons.contains(reason)))
        };
        if !REASONS.iter().all(is_always_limited) {
            self.note_on(
                pool,
                "where none of its budgets applies, Karpenter has no limit and Tidegate allows 10%",
            );
        }
        if budgets.iter().any(|it| it.reasons.is_empty()) {
            self.note("a budget without reasons also limits expiry, repairs and `tidegate retire`, and one of 0 stops them: list its reasons to exempt those");
        }
        if budgets.iter().any(|it| !it.reasons.is_empty() && it.nodes != Some(NodeCount::Exactly(0))) {
            self.note_on(pool, "a budget with reasons counts only the nodes that leave for those, and Karpenter's counts all: a budget without reasons caps the sum");
        }
        self.note("a node that is down but not leaving counts against Karpenter's budgets, and not against Tidegate's");
        let entries = budgets.iter().enumerate().map(|(index, budget)| {
            self.budget(pool, budget).unwrap_or_else(|problem| {
                // Karpenter too disrupts nothing while it cannot read a schedule.
                self.note_on(pool, format!(
                    "spec.disruption.budgets[{index}] becomes a budget of 0 at all times, until you correct it: {problem}"
                ));
                json!({"nodes": 0})
            })
        });
        entries.collect()
    }

    fn budget(&mut self, pool: &NodePool, budget: &Budget) -> Result<Value, String> {
        let mut entry = json!({"nodes": budget.nodes.unwrap_or(DEFAULT_NODES)});
        if !budget.reasons.is_empty() {
            entry["reasons"] = json!(Vec::from_iter(budget.reasons.iter().flat_map(our_reasons)));
        }
        match (&budget.schedule, budget.duration) {
            (None, None) => {}
            (Some(schedule), Some(duration)) if duration > Duration::ZERO => {
                let duration = self.within_range(pool, "a budget's duration", duration);
                entry["window"] = json!({"cron": cron(schedule)?, "duration": duration, "timeZone": "UTC"});
            }
            _ => return Err("set both schedule and a duration above 0, or neither".into()),
        }
        Ok(entry)
    }
}
