//! From trials to work that is ready to run: bound, built once for each recipe, and planned.

use std::fs;
use std::path::PathBuf;

use indexmap::IndexSet;

use super::Options;
use super::builds::{build, code, not_ready, why_unfit};
use super::bundle::Stored;
use super::machine::{Machine, Refusal};
use super::parallel::Progress;
use crate::case::{Load, Subject, Trial};
use crate::engine::{Engine, cpu};
use crate::mistake::Mistakes;
use crate::plan::{Data, Invocation, Plan};
use crate::report::BuildReport;
use crate::toolkit::{Build, Provenance, Recipe, Target, Toolkit};
use warpcheck_diagnostics::Finding;
use warpcheck_diagnostics::words;

pub struct Ready<'a> {
    pub work: Work<'a>,
    /// The first is that of the engine that gives the values.
    pub builds: Vec<(Engine, Build)>,
    /// Why the CPU engine, which was to join in, has no build.
    pub cpu_setback: Option<String>,
}

pub enum Work<'a> {
    /// With a plan for each build.
    Kernels(Data, Vec<Plan>),
    Program(Invocation<'a>),
}

pub enum NotReady {
    Refused(Refusal),
    Mistaken(Mistakes),
    Rejected(Box<Finding>),
}

impl From<Refusal> for NotReady {
    fn from(refusal: Refusal) -> Self {
        NotReady::Refused(refusal)
    }
}

impl From<Mistakes> for NotReady {
    fn from(mistakes: Mistakes) -> Self {
        NotReady::Mistaken(mistakes)
    }
}

impl Ready<'_> {
    pub fn allocated_bytes(&self) -> usize {
        if let Work::Kernels(data, _) = &self.work { data.allocated_bytes() } else { 0 }
    }

    /// The code of the build that gives the values is kept, if that is asked for.
    pub fn build_reports(&self, options: &Options) -> std::io::Result<Vec<BuildReport>> {
        let mut reports = Vec::new();
        for (engine, build) in &self.builds {
            let Some(Provenance { compiler, version, arch, flags, .. }) = build.made_by.clone() else { continue };
            let folder = options.kept.as_ref().filter(|_| reports.is_empty() && build.program.is_none());
            let keep = |file: Option<&PathBuf>, ending: &str| {
                let Some((folder, file)) = folder.zip(file) else { return Ok(None) };
                let bytes = fs::read(file)?;
                let name = format!("{}.{ending}", words::digest(&bytes));
                if !folder.join(&name).exists() {
                    crate::paths::write_whole(&folder.join(&name), &bytes)?;
                }
                std::io::Result::Ok(Some(name))
            };
            let ptx = keep(build.ptx.as_ref(), "ptx")?;
            let cubin = keep(build.binary.as_ref().filter(|_| options.setup.load != Some(Load::Jit)), "cubin")?;
            reports.push(BuildReport {
                engine: *engine,
                compiler,
                version: version.to_string(),
                arch: arch.to_string(),
                flags,
                ptx,
                cubin,
            });
        }
        Ok(reports)
    }
}

#[derive(PartialEq, Eq, Hash)]
pub enum Order<'a> {
    /// A source that is compiled already needs no toolkit.
    Compile(Box<Recipe>, Option<&'a Toolkit>, Target),
    Stored(&'a Stored),
}

/// Where a trial's build for each engine is among `orders`. A bundle may have none for the CPU engine.
fn order<'a>(
    trial: &Trial,
    recipe: Option<Recipe>,
    (machine, options): (&'a Machine, &'a Options),
    orders: &mut IndexSet<Order<'a>>,
) -> Result<Vec<(Engine, Option<usize>)>, NotReady> {
    let mut placed = Vec::new();
    for (engine, target) in machine.engines_for(trial, options)? {
        let order = match (recipe.clone(), &options.bundle) {
            (Some(mut recipe), _) => {
                options.alteration.into_iter().for_each(|alteration| recipe.alter(alteration));
                let toolkit = recipe.prebuilt().is_none().then(|| machine.toolkit_for(trial)).transpose()?;
                Some(Order::Compile(recipe.into(), toolkit, target))
            }
            (None, Some(bundle)) => bundle.find(trial, machine, engine)?.map(Order::Stored),
            (None, None) => return Err(Mistakes::default().into()),
        };
        placed.push((engine, order.map(|order| orders.insert_full(order).0)));
    }
    Ok(placed)
}

pub fn prepare<'a>(
    trials: &[&'a Trial],
    machine: &Machine,
    options: &Options,
    progress: &Progress,
) -> Vec<Result<Ready<'a>, NotReady>> {
    let mut orders = IndexSet::new();
    let mut order = |(trial, mistakes): (&'a Trial, &mut Mistakes)| {
        let is_stored = options.bundle.is_some() && !super::is_prebuilt(trial);
        let recipe = (!is_stored).then(|| Recipe::of(trial).map_err(|more| mistakes.extend(&more)).ok()).flatten();
        let work = bind(trial, mistakes).filter(|_| is_stored || recipe.is_some()).ok_or_else(Mistakes::default)?;
        // A trial that is skipped here need not fit here.
        if let (Work::Kernels(data, _), Subject::Kernels(kernels), Ok(_)) =
            (&work, &trial.variant.subject, machine.engines_for(trial, options))
        {
            data.check_fits(kernels, machine.host_room, machine.card().map(|card| card.memory_bytes))
                .map_err(Mistakes::from)?;
        }
        Ok((work, order(trial, recipe, (machine, options), &mut orders)?))
    };
    let mut mistakes = vec![Mistakes::default(); trials.len()];
    let ordered: Vec<Result<_, NotReady>> = trials.iter().copied().zip(&mut mistakes).map(&mut order).collect();
    let orders: Vec<_> = orders.into_iter().collect();
    let built = progress.map("building", options.jobs, &orders, |(): &mut (), order| build(order, options));
    let plan = |trial: &Trial, work: &mut Work<'a>, (engine, order): (Engine, Option<usize>), is_first: bool| {
        let order = order.ok_or_else(|| Refusal::Skip("it was not prebuilt for the CPU engine".into()))?;
        let (build, interface) = built[order].as_ref().map_err(|failure| not_ready(trial, failure.clone(), options))?;
        if let Some(reason) =
            why_unfit(trial, build, machine.card().filter(|_| engine == Engine::Gpu), options.setup.load)
        {
            return Err(NotReady::from(Refusal::Skip(reason)));
        }
        if let (Work::Kernels(data, plans), Subject::Kernels(kernels), Some(interface)) =
            (work, &trial.variant.subject, interface)
        {
            let code = code(build, engine == Engine::Gpu && options.setup.load != Some(Load::Jit), is_first);
            let instances = build.made_by.as_ref().map_or(&[][..], |made_by| &made_by.instances);
            plans.push(Plan::bind(trial, kernels, data, code, interface, instances)?);
        }
        Ok(build.clone())
    };
    let finish = |trial: &Trial, (work, placed): (Work<'a>, Vec<(Engine, Option<usize>)>)| {
        let mut ready = Ready { work, builds: Vec::new(), cpu_setback: None };
        for each in placed {
            match plan(trial, &mut ready.work, each, ready.builds.is_empty()) {
                Ok(build) => ready.builds.push((each.0, build)),
                Err(not_ready) if ready.builds.is_empty() => return Err(not_ready),
                Err(NotReady::Refused(Refusal::Error(reason) | Refusal::Skip(reason))) => {
                    ready.cpu_setback = Some(reason)
                }
                // The source builds for the GPU, so it only needs a newer architecture than it says.
                Err(_) => {
                    ready.cpu_setback =
                        Some(format!("the case does not build for {}; say what it needs in `requires`", cpu::ARCH))
                }
            }
        }
        Ok(ready)
    };
    let with_mistakes = |(finished, mut mistakes): (Result<_, NotReady>, Mistakes)| {
        if let Err(NotReady::Mistaken(more)) = &finished {
            mistakes.extend(more);
        }
        if mistakes.is_empty() { finished } else { Err(mistakes.into()) }
    };
    trials
        .iter()
        .zip(ordered)
        .map(|(trial, ordered)| finish(trial, ordered?))
        .zip(mistakes)
        .map(with_mistakes)
        .collect()
}

/// Everything that can be checked without a compiler, so that a machine that skips a trial still finds its mistakes.
/// It gives what it can despite them, so that those that need the build are reported with them.
fn bind<'a>(trial: &'a Trial, mistakes: &mut Mistakes) -> Option<Work<'a>> {
    match &trial.variant.subject {
        Subject::Kernels(kernels) => Data::bind(trial, kernels, mistakes).map(|data| Work::Kernels(data, Vec::new())),
        Subject::Program(program) => {
            Invocation::bind(trial, program).map_err(|more| mistakes.extend(&more)).ok().map(Work::Program)
        }
    }
}

pub fn mistakes_of(trial: &Trial) -> Mistakes {
    let mut mistakes = Recipe::of(trial).err().unwrap_or_default();
    bind(trial, &mut mistakes);
    mistakes
}
