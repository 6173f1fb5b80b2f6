//! What has changed between two reports, or between two folders of them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::changes::Comparer;
use super::fleet;
use crate::error::{Error, Exit, Result};
use crate::judge::Verdict;
use crate::output::paths;
use crate::report::{self, Report};

/// The kinds of change, in the order of the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "lowercase")]
pub enum Topic {
    Environment,
    #[strum(to_string = "new failures")]
    NewFailure,
    #[strum(to_string = "lost coverage")]
    LostCoverage,
    #[strum(to_string = "unlike the rest of the fleet")]
    Outlier,
    #[strum(to_string = "fixes")]
    Fix,
    #[strum(to_string = "still failing")]
    StillFailing,
    #[strum(to_string = "other verdicts that changed")]
    Verdict,
    #[strum(to_string = "drift within tolerance")]
    Drift,
    #[strum(to_string = "registers and spills")]
    Resources,
    #[strum(to_string = "new trials")]
    NewTrial,
    #[strum(to_string = "changed cases (values not compared)")]
    ChangedCase,
    Code,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Change {
    pub topic: Topic,
    /// A trial, a kernel or a part of the environment, after its node if there are several.
    pub subject: String,
    pub message: String,
}

#[derive(Serialize)]
pub struct Comparison {
    schema: u32,
    pub exit: u8,
    /// How many trials both sides have.
    pub(super) compared: usize,
    pub(super) changes: Vec<Change>,
    /// The title and the verdict of each trial, on the old side and on the new.
    #[serde(skip)]
    pub(super) verdicts: [Vec<(String, Verdict)>; 2],
}

pub struct Side {
    pub report: Report,
    /// The folder of the report's arrays and code, if they were kept.
    files: Option<PathBuf>,
}

impl Side {
    fn open(path: &Path) -> Result<Side> {
        let report = Report::load(path)?;
        Ok(Side { files: report.files.as_ref().map(|folder| path.with_file_name(folder)), report })
    }

    pub fn file(&self, name: Option<&String>) -> Option<PathBuf> {
        Some(self.files.as_ref()?.join(name?)).filter(|file| file.exists())
    }
}

/// The reports in a folder, by label. A report with no label goes by its file's name.
fn nodes(folder: &Path) -> Result<BTreeMap<String, Side>> {
    let entries =
        fs::read_dir(folder).map_err(|cause| Error::bad_input(format!("cannot open {}: {cause}", folder.display())))?;
    let mut nodes = BTreeMap::new();
    for path in entries.flatten().map(|entry| entry.path()).filter(|path| paths::has_ending(path, &["json"])) {
        let side = Side::open(&path)?;
        let label =
            side.report.environment.label.clone().unwrap_or(path.file_stem().unwrap_or_default().display().to_string());
        if nodes.insert(label.clone(), side).is_some() {
            return Err(Error::bad_input(format!("two reports in {} have the label `{label}`", folder.display())));
        }
    }
    if nodes.is_empty() {
        Err(Error::bad_input(format!("{} holds no .json report", folder.display())))
    } else {
        Ok(nodes)
    }
}

pub fn compare(old: &Path, new: &Path, denies_drift: bool) -> Result<Comparison> {
    let (before, after) = match (old.is_dir(), new.is_dir()) {
        (true, true) => (nodes(old)?, nodes(new)?),
        (false, false) => ([(String::new(), Side::open(old)?)].into(), [(String::new(), Side::open(new)?)].into()),
        _ => return Err(Error::bad_input("compare two reports, or two folders of them")),
    };
    let names = |nodes: &BTreeMap<String, Side>| {
        nodes.values().flat_map(|side| &side.report.trials).map(|trial| trial.name.clone()).collect()
    };
    let (old_names, new_names): (BTreeSet<_>, BTreeSet<_>) = (names(&before), names(&after));
    if let (Some(one), Some(other), true) = (old_names.first(), new_names.first(), old_names.is_disjoint(&new_names)) {
        return Err(Error::bad_input(format!(
            "the reports are of different cases, and share no trial: {} has `{one}`, and {} has `{other}`",
            old.display(),
            new.display()
        )));
    }
    let mut comparer = Comparer::default();
    for label in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        comparer.node = if label.is_empty() { String::new() } else { format!("{label}: ") };
        match (before.get(label), after.get(label)) {
            (Some(old), Some(new)) => comparer.reports([old, new]),
            (_, None) => comparer.note(Topic::LostCoverage, "the node", "it has no new report".into()),
            (None, Some(new)) => new.report.trials.iter().for_each(|trial| comparer.new_trial(trial)),
        }
    }
    let Comparer { mut changes, compared, checked, .. } = comparer;
    changes.extend(fleet::outliers(&after));
    changes.sort_by_key(|change| change.topic);
    let is_regression = |change: &Change| match change.topic {
        Topic::NewFailure | Topic::LostCoverage => true,
        Topic::Drift | Topic::Outlier => denies_drift,
        _ => false,
    };
    let exit = match checked {
        _ if changes.iter().any(is_regression) => Exit::Failed,
        0 => Exit::CouldNotCheck,
        _ => Exit::AsExpected,
    };
    let verdicts = [&before, &after].map(|nodes| {
        let trials = nodes.iter().flat_map(|(label, side)| side.report.trials.iter().map(move |trial| (label, trial)));
        trials
            .map(|(label, trial)| {
                (if label.is_empty() { trial.title() } else { format!("{label}: {}", trial.title()) }, trial.verdict)
            })
            .collect()
    });
    Ok(Comparison { verdicts, schema: report::SCHEMA, exit: exit.code(), compared, changes })
}
