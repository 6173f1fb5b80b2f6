//! The trials whose results `{ variant = "..." }` expects.

use std::sync::Arc;

use indexmap::IndexMap;

use super::Trial;
use super::model::{Subject, Variant};
use crate::error::{Mistake, Mistakes};
use crate::expr::{Expr, Form, Params};

/// The names of the variants that give some of `variant`'s expected values, apart from its own.
fn named(variant: &Variant) -> Vec<&str> {
    let mut names: Vec<_> =
        variant.expectations.iter().filter_map(|each| Some(&*each.oracle.variant()?.value)).collect();
    names.retain(|&name| Some(name) != variant.name.as_deref());
    names.sort();
    names.dedup();
    names
}

pub fn check(variants: &[Variant], known: &[&str], mistakes: &mut Mistakes) {
    for name in variants.iter().flat_map(|variant| &variant.expectations).filter_map(|each| each.oracle.variant()) {
        match variants.iter().find(|variant| variant.name.as_ref() == Some(&name.value)) {
            Some(variant) if !variant.declared.fails.is_empty() => mistakes.push(Mistake::new(
                &name.span,
                format!("`{}` declares a bug, so it cannot give the right answer", name.value),
            )),
            Some(_)
                if variants.iter().all(|variant| !named(variant).contains(&&*name.value))
                    && variants.len() == known.len() =>
            {
                mistakes.push(Mistake::new(
                    &name.span,
                    format!("no other variant is compared with `{}`, so this checks nothing", name.value),
                ))
            }
            None if !known.contains(&&*name.value) => {
                mistakes.push(Mistake::unknown(&name.span, "variant", &name.value, known))
            }
            _ => {}
        }
    }
}

/// A variant with its combinations of parameters, each under its part of a trial's name.
type Swept = (Arc<Variant>, IndexMap<String, Params>);

/// The trials that give `trial` its expected values. A reference takes its combination that is most like the trial's.
/// It keeps its own parameters, which may be all that tells it from the trial, except those that size its buffers.
pub fn of(trial: &Trial, swept: &str, variants: &[Swept]) -> Vec<Trial> {
    let reference = |name: &str| {
        let (variant, combinations) = variants.iter().find(|(variant, _)| variant.name.as_deref() == Some(name))?;
        let differences =
            |params: &&Params| params.iter().filter(|(name, value)| trial.params.get(*name) != Some(value)).count();
        let mut params = combinations.get(swept).or_else(|| combinations.values().min_by_key(differences))?.clone();
        for (name, value) in params.iter_mut().filter(|(name, _)| gives_a_size(variant, name)) {
            trial.params.get(name).into_iter().for_each(|theirs| value.clone_from(theirs));
        }
        Some(Trial { name: name.to_owned(), variant: variant.clone(), params, references: Vec::new(), ..trial.clone() })
    };
    named(&trial.variant).into_iter().filter_map(reference).collect()
}

fn gives_a_size(variant: &Variant, param: &str) -> bool {
    let Subject::Kernels(kernels) = &variant.subject else { return false };
    let (mut waiting, mut followed): (Vec<&Expr>, _) =
        (kernels.buffers.iter().flat_map(|buffer| &buffer.ty.shape).collect(), Vec::new());
    while let Some(expr) = waiting.pop() {
        waiting.extend(expr.form.children());
        match &expr.form {
            Form::Name(name) if name == param => return true,
            Form::Name(name) if !followed.contains(&name) => {
                followed.push(name);
                waiting.extend(
                    variant.definitions.iter().filter(|each| each.target.name.value == *name).map(|each| &each.body),
                );
            }
            _ => {}
        }
    }
    false
}
