//! A comparison as text, Markdown and HTML.

use std::path::Path;

use serde_json::json;
use warpcheck_diagnostics::words::{self, grouped, joined};

use super::compare::{Change, Comparison, Topic};
use crate::error::Result;
use crate::report::{self, html, markdown};

const MOST_DIFF_LINES: usize = 60;

impl Comparison {
    /// `is_whole` shows long diffs to their ends.
    pub fn render(&self, is_whole: bool) -> String {
        let mut lines = Vec::new();
        for group in self.groups() {
            lines.push(format!("{}:", group[0].topic));
            for Change { subject, message, .. } in group {
                let shown: Vec<_> = message.lines().take(if is_whole { usize::MAX } else { MOST_DIFF_LINES }).collect();
                let rest = message.lines().count() - shown.len();
                lines.push(format!(
                    "  {subject}:{}{}",
                    if shown.len() > 1 { "\n    " } else { " " },
                    shown.join("\n    ")
                ));
                lines
                    .extend((rest > 0).then(|| format!("    ... --verbose shows {} more", words::count(rest, "line"))));
            }
            lines.push(String::new());
        }
        lines.push(self.summary());
        lines.join("\n")
    }

    fn groups(&self) -> impl Iterator<Item = &[Change]> {
        self.changes.chunk_by(|a, b| a.topic == b.topic)
    }

    fn summary(&self) -> String {
        let counts = self.groups().filter(|group| {
            matches!(group[0].topic, Topic::ChangedCase) || (Topic::NewFailure..=Topic::Drift).contains(&group[0].topic)
        });
        let counts = joined(counts.map(|group| format!("{}: {}", group[0].topic, grouped(group.len()))));
        let verdict = match self.exit {
            3 => "no trial ran on both sides, so nothing was checked".into(),
            _ if counts.is_empty() => "no result has changed".into(),
            _ => counts,
        };
        format!("{} compared; {verdict}", words::count(self.compared, "trial"))
    }

    pub fn markdown(&self) -> String {
        let row = |change: &Change| [change.topic.to_string(), change.subject.clone(), change.message.clone()];
        let rows = self.changes.iter().filter(|change| change.topic != Topic::Code).map(row).collect();
        format!(
            "## warpcheck compare\n\n{}\n{}",
            markdown::text(&self.summary()),
            markdown::table(["Change", "Of", "What"], rows)
        )
    }

    pub fn save_views(&self, folder: &Path) -> Result<()> {
        let mut data = json!(self);
        data["summary"] = self.summary().into();
        for (side, verdicts) in ["old", "new"].into_iter().zip(&self.verdicts) {
            data[side] =
                verdicts.iter().map(|(title, verdict)| json!({ "title": title, "verdict": verdict })).collect();
        }
        let page = html::page(&json!({ "report": null, "comparison": data }));
        report::save_all(folder, &report::overwrite::COMPARISON_VIEWS, [report::json(self)?, self.markdown(), page])
    }
}
