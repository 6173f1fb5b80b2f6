//! Builds on disk, each in a folder named by a digest of what went into it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::case::{Arch, Compiler};
use crate::error::{Doing, Result};

pub const MANIFEST: &str = "manifest.json";
pub const WRITING: &str = "write to the build cache";
/// A scratch folder of this age was left by a run that was killed.
const ABANDONED: Duration = Duration::from_secs(7 * 24 * 3600);

/// The compiler and the architecture, or `None` for a file of warpcheck's own.
type MadeBy = Option<(Compiler, Arch)>;

#[derive(Serialize, Deserialize)]
struct Manifest {
    made_by: MadeBy,
    /// The products, by name, and the headers that the compiler listed, by absolute path.
    digests: BTreeMap<PathBuf, String>,
}

fn digest(path: &Path) -> std::io::Result<String> {
    Ok(blake3::hash(&fs::read(path)?).to_string())
}

/// The cache's folder, if builds can be written there.
pub fn check_cache() -> Result<PathBuf> {
    let cache = Cache::open()?;
    cache.scratch().map(|_| cache.0)
}

pub struct Cache(PathBuf);

impl Cache {
    pub fn open() -> Result<Cache> {
        let folder = super::home()?.join("builds");
        fs::create_dir_all(&folder).doing(format!("create the build cache {}", folder.display()))?;
        Ok(Cache(folder))
    }

    /// An entry's folder and how it was compiled, unless one of its files is damaged or a header has changed.
    pub fn get(&self, key: &blake3::Hash) -> Option<(PathBuf, MadeBy)> {
        let folder = self.0.join(key.to_string());
        let manifest: Manifest = serde_json::from_slice(&fs::read(folder.join(MANIFEST)).ok()?).ok()?;
        let is_intact = manifest
            .digests
            .iter()
            .all(|(path, recorded)| digest(&folder.join(path)).is_ok_and(|now| now == *recorded));
        is_intact.then_some((folder, manifest.made_by))
    }

    /// The path of a cached file. If the cache lacks it, `make` writes it, given a scratch folder and the path to
    /// write.
    pub fn file(key: &blake3::Hash, name: &str, make: impl FnOnce(&Path, &Path) -> Result<()>) -> Result<PathBuf> {
        let cache = Cache::open()?;
        if let Some((folder, _)) = cache.get(key) {
            return Ok(folder.join(name));
        }
        let (scratch, products) = cache.scratch()?;
        make(scratch.path(), &products.join(name))?;
        Ok(cache.put(key, &products, None, Vec::new())?.join(name))
    }

    /// A scratch folder, and a folder within it for the products.
    pub fn scratch(&self) -> Result<(TempDir, PathBuf)> {
        let parent = self.0.join(".partial");
        let is_abandoned = |entry: &fs::DirEntry| {
            entry
                .metadata()
                .and_then(|each| each.modified())
                .is_ok_and(|at| at.elapsed().is_ok_and(|age| age > ABANDONED))
        };
        for entry in fs::read_dir(&parent).into_iter().flatten().flatten().filter(is_abandoned) {
            let _another_run_may_be_at_it = fs::remove_dir_all(entry.path());
        }
        let make = || -> std::io::Result<_> {
            let scratch = fs::create_dir_all(&parent).and_then(|()| TempDir::new_in(&parent))?;
            let products = scratch.path().join("products");
            fs::create_dir(&products).map(|()| (scratch, products))
        };
        make().doing(format!("{WRITING} {}, which WARPCHECK_HOME can move", self.0.display()))
    }

    /// Publishes the files in `products` in one step.
    pub fn put(&self, key: &blake3::Hash, products: &Path, made_by: MadeBy, headers: Vec<PathBuf>) -> Result<PathBuf> {
        let folder = self.0.join(key.to_string());
        let publish = || -> std::io::Result<()> {
            let names = fs::read_dir(products)?.flatten().map(|entry| PathBuf::from(entry.file_name()));
            let digests = names.chain(headers).map(|path| Ok((path.clone(), digest(&products.join(path))?)));
            let manifest = Manifest { made_by, digests: digests.collect::<std::io::Result<_>>()? };
            fs::write(products.join(MANIFEST), serde_json::to_vec(&manifest)?)?;

            // Another run may be using an intact entry that it published meanwhile, so only a stale one is replaced.
            let lock = fs::File::create(self.0.join(".lock"))?;
            lock.lock()?;
            if self.get(key).is_none() {
                let _usually_absent = fs::remove_dir_all(&folder);
                fs::rename(products, &folder)?;
            }
            Ok(())
        };
        publish().doing(format!("{WRITING} {}", self.0.display()))?;
        Ok(folder)
    }
}
