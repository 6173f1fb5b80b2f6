//! Copies cases with every file that they read, and keeps the files' relative paths.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::case::{Oracle, Subject, Trial, Values};
use crate::error::Text;
use crate::output::paths;
use crate::toolkit::{self, Recipe};

fn files_of(trial: &Trial) -> Vec<PathBuf> {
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
    let sources = Recipe::of(trial).map(|recipe| toolkit::users_files(&recipe)).unwrap_or_default();
    named.chain(sources).chain(trial.file.canonicalize()).collect()
}

/// Copies into `folder`, and returns the original folder that it mirrors.
pub fn copy<'a>(
    trials: impl Iterator<Item = &'a Trial>,
    settings: Option<&Path>,
    folder: &Path,
) -> io::Result<PathBuf> {
    let trials = trials.flat_map(Trial::with_references);
    let files: BTreeSet<_> = trials.flat_map(files_of).chain(settings.map(Path::to_owned)).collect();
    let root = paths::common_root(files.iter());
    for file in &files {
        let copy = folder.join(file.strip_prefix(root).unwrap_or(file));
        if file.is_dir() {
            fs::create_dir_all(copy)?;
        } else {
            fs::create_dir_all(copy.parent().unwrap_or(folder)).and_then(|()| fs::copy(file, copy))?;
        }
    }
    Ok(root.to_owned())
}
