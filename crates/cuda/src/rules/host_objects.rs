//! The host's own objects, as AddressSanitizer knows them, and the calls that overrun them.

use std::ops::Range;

use crate::Runtime;
use crate::blocks::bytes;
use crate::status::Outcome;
use crate::wire::{HostObject, Located, Region};
use warpcheck_diagnostics::{Kind, Location};
use warpcheck_ptx::readable_name;

impl HostObject {
    pub fn length(&self) -> u64 {
        self.addresses.end - self.addresses.start
    }

    /// A block of the heap has no name of its own, so `spelling` is how the source points at it.
    pub fn describe(&self, spelling: Option<&str>) -> String {
        let size = bytes(self.length());
        match (self.region, spelling) {
            (Region::Heap, Some(text)) => format!("`{text}`, a heap block of {size}"),
            (Region::Heap, None) => format!("a heap block of {size}"),
            _ if !warpcheck_diagnostics::words::is_name(&self.name) => format!("a temporary of {size}"),
            _ => format!("`{}`, a variable of {size}", readable_name(&self.name)),
        }
    }
}

impl Runtime<'_> {
    pub(super) fn host_history(&mut self, object: &HostObject) -> Option<Location> {
        self.sites.context(&object.allocated_by, format!("allocated here, with {}", bytes(object.length())))
    }

    /// Stray bits often fall in the sanitizer's vast mappings, which `locate` leaves out.
    pub(super) fn is_host_memory(&mut self, address: u64) -> Outcome<bool> {
        Ok(self.wire.locate(address)?.is_mapped)
    }

    /// Returns where the part of `span` that is inside its object ends.
    pub(crate) fn check_host_object(&mut self, span: &Range<u64>, verb: &str, argument: Option<usize>) -> Outcome<u64> {
        let Located { object, is_poisoned, .. } = self.wire.locate(span.start)?;
        let starts_at_its_end = |object: &HostObject| is_poisoned && span.start == object.addresses.end;
        let Some(object) = object.filter(|object| object.addresses.contains(&span.start) || starts_at_its_end(object))
        else {
            return Ok(span.end);
        };
        let is_freed =
            is_poisoned && object.region == Region::Heap && !starts_at_its_end(&object) && !self.is_suspect(span.start);
        if span.end <= object.addresses.end && !is_freed {
            return Ok(span.end);
        }
        let spelling = argument.and_then(|at| self.sites.arguments(&self.call.site, &self.call.name).get(at).cloned());
        let (call, what) = (&self.call.name, object.describe(spelling.as_deref()));
        let deed = format!(
            "{call} {verb} {} {} {what}",
            bytes(span.end - span.start),
            if verb == "writes" { "to" } else { "from" }
        );
        if is_freed {
            let finding =
                self.finding(Kind::UseAfterFree, format!("{deed} that has been freed")).at(self.host_history(&object));
            self.report(finding.help("keep the host's memory until the copy is done"));
            return Ok(span.start);
        }
        let offset = span.start - object.addresses.start;
        let address_taken = spelling.as_deref().is_none_or(|text| text.contains('&')) && object.region != Region::Heap;
        let (message, help) = match (address_taken, object.length(), &object.name) {
            (true, 8, name) if self.holds_a_pointer(object.addresses.start)? => (
                deed.replace("a variable of", "a pointer variable of"),
                format!("`&{name}` is the address of the pointer; pass `{name}`"),
            ),
            (true, 24, name) if self.holds_a_pointer(object.addresses.start)? => {
                (deed, format!("`&{name}` is the address of the container, not of its elements; pass `{name}.data()`"))
            }
            (_, 16.., _)
                if offset == 0
                    && self.holds_a_pointer(object.addresses.start)?
                    && self.holds_a_pointer(object.addresses.start + 8)? =>
            {
                (deed, "it holds pointers, and not the rows that they point at; keep the rows in one flat array".into())
            }
            _ if offset > 0 => (
                format!("{deed}, starting at its byte {offset}"),
                "check the offset and the size, which counts bytes".into(),
            ),
            _ => {
                (deed, "check the size against the host's buffer: the element's type, the count, and any pitch".into())
            }
        };
        let finding = self.finding(Kind::HostOverrun, message).at(self.host_history(&object));
        self.report(finding.help(help));
        Ok(object.addresses.end)
    }

    fn holds_a_pointer(&mut self, address: u64) -> Outcome<bool> {
        let value = self.wire.read(address..address + 8)?.try_into().map_or(0, u64::from_le_bytes);
        Ok(self.block_near(value).is_some() || self.is_host_memory(value)?)
    }
}
