//! Compiles with nvcc: whole programs, and kernels that need host headers.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs};

use super::Target;
use super::build::{COMPILE_LIMIT, CUBIN, Compilation, Compiled, EXECUTABLE, PTX, choose_arch};
use crate::case::Arch;
use crate::exit::{Doing, Error, Result};
use crate::process::{self, Ending};
use crate::words;

/// A program creates the file that this variable names when it first launches a kernel.
pub const LAUNCH_MARK_VARIABLE: &str = "WARPCHECK_LAUNCH_MARK";
pub(super) const LAUNCH_MARK_SOURCE: &str = include_str!("launch_mark.cpp");

/// The first line of `g++ --version`.
pub fn host_compiler() -> Option<&'static str> {
    static BANNER: OnceLock<Option<String>> = OnceLock::new();
    let banner = BANNER.get_or_init(|| {
        let mut command =
            Command::new(env::var_os("NVCC_CCBIN").filter(|path| Path::new(path).is_file()).unwrap_or("g++".into()));
        command.arg("--version");
        process::run(command, COMPILE_LIMIT).ok()?.stdout.lines().next().map(str::to_owned)
    });
    banner.as_deref()
}

pub(super) fn compile(nvcc: &Path, compilation: Compilation<'_>) -> Result<Compiled> {
    let Compilation { recipe, toolkit, scratch, products, .. } = compilation;
    if host_compiler().is_none() && !recipe.has_flag(&["-ccbin", "--compiler-bindir"]) {
        return Err(Error::could_not_check("nvcc needs a C++ compiler, and there is no g++ on PATH"));
    }
    let (arch, wants_machine_code) = arch(nvcc, compilation.target)?;
    let step = |arch_family: &str| -> Result<Command> {
        let mut command = Command::new(nvcc);
        let inherited =
            env::var_os("CPATH").map(|paths| env::split_paths(&paths).collect::<Vec<_>>()).unwrap_or_default();
        let folders =
            env::join_paths(recipe.include.iter().chain(&inherited)).doing("pass the include folders to nvcc")?;
        command.current_dir(&recipe.folder).env("TMPDIR", scratch).env("CPATH", folders).env("LC_ALL", "C");
        command.args(recipe.common_flags()).arg("-Wno-deprecated-gpu-targets");
        if !recipe.names_its_arch() {
            command.arg(format!("-arch={arch_family}_{arch}"));
        }
        Ok(command)
    };
    let real_or_virtual = if wants_machine_code { "sm" } else { "compute" };

    // nvcc splits its options at commas and passes them through a shell, so only plain macros go there.
    let is_plain = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "_.+-".contains(c));
    let (plain, other): (Vec<_>, Vec<_>) =
        recipe.defines.iter().partition(|(name, value)| is_plain(name) && is_plain(value));
    let prelude: String =
        other.iter().map(|(name, value)| format!("#define {name} {}\n", value.replace('\n', "\\\n"))).collect();

    let mut steps = Vec::new();
    let (mut objects, mut header_lists) = (Vec::new(), Vec::new());
    for (index, source) in recipe.sources.iter().enumerate() {
        let is_host_only = source.extension().is_some_and(|ending| ending != "cu" && ending != "cuh");
        let entry = scratch.join(format!("entry{index}.{}", if is_host_only { "cpp" } else { "cu" }));
        fs::write(&entry, prelude.clone() + &recipe.entry_text(source)).doing("write to the build cache")?;
        let mut command = step(real_or_virtual)?;
        command.args(plain.iter().map(|(name, value)| format!("-D{name}={value}")));
        command.args(["-MD", "-MF"]).arg(entry.with_extension("d")).arg(&entry);
        if recipe.is_program {
            command.args(["-g", "-c", "-o"]).arg(entry.with_extension("o"));
        } else {
            command.args(["-ptx", "-o"]).arg(products.join(PTX));
        }
        steps.push(command);
        objects.push(entry.with_extension("o"));
        header_lists.push(entry.with_extension("d"));
    }
    if recipe.is_program {
        let mark = scratch.join("launch_mark.cpp");
        fs::write(&mark, LAUNCH_MARK_SOURCE).doing("write to the build cache")?;
        let wrapped = LAUNCH_MARK_SOURCE.lines().filter_map(|line| line.strip_prefix("MARK(")?.split(',').next());
        let libraries = toolkit.root.join("lib");
        let mut link = step(real_or_virtual)?;
        link.args(objects).arg(mark).arg("-o").arg(products.join(EXECUTABLE)).arg("-L").arg(&libraries);
        link.args(wrapped.flat_map(|name| [format!("-Xlinker=--wrap={name}"), format!("-Xlinker=--wrap={name}_ptsz")]));
        link.args(
            recipe.link.iter().map(|name| if name.contains(['/', '.']) { name.clone() } else { format!("-l{name}") }),
        );
        link.env("LD_RUN_PATH", libraries);
        steps.push(link);
    } else if wants_machine_code {
        let mut assemble = step("sm")?;
        assemble.arg("-cubin").arg(products.join(PTX)).arg("-o").arg(products.join(CUBIN));
        steps.push(assemble);
    }

    for command in steps {
        let finished = process::run(command, COMPILE_LIMIT).doing("run nvcc")?;
        let log = finished.stdout + &finished.stderr;
        let blames_the_machine =
            ["unsupported GNU version", "No space left on device"].iter().any(|sign| log.contains(sign));
        match finished.ending {
            Ending::SUCCESS => {}
            Ending::Exited(_) if !blames_the_machine => return Ok(Compiled::Rejected { log, needs_nvcc: false }),
            ending => return Err(Error::could_not_check(format!("nvcc {ending}:\n{}", words::last_lines(&log, 6)))),
        }
    }
    let lists = header_lists
        .iter()
        .map(fs::read_to_string)
        .collect::<std::io::Result<String>>()
        .doing("read nvcc's list of headers")?;
    Ok(Compiled::Done { arch: Arch(arch), headers: headers(&lists, &recipe.folder) })
}

fn arch(nvcc: &Path, target: Target) -> Result<(u32, bool)> {
    let mut command = Command::new(nvcc);
    command.arg("--list-gpu-arch");
    let listed = process::run(command, COMPILE_LIMIT).doing("run nvcc")?;
    let supported: Vec<u32> =
        listed.stdout.lines().filter_map(|line| line.strip_prefix("compute_")?.parse().ok()).collect();
    if supported.is_empty() {
        return Err(Error::could_not_check(format!(
            "nvcc {} and lists no architecture: {}",
            listed.ending,
            listed.stderr.trim()
        )));
    }
    choose_arch(target, &supported).map_err(Error::could_not_check)
}

/// Reads make rules with one prerequisite to a line.
fn headers(rules: &str, folder: &Path) -> Vec<PathBuf> {
    let names = rules.lines().map(|line| line.trim_end_matches('\\').trim().replace("\\ ", " "));
    names.map(|name| folder.join(name)).filter(|path| path.is_file()).collect()
}
