//! The host code touching what it must not: red zones, freed memory and the device's memory.

use std::ops::Range;

use libc::{SIGBUS, SIGSEGV};
use warpcheck_diagnostics::{Access, AccessKind, Finding, Kind};
use warpcheck_sim::NULL_REACH;

use super::host_overruns::OUTLIVE;
use super::{Request, Response, Rule, View};
use crate::bytes;
use crate::command::Call;
use crate::host::{Gone, HostAccess, HostEvent, Located, Storage};
use crate::model::{AboutAllocation, Allocation, Event, MemoryKind};

/// `free` and `delete` first look at the bytes just before their pointer.
const HEAP_HEADER: u64 = 64;
/// An instruction that has strayed is not heard again this near, so that a loop gives one finding.
const AROUND: u64 = 1 << 20;

pub struct HostAccesses;

impl HostAccess {
    pub(super) fn kind(&self) -> AccessKind {
        if self.writes { AccessKind::Write } else { AccessKind::Read }
    }

    /// For a finding that starts with the access's own line, if that is known.
    pub(super) fn as_data(&self, call: &Call) -> Access {
        let (location, bytes) = (call.site.position().map(|_| 0), Some(self.addresses.end - self.addresses.start));
        Access { kind: self.kind(), location, bytes, thread: None, block: None }
    }
}

impl Rule for HostAccesses {
    fn observe(&mut self, event: &Event<'_>, view: &mut View<'_>, out: &mut Response) -> Result<(), Gone> {
        let (call, memory) = (view.call, &view.device.memory);
        match *event {
            Event::Host(HostEvent::Access(access)) => match memory.shared_at(access.addresses.start) {
                Some(allocation) => {
                    if access.addresses.end > allocation.addresses.end {
                        report_stray(access, view, out)?;
                    }
                    out.request(Request::Quiet(allocation.addresses.clone()));
                }
                None if view.watches.has_pageable(access.addresses.start) => {}
                None => {
                    let quiet = report_stray(access, view, out)?;
                    out.request(Request::Quiet(quiet));
                }
            },
            Event::Host(&HostEvent::BadFree { address }) => {
                let message = "the host code frees a pointer that is not from malloc or new, or is freed already";
                let allocated = view.host.locate(address)?.object.and_then(|object| object.allocation_line());
                out.report(call.finding(Kind::InvalidFree, message).at(allocated));
            }
            // The crash itself is told from the program's ending. This names its cause, where the address shows one.
            Event::Host(&HostEvent::Signal { number: SIGSEGV | SIGBUS, address, is_stack_overflow }) => {
                if let Some(allocation) = memory.near(address) {
                    out.report(touched(call, allocation, address).about_lifetime(allocation));
                } else if is_stack_overflow {
                    let help = "put large arrays on the heap, or make them static; or a recursion has no end";
                    out.report(call.finding(Kind::Crash, "the host code overflows its stack").help(help));
                } else if address < NULL_REACH {
                    out.report(call.finding(Kind::Crash, "the host code follows a null or invalid pointer"));
                }
            }
            Event::StoringResult(address) => {
                if let Some(near) = memory.near(address).filter(|near| !near.kind.is_shared_with_host()) {
                    let message =
                        format!("{} stores its result in {}, which the host cannot touch", call.name, near.name);
                    let help = "take the result in a host variable, then copy that into the device's struct or table";
                    out.report(call.finding(Kind::DevicePointer, message).about(near).help(help));
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// Returns the addresses at which the same instruction would show nothing new.
fn report_stray(access: &HostAccess, view: &mut View<'_>, out: &mut Response) -> Result<Range<u64>, Gone> {
    let (Range { start, end }, call) = (access.addresses.clone(), view.call);
    let finding = |kind, place: String| {
        let message = format!("the host code {} {} {place}", access.kind().verb(), bytes(end - start));
        call.finding(kind, message).with_accesses([access.as_data(call)])
    };
    if let Some(near) = view.device.memory.near(start).filter(|near| near.kind != MemoryKind::Registered) {
        let help = "sizes count bytes: an allocation of n elements needs n * sizeof(element)";
        out.report(finding(Kind::OutOfBounds, format!("outside {}", near.name)).about(near).help(help));
    } else if let Located { object: Some(object), is_poisoned, .. } = view.host.locate(start)? {
        let (what, offset) = (object.describe(None), start.wrapping_sub(object.addresses.start) as i64);
        let is_inside = object.addresses.contains(&start) && end <= object.addresses.end;
        let finding = match object.storage {
            Storage::Heap if is_inside && is_poisoned => {
                finding(Kind::UseAfterFree, format!("of {what} that has been freed"))
                    .help("free the memory after its last use")
            }
            _ if is_inside && object.is_out_of_scope => {
                finding(Kind::UseAfterFree, format!("of {what} that has gone out of scope")).help(OUTLIVE)
            }
            _ if is_inside => return Ok(object.addresses),
            _ => finding(Kind::OutOfBounds, format!("at byte {offset} of {what}"))
                .help("check the index, and the size that was allocated"),
        };
        out.report_once_per((&object.allocated_at, &object.name), finding.at(object.allocation_line()));
    }
    Ok(start.saturating_sub(AROUND)..end.saturating_add(AROUND))
}

/// The host code has had a segmentation fault in or near an allocation.
fn touched(call: &Call, allocation: &Allocation, address: u64) -> Finding {
    let (text, name, what) = (call.site.text(), &allocation.name, allocation.kind.description());
    let is_in_header = allocation.addresses.start.wrapping_sub(address).wrapping_sub(1) < HEAP_HEADER;
    if is_in_header && (text.contains("free") || text.contains("delete")) {
        let right_call = if allocation.kind == MemoryKind::Pinned { "cudaFreeHost" } else { "cudaFree" };
        call.finding(Kind::InvalidFree, format!("the host code gives {name}, which is {what}, to free or delete"))
            .help(format!("it goes back through {right_call}"))
    } else if !allocation.kind.is_shared_with_host() {
        let help = match text.contains("thrust::") {
            true => {
                "Thrust takes a raw pointer to be the host's; \
                 pass thrust::device first, or wrap it in thrust::device_ptr"
            }
            false => "copy it to the host with cudaMemcpy, or allocate it with cudaMallocManaged",
        };
        call.finding(Kind::DevicePointer, format!("the host code touches {name}, which is {what}")).help(help)
    } else if allocation.is_freed() {
        call.finding(Kind::UseAfterFree, format!("the host code touches {name}, which has been freed"))
            .help("free the memory after its last use")
    } else {
        call.finding(Kind::OutOfBounds, format!("the host code touches memory outside {name}"))
            .help("check the index against the size")
    }
}
