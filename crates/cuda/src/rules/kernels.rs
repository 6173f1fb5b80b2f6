//! Adds what the host knows to the findings of a kernel's checkers: the launch, the allocation, and whether a stray
//! address is the host's.

use std::path::Path;

use super::Launched;
use crate::Runtime;
use crate::blocks::{Block, bytes};
use crate::status::{Outcome, Status};
use warpcheck_diagnostics::frames;
use warpcheck_diagnostics::{Finding, Kind};
use warpcheck_sim::{self as sim, Touch};

/// A GPU maps memory in pages of this size, so a smaller overrun goes unnoticed there.
const PAGE_BYTES: u64 = 2 << 20;

fn overrun_help(block: &Block, address: u64, is_librarys: bool) -> &'static str {
    match block.rows {
        _ if is_librarys => "check the ranges that the library is given; an output must have room for every result",
        _ if address < block.addresses.start => {
            "the index is negative; check the first threads, and any index that is computed from data"
        }
        Some(_) => "a pitch counts bytes: row y starts at (char *)base + y * pitch. Check y against the height too.",
        None => {
            "check the index against the size, in the grid's spare threads too; and an allocation's size counts bytes"
        }
    }
}

impl Runtime<'_> {
    /// Returns the fault that a GPU would have had.
    pub(crate) fn explain_kernel_findings(
        &mut self,
        findings: Vec<Finding>,
        launched: &Launched<'_>,
    ) -> Outcome<Option<Status>> {
        let mut fault = None;
        for mut finding in findings {
            let address = finding.address.unwrap_or_default();
            let block = self.block_near(address).map(|id| &self.blocks[&id]);
            let is_librarys = finding.own_lines().all(|at| frames::is_library(Path::new(&at.file)));
            // A library's use of its own shared and local memory is not the user's to fix, and is often deliberate.
            if is_librarys
                && block.is_none()
                && matches!(
                    finding.kind,
                    Kind::UninitializedRead | Kind::SharedRace | Kind::SameValueRace | Kind::DivergentBarrier
                )
            {
                continue;
            }
            let distance = block.map(|block| {
                address.saturating_sub(block.addresses.end).max(block.addresses.start.saturating_sub(address))
            });
            let is_outside_cuda =
                finding.kind == Kind::OutOfBounds && !sim::is_device_address(address) && finding.address.is_some();
            let status = match finding.kind {
                Kind::Misaligned => Some(Status::MisalignedAddress),
                Kind::OutOfBounds if is_outside_cuda || distance.is_some_and(|far| far > PAGE_BYTES) => {
                    Some(Status::IllegalAddress)
                }
                _ => None,
            };
            fault = fault.or(status);
            if is_outside_cuda {
                finding = self.as_host_pointer(finding, address, launched)?;
            } else if finding.kind == Kind::OutOfBounds
                && let Some(block) = block
            {
                finding = finding.help(overrun_help(block, address, is_librarys));
            }
            // The engine carries on with zeros where a GPU would have faulted or read a neighbour.
            if matches!(finding.kind, Kind::OutOfBounds | Kind::HostPointer | Kind::Misaligned | Kind::UseAfterFree) {
                self.note_bad_access(&finding, launched);
            }
            finding.locations.extend(self.sites.context(&launched.work.site, launched.label()));
            self.report_about_memory(finding);
        }
        Ok(fault)
    }

    fn note_bad_access(&mut self, finding: &Finding, launched: &Launched<'_>) {
        let written = launched.trace.footprints.iter().filter(|(_, each)| !each[Touch::Write].is_empty());
        let written: Vec<_> = written.map(|&(id, _)| self.simulator.addresses(id).start).collect();
        let pointers = sim::argument_words(launched.arguments).map(|(_, word)| word);
        self.spoil(written.into_iter().chain(finding.address));
        if finding.kind == Kind::HostPointer {
            self.spoil(pointers);
        }
    }

    /// With the lines of the block that its subject is in.
    pub(super) fn report_about_memory(&mut self, mut finding: Finding) {
        let id = finding.address.and_then(|address| self.block_near(address));
        if let Some(id) = id {
            let block = &self.blocks[&id];
            if finding.kind == Kind::UninitializedRead {
                finding = finding.after_earlier_fault(block.is_spoiled);
                if let Some((site, length)) = block.usage.filled.as_ref().filter(|(_, length)| {
                    *length < block.rows.map_or(block.length(), |rows| rows.row_bytes * rows.count)
                }) {
                    finding
                        .locations
                        .extend(self.sites.context(site, format!("this fills only {} of it", bytes(*length))));
                }
            }
            finding.locations.extend(if finding.kind == Kind::UseAfterFree {
                self.whole_history(id)
            } else {
                self.history(id)
            });
        }
        // A value from unwritten memory is one fault, however many lines use it.
        let lines = finding.own_lines().take(if finding.kind == Kind::UninitializedRead { 1 } else { 2 });
        let lines: Vec<_> = lines.map(|at| (at.file.clone(), at.line)).collect();
        let object = id.map(|id| self.sites.key(&self.blocks[&id].made_at.clone()));
        let deed = (finding.kind != Kind::UninitializedRead && id.is_none()).then(|| finding.message.clone());
        self.log.report((lines, object, deed), finding);
    }

    fn as_host_pointer(&mut self, finding: Finding, address: u64, launched: &Launched<'_>) -> Outcome<Finding> {
        let located = self.wire.locate(address)?;
        let start = located
            .object
            .as_ref()
            .map_or(address.saturating_sub(1 << 30), |object| object.addresses.start.min(address));
        let passed = sim::argument_words(launched.arguments).filter(|(_, word)| (start..=address).contains(word));
        let position = passed.max_by_key(|&(_, word)| word).map(|(position, _)| position);
        let spelling = position.and_then(|at| self.sites.arguments(&launched.work.site, ">>>").get(at).cloned());
        let argument =
            position.map(|at| spelling.as_ref().map_or(format!("argument {}", at + 1), |text| format!("`{text}`")));
        if !located.is_mapped {
            let help = match launched.kernel.uses_heap() && address < sim::NULL_REACH {
                true => {
                    "malloc and new give null when the device's heap is full; \
                     check for it, and raise cudaLimitMallocHeapSize"
                }
                false => "the pointer may never have been allocated, or was allocated through a copy of it",
            };
            return Ok(finding.help(help));
        }
        let is_in_struct = position.is_some_and(|at| launched.arguments[at].len() > 8);
        let (route, help) = match argument {
            _ if self.code.variable_behind(address).is_some() => (
                ", the host's stand-in for a device variable".into(),
                "name the variable in the kernel, or pass the address that cudaGetSymbolAddress gives",
            ),
            Some(argument) if is_in_struct => (
                format!(" through a pointer inside {argument}"),
                "a struct is copied as it is; give its pointer members device or managed memory",
            ),
            Some(argument) => (
                format!(" through {argument}"),
                "pass a device copy, or use cudaMallocManaged; a reference is a pointer too",
            ),
            None => (
                " through a pointer that it finds in device memory".into(),
                "a copy of a struct or of a table of pointers is shallow; copy what they point at too, and store \
                 the device's pointers. An object with virtual functions must be constructed on the device.",
            ),
        };
        let deed = finding.message.split(" outside ").next().unwrap_or_default();
        let finding = Finding {
            kind: Kind::HostPointer,
            message: format!("{deed} of host memory{route}"),
            notes: Vec::new(),
            ..finding
        };
        let place = located.object.as_ref().map(|object| format!("the address is in {}", object.describe(None)));
        Ok(finding
            .at(located.object.and_then(|object| self.host_history(&object)))
            .note(place.unwrap_or_default())
            .help(help))
    }
}
