//! `warpcheck test`

use std::path::PathBuf;

use crate::case::Choices;
use crate::exit::Result;
use crate::report::terminal::{self, Detail};
use crate::runner::{self, Machine, Progress, Suite};

#[derive(clap::Args)]
pub struct Args {
    /// Case files, or folders to search for them [default: cases]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// Run only the trials whose names contain TEXT
    #[arg(long, value_name = "TEXT")]
    filter: Vec<String>,

    /// Run only the trial of this name
    #[arg(long, value_name = "NAME", conflicts_with = "filter", allow_hyphen_values = true)]
    trial: Option<String>,
    /// Write the inputs, expected and actual values of each kernel trial under DIR, as .npy
    #[arg(long, value_name = "DIR")]
    save_arrays: Option<PathBuf>,
    /// Write the report to FILE as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,

    /// Show the findings and diffs of every trial, not only of those that fail
    #[arg(long, short)]
    verbose: bool,

    #[command(flatten)]
    choices: Choices,
}

pub fn run(args: Args) -> Result<u8> {
    let mut suite = Suite::load(&args.paths, args.choices)?;
    let found = suite.trials.len();
    suite.trials.retain(|trial| args.filter.is_empty() || args.filter.iter().any(|text| trial.name.contains(text)));

    suite.trials.retain(|trial| args.trial.as_ref().is_none_or(|name| trial.name == *name));
    suite.options.arrays_folder = args.save_arrays;
    let mut machine = Machine::survey(&suite.options)?;
    let (report, mistakes) = runner::run(&suite, &mut machine, &Progress { is_visible: true });
    if !mistakes.is_empty() {
        anstream::eprintln!("{mistakes}\n");
    } else if found == 0 {
        eprintln!("error: no case was found; a case is a .toml file with a `source` or a `program`");
    } else if suite.trials.is_empty() {
        eprintln!("error: the filter matches none of the {found} trials");
    }
    super::print(terminal::render(&report, if args.verbose { Detail::Everything } else { Detail::Problems }));
    args.json.map_or(Ok(()), |path| report.save(&path))?;
    Ok(report.exit)
}
