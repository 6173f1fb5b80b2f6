//! Adds what the host knows to the findings of a kernel's checkers: the launch, the allocation, and whether a stray
//! address is the host's.

use std::path::Path;

use warpcheck_diagnostics::{AccessKind, Finding, Kind, Witness, frames};
use warpcheck_sim::{NULL_REACH, Touch, argument_words};

use super::{Request, Response, Rule, View};
use crate::bytes;
use crate::host::Gone;
use crate::model::{Allocation, Event, Launched, is_outside_cuda};

/// How far below a stray address an argument may point and still be taken for its source.
const ARGUMENT_REACH: u64 = 1 << 30;

#[derive(Default)]
pub struct KernelFindings {
    count: u64,
}

/// What tells apart the findings on one line that are about no allocation.
#[derive(Hash)]
enum Variety {
    /// The simulator reports each fault once, so each of its findings is new.
    Numbered(u64),
    /// The start of its message, and how the kernel came by the pointer.
    HostPointer(String, String),
}

impl Rule for KernelFindings {
    fn observe(&mut self, event: &Event<'_>, view: &mut View<'_>, out: &mut Response) -> Result<(), Gone> {
        match *event {
            Event::Launched(launched) => {
                launched.findings.iter().try_for_each(|finding| self.explain(finding.clone(), launched, view, out))?
            }
            Event::KernelStopped(launched, finding) => {
                out.report(at_launch(Finding { witnesses: vec![Witness::Cpu], ..finding.clone() }, launched))
            }
            _ => {}
        }
        Ok(())
    }
}

fn at_launch(finding: Finding, launched: &Launched<'_>) -> Finding {
    // An undefined value names the kernel that it came from, which may be an earlier one.
    let finding = if finding.kernel.is_none() { finding.in_kernel(launched.kernel.name()) } else { finding };
    finding.at(launched.operation.site.context(launched.label()))
}

impl KernelFindings {
    fn explain(
        &mut self,
        mut finding: Finding,
        launched: &Launched<'_>,
        view: &mut View<'_>,
        out: &mut Response,
    ) -> Result<(), Gone> {
        use Kind::*;
        let (address, memory) = (finding.address.unwrap_or_default(), &view.device.memory);
        let allocation = memory.near(address);
        let is_librarys = finding.own_lines().all(|at| frames::is_library(Path::new(&at.file)));
        // A library's use of its own shared and local memory is not the user's to fix, and is often deliberate.
        let may_be_deliberate =
            matches!(finding.kind, UninitializedRead | SharedRace | SameValueRace | DivergentBarrier);
        if is_librarys && allocation.is_none() && may_be_deliberate {
            return Ok(());
        }
        self.count += 1;
        let mut variety = Variety::Numbered(self.count);
        if is_outside_cuda(&finding) {
            // The null may be real as well, so the finding must still count when the other one is waived.
            if address < NULL_REACH && launched.findings.iter().any(may_read_a_pointer_outside) {
                finding =
                    finding.note("the CPU engine gives zeros for an invalid read, so this null may come from one");
            }
            (finding, variety) = explain_outside(finding, variety, launched, view)?;
        } else if let (OutOfBounds, Some(allocation)) = (finding.kind, allocation) {
            finding = finding.help(overrun_help(allocation, address, is_librarys));
        }
        // The simulator carries on with zeros where a GPU would have faulted or read a neighbour.
        if matches!(finding.kind, OutOfBounds | HostPointer | Misaligned | UseAfterFree) {
            let written = launched.trace.footprints.iter().filter(|(_, each)| !each[Touch::Write].is_empty());
            let arguments = argument_words(launched.arguments).filter(|_| finding.kind == HostPointer);
            let pointed_to = arguments.filter_map(|(_, word)| memory.near(word));
            for each in written.filter_map(|&(id, _)| memory.get(id)).chain(allocation).chain(pointed_to) {
                out.request(Request::NoteMissedWrite(each.id));
            }
        }
        out.report_about_memory(view, variety, at_launch(finding, launched));
        Ok(())
    }
}

fn may_read_a_pointer_outside(finding: &Finding) -> bool {
    is_outside_cuda(finding)
        && finding.address >= Some(NULL_REACH)
        && finding.accesses.iter().any(|access| access.kind == AccessKind::Read && access.bytes >= Some(8))
}

fn overrun_help(allocation: &Allocation, address: u64, is_librarys: bool) -> &'static str {
    match allocation.rows {
        _ if is_librarys => "check the ranges that the library is given; an output must have room for every result",
        _ if address < allocation.addresses.start => {
            "the index is negative; check the first threads, and any index that is computed from data"
        }
        Some(_) => "a pitch counts bytes: row y starts at (char *)base + y * pitch. Check y against the height too.",
        None => {
            "check the index against the size, in the grid's spare threads too; and an allocation's size counts bytes"
        }
    }
}

/// An access outside the device's addresses is to the host's memory, or through a pointer that was never set.
fn explain_outside(
    finding: Finding,
    variety: Variety,
    launched: &Launched<'_>,
    view: &mut View<'_>,
) -> Result<(Finding, Variety), Gone> {
    let address = finding.address.unwrap_or_default();
    let located = view.host.locate(address)?;
    if !located.is_mapped {
        let help = match launched.kernel.uses_heap() && address < NULL_REACH {
            true => {
                "malloc and new give null when the device's heap is full; \
                 check for it, and raise cudaLimitMallocHeapSize"
            }
            false => "the pointer may never have been allocated, or was allocated through a copy of it",
        };
        return Ok((finding.help(help), variety));
    }
    let object = located.object.as_ref();
    let start = object.map_or(address.saturating_sub(ARGUMENT_REACH), |object| object.addresses.start.min(address));
    let (route, help) = match view.device.modules.is_stand_in(address) {
        true => (
            ", the host's stand-in for a device variable".into(),
            "name the variable in the kernel, or pass the address that cudaGetSymbolAddress gives",
        ),
        false => route(launched, start..=address),
    };
    let kernel = finding.kernel.as_deref().unwrap_or(launched.kernel.name());
    let clause = match finding.accesses.first().and_then(|access| Some((access.kind.verb(), access.bytes?))) {
        Some((verb, count)) => format!("`{kernel}` {verb} {}", bytes(count)),
        None => format!("`{kernel}` touches a part"),
    };
    let message = format!("{clause} of host memory{route}");
    let finding = Finding { kind: Kind::HostPointer, message, notes: Vec::new(), ..finding }
        .at(object.and_then(|object| object.allocation_line()))
        .note(object.map(|object| format!("the address is in {}", object.describe(None))).unwrap_or_default())
        .help(help);
    Ok((finding, Variety::HostPointer(clause, route)))
}

/// How the kernel came by a pointer into these addresses, and the help for that.
fn route(launched: &Launched<'_>, addresses: std::ops::RangeInclusive<u64>) -> (String, &'static str) {
    let passed = argument_words(launched.arguments).filter(|(_, word)| addresses.contains(word));
    let Some((position, _)) = passed.max_by_key(|&(_, word)| word) else {
        return (
            " through a pointer that it finds in device memory".into(),
            "a copy of a struct or of a table of pointers is shallow; copy what they point at too, and store \
             the device's pointers. An object with virtual functions must be constructed on the device.",
        );
    };
    let spelling = launched.operation.site.argument(position);
    let argument = spelling.map_or(format!("argument {}", position + 1), |text| format!("`{text}`"));
    if launched.arguments[position].len() > size_of::<u64>() {
        let help = "a struct is copied as it is; give its pointer members device or managed memory";
        (format!(" through a pointer inside {argument}"), help)
    } else {
        (format!(" through {argument}"), "pass a device copy, or use cudaMallocManaged; a reference is a pointer too")
    }
}
