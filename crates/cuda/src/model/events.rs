//! What the model announces to its observer.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::rc::Rc;

use warpcheck_diagnostics::Finding;
use warpcheck_sim::{AllocationId, Contents, Footprint, Kernel, LaunchConfig, Sampler, Trace};

use super::{Allocation, Cause, Device, Operand, Operation, Ordinal, Status, Transfer, WrongKind};
use crate::command::{ArgumentIndex, Call, Extent, PitchedPointer, TextureHandle};
use crate::host::{Gone, Host, HostEvent, HostObject};

pub trait Observer {
    fn observe(&mut self, event: &Event<'_>, device: &Device, call: &Call, host: &mut dyn Host) -> Result<(), Gone>;

    /// Whether it has had the host watch this address, which then looks like freed memory to the sanitizer.
    fn is_watching(&self, address: u64) -> bool;
}

pub enum Event<'a> {
    /// The call returns an error.
    Failed(Status, &'a Cause),
    /// The model has seen a fault that the program is not told of.
    Found(&'a Finding),
    /// The call is about to store a result through this pointer.
    StoringResult(u64),
    /// The memory around these addresses lacks what a failed call should have put there.
    WriteMissed(&'a [u64]),

    Allocated(&'a Allocation),
    /// Its memory can still be read.
    Freeing(&'a Allocation),
    /// A pool hands out these offsets of `old` again, as those from `to` on of `new`.
    Reused {
        old: AllocationId,
        offsets: &'a Range<u64>,
        new: AllocationId,
        to: u64,
    },
    /// The host is about to free it, with a call that waits for nothing.
    FreeingAtOnce(&'a Allocation),
    /// The host keeps the memory, and may read it unseen from now on.
    ReturnedToHost(&'a Allocation),
    /// The device has no room for an allocation, which ends the check.
    OutOfMemory,
    /// All of this device's memory is about to be freed, except what was allocated in a stream.
    Resetting(Ordinal),

    /// An operation other than a kernel has touched an allocation.
    Accessed {
        operation: &'a Rc<Operation>,
        allocation: &'a Allocation,
        footprint: &'a Footprint,
    },
    /// A copy's stated kind contradicts its pointers.
    WrongCopyKind(&'a Transfer, &'a WrongKind),
    /// A copy or a memset takes `extent` of an allocation, and stays inside it.
    Spans {
        allocation: &'a Allocation,
        operand: &'a Operand,
        extent: Extent,
    },
    HostOverrun(&'a HostOverrun),
    /// A call uses a `cudaPitchedPtr`.
    UsesPitchedPointer(&'a PitchedPointer),
    /// `contents` has the rows without the gaps between them.
    Copied {
        transfer: &'a Transfer,
        contents: &'a Contents,
    },
    /// `end` is the offset just past the last byte.
    Memset {
        allocation: &'a Allocation,
        end: u64,
        value: i32,
        value_argument: ArgumentIndex,
    },
    /// A library's routine is about to compute, as its kernels would on a GPU.
    RoutineStarted,
    /// A library's routine has read this allocation, or else written it, as far as the offset `end`.
    Computed {
        allocation: &'a Allocation,
        end: u64,
        writes: bool,
    },
    EmptyMemset {
        value: i32,
    },

    /// A texture is about to be made over rows of memory. `extent` counts texels.
    TextureRows {
        allocation: &'a Allocation,
        extent: Extent,
        texel_bytes: u64,
        pitch: u64,
    },
    /// A surface too.
    TextureCreated(TextureHandle, &'a Sampler),

    /// The host asks for the time between two events, and has not waited for both.
    EarlyElapsedTime,
    HostFunctionEnqueued,

    Launched(&'a Launched<'a>),
    /// A fault has ended the kernel of the launch that was just announced.
    KernelStopped(&'a Launched<'a>, &'a Finding),

    /// This comes from the front end, and not from a command. So does the next.
    Host(&'a HostEvent),
    /// The program has ended or cannot be followed further. Its memory cannot be read.
    Ended(RunEnd),
}

/// A launch that has run.
pub struct Launched<'a> {
    pub operation: &'a Rc<Operation>,
    pub kernel: &'a Kernel,
    pub config: &'a LaunchConfig,
    pub arguments: &'a [Vec<u8>],
    pub trace: &'a Rc<Trace>,
    /// For a child kernel, its parent's trace, and its place among that one's children.
    pub parent: Option<(&'a Rc<Trace>, usize)>,
    /// Those of the simulator's checkers.
    pub findings: &'a [Finding],
    /// For each allocation in which it may have set flags for the host.
    pub old_flags: &'a HashMap<AllocationId, Rc<OldFlags>>,
}

/// What each run of a launch's strong writes held before, by its first offset.
pub type OldFlags = BTreeMap<u64, Vec<u8>>;

impl Launched<'_> {
    /// For the launch's line. A wrong grid is often plain to see once its sizes are.
    pub fn label(&self) -> String {
        let sizes = |sizes: [u32; 3]| match sizes {
            [x, 1, 1] => x.to_string(),
            [x, y, 1] => format!("({x}, {y})"),
            [x, y, z] => format!("({x}, {y}, {z})"),
        };
        format!("launched here, as <<<{}, {}>>>", sizes(self.config.grid), sizes(self.config.block))
    }
}

/// What a call does to a range of memory.
#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Verb {
    Reads,
    Writes,
    Registers,
}

/// A call runs past the end of one of the host's objects, or takes one that has been freed.
pub struct HostOverrun {
    pub verb: Verb,
    pub span: Range<u64>,
    pub argument: Option<ArgumentIndex>,
    pub object: HostObject,
    pub is_freed: bool,
}

#[derive(Clone, Copy)]
pub struct RunEnd {
    /// The program has done all that it meant to, so what has not happened by now was left out.
    pub is_complete: bool,
    /// It has exited with 0, and no kernel has had a fault.
    pub is_success: bool,
}
