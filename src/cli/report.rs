//! `warpcheck report`

use std::path::PathBuf;

use super::views::Views;
use crate::error::Result;
use crate::report::shards;
use crate::report::terminal::{self, Detail};

#[derive(clap::Args)]
pub struct Args {
    /// JSON reports. Of shards, every one must be there
    #[arg(value_name = "RUN.json", required = true)]
    reports: Vec<PathBuf>,
    /// Write the whole to DIR as JSON, JUnit XML, SARIF, Markdown and HTML
    #[arg(long, value_name = "DIR", alias = "report")]
    out: Option<PathBuf>,
    /// Write the whole to FILE as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Show every finding, and not only one for each cause; and show the trials that went as expected too
    #[arg(long, short)]
    verbose: bool,
}

pub fn run(args: Args) -> Result<u8> {
    let views = Views { json: args.json, report: args.out };
    views.check(|| args.reports.clone())?;
    let report = shards::merge(&args.reports)?;
    super::print(terminal::render(&report, if args.verbose { Detail::Everything } else { Detail::Problems }));
    views.write(&report)
}
