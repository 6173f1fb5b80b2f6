//! Allocations that are too large by a factor of `sizeof`, and those that are never freed.

use indexmap::IndexMap;
use warpcheck_sim::AllocationId;

use crate::Runtime;
use crate::blocks::{Home, bytes};
use warpcheck_diagnostics::Witness;
use warpcheck_diagnostics::words;
use warpcheck_diagnostics::{Finding, Kind};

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

impl Runtime<'_> {
    pub(super) fn report_oversized(&mut self) {
        for id in self.blocks.keys().copied().collect::<Vec<_>>() {
            let (block, usage) = (&self.blocks[&id], &self.blocks[&id].usage);
            let (length, used) = (block.length(), usage.kernel_end.max(usage.copy_end));
            let is_plain = matches!(block.home, Home::Device | Home::Managed) && block.rows.is_none() && block.is_users;
            if !is_plain || block.is_spoiled || usage.has_host_tail || used == 0 || used == length || length % used != 0
            {
                continue;
            }
            let text = self.sites.line(&block.made_at).and_then(|at| at.text).unwrap_or_default();
            // A struct's size is not known, so the line must show that a count of bytes is being multiplied.
            let is_doubled = text.matches("sizeof").count() + usize::from(text.to_lowercase().contains("bytes")) > 1;
            let size = stated_size(&text).or(is_doubled.then_some(length / used)).or(usage.element_bytes);
            if size == Some(length / used) && used % (length / used) == 0 && used > length / used {
                let message =
                    format!("{} has {}, of which exactly 1/{} is ever used", block.name, bytes(length), length / used);
                let finding = Finding::new(Witness::Host, Kind::OversizedAllocation, message)
                    .at(self.sites.line_and_caller(&block.made_at))
                    .note("the spare room would hide an overrun")
                    .help("a size that already counts bytes may have been multiplied by sizeof again");
                self.log.report(self.sites.key(&block.made_at), finding);
            }
        }
    }

    /// For each stack that has at least `fewest` live blocks.
    pub(crate) fn report_leaks(&mut self, fewest: usize) {
        let mut by_site: IndexMap<_, Vec<AllocationId>> = IndexMap::new();
        for (&id, block) in &self.blocks {
            if block.freed_at.is_none()
                && !matches!(block.home, Home::Variable | Home::ManagedVariable | Home::Registered)
            {
                by_site.entry(block.made_at.clone()).or_default().push(id);
            }
        }
        let mut by_line: IndexMap<_, Vec<AllocationId>> = IndexMap::new();
        for (site, ids) in by_site.into_iter().filter(|(_, ids)| ids.len() >= fewest) {
            by_line.entry(self.sites.key(&site)).or_default().extend(ids);
        }
        for (line, ids) in by_line {
            let (first, total) = (&self.blocks[&ids[0]], ids.iter().map(|id| self.blocks[id].length()).sum());
            let message = match ids.len() {
                1 => format!("{}, of {}, is never freed", first.name, bytes(total)),
                many => format!(
                    "{} is allocated {} and never freed, {} in all",
                    first.name,
                    words::count(many, "time"),
                    bytes(total)
                ),
            };
            self.log.report(line, Finding::new(Witness::Host, Kind::Leak, message).at(self.sites.line(&first.made_at)));
        }
    }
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
