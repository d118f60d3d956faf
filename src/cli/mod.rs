//! The command line. Flags describe the process; behaviour belongs in a resource.

mod files;
mod import;
mod kubeconfig;
#[cfg(feature = "simulated")]
mod machines;
pub mod manifests;
mod preview;
mod retire;
mod run;

use std::io::{ErrorKind, Write};

use clap::{CommandFactory, Parser};
use clap_complete::Shell;

#[derive(Parser)]
#[command(version, about)]
pub enum Command {
    /// Runs the operator, against KUBECONFIG or the cluster that it is in
    Run(run::Operator),
    /// Probes what listens only on one node, for the HealthProbePolicies that ask
    Agent(run::Agent),
    /// Shows which nodes would be added and removed, and changes nothing
    Plan(preview::command::Plan),
    /// Says why a pod waits, or why a node stays
    Explain(preview::command::Explain),
    /// Has the operator remove a node safely, with room for its pods first
    Retire(retire::Retire),
    /// Makes Tidegate's resources from the settings of the tools that it replaces
    Import(import::command::Import),
    /// Prints the CustomResourceDefinitions
    Crds,
    /// Prints a script that has a shell complete these commands
    Completions { shell: Shell },
    /// Plays the machines of the simulated provider, in a process of their own
    #[cfg(feature = "simulated")]
    Machines(machines::Machines),
}

impl Command {
    pub fn execute(self) -> anyhow::Result<()> {
        match self {
            Self::Run(operator) => run::serve(operator.log.format, operator.run()),
            Self::Agent(agent) => run::serve(agent.log.format, agent.run()),
            #[cfg(feature = "simulated")]
            Self::Machines(machines) => run::serve(machines.log.format, machines.run()),
            Self::Plan(plan) => plan.run(),
            Self::Explain(explain) => explain.run(),
            Self::Retire(retire) => retire.run(),
            Self::Import(import) => import.run(),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "tidegate", &mut script);
                print(&String::from_utf8_lossy(&script))
            }
            Self::Crds => print(&manifests::crds()?.concat()),
        }
    }
}

/// A reader that stops early, such as `head`, is not an error.
fn print(text: &str) -> anyhow::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Escapes the control characters in text from a file or a cluster, so that a terminal does not obey them.
pub fn printable(text: &str) -> String {
    let escape =
        |c: char| if c.is_control() && c != '\n' { c.escape_default().to_string() } else { c.into() };
    text.chars().map(escape).collect()
}

fn print_notes(notes: &[String]) {
    notes.iter().for_each(|note| eprintln!("note: {}", printable(note)));
}
