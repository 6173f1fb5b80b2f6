//! The front end for an executable that is linked to the shim in place of the CUDA runtime library.
//!
//! The program runs in a process of its own, so that a wild write in it cannot damage the simulator. The shim sends
//! each call over a socket, with the caller's stack.

pub mod attached;
pub mod capacity;
mod debug_types;
pub mod job;
pub mod launchers;
mod process;
mod progress;
mod rows;
pub mod serve;
pub mod shim;
mod socket;
mod spellings;
pub mod symbolizer;
mod table;
mod words;
