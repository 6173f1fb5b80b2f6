//! Copies cases with every file that they read, and keeps the files' relative paths.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::case::{Oracle, Subject, Trial, Values};
use crate::error::Text;
use crate::output::paths;
use crate::toolkit::{self, Recipe};

/// The sources of a recipe in `scanned` are left out.
fn files_of(trial: &Trial, scanned: &mut HashSet<Recipe>) -> Vec<PathBuf> {
    let variant = &trial.variant;
    let (mut values, mut texts): (Vec<&Values>, Vec<&Text>) = (Vec::new(), Vec::new());
    for expectation in &variant.expectations {
        match &expectation.oracle {
            Oracle::Values(each) => values.push(each),
            Oracle::PrintedInFile(file) => texts.push(file),
            Oracle::Printed(_) | Oracle::PrintedBy(_) => {}
        }
    }
    match &variant.subject {
        Subject::Kernels(kernels) => values.extend(kernels.buffers.iter().flat_map(|buffer| &buffer.fill)),
        Subject::Program(program) => texts.extend(program.stdin.iter().chain(&program.files)),
    }
    for each in values {
        match each {
            Values::File(file, _) => texts.push(file),
            Values::Command(words, _) => texts.extend(words.iter().filter(|word| !word.value.starts_with('/'))),
            Values::Formula(_) | Values::List(_) | Values::Variant(_) => {}
        }
    }
    let folders = variant.build.include.iter().filter(|folder| !folder.value.starts_with('/'));
    let named = texts.into_iter().map(|text| (text, false)).chain(folders.map(|text| (text, true)));
    let named = named.filter_map(|(text, is_folder)| {
        trial.substitute(text).ok()?.path().canonicalize().ok().filter(|path| path.is_dir() == is_folder)
    });
    let sources = Recipe::of(trial).ok().filter(|recipe| scanned.insert(recipe.clone()));
    let sources = sources.iter().flat_map(toolkit::users_files);
    named.chain(sources).chain(trial.file.canonicalize()).collect()
}

/// The files and the include folders that the trials are known to read.
pub fn files<'a>(trials: impl Iterator<Item = &'a Trial>, settings: Option<&Path>) -> BTreeSet<PathBuf> {
    let mut scanned = HashSet::new();
    let files = trials.flat_map(Trial::with_references).flat_map(|trial| files_of(trial, &mut scanned));
    files.chain(settings.map(Path::to_owned)).collect()
}

/// Copies into `folder`, and returns the original folder that it mirrors.
pub fn copy<'a>(
    trials: impl Iterator<Item = &'a Trial>,
    settings: Option<&Path>,
    folder: &Path,
) -> io::Result<PathBuf> {
    let files = files(trials, settings);
    let root = paths::common_root(files.iter());
    for file in &files {
        let copy = folder.join(file.strip_prefix(root).unwrap_or(file));
        let copied = match file.is_dir() {
            true => fs::create_dir_all(&copy),
            false => fs::create_dir_all(copy.parent().unwrap_or(folder)).and_then(|()| fs::copy(file, &copy)).map(drop),
        };
        copied.map_err(|cause| io::Error::other(format!("{} to {}: {cause}", file.display(), copy.display())))?;
    }
    Ok(root.to_owned())
}
