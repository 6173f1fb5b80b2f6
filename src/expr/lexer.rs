//! Splits an expression into tokens.

use std::ops::Range;

use warpcheck_diagnostics::words::is_name_character;

use crate::array::Number;
use crate::error::{Mistake, Text};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    Number(Number),
    Name(&'a str),
    String(&'a str),
    Symbol(&'a str),
    End,
}

const SYMBOLS: &[&str] = &[
    "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "+", "-", "*", "/", "%", "<", ">", "!", "~", "&", "|", "^", "?",
    ":", "(", ")", "[", "]", "{", "}", ",", ".", "=",
];

pub fn tokens(text: &Text) -> Result<Vec<(Token<'_>, Range<usize>)>, Mistake> {
    let source = &text.value;
    let mut tokens = Vec::new();
    let mut rest = source.trim_start();
    while let Some(first) = rest.chars().next() {
        let start = source.len() - rest.len();
        let mistake = |length: usize, message: String| Mistake::new(&text.span_of(start..start + length), message);
        let (token, length) = if rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit()) {
            let literal = &rest[..number_length(rest)];
            if literal.starts_with('0')
                && matches!(number(literal), Some(Number::Int(1..)))
                && !literal.contains(['x', 'X'])
            {
                return Err(
                    mistake(literal.len(), format!("`{literal}` would be octal in C")).help("take out the leading 0")
                );
            }
            let number =
                number(literal).ok_or_else(|| mistake(literal.len(), format!("`{literal}` is not a number")))?;
            (Token::Number(number), literal.len())
        } else if is_name_character(first) {
            let length = name_length(rest);
            (Token::Name(&rest[..length]), length)
        } else if first == '"' || first == '\'' {
            let length = rest[1..].find(first).ok_or_else(|| mistake(1, "this quote is never closed".into()))?;
            (Token::String(&rest[1..=length]), length + 2)
        } else if rest.starts_with("**") {
            return Err(mistake(2, "there is no `**` operator".into()).help("write pow(a, b)"));
        } else if rest.starts_with("//") {
            return Err(mistake(2, "there is no `//` operator".into()).help("`/` divides integers as integers"));
        } else {
            let symbol = SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol));
            let symbol = symbol.ok_or_else(|| mistake(first.len_utf8(), format!("unexpected character {first:?}")))?;
            (Token::Symbol(symbol), symbol.len())
        };
        tokens.push((token, start..start + length));
        rest = rest[length..].trim_start();
    }
    tokens.push((Token::End, source.len()..source.len()));
    Ok(tokens)
}

/// A name may be qualified, as an enumerator's is: `Mode::Fast`.
fn name_length(text: &str) -> usize {
    let word = |start: usize| text[start..].find(|c| !is_name_character(c)).map_or(text.len(), |length| start + length);
    let mut end = word(0);
    while text[end..].strip_prefix("::").is_some_and(|rest| rest.starts_with(is_name_character)) {
        end = word(end + 2);
    }
    end
}

fn number_length(text: &str) -> usize {
    let mut after_exponent = false;
    let end = text.find(|c: char| {
        let continues = is_name_character(c) || c == '.' || (after_exponent && matches!(c, '+' | '-'));
        after_exponent = matches!(c, 'e' | 'E') && !text.starts_with("0x");
        !continues
    });
    end.unwrap_or(text.len())
}

/// C's suffixes are accepted and mean nothing.
fn number(literal: &str) -> Option<Number> {
    let literal = literal.to_ascii_lowercase().replace('_', "");
    let integer = literal.trim_end_matches(['u', 'l']);
    if let Some(digits) = integer.strip_prefix("0x") {
        i128::from_str_radix(digits, 16).ok().map(Number::Int)
    } else if integer.bytes().all(|byte| byte.is_ascii_digit()) {
        integer.parse().ok().map(Number::Int)
    } else {
        literal.strip_suffix('f').unwrap_or(&literal).parse().ok().map(Number::Float)
    }
}
