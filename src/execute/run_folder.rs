//! The working folder and the standard input of one run of a program.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use crate::plan::Invocation;
use crate::process::{self, Finished};
use crate::suite::{Mode, Options};

pub struct RunFolder {
    /// A folder for the harness's own files.
    pub scratch: TempDir,
    /// The program's working folder.
    pub path: PathBuf,
    stdin: Option<Stdio>,
}

impl RunFolder {
    /// A case gets a fresh folder. `diagnose` runs the program where the user would.
    pub fn create(invocation: &Invocation<'_>, options: &Options) -> io::Result<RunFolder> {
        let scratch = TempDir::with_prefix("warpcheck")?;
        if let Mode::Diagnose { stdin } = &options.mode {
            return Ok(RunFolder { path: std::env::current_dir()?, stdin: Some(stdin.replay()?), scratch });
        }
        let path = scratch.path().join("folder");
        fs::create_dir(&path)?;
        for (name, file) in &invocation.inputs {
            let copy = path.join(name);
            fs::create_dir_all(copy.parent().unwrap_or(&path)).and_then(|()| fs::copy(file, &copy))?;
        }
        Ok(RunFolder { path, stdin: invocation.stdin.as_ref().map(File::open).transpose()?.map(Stdio::from), scratch })
    }

    pub fn run(&mut self, command: Command, limit: Duration) -> io::Result<Finished> {
        process::run_program(command, self.stdin.take().unwrap_or_else(Stdio::null), limit, self.scratch.path())
    }
}
