//! Sources that are compiled already, and need no toolkit.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use warpcheck_ptx::binary::FatBinary;

use super::build::PTX;
use super::cache::{Cache, WRITING};
use super::{Build, BuildFailure};
use crate::error::Doing;

#[derive(Clone, Copy, PartialEq, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum Prebuilt {
    Ptx,
    Cubin,
    Fatbin,
}

impl Prebuilt {
    pub fn of(source: &Path) -> Option<Prebuilt> {
        source.extension()?.to_str()?.parse().ok()
    }

    /// Whether the source has no PTX for the CPU engine. A damaged file gives false, so that its damage is reported on
    /// any machine.
    pub fn is_machine_code(source: &Path) -> bool {
        // The answer is cached, since every trial of a case asks.
        static KNOWN: Mutex<BTreeMap<PathBuf, bool>> = Mutex::new(BTreeMap::new());
        let bytes = || fs::read(source).unwrap_or_default();
        *KNOWN.lock().unwrap_or_else(PoisonError::into_inner).entry(source.to_owned()).or_insert_with(|| {
            match Prebuilt::of(source) {
                Some(Prebuilt::Cubin) => warpcheck_ptx::binary::declarations(&bytes()).is_ok(),
                Some(Prebuilt::Fatbin) => FatBinary::parse(&bytes()).is_ok_and(|fat| !fat.has_ptx()),
                _ => false,
            }
        })
    }

    pub fn build(self, source: &Path) -> Result<Build, BuildFailure> {
        let (ptx, binary) = match self {
            Prebuilt::Ptx => (Some(source.to_owned()), None),
            Prebuilt::Cubin => (None, Some(source.to_owned())),
            Prebuilt::Fatbin => {
                let bytes = fs::read(source).doing(format!("read {}", source.display()))?;
                let text = FatBinary::parse(&bytes).and_then(|fat| fat.ptx()).map_err(BuildFailure::Damaged)?;
                (text.map(|text| keep(&text)).transpose()?, Some(source.to_owned()))
            }
        };
        Ok(Build { ptx, binary, ..Build::default() })
    }
}

/// Puts the PTX in the cache. Findings point into it where it has no line information, so it must outlive the run.
fn keep(text: &[u8]) -> crate::error::Result<PathBuf> {
    Cache::file(&blake3::hash(text), PTX, |_, file| fs::write(file, text).doing(WRITING))
}
