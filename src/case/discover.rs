//! Finds case files and names them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};
use warpcheck_diagnostics::relative_path;

use super::settings::{self, Settings};
use crate::error::{Error, Result};
use crate::output::paths;

const OTHER_TOOLS_FILES: &[&str] = &[settings::FILE_NAME, "Cargo.toml", "pyproject.toml", "rustfmt.toml", "ruff.toml"];

/// Every case under `roots`, by name.
pub fn discover(roots: &[PathBuf], settings: &Settings) -> Result<BTreeMap<String, PathBuf>> {
    let project = settings.folder.clone().or_else(|| std::env::current_dir().ok());
    let mut cases = BTreeMap::new();
    for given in roots {
        let root = given
            .canonicalize()
            .map_err(|cause| Error::bad_input(format!("cannot open {}: {cause}", given.display())))?;
        if root.is_file() && !paths::has_ending(&root, &["toml"]) {
            return Err(Error::bad_input(format!("{} is not a case: a case is a .toml file", given.display())));
        }
        let own_folder = if root.is_file() { root.parent().unwrap_or(&root) } else { &root };
        let base = project.as_deref().filter(|project| root.starts_with(project)).unwrap_or(own_folder);
        for entry in WalkDir::new(&root).follow_links(true).into_iter().filter_entry(is_worth_entering) {
            let entry = entry.map_err(|cause| Error::bad_input(format!("cannot search for cases: {cause}")))?;
            if !is_case(&entry) {
                continue;
            }
            let name = name(entry.path(), base);
            if let Some(other) =
                cases.insert(name.clone(), entry.path().to_owned()).filter(|other| other != entry.path())
            {
                let (one, other) = (relative_path(entry.path()), relative_path(&other));
                return Err(Error::bad_input(format!("{one} and {other} would both be named `{name}`; rename one")));
            }
        }
    }
    Ok(cases)
}

fn is_worth_entering(entry: &DirEntry) -> bool {
    let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
    entry.depth() == 0 || !(is_hidden || entry.path().join("CACHEDIR.TAG").exists())
}

fn is_case(entry: &DirEntry) -> bool {
    entry.file_type().is_file()
        && paths::has_ending(entry.path(), &["toml"])
        && !OTHER_TOOLS_FILES.iter().any(|other| entry.file_name() == *other)
}

/// A case's name is its path within the project, so that a trial has one name whichever path selected it.
fn name(file: &Path, base: &Path) -> String {
    let relative = file.strip_prefix(base).unwrap_or(file);
    relative.strip_prefix(super::DEFAULT_FOLDER).unwrap_or(relative).with_extension("").display().to_string()
}
