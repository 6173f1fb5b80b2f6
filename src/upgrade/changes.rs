//! The changes between one node's two reports, trial by trial.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use warpcheck_diagnostics::words::{self, grouped, joined};

use super::code;
use super::compare::{Change, Side, Topic};
use crate::array::npy;
use crate::judge::Verdict;
use crate::report::{self, BuildReport, MistakeReport, TrialReport};
use crate::values::{self, AppliedTolerance, Diff};

#[derive(Default)]
pub struct Comparer {
    pub node: String,
    pub changes: Vec<Change>,
    pub compared: usize,
    /// How many of the compared trials really ran on both sides.
    pub checked: usize,
    /// The changes reported so far that several trials may share, such as a new driver.
    reported: HashSet<Change>,
    listings: HashMap<PathBuf, std::result::Result<String, String>>,
}

fn has_run(trial: &TrialReport) -> bool {
    !matches!(trial.verdict, Verdict::Skipped | Verdict::Error)
}

fn why(trial: &TrialReport) -> String {
    let finding =
        trial.findings.iter().find(|finding| finding.counts_for_verdict()).filter(|_| trial.declared.is_empty());
    finding.map(|finding| finding.message.clone()).or(trial.reason.clone()).unwrap_or_default()
}

impl Comparer {
    pub fn note(&mut self, topic: Topic, subject: &str, message: String) {
        let change = Change { topic, subject: format!("{}{subject}", self.node), message };
        if !matches!(topic, Topic::Environment | Topic::Resources | Topic::Code) || self.reported.insert(change.clone())
        {
            self.changes.push(change);
        }
    }

    fn differ(&mut self, topic: Topic, subject: &str, [old, new]: [Option<&str>; 2]) {
        if old != new {
            self.note(topic, subject, format!("{} -> {}", old.unwrap_or("none"), new.unwrap_or("none")));
        }
    }

    pub fn new_trial(&mut self, trial: &TrialReport) {
        match trial.verdict {
            Verdict::Failed => self.note(Topic::NewFailure, &trial.title(), format!("a new trial: {}", why(trial))),
            Verdict::Error => {
                self.note(Topic::LostCoverage, &trial.title(), format!("a new trial, in error: {}", why(trial)))
            }
            verdict => self.note(Topic::NewTrial, &trial.title(), verdict.to_string()),
        }
    }

    pub fn reports(&mut self, sides: [&Side; 2]) {
        let [old, new] = sides.map(|side| &side.report.environment);
        for (name, values) in [
            ("GPU", [&old.gpu, &new.gpu]),
            ("driver", [&old.driver, &new.driver]),
            ("toolkit", [&old.toolkit, &new.toolkit]),
            ("sanitizer", [&old.sanitizer, &new.sanitizer]),
        ] {
            self.differ(Topic::Environment, name, values.map(Option::as_deref));
        }
        self.differ(Topic::Environment, "warpcheck", [Some(&old.warpcheck), Some(&new.warpcheck)]);
        let is_known = |mistake: &MistakeReport| {
            sides[0]
                .report
                .mistakes
                .iter()
                .any(|known| (&known.message, &known.location.file) == (&mistake.message, &mistake.location.file))
        };
        for mistake in sides[1].report.mistakes.iter().filter(|mistake| !is_known(mistake)) {
            self.note(Topic::LostCoverage, &mistake.location.file, mistake.message.clone());
        }
        // If each side loads its code only one way, the loads may differ, as two toolkits may, and the trials still
        // pair up.
        let loads = sides.map(|side| side.report.trials.iter().map(|trial| trial.setup.load).collect::<BTreeSet<_>>());
        let keeps_loads = loads.iter().any(|loads| loads.len() > 1);
        let [old, mut new] = sides.map(|side| {
            let key = |trial: &TrialReport| {
                (
                    trial.name.clone(),
                    report::Setup { load: trial.setup.load.filter(|_| keeps_loads), ..trial.setup.clone() },
                )
            };
            side.report.trials.iter().map(|trial| (key(trial), trial)).collect::<IndexMap<_, _>>()
        });
        for (key, old) in old {
            match new.swap_remove(&key) {
                Some(new) => self.trials(sides, [old, new]),
                None if has_run(old) => self.note(Topic::LostCoverage, &old.title(), "it has vanished".into()),
                None => {}
            }
        }
        new.sorted_by(|a, _, b, _| a.0.cmp(&b.0)).for_each(|(_, trial)| self.new_trial(trial));
    }

    fn trials(&mut self, sides: [&Side; 2], pair @ [old, new]: [&TrialReport; 2]) {
        let (title, before) = (new.title(), self.changes.len());
        self.compared += 1;
        self.checked += usize::from(has_run(old) && has_run(new));
        match (old.verdict, new.verdict) {
            (Verdict::Failed, Verdict::Failed) => self.note(Topic::StillFailing, &title, why(new)),
            (_, Verdict::Failed) => self.note(Topic::NewFailure, &title, why(new)),
            _ if has_run(old) && !has_run(new) => {
                self.note(Topic::LostCoverage, &title, format!("{}: {}", new.verdict, why(new)))
            }
            (Verdict::Failed, _) => self.note(Topic::Fix, &title, format!("it was: {}", why(old))),
            (Verdict::Passed, Verdict::Passed) => self.values(sides, pair),
            (was, is) if was != is => self.note(Topic::Verdict, &title, format!("{was} -> {is}")),
            _ => {}
        }
        if old.verdict == Verdict::Passed && new.verdict == Verdict::Passed
            || new.verdict == Verdict::Reproduced && has_run(old)
        {
            self.coverage(pair);
        }
        if new.verdict == Verdict::Passed && has_run(old) {
            self.loosened_checks(pair);
        }
        let is_affected = self.changes[before..]
            .iter()
            .any(|change| matches!(change.topic, Topic::NewFailure | Topic::Fix | Topic::Drift));
        let (Some(old_build), Some(new_build)) = (old.builds.first(), new.builds.first()) else { return };
        let [old_flags, new_flags] =
            [old_build, new_build].map(|build| Some(build.flags.join(" ")).filter(|flags| !flags.is_empty()));
        self.differ(
            Topic::Environment,
            &format!("flags of {}", new.name.split("::").next().unwrap_or_default()),
            [old_flags.as_deref(), new_flags.as_deref()],
        );
        for (was, kernel) in new
            .kernels
            .iter()
            .filter_map(|kernel| Some((old.kernels.iter().find(|was| was.name == kernel.name)?, kernel)))
        {
            let uses = [was, kernel].map(|each| {
                each.resources
                    .map(|uses| format!("{} registers, {} bytes of spills and stack", uses.registers, uses.local_bytes))
            });
            if uses.iter().all(Option::is_some) {
                self.differ(Topic::Resources, &kernel.name, uses.each_ref().map(Option::as_deref));
            }
            if is_affected {
                self.code(sides, [old_build, new_build], &kernel.name, [&was.entry, &kernel.entry]);
            }
        }
    }

    fn coverage(&mut self, [old, new]: [&TrialReport; 2]) {
        let gone = old
            .witnesses
            .iter()
            .filter(|witness| !new.witnesses.contains(witness) && new.verdict == Verdict::Passed)
            .map(ToString::to_string);
        let engines = old.engines.iter().filter(|engine| !new.engines.contains(engine)).map(ToString::to_string);
        let lost: BTreeSet<_> = gone.chain(engines).collect();
        if !lost.is_empty() {
            self.note(Topic::LostCoverage, &new.title(), format!("no longer checked by {}", joined(lost)));
        }
        for was in old.outputs.iter().filter(|_| new.verdict == Verdict::Passed) {
            let checked = new.outputs.iter().find(|output| output.name == was.name).map_or(0, |output| output.checked);
            if checked < was.checked {
                let message = format!(
                    "{} of `{}` are checked, where {} were",
                    words::count(checked, "element"),
                    was.name,
                    grouped(was.checked)
                );
                self.note(Topic::LostCoverage, &new.title(), message);
            }
        }
    }

    /// A trial that passes under a wider tolerance or a new waiver has not shown that its results are as good.
    fn loosened_checks(&mut self, [old, new]: [&TrialReport; 2]) {
        let printed = [old, new]
            .map(|trial| trial.stdout_tolerance.map(|limits| AppliedTolerance { limits, ..Default::default() }));
        let arrays = new.outputs.iter().filter_map(|output| {
            Some((&*output.name, old.outputs.iter().find(|was| was.name == output.name)?.tolerance, output.tolerance))
        });
        for (name, was, is) in arrays.chain(printed[0].zip(printed[1]).map(|(was, is)| ("stdout", was, is))) {
            if is.is_looser_than(&was) {
                self.note(
                    Topic::LostCoverage,
                    &new.title(),
                    format!("the tolerance of `{name}` was {was}, and is now {is}"),
                );
            }
        }
        let was_unwaived =
            |kind| old.findings.iter().any(|was| was.kind == kind && was.counts_for_verdict() && was.is_error());
        let waived = new.findings.iter().filter(|each| each.waived().is_some() && was_unwaived(each.kind));
        let kinds: BTreeSet<_> = waived.map(|each| each.kind).collect();
        if !kinds.is_empty() {
            self.note(
                Topic::StillFailing,
                &new.title(),
                format!("it passes only because {} is now waived", joined(kinds)),
            );
        }
    }

    fn values(&mut self, sides: [&Side; 2], pair @ [old, new]: [&TrialReport; 2]) {
        if (&old.case_digest, old.seed) != (&new.case_digest, new.seed) && old.case_digest.is_some() {
            return self.note(Topic::ChangedCase, &new.title(), "its case file or its seed has changed".into());
        }
        let twin = |output: &Diff| old.outputs.iter().find(|was| was.name == output.name && was.ty == output.ty);
        let has_drifted = |(was, output): &(&Diff, &Diff)| {
            was.digest.is_some() && output.digest.is_some() && was.digest != output.digest
        };
        let may_drift = !(old.is_nondeterministic || new.is_nondeterministic);
        if let Some(change) = values::first_change(&old.stdout, &new.stdout).filter(|_| may_drift) {
            self.note(Topic::Drift, &new.title(), change);
        }
        for (was, output) in new
            .outputs
            .iter()
            .filter(|_| may_drift)
            .filter_map(|output| Some((twin(output)?, output)))
            .filter(has_drifted)
        {
            let array = |side: usize| {
                npy::read(&sides[side].file(pair[side].arrays.as_ref())?.join(format!("{}.actual.npy", output.name)))
                    .ok()?
                    .converted(output.ty.element)
                    .ok()
            };
            let message = match array(0).zip(array(1)).filter(|(old, new)| old.ty == new.ty) {
                Some((old, new)) => {
                    let (diff, _) = values::compare_arrays(&output.name, &new, &old, Some(Default::default()));
                    let (moved, most) =
                        (words::count(diff.mismatches, "element"), grouped(diff.largest.max_ulp_error as usize));
                    format!("{moved} of `{}` moved, by at most {most} ULP", output.name)
                }
                None => {
                    let [from, to] = [was, output].map(|each| grouped(each.largest.max_ulp_error as usize));
                    format!("`{}` has changed; its largest error was {from} ULP, and is {to}", output.name)
                }
            };
            self.note(Topic::Drift, &new.title(), message);
        }
    }

    fn code(&mut self, sides: [&Side; 2], builds: [&BuildReport; 2], name: &str, entries: [&String; 2]) {
        let both = |file: fn(&BuildReport) -> Option<&String>| {
            sides[0].file(file(builds[0])).zip(sides[1].file(file(builds[1])))
        };
        let Some((old, new)) = both(|build| build.ptx.as_ref()) else {
            return self.note(
                Topic::Code,
                "not kept",
                "the PTX and SASS diffs need the folders that `test --keep` puts beside the reports".into(),
            );
        };
        let ptx = |file: &Path, entry| code::ptx_of(&fs::read_to_string(file).unwrap_or_default(), entry);
        let same = || "the same, but for its numbering".to_owned();
        self.note(
            Topic::Code,
            &format!("PTX of {name}"),
            code::diff(&ptx(&old, entries[0]), &ptx(&new, entries[1])).unwrap_or_else(same),
        );
        let Some((old, new)) = both(|build| build.cubin.as_ref()) else { return };
        let mut sass = |file, entry| {
            self.listings
                .entry(file)
                .or_insert_with_key(|file| code::disassemble(file))
                .as_ref()
                .map(|text| code::sass_of(text, entry))
                .map_err(String::clone)
        };
        let diff =
            sass(old, entries[0]).and_then(|old| Ok(code::diff(&old, &sass(new, entries[1])?).unwrap_or_else(same)));
        self.note(Topic::Code, &format!("SASS of {name}"), diff.unwrap_or_else(|reason| reason));
    }
}
