//! Where a command's report goes, besides the terminal.

use std::path::PathBuf;

use crate::error::Result;
use crate::output::console;
use crate::report::{Report, github, markdown};

#[derive(clap::Args)]
pub struct Views {
    /// Write the report to FILE as JSON
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Write the report to DIR as JSON, JUnit XML, SARIF, Markdown and HTML
    #[arg(long, value_name = "DIR")]
    pub report: Option<PathBuf>,
}

impl Views {
    /// Returns the exit code.
    pub fn write(&self, report: &Report) -> Result<u8> {
        let saved = self.json.iter().try_for_each(|path| report.save(path));
        let saved = self.report.iter().try_for_each(|folder| report.save_views(folder)).and(saved);
        // A shard's problems are annotated once, when `warpcheck report` merges the shards.
        if console::is_github() && report.shard.is_none() {
            github::annotations(report).iter().for_each(|annotation| console::print_unescaped(annotation));
            github::add_summary(&markdown::render(report));
        }
        saved.map(|()| report.exit)
    }
}
