//! `warpcheck compare`

use std::path::PathBuf;

use crate::error::Result;
use crate::output::console;
use crate::report::overwrite::{self, Format};
use crate::{report, upgrade};

#[derive(clap::Args)]
pub struct Args {
    /// A report from `test --json`, or a folder with one for each node
    old: PathBuf,
    /// Likewise. Nodes are paired by `--label`
    new: PathBuf,
    /// Also exit with 1 for values that have moved within their tolerance, and for changes in what a program prints
    #[arg(long, value_name = "WHAT", value_parser = ["drift"])]
    deny: Option<String>,
    /// Write the changes to FILE as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write the changes to DIR as JSON, Markdown and HTML
    #[arg(long, value_name = "DIR")]
    report: Option<PathBuf>,
    /// Show long diffs of code in full
    #[arg(long, short)]
    verbose: bool,
}

pub fn run(args: Args) -> Result<u8> {
    let json = args.json.as_ref().map(|path| (path, Format::Comparison));
    // The inputs are reports, which are not of the outputs' kind.
    overwrite::check(&overwrite::files(json, args.report.as_ref(), &overwrite::COMPARISON_VIEWS), Vec::new)?;
    let comparison = upgrade::compare(&args.old, &args.new, args.deny.is_some())?;
    super::print(comparison.render(args.verbose));
    args.json.map_or(Ok(()), |path| report::save_json(&comparison, &path))?;
    if console::is_github() {
        report::github::add_summary(&comparison.markdown());
    }
    args.report.map_or(Ok(()), |folder| comparison.save_views(&folder))?;
    Ok(comparison.exit)
}
