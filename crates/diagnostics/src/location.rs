//! A place in a source file.

use std::path::Path;
use std::{env, fs};

use serde::{Deserialize, Serialize};

use crate::words;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Location {
    pub file: String,
    pub line: u32,
    /// The compiler's line, where that is a later one of the `asm` statement that starts at `line`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operand_line: Option<u32>,
    /// The line itself, so that a report reads the same without the sources.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// The line is background, such as where a buffer was allocated, and not where the fault happens.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub context: bool,
    /// The user's calls that were inlined to reach the line, innermost first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inlined_at: Vec<Location>,
}

impl Location {
    pub fn new(file: &Path, line: u32) -> Self {
        Self::in_text(file, line, &String::from_utf8_lossy(&fs::read(file).unwrap_or_default()))
    }

    pub fn in_text(file: &Path, line: u32, text: &str) -> Self {
        let lines: Vec<_> = text.trim_start_matches('\u{feff}').lines().take(line as usize).collect();
        let lines = if lines.len() == line as usize { &lines[..] } else { &[] };
        // The compiler puts an `asm` statement at the line of its last operand, which does not show the instruction.
        let continued = lines.iter().rev().take_while(|text| text.trim_start().starts_with([':', '"'])).count();
        let start = lines.iter().rev().nth(continued).filter(|text| continued > 0 && starts_asm(text));
        Location {
            file: relative_path(file),
            line: line - start.map_or(0, |_| continued as u32),
            operand_line: start.map(|_| line),
            text: start.or(lines.last()).map(|text| words::clipped(text, 400)),
            ..Location::default()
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

fn starts_asm(line: &str) -> bool {
    line.split(|letter: char| !letter.is_alphanumeric()).any(|word| word == "asm")
}

/// A path as seen from the current folder, so that a report names no user and can be shared.
pub fn relative_path(path: &Path) -> String {
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let relative = env::current_dir().ok().and_then(|here| pathdiff::diff_paths(&path, here));
    relative.unwrap_or(path).display().to_string()
}
