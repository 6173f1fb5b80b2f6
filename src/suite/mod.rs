//! What to run: a suite's trials, from folders, the executable or an archive, and the options to run them with.

pub mod archive;
pub mod builtin;
pub mod export;
mod options;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use warpcheck_diagnostics::{relative_path, words};

use self::archive::Archive;
pub use self::options::{Mode, Options};
use crate::case::{self, Choices, Denial, Settings, Trial};
use crate::error::{Doing, Error, Mistakes, Result};
use crate::output::words::short_digest;
use crate::report::shards::{Part, Shard};
use crate::toolkit;

pub struct Suite {
    pub options: Options,
    pub trials: Vec<Trial>,
    /// The mistakes in the case files that could not be read. The other files' trials still run.
    pub mistakes: Mistakes,
    /// The project's `warpcheck.toml`.
    pub settings: Option<PathBuf>,
    /// A sentence for each path or filter that was given and matched nothing.
    pub unmatched: Vec<String>,
}

impl Suite {
    /// A suite for each project that the cases belong to, and always at least one. A case takes the settings that are
    /// nearest to it, whichever path has led to it.
    pub fn load_each(paths: &[PathBuf], choices: Choices) -> Result<Vec<Suite>> {
        let (options, settings) = Options::of_project(choices.clone(), paths)?;
        let default = [settings.folder.clone().unwrap_or_default().join(case::DEFAULT_FOLDER)];
        let here = [PathBuf::from(case::DEFAULT_FOLDER)];
        let roots = match paths {
            [] if here[0].is_dir() || !default[0].is_dir() => &here[..],
            [] => &default,
            given => given,
        };
        let cases = case::discover(roots, &settings)?;
        let has_no_case =
            |root: &&PathBuf| root.canonicalize().is_ok_and(|root| !cases.values().any(|case| case.starts_with(&root)));
        let unmatched = roots.iter().filter(has_no_case).map(|root| {
            format!("{} holds no case; a case is a .toml file with a `source` or a `program`", root.display())
        });
        let unmatched = unmatched.collect();
        let mut projects = IndexMap::<_, BTreeMap<_, _>>::new();
        for (name, file) in cases {
            projects.entry(Settings::nearest(&[&file, Path::new(".")])).or_default().insert(name, file);
        }
        let suite = |(file, cases): (Option<PathBuf>, _)| {
            let own = file.as_deref().map_or(Ok(Settings::default()), Settings::load);
            let (options, own) = Options::with_settings(choices.clone(), own)?;
            Ok(Suite::of(cases, Options { is_nested_project: file != settings.file(), ..options }, &own))
        };
        let mut suites = projects.into_iter().map(suite).collect::<Result<Vec<_>>>()?;
        if suites.is_empty() {
            suites.push(Suite::of(BTreeMap::new(), options, &settings));
        }
        suites[0].unmatched = unmatched;
        Ok(suites)
    }

    /// For a command that works on one project.
    pub fn load(paths: &[PathBuf], choices: Choices) -> Result<Suite> {
        <[Suite; 1]>::try_from(Suite::load_each(paths, choices)?).map(|[only]| only).map_err(|several| {
            let files = words::joined(
                several.iter().map(|suite| suite.settings.as_deref().map_or("none".into(), relative_path)),
            );
            Error::bad_input(format!("the cases have different settings ({files}); give one project's at a time"))
        })
    }

    /// The bundled suite. The process moves into its folder, so that the report's paths are those of a checkout.
    pub fn builtin(bundled: &builtin::BundledSuite, mut choices: Choices) -> Result<Suite> {
        for toolkit in choices.toolkit.iter_mut().flatten() {
            if let case::ToolkitChoice::Folder(folder) = toolkit {
                *folder = std::path::absolute(&*folder).doing("find the toolkit")?;
            }
        }
        std::env::set_current_dir(builtin::unpacked(bundled)?).doing("enter the bundled suite")?;
        let mut suite = Suite::load(&[], choices)?;
        suite.options.is_builtin = true;
        suite.options.flags.push("--builtin".into());
        Ok(suite)
    }

    /// The suite of `test --prebuilt`. With no `paths`, the cases are the archive's own copy. The archive's toolkits
    /// take the place of the project's.
    pub fn prebuilt(folder: &Path, paths: &[PathBuf], choices: Choices) -> Result<Suite> {
        let (archive, toolkits) =
            (Archive::open(folder, !paths.is_empty())?, choices.toolkit.clone().unwrap_or_default());
        let mut suite = if paths.is_empty() {
            let settings = archive.settings().map_or(Ok(Settings::default()), |file| Settings::load(&file));
            let (options, settings) = Options::with_settings(choices, settings)?;
            Suite::of(archive.cases(), options, &settings)
        } else {
            Suite::load(paths, choices)?
        };
        if !archive.may_be_stale {
            // The archive has no compile_commands.json to list the other targets.
            suite.trials.retain(|trial| trial.target.is_none());
            suite.trials = suite.trials.iter().flat_map(|trial| archive.trials_like(trial)).collect();
        }
        suite.options.flags.extend(["--prebuilt".into(), relative_path(folder)]);
        (suite.options.archive, suite.options.toolkits, suite.options.install) = (Some(archive.into()), toolkits, None);
        Ok(suite)
    }

    /// A suite that comes from no folder, and so has no settings file.
    pub fn of_trials(trials: Vec<Trial>, options: Options) -> Suite {
        Suite { options, trials, mistakes: Mistakes::default(), settings: None, unmatched: Vec::new() }
    }

    /// Drops the other shards' trials.
    pub fn keep_shard(suites: &mut [Suite], part: Part) -> Shard {
        let trials = suites.iter().flat_map(|suite| &suite.trials);
        let trials = words::joined(trials.map(|trial| format!("{} {}", trial.name, trial.case_digest)));
        // The files' paths are left out, since each machine may have its checkout elsewhere.
        let files = suites.iter().flat_map(Suite::files);
        let sources: BTreeSet<_> = files.filter_map(|file| Some(short_digest(&fs::read(file).ok()?))).collect();
        suites.iter_mut().for_each(|suite| suite.trials.retain(|trial| part.has(&trial.name)));
        Shard {
            part,
            suite: short_digest(trials.as_bytes()),
            sources: Some(short_digest(words::joined(sources).as_bytes())),
            denies_skips: suites.iter().any(|suite| suite.options.deny.contains(&Denial::Skipped)),
        }
    }

    /// Every file that the suite is known to read.
    pub fn files(&self) -> BTreeSet<PathBuf> {
        export::files(self.trials.iter(), self.settings.as_deref())
    }

    fn of(cases: BTreeMap<String, PathBuf>, options: Options, settings: &Settings) -> Suite {
        let (mut trials, mut mistakes) = (Vec::new(), Mistakes::default());
        for (name, path) in cases {
            match case::load(&name, &path, settings) {
                Ok(mut more) => {
                    toolkit::note_unused_macros(&mut more);
                    for trial in more {
                        let others: Vec<_> =
                            toolkit::other_targets(&trial).iter().map(|name| trial.for_target(name)).collect();
                        trials.extend([trial].into_iter().chain(others));
                    }
                }
                Err(more) => mistakes.extend(&more),
            }
        }
        Suite { options, trials, mistakes, settings: settings.file(), unmatched: Vec::new() }
    }
}
