//! `sum`, `min` and `max` over ranges.

use super::code::{Closure, Code, Frame, Real, SLOTS};
use crate::array::Number;
use crate::error::Span;

#[derive(Clone, Copy, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Reduction {
    Sum,
    Min,
    Max,
}

pub struct Range {
    pub slot: usize,
    pub bounds: Vec<Closure<i128>>,
    pub condition: Option<Closure<bool>>,
}

pub fn reduce(reduction: Reduction, term: Code, ranges: Vec<Range>, span: Span) -> Code {
    match (reduction, term) {
        (Reduction::Sum, Code::Int(term)) => Code::int(move |frame| {
            let mut total = 0i128;
            visit(&ranges, frame, &span, &mut |frame| total = total.wrapping_add(term(frame)));
            total
        }),
        (Reduction::Sum, Code::Float(term)) => Code::float(move |frame| {
            let mut sum = FloatSum::default();
            visit(&ranges, frame, &span, &mut |frame| sum.add(term(frame)));
            sum.finish()
        }),
        (_, term) => Code::typed(term.is_float(), move |frame| {
            let mut best = None;
            visit(&ranges, frame, &span, &mut |frame| {
                let (number, slack) = term.run(frame);
                if best.is_none_or(|(best, _)| replaces(reduction, number, best)) {
                    best = Some((number, slack));
                }
            });
            best.unwrap_or_else(|| (Number::Int(frame.fail(&span, || "this range is empty".into())), 0.0))
        }),
    }
}

/// A NaN loses to any number, as in `fmax`.
fn replaces(reduction: Reduction, challenger: Number, best: Number) -> bool {
    let (low, high) = if reduction == Reduction::Max { (best, challenger) } else { (challenger, best) };
    match (low, high) {
        (Number::Int(low), Number::Int(high)) => low < high,
        _ => low.as_f64() < high.as_f64() || best.as_f64().is_nan(),
    }
}

fn visit(ranges: &[Range], frame: &mut Frame<'_>, span: &Span, body: &mut impl FnMut(&mut Frame<'_>)) {
    let Some((range, inner)) = ranges.split_first() else { return body(frame) };
    let (start, end, step) = match &range.bounds[..] {
        [end] => (0, end(frame), 1),
        bounds => (bounds[0](frame), bounds[1](frame), bounds.get(2).map_or(1, |step| step(frame))),
    };
    if step == 0 {
        frame.fail(span, || "the step of a range cannot be 0".into());
    }
    let mut at = start;
    while (if step > 0 { at < end } else { at > end }) && frame.may_continue(span) {
        frame.slots[range.slot] = at as i64;
        if range.condition.as_ref().is_none_or(|condition| condition(frame)) {
            visit(inner, frame, span, body);
        }
        at = at.saturating_add(step);
    }
}

/// A sum, with the error that adding its terms in a narrower type and in any order would be likely to stay within.
///
/// Each of n additions rounds a partial sum, and the roundings add up like a random walk: sqrt(n) times the largest
/// partial sum, which in another order is about three deviations of the terms. Each term is rounded once as well.
#[derive(Default)]
struct FloatSum {
    total: f64,
    terms: f64,
    largest_partial: f64,
    squares: f64,
    term_slack: f64,
}

impl FloatSum {
    fn add(&mut self, term: Real) {
        self.total += term.value;
        self.terms += f64::from(term.value != 0.0);
        self.largest_partial = self.largest_partial.max(self.total.abs());
        self.squares += term.value * term.value;
        self.term_slack += term.value.abs() + term.slack;
    }

    fn finish(self) -> Real {
        let slack = self.terms.sqrt() * (self.largest_partial + 3.0 * self.squares.sqrt()) + self.term_slack;
        Real { value: self.total, slack: if slack.is_finite() { slack } else { 0.0 } }
    }
}

/// Computes `code` once for each value of the slots that it reads.
pub fn remembered(code: Code, memo: usize, reads: Vec<usize>) -> Code {
    const MOST_ENTRIES: usize = 1 << 20;
    Code::typed(code.is_float(), move |frame| {
        let mut key = [0; SLOTS];
        key.iter_mut().zip(&reads).for_each(|(part, &slot)| *part = frame.slots[slot]);
        let key = &key[..reads.len()];
        if let Some(&(number, slack, unchecked)) = frame.memos[memo].get(key) {
            frame.unchecked |= unchecked;
            return (number, slack);
        }
        let already_unchecked = std::mem::take(&mut frame.unchecked);
        let (number, slack) = code.run(frame);
        if frame.memos[memo].len() == MOST_ENTRIES {
            frame.memos[memo].clear();
        }
        frame.memos[memo].insert(key.into(), (number, slack, frame.unchecked));
        frame.unchecked |= already_unchecked;
        (number, slack)
    })
}
