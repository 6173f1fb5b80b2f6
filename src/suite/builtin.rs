//! The bundled suite, which is embedded in the executable.

use std::fs;
use std::path::{Path, PathBuf};

use include_dir::Dir;

use crate::error::{Doing, Error, Result};
use crate::output::paths;
use crate::output::words::short_digest;
use crate::toolkit;

const SETTINGS: &str = "warpcheck.toml";

/// The folders `cases` and `kernels`, and the settings beside them.
pub struct BundledSuite {
    pub cases: Dir<'static>,
    pub kernels: Dir<'static>,
    pub settings: &'static [u8],
}

fn files(suite: &BundledSuite) -> Vec<(PathBuf, &[u8])> {
    let (mut waiting, mut files) =
        (vec![("cases", &suite.cases), ("kernels", &suite.kernels)], vec![(SETTINGS.into(), suite.settings)]);
    while let Some((top, folder)) = waiting.pop() {
        waiting.extend(folder.dirs().map(|inner| (top, inner)));
        files.extend(folder.files().map(|file| (Path::new(top).join(file.path()), file.contents())));
    }
    files
}

/// Each file appears whole, since another run may be reading the folder.
fn write(folder: &Path, files: &[(PathBuf, &[u8])]) -> std::io::Result<()> {
    for (name, contents) in
        files.iter().filter(|(name, contents)| !fs::read(folder.join(name)).is_ok_and(|present| present == *contents))
    {
        paths::write_whole(&folder.join(name), contents)?;
    }
    Ok(())
}

/// Unpacks the suite in warpcheck's home, and returns its folder.
pub fn unpacked(suite: &BundledSuite) -> Result<PathBuf> {
    let files = files(suite);
    let digests: String =
        files.iter().map(|(name, contents)| format!("{}{}", name.display(), short_digest(contents))).collect();
    let folder = toolkit::home()?.join("builtin").join(short_digest(digests.as_bytes()));
    write(&folder, &files).doing(format!("unpack the bundled suite in {}", folder.display())).map(|()| folder)
}

/// Copies the suite to `folder`, and returns the number of files. An existing `warpcheck.toml` is kept. Any other
/// existing file that differs is an error.
pub fn copy_out(suite: &BundledSuite, folder: &Path) -> Result<usize> {
    let mut files = files(suite);
    files.retain(|(name, _)| name != Path::new(SETTINGS) || !folder.join(name).exists());
    if let Some((name, _)) =
        files.iter().find(|(name, contents)| fs::read(folder.join(name)).is_ok_and(|present| present != *contents))
    {
        return Err(Error::bad_input(format!(
            "{} exists, and differs; choose another folder",
            folder.join(name).display()
        )));
    }
    write(folder, &files)
        .map_err(|cause| Error::bad_input(format!("cannot write to {}: {cause}", folder.display())))?;
    Ok(files.len())
}
