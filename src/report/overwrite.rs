//! Keeps an output flag from replacing an input, or a file that is not of the flag's own kind.

use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;

use super::JSON_FILE;
use crate::error::{Error, Result};

#[derive(Clone, Copy, strum::Display)]
pub enum Format {
    #[strum(to_string = "JSON report")]
    Report,
    #[strum(to_string = "comparison")]
    Comparison,
    #[strum(to_string = "result of `blame`")]
    Blame,
    #[strum(to_string = "SARIF report")]
    Sarif,
    #[strum(to_string = "JUnit report")]
    Junit,
    #[strum(to_string = "summary")]
    Markdown,
    #[strum(to_string = "page")]
    Html,
}

pub const REPORT_VIEWS: [(&str, Format); 5] = [
    (JSON_FILE, Format::Report),
    ("report.sarif", Format::Sarif),
    ("junit.xml", Format::Junit),
    ("summary.md", Format::Markdown),
    ("index.html", Format::Html),
];
pub const COMPARISON_VIEWS: [(&str, Format); 3] =
    [("comparison.json", Format::Comparison), ("summary.md", Format::Markdown), ("index.html", Format::Html)];

impl Format {
    /// Whether warpcheck wrote a file, in this format.
    fn is_format_of(self, file: File) -> bool {
        const HEAD_BYTES: u64 = 4096;
        let has_keys = |keys: &[&str]| {
            let object: serde_json::Result<std::collections::HashMap<String, IgnoredAny>> =
                serde_json::from_reader(BufReader::new(&file));
            object.is_ok_and(|object| keys.iter().all(|key| object.contains_key(*key)))
        };
        let head = || {
            let mut head = Vec::new();
            (&file)
                .take(HEAD_BYTES)
                .read_to_end(&mut head)
                .map(|_| String::from_utf8_lossy(&head).into_owned())
                .unwrap_or_default()
        };
        match self {
            Format::Report => has_keys(&["schema", "environment", "trials"]),
            Format::Comparison => has_keys(&["schema", "compared", "changes"]),
            Format::Blame => has_keys(&["schema", "stage", "steps"]),
            Format::Sarif => serde_json::from_reader::<_, serde_json::Value>(BufReader::new(&file))
                .is_ok_and(|log| log["runs"][0]["tool"]["driver"]["name"] == "warpcheck"),
            Format::Junit => head().contains("<testsuites name=\"warpcheck\">"),
            Format::Markdown => head()
                .lines()
                .next()
                .is_some_and(|title| title.starts_with("## warpcheck: ") || title == "## warpcheck compare"),
            Format::Html => head().contains("<title>warpcheck"),
        }
    }
}

/// The files of a flag for one file and of a flag for a folder of views.
pub fn files(
    json: Option<(&PathBuf, Format)>,
    folder: Option<&PathBuf>,
    views: &[(&str, Format)],
) -> Vec<(PathBuf, Format)> {
    let in_folder =
        folder.into_iter().flat_map(|folder| views.iter().map(|&(name, format)| (folder.join(name), format)));
    json.map(|(path, format)| (path.clone(), format)).into_iter().chain(in_folder).collect()
}

/// Refuses before any work is done. `inputs` is called only if an output exists.
pub fn check(outputs: &[(PathBuf, Format)], inputs: impl FnOnce() -> Vec<PathBuf>) -> Result<()> {
    let identity =
        |path: &Path| fs::metadata(path).ok().filter(fs::Metadata::is_file).map(|file| (file.dev(), file.ino()));
    // /dev/stdout may lead to a file, which the shell has opened for this command.
    let is_stream = |path: &Path| {
        path.starts_with("/dev/stdout")
            || path.starts_with("/dev/stderr")
            || path.starts_with("/dev/fd")
            || path.starts_with("/proc")
    };
    let existing: Vec<_> = outputs.iter().filter(|(path, _)| identity(path).is_some() && !is_stream(path)).collect();
    let inputs: Vec<_> =
        if existing.is_empty() { Vec::new() } else { inputs().iter().map(|path| identity(path)).collect() };
    for (path, format) in existing {
        let refuse = |why: String| {
            Error::bad_input(format!("{} {why}, so it is not replaced; choose another name", path.display()))
        };
        let file = File::open(path).map_err(|cause| refuse(format!("cannot be read ({cause})")))?;
        if inputs.contains(&identity(path)) {
            return Err(refuse("is an input of this command".into()));
        } else if file.metadata().is_ok_and(|file| file.len() > 0) && !format.is_format_of(file) {
            return Err(refuse(format!("exists, and is no {format} of warpcheck's")));
        }
    }
    Ok(())
}
