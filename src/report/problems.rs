//! What needs attention in a report, line by line, for the views that point into sources.

use indexmap::IndexMap;
use warpcheck_diagnostics::{Location, Severity, words};

use super::Report;
use crate::judge::Verdict;

pub struct Problem<'a> {
    /// A kind of finding, or what else went wrong.
    pub rule: String,
    pub severity: Severity,
    pub message: &'a str,
    pub locations: &'a [Location],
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
        waiver: None,
        trials: Vec::new(),
    };
    let mut all: Vec<_> = report
        .mistakes
        .iter()
        .map(|each| error("case-mistake", &*each.message, std::slice::from_ref(&each.location)))
        .collect();
    for trial in &report.trials {
        let start = all.len();
        for finding in
            trial.findings.iter().filter(|finding| !finding.is_consequence() && !trial.declared.contains(&finding.kind))
        {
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
        all[start..].iter_mut().for_each(|problem| problem.trials.push(trial.title()));
    }
    let mut merged: IndexMap<_, Problem<'_>> = IndexMap::new();
    for problem in all {
        let key = (
            problem.rule.clone(),
            problem.message,
            problem.waiver,
            problem.locations.first().map(|at| (&at.file, at.line)),
        );
        merged.entry(key).and_modify(|known| known.trials.extend_from_slice(&problem.trials)).or_insert(problem);
    }
    let (errors, warnings): (Vec<_>, _) = merged.into_values().partition(|problem| problem.severity == Severity::Error);
    errors.into_iter().chain(warnings).collect()
}
