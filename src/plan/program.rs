//! A program trial's arguments, and what it must print and write.

use std::fs;
use std::path::{Path, PathBuf};

use warpcheck_diagnostics::Location;

use super::source::{Source, StoredArray};
use crate::array::{Array, ArrayType, Element};
use crate::case::{self, Expectation, Oracle, Program, Tolerance, Trial, Values, WrittenType};
use crate::error::{Mistake, Mistakes, Text};
use crate::expr::{Context, IndexedName, Leeway, Purpose, Scope};
use crate::output::paths;

pub struct Invocation<'a> {
    /// The program's `argv[0]`, which keeps the build cache's path out of what it prints.
    pub name: String,
    pub args: Vec<String>,
    pub stdin: Option<PathBuf>,
    /// The files to copy into the working folder, each with its name there.
    pub inputs: Vec<(String, PathBuf)>,
    pub stdout: Option<(Printed, Option<Tolerance>)>,
    pub files: Vec<FileCheck<'a>>,
}

pub enum Printed {
    Text(String),
    ByVariant(String),
}

pub struct FileCheck<'a> {
    pub name: String,
    pub tolerance: Option<Tolerance>,
    trial: &'a Trial,
    target: &'a IndexedName,
    values: &'a Values,
    /// The type that the case states, or that the file of expected values has.
    stored: Option<ArrayType>,
}

impl<'a> Invocation<'a> {
    pub fn bind(trial: &'a Trial, program: &Program) -> Result<Self, Mistakes> {
        let mut mistakes = Mistakes::default();
        let args =
            program.args.iter().filter_map(|arg| mistakes.keep(trial.substitute(arg))).map(|arg| arg.value).collect();
        let mut file = |text: &Text| mistakes.keep(trial.substitute(text).and_then(|text| input(&text)));
        let stdin = program.stdin.as_ref().and_then(&mut file).map(|(_, path)| path);
        let inputs = program.files.iter().filter_map(file).collect();
        let first = trial.variant.build.sources.first().map(|source| Path::new(&source.value));
        let name = format!("./{}", first.and_then(Path::file_stem).unwrap_or_default().display());
        let mut invocation = Invocation { name, args, stdin, inputs, stdout: None, files: Vec::new() };
        for Expectation { target, oracle, ty, tolerance } in &trial.variant.expectations {
            match oracle {
                _ if oracle.variant().is_some_and(|name| Some(&name.value) == trial.variant.name.as_ref()) => {}
                Oracle::PrintedBy(name) => {
                    invocation.stdout = Some((Printed::ByVariant(name.value.clone()), *tolerance))
                }
                Oracle::Printed(text) => invocation.stdout = Some((Printed::Text(text.value.clone()), *tolerance)),
                Oracle::PrintedInFile(path) => {
                    invocation.stdout = mistakes
                        .keep(trial.substitute(path).and_then(|path| read_text(&path)))
                        .map(|text| (Printed::Text(text), *tolerance));
                }
                Oracle::Values(values) => invocation.files.extend(mistakes.keep(FileCheck::bind(
                    trial,
                    target,
                    (values, ty.as_ref()),
                    *tolerance,
                ))),
            }
        }
        mistakes.or(Some(invocation))
    }
}

/// An input's name in the working folder, and its path. A file from outside the case's folder keeps only its file name.
fn input(text: &Text) -> Result<(String, PathBuf), Mistake> {
    let path = text.path();
    fs::File::open(&path)
        .and_then(|mut file| std::io::Read::read(&mut file, &mut [0]))
        .map_err(|cause| Mistake::new(&text.span, format!("cannot read `{}`: {cause}", text.value)))?;
    let name = if paths::stays_inside(text.value.as_ref()) {
        text.value.clone()
    } else {
        path.file_name().unwrap_or_default().display().to_string()
    };
    Ok((name, path))
}

fn read_text(path: &Text) -> Result<String, Mistake> {
    let text = fs::read_to_string(path.path())
        .map_err(|cause| Mistake::new(&path.span, format!("cannot read `{}`: {cause}", path.value)))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

impl<'a> FileCheck<'a> {
    fn bind(
        trial: &'a Trial,
        target: &'a IndexedName,
        (values, ty): (&'a Values, Option<&WrittenType>),
        tolerance: Option<Tolerance>,
    ) -> Result<Self, Mistake> {
        let name = trial.substitute(&target.name)?.value;
        if !(paths::stays_inside(name.as_ref()) && paths::has_ending(name.as_ref(), &["npy"])) {
            return Err(case::stray(&target.name, "output", ["stdout"])
                .help("expect `stdout`, or an .npy file in the program's own folder"));
        }
        let mut check = FileCheck { name, tolerance, trial, target, values, stored: None };
        // The shape is not known until the program has run, but the names can be checked now.
        match values {
            Values::Formula(_) => {
                drop(check.source(&ArrayType { element: Element::F64, shape: vec![1; target.indices.len()] })?)
            }
            Values::File(path, name) => {
                let stored =
                    Some(StoredArray::bind(trial, target, path, name.as_ref())?).filter(StoredArray::states_its_type);
                check.stored = stored.map(|stored| stored.read(None)).transpose()?.map(|array| array.ty);
            }
            Values::List(_) | Values::Command(..) | Values::Variant(_) => {}
        }
        check.stored = ty.map(|ty| super::data::array_type(trial, &check.scope(), ty)).transpose()?.or(check.stored);
        Ok(check)
    }

    fn scope(&self) -> Scope<'a> {
        Scope { params: &self.trial.params, definitions: &self.trial.variant.definitions, buffers: &[] }
    }

    pub fn takes_any_size(&self) -> bool {
        self.stored.is_none() && matches!(self.values, Values::Formula(_))
    }

    pub fn variant(&self) -> Option<&str> {
        if let Values::Variant(name) = self.values { Some(&name.value) } else { None }
    }

    fn source(&self, ty: &ArrayType) -> Result<Source, Mistake> {
        Source::bind(self.trial, &self.scope(), self.target, self.values, ty, Purpose::Expectation)
    }

    pub fn location(&self) -> Location {
        self.target.name.span.location()
    }

    /// Whether a file of this type can be what the case expects.
    pub fn fits(&self, written: &ArrayType) -> bool {
        let has_rank = self.target.indices.is_empty() || self.target.indices.len() == written.shape.len();
        let is_like = |stored: &ArrayType| {
            stored.squeezed() == written.squeezed() && stored.element.is_float() == written.element.is_float()
        };
        written.len() > 0 && has_rank && self.stored.as_ref().is_none_or(is_like)
    }

    /// The values for a file of the type that the program wrote.
    pub fn expected(
        &self,
        written: &ArrayType,
        context: Context<'_>,
        recorded: Option<&Array>,
    ) -> Result<(Array, Leeway), Mistake> {
        self.source(written)?.produce(context, recorded)
    }
}
