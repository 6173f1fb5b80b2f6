//! The CUDA runtime API on the CPU engine, and the rules for a program's host code.
//!
//! The program runs in a process of its own, linked to a shim that sends each call here. Every call is carried out
//! at once and in full, so a program's values never depend on timing. What a GPU could have overlapped is worked out
//! apart from that, by happens-before.
//!
//! This crate is a part of warpcheck. Its interface is unstable, and may change in any release.

mod api;
mod blocks;
mod job;
mod launchers;
pub mod libraries;
mod log;
mod order;
mod rules;
mod serve;
pub mod shim;
mod sites;
mod spellings;
mod status;
mod wire;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Instant;
use warpcheck_sim::AllocationId;

pub use job::{Conclusion, Job, Transcript};
pub use launchers::{BufferMemory, CallError, Launchers};
pub use serve::serve;

use self::blocks::Block;
use self::log::Log;
use self::order::Order;
use self::sites::Sites;
use self::status::Status;
use self::wire::{Call, Wire};
use warpcheck_sim::{ModuleId, Simulator};

/// One program's state.
struct Runtime<'a> {
    job: &'a Job,
    deadline: Instant,
    wire: Wire,
    sites: Sites,
    log: Log,
    simulator: Simulator,
    modules: Vec<ModuleId>,
    /// The one that is being served.
    call: Call,
    /// By the engine's number for their memory. Freed ones stay.
    blocks: BTreeMap<AllocationId, Block>,
    /// The live blocks that the host can touch.
    shared: BTreeSet<AllocationId>,
    live_bytes: u64,
    /// By copies and memsets.
    moved_bytes: u64,
    order: Order,
    device: api::Device,
    code: api::Code,
    textures: BTreeMap<u64, rules::Texture>,
    suspects: Vec<rules::Suspect>,
    /// By thread.
    last_errors: HashMap<u64, Status>,
    /// A kernel's fault. Every call returns it once the host has waited for that kernel.
    fault: Option<api::Fault>,
    has_failed_a_call: bool,
}
