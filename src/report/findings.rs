//! A finding as a compiler would show it.

use annotate_snippets::{AnnotationKind, Element, Level, Origin, Renderer, Snippet};
use warpcheck_diagnostics::{Finding, Location, Note, Severity, words};

/// One line: `error[mismatch]: ...`.
pub fn headline(finding: &Finding) -> String {
    let severity = if finding.severity == Severity::Error { "error" } else { "warning" };
    let place = finding.locations.first().map(|at| format!(" ({}:{})", at.file, at.line)).unwrap_or_default();
    format!("{severity}[{}]: {}{place}", finding.kind, finding.message)
}

/// `others` say the same of other lines.
pub fn render_with_others(finding: &Finding, others: &[&Finding]) -> String {
    let lines = |other: &&Finding| words::joined(other.own_lines().map(|at| format!("{}:{}", at.file, at.line)));
    render(&others.iter().fold(finding.clone(), |finding, other| finding.note(format!("also at {}", lines(other)))))
}

fn render(finding: &Finding) -> String {
    let level = if finding.severity == Severity::Error { Level::ERROR } else { Level::WARNING };
    let times =
        if finding.count > 1 { format!(" {} times", words::grouped(finding.count as usize)) } else { String::new() };
    let mut notes = finding.notes.clone();
    notes.push(format!("seen{times} by {}", words::joined(&finding.witnesses)));
    notes.extend(finding.waived.iter().map(|reason| format!("waived: {reason}")));

    let title = level.primary_title(&finding.message).id(finding.kind.to_string());
    let group = title
        .elements(finding.locations.chunk_by(Location::same_line).map(source_line))
        .elements(notes.iter().map(|note| Level::NOTE.message(note)))
        .elements(finding.help.iter().map(|help| Level::HELP.message(help)));
    Renderer::styled().term_width(200).render(&[group])
}

pub fn render_note(note: &Note) -> String {
    let group = Level::NOTE.primary_title(&note.message).elements(note.location.as_slice().chunks(1).map(source_line));
    Renderer::styled().term_width(200).render(&[group])
}

/// One line, with the label of each location that is on it.
fn source_line(locations: &[Location]) -> Element<'_> {
    let at = &locations[0];
    let Some(text) = &at.text else { return Origin::path(&at.file).line(at.line as usize).into() };
    let start = text.len() - text.trim_start().len();
    let span = start..text.trim_end().len().max(start);
    let annotations = locations.iter().map(|at| {
        if at.context { AnnotationKind::Context } else { AnnotationKind::Primary }
            .span(span.clone())
            .label(at.label.as_deref())
    });
    Snippet::source(text).path(&at.file).line_start(at.line as usize).annotations(annotations).into()
}
