//! The report as SARIF 2.1.0.

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use warpcheck_diagnostics::Location;

use super::problems::{self, Problem};
use super::{Report, terminal};

const IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// In SARIF's messages, brackets make links and braces make placeholders.
fn message(text: &str) -> Value {
    json!({ "text": text.replace('[', "\\[").replace(']', "\\]").replace('{', "{{").replace('}', "}}") })
}

fn location((id, at): (usize, &Location)) -> Value {
    let file = json!({ "uri": utf8_percent_encode(&at.file, IN_A_PATH).to_string() });
    let mut location = json!({ "id": id, "physicalLocation": { "artifactLocation": file, "region": { "startLine": at.line.max(1) } } });
    at.label.iter().for_each(|label| location["message"] = message(label));
    location
}

fn result(problem: &Problem<'_>) -> Value {
    let locations = || problem.locations.iter().enumerate().map(location);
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
    let coverage = json!({ "level": "note", "message": message(&terminal::coverage(report)) });
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": { "name": "warpcheck", "version": report.environment.warpcheck, "rules": rules } },
            "invocations": [{ "executionSuccessful": report.exit < 2, "exitCode": report.exit, "toolExecutionNotifications": [coverage] }],
            "results": problems.iter().map(result).collect::<Value>(),
        }],
    })
}
