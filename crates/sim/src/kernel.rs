//! A kernel that is ready to launch: decoded, with room for its parameters.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashSet;
use std::rc::Rc;

use warpcheck_diagnostics::words;
use warpcheck_ptx::{Space, readable_name};

use crate::check::races::Pass;
use crate::isa::decode::{self, Refusal, Refused};
use crate::isa::program::{Action, BulkPlace, Op, Program, Special};
use crate::isa::wide_indices;
use crate::memory::Label;
use crate::module::LoadedModule;
use crate::{AllocationId, DeviceProfile, LaunchConfig, ModuleId, Simulator, Stop};

pub struct Kernel {
    pub(crate) program: Program,
    symbol: String,
    /// The allocation of each parameter.
    pub(crate) parameters: Vec<AllocationId>,
    pub parameter_bytes: Vec<u64>,
    parameter_alignments: Vec<usize>,
    /// The target of its PTX: 80 for sm_80.
    pub arch: u32,
    /// From `__launch_bounds__`.
    pub thread_limit: Option<u64>,
    /// From `__cluster_dims__`.
    pub required_cluster: Option<[u32; 3]>,
    /// Of the arguments' 8-byte words, those that it has written through, and so probably will again.
    pub(crate) written_through: RefCell<HashSet<usize>>,
    /// The first pass of the race checker that has not given up on it.
    pub(crate) pass: Cell<Pass>,
    /// How many of its launches have been tried under other schedules.
    pub(crate) explorations: Cell<u32>,
    /// Its module, and its number there.
    pub(crate) origin: (ModuleId, usize),
    /// The same kernel with checks for indices that wrap, once a launch has needed it.
    widened: OnceCell<Option<Rc<Kernel>>>,
}

impl Simulator {
    /// Decodes the kernel with this symbol, the first time that it is asked for.
    pub fn kernel(&mut self, module: ModuleId, symbol: &str) -> Result<Rc<Kernel>, Stop> {
        let key = (module, symbol.to_owned());
        if let Some(kernel) = self.kernels.get(&key) {
            return Ok(kernel.clone());
        }
        let (name, loaded) = (readable_name(symbol), self.module(module).clone());
        let functions = &loaded.module.functions;
        let number = functions.iter().rposition(|each| each.name == symbol && each.body.is_some());
        let number = number.ok_or_else(|| Stop::Unable(format!("the compiled code has no kernel `{name}`")))?;
        let kernel = self.decode((module, number), &loaded)?;
        Ok(self.kernels.entry(key).or_insert(kernel.into()).clone())
    }

    /// The kernel to run in place of this one while some allocation is too large for a 32-bit index.
    pub(crate) fn with_wide_indices(&mut self, kernel: &Kernel) -> Option<Rc<Kernel>> {
        let widen = |simulator: &mut Simulator| {
            let mut loaded = LoadedModule::clone(simulator.module(kernel.origin.0));
            loaded.module.functions.iter_mut().filter_map(|each| each.body.as_mut()).for_each(wide_indices::add_checks);
            simulator.decode(kernel.origin, &loaded).ok().map(Rc::new)
        };
        (self.memory.huge > 0).then(|| kernel.widened.get_or_init(|| widen(self)).clone()).flatten()
    }

    fn decode(&mut self, origin: (ModuleId, usize), loaded: &LoadedModule) -> Result<Kernel, Stop> {
        let (number, function) = (origin.1, &loaded.module.functions[origin.1]);
        let name = readable_name(&function.name);
        let parameter_bytes: Vec<_> = function.params.iter().map(|param| param.bytes()).collect();
        let mut parameters = Vec::new();
        for bytes in &parameter_bytes {
            let id = self.memory.allocate(bytes.next_multiple_of(4), Label::Parameters)?;
            self.memory[id].is_read_only = true;
            parameters.push(id);
        }
        let addresses: Vec<_> = parameters.iter().map(|&id| self.memory[id].start).collect();
        let program = decode::decode(loaded, &self.profile, number, &addresses).map_err(|refused| {
            let (Refused { refusal, what, at }, name) = (*refused, decode::brief(name.clone()));
            match refusal {
                Refusal::Malformed(problem) => {
                    Stop::Malformed { problem: format!("in {what}, {problem}"), at: at.into() }
                }
                Refusal::Unsupported if what.starts_with("`tcgen05") => Stop::Unable(format!(
                    "the CPU engine stops at sm_90a, and `{name}` uses Blackwell's {what} at {}:{}; run it on a GPU",
                    at.file, at.line
                )),
                Refusal::Unsupported => Stop::Unable(format!(
                    "the CPU engine does not support {what}, which `{name}` uses at {}:{}; run it on a GPU",
                    at.file, at.line
                )),
            }
        })?;

        let bounds = function.tuning.get("maxntid").or(function.tuning.get("reqntid"));
        let thread_limit =
            bounds.map(|sizes| sizes.iter().fold(1, |threads: u64, &size| threads.saturating_mul(size.into())));
        Ok(Kernel {
            origin,
            symbol: function.name.clone(),
            widened: OnceCell::new(),
            pass: Pass::first_for(&program).into(),
            explorations: 0.into(),
            program,
            parameters,
            arch: loaded.module.target.number,
            required_cluster: function
                .tuning
                .get("reqnctapercluster")
                .map(|sizes| [0, 1, 2].map(|axis| sizes.get(axis).copied().unwrap_or(1))),
            parameter_bytes,
            parameter_alignments: function.params.iter().map(|param| param.align.max(1) as usize).collect(),
            thread_limit,
            written_through: RefCell::default(),
        })
    }
}

/// How closely a GPU must give the simulator's results for a launch with no race.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Agreement {
    Exact,
    /// ptxas may fuse float operations, and some are approximate.
    UpToRounding,
    /// The kernel can see what the simulator only stands in for, such as a clock.
    None,
}

impl Kernel {
    pub fn name(&self) -> &str {
        &self.program.name
    }

    pub fn symbol(&self) -> &str {
        &self.symbol
    }

    /// Splits a buffer that holds all its arguments, each at its alignment.
    pub fn unpack(&self, packed: &[u8]) -> Vec<Vec<u8>> {
        let mut end = 0;
        let next = |(bytes, &alignment): (&u64, &usize)| {
            let start = usize::next_multiple_of(end, alignment);
            end = start + *bytes as usize;
            packed.get(start..end).map(<[u8]>::to_vec)
        };
        self.parameter_bytes.iter().zip(&self.parameter_alignments).map_while(next).collect()
    }

    pub fn uses_printf(&self) -> bool {
        self.program.uses_printf
    }

    /// Whether it has a fence, or an access that releases.
    pub fn releases(&self) -> bool {
        self.program.releases()
    }

    pub fn uses_heap(&self) -> bool {
        self.program.uses_heap
    }

    /// Whether it writes global memory with TMA.
    pub fn stores_in_bulk(&self) -> bool {
        let is_global = |place: &BulkPlace| match place {
            BulkPlace::Memory(address) => address.space == Some(Space::Global),
            other => matches!(other, BulkPlace::Tensor(_)),
        };
        self.program.has(|action| matches!(action, Action::BulkCopy(copy) if is_global(&copy.to)))
    }

    pub fn uses_textures(&self) -> bool {
        self.program
            .has(|action| matches!(action, Action::Fetch(_) | Action::LocateTexel(_) | Action::QueryExtent { .. }))
    }

    pub fn computes_doubles(&self) -> bool {
        self.program.has(|action| match action {
            Action::Compute(compute) => compute.floats.as_ref().is_some_and(|floats| floats.result.bits() == 64),
            Action::Atomic(atomic) => atomic.float_sum.is_some() && atomic.bytes == 8,
            other => matches!(other, Action::Multiply(_)),
        })
    }

    pub fn agreement(&self) -> Agreement {
        use Special::{ActiveMask, Clock, Processor, Warp};
        let of = |op: &Op| match &op.action {
            Action::Special(_, Clock | Processor | Warp | ActiveMask) => Agreement::None,
            Action::Compute(compute) if compute.floats.is_some() => Agreement::UpToRounding,
            Action::Atomic(atomic) if atomic.float_sum.is_some() => Agreement::UpToRounding,
            Action::Multiply(_) | Action::Warpgroup(_) | Action::Fetch(_) | Action::BulkCopy(_) => {
                Agreement::UpToRounding
            }
            _ => Agreement::Exact,
        };
        self.program
            .ops
            .iter()
            .map(of)
            .chain(self.uses_heap().then_some(Agreement::None))
            .max()
            .unwrap_or(Agreement::Exact)
    }

    pub fn static_shared_bytes(&self) -> u64 {
        self.program.static_shared_bytes()
    }

    pub fn local_bytes(&self) -> u64 {
        self.program.functions[self.program.kernel].as_ref().map_or(0, |function| function.local_bytes.into())
    }

    /// Says what is wrong with a launch's clusters, if anything. `most_blocks` is the largest that they may be.
    pub fn unfit_cluster(&self, config: &LaunchConfig, most_blocks: u32) -> Option<String> {
        let cluster = config.cluster.or(self.required_cluster)?;
        let (blocks, shown) =
            (LaunchConfig { cluster: Some(cluster), ..*config }.cluster_blocks(), words::joined(cluster));
        match self.required_cluster.filter(|&required| required != cluster) {
            Some(required) => {
                Some(format!("its cluster is ({shown}), and the kernel declares ({})", words::joined(required)))
            }
            None if !(1..=most_blocks).contains(&blocks) => {
                Some(format!("a cluster has {blocks} blocks, and must have 1 to {most_blocks}"))
            }
            None => (0..3).any(|axis| !config.grid[axis].is_multiple_of(cluster[axis])).then(|| {
                format!("its grid, ({}), is no multiple of its cluster, ({shown})", words::joined(config.grid))
            }),
        }
    }

    /// Says which limit of the device or of this kernel a launch exceeds, if any.
    pub fn exceeded_limit(&self, profile: &DeviceProfile, config: &LaunchConfig) -> Option<String> {
        profile.exceeded_limit(config).or_else(|| {
            let (shared, most) =
                (self.static_shared_bytes() + u64::from(config.shared_bytes), profile.max_shared_bytes);
            let threads = u64::from(config.block.iter().product::<u32>());
            match self.thread_limit.filter(|&limit| threads > limit) {
                Some(limit) => {
                    Some(format!("a block has {threads} threads, and the kernel's launch bounds allow {limit}"))
                }
                None => (shared > most)
                    .then(|| format!("it needs {shared} bytes of shared memory, and the limit is {most}")),
            }
        })
    }
}
