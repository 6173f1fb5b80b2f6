//! What the watchers of a command's processes have seen, taken together.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, SystemTime};

use indexmap::IndexMap;
use indexmap::map::Entry;
use strum::VariantArray;
use warpcheck_cuda::driver::{Checked, Job, Moment, Recording, Role, Trait, Transcript};
use warpcheck_diagnostics::{Confidence, Finding, Kind, Severity, Witness, words};
use warpcheck_ptx::readable_name;

use crate::frameworks::{self, Test, ctest};
use crate::judge::{Absence, Evidence};
use crate::output::paths;
use crate::report::LaunchReport;
use crate::toolkit::Launches;

/// The kinds that only a rebuilt program shows, or that pools and libraries cause on purpose.
const HIDDEN: [Kind; 13] = {
    use Kind::*;
    [
        HostOverrun,
        CopyDirection,
        PitchMismatch,
        DevicePointer,
        UseAfterFree,
        InvalidFree,
        ApiError,
        OversizedAllocation,
        MemsetValue,
        TextureSetup,
        TexelOffset,
        LostResult,
        NonFinite,
    ]
};
const MOST_NAMES: usize = 5;

/// What makes the findings of several tests or processes one fault.
type Identity = (Kind, Option<String>, Vec<(String, u32)>, Option<String>);

#[derive(Default)]
struct Kernel {
    launches: IndexMap<Checked, u64>,
    tests: BTreeSet<String>,
}

#[derive(Default)]
pub struct Seen {
    findings: IndexMap<Identity, Finding>,
    /// By their symbols.
    kernels: IndexMap<String, Kernel>,
    /// The first kernel of each test that was not checked, as a sentence.
    refusals: HashMap<String, String>,
    has_graphs: bool,
    last_call: Option<SystemTime>,
    has_sampled_schedules: bool,
    has_dropped_a_kernel: bool,
    /// Why watchers have failed.
    failures: Vec<String>,
    /// With each kernel's symbol.
    pub traits: BTreeSet<(String, Trait)>,
    pub approximations: BTreeSet<String>,
    pub recordings: Vec<Recording>,
    pub not_recorded: Vec<(String, String)>,
}

fn name(symbol: &str) -> String {
    if symbol.is_empty() { "a kernel".into() } else { warpcheck_sim::brief(readable_name(symbol)) }
}

/// What a process has been refused is counted with its kernels, under a name that is prose.
fn is_prose(symbol: &str) -> bool {
    symbol.contains(' ')
}

fn quoted(symbol: &str) -> String {
    if is_prose(symbol) { symbol.into() } else { format!("`{}`", words::clipped(&name(symbol), 60)) }
}

impl Seen {
    pub fn of(transcripts: Vec<Transcript>, mut failures: Vec<String>, tests: &[Test]) -> Seen {
        if failures.is_empty() && !transcripts.iter().all(|transcript| transcript.last_call.is_some()) {
            failures.push("the CPU engine could not write all that it saw; the disk may be full".into());
        }
        let (mut seen, mut listings) = (Seen { failures, ..Seen::default() }, ctest::Listings::default());
        for transcript in transcripts {
            let ctests = transcript.ctest.as_ref().and_then(|process| listings.name(process)).map(str::to_owned);
            let test_at = |moment: &Moment| {
                let printed = || Some(frameworks::running_at(tests, moment.lines)?.name.clone());
                ctests.clone().or_else(|| moment.pytest.clone()).or_else(printed)
            };
            seen.add(transcript, test_at);
        }
        seen
    }

    pub fn add(&mut self, transcript: Transcript, test_at: impl Fn(&Moment) -> Option<String>) {
        for (moment, finding) in transcript.findings {
            self.merge(Finding { tests: test_at(&moment).into_iter().collect(), ..finding });
        }
        for used in transcript.kernels {
            if let (Checked::Not(reason), Some(test)) = (&used.checked, test_at(&used.moment)) {
                self.refusals.entry(test).or_insert_with(|| {
                    format!("{} was not checked: {}", quoted(&used.symbol), paths::relative_in(reason))
                });
            }
            let kernel = self.kernels.entry(used.symbol).or_default();
            *kernel.launches.entry(used.checked).or_default() += used.launches;
            kernel.tests.extend(test_at(&used.moment));
        }
        self.last_call = self.last_call.max(transcript.last_call);
        self.has_graphs |= transcript.has_graphs;
        self.has_sampled_schedules |= transcript.has_sampled_schedules;
        self.has_dropped_a_kernel |= transcript.has_dropped_a_kernel;
        self.traits.extend(transcript.traits);
        self.approximations.extend(transcript.approximations);
        self.recordings.extend(transcript.recordings);
        self.not_recorded.extend(transcript.not_recorded);
    }

    fn merge(&mut self, finding: Finding) {
        let lines: Vec<_> = finding.own_lines().map(|at| (at.file.clone(), at.line)).collect();
        let message = lines.is_empty().then(|| finding.message.clone());
        match self.findings.entry((finding.kind, finding.kernel.clone(), lines, message)) {
            Entry::Vacant(entry) => drop(entry.insert(finding)),
            Entry::Occupied(known) => {
                let (known, mut other) = (known.into_mut(), finding);
                if other.confidence > known.confidence {
                    std::mem::swap(known, &mut other);
                }
                known.count += other.count;
                other.tests.retain(|test| !known.tests.contains(test));
                known.tests.extend(other.tests);
            }
        }
    }

    pub fn launches(&self) -> Launches {
        Launches { kernels: self.kernels.keys().cloned().collect(), has_graphs: self.has_graphs }
    }

    pub fn has_errors(&self) -> bool {
        self.findings
            .values()
            .any(|each| each.confidence == Confidence::Certain && each.kind.default_severity() == Severity::Error)
    }

    fn ways(&self) -> impl Iterator<Item = (&String, &Checked)> {
        self.kernels.iter().flat_map(|(symbol, kernel)| kernel.launches.keys().map(move |checked| (symbol, checked)))
    }

    /// With no GPU, whether the command has been denied something that a GPU would have done.
    pub fn has_refused(&self, job: &Job) -> bool {
        job.role == Role::InPlaceOfGpu
            && (!self.failures.is_empty() || self.ways().any(|(_, way)| matches!(way, Checked::Not(_))))
    }

    /// With no GPU, whether the command was making CUDA calls in the last quarter of its time.
    pub fn was_busy(&self, job: &Job, limit: Duration) -> bool {
        let is_recent = |call: SystemTime| call.elapsed().unwrap_or_default() < limit / 4;
        job.role == Role::InPlaceOfGpu && self.last_call.is_some_and(is_recent)
    }

    pub fn refusal_in(&self, test: &str) -> Option<String> {
        self.refusals.get(test).or(self.failures.first()).cloned()
    }

    /// A tool does not know which test is running. The only one that launches the kernel must be it.
    pub fn name_test_by_kernel(&self, finding: &mut Finding) {
        let is_it = |symbol: &str| finding.kernel.as_ref().is_some_and(|kernel| *kernel == readable_name(symbol));
        let tests: BTreeSet<_> =
            self.kernels.iter().filter(|(symbol, _)| is_it(symbol)).flat_map(|(_, kernel)| &kernel.tests).collect();
        if tests.len() == 1 {
            finding.tests.extend(tests.into_iter().cloned());
        }
    }

    /// `is_alone` says that no other witness looks into the kernels.
    pub fn add_to(&mut self, evidence: &mut Evidence, job: &Job, is_alone: bool) {
        evidence.add(std::mem::take(&mut self.findings).into_values());
        if self.has_dropped_a_kernel {
            evidence.early_endings.push("a fault ended the context, so the kernels after it did not run".into());
        }
        let has_checked =
            self.ways().any(|(_, way)| matches!(way, Checked::Whole | Checked::Identical | Checked::Sampled));
        let coverage = &mut evidence.coverage;
        coverage.watched([Witness::Cpu, Witness::Host].into_iter().filter(|_| has_checked));
        coverage.hidden_on_cpu.extend(HIDDEN);
        match self.failures.is_empty()
            && self.ways().all(|(_, way)| matches!(way, Checked::Whole | Checked::Identical))
            && !self.has_sampled_schedules
        {
            true => coverage.limited_on_cpu.extend([Kind::StreamRace, Kind::UninitializedRead]),
            false => coverage.limited_on_cpu.extend(Kind::VARIANTS),
        }

        let mut unchecked = IndexMap::<_, BTreeSet<_>>::new();
        for (symbol, way) in self.ways() {
            if let Checked::Not(reason) = way {
                unchecked.entry(reason).or_default().insert(quoted(symbol));
            }
        }
        let sentence = |(reason, names): (&String, BTreeSet<String>)| {
            let listed = words::joined(names.iter().take(MOST_NAMES));
            let more = names.len().saturating_sub(MOST_NAMES);
            let more = if more > 0 {
                format!(" and {}, which --verbose lists", words::count(more, "more kernel"))
            } else {
                String::new()
            };
            format!("{listed}{more}: {}", paths::relative_in(reason))
        };
        let reasons: Vec<_> = unchecked.into_iter().map(sentence).chain(self.failures.iter().cloned()).collect();
        if job.role != Role::BesideGpu && !reasons.is_empty() || is_alone && !self.failures.is_empty() {
            evidence.harness_errors.push("cpu did not check all of it".into());
        } else if is_alone && !has_checked && job.recordings.is_none() {
            evidence
                .harness_errors
                .push("cpu checked none of its kernels, and no tool of compute-sanitizer's ran".into());
        }
        evidence.absent.extend(reasons.into_iter().map(|reason| Absence { witness: Witness::Cpu, reason }));
    }

    pub fn launch_reports(&self) -> Vec<LaunchReport> {
        let report = |(symbol, Kernel { launches, .. }): (&String, &Kernel)| LaunchReport {
            kernel: name(symbol),
            launches: launches.values().sum(),
            whole: [Checked::Whole, Checked::Identical].iter().filter_map(|way| launches.get(way)).sum(),
            identical: launches.get(&Checked::Identical).copied().unwrap_or(0),
            sampled: launches.get(&Checked::Sampled).copied().unwrap_or(0),
            reason: launches
                .keys()
                .find_map(|way| if let Checked::Not(reason) = way { Some(paths::relative_in(reason)) } else { None }),
        };
        self.kernels.iter().filter(|(symbol, _)| !is_prose(symbol)).map(report).collect()
    }
}
