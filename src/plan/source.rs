//! Where an array's values come from: a formula, a list, a file or a command.

use warpcheck_diagnostics::words;

use super::script::ReferenceScript;
use crate::array::file::{self, Hints};
use crate::array::{Array, ArrayType, Element, Number, Overflow};
use crate::case::{Trial, Values};
use crate::error::{Mistake, Span, Text};
use crate::expr::{Context, Expr, Form, Formula, IndexedName, Leeway, Purpose, Scope};

pub struct Source {
    origin: Origin,
    ty: ArrayType,
    purpose: Purpose,
    pub span: Span,
}

enum Origin {
    Formula(Formula),
    List(Vec<Number>),
    File(StoredArray),
    Command(ReferenceScript),
    Variant(String),
}

impl Source {
    pub fn bind(
        trial: &Trial,
        scope: &Scope<'_>,
        target: &IndexedName,
        values: &Values,
        ty: &ArrayType,
        purpose: Purpose,
    ) -> Result<Source, Mistake> {
        let (origin, span) = match values {
            Values::Formula(expr) => (Origin::Formula(Formula::compile(scope, target, expr, ty, purpose)?), &expr.span),
            Values::List(list) => {
                let mut numbers = Vec::new();
                flatten(scope, list, ty.element, &mut numbers)?;
                if numbers.len() != ty.len() {
                    let listed = words::count(numbers.len(), "value");
                    return Err(Mistake::new(
                        &list.span,
                        format!("this lists {listed}, but `{}` is {ty}", target.name.value),
                    ));
                }
                (Origin::List(numbers), &list.span)
            }
            Values::File(path, name) => {
                (Origin::File(StoredArray::bind(trial, target, path, name.as_ref())?), &path.span)
            }
            Values::Variant(name) => (Origin::Variant(name.value.clone()), &name.span),
            Values::Command(words, span) => {
                (Origin::Command(ReferenceScript::bind(trial, scope, &target.name.value, words, span)?), span)
            }
        };
        Ok(Source { origin, ty: ty.clone(), purpose, span: span.clone() })
    }

    pub fn formula(&self) -> Option<&Formula> {
        if let Origin::Formula(formula) = &self.origin { Some(formula) } else { None }
    }

    pub fn variant(&self) -> Option<&str> {
        if let Origin::Variant(name) = &self.origin { Some(name) } else { None }
    }

    /// `recorded` is what the variant gave, if the values are a variant's.
    pub fn produce(&self, context: Context<'_>, recorded: Option<&Array>) -> Result<(Array, Leeway), Mistake> {
        let (element, mut overflow) = (self.ty.element, None);
        let mut fitted = |stored: Array, holds: &str| {
            overflow = stored.first_overflow(element);
            self.fitted(stored, holds)
        };
        let array = match &self.origin {
            Origin::Formula(formula) => return formula.evaluate(context),
            Origin::Variant(name) => {
                let recorded =
                    recorded.ok_or_else(|| Mistake::new(&self.span, format!("`{name}` left no such array")))?;
                overflow = recorded.first_overflow(element);
                recorded.copy_as(&self.ty)
            }
            Origin::List(numbers) => {
                let mut listed = numbers.iter().enumerate().map(|(index, &value)| Overflow { index, value });
                overflow = listed.find(|each| element.overflows(each.value));
                Array::from_fn(self.ty.clone(), |index| numbers[index])
            }
            Origin::File(stored) => fitted(stored.read(Some(&self.ty))?, &format!("`{}` holds", stored.path.value))?,
            Origin::Command(reference) => fitted(reference.run(context)?, "the command writes")?,
        };
        let array = array.map_err(|cause| Mistake::new(&self.span, format!("cannot allocate {}: {cause}", self.ty)))?;
        Ok((array, Leeway::with_overflow(overflow)))
    }

    /// Checks a stored array against the needed type, and converts it. `holds` starts a sentence about where the array
    /// is from.
    fn fitted(&self, mut stored: Array, holds: &str) -> Result<std::io::Result<Array>, Mistake> {
        let (found, wanted) = (stored.ty.element, self.ty.element);
        // NumPy has no bf16 and no f8. An expected value may be more precise than its buffer, and is rounded.
        let converts = match self.purpose {
            Purpose::Fill => {
                found == Element::F32 && matches!(wanted, Element::Bf16 | Element::F8e4m3 | Element::F8e5m2)
            }
            Purpose::Expectation => found.is_float() == wanted.is_float(),
        };
        let unfit = |what: String| Mistake::new(&self.span, format!("{holds} {what}, but {} is needed", self.ty));
        if stored.ty.squeezed() != self.ty.squeezed() || !(found == wanted || converts) {
            return Err(unfit(stored.ty.to_string()));
        } else if let Some(number) = stored.first_beyond(wanted) {
            return Err(unfit(format!("the value {number}")));
        }
        stored.ty.shape.clone_from(&self.ty.shape);
        Ok(stored.converted(wanted))
    }
}

pub struct StoredArray {
    path: Text,
    name: Option<String>,
    buffer: String,
}

impl StoredArray {
    pub fn bind(trial: &Trial, target: &IndexedName, path: &Text, name: Option<&Text>) -> Result<StoredArray, Mistake> {
        let name = name.map(|name| trial.substitute(name)).transpose()?.map(|name| name.value);
        Ok(StoredArray { path: trial.substitute(path)?, name, buffer: target.name.value.clone() })
    }

    pub fn states_its_type(&self) -> bool {
        file::Format::of(&self.path.path()).states_its_type() || !self.path.path().exists()
    }

    pub fn read(&self, like: Option<&ArrayType>) -> Result<Array, Mistake> {
        let (element, shape) = (like.map(|ty| ty.element), like.map(|ty| &*ty.shape));
        let wanted = Hints { name: self.name.as_deref(), usual_name: Some(&self.buffer), element, shape };
        let unreadable = |cause| Mistake::new(&self.path.span, format!("cannot read `{}`: {cause}", self.path.value));
        file::read(&self.path.path(), wanted).map_err(unreadable)
    }
}

fn flatten(scope: &Scope<'_>, expr: &Expr, element: Element, numbers: &mut Vec<Number>) -> Result<(), Mistake> {
    if let Form::List(items) = &expr.form {
        return items.iter().try_for_each(|item| flatten(scope, item, element, numbers));
    }
    match scope.number(expr)? {
        number if element.is_float() || element.convert(number) == number => numbers.push(number),
        number => return Err(Mistake::new(&expr.span, format!("{element} cannot hold {number}"))),
    }
    Ok(())
}
