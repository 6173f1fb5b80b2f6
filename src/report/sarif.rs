//! The report as SARIF 2.1.0.

use std::collections::BTreeSet;
use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use warpcheck_diagnostics::Location;

use super::problems::{self, Problem};
use super::{Report, coverage};

const IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// In SARIF's messages, brackets make links and braces make placeholders.
fn message(text: &str) -> Value {
    json!({ "text": text.replace('[', "\\[").replace(']', "\\]").replace('{', "{{").replace('}', "}}") })
}

fn location(id: usize, path: &str, at: Option<&Location>) -> Value {
    let (file, line) =
        (json!({ "uri": utf8_percent_encode(path, IN_A_PATH).to_string() }), at.map_or(1, |at| at.line.max(1)));
    let mut location =
        json!({ "id": id, "physicalLocation": { "artifactLocation": file, "region": { "startLine": line } } });
    at.iter().flat_map(|at| &at.label).for_each(|label| location["message"] = message(label));
    location
}

/// GitHub rejects a whole log if one result has no location. So a problem with no line in the repository is put at the
/// top of its trial's file.
fn result(report: &Report, problem: &Problem<'_>) -> Value {
    let mut places: Vec<_> =
        problem.locations.iter().filter_map(|at| Some((report.path_in_repository(&at.file)?, Some(at)))).collect();
    if places.is_empty() {
        let name = Path::new(problem.file).file_name().unwrap_or_default().display().to_string();
        places.push((report.path_in_repository(problem.file).unwrap_or(name), None));
    }
    let locations = || places.iter().enumerate().map(|(id, (path, at))| location(id, path, *at));
    json!({
        "ruleId": problem.rule,
        "level": problem.severity,
        "message": message(&problem.sentence()),
        "locations": locations().take(1).collect::<Value>(),
        "relatedLocations": locations().skip(1).collect::<Value>(),
        "suppressions": problem.waiver.iter().map(|reason| json!({ "kind": "external", "justification": reason })).collect::<Value>(),
    })
}

pub fn render(report: &Report) -> Value {
    let problems = problems::of(report);
    let rules: BTreeSet<_> = problems.iter().map(|problem| &problem.rule).collect();
    let rules: Value = rules.into_iter().map(|rule| json!({ "id": rule })).collect();
    let coverage = json!({ "level": "note", "message": message(&coverage::sentences(report).join(" ")) });
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": { "name": "warpcheck", "version": report.environment.warpcheck, "rules": rules } },
            "invocations": [{ "executionSuccessful": report.exit < 2, "exitCode": report.exit, "toolExecutionNotifications": [coverage] }],
            "results": problems.iter().map(|problem| result(report, problem)).collect::<Value>(),
        }],
    })
}
