//! Annotations and the job's summary, under GitHub Actions.

use std::io::Write;
use std::{env, fs};

use super::{Report, problems};
use crate::output::console;

fn data(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

pub fn annotations(report: &Report) -> Vec<String> {
    let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
    let annotation = |problem: &problems::Problem<'_>| {
        let place = problem.locations.first().map(|at| {
            format!(
                ",file={},line={}",
                property(&report.path_in_repository(&at.file).unwrap_or(at.file.clone())),
                at.line
            )
        });
        format!(
            "::{} title={}{}::{}",
            problem.severity,
            problem.rule,
            place.unwrap_or_default(),
            data(&problem.sentence())
        )
    };
    problems::of(report).iter().filter(|problem| problem.waiver.is_none()).map(annotation).collect()
}

/// A summary that cannot be written changes no verdict.
pub fn add_summary(markdown: &str) {
    let Some(path) = env::var_os("GITHUB_STEP_SUMMARY") else { return };
    if let Err(cause) =
        fs::File::options().create(true).append(true).open(path).and_then(|mut file| writeln!(file, "{markdown}"))
    {
        console::print_to_stderr(format!("warning: cannot write the job's summary: {cause}"));
    }
}
