//! Paths as reports show them, and files that appear whole.

use std::path::{Component, Path, PathBuf};
use std::{env, fs, io};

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

/// Whether a name leads nowhere but down from a folder.
pub fn stays_inside(name: &Path) -> bool {
    name.components().all(|part| matches!(part, Component::Normal(_)))
}

/// Whether a file's name ends in one of these, in any case.
pub fn has_ending(path: &Path, endings: &[&str]) -> bool {
    path.extension().is_some_and(|ending| endings.iter().any(|known| ending.eq_ignore_ascii_case(known)))
}

/// Whether a file starts with UTF-16's byte order mark.
pub fn is_utf16(path: &Path) -> bool {
    let mut start = [0; 2];
    let read = fs::File::open(path).and_then(|mut file| io::Read::read_exact(&mut file, &mut start));
    read.is_ok() && matches!(start, [0xff, 0xfe] | [0xfe, 0xff])
}

/// The deepest folder that holds all of these.
pub fn common_root<'a>(paths: impl Iterator<Item = &'a PathBuf> + Clone) -> &'a Path {
    let holds_all = |root: &&Path| root.is_dir() && paths.clone().all(|path| path.starts_with(root));
    paths.clone().next().and_then(|first| first.ancestors().find(holds_all)).unwrap_or(Path::new("/"))
}

/// Writes a file so that a reader finds the old one or the new one, never half of it.
pub fn write_whole(path: &Path, contents: &[u8]) -> io::Result<()> {
    write_together(&[(path.to_owned(), contents)])
}

/// No file is replaced until all have been written, so a full disk leaves no mix of old and new.
pub fn write_together(files: &[(PathBuf, impl AsRef<[u8]>)]) -> io::Result<()> {
    let mut partials = Vec::new();
    for (path, contents) in files {
        // /dev/stdout and the like are written through, not replaced.
        if fs::symlink_metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
            fs::write(path, contents)?;
            continue;
        }
        let folder = std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
        fs::create_dir_all(&folder)?;
        let mut partial = tempfile::Builder::new().make_in(folder, |name| fs::File::create_new(name))?;
        io::Write::write_all(partial.as_file_mut(), contents.as_ref())?;
        partials.push((partial, path));
    }
    partials.into_iter().try_for_each(|(partial, path)| Ok(partial.persist(path).map(drop)?))
}
