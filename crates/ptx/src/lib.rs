//! PTX text, cubins and fat binaries as a syntax tree.
//!
//! The grammar is generic: what an instruction means is the simulator's business.
//!
//! This crate is a part of warpcheck. Its interface is unstable, and may change in any release.

pub mod binary;
mod lexer;
mod link;
mod operands;
mod parser;
mod symbols;
mod syntax;
mod target;
#[cfg(test)]
mod tests;

use std::fmt;

pub use link::link;
pub use parser::parse;
pub use symbols::{readable_name, readable_signature, variable_name};
pub use syntax::*;
pub use target::Arch;

#[derive(Clone, Debug, PartialEq)]
pub struct SyntaxError {
    pub line: u32,
    pub message: String,
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {} of the PTX: {}", self.line, self.message)
    }
}
