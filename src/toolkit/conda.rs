//! Toolkits from conda-forge: the NVRTCs that have no wheel, and the nvcc of CUDA 12.

use std::fs;
use std::path::Path;
use std::process::Command;

use warpcheck_diagnostics::Ending;

use super::Toolkit;
use super::install::DOWNLOAD_LIMIT;
use crate::case::Version;
use crate::error::{Doing, Error, Result};
use crate::output::words::last_lines;
use crate::process;

const MANAGERS: [&str; 3] = ["micromamba", "mamba", "conda"];

/// Puts the toolkit in `root`, and returns its compiler's version.
pub(super) fn fetch(wanted: &Version, staging: &Path, root: &Path, progress: &dyn Fn(&str)) -> Result<Version> {
    let release = wanted.minor().map_or(wanted.to_string(), |minor| format!("{}.{minor}", wanted.major()));
    let (prefix, packages) = match wanted.major() {
        ..12 => (staging.join("conda"), vec![format!("cudatoolkit={release}")]),
        _ => {
            let compilers = ["cuda-nvcc-impl", "cuda-nvrtc"].map(|name| format!("{name}={wanted}"));
            (root.to_owned(), [&compilers[..], &[format!("cuda-version={release}"), "cuda-cudart-dev".into()]].concat())
        }
    };
    progress(&format!("fetching {} from conda-forge", packages.join(" ")));
    let create = |manager: &&str| {
        let mut command = Command::new(manager);
        command.args(["create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"]);
        command.arg(&prefix).args(&packages);
        process::run(command, DOWNLOAD_LIMIT).ok()
    };
    let finished = MANAGERS.iter().find_map(create).ok_or_else(|| {
        Error::could_not_check(format!("CUDA {wanted} comes from conda-forge; put micromamba, mamba or conda on PATH"))
    })?;
    if finished.ending != Ending::SUCCESS {
        let complaint = last_lines(&(finished.stdout + &finished.stderr), 8);
        return Err(Error::could_not_check(format!("conda-forge could not give CUDA {wanted}:\n{complaint}")));
    }
    if prefix != root {
        keep_nvrtc(&prefix.join("lib"), &root.join("lib")).doing("unpack NVRTC")?;
    }
    let version =
        Toolkit::at(root).ok_or("it holds no compiler").doing(format!("use conda-forge's CUDA {wanted}"))?.version;
    match wanted.covers(&version) {
        true => Ok(version),
        false => Err(Error::bad_input(format!("conda-forge's CUDA {release} is {version}, and not {wanted}"))),
    }
}

/// The rest of the old package is a gigabyte of libraries without their headers.
fn keep_nvrtc(from: &Path, to: &Path) -> std::io::Result<()> {
    fs::create_dir_all(to)?;
    let is_nvrtc = |entry: &fs::DirEntry| entry.file_name().to_string_lossy().starts_with("libnvrtc");
    fs::read_dir(from)?
        .flatten()
        .filter(is_nvrtc)
        .try_for_each(|entry| fs::rename(entry.path(), to.join(entry.file_name())))
}
