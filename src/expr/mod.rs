//! The expression language of case files: C's arithmetic, with indices and reductions.

mod code;
mod compiler;
mod formula;
mod functions;
mod lexer;
mod loads;
mod operators;
mod parser;
mod reduce;
mod syntax;
#[cfg(test)]
mod tests;

use std::fmt;

use indexmap::IndexMap;

pub use self::formula::{Context, Formula, Leeway};
pub use self::loads::Loads;
pub use self::parser::{parse, parse_assignment, parse_list, parse_target};
pub use self::syntax::{Binary, Definition, Expr, Form, IndexedName};
use crate::array::{ArrayType, Number};
use crate::error::{Mistake, Span};

const DEPTH_LIMIT: usize = 128;

fn too_deep(span: &Span) -> Mistake {
    Mistake::new(span, format!("this expression is nested more than {DEPTH_LIMIT} deep"))
}

/// The value of a parameter.
#[derive(Clone, Debug, PartialEq)]
pub enum Param {
    Number(Number),
    Text(String),
}

impl Param {
    fn number(&self) -> Option<Number> {
        match self {
            Param::Number(number) => Some(*number),
            Param::Text(_) => None,
        }
    }
}

impl fmt::Display for Param {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Param::Number(number) => number.fmt(f),
            Param::Text(text) => text.fmt(f),
        }
    }
}

pub type Params = IndexMap<String, Param>;

/// What an expression knows about a buffer.
#[derive(Clone, Debug)]
pub struct KnownBuffer {
    pub name: String,
    pub ty: ArrayType,
    pub pitch: Option<usize>,
    pub filled: bool,
    /// Its rows are structs, whose fields are the buffers that follow it.
    pub is_structs: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Fill,
    Expectation,
}

/// The names that an expression may use.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub params: &'a Params,
    pub definitions: &'a [Definition],
    pub buffers: &'a [KnownBuffer],
}

impl<'a> Scope<'a> {
    pub fn buffer(&self, name: &str) -> Option<usize> {
        self.buffers.iter().position(|buffer| buffer.name == name)
    }

    pub fn definition(&self, name: &str) -> Option<&'a Definition> {
        self.definitions.iter().find(|definition| definition.target.name.value == name)
    }

    pub fn names(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let definitions = self.definitions.iter().map(|definition| &*definition.target.name.value);
        self.params.keys().map(String::as_str).chain(definitions).chain(self.buffers.iter().map(|buffer| &*buffer.name))
    }
}
