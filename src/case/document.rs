//! A TOML file as a tree in which every key and value knows its place.

use std::fs;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::error::{Mistake, Mistakes, SourceFile, Span, Text};

const SIZE_LIMIT: u64 = 4 << 20;

#[derive(Clone, Debug)]
pub struct Node {
    pub value: Value,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Value {
    Text(String),
    Int(i128),
    Float(f64),
    Bool(bool),
    List(Vec<Node>),
    Table(Table),
}

#[derive(Clone, Debug, Default)]
pub struct Table(pub Vec<(Text, Node)>);

/// The file's top-level table, and the place that stands for the whole file.
pub fn load(path: &Path) -> Result<(Table, Span), Mistakes> {
    let read = fs::metadata(path).and_then(|metadata| match metadata.len() {
        ..=SIZE_LIMIT => fs::read_to_string(path),
        _ => Err(std::io::Error::other(format!("it is larger than {} MiB", SIZE_LIMIT >> 20))),
    });
    match read {
        Ok(text) => parse(path, text),
        Err(cause) => {
            let file = Arc::new(SourceFile { path: path.to_owned(), text: String::new() });
            let mistake = Mistake::new(&Span { file, range: 0..0 }, format!("cannot read this file: {cause}"));
            let is_encoding = cause.kind() == std::io::ErrorKind::InvalidData;
            Err(if is_encoding { mistake.help("TOML files are UTF-8; save it with that encoding") } else { mistake }
                .into())
        }
    }
}

pub fn parse(path: &Path, text: String) -> Result<(Table, Span), Mistakes> {
    let file = Arc::new(SourceFile { path: path.to_owned(), text });
    let span = |range| Span { file: file.clone(), range };
    let mut mistakes = Mistakes::default();
    let (root, errors) = DeTable::parse_recoverable(&file.text);
    // The parser's later errors on a line are echoes of its first.
    let mut previous_line = None;
    for error in errors {
        let at = span(error.span().unwrap_or(0..0));
        let line = Some(at.location().line);
        if std::mem::replace(&mut previous_line, line) != line {
            mistakes.push(Mistake::new(&at, error.message()));
        }
    }
    let table = if mistakes.is_empty() { mistakes.keep(table(root.get_ref(), &file)) } else { None };
    mistakes.or(table.map(|table| (table, span(0..0))))
}

fn table(parsed: &DeTable<'_>, file: &Arc<SourceFile>) -> Result<Table, Mistake> {
    let entries = parsed.iter().map(|(key, value)| {
        let key = Text { value: key.get_ref().to_string(), span: Span { file: file.clone(), range: key.span() } };
        Ok((key, node(value, file)?))
    });
    entries.collect::<Result<_, _>>().map(Table)
}

fn node(parsed: &Spanned<DeValue<'_>>, file: &Arc<SourceFile>) -> Result<Node, Mistake> {
    let span = Span { file: file.clone(), range: parsed.span() };
    let out_of_range = || Mistake::new(&span, "this number is out of range");
    let value = match parsed.get_ref() {
        DeValue::String(text) => Value::Text(text.to_string()),
        DeValue::Integer(int) => {
            Value::Int(i128::from_str_radix(int.as_str(), int.radix()).map_err(|_| out_of_range())?)
        }
        DeValue::Float(float) => Value::Float(float.as_str().parse().map_err(|_| out_of_range())?),
        DeValue::Boolean(value) => Value::Bool(*value),
        DeValue::Datetime(_) => return Err(Mistake::new(&span, "no key takes a date").help("put it in quotes")),
        DeValue::Array(items) => Value::List(items.iter().map(|item| node(item, file)).collect::<Result<_, _>>()?),
        DeValue::Table(entries) => Value::Table(table(entries, file)?),
    };
    Ok(Node { value, span })
}

impl Table {
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.0.iter().find(|(name, _)| name.value == key).map(|(_, node)| node)
    }

    pub fn remove(&mut self, key: &str) -> Option<Node> {
        self.0.iter().position(|(name, _)| name.value == key).map(|position| self.0.remove(position).1)
    }

    /// Overlays `over`: tables merge, and any other value replaces. `"c[i, j]"` is the same key as `c`.
    pub fn merged_with(&self, over: &Table) -> Table {
        self.merged(over, false)
    }

    fn merged(&self, over: &Table, is_expect: bool) -> Table {
        let oracle =
            |table: &Table| ["file", "command", "variant", "values"].into_iter().find(|key| table.get(key).is_some());
        let mut merged = self.clone();
        for (key, node) in &over.0 {
            let Some((old_key, old)) = merged.0[..self.0.len()].iter_mut().find(|(old, _)| stem(old) == stem(key))
            else {
                merged.0.push((key.clone(), node.clone()));
                continue;
            };
            match (&mut old.value, &node.value) {
                // An expectation has one source of truth, so one of another form replaces it whole.
                (Value::Table(below), Value::Table(above))
                    if !is_expect || oracle(above).is_none_or(|key| oracle(below) == Some(key)) =>
                {
                    *below = below.merged(above, key.value == "expect");
                    if key.value.contains('[') {
                        *old_key = key.clone();
                    }
                }
                _ => (*old_key, *old) = (key.clone(), node.clone()),
            }
        }
        merged
    }

    pub fn check_keys(&self, known: &[&str], mistakes: &mut Mistakes) {
        for (key, _) in self.0.iter().filter(|(key, _)| !known.contains(&&*key.value)) {
            mistakes.push(Mistake::unknown(&key.span, "key", &key.value, known));
        }
    }

    /// The value of an optional key. A wrong value is recorded as a mistake, and gives `None`.
    pub fn read<T>(
        &self,
        key: &str,
        mistakes: &mut Mistakes,
        read: impl FnOnce(&Node) -> Result<T, Mistake>,
    ) -> Option<T> {
        mistakes.keep(read(self.get(key)?))
    }

    /// The items of a key that holds one value or a list of them.
    pub fn read_each<T>(
        &self,
        key: &str,
        mistakes: &mut Mistakes,
        read: impl Fn(&Node) -> Result<T, Mistake>,
    ) -> Vec<T> {
        self.get(key).map_or(&[][..], Node::one_or_more).iter().filter_map(|item| mistakes.keep(read(item))).collect()
    }

    /// The entries of a key that holds a table.
    pub fn entries(&self, key: &str, mistakes: &mut Mistakes) -> &[(Text, Node)] {
        self.get(key).and_then(|node| mistakes.keep(node.table())).map_or(&[], |table| &table.0)
    }
}

impl Node {
    pub fn expected(&self, what: &str) -> Mistake {
        let found = match self.value {
            Value::Text(_) => "a string",
            Value::Int(_) => "an integer",
            Value::Float(_) => "a float",
            Value::Bool(_) => "a boolean",
            Value::List(_) => "a list",
            Value::Table(_) => "a table",
        };
        Mistake::new(&self.span, format!("expected {what}, found {found}"))
    }

    pub fn text(&self) -> Result<Text, Mistake> {
        match &self.value {
            Value::Text(value) if value.contains('\0') => Err(Mistake::new(&self.span, "this string holds a NUL")),
            Value::Text(value) => Ok(Text { value: value.clone(), span: self.span.clone() }),
            _ => Err(self.expected("a string")),
        }
    }

    /// A string, or a number or boolean as it would be written in C.
    pub fn spelled(&self) -> Result<Text, Mistake> {
        let value = match self.value {
            Value::Int(value) => value.to_string(),
            Value::Float(value) => format!("{value:?}").replace("NaN", "nan"),
            Value::Bool(value) => u8::from(value).to_string(),
            _ => return self.text(),
        };
        Ok(Text { value, span: self.span.clone() })
    }

    pub fn table(&self) -> Result<&Table, Mistake> {
        if let Value::Table(table) = &self.value { Ok(table) } else { Err(self.expected("a table")) }
    }

    pub fn boolean(&self) -> Result<bool, Mistake> {
        if let Value::Bool(value) = self.value { Ok(value) } else { Err(self.expected("`true` or `false`")) }
    }

    pub fn amount(&self) -> Result<f64, Mistake> {
        let amount = match self.value {
            Value::Int(value) => value as f64,
            Value::Float(value) => value,
            _ => return Err(self.expected("a number")),
        };
        let is_valid = amount.is_finite() && amount >= 0.0;
        if is_valid { Ok(amount) } else { Err(Mistake::new(&self.span, "this must be finite and not negative")) }
    }

    pub fn integer<T: TryFrom<i128>>(&self) -> Result<T, Mistake> {
        let Value::Int(value) = self.value else { return Err(self.expected("an integer")) };
        value.try_into().map_err(|_| Mistake::new(&self.span, format!("{value} is out of range here")))
    }

    /// A string that `T` reads, whose error says what is wrong.
    pub fn parsed<T: FromStr<Err = String>>(&self) -> Result<T, Mistake> {
        let text = self.text()?;
        text.value.parse().map_err(|message: String| Mistake::new(&text.span, message))
    }

    /// One of an enum's names.
    pub fn choice<T: strum::VariantArray + ToString + Copy>(&self, what: &str) -> Result<T, Mistake> {
        choose(&self.text()?, what)
    }

    pub fn one_or_more(&self) -> &[Node] {
        if let Value::List(items) = &self.value { items } else { std::slice::from_ref(self) }
    }
}

/// A key without the indices that it names.
pub fn stem(key: &Text) -> &str {
    key.value.split('[').next().unwrap_or_default().trim()
}

pub fn choose<T: strum::VariantArray + ToString + Copy>(text: &Text, what: &str) -> Result<T, Mistake> {
    let found = T::VARIANTS.iter().find(|variant| variant.to_string() == text.value);
    found.copied().ok_or_else(|| Mistake::unknown(&text.span, what, &text.value, T::VARIANTS.iter().map(T::to_string)))
}
