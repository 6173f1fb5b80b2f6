//! What the runtime's process is told to do, and what it leaves behind.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use warpcheck_diagnostics::{Ending, Finding, Kind, Location};
use warpcheck_sim::{Budget, DeviceProfile};

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub executable: PathBuf,
    /// From the program's own name on.
    pub args: Vec<String>,
    /// Where the program runs. The runtime stays where it is started, so that its paths are the report's.
    pub folder: PathBuf,
    /// The files of PTX in each module.
    pub modules: Vec<Vec<PathBuf>>,
    /// By kernel. Beside a GPU there are none, since its own count decides.
    pub registers: BTreeMap<String, u32>,
    pub profile: DeviceProfile,
    pub devices: u8,
    pub budget: Budget,
    /// A bad access does not kill the context, so that the bugs after it show too. The run's results do not count then,
    /// so the heap's fresh memory is marked as well.
    pub outlives_faults: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Conclusion {
    /// With the line that the program was at.
    Ended(Ending, Option<Location>),
    /// A kernel could never finish, and a finding says why.
    Stopped,
    /// The program was still making progress at the time limit.
    TooSlow,
    /// The program ended like this before any of its own code ran, as when AddressSanitizer cannot start.
    NotStarted(Ending),
    Unable(String),
}

/// The sentence for [`Conclusion::NotStarted`].
pub fn not_started(ending: Ending) -> String {
    let is_limited = rustix::process::getrlimit(rustix::process::Resource::As).current.is_some();
    match is_limited {
        true => "AddressSanitizer cannot start under `ulimit -v`, since it reserves terabytes of addresses".into(),
        false => format!("the CPU engine's build of the host code {ending} before it had started"),
    }
}

/// One line of the transcript's file.
#[derive(Serialize, Deserialize)]
pub(super) enum Record {
    /// It replaces any earlier one of its number.
    Found(usize, Box<Finding>),
    /// The finding of this number has been made or repeated when the program's output had this many lines.
    SeenAt(usize, usize),
    Launched,
    WentOn,
    DroppedKernel,
    PartlyChecked(Kind),
    Approximated(String),
    Concluded(Conclusion),
}

#[derive(Default)]
pub struct Transcript {
    pub findings: Vec<Finding>,
    /// For each finding, how many lines the program had printed when it was seen, once for each test.
    pub seen_at: Vec<Vec<usize>>,
    pub has_launched: bool,
    /// The program did not end straight after a failed call: none failed, or it went on working.
    pub went_on: bool,
    /// A kernel has not run, because an earlier one has faulted.
    pub has_dropped_a_kernel: bool,
    /// The kinds for which a budget or an approximation has applied, so that a finding may have been missed.
    pub partly_checked: Vec<Kind>,
    /// What the model has only approximated, each as a sentence.
    pub approximations: Vec<String>,
    /// Nothing if the runtime's process was killed.
    pub conclusion: Option<Conclusion>,
}

pub(super) fn transcript_beside(job_file: &Path) -> PathBuf {
    job_file.with_extension("transcript")
}

impl Job {
    /// Saves it for the process that will [`serve`](crate::serve) it.
    pub fn write(&self, job_file: &Path) -> io::Result<()> {
        fs::write(job_file, serde_json::to_vec(self)?)
    }
}

impl Transcript {
    pub fn read(job_file: &Path) -> Transcript {
        let (mut transcript, mut findings) = (Transcript::default(), BTreeMap::new());
        let mut seen_at = BTreeMap::<_, Vec<_>>::new();
        for record in crate::records::read(&transcript_beside(job_file), &mut 0) {
            match record {
                Record::Found(number, finding) => drop(findings.insert(number, *finding)),
                Record::SeenAt(number, lines) => seen_at.entry(number).or_default().push(lines),
                Record::Launched => transcript.has_launched = true,
                Record::WentOn => transcript.went_on = true,
                Record::DroppedKernel => transcript.has_dropped_a_kernel = true,
                Record::PartlyChecked(kind) => transcript.partly_checked.push(kind),
                Record::Approximated(sentence) => transcript.approximations.push(sentence),
                Record::Concluded(conclusion) => transcript.conclusion = Some(conclusion),
            }
        }
        let seen_at = findings.keys().map(|number| seen_at.remove(number).unwrap_or_default()).collect();
        Transcript { findings: findings.into_values().collect(), seen_at, ..transcript }
    }
}
