//! What the runtime's process is told to do, and what it leaves behind.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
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
    pub budget: Budget,
    /// A bad access does not kill the context, so that the bugs after it show too.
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
    Launched,
    WentOn,
    PartlyChecked(Kind),
    Concluded(Conclusion),
}

#[derive(Default)]
pub struct Transcript {
    pub findings: Vec<Finding>,
    pub has_launched: bool,
    /// The program did not end straight after a failed call: none failed, or it went on working.
    pub went_on: bool,
    /// The kinds for which a budget or an approximation has applied, so that a finding may have been missed.
    pub partly_checked: Vec<Kind>,
    /// Nothing if the runtime's process was killed.
    pub conclusion: Option<Conclusion>,
}

fn transcript_beside(job_file: &Path) -> PathBuf {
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
        let text = fs::read(transcript_beside(job_file)).unwrap_or_default();
        let (mut transcript, mut findings) = (Transcript::default(), BTreeMap::new());
        for record in serde_json::Deserializer::from_slice(&text).into_iter().map_while(Result::ok) {
            match record {
                Record::Found(number, finding) => drop(findings.insert(number, *finding)),
                Record::Launched => transcript.has_launched = true,
                Record::WentOn => transcript.went_on = true,
                Record::PartlyChecked(kind) => transcript.partly_checked.push(kind),
                Record::Concluded(conclusion) => transcript.conclusion = Some(conclusion),
            }
        }
        Transcript { findings: findings.into_values().collect(), ..transcript }
    }
}

/// Writes records as they arise, so that they outlast a process that is killed.
pub(super) struct TranscriptWriter(Option<File>);

impl TranscriptWriter {
    pub fn create(job_file: &Path) -> io::Result<TranscriptWriter> {
        Ok(TranscriptWriter(Some(File::create(transcript_beside(job_file))?)))
    }

    /// A transcript that lacks its conclusion counts as a failure to check, so nothing follows a write that fails.
    pub fn write(&mut self, record: &Record) {
        let written =
            |mut file: &File| serde_json::to_string(record).is_ok_and(|line| writeln!(file, "{line}").is_ok());
        self.0 = self.0.take().filter(|file| written(file));
    }
}
