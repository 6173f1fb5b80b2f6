//! `warpcheck init`

use std::path::{Path, PathBuf};

use crate::error::{Error, Exit, Result};
use crate::output::paths;
use crate::suite::builtin;
use crate::toolkit;

#[derive(clap::Args)]
pub struct Args {
    #[arg(default_value = ".", value_name = "DIR")]
    folder: PathBuf,
    /// Write only a warpcheck.toml, and a pipeline for this CI system
    #[arg(long, value_name = "SYSTEM")]
    ci: Option<System>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum System {
    Github,
    Gitlab,
}

pub fn run(bundled: &builtin::BundledSuite, Args { folder, ci }: &Args) -> Result<u8> {
    super::print(match ci {
        Some(system) => set_up_gate(folder, *system)?,
        None => {
            let files = builtin::copy_out(bundled, folder)?;
            format!("copied the bundled suite's {files} files to {}; `warpcheck test` there runs it", folder.display())
        }
    });
    Ok(Exit::AsExpected.code())
}

/// Returns what to tell the user. Existing settings are kept.
fn set_up_gate(folder: &Path, system: System) -> Result<String> {
    let (name, pipeline, next) = match system {
        System::Github => (
            ".github/workflows/kernels.yml",
            include_str!("../../examples/ci/github.yml"),
            "add warpcheck's repository as a git submodule at tools/warpcheck",
        ),
        System::Gitlab => {
            (".gitlab-ci.yml", include_str!("../../examples/ci/gitlab.yml"), "install warpcheck in the runners' image")
        }
    };
    let (settings_file, pipeline_file) = (folder.join("warpcheck.toml"), folder.join(name));
    if pipeline_file.exists() && std::fs::read(&pipeline_file).ok().as_deref() != Some(pipeline.as_bytes()) {
        return Err(Error::bad_input(format!(
            "{} exists already; add a job to it that runs `warpcheck test --report warpcheck-report`",
            pipeline_file.display()
        )));
    }
    let settings = format!(
        "# The CUDA toolkit to install on a machine that has none.\ninstall = \"{}\"\n\n\
         # Where every runner has a GPU, this keeps a broken one from passing.\n# require = [\"gpu\", \"sanitizer\"]\n",
        toolkit::RECOMMENDED
    );
    let settings = (!settings_file.exists()).then_some((settings_file, settings));
    let files: Vec<_> = settings.into_iter().chain([(pipeline_file, pipeline.to_owned())]).collect();
    paths::write_together(&files)
        .map_err(|cause| Error::bad_input(format!("cannot write to {}: {cause}", folder.display())))?;
    let written: Vec<_> = files.iter().map(|(file, _)| warpcheck_diagnostics::relative_path(file)).collect();
    Ok(format!("wrote {}\nnext, {next}, and draft a first case with `warpcheck new KERNEL.cu`", written.join(" and ")))
}
