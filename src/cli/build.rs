//! `warpcheck build`

use std::path::PathBuf;

use super::test::Selection;
use crate::case::{Arch, Choices};
use crate::error::Result;
use crate::process::Progress;
use crate::runner;
use crate::suite::Suite;

#[derive(clap::Args)]
pub struct Args {
    /// Case files, or folders to search for them [default: cases]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The GPU to compile for, such as sm_90
    #[arg(long)]
    arch: Arch,
    /// Where to put the builds and a copy of the cases
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    choices: Choices,
}

pub fn run(args: Args) -> Result<u8> {
    let mut suite = Suite::load(&args.paths, args.choices)?;
    args.selection.apply(std::slice::from_mut(&mut suite));
    let (exit, summary, mistakes) = runner::prebuild(&suite, args.arch, &args.out, &Progress { is_visible: true })?;
    if !mistakes.is_empty() {
        super::print_to_stderr(format!("{mistakes}\n"));
    }
    super::print(summary);
    Ok(exit.code())
}
