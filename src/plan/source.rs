//! Where an array's values come from: a formula, a list or a file.

use crate::array::{Array, ArrayType, Element, Number, npy};
use crate::case::{Trial, Values};
use crate::expr::{Context, Expr, Form, Formula, Leeway, Purpose, Scope, Target};
use crate::mistake::{Mistake, Span, Text};
use crate::words;

pub struct Source {
    origin: Origin,
    ty: ArrayType,
    purpose: Purpose,
    pub span: Span,
}

enum Origin {
    Formula(Formula),
    List(Vec<Number>),
    File(Text),
}

impl Source {
    pub fn bind(
        trial: &Trial,
        scope: &Scope<'_>,
        target: &Target,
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
            Values::File(path) => (Origin::File(trial.substitute(path)?), &path.span),
        };
        Ok(Source { origin, ty: ty.clone(), purpose, span: span.clone() })
    }

    pub fn formula(&self) -> Option<&Formula> {
        if let Origin::Formula(formula) = &self.origin { Some(formula) } else { None }
    }

    pub fn produce(&self, context: Context<'_>) -> Result<(Array, Leeway), Mistake> {
        let array = match &self.origin {
            Origin::Formula(formula) => return formula.evaluate(context),
            Origin::List(numbers) => Array::from_fn(self.ty.clone(), |index| numbers[index]),
            Origin::File(path) => {
                let stored = self.read(path)?;
                Array::from_fn(self.ty.clone(), |index| stored.get(index))
            }
        };
        let array = array.map_err(|cause| Mistake::new(&self.span, format!("cannot allocate {}: {cause}", self.ty)))?;
        Ok((array, Leeway::default()))
    }

    fn read(&self, path: &Text) -> Result<Array, Mistake> {
        let stored = read_file(path)?;
        let (found, wanted) = (stored.ty.element, self.ty.element);
        // NumPy has no bf16. An expected value may be more precise than its buffer, and is rounded.
        let converts = match self.purpose {
            Purpose::Fill => (found, wanted) == (Element::F32, Element::Bf16),
            Purpose::Expectation => found.is_float() == wanted.is_float(),
        };
        let unfit = |what: String| {
            Mistake::new(&path.span, format!("`{}` holds {what}, but {} is needed", path.value, self.ty))
        };
        if stored.ty.squeezed() != self.ty.squeezed() || !(found == wanted || converts) {
            return Err(unfit(stored.ty.to_string()));
        }
        match (0..stored.ty.len()).map(|index| stored.get(index)).find(|&number| !fits(wanted, number)) {
            Some(number) => Err(unfit(format!("the value {number}"))),
            None => Ok(stored),
        }
    }
}

pub fn read_file(path: &Text) -> Result<Array, Mistake> {
    npy::read(&path.path()).map_err(|cause| Mistake::new(&path.span, format!("cannot read `{}`: {cause}", path.value)))
}

fn fits(element: Element, number: Number) -> bool {
    element.is_float() || element.convert(number) == number
}

fn flatten(scope: &Scope<'_>, expr: &Expr, element: Element, numbers: &mut Vec<Number>) -> Result<(), Mistake> {
    if let Form::List(items) = &expr.form {
        return items.iter().try_for_each(|item| flatten(scope, item, element, numbers));
    }
    match scope.number(expr)? {
        number if fits(element, number) => numbers.push(number),
        number => return Err(Mistake::new(&expr.span, format!("{element} cannot hold {number}"))),
    }
    Ok(())
}
