//! What a witness reports, as data: the kinds of finding, who sees each, and the places that a finding points at.
//!
//! This crate is a part of warpcheck. Its interface is unstable, and may change in any release.

mod access;
mod coverage;
mod ending;
mod finding;
pub mod frames;
mod kind;
mod location;
mod witness;
pub mod words;

pub use access::{Access, AccessKind};
pub use coverage::Coverage;
pub use ending::Ending;
pub use finding::{Confidence, Finding, Note};
pub use kind::{Kind, Placement, Scope, Severity};
pub use location::{Location, relative_path};
pub use witness::{Sight, Witness};
