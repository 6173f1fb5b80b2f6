//! Looks through the buffers for taints that have reached a result.

use super::Cpu;
use super::memory::Label;
use crate::engine::Notice;

pub fn inspect(cpu: &Cpu) -> Vec<Notice> {
    let mut notices = Vec::new();
    for allocation in cpu.memory.allocations.iter().filter(|allocation| allocation.was_written) {
        let Label::Buffer(buffer) = &allocation.label else { continue };
        let (element, mut seen) = (buffer.ty.element, [[false; 2]; 256]);
        let is_result = |&(offset, _): &(usize, _)| {
            !buffer.is_scratch && offset < buffer.allocated_bytes() && offset % buffer.pitch < buffer.row_bytes()
        };
        for (offset, tag) in allocation.bytes.tagged().filter(is_result) {
            let start = offset - offset % element.size();
            let is_finite = element.decode(allocation.bytes.value(start, element.size() as u32)).as_f64().is_finite();
            if !std::mem::replace(&mut seen[usize::from(tag.0)][usize::from(is_finite)], true) {
                notices.extend(cpu.explain(tag, &buffer.describe(start as i64), is_finite));
            }
        }
    }
    notices
}
