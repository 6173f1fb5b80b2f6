//! `--save-case`: saves a diagnosed program as a regression case, with all the files that it reads.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use toml::{Table, Value};
use warpcheck_diagnostics::Kind;

use super::program::ProgramArgs;
use crate::case::Choices;
use crate::error::{Error, Result};
use crate::execute::observation;
use crate::judge::{JudgedFinding, Verdict};
use crate::machine::Machine;
use crate::output::paths;
use crate::process::Progress;
use crate::report::TrialReport;
use crate::runner;
use crate::suite::Suite;
use crate::toolkit::{self, Recipe};

const PREAMBLE: &str = "# Saved by `warpcheck diagnose`. `warpcheck test` on this folder runs it.\n";
const ADVICE: &str =
    "\n# Once the program is fixed, take out `fails` and `may`, and say in `expect.stdout` what it must print.\n";

pub struct CaseSaver<'a> {
    program: &'a ProgramArgs,
    folder: &'a Path,
}

fn cannot(path: &Path) -> impl Fn(std::io::Error) -> Error {
    move |cause| Error::bad_input(format!("cannot save the case: {}: {cause}", path.display()))
}

impl<'a> CaseSaver<'a> {
    /// Checks the destination now, so that the user hears of a problem before the program runs.
    pub fn new(program: &'a ProgramArgs, folder: &'a Path) -> Result<Self> {
        let saver = CaseSaver { program, folder };
        if saver.case_file().exists() {
            return Err(Error::bad_input(format!(
                "{} exists already; choose another folder",
                saver.case_file().display()
            )));
        } else if folder.exists() && !folder.is_dir() {
            return Err(Error::bad_input(format!("{} is not a folder", folder.display())));
        }
        Ok(saver)
    }

    fn case_file(&self) -> PathBuf {
        // A file named warpcheck.toml would be taken for the project's settings.
        self.folder.join(format!("{}.toml", self.program.name().replace("warpcheck", "program")))
    }

    /// Writes a file of the case, and never replaces one that holds something else.
    fn write(&self, name: &Path, contents: &[u8]) -> Result<String> {
        let path = self.folder.join(name);
        if fs::read(&path).is_ok_and(|present| present != contents) {
            return Err(Error::bad_input(format!("cannot save the case: {} exists, and differs", path.display())));
        }
        paths::write_whole(&path, contents).map_err(cannot(&path))?;
        Ok(name.display().to_string())
    }

    fn copy(&self, name: &Path, from: &Path) -> Result<String> {
        self.write(name, &fs::read(from).map_err(cannot(from))?)
    }

    /// Copies the sources and the user's headers, keeping their relative paths.
    fn copy_sources(&self, suite: &Suite) -> Result<ProgramArgs> {
        let recipe = Recipe::of(&suite.trials[0]).map_err(|mistakes| Error::bad_input(mistakes.to_string()))?;
        let files = toolkit::users_files(&recipe);
        let root = paths::common_root(files.iter());
        let within = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_owned();
        files.iter().try_for_each(|file| self.copy(&within(file), file).map(drop))?;
        let include = self.program.include.iter().filter_map(|folder| fs::canonicalize(folder).ok());
        let include =
            include.filter(|folder| folder.starts_with(root) && files.iter().any(|file| file.starts_with(folder)));
        let named = |path: &Path| {
            Some(within(path).display().to_string()).filter(|name| !name.is_empty()).unwrap_or(".".into())
        };
        let (sources, include) =
            (recipe.sources().map(|file| named(file)).collect(), include.map(|each| named(&each)).collect());
        Ok(ProgramArgs { sources, include, expect: None, ..self.program.clone() })
    }

    /// Copies the files that the arguments name, and makes the arguments name the copies.
    fn copy_inputs(&self, args: &mut [String]) -> Result<Vec<String>> {
        let mut names = BTreeSet::new();
        for arg in args {
            let start = if Path::new(arg).is_file() { 0 } else { arg.find('=').map_or(0, |at| at + 1) };
            let path = PathBuf::from(&arg[start..]);
            if path.is_file() {
                let is_inside = paths::stays_inside(&path);
                let name =
                    self.copy(if is_inside { &path } else { Path::new(path.file_name().unwrap_or_default()) }, &path)?;
                arg.replace_range(start.., &name);
                names.insert(name);
            }
        }
        Ok(names.into_iter().collect())
    }

    /// Returns a sentence on what was saved. The case is run once, so that the sentence can say whether it holds.
    pub fn save(
        &self,
        suite: &Suite,
        trial: &TrialReport,
        stdin: &[u8],
        choices: Choices,
        machine: &mut Machine,
    ) -> Result<String> {
        let mut program = self.copy_sources(suite)?;
        let inputs = self.copy_inputs(&mut program.args)?;
        let mut case = program.case();
        case.extend((!inputs.is_empty()).then(|| ("files".into(), inputs.into())));
        let beside = |ending: &str| PathBuf::from(format!("{}.{ending}", program.name()));
        if !stdin.is_empty() {
            case.insert("stdin".into(), self.write(&beside("stdin"), stdin)?.into());
        }
        let (fails, may) = kinds_to_declare(&trial.findings);
        let is_clean = fails.is_empty();
        for (key, kinds) in
            [("fails", fails), ("may", may)].into_iter().filter(|(_, kinds)| !is_clean && !kinds.is_empty())
        {
            case.insert(key.into(), kinds.iter().map(Kind::to_string).collect::<Vec<_>>().into());
        }
        let is_clipped = trial.stdout.chars().count() > observation::KEPT_CHARACTERS;
        let expected = match &self.program.expect {
            Some(file) => Some(self.copy(&beside("stdout"), Path::new(file))?),
            None if is_clean && trial.verdict == Verdict::Passed && !is_clipped && !trial.stdout.trim().is_empty() => {
                Some(self.write(&beside("stdout"), trial.stdout.as_bytes())?)
            }
            None => None,
        };
        let table = |key: &str, value: Value| Value::Table(Table::from_iter([(key.into(), value)]));
        case.extend(expected.iter().map(|name| ("expect".into(), table("stdout", table("file", name.clone().into())))));

        let file = self.case_file();
        let mut write_and_run = |case: &Table| {
            paths::write_whole(&file, format!("{PREAMBLE}{case}{}", if is_clean { "" } else { ADVICE }).as_bytes())
                .map_err(cannot(&file))?;
            let (report, _) = runner::run(
                &Suite::load(std::slice::from_ref(&file), choices.clone())?,
                machine,
                &Progress { is_visible: true },
            );
            Ok::<_, Error>(
                report.trials.into_iter().next().map_or((Verdict::Error, None), |trial| (trial.verdict, trial.reason)),
            )
        };
        let mut outcome = write_and_run(&case)?;
        let mut caveat = if is_clipped && expected.is_none() { "; its output is too long to be checked" } else { "" };
        if let (Verdict::Failed, Some(recorded), None) = (outcome.0, &expected, &self.program.expect) {
            case.remove("expect");
            fs::remove_file(self.folder.join(recorded)).map_err(cannot(self.folder))?;
            (outcome, caveat) =
                (write_and_run(&case)?, "; its output is not checked, since a second run printed something else");
        }
        Ok(match outcome {
            (verdict, _) if verdict.is_good() => {
                format!("saved {}, which is {verdict} there{caveat}", file.display())
            }
            (verdict, reason) => format!(
                "saved {}, but there its verdict is `{verdict}`: {}; list any other files that it reads in `files`",
                file.display(),
                reason.unwrap_or_default()
            ),
        })
    }
}

/// The kinds for `fails` and for `may`. Symptoms depend on the machine, so they go in `fails` only when no cause was
/// found.
fn kinds_to_declare(findings: &[JudgedFinding]) -> (BTreeSet<Kind>, BTreeSet<Kind>) {
    let kinds = |wanted: &dyn Fn(&JudgedFinding) -> bool| {
        findings.iter().filter(|each| wanted(each)).map(|each| each.kind).collect()
    };
    let counts = |each: &JudgedFinding| each.counts_for_verdict() || each.is_in_baseline();
    let choices: [BTreeSet<_>; 3] = [
        kinds(&|each| counts(each) && each.is_error() && !each.kind.is_symptom()),
        kinds(&|each| counts(each) && each.is_error()),
        kinds(&|each| counts(each) && each.kind != Kind::UnusedName),
    ];
    let fails = choices.into_iter().find(|kinds| !kinds.is_empty()).unwrap_or_default();
    let others: BTreeSet<_> = kinds(&|each| each.is_error());
    let may = others.into_iter().chain([Kind::Mismatch]).filter(|kind| !fails.contains(kind)).collect();
    (fails, may)
}
