//! cuBLAS's batched LU factorisation, and the inverses and solutions that follow from it.

use warpcheck_diagnostics::Kind;

use super::blas::EVERY;
use super::blas_matrices::Transposition;
use super::operands::{Array, Element, Matrix, Number, Operands};
use super::{Answer, Invocation, List};
use crate::model::Outcome;

pub fn list(list: &mut List) {
    list.typed("?getrfBatched", EVERY, "n *Aarray lda *PivotArray *infoArray batchSize", factorise);
    list.typed("?getriBatched", EVERY, "n *Aarray lda *PivotArray *Carray ldc *infoArray batchSize", invert);
    list.typed("?getrsBatched", EVERY, "trans n nrhs *Aarray lda *PivotArray *Barray ldb *info batchSize", solve);
}

/// What the three routines have in common.
struct Batch {
    count: u64,
    order: usize,
    factors: Array,
    /// Nothing if rows are not exchanged.
    pivots: Option<Array>,
}

impl Batch {
    fn of(call: &Invocation<'_, '_>) -> Answer<Batch> {
        let (count, order, pivots) = (call.size("batchSize")?, call.size("n")?, call.word("PivotArray"));
        let pivots = (pivots != 0).then(|| Array::flat("PivotArray", pivots, Element::I32, count * order));
        Ok(Batch { count, order: order as usize, factors: call.matrix("Aarray", [order; 2])?, pivots })
    }

    /// The matrices that an argument's array of pointers leads to.
    fn members(&self, operands: &mut Operands<'_, '_>, table: &Array) -> Outcome<Vec<Array>> {
        let count = if self.order == 0 { 0 } else { self.count };
        let pointers = if count == 0 { Vec::new() } else { operands.pointers(table.name, table.address, count)? };
        Ok(pointers.into_iter().map(|address| Array { address, ..table.clone() }).collect())
    }

    fn statuses(&self, call: &Invocation<'_, '_>) -> Array {
        Array::flat("infoArray", call.word("infoArray"), Element::I32, self.count)
    }

    /// Each matrix's inverse, and the status that its factors give.
    fn inverses(&self, operands: &mut Operands<'_, '_>) -> Outcome<Vec<(Matrix, Number)>> {
        let pivots = self.pivots.as_ref().map(|pivots| operands.load(pivots)).transpose()?.unwrap_or_default();
        if let Some(stray) = pivots.iter().find(|pivot| !(1.0..=self.order as f64).contains(&pivot.re)) {
            let (call, order) = (operands.cx.call, self.order);
            let message =
                format!("{} is given the pivot {}, and its matrices have rows 1 to {order}", call.name, stray.re);
            let finding = call.finding(Kind::OutOfBounds, message);
            return Operands::fault(finding.help("pivots count from 1; pass those that getrfBatched has made"));
        }
        let (mut pivots, mut inverses) = (pivots.into_iter(), Vec::new());
        for member in self.members(operands, &self.factors)? {
            let (factors, mut inverse) = (operands.matrix(&member)?, Matrix::identity(self.order, self.order));
            for (row, pivot) in pivots.by_ref().take(self.order).enumerate() {
                inverse.swap_rows(row, pivot.re as usize - 1);
            }
            factors.solve_lower_triangular_with_diag_mut(&mut inverse, Number::ONE);
            factors.solve_upper_triangular_unchecked_mut(&mut inverse);
            inverses.push((inverse, status(&factors)));
        }
        Ok(inverses)
    }
}

/// The number, from 1, of the first zero on the diagonal, or else 0.
fn status(factors: &Matrix) -> Number {
    let first = factors.diagonal().iter().position(|&each| each == Number::ZERO);
    first.map_or(0.0, |index| index as f64 + 1.0).into()
}

/// Leaves both factors in the matrix. Returns the row, from 1, that each row was exchanged with.
///
/// nalgebra's own factorisation always pivots, and does not tell its exchanges one by one.
fn eliminate(matrix: &mut Matrix, pivots: bool) -> Vec<Number> {
    let order = matrix.nrows();
    let step = |at: usize| {
        let row = if pivots { at + matrix.column(at).rows_range(at..).icamax() } else { at };
        let pivot = matrix[(row, at)];
        matrix.swap_rows(at, row);
        if pivot != Number::ZERO {
            nalgebra::linalg::gauss_step(matrix, pivot, at);
        }
        Number::from(row as f64 + 1.0)
    };
    (0..order).map(step).collect()
}

fn factorise(call: &mut Invocation<'_, '_>) -> Answer {
    let (stream, batch) = (call.blas_stream()?, Batch::of(call)?);
    let statuses = batch.statuses(call);
    call.submit(stream, move |operands| {
        let (mut exchanges, mut results) = (Vec::new(), Vec::new());
        for member in batch.members(operands, &batch.factors)? {
            let mut matrix = operands.matrix(&member)?;
            exchanges.extend(eliminate(&mut matrix, batch.pivots.is_some()));
            results.push(status(&matrix));
            operands.store(&member, matrix.as_slice())?;
        }
        batch.pivots.iter().try_for_each(|pivots| operands.store(pivots, &exchanges))?;
        operands.store(&statuses, &results)
    })
}

fn invert(call: &mut Invocation<'_, '_>) -> Answer {
    let (stream, batch) = (call.blas_stream()?, Batch::of(call)?);
    let (results, statuses) = (call.matrix("Carray", [batch.order as u64; 2])?, batch.statuses(call));
    call.submit(stream, move |operands| {
        let (inverses, found): (Vec<_>, Vec<_>) = batch.inverses(operands)?.into_iter().unzip();
        let mut pairs = batch.members(operands, &results)?.into_iter().zip(inverses);
        pairs.try_for_each(|(result, inverse)| operands.store(&result, inverse.as_slice()))?;
        operands.store(&statuses, &found)
    })
}

fn solve(call: &mut Invocation<'_, '_>) -> Answer {
    let (stream, batch, transposition) = (call.blas_stream()?, Batch::of(call)?, Transposition::of(call, "trans")?);
    let sides = call.matrix("Barray", [batch.order as u64, call.size("nrhs")?])?;
    call.put("info", &[0; 4])?;
    call.submit(stream, move |operands| {
        for (side, (inverse, _)) in batch.members(operands, &sides)?.into_iter().zip(batch.inverses(operands)?) {
            let solution = transposition.apply(inverse) * operands.matrix(&side)?;
            operands.store(&side, solution.as_slice())?;
        }
        Ok(())
    })
}
