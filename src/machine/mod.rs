//! What this machine offers a trial: its engines, its toolkits and its sanitizer.

mod gpu_pool;

use std::sync::{Arc, Mutex};

use indexmap::IndexSet;
use warpcheck_diagnostics::{Coverage, Witness, words};

pub use self::gpu_pool::{GpuPool, GpuSlot};
use crate::case::{Arch, EngineChoice, Requirement, ToolkitChoice, Trial, Version};
use crate::engine::gpu::{Card, Probe};
use crate::engine::{Engine, cpu};
use crate::error::{Doing, Error, Refusal, Result};
use crate::output::console;
use crate::report::Environment;
use crate::sanitizer::Sanitizer;
use crate::suite::Options;
use crate::toolkit::{self, CompileTarget, Extras, Prebuilt, Toolkit};
use crate::worker::{Event, Request, START_LIMIT, Variables, Worker, WorkerLost, with_one_stream};

#[derive(Clone)]
pub struct Machine {
    /// With `--engine cpu` the driver is not probed, and this says that there is none.
    pub gpu: Probe,
    /// How many bytes the buffers of all running trials may take.
    pub host_memory_limit: usize,
    pub toolkits: Vec<Toolkit>,
    /// The toolkit of the trials that pin none, or why there is none.
    pub toolkit: std::result::Result<Toolkit, String>,
    /// The version that `install` would fetch.
    pub wanted: Option<Version>,
    /// The worker that probed the driver, with its environment. It has loaded the driver, so reusing it saves time.
    prober: Arc<Mutex<Option<(Worker, Variables)>>>,
}

impl Machine {
    pub fn survey(options: &Options) -> Result<Machine> {
        let (gpu, prober) = if options.engine == EngineChoice::Cpu { (Probe::NoDriver, None) } else { probe(options)? };
        let prober = Arc::new(Mutex::new(prober.map(|worker| (worker, options.gpu_environment()))));
        let mut machine = Machine {
            gpu,
            host_memory_limit: host_memory_limit(),
            toolkits: toolkit::search(),
            toolkit: Err(String::new()),
            wanted: None,
            prober,
        };
        machine.choose_toolkit(options)?;
        Ok(machine)
    }

    pub fn with_toolkit(&self, options: &Options) -> Result<Machine> {
        let mut machine = Machine { toolkit: Err(String::new()), wanted: None, ..self.clone() };
        machine.choose_toolkit(options).map(|()| machine)
    }

    fn choose_toolkit(&mut self, options: &Options) -> Result<()> {
        if let Some(archive) = &options.archive {
            let wanted = options.toolkits.first();
            let is_wanted = |version: &Version| {
                wanted.is_none_or(|choice| matches!(choice, ToolkitChoice::Version(each) if each.covers(version)))
            };
            let lacking =
                || Error::bad_input(format!("the builds are from CUDA {} only", words::joined(archive.toolkits())));
            self.toolkit = Ok(Toolkit::elsewhere(archive.toolkits().find(is_wanted).ok_or_else(lacking)?));
            return Ok(());
        }
        let to_install = options.install.as_ref();
        let (chosen, missing) = match options.toolkits.first() {
            Some(ToolkitChoice::Folder(folder)) => {
                let not_one = || {
                    Error::bad_input(format!(
                        "{} is not a toolkit: it has neither bin/nvcc nor lib/libnvrtc.so",
                        folder.display()
                    ))
                };
                self.toolkits.insert(0, Toolkit::at(folder).ok_or_else(not_one)?);
                (self.toolkits.first(), String::new())
            }
            Some(ToolkitChoice::Version(version)) => {
                self.wanted = to_install.filter(|&install| version.covers(install)).cloned();
                (self.with_version(version), not_installed(version))
            }
            // A lone NVRTC is usually an old one, kept for the variants that pin it.
            None => {
                self.wanted = to_install.cloned();
                let is_own_but_unwanted = |toolkit: &Toolkit| {
                    toolkit.is_own() && to_install.is_some_and(|wanted| !wanted.covers(&toolkit.version))
                };
                let whole =
                    self.toolkits.iter().find(|toolkit| toolkit.nvcc.is_some() && !is_own_but_unwanted(toolkit));
                let missing = format!(
                    "no CUDA toolkit was found; run `warpcheck toolkit install {}`, or set CUDA_HOME",
                    toolkit::RECOMMENDED
                );
                (whole.or(self.toolkits.first().filter(|_| to_install.is_none())), missing)
            }
        };
        self.toolkit = chosen.cloned().ok_or(missing);
        self.wanted = self.wanted.take().filter(|_| self.toolkit.is_err());
        Ok(())
    }

    /// Installs the toolkit that the project's settings ask for, if the machine lacks one.
    pub fn install(&mut self) {
        if let Some(version) = self.wanted.take() {
            console::print_to_stderr(format!(
                "this machine has no CUDA toolkit, so CUDA {version} is being installed, once"
            ));
            self.toolkit = toolkit::install(&version, Extras::default(), &|step| console::print_to_stderr(step))
                .map_err(|error| error.message);
            self.toolkits.extend(self.toolkit.clone());
        }
    }

    fn with_version(&self, version: &Version) -> Option<&Toolkit> {
        self.toolkit.iter().chain(&self.toolkits).find(|toolkit| version.covers(&toolkit.version))
    }

    pub fn toolkit_for(&self, trial: &Trial) -> std::result::Result<&Toolkit, Refusal> {
        match &trial.variant.build.toolkit {
            Some(version) => self.with_version(version).ok_or_else(|| Refusal::Skip(not_installed(version))),
            None => self.toolkit.as_ref().map_err(|reason| Refusal::Error(reason.clone())),
        }
    }

    pub fn take_prober(&self, options: &Options) -> Option<Worker> {
        let (worker, variables) = self.prober.lock().ok()?.take()?;
        (variables == options.gpu_environment()).then_some(worker)
    }

    pub fn card(&self) -> Option<&Card> {
        if let Probe::Ready(card) = &self.gpu { Some(card) } else { None }
    }

    /// The engines that will run a trial, each with what to compile for it. The first one's results are compared.
    pub fn engines_for(
        &self,
        trial: &Trial,
        options: &Options,
    ) -> std::result::Result<Vec<(Engine, CompileTarget)>, Refusal> {
        let requires = &trial.variant.requires;
        // A requirement such as sm_90a raises the target that a card of its number gets.
        let card_arch = self.card().map(|card| card.arch).or(options.cpu_arch);
        let raised =
            |arch: Arch| requires.arch.filter(|&required| required > arch && arch.runs(required)).unwrap_or(arch);
        let cpu_target = match (options.arch, card_arch) {
            (Some(arch), _) => CompileTarget::Virtual(arch),
            (None, Some(card)) => CompileTarget::Virtual(
                raised(if card.number > 90 { Arch::sm(90) } else { card }).max(requires.arch.unwrap_or_default()),
            ),
            (None, None) => CompileTarget::AtLeast(requires.arch.unwrap_or_default().max(cpu::ARCH)),
        };
        if let Some((chosen, required)) =
            options.arch.zip(requires.arch).filter(|(chosen, required)| !chosen.includes(*required))
        {
            return Err(Refusal::Skip(format!("it requires {required}, and {chosen} was asked for")));
        }
        let cpu = match requires.gpu {
            true => Err("it requires a GPU"),
            false if trial.first_source().is_some_and(|source| Prebuilt::is_machine_code(&source)) => {
                Err("its source has no PTX, so it requires a GPU")
            }
            false => Ok((Engine::Cpu, cpu_target)),
        };
        let needs_gpu = options.engine == EngineChoice::Gpu
            || options.requires(Requirement::Gpu)
            || options.requires(Requirement::Sanitizer);
        let error = |reason: &str| Err(Refusal::Error(reason.into()));
        match &self.gpu {
            _ if needs_gpu && options.engine == EngineChoice::Cpu => {
                error("a GPU is required, and `--engine cpu` leaves it out")
            }
            Probe::Broken(reason) => error(&format!(
                "the NVIDIA driver is installed but does not work: {reason}; `--engine cpu` does without it"
            )),
            Probe::NoDriver if needs_gpu => error("a GPU is required, and there is no NVIDIA driver"),
            Probe::NoDriver => cpu.map(|cpu| vec![cpu]).map_err(|reason| Refusal::Skip(reason.into())),
            Probe::Ready(card) if let Some(arch) = options.arch.filter(|&arch| !card.arch.runs(arch)) => match cpu {
                Ok(cpu) if !needs_gpu => Ok(vec![cpu]),
                _ => error(&format!("{arch} was asked for, and the GPU is {}", card.arch)),
            },
            Probe::Ready(card) => match requires.arch.filter(|&arch| !card.arch.runs(arch)) {
                Some(arch) => Err(Refusal::Skip(format!("it requires {arch}, and the GPU is {}", card.arch))),
                None => {
                    let cpu = cpu.ok().filter(|_| options.engine == EngineChoice::Auto);
                    Ok([(Engine::Gpu, CompileTarget::Gpu(options.arch.unwrap_or(raised(card.arch))))]
                        .into_iter()
                        .chain(cpu)
                        .collect())
                }
            },
        }
    }

    /// compute-sanitizer reads the code of any toolkit, so it need not come from the one that compiles.
    /// The tool of a toolkit that was named by its folder, or else the newest one here that the driver runs.
    pub fn sanitizer(&self, options: &Options) -> std::result::Result<Sanitizer, String> {
        if let (Some(ToolkitChoice::Folder(_)), Ok(Toolkit { sanitizer: Some(own), .. })) =
            (options.toolkits.first(), &self.toolkit)
        {
            return Sanitizer::at(own);
        }
        let on_path = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
            .map(|folder| folder.join("compute-sanitizer"))
            .filter(|file| file.is_file())
            .collect::<Vec<_>>();
        let in_toolkits = self.toolkit.iter().chain(&self.toolkits).filter_map(|toolkit| toolkit.sanitizer.clone());
        let executables: IndexSet<_> = in_toolkits.chain(on_path).collect();
        let missing =
            || format!("compute-sanitizer was not found; run `warpcheck toolkit install {}`", toolkit::RECOMMENDED);
        Sanitizer::newest(&Vec::from_iter(executables), self.card().map(|card| card.cuda.0)).ok_or_else(missing)?
    }

    /// Why a trial cannot reach a verdict here, as far as can be told without running it.
    pub fn foreseen_skip(&self, trial: &Trial, options: &Options) -> Option<String> {
        let will_be_installed = trial
            .variant
            .build
            .toolkit
            .as_ref()
            .zip(self.wanted.as_ref())
            .is_some_and(|(pin, wanted)| pin.covers(wanted));
        let engines = match (self.engines_for(trial, options), self.toolkit_for(trial)) {
            (Err(Refusal::Skip(reason)), _) => return Some(reason),
            (_, Err(Refusal::Skip(reason))) if !will_be_installed => return Some(reason),
            (engines, _) => engines.ok()?,
        };
        let mut coverage = Coverage::default();
        coverage.watched([Witness::Compiler]);
        for (engine, _) in engines {
            coverage.watched(witnesses_of(engine, trial).iter().copied());
            let has_sanitizer = || {
                self.wanted.is_some()
                    || options.requires(Requirement::Sanitizer)
                    || self.toolkits.iter().any(|each| each.sanitizer.is_some())
            };
            coverage.watched(options.tools.iter().copied().filter(|_| engine == Engine::Gpu && has_sanitizer()));
        }
        let fails = &trial.variant.declared.fails;
        let is_unseen = !fails.is_empty() && !fails.iter().any(|&kind| coverage.is_sure_to_see(kind));
        is_unseen.then(|| format!("no witness here is sure to see {}", words::joined(fails)))
    }

    pub fn environment(&self, sanitizer: Option<&Sanitizer>) -> Environment {
        let card = self.card();
        Environment {
            warpcheck: env!("CARGO_PKG_VERSION").to_owned(),
            gpu: card.map(|card| card.name.clone()),
            arch: card.map(|card| card.arch.to_string()),
            driver: card
                .map(|card| card.driver.clone().unwrap_or_else(|| format!("for CUDA {}.{}", card.cuda.0, card.cuda.1))),
            toolkit: self.toolkit.as_ref().ok().map(|toolkit| toolkit.version.to_string()),
            label: None,
            sanitizer: sanitizer.map(|sanitizer| sanitizer.version.clone()),
        }
    }
}

fn not_installed(version: &Version) -> String {
    format!("CUDA {version} is not installed; run `{}`", toolkit::remedy(version))
}

/// Asks a worker what the driver offers. The worker is returned too if there is a GPU.
fn probe(options: &Options) -> Result<(Probe, Option<Worker>)> {
    let mut worker = Worker::start(None, with_one_stream(options.gpu_environment())).doing("start a worker")?;
    worker.send(&Request::Probe);
    Ok(match worker.receive(START_LIMIT) {
        Ok(Event::Probed(probe @ Probe::Ready(_))) => (probe, Some(worker)),
        Ok(Event::Probed(probe)) => (probe, None),
        Ok(_) => (Probe::Broken("the worker gave no answer".into()), None),
        Err(WorkerLost(ending)) => (Probe::Broken(format!("the process that asked it {ending}")), None),
    })
}

/// The host holds a buffer up to four times: its fill, two runs' results and its expected values. A container's limit
/// counts, since passing it gets the run killed.
fn host_memory_limit() -> usize {
    let Ok(mut system) = sysinfo::System::new() else { return usize::MAX / 4 };
    system.refresh_memory();
    let container = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
    system.available_memory().min(container) as usize / 4
}

/// The witnesses of an engine's plain run.
pub fn witnesses_of(engine: Engine, trial: &Trial) -> &'static [Witness] {
    match engine {
        Engine::Gpu if trial.is_program() => &[Witness::Process, Witness::Values],
        Engine::Cpu if trial.is_program() => &[Witness::Process, Witness::Values, Witness::Cpu, Witness::Host],
        Engine::Cpu if trial.calls_host_code() => {
            &[Witness::Process, Witness::Values, Witness::Guards, Witness::Cpu, Witness::Host]
        }
        Engine::Gpu => &[Witness::Process, Witness::Values, Witness::Guards, Witness::Repeat, Witness::Driver],
        Engine::Cpu => &[Witness::Process, Witness::Values, Witness::Guards, Witness::Cpu],
    }
}
