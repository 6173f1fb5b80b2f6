//! `warpcheck diff`: the numeric diff of two array files.

use std::path::{Path, PathBuf};

use warpcheck_diagnostics::{Witness, relative_path, words};

use crate::array::file::{self, Format, Hints};
use crate::array::{Array, Element};
use crate::case::Tolerance;
use crate::error::{Doing, Error, Exit, Result};
use crate::report::{Command, Environment, Report, TrialReport, terminal};
use crate::{judge, values};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    views: super::views::Views,
}

pub fn run(args: Args) -> Result<u8> {
    args.views.check(|| vec![args.files.actual.clone(), args.files.expected.clone()])?;
    let report = args.files.diff()?;
    super::print(terminal::render_diff(&report));
    args.views.write(&report)
}

#[derive(clap::Args)]
pub struct Files {
    /// An .npy, .npz, .safetensors, .bin, CSV or other text file
    actual: PathBuf,
    /// Likewise. Its values are rounded to ACTUAL's type
    expected: PathBuf,
    /// Which array to take from an .npz or .safetensors file
    #[arg(long)]
    name: Option<String>,
    /// The type of a text or .bin file [default: the other file's]
    #[arg(long = "type", value_name = "TYPE", value_parser = element)]
    element: Option<Element>,
    /// The shape of a text or .bin file [default: the other file's]
    #[arg(long, value_name = "N,...", value_delimiter = ',')]
    shape: Option<Vec<u32>>,
    /// Pass values within ABS + REL * |expected|, where an omitted one is 0 [default: by the type and the data]
    #[arg(long, value_parser = amount)]
    abs: Option<f64>,
    #[arg(long, value_parser = amount)]
    rel: Option<f64>,
    /// Pass values within this many steps of the type; 0 is exact
    #[arg(long)]
    ulp: Option<u64>,
}

fn element(text: &str) -> std::result::Result<Element, String> {
    text.parse().map_err(|_| format!("expected one of {}", words::joined(<Element as strum::VariantArray>::VARIANTS)))
}

fn amount(text: &str) -> std::result::Result<f64, &'static str> {
    text.parse().ok().filter(|amount: &f64| amount.is_finite() && *amount >= 0.0).ok_or("expected a number, 0 or more")
}

impl Files {
    /// `like` is the other file's array, which supplies a type or a shape that this file does not state.
    fn read(&self, path: &Path, like: Option<&Array>) -> Result<Array> {
        let shape: Option<Vec<_>> =
            self.shape.as_ref().map(|shape| shape.iter().map(|&extent| extent as usize).collect());
        let wanted = Hints {
            name: self.name.as_deref().filter(|_| matches!(Format::of(path), Format::Npz | Format::Safetensors)),
            usual_name: None,
            element: self.element.or(like.map(|array| array.ty.element)),
            shape: shape.as_deref().or(like.map(|array| &*array.ty.shape)),
        };
        let array = file::read(path, wanted)
            .map_err(|cause| Error::bad_input(format!("cannot read {}: {cause}", path.display())))?;
        match shape.filter(|shape| *shape != array.ty.shape && !Format::of(path).states_its_type()) {
            Some(shape) => Err(Error::bad_input(format!(
                "{} holds {}, which is not of the shape {shape:?}",
                path.display(),
                array.ty
            ))),
            None => Ok(array),
        }
    }

    /// Reads both files. The first supplies the type and the shape that the second does not state.
    fn read_in_turn(&self, first: &Path, second: &Path) -> Result<(Array, Array)> {
        let leader = self.read(first, None)?;
        // Text does not say how wide its numbers were, so it cannot say what raw bytes hold.
        let like = Some(&leader).filter(|_| self.element.is_some() || Format::of(first).states_its_type());
        let follower = self.read(second, like)?;
        Ok((leader, follower))
    }

    fn both(&self) -> Result<(Array, Array)> {
        let [actual, expected] = [&self.actual, &self.expected].map(|path| Format::of(path));
        if !actual.states_its_type()
            && (expected.states_its_type() || (actual, expected) == (Format::Raw, Format::Text))
        {
            return self.read_in_turn(&self.expected, &self.actual).map(|(expected, actual)| (actual, expected));
        } else if (actual, expected) == (Format::Text, Format::Text) && self.element.is_none() {
            let [actual, expected] = [self.read(&self.actual, None)?, self.read(&self.expected, None)?];
            let widest = if actual.ty.element.is_float() { actual.ty.element } else { expected.ty.element };
            return Ok((
                actual.converted(widest).doing("allocate an array")?,
                expected.converted(widest).doing("allocate an array")?,
            ));
        }
        self.read_in_turn(&self.actual, &self.expected)
    }

    pub fn diff(&self) -> Result<Report> {
        let (actual, mut expected) = self.both()?;
        let (name, element) = (relative_path(&self.actual), actual.ty.element);
        let sides = format!("{name} holds {}, and {} holds {}", actual.ty, relative_path(&self.expected), expected.ty);
        if actual.ty.squeezed() != expected.ty.squeezed() || element.is_float() != expected.ty.element.is_float() {
            return Err(Error::bad_input(sides));
        } else if let Some(number) = expected.first_beyond(element) {
            return Err(Error::bad_input(format!("{sides}, with the value {number}")));
        } else if actual.ty.len() == 0 {
            return Err(Error::could_not_check(format!("{sides}, so there is nothing to compare")));
        }
        expected.ty.shape.clone_from(&actual.ty.shape);
        let overflow = expected.first_overflow(element);
        let expected = expected.converted(element).doing("allocate an array")?;
        let stated =
            Tolerance { abs: self.abs.unwrap_or(0.0), rel: self.rel.unwrap_or(0.0), ulp: self.ulp.unwrap_or(0) };
        let tolerance = (self.abs.is_some() || self.rel.is_some() || self.ulp.is_some()).then_some(stated);
        let (diff, findings) = values::compare_files(&name, [&actual, &expected], overflow, tolerance);
        let (verdict, findings) = judge::judge_comparison(findings);
        let exit = if verdict.is_good() { Exit::AsExpected } else { Exit::Failed };
        let trial = TrialReport {
            name,
            verdict,
            witnesses: vec![Witness::Values],
            findings,
            outputs: vec![diff],
            ..TrialReport::default()
        };
        let environment = Environment { warpcheck: env!("CARGO_PKG_VERSION").into(), ..Environment::default() };
        Ok(Report { command: Command::Diff, exit: exit.code(), ..Report::new(environment, vec![trial]) })
    }
}
