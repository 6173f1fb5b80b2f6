//! `warpcheck sanitize`

use std::path::PathBuf;

use crate::case::Choices;
use crate::exit::Result;
use crate::report::terminal;
use crate::runner::Gate;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    gate: Gate,
    /// Write the report to FILE as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    #[command(flatten)]
    choices: Choices,
}

pub fn run(args: Args) -> Result<u8> {
    let report = args.gate.run(args.choices)?;
    super::print(terminal::render_diagnosis(&report));
    args.json.map_or(Ok(()), |path| report.save(&path))?;
    Ok(report.exit)
}
