//! Everything that decides what a build gives. Trials with equal recipes share one build.

use std::path::{Path, PathBuf};

use crate::case::{Arch, Compiler, Statement, Subject, Trial};
use crate::mistake::{Mistake, Mistakes, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Target {
    /// Machine code for this GPU, or PTX for its driver when the compiler is older than the GPU.
    Gpu(Arch),
    /// PTX alone.
    Virtual(Arch),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Recipe {
    pub sources: Vec<PathBuf>,
    pub is_program: bool,
    pub compiler: Option<Compiler>,
    /// The case's folder, which paths inside `flags` are relative to.
    pub(super) folder: PathBuf,
    pub(super) defines: Vec<(String, String)>,
    pub(super) include: Vec<PathBuf>,
    pub(super) flags: Vec<String>,
    pub(super) link: Vec<String>,
    pub(super) bridge: bool,
    /// The templates that `run` names.
    pub instances: Vec<String>,
}

/// The variable that the build initialises with the address of `Recipe::instances[index]`.
pub fn instance_variable(index: usize) -> String {
    format!("warpcheck_instance_{index}")
}

impl Recipe {
    pub fn of(trial: &Trial) -> Result<Recipe, Mistakes> {
        let keys = &trial.variant.build;
        let mut mistakes = Mistakes::default();
        let mut paths = |texts: &[Text], find: fn(&Text, bool) -> Result<PathBuf, Mistake>| -> Vec<_> {
            let found = texts.iter().map(|text| find(&trial.substitute(text)?, trial.is_program()));
            found.filter_map(|path| mistakes.keep(path)).collect()
        };
        let (sources, include) = (paths(&keys.sources, source), paths(&keys.include, |text, _| existing(text)));
        let mut substituted = |text: &Text| mistakes.keep(trial.substitute(text)).map(|text| text.value);
        let defines =
            keys.defines.iter().filter_map(|(name, value)| Some((name.clone(), substituted(value)?))).collect();
        let flags = keys.flags.iter().filter_map(&mut substituted).flat_map(split_forwarded).collect();
        let link = keys.link.iter().filter_map(&mut substituted).collect();

        let mut instances = Vec::new();
        if let Subject::Kernels(kernels) = &trial.variant.subject {
            for statement in &kernels.statements {
                if let Statement::Launch(launch) = statement {
                    instances
                        .extend(mistakes.keep(trial.kernel_name(&launch.kernel)).filter(|name| name.contains('<')));
                }
            }
        }
        let folder = keys.sources.first().map(|source| source.span.folder().to_owned()).unwrap_or_default();
        let (is_program, compiler) = (trial.is_program(), keys.compiler);
        mistakes.or(Some(Recipe {
            sources,
            is_program,
            compiler,
            folder,
            defines,
            include,
            flags,
            link,
            bridge: keys.bridge,
            instances,
        }))
    }

    /// The source, when it is PTX and needs no toolkit.
    pub fn prebuilt(&self) -> Option<&Path> {
        self.sources
            .first()
            .map(PathBuf::as_path)
            .filter(|source| source.extension().is_some_and(|ending| ending == "ptx"))
    }

    pub(super) fn has_flag(&self, prefixes: &[&str]) -> bool {
        self.flags.iter().any(|flag| prefixes.iter().any(|prefix| flag.starts_with(prefix)))
    }

    pub(super) fn names_its_arch(&self) -> bool {
        self.has_flag(&["-arch", "--gpu-architecture", "-gencode", "--generate-code"])
    }

    /// The flags that both compilers get.
    pub(super) fn common_flags(&self) -> Vec<String> {
        let mut flags = Vec::new();
        if !self.has_flag(&["-G", "--device-debug", "-lineinfo", "--generate-line-info"]) {
            flags.push("-lineinfo".to_owned());
        }
        if !self.has_flag(&["-std", "--std"]) {
            flags.push("-std=c++17".to_owned());
        }
        [flags, self.flags.clone()].concat()
    }

    /// What the compiler is given in place of `source`, which keeps the user's paths off nvcc's shell command lines.
    pub(super) fn entry_text(&self, source: &Path) -> String {
        let instances = self
            .instances
            .iter()
            .enumerate()
            .map(|(index, name)| format!("__device__ auto {} = {name};\n", instance_variable(index)));
        format!("#include \"{}\"\n{}", source.display(), instances.collect::<String>())
    }
}

/// "-Xptxas -O0" is two arguments, however it is listed.
fn split_forwarded(flag: String) -> Vec<String> {
    match flag.split_once(' ').filter(|_| flag.starts_with("-X")) {
        Some((option, value)) => vec![option.to_owned(), value.trim().to_owned()],
        None => vec![flag],
    }
}

fn existing(text: &Text) -> Result<PathBuf, Mistake> {
    text.path().canonicalize().map_err(|cause| {
        Mistake::new(&text.span, format!("cannot open `{}`: {cause}", text.value))
            .help("paths are relative to this file")
    })
}

fn source(text: &Text, is_program: bool) -> Result<PathBuf, Mistake> {
    let endings: &[&str] = if is_program { &["cu", "cpp", "cc", "cxx"] } else { &["cu", "cuh", "ptx"] };
    let path = existing(text)?;
    if path.is_file() && path.extension().is_some_and(|ending| endings.iter().any(|known| ending == *known)) {
        Ok(path)
    } else {
        Err(Mistake::new(&text.span, format!("expected a file that ends in .{}", endings.join(", ."))))
    }
}
