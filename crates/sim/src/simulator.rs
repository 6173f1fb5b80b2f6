//! One simulated device: its modules, its memory, and what its kernels have printed and been found to do.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warpcheck_diagnostics::{Finding, Kind, Location};

use crate::check::{non_finite, uninitialized};
use crate::launch::Repeats;
use crate::memory::heap::Heap;
use crate::memory::pages::Pages;
use crate::memory::taint::{Origin, Origins};
use crate::memory::texture::FIRST_HANDLE;
use crate::memory::{Backing, Label, Memory};
use crate::module::LoadedModule;
use crate::{AllocationId, Cause, Contents, DeviceProfile, ElementNamer, Kernel, ModuleId, Reads, Sampler, Tag};

/// An H100's buffer for `printf`, unless the program sets its size. That of a smaller GPU is smaller.
pub const DEFAULT_PRINT_BYTES: u64 = 8_650_752;
/// What one call takes of it.
pub const PRINT_RECORD_BYTES: u64 = 256;

/// What all of a simulator's launches together may spend.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Budget {
    pub time: Duration,
    /// Instructions, each of a whole warp.
    pub steps: u64,
    /// The host threads that run blocks side by side.
    pub threads: usize,
}

/// Why a module does not load, or a launch does not run to its end.
#[derive(Debug)]
pub enum Stop {
    /// The kernel is at fault, and a GPU would not finish it either.
    Fault(Box<Finding>),
    /// The launch exceeds a limit of the device or of its kernel, and has not started.
    Refused(String),
    /// The PTX is not valid.
    Malformed { problem: String, at: Box<Location> },
    /// The simulator lacks something. The code may be right.
    Unable(String),
}

/// What makes two findings the same fault.
#[derive(PartialEq, Eq, Hash)]
struct FaultIdentity {
    kind: Kind,
    message: String,
    lines: Vec<(String, u32)>,
}

pub struct Simulator {
    pub(crate) profile: DeviceProfile,
    /// What is left of it.
    pub(crate) budget: Budget,
    pub(crate) modules: Vec<Rc<LoadedModule>>,
    /// By module and by the kernel's symbol.
    pub(crate) kernels: HashMap<(ModuleId, String), Rc<Kernel>>,
    pub(crate) memory: Memory,
    pub(crate) heap: Arc<Heap>,
    /// By handle. One that has been destroyed leaves a hole.
    pub(crate) samplers: Vec<Option<Sampler>>,
    pub(crate) repeats: Repeats,
    pub(crate) origins: Origins,
    pub(crate) launches: u64,
    pub(crate) has_sampled_schedules: bool,
    pub(crate) most_prints: usize,
    /// The text of each call.
    printed: VecDeque<String>,
    /// How many calls have been taken from the buffer, and still take room in it.
    taken_prints: usize,
    reported: HashSet<FaultIdentity>,
}

impl Simulator {
    pub fn new(profile: DeviceProfile, budget: Budget) -> Simulator {
        Simulator {
            profile,
            budget,
            modules: Vec::new(),
            kernels: HashMap::new(),
            memory: Memory::default(),
            heap: Arc::default(),
            samplers: Vec::new(),
            repeats: Repeats::default(),
            origins: Origins::default(),
            launches: 0,
            has_sampled_schedules: false,
            most_prints: (DEFAULT_PRINT_BYTES / PRINT_RECORD_BYTES) as usize,
            printed: VecDeque::new(),
            taken_prints: 0,
            reported: HashSet::new(),
        }
    }

    pub fn profile(&self) -> &DeviceProfile {
        &self.profile
    }

    /// The kinds that the launches so far may have unseen. Where threads communicate, what they do depends on their
    /// order, and only a few orders are tried.
    pub fn partly_checked(&self) -> &'static [Kind] {
        use Kind::*;
        if self.has_sampled_schedules {
            &[GlobalRace, SharedRace, SameValueRace, Deadlock, Nondeterministic]
        } else {
            &[]
        }
    }

    pub fn steps_left(&self) -> u64 {
        self.budget.steps
    }

    pub fn time_left(&self) -> Duration {
        self.budget.time
    }

    pub fn set_time_left(&mut self, time: Duration) {
        self.budget.time = time;
    }

    /// It has no effect once a kernel that uses the heap has run.
    pub fn set_heap_limit(&mut self, bytes: u64) {
        if self.memory.heap.is_none() {
            self.heap = Heap::with_limit(bytes).into();
        }
    }

    /// The new memory holds zeros, as a GPU's usually does, and counts as unwritten. It costs nothing until it is
    /// touched. Findings call it `name`, which has its own backticks if it needs any.
    pub fn allocate(&mut self, length: u64, name: String) -> Result<AllocationId, Stop> {
        self.memory.allocate(length, Label::Named(name))
    }

    /// Has a new allocation hold `word` throughout, in place of zeros. It stays unwritten, and still costs nothing.
    pub fn set_fresh_word(&mut self, id: AllocationId, word: u32) {
        self.memory[id].pages.fresh_word = word;
    }

    /// Makes the host's own memory, at its own addresses, an allocation.
    pub fn adopt(&mut self, addresses: Range<u64>, name: String) -> Result<AllocationId, Stop> {
        self.memory.adopt(addresses, Label::Named(name))
    }

    /// Has findings call an allocation `name`, and its elements what `elements` says.
    pub fn label_array(&mut self, id: AllocationId, name: String, elements: ElementNamer) {
        self.memory[id].label = Label::Array { name, elements };
    }

    /// The host can write this allocation behind the simulator's back. So each launch fetches the pages that it
    /// touches from its [`Host`](crate::Host) first. The other pages stay as they were until [`Self::absorb`].
    pub fn share_with_host(&mut self, id: AllocationId) {
        self.memory[id].backing = Backing::SharedWithHost;
    }

    /// Makes an allocation stand for memory elsewhere, and drops the pages that it holds. Each launch fetches those
    /// that it touches from its [`Host`](crate::Host), with their tags.
    pub fn mirror(&mut self, id: AllocationId) {
        let allocation = &mut self.memory[id];
        if std::mem::replace(&mut allocation.backing, Backing::Mirror) == Backing::Mirror
            && let Ok(fresh) = Pages::new(allocation.length as usize)
        {
            allocation.pages = fresh;
        }
    }

    pub fn rename(&mut self, id: AllocationId, name: String) {
        self.memory[id].label = Label::Named(name);
    }

    /// The next launch gets this budget, and reports its faults as if it were the first. No memory may hold a taint.
    pub fn start_afresh(&mut self, budget: Budget) {
        (self.budget, self.origins) = (budget, Origins::default());
        self.forget_findings();
    }

    /// Later launches report their faults even if earlier ones have had the same.
    pub fn forget_findings(&mut self) {
        self.reported.clear();
        self.repeats.clear();
    }

    /// The allocation keeps its addresses, so that a later use of them can be named.
    pub fn free(&mut self, id: AllocationId) {
        self.memory.free(id);
    }

    pub fn addresses(&self, id: AllocationId) -> Range<u64> {
        let allocation = &self.memory[id];
        allocation.start..allocation.start + allocation.length
    }

    /// The allocation that an address is in, or that a stray one is near.
    pub fn near(&self, address: u64) -> Option<AllocationId> {
        self.memory.near(address)
    }

    /// From now on, records which elements kernels read, and which [`Self::load`] returns.
    pub fn track_reads(&mut self, id: AllocationId, element_bytes: u32) {
        self.memory[id].reads = Some(Reads::new(self.memory[id].length, element_bytes));
    }

    pub fn reads(&self, id: AllocationId) -> Option<&Reads> {
        self.memory[id].reads.as_ref()
    }

    pub fn load(&self, id: AllocationId, offsets: Range<u64>) -> Contents {
        self.reads(id).iter().for_each(|reads| reads.mark(offsets.clone()));
        self.memory[id].pages.contents(offsets.start as usize..offsets.end as usize)
    }

    /// Like [`Self::load`], without the tags.
    pub fn read(&self, id: AllocationId, offset: u64, values: &mut [u8]) {
        self.memory[id].pages.read(offset as usize, values);
    }

    /// `tags` may be empty, for bytes that have none.
    pub fn store(&mut self, id: AllocationId, offset: u64, values: &[u8], tags: &[u8]) {
        self.memory[id].store(offset, values, tags);
    }

    /// Sets a range to one byte, as a memset does. Whole pages cost nothing until they are touched.
    pub fn fill(&mut self, id: AllocationId, offsets: Range<u64>, byte: u8) {
        self.memory[id].fill(offsets, byte, true);
    }

    /// Like [`Self::fill`], but the range counts as unwritten.
    pub fn poison(&mut self, id: AllocationId, offsets: Range<u64>, byte: u8) {
        self.memory[id].fill(offsets, byte, false);
    }

    /// Takes over what the host holds. The words that it has changed count as written.
    pub fn absorb(&mut self, id: AllocationId, offset: u64, values: &[u8]) {
        self.memory[id].absorb(offset, values);
    }

    /// Whether any byte is unwritten or tainted.
    pub fn has_tags(&self, id: AllocationId) -> bool {
        self.memory[id].pages.has_tags()
    }

    /// The offset and the tag of each byte that a kernel has stored a tainted value in.
    pub fn tainted_bytes(&self, id: AllocationId) -> impl Iterator<Item = (u64, Tag)> {
        self.memory[id].pages.tainted_bytes()
    }

    /// Says what a kernel did to give `element` of a result this tag. Nothing if no kernel is behind the tag.
    pub fn explain(&self, tag: Tag, element: &str, is_finite: bool) -> Option<Finding> {
        let origin = self.origins.get(tag)?;
        match tag.cause() {
            Some(Cause::NonFinite) => non_finite::in_result(&origin, element, is_finite),
            _ => Some(uninitialized::in_result(&origin, element)),
        }
    }

    /// A tag for what a call of the host's leaves undefined in `object`. `clause` says so.
    pub fn tag_for_scratch(&self, at: Location, clause: String, object: String, help: &'static str) -> Tag {
        let origin = Origin {
            kernel: String::new(),
            at,
            clause,
            example: String::new(),
            rank: (self.launches, 0),
            is_deliberate: false,
            address: None,
            object: Some(object),
            help: Some(help),
        };
        self.origins.tag(Cause::Unwritten, origin)
    }

    /// Whether this is the first time that the fault is seen. Rounds and launches repeat their faults.
    pub fn is_new(&mut self, finding: &Finding) -> bool {
        let lines = finding.locations.iter().map(|at| (at.file.clone(), at.line)).collect();
        self.reported.insert(FaultIdentity { kind: finding.kind, message: finding.message.clone(), lines })
    }

    /// Returns the handle that kernels take.
    pub fn add_sampler(&mut self, sampler: Sampler) -> u64 {
        self.samplers.push(Some(sampler));
        FIRST_HANDLE + self.samplers.len() as u64 - 1
    }

    pub fn remove_sampler(&mut self, handle: u64) {
        self.repeats.clear();
        self.samplers.get_mut(handle.wrapping_sub(FIRST_HANDLE) as usize).and_then(Option::take);
    }

    /// What the kernels have printed since the last call.
    pub fn take_printed(&mut self) -> String {
        self.taken_prints += self.printed.len();
        self.printed.drain(..).collect()
    }

    /// Like [`Self::take_printed`], and makes room for more, as a GPU does each time that the host waits for it.
    pub fn empty_print_buffer(&mut self) -> String {
        self.taken_prints = 0;
        self.printed.drain(..).collect()
    }

    pub fn set_print_limit(&mut self, bytes: u64) {
        self.most_prints = (bytes / PRINT_RECORD_BYTES) as usize;
    }

    /// The buffer is circular, so the oldest calls make way. Returns how many have.
    pub(crate) fn print(&mut self, texts: impl Iterator<Item = String>) -> u64 {
        self.printed.extend(texts);
        let lost = self.printed.len().saturating_sub(self.most_prints.saturating_sub(self.taken_prints));
        self.printed.drain(..lost).count() as u64
    }
}
