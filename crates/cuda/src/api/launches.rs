//! Launches: their limits, their arguments, and handing what they did to the rules.

use std::time::Instant;
use warpcheck_sim::AllocationId;

use super::Fault;
use super::code::Function;
use super::device::{DEFAULT_SHARED_BYTES, PROCESSORS, PROFILE, REGISTERS};
use crate::Runtime;
use crate::job::Event;
use crate::rules::Launched;
use crate::status::{Failure, Outcome, Status};
use warpcheck_diagnostics::Witness;
use warpcheck_diagnostics::{Finding, Kind};
use warpcheck_sim::LaunchConfig;
use warpcheck_sim::{self as sim, Trace};
use warpcheck_sim::{LaunchOutcome, LaunchRequest, Stop};

impl Runtime<'_> {
    pub(super) fn launch(&mut self) -> Outcome {
        let [stub, gx, gy, gz, bx, by, bz, pointers, shared, stream, is_cooperative, has_clusters, ..] =
            self.call.words;
        if has_clusters != 0 {
            return self.unsupported("thread block clusters");
        }
        let function = self.function(stub)?;
        let arguments = self.read_arguments(&function, pointers)?;
        let shape = LaunchConfig {
            grid: [gx, gy, gz].map(|size| size as u32),
            block: [bx, by, bz].map(|size| size as u32),
            shared_bytes: shared.try_into().unwrap_or(u32::MAX),
        };
        let accepted = self.check_limits(&function, &shape, is_cooperative != 0).and_then(|()| self.stream(stream));
        let stream = accepted.inspect_err(|_| self.spoil(sim::argument_words(&arguments).map(|(_, word)| word)))?;
        let work = self.order.enqueue(stream, format!("`{}`", function.kernel.name()), self.call.site.clone());
        if self.fault.is_some() {
            return Ok(());
        } else if self.code.launches == 0 {
            self.log.write(&Event::Launched);
        }

        let time_left = self.deadline.saturating_duration_since(Instant::now());
        self.simulator.set_time_left(time_left);
        let LaunchOutcome { trace, findings, result } = self.simulator.launch(LaunchRequest {
            kernel: &function.kernel,
            config: shape,
            arguments: &arguments,
            is_cooperative: is_cooperative != 0,
            host: Some(&mut self.wire),
        });
        let launched =
            Launched { work: &work, kernel: &function.kernel, shape: &shape, arguments: &arguments, trace: &trace };
        self.code.unshown_print = trace.prints.then(|| work.clone()).or(self.code.unshown_print.take());
        self.note_launch(&launched)?;
        let mut status = self.explain_kernel_findings(findings, &launched)?.filter(|_| !self.job.outlives_faults);
        match result {
            Ok(()) => {}
            Err(Stop::Fault(finding)) => {
                let had_most_of_the_time = time_left > self.job.budget.time / 2;
                status = Some(self.kernel_stopped(*finding, &launched, had_most_of_the_time)?);
            }
            Err(other) => return Err(other.into()),
        }
        self.fault = status.map(|status| Fault { status, kernel: work.clone() });
        Ok(())
    }

    fn read_arguments(&mut self, function: &Function, pointers: u64) -> Outcome<Vec<Vec<u8>>> {
        let sizes = &function.kernel.parameter_bytes;
        if pointers == 0 && !sizes.is_empty() {
            return self.refuse(Status::InvalidValue, "the kernel takes arguments, and none are given");
        }
        let addresses = self.wire.read(pointers..pointers.saturating_add(8 * sizes.len() as u64))?;
        let addresses = addresses.as_chunks().0.iter().map(|&address| u64::from_le_bytes(address));
        let ranges: Vec<_> =
            addresses.zip(sizes).map(|(address, &size)| address..address.saturating_add(size)).collect();
        Ok(self.wire.read_each(&ranges)?)
    }

    fn check_limits(&mut self, function: &Function, shape: &LaunchConfig, is_cooperative: bool) -> Outcome {
        let product = |sizes: [u32; 3]| sizes.iter().fold(1, |product: u64, &size| product.saturating_mul(size.into()));
        let (threads, blocks, shared) = (product(shape.block), product(shape.grid), u64::from(shape.shared_bytes));
        let resident = || function.blocks_per_processor(threads, shared) * u64::from(PROCESSORS);
        // The runtime of CUDA 13 has one status for all bad configurations.
        let bad_shape = if self.code.version >= 13_000 { Status::InvalidValue } else { Status::InvalidConfiguration };
        let (status, reason, help) = if let Some(reason) = PROFILE.exceeded_limit(shape) {
            (
                bad_shape,
                reason,
                "the grid comes first and the block second; spread the threads over ceil(n / 256.0) blocks of 256",
            )
        } else if let Some(reason) = function.kernel.exceeded_limit(&PROFILE, shape) {
            (Status::InvalidValue, reason, "use smaller blocks")
        } else if shared > function.dynamic_shared_limit {
            let reason = format!(
                "it asks for {shared} bytes of dynamic shared memory, and its limit is {}",
                function.dynamic_shared_limit
            );
            let help = match function.dynamic_shared_limit + function.kernel.static_shared_bytes() {
                DEFAULT_SHARED_BYTES => "beyond 48 KiB in all, raise cudaFuncAttributeMaxDynamicSharedMemorySize first",
                _ => "its limit is what cudaFuncSetAttribute was given",
            };
            (Status::InvalidValue, reason, help)
        } else if threads > function.threads_by_registers() {
            let reason = format!(
                "{threads} threads of {} registers each, on sm_{}, need more than a block's {REGISTERS}",
                function.registers, PROFILE.arch
            );
            (Status::LaunchOutOfResources, reason, "use smaller blocks, or give the kernel __launch_bounds__")
        } else if is_cooperative && blocks > resident() {
            let reason = format!("a cooperative launch has {blocks} blocks, and only {} can run at once", resident());
            (
                Status::CooperativeLaunchTooLarge,
                reason,
                "size the grid by cudaOccupancyMaxActiveBlocksPerMultiprocessor",
            )
        } else {
            return Ok(());
        };
        let finding =
            self.finding(Kind::LaunchFailed, format!("the launch of `{}` failed: {reason}", function.kernel.name()));
        let finding =
            finding.note(format!("the kernel does not run, and only cudaGetLastError tells: it gives {status}"));
        self.fail(status, finding.help(help))
    }

    /// Returns what the host is told, if the kernel ends at all.
    fn kernel_stopped(
        &mut self,
        finding: Finding,
        launched: &Launched<'_>,
        had_most_of_the_time: bool,
    ) -> Outcome<Status> {
        let Trace { is_advancing, footprints, .. } = launched.trace;
        let polls_the_host = |(id, footprint): &(AllocationId, sim::Footprint)| {
            self.shared.contains(id) && !footprint[sim::Touch::StrongRead].is_empty()
        };
        let is_beside_others = launched.work.stream != crate::order::LEGACY && self.order.streams.len() > 2;
        let status = match finding.kind {
            Kind::Timeout if !had_most_of_the_time => return Err(Failure::OutOfTime),
            Kind::Timeout if *is_advancing => return Err(Failure::Unable(self.too_large())),
            Kind::Deadlock if footprints.iter().any(polls_the_host) => {
                return self.unsupported("a kernel that waits for the host");
            }
            Kind::Deadlock
                if is_beside_others && footprints.iter().any(|(_, each)| !each[sim::Touch::StrongRead].is_empty()) =>
            {
                return self.unsupported("a kernel that waits for another stream");
            }
            Kind::Timeout | Kind::Deadlock => None,
            Kind::Assertion => Some(Status::Assert),
            Kind::OutOfBounds => Some(Status::IllegalAddress),
            _ => Some(Status::LaunchFailure),
        };
        let finding = Finding { witnesses: vec![Witness::Cpu], ..finding };
        let finding = finding.at(self.sites.context(&launched.work.site, launched.label()));
        self.report(finding);
        status.ok_or(Failure::Stopped)
    }
}
