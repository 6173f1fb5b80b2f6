//! A memset whose value was meant for whole elements, though it sets each byte.

use std::collections::BTreeMap;

use warpcheck_diagnostics::{Finding, Kind};
use warpcheck_sim::AllocationId;

use super::oversized::stated_size;
use super::{Response, Rule, View};
use crate::command::Call;
use crate::host::Gone;
use crate::model::{AboutAllocation, Allocation, Event};

/// Bytes that are repeated on purpose, for large numbers that can still be added to or compared.
const IDIOMS: [i32; 4] = [0x3f, 0x7f, 0x80, 0xff];
/// Its position in `cudaMemset`.
const SIZE_ARGUMENT: usize = 2;

#[derive(Default)]
pub struct MemsetValues {
    /// Each is a finding unless the allocation's elements turn out to be bytes.
    doubtful: BTreeMap<AllocationId, Vec<Memset>>,
}

struct Memset {
    call: Call,
    value: i32,
    spelling: String,
}

impl Rule for MemsetValues {
    fn observe(&mut self, event: &Event<'_>, view: &mut View<'_>, out: &mut Response) -> Result<(), Gone> {
        let call = view.call;
        match *event {
            Event::Memset { allocation, value, value_argument, .. } => {
                let spelling = call.site.argument(value_argument).unwrap_or_default();
                if is_doubtful(value, spelling) {
                    let known = self.doubtful.entry(allocation.id).or_default();
                    if known.iter().all(|other| other.call.site != call.site) {
                        known.push(Memset { call: call.clone(), value, spelling: spelling.to_owned() });
                    }
                }
            }
            Event::EmptyMemset { value: value @ 1.. } if call.site.argument(SIZE_ARGUMENT) == Some("0") => {
                let finding =
                    call.finding(Kind::MemsetValue, format!("{} sets no bytes, to the value {value}", call.name));
                out.report(finding.help("the value comes before the size"));
            }
            Event::Ended(_) => {
                for (id, memsets) in std::mem::take(&mut self.doubtful) {
                    for memset in memsets.iter().filter(|each| !each.fits_bytes(view.usage.of(id).element_bytes)) {
                        out.report_once_per(memset.call.site.position(), memset.finding(&view.device.memory[id]));
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }
}

fn literal(spelling: &str) -> Option<f64> {
    spelling.trim_end_matches(['f', 'F']).parse().ok()
}

fn is_doubtful(value: i32, spelling: &str) -> bool {
    let is_truncated = literal(spelling).is_some_and(|literal| literal.fract() != 0.0);
    let is_float = literal(spelling).is_some() && spelling.contains('.');
    let is_a_pattern =
        spelling.to_lowercase().starts_with("0x") && (0..=0xff).contains(&value) || spelling.starts_with('\'');
    let is_meant = value == 0 || is_a_pattern || !is_float && (value == -1 || IDIOMS.contains(&value));
    is_truncated || !is_meant
}

impl Memset {
    /// A `sizeof` in the call outweighs what kernels have shown of the elements.
    fn fits_bytes(&self, element_bytes: Option<u64>) -> bool {
        let size = stated_size(&self.call.site.arguments().join(",")).or(element_bytes).unwrap_or(1);
        size == 1 && (-128..=255).contains(&self.value) && !self.spelling.contains('.')
    }

    fn finding(&self, allocation: &Allocation) -> Finding {
        let Memset { call, value, spelling } = self;
        let given = match literal(spelling) {
            Some(_) => spelling.clone(),
            None if spelling.is_empty() => value.to_string(),
            None => format!("`{spelling}` ({value})"),
        };
        let (byte, name) = (*value as u8, &allocation.name);
        let (int, float) = (i32::from_le_bytes([byte; 4]), f32::from_le_bytes([byte; 4]));
        call.finding(
            Kind::MemsetValue,
            format!("{} is given {given}, but it sets each byte of {name} to {byte:#04x}", call.name),
        )
        .about(allocation)
        .note(format!("as an int that is {int}, and as a float {float:e}"))
        .help("fill it with a kernel, a copy or thrust::fill; write a byte pattern that is meant in hexadecimal")
    }
}
