//! `warpcheck build`

use std::path::PathBuf;

use super::test::Selection;
use crate::case::Choices;
use crate::error::Result;
use crate::process::Progress;
use crate::runner;
use crate::suite::Suite;

#[derive(clap::Args)]
#[command(mut_arg("arch", |arch| arch.required(true).help("The GPU to compile for, such as sm_90")))]
pub struct Args {
    /// Case files, or folders to search for them [default: cases]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Where to put the builds and a copy of the cases
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    choices: Choices,
}

pub fn run(args: Args) -> Result<u8> {
    let (arch, mut suite) = (args.choices.arch.unwrap_or_default(), Suite::load(&args.paths, args.choices)?);
    // It names the card, on which a source that needs sm_90a still gets that.
    suite.options.arch = None;
    args.selection.apply(std::slice::from_mut(&mut suite));
    let (exit, summary, mistakes) = runner::prebuild(&suite, arch, &args.out, &Progress { is_visible: true })?;
    if !mistakes.is_empty() {
        super::print_to_stderr(format!("{mistakes}\n"));
    }
    super::print(summary);
    Ok(exit.code())
}
