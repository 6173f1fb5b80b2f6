//! The folder that `warpcheck build` writes and `test --prebuilt` reads: builds for another machine, with a copy of
//! their cases.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use warpcheck_diagnostics::{Finding, relative_path, words};

use crate::case::{Arch, TARGET_MARK, Trial, Version};
use crate::engine::Engine;
use crate::error::{Error, Refusal, Result};
use crate::output::words::short_digest;
use crate::toolkit::{self, Build, Provenance, Recipe};

pub const MANIFEST: &str = "warpcheck-builds.json";
pub const PROJECT: &str = "project";
pub const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub arch: Arch,
    pub toolkits: Vec<String>,
    /// Each case's path within the copy of the project, by the case's name.
    pub cases: BTreeMap<String, PathBuf>,
    pub settings: Option<PathBuf>,
    /// The names of the trials that were selected for the build.
    pub trials: BTreeSet<String>,
    /// The builds of each trial, by its `identity`.
    pub entries: BTreeMap<String, Entry>,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub sources: String,
    /// One outcome for each of the manifest's toolkits.
    pub outcomes: Vec<BuildOutcome>,
}

#[derive(Serialize, Deserialize)]
pub enum BuildOutcome {
    Built(Vec<StoredBuild>),
    Rejected(Box<Finding>),
    Refused(Refusal),
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StoredBuild {
    pub engine: Engine,
    pub folder: String,
    /// A digest of the build's files, which a copy between machines may have cut short.
    pub digest: String,
    pub made_by: Provenance,
}

pub struct Archive {
    folder: PathBuf,
    manifest: Manifest,
    /// The cases are the user's own and not the archive's copy, so they may have changed since the build.
    pub may_be_stale: bool,
}

pub fn identity(trial: &Trial) -> String {
    let params = trial.params.iter().map(|(name, value)| format!("{name}={value}"));
    let target = trial.target.as_ref().map(|target| format!("{TARGET_MARK}{target}")).unwrap_or_default();
    format!("{}::{}::{}{target}", trial.case, trial.variant.name.as_deref().unwrap_or_default(), words::joined(params))
}

pub fn digest_of_files(mut files: Vec<PathBuf>) -> String {
    files.sort_by_key(|file| file.file_name().map(ToOwned::to_owned));
    let digests: Vec<_> = files.iter().map(|file| fs::read(file).ok().map(|bytes| blake3::hash(&bytes))).collect();
    blake3::hash(format!("{digests:?}").as_bytes()).to_string()
}

pub fn digest_of_sources(trial: &Trial) -> String {
    let recipe = Recipe::of(trial).ok();
    let sources = recipe.iter().flat_map(toolkit::users_files).chain([trial.file.clone()]).collect();
    // The project's defaults and compile_commands.json change a build too, without changing these files.
    let flags: Vec<_> = recipe.iter().flat_map(|recipe| &recipe.units).map(|unit| unit.shown_flags()).collect();
    short_digest(format!("{}{flags:?}", digest_of_files(sources)).as_bytes())
}

pub fn products(folder: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    files.filter(|file| !file.ends_with(toolkit::CACHE_MANIFEST)).collect()
}

impl Archive {
    pub fn open(folder: &Path, may_be_stale: bool) -> Result<Archive> {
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
        Ok(Archive {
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

    /// The trial, and the same trial for other targets, as far as they were selected for the build.
    pub fn trials_like(&self, trial: &Trial) -> Vec<Trial> {
        let start = format!("{}{TARGET_MARK}", trial.name);
        let targets = self.manifest.trials.range(start.clone()..).map_while(|name| name.strip_prefix(&start));
        let own = self.manifest.trials.contains(&trial.name).then(|| trial.clone());
        own.into_iter().chain(targets.map(|target| trial.for_target(target))).collect()
    }

    pub fn settings(&self) -> Option<PathBuf> {
        self.manifest.settings.as_ref().map(|path| self.folder.join(PROJECT).join(path))
    }

    /// How a trial's build went with one toolkit. The error says why the archive cannot run it on a GPU of `arch`.
    pub fn find(
        &self,
        trial: &Trial,
        arch: Option<Arch>,
        version: &Version,
    ) -> std::result::Result<&BuildOutcome, String> {
        let entry = self.manifest.entries.get(&identity(trial));
        let entry = entry
            .filter(|entry| !self.may_be_stale || entry.sources == digest_of_sources(trial))
            .ok_or("its case or its sources are not those that were prebuilt; build again")?;
        if let Some(arch) = arch.filter(|&arch| arch.number != self.manifest.arch.number) {
            return Err(format!("it was prebuilt for {}, and the GPU is {arch}", self.manifest.arch));
        }
        let outcome = self.toolkits().zip(&entry.outcomes).find(|(each, _)| each == version);
        outcome.map(|(_, outcome)| outcome).ok_or_else(|| format!("it was not prebuilt with CUDA {version}"))
    }

    pub fn load(&self, stored: &StoredBuild) -> Result<Build> {
        let folder = self.folder.join("builds").join(&stored.folder);
        if digest_of_files(products(&folder)) != stored.digest {
            return Err(Error::could_not_check(format!(
                "the prebuilt {} is damaged; copy it again",
                relative_path(&folder)
            )));
        }
        let build = Build::in_folder(&folder, stored.made_by.clone());
        // A CI system's artifacts lose the permission to execute.
        let _may_be_read_only =
            fs::set_permissions(build.host_code(), std::os::unix::fs::PermissionsExt::from_mode(0o755));
        Ok(build)
    }
}
