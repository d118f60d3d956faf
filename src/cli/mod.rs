//! The command line. Flags describe the process; behaviour belongs in a resource.

mod preview;
mod run;

use std::io::{ErrorKind, Write};

use clap::Parser;

use crate::manifests;

#[derive(Parser)]
#[command(version, about)]
pub enum Command {
    /// Runs the operator, against KUBECONFIG or the cluster that it is in
    Run(run::Operator),
    /// Probes what listens only on one node, for the HealthProbePolicies that ask
    Agent(run::Agent),
    /// Shows which nodes would be added and removed, and changes nothing
    Plan(preview::Plan),
    /// Says why a pod waits, or why a node stays
    Explain(preview::Explain),
    /// Prints the CustomResourceDefinitions
    Crds,
    /// Plays the machines of the simulated provider, in a process of their own
    Machines(run::Machines),
}

impl Command {
    pub fn execute(self) -> anyhow::Result<()> {
        match self {
            Self::Run(operator) => run::serve(operator.run()),
            Self::Agent(agent) => run::serve(agent.run()),
            Self::Machines(machines) => run::serve(machines.run()),
            Self::Plan(plan) => plan.run(),
            Self::Explain(explain) => explain.run(),
            Self::Crds => print(&manifests::crds()?.concat()),
        }
    }
}

/// A reader that stops early, such as `head`, is no error.
fn print(text: &str) -> anyhow::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
