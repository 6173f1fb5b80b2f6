//! The cards of a fleet that disagree with the rest.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use warpcheck_diagnostics::words;

use super::compare::{Change, Side, Topic};
use crate::judge::Verdict;
use crate::report::TrialReport;

/// The value that more than half of `values` have.
fn majority<T: Eq + Hash>(values: impl Iterator<Item = T>) -> Option<T> {
    let mut counts = HashMap::<T, usize>::new();
    values.for_each(|value| *counts.entry(value).or_default() += 1);
    let total: usize = counts.values().sum();
    counts.into_iter().find(|&(_, count)| 2 * count > total).map(|(value, _)| value)
}

pub fn outliers(nodes: &BTreeMap<String, Side>) -> Vec<Change> {
    let mut runs: BTreeMap<_, Vec<(String, Option<&str>, &TrialReport)>> = BTreeMap::new();
    for (label, Side { report, .. }) in nodes {
        for trial in &report.trials {
            let place =
                words::joined(Some(label).filter(|label| !label.is_empty()).into_iter().chain(&trial.setup.card));
            let model = trial.gpu.as_deref().or(report.environment.gpu.as_deref());
            runs.entry((&trial.name, &trial.setup.toolkit, trial.setup.load)).or_default().push((place, model, trial));
        }
    }
    let mut changes = Vec::new();
    for runs in runs.values() {
        let (usual_verdict, mut usual_values) =
            (majority(runs.iter().map(|(.., trial)| trial.verdict)), HashMap::new());
        let is_steady = runs.iter().all(|(.., trial)| !trial.is_nondeterministic);
        let digests =
            |trial: &TrialReport| trial.outputs.iter().map(|output| output.digest.clone()).collect::<Vec<_>>();
        for (place, model, trial) in runs {
            // Two models may round differently and both be right.
            let peers = runs.iter().filter(|(_, other, peer)| other == model && peer.verdict == Verdict::Passed);
            let usual_values =
                usual_values.entry(model).or_insert_with(|| majority(peers.map(|(.., peer)| digests(peer))));
            let message = match (usual_verdict, &*usual_values) {
                (Some(usual), _) if usual != trial.verdict => {
                    format!("{} is {}, where most are {usual}", trial.name, trial.verdict)
                }
                (_, Some(usual)) if is_steady && trial.verdict == Verdict::Passed && *usual != digests(trial) => {
                    format!("{} passes, with other values than on most cards of its model", trial.name)
                }
                _ => continue,
            };
            changes.push(Change { topic: Topic::Outlier, subject: place.clone(), message });
        }
    }
    changes.sort_by(|a, b| a.subject.cmp(&b.subject));
    changes
}
