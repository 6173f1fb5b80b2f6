//! Collects all that is learnt about one trial, and turns it into the trial's report.

use std::collections::HashSet;
use std::sync::Arc;

use strum::VariantArray;
use warpcheck_diagnostics::{Confidence, Finding, Kind, Note, Severity, Sight, Witness, relative_path, words};

use crate::case::{Requirement, Trial};
use crate::engine::Engine;
use crate::error::{Mistakes, Refusal};
use crate::judge::{Evidence, Verdict};
use crate::output::paths;
use crate::output::words::flag_words;
use crate::report::{Absence, BuildReport, KernelReport, Setup, TrialReport};
use crate::suite::Options;
use crate::values::{Diff, Strength};
use crate::{judge, sanitizer};

/// A report keeps this much of each output stream.
pub const KEPT_CHARACTERS: usize = 64 << 10;

fn replay(trial: &Trial, options: &Options) -> Option<String> {
    let (mut words, Setup { toolkit, load, .. }) = (vec!["warpcheck".to_owned(), "test".into()], &options.setup);
    let names_its_file = !options.is_builtin && options.archive.as_ref().is_none_or(|archive| archive.may_be_stale);
    words.extend(names_its_file.then(|| relative_path(&trial.file)));
    // A case outside the project is named from the folder that was given.
    let is_named_alike = !names_its_file || !relative_path(&trial.file).starts_with("..");
    let name = if is_named_alike { Some(trial.name.clone()) } else { trial.tail().map(str::to_owned) };
    let toolkit = options.toolkits.first().map(ToString::to_string).or(toolkit.clone());
    let flags = [("--trial", name), ("--toolkit", toolkit), ("--load", load.map(|load| load.to_string()))];
    words.extend(flag_words(flags));
    words.extend(options.setup.card.as_ref().map(|_| "--each-gpu".into()));
    shlex::try_join(words.iter().chain(&options.flags).map(String::as_str)).ok()
}

pub fn kept(output: &str) -> String {
    words::clipped(output, KEPT_CHARACTERS)
}

/// A trivial answer is no weakness where another trial of the variant checks that buffer well.
pub fn raise_weak_checks(trials: &[Trial], observations: &mut [Observation]) {
    let mut strong = HashSet::new();
    for (trial, observation) in trials.iter().zip(&*observations) {
        let checks = observation.strengths.iter().filter(|(_, strength)| matches!(strength, Strength::Strong));
        strong.extend(checks.map(|(name, _)| (Arc::as_ptr(&trial.variant), name.clone())));
    }
    for (trial, observation) in trials.iter().zip(observations) {
        for (name, strength) in observation.strengths.drain(..) {
            observation.evidence.findings.extend(match strength {
                Strength::Trivial(_) if strong.contains(&(Arc::as_ptr(&trial.variant), name)) => None,
                Strength::Trivial(finding) | Strength::Loose(finding) => Some(*finding),
                Strength::Strong => None,
            });
        }
    }
}

#[derive(Default)]
pub struct Observation {
    pub evidence: Evidence,
    /// Findings that count only if they could explain wrong values.
    suspicions: Vec<Finding>,
    pub engines: Vec<Engine>,
    pub builds: Vec<BuildReport>,
    pub outputs: Vec<Diff>,
    pub card_number: Option<usize>,
    pub kernels: Vec<KernelReport>,
    /// The folder of its arrays, among the kept files.
    pub arrays: Option<String>,
    /// Two runs differed in some bit.
    pub is_nondeterministic: bool,
    /// Of each checked buffer, by its name.
    pub strengths: Vec<(String, Strength)>,
    pub absent: Vec<Absence>,
    pub notes: Vec<Note>,
    pub stdout: String,
    pub stderr: String,
    pub skipped: Option<String>,
    pub mistakes: Mistakes,
    /// The plain run on the GPU ended before its last statement.
    pub was_cut_short: bool,
    /// Host code never launched a kernel with success.
    pub ran_no_kernel: bool,
}

impl Observation {
    pub fn record_error(&mut self, reason: impl Into<String>) {
        self.evidence.harness_errors.push(paths::relative_in(&reason.into()));
    }

    pub fn record_absence(&mut self, witness: Witness, reason: &str) {
        self.absent.push(Absence { witness, reason: paths::relative_in(reason) });
    }

    pub fn note(&mut self, finding: Finding) {
        if finding.confidence == Confidence::Suspected { &mut self.suspicions } else { &mut self.evidence.findings }
            .push(finding);
    }

    pub fn refuse(&mut self, refusal: &Refusal) {
        match refusal {
            Refusal::Skip(reason) => self.skipped = Some(reason.clone()),
            Refusal::Error(reason) => self.record_error(reason),
        }
    }

    pub fn note_mistakes(&mut self, mistakes: &Mistakes) {
        self.record_error("its case file has a mistake");
        self.mistakes.extend(mistakes);
    }

    pub fn keep_output(&mut self, stdout: &str, stderr: &str) {
        self.stdout = kept(stdout);
        self.stderr = kept(&paths::relative_in(stderr));
    }

    pub fn has_found(&self, kind: Kind) -> bool {
        self.evidence.findings.iter().any(|finding| finding.kind == kind)
    }

    fn hold_to_requirements(&mut self, options: &Options) {
        let ran = |engine| self.engines.contains(&engine);
        let tools =
            self.absent.iter().map(|absence| absence.witness).filter(|witness| sanitizer::TOOLS.contains(witness));
        let shortfall = |requirement| match requirement {
            Requirement::Gpu | Requirement::Sanitizer if !ran(Engine::Gpu) => Some("did not run on the GPU".into()),
            Requirement::Cpu if !ran(Engine::Cpu) => Some("did not run on the CPU engine".into()),
            Requirement::Sanitizer if options.tools.is_empty() => Some("ran with `--sanitize none`".into()),
            Requirement::Sanitizer if tools.clone().count() > 0 => {
                Some(format!("was not checked by {}", words::joined(tools.clone())))
            }
            _ => None,
        };
        let unmet = options.require.iter().filter(|_| !self.engines.is_empty());
        let unmet: Vec<_> = unmet
            .filter_map(|&required| Some(format!("`{required}` is required, and the trial {}", shortfall(required)?)))
            .collect();
        self.evidence.harness_errors.extend(unmet);
    }

    /// Three of the tools flag correct idioms. A case can waive those, and a pasted program cannot.
    fn doubt_lone_tools(&mut self) {
        let Evidence { findings, coverage, .. } = &mut self.evidence;
        let is_lone = |finding: &Finding| {
            matches!(finding.witnesses[..], [Witness::Racecheck | Witness::Synccheck | Witness::Initcheck])
        };
        let confirmed: Vec<_> =
            findings.iter().filter(|finding| !is_lone(finding)).map(|finding| finding.kind).collect();
        if coverage.is_sure_to_see(Kind::GlobalRace) {
            for finding in findings.iter_mut().filter(|finding| !confirmed.contains(&finding.kind)) {
                finding.severity = Severity::Warning;
                finding
                    .notes
                    .push("the CPU engine ran the whole program and saw no such fault, so this may be harmless".into());
            }
        }
    }

    pub fn conclude(mut self, trial: &Trial, options: &Options) -> TrialReport {
        self.hold_to_requirements(options);
        if options.console.is_some() {
            self.doubt_lone_tools();
        }
        self.engines.sort();
        let is_declared = |finding: &Finding| trial.variant.declared.fails.contains(&finding.kind);
        // A program that nobody has compared with anything is its own judge.
        let are_values_right = !self.has_found(Kind::Mismatch)
            && match trial.is_program() {
                true => !(self.has_found(Kind::ExitStatus) || self.has_found(Kind::Assertion)),
                false => self.evidence.coverage.is_sure_to_see(Kind::Mismatch),
            };
        self.evidence
            .findings
            .extend(self.suspicions.into_iter().filter(|finding| !are_values_right || is_declared(finding)));
        if self.ran_no_kernel && !self.evidence.has_errors() {
            self.evidence
                .harness_errors
                .push(format!("the {} ran no kernel", if trial.is_program() { "program" } else { "host code" }));
        }
        let declared = &trial.variant.declared;
        // A waiver forgives a finding, but the values that it kept from being computed are still unchecked.
        let ended_early = self.engines.is_empty()
            || self.was_cut_short
            || self.evidence.findings.iter().any(|finding| finding.kind == Kind::Deadlock);
        if ended_early && declared.fails.is_empty() && self.evidence.harness_errors.is_empty() {
            self.evidence.harness_errors.push("a waived finding ended it before its results could be checked".into());
        }
        let (verdict, reason) = match self.skipped {
            Some(reason) => (Verdict::Skipped, Some(reason)),
            None => judge::decide(declared, &options.deny, &mut self.evidence),
        };

        let Evidence { findings, coverage, .. } = self.evidence;
        let is_open = |kind: &Kind| {
            let is_foreign = if trial.is_program() {
                kind.needs_buffers()
            } else {
                kind.needs_host_code() && !trial.calls_host_code()
            };
            let applies = !is_foreign || declared.fails.contains(kind);
            applies && findings.iter().all(|finding| finding.kind != *kind)
        };
        // A declared kind is either seen for sure or not checked.
        let sight = |kind: Kind| {
            Some(coverage.sight(kind)).filter(|&sight| sight == Sight::Complete || !declared.fails.contains(&kind))
        };
        let open_with = |wanted| {
            Kind::VARIANTS
                .iter()
                .copied()
                .filter(is_open)
                .filter(|&kind| sight(kind).unwrap_or(Sight::Blind) == wanted)
                .collect()
        };
        TrialReport {
            name: trial.name.clone(),
            setup: options.setup.clone(),
            gpu: None,
            card_number: self.card_number,
            case_digest: Some(trial.case_digest.clone()),
            kernels: self.kernels,
            arrays: self.arrays,
            is_nondeterministic: self.is_nondeterministic
                || findings.iter().any(|finding| finding.kind.varies_values()),
            about: trial.variant.about.clone(),
            engines: self.engines,
            verdict,
            reason,
            replay: (matches!(verdict, Verdict::Failed | Verdict::Error) && options.console.is_none())
                .then(|| replay(trial, options))
                .flatten(),
            declared: declared.fails.clone(),
            seed: trial.variant.seed,
            builds: self.builds,
            witnesses: coverage.witnesses(),
            absent: self.absent,
            notes: self.notes,
            not_checked: open_with(Sight::Blind),
            partly_checked: open_with(Sight::Partial),
            findings,
            outputs: self.outputs,
            stdout: self.stdout,
            stderr: self.stderr,
        }
    }
}
