//! Builds that are made on one machine and run on another, with a copy of their cases.

mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
pub use write::build_bundle;

use super::Machine;
use super::machine::Refusal;
use super::prepare::NotReady;
use crate::case::{Arch, Trial, Version};
use crate::engine::Engine;
use crate::exit::{Error, Result};
use crate::toolkit::{self, Build, Provenance, Recipe};
use warpcheck_diagnostics::Finding;
use warpcheck_diagnostics::words;

const MANIFEST: &str = "warpcheck-builds.json";
const PROJECT: &str = "project";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u32,
    arch: Arch,
    toolkits: Vec<String>,
    /// By name. Paths are within the copy of the project.
    cases: BTreeMap<String, PathBuf>,
    settings: Option<PathBuf>,
    /// The names of those that were chosen.
    trials: BTreeSet<String>,
    /// By a trial's identity.
    entries: BTreeMap<String, Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    sources: String,
    /// One for each of the toolkits.
    outcomes: Vec<Outcome>,
}

#[derive(Serialize, Deserialize)]
enum Outcome {
    Built(Vec<Stored>),
    Rejected(Box<Finding>),
    Refused(Refusal),
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stored {
    engine: Engine,
    folder: String,
    /// Of the products, which a copy between machines may have cut short.
    digest: String,
    made_by: Provenance,
}

pub struct Bundle {
    folder: PathBuf,
    manifest: Manifest,
    /// The cases are the user's own, which may have changed since the build.
    pub may_be_stale: bool,
}

fn identity(trial: &Trial) -> String {
    let params = trial.params.iter().map(|(name, value)| format!("{name}={value}"));
    format!("{}::{}::{}", trial.case, trial.variant.name.as_deref().unwrap_or_default(), words::joined(params))
}

fn digest_of_files(mut files: Vec<PathBuf>) -> String {
    files.sort_by_key(|file| file.file_name().map(ToOwned::to_owned));
    let digests: Vec<_> = files.iter().map(|file| fs::read(file).ok().map(|bytes| blake3::hash(&bytes))).collect();
    blake3::hash(format!("{digests:?}").as_bytes()).to_string()
}

fn digest_of_sources(trial: &Trial) -> String {
    let recipe = Recipe::of(trial).ok();
    let sources = recipe.iter().flat_map(toolkit::users_files).chain([trial.file.clone()]).collect();
    // The project's defaults and compile_commands.json change a build too, without changing these files.
    let flags: Vec<_> = recipe.iter().flat_map(|recipe| &recipe.units).map(|unit| unit.shown_flags()).collect();
    words::digest(format!("{}{flags:?}", digest_of_files(sources)).as_bytes())
}

fn products(folder: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    files.filter(|file| !file.ends_with(toolkit::CACHE_MANIFEST)).collect()
}

impl Bundle {
    pub fn open(folder: &Path, may_be_stale: bool) -> Result<Bundle> {
        let unusable = |cause: String| {
            Error::bad_input(format!("{} is no folder from `warpcheck build`: {cause}", folder.display()))
        };
        let text = fs::read(folder.join(MANIFEST)).map_err(|cause| unusable(format!("{MANIFEST}: {cause}")))?;
        let json: serde_json::Value = serde_json::from_slice(&text).map_err(|cause| unusable(cause.to_string()))?;
        if json["format"] != FORMAT {
            return Err(Error::bad_input(format!(
                "{} is from another version of warpcheck; build it again",
                folder.display()
            )));
        }
        let manifest = serde_json::from_value(json).map_err(|cause| unusable(cause.to_string()))?;
        Ok(Bundle {
            folder: folder.canonicalize().map_err(|cause| unusable(cause.to_string()))?,
            manifest,
            may_be_stale,
        })
    }

    pub fn toolkits(&self) -> impl Iterator<Item = Version> {
        self.manifest.toolkits.iter().filter_map(|version| version.parse().ok())
    }

    pub fn cases(&self) -> BTreeMap<String, PathBuf> {
        self.manifest.cases.iter().map(|(name, path)| (name.clone(), self.folder.join(PROJECT).join(path))).collect()
    }

    pub fn has(&self, trial: &Trial) -> bool {
        self.manifest.trials.contains(&trial.name)
    }

    pub fn settings(&self) -> Option<PathBuf> {
        self.manifest.settings.as_ref().map(|path| self.folder.join(PROJECT).join(path))
    }

    /// Nothing for an engine that it has no build for.
    pub(super) fn find(
        &self,
        trial: &Trial,
        machine: &Machine,
        engine: Engine,
    ) -> std::result::Result<Option<&Stored>, NotReady> {
        let error = |reason: String| NotReady::from(Refusal::Error(reason));
        let entry = self
            .manifest
            .entries
            .get(&identity(trial))
            .filter(|entry| !self.may_be_stale || entry.sources == digest_of_sources(trial));
        let entry = entry
            .ok_or_else(|| error("its case or its sources are not those that were prebuilt; build again".into()))?;
        if let Some(card) = machine.card().filter(|card| card.arch != self.manifest.arch) {
            return Err(error(format!("it was prebuilt for {}, and the GPU is {}", self.manifest.arch, card.arch)));
        }
        let version = &machine.toolkit.as_ref().map_err(|reason| error(reason.clone()))?.version;
        match self.toolkits().zip(&entry.outcomes).find(|(each, _)| each == version).map(|(_, outcome)| outcome) {
            Some(Outcome::Built(builds)) => Ok(builds.iter().find(|build| build.engine == engine)),
            Some(Outcome::Rejected(finding)) => Err(NotReady::Rejected(finding.clone())),
            Some(Outcome::Refused(refusal)) => Err(refusal.clone().into()),
            None => Err(error(format!("it was not prebuilt with CUDA {version}"))),
        }
    }

    pub(super) fn load(&self, stored: &Stored) -> Result<Build> {
        let folder = self.folder.join("builds").join(&stored.folder);
        if digest_of_files(products(&folder)) != stored.digest {
            return Err(Error::could_not_check(format!(
                "the prebuilt {} is damaged; copy it again",
                crate::paths::relative(&folder)
            )));
        }
        let build = Build::in_folder(&folder, stored.made_by.clone());
        // CI's archives drop the right to execute.
        let _may_be_read_only =
            fs::set_permissions(build.host_code(), std::os::unix::fs::PermissionsExt::from_mode(0o755));
        Ok(build)
    }
}
