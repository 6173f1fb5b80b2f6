//! What the watcher of a process is told to do, and what it leaves behind.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use warpcheck_diagnostics::Finding;
use warpcheck_sim::DeviceProfile;

use super::recording::Recording;

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub profile: DeviceProfile,
    /// For a process that loads our runtime library.
    pub devices: u8,
    pub role: Role,
    pub threads: usize,
    /// For one launch.
    pub time_limit: Duration,
    /// Parts of the symbols of the kernels to check, and of those to leave out.
    pub kernels: Vec<String>,
    pub excluded_kernels: Vec<String>,
    /// The folder for the code and the arrays of recorded launches.
    pub recordings: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Role {
    /// The simulator replays some launches, and some blocks of the large ones.
    BesideGpu,
    /// It replays the same launches, whole.
    BesideGpuInFull,
    /// The driver runs nothing, so the simulator runs every launch and its results are the program's.
    InPlaceOfGpu,
}

impl Job {
    pub fn wants(&self, symbol: &str) -> bool {
        let has = |parts: &[String]| parts.iter().any(|part| symbol.contains(part));
        (self.kernels.is_empty() || has(&self.kernels)) && !has(&self.excluded_kernels)
    }
}

/// What tells which test a process was running.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Moment {
    pub pytest: Option<String>,
    /// How many lines its standard output had.
    pub lines: usize,
}

/// A process that CTest has started.
#[derive(Clone, Serialize, Deserialize)]
pub struct CtestProcess {
    pub ctest: PathBuf,
    pub folder: PathBuf,
    pub command: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Checked {
    Whole,
    /// Whole, and the GPU has written the same bits.
    Identical,
    /// Only its first and last blocks, and their neighbours, or only until it was stopped.
    Sampled,
    /// The kernel has had its share of replays.
    Skipped,
    Filtered,
    /// The reason completes "not checked: ".
    Not(String),
}

/// It is told once for each test, and again when the test ends with the number of launches.
#[derive(Clone, Serialize, Deserialize)]
pub struct KernelUse {
    pub moment: Moment,
    pub symbol: String,
    pub checked: Checked,
    pub launches: u64,
}

/// What is known of a kernel that bears on compute-sanitizer's findings.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Trait {
    /// The simulator has read its PTX.
    Simulated,
    /// It writes global memory with TMA.
    StoresInBulk,
    /// It comes compiled with PyTorch or one of NVIDIA's libraries.
    InLibrary,
}

/// A record with a number replaces any earlier one of its kind and number.
#[derive(Serialize, Deserialize)]
pub(crate) enum Record {
    UnderCtest(CtestProcess),
    Found(usize, Moment, Box<Finding>),
    Used(usize, KernelUse),
    /// With the kernel's symbol.
    Has(String, Trait),
    LaunchedGraph,
    SampledSchedules,
    DroppedKernel,
    Approximated(String),
    Recorded(Box<Recording>),
    /// A kernel, and why.
    NotRecorded(String, String),
    /// With the time of its process's last call.
    Ended(SystemTime),
}

#[derive(Default)]
pub struct Transcript {
    pub ctest: Option<CtestProcess>,
    pub findings: Vec<(Moment, Finding)>,
    pub kernels: Vec<KernelUse>,
    /// With each kernel's symbol.
    pub traits: Vec<(String, Trait)>,
    pub has_graphs: bool,
    /// A kernel's threads communicate, and only a few of their orders were tried.
    pub has_sampled_schedules: bool,
    /// A kernel has not run, because an earlier one has faulted.
    pub has_dropped_a_kernel: bool,
    /// What the model has only approximated, each as a sentence.
    pub approximations: Vec<String>,
    pub recordings: Vec<Recording>,
    pub not_recorded: Vec<(String, String)>,
    /// Nothing unless the watcher has followed its process to the end.
    pub last_call: Option<SystemTime>,
}

impl Transcript {
    /// Reads the whole records from `position` on, and moves that past them.
    pub fn read(file: &Path, position: &mut u64) -> Transcript {
        let (mut transcript, mut findings, mut kernels) = (Transcript::default(), BTreeMap::new(), BTreeMap::new());
        for record in crate::records::read(file, position) {
            match record {
                Record::UnderCtest(process) => transcript.ctest = Some(process),
                Record::Found(number, moment, finding) => {
                    let first = findings.remove(&number).map_or(moment, |(first, _)| first);
                    findings.insert(number, (first, *finding));
                }
                Record::Used(number, used) => drop(kernels.insert(number, used)),
                Record::Has(symbol, own) => transcript.traits.push((symbol, own)),
                Record::LaunchedGraph => transcript.has_graphs = true,
                Record::SampledSchedules => transcript.has_sampled_schedules = true,
                Record::DroppedKernel => transcript.has_dropped_a_kernel = true,
                Record::Approximated(sentence) => transcript.approximations.push(sentence),
                Record::Recorded(recording) => transcript.recordings.push(*recording),
                Record::NotRecorded(kernel, reason) => transcript.not_recorded.push((kernel, reason)),
                Record::Ended(last_call) => transcript.last_call = Some(last_call),
            }
        }
        Transcript {
            findings: findings.into_values().collect(),
            kernels: kernels.into_values().collect(),
            ..transcript
        }
    }
}
