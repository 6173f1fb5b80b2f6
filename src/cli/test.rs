//! `warpcheck test`

use std::path::PathBuf;

use crate::case::Choices;
use crate::error::{Error, Result};
use crate::machine::Machine;
use crate::process::Progress;
use crate::report::JSON_FILE;
use crate::report::shards::Part;
use crate::report::terminal::{self, Detail};
use crate::suite::Suite;
use crate::{BundledSuite, runner};

#[derive(clap::Args)]
pub struct Args {
    /// Case files, or folders to search for them [default: cases]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,

    #[command(flatten)]
    selection: Selection,
    /// Run the builds that `warpcheck build` left in DIR, and with no PATH, its copy of the cases
    #[arg(long, value_name = "DIR")]
    prebuilt: Option<PathBuf>,
    /// Run the bundled suite, which needs no checkout
    #[arg(long, conflicts_with_all = ["paths", "prebuilt"])]
    builtin: bool,
    /// Run the I-th of N parts; `auto` or `auto/N` asks Slurm, Kubernetes or GitLab
    #[arg(long, value_name = "I/N")]
    shard: Option<Part>,
    /// Run every trial on every visible GPU
    #[arg(long)]
    each_gpu: bool,
    /// Name this node in the report, for `compare`
    #[arg(long, value_name = "NAME")]
    label: Option<String>,
    /// Keep the arrays and the compiled code beside the JSON report, for `compare`
    #[arg(long)]
    keep: bool,
    /// Write the inputs, expected and actual values of each kernel trial under DIR, as .npy
    #[arg(long, value_name = "DIR")]
    save_arrays: Option<PathBuf>,
    #[command(flatten)]
    views: super::views::Views,

    /// Show the findings and diffs of every trial, not only of those that fail
    #[arg(long, short)]
    verbose: bool,

    #[command(flatten)]
    choices: Choices,
}

#[derive(clap::Args)]
pub struct Selection {
    /// Run only the trials whose names contain TEXT
    #[arg(long, value_name = "TEXT")]
    filter: Vec<String>,

    /// Run only the trial of this name, which may start at its first `::`
    #[arg(long, value_name = "NAME", conflicts_with = "filter", allow_hyphen_values = true)]
    trial: Option<String>,
}

impl Selection {
    pub fn apply(&self, suite: &mut Suite) {
        suite.trials.retain(|trial| self.filter.is_empty() || self.filter.iter().any(|text| trial.name.contains(text)));
        suite
            .trials
            .retain(|trial| self.trial.as_ref().is_none_or(|name| trial.name == *name || trial.tail() == Some(name)));
    }
}

pub fn run(bundled: &BundledSuite, mut args: Args) -> Result<u8> {
    for path in [&mut args.views.json, &mut args.views.report, &mut args.save_arrays]
        .into_iter()
        .flatten()
        .filter(|_| args.builtin)
    {
        *path = std::path::absolute(&*path).map_err(|cause| Error::bad_input(cause.to_string()))?;
    }
    let mut suite = match &args.prebuilt {
        Some(folder) => Suite::prebuilt(folder, &args.paths, args.choices)?,
        None if args.builtin => Suite::builtin(bundled, args.choices)?,
        None => Suite::load(&args.paths, args.choices)?,
    };
    let found = suite.trials.len();
    args.selection.apply(&mut suite);
    let chosen = suite.trials.len();
    let shard = args.shard.map(|part| suite.keep_shard(part));
    let json = args.views.json.clone().or(args.views.report.as_ref().map(|folder| folder.join(JSON_FILE)));
    let kept = args.keep.then(|| json.ok_or(Error::bad_input("`--keep` needs `--json` or `--report`"))).transpose()?;
    let kept = kept.map(|report| report.with_extension("files"));
    (suite.options.arrays_folder, suite.options.kept, suite.options.each_gpu) =
        (args.save_arrays, kept.clone(), args.each_gpu);
    let (mut report, mistakes) =
        runner::run_matrix(&suite, &Machine::survey(&suite.options)?, &Progress { is_visible: true })?;
    report.files = kept.as_ref().and_then(|folder| Some(folder.file_name()?.display().to_string()));
    (report.environment.label, report.shard) = (args.label, shard);
    if !mistakes.is_empty() {
        super::print_to_stderr(format!("{mistakes}\n"));
    } else if found == 0 {
        super::print_to_stderr("error: no case was found; a case is a .toml file with a `source` or a `program`");
    } else if suite.trials.is_empty() && chosen > 0 {
        super::print_to_stderr(format!(
            "this shard has none of the {chosen} trials; `warpcheck report` on all the shards gives the verdict"
        ));
    } else if suite.trials.is_empty() {
        super::print_to_stderr(format!("error: the filter matches none of the {found} trials"));
    }
    super::print(terminal::render(&report, if args.verbose { Detail::Everything } else { Detail::Problems }));
    args.views.write(&report)
}
