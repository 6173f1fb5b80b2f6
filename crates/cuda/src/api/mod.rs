//! The calls of the runtime API. The words of each are in the order of `src/toolkit/shim/api.cpp`.

mod allocations;
mod arrays;
mod code;
mod copies;
mod device;
mod launches;
mod streams;
mod textures;
mod transfer;

use std::rc::Rc;

pub use arrays::ArrayShape;
pub use code::Code;
pub use device::Device;
pub use transfer::{Direction, End, Extent, Target};

use super::Runtime;
use super::order::Work;
use super::status::{Failure, Outcome, Status};
use crate::libraries;
use warpcheck_diagnostics::Kind;

pub struct Fault {
    status: Status,
    kernel: Rc<Work>,
}

impl Runtime<'_> {
    /// The two words that go back to the program.
    pub(super) fn answer(&mut self) -> Outcome<[u64; 2]> {
        let (thread, last_errors) = (self.call.thread, &mut self.last_errors);
        let code = |status: Option<Status>| [status.map_or(0, |status| status as u64), 0];
        let served = match &*self.call.name.clone() {
            "access" | "libraryAccess" => return self.host_access().map(|quiet| [quiet.start, quiet.end]),
            "registerModule" => return Ok([self.register_module(), 0]),
            "cudaGetLastError" => return Ok(code(last_errors.remove(&thread))),
            "cudaPeekAtLastError" => return Ok(code(last_errors.get(&thread).copied())),
            name => self
                .serve_without_context(name)
                .unwrap_or_else(|| self.require_context().and_then(|()| self.serve(name))),
        };
        match served {
            Ok(()) => Ok([0, 0]),
            Err(Failure::Status(status)) => {
                self.last_errors.insert(thread, status);
                Ok(code(Some(status)))
            }
            Err(other) => Err(other),
        }
    }

    /// These work even after a kernel's fault.
    fn serve_without_context(&mut self, name: &str) -> Option<Outcome> {
        let [first, second, third, ..] = self.call.words;
        Some(match name {
            "exit" | "cudaProfilerStart" | "cudaProfilerStop" => Ok(()),
            "signal" => self.host_fault(),
            "badFree" => self.bad_free(),
            "fork" => self.unsupported("CUDA calls in a forked process"),
            "registerKernel" => self.register_kernel(),
            "registerVariable" => self.register_variable(false),
            "registerManaged" => self.register_variable(true),
            "cudaRuntimeGetVersion" | "cudaDriverGetVersion" => self.put(first, &self.code.version.to_le_bytes()),
            "cudaGetDeviceCount" => self.put(first, &1i32.to_le_bytes()),
            "cudaGetDevice" | "cudaChooseDevice" => self.put(first, &0i32.to_le_bytes()),
            "cudaSetDevice" | "cudaInitDevice" => self.require_device(first),
            "cudaDeviceGetAttribute" => self.attribute(first, second, third),
            "cudaGetDeviceProperties" => self.properties(),
            "cudaDeviceReset" | "cudaThreadExit" => self.reset(),
            _ => return None,
        })
    }

    fn serve(&mut self, name: &str) -> Outcome {
        let [first, second, third, ..] = self.call.words;
        match name {
            "cudaDeviceSynchronize" | "cudaThreadSynchronize" => self.wait_for(&self.order.everything()),
            "cudaSetDeviceFlags" => self.set_flags(first),
            "cudaGetDeviceFlags" => self.put(first, &self.device.flags.to_le_bytes()),
            "cudaDeviceGetLimit" => self.limit(second).and_then(|value| self.put(first, &value.to_le_bytes())),
            "cudaDeviceSetLimit" => self.set_limit(first, second),
            "cudaDeviceCanAccessPeer" => {
                [second, third].into_iter().try_for_each(|device| self.require_device(device))?;
                self.put(first, &0i32.to_le_bytes())
            }
            "cudaDeviceEnablePeerAccess" => {
                self.require_device(first)?;
                self.refuse(Status::PeerAccessUnsupported, "a device cannot be its own peer")
            }
            "cudaMemGetInfo" => self.memory_info(first, second),
            // Hints, which change no result.
            "cudaDeviceSetCacheConfig" | "cudaDeviceSetSharedMemConfig" | "cudaCtxResetPersistingL2Cache" => Ok(()),
            "cudaMemPoolSetAttribute" | "cudaMemPoolTrimTo" => Ok(()),
            "cudaFuncSetCacheConfig" | "cudaFuncSetSharedMemConfig" => self.function(first).map(drop),
            "cudaStreamSetAttribute" => self.stream(first).map(drop),
            "cudaMemPrefetchAsync" | "cudaMemAdvise" | "cudaStreamAttachMemAsync" => {
                self.require_managed(first, second)
            }

            "cudaMalloc" | "cudaMallocManaged" | "cudaMallocHost" | "cudaHostAlloc" => self.malloc(name),
            "cudaMallocAsync" | "cudaMallocFromPoolAsync" => self.malloc_in_stream(),
            "cudaDeviceGetDefaultMemPool" | "cudaDeviceGetMemPool" => self.default_pool(first, second),
            "cudaMallocPitch" => self.malloc_pitch(),
            "cudaMalloc3D" => self.malloc_3d(),
            "cudaFree" | "cudaFreeHost" | "cudaFreeAsync" | "cudaFreeArray" => self.free(name),
            "cudaHostRegister" => self.register_host(first, second),
            "cudaHostUnregister" => self.unregister_host(first),
            "cudaHostGetDevicePointer" => self.device_pointer(first, second),
            "cudaPointerGetAttributes" => self.pointer_type(first, second),
            "cudaGetSymbolAddress" => self.symbol(second).and_then(|at| self.put(first, &at.start.to_le_bytes())),
            "cudaGetSymbolSize" => {
                self.symbol(second).and_then(|at| self.put(first, &(at.end - at.start).to_le_bytes()))
            }

            "cudaMallocArray" | "cudaMalloc3DArray" => self.malloc_array(),
            "cudaArrayGetInfo" | "cudaGetChannelDesc" => self.array_info(),
            "cudaCreateTextureObject" => self.create_texture(),
            "cudaCreateSurfaceObject" => self.create_surface(),
            "cudaDestroyTextureObject" | "cudaDestroySurfaceObject" => self.destroy_texture(first),

            "cudaDeviceGetStreamPriorityRange" => self.priority_range(first, second),
            "cudaStreamCreate" | "cudaStreamCreateWithFlags" | "cudaStreamCreateWithPriority" => self.create_stream(),
            "cudaStreamDestroy" => self.destroy_stream(first),
            "cudaStreamGetFlags" => self.describe_stream(|stream| stream.is_non_blocking.into()),
            "cudaStreamGetPriority" => self.describe_stream(|stream| stream.priority),
            "cudaStreamIsCapturing" => self.describe_stream(|_| 0),
            // The work is done, so a query says so, and the host then knows it as if it had waited.
            "cudaStreamSynchronize" | "cudaStreamQuery" | "cudaLaunchHostFunc" | "cudaStreamAddCallback" => {
                self.stream(first).and_then(|stream| self.wait_for(&self.order.frontier(stream)))
            }
            "cudaStreamWaitEvent" => self.wait_in_stream(first, second),
            "cudaEventCreate" | "cudaEventCreateWithFlags" => self.create_event(first, second),
            "cudaEventRecord" | "cudaEventRecordWithFlags" => self.record_event(first, second),
            "cudaEventSynchronize" | "cudaEventQuery" => self.wait_for_event(first),
            "cudaEventElapsedTime" => self.elapsed_time(first, [second, third]),
            "cudaEventDestroy" => self.event(first).map(|event| self.order.events[event].is_destroyed = true),

            "cudaLaunchKernel" | "cudaLaunchCooperativeKernel" | "cudaLaunchKernelExC" => self.launch(),
            "cudaFuncSetAttribute" => self.set_function_attribute(first, second, third as i32),
            "cudaFuncGetAttributes" => self.function_attributes(first, second),
            _ if name.starts_with("cudaOccupancyMaxActiveBlocksPerMultiprocessor") => self.occupancy(),
            _ => self.copy(name).unwrap_or_else(|| self.unsupported(&describe(name))),
        }
    }

    /// A kernel's fault is told to the host when it has waited for that kernel, and from then on.
    fn require_context(&mut self) -> Outcome {
        let Some(fault) = self.fault.as_ref().filter(|fault| self.order.host.is_after(&fault.kernel)) else {
            return Ok(());
        };
        let status = fault.status;
        let finding = self.api_error(status, "so does every call after a kernel's fault");
        self.log.report(status, finding.after_earlier_fault(true));
        self.has_failed_a_call = true;
        Err(Failure::Status(status))
    }

    /// A null pointer says that its result is not wanted.
    pub(super) fn put_each<const N: usize>(&mut self, results: [(u64, &[u8]); N]) -> Outcome {
        results.into_iter().filter(|&(out, _)| out != 0).try_for_each(|(out, bytes)| self.put(out, bytes))
    }

    /// Stores a result through a pointer of the caller's.
    pub(super) fn put(&mut self, address: u64, bytes: &[u8]) -> Outcome {
        if address == 0 {
            return self.refuse(Status::InvalidValue, "the pointer to its result is null");
        }
        if let Some(id) = self.block_near(address).filter(|id| !self.blocks[id].home.is_shared_with_host()) {
            let message = format!(
                "{} stores its result in {}, which the host cannot touch",
                self.call.name, self.blocks[&id].name
            );
            let finding = self.finding(Kind::DevicePointer, message).at(self.history(id));
            self.report(
                finding.help("take the result in a host variable, then copy that into the device's struct or table"),
            );
        }
        Ok(self.wire.write(address, bytes).and_then(|()| self.wire.confirm())?)
    }
}

fn describe(function: &str) -> String {
    let graphs = ["Graph", "Capture"].iter().any(|word| function.contains(word)).then_some("CUDA graphs");
    match libraries::of_function(function).map(|library| library.name).or(graphs) {
        Some(family) => format!("{family}, and the program calls {function}"),
        None => function.to_owned(),
    }
}
