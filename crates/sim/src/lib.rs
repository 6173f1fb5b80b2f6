//! Runs PTX on the CPU, a warp at a time, while checkers watch.
//!
//! Make a [`Simulator`], load modules and allocate memory in any order, and give it [`LaunchRequest`]s. Its results
//! and findings are the same on every run, on any number of threads. It knows nothing of streams, sockets or cases.
//!
//! | Module | Its job |
//! |---|---|
//! | `isa` | Decodes PTX into operations on whole warps |
//! | `exec` | Interprets those operations |
//! | `matrix`, `tensor_map` | What tensor cores compute, and where their tiles lie |
//! | `memory` | The address space, and global memory with its undo log |
//! | `sync` | Happens-before between the threads of a launch |
//! | `check` | The checkers, which observe what the interpreter announces |
//! | `launch` | Schedules a launch's blocks on the host's cores |
//!
//! This crate is a part of warpcheck. Its interface is unstable, and may change in any release.

mod capacity;
mod check;
mod exec;
mod isa;
mod kernel;
mod launch;
mod matrix;
mod memory;
#[cfg(test)]
mod model;
mod module;
mod profile;
mod simulator;
mod sync;
pub mod tensor_map;

pub use capacity::TextureLimits;
pub use isa::decode::brief;
pub use kernel::{Agreement, Kernel};
pub use launch::{
    ChildLaunch, Host, LaunchConfig, LaunchOutcome, LaunchRequest, Overlap, ParentAccesses, TextureUse, Trace,
    argument_words,
};
pub use memory::address::{NULL_REACH, is_device_address};
pub use memory::bytes::{Contents, GARBAGE};
pub use memory::footprint::{Footprint, Touch};
pub use memory::heap::DEFAULT_LIMIT as DEFAULT_HEAP_LIMIT;
pub use memory::ranges::Ranges;
pub use memory::reads::Reads;
pub use memory::taint::{Cause, Tag};
pub use memory::texture::{AddressMode, ChannelType, FACES, Filter, Layout, Reach, Sampler};
pub use memory::{AllocationId, ElementNamer};
pub use module::{ModuleId, PtxSource};
pub use profile::{DeviceProfile, MOST_CLUSTER_BLOCKS, PORTABLE_CLUSTER_BLOCKS};
pub use simulator::{Budget, DEFAULT_PRINT_BYTES, PRINT_RECORD_BYTES, Simulator, Stop};

/// Makes a property test try the same cases in every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
