//! The host's memory that the rules have asked to hear about.

use std::collections::HashMap;
use std::ops::Range;

use warpcheck_sim::AllocationId;

use super::overlap;
use crate::host::{Gone, Host};
use crate::model::Memory;

/// A watch in an allocation is widened to multiples of this, since the sanitizer cannot mark single bytes.
const GRAIN: u64 = 256;

#[derive(Default)]
pub struct Watches {
    /// One range for each allocation, which covers all that has been asked for in it.
    in_allocations: HashMap<AllocationId, Range<u64>>,
    /// The rule that asks for these keeps them few.
    pageable: Vec<Range<u64>>,
}

impl Watches {
    pub fn has_pageable(&self, address: u64) -> bool {
        self.pageable.iter().any(|watched| watched.contains(&address))
    }

    /// It costs only what is not yet watched. Memory that the host cannot touch needs no watch.
    pub fn start(&mut self, memory: &Memory, host: &mut dyn Host, wanted: Range<u64>) -> Result<(), Gone> {
        let Some(allocation) = memory.near(wanted.start) else {
            self.pageable.push(wanted.clone());
            return host.set_watched(&wanted, true);
        };
        if !allocation.kind.is_shared_with_host() {
            return Ok(());
        }
        let wanted =
            overlap(&(wanted.start / GRAIN * GRAIN..wanted.end.next_multiple_of(GRAIN)), &allocation.addresses);
        let watched = self.in_allocations.entry(allocation.id).or_insert(wanted.start..wanted.start);
        for extension in [wanted.start..watched.start, watched.end..wanted.end] {
            if !extension.is_empty() {
                host.set_watched(&extension, true)?;
            }
        }
        *watched = watched.start.min(wanted.start)..watched.end.max(wanted.end);
        Ok(())
    }

    /// A watch in an allocation stays, since other rules may want it.
    pub fn stop(&mut self, memory: &Memory, host: &mut dyn Host, addresses: &Range<u64>) -> Result<(), Gone> {
        self.pageable.retain(|watched| watched != addresses);
        if memory.near(addresses.start).is_none() { host.set_watched(addresses, false) } else { Ok(()) }
    }

    pub fn stop_all_in(&mut self, host: &mut dyn Host, id: AllocationId) -> Result<(), Gone> {
        self.in_allocations.remove(&id).map_or(Ok(()), |watched| host.set_watched(&watched, false))
    }
}
