//! The checks by which `tidegate plan` fails a CI job, and the notes on what those do not count.

use clap::Args;

use super::{Scenario, settled::SettledReport};
use crate::{
    cli::{
        CheckFailed,
        table::{counted, first_few, money},
    },
    model::{Pod, Scheduling},
    planner::Access,
};

#[derive(Args)]
pub(super) struct Checks {
    /// Exits with status 3 if a pod has no room once the cluster has settled
    #[arg(long)]
    fail_on_unplaced: bool,
    /// Exits with status 3 if the settled cluster costs more than this for an hour
    #[arg(long, value_name = "AMOUNT", value_parser = amount)]
    max_hourly_cost: Option<f64>,
}

fn amount(text: &str) -> Result<f64, &'static str> {
    let amount = text.parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0);
    amount.ok_or("write a number without a currency, such as 12.5")
}

impl Checks {
    pub(super) fn run(&self, scenario: &Scenario, settled: &SettledReport) -> Result<(), CheckFailed> {
        let unplaced = settled.unplaced_pods as usize + scenario.unfit_daemon_pods;
        let failures = [
            (self.fail_on_unplaced && unplaced > 0)
                .then(|| format!("there is no room for {}", counted(unplaced, "pod"))),
            self.max_hourly_cost.and_then(|most| match scenario.why_cost_is_unknown(settled) {
                Some(why) => Some(format!("the cost is not known, since {why}")),
                None => (settled.hourly_cost > most).then(|| {
                    format!(
                        "the settled cost of {} an hour is above {}",
                        money(settled.hourly_cost),
                        money(most)
                    )
                }),
            }),
        ];
        let failures: Vec<_> = failures.into_iter().flatten().collect();
        if failures.is_empty() { Ok(()) } else { Err(CheckFailed(failures.join(", and "))) }
    }
}

impl Scenario {
    fn why_cost_is_unknown(&self, settled: &SettledReport) -> Option<String> {
        let is_read = |name: &String| {
            self.groups.get(name).is_some_and(|all| all.iter().all(|it| it.access != Access::Unread))
        };
        if let Some(name) = self.templates.keys().find(|name| !is_read(name)) {
            return Some(format!("the groups of template {name} cannot be read"));
        }
        (settled.nodes == 0 && self.unmatched_nodes > 0)
            .then(|| "no template matches any of the nodes".into())
    }

    /// Names the waiting pods that get no node by design, and so do not count as unplaced.
    pub(super) fn notes_on_uncounted_pods(&self) -> Vec<String> {
        let cutoff = self.policies.values().map(|it| it.spec.scale_up.expendable_below_priority).min();
        let note = |is_meant: &dyn Fn(&Pod) -> bool, why: &str| {
            let pods = self.cluster.unbound_pods().filter(|pod| pod.is_workload() && is_meant(pod));
            let mut names: Vec<_> = pods.map(ToString::to_string).collect();
            names.sort();
            (!names.is_empty()).then(|| format!("these pods get no node, since {why}: {}", first_few(&names)))
        };
        let notes = [
            note(&|pod| pod.scheduling == Scheduling::Gated, "they have a scheduling gate"),
            note(
                &|pod| Some(pod.shape.priority) < cutoff,
                "their priority is below scaleUp.expendableBelowPriority",
            ),
        ];
        notes.into_iter().flatten().collect()
    }
}
