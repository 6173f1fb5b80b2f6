//! What needs attention in a report, line by line, for the views that point into sources.

use indexmap::IndexMap;
use warpcheck_diagnostics::{Location, Severity, words};

use super::Report;
use crate::judge::{JudgedFinding, Verdict};

pub struct Problem<'a> {
    /// A kind of finding, or what else went wrong.
    pub rule: String,
    pub severity: Severity,
    pub message: &'a str,
    pub locations: &'a [Location],
    /// The file that it is about, where it has no line.
    pub file: &'a str,
    pub waiver: Option<&'a str>,
    trials: Vec<String>,
}

impl Problem<'_> {
    pub fn sentence(&self) -> String {
        match &self.trials[..] {
            [] => self.message.to_owned(),
            [only] => format!("{} (in {only})", self.message),
            [first, more @ ..] => {
                format!("{} (in {first} and {})", self.message, words::count(more.len(), "other trial"))
            }
        }
    }
}

/// The report's problems, errors first. A bug that its variant declares is no problem.
pub fn of(report: &Report) -> Vec<Problem<'_>> {
    let error = |rule: &str, message, locations| Problem {
        rule: rule.into(),
        severity: Severity::Error,
        message,
        locations,
        file: "",
        waiver: None,
        trials: Vec::new(),
    };
    let mut all: Vec<_> = report
        .mistakes
        .iter()
        .map(|each| Problem {
            file: &each.location.file,
            ..error("case-mistake", &*each.message, std::slice::from_ref(&each.location))
        })
        .collect();
    for trial in &report.trials {
        let start = all.len();
        let is_problem = |finding: &JudgedFinding| !finding.is_consequence() && !trial.declared.contains(&finding.kind);
        let is_in_a_group = |finding: &JudgedFinding| {
            finding.same_cause_as().and_then(|first| trial.findings.get(first)).is_some_and(is_problem)
        };
        for finding in trial.findings.iter().filter(|finding| is_problem(finding) && !is_in_a_group(finding)) {
            let problem = error(&finding.kind.to_string(), &finding.message, &finding.locations);
            let is_news = trial.declared.is_empty() || trial.verdict == Verdict::Failed;
            all.extend(is_news.then_some(Problem {
                severity: finding.severity(),
                waiver: finding.waived(),
                ..problem
            }));
        }
        let is_explained =
            all[start..].iter().any(|problem| problem.severity == Severity::Error && problem.waiver.is_none());
        if let (Verdict::Failed | Verdict::Error, Some(reason), false) = (trial.verdict, &trial.reason, is_explained) {
            all.push(error(&format!("trial-{}", trial.verdict), reason, &[]));
        }
        for problem in &mut all[start..] {
            problem.file = trial.file.as_deref().unwrap_or(trial.name.split("::").next().unwrap_or_default());
            problem.trials.push(trial.title());
        }
    }
    let mut merged: IndexMap<_, Problem<'_>> = IndexMap::new();
    for problem in all {
        let key = (
            problem.rule.clone(),
            problem.message,
            problem.waiver,
            problem.locations.first().map_or((problem.file, 0), |at| (&at.file, at.line)),
        );
        merged.entry(key).and_modify(|known| known.trials.extend_from_slice(&problem.trials)).or_insert(problem);
    }
    let (errors, warnings): (Vec<_>, _) = merged.into_values().partition(|problem| problem.severity == Severity::Error);
    errors.into_iter().chain(warnings).collect()
}
