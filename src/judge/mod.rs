//! The judge.

#[cfg(test)]
mod tests;
mod verdict;

pub use verdict::{Evidence, Verdict, decide, waives};
