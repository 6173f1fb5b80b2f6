//! PTX text to a syntax tree. The grammar is generic: what an instruction means is the CPU engine's business.

mod lexer;
mod link;
mod operands;
mod parser;
mod syntax;
#[cfg(test)]
mod tests;

use std::fmt;

pub use link::link;
pub use parser::parse;
pub use syntax::*;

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
