//! What to run: a suite's trials, from folders, the executable or an archive, and the options to run them with.

pub mod archive;
pub mod builtin;
pub mod export;
mod options;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use warpcheck_diagnostics::{relative_path, words};

use self::archive::Archive;
pub use self::options::{Mode, Options};
use crate::case::{self, Choices, Denial, Settings, Trial};
use crate::error::{Doing, Mistakes, Result};
use crate::output::words::short_digest;
use crate::report::shards::{Part, Shard};

pub struct Suite {
    pub options: Options,
    pub trials: Vec<Trial>,
    /// The mistakes in the case files that could not be read. The other files' trials still run.
    pub mistakes: Mistakes,
    /// The project's `warpcheck.toml`.
    pub settings: Option<PathBuf>,
}

impl Suite {
    pub fn load(paths: &[PathBuf], choices: Choices) -> Result<Suite> {
        let (options, settings) = Options::of_project(choices, paths)?;
        let default = [settings.folder.clone().unwrap_or_default().join(case::DEFAULT_FOLDER)];
        let here = [PathBuf::from(case::DEFAULT_FOLDER)];
        let roots = match paths {
            [] if here[0].is_dir() || !default[0].is_dir() => &here[..],
            [] => &default,
            given => given,
        };

        Ok(Suite::of(case::discover(roots, &settings)?, options, &settings))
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
        suite.trials.retain(|trial| archive.may_be_stale || archive.has(trial));
        suite.options.flags.extend(["--prebuilt".into(), relative_path(folder)]);
        (suite.options.archive, suite.options.toolkits, suite.options.install) = (Some(archive.into()), toolkits, None);
        Ok(suite)
    }

    /// A suite that comes from no folder, and so has no settings file.
    pub fn of_trials(trials: Vec<Trial>, options: Options) -> Suite {
        Suite { options, trials, mistakes: Mistakes::default(), settings: None }
    }

    /// Drops the other shards' trials.
    pub fn keep_shard(&mut self, part: Part) -> Shard {
        let trials = words::joined(self.trials.iter().map(|trial| format!("{} {}", trial.name, trial.case_digest)));
        self.trials.retain(|trial| part.has(&trial.name));
        Shard {
            part,
            suite: short_digest(trials.as_bytes()),
            denies_skips: self.options.deny.contains(&Denial::Skipped),
        }
    }

    fn of(cases: BTreeMap<String, PathBuf>, options: Options, settings: &Settings) -> Suite {
        let (mut trials, mut mistakes) = (Vec::new(), Mistakes::default());
        for (name, path) in cases {
            match case::load(&name, &path, settings) {
                Ok(more) => trials.extend(more),
                Err(more) => mistakes.extend(&more),
            }
        }
        Suite { options, trials, mistakes, settings: settings.file() }
    }
}
