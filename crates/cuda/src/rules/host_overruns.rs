//! Calls that overrun one of the host's own objects, or take one that has been freed.

use warpcheck_diagnostics::Kind;

use super::{Response, Rule, View};
use crate::bytes;
use crate::host::{Gone, Storage};
use crate::model::{Event, HostOverrun, Verb};

pub const OUTLIVE: &str = "declare the variable where it outlives this use, or put it on the heap";
const POINTER_BYTES: u64 = 8;
/// Of a `std::vector`, which is three pointers.
const VECTOR_BYTES: u64 = 24;

pub struct HostOverruns;

impl Rule for HostOverruns {
    fn observe(&mut self, event: &Event<'_>, view: &mut View<'_>, out: &mut Response) -> Result<(), Gone> {
        let Event::HostOverrun(HostOverrun { verb, span, argument, object, is_freed }) = *event else { return Ok(()) };
        let (call, name, start) = (view.call, &object.name, object.addresses.start);
        let spelling = argument.and_then(|at| call.site.argument(at));
        let preposition = if *verb == Verb::Writes { "to" } else { "from" };
        let sentence = |noun| {
            let (length, what) = (bytes(span.end - span.start), object.describe_as(noun, spelling));
            format!("{} {verb} {length} {preposition} {what}", call.name)
        };
        let (plain, offset) = (sentence("variable"), span.start - start);
        if object.is_out_of_scope && *is_freed {
            let help = "a graph keeps the address and not the value, so the variable must outlive its launches";
            let finding = call.finding(Kind::UseAfterFree, format!("{plain} that has gone out of scope"));
            out.report(finding.help(if view.device.is_in_graph { help } else { OUTLIVE }));
            return Ok(());
        } else if *is_freed {
            let finding = call.finding(Kind::UseAfterFree, format!("{plain} that has been freed"));
            out.report(finding.at(object.allocation_line()).help("keep the host's memory until the copy is done"));
            return Ok(());
        }
        let is_address_taken = spelling.is_none_or(|text| text.contains('&')) && object.storage != Storage::Heap;
        let (message, help) = match object.length() {
            POINTER_BYTES if is_address_taken && holds_a_pointer(view, start)? => {
                (sentence("pointer variable"), format!("`&{name}` is the address of the pointer; pass `{name}`"))
            }
            VECTOR_BYTES if is_address_taken && holds_a_pointer(view, start)? => {
                (plain, format!("`&{name}` is the address of the container, not of its elements; pass `{name}.data()`"))
            }
            16.. if offset == 0 && holds_a_pointer(view, start)? && holds_a_pointer(view, start + POINTER_BYTES)? => (
                plain,
                "it holds pointers, and not the rows that they point at; keep the rows in one flat array".into(),
            ),
            _ if offset > 0 => (
                format!("{plain}, starting at its byte {offset}"),
                "check the offset and the size, which counts bytes".into(),
            ),
            _ => {
                (plain, "check the size against the host's buffer: the element's type, the count, and any pitch".into())
            }
        };
        out.report(call.finding(Kind::HostOverrun, message).at(object.allocation_line()).help(help));
        Ok(())
    }
}

fn holds_a_pointer(view: &mut View<'_>, address: u64) -> Result<bool, Gone> {
    let value = view.host.read(address..address + POINTER_BYTES)?.try_into().map_or(0, u64::from_le_bytes);
    Ok(view.device.memory.near(value).is_some() || view.host.locate(value)?.is_mapped)
}
