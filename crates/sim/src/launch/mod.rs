//! A launch: what is asked for, and what comes of it.

mod attempts;
pub mod children;
pub mod context;
mod explore;
pub mod parents;
mod repeats;
mod run;
pub mod schedule;
mod workers;

use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::{Mutex, PoisonError};

use warpcheck_diagnostics::Finding;

pub use self::children::ChildLaunch;
pub use self::parents::ParentAccesses;
pub use self::repeats::Repeats;
use crate::{AllocationId, Contents, Footprint, Kernel, Reach, Stop};

/// What stands between `<<<` and `>>>`, less the stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LaunchConfig {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    /// The dynamic shared memory of each block.
    pub shared_bytes: u32,
    /// The blocks of a cluster along each axis. A kernel may also fix them itself.
    pub cluster: Option<[u32; 3]>,
    /// It may start before the launch in front of it has finished.
    pub is_dependent: bool,
}

impl LaunchConfig {
    pub fn new(grid: [u32; 3], block: [u32; 3], shared_bytes: u32) -> LaunchConfig {
        LaunchConfig { grid, block, shared_bytes, cluster: None, is_dependent: false }
    }

    pub fn cluster_blocks(&self) -> u32 {
        self.cluster.iter().flatten().fold(1, |blocks, &size| blocks.saturating_mul(size))
    }
}

pub struct LaunchRequest<'a> {
    pub kernel: &'a Rc<Kernel>,
    pub config: LaunchConfig,
    /// The bytes of each of the kernel's parameters.
    pub arguments: &'a [Vec<u8>],
    pub is_cooperative: bool,
    /// The program that makes the launch. Without one, the trace records no footprints.
    pub host: Option<&'a mut dyn Host>,
    /// The only clusters to run, by their numbers in ascending order. Without clusters, they are blocks.
    pub sample: Option<&'a [u32]>,
    pub aliases: Option<&'a Aliases<'a>>,
    /// A launch that runs out of steps still gives its findings, although they then depend on the host's threads.
    pub wants_partial_findings: bool,
    /// How many launches its threads may make. Nothing if the caller does not run [`Trace::children`].
    pub most_children: Option<u64>,
    /// A kernel has made it.
    pub is_child: bool,
    /// Says from its footprints whether a deadlocked launch is waiting for something outside it. It is then undone.
    pub is_stalled: Option<&'a Stalls<'a>>,
}

pub type Stalls<'a> = dyn Fn(&[(AllocationId, Footprint)]) -> bool + 'a;

/// For an address that is not the simulator's, the range around it that stands for an allocation, and that one's start.
pub type Aliases<'a> = dyn Fn(u64) -> Option<(Range<u64>, u64)> + Sync + 'a;

impl<'a> LaunchRequest<'a> {
    pub fn new(kernel: &'a Rc<Kernel>, config: LaunchConfig, arguments: &'a [Vec<u8>]) -> Self {
        LaunchRequest {
            kernel,
            config,
            arguments,
            is_cooperative: false,
            host: None,
            sample: None,
            aliases: None,
            wants_partial_findings: false,
            most_children: None,
            is_child: false,
            is_stalled: None,
        }
    }

    /// The host's `fetch`, for the threads that run blocks to share.
    fn host(&mut self) -> Option<impl Fn(Range<u64>) -> Option<Contents> + Sync> {
        let host = Mutex::new(self.host.as_mut()?);
        Some(move |addresses| host.lock().unwrap_or_else(PoisonError::into_inner).fetch(addresses))
    }
}

/// A program whose memory kernels can touch.
pub trait Host: Send {
    /// What its memory holds at these addresses, unless the program has gone. Only a mirror's tags count.
    fn fetch(&mut self, addresses: Range<u64>) -> Option<Contents>;
}

pub struct LaunchOutcome {
    /// It covers all that happened before a stop, too.
    pub trace: Rc<Trace>,
    /// The faults that let the kernel go on. One that an earlier launch has reported is left out.
    pub findings: Vec<Finding>,
    pub result: Result<(), Stop>,
}

/// What a launch did.
#[derive(Default)]
pub struct Trace {
    /// In the order of the allocations.
    pub footprints: Vec<(AllocationId, Footprint)>,
    pub overlap: Overlap,
    pub fetches: Vec<TextureUse>,
    pub prints: bool,
    /// How many calls of `printf` it has pushed out of the buffer.
    pub lost_prints: u64,
    /// The launches that its threads have made, in order. They have not run.
    pub children: Vec<ChildLaunch>,
    /// They are kept only if it has children.
    pub accesses: ParentAccesses,
    /// For a child, those of its plain stores that have changed the memory.
    pub changes: Vec<(AllocationId, Footprint)>,
    /// It has been undone, as [`LaunchRequest::is_stalled`] has asked.
    pub is_stalled: bool,
    pub steps: u64,
    /// Threads have used what others had just written, so the results may depend on their order.
    pub communicates: bool,
    /// The kernel was still getting nearer to its end when the time ran out.
    pub is_advancing: bool,
    /// Running the launch again at once would change nothing.
    pub is_repeatable: bool,
    /// A fault or a limit has ended it early.
    pub is_unfinished: bool,
}

/// The parts of a launch that may run beside its neighbours in the stream, under programmatic dependent launch.
#[derive(Default)]
pub struct Overlap {
    /// What a dependent launch touches before it has waited for the launch in front of it.
    pub early: Vec<(AllocationId, Footprint)>,
    /// What a block touches after it has let the next launch start.
    pub late: Vec<(AllocationId, Footprint)>,
    pub triggers: bool,
    /// It lets the next launch start before it has waited itself, so that one may run beside the one before this too.
    pub triggers_early: bool,
}

/// The fetches of one source line from one texture.
pub struct TextureUse {
    pub handle: u64,
    pub line: (PathBuf, u32),
    pub reach: Reach,
}

/// The arguments' aligned 8-byte words, any of which may be a pointer, each with the position of its argument.
pub fn argument_words(arguments: &[Vec<u8>]) -> impl Iterator<Item = (usize, u64)> {
    arguments
        .iter()
        .enumerate()
        .flat_map(|(position, bytes)| bytes.as_chunks().0.iter().map(move |&word| (position, u64::from_le_bytes(word))))
}
