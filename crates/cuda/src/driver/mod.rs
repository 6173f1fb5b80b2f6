//! The front end for any process that uses the CUDA driver.
//!
//! A preloaded library tells of the process's calls. Its memory stays where it is: each allocation has a *mirror* in
//! the simulator, which fetches the pages that a launch touches. Beside a GPU, a launch is replayed on the mirrors
//! just before the GPU runs it, and the two results are compared. The model's streams and rules do the rest.

mod card;
mod client;
mod code;
mod compare;
mod graphs;
mod hooks;
mod job;
mod launches;
mod message;
mod order;
pub(crate) mod origins;
mod recording;
mod regions;
mod repeats;
mod replay;
mod scratch;
mod stand_in;
mod tensor_maps;
mod transfers;
mod triton;
mod watcher;

pub use self::code::file_stem;
pub use self::hooks::sources;
pub(crate) use self::job::Record;
pub use self::job::{Checked, CtestProcess, Job, KernelUse, Moment, Role, Trait, Transcript};
pub use self::recording::{Pointer, RecordedBuffer, Recording, UNWRITTEN};
pub use self::stand_in::stand_in_sources;
pub use self::watcher::serve;
