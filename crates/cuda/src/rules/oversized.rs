//! Allocations that are too large by a factor of `sizeof`.

use std::collections::HashSet;

use warpcheck_diagnostics::{Finding, Kind, Witness};
use warpcheck_sim::AllocationId;

use super::usage::AllocationUsage;
use super::{Response, Rule, View};
use crate::bytes;
use crate::host::{Gone, HostEvent};
use crate::model::{Allocation, Event, FRESH_WORD, MemoryKind, chunks};

#[derive(Default)]
pub struct Oversized {
    /// Managed allocations that seem too large, and whose spare part the host has not written either.
    unused_by_host: HashSet<AllocationId>,
}

impl Rule for Oversized {
    fn observe(&mut self, event: &Event<'_>, view: &mut View<'_>, out: &mut Response) -> Result<(), Gone> {
        let memory = &view.device.memory;
        match *event {
            Event::Freeing(allocation) => self.look_at_spare_part(allocation, view)?,
            Event::Host(HostEvent::Exit) => memory.live().try_for_each(|each| self.look_at_spare_part(each, view))?,
            Event::Ended(end) if end.is_complete => {
                for (allocation, usage) in view.usage.iter().map(|(id, usage)| (&memory[id], usage)) {
                    let may_be_the_hosts =
                        allocation.kind.is_managed() && !self.unused_by_host.contains(&allocation.id);
                    let Some(factor) = excess_factor(allocation, usage).filter(|_| !may_be_the_hosts) else { continue };
                    let (name, length) = (&allocation.name, bytes(allocation.length()));
                    let message = format!("{name} has {length}, of which exactly 1/{factor} is ever used");
                    let finding = Finding::new(Witness::Host, Kind::OversizedAllocation, message)
                        .about_object(name)
                        .at(allocation.allocated_at.line_and_caller())
                        .note("the spare room would hide an overrun")
                        .help("a size that already counts bytes may have been multiplied by sizeof again");
                    out.report_once_per(allocation.allocated_at.position(), finding);
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl Oversized {
    /// This is the last chance to see what the host has written to a managed allocation.
    fn look_at_spare_part(&mut self, allocation: &Allocation, view: &mut View<'_>) -> Result<(), Gone> {
        let usage = view.usage.of(allocation.id);
        if allocation.kind != MemoryKind::Managed || excess_factor(allocation, usage).is_none() {
            return Ok(());
        }
        let used = usage.kernel_end.max(usage.copy_end).max(usage.memset_end).next_multiple_of(4);
        let fresh = FRESH_WORD.to_le_bytes();
        for chunk in chunks(allocation.origin + used..allocation.addresses.end) {
            if !view.host.read(chunk)?.chunks(4).all(|word| fresh.starts_with(word)) {
                return Ok(());
            }
        }
        self.unused_by_host.insert(allocation.id);
        Ok(())
    }
}

/// The size of an element, if the allocation is that many times what kernels and copies use of it.
fn excess_factor(allocation: &Allocation, usage: &AllocationUsage) -> Option<u64> {
    let (length, used) = (allocation.length(), usage.kernel_end.max(usage.copy_end));
    let is_plain = matches!(allocation.kind, MemoryKind::Device | MemoryKind::Managed) && allocation.rows.is_none();
    if !is_plain
        || !allocation.is_users()
        || usage.has_missed_a_write
        || used == 0
        || used == length
        || length % used != 0
    {
        return None;
    }
    // A struct's size is not known, so the line must show that a count of bytes is being multiplied.
    let (factor, text) = (length / used, allocation.allocated_at.text());
    let is_doubled = text.matches("sizeof").count() + usize::from(text.to_lowercase().contains("bytes")) > 1;
    let size = stated_size(text).or(is_doubled.then_some(factor)).or(usage.element_bytes);
    (size == Some(factor) && used % factor == 0 && used > factor).then_some(factor)
}

/// The size in the first `sizeof(type)` of some source text, if the type is a built-in one.
pub fn stated_size(text: &str) -> Option<u64> {
    let ty = text.split_once("sizeof")?.1.trim_start().strip_prefix('(')?.split(')').next()?.trim();
    let ty = ty.trim_start_matches("std::").trim_start_matches("unsigned ").trim_start_matches('u');
    let (scalar, lanes) = match ty.strip_suffix(['2', '3', '4']) {
        Some(scalar) => (scalar, ty[scalar.len()..].parse().ok()?),
        None => (ty, 1),
    };
    let size = match scalar {
        "char" | "bool" | "int8_t" => 1,
        "short" | "half" | "__half" | "int16_t" => 2,
        "int" | "nsigned" | "float" | "int32_t" => 4,
        "long" | "long long" | "double" | "size_t" | "int64_t" => 8,
        _ => return None,
    };
    Some(size * lanes)
}

#[cfg(test)]
mod tests {
    use super::stated_size;

    #[test]
    fn built_in_types_have_their_sizes() {
        let texts =
            ["n * sizeof(float)", "sizeof (unsigned)", "sizeof(uchar4)", "sizeof(std::uint16_t)", "sizeof(Node)"];
        assert_eq!(texts.map(stated_size), [Some(4), Some(4), Some(4), Some(2), None]);
    }
}
