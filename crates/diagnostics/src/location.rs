//! A place in a source file.

use std::path::Path;
use std::{env, fs};

use serde::{Deserialize, Serialize};

use crate::words;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Location {
    pub file: String,
    pub line: u32,
    /// The line itself, so that a report reads the same without the sources.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// The line is background, such as where a buffer was allocated, and not where the fault happens.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub context: bool,
}

impl Location {
    pub fn new(file: &Path, line: u32) -> Self {
        Self::in_text(file, line, &String::from_utf8_lossy(&fs::read(file).unwrap_or_default()))
    }

    pub fn in_text(file: &Path, line: u32, text: &str) -> Self {
        let text =
            line.checked_sub(1).and_then(|index| text.trim_start_matches('\u{feff}').lines().nth(index as usize));
        Location {
            file: relative_path(file),
            line,
            text: text.map(|text| words::clipped(text, 400)),
            label: None,
            context: false,
        }
    }

    pub fn labelled(self, label: impl Into<String>) -> Self {
        Location { label: Some(label.into()), ..self }
    }

    pub fn into_context(self, label: impl Into<String>) -> Self {
        Location { context: true, ..self.labelled(label) }
    }

    pub fn same_line(&self, other: &Location) -> bool {
        self.line == other.line && self.file == other.file
    }
}

/// A path as seen from the current folder, so that a report names no user and can be shared.
pub fn relative_path(path: &Path) -> String {
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let relative = env::current_dir().ok().and_then(|here| pathdiff::diff_paths(&path, here));
    relative.unwrap_or(path).display().to_string()
}
