//! Levels 2 and 3 of the BLAS, with cuBLAS's batches and extensions.

use super::blas::{COMPLEX, EVERY, INVALID_VALUE, NOT_SUPPORTED, REAL, Scalar};
use super::operands::{Array, Element, Matrix, Number, Operands, Part};
use super::{Answer, Invocation, List};
use crate::model::Outcome;
use crate::model::failure::unsupported;

pub fn list(list: &mut List) {
    const SIZES: &str = "transa transb m n k *alpha";
    const HALF: &[(&str, Element)] = &[("H", Element::F16)];
    const UNTYPED: &[(&str, Element)] = &[("", Element::F32)];
    list.typed("?gemv_v2", EVERY, "trans m n *alpha *A lda *x incx *beta *y incy", gemv);
    for (symmetry, types) in [("sy", EVERY), ("he", COMPLEX)] {
        list.typed(&format!("?{symmetry}mv_v2"), types, "uplo n *alpha *A lda *x incx *beta *y incy", gemv);
        list.typed(&format!("?{symmetry}mm_v2"), types, "side uplo m n *alpha *A lda *B ldb *beta *C ldc", symm);
    }
    for (name, types) in [("?ger_v2", REAL), ("?geru_v2", COMPLEX), ("?gerc_v2", COMPLEX)] {
        list.typed(name, types, "m n *alpha *x incx *y incy *A lda", ger);
    }
    for (name, solves) in [("mv", false), ("sv", true)] {
        let run: fn(&mut Invocation<'_, '_>) -> Answer =
            if solves { |call| triangular(call, true) } else { |call| triangular(call, false) };
        list.typed(&format!("?tr{name}_v2"), EVERY, "uplo trans diag n *A lda *x incx", run);
        let result = if solves { "" } else { "*C ldc" };
        list.typed(
            &format!("?tr{}m_v2", &name[..1]),
            EVERY,
            &format!("side uplo trans diag m n *alpha *A lda *B ldb {result}"),
            run,
        );
    }
    let batched = "side uplo trans diag m n *alpha *A lda *B ldb batchCount";
    list.typed("?trsmBatched", EVERY, batched, |call| triangular(call, true));
    list.typed("?geam", EVERY, "transa transb m n *alpha *A lda *beta *B ldb *C ldc", geam);
    list.typed("?dgmm", EVERY, "mode m n *A lda *x incx *C ldc", dgmm);

    let plain = format!("{SIZES} *A lda *B ldb *beta *C ldc");
    list.typed("?gemm_v2", EVERY, &plain, gemm);
    list.typed("?gemm3m", COMPLEX, &plain, gemm);
    list.typed("?gemm", HALF, &plain, gemm);
    list.typed("Xt?gemm", EVERY, "transa transb +m +n +k *alpha *A +lda *B +ldb *beta *C +ldc", gemm);
    for types in [EVERY, HALF] {
        list.typed("?gemmBatched", types, &format!("{plain} batchCount"), gemm);
        list.typed(
            "?gemmStridedBatched",
            types,
            &format!("{SIZES} *A lda +strideA *B ldb +strideB *beta *C ldc +strideC batchCount"),
            gemm,
        );
    }
    let mixed = format!("{SIZES} *A Atype lda *B Btype ldb *beta *C Ctype ldc");
    list.typed("SgemmEx", UNTYPED, &mixed, gemm);
    list.typed("GemmEx", UNTYPED, &format!("{mixed} computeType algo"), gemm);
    list.typed("GemmBatchedEx", UNTYPED, &format!("{mixed} batchCount computeType algo"), gemm);
    let strided = "*A Atype lda +strideA *B Btype ldb +strideB *beta *C Ctype ldc +strideC";
    list.typed("GemmStridedBatchedEx", UNTYPED, &format!("{SIZES} {strided} batchCount computeType algo"), gemm);
}

/// `cublasOperation_t`.
#[derive(Clone, Copy, PartialEq)]
pub enum Transposition {
    None,
    Plain,
    Conjugate,
}

impl Transposition {
    pub fn of(call: &Invocation<'_, '_>, name: &str) -> Answer<Transposition> {
        Ok([Transposition::None, Transposition::Plain, Transposition::Conjugate][call.choice(name, 3)? as usize])
    }

    /// The one that leaves the routine's symmetric or Hermitian matrix as it is.
    pub fn of_symmetry(call: &Invocation<'_, '_>) -> Transposition {
        if call.routine.name["cublasC".len()..].starts_with("he") {
            Transposition::Conjugate
        } else {
            Transposition::Plain
        }
    }

    /// The sizes as they are stored, of a matrix that has these once it is transposed.
    pub fn stored(self, [rows, columns]: [u64; 2]) -> [u64; 2] {
        if self == Transposition::None { [rows, columns] } else { [columns, rows] }
    }

    pub fn apply(self, matrix: Matrix) -> Matrix {
        match self {
            Transposition::None => matrix,
            Transposition::Plain => matrix.transpose(),
            Transposition::Conjugate => matrix.adjoint(),
        }
    }
}

/// The library's product is fast only for real matrices.
pub fn product(a: &Matrix, b: &Matrix) -> Matrix {
    let is_real = a.iter().chain(b).all(|each| each.im == 0.0);
    if is_real { (a.map(|each| each.re) * b.map(|each| each.re)).map(Number::from) } else { a * b }
}

/// A real factor leaves an infinity's imaginary part 0.
pub fn scaled(matrix: Matrix, factor: Number) -> Matrix {
    matrix.map(|each| if factor.im == 0.0 { each * factor.re } else { each * factor })
}

/// Stores `alpha * term + beta * result`. A result is not read if `beta` is 0.
fn accumulate(operands: &mut Operands<'_, '_>, term: Matrix, [alpha, beta]: &[Scalar; 2], result: &Array) -> Outcome {
    let (mut sum, beta) = (scaled(term, alpha.get(operands)?), beta.get(operands)?);
    if beta != Number::ZERO {
        sum += scaled(operands.matrix(result)?, beta);
    }
    operands.store(result, sum.as_slice())
}

fn scalars(call: &mut Invocation<'_, '_>, element: Element) -> Answer<[Scalar; 2]> {
    Ok([call.scalar("alpha", element)?, call.scalar("beta", element)?])
}

pub fn triangle(call: &Invocation<'_, '_>) -> Answer<Part> {
    let has_diagonal = call.choice("diag", 2)? == 0;
    Ok(if call.choice("uplo", 2)? == 0 { Part::Lower(has_diagonal) } else { Part::Upper(has_diagonal) })
}

/// The whole of a matrix of which only a part may be stored.
fn mirrored(operands: &mut Operands<'_, '_>, array: &Array, symmetry: Transposition) -> Outcome<Matrix> {
    let mut whole = operands.matrix(array)?;
    if array.part != Part::Whole {
        whole += symmetry.apply(whole.clone());
        whole.set_diagonal(&whole.map_diagonal(|twice| twice / 2.0));
    }
    Ok(whole)
}

pub fn strided_vector(call: &mut Invocation<'_, '_>, name: &'static str, length: u64) -> Answer<Array> {
    if call.int(&format!("inc{name}")) == 0 {
        call.object(&format!("its `inc{name}` is 0"))?;
    }
    Ok(call.vector(name, length))
}

fn gemv(call: &mut Invocation<'_, '_>) -> Answer {
    let (stream, transposition, n) = (call.blas_stream()?, Transposition::of(call, "trans")?, call.size("n")?);
    let (m, part) = if call.has("uplo") { (n, triangle(call)?) } else { (call.size("m")?, Part::Whole) };
    let (a, [rows, columns]) = (Array { part, ..call.matrix("A", [m, n])? }, transposition.stored([m, n]));
    let (x, y, scalars) =
        (strided_vector(call, "x", columns)?, strided_vector(call, "y", rows)?, scalars(call, call.element)?);
    let symmetry = Transposition::of_symmetry(call);
    call.submit(stream, move |operands| {
        operands.require_room(&y)?;
        let term = product(&transposition.apply(mirrored(operands, &a, symmetry)?), &operands.matrix(&x)?);
        accumulate(operands, term, &scalars, &y)
    })
}

fn ger(call: &mut Invocation<'_, '_>) -> Answer {
    let (stream, m, n) = (call.blas_stream()?, call.size("m")?, call.size("n")?);
    let (x, y, a) = (strided_vector(call, "x", m)?, strided_vector(call, "y", n)?, call.matrix("A", [m, n])?);
    let transposition =
        if call.routine.name.contains("gerc") { Transposition::Conjugate } else { Transposition::Plain };
    let scalars = [call.scalar("alpha", call.element)?, Scalar::Value(Number::ONE)];
    call.submit(stream, move |operands| {
        operands.require_room(&a)?;
        let term = product(&operands.matrix(&x)?, &transposition.apply(operands.matrix(&y)?));
        accumulate(operands, term, &scalars, &a)
    })
}

/// Multiplies by a triangular matrix, or by its inverse.
fn triangular(call: &mut Invocation<'_, '_>, solves: bool) -> Answer {
    let (stream, transposition, part) = (call.blas_stream()?, Transposition::of(call, "trans")?, triangle(call)?);
    let (is_on_left, n) = (call.choice("side", 2)? == 0, call.size("n")?);
    let (b, order, alpha) = match call.has("x") {
        true => (strided_vector(call, "x", n)?, n, Scalar::Value(Number::ONE)),
        false => (
            call.matrix("B", [call.size("m")?, n])?,
            if is_on_left { call.size("m")? } else { n },
            call.scalar("alpha", call.element)?,
        ),
    };
    let a = Array { part, ..call.matrix("A", [order; 2])? };
    let result = if call.has("C") { call.matrix("C", [call.size("m")?, n])? } else { b.clone() };
    let count = call.has("batchCount").then(|| call.size("batchCount")).transpose()?;
    let apply = move |operands: &mut Operands<'_, '_>, [a, input, result]: [&Array; 3]| {
        let (mut a, mut b) =
            (transposition.apply(operands.matrix(a)?), scaled(operands.matrix(input)?, alpha.get(operands)?));
        operands.uses.allow_in_place(input, result);
        if matches!(part, Part::Lower(false) | Part::Upper(false)) {
            a.fill_diagonal(Number::ONE);
        }
        // On the right, it is the same problem transposed.
        if !is_on_left {
            (a, b) = (a.transpose(), b.transpose());
        }
        match matches!(part, Part::Lower(_)) ^ (transposition != Transposition::None) ^ !is_on_left {
            _ if !solves => b = product(&a, &b),
            true => a.solve_lower_triangular_unchecked_mut(&mut b),
            false => a.solve_upper_triangular_unchecked_mut(&mut b),
        }
        operands.store(result, if is_on_left { b } else { b.transpose() }.as_slice())
    };
    call.submit(stream, move |operands| match count {
        None => apply(operands, [&a, &b, &result]),
        Some(0) => Ok(()),
        Some(count) => {
            let tables =
                [operands.pointers("Aarray", a.address, count)?, operands.pointers("Barray", b.address, count)?];
            tables[0].iter().zip(&tables[1]).try_for_each(|(&first, &second)| {
                let b = Array { address: second, ..b.clone() };
                apply(operands, [&Array { address: first, ..a.clone() }, &b, &b])
            })
        }
    })
}

fn symm(call: &mut Invocation<'_, '_>) -> Answer {
    let (stream, is_on_left, sizes) =
        (call.blas_stream()?, call.choice("side", 2)? == 0, [call.size("m")?, call.size("n")?]);
    let a = Array { part: triangle(call)?, ..call.matrix("A", [sizes[usize::from(!is_on_left)]; 2])? };
    let (b, c, scalars) = (call.matrix("B", sizes)?, call.matrix("C", sizes)?, scalars(call, call.element)?);
    let symmetry = Transposition::of_symmetry(call);
    call.submit(stream, move |operands| {
        let (a, b) = (mirrored(operands, &a, symmetry)?, operands.matrix(&b)?);
        accumulate(operands, if is_on_left { product(&a, &b) } else { product(&b, &a) }, &scalars, &c)
    })
}

fn geam(call: &mut Invocation<'_, '_>) -> Answer {
    let (stream, sizes, [alpha, beta]) =
        (call.blas_stream()?, [call.size("m")?, call.size("n")?], scalars(call, call.element)?);
    let term = |name, how, factor| -> Answer<_> {
        let transposition = Transposition::of(call, how)?;
        if call.word(name) == call.word("C") && transposition != Transposition::None {
            return INVALID_VALUE
                .because(format!("its `{name}` is its `C`, and a matrix cannot be transposed in place"));
        }
        Ok((call.matrix(name, transposition.stored(sizes))?, transposition, factor))
    };
    let (terms, c) = ([term("A", "transa", alpha)?, term("B", "transb", beta)?], call.matrix("C", sizes)?);
    call.submit(stream, move |operands| {
        operands.require_room(&c)?;
        let mut sum = Matrix::zeros(sizes[0] as usize, sizes[1] as usize);
        for (array, transposition, factor) in &terms {
            let factor = factor.get(operands)?;
            if factor != Number::ZERO {
                sum += scaled(transposition.apply(operands.matrix(array)?), factor);
                operands.uses.allow_in_place(array, &c);
            }
        }
        operands.store(&c, sum.as_slice())
    })
}

fn dgmm(call: &mut Invocation<'_, '_>) -> Answer {
    let (stream, side, sizes) =
        (call.blas_stream()?, call.choice("mode", 2)? as usize, [call.size("m")?, call.size("n")?]);
    let (a, x, c) = (call.matrix("A", sizes)?, call.vector("x", sizes[side]), call.matrix("C", sizes)?);
    call.submit(stream, move |operands| {
        let (matrix, x) = (operands.matrix(&a)?, operands.load(&x)?);
        operands.uses.allow_in_place(&a, &c);
        operands.store(&c, matrix.map_with_location(|row, column, each| each * x[[row, column][side]]).as_slice())
    })
}

/// A `cudaDataType`, or the routine's own type if it has no such parameter.
fn data_type(call: &Invocation<'_, '_>, name: &str) -> Answer<Element> {
    let given = if call.has(name) { Element::of_data_type(call.int(name)) } else { Some(call.element) };
    given.map_or_else(|| Ok(unsupported(format!("cuBLAS's data type {}", call.int(name)))?), Ok)
}

/// That of `alpha` and `beta`, which follows the compute type and not the matrices'.
fn scale_type(call: &Invocation<'_, '_>, result: Element) -> Answer<Element> {
    let is_complex = result != result.real();
    Ok(match call.int("computeType") {
        _ if !call.has("computeType") => call.element,
        64 | 65 => Element::F16,
        68 | 69 | 74..=78 => {
            if is_complex {
                Element::C32
            } else {
                Element::F32
            }
        }
        70 | 71 | 79 => {
            if is_complex {
                Element::C64
            } else {
                Element::F64
            }
        }
        72 | 73 => Element::I32,
        other => INVALID_VALUE.because(format!("{other} is no cublasComputeType_t"))?,
    })
}

/// The manual's table for `cublasGemmEx`.
fn require_types([a, b, c]: [Element; 3], scale: Element) -> Answer {
    use Element::*;
    match (a, c, scale) {
        _ if a != b => NOT_SUPPORTED.because("its `A` and its `B` have different types"),
        (F16, F16, F32) | (Bf16, Bf16, F32) | (F16 | Bf16 | I8, F32, F32) | (I8, I32, I32) => Ok(()),
        (F16 | F32 | F64 | C32 | C64, ..) if a == c && c == scale => Ok(()),
        _ => NOT_SUPPORTED.because("the types of its matrices do not go with its compute type"),
    }
}

fn gemm(call: &mut Invocation<'_, '_>) -> Answer {
    let (stream, hows) =
        (call.blas_stream()?, [Transposition::of(call, "transa")?, Transposition::of(call, "transb")?]);
    let (m, n, k) = (call.size("m")?, call.size("n")?, call.size("k")?);
    // cuBLASXt takes matrices from any memory, and waits for its result.
    let is_on_host = call.routine.name.starts_with("cublasXt");
    let operand = |name, sizes| -> Answer<_> {
        Ok(Array { element: data_type(call, &format!("{name}type"))?, is_on_host, ..call.matrix(name, sizes)? })
    };
    let arrays = [operand("A", hows[0].stored([m, k]))?, operand("B", hows[1].stored([k, n]))?, operand("C", [m, n])?];
    let strides = ["strideA", "strideB", "strideC"].map(|name| call.int(name));
    let (count, has_tables) = (
        if call.has("batchCount") { call.size("batchCount")? } else { 1 },
        call.has("batchCount") && !call.has("strideA"),
    );
    let scale = scale_type(call, arrays[2].element)?;
    require_types(arrays.each_ref().map(|array| array.element), scale)?;
    let scalars = scalars(call, scale)?;
    let hand_over = if is_on_host { Invocation::complete } else { Invocation::submit };
    hand_over(call, stream, move |operands: &mut Operands<'_, '_>| {
        let mut tables = Vec::new();
        for (array, name) in arrays.iter().zip(["Aarray", "Barray", "Carray"]).filter(|_| has_tables && count > 0) {
            tables.push(operands.pointers(name, array.address, count)?);
        }
        for batch in (0..count as usize).take_while(|_| m > 0 && n > 0) {
            let [a, b, c] = [0, 1, 2].map(|at| match tables.get(at) {
                Some(table) => Array { address: table[batch], ..arrays[at].clone() },
                None => arrays[at].moved(strides[at].wrapping_mul(batch as i64)),
            });
            operands.require_room(&c)?;
            let term = match scalars[0].get(operands)? == Number::ZERO {
                true => Matrix::zeros(m as usize, n as usize),
                false => product(&hows[0].apply(operands.matrix(&a)?), &hows[1].apply(operands.matrix(&b)?)),
            };
            accumulate(operands, term, &scalars, &c)?;
        }
        Ok(())
    })
}
