//! Replaces an output folder so that it never looks complete while it is not.

use std::path::{Path, PathBuf};
use std::{fs, io};

use warpcheck_diagnostics::relative_path;

use crate::error::{Error, Result};
use crate::process::interrupt;

const STAGING: &str = ".partial";

fn cannot(out: &Path) -> impl Fn(io::Error) -> Error + Copy {
    move |cause| Error::bad_input(format!("cannot write {}: {cause}", out.display()))
}

/// Refuses `out` unless it is empty, or holds `marker` and so was made by `publish`.
pub fn check(out: &Path, marker: &str) -> Result<()> {
    let is_theirs = |entry: fs::DirEntry| !entry.file_name().as_encoded_bytes().starts_with(STAGING.as_bytes());
    match out.is_file()
        || (fs::read_dir(out).into_iter().flatten().flatten().any(is_theirs) && !out.join(marker).is_file())
    {
        true => Err(cannot(out)(io::Error::other("it holds other files; choose another folder"))),
        false => Ok(()),
    }
}

/// Refuses a folder that holds one of the command's own inputs, which publishing there would replace.
pub fn check_inputs<'a>(out: &Path, inputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let Ok(folder) = out.canonicalize() else { return Ok(()) };
    match inputs.into_iter().find(|input| input.starts_with(&folder)) {
        Some(input) => Err(cannot(out)(io::Error::other(format!(
            "it holds the input {}; choose another folder",
            relative_path(input)
        )))),
        None => Ok(()),
    }
}

/// `fill` writes into a staging folder, whose files then move into `out`. The files named in `stale` are removed even
/// if `fill` makes none to replace them.
pub fn publish<T>(out: &Path, marker: &str, stale: &[&str], fill: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    check(out, marker)?;
    let cannot = cannot(out);
    fs::create_dir_all(out).map_err(cannot)?;
    let staging = tempfile::TempDir::with_prefix_in(STAGING, out).map_err(cannot)?;
    let value = fill(staging.path())?;
    interrupt::check()?;
    // The marker goes first and comes back last, so a folder that is half replaced does not look whole.
    for path in [marker].iter().chain(stale).map(|name| out.join(name)) {
        let _usually_absent = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
    }
    let mut fresh: Vec<_> = fs::read_dir(&staging).map_err(cannot)?.flatten().map(|entry| entry.file_name()).collect();
    fresh.sort_by_key(|name| name == marker);
    for name in fresh {
        let _usually_absent = fs::remove_dir_all(out.join(&name));
        fs::rename(staging.path().join(&name), out.join(&name)).map_err(cannot)?;
    }
    Ok(value)
}
