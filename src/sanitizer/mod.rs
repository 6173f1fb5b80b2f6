//! Runs compute-sanitizer's tools, and turns their logs and XML into findings.

mod records;
#[cfg(test)]
mod tests;
mod translate;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{fs, io};

use tempfile::TempDir;
use warpcheck_diagnostics::{Confidence, Ending, Finding, Witness, words};

pub use self::translate::PlacedBuffer;
use crate::output::paths;
use crate::output::words::last_lines;
use crate::process;

pub const TOOLS: [Witness; 4] = [Witness::Memcheck, Witness::Racecheck, Witness::Synccheck, Witness::Initcheck];

/// Records past this many are not written, so counts become lower bounds.
const RECORD_LIMIT: usize = 3000;

/// What the tool says when it has not been watching, even though it may go on to report no errors.
const SIGNS_OF_FAILURE: &[&str] = &[
    "Internal Sanitizer Error",
    "Device not supported",
    "before first instrumented API call",
    "No attachable process",
    "Failed to initialize",
    "CUDA initialized before the Sanitizer",
];

/// What the tool says when it has left part of the application unchecked. Its other findings stand.
const NOTICES: &[&str] = &["didn't track the launch", "Dynamic Parallelism is not supported", LOST_BARRIERS];
/// After this notice, the tool's findings may be false too.
const LOST_BARRIERS: &str = "overflow of tracked";

/// The first release with today's flags, the first that can check shared memory for unwritten values, and the first
/// that needs a driver for each major version of CUDA.
const TODAYS_FLAGS: Release = (2023, 3);
const SHARED_INITCHECK: Release = (2025, 4);
const DRIVERS: [(Release, u32); 2] = [((2022, 4), 12), ((2025, 3), 13)];

/// The year and the number in a version such as 2025.3.1.
type Release = (u32, u32);

/// What one run of a tool found.
#[derive(Clone, Debug, PartialEq)]
pub struct Watched {
    pub findings: Vec<Finding>,
    /// Why the tool did not check all of the application.
    pub gap: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Sanitizer {
    executable: PathBuf,
    pub version: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Application {
    /// A worker, whose own API calls and allocations are not under test.
    Worker,
    Program {
        /// The host rules have checked the whole program. They know which leaks are real and which copied bytes are
        /// used. The tools would flag every `__managed__` variable, all that a reset frees, and every unwritten byte
        /// that is copied.
        is_host_checked: bool,
        /// memcheck does not follow a stream's order through a graph, and would report races that are none.
        uses_graphs: bool,
    },
    /// Any other command. Its pools and libraries keep memory, and copy unwritten bytes, on purpose.
    Command { uses_graphs: bool },
}

impl Sanitizer {
    /// The error says why the executable cannot be used.
    pub fn at(executable: &Path) -> Result<Sanitizer, String> {
        let mut command = Command::new(executable);
        command.arg("--version");
        let finished = process::run(command, Duration::from_secs(60))
            .map_err(|cause| format!("compute-sanitizer does not start: {cause}"))?;
        let version = finished.stdout.split_once("Version ").and_then(|(_, rest)| rest.split_whitespace().next());
        let version =
            version.ok_or_else(|| format!("compute-sanitizer {} without stating its version", finished.ending))?;
        Ok(Sanitizer { executable: executable.to_owned(), version: version.to_owned() })
    }

    fn release(&self) -> Release {
        let mut numbers = self.version.split('.').map(|number| number.parse().unwrap_or(0));
        (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
    }

    /// The newest of these tools that a driver for CUDA `driver` runs. Of equals, the first is taken.
    pub fn newest(executables: &[PathBuf], driver: Option<u32>) -> Option<Result<Sanitizer, String>> {
        let usable = |executable: &PathBuf| {
            let tool = Sanitizer::at(executable)?;
            match DRIVERS.iter().rfind(|(first, _)| tool.release() >= *first).zip(driver) {
                Some((&(_, needed), driver)) if driver < needed => Err(format!(
                    "compute-sanitizer {} needs a driver for CUDA {needed}, and this one is for CUDA {driver}",
                    tool.version
                )),
                _ => Ok(tool),
            }
        };
        executables.iter().rev().map(usable).max_by_key(|tool| tool.as_ref().map(Sanitizer::release).ok())
    }

    /// The flags that choose kernels by a part of their names, and that leave them out.
    pub fn kernel_filters(&self) -> [&'static str; 2] {
        match self.release() < TODAYS_FLAGS {
            true => ["--kernel-regex", "--kernel-regex-exclude"],
            false => ["--kernel-name", "--kernel-name-exclude"],
        }
    }

    /// A command that runs `tool`. The caller appends the application's command line.
    pub fn watch(&self, tool: Witness, application: Application) -> io::Result<(Command, ToolRun)> {
        let watch = ToolRun { folder: TempDir::with_prefix("warpcheck")?, tool };
        let escaped = |path: PathBuf| path.display().to_string().replace('%', "%%");
        let mut command = Command::new(&self.executable);
        command.args([
            "--tool",
            &tool.to_string(),
            "--print-limit",
            &RECORD_LIMIT.to_string(),
            "--max-connections",
            "256",
        ]);
        command.args(match self.release() < TODAYS_FLAGS {
            true => &["--xml", "yes", "--target-processes", "all"][..],
            false => &["--xml"],
        });
        if tool == Witness::Initcheck && self.release() >= SHARED_INITCHECK {
            command.args(["--initcheck-address-space", "all"]);
        }
        command.args(["--save", &escaped(watch.xml()), "--log-file", &escaped(watch.log())]);
        if tool == Witness::Memcheck {
            command.args(["--padding", "512"]);
        }
        let (checks_host_code, uses_graphs) = match application {
            Application::Worker => (false, None),
            Application::Program { is_host_checked, uses_graphs } => (!is_host_checked, Some(uses_graphs)),
            Application::Command { uses_graphs } => (false, Some(uses_graphs)),
        };
        if let (Witness::Memcheck, Some(uses_graphs)) = (tool, uses_graphs) {
            command.args(["--leak-check", if checks_host_code { "full" } else { "no" }]);
            command.args(["--track-stream-ordered-races", if uses_graphs { "no" } else { "all" }]);
        }
        command.args(match (tool, application) {
            (Witness::Memcheck, Application::Worker) => {
                &["--report-api-errors", "no", "--show-backtrace", "device"][..]
            }
            (Witness::Initcheck, Application::Worker) => {
                &["--check-api-memory-access", "no", "--show-backtrace", "device"]
            }
            (Witness::Initcheck, _) if !checks_host_code => &["--check-api-memory-access", "no"],
            _ => &[],
        });
        Ok((command, watch))
    }
}

/// One run of one tool.
pub struct ToolRun {
    folder: TempDir,
    tool: Witness,
}

impl ToolRun {
    fn xml(&self) -> PathBuf {
        self.folder.path().join("records.xml")
    }

    fn log(&self) -> PathBuf {
        self.folder.path().join("log.txt")
    }

    /// The findings, or why the run checked nothing. `printed` is what the tool and the application printed.
    pub fn findings(&self, ending: Ending, printed: &str, buffers: &[PlacedBuffer]) -> Result<Watched, String> {
        if matches!(ending, Ending::TimedOut | Ending::Flooded) {
            return Err(format!("it {ending}"));
        }
        let read = |path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
        let log = read(self.log());
        if log.is_empty() {
            return Err(paths::relative_in(&format!("it {ending} and wrote no log: {}", last_lines(printed, 3))));
        }
        interpret(self.tool, &log, &read(self.xml()), buffers).map_err(|reason| paths::relative_in(&reason))
    }
}

/// Clean XML proves nothing alone: the log must show that the tool attached, finished, and counted no more errors.
pub fn interpret(tool: Witness, log: &str, xml: &str, buffers: &[PlacedBuffer]) -> Result<Watched, String> {
    let lines = || log.lines().map(|line| line.trim_start_matches(['=', ' ']));
    let is_notice = |text: &str| NOTICES.iter().any(|notice| text.contains(notice));
    if let Some(complaint) =
        lines().find(|line| SIGNS_OF_FAILURE.iter().any(|sign| line.contains(sign)) && !is_notice(line))
    {
        return Err(format!("it says \"{complaint}\""));
    }
    let counted = lines().find_map(|line| {
        let summary = line.strip_prefix("ERROR SUMMARY: ").or_else(|| line.strip_prefix("RACECHECK SUMMARY: "))?;
        summary.split_whitespace().next()?.parse::<u64>().ok()
    });
    let counted =
        counted.ok_or_else(|| format!("it ended without a summary: {}", lines().next_back().unwrap_or_default()))?;
    let records = records::parse(xml).map_err(|cause| format!("its XML cannot be read: {cause}"))?;
    let (notices, records): (Vec<_>, Vec<_>) = records.into_iter().partition(|record| is_notice(&record.what.text));
    let notices: Vec<_> =
        lines().filter(|line| is_notice(line)).chain(notices.iter().map(|each| &*each.what.text)).collect();
    if counted > 0 && records.is_empty() && notices.is_empty() {
        return Err(format!("it counted {} but recorded none", words::count(counted as usize, "error")));
    }
    let mut findings = translate::findings(tool, &records, buffers);
    if notices.iter().any(|notice| notice.contains(LOST_BARRIERS)) {
        findings.iter_mut().for_each(|finding| finding.confidence = Confidence::Likely);
    }
    if records.len() >= RECORD_LIMIT {
        let note =
            format!("{tool} counted {} in all, and recorded only the first", words::count(counted as usize, "error"));
        findings.iter_mut().for_each(|finding| finding.notes.push(note.clone()));
    }
    Ok(Watched { findings, gap: notices.first().map(|notice| format!("it says \"{notice}\"")) })
}

/// Why a tool's run does not count, for an application that succeeds alone and ends like this under the tool.
pub fn fails_only_under_it(ending: Ending, printed: &str) -> String {
    let sentence =
        format!("it succeeds alone, but {ending} under the tool. The tool changes the timing, so this suggests a race");
    match last_lines(&printed.replace(|each: char| each.is_control() && each != '\n', " "), 20) {
        lines if lines.is_empty() => sentence,
        lines => format!("{sentence}. It printed:\n  {}", paths::relative_in(&lines).replace('\n', "\n  ")),
    }
}
