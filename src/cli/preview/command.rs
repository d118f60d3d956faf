//! The flags of `tidegate plan` and `tidegate explain`.

use clap::{ArgGroup, Args, ValueEnum};

use crate::cli::{
    preview::{Explained, scenario::Input},
    print, print_notes, printable,
};

#[derive(Args)]
#[command(group = ArgGroup::new("source").args(["paths", "live", "context", "kubeconfig"]).required(true).multiple(true))]
pub struct Plan {
    #[command(flatten)]
    input: Input,
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Json,
}

#[derive(Args)]
pub struct Explain {
    /// What to explain. Without files, the cluster of KUBECONFIG is read
    #[arg(value_name = "pod/NAME|node/NAME")]
    object: Explained,
    /// The pod's namespace. By default the context's, or else the only one that has such a pod
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    #[command(flatten)]
    input: Input,
}

impl Plan {
    pub fn run(self) -> anyhow::Result<()> {
        let report = self.input.read()?.0.report();
        match self.output {
            Format::Json => print(&(serde_json::to_string_pretty(&report)? + "\n")),
            Format::Table => {
                print_notes(report.notes());
                print(&report.to_string())
            }
        }
    }
}

impl Explain {
    pub fn run(mut self) -> anyhow::Result<()> {
        if let Explained::Pod { namespace: namespace @ None, .. } = &mut self.object {
            *namespace = self.namespace;
        }
        let (scenario, namespace) = self.input.read()?;
        print_notes(&scenario.notes);
        print(&printable(&scenario.explain(&self.object, &namespace)?))
    }
}
