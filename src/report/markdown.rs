//! The report as a short summary in Markdown.

use warpcheck_diagnostics::words;

use super::{Report, coverage, problems, terminal};
use crate::output::console;

/// GitHub takes 1 MiB of summary.
const MOST_ROWS: usize = 50;

/// Escapes text so that it stays on one line, and none of it is taken for Markdown.
pub fn text(words: &str) -> String {
    let escaped = |each: char| match each {
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '~' | '$' | '#' | '!' | '@' | ':' | '.' => {
            format!("\\{each}")
        }
        _ if each.is_control() => " ".into(),
        _ => each.into(),
    };
    words::clipped(&console::plain(words), 1000).chars().map(escaped).collect()
}

pub fn table<const N: usize>(heading: [&str; N], rows: Vec<[String; N]>) -> String {
    let line =
        |cells: &[String]| format!("| {} |\n", cells.iter().map(|cell| text(cell)).collect::<Vec<_>>().join(" | "));
    let body: String = rows.iter().take(MOST_ROWS).map(|row| line(row)).collect();
    match rows.len() {
        0 => String::new(),
        count => {
            let rest = if count > MOST_ROWS {
                format!("\nAnd {} more.\n", words::grouped(count - MOST_ROWS))
            } else {
                String::new()
            };
            format!("\n{}|{}\n{body}{rest}", line(&heading.map(String::from)), "---|".repeat(N))
        }
    }
}

pub fn render(report: &Report) -> String {
    let lines = [terminal::summary(report), terminal::witnesses(report)].into_iter().chain(coverage::sentences(report));
    let lines = lines
        .chain(terminal::baseline(report).into_iter().take(MOST_ROWS))
        .chain(terminal::shortfalls(report).into_iter().take(MOST_ROWS));
    let row = |problem: &problems::Problem<'_>| {
        let place = problem.locations.first().map(|at| format!("{}:{}", at.file, at.line));
        [format!("{} {}", problem.severity, problem.rule), place.unwrap_or_default(), problem.sentence()]
    };
    let problems = problems::of(report).iter().filter(|problem| problem.waiver.is_none()).map(row).collect();
    let replays = report.trials.iter().filter_map(|trial| Some([trial.title(), trial.replay.clone()?])).collect();
    format!(
        "## warpcheck: {}\n\n{}{}{}",
        report.outcome(),
        lines.map(|line| format!("- {}\n", text(&line))).collect::<String>(),
        table(["Kind", "Where", "What"], problems),
        table(["Trial", "To run it alone"], replays)
    )
}
