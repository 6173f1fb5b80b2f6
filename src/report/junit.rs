//! The report as JUnit XML: a suite for each case.

use indexmap::IndexMap;
use quick_xml::escape::escape;

use super::terminal::{self, Detail};
use super::{Report, TrialReport};
use crate::judge::Verdict;
use crate::output::console;

/// XML has no way to write most control characters.
fn text(words: &str) -> String {
    let is_illegal =
        |each: char| (each.is_control() && !"\n\t".contains(each)) || matches!(each, '\u{fffe}' | '\u{ffff}');
    escape(console::plain(words).replace(is_illegal, "\u{fffd}")).into_owned()
}

fn test_case(case: &str, trial: &TrialReport) -> String {
    let (reason, details) =
        (text(trial.reason.as_deref().unwrap_or_default()), || text(&terminal::detail(trial, Detail::Problems)));
    let outcome = match trial.verdict {
        Verdict::Failed => format!("<failure type=\"failed\" message=\"{reason}\">{}</failure>", details()),
        Verdict::Error => format!("<error type=\"error\" message=\"{reason}\">{}</error>", details()),
        Verdict::Skipped => format!("<skipped message=\"{reason}\"/>"),
        Verdict::Passed | Verdict::Reproduced if trial.findings.is_empty() => String::new(),
        Verdict::Passed | Verdict::Reproduced => format!("<system-out>{}</system-out>", details()),
    };
    format!("    <testcase classname=\"{}\" name=\"{}\">{outcome}</testcase>\n", text(case), text(&trial.title()))
}

pub fn render(report: &Report) -> String {
    // A CI that reads only this file must not see green where the run was not.
    let as_error = |name: String, reason: String| TrialReport { name, reason: Some(reason), ..TrialReport::default() };
    let mistake = |each: &super::MistakeReport| {
        as_error(format!("case files::{}:{}", each.location.file, each.location.line), each.message.clone())
    };
    let mut extra: Vec<_> = report.mistakes.iter().map(mistake).collect();
    if report.exit != 0 && extra.is_empty() && report.count(Verdict::Failed) + report.count(Verdict::Error) == 0 {
        extra.push(as_error(
            "warpcheck".into(),
            format!("{}: {}", report.outcome(), [vec![terminal::summary(report)], report.gaps()].concat().join("; ")),
        ));
    }
    let mut cases: IndexMap<_, Vec<_>> = IndexMap::new();
    for trial in report.trials.iter().chain(&extra) {
        cases.entry(trial.name.split("::").next().unwrap_or_default()).or_default().push(trial);
    }
    let suite = |(case, trials): (&&str, &Vec<&TrialReport>)| {
        let [failures, errors, skipped] = [Verdict::Failed, Verdict::Error, Verdict::Skipped]
            .map(|verdict| trials.iter().filter(|trial| trial.verdict == verdict).count());
        let counts =
            format!("tests=\"{}\" failures=\"{failures}\" errors=\"{errors}\" skipped=\"{skipped}\"", trials.len());
        let tests: String = trials.iter().map(|trial| test_case(case, trial)).collect();
        format!("  <testsuite name=\"{}\" {counts}>\n{tests}  </testsuite>\n", text(case))
    };
    let suites: String = cases.iter().map(suite).collect();
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"warpcheck\">\n{suites}</testsuites>\n")
}
