//! Finds input that the expected values depend on and that no kernel read.
//!
//! A kernel that drops 64 terms of a million stays within any tolerance. But its result cannot depend on elements that
//! it never read, so if changing them changes the formula's result, the two compute different things.

use std::time::Instant;

use warpcheck_diagnostics::{Finding, Kind, Witness, words};

use super::damage;
use crate::array::{Array, Element, ElementSet, Number};
use crate::error::Mistake;
use crate::expr::{Context, Formula, Leeway, Loads};
use crate::plan::{Check, Data};

/// `unread` has the index of each buffer that the kernels did not read all of, with those elements.
pub fn find_unread_input(
    data: &Data,
    inputs: &[Option<Array>],
    unread: &[(usize, ElementSet)],
    deadline: Instant,
) -> Result<Vec<Finding>, Mistake> {
    let context = Context { inputs, round: data.rounds, deadline: Some(deadline), ..Context::default() };
    let mut findings = Vec::new();
    for (output, check) in data.checks.iter().enumerate() {
        let Check::Equals(source, _) = check else { continue };
        let reads_any = |formula: &&Formula| unread.iter().any(|(input, _)| formula.buffers_read.contains(input));
        let Some(formula) = source.formula().filter(reads_any) else { continue };
        let loads = Loads::none(inputs);
        // Rounding to the buffer's type could hide a change.
        let (values, leeway) = formula.evaluate_as(Element::F64, Context { loads: Some(&loads), ..context })?;
        let expected = Expected { formula, context, output, values, leeway };
        for (input, elements) in unread {
            let missed = loads.among(*input, elements);
            let Some(first) = missed.iter().next() else { continue };
            if !expected.depends_on(*input, &missed)? {
                continue;
            }
            let (buffer, name) = (&data.buffers[*input], &data.buffers[*input].name);
            let message = format!(
                "the formula for `{}` depends on {} of `{name}` that no kernel read{}",
                data.buffers[output].name,
                words::count(missed.count(), "element"),
                damage::place(&missed, &buffer.ty).map(|place| format!(": {place}")).unwrap_or_default()
            );
            let [first, last] =
                [first, missed.last().unwrap_or(first)].map(|index| words::joined(buffer.ty.coordinates(index)));
            let finding = Finding::new(Witness::Cpu, Kind::UnreadInput, message).about_object(name);
            findings.push(
                finding
                    .at([source.span.location()])
                    .note(format!("the first is `{name}[{first}]`, and the last `{name}[{last}]`"))
                    .help(
                        "the values pass only because these matter little; check the loops' bounds and the grid's size",
                    ),
            );
        }
    }
    Ok(findings)
}

struct Expected<'a> {
    formula: &'a Formula,
    context: Context<'a>,
    /// The index of the formula's buffer.
    output: usize,
    values: Array,
    leeway: Leeway,
}

impl Expected<'_> {
    /// A formula can load an element without depending on it, as when it multiplies it by 0. So the elements are
    /// changed, both ways, since a maximum follows only one way and a minimum the other.
    fn depends_on(&self, input: usize, elements: &ElementSet) -> Result<bool, Mistake> {
        let Some(original) = &self.context.inputs[input] else { return Ok(false) };
        for stand_in in beyond(original) {
            let copy = |(index, array): (usize, &Option<Array>)| {
                let array = array.as_ref().filter(|_| self.formula.buffers_read.contains(&index))?;
                let mut copy = array.copy_as(&array.ty).ok()?;
                if index == input {
                    elements.iter().for_each(|at| array.ty.element.store(&mut copy.bytes, at, stand_in));
                }
                Some(copy)
            };
            let inputs: Vec<_> = self.context.inputs.iter().enumerate().map(copy).collect();
            let changed = match self.formula.evaluate_as(Element::F64, Context { inputs: &inputs, ..self.context }) {
                Ok((changed, _)) => changed,
                Err(mistake) if mistake.is_time_limit => return Err(mistake),
                // The elements are indices or divisors.
                Err(_) => return Ok(true),
            };
            let has_changed = |index: usize| {
                let [before, after] = [&self.values, &changed].map(|array| array.get(index).as_f64());
                // A kernel that works in place need not read the elements that it leaves alone.
                let is_left_alone = input == self.output && elements.has(index) && after == stand_in.as_f64();
                before != after && !(before.is_nan() && after.is_nan()) && !is_left_alone
            };
            if (0..changed.ty.len()).any(|index| self.leeway.slack(index).is_some() && has_changed(index)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// A value above an array's finite values and one below them, as far as its type has any.
fn beyond(array: &Array) -> [Number; 2] {
    let values = (0..array.ty.len()).map(|index| array.get(index).as_f64()).filter(|value| value.is_finite());
    let (low, high) = values.fold((0.0, 0.0), |(low, high): (f64, f64), value| (low.min(value), high.max(value)));
    let (element, step) = (array.ty.element, 1.0 + (high - low) / 4.0);
    let farthest = |candidates: [f64; 2]| {
        let fitting = candidates.into_iter().map(Number::Float).find(|&number| !element.overflows(number));
        element.convert(fitting.unwrap_or(Number::Int(0)))
    };
    [farthest([high + step, high]), farthest([low - step, low])]
}
