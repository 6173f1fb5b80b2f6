//! Workers: this executable started again, so that the driver and the user's kernels cannot take the run down.

mod client;
mod execute;
mod guards;
mod pool;
mod protocol;
mod serve;
pub mod session;

pub use self::client::{START_LIMIT, Worker, WorkerLost};
pub use self::pool::{Lease, Variables, WorkerPool, with_one_stream};
pub use self::protocol::{Event, Outcome, Request, RunRequest};
pub use self::serve::serve;
