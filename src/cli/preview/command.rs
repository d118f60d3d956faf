//! The flags of `tidegate plan` and `tidegate explain`.

use clap::{ArgGroup, Args, error::ErrorKind};

use super::{
    Acting,
    explain::{Explained, Explanation},
    report::Report,
    scenario::Input,
    settled::SettledReport,
};
use crate::{
    cli::{
        CheckFailed, Format, print, print_notes, printable,
        table::{counted, money},
    },
    planner::Preview,
};

#[derive(Args)]
#[command(group = ArgGroup::new("source").args(["paths", "live", "context", "kubeconfig"]).required(true).multiple(true))]
pub(crate) struct Plan {
    #[command(flatten)]
    input: Input,
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    /// Also shows what it would save to turn on swaps, and to lift each reason for nodes to stay
    #[arg(long)]
    savings: bool,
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

#[derive(Args)]
pub(crate) struct Explain {
    /// A pod, a node or a workload, such as deploy/web or `node general-3`, or `nodes` for a table of all.
    /// Without files, the cluster of KUBECONFIG is read
    #[arg(value_name = "KIND/NAME", required = true, num_args = 1..=2)]
    object: Vec<String>,
    /// The namespace of the pod or workload. By default the context's, or else the only one that has it
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    #[command(flatten)]
    input: Input,
}

impl Plan {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let (scenario, _) = self.input.read()?;
        let inputs = scenario.inputs(Acting::All);
        let settled = SettledReport::new(&inputs, self.savings);
        let failures = [
            (self.fail_on_unplaced && settled.unplaced_pods > 0)
                .then(|| format!("there is no room for {}", counted(settled.unplaced_pods as usize, "pod"))),
            self.max_hourly_cost.filter(|most| settled.hourly_cost > *most).map(|most| {
                format!("the settled cost of {} an hour is above {}", money(settled.hourly_cost), money(most))
            }),
        ];
        let notes = [scenario.notes.clone(), scenario.notes_on_modes()].concat();
        let report = Report::new(Preview::of(&inputs), settled, notes);
        match self.output {
            Format::Json => print(&(serde_json::to_string_pretty(&report)? + "\n"))?,
            Format::Table => {
                print_notes(report.notes());
                print(&report.to_string())?;
            }
        }
        let failures: Vec<_> = failures.into_iter().flatten().collect();
        if failures.is_empty() { Ok(()) } else { Err(CheckFailed(failures.join(", and ")).into()) }
    }
}

impl Explain {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        let object = Explained::parse(&self.object.join("/"), self.namespace)
            .map_err(|fix| clap::Error::raw(ErrorKind::InvalidValue, format!("{fix}\n")))?;
        let (scenario, namespace) = self.input.read()?;
        print_notes(&scenario.notes);
        print(&printable(&Explanation::new(&scenario).of(&object, &namespace)?))
    }
}
