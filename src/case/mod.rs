//! Case files and project settings.

mod buffers;
mod choices;
mod discover;
mod document;
mod expectations;
mod model;
mod params;
mod references;
mod settings;
mod statement;
#[cfg(test)]
pub mod tests;
mod unused;
mod variant;
mod version;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use warpcheck_diagnostics::words;

pub use self::choices::{Choices, Denial, EngineChoice, Load, LoadChoice, Requirement, SanitizeChoice, ToolkitChoice};
pub use self::discover::discover;
pub use self::model::*;
pub use self::settings::Settings;
pub use self::unused::Unused;
pub use self::variant::keys;
pub use self::version::Version;
use crate::array::Element;
use crate::error::{Mistake, Mistakes, Span, Text};
use crate::expr::Params;
use crate::output::words::short_digest;
pub use warpcheck_ptx::Arch;

pub const DEFAULT_FOLDER: &str = "cases";
pub const SCHEMA: &str = include_str!("../../docs/case.schema.json");
/// Stands before a target's name in a trial's.
pub const TARGET_MARK: &str = "::target=";
const TRIAL_LIMIT: usize = 100_000;

/// One variant of a case with one combination of its parameters.
#[derive(Clone, Debug)]
pub struct Trial {
    pub name: String,
    /// The case's name, which the trial's name starts with.
    pub case: String,
    pub file: PathBuf,
    /// A digest of the case file's text.
    pub case_digest: String,
    pub variant: Arc<Variant>,
    pub params: Params,
    /// The other variants that give this trial its expected values. Each is named by its variant alone.
    pub references: Vec<Trial>,
    /// The target whose compile command it takes, if that is not the first that `compile_commands` has for its source.
    pub target: Option<String>,
    /// The parameters and macros that nothing in its case uses.
    pub unused: Vec<Unused>,
}

impl Trial {
    /// Whether all that the trial expects is its own results, which it gives to other variants.
    pub fn is_only_a_reference(&self) -> bool {
        let Variant { name, expectations, declared, .. } = &*self.variant;
        let is_own =
            |each: &Expectation| each.oracle.variant().is_some_and(|variant| Some(&variant.value) == name.as_ref());
        !expectations.is_empty() && expectations.iter().all(is_own) && declared.fails.is_empty()
    }

    /// The same trial, built as another target of its project is.
    pub fn for_target(&self, target: &str) -> Trial {
        let retargeted = |trial: &Trial| Trial { target: Some(target.to_owned()), ..trial.clone() };
        let (name, references) =
            (format!("{}{TARGET_MARK}{target}", self.name), self.references.iter().map(retargeted));
        Trial { name, references: references.collect(), ..retargeted(self) }
    }

    /// `text` with each `{name}` replaced by that parameter.
    pub fn substitute(&self, text: &Text) -> Result<Text, Mistake> {
        params::substitute(text, &self.params)
    }

    /// A kernel's or a host function's name, with the parameters among its template arguments filled in.
    pub fn kernel_name(&self, name: &Text) -> Result<String, Mistake> {
        let name = self.substitute(name)?.value;
        let (base, arguments) = name.split_at(name.find('<').unwrap_or(name.len()));
        let filled = arguments.split_inclusive(|character| !words::is_name_character(character)).map(|piece| {
            let word = piece.trim_end_matches(|character| !words::is_name_character(character));
            self.params.get(word).map_or_else(|| piece.to_owned(), |value| format!("{value}{}", &piece[word.len()..]))
        });
        Ok(format!("{base}{}", filled.collect::<String>()))
    }

    pub fn element(&self, ty: &WrittenType) -> Result<Element, Mistake> {
        document::choose(&self.substitute(&ty.element)?, "element type")
    }

    /// The trial's name from the first `::` on, which is the same from whichever folder its case is found.
    pub fn tail(&self) -> Option<&str> {
        self.name.get(self.case.len()..).filter(|tail| !tail.is_empty())
    }

    /// This trial, and then its references.
    pub fn with_references(&self) -> impl Iterator<Item = &Trial> {
        [self].into_iter().chain(&self.references)
    }

    pub fn first_source(&self) -> Option<PathBuf> {
        Some(self.substitute(self.variant.build.sources.first()?).ok()?.path())
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        let statements =
            if let Subject::Kernels(kernels) = &self.variant.subject { &kernels.statements[..] } else { &[] };
        statements.iter().filter_map(|statement| if let Statement::Call(call) = statement { Some(call) } else { None })
    }

    pub fn calls_host_code(&self) -> bool {
        self.calls().next().is_some()
    }

    pub fn is_program(&self) -> bool {
        matches!(self.variant.subject, Subject::Program { .. })
    }
}

pub fn load(name: &str, path: &Path, settings: &Settings) -> Result<Vec<Trial>, Mistakes> {
    let (case, whole) = document::load(path)?;
    expand(name, settings.case_defaults.merged_with(&case), &whole, settings)
}

/// Loads a case that is in no file. The project's waivers apply to it, but the project's `defaults` do not.
pub fn from_text(name: &str, path: &Path, text: String, settings: &Settings) -> Result<Vec<Trial>, Mistakes> {
    let (case, whole) = document::parse(path, text)?;
    expand(name, case, &whole, settings)
}

fn expand(name: &str, mut case: document::Table, whole: &Span, settings: &Settings) -> Result<Vec<Trial>, Mistakes> {
    let mut mistakes = Mistakes::default();
    let named = case.entries("variants", &mut mistakes).to_vec();
    case.remove("variants");

    let (mut variants, mut usage) = (Vec::new(), unused::Usage::default());
    if named.is_empty() {
        usage.note(&case);
        variants.extend(variant::read(None, &case, whole, &mut mistakes));
    }
    for (name, overrides) in &named {
        if let Some(overrides) = mistakes.keep(overrides.table()) {
            let merged = case.merged_with(overrides);
            usage.note(&merged);
            variants.extend(variant::read(Some(name), &merged, whole, &mut mistakes));
        }
    }
    if variants.iter().fold(0usize, |count, variant| count.saturating_add(variant.sweep.len())) > TRIAL_LIMIT {
        let at = case.get("params").map_or(whole, |params| &params.span);
        mistakes.push(Mistake::new(at, format!("this case has more than {} trials", words::grouped(TRIAL_LIMIT))));
    }

    references::check(&variants, &named.iter().map(|(name, _)| &*name.value).collect::<Vec<_>>(), &mut mistakes);
    let case_digest = short_digest(whole.file.text.as_bytes());
    let sweep = |mut variant: Variant| {
        variant.declared.allow.extend_from_slice(&settings.waivers);
        let combinations = variant.sweep.combinations().into_iter().collect::<indexmap::IndexMap<_, _>>();
        (Arc::new(variant), combinations)
    };
    let (variants, mut trials): (Vec<_>, _) =
        (mistakes.or(Some(variants))?.into_iter().map(sweep).collect(), Vec::new());
    for (variant, combinations) in &variants {
        for (swept, params) in combinations {
            let parts = [name, variant.name.as_deref().unwrap_or_default(), swept];
            let (case, case_digest) = (name.to_owned(), case_digest.clone());
            let name = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("::");
            let trial = Trial {
                name,
                case,
                case_digest,
                file: whole.file.path.clone(),
                variant: variant.clone(),
                params: params.clone(),
                references: Vec::new(),
                target: None,
                unused: usage.unused_among(&variant.sweep.names),
            };
            trials.push(Trial { references: references::of(&trial, swept, &variants), ..trial });
        }
    }
    Ok(trials)
}

fn time_limit(seconds: f64) -> Result<Duration, String> {
    let is_sensible = (0.001..=1e6).contains(&seconds);
    is_sensible.then(|| Duration::from_secs_f64(seconds)).ok_or("a time limit is 0.001 to 1,000,000 seconds".into())
}

/// The mistake of a key that is not among `known`. It may be a top-level key that ended up under a table's header.
pub fn stray<S: AsRef<str>>(key: &Text, what: &str, known: impl IntoIterator<Item = S>) -> Mistake {
    if variant::keys().contains(&&*key.value) {
        nested_key(key)
    } else {
        Mistake::unknown(&key.span, what, &key.value, known)
    }
}

fn nested_key(key: &Text) -> Mistake {
    Mistake::new(&key.span, format!("`{}` is a top-level key, but TOML has nested it in the table above", key.value))
        .help("move it above the first [table] header")
}
