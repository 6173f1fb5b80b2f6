//! How a process ended.

use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    TimedOut,
    Flooded,
}

impl Ending {
    /// A process that prints more than this on one stream is stopped, and ends as `Flooded`.
    pub const OUTPUT_LIMIT: u64 = 16 << 20;
    pub const SUCCESS: Ending = Ending::Exited(0);
    /// No fault of a process raises this signal. It comes from outside, mostly for want of memory.
    pub const KILLED: Ending = Ending::Signalled(libc::SIGKILL);

    pub fn of(status: ExitStatus) -> Ending {
        status.signal().map_or(Ending::Exited(status.code().unwrap_or(-1)), Ending::Signalled)
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Ending::Exited(status) => write!(f, "exited with status {status}"),
            Ending::KILLED => write!(f, "was killed by SIGKILL, as happens when memory runs out"),
            Ending::Signalled(signal) => match signal_hook::low_level::signal_name(signal) {
                Some(name) => write!(f, "was killed by {name}"),
                None => write!(f, "was killed by signal {signal}"),
            },
            Ending::TimedOut => write!(f, "ran past its time limit"),
            Ending::Flooded => write!(f, "printed more than {} MiB", Ending::OUTPUT_LIMIT >> 20),
        }
    }
}
