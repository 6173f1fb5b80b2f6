//! Tells a host loop that polls a kernel's flag from a read that does not wait.
//!
//! The kernel has run by the time of the read, so a loop would end at once and look like any other read. The host is
//! therefore shown the value from before the kernel, as it might be on a GPU. A loop reads again, and gets the flag.
//! A read that is never repeated has taken an unfinished result.

use std::collections::{HashMap, HashSet};

use warpcheck_diagnostics::Finding;

use super::Response;
use crate::model::{Epoch, VectorClock};
use crate::site::CallSite;

/// The read that gets the flag. By then, each other read in the loop has been repeated too.
const LAST_READ: u8 = 3;
/// A line that reads more addresses than this is taken to read results.
const MOST_FLAGS: usize = 4096;

#[derive(Default)]
pub struct Polls {
    readers: Vec<Reader>,
    /// Lines whose loops were not heard again, since the compiler has hoisted the sanitizer's check.
    silent_loops: HashSet<CallSite>,
}

/// A line that has read what one kernel writes, and has not waited for the kernel.
struct Reader {
    kernel: Epoch,
    site: CallSite,
    /// By address.
    reads: HashMap<u64, u8>,
    race: Finding,
}

pub enum Reading {
    /// It may be a poll, and gets the old value.
    Undecided,
    Poll,
    Race,
}

impl Polls {
    /// `race` is the finding, should the read prove to be no poll.
    pub fn read(&mut self, kernel: Epoch, site: &CallSite, address: u64, race: impl FnOnce() -> Finding) -> Reading {
        if self.silent_loops.contains(site) {
            return Reading::Poll;
        }
        let reader = match self.readers.iter().position(|each| each.kernel == kernel && each.site == *site) {
            Some(at) => &mut self.readers[at],
            None => self.readers.push_mut(Reader { kernel, site: site.clone(), reads: HashMap::new(), race: race() }),
        };
        if reader.reads.len() > MOST_FLAGS {
            return Reading::Race;
        }
        let count = *reader.reads.entry(address).and_modify(|count| *count += 1).or_insert(1);
        if count > 1 {
            self.excuse(kernel, address);
        }
        if count < LAST_READ { Reading::Undecided } else { Reading::Poll }
    }

    /// The program has done nothing since this read, so it is spinning.
    pub fn note_silent_loop(&mut self, kernel: Epoch, site: CallSite, address: u64) {
        self.silent_loops.insert(site);
        self.excuse(kernel, address);
    }

    /// A flag that is polled may be tested on another line first.
    fn excuse(&mut self, kernel: Epoch, address: u64) {
        let readers = self.readers.iter_mut().filter(|each| each.kernel == kernel);
        readers.filter_map(|each| each.reads.get_mut(&address)).for_each(|count| *count = (*count).max(2));
    }

    /// Reports the reads that can no longer be repeated: those of the kernels that the host has waited for, or all.
    pub fn settle(&mut self, host: Option<&VectorClock>, out: &mut Response) {
        for reader in self.readers.extract_if(.., |each| host.is_none_or(|host| host.includes(each.kernel))) {
            if reader.reads.values().any(|&count| count == 1) {
                let note = "the host reads it only once, so this is no loop that waits for a flag";
                out.report(reader.race.note(note));
            }
        }
    }
}
