//! Allocating and freeing: plain, managed, pinned, pitched and in a stream's order.

use super::device::{MEMORY_BYTES, TEXTURE_ALIGNMENT};
use crate::Runtime;
use crate::blocks::{Home, Rows, bytes};
use crate::status::{Failure, Outcome, Status};
use warpcheck_diagnostics::Kind;
use warpcheck_sim::AllocationId;
use warpcheck_sim::{Footprint, Tag, Touch};

/// No GPU has this much, so asking for it is the program's fault and not a limit of the engine's.
const BEYOND_ANY_GPU: u64 = 512 << 30;
/// Fresh managed memory holds this in each word, so that the host's writes show, even of zeros. As a float it is
/// next to nothing.
const FRESH_WORD: u32 = 0x8055_a5c3;
const POOL_HANDLE: u64 = 0x6f00_0000;

impl Runtime<'_> {
    /// The call's first argument says where the pointer goes, and so gives the block its name.
    pub(super) fn allocate(&mut self, home: Home, length: u64) -> Outcome<AllocationId> {
        if self.call.words[0] == 0 {
            let finding = self.api_error(Status::InvalidValue, "the pointer to its result is null");
            return self.fail(Status::InvalidValue, finding.help("pass the pointer's address, as in `&pointer`"));
        } else if length > BEYOND_ANY_GPU {
            let is_negative = (length as i64) < 0;
            let size = if is_negative { format!("{} bytes", length as i64) } else { bytes(length) };
            let finding = self.api_error(Status::MemoryAllocation, &format!("it asks for {size}, which no GPU has"));
            let help = "an `int` may have overflowed on the way to the size; compute it in `size_t`";
            return self.fail(Status::MemoryAllocation, finding.help(help));
        } else if length > MEMORY_BYTES - self.live_bytes {
            self.report_leaks(8);
            return self.unsupported(&format!("more than {} GiB of memory at once", MEMORY_BYTES >> 30));
        }
        let (site, callee) = (&self.call.site, &self.call.name);
        let (own, callers) = (self.sites.result_name(site, callee), self.sites.callers_name(site, callee));
        let name = match (callers.as_ref().or(own.as_ref()), self.sites.line(site)) {
            (Some(pointer), _) => format!("`{pointer}`"),
            (None, Some(at)) => format!("the memory from line {}", at.line),
            (None, None) => "an allocation".into(),
        };
        let id = self.simulator.allocate(length, name.clone())?;
        self.live_bytes += length;
        let is_users = !self.sites.arguments(&self.call.site, &self.call.name).is_empty();
        let block = self.add_block(id, name, home);
        (block.is_users, block.is_from_helper) = (is_users, callers.is_some());

        let fill = if home == Home::Managed { FRESH_WORD } else { 0 };
        if home.is_shared_with_host() && !self.wire.map(&self.blocks[&id].addresses, fill)? {
            return Err(Failure::Unable(format!("this machine cannot give the program {}", bytes(length))));
        }
        let values = || FRESH_WORD.to_le_bytes().repeat(length.div_ceil(4) as usize);
        match home {
            Home::Managed => {
                self.simulator.store(id, 0, &values()[..length as usize], &vec![Tag::UNWRITTEN.0; length as usize]);
                self.suspect_managed(id)?;
            }
            // It is the host's memory, whose reads and writes are no concern of the engine's tags.
            Home::Pinned => self.simulator.store(id, 0, &vec![0; length as usize], &[]),
            _ => {}
        }
        Ok(id)
    }

    /// No bytes give a null pointer.
    fn allocate_and_tell(&mut self, home: Home, length: u64) -> Outcome<Option<AllocationId>> {
        let id = (length > 0).then(|| self.allocate(home, length)).transpose()?;
        self.put(self.call.words[0], &id.map_or(0, |id| self.blocks[&id].origin).to_le_bytes())?;
        Ok(id)
    }

    pub(super) fn malloc(&mut self, name: &str) -> Outcome {
        let [_, length, flags, ..] = self.call.words;
        let home = match name {
            "cudaMalloc" => Home::Device,
            "cudaMallocManaged" if matches!(flags, 1 | 2) => Home::Managed,
            "cudaMallocManaged" => {
                return self.refuse(Status::InvalidValue, "its flags must be cudaMemAttachGlobal or cudaMemAttachHost");
            }
            _ => Home::Pinned,
        };
        self.allocate_and_tell(home, length).map(drop)
    }

    /// Another stream may use the memory only after this one has got this far, as if it had written all of it.
    pub(super) fn malloc_in_stream(&mut self) -> Outcome {
        let [_, length, stream, ..] = self.call.words;
        let stream = self.stream(stream)?;
        self.allocate_and_tell(Home::Device, length)?.map_or(Ok(()), |id| self.claim_in_stream(id, stream))
    }

    fn claim_in_stream(&mut self, id: AllocationId, stream: usize) -> Outcome {
        let work = self.order.enqueue(stream, self.call.name.clone(), self.call.site.clone());
        self.note_use(&work, id, &Footprint::of(Touch::Write, (0..self.blocks[&id].length()).into()))
    }

    pub(super) fn default_pool(&mut self, out: u64, device: u64) -> Outcome {
        self.require_device(device).and_then(|()| self.put(out, &POOL_HANDLE.to_le_bytes()))
    }

    /// Returns the pitch.
    fn allocate_rows(&mut self, row_bytes: u64, count: u64) -> Outcome<u64> {
        let pitch = row_bytes.checked_next_multiple_of(TEXTURE_ALIGNMENT).unwrap_or(u64::MAX);
        if let Some(id) = self.allocate_and_tell(Home::Device, pitch.saturating_mul(count))? {
            self.block(id).rows = Some(Rows { pitch, row_bytes, count });
        }
        Ok(pitch)
    }

    pub(super) fn malloc_pitch(&mut self) -> Outcome {
        let [_, out, width, height, ..] = self.call.words;
        self.allocate_rows(width, height).and_then(|pitch| self.put(out, &pitch.to_le_bytes()))
    }

    pub(super) fn malloc_3d(&mut self) -> Outcome {
        let [out, width, height, depth, ..] = self.call.words;
        let pitch = self.allocate_rows(width, height.saturating_mul(depth))?;
        self.put(out + 8, [pitch, width, height].map(u64::to_le_bytes).as_flattened())
    }

    pub(super) fn free(&mut self, name: &str) -> Outcome {
        let [pointer, stream, ..] = self.call.words;
        if pointer == 0 {
            return Ok(());
        }
        let id = self.block_near(pointer);
        if let Some((fault, help)) = self.why_not_freed(name, pointer, id) {
            let lines = id.map(|id| self.whole_history(id)).unwrap_or_default();
            let finding = self.finding(Kind::InvalidFree, format!("{name} is given {fault}")).at(lines).help(help);
            return self.fail(Status::InvalidValue, finding);
        }
        let Some(id) = id else { return Ok(()) };
        match name {
            "cudaFreeAsync" => self.stream(stream).and_then(|stream| self.claim_in_stream(id, stream))?,
            _ => self.wait_for(&self.order.everything())?,
        }
        self.release(id)
    }

    fn why_not_freed(&self, name: &str, pointer: u64, id: Option<AllocationId>) -> Option<(String, String)> {
        let Some(block) = id.map(|id| &self.blocks[&id]) else {
            let help = "host memory goes back through free or delete; or the pointer was never set";
            return Some(("a pointer that no CUDA allocation returned".into(), help.into()));
        };
        let right_calls: &[&str] = match block.home {
            Home::Device => &["cudaFree", "cudaFreeAsync"],
            Home::Managed => &["cudaFree"],
            Home::Pinned => &["cudaFreeHost"],
            Home::Array(_) => &["cudaFreeArray"],
            Home::Registered => &["cudaHostUnregister"],
            Home::Variable | Home::ManagedVariable => &[],
        };
        let (what, offset) = (&block.name, pointer.wrapping_sub(block.addresses.start) as i64);
        if block.freed_at.is_some() {
            Some((
                format!("{what}, which is freed already"),
                "free each allocation once; a copied object may own it twice".into(),
            ))
        } else if !right_calls.contains(&name) {
            let help = right_calls.first().map_or("a variable is never freed".into(), |call| format!("use {call}"));
            Some((format!("{what}, which is {}", block.home.description()), help))
        } else {
            let help = "keep the pointer that the allocation returned, and free that";
            (offset != 0).then(|| (format!("a pointer {offset} bytes from the start of {what}"), help.into()))
        }
    }

    pub(super) fn release(&mut self, id: AllocationId) -> Outcome {
        self.note_host_use(id);
        let site = self.call.site.clone();
        let block = self.block(id);
        (block.freed_at, block.uses) = (Some(site), Vec::new());
        let (home, addresses, length) = (block.home, block.addresses.clone(), block.length());
        self.shared.remove(&id);
        self.simulator.free(id);
        self.forget_suspects(&addresses)?;
        if home == Home::Registered {
            return Ok(self.wire.set_poison(&addresses, false)?);
        } else if home.is_shared_with_host() {
            self.wire.unmap(&addresses)?;
        }
        self.live_bytes -= length;
        Ok(())
    }

    pub(super) fn register_host(&mut self, start: u64, length: u64) -> Outcome {
        let addresses = start..start.saturating_add(length);
        let overlaps = |id: &AllocationId| {
            self.blocks[id].addresses.start < addresses.end && start < self.blocks[id].addresses.end
        };
        if start == 0 || length == 0 || length > BEYOND_ANY_GPU || warpcheck_sim::is_device_address(start) {
            return self.refuse(Status::InvalidValue, "it takes some of the program's own host memory");
        } else if self.shared.iter().any(overlaps) {
            return self.refuse(Status::HostMemoryAlreadyRegistered, "some of that memory is registered already");
        } else if self.check_host_object(&addresses, "registers", Some(0))? < addresses.end {
            return Err(Failure::Status(Status::InvalidValue));
        } else if length > MEMORY_BYTES {
            return self.unsupported(&format!("registering more than {} GiB", MEMORY_BYTES >> 30));
        }
        let arguments = self.sites.arguments(&self.call.site, &self.call.name);
        let name = arguments.first().map_or("the registered memory".into(), |pointer| format!("`{pointer}`"));
        let id = self.simulator.adopt(addresses.clone(), name.clone())?;
        let length = self.simulator.addresses(id).count();
        self.simulator.store(id, 0, &vec![0; length], &[]);
        self.add_block(id, name, Home::Registered).addresses = addresses;
        Ok(())
    }

    pub(super) fn unregister_host(&mut self, start: u64) -> Outcome {
        let is_it =
            |id: &AllocationId| self.blocks[id].home == Home::Registered && self.blocks[id].addresses.start == start;
        match self.live_block_at(start).filter(is_it) {
            Some(id) => {
                // The memory stays the program's, whose reads are no longer seen.
                let site = self.call.site.clone();
                self.block(id).usage.note_host_read(&site, u64::MAX);
                self.wait_for(&self.order.everything()).and_then(|()| self.release(id))
            }
            None => self.refuse(Status::HostMemoryNotRegistered, "no registered memory starts there"),
        }
    }

    pub(super) fn device_pointer(&mut self, out: u64, pointer: u64) -> Outcome {
        match self.live_block_at(pointer).filter(|id| self.blocks[id].home.is_shared_with_host()) {
            Some(_) => self.put(out, &pointer.to_le_bytes()),
            None => self.refuse(Status::InvalidValue, "the memory is not from cudaHostAlloc or cudaHostRegister"),
        }
    }

    /// A `cudaMemoryType`.
    pub(super) fn pointer_type(&mut self, out: u64, pointer: u64) -> Outcome {
        let number: i32 = match self.live_block_at(pointer).map(|id| self.blocks[&id].home) {
            None => 0,
            Some(home) if home.is_pinned() => 1,
            Some(home) if home.is_managed() => 3,
            Some(_) => 2,
        };
        self.put(out, &number.to_le_bytes())
    }

    pub(super) fn require_managed(&mut self, start: u64, length: u64) -> Outcome {
        let block = self.live_block_at(start).map(|id| &self.blocks[&id]).filter(|block| block.home.is_managed());
        match block {
            Some(block) if length <= block.addresses.end - start => Ok(()),
            Some(block) => {
                let reason = format!(
                    "{} run past the end of {}, which has {}",
                    bytes(length),
                    block.name,
                    bytes(block.length())
                );
                self.refuse(Status::InvalidValue, reason)
            }
            None => self.refuse(Status::InvalidValue, "the memory is not from cudaMallocManaged"),
        }
    }
}
