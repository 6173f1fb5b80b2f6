//! A formula for every element of an array, evaluated in parallel.

use std::collections::BTreeSet;
use std::time::Instant;

use rayon::prelude::*;

use super::code::{Code, FLAT, Frame, SLOTS};
use super::compiler::{Compiler, index_count};
use super::{Expr, IndexedName, Loads, Purpose, Scope};
use crate::array::{Array, ArrayType, Element, Number, Overflow};
use crate::error::{Mistake, Span};

/// Each tile has its own random stream, so this number is part of what a seed means.
const TILE: usize = 4096;

pub struct Formula {
    code: Code,
    ty: ArrayType,
    has_indices: bool,
    memos: usize,
    span: Span,
    pub buffers_read: BTreeSet<usize>,
    pub reads_round: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Context<'a> {
    /// The buffers' fills, in the scope's order.
    pub inputs: &'a [Option<Array>],
    pub round: u32,
    pub stream: u128,
    pub deadline: Option<Instant>,
    /// Where to record the elements that are loaded.
    pub loads: Option<&'a Loads>,
}

/// For each element of a formula, whether it is `any` and how much rounding its sums allow. For most formulas this is
/// empty.
#[derive(Debug, Default)]
pub struct Leeway {
    tiles: Vec<Vec<f32>>,
    /// The first checked value that does not fit the array's type.
    pub overflow: Option<Overflow>,
}

impl Leeway {
    pub fn with_overflow(overflow: Option<Overflow>) -> Leeway {
        Leeway { tiles: Vec::new(), overflow }
    }

    /// How many roundings the element's sums may be off by, or nothing if it is `any`.
    #[inline]
    pub fn slack(&self, index: usize) -> Option<f64> {
        let slack = self.tiles.get(index / TILE).and_then(|tile| tile.get(index % TILE)).copied().unwrap_or(0.0);
        (slack >= 0.0).then_some(slack.into())
    }

    /// Fills `slacks` for the elements from `start` on, with a negative number for `any`. It must not reach past a
    /// multiple of 4,096 elements.
    #[inline]
    pub fn slacks(&self, start: usize, slacks: &mut [f32]) {
        let known = self.tiles.get(start / TILE).and_then(|tile| tile.get(start % TILE..)).unwrap_or_default();
        let (given, rest) = slacks.split_at_mut(known.len().min(slacks.len()));
        given.copy_from_slice(&known[..given.len()]);
        rest.fill(0.0);
    }

    #[cfg(test)]
    pub fn of(slacks: &[f32]) -> Leeway {
        Leeway { tiles: slacks.chunks(TILE).map(<[f32]>::to_vec).collect(), overflow: None }
    }

    pub fn has_slack(&self) -> bool {
        self.tiles.iter().flatten().any(|&slack| slack > 0.0)
    }
}

impl Formula {
    pub fn compile(
        scope: &Scope<'_>,
        target: &IndexedName,
        expr: &Expr,
        ty: &ArrayType,
        purpose: Purpose,
    ) -> Result<Self, Mistake> {
        let (name, rank) = (&target.name, ty.shape.len());
        if !target.indices.is_empty() && target.indices.len() != rank {
            return Err(Mistake::new(
                &name.span,
                format!("`{}` is {ty}, so it takes {}", name.value, index_count(rank)),
            ));
        } else if target.indices.len() >= SLOTS {
            return Err(Mistake::new(&name.span, format!("a formula can name at most {} indices", SLOTS - 1)));
        }
        let mut compiler = Compiler::new(scope, Some((ty, purpose)), &target.indices);
        let code = compiler.compile(expr)?;
        let Compiler { memos, buffers_read, reads_round, .. } = compiler;
        let has_indices = !target.indices.is_empty();
        Ok(Formula { code, ty: ty.clone(), has_indices, memos, span: expr.span.clone(), buffers_read, reads_round })
    }

    pub fn evaluate(&self, context: Context<'_>) -> Result<(Array, Leeway), Mistake> {
        self.evaluate_as(self.ty.element, context)
    }

    /// Rounds the values to `element`, and not to the type of their array.
    pub fn evaluate_as(&self, element: Element, context: Context<'_>) -> Result<(Array, Leeway), Mistake> {
        let no_memory = |cause| Mistake::new(&self.span, format!("cannot allocate {}: {cause}", self.ty));
        let mut array = Array::zeroed(ArrayType { element, shape: self.ty.shape.clone() }).map_err(no_memory)?;
        let tiles = array.bytes.par_chunks_mut(TILE * element.size()).enumerate();
        let tiles = tiles.map_init(
            || Frame::new(context, self.memos),
            |frame, (tile, bytes)| self.tile(frame, context, tile, (element, bytes)),
        );
        let (tiles, overflows): (_, Vec<_>) = tiles.collect::<Vec<_>>().into_iter().collect::<Result<_, _>>()?;
        Ok((array, Leeway { tiles, overflow: overflows.into_iter().flatten().next() }))
    }

    fn tile(
        &self,
        frame: &mut Frame<'_>,
        context: Context<'_>,
        tile: usize,
        (element, bytes): (Element, &mut [u8]),
    ) -> Result<(Vec<f32>, Option<Overflow>), Mistake> {
        let shape = &self.ty.shape;
        let seed =
            blake3::Hasher::new().update(&context.stream.to_le_bytes()).update(&(tile as u64).to_le_bytes()).finalize();
        frame.random = rand::SeedableRng::from_seed(*seed.as_bytes());
        let (mut slacks, mut overflow) = (Vec::new(), None);
        let first = self.ty.coordinates(tile * TILE);
        let indices = FLAT + 1..FLAT + 1 + if self.has_indices { shape.len() } else { 0 };
        frame.slots[indices.clone()].iter_mut().zip(first).for_each(|(slot, at)| *slot = at as i64);
        for offset in 0..bytes.len() / element.size() {
            frame.slots[FLAT] = (tile * TILE + offset) as i64;
            let (number, slack) = self.code.run(frame);
            if !frame.may_continue(&self.span) {
                break;
            }
            element.store(bytes, offset, number);
            if element.overflows(number) && !frame.unchecked {
                overflow.get_or_insert(Overflow { index: tile * TILE + offset, value: number });
            }
            let slack = if std::mem::take(&mut frame.unchecked) { -1.0 } else { slack.min(f32::MAX.into()) as f32 };
            if slack != 0.0 {
                slacks.resize(offset, 0.0);
                slacks.push(slack);
            }
            for (slot, &extent) in frame.slots[indices.clone()].iter_mut().zip(shape).rev() {
                *slot += 1;
                if *slot < extent as i64 {
                    break;
                }
                *slot = 0;
            }
        }
        frame.failure.clone().map_or(Ok((slacks, overflow)), Err)
    }
}

impl Scope<'_> {
    /// The value of an expression that reads no buffer.
    pub fn number(&self, expr: &Expr) -> Result<Number, Mistake> {
        const LIMIT: std::time::Duration = std::time::Duration::from_secs(5);
        let mut compiler = Compiler::new(self, None, &[]);
        let code = compiler.compile(expr)?;
        let mut frame =
            Frame::new(Context { deadline: Some(Instant::now() + LIMIT), ..Context::default() }, compiler.memos);
        let (number, _) = code.run(&mut frame);
        frame.failure.map_or(Ok(number), Err)
    }

    /// `what` names the value in a sentence: "a block's size".
    pub fn integer<T: TryFrom<i128>>(&self, expr: &Expr, what: &str, least: i128) -> Result<T, Mistake> {
        let problem = match self.number(expr)? {
            Number::Int(value) if value < least => format!("must be at least {least}, and this is {value}"),
            Number::Int(value) => match value.try_into() {
                Ok(value) => return Ok(value),
                Err(_) => format!("cannot be as large as {value}"),
            },
            float => format!("must be an integer, and this is {float}"),
        };
        Err(Mistake::new(&expr.span, format!("{what} {problem}")))
    }
}
