//! A kernel and the functions that it calls, decoded once into operations on whole warps.

use std::path::PathBuf;

use multiversion::multiversion;
use warpcheck_ptx::Space;

pub use super::semantics::{Fence, Proxy, SCOPES, Scope, Semantics, SpecialFence, Strength};
pub use super::tile_ops::*;
use crate::isa::branches::BranchKind;
use crate::isa::float::Format;
use crate::isa::lanes::{self, ALL, Lanes, WARP};
use crate::isa::selections::Selections;
use crate::memory::shared::SharedLayout;

pub struct Program {
    /// The kernel's name as its source spells it.
    pub name: String,
    pub ops: Vec<Op>,
    pub constants: Vec<Lanes>,
    /// By their number in the module. Those that the kernel cannot reach are missing.
    pub functions: Vec<Option<Function>>,
    pub kernel: usize,
    /// By slot. The dynamic shared memory is in the first.
    pub shared: Vec<SharedVariable>,
    pub shared_layout: SharedLayout,
    /// A line of an inlined function is here once for each chain of calls that reaches it.
    pub lines: Vec<FileLine>,
    /// By line: that chain, innermost first.
    pub inlined_at: Vec<Vec<FileLine>>,
    /// By line: the first of its copies, which stands for them all where faults are counted.
    pub first_copies: Vec<Line>,
    /// By the position of the operation.
    pub branches: Vec<BranchKind>,
    pub selections: Selections,
    /// Its language has blocks and no warps, as Triton's has.
    pub is_of_tiles: bool,
    /// It has a minimum, a maximum or a compare-and-swap.
    pub has_tolerant_atomics: bool,
    /// For each of `lines`, whether it is in a library's header.
    pub library_lines: Vec<bool>,
    /// It was compiled with `-G`.
    pub is_debug: bool,
    pub uses_heap: bool,
    pub uses_printf: bool,
    /// By the number of each of the module's functions, the bytes that its parameters take. It is empty unless the
    /// kernel launches others.
    pub packed_parameter_bytes: Vec<u64>,
    /// It has a volatile store to global memory, or an instruction of system scope.
    pub speaks_to_host: bool,
}

#[derive(Default)]
pub struct SharedVariable {
    pub name: String,
    /// In the shared space.
    pub address: u64,
    pub align: u64,
    pub bytes: u64,
    /// The runtime's own. Cooperative groups set it up bit by bit, with every lane writing the same value.
    pub is_reserved: bool,
    /// Several `extern __shared__` arrays name it.
    pub is_aliased: bool,
}

#[derive(Clone, Default)]
pub struct Function {
    pub name: String,
    pub entry: u32,
    pub registers: u32,
    /// A frame holds the parameters and results, then the local variables, then the arguments of its own calls.
    pub params: Vec<Slot>,
    pub results: Vec<Slot>,
    pub local_bytes: u32,
    pub frame_bytes: u32,
    /// The operands of its integer comparisons, with their width in bits. A loop's counter and bound are among them.
    pub comparisons: Vec<([Source; 2], u32)>,
}

impl Function {
    pub fn new_register(&mut self) -> Register {
        self.registers += 1;
        Register(self.registers - 1)
    }
}

/// A place in a frame.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub offset: u32,
    pub bytes: u32,
}

impl Program {
    pub fn launches_children(&self) -> bool {
        !self.packed_parameter_bytes.is_empty()
    }

    /// Whether it has a fence, or an access that releases.
    pub fn releases(&self) -> bool {
        self.has(|action| match action {
            Action::Store(transfer, _) => transfer.semantics.releases,
            Action::Atomic(atomic) => atomic.semantics.releases,
            other => matches!(other, Action::Fence(_)),
        })
    }

    pub fn static_shared_bytes(&self) -> u64 {
        self.shared.iter().filter(|variable| !variable.is_reserved).map(|variable| variable.bytes).sum()
    }

    pub fn has(&self, holds: impl Fn(&Action) -> bool) -> bool {
        self.ops.iter().any(|op| holds(&op.action))
    }
}

pub type FileLine = (PathBuf, u32);

/// An index into `Program::lines`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Line(pub u32);

/// Counted from the start of the function's window.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    Register(Register),
    Constant(u32),
}

/// The first constant, which stands in for the operands that an operation lacks.
pub const ZERO: Source = Source::Constant(0);

pub struct Op {
    /// A predicate, and the value that it must have.
    pub guard: Option<(Register, bool)>,
    pub line: Line,
    /// The line is in a library's header, so findings name the user's call instead.
    pub is_library: bool,
    /// A library's header holds the instruction itself, even if it was inlined at a line of the user's.
    pub is_from_header: bool,
    pub action: Action,
}

pub enum Action {
    Compute(Compute),
    Special(Register, Special),
    /// Makes it a variable that has no value yet.
    Unset(Register),
    /// An address, and what it would be if no 32-bit arithmetic had wrapped on the way to it.
    CheckIndex([Source; 2]),
    Load(Transfer, Vec<Register>),
    Store(Transfer, Vec<Source>),
    Atomic(Box<Atomic>),
    Fence(Fence),
    SpecialFence(SpecialFence),
    Mbarrier(Box<MbarrierOp>),
    AsyncCopy {
        to: Address,
        from: Address,
        bytes: u32,
        present: Source,
    },
    AsyncCommit,
    /// With the number of the latest groups of copies that may stay unfinished.
    AsyncWait(usize),
    BulkCopy(Box<BulkCopy>),
    BulkCommit,
    BulkWait {
        unfinished: usize,
        only_reads: bool,
    },
    TensorMap(Box<TensorMapOp>),
    Multiply(Box<Multiply>),
    MoveMatrix(Box<MatrixTransfer>),
    Warpgroup(WarpgroupOp),
    UseFragments(Box<FragmentUse>),
    ClusterArrive {
        is_relaxed: bool,
    },
    ClusterWait,
    /// The two halves of `griddepcontrol`.
    TriggerDependents,
    WaitForGrids,
    Fetch(Box<Fetch>),
    /// The extent of a texture or a surface along an axis.
    QueryExtent {
        handle: Source,
        axis: usize,
        is_surface: bool,
        destination: Register,
    },
    LocateTexel(Box<Texel>),
    Collective(Collective),
    Barrier(Barrier),
    Branch(u32),
    Switch(Source, Vec<u32>),
    Call(Box<Call>),
    Return,
    Exit,
    Trap,
    /// Something that libraries mention on paths that they seldom take, so it is refused only when reached.
    Unavailable(String),
}

/// Computes the lanes in a mask from up to four operands.
pub type Evaluate = Box<dyn Fn([&Lanes; 4], u32, &mut Lanes) + Send + Sync>;

/// Makes a function of one lane into one of a warp. Each use is its own loop, which the compiler can vectorise.
pub fn lanewise(apply: impl Fn(u64, u64, u64, u64) -> u64 + Send + Sync + 'static) -> Evaluate {
    Box::new(move |[a, b, c, d], mask, out| on_lanes(&apply, a, b, c, d, mask, out))
}

#[multiversion(targets("x86_64+avx512f+avx512bw+avx512dq+avx512vl+fma", "x86_64+avx2+bmi2+fma"))]
fn on_lanes(
    apply: &impl Fn(u64, u64, u64, u64) -> u64,
    a: &Lanes,
    b: &Lanes,
    c: &Lanes,
    d: &Lanes,
    mask: u32,
    out: &mut Lanes,
) {
    if mask == ALL {
        for lane in 0..WARP {
            out[lane] = apply(a[lane], b[lane], c[lane], d[lane]);
        }
    } else {
        for lane in lanes::each(mask) {
            out[lane] = apply(a[lane], b[lane], c[lane], d[lane]);
        }
    }
}

pub struct Compute {
    pub evaluate: Evaluate,
    pub sources: [Source; 4],
    pub destination: Register,
    pub result_bits: u32,
    pub flow: Flow,
    /// For arithmetic that can make a NaN or an infinity.
    pub floats: Option<Floats>,
}

/// Which bits of a result an undefined bit of an operand spoils.
#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    All,
    /// Its own position and those above it, as in a sum.
    Upward,
    /// Those that change when it does.
    Bitwise,
    /// All, if it is in the operand that the third chooses, or in the third.
    Select,
    /// All of its own 16-bit half.
    Halves,
    /// None, because the result is the simulator's own.
    Nothing,
}

#[derive(Clone, Copy)]
pub struct Floats {
    pub operands: Format,
    pub result: Format,
    pub is_packed: bool,
    pub name: &'static str,
    /// One operand is a NaN or an infinity that the source or a library spells out.
    pub is_deliberate: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Special {
    Thread(usize),
    BlockSize(usize),
    Block(usize),
    GridSize(usize),
    /// The block's cluster and its place in that, and how many there are of each.
    Cluster(usize),
    Clusters(usize),
    InCluster(usize),
    ClusterSize(usize),
    Rank,
    Ranks,
    IsExplicitCluster,
    Lane,
    Warp,
    /// Of the lanes below, equal to and above this one, which are included.
    LaneMask([bool; 3]),
    ActiveMask,
    Clock,
    DynamicSharedBytes,
    AllSharedBytes,
    Processor,
    /// Half of the address that a cooperative launch synchronises through.
    GridBarrier {
        shift: u32,
    },
    /// The local address of the function's frame, plus an offset.
    Frame(u32),
}

#[derive(Clone, Copy)]
pub struct Address {
    /// None for a generic address.
    pub space: Option<Space>,
    pub base: Source,
    pub offset: i64,
    /// For an address in the shared space, the variable that it was derived from. See `memory::shared`.
    pub provenance: Source,
}

impl Address {
    pub fn is_in_frame(&self) -> bool {
        matches!(self.space, Some(Space::Local | Space::Param))
    }
}

#[derive(Clone, Copy)]
pub struct Transfer {
    pub address: Address,
    pub element_bytes: u32,
    pub is_signed: bool,
    pub semantics: Semantics,
}

pub struct MbarrierOp {
    pub address: Address,
    pub kind: MbarrierKind,
    /// A count of arrivals or of bytes, or the phase to wait for.
    pub operand: Source,
    pub destination: Option<Register>,
    /// It neither releases nor acquires.
    pub is_relaxed: bool,
    pub scope: Scope,
}

#[derive(Clone, Copy, PartialEq)]
pub enum MbarrierKind {
    Init,
    Invalidate,
    Arrive {
        drops: bool,
    },
    /// `cp.async.mbarrier.arrive`, which the thread's copies make when they have finished.
    ArriveAfterCopies,
    ExpectTransactions,
    CompleteTransactions,
    Wait {
        by_parity: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AtomicKind {
    Exchange,
    CompareAndSwap,
    /// A minimum or a maximum.
    Extremum,
    Other,
}

impl AtomicKind {
    /// Whether it does the right thing even if its thread's earlier look at the location was stale.
    pub fn tolerates_stale_reads(self) -> bool {
        matches!(self, AtomicKind::CompareAndSwap | AtomicKind::Extremum)
    }
}

/// The new value, from the old one, the two operands and whether the memory is shared.
pub type Combine = Box<dyn Fn(u64, u64, u64, bool) -> u64 + Send + Sync>;

pub struct Atomic {
    pub address: Address,
    pub bytes: u32,
    pub semantics: Semantics,
    pub operands: [Source; 2],
    pub combine: Combine,
    /// Nothing when no instruction reads the result, so that the thread learns nothing.
    pub destination: Option<Register>,
    pub kind: AtomicKind,
    /// It adds 32-bit integers, so that the order of several changes nothing but the old values.
    pub commutes: bool,
    /// For a float addition, its format and whether it is packed.
    pub float_sum: Option<(Format, bool)>,
    /// For 128 bits, the upper halves of the operands and of the result.
    pub upper: Option<([Source; 2], Register)>,
}

/// A point in a texture or a surface.
pub struct Place {
    pub handle: Source,
    pub coordinates: Vec<Source>,
    pub layer: Source,
    /// The coordinates are a direction.
    pub is_cube: bool,
}

pub struct Fetch {
    pub place: Place,
    pub wants_floats: bool,
    /// `tld4` takes this channel of the four texels that filtering would blend.
    pub gathered: Option<usize>,
    pub has_integer_coordinates: bool,
    pub destinations: Vec<Register>,
}

/// Turns a surface's coordinates into a generic address.
pub struct Texel {
    pub place: Place,
    pub bytes: u32,
    pub outside: Outside,
    pub destination: Register,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Outside {
    Trap,
    Clamp,
    Zero,
}

pub struct Collective {
    pub kind: CollectiveKind,
    pub members: Source,
    pub sources: [Source; 3],
    /// The value, and the predicate that some kinds also give.
    pub destinations: [Option<Register>; 2],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CollectiveKind {
    Sync,
    ShuffleUp,
    ShuffleDown,
    ShuffleButterfly,
    ShuffleIndex,
    VoteAll,
    VoteAny,
    VoteUniform,
    Ballot,
    Elect,
    MatchAny { bits: u32 },
    MatchAll { bits: u32 },
    Reduce(Reduction),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reduction {
    Add,
    Min { is_signed: bool },
    Max { is_signed: bool },
    And,
    Or,
    Xor,
}

pub struct Barrier {
    pub id: Source,
    /// Nothing for the whole block.
    pub threads: Option<Source>,
    pub waits: bool,
    /// Every thread must reach this same instruction, as with `__syncthreads`.
    pub is_aligned: bool,
    /// `Add`, `And` or `Or` over a predicate, and where the result goes.
    pub reduction: Option<(Reduction, Source, Register)>,
}

pub struct Call {
    pub callee: Callee,
    pub arguments: Vec<Slot>,
    pub results: Vec<Slot>,
}

#[derive(Clone, Copy)]
pub enum Callee {
    /// A constant, for a direct call.
    At(Source),
    Builtin(Builtin),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Builtin {
    Printf,
    AssertFail,
    Malloc,
    Free,
    /// `cudaGraphSetConditional`. A handle is the address of its value.
    SetCondition,
    Runtime(RuntimeFunction),
}

/// Of the runtime that kernels call under dynamic parallelism.
#[derive(Clone, Copy, PartialEq)]
pub enum RuntimeFunction {
    GetParameterBuffer,
    Launch,
    GetLastError,
    PeekAtLastError,
    /// It makes a stream or an event.
    Create,
    Destroy,
    RecordEvent,
    WaitForEvent,
    Malloc,
    Free,
}
