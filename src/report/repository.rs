//! Paths from the root of the repository, which is how code scanning and annotations name files.

use std::env;
use std::path::{Component, Path, PathBuf};

use super::Report;

/// The current folder within its repository, if it is in one.
pub fn current_folder() -> Option<String> {
    let here = env::current_dir().ok()?;
    let checkout = ["GITHUB_WORKSPACE", "CI_PROJECT_DIR"]
        .into_iter()
        .filter_map(|name| Path::new(&env::var_os(name)?).canonicalize().ok());
    let mut roots = checkout.chain(here.ancestors().filter(|folder| folder.join(".git").exists()).map(Path::to_owned));
    roots.find_map(|root| Some(here.strip_prefix(root).ok()?.display().to_string()))
}

impl Report {
    /// One of the report's paths as seen from the root, unless it leads out of the repository.
    pub(super) fn path_in_repository(&self, file: &str) -> Option<String> {
        let mut path = PathBuf::from(self.folder.as_deref().unwrap_or_default());
        for part in Path::new(file).components() {
            match part {
                Component::Normal(name) => path.push(name),
                Component::CurDir => {}
                Component::ParentDir if path.pop() => {}
                _ => return None,
            }
        }
        Some(path.display().to_string())
    }
}
