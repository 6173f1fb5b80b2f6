//! Mistakes in a user's file, each pointing at its place.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use warpcheck_diagnostics::{Location, relative_path, words};

#[derive(Debug)]
pub struct SourceFile {
    pub path: PathBuf,
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct Span {
    pub file: Arc<SourceFile>,
    pub range: Range<usize>,
}

impl Span {
    /// The folder that a path written here is relative to.
    pub fn folder(&self) -> &Path {
        self.file.path.parent().unwrap_or(Path::new("."))
    }

    pub fn location(&self) -> Location {
        let before = &self.file.text.as_bytes()[..self.range.start.min(self.file.text.len())];
        let line = before.iter().filter(|&&byte| byte == b'\n').count() as u32 + 1;
        Location::in_text(&self.file.path, line, &self.file.text)
    }
}

impl PartialEq for Span {
    fn eq(&self, other: &Self) -> bool {
        self.range == other.range && self.file.path == other.file.path
    }
}

/// A string from a file, and where it stands.
#[derive(Clone, Debug)]
pub struct Text {
    pub value: String,
    pub span: Span,
}

impl Text {
    /// The span of a part of the string. Escapes shift offsets, so a string with any gives its whole span.
    pub fn span_of(&self, part: Range<usize>) -> Span {
        let written = self.span.file.text.get(self.span.range.clone()).unwrap_or_default();
        let Some(quotes) = written.find(&self.value) else { return self.span.clone() };
        let start = self.span.range.start + quotes;
        Span { file: self.span.file.clone(), range: start + part.start..start + part.end }
    }

    pub fn part(&self, part: Range<usize>) -> Text {
        Text { value: self.value[part.clone()].to_owned(), span: self.span_of(part) }
    }

    pub fn path(&self) -> PathBuf {
        self.span.folder().join(&self.value)
    }

    #[cfg(test)]
    pub fn detached(value: &str) -> Text {
        let file = Arc::new(SourceFile { path: "case.toml".into(), text: value.to_owned() });
        Text { value: value.to_owned(), span: Span { file, range: 0..value.len() } }
    }
}

#[derive(Clone, Debug)]
pub struct Mistake {
    pub message: String,
    pub span: Span,
    pub help: Option<String>,
    /// The file is right, but what it asks for here took too long.
    pub is_time_limit: bool,
}

impl Mistake {
    pub fn new(span: &Span, message: impl Into<String>) -> Self {
        Mistake { message: message.into(), span: span.clone(), help: None, is_time_limit: false }
    }

    pub fn of_time_limit(self) -> Self {
        Mistake { is_time_limit: true, ..self }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Mistake { help: Some(help.into()), ..self }
    }

    /// The mistake of a name that is not among `known`. Its help suggests the nearest one.
    pub fn unknown<S: AsRef<str>>(span: &Span, what: &str, name: &str, known: impl IntoIterator<Item = S>) -> Self {
        let known: Vec<String> = known.into_iter().map(|name| name.as_ref().to_owned()).collect();
        let mistake = Mistake::new(span, format!("unknown {what} `{name}`"));
        match nearest_name(name, &known) {
            Some(nearest) => mistake.help(format!("did you mean `{nearest}`?")),
            None if known.is_empty() => mistake,
            None => mistake.help(format!("expected one of: {}", words::joined(&known))),
        }
    }

    pub fn render(&self) -> String {
        let text = &self.span.file.text;
        let range = text.floor_char_boundary(self.span.range.start)..text.ceil_char_boundary(self.span.range.end);
        let snippet = Snippet::source(text)
            .path(relative_path(&self.span.file.path))
            .annotation(AnnotationKind::Primary.span(range));
        let help = self.help.iter().map(|help| Level::HELP.message(help));
        Renderer::styled().render(&[Level::ERROR.primary_title(&self.message).element(snippet).elements(help)])
    }
}

/// The one of `known` that `name` is most likely a misspelling of, if any is close enough.
pub fn nearest_name<'a>(name: &str, known: &'a [String]) -> Option<&'a String> {
    let distance = |other: &&String| strsim::damerau_levenshtein(&name.to_lowercase(), &other.to_lowercase());
    known.iter().min_by_key(distance).filter(|nearest| distance(nearest) <= name.len().div_ceil(3))
}

/// Collects mistakes so that they are reported together, one for each place.
#[derive(Clone, Debug, Default)]
pub struct Mistakes(Vec<Mistake>);

impl Mistakes {
    pub fn push(&mut self, mistake: Mistake) {
        if !self.0.iter().any(|earlier| earlier.span == mistake.span) {
            self.0.push(mistake);
        }
    }

    pub fn extend(&mut self, more: &Mistakes) {
        more.iter().for_each(|mistake| self.push(mistake.clone()));
    }

    /// Returns the value, or records the mistake and returns `None`.
    pub fn keep<T>(&mut self, result: Result<T, Mistake>) -> Option<T> {
        result.map_err(|mistake| self.push(mistake)).ok()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The mistakes in file order.
    pub fn iter(&self) -> impl Iterator<Item = &Mistake> {
        let mut sorted: Vec<_> = self.0.iter().collect();
        sorted.sort_by_key(|mistake| (&mistake.span.file.path, mistake.span.range.start));
        sorted.into_iter()
    }

    pub fn or<T>(self, value: Option<T>) -> Result<T, Mistakes> {
        match value {
            Some(value) if self.is_empty() => Ok(value),
            _ => Err(self),
        }
    }
}

/// The text has colour codes, which the output stream strips where they do not belong.
impl fmt::Display for Mistakes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(Mistake::render).collect::<Vec<_>>().join("\n\n"))
    }
}

impl From<Mistake> for Mistakes {
    fn from(mistake: Mistake) -> Self {
        Mistakes(vec![mistake])
    }
}
