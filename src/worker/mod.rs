//! Workers: this executable started again, so that the driver and the user's kernels cannot take the run down.

mod client;
mod execute;
mod guards;
mod pool;
mod protocol;
mod serve;
pub mod session;

pub use client::{START_LIMIT, Worker, WorkerLost};
pub use pool::{Lease, Variables, WorkerPool, with_one_stream};
pub use protocol::{Event, Outcome, Request, RunRequest};
pub use serve::serve;
