//! Paths as reports show them: relative, so that a report names no user and can be shared.

use std::env;
use std::path::Path;

pub fn relative(path: &Path) -> String {
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let relative = env::current_dir().ok().and_then(|here| pathdiff::diff_paths(&path, here));
    relative.unwrap_or(path).display().to_string()
}

/// Shortens the paths inside a tool's message.
pub fn relative_in(text: &str) -> String {
    let mut text = text.to_owned();
    for (folder, stand_in) in [(env::current_dir().ok(), ""), (env::home_dir(), "~/")] {
        if let Some(folder) = folder.filter(|folder| folder.parent().is_some()) {
            text = text.replace(&format!("{}/", folder.display()), stand_in);
        }
    }
    text
}
