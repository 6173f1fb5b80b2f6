//! The user's files that a build may read. NVRTC does not list them, so the sources are scanned.
//!
//! Conditions are ignored, which can only add files. The scan is repeated for every build, so a new header
//! that hides an old one is noticed too.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::Recipe;
use super::recipe::Unit;

/// Each file that the build may read, with its digest. This is `None` when they cannot all be known, as with `#include
/// MACRO`.
pub fn scan(recipe: &Recipe) -> Option<BTreeMap<PathBuf, blake3::Hash>> {
    let scanned = recipe.units.iter().map(|unit| scan_unit(unit, &recipe.folder));
    Some(scanned.collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
}

fn scan_unit(unit: &Unit, here: &Path) -> Option<BTreeMap<PathBuf, blake3::Hash>> {
    if unit.has_flag(&["-optf", "--options-file", "@"]) {
        return None;
    }
    let folders_in_flags = flag_values(unit, &["-I", "--include-path", "-isystem", "--system-include"]);
    let mut folders: Vec<_> = folders_in_flags.map(|folder| here.join(folder)).collect();
    folders.extend_from_slice(&unit.include);
    let candidates = |beside: &Path, name: &str| -> Vec<PathBuf> {
        let places = folders.iter().map(PathBuf::as_path).chain([beside]);
        // A link is not followed, since the compiler looks for its neighbours beside the link.
        let found = |path: PathBuf| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
        places.filter_map(|folder| found(folder.join(name))).filter(|path| path.is_file()).collect()
    };

    let mut waiting = vec![unit.source.clone()];
    waiting.extend(unit.preincluded.iter().flat_map(|name| candidates(here, &name.to_string_lossy())));
    waiting.extend(flag_values(unit, &["-include", "--pre-include"]).flat_map(|name| candidates(here, name)));
    let mut files = BTreeMap::new();
    while let Some(path) = waiting.pop() {
        if files.contains_key(&path) {
            continue;
        }
        let bytes = fs::read(&path).ok()?;
        for name in included_names(&String::from_utf8_lossy(&bytes)) {
            waiting.extend(candidates(path.parent()?, name?));
        }
        files.insert(path, blake3::hash(&bytes));
    }
    Some(files)
}

/// The sources, and those of the user's headers that can be known.
pub fn users_files(recipe: &Recipe) -> Vec<PathBuf> {
    scan(recipe).map_or_else(|| recipe.sources().cloned().collect(), |files| files.into_keys().collect())
}

pub(super) fn users_texts(recipe: &Recipe) -> Vec<String> {
    users_files(recipe).iter().map(|file| String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into()).collect()
}

/// The values of options written as `-Ia`, `-I=a,b` or `-I a`.
fn flag_values<'a>(unit: &'a Unit, options: &'a [&str]) -> impl Iterator<Item = &'a str> {
    let values = unit.flags.iter().enumerate().filter_map(|(at, flag)| {
        match options.iter().find_map(|option| flag.strip_prefix(option))? {
            "" => unit.flags.get(at + 1).map(String::as_str),
            attached => Some(attached.trim_start_matches(['=', ' '])),
        }
    });
    values.flat_map(|value| value.split(','))
}

/// The names that a file includes. A name that a macro gives is `None`.
pub(super) fn included_names(text: &str) -> Vec<Option<&str>> {
    let mut names = Vec::new();
    for (at, word) in text.match_indices("include") {
        let before = text[..at].trim_end_matches([' ', '\t']);
        if before.ends_with('#') || before.ends_with("__has_") {
            let rest = text[at + word.len()..].trim_start_matches("_next").trim_start_matches([' ', '\t', '(']);
            let is_commented = before.rsplit('\n').next().is_some_and(|line| line.contains("//"));
            match rest.strip_prefix(['"', '<']).and_then(|name| name.split(['"', '>']).next()) {
                Some(name) => names.push(Some(name)),
                None if is_commented || before.ends_with("__has_") => {}
                None => names.push(None),
            }
        }
    }
    names
}
