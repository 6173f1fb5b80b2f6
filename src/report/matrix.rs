//! The verdicts of a run over several toolkits, loads or cards, as one table.

use indexmap::{IndexMap, IndexSet};

use super::{Report, TrialReport, outputs};
use crate::judge::Verdict;

/// Returns `None` for a run with only one setup.
pub fn render(report: &Report) -> Option<String> {
    let columns: IndexSet<_> = report.trials.iter().map(|trial| &trial.setup).collect();
    let mut rows: IndexMap<&str, Vec<Option<&TrialReport>>> = IndexMap::new();
    for trial in &report.trials {
        rows.entry(&trial.name).or_insert_with(|| vec![None; columns.len()])[columns.get_index_of(&trial.setup)?] =
            Some(trial);
    }
    let headings = columns.iter().map(|setup| setup.to_string().replace(", ", "\n"));
    let mut table = outputs::table(["trial".to_owned()].into_iter().chain(headings));
    let cell = |trial: &Option<&TrialReport>| match trial.map(|trial| trial.verdict) {
        Some(verdict @ (Verdict::Failed | Verdict::Error)) => verdict.to_string().to_uppercase(),
        other => other.map_or("-".into(), |verdict| verdict.to_string()),
    };
    table.add_rows(rows.iter().map(|(name, cells)| [name.to_string()].into_iter().chain(cells.iter().map(cell))));
    (columns.len() > 1).then(|| table.to_string())
}
