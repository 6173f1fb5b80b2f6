//! The program's kernels and device variables, as it registers them and asks about them.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::rc::Rc;

use warpcheck_ptx::variable_name;
use warpcheck_sim::{
    AllocationId, DeviceProfile, Kernel, LaunchConfig, MOST_CLUSTER_BLOCKS, ModuleId, PORTABLE_CLUSTER_BLOCKS,
    PtxSource,
};

use super::properties::WARP_THREADS;
use super::{Allocation, Context, Device, MemoryKind, Ordinal, Outcome, Status, fat_binaries};
use crate::command::{Enumerator, FunctionAttribute, FunctionHandle, ModuleHandle, Out, Pointer, Symbol};

/// What a kernel is taken to need when ptxas has not said.
const USUAL_REGISTERS: u64 = 32;
const DEFAULT_CARVEOUT: i32 = -1;

#[derive(Default)]
pub struct Modules {
    /// `CUDART_VERSION`.
    pub(super) version: i32,
    /// In the order in which the program registers them.
    codes: Vec<Code>,
    registered: usize,
    /// A device loads a module when it first needs it, and so has variables of its own.
    loaded: HashMap<(ModuleHandle, Ordinal), ModuleId>,
    kernels: HashMap<FunctionHandle, RegisteredKernel>,
    /// By the start of the host's stand-in.
    variables: BTreeMap<u64, RegisteredVariable>,
}

enum Code {
    /// The path and the text of each unit.
    Ptx(Vec<(PathBuf, Vec<u8>)>),
    /// It is read from the program when it is first needed.
    FatBinary(Pointer),
}

struct RegisteredKernel {
    module: ModuleHandle,
    name: String,
    /// They are set for one device at a time.
    attributes: HashMap<Ordinal, KernelAttributes>,
}

/// Those that the program has set. They outlast a reset, as they do in the runtime of CUDA 13.
#[derive(Clone, Copy, Default)]
struct KernelAttributes {
    dynamic_shared_limit: Option<u64>,
    carveout: Option<i32>,
    allows_large_clusters: bool,
    /// Zeros unless it has been set.
    cluster: [u32; 3],
}

struct RegisteredVariable {
    stand_in_end: u64,
    module: ModuleHandle,
    name: String,
    /// Where the program keeps the address of a managed one.
    pointer: Option<Out>,
}

impl Modules {
    pub(super) fn register(&mut self, version: i32, wrapper: Pointer) -> ModuleHandle {
        (self.version, self.registered) = (version, self.registered + 1);
        self.codes.extend((self.codes.len() < self.registered).then_some(Code::FatBinary(wrapper)));
        ModuleHandle(self.registered as u64)
    }

    pub(super) fn register_kernel(&mut self, module: ModuleHandle, function: FunctionHandle, name: &str) {
        self.kernels.insert(function, RegisteredKernel { module, name: name.to_owned(), attributes: HashMap::new() });
    }

    /// Whether the address is in the host's stand-in for a device variable.
    pub fn is_stand_in(&self, address: u64) -> bool {
        self.variables.range(..=address).next_back().is_some_and(|(_, variable)| address < variable.stand_in_end)
    }
}

/// A kernel, with what limits its launches.
pub struct Function {
    pub kernel: Rc<Kernel>,
    pub registers: u64,
    pub dynamic_shared_limit: u64,
    pub most_cluster_blocks: u32,
    /// For a launch that names none.
    pub cluster: Option<[u32; 3]>,
    profile: DeviceProfile,
}

impl Function {
    /// A warp's registers come in 256s, and a multiprocessor's warps in fours.
    fn warps_by_registers(&self) -> u64 {
        let per_warp = (WARP_THREADS * self.registers.max(1)).next_multiple_of(256);
        u64::from(self.profile.registers_per_multiprocessor) / per_warp / 4 * 4
    }

    pub fn threads_by_registers(&self) -> u64 {
        WARP_THREADS * self.warps_by_registers()
    }

    fn most_threads(&self) -> u64 {
        let limit = self.threads_by_registers().min(self.profile.max_threads_per_block.into());
        self.kernel.thread_limit.unwrap_or(limit).min(limit)
    }

    pub fn blocks_per_multiprocessor(&self, threads: u64, dynamic_shared: u64) -> u64 {
        if threads > self.most_threads() || dynamic_shared > self.dynamic_shared_limit {
            return 0;
        }
        let (profile, reserved) = (&self.profile, self.profile.reserved_shared_bytes);
        let shared = (self.kernel.static_shared_bytes() + dynamic_shared + reserved).max(1).next_multiple_of(128);
        let warps = self.warps_by_registers().min(profile.warps_per_multiprocessor.into());
        let by_shared = (profile.max_shared_bytes + reserved) / shared;
        (warps / threads.div_ceil(WARP_THREADS)).min(by_shared).min(profile.blocks_per_multiprocessor.into())
    }

    /// A GPU may hold fewer, since a cluster must fit in one group of its multiprocessors.
    pub fn resident_clusters(&self, config: &LaunchConfig) -> Outcome<u32> {
        let config = LaunchConfig { cluster: config.cluster.or(self.cluster), ..*config };
        let (size, threads) =
            (config.cluster_blocks(), config.block.iter().fold(1, |all: i32, &each| all.saturating_mul(each as i32)));
        if !(1..=self.most_cluster_blocks).contains(&size) {
            return Status::InvalidClusterSize.because(format!("a cluster cannot have {size} blocks"));
        }
        Ok(self.occupancy(threads, config.shared_bytes.into())? as u32 * self.profile.multiprocessors / size)
    }

    pub fn occupancy(&self, threads: i32, dynamic_shared: u64) -> Outcome<i32> {
        match threads {
            1.. => Ok(self.blocks_per_multiprocessor(threads as u64, dynamic_shared) as i32),
            _ => Status::InvalidValue.because(format!("a block cannot have {threads} threads")),
        }
    }
}

impl Device {
    /// Links the sources into the next module that the program will register.
    pub fn load_module(&mut self, sources: &[PtxSource<'_>]) -> Outcome {
        self.modules.codes.push(Code::Ptx(sources.iter().map(|each| (each.path.into(), each.text.into())).collect()));
        let key = (ModuleHandle(self.modules.codes.len() as u64), Ordinal(0));
        self.modules.loaded.insert(key, self.memory.simulator.load_module(sources)?);
        Ok(())
    }

    fn module(&mut self, cx: &mut Context<'_>, module: ModuleHandle, ordinal: Ordinal) -> Outcome<ModuleId> {
        if let Some(&loaded) = self.modules.loaded.get(&(module, ordinal)) {
            return Ok(loaded);
        }
        let files = match self.modules.codes.get_mut((module.0 as usize).wrapping_sub(1)) {
            Some(Code::Ptx(files)) => files,
            Some(code @ &mut Code::FatBinary(wrapper)) => {
                *code = Code::Ptx(fat_binaries::read_ptx(cx.host, wrapper, self.options.profile.arch)?);
                return self.module(cx, module, ordinal);
            }
            None => return Status::InvalidResourceHandle.because("its module was never registered"),
        };
        let sources: Vec<_> = files.iter().map(|(path, text)| PtxSource { text, path }).collect();
        // All devices share a managed variable. It is made anew with device 0's module.
        let managed = self.modules.variables.iter().filter(|(_, each)| each.module == module && each.pointer.is_some());
        let shared = managed.filter(|_| ordinal.0 > 0).map(|(&address, each)| (each.name.clone(), address)).collect();
        let loaded = self.memory.simulator.load_module_sharing(&sources, &shared)?;
        self.modules.loaded.insert((module, ordinal), loaded);
        let own = self.modules.variables.values().filter(|each| each.module == module && each.pointer.is_none());
        for name in own.map(|each| each.name.clone()).collect::<Vec<_>>() {
            self.add_variable(loaded, ordinal, &name, MemoryKind::Variable);
        }
        Ok(loaded)
    }

    /// The modules are loaded again when they are needed. But the host can touch a managed variable without a call.
    pub(super) fn reset_modules(&mut self, cx: &mut Context<'_>, ordinal: Ordinal) -> Outcome {
        let managed: Vec<_> =
            self.modules.variables.extract_if(.., |_, each| ordinal.0 == 0 && each.pointer.is_some()).collect();
        // Another device's module would still point at the old managed variables.
        let is_stale = |module| managed.iter().any(|(_, each)| each.module == module);
        self.modules.loaded.retain(|&(module, own), _| own != ordinal && !is_stale(module));
        let mut managed = managed.into_iter().filter_map(|(_, each)| Some((each.pointer?, each)));
        managed.try_for_each(|(out, each)| self.register_managed_variable(cx, each.module, out, &each.name))
    }

    /// Nothing for a variable that the compiler has dropped.
    fn add_variable(
        &mut self,
        module: ModuleId,
        ordinal: Ordinal,
        name: &str,
        kind: MemoryKind,
    ) -> Option<AllocationId> {
        let id = self.memory.simulator.variable(module, name)?;
        self.memory.add(Allocation { ordinal, ..self.memory.describe(id, format!("`{}`", variable_name(name)), kind) });
        Some(id)
    }

    pub(super) fn register_variable(&mut self, module: ModuleHandle, Symbol(start): Symbol, bytes: u64, name: &str) {
        let variable = RegisteredVariable {
            stand_in_end: start.saturating_add(bytes.max(1)),
            module,
            name: name.into(),
            pointer: None,
        };
        self.modules.variables.entry(start).or_insert(variable);
        if let Some(&loaded) = self.modules.loaded.get(&(module, Ordinal(0))) {
            self.add_variable(loaded, Ordinal(0), name, MemoryKind::Variable);
        }
    }

    /// A managed variable is its own stand-in.
    pub(super) fn register_managed_variable(
        &mut self,
        cx: &mut Context<'_>,
        module: ModuleHandle,
        out: Out,
        name: &str,
    ) -> Outcome {
        let loaded = self.module(cx, module, Ordinal(0))?;
        let Some(id) = self.add_variable(loaded, Ordinal(0), name, MemoryKind::ManagedVariable) else { return Ok(()) };
        let addresses = self.memory[id].addresses.clone();
        self.memory.map(cx.host, id)?;
        self.memory.write_back(cx.host, id, &(0..self.memory[id].length()).into())?;
        self.modules.variables.insert(
            addresses.start,
            RegisteredVariable { stand_in_end: addresses.end, module, name: name.into(), pointer: Some(out) },
        );
        Ok(cx.host.write(out.0, &addresses.start.to_le_bytes())?)
    }

    /// The current device's.
    pub(super) fn variable(&mut self, cx: &mut Context<'_>, Symbol(address): Symbol) -> Outcome<&Allocation> {
        if let Some((module, name)) = self.modules.variables.get(&address).map(|each| (each.module, each.name.clone()))
        {
            let loaded = self.module(cx, module, self.ordinals.current(cx.call.thread))?;
            if let Some(id) = self.memory.simulator.variable(loaded, &name) {
                return Ok(&self.memory[id]);
            }
        }
        let help = "pass the variable itself: not `&name`, \"name\" or a pointer";
        Status::InvalidSymbol.with_help(cx.call, "its symbol is no `__device__` or `__constant__` variable", help)
    }

    pub(super) fn function(&mut self, cx: &mut Context<'_>, handle: FunctionHandle) -> Outcome<Function> {
        self.function_on(cx, handle, self.ordinals.current(cx.call.thread))
    }

    pub(super) fn function_on(
        &mut self,
        cx: &mut Context<'_>,
        handle: FunctionHandle,
        ordinal: Ordinal,
    ) -> Outcome<Function> {
        let Some(&RegisteredKernel { module, .. }) = self.modules.kernels.get(&handle) else {
            return Status::InvalidResourceHandle.because("its function is no kernel");
        };
        let module = self.module(cx, module, ordinal)?;
        let RegisteredKernel { name, attributes, .. } = &self.modules.kernels[&handle];
        let (kernel, attributes) =
            (self.memory.simulator.kernel(module, name)?, attributes.get(&ordinal).copied().unwrap_or_default());
        let profile = self.options.profile;
        let by_default = profile.default_shared_bytes.saturating_sub(kernel.static_shared_bytes());
        Ok(Function {
            registers: self.options.registers.get(name).map_or(USUAL_REGISTERS, |&count| count.into()),
            dynamic_shared_limit: attributes.dynamic_shared_limit.unwrap_or(by_default),
            most_cluster_blocks: match (profile.has_clusters(), attributes.allows_large_clusters) {
                (false, _) => 1,
                (true, false) => PORTABLE_CLUSTER_BLOCKS,
                (true, true) => MOST_CLUSTER_BLOCKS,
            },
            cluster: kernel
                .required_cluster
                .or((attributes.cluster != [0; 3]).then(|| attributes.cluster.map(|size| size.max(1)))),
            kernel,
            profile,
        })
    }

    pub(super) fn set_function_attribute(
        &mut self,
        cx: &mut Context<'_>,
        handle: FunctionHandle,
        attribute: Enumerator<FunctionAttribute>,
        value: i32,
    ) -> Outcome {
        let static_bytes = self.function(cx, handle)?.kernel.static_shared_bytes();
        let room = self.options.profile.max_shared_bytes.saturating_sub(static_bytes);
        let Some(RegisteredKernel { attributes, .. }) = self.modules.kernels.get_mut(&handle) else { return Ok(()) };
        let attributes = attributes.entry(self.ordinals.current(cx.call.thread)).or_default();
        match attribute {
            Ok(FunctionAttribute::MaxDynamicSharedMemorySize) if value as u64 > room => {
                return Status::InvalidValue
                    .because(format!("it asks for {value} bytes of dynamic shared memory, and the limit is {room}"));
            }
            Ok(FunctionAttribute::MaxDynamicSharedMemorySize) => attributes.dynamic_shared_limit = Some(value as u64),
            Ok(FunctionAttribute::PreferredSharedMemoryCarveout) if !(DEFAULT_CARVEOUT..=100).contains(&value) => {
                return Status::InvalidValue.because(format!("a carveout is a percentage or -1, and not {value}"));
            }
            Ok(FunctionAttribute::PreferredSharedMemoryCarveout) => attributes.carveout = Some(value),
            Ok(FunctionAttribute::NonPortableClusterSizeAllowed) => attributes.allows_large_clusters = value != 0,
            Ok(FunctionAttribute::RequiredClusterWidth) => attributes.cluster[0] = value as u32,
            Ok(FunctionAttribute::RequiredClusterHeight) => attributes.cluster[1] = value as u32,
            Ok(FunctionAttribute::RequiredClusterDepth) => attributes.cluster[2] = value as u32,
            Ok(FunctionAttribute::ClusterDimMustBeSet | FunctionAttribute::ClusterSchedulingPolicyPreference) => {}
            Err(number) => return Status::InvalidValue.because(format!("{number} is no cudaFuncAttribute")),
        }
        Ok(())
    }

    pub(super) fn get_function_attributes(
        &mut self,
        cx: &mut Context<'_>,
        out: Out,
        handle: FunctionHandle,
    ) -> Outcome {
        let function = self.function(cx, handle)?;
        let Function { kernel, registers, dynamic_shared_limit, .. } = &function;
        let (shared, local) = (kernel.static_shared_bytes(), kernel.local_bytes());
        let attributes = self.modules.kernels[&handle].attributes.get(&self.ordinals.current(cx.call.thread));
        let carveout = attributes.and_then(|attributes| attributes.carveout).unwrap_or(DEFAULT_CARVEOUT) as u64;
        let words =
            [shared, local, function.most_threads(), *registers, kernel.arch.into(), *dynamic_shared_limit, carveout];
        self.put(cx, out, words.map(u64::to_le_bytes).as_flattened())
    }
}
