//! Tokens to a syntax tree, with C's precedence.

use std::ops::Range;

use super::lexer::{self, Token};
use super::syntax::{Binary, Expr, Form, IndexedName, Loop, Unary};
use super::{DEPTH_LIMIT, too_deep};
use crate::error::{Mistake, Text};

/// The binary operators by precedence, loosest first.
const LEVELS: &[&[(&str, Binary)]] = &[
    &[("||", Binary::Or)],
    &[("&&", Binary::And)],
    &[("|", Binary::BitOr)],
    &[("^", Binary::BitXor)],
    &[("&", Binary::BitAnd)],
    &[("==", Binary::Equal), ("!=", Binary::NotEqual)],
    &[("<", Binary::Less), ("<=", Binary::LessEqual), (">", Binary::Greater), (">=", Binary::GreaterEqual)],
    &[("<<", Binary::ShiftLeft), (">>", Binary::ShiftRight)],
    &[("+", Binary::Add), ("-", Binary::Subtract)],
    &[("*", Binary::Multiply), ("/", Binary::Divide), ("%", Binary::Remainder)],
];

pub fn parse(text: &Text) -> Result<Expr, Mistake> {
    Parser::whole(text, Parser::expression)
}

/// Parses `a, b, c`.
pub fn parse_list(text: &Text) -> Result<Vec<Expr>, Mistake> {
    Parser::whole(text, |parser| parser.items(Token::End))
}

/// Parses `a` or `a = b`.
pub fn parse_assignment(text: &Text) -> Result<(Expr, Option<Expr>), Mistake> {
    Parser::whole(text, |parser| Ok((parser.expression()?, parser.eat("=").then(|| parser.expression()).transpose()?)))
}

/// Parses a name, which may be a file's, and then perhaps `[i, j]`.
pub fn parse_target(text: &Text) -> Result<IndexedName, Mistake> {
    let Some(bracket) = text.value.find('[') else {
        return Ok(IndexedName { name: text.clone(), indices: Vec::new() });
    };
    let indices = Parser::whole(&text.part(bracket..text.value.len()), |parser| {
        parser.require("[")?;
        let mut indices = vec![parser.name()?];
        while parser.eat(",") {
            indices.push(parser.name()?);
        }
        parser.require("]").map(|()| indices)
    })?;
    let is_repeat = |&at: &usize| indices[..at].iter().any(|earlier| earlier.value == indices[at].value);
    if let Some(at) = (0..indices.len()).find(is_repeat) {
        return Err(Mistake::new(&indices[at].span, format!("the index `{}` is named twice", indices[at].value)));
    }
    Ok(IndexedName { name: text.part(0..text.value[..bracket].trim_end().len()), indices })
}

struct Parser<'a> {
    text: &'a Text,
    tokens: Vec<(Token<'a>, Range<usize>)>,
    next: usize,
    nesting: usize,
}

impl<'a> Parser<'a> {
    fn whole<T>(text: &'a Text, read: impl FnOnce(&mut Self) -> Result<T, Mistake>) -> Result<T, Mistake> {
        let mut parser = Parser { text, tokens: lexer::tokens(text)?, next: 0, nesting: 0 };
        let value = read(&mut parser)?;
        if parser.peek() == Token::End { Ok(value) } else { Err(parser.expected("an operator or the end")) }
    }

    fn peek(&self) -> Token<'a> {
        self.tokens[self.next].0
    }

    fn position(&self) -> usize {
        self.tokens[self.next].1.start
    }

    fn eat_token(&mut self, token: Token<'_>) -> bool {
        let found = self.peek() == token;
        self.next += usize::from(found && token != Token::End);
        found
    }

    fn eat(&mut self, symbol: &str) -> bool {
        self.eat_token(Token::Symbol(symbol))
    }

    fn require(&mut self, symbol: &str) -> Result<(), Mistake> {
        if self.eat(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    fn expected(&self, what: &str) -> Mistake {
        let range = self.tokens[self.next].1.clone();
        let found = if range.is_empty() { "the end".into() } else { format!("`{}`", &self.text.value[range.clone()]) };
        let mistake = Mistake::new(&self.text.span_of(range), format!("expected {what}, found {found}"));
        match self.peek() {
            Token::Name("if") => mistake.help("a choice is written `condition ? a : b`"),
            Token::Name("and" | "or") => mistake.help("write `&&` or `||`"),
            Token::Symbol(".") => mistake.help("a field's name comes before the indices: `q.scale[i]`"),
            Token::Symbol("[") => mistake.help("indices share one pair of brackets: `a[i, j]`"),
            _ => mistake,
        }
    }

    fn name(&mut self) -> Result<Text, Mistake> {
        let (Token::Name(_), range) = self.tokens[self.next].clone() else { return Err(self.expected("a name")) };
        self.next += 1;
        Ok(self.text.part(range))
    }

    fn node(&self, start: usize, form: Form) -> Result<Expr, Mistake> {
        let expr = Expr::new(form, self.text.span_of(start..self.tokens[self.next - 1].1.end));
        if expr.depth > DEPTH_LIMIT { Err(too_deep(&expr.span)) } else { Ok(expr) }
    }

    fn nested(&mut self, read: impl FnOnce(&mut Self) -> Result<Expr, Mistake>) -> Result<Expr, Mistake> {
        if self.nesting == DEPTH_LIMIT {
            return Err(too_deep(&self.text.span));
        }
        self.nesting += 1;
        let expr = read(self);
        self.nesting -= 1;
        expr
    }

    fn expression(&mut self) -> Result<Expr, Mistake> {
        self.nested(|parser| {
            let start = parser.position();
            let condition = parser.binary(0)?;
            if !parser.eat("?") {
                return Ok(condition);
            }
            let yes = parser.expression()?;
            parser.require(":")?;
            let no = parser.expression()?;
            parser.node(start, Form::Choice(condition.into(), yes.into(), no.into()))
        })
    }

    fn binary(&mut self, loosest: usize) -> Result<Expr, Mistake> {
        let start = self.position();
        let mut left = self.unary()?;
        while let Some((level, operator)) = self.operator().filter(|&(level, _)| level >= loosest) {
            self.next += 1;
            let right = self.binary(level + 1)?;
            left = self.node(start, Form::Binary(operator, left.into(), right.into()))?;
        }
        Ok(left)
    }

    fn operator(&self) -> Option<(usize, Binary)> {
        LEVELS.iter().enumerate().find_map(|(level, operators)| {
            let found = operators.iter().find(|(symbol, _)| self.peek() == Token::Symbol(symbol));
            found.map(|&(_, operator)| (level, operator))
        })
    }

    fn unary(&mut self) -> Result<Expr, Mistake> {
        let start = self.position();
        while self.eat("+") {}
        for (symbol, operator) in [("-", Unary::Negate), ("!", Unary::Not), ("~", Unary::Complement)] {
            if self.eat(symbol) {
                let operand = self.nested(Self::unary)?;
                return self.node(start, Form::Unary(operator, operand.into()));
            }
        }
        self.primary()
    }

    fn primary(&mut self) -> Result<Expr, Mistake> {
        let start = self.position();
        let token = self.peek();
        let form = match token {
            Token::Name(_) => self.named()?,
            Token::Number(number) if self.eat_token(token) => Form::Number(number),
            Token::String(string) if self.eat_token(token) => Form::String(string.to_owned()),
            _ if self.eat("[") => Form::List(self.items(Token::Symbol("]"))?),
            _ if self.eat("{") => Form::Struct(self.items(Token::Symbol("}"))?),
            _ if self.eat("(") => match <[Expr; 1]>::try_from(self.items(Token::Symbol(")"))?) {
                Ok([only]) => only.form,
                Err(items) => Form::Tuple(items),
            },
            _ => return Err(self.expected("a value")),
        };
        self.node(start, form)
    }

    fn named(&mut self) -> Result<Form, Mistake> {
        let (start, name) = (self.position(), self.name()?);
        if self.eat(".") {
            let member = self.name()?;
            let span = self.text.span_of(start..self.tokens[self.next - 1].1.end);
            if !self.eat("[") {
                return Ok(Form::Member(name, member));
            }
            let field = Text { value: format!("{}.{}", name.value, member.value), span };
            Ok(Form::Index(field, self.items(Token::Symbol("]"))?))
        } else if self.eat("[") {
            Ok(Form::Index(name, self.items(Token::Symbol("]"))?))
        } else if !self.eat("(") {
            Ok(Form::Name(name.value))
        } else if self.eat(")") {
            Ok(Form::Call(name, Vec::new()))
        } else {
            let first = self.expression()?;
            if self.peek() != Token::Name("for") {
                return Ok(Form::Call(name, self.items_after(first, Token::Symbol(")"))?));
            }
            let mut loops = Vec::new();
            while self.eat_token(Token::Name("for")) {
                loops.push(self.loop_clause()?);
            }
            self.require(")").map(|()| Form::Reduce(name, first.into(), loops))
        }
    }

    fn loop_clause(&mut self) -> Result<Loop, Mistake> {
        let variable = self.name()?;
        if !(self.eat_token(Token::Name("in")) && self.eat_token(Token::Name("range")) && self.eat("(")) {
            return Err(self.expected("`in range(...)`"));
        }
        let range = self.items(Token::Symbol(")"))?;
        if !(1..=3).contains(&range.len()) {
            return Err(Mistake::new(&variable.span, "`range` takes an end, a start and an end, or those and a step"));
        }
        let condition = self.eat_token(Token::Name("if")).then(|| self.expression()).transpose()?;
        Ok(Loop { variable, range, condition })
    }

    fn items(&mut self, close: Token<'_>) -> Result<Vec<Expr>, Mistake> {
        if self.eat_token(close) {
            return Ok(Vec::new());
        }
        let first = self.expression()?;
        self.items_after(first, close)
    }

    fn items_after(&mut self, first: Expr, close: Token<'_>) -> Result<Vec<Expr>, Mistake> {
        let mut items = vec![first];
        while self.eat(",") && self.peek() != close {
            items.push(self.expression()?);
        }
        match close {
            Token::Symbol(symbol) => self.require(symbol).map(|()| items),
            _ => Ok(items),
        }
    }
}
