//! `warpcheck blame`

use std::path::PathBuf;

use super::test::Selection;
use crate::case::Choices;
use crate::error::{Exit, Result};
use crate::report::overwrite::{self, Format};
use crate::suite::Suite;
use crate::{report, upgrade};

#[derive(clap::Args)]
pub struct Args {
    /// The case with the failing trial
    #[arg(value_name = "CASE.toml")]
    case: PathBuf,
    #[command(flatten)]
    selection: Selection,
    /// Where to write the folder for a bug report
    #[arg(long, value_name = "DIR", default_value = "warpcheck-blame")]
    out: PathBuf,
    /// Write the stage and the evidence to FILE as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    #[command(flatten)]
    choices: Choices,
}

pub fn run(args: Args) -> Result<u8> {
    let mut suite = Suite::load(&[args.case], args.choices)?;
    overwrite::check(&overwrite::files(args.json.as_ref().map(|path| (path, Format::Blame)), None, &[]), || {
        Vec::from_iter(suite.files())
    })?;
    args.selection.apply(std::slice::from_mut(&mut suite));
    let blame = upgrade::blame(&suite, &args.out)?;
    super::print(blame.render());
    if blame.exit == Exit::Failed.code() {
        super::print(format!(
            "{} has the source, the code, the arrays and a command for a bug report",
            args.out.display()
        ));
    }
    args.json.map_or(Ok(()), |path| report::save_json(&blame, &path))?;
    Ok(blame.exit)
}
