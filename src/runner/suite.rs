//! The trials under some paths, with the project's settings applied.

use std::path::PathBuf;

use super::Options;
use crate::case::{self, Choices, Trial};
use crate::exit::Result;
use crate::mistake::Mistakes;

pub struct Suite {
    pub options: Options,
    pub trials: Vec<Trial>,
    /// Those of the files that could not be read. The other files' trials still run.
    pub mistakes: Mistakes,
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

        let (mut trials, mut mistakes) = (Vec::new(), Mistakes::default());
        for (name, path) in case::discover(roots, &settings)? {
            match case::load(&name, &path, &settings) {
                Ok(more) => trials.extend(more),
                Err(more) => mistakes.extend(&more),
            }
        }
        Ok(Suite { options, trials, mistakes })
    }
}
