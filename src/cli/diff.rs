//! `warpcheck diff`

use std::path::PathBuf;

use crate::exit::Result;
use crate::report::terminal;
use crate::runner::Files;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
    /// Write the report to FILE as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<u8> {
    let report = args.files.diff()?;
    super::print(terminal::render_diff(&report));
    args.json.map_or(Ok(()), |path| report.save(&path))?;
    Ok(report.exit)
}
