//! Workers: this executable started again, so that the driver and the user's kernels cannot take the run down.

mod client;
mod execute;
mod guards;
mod protocol;
mod serve;

pub use client::{Lost, Worker};
pub use protocol::{Event, Job, Outcome, Request};
pub use serve::serve;
