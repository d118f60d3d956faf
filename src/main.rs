use std::process::ExitCode;

use clap::Parser;
use tidegate::cli::Command;

fn main() -> ExitCode {
    match Command::parse().execute() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("tidegate: {error:#}");
            ExitCode::FAILURE
        }
    }
}
