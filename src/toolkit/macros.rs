//! Macros that a case defines and no source mentions. A misspelt one means that the wrong build is tested.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use walkdir::WalkDir;
use warpcheck_diagnostics::{Finding, Kind, Witness, words};

use super::{Recipe, Toolkit, flags, includes};
use crate::case::{Trial, Unused};
use crate::error::{Text, nearest_name};

fn names_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character| !words::is_name_character(character)).filter(|word| !word.is_empty())
}

/// The macros in a trial's `defines` and `flags`, each with its value.
fn defined_by(trial: &Trial) -> Vec<(Text, String)> {
    let keys = &trial.variant.build;
    let value = |text: &Text| trial.substitute(text).map(|text| text.value).unwrap_or_default();
    let mut macros: Vec<_> = keys.defines.iter().map(|(name, text)| (name.clone(), value(text))).collect();
    for text in &keys.flags {
        for define in flags::split(&value(text)).iter().filter_map(|flag| flag.strip_prefix("-D")) {
            let (name, value) = define.split_once('=').unwrap_or((define, ""));
            macros.push((Text { value: name.to_owned(), span: text.span.clone() }, value.to_owned()));
        }
    }
    macros.iter_mut().for_each(|(name, _)| name.value.truncate(name.value.find('(').unwrap_or(name.value.len())));
    // The C library's own switches start with `_`, except this one.
    macros.retain(|(name, _)| words::is_name(&name.value) && !name.value.starts_with('_') && name.value != "NDEBUG");
    macros
}

/// Adds to the trials of one case the macros that none of their sources mentions.
pub fn note_unused_macros(trials: &mut [Trial]) {
    let (mut mentioned, mut scanned) = (HashSet::<String>::new(), HashSet::new());
    for trial in &*trials {
        let macros = defined_by(trial);
        mentioned.extend(macros.iter().flat_map(|(_, value)| names_in(value)).map(str::to_owned));
        if macros.iter().all(|(name, _)| mentioned.contains(&name.value)) {
            continue;
        }
        let Ok(recipe) = Recipe::of(trial) else { return };
        mentioned.extend(recipe.instances.iter().flat_map(|name| names_in(name)).map(str::to_owned));
        mentioned.extend(recipe.callers.iter().flat_map(|caller| names_in(&caller.function)).map(str::to_owned));
        // Some header cannot be known, and it may mention any macro.
        let Some(files) = includes::scan(&recipe) else { return };
        for file in files.into_keys().filter(|file| scanned.insert(file.clone())) {
            mentioned
                .extend(names_in(&String::from_utf8_lossy(&fs::read(file).unwrap_or_default())).map(str::to_owned));
        }
    }
    for trial in trials {
        let unused = defined_by(trial).into_iter().filter(|(name, _)| !mentioned.contains(&name.value));
        trial.unused.extend(unused.map(|(name, _)| Unused::Macro(name)));
    }
}

/// The warnings for a trial's unused names. A macro may still be meant for the toolkit's headers or an installed
/// library's.
pub fn unused_names(trial: &Trial, toolkit: Option<&Toolkit>) -> Vec<Finding> {
    let Some(recipe) = (!trial.unused.is_empty()).then(|| Recipe::of(trial).ok()).flatten() else { return Vec::new() };
    let texts = includes::users_texts(&recipe);
    let libraries = texts.iter().flat_map(|text| includes::included_names(text)).flatten();
    let libraries = libraries.filter_map(|header| Some(header.split_once('/')?.0)).filter(|name| words::is_name(name));
    let installed =
        libraries.flat_map(|name| ["/usr/include", "/usr/local/include"].map(|root| Path::new(root).join(name)));
    let folders: Vec<_> = toolkit.into_iter().flat_map(|toolkit| toolkit.include.clone()).chain(installed).collect();
    let finding = |unused: &Unused| {
        let (name, message, help) = match unused {
            Unused::Parameter(name) => {
                let help = format!(
                    "use it, as in defines.{} = \"{{{}}}\", or take it out",
                    name.value.to_uppercase(),
                    name.value
                );
                (name, format!("nothing uses the parameter `{}`, so it changes no trial", name.value), help)
            }
            Unused::Macro(name) if folders.iter().any(|folder| is_tested_in(folder, &name.value)) => return None,
            Unused::Macro(name) => {
                let tested: Vec<_> = texts.iter().flat_map(|text| tested_macros(text)).map(str::to_owned).collect();
                let help = nearest_name(&name.value, &tested)
                    .map_or("check its spelling, or take it out".into(), |nearest| {
                        format!("did you mean `{nearest}`?")
                    });
                (name, format!("no source mentions the macro `{}`, so it does not change the build", name.value), help)
            }
        };
        let at = name.span.file.path.exists().then(|| name.span.location());
        Some(Finding::new(Witness::Compiler, Kind::UnusedName, message).about_object(&name.value).at(at).help(help))
    };
    trial.unused.iter().filter_map(finding).collect()
}

/// The names in a file's preprocessor conditions.
fn tested_macros(text: &str) -> impl Iterator<Item = &str> {
    let is_condition = |line: &&str| {
        let directive = line.trim_start().strip_prefix('#').unwrap_or_default().trim_start();
        directive.starts_with("if") || directive.starts_with("elif") || line.contains("defined(")
    };
    text.lines().filter(is_condition).flat_map(names_in)
}

fn is_tested_in(folder: &Path, name: &str) -> bool {
    static TESTED: Mutex<BTreeMap<PathBuf, HashSet<String>>> = Mutex::new(BTreeMap::new());
    let read = || {
        let texts =
            WalkDir::new(folder).into_iter().flatten().filter_map(|entry| fs::read_to_string(entry.path()).ok());
        texts.flat_map(|text| tested_macros(&text).map(str::to_owned).collect::<Vec<_>>()).collect()
    };
    TESTED.lock().unwrap_or_else(PoisonError::into_inner).entry(folder.to_owned()).or_insert_with(read).contains(name)
}
