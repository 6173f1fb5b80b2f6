//! From trials to work that is ready to run: bound, built once for each recipe, and planned.

use std::fs;

use indexmap::IndexSet;

use super::Options;
use super::machine::{Machine, Refusal};
use super::parallel::Progress;
use crate::case::{Subject, Trial};
use crate::engine::{Engine, cpu};
use crate::finding::{Finding, Kind, Location};
use crate::mistake::Mistakes;
use crate::plan::{Code, Data, Interface, Invocation, Plan};
use crate::report::BuildReport;
use crate::toolkit::{self, Build, BuildFailure, Recipe, Target, Toolkit};
use crate::witness::Witness;
use crate::{exit::Doing, ptx};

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
    pub fn build_reports(&self) -> Vec<BuildReport> {
        let report = |(engine, build): &(Engine, Build)| {
            let (compiler, version, arch) = build.made_by.as_ref()?;
            Some(BuildReport {
                engine: *engine,
                compiler: *compiler,
                version: version.to_string(),
                arch: arch.to_string(),
            })
        };
        self.builds.iter().filter_map(report).collect()
    }
}

/// A source that is PTX already needs no toolkit.
type Order<'a> = (Recipe, Option<&'a Toolkit>, Target);
type Built = Result<(Build, Option<Interface>), BuildFailure>;

pub fn prepare<'a>(
    trials: &'a [Trial],
    machine: &Machine,
    options: &Options,
    progress: &Progress,
) -> Vec<Result<Ready<'a>, NotReady>> {
    let mut orders: IndexSet<Order<'_>> = IndexSet::new();
    let mut order = |(trial, mistakes): (&'a Trial, &mut Mistakes)| {
        let (recipe, work) = bind(trial, mistakes).ok_or_else(Mistakes::default)?;
        let engines = machine.engines_for(trial, options)?;
        let toolkit = recipe.prebuilt().is_none().then(|| machine.toolkit_for(trial)).transpose()?;
        let placed = engines
            .into_iter()
            .map(|(engine, target)| (engine, orders.insert_full((recipe.clone(), toolkit, target)).0));
        Ok((work, placed.collect::<Vec<_>>()))
    };
    let mut mistakes = vec![Mistakes::default(); trials.len()];
    let ordered: Vec<Result<_, NotReady>> = trials.iter().zip(&mut mistakes).map(&mut order).collect();

    let orders: Vec<_> = orders.into_iter().collect();
    let built = progress.map("building", options.jobs, &orders, |(): &mut (), order| build(order));

    let plan = |trial: &Trial, work: &mut Work<'a>, order: usize| {
        let (build, interface) = built[order].as_ref().map_err(|failure| match failure.clone() {
            BuildFailure::Rejected(finding) => NotReady::Rejected(finding),
            BuildFailure::Unable(error) => Refusal::Error(error.message).into(),
        })?;
        if let (Work::Kernels(data, plans), Subject::Kernels(kernels), Some(interface)) =
            (work, &trial.variant.subject, interface)
        {
            let code =
                Code { ptx: build.product.clone(), cubin: build.cubin.clone(), is_prebuilt: build.made_by.is_none() };
            plans.push(Plan::bind(trial, kernels, data, code, interface, &orders[order].0.instances)?);
        }
        Ok(build.clone())
    };
    let finish = |trial: &Trial, (work, placed): (Work<'a>, Vec<(Engine, usize)>)| {
        let mut ready = Ready { work, builds: Vec::new(), cpu_setback: None };
        for (engine, order) in placed {
            match plan(trial, &mut ready.work, order) {
                Ok(build) => ready.builds.push((engine, build)),
                Err(not_ready) if ready.builds.is_empty() => return Err(not_ready),
                Err(NotReady::Refused(Refusal::Error(reason))) => ready.cpu_setback = Some(reason),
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
fn bind<'a>(trial: &'a Trial, mistakes: &mut Mistakes) -> Option<(Recipe, Work<'a>)> {
    let work = match &trial.variant.subject {
        Subject::Kernels(kernels) => Data::bind(trial, kernels, mistakes).map(|data| Work::Kernels(data, Vec::new())),
        Subject::Program(program) => {
            Invocation::bind(trial, program).map_err(|more| mistakes.extend(&more)).ok().map(Work::Program)
        }
    };
    Recipe::of(trial).map_err(|more| mistakes.extend(&more)).ok().zip(work)
}

pub fn mistakes_of(trial: &Trial) -> Mistakes {
    let mut mistakes = Mistakes::default();
    bind(trial, &mut mistakes);
    mistakes
}

fn build((recipe, toolkit, target): &Order<'_>) -> Built {
    let build = match toolkit {
        Some(toolkit) => toolkit::build(recipe, toolkit, *target)?,
        None => Build::prebuilt(&recipe.sources[0]),
    };
    if recipe.is_program {
        return Ok((build, None));
    }
    let text = fs::read(&build.product).doing("read the PTX")?;
    match ptx::parse(&String::from_utf8_lossy(&text)) {
        Ok(module) => Ok((build, Some(Interface::of(&module)))),
        // A compiler's own PTX is valid, so the fault is then this parser's and not the user's.
        Err(error) if toolkit.is_some() => Err(error).doing("read the compiler's output").map_err(BuildFailure::Unable),
        Err(error) => {
            let finding =
                Finding::new(Witness::Compiler, Kind::CompileError, format!("the PTX is malformed: {}", error.message));
            Err(BuildFailure::Rejected(finding.at([Location::new(&build.product, error.line)]).into()))
        }
    }
}
