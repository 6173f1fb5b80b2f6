//! The device model. It executes commands on the simulator, and announces what happens to an observer.

mod allocations;
mod arrays;
mod captures;
mod conditionals;
mod copies;
mod events;
mod failure;
mod fat_binaries;
mod graph_launches;
mod graphs;
mod happens_before;
mod hints;
mod launches;
mod memory;
mod modules;
mod ordinals;
mod properties;
mod queue;
pub mod routines;
mod stalls;
mod streams;
mod tensor_maps;
mod textures;
mod transfer;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;
use std::time::Instant;

use warpcheck_diagnostics::{Confidence, Kind};
use warpcheck_sim::{Budget, DeviceProfile, Simulator};

pub use self::allocations::FRESH_WORD;
pub use self::copies::PITCHED_POINTER_HELP;
pub use self::events::{Event, HostOverrun, Launched, Observer, OldFlags, RunEnd, Verb};
pub use self::failure::{Cause, Failure, Outcome, Status};
pub use self::happens_before::{Epoch, KernelName, Operation, StreamId, Streams, VectorClock};
pub use self::launches::is_outside_cuda;
pub use self::memory::{AboutAllocation, Allocation, Memory, MemoryKind, Rows, chunks};
pub use self::modules::Modules;
pub use self::ordinals::Ordinal;
pub use self::properties::value_of;
pub use self::routines::Computation;
pub use self::transfer::{Operand, Transfer, WrongKind};

use self::captures::Captures;
use self::failure::{require_flags, unsupported};
use self::graphs::Graphs;
use self::ordinals::Ordinals;
use self::properties::Settings;
use self::queue::Queue;
use self::routines::Handles;
use self::streams::{EventState, Queries};
use self::transfer::Filling;
use crate::command::{Call, Command, GraphCommand, Out, TextureHandle, ThreadId};
use crate::host::Host;
use crate::libraries;

pub struct Options {
    pub profile: DeviceProfile,
    /// How many such devices there are.
    pub devices: u8,
    pub budget: Budget,
    /// By a kernel's symbol. Beside a GPU there are none, since its own count decides.
    pub registers: BTreeMap<String, u32>,
    /// A bad access does not kill the context, so that the bugs after it show too.
    pub outlives_faults: bool,
    /// The bytes of the machine's memory that the model may use.
    pub machine_bytes: u64,
}

/// What a command needs besides the device.
pub struct Context<'a> {
    pub call: &'a Call,
    pub host: &'a mut dyn Host,
    pub observer: &'a mut dyn Observer,
}

pub struct Device {
    options: Options,
    pub deadline: Instant,
    pub memory: Memory,
    pub streams: Streams,
    pub modules: Modules,
    events: Vec<EventState>,
    queries: Queries,
    queue: Queue,
    ordinals: Ordinals,
    graphs: Graphs,
    captures: Captures,
    /// The command is a node of a graph that is being launched.
    pub is_in_graph: bool,
    libraries: Handles,
    /// What the program has used that the model only approximates, each as a sentence.
    pub approximations: BTreeSet<&'static str>,
    textures: HashMap<TextureHandle, Ordinal>,
    settings: Settings,
    /// The size of the simulator's heap, once a kernel has used it. A reset does not change it.
    heap_bytes: Option<u64>,
    /// Each with the call that has failed, and `launches` at that time.
    last_errors: HashMap<ThreadId, (Status, Call, u64)>,
    fault: Option<KernelFault>,
    /// A kernel has not run, because an earlier one has faulted.
    pub has_dropped_a_kernel: bool,
    /// A launch whose printing waits for the host to synchronise.
    pub unshown_print: Option<Rc<Operation>>,
    pub has_failed_a_call: bool,
    /// `launches` and `moved_bytes` when a call last returned an error.
    work_at_last_error: Option<(u64, u64)>,
    pub launches: u64,
    /// By copies and memsets.
    moved_bytes: u64,
}

/// Every call returns its status once the host has waited for the kernel.
struct KernelFault {
    status: Status,
    launch: Rc<Operation>,
}

impl Device {
    pub fn new(options: Options) -> Device {
        Device {
            deadline: Instant::now() + options.budget.time,
            memory: Memory::new(Simulator::new(options.profile, options.budget)),
            streams: Streams::default(),
            modules: Modules::default(),
            events: Vec::new(),
            queries: Queries::default(),
            queue: Queue::default(),
            ordinals: Ordinals::new(options.devices),
            graphs: Graphs::default(),
            captures: Captures::default(),
            is_in_graph: false,
            libraries: Handles::default(),
            approximations: BTreeSet::new(),
            textures: HashMap::new(),
            settings: Settings::default(),
            heap_bytes: None,
            last_errors: HashMap::new(),
            fault: None,
            has_dropped_a_kernel: false,
            unshown_print: None,
            has_failed_a_call: false,
            work_at_last_error: None,
            launches: 0,
            moved_bytes: 0,
            options,
        }
    }

    pub fn has_fault(&self) -> bool {
        self.fault.is_some()
    }

    /// Whether a fault keeps the next kernel from running. That is noted, since the kernel then goes unchecked.
    fn drop_kernel_after_a_fault(&mut self) -> bool {
        self.has_dropped_a_kernel |= self.has_fault();
        self.has_fault()
    }

    /// All that the device has done, in a warp's instructions or loads.
    pub fn work_done(&self) -> u64 {
        const WARP_BYTES: u64 = 128;
        self.options.budget.steps - self.memory.simulator.steps_left() + self.moved_bytes / WARP_BYTES
    }

    /// Returns what the call returns: a `cudaError_t`, or a module's handle. So the failure is never a status.
    pub fn execute(&mut self, cx: &mut Context<'_>, command: &Command) -> Outcome<u64> {
        self.resume_stalled(cx)?;
        let returned = self.answer(cx, command)?;
        self.resume_stalled(cx)?;
        let is_status = !matches!(command, Command::RegisterModule { .. });
        // `<<<>>>` returns nothing, so the program hears of a failed launch only from a later call.
        let is_heard = !matches!(command, Command::Launch(_)) || !cx.call.site.text().contains("<<<");
        if is_status && is_heard && returned != 0 && returned != Status::NotReady as u64 {
            self.work_at_last_error = Some((self.launches, self.moved_bytes));
        }
        Ok(returned)
    }

    fn answer(&mut self, cx: &mut Context<'_>, command: &Command) -> Outcome<u64> {
        let outcome = match command {
            Command::RegisterModule { version, wrapper } => return Ok(self.modules.register(*version, *wrapper).0),
            Command::Library { routine, words } => return self.call_library(cx, *routine, words),
            Command::GetLastError => {
                return self.last_error(cx).inspect(|_| _ = self.last_errors.remove(&cx.call.thread));
            }
            Command::PeekAtLastError => return self.last_error(cx),
            Command::FinishHostFunction => self.dispatch(cx, command),
            _ => self.give(cx, command),
        };
        let Err(Failure::Status(status, cause)) = outcome else { return outcome.map(|()| 0) };
        if status == Status::NotReady {
            return Ok(status as u64);
        }
        // The runtime does not hear of the driver's errors.
        if !matches!(
            command,
            Command::EncodeTensorMap { .. } | Command::ReplaceTensorAddress { .. } | Command::MemsetUnits { .. }
        ) {
            self.last_errors.insert(cx.call.thread, (status, cx.call.clone(), self.launches));
        }
        self.has_failed_a_call |= !matches!(cause, Cause::HostOverrun | Cause::Expected);
        self.announce(cx, Event::Failed(status, &cause)).map(|()| status as u64)
    }

    fn last_error(&self, cx: &mut Context<'_>) -> Outcome<u64> {
        let Some((status, failed, launches)) = self.last_errors.get(&cx.call.thread) else { return Ok(0) };
        if *launches < self.launches && self.fault.is_none() && !failed.name.contains("Launch") {
            let message = format!("{} gives {status}, which is left over from before the latest launch", cx.call.name);
            let finding =
                cx.call.finding(Kind::ApiError, message).at(failed.site.context(format!("{} fails here", failed.name)));
            let finding = finding
                .help("an error stays until cudaGetLastError takes it, so call that after a failure that is handled");
            self.announce(cx, Event::Found(&finding.with_confidence(Confidence::Likely)))?;
        }
        Ok(*status as u64)
    }

    /// Carries out the command, unless a capture takes it.
    fn give(&mut self, cx: &mut Context<'_>, command: &Command) -> Outcome {
        self.queue.require_outside_function(cx.call.thread)?;
        if matches!(command, Command::Launch(_) | Command::Graph(GraphCommand::Launch { .. })) {
            self.drop_kernel_after_a_fault();
        }
        if !works_after_a_fault(command) {
            self.require_context()?;
        }
        if self.capture(cx, command)? { Ok(()) } else { self.dispatch(cx, command) }
    }

    fn dispatch(&mut self, cx: &mut Context<'_>, command: &Command) -> Outcome {
        use Command::*;
        let thread = cx.call.thread;
        match *command {
            Unsupported => unsupported(describe(&cx.call.name)),
            // `answer` has answered the first four.
            RegisterModule { .. } | Library { .. } | GetLastError | PeekAtLastError | Profile => Ok(()),
            TuneDevice(hint) => hints::check(&self.ordinals, hint),

            GetVersion { out, version } => self.put(cx, out, &version.to_le_bytes()),
            GetDeviceCount { out } => self.put(cx, out, &i32::from(self.ordinals.count).to_le_bytes()),
            GetDevice { out } => self.put(cx, out, &i32::from(self.ordinals.current(thread).0).to_le_bytes()),
            SetDevice { device } => self.ordinals.set(thread, device),
            InitDevice { device, device_flags, flags } => {
                const FLAGS_ARE_VALID: u32 = 1;
                // The real runtime ignores the other bits of `flags`.
                self.ordinals.get(device)?;
                if flags & FLAGS_ARE_VALID != 0 { self.settings.set_flags(device_flags) } else { Ok(()) }
            }
            GetDeviceFlags { out } => self.put(cx, out, &self.settings.flags.to_le_bytes()),
            SetDeviceFlags { flags } => self.settings.set_flags(flags),
            GetAttribute { out, attribute, device } => self.get_attribute(cx, out, attribute, device),
            GetProperties { attributes, count, memory_bytes, device } => {
                self.ordinals.get(device)?;
                self.get_properties(cx, attributes, count, memory_bytes)
            }
            GetLimit { out, limit } => self.put(cx, out, &self.settings.limit(limit)?.to_le_bytes()),
            SetLimit { limit, value } => self.set_limit(limit, value),
            GetMemoryInfo { free, total } => self.get_memory_info(cx, free, total),
            CanAccessPeer { out, device, peer } => {
                let is_peer = self.ordinals.get(device)? != self.ordinals.get(peer)?;
                self.put(cx, out, &i32::from(is_peer).to_le_bytes())
            }
            GetPeerAttribute { out, attribute, devices: [device, peer] } => {
                const PERFORMANCE_RANK: i32 = 1;
                let is_peer = self.ordinals.get(device)? != self.ordinals.get(peer)?;
                self.put(cx, out, &i32::from(is_peer && attribute != PERFORMANCE_RANK).to_le_bytes())
            }
            EnablePeerAccess { peer, flags } => self.ordinals.enable_peer(thread, peer, flags),
            DisablePeerAccess { peer } => self.ordinals.disable_peer(thread, peer),
            SynchronizeDevice => self.wait_for(cx, &self.streams.all_on(self.ordinals.current(thread))),
            ResetDevice => self.reset(cx),

            Malloc { out, bytes } => self.malloc(cx, out, MemoryKind::Device, bytes).map(drop),
            MallocManaged { out, bytes, flags } => self.malloc_managed(cx, out, bytes, flags),
            MallocPinned { out, bytes, flags } => self.malloc_pinned(cx, out, bytes, flags),
            MallocInStream { out, bytes, pool, stream } => self.malloc_in_stream(cx, out, bytes, pool, stream),
            SetPoolAccess { pool, descriptions, count } => self.set_pool_access(cx, pool, descriptions, count),
            MallocPitch { out, pitch, row_bytes, rows } => {
                let chosen = self.malloc_rows(cx, out, row_bytes, rows)?;
                self.put(cx, pitch, &chosen.to_le_bytes())
            }
            Malloc3D { out, extent } => self.malloc_3d(cx, out, extent),
            GetMemoryPool { out, device } => self.get_memory_pool(cx, out, device),
            Free { pointer, by } => self.free(cx, pointer, by),
            RegisterHostMemory { pointer, bytes, flags } => self.register_host_memory(cx, pointer, bytes, flags),
            UnregisterHostMemory { pointer } => self.unregister_host_memory(cx, pointer),
            GetDevicePointer { out, pointer, flags } => {
                require_flags(flags, 0).and_then(|()| self.get_device_pointer(cx, out, pointer))
            }
            GetMemoryType { out, pointer } => self.get_memory_type(cx, out, pointer),
            TuneManagedMemory { pointer, bytes, hint } => self.tune_managed_memory(cx.call, pointer, bytes, hint),
            GetSymbolAddress { out, symbol } => {
                let address = self.variable(cx, symbol)?.origin;
                self.put(cx, out, &address.to_le_bytes())
            }
            GetSymbolSize { out, symbol } => {
                let length = self.variable(cx, symbol)?.length();
                self.put(cx, out, &length.to_le_bytes())
            }

            Copy { to, from, bytes, kind, submission } => {
                let copied = self.copy(cx, [to, from], bytes, copies::Manner { kind, submission });
                self.note_missed_write(cx, copied, &[to.address(), from.address()])
            }
            CopyPeer { to, from, devices, bytes, submission } => {
                let copied = self.copy_peer(cx, [to, from], devices, bytes, submission);
                self.note_missed_write(cx, copied, &[to.address(), from.address()])
            }
            Copy2D { to, from, extent, kind, submission } => {
                let copied = self.copy_2d(cx, [to, from], extent, copies::Manner { kind, submission });
                self.note_missed_write(cx, copied, &[to.address(), from.address()])
            }
            Copy3D { to, from, extent, kind, submission } => {
                let copied = self.copy_3d(cx, [to, from], extent, copies::Manner { kind, submission });
                self.note_missed_write(cx, copied, [to.addresses(), from.addresses()].as_flattened())
            }
            Memset { to, extent, value, value_argument, submission } => {
                let operand = self.memset_operand(cx, &to, extent);
                let filling = Filling::Byte(value, value_argument);
                let set = operand.and_then(|to| self.memset(cx, to, extent, filling, submission));
                self.note_missed_write(cx, set, &[to.pointer.0])
            }
            MemsetUnits { to, unit_bytes, extent, value, submission } => {
                let set = self.memset_units(cx, &to, (unit_bytes, extent), value, submission);
                self.note_missed_write(cx, set, &[to.pointer.0])
            }

            MallocArray { out, format, extent, flags } => self.malloc_array(cx, out, format, extent, flags),
            GetArrayInfo { format, extent, flags, array } => self.get_array_info(cx, [format, extent, flags], array),
            CreateTexture { out, resource, settings, has_view } => {
                self.create_texture(cx, out, resource, &settings, has_view)
            }
            CreateSurface { out, resource } => self.create_surface(cx, out, resource),
            DestroyTexture { texture } => {
                self.textures.remove(&texture);
                self.after_held_work(cx.call, move |device| device.memory.simulator.remove_sampler(texture.0));
                Ok(())
            }

            GetPriorityRange { least, greatest } => self.get_priority_range(cx, least, greatest),
            CreateStream { out, flags, priority } => self.create_stream(cx, out, flags, priority),
            DestroyStream { stream } => self.destroy_stream(stream, thread),
            GetStreamProperty { out, stream, property } => self.get_stream_property(cx, out, stream, property),
            TuneStream { stream, hint } => self.stream(stream, thread).and_then(|_| hints::check(&self.ordinals, hint)),
            SynchronizeStream { stream } => {
                let stream = self.stream(stream, thread)?;
                self.wait_for(cx, &self.streams.frontier(stream))
            }
            QueryStream { stream } => {
                let stream = self.stream(stream, thread)?;
                self.query(cx, &self.streams.frontier(stream))
            }
            LaunchHostFunction { stream, record, flags } => self.launch_host_function(cx, stream, record, flags),
            StartHostFunction { out, is_overdue } => self.start_host_function(cx, out, is_overdue),
            FinishHostFunction => self.finish_host_function(cx),
            AwaitHostFunctions => self.queue.require_finished(&self.streams.everything()),
            WaitForEvent { stream, event, flags } => self.wait_for_event(cx.call, stream, event, flags),
            CreateEvent { out, flags } => self.create_event(cx, out, flags),
            DestroyEvent { event } => self.event(event).map(|event| event.is_destroyed = true),
            RecordEvent { event, stream, flags } => self.record_event(cx.call, event, stream, flags),
            QueryEvent { event } => {
                let clock = self.event(event)?.clock().unwrap_or_default();
                self.query(cx, &clock)
            }
            SynchronizeEvent { event } => {
                let clock = self.event(event)?.clock().unwrap_or_default();
                self.wait_for(cx, &clock)
            }
            GetElapsedTime { out, start, end } => self.get_elapsed_time(cx, out, [start, end]),

            RegisterKernel { module, function, ref name } => {
                self.modules.register_kernel(module, function, name);
                Ok(())
            }
            RegisterVariable { module, symbol, bytes, ref name } => {
                self.register_variable(module, symbol, bytes, name);
                Ok(())
            }
            RegisterManagedVariable { module, out, ref name } => self.register_managed_variable(cx, module, out, name),
            SetFunctionAttribute { function, attribute, value } => {
                self.set_function_attribute(cx, function, attribute, value)
            }
            GetFunctionAttributes { out, function } => self.get_function_attributes(cx, out, function),
            TuneFunction { function, hint } => {
                self.function(cx, function).and_then(|_| hints::check(&self.ordinals, hint))
            }
            GetOccupancy { out, function, threads, shared_bytes, flags } => {
                const DISABLE_CACHING_OVERRIDE: u32 = 1;
                require_flags(flags, DISABLE_CACHING_OVERRIDE)?;
                let blocks = self.function(cx, function)?.occupancy(threads, shared_bytes)?;
                self.put(cx, out, &blocks.to_le_bytes())
            }
            GetClusterOccupancy { out, function, ref config, counts_clusters } => {
                let function = self.function(cx, function)?;
                let count =
                    if counts_clusters { function.resident_clusters(config)? } else { function.most_cluster_blocks };
                self.put(cx, out, &count.to_le_bytes())
            }
            Launch(ref launch) => self.launch(cx, launch),
            Graph(ref command) => self.execute_for_graph(cx, command),
            Compute { ref computation, stream } => self.compute(cx, computation.clone(), stream),

            EncodeTensorMap { out, ref arguments } => self.encode_tensor_map(cx, out, arguments),
            ReplaceTensorAddress { map, address } => self.replace_tensor_address(cx, map, address),
        }
    }

    fn announce(&self, cx: &mut Context<'_>, event: Event<'_>) -> Outcome {
        Ok(cx.observer.observe(&event, self, cx.call, cx.host)?)
    }

    /// Passes the outcome on. If it is an error, the memory at these addresses lacks what was meant for it.
    fn note_missed_write<T>(&self, cx: &mut Context<'_>, outcome: Outcome<T>, addresses: &[u64]) -> Outcome<T> {
        if !matches!(outcome, Ok(_) | Err(Failure::Blocked)) {
            self.announce(cx, Event::WriteMissed(addresses))?;
        }
        outcome
    }

    /// A kernel's fault is told to the host when it has waited for that kernel, and from then on.
    fn known_fault(&self) -> Option<Status> {
        self.fault.as_ref().filter(|fault| self.streams.host.includes(fault.launch.epoch)).map(|fault| fault.status)
    }

    fn require_context(&self) -> Outcome {
        self.known_fault().map_or(Ok(()), |status| Err(Failure::Status(status, Cause::KernelFault)))
    }

    /// Stores a result through a pointer of the caller's.
    fn put(&self, cx: &mut Context<'_>, Out(address): Out, bytes: &[u8]) -> Outcome {
        if address == 0 {
            return Status::InvalidValue.because("the pointer to its result is null");
        }
        self.announce(cx, Event::StoringResult(address))?;
        cx.host.write(address, bytes)?;
        Ok(cx.host.confirm()?)
    }

    /// Stores the address of a copy of these bytes, which the program may keep.
    fn put_lent(&self, cx: &mut Context<'_>, out: Out, bytes: &[u8]) -> Outcome {
        let address = cx.host.lend(bytes.len() as u64)?;
        cx.host.write(address, bytes)?;
        self.put(cx, out, &address.to_le_bytes())
    }

    /// For results that a null pointer says are not wanted.
    fn put_wanted(&self, cx: &mut Context<'_>, results: &[(Out, &[u8])]) -> Outcome {
        results.iter().filter(|(out, _)| out.0 != 0).try_for_each(|&(out, bytes)| self.put(cx, out, bytes))
    }

    /// Whether a call has returned an error to the program, which has launched and copied nothing since.
    pub fn has_just_failed(&self) -> bool {
        self.work_at_last_error == Some((self.launches, self.moved_bytes))
    }
}

/// Why a program that touches more memory than the model may use cannot be checked.
pub fn too_much_memory(machine_bytes: u64) -> String {
    format!(
        "the program touches more memory than the CPU engine can hold in the {} MiB that this machine has to spare; \
         use a smaller size or a GPU",
        warpcheck_diagnostics::words::grouped((machine_bytes >> 20) as usize)
    )
}

/// These need no context, which a kernel's fault destroys.
fn works_after_a_fault(command: &Command) -> bool {
    use Command::*;
    matches!(
        command,
        Profile
            | RegisterKernel { .. }
            | RegisterVariable { .. }
            | RegisterManagedVariable { .. }
            | GetVersion { .. }
            | GetDeviceCount { .. }
            | GetDevice { .. }
            | SetDevice { .. }
            | GetAttribute { .. }
            | GetProperties { .. }
            | ResetDevice
            | StartHostFunction { .. }
            | AwaitHostFunctions
    )
}

/// An unsupported function, with the library that it belongs to.
fn describe(function: &str) -> String {
    match libraries::of_function(function) {
        Some(library) => format!("{function}, of {}", library.name),
        None => function.to_owned(),
    }
}
