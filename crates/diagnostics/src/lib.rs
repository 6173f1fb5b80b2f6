//! What a witness reports, as data: the kinds of finding, who sees each, and the places that a finding points at.
//!
//! This crate is a part of warpcheck. Its interface is unstable, and may change in any release.

mod ending;
mod finding;
pub mod frames;
mod witness;
pub mod words;

pub use ending::Ending;
pub use finding::{Access, AccessKind, Confidence, Finding, Kind, Location, Note, Severity, relative_path};
pub use witness::{Coverage, Sight, Witness};
