//! Makes or fetches one build, reads its kernels' signatures, and says whether it can run a trial.

use std::fs;
use std::path::Path;

use indexmap::IndexSet;
use warpcheck_diagnostics::{Finding, Kind, Location, Witness, relative_path, words};
use warpcheck_ptx as ptx;
use warpcheck_ptx::binary::{self, FatBinary};

use super::{BuildRequest, NotReady};
use crate::case::{Call, Load, Trial};
use crate::engine::gpu::Card;
use crate::error::{Doing, Error, Mistake, Mistakes, Refusal};
use crate::plan::{Code, Interface};
use crate::suite::Options;
use crate::toolkit::{self, Build, BuildFailure, CompileTarget, Optimization, Prebuilt, Recipe, declarations};

type Built = Result<(Build, Option<Interface>), BuildFailure>;

/// In a run with several toolkits, one that lacks what a trial needs only skips it, since the others still check it.
pub fn not_ready(trial: &Trial, failure: BuildFailure, options: &Options) -> NotReady {
    match failure {
        BuildFailure::Rejected(finding) => NotReady::Rejected(finding),
        BuildFailure::Miscalled(number, reason) => Recipe::of(trial)
            .map_or_else(|mistakes| mistakes, |recipe| miscalled(trial, &recipe, number, &reason))
            .into(),
        BuildFailure::Damaged(cause) => {
            let source = &trial.variant.build.sources[0];
            Mistakes::from(Mistake::new(&source.span, format!("cannot read `{}`: {cause}", source.value))).into()
        }
        BuildFailure::Lacking(reason) if options.setup.toolkit.is_some() => Refusal::Skip(reason).into(),
        BuildFailure::Lacking(message) | BuildFailure::Unable(Error { message, .. }) => Refusal::Error(message).into(),
    }
}

/// Why a successful build cannot run this trial on this card, or with no card on the CPU engine.
pub fn why_unfit(trial: &Trial, build: &Build, card: Option<&Card>, load: Option<Load>) -> Option<String> {
    let made_by = build.made_by.as_ref();
    if let Some((made_by, arch)) =
        made_by.zip(trial.variant.requires.arch).filter(|(made_by, arch)| made_by.arch < *arch)
    {
        return Some(format!("it requires {arch}, which CUDA {} cannot compile for", made_by.version));
    }
    let card = card?;
    let has_machine_code =
        build.binary.is_some() && made_by.is_none_or(|made_by| made_by.arch.number == card.arch.number);
    let is_jit = load == Some(Load::Jit) || !has_machine_code;
    let release = made_by.map(|made_by| (made_by.version.major(), made_by.version.minor().unwrap_or(0)));
    let (maker, (major, minor)) =
        (made_by.map_or("its source".into(), |made_by| format!("CUDA {}", made_by.version)), card.cuda);
    match release {
        _ if load == Some(Load::Cubin) && !has_machine_code => {
            Some(format!("{maker} gives no machine code for {}", card.arch))
        }
        _ if is_jit && build.ptx.is_none() && build.program.is_none() => {
            Some(format!("{maker} gives no PTX for the driver to compile"))
        }
        Some(release) if release.0 > major => {
            Some(format!("the driver is for CUDA {major}.{minor}, and cannot load code from {maker}"))
        }
        Some(release) if is_jit && release > card.cuda => {
            Some(format!("the driver is for CUDA {major}.{minor}, and cannot compile PTX from {maker}"))
        }
        _ => None,
    }
}

fn miscalled(trial: &Trial, recipe: &Recipe, number: usize, reason: &str) -> Mistakes {
    let first = &recipe.units[0].source;
    let files = toolkit::users_files(recipe).into_iter().map(|file| fs::read(file).unwrap_or_default());
    let declared: Vec<_> = files.flat_map(|bytes| declarations::read(&String::from_utf8_lossy(&bytes))).collect();
    let mistake = |call: &Call| {
        let name = trial.kernel_name(&call.function).unwrap_or_default();
        let named: Vec<_> = declared.iter().filter(|each| each.is_named(&name)).collect();
        let mistake = Mistake::new(&call.span, format!("this call does not compile: {reason}"));
        match &named[..] {
            [] => {
                let launchers = declared.iter().filter(|each| !each.is_kernel).map(|each| &*each.name);
                Mistake::unknown(&call.function.span, "host function", &name, launchers.collect::<IndexSet<_>>())
            }
            [kernel, ..] if kernel.is_kernel => Mistake::new(&call.span, format!("`{name}` is a kernel"))
                .help(format!("launch it as {name}<<<grid, block>>>(arguments)")),
            _ if reason.contains("is undefined") => mistake
                .help(format!("the first source, {}, must declare `{name}`, with its namespace", relative_path(first))),
            _ => {
                let spellings: IndexSet<_> = named.iter().map(|each| format!("`{each}`")).collect();
                mistake.help(format!("the function is {}", words::joined(spellings)))
            }
        }
    };
    trial.calls().nth(number).map(mistake).map(Mistakes::from).unwrap_or_default()
}

/// What a worker is to load. Beside a GPU, the CPU engine gets no register counts, since the GPU checks those itself.
pub fn code(build: &Build, takes_machine_code: bool, gives_values: bool) -> Code {
    match &build.program {
        Some(program) => Code::Launchers {
            profile: build.profile(),
            file: build.host_code().to_owned(),
            modules: program.modules(build.host_code(), Optimization::Full),
            registers: if gives_values { program.registers.clone() } else { Default::default() },
        },
        None => {
            let binary = build.binary.as_ref().filter(|_| takes_machine_code);
            let file = binary.or(build.ptx.as_ref()).cloned().unwrap_or_default();
            Code::Module { file, is_prebuilt: build.made_by.is_none(), profile: build.profile() }
        }
    }
}

pub fn build(request: &BuildRequest<'_>, options: &Options) -> Built {
    let mut build = match request {
        BuildRequest::Compile(recipe, Some(toolkit), target) => toolkit::build(recipe, toolkit, *target)?,
        BuildRequest::Compile(recipe, None, _) => {
            recipe.prebuilt().unwrap_or(Prebuilt::Ptx).build(&recipe.units[0].source)?
        }
        BuildRequest::StoredBuild(stored) => {
            options.archive.as_ref().map(|archive| archive.load(stored)).transpose()?.unwrap_or_default()
        }
    };
    if let BuildRequest::Compile(.., CompileTarget::Virtual(arch)) = request {
        build.simulated = Some(*arch);
    }
    let read = |file: &Path| module(file, build.made_by.is_some());
    let interface = match (&build.program, &build.ptx) {
        (Some(program), _) if program.is_whole => None,
        (Some(program), _) => {
            let files = program.modules(build.host_code(), Optimization::Full).concat();
            let modules = files.iter().map(|file| read(file)).collect::<Result<_, _>>()?;
            Some(Interface::of(&ptx::link(modules)).with_launchers(&program.parameters))
        }
        (None, Some(file)) => Some(Interface::of(&read(file)?)),
        (None, None) => {
            let source = build.binary.clone().unwrap_or_default();
            let bytes = fs::read(&source).doing(format!("read {}", source.display()))?;
            let is_fat = Prebuilt::of(&source) == Some(Prebuilt::Fatbin);
            let cubin = if is_fat { FatBinary::parse(&bytes).and_then(|fat| fat.cubin()) } else { Ok(bytes) };
            Some(Interface::of(&cubin.and_then(|cubin| binary::declarations(&cubin)).map_err(BuildFailure::Damaged)?))
        }
    };
    Ok((build, interface))
}

fn module(file: &Path, is_compilers: bool) -> Result<ptx::Module, BuildFailure> {
    match ptx::parse(&String::from_utf8_lossy(&fs::read(file).doing(format!("read {}", file.display()))?)) {
        Ok(module) => Ok(module),
        // A compiler's own PTX is valid, so the fault is then this parser's and not the user's.
        Err(error) if is_compilers => Err(error).doing("read the compiler's output").map_err(BuildFailure::Unable),
        Err(error) => {
            let finding =
                Finding::new(Witness::Compiler, Kind::CompileError, format!("the PTX is malformed: {}", error.message));
            Err(BuildFailure::Rejected(finding.at([Location::new(file, error.line)]).into()))
        }
    }
}
