//! `warpcheck diagnose`

use std::path::PathBuf;

use crate::case::Choices;
use crate::exit::{Exit, Result};
use crate::report::terminal;
use crate::runner::{self, Input, Keeper, Machine, Progress, Subject};
use warpcheck_diagnostics::Kind;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    subject: Subject,
    /// Keep the program in DIR as a regression case
    #[arg(long, value_name = "DIR")]
    save_case: Option<PathBuf>,
    #[command(flatten)]
    views: super::views::Views,
    #[command(flatten)]
    choices: Choices,
}

pub fn run(args: Args) -> Result<u8> {
    let suite = args.subject.suite(args.choices.clone())?;
    let keeper = args.save_case.as_ref().map(|folder| Keeper::new(&args.subject, folder)).transpose()?;
    let mut machine = Machine::survey(&suite.options)?;
    let (mut report, _) = runner::run(&suite, &mut machine, &Progress { is_visible: true });
    suite.options.console.iter().try_for_each(Input::check_whole)?;
    let trial = &report.trials[0];
    let is_rejected = trial.findings.iter().any(|finding| finding.kind == Kind::CompileError);
    if is_rejected {
        report.exit = Exit::BadInput.code();
    }
    let saved = keeper
        .filter(|_| !is_rejected && !report.incomplete)
        .map(|keeper| keeper.save(&suite, trial, args.choices, &mut machine));
    super::print(terminal::render_diagnosis(&report));
    args.views.write(&report)?;
    saved.transpose()?.into_iter().for_each(super::remark);
    Ok(report.exit)
}
