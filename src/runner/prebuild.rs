//! Builds a suite for a GPU that this machine need not have, and writes the builds as an archive.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use warpcheck_diagnostics::words;

use super::matrix;
use crate::case::{Arch, EngineChoice, Trial};
use crate::engine::Engine;
use crate::engine::gpu::{Card, Probe};
use crate::error::{Doing, Error, Exit, Mistakes, Refusal, Result};
use crate::machine::Machine;
use crate::output::publish;
use crate::prepare::{self, NotReady};
use crate::process::Progress;
use crate::suite::archive::{
    BuildOutcome, Entry, FORMAT, MANIFEST, Manifest, PROJECT, StoredBuild, digest_of_files, digest_of_sources,
    identity, products,
};
use crate::suite::{Options, Suite, export};
use crate::toolkit::Build;

/// Returns the exit code, a summary for the user, and the mistakes in the cases.
pub fn prebuild(suite: &Suite, arch: Arch, out: &Path, progress: &Progress) -> Result<(Exit, String, Mistakes)> {
    // An archive that lacked a case would pass without it.
    if suite.mistakes.is_empty() && !suite.unmatched.is_empty() {
        return Err(Error::could_not_check(format!("nothing was built: {}", suite.unmatched.join("; "))));
    }
    if !suite.mistakes.is_empty() || suite.trials.is_empty() {
        let exit = if suite.mistakes.is_empty() { Exit::CouldNotCheck } else { Exit::BadInput };
        let why = if suite.mistakes.is_empty() { "no trial was found" } else { "a case cannot be read" };
        return Ok((exit, format!("{why}, so nothing was built"), suite.mistakes.clone()));
    }
    publish::check_inputs(out, &suite.files())?;
    let options = Options { engine: EngineChoice::Cpu, require: Vec::new(), loads: None, ..suite.options.clone() };
    let columns = matrix::columns(&options, &Machine::survey(&options)?)?;
    let trials = suite.trials.iter().flat_map(Trial::with_references);
    let trials: Vec<_> = trials.filter(|trial| !prepare::is_prebuilt(trial)).collect();
    publish::publish(out, MANIFEST, &[], |staging| {
        let root = export::copy(suite.trials.iter(), suite.settings.as_deref(), &staging.join(PROJECT))
            .doing("copy the cases")?;
        let within =
            |path: &Path| path.canonicalize().unwrap_or_default().strip_prefix(&root).unwrap_or(path).to_owned();
        let entry =
            |trial: &&Trial| (identity(trial), Entry { sources: digest_of_sources(trial), outcomes: Vec::new() });
        let mut manifest = Manifest {
            format: FORMAT,
            arch,
            toolkits: Vec::new(),
            cases: suite.trials.iter().map(|trial| (trial.case.clone(), within(&trial.file))).collect(),
            settings: suite.settings.as_deref().map(within),
            trials: suite.trials.iter().map(|trial| trial.name.clone()).collect(),
            entries: trials.iter().map(entry).collect(),
        };
        let (mut store, mut lines) = (Store { folder: staging.join("builds"), known: HashMap::new() }, Vec::new());
        let (mut mistakes, mut exit) = (Mistakes::default(), Exit::AsExpected);
        for (options, mut machine) in columns {
            machine.install();
            let version = machine.toolkit.as_ref().map_err(Error::could_not_check)?.version.clone();
            machine.host_memory_limit = usize::MAX;
            machine.gpu = Probe::Ready(Card { arch, cuda: (u32::MAX, 0), memory_bytes: usize::MAX, ..Card::default() });
            let prepared =
                prepare::prepare(&trials, &machine, &Options { engine: EngineChoice::Auto, ..options }, progress);
            manifest.toolkits.push(version.to_string());
            let (mut reasons, mut is_all_skipped) = (BTreeMap::<_, usize>::new(), !trials.is_empty());
            for (trial, prepared) in trials.iter().zip(prepared) {
                let outcome = match prepared {
                    Ok(ready) => BuildOutcome::Built(
                        ready.builds.iter().filter_map(|each| store.put(each).transpose()).collect::<Result<_>>()?,
                    ),
                    Err(NotReady::Rejected(finding)) => BuildOutcome::Rejected(finding),
                    Err(NotReady::Refused(refusal)) => BuildOutcome::Refused(refusal),
                    Err(NotReady::Mistaken(more)) => {
                        mistakes.extend(&more);
                        BuildOutcome::Refused(Refusal::Error("its case file has a mistake".into()))
                    }
                };
                let (reason, its_exit) = match &outcome {
                    BuildOutcome::Built(_) => ("built".into(), Exit::AsExpected),
                    BuildOutcome::Rejected(finding) if trial.variant.declared.fails.contains(&finding.kind) => {
                        ("rejected, as declared".into(), Exit::AsExpected)
                    }
                    BuildOutcome::Rejected(finding) => (finding.message.clone(), Exit::Failed),
                    BuildOutcome::Refused(Refusal::Skip(reason)) => (format!("skipped: {reason}"), Exit::AsExpected),
                    BuildOutcome::Refused(Refusal::Error(reason)) => (reason.clone(), Exit::CouldNotCheck),
                };
                exit = exit.max(its_exit);
                is_all_skipped &= matches!(outcome, BuildOutcome::Refused(Refusal::Skip(_)));
                *reasons.entry(reason).or_default() += 1;
                let entry = manifest
                    .entries
                    .get_mut(&identity(trial))
                    .filter(|entry| entry.outcomes.len() < manifest.toolkits.len());
                entry.into_iter().zip([outcome]).for_each(|(entry, outcome)| entry.outcomes.push(outcome));
            }
            if is_all_skipped {
                exit = exit.max(Exit::CouldNotCheck);
            }
            lines.extend(
                reasons
                    .iter()
                    .map(|(reason, &count)| format!("CUDA {version}, {}: {reason}", words::count(count, "trial"))),
            );
        }
        fs::write(staging.join(MANIFEST), serde_json::to_vec(&manifest).doing("list the builds")?)
            .doing(format!("write {}", out.join(MANIFEST).display()))?;
        let command = shlex::try_join(["warpcheck", "test", "--prebuilt", &out.to_string_lossy()]).unwrap_or_default();
        lines.push(format!("on an {arch} GPU, run: {command}"));
        Ok((if mistakes.is_empty() { exit } else { Exit::BadInput }, lines.join("\n"), mistakes))
    })
}

struct Store {
    folder: PathBuf,
    known: HashMap<PathBuf, StoredBuild>,
}

impl Store {
    /// Copies a build into the archive, once. Host code for the CPU engine is left out, since it needs this machine's
    /// AddressSanitizer library and sources.
    fn put(&mut self, (engine, build): &(Engine, Build)) -> Result<Option<StoredBuild>> {
        let (Some(from), Some(made_by)) = (build.folder(), &build.made_by) else { return Ok(None) };
        if *engine == Engine::Cpu && build.program.is_some() {
            return Ok(None);
        } else if !self.known.contains_key(from) {
            let (folder, files) = (self.known.len().to_string(), products(from));
            let to = self.folder.join(&folder);
            let copy = |file: &PathBuf| fs::copy(file, to.join(file.file_name().unwrap_or_default())).map(drop);
            fs::create_dir_all(&to)
                .and_then(|()| files.iter().try_for_each(copy))
                .doing(format!("copy a build to {}", to.display()))?;
            self.known.insert(
                from.to_owned(),
                StoredBuild { engine: *engine, folder, digest: digest_of_files(files), made_by: made_by.clone() },
            );
        }
        Ok(self.known.get(from).cloned())
    }
}
