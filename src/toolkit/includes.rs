//! The user's files that a build may read. NVRTC does not list them, so the sources are scanned.
//!
//! Conditions are ignored, which can only add files. The scan is repeated for every build, so a new header
//! that hides an old one is noticed too.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::Recipe;

/// Each file with its digest, or nothing when they cannot all be known, as with `#include MACRO`.
pub fn scan(recipe: &Recipe) -> Option<BTreeMap<PathBuf, blake3::Hash>> {
    if recipe.has_flag(&["-optf", "--options-file", "@"]) {
        return None;
    }
    let folders_in_flags = flag_values(recipe, &["-I", "--include-path", "-isystem", "--system-include"]);
    let mut folders: Vec<_> = folders_in_flags.map(|folder| recipe.folder.join(folder)).collect();
    folders.extend_from_slice(&recipe.include);
    let candidates = |beside: &Path, name: &str| -> Vec<PathBuf> {
        let places = folders.iter().map(PathBuf::as_path).chain([beside]);
        places.filter_map(|folder| folder.join(name).canonicalize().ok()).filter(|path| path.is_file()).collect()
    };

    let mut waiting = recipe.sources.clone();
    waiting
        .extend(flag_values(recipe, &["-include", "--pre-include"]).flat_map(|name| candidates(&recipe.folder, name)));
    let mut files = BTreeMap::new();
    while let Some(path) = waiting.pop() {
        if files.contains_key(&path) {
            continue;
        }
        let bytes = fs::read(&path).ok()?;
        for name in included_names(&String::from_utf8_lossy(&bytes))? {
            waiting.extend(candidates(path.parent()?, name));
        }
        files.insert(path, blake3::hash(&bytes));
    }
    Some(files)
}

/// The sources, and those of the user's headers that can be known.
pub fn users_files(recipe: &Recipe) -> Vec<PathBuf> {
    scan(recipe).map_or_else(|| recipe.sources.clone(), |files| files.into_keys().collect())
}

/// The values of options written as `-Ia`, `-I=a,b` or `-I a`.
fn flag_values<'a>(recipe: &'a Recipe, options: &'a [&str]) -> impl Iterator<Item = &'a str> {
    let values = recipe.flags.iter().enumerate().filter_map(|(at, flag)| {
        match options.iter().find_map(|option| flag.strip_prefix(option))? {
            "" => recipe.flags.get(at + 1).map(String::as_str),
            attached => Some(attached.trim_start_matches(['=', ' '])),
        }
    });
    values.flat_map(|value| value.split(','))
}

fn included_names(text: &str) -> Option<Vec<&str>> {
    let mut names = Vec::new();
    for (at, word) in text.match_indices("include") {
        let before = text[..at].trim_end_matches([' ', '\t']);
        if before.ends_with('#') || before.ends_with("__has_") {
            let rest = text[at + word.len()..].trim_start_matches("_next").trim_start_matches([' ', '\t', '(']);
            let is_commented = before.rsplit('\n').next().is_some_and(|line| line.contains("//"));
            match rest.strip_prefix(['"', '<']).and_then(|name| name.split(['"', '>']).next()) {
                Some(name) => names.push(name),
                None if is_commented || before.ends_with("__has_") => {}
                None => return None,
            }
        }
    }
    Some(names)
}
