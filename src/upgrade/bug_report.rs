//! Writes a blamed trial as a folder that can be attached to a bug report.

use std::fs;
use std::path::Path;

use super::blame::{Blame, Reproducer};
use super::code;
use crate::error::{Doing, Result};
use crate::output::words::flag_words;
use crate::output::{console, publish};
use crate::report;
use crate::suite::{Options, export};
use crate::toolkit::{self, Alteration};

/// A folder that holds a file of this name was written by `blame`, and may be replaced.
pub(super) const MARKER: &str = ".warpcheck-blame";
/// Not every trial has all of these files, so an earlier trial's are removed.
const OPTIONAL: [&str; 7] = [
    "arrays",
    "optimized.ptx",
    "optimized.cubin",
    "optimized.sass",
    "unoptimized.ptx",
    "unoptimized.cubin",
    "unoptimized.sass",
];
const WRITING: &str = "write the folder for a bug report";

pub(super) fn write(blame: &Blame, reproducer: &Reproducer<'_>, settings: Option<&Path>, out: &Path) -> Result<()> {
    publish::publish(out, MARKER, &OPTIONAL, |folder| {
        let root = export::copy([reproducer.trial].into_iter(), settings, &folder.join("source")).doing(WRITING)?;
        let kept = tempfile::TempDir::with_prefix_in(".kept", folder).doing(WRITING)?;
        let mut version = None;
        for (name, alteration) in [("unoptimized", Some(Alteration::Unoptimized)), ("optimized", None)] {
            let options =
                Options { alteration, kept: Some(kept.path().into()), tools: Vec::new(), ..reproducer.options.clone() };
            let trial = reproducer.run(options, reproducer.machine.clone());
            if let Some(arrays) = trial.arrays.filter(|_| alteration.is_none()) {
                fs::rename(kept.path().join(arrays), folder.join("arrays")).doing(WRITING)?;
            }
            let Some(build) = trial.builds.first() else { continue };
            version = Some(build.version.clone());
            for (file, ending) in [(&build.ptx, "ptx"), (&build.cubin, "cubin")] {
                let copy = folder.join(format!("{name}.{ending}"));
                file.iter().try_for_each(|file| fs::copy(kept.path().join(file), &copy).map(drop)).doing(WRITING)?;
                if let Some(Ok(sass)) = (ending == "cubin" && file.is_some()).then(|| code::disassemble(&copy)) {
                    fs::write(copy.with_extension("sass"), sass).doing(WRITING)?;
                }
            }
        }
        let case = reproducer.trial.file.canonicalize().doing(WRITING)?;
        let case = Path::new("source").join(case.strip_prefix(root).unwrap_or(&case)).display().to_string();

        let mut words = vec!["warpcheck".to_owned(), "blame".into(), case, "--out".into(), "again".into()];
        words.extend(flag_words([
            ("--trial", reproducer.trial.tail().map(str::to_owned)),
            ("--toolkit", version.clone()),
            ("--load", reproducer.options.setup.load.map(|load| load.to_string())),
        ]));
        let install = version
            .as_ref()
            .and_then(|version| version.parse().ok())
            .map(|version| format!("{} && ", toolkit::remedy(&version)));
        let command =
            install.unwrap_or_default() + &shlex::try_join(words.iter().map(String::as_str)).doing(WRITING)?;
        let environment = blame.environment();
        let versions = [
            ("Compiler", &version),
            ("GPU", &environment.gpu),
            ("Driver", &environment.driver),
            ("warpcheck", &Some(environment.warpcheck.clone())),
        ]
        .map(|(what, value)| format!("- {what}: {}\n", value.as_deref().unwrap_or("none")));
        let evidence = console::plain(&blame.render()).replace('\n', "\n    ");
        let text = format!(
            "# A failing CUDA kernel: {}\n\n{}\nTo reproduce it, in this folder:\n\n    {command}\n\n\
             `source/` has the case and its files, and `arrays/` its inputs and its expected and actual values.\n\n    {evidence}\n",
            blame.stage,
            versions.concat()
        );
        fs::write(folder.join("README.md"), text).doing(WRITING)?;
        fs::write(folder.join(MARKER), "").doing(WRITING)?;
        report::save_json(blame, &folder.join("blame.json"))
    })
}
