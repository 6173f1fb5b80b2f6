//! `warpcheck test`

use std::cell::LazyCell;
use std::path::PathBuf;

use warpcheck_diagnostics::relative_path;

use crate::case::{Choices, Trial};
use crate::error::{Error, Result};
use crate::process::Progress;
use crate::report::JSON_FILE;
use crate::report::shards::Part;
use crate::report::terminal;
use crate::suite::Suite;
use crate::{BundledSuite, execute, runner};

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
    #[command(flatten)]
    findings: super::views::Findings,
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
    /// `suites` must not be empty.
    pub fn apply(&self, suites: &mut [Suite]) {
        let is_named = |trial: &Trial, name: &String| trial.name == *name || trial.tail() == Some(name);
        let trials = || suites.iter().flat_map(|suite| &suite.trials);
        let filters = self.filter.iter().filter(|text| !trials().any(|trial| trial.name.contains(*text)));
        let name = self.trial.iter().filter(|name| !trials().any(|trial| is_named(trial, name)));
        let found = trials().count();
        let unmatched = filters.chain(name).filter(|_| found > 0);
        let unmatched: Vec<_> =
            unmatched.map(|text| format!("the filter `{text}` matches none of the {found} trials")).collect();
        suites[0].unmatched.extend(unmatched);
        for Suite { trials, .. } in suites {
            trials.retain(|trial| self.filter.is_empty() || self.filter.iter().any(|text| trial.name.contains(text)));
            trials.retain(|trial| self.trial.as_ref().is_none_or(|name| is_named(trial, name)));
        }
    }
}

pub fn run(bundled: &BundledSuite, mut args: Args) -> Result<u8> {
    let paths = [&mut args.views.json, &mut args.views.report, &mut args.save_arrays, &mut args.findings.baseline];
    for path in paths.into_iter().flatten().filter(|_| args.builtin) {
        *path =
            std::path::absolute(&*path).map_err(|cause| Error::bad_input(format!("{}: {cause}", path.display())))?;
    }
    let mut suites = match &args.prebuilt {
        Some(folder) => vec![Suite::prebuilt(folder, &args.paths, args.choices)?],
        None if args.builtin => vec![Suite::builtin(bundled, args.choices)?],
        None => Suite::load_each(&args.paths, args.choices)?,
    };
    let inputs = LazyCell::new(|| {
        suites.iter().flat_map(Suite::files).chain(args.findings.baseline.clone()).collect::<Vec<_>>()
    });
    args.views.check(|| inputs.clone())?;
    let json = args.views.json.clone().or(args.views.report.as_ref().map(|folder| folder.join(JSON_FILE)));
    let kept = args.keep.then(|| json.ok_or(Error::bad_input("`--keep` needs `--json` or `--report`"))).transpose()?;
    let kept = kept.map(|report| report.with_extension("files"));
    for folder in kept.iter().chain(&args.save_arrays).filter_map(|folder| folder.canonicalize().ok()) {
        if let Some(input) = inputs.iter().find(|input| execute::is_saved_array(&folder, input)) {
            return Err(Error::bad_input(format!(
                "{} is an input of this command, and saving arrays could replace it; choose another folder",
                relative_path(input)
            )));
        }
    }
    drop(inputs);
    args.findings.load_baseline(suites.iter_mut().map(|suite| &mut suite.options))?;
    args.selection.apply(&mut suites);
    let count = |suites: &[Suite]| suites.iter().map(|suite| suite.trials.len()).sum::<usize>();
    let chosen = count(&suites);
    let shard = args.shard.map(|part| Suite::keep_shard(&mut suites, part));
    for Suite { options, .. } in &mut suites {
        (options.arrays_folder, options.kept, options.each_gpu) =
            (args.save_arrays.clone(), kept.clone(), args.each_gpu);
    }
    let (mut report, mistakes) = runner::run_matrix(&suites, &Progress { is_visible: true })?;
    report.files = kept.as_ref().and_then(|folder| Some(folder.file_name()?.display().to_string()));
    (report.environment.label, report.shard) = (args.label, shard);
    if !mistakes.is_empty() {
        super::print_to_stderr(format!("{mistakes}\n"));
    } else if count(&suites) == 0 && chosen > 0 {
        super::print_to_stderr(format!(
            "this shard has none of the {chosen} trials; `warpcheck report` on all the shards gives the verdict"
        ));
    }
    super::print(terminal::render(&report, args.findings.detail()));
    args.views.write(&report)
}
