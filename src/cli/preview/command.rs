//! The flags of `tidegate plan` and `tidegate explain`.

use clap::{ArgGroup, Args, error::ErrorKind};

use super::{
    Acting,
    checks::Checks,
    explain::{Explained, Explanation},
    report::Report,
    scenario::Input,
    settled::SettledReport,
};
use crate::{
    cli::{Format, print, print_notes, printable},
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
    #[command(flatten)]
    checks: Checks,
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
        let verdict = self.checks.run(&scenario, &settled);
        let notes =
            [scenario.notes.clone(), scenario.notes_on_modes(), scenario.notes_on_uncounted_pods()].concat();
        let report = Report::new(Preview::of(&inputs), settled, notes);
        self.output.print(&report, report.notes())?;
        Ok(verdict?)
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
