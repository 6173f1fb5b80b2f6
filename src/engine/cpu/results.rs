//! Looks through the buffers for taints that have reached a result.

use super::checkers::{non_finite, uninitialized};
use super::memory::{Label, Memory};
use super::taint::{Cause, Origins};
use crate::engine::Notice;

pub fn inspect(memory: &Memory, origins: &Origins) -> Vec<Notice> {
    let mut notices = Vec::new();
    for allocation in memory.allocations.iter().filter(|allocation| allocation.was_written) {
        let Label::Buffer(buffer) = &allocation.label else { continue };
        let (element, mut seen) = (buffer.ty.element, [[false; 2]; 256]);
        let is_result = |&(offset, _): &(usize, _)| {
            !buffer.is_scratch && offset < buffer.allocated_bytes() && offset % buffer.pitch < buffer.row_bytes()
        };
        for (offset, tag) in allocation.bytes.tagged().filter(is_result) {
            let start = offset - offset % element.size();
            let is_finite = element.decode(allocation.bytes.value(start, element.size() as u32)).as_f64().is_finite();
            let is_new = !std::mem::replace(&mut seen[usize::from(tag.0)][usize::from(is_finite)], true);
            if let Some(origin) = is_new.then(|| origins.get(tag)).flatten() {
                let element = buffer.describe(start as i64);
                notices.extend(match tag.cause() {
                    Some(Cause::NonFinite) => non_finite::in_result(&origin, &element, is_finite),
                    _ => Some(uninitialized::in_result(&origin, &element).into()),
                });
            }
        }
    }
    notices
}
