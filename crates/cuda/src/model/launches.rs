//! Launches: their arguments, their limits, and the faults that end them.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use warpcheck_diagnostics::{Finding, Kind, Witness, words};
use warpcheck_sim::{
    AllocationId, ChildLaunch, Kernel, LaunchConfig, LaunchOutcome, LaunchRequest, PRINT_RECORD_BYTES, Stop, Touch,
    Trace, argument_words, is_device_address,
};

use super::modules::Function;
use super::{Context, Device, Event, Failure, KernelFault, KernelName, Launched, OldFlags, Operation, Outcome, Status};
use crate::command::{Arguments, Call, Launch, Limit, Pointer};
use crate::host::Host;
use crate::site::Source;

/// A GPU maps memory in pages of this size, so a smaller overrun goes unnoticed there.
const GPU_PAGE_BYTES: u64 = 2 << 20;

/// Whether a kernel's finding is about an address that is none of the device's.
pub fn is_outside_cuda(finding: &Finding) -> bool {
    finding.kind == Kind::OutOfBounds && finding.address.is_some_and(|address| !is_device_address(address))
}

fn read_arguments(host: &mut dyn Host, sizes: &[u64], Pointer(table): Pointer) -> Outcome<Vec<Vec<u8>>> {
    if table == 0 && !sizes.is_empty() {
        return Status::InvalidValue.because("the kernel takes arguments, and none are given");
    }
    let addresses = host.read(table..table.saturating_add(8 * sizes.len() as u64))?;
    let addresses = addresses.as_chunks().0.iter().map(|&address| u64::from_le_bytes(address));
    let ranges: Vec<_> = addresses.zip(sizes).map(|(address, &size)| address..address.saturating_add(size)).collect();
    Ok(host.read_each(&ranges)?)
}

/// A launch that has its place in a stream, and only has to be carried out.
pub struct Ready {
    pub operation: Rc<Operation>,
    kernel: Rc<Kernel>,
    config: LaunchConfig,
    arguments: Values,
    is_cooperative: bool,
}

impl Ready {
    fn child(&self, ChildLaunch { kernel, config, arguments, at, .. }: &ChildLaunch) -> Ready {
        let site = Source { line: Some(at.clone()), ..Source::default() }.into();
        Ready {
            operation: self.operation.child(site, kernel.name()).into(),
            kernel: kernel.clone(),
            config: *config,
            arguments: arguments[..].into(),
            is_cooperative: false,
        }
    }
}

/// The bytes of each argument.
type Values = Rc<[Vec<u8>]>;

impl Device {
    /// Checks a launch, and returns it with the values of its arguments.
    pub(super) fn with_arguments(
        &mut self,
        cx: &mut Context<'_>,
        launch: &Launch,
    ) -> Outcome<(Rc<Kernel>, Launch, Values)> {
        let ordinal = match self.is_in_graph {
            true => self.stream(launch.stream, cx.call.thread).map(|stream| self.streams[stream].ordinal)?,
            false => self.ordinals.current(cx.call.thread),
        };
        let (function, mut launch) = (self.function_on(cx, launch.function, ordinal)?, launch.clone());
        launch.config.cluster = launch.config.cluster.or(function.cluster);
        if launch.config.cluster_blocks() > 1 && !self.options.profile.has_clusters() {
            return Err(Failure::Unable(format!(
                "the program launches clusters, which sm_{} lacks; pass `--arch sm_90a`, or say `requires = \"sm_90a\"`",
                self.options.profile.arch
            )));
        }
        let arguments = match launch.arguments {
            Arguments::Table(table) => read_arguments(cx.host, &function.kernel.parameter_bytes, table)?.into(),
            Arguments::Values(values) => values,
        };
        launch.arguments = Arguments::Values(arguments.clone());
        let checked = self.check_limits(cx.call, &function, &launch);
        self.note_missed_write(cx, checked, &pointers(&arguments)).map(|()| (function.kernel, launch, arguments))
    }

    pub(super) fn launch(&mut self, cx: &mut Context<'_>, launch: &Launch) -> Outcome {
        let (kernel, Launch { config, is_cooperative, .. }, arguments) = self.with_arguments(cx, launch)?;
        let stream = self.stream_for_work(launch.stream, cx.call.thread);
        let stream = stream.and_then(|stream| self.require_current(cx.call, stream).map(|()| stream));
        let stream = self.note_missed_write(cx, stream, &pointers(&arguments))?;
        let operation = self.streams.enqueue(stream, cx.call, Some(KernelName::Simulated(kernel.name().into())));
        self.settings.has_used_printf |= kernel.uses_printf();
        if kernel.uses_heap() {
            self.fix_heap()?;
        }
        let ready = Rc::new(Ready { operation, kernel, config, arguments, is_cooperative });
        self.submit(cx, stream, move |device, cx| device.run_kernel(cx, &ready))
    }

    /// Runs a kernel, then each of its children with all that that launches, and then its tail launches.
    pub(super) fn run_kernel(&mut self, cx: &mut Context<'_>, first: &Rc<Ready>) -> Outcome {
        let (mut waiting, mut next) = (Vec::new(), Some((first.clone(), None)));
        while let Some((ready, parent)) = next.filter(|_| !self.drop_kernel_after_a_fault()) {
            let trace = self.run_grid(cx, &ready, parent.as_ref().map(|(trace, place)| (trace, *place)))?;
            let (tails, others): (Vec<_>, Vec<_>) =
                (0..trace.children.len()).partition(|&at| trace.children[at].is_tail());
            waiting.extend(others.into_iter().chain(tails).rev().map(|place| (trace.clone(), place)));
            next =
                waiting.pop().map(|(trace, place)| (first.child(&trace.children[place]).into(), Some((trace, place))));
        }
        Ok(())
    }

    fn run_grid(
        &mut self,
        cx: &mut Context<'_>,
        ready: &Rc<Ready>,
        parent: Option<(&Rc<Trace>, usize)>,
    ) -> Outcome<Rc<Trace>> {
        let Ready { ref operation, ref kernel, config, ref arguments, is_cooperative } = **ready;
        let time_left = self.deadline.saturating_duration_since(Instant::now());
        let is_stalled = self.stall_test(operation.epoch.stream);
        self.memory.simulator.set_time_left(time_left);
        self.label_elements(cx, kernel, arguments);
        let LaunchOutcome { trace, findings, result } = self.memory.simulator.launch(LaunchRequest {
            is_cooperative,
            host: Some(cx.host.for_kernels()),
            most_children: Some(self.settings.limit(Ok(Limit::DevRuntimePendingLaunchCount))?),
            is_child: parent.is_some(),
            is_stalled: parent.is_none().then_some(&is_stalled),
            ..LaunchRequest::new(kernel, config, arguments)
        });
        drop(is_stalled);
        if trace.is_stalled {
            return self.stall(cx, ready.clone(), &trace.footprints).map(|()| trace);
        }
        self.launches += 1;
        if trace.prints {
            self.unshown_print = Some(operation.clone());
        }
        let old_flags = &self.old_flags(cx.host, &trace)?;
        for (id, footprint) in &trace.footprints {
            if self.memory.get(*id).is_some_and(|allocation| allocation.kind.is_shared_with_host()) {
                self.memory.write_back(cx.host, *id, &footprint.written())?;
            }
        }
        let findings = &findings[..];
        let launched =
            Launched { operation, kernel, config: &config, arguments, trace: &trace, parent, findings, old_flags };
        let foreign = self.foreign_access(&launched);
        foreign
            .iter()
            .chain(&self.lost_prints(&launched)?)
            .try_for_each(|finding| self.announce(cx, Event::Found(finding)))?;
        self.announce(cx, Event::Launched(&launched))?;

        let status = match result {
            Ok(()) if self.options.outlives_faults => None,
            Ok(()) if foreign.is_some() => Some(Status::IllegalAddress),
            Ok(()) => findings.iter().find_map(|finding| self.hardware_fault(finding)),
            Err(Stop::Fault(finding)) => {
                self.require_blame(&finding, &trace, time_left)?;
                self.announce(cx, Event::KernelStopped(&launched, &finding))?;
                Some(match finding.kind {
                    Kind::Timeout | Kind::Deadlock => return Err(Failure::Stopped),
                    Kind::Assertion => Status::Assert,
                    Kind::OutOfBounds => Status::IllegalAddress,
                    _ => Status::LaunchFailure,
                })
            }
            Err(other) => return Err(other.into()),
        };
        self.fault = status.map(|status| KernelFault { status, launch: operation.clone() });
        Ok(trace)
    }

    /// Has findings count an allocation in the structs that the kernel takes it to hold, and name their members.
    fn label_elements(&mut self, cx: &mut Context<'_>, kernel: &Kernel, arguments: &[Vec<u8>]) {
        for (layout, argument) in cx.host.types().pointees(kernel.symbol()).iter().zip(arguments) {
            let address = argument[..].try_into().map_or(0, u64::from_le_bytes);
            let Some(allocation) =
                self.memory.live_at(address).filter(|each| each.allocated_at.is_known() && each.rows.is_none())
            else {
                continue;
            };
            let (id, name, length) = (allocation.id, allocation.name.clone(), allocation.length());
            match layout.clone().filter(|layout| (address - allocation.origin).is_multiple_of(layout.bytes)) {
                Some(layout) => self.memory.simulator.label_array(
                    id,
                    name.clone(),
                    Box::new(move |offset| layout.describe(offset, &name, length)),
                ),
                None => self.memory.simulator.rename(id, name),
            }
        }
    }

    fn lost_prints(&self, launched: &Launched<'_>) -> Outcome<Option<Finding>> {
        let (lost, name, limit) =
            (launched.trace.lost_prints, launched.kernel.name(), self.settings.limit(Ok(Limit::PrintfFifoSize))?);
        Ok((lost > 0).then(|| {
            let message = format!(
                "`{name}` overflows the buffer for printf, so {} lost",
                match lost {
                    1 => "1 printed line is".into(),
                    many => format!("{} printed lines are", words::grouped(many as usize)),
                }
            );
            let room = words::grouped((limit / PRINT_RECORD_BYTES) as usize);
            Finding::new(Witness::Host, Kind::LostResult, message)
                .in_kernel(name)
                .at(launched.operation.site.line())
                .note(format!(
                    "its {} hold about {room} calls until the host waits, and the oldest make way",
                    crate::bytes(limit)
                ))
                .help("raise cudaLimitPrintfFifoSize with cudaDeviceSetLimit before the first launch, or print less")
        }))
    }

    /// The host's memory still holds them, until the launch's writes are given to it.
    fn old_flags(&self, host: &mut dyn Host, trace: &Trace) -> Outcome<HashMap<AllocationId, Rc<OldFlags>>> {
        let mut flags = HashMap::new();
        for (id, footprint) in trace.footprints.iter().filter(|(_, footprint)| footprint.speaks_to_host) {
            let Some(allocation) =
                self.memory.get(*id).filter(|each| each.kind.is_shared_with_host() && !each.is_freed())
            else {
                continue;
            };
            let (runs, origin) = (footprint[Touch::StrongWrite].runs(), allocation.origin);
            let addresses: Vec<_> = runs.iter().map(|run| origin + run.start..origin + run.end).collect();
            flags.insert(*id, Rc::new(runs.iter().map(|run| run.start).zip(host.read_each(&addresses)?).collect()));
        }
        Ok(flags)
    }

    fn check_limits(&self, call: &Call, function: &Function, launch: &Launch) -> Outcome {
        let (profile, config, kernel) = (&self.options.profile, &launch.config, &function.kernel);
        let product = |sizes: [u32; 3]| sizes.iter().fold(1, |product: u64, &size| product.saturating_mul(size.into()));
        let (threads, blocks, shared) = (product(config.block), product(config.grid), u64::from(config.shared_bytes));
        let resident = || function.blocks_per_multiprocessor(threads, shared) * u64::from(profile.multiprocessors);
        let (status, reason, help) = if let Some(reason) = profile.exceeded_limit(config) {
            // The runtime of CUDA 13 has one status for all bad configurations.
            let status =
                if self.modules.version >= 13_000 { Status::InvalidValue } else { Status::InvalidConfiguration };
            let help =
                "the grid comes first and the block second; spread the threads over ceil(n / 256.0) blocks of 256";
            (status, reason, help)
        } else if let Some(reason) = kernel.exceeded_limit(profile, config) {
            (Status::InvalidValue, reason, "use smaller blocks")
        } else if let Some(reason) = kernel.unfit_cluster(config, function.most_cluster_blocks) {
            let help = "round the grid up to whole clusters; more than 8 blocks need cudaFuncAttributeNonPortableClusterSizeAllowed";
            (Status::InvalidClusterSize, reason, help)
        } else if shared > function.dynamic_shared_limit {
            let limit = function.dynamic_shared_limit;
            let reason = format!("it asks for {shared} bytes of dynamic shared memory, and its limit is {limit}");
            let help = match limit + kernel.static_shared_bytes() == profile.default_shared_bytes {
                true => "beyond 48 KiB in all, raise cudaFuncAttributeMaxDynamicSharedMemorySize first, on each device",
                false => "its limit is what cudaFuncSetAttribute was given",
            };
            (Status::InvalidValue, reason, help)
        } else if threads > function.threads_by_registers() {
            let reason = format!(
                "{threads} threads of {} registers each, on sm_{}, need more than a block's {}",
                function.registers, profile.arch, profile.registers_per_multiprocessor
            );
            (Status::LaunchOutOfResources, reason, "use smaller blocks, or give the kernel __launch_bounds__")
        } else if launch.is_cooperative && blocks > resident() {
            let reason = format!("a cooperative launch has {blocks} blocks, and only {} can run at once", resident());
            let help = "size the grid by cudaOccupancyMaxActiveBlocksPerMultiprocessor";
            (Status::CooperativeLaunchTooLarge, reason, help)
        } else {
            return Ok(());
        };
        let finding = call
            .finding(Kind::LaunchFailed, format!("the launch of `{}` failed: {reason}", kernel.name()))
            .in_kernel(kernel.name())
            .note(format!("the kernel does not run, and only cudaGetLastError tells: it gives {status}"));
        status.with_finding(finding.help(help))
    }

    /// The fault that a GPU would have had, where the simulator has carried on.
    fn hardware_fault(&self, finding: &Finding) -> Option<Status> {
        let address = finding.address.unwrap_or_default();
        let distance = self.memory.near(address).map_or(0, |near| {
            address.saturating_sub(near.addresses.end).max(near.addresses.start.saturating_sub(address))
        });
        match finding.kind {
            Kind::Misaligned => Some(Status::MisalignedAddress),
            Kind::OutOfBounds if is_outside_cuda(finding) || distance > GPU_PAGE_BYTES => Some(Status::IllegalAddress),
            _ => None,
        }
    }

    /// Ends the check if a kernel that has not finished might have on a GPU. `time_left` is what it started with.
    fn require_blame(&self, stop: &Finding, trace: &Trace, time_left: Duration) -> Outcome {
        match stop.kind {
            Kind::Timeout if time_left <= self.options.budget.time / 2 => Err(Failure::OutOfTime),
            Kind::Timeout if trace.is_advancing => Err(Failure::TooSlow),
            _ => Ok(()),
        }
    }
}

fn pointers(arguments: &[Vec<u8>]) -> Vec<u64> {
    argument_words(arguments).map(|(_, word)| word).collect()
}
