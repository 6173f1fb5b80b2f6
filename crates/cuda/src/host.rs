//! The program that makes the calls, as far as the model and the rules can reach into it.

use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use warpcheck_diagnostics::{Location, words};
use warpcheck_ptx::readable_name;

use crate::bytes;
use crate::site::CallSite;
use crate::types::Types;

/// The program has died.
#[derive(Debug)]
pub struct Gone;

/// All that a rule may ask of the program.
pub trait HostReader {
    /// A range that the program cannot read kills it, as it would inside the real runtime.
    fn read(&mut self, addresses: Range<u64>) -> Result<Vec<u8>, Gone>;

    fn locate(&mut self, address: u64) -> Result<Located, Gone>;

    fn types(&mut self) -> Rc<Types> {
        Rc::default()
    }
}

pub trait Host: HostReader {
    /// Like `read` for each range, which a front end may do with fewer round trips.
    fn read_each(&mut self, ranges: &[Range<u64>]) -> Result<Vec<Vec<u8>>, Gone> {
        ranges.iter().map(|range| self.read(range.clone())).collect()
    }

    /// A range that the program cannot write kills it, but perhaps only by the next `confirm`.
    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Gone>;

    /// Returns once the program has survived the writes so far.
    fn confirm(&mut self) -> Result<(), Gone>;

    /// Gives the program zeroed memory at these addresses. Says whether the machine could.
    fn map(&mut self, addresses: &Range<u64>) -> Result<bool, Gone>;

    /// The address of new memory on the program's heap, for an array that the runtime owns. It is never freed.
    fn lend(&mut self, length: u64) -> Result<u64, Gone>;

    fn unmap(&mut self, addresses: &Range<u64>) -> Result<(), Gone>;

    /// Sets each byte to its place in `word`, as if that were stored at every multiple of 4.
    fn fill(&mut self, addresses: &Range<u64>, word: u32) -> Result<(), Gone>;

    /// While memory is watched, the program tells of its accesses to it, and `locate` calls it poisoned.
    fn set_watched(&mut self, addresses: &Range<u64>, is_watched: bool) -> Result<(), Gone>;

    /// Appends to the program's standard output.
    fn print(&mut self, text: &str) -> Result<(), Gone>;

    /// Has the program send [`HostEvent::Reminder`] after this time, in place of any that is still to come.
    fn remind(&mut self, delay: Duration) -> Result<(), Gone>;

    /// Tells the program that one more host function is waiting to be run.
    fn expect_function(&mut self) -> Result<(), Gone> {
        Ok(())
    }

    /// The memory as a running kernel fetches it.
    fn for_kernels(&mut self) -> &mut dyn warpcheck_sim::Host;
}

/// What the program's sanitizer knows of an address.
#[derive(Default)]
pub struct Located {
    /// The object that it is in, or the nearest.
    pub object: Option<HostObject>,
    /// It is in a red zone, in freed memory or in watched memory.
    pub is_poisoned: bool,
    pub is_mapped: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Storage {
    Stack,
    Heap,
    Global,
}

/// A variable of the program's, or what one `malloc` or `new` has returned.
pub struct HostObject {
    pub storage: Storage,
    /// A variable's.
    pub name: String,
    pub addresses: Range<u64>,
    /// It is a local variable whose life has ended.
    pub is_out_of_scope: bool,
    /// For the heap.
    pub allocated_at: CallSite,
}

impl HostObject {
    pub fn length(&self) -> u64 {
        self.addresses.end - self.addresses.start
    }

    /// Memory of the heap has no name of its own, so `spelling` is how the source points at it.
    pub fn describe(&self, spelling: Option<&str>) -> String {
        self.describe_as("variable", spelling)
    }

    /// `noun` is what to call a variable.
    pub fn describe_as(&self, noun: &str, spelling: Option<&str>) -> String {
        let size = bytes(self.length());
        match (self.storage, spelling) {
            (Storage::Heap, Some(text)) => format!("`{text}`, a heap block of {size}"),
            (Storage::Heap, None) => format!("a heap block of {size}"),
            _ if !words::is_name(&self.name) => format!("a temporary of {size}"),
            _ => format!("`{}`, a {noun} of {size}", readable_name(&self.name)),
        }
    }

    pub fn allocation_line(&self) -> Option<Location> {
        self.allocated_at.context(format!("allocated here, with {}", bytes(self.length())))
    }
}

/// A load or a store by the host code.
#[derive(Clone, Debug)]
pub struct HostAccess {
    pub addresses: Range<u64>,
    pub writes: bool,
}

/// What the host code does between its calls.
#[derive(Clone, Debug)]
pub enum HostEvent {
    /// It touches memory that is watched, or that the sanitizer has poisoned.
    Access(HostAccess),
    /// It gives `free` or `delete` a pointer that they cannot take.
    BadFree { address: u64 },
    /// It gets a signal that ends it.
    Signal { number: i32, address: u64, is_stack_overflow: bool },
    /// The time that [`Host::remind`] was given has passed.
    Reminder,
    /// It is about to exit, and its memory can still be read.
    Exit,
}
