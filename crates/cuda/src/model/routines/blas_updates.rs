//! The BLAS's updates of one triangle of a symmetric or Hermitian matrix, by vectors or by matrices.

use super::blas::{COMPLEX, EVERY, Scalar};
use super::blas_matrices::{Transposition, product, scaled, strided_vector, triangle};
use super::operands::{Array, Number};
use super::{Answer, Invocation, List};

pub fn list(list: &mut List) {
    for (symmetry, types) in [("sy", EVERY), ("he", COMPLEX)] {
        for (suffix, parameters) in [
            ("r_v2", "uplo n *alpha *x incx *A lda"),
            ("r2_v2", "uplo n *alpha *x incx *y incy *A lda"),
            ("rk_v2", "uplo trans n k *alpha *A lda *beta *C ldc"),
            ("r2k_v2", "uplo trans n k *alpha *A lda *B ldb *beta *C ldc"),
            ("rkx", "uplo trans n k *alpha *A lda *B ldb *beta *C ldc"),
        ] {
            list.typed(&format!("?{symmetry}{suffix}"), types, parameters, update);
        }
    }
}

fn update(call: &mut Invocation<'_, '_>) -> Answer {
    let (stream, transposition, n) = (call.blas_stream()?, Transposition::of(call, "trans")?, call.size("n")?);
    let (symmetry, has_vectors) = (Transposition::of_symmetry(call), call.has("x"));
    let (is_hermitian, has_two) = (symmetry == Transposition::Conjugate, call.has("y") || call.has("B"));
    let mut factor = |vector, matrix| match has_vectors {
        true => strided_vector(call, vector, n),
        false => call.matrix(matrix, transposition.stored([n, call.size("k")?])),
    };
    let (first, second) = (factor("x", "A")?, has_two.then(|| factor("y", "B")).transpose()?);
    let result = Array { part: triangle(call)?, ..call.matrix(if has_vectors { "A" } else { "C" }, [n; 2])? };
    let real = if is_hermitian { call.element.real() } else { call.element };
    let alpha = call.scalar("alpha", if has_two { call.element } else { real })?;
    let beta = if has_vectors { Scalar::Value(Number::ONE) } else { call.scalar("beta", real)? };
    let adds_its_mirror = has_two && !call.routine.name.ends_with("kx");
    call.submit(stream, move |operands| {
        operands.require_room(&result)?;
        let first = transposition.apply(operands.matrix(&first)?);
        let second = match &second {
            Some(second) => transposition.apply(operands.matrix(second)?),
            None => first.clone(),
        };
        let mut sum = scaled(product(&first, &symmetry.apply(second)), alpha.get(operands)?);
        if adds_its_mirror {
            sum += symmetry.apply(sum.clone());
        }
        let beta = beta.get(operands)?;
        if beta != Number::ZERO {
            sum += scaled(operands.matrix(&result)?, beta);
        }
        if is_hermitian {
            sum.set_diagonal(&sum.map_diagonal(|each| each.re.into()));
        }
        operands.store(&result, sum.as_slice())
    })
}
