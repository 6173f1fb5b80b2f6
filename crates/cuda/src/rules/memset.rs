//! A memset whose value was meant for whole elements, though it sets each byte.

use super::sizes::stated_size;
use crate::Runtime;
use crate::sites::Site;
use warpcheck_diagnostics::Witness;
use warpcheck_diagnostics::{Finding, Kind};
use warpcheck_sim::AllocationId;

/// Bytes that are repeated on purpose, for large numbers that can still be added to or compared.
const IDIOMS: [i32; 4] = [0x3f, 0x7f, 0x80, 0xff];

/// One that is suspect unless the elements turn out to be bytes.
pub struct Memset {
    site: Site,
    name: String,
    value: i32,
    spelling: String,
    /// From a `sizeof` in the call.
    element_bytes: Option<u64>,
}

impl Runtime<'_> {
    pub(crate) fn note_memset(&mut self, id: AllocationId, end: u64, value: i32) {
        let (site, name) = (self.call.site.clone(), self.call.name.clone());
        let arguments = self.sites.arguments(&site, &name);
        let spelling = arguments.get(if name.contains("2D") { 2 } else { 1 }).cloned().unwrap_or_default();
        let literal = spelling.trim_end_matches(['f', 'F']).parse::<f64>().ok();
        let is_truncated = literal.is_some_and(|literal| literal.fract() != 0.0);
        let is_float = literal.is_some() && spelling.contains('.');
        let is_a_pattern =
            spelling.to_lowercase().starts_with("0x") && (0..=0xff).contains(&value) || spelling.starts_with('\'');
        let is_meant = value == 0 || is_a_pattern || !is_float && (value == -1 || IDIOMS.contains(&value));

        let block = self.block(id);
        let (end, usage) = (end - block.origin, &mut block.usage);
        (usage.memset_end, usage.filled) = (usage.memset_end.max(end), Some((site.clone(), end)));
        if (is_truncated || !is_meant) && usage.memsets.iter().all(|known| known.site != site) {
            usage.memsets.push(Memset {
                site,
                name,
                value,
                spelling,
                element_bytes: stated_size(&arguments.join(",")),
            });
        }
    }

    pub(crate) fn note_empty_memset(&mut self, value: i32) {
        if value > 0 && self.sites.arguments(&self.call.site, &self.call.name).get(2).is_some_and(|size| size == "0") {
            let finding =
                self.finding(Kind::MemsetValue, format!("{} sets no bytes, to the value {value}", self.call.name));
            self.report(finding.help("the value comes before the size"));
        }
    }

    pub(super) fn report_memsets(&mut self) {
        for id in self.blocks.keys().copied().collect::<Vec<_>>() {
            for Memset { site, name, value, spelling, element_bytes } in
                std::mem::take(&mut self.block(id).usage.memsets)
            {
                let block = &self.blocks[&id];
                let size = element_bytes.or(block.usage.element_bytes).unwrap_or(1);
                if size == 1 && (-128..=255).contains(&value) && !spelling.contains('.') {
                    continue;
                }
                let given = match spelling.trim_end_matches(['f', 'F']).parse::<f64>() {
                    Ok(_) => spelling,
                    Err(_) if spelling.is_empty() => value.to_string(),
                    Err(_) => format!("`{spelling}` ({value})"),
                };
                let message =
                    format!("{name} is given {given}, but it sets each byte of {} to {:#04x}", block.name, value as u8);
                let word = [value as u8; 4];
                let meaning = format!(
                    "as an int that is {}, and as a float {:e}",
                    i32::from_le_bytes(word),
                    f32::from_le_bytes(word)
                );
                let finding =
                    Finding::new(Witness::Host, Kind::MemsetValue, message).at(self.sites.line_and_caller(&site));
                let help =
                    "fill it with a kernel, a copy or thrust::fill; write a byte pattern that is meant in hexadecimal";
                let finding = finding.at(self.history(id)).note(meaning).help(help);
                self.log.report(self.sites.key(&site), finding);
            }
        }
    }
}
