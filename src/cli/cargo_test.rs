//! Trials as named tests, for `cargo test` and cargo-nextest.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, LazyLock};

use libtest_mimic::{Arguments, Trial as Test};

use crate::case::{Choices, Denial};
use crate::error::Result;
use crate::judge::Verdict;
use crate::machine::Machine;
use crate::output::console::plain;
use crate::process::{Progress, interrupt};
use crate::report::TrialReport;
use crate::report::terminal::{self, Detail};
use crate::suite::Suite;
use crate::{prepare, runner};

pub fn run(paths: &[PathBuf]) -> ExitCode {
    let arguments = Arguments::from_args();
    let tests = tests(paths, &arguments).unwrap_or_else(|error| vec![failing("setup", error.message)]);
    let conclusion = libtest_mimic::run(&arguments, tests);
    interrupt::reraise();
    conclusion.exit_code()
}

fn failing(name: &str, message: String) -> Test {
    Test::test(name, move || Err(plain(&message).into()))
}

fn tests(paths: &[PathBuf], arguments: &Arguments) -> Result<Vec<Test>> {
    let suites = Suite::load_each(paths, Choices::default())?;
    let unmatched = suites.iter().flat_map(|suite| &suite.unmatched).map(|sentence| failing("setup", sentence.clone()));
    let mut tests: Vec<_> = unmatched.collect();
    for suite in suites {
        tests.extend(tests_of(suite, arguments)?);
    }
    Ok(tests)
}

fn tests_of(mut suite: Suite, arguments: &Arguments) -> Result<Vec<Test>> {
    suite.options.check_single()?;
    let mut machine = Machine::survey(&suite.options)?;
    let unreadable =
        (!suite.mistakes.is_empty()).then(|| failing("case files", std::mem::take(&mut suite.mistakes).to_string()));

    // nextest takes a test that is ignored at run time for a pass, so that is decided here, once.
    let may_skip = !suite.options.deny.contains(&Denial::Skipped);
    let is_ignored = |trial| {
        may_skip && machine.foreseen_skip(trial, &suite.options).is_some() && prepare::mistakes_of(trial).is_empty()
    };
    let listed: Vec<_> = suite.trials.iter().map(|trial| (trial.name.clone(), is_ignored(trial))).collect();
    let mut will_run = listed.iter().map(|(name, is_ignored)| {
        let test = Test::test(name, || Ok(())).with_ignored_flag(*is_ignored);
        !(arguments.is_filtered_out(&test) || arguments.is_ignored(&test))
    });
    suite.trials.retain(|_| will_run.next().unwrap_or_default());

    // The first test to start runs all that were selected, which lets them share builds, workers and sanitizer runs.
    let failures = Arc::new(LazyLock::new(move || failures(&suite, &mut machine)));
    let test = |(name, is_ignored): (String, bool)| {
        let failures = failures.clone();
        let run = Test::test(name.clone(), move || match failures.get(&name) {
            Some(None) => Ok(()),
            Some(Some(failure)) => Err(failure.into()),
            None => Err("the trial was not run".into()),
        });
        run.with_ignored_flag(is_ignored)
    };
    Ok(unreadable.into_iter().chain(listed.into_iter().map(test)).collect())
}

/// For each trial, what went wrong, if anything.
fn failures(suite: &Suite, machine: &mut Machine) -> HashMap<String, Option<String>> {
    let (report, mistakes) = runner::run(suite, machine, &Progress { is_visible: false });
    let failure = |trial: &TrialReport| match trial.verdict {
        Verdict::Passed | Verdict::Reproduced => None,
        Verdict::Error => Some(plain(&format!("{}\n{mistakes}", terminal::detail(trial, Detail::Problems)))),
        Verdict::Failed | Verdict::Skipped => Some(plain(&terminal::detail(trial, Detail::Problems))),
    };
    report.trials.iter().map(|trial| (trial.name.clone(), failure(trial))).collect()
}
