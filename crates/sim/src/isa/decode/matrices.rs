//! `mma`, `wmma` and `wgmma`, and the instructions that move their matrices.

use warpcheck_ptx::{Operand, Type};

use super::builder::Builder;
use super::spelling::Spelling;
use super::{Decoded, Refusal, exactly, malformed};
use crate::isa::float::Round;
use crate::isa::program::*;
use crate::matrix::fragment::Fragment;
use crate::matrix::{Element, Product, Summation};

pub fn decode(builder: &mut Builder<'_, '_>, spelling: &mut Spelling<'_>, operands: &[Operand]) -> Decoded {
    spelling.require("sync")?;
    spelling.take("aligned");
    let opcode = spelling.opcode;
    let action = match opcode {
        "mma" => mma(builder, spelling, operands)?,
        "wmma" if spelling.take("mma") => wmma(builder, spelling, operands)?,
        "wmma" => wmma_transfer(builder, spelling, operands)?,
        "wgmma" => Action::Warpgroup(
            match (spelling.one_of(&["fence", "commit_group", "wait_group", "mma_async"]), operands) {
                (Some("fence"), []) => WarpgroupOp::Fence,
                (Some("commit_group"), []) => WarpgroupOp::Commit,
                (Some("wait_group"), &[Operand::Int(groups @ 0..)]) => WarpgroupOp::Wait(groups as usize),
                (Some("mma_async"), _) => WarpgroupOp::Product(wgmma(builder, spelling, operands)?.into()),
                _ => return Err(malformed("its operands do not fit")),
            },
        ),
        "movmatrix" => return transpose(builder, spelling, operands),
        _ => squares(builder, spelling, operands)?,
    };
    builder.emit(action);
    Ok(())
}

/// M, N and K.
fn shape(spelling: &mut Spelling<'_>) -> Decoded<[usize; 3]> {
    let sizes = |modifier: &str| {
        let (m, rest) = modifier.strip_prefix('m')?.split_once('n')?;
        let (n, k) = rest.split_once('k')?;
        Some([m.parse().ok()?, n.parse().ok()?, k.parse().ok()?])
    };
    spelling.take_with(sizes).ok_or(Refusal::Unsupported)
}

fn element(spelling: &mut Spelling<'_>) -> Decoded<Element> {
    spelling.take_with(|modifier| modifier.parse().ok()).ok_or(Refusal::Unsupported)
}

fn is_column_major(spelling: &mut Spelling<'_>) -> Decoded<bool> {
    spelling.choice(&[("row", false), ("col", true)]).ok_or(Refusal::Unsupported)
}

fn require(holds: bool) -> Decoded {
    if holds { Ok(()) } else { Err(Refusal::Unsupported) }
}

fn registers<'o>(operand: &'o Operand, fragment: &Fragment) -> Decoded<&'o [Operand]> {
    let (needed, given) = (
        fragment.registers(),
        if let Operand::Vector(items) = operand { items } else { std::slice::from_ref(operand) },
    );
    match given.len() {
        count if count >= needed && count.is_multiple_of(needed) => Ok(given),
        count => Err(super::wrong_count(needed, count)),
    }
}

fn sources(builder: &mut Builder<'_, '_>, operand: &Operand, fragment: Fragment) -> Decoded<Held<Source>> {
    let ty = if fragment.element == Element::F64 { Type::F64 } else { Type::B32 };
    let registers = &registers(operand, &fragment)?[..fragment.registers()];
    Ok(Held { registers: builder.sources(registers, &vec![ty; registers.len()])?, fragment })
}

fn destinations(builder: &mut Builder<'_, '_>, operand: &Operand, fragment: Fragment) -> Decoded<Held<Register>> {
    let registers =
        registers(operand, &fragment)?.iter().map(|each| builder.destination(each)).collect::<Decoded<_>>()?;
    Ok(Held { registers, fragment })
}

/// `types` are those of D, A, B and C.
fn product(
    builder: &Builder<'_, '_>,
    spelling: &mut Spelling<'_>,
    [m, n, k]: [usize; 3],
    types: [Element; 4],
) -> Decoded<Product> {
    use Element::*;
    let [d, a, b, c] = types;
    require(a.bits() == b.bits() && a.is_float() == b.is_float())?;
    let summation = match (a, c, d) {
        (F64, F64, F64) => Summation::Chain(spelling.rounding().unwrap_or(Round::Nearest)),
        (B1, S32, S32) => {
            spelling.require("popc")?;
            Summation::Bits { is_xor: spelling.choice(&[("xor", true), ("and", false)]).ok_or(Refusal::Unsupported)? }
        }
        (S4 | U4 | S8 | U8, S32, S32) => Summation::Integer { saturates: spelling.take("satfinite") },
        (E4m3 | E5m2 | F16 | Bf16 | Tf32, F16 | F32, F16 | F32) => Summation::of_floats(builder.linker.arch(), a),
        _ => return Err(Refusal::Unsupported),
    };
    Ok(Product { m, n, k, a, b, c, d, summation })
}

fn dense_columns(product: &Product) -> Vec<u16> {
    (0..product.m * product.k).map(|index| (index % product.k) as u16).collect()
}

fn sparsity(builder: &mut Builder<'_, '_>, operands: &[Operand]) -> Decoded<Sparsity> {
    let [metadata, Operand::Int(selector @ 0..4)] = operands else {
        return Err(malformed("it needs metadata and a selector"));
    };
    Ok(Sparsity { metadata: builder.source(metadata, Type::B32)?, selector: *selector as usize })
}

fn mma(builder: &mut Builder<'_, '_>, spelling: &mut Spelling<'_>, operands: &[Operand]) -> Decoded<Action> {
    let is_sparse = spelling.one_of(&["sp", "sp::ordered_metadata"]).is_some();
    let ([m, n, k], layouts) = (shape(spelling)?, [is_column_major(spelling)?, is_column_major(spelling)?]);
    let types = [element(spelling)?, element(spelling)?, element(spelling)?, element(spelling)?];
    let mut product = product(builder, spelling, [m, n, k], types)?;
    let (matrices, rest) = operands.split_at(operands.len().min(4));
    let ([d, a, b, c], depth) = (exactly(matrices)?, k >> u32::from(is_sparse));
    let sparsity = is_sparse.then(|| sparsity(builder, rest)).transpose()?;
    let (fragments, columns) = if ([m, n, k], product.a) == ([8, 8, 4], Element::F16) && !is_sparse {
        (product.m, product.k, product.summation) = (32, 16, Summation::Quads);
        (quads(&product, layouts), (0..32 * 4).map(|index| index / 32 * 4 + index % 4).collect())
    } else {
        let fits = [4, 8, 16].contains(&(depth / product.a.per_register())) && depth.is_power_of_two();
        require(
            layouts == [false, true]
                && n == 8
                && (m == 16 || m == 8 && !is_sparse)
                && fits
                && (is_sparse || rest.is_empty()),
        )?;
        product.summation = product.summation.of_mma(builder.linker.arch(), product.a);
        let sums = |element| Fragment::accumulator(element, [m, n]);
        let factors = (Fragment::left(product.a, [m, depth]), Fragment::right(product.b, [k, n]));
        ([sums(product.d), factors.0, factors.1, sums(product.c)], dense_columns(&product))
    };
    let [of_d, of_a, of_b, of_c] = fragments;
    let (a, b, c) = (Some(sources(builder, a, of_a)?), Some(sources(builder, b, of_b)?), sources(builder, c, of_c)?);
    Ok(Action::Multiply(Multiply { product, a, b, c, d: destinations(builder, d, of_d)?, columns, sparsity }.into()))
}

/// The fragments of D, A, B and C for `mma.m8n8k4` in f16. It makes four products, whose matrices are stacked here.
fn quads(product: &Product, [a_by_columns, b_by_columns]: [bool; 2]) -> [Fragment; 4] {
    let (which, half) = (|lane: usize| lane / 4 % 4, |lane: usize| lane / 16 * 4);
    // The place along M or N, and along K.
    let factor = move |lane: usize, number, is_across: bool| match is_across {
        true => [half(lane) + number, lane % 4],
        false => [half(lane) + lane % 4, number],
    };
    let sums = |element| {
        Fragment::new(element, [32, 8], |lane, number| match element {
            Element::F16 => [8 * which(lane) + half(lane) + lane % 4, number],
            _ => [8 * which(lane) + half(lane) + (lane & 1) + (number & 2), (number & 5) + (lane & 2)],
        })
    };
    let a = Fragment::new(product.a, [32, 4], |lane, number| {
        let [row, k] = factor(lane, number, a_by_columns);
        [8 * which(lane) + row, k]
    });
    let b = Fragment::new(product.b, [16, 8], |lane, number| {
        let [column, k] = factor(lane, number, !b_by_columns);
        [4 * which(lane) + k, column]
    });
    [sums(product.d), a, b, sums(product.c)]
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    A,
    B,
    Sums,
}

/// The manual leaves these layouts open. They are the ones that an H100 has.
fn wmma_fragment(role: Role, element: Element, [m, n, k]: [usize; 3]) -> Decoded<Fragment> {
    let depths: &[usize] = match [m, n] {
        [16, 16] => &[8, 16],
        [8, 32] | [32, 8] => &[16],
        [8, 8] => &[4, 32, 128],
        _ => &[],
    };
    require(depths.contains(&k) && (role == Role::Sums || k.is_multiple_of(4 * element.per_register())))?;
    require(role != Role::Sums || element.bits() >= 16)?;
    Ok(match (role, n) {
        (Role::A, _) => Fragment::left(element, [m, k]),
        (Role::B, 32) => Fragment::left(element, [n, k]).transposed(),
        (Role::B, _) => Fragment::right(element, [k, n]),
        (Role::Sums, 32) => Fragment::accumulator(element, [n, m]).transposed(),
        (Role::Sums, _) => Fragment::accumulator(element, [m, n]),
    })
}

fn wmma(builder: &mut Builder<'_, '_>, spelling: &mut Spelling<'_>, operands: &[Operand]) -> Decoded<Action> {
    // A fragment is the same whichever way its matrix lay in memory.
    let (shape, _) = (shape(spelling)?, [is_column_major(spelling)?, is_column_major(spelling)?]);
    let types = match [element(spelling)?, element(spelling)?] {
        [d, a] if let Ok(b) = element(spelling) => [d, a, b, element(spelling)?],
        [d, c] => [d, Element::F16, Element::F16, c],
    };
    let (mut product, [d, a, b, c]) = (product(builder, spelling, shape, types)?, exactly(operands)?);
    product.summation = product.summation.of_wmma(product.a);
    let mut held = |operand, role, element| sources(builder, operand, wmma_fragment(role, element, shape)?);
    let (a, b, c) =
        (Some(held(a, Role::A, product.a)?), Some(held(b, Role::B, product.b)?), held(c, Role::Sums, product.c)?);
    let d = destinations(builder, d, wmma_fragment(Role::Sums, product.d, shape)?)?;
    Ok(Action::Multiply(Multiply { columns: dense_columns(&product), product, a, b, c, d, sparsity: None }.into()))
}

fn wmma_transfer(builder: &mut Builder<'_, '_>, spelling: &mut Spelling<'_>, operands: &[Operand]) -> Decoded<Action> {
    let is_store = spelling.choice(&[("load", false), ("store", true)]).ok_or(Refusal::Unsupported)?;
    let role = spelling.choice(&[("a", Role::A), ("b", Role::B), ("c", Role::Sums), ("d", Role::Sums)]);
    let fragment = wmma_fragment(role.ok_or(Refusal::Unsupported)?, element(spelling)?, shape(spelling)?)?;
    let fragment = if is_column_major(spelling)? { fragment.transposed() } else { fragment };
    let packed = Operand::Int(fragment.columns as i64);
    let [first, second, stride] = match operands {
        [first, second] => [first, second, &packed],
        _ => exactly(operands)?.each_ref(),
    };
    let (address, direction) = match is_store {
        true => (first, Direction::Store(sources(builder, second, fragment)?)),
        false => (second, Direction::Load(destinations(builder, first, fragment)?)),
    };
    let (address, stride) = (builder.address(address, spelling.space())?, Some(builder.source(stride, Type::U32)?));
    Ok(Action::MoveMatrix(MatrixTransfer { address, stride, direction }.into()))
}

/// `ldmatrix` and `stmatrix`.
fn squares(builder: &mut Builder<'_, '_>, spelling: &mut Spelling<'_>, operands: &[Operand]) -> Decoded<Action> {
    spelling.require("m8n8").and(spelling.require("b16"))?;
    let size = [8 * spelling.choice(&[("x1", 1), ("x2", 2), ("x4", 4)]).ok_or(Refusal::Unsupported)?, 8];
    let fragment = match spelling.take("trans") {
        true => {
            Fragment::new(Element::F16, size, |lane, number| [number / 2 * 8 + lane % 4 * 2 + number % 2, lane / 4])
        }
        false => Fragment::accumulator(Element::F16, size),
    };
    let (address, direction) = match (spelling.opcode, exactly(operands)?) {
        ("stmatrix", [address, values]) => (address, Direction::Store(sources(builder, values, fragment)?)),
        (_, [values, address]) => (address, Direction::Load(destinations(builder, values, fragment)?)),
    };
    let address = builder.address(address, spelling.space())?;
    Ok(Action::MoveMatrix(MatrixTransfer { address, stride: None, direction }.into()))
}

/// Each lane takes its two elements from two lanes of the column that becomes its row.
fn transpose(builder: &mut Builder<'_, '_>, spelling: &mut Spelling<'_>, operands: &[Operand]) -> Decoded {
    ["m8n8", "trans", "b16"].into_iter().try_for_each(|modifier| spelling.require(modifier))?;
    let [destination, source] = exactly(operands)?;
    let (source, lane) = (builder.source(source, Type::B32)?, builder.special(Special::Lane));
    let (members, bounds) = (builder.linker.constant(u32::MAX.into()), builder.linker.constant(31));
    let [low, high] = [0, 4].map(|step| {
        let from =
            builder.derive(&[lane], 32, Flow::All, lanewise(move |lane, _, _, _| lane % 4 * 8 + step + lane / 8));
        let (kind, value) = (CollectiveKind::ShuffleIndex, builder.temporary());
        builder.emit(Action::Collective(Collective {
            kind,
            members,
            sources: [source, from, bounds],
            destinations: [Some(value), None],
        }));
        Source::Register(value)
    });
    let (destination, half) =
        (builder.destination(destination)?, |pair: u64, lane: u64| pair >> (lane / 4 % 2 * 16) & 0xffff);
    let join = lanewise(move |low, high, lane, _| half(high, lane) << 16 | half(low, lane));
    builder.compute(destination, &[low, high, lane], 32, Flow::Bitwise, join);
    Ok(())
}

fn wgmma(
    builder: &mut Builder<'_, '_>,
    spelling: &mut Spelling<'_>,
    operands: &[Operand],
) -> Decoded<WarpgroupProduct> {
    let (is_sparse, [m, n, k]) = (spelling.take("sp"), shape(spelling)?);
    let [d, a, b] = [element(spelling)?, element(spelling)?, element(spelling)?];
    let (product, depth) = (product(builder, spelling, [16, n, k], [d, a, b, d])?, k >> u32::from(is_sparse));
    require(
        m == 64
            && n.is_multiple_of(8)
            && (8..=256).contains(&n)
            && depth == 256 / a.bits() as usize
            && a != Element::F64,
    )?;
    let unfit = || malformed("its operands do not fit");
    let [sums, left, right, rest @ ..] = operands else { return Err(unfit()) };
    let (sparse, rest) = rest.split_at_checked(2 * usize::from(is_sparse)).ok_or_else(unfit)?;
    let (accumulates, rest) = rest.split_first().ok_or_else(unfit)?;
    let numbers: Option<Vec<_>> =
        rest.iter().map(|each| if let Operand::Int(number) = each { Some(*number) } else { None }).collect();
    let is_held = matches!(left, Operand::Vector(_));
    let (negates, transposes) = match (numbers.ok_or_else(unfit)?.as_slice(), a.bits()) {
        ([], _) => (false, [0, 0]),
        (&[left, right], _) if a.is_float() => (left != right, [0, 0]),
        (&[left, right, of_b], 16) if is_held => (left != right, [0, of_b]),
        (&[left, right, of_a, of_b], 16) if !is_held => (left != right, [of_a, of_b]),
        _ => return Err(unfit()),
    };
    let mut described = |operand, transposes| {
        builder.source(operand, Type::B64).map(|descriptor| Described { descriptor, is_transposed: transposes != 0 })
    };
    let (tile_a, tile_b) =
        ((!is_held).then(|| described(left, transposes[0])).transpose()?, described(right, transposes[1])?);
    let multiply = Multiply {
        a: is_held.then(|| sources(builder, left, Fragment::left(a, [16, depth]))).transpose()?,
        b: None,
        c: sources(builder, sums, Fragment::accumulator(d, [16, n]))?,
        d: destinations(builder, sums, Fragment::accumulator(d, [16, n]))?,
        columns: dense_columns(&product),
        sparsity: is_sparse.then(|| sparsity(builder, sparse)).transpose()?,
        product,
    };
    Ok(WarpgroupProduct {
        multiply,
        a: tile_a,
        b: tile_b,
        accumulates: builder.source(accumulates, Type::Pred)?,
        negates,
    })
}
