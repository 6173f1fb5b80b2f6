//! A preloaded library that lists the kernels which a command launches.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use warpcheck_diagnostics::Ending;

use super::build::COMPILE_LIMIT;
use super::cache::{Cache, WRITING};
use crate::error::{Doing, Error, Result};
use crate::output::words::last_lines;
use crate::process;

const SOURCE: &str = include_str!("launch_log.cpp");
const LIBRARY: &str = "launch_log.so";

#[derive(Default)]
pub struct Launches {
    /// The kernels' mangled names. An old driver cannot name kernels, and each name is then empty.
    pub kernels: Vec<String>,
    pub has_graphs: bool,
}

impl Launches {
    pub fn read(log: &Path) -> Launches {
        let text = fs::read_to_string(log).unwrap_or_default();
        let kernels = text.lines().filter(|&line| line != "<graph>").map(|line| line.replace("<kernel>", ""));
        Launches { kernels: kernels.collect(), has_graphs: text.contains("<graph>") }
    }
}

/// Makes the command list its launches in `log`, whose folder must be the caller's own.
pub fn preload(command: &mut Command, log: &Path) -> Result<()> {
    // The loader splits its list at spaces, which the cache's path may have.
    let link = log.with_file_name(LIBRARY);
    std::os::unix::fs::symlink(library()?, &link).doing("prepare the command")?;
    let mut preloaded = link.into_os_string();
    preloaded.extend(std::env::var_os("LD_PRELOAD").iter().flat_map(|theirs| [":".as_ref(), theirs.as_os_str()]));
    command.env("LD_PRELOAD", preloaded).env(super::LAUNCH_MARK_VARIABLE, log);
    Ok(())
}

fn library() -> Result<PathBuf> {
    Cache::file(&blake3::hash(format!("{:?}", (SOURCE, super::host_compiler())).as_bytes()), LIBRARY, compile)
}

fn compile(scratch: &Path, library: &Path) -> Result<()> {
    let source = scratch.join("launch_log.cpp");
    fs::write(&source, SOURCE).doing(WRITING)?;
    let mut command = Command::new("g++");
    command.args(["-std=c++17", "-O2", "-shared", "-fPIC", "-o"]).arg(library).arg(source).arg("-ldl");
    let finished = process::run(command, COMPILE_LIMIT).doing("run g++, which builds the proof that a kernel ran")?;
    if finished.ending != Ending::SUCCESS {
        return Err(Error::could_not_check(format!("g++ {}: {}", finished.ending, last_lines(&finished.stderr, 6))));
    }
    Ok(())
}
