//! The command line. Flags describe the process; behaviour belongs in a resource.

mod files;
mod history;
mod import;
mod kubeconfig;
#[cfg(feature = "simulated")]
mod machines;
pub mod manifests;
mod operator_namespace;
mod preview;
mod retire;
mod run;
mod table;

use std::{
    fmt::Display,
    io::{ErrorKind, Write},
    path::Path,
    process::ExitCode,
};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};
use clap_complete::Shell;
use serde::Serialize;

use self::kubeconfig::Kubeconfig;

/// kubectl runs a program of this name for `kubectl tidegate`.
const PLUGIN: &str = "kubectl-tidegate";

#[derive(Parser)]
#[command(version, about, long_about = None)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    // As with kubectl, these may also come before the command. Clap hands them on to it.
    #[command(flatten)]
    _kubeconfig: Kubeconfig,
}

#[derive(Subcommand)]
enum Command {
    /// Runs the operator, against KUBECONFIG or the cluster that it is in
    Run(run::Operator),
    /// Probes what listens only on one node, for the HealthProbePolicies that ask
    Agent(run::Agent),
    /// Shows which nodes would be added and removed, and changes nothing
    Plan(preview::command::Plan),
    /// Says why pods wait, or why nodes stay
    Explain(preview::command::Explain),
    /// Lists the nodes that were ordered, removed and repaired, and what that cost and saved
    History(history::History),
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

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Json,
}

impl Format {
    /// In JSON the notes are part of the report.
    fn print(self, report: &(impl Serialize + Display), notes: &[String]) -> anyhow::Result<()> {
        match self {
            Self::Json => print(&(serde_json::to_string_pretty(report)? + "\n")),
            Self::Table => {
                print_notes(notes);
                print(&report.to_string())
            }
        }
    }
}

/// The command has done its work, and the result fails a check that a flag asked for.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct CheckFailed(String);

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let mut definition = Arguments::command();
    let program = std::env::args_os().next().unwrap_or_default();
    if Path::new(&program).file_stem().is_some_and(|name| name == PLUGIN) {
        definition = definition.bin_name("kubectl tidegate");
    }
    let arguments =
        Arguments::from_arg_matches(&definition.get_matches()).unwrap_or_else(|error| error.exit());
    let Err(error) = arguments.command.execute() else { return ExitCode::SUCCESS };
    if let Some(usage) = error.downcast_ref::<clap::Error>() {
        usage.exit();
    }
    eprintln!("tidegate: {}", printable(&format!("{error:#}")));
    if error.is::<CheckFailed>() { ExitCode::from(3) } else { ExitCode::FAILURE }
}

impl Command {
    fn execute(self) -> anyhow::Result<()> {
        match self {
            Self::Run(operator) => run::serve(operator.log.format, operator.run()),
            Self::Agent(agent) => {
                agent.log.format.start();
                block_on(agent.run())
            }
            #[cfg(feature = "simulated")]
            Self::Machines(machines) => run::serve(machines.log.format, machines.run()),
            Self::Plan(plan) => plan.run(),
            Self::Explain(explain) => explain.run(),
            Self::History(history) => history.run(),
            Self::Retire(retire) => retire.run(),
            Self::Import(import) => import.run(),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::command(), "tidegate", &mut script);
                print(&String::from_utf8_lossy(&script))
            }
            Self::Crds => print(&manifests::crds()?.concat()),
        }
    }
}

/// Runs a command on this thread alone. The agent would otherwise have a thread for each core of its node.
fn block_on<T>(calls: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(calls)
}

/// A reader that stops early, such as `head`, is not an error.
fn print(text: &str) -> anyhow::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Escapes the control characters in text from a file or a cluster, so that a terminal does not obey them.
fn printable(text: &str) -> String {
    let escape =
        |c: char| if c.is_control() && c != '\n' { c.escape_default().to_string() } else { c.into() };
    text.chars().map(escape).collect()
}

fn print_notes(notes: &[String]) {
    notes.iter().for_each(|note| eprintln!("note: {}", printable(note)));
}
