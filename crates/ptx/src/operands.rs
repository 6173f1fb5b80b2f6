//! Operands, and the constant expressions inside them.

use super::lexer::{Token, Tokens};
use super::{Operand, SyntaxError};

const DEPTH_LIMIT: u32 = 64;

/// Loosest first.
const OPERATORS: &[&[&str]] = &[&["|"], &["^"], &["&"], &["<<", ">>"], &["+", "-"], &["*", "/"]];

impl Tokens<'_> {
    pub fn operand(&mut self) -> Result<Operand, SyntaxError> {
        self.binary(0, 0)
    }

    pub fn count(&mut self) -> Result<u32, SyntaxError> {
        let count = match self.peek() {
            Token::Number(digits) => integer(digits).and_then(|count| count.try_into().ok()),
            _ => None,
        };
        let count = count.ok_or_else(|| self.expected("a number below 2^32"))?;
        self.advance();
        Ok(count)
    }

    fn binary(&mut self, loosest: usize, depth: u32) -> Result<Operand, SyntaxError> {
        let mut left = self.unary(depth)?;
        while let Token::Symbol(symbol) = self.peek()
            && let Some(level) = OPERATORS.iter().position(|level| level.contains(&symbol))
            && level >= loosest
        {
            self.advance();
            let right = self.binary(level + 1, depth + 1)?;
            left = combine(left, symbol, right).ok_or_else(|| self.error(format!("`{symbol}` does not apply here")))?;
        }
        Ok(left)
    }

    fn unary(&mut self, depth: u32) -> Result<Operand, SyntaxError> {
        if depth > DEPTH_LIMIT {
            return Err(self.error(format!("this operand is nested more than {DEPTH_LIMIT} deep")));
        }
        let (token, unexpected) = (self.peek(), |tokens: &Self| tokens.expected("an operand"));
        if !matches!(token, Token::Word(_) | Token::Number(_) | Token::Symbol("+" | "-" | "!" | "~" | "{" | "[" | "("))
        {
            return Err(unexpected(self));
        }
        Ok(match self.advance() {
            Token::Word("generic") if self.eat("(") => {
                let name = self.word()?.to_owned();
                self.require(")").map(|()| Operand::Generic(name, 0))?
            }
            Token::Word("WARP_SZ") => Operand::Int(32),
            Token::Word(name) => Operand::Name(name.to_owned(), 0),
            Token::Number(digits) => match literal(digits) {
                Some(Operand::Int(mask)) if self.eat("(") => {
                    let address = self.binary(0, depth + 1)?;
                    self.require(")").map(|()| Operand::Masked(mask as u64, address.into()))?
                }
                number => number.ok_or_else(|| self.error(format!("`{digits:.60}` is not a number")))?,
            },
            Token::Symbol("{") => Operand::Vector(self.list("}", depth)?),
            Token::Symbol("[") => Operand::Address(self.list("]", depth)?),
            Token::Symbol("(") => match self.list(")", depth)? {
                items if matches!(items[..], [Operand::Int(_)]) => items[0].clone(),
                items => Operand::Group(items),
            },
            prefix => match (prefix, self.unary(depth + 1)?) {
                (Token::Symbol("+"), operand) => operand,
                (Token::Symbol("-"), Operand::Int(value)) => Operand::Int(value.wrapping_neg()),
                (Token::Symbol("-"), Operand::F32(bits)) => Operand::F32(bits ^ 1 << 31),
                (Token::Symbol("-"), Operand::F64(bits)) => Operand::F64(bits ^ 1 << 63),
                (Token::Symbol("-"), operand) => Operand::Negated(operand.into()),
                (Token::Symbol("~"), Operand::Int(value)) => Operand::Int(!value),
                (Token::Symbol("!"), Operand::Int(value)) => Operand::Int((value == 0).into()),
                (Token::Symbol("!"), operand) => Operand::Not(operand.into()),
                _ => return Err(unexpected(self)),
            },
        })
    }

    fn list(&mut self, close: &str, depth: u32) -> Result<Vec<Operand>, SyntaxError> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(",") {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
            items.push(self.binary(0, depth + 1)?);
        }
        Ok(items)
    }
}

fn combine(left: Operand, symbol: &str, right: Operand) -> Option<Operand> {
    Some(match (left, symbol, right) {
        (Operand::Int(a), _, Operand::Int(b)) => Operand::Int(match symbol {
            "|" => a | b,
            "^" => a ^ b,
            "&" => a & b,
            "<<" => a.checked_shl(b.try_into().ok()?)?,
            ">>" => a.checked_shr(b.try_into().ok()?)?,
            "+" => a.wrapping_add(b),
            "-" => a.wrapping_sub(b),
            "*" => a.wrapping_mul(b),
            _ => a.checked_div(b)?,
        }),
        (Operand::Name(name, offset), "+", Operand::Int(more)) => Operand::Name(name, offset.wrapping_add(more)),
        (Operand::Name(name, offset), "-", Operand::Int(less)) => Operand::Name(name, offset.wrapping_sub(less)),
        (Operand::Generic(name, offset), "+", Operand::Int(more)) => Operand::Generic(name, offset.wrapping_add(more)),
        (first @ (Operand::Name(..) | Operand::Vector(_)), "|", second @ Operand::Name(..)) => {
            Operand::Pair(first.into(), second.into())
        }
        _ => return None,
    })
}

fn literal(text: &str) -> Option<Operand> {
    match text.split_at_checked(2) {
        Some(("0f" | "0F", digits)) => u32::from_str_radix(digits, 16).ok().map(Operand::F32),
        Some(("0d" | "0D", digits)) => u64::from_str_radix(digits, 16).ok().map(Operand::F64),
        _ => integer(text).map(|value| Operand::Int(value as i64)).or_else(|| {
            let is_float = text.contains(['.', 'e', 'E']);
            text.parse().ok().filter(|_| is_float).map(|value: f64| Operand::F64(value.to_bits()))
        }),
    }
}

fn integer(text: &str) -> Option<u64> {
    let text = text.trim_end_matches(['U', 'u']);
    let (digits, radix) = match text.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (digits, 16),
        Some(("0b" | "0B", digits)) => (digits, 2),
        _ if text.starts_with('0') => (text, 8),
        _ => (text, 10),
    };
    u64::from_str_radix(digits, radix).ok()
}
