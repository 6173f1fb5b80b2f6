//! The syntax tree of an expression.

use crate::array::Number;
use crate::error::{Span, Text};

#[derive(Clone, Debug)]
pub struct Expr {
    pub form: Form,
    pub span: Span,
    /// The longest path to a leaf, which bounds the recursion of everything that walks the tree.
    pub(super) depth: usize,
}

#[derive(Clone, Debug)]
pub enum Form {
    Number(Number),
    String(String),
    Name(String),
    /// `image.pitch`
    Member(Text, Text),
    /// `a[i, k]`
    Index(Text, Vec<Expr>),
    Call(Text, Vec<Expr>),
    /// `sum(term for k in range(n))`
    Reduce(Text, Box<Expr>, Vec<Loop>),
    Unary(Unary, Box<Expr>),
    Binary(Binary, Box<Expr>, Box<Expr>),
    Choice(Box<Expr>, Box<Expr>, Box<Expr>),
    /// `(x, y, z)`
    Tuple(Vec<Expr>),
    /// `[1, 2, 3]`
    List(Vec<Expr>),
    /// `{i32(n), x}`
    Struct(Vec<Expr>),
}

#[derive(Clone, Debug)]
pub struct Loop {
    pub variable: Text,
    /// The one to three arguments of `range`.
    pub range: Vec<Expr>,
    pub condition: Option<Expr>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unary {
    Negate,
    Not,
    Complement,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Binary {
    Or,
    And,
    BitOr,
    BitXor,
    BitAnd,
    Equal,
    NotEqual,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    ShiftLeft,
    ShiftRight,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

/// A key that may name indices: `y` or `c[i, j]`.
#[derive(Clone, Debug)]
pub struct IndexedName {
    pub name: Text,
    pub indices: Vec<Text>,
}

/// A `let`: an expression with a name, and perhaps with indices.
#[derive(Clone, Debug)]
pub struct Definition {
    pub target: IndexedName,
    pub body: Expr,
}

impl Expr {
    pub fn list(items: Vec<Expr>, span: &Span) -> Expr {
        Expr::new(Form::List(items), span.clone())
    }

    pub(super) fn new(form: Form, span: Span) -> Expr {
        let depth = form.children().iter().map(|child| child.depth + 1).max().unwrap_or(0);
        Expr { form, span, depth }
    }
}

impl Form {
    pub fn children(&self) -> Vec<&Expr> {
        match self {
            Form::Number(_) | Form::String(_) | Form::Name(_) | Form::Member(..) => vec![],
            Form::Index(_, items)
            | Form::Call(_, items)
            | Form::Tuple(items)
            | Form::List(items)
            | Form::Struct(items) => items.iter().collect(),
            Form::Reduce(_, term, loops) => {
                loops.iter().flat_map(|each| each.range.iter().chain(&each.condition)).chain([&**term]).collect()
            }
            Form::Unary(_, operand) => vec![operand],
            Form::Binary(_, left, right) => vec![left, right],
            Form::Choice(condition, yes, no) => vec![condition, yes, no],
        }
    }
}
