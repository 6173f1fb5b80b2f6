//! What a run is asked to do, with every default filled in.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::case::{
    Choices, Denial, EngineChoice, Requirement, SanitizeChoice, Settings, ToolkitChoice, Trial, Version,
};
use crate::exit::{Error, Result};
use crate::sanitizer;
use crate::witness::Witness;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Options {
    pub engine: EngineChoice,
    pub toolkit: Option<ToolkitChoice>,
    /// The toolkit to install when the machine has none.
    pub install: Option<Version>,
    pub tools: Vec<Witness>,
    pub require: Vec<Requirement>,
    pub deny: Vec<Denial>,
    timeout: Duration,
    pub jobs: usize,
    /// Those that the command line gave.
    pub flags: Vec<String>,
    pub arrays_folder: Option<PathBuf>,
    /// For `diagnose`, whose program runs in the current folder, on this input.
    pub console: Option<super::Input>,
}

impl Options {
    /// `choices`, then the settings nearest to the first of `paths` or to the current folder, then the defaults.
    pub fn of_project(choices: Choices, paths: &[PathBuf]) -> Result<(Options, Settings)> {
        let places: Vec<&Path> = paths.iter().take(1).map(PathBuf::as_path).chain([Path::new(".")]).collect();
        let settings = Settings::find(&places)
            .map_err(|mistakes| Error::bad_input(format!("the settings have mistakes\n{mistakes}")))?;
        let flags = choices.words();
        Ok((
            Options { flags, ..Options::new(choices.or(settings.choices.clone()), settings.install.clone())? },
            settings,
        ))
    }

    fn new(choices: Choices, install: Option<Version>) -> Result<Options> {
        let sanitize = choices.sanitize.unwrap_or(vec![SanitizeChoice::All]);
        if sanitize.len() > 1 && sanitize.contains(&SanitizeChoice::None) {
            return Err(Error::bad_input("`--sanitize none` cannot be combined with a tool"));
        }
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        Ok(Options {
            engine: choices.engine.unwrap_or_default(),
            toolkit: choices.toolkit,
            install,
            tools: sanitizer::TOOLS
                .into_iter()
                .filter(|&tool| sanitize.iter().any(|choice| choice.includes(tool)))
                .collect(),
            require: choices.require.unwrap_or_default(),
            deny: choices.deny.unwrap_or_default(),
            timeout: choices.timeout.unwrap_or(DEFAULT_TIMEOUT),
            jobs: choices.jobs.map_or_else(cores, |jobs| jobs.get().into()),
            console: None,
            flags: Vec::new(),
            arrays_folder: None,
        })
    }

    pub fn time_limit(&self, trial: &Trial) -> Duration {
        trial.variant.timeout.unwrap_or(self.timeout)
    }

    pub fn requires(&self, requirement: Requirement) -> bool {
        self.require.contains(&requirement)
    }
}
