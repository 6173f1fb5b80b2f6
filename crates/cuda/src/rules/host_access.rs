//! What the host code itself touches: memory that the runtime has poisoned in order to hear of it, the sanitizer's
//! red zones, and addresses that fault.

use std::ops::Range;
use warpcheck_sim::AllocationId;

use libc::{SIGBUS, SIGSEGV};

use crate::Runtime;
use crate::blocks::{Home, bytes};
use crate::status::Outcome;
use crate::wire::{Located, Region};
use warpcheck_diagnostics::{Finding, Kind};
use warpcheck_sim::NULL_REACH;

/// `free` and `delete` first look at the bytes just before their pointer.
const HEAP_HEADER: u64 = 64;

pub struct Access {
    pub addresses: Range<u64>,
    pub writes: bool,
}

impl Access {
    pub fn verb(&self) -> &'static str {
        if self.writes { "writes" } else { "reads" }
    }
}

pub fn overlap(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}

impl Runtime<'_> {
    pub(super) fn guard(&mut self, id: AllocationId) -> Outcome {
        if self.blocks[&id].home.is_shared_with_host() && !std::mem::replace(&mut self.block(id).is_guarded, true) {
            self.wire.set_poison(&self.blocks[&id].addresses, true)?;
        }
        Ok(())
    }

    /// Returns the addresses at which the same instruction can be of no further interest until the next call.
    pub(crate) fn host_access(&mut self) -> Outcome<Range<u64>> {
        let [address, length, writes, ..] = self.call.words;
        let access = Access { addresses: address..address.saturating_add(length), writes: writes != 0 };
        let (was_suspect, mut quiet) = (self.is_suspect(address), self.check_suspects(&access)?);
        let Some(id) = self.shared_block_at(address) else {
            return if was_suspect { Ok(quiet) } else { self.stray_access(&access) };
        };
        let (site, addresses) = (self.call.site.clone(), self.blocks[&id].addresses.clone());
        if access.addresses.end > addresses.end {
            self.stray_access(&access)?;
        }
        quiet = overlap(&overlap(&quiet, &addresses), &self.check_host_race(id, &access));
        let has_suspects = self.suspects.iter().any(|suspect| !overlap(&suspect.addresses, &addresses).is_empty());
        let block = self.block(id);
        if !access.writes {
            block.usage.note_host_read(&site, u64::MAX);
        }
        let awaits_a_read = block.usage.result.is_some() && block.usage.read_back.is_none();
        if block.uses.is_empty() && !awaits_a_read && !has_suspects {
            block.is_guarded = false;
            self.wire.set_poison(&addresses, false)?;
        }
        Ok(quiet)
    }

    fn stray_access(&mut self, access: &Access) -> Outcome<Range<u64>> {
        const AROUND: u64 = 1 << 20;
        let Range { start, end } = access.addresses;
        let deed = format!("the host code {} {}", access.verb(), bytes(end - start));
        if let Some(id) = self.block_near(start).filter(|id| self.blocks[id].home != Home::Registered) {
            let finding = self
                .finding(Kind::OutOfBounds, format!("{deed} outside {}", self.blocks[&id].name))
                .at(self.history(id));
            self.report(finding.help("sizes count bytes: an allocation of n elements needs n * sizeof(element)"));
        } else if let Located { object: Some(object), is_poisoned, .. } = self.wire.locate(start)? {
            let (what, offset) = (object.describe(None), start.wrapping_sub(object.addresses.start) as i64);
            let is_inside = object.addresses.contains(&start) && end <= object.addresses.end;
            let (kind, message, help) = match object.region {
                Region::Heap if is_inside && is_poisoned => (
                    Kind::UseAfterFree,
                    format!("{deed} of {what} that has been freed"),
                    "free the memory after its last use",
                ),
                _ if is_inside => return Ok(object.addresses),
                _ => (
                    Kind::OutOfBounds,
                    format!("{deed} at byte {offset} of {what}"),
                    "check the index, and the size that was allocated",
                ),
            };
            let finding = self.finding(kind, message).at(self.host_history(&object));
            self.log.report((kind, object.allocated_by, object.name), finding.help(help));
        }
        Ok(start.saturating_sub(AROUND)..end.saturating_add(AROUND))
    }

    pub(crate) fn bad_free(&mut self) -> Outcome {
        let object = self.wire.locate(self.call.words[0])?.object;
        let finding = self.finding(
            Kind::InvalidFree,
            "the host code frees a pointer that is not from malloc or new, or is freed already",
        );
        let finding = finding.at(object.and_then(|object| self.host_history(&object)));
        self.report(finding);
        Ok(())
    }

    /// The crash itself is told from the program's ending. This names its cause, where the address shows one.
    pub(crate) fn host_fault(&mut self) -> Outcome {
        let [signal, address, is_stack_overflow, ..] = self.call.words;
        if !matches!(signal as i32, SIGSEGV | SIGBUS) {
            return Ok(());
        }
        let finding = match self.block_near(address) {
            Some(id) => self.touched_block(id, address).at(self.whole_history(id)),
            None if is_stack_overflow != 0 => self
                .finding(Kind::Crash, "the host code overflows its stack")
                .help("put large arrays on the heap, or make them static; or a recursion has no end"),
            None if address < NULL_REACH => {
                self.finding(Kind::Crash, "the host code follows a null or invalid pointer")
            }
            None => return Ok(()),
        };
        self.report(finding);
        Ok(())
    }

    fn touched_block(&mut self, id: AllocationId, address: u64) -> Finding {
        let text = self.sites.line(&self.call.site).and_then(|at| at.text).unwrap_or_default();
        let (block, frees) = (&self.blocks[&id], text.contains("free") || text.contains("delete"));
        let (name, what) = (&block.name, block.home.description());
        let (kind, message, help) =
            if block.addresses.start.wrapping_sub(address).wrapping_sub(1) < HEAP_HEADER && frees {
                let call = if block.home == Home::Pinned {
                    "it goes back through cudaFreeHost"
                } else {
                    "it goes back through cudaFree"
                };
                (Kind::InvalidFree, format!("the host code gives {name}, which is {what}, to free or delete"), call)
            } else if !block.home.is_shared_with_host() {
                let help = match text.contains("thrust::") {
                    true => {
                        "Thrust takes a raw pointer to be the host's; \
                         pass thrust::device first, or wrap it in thrust::device_ptr"
                    }
                    false => "copy it to the host with cudaMemcpy, or allocate it with cudaMallocManaged",
                };
                (Kind::DevicePointer, format!("the host code touches {name}, which is {what}"), help)
            } else if block.freed_at.is_some() {
                (
                    Kind::UseAfterFree,
                    format!("the host code touches {name}, which has been freed"),
                    "free the memory after its last use",
                )
            } else {
                (
                    Kind::OutOfBounds,
                    format!("the host code touches memory outside {name}"),
                    "check the index against the size",
                )
            };
        self.finding(kind, message).help(help)
    }
}
