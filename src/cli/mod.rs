//! The command line: one file for each command.

mod doctor;
mod test;
mod toolkit;

use std::fmt::Display;
use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Checks CUDA code: is it right, and if not, what exactly is wrong?
#[derive(Parser)]
#[command(version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXIT_CODES: &str = "Exit codes:
  0  something was checked, and all of it was as expected
  1  a trial failed
  2  bad input
  3  could not check";

#[derive(Subcommand)]
enum Command {
    /// Run the cases under PATH
    Test(test::Args),
    /// Install or list CUDA toolkits
    #[command(subcommand)]
    Toolkit(toolkit::Command),
    /// Say what this machine has and lacks, and the remedy
    Doctor,
}

pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Test(args) => test::run(args),
        Command::Toolkit(command) => toolkit::run(command),
        Command::Doctor => doctor::run(),
    };
    ExitCode::from(result.unwrap_or_else(|error| {
        anstream::eprintln!("error: {error}");
        error.exit.code()
    }))
}

/// A reader that has gone, such as `head`, does not change the verdict.
fn print(text: impl Display) {
    let _reader_may_be_gone = writeln!(anstream::stdout(), "{text}");
}
