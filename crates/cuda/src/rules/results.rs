//! Results that never reach the host.
//!
//! An allocation is consumed if the host has read any version of it, or if it feeds a consumed one. A benchmark that
//! overwrites its result many times and reads it once therefore loses nothing.

use std::collections::{BTreeSet, HashMap, HashSet};

use warpcheck_diagnostics::{Finding, Kind, Witness};
use warpcheck_sim::AllocationId;

use super::usage::{AllocationUsage, KernelResult, Usage};
use super::{Request, Response, Rule, View};
use crate::bytes;
use crate::host::{Gone, HostEvent};
use crate::model::{AboutAllocation, Allocation, Event, Operation};

pub struct LostResults;

impl Rule for LostResults {
    fn observe(&mut self, event: &Event<'_>, view: &mut View<'_>, out: &mut Response) -> Result<(), Gone> {
        let memory = &view.device.memory;
        // The host reads a result in shared memory without a call, so that has to be watched for.
        let mut watch = |allocation: &Allocation| {
            let usage = view.usage.of(allocation.id);
            let is_all_read = usage.read_back.as_ref().is_some_and(|read| read.bytes == u64::MAX);
            if allocation.kind.is_shared_with_host() && usage.result.is_some() && !is_all_read {
                out.request(Request::Watch(allocation.addresses.clone()));
            }
        };
        match *event {
            Event::Accessed { allocation, .. } => watch(allocation),
            Event::Launched(launched) => {
                launched.trace.footprints.iter().filter_map(|&(id, _)| memory.get(id)).for_each(watch)
            }
            Event::Host(HostEvent::Access(access)) => {
                let usage = memory.shared_at(access.addresses.start).map(|allocation| view.usage.of(allocation.id));
                if usage.is_some_and(|usage| usage.result.is_some() && usage.read_back.is_none()) {
                    out.request(Request::KeepWatching);
                }
            }
            Event::Ended(end) if end.is_complete => report(view, out),
            _ => {}
        }
        Ok(())
    }
}

fn consumed(usage: &Usage) -> BTreeSet<AllocationId> {
    let mut fed_by: HashMap<_, Vec<_>> = HashMap::new();
    for (id, usage) in usage.iter() {
        usage.feeds.iter().for_each(|&fed| fed_by.entry(fed).or_default().push(id));
    }
    let read = usage.iter().filter(|(_, usage)| usage.read_back.is_some() || usage.has_missed_a_write);
    let (mut waiting, mut consumed): (Vec<_>, _) = (read.map(|(id, _)| id).collect(), BTreeSet::new());
    while let Some(id) = waiting.pop() {
        consumed.insert(id);
        waiting.extend(fed_by.remove(&id).unwrap_or_default());
    }
    consumed
}

fn report(view: &View<'_>, out: &mut Response) {
    let (consumed, memory) = (consumed(view.usage), &view.device.memory);
    // A program that checks one row of several has not lost the others.
    let consumed_sites: HashSet<_> =
        consumed.iter().map(|&id| &memory[id].allocated_at).filter(|site| site.is_known()).collect();
    for (id, usage) in view.usage.iter().filter(|(id, _)| !consumed.contains(id) && memory[*id].is_users()) {
        let Some(result) = &usage.result else { continue };
        // What kernels both write and read, beside a result that counts, is their scratch.
        let is_scratch =
            usage.is_read_by_a_kernel && (result.has_printing_launch || !result.siblings.is_disjoint(&consumed));
        let is_later = |&fed| view.usage.of(fed).result.as_ref().is_some_and(|other| other.number > result.number);
        if !is_scratch && !consumed_sites.contains(&memory[id].allocated_at) && !usage.feeds.iter().any(is_later) {
            out.report(never_read(&memory[id], result));
        }
    }
    consumed.iter().filter_map(|&id| short_read(&memory[id], view.usage.of(id))).for_each(|each| out.report(each));
    if let Some(launch) = &view.device.unshown_print {
        let message =
            format!("the program ends without waiting for {}, so what it prints is never shown", launch.name());
        let finding = lost(launch, message).at(launch.site.line());
        out.report(finding.help("call cudaDeviceSynchronize before the program ends"));
    }
}

fn lost(launch: &Operation, message: String) -> Finding {
    launch.kernel_name().into_iter().fold(Finding::new(Witness::Host, Kind::LostResult, message), Finding::in_kernel)
}

fn never_read(allocation: &Allocation, KernelResult { launch, overwritten_at, .. }: &KernelResult) -> Finding {
    let overwritten = overwritten_at.as_ref().and_then(|site| site.context("this copy overwrites it"));
    let help = match overwritten {
        Some(_) => "cudaMemcpy takes the destination first; to fetch a result, that is the host's memory",
        None if allocation.kind.is_shared_with_host() => {
            "read it after synchronising; the host may be reading another buffer"
        }
        None => "copy it back with cudaMemcpyDeviceToHost; the host's own buffer is not changed by a kernel",
    };
    let message = format!("nothing ever reads what {} writes to {}", launch.name(), allocation.name);
    lost(launch, message).at(launch.site.line()).at(overwritten).about(allocation).help(help)
}

/// A copy that is given a count of elements where a count of bytes belongs.
fn short_read(allocation: &Allocation, usage: &AllocationUsage) -> Option<Finding> {
    let (result, read, size) = (usage.result.as_ref()?, usage.read_back.as_ref()?, usage.element_bytes?);
    let is_a_count = read.bytes.checked_mul(size) == Some(result.end) && size > 1 && read.bytes > size;
    (is_a_count && usage.feeds.is_empty() && allocation.rows.is_none()).then(|| {
        let (written, kernel, name) = (bytes(result.end), result.launch.name(), &allocation.name);
        let message = format!("of the {written} that {kernel} writes to {name}, exactly 1/{size} is ever copied back");
        lost(&result.launch, message)
            .at(read.site.line_and_caller())
            .about(allocation)
            .help("a copy's size counts bytes; multiply by the element's sizeof")
    })
}
