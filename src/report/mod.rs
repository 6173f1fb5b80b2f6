//! The report: one value, of which the JSON file and the terminal's text are views.

mod findings;
mod outputs;
pub mod terminal;

use std::fs;
use std::io::{BufWriter, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::case::Compiler;
use crate::engine::Engine;
use crate::exit::{Error, Result};
use crate::finding::{Finding, Kind, Location, Note};
use crate::judge::{Diff, Verdict};
use crate::witness::Witness;

pub const SCHEMA: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub schema: u32,
    pub environment: Environment,
    pub exit: u8,
    pub trials: Vec<TrialReport>,
    /// Mistakes in case files. A case that cannot be read has no trials.
    pub mistakes: Vec<MistakeReport>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Environment {
    pub warpcheck: String,
    pub gpu: Option<String>,
    pub arch: Option<String>,
    pub driver: Option<String>,
    pub toolkit: Option<String>,
    pub sanitizer: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct TrialReport {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub about: Option<String>,
    pub engines: Vec<Engine>,
    pub verdict: Verdict,
    /// Why the trial failed, was skipped or could not run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay: Option<String>,
    /// The kinds that the variant declares in `fails`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub declared: Vec<Kind>,
    pub seed: i64,
    pub builds: Vec<BuildReport>,
    pub witnesses: Vec<Witness>,
    /// The witnesses that were asked for and could not check this trial.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub absent: Vec<Absence>,
    /// The kinds that no witness looked for, and those that none was sure to see.
    pub not_checked: Vec<Kind>,
    pub partly_checked: Vec<Kind>,
    pub findings: Vec<Finding>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<Note>,
    pub outputs: Vec<Diff>,
    pub stdout: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub stderr: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BuildReport {
    pub engine: Engine,
    pub compiler: Compiler,
    pub version: String,
    pub arch: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Absence {
    pub witness: Witness,
    pub reason: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct MistakeReport {
    pub message: String,
    pub location: Location,
    pub help: Option<String>,
}

impl Report {
    pub fn count(&self, verdict: Verdict) -> usize {
        self.trials.iter().filter(|trial| trial.verdict == verdict).count()
    }

    /// A reader finds the old file or the new one, never half of it.
    pub fn save(&self, path: &Path) -> Result<()> {
        let save = || -> std::io::Result<()> {
            let json = |file: &fs::File| {
                let mut writer = BufWriter::new(file);
                serde_json::to_writer_pretty(&mut writer, self)?;
                writeln!(writer).and_then(|()| writer.flush())
            };
            // /dev/stdout and the like are written through, not replaced.
            if fs::symlink_metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
                return json(&fs::File::create(path)?);
            }
            let folder = std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
            fs::create_dir_all(&folder)?;
            let partial = tempfile::Builder::new().make_in(folder, |name| fs::File::create_new(name))?;
            json(partial.as_file())?;
            Ok(partial.persist(path).map(drop)?)
        };
        save().map_err(|cause| Error::bad_input(format!("cannot write the report to {}: {cause}", path.display())))
    }
}
