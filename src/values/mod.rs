//! The `values` witness: compares arrays and printed text with what is expected, and describes the difference.

mod buffers;
mod damage;
mod diff;
mod element_set;
#[cfg(test)]
mod naive;
mod picture;
mod printed;
mod repeat;
mod strength;
mod tally;
#[cfg(test)]
mod tests;
mod tolerance;

pub use self::buffers::{BufferChecker, Strength, compare_arrays, compare_file};
pub use self::diff::Diff;
pub use self::printed::compare_printed;
