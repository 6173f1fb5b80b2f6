//! Where a command's report goes besides the terminal, and how it is judged and shown.

use std::path::PathBuf;

use warpcheck_diagnostics::relative_path;

use crate::error::Result;
use crate::judge::Baseline;
use crate::output::console;
use crate::report::overwrite::{self, Format};
use crate::report::terminal::Detail;
use crate::report::{Report, github, markdown};
use crate::suite::Options;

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
    /// Refuses to replace one of `inputs`, or a file that is no report.
    pub fn check(&self, inputs: impl FnOnce() -> Vec<PathBuf>) -> Result<()> {
        let json = self.json.as_ref().map(|path| (path, Format::Report));
        overwrite::check(&overwrite::files(json, self.report.as_ref(), &overwrite::REPORT_VIEWS), inputs)
    }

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

/// The flags that `test`, `diagnose` and `sanitize` have for their findings.
#[derive(clap::Args)]
pub struct Findings {
    /// Fail only on findings that this JSON report lacks
    #[arg(long, value_name = "REPORT")]
    pub baseline: Option<PathBuf>,
    /// Show every finding, and not only one for each cause; and show the trials that went as expected too
    #[arg(long, short)]
    verbose: bool,
}

impl Findings {
    pub fn detail(&self) -> Detail {
        if self.verbose { Detail::Everything } else { Detail::Problems }
    }

    pub fn load_baseline<'a>(&self, runs: impl IntoIterator<Item = &'a mut Options>) -> Result<()> {
        let Some(path) = &self.baseline else { return Ok(()) };
        let mut baseline = Baseline::default();
        for trial in Report::load(path)?.trials {
            baseline.add(trial.name, trial.setup.to_string(), trial.findings);
        }
        let baseline = std::sync::Arc::new(baseline);
        for options in runs {
            options.baseline = baseline.clone();
            options.flags.extend(["--baseline".into(), relative_path(path)]);
        }
        Ok(())
    }
}
