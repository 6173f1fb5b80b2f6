//! The operations on whole tiles: matrix products, the moves of their matrices, and bulk copies.

use crate::isa::program::{Address, Combine, Register, Source};
use crate::matrix::Product;
use crate::matrix::fragment::Fragment;
use crate::tensor_map::{Field, Reduction};

/// A matrix in registers. Some instructions repeat the registers of its fragment.
pub struct Held<T> {
    pub fragment: Fragment,
    pub registers: Vec<T>,
}

/// How a sparse A says where its elements belong.
#[derive(Clone, Copy)]
pub struct Sparsity {
    pub metadata: Source,
    pub selector: usize,
}

/// What `mma`, `wmma.mma` and `wgmma` have in common.
pub struct Multiply {
    pub product: Product,
    /// `None` if it is in shared memory.
    pub a: Option<Held<Source>>,
    pub b: Option<Held<Source>>,
    pub c: Held<Source>,
    pub d: Held<Register>,
    /// For each element of a dense A, the row of B that it multiplies.
    pub columns: Vec<u16>,
    pub sparsity: Option<Sparsity>,
}

impl Multiply {
    pub fn sources(&self) -> impl Iterator<Item = Source> {
        let held = self.a.iter().chain(&self.b).chain([&self.c]).flat_map(|held| held.registers.iter().copied());
        held.chain(self.sparsity.map(|sparsity| sparsity.metadata))
    }
}

/// A matrix that a `wgmma` reads from shared memory.
#[derive(Clone, Copy)]
pub struct Described {
    pub descriptor: Source,
    /// It is M-major or N-major.
    pub is_transposed: bool,
}

/// A warp's quarter of a `wgmma`.
pub struct WarpgroupProduct {
    pub multiply: Multiply,
    pub a: Option<Described>,
    pub b: Described,
    /// A predicate. Without it, the accumulator starts at zero.
    pub accumulates: Source,
    pub negates: bool,
}

pub enum WarpgroupOp {
    Fence,
    Product(Box<WarpgroupProduct>),
    Commit,
    /// With the number of the latest groups that may stay unfinished.
    Wait(usize),
}

/// Comes before an operation that touches a register which is, or is moved to or from, an operand of a `wgmma`.
pub struct FragmentUse {
    pub reads: Vec<Register>,
    pub writes: Vec<Register>,
    /// Compilers add moves of their own, which ptxas takes out again.
    pub is_move: bool,
}

/// `ldmatrix`, `stmatrix`, `wmma.load` and `wmma.store`. The fragment's rows are those in memory.
pub struct MatrixTransfer {
    pub address: Address,
    /// The elements from one row to the next. Without it, each lane gives the address of a row.
    pub stride: Option<Source>,
    pub direction: Direction,
}

pub enum Direction {
    Load(Held<Register>),
    Store(Held<Source>),
}

pub struct BulkCopy {
    pub to: BulkPlace,
    pub from: BulkPlace,
    /// Not for a tensor, whose map decides.
    pub bytes: Source,
    /// Without one, it finishes with its group.
    pub mbarrier: Option<Address>,
    /// A bit for each block of the cluster that gets the copy.
    pub multicast: Option<Source>,
    pub reduction: Option<BulkReduction>,
}

pub enum BulkPlace {
    Memory(Address),
    Tensor(TensorPlace),
    /// The values of `st.async` and `red.async`, with the bytes of each.
    Values(Vec<Source>, u32),
}

pub struct TensorPlace {
    pub map: Address,
    pub coordinates: Vec<Source>,
    pub is_im2col: bool,
    pub offsets: Vec<Source>,
}

pub enum BulkReduction {
    /// With the bytes of an element.
    Typed(Combine, u32),
    /// The tensor map gives the type.
    OfMap(Reduction),
}

impl BulkCopy {
    pub fn sources(&self) -> Vec<Source> {
        let of = |place: &BulkPlace| match place {
            BulkPlace::Memory(address) => vec![address.base],
            BulkPlace::Tensor(tensor) => [&[tensor.map.base][..], &tensor.coordinates, &tensor.offsets].concat(),
            BulkPlace::Values(values, _) => values.clone(),
        };
        let others = self.mbarrier.map(|address| address.base).into_iter().chain(self.multicast).chain([self.bytes]);
        of(&self.to).into_iter().chain(of(&self.from)).chain(others).collect()
    }
}

pub struct TensorMapOp {
    pub address: Address,
    pub kind: TensorMapKind,
}

pub enum TensorMapKind {
    Replace(Field, Source),
    /// The copy of `tensormap.cp_fenceproxy`.
    CopyFrom(Address),
    Acquire,
}
