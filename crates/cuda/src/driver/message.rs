//! What the preloaded library tells of a process: a line of JSON for each call.

use std::path::PathBuf;

use serde::{Deserialize, Deserializer};
use warpcheck_sim::{LaunchConfig, Ranges};

#[derive(Deserialize)]
pub struct Message {
    /// The driver's function.
    pub name: String,
    pub thread: u64,
    /// How long the process's standard output is. Calls that can have no finding leave it out, with what follows.
    pub printed: Option<u64>,
    /// As `PYTEST_CURRENT_TEST` has it.
    pub test: Option<String>,
    /// The user's files and lines, innermost first.
    #[serde(default)]
    pub python: Vec<(PathBuf, u32)>,
    /// The addresses of the calls in the executable, innermost first.
    #[serde(default)]
    pub native: Vec<u64>,
    pub event: Event,
}

/// The process waits for requests after `Function`, `Variable`, `Launch`, `GraphLaunch`, `TensorMap` and `EndTest`.
#[derive(Deserialize)]
pub enum Event {
    Allocated {
        address: u64,
        bytes: u64,
        memory: Memory,
    },
    Freed {
        address: u64,
        waits: bool,
    },
    /// Another process may write the memory from now on.
    Exported {
        address: u64,
    },
    /// `pointers` are the words of an upload that may be pointers.
    Transfer {
        transfer: Transfer,
        stream: Stream,
        is_async: bool,
        pointers: Vec<u64>,
    },
    Operator(Operator),
    /// What the process is about to do cannot be done without a GPU.
    Unsupported {
        what: String,
        reason: String,
    },
    /// All that is known so far is to be in the transcript before the process goes on.
    EndTest {},
    Order(Order),
    /// A call that may order any work and write any memory.
    Unfollowed {},
    Function(Function),
    /// With no GPU, the address and the size of a module's variable are for the watcher to give.
    Variable {
        module: u64,
        image: u64,
        symbol: String,
    },
    Launch {
        launch: Launch,
        stream: Stream,
    },
    TensorMap {
        map: TensorMap,
        bytes: Bytes,
    },
    /// There is none once it has been destroyed or edited.
    Graph {
        handle: u64,
        graph: Option<Graph>,
    },
    GraphLaunch {
        handle: u64,
        stream: Stream,
    },
}

#[derive(Clone, Copy, Deserialize)]
pub enum Order {
    StreamCreated { stream: Stream, flags: u32 },
    StreamDestroyed { stream: Stream },
    StreamSynchronized { stream: Stream },
    EventRecorded { event: u64, stream: Stream },
    EventAwaited { event: u64, stream: Stream },
    EventSynchronized { event: u64 },
    EventDestroyed { event: u64 },
    Synchronized {},
}

/// The driver's handle.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
pub struct Stream(pub u64);

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum Memory {
    Device,
    /// Pinned or managed memory, which the host writes unseen.
    Shared,
    /// Device memory whose writers are not all seen.
    Opaque,
    /// A part of a framework's pool.
    Tensor,
    /// A part of one whose tensors are not known from now on, such as a graph's.
    Untracked,
}

#[derive(Clone, Default)]
pub struct Bytes(pub Vec<u8>);

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
        hex::deserialize(deserializer).map(Bytes)
    }
}

/// A copy, or a memset, whose source is null.
#[derive(Clone, Deserialize)]
pub struct Transfer {
    pub to: Side,
    pub from: Side,
    /// Bytes, rows and planes.
    pub extent: [u64; 3],
    /// What a graph's memset repeats.
    pub pattern: Option<Bytes>,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Side {
    pub address: u64,
    pitches: [u64; 2],
}

impl Side {
    /// Its bytes, counted from `origin`.
    pub fn offsets(self, [width, height, depth]: [u64; 3], origin: u64) -> Ranges {
        let [row, plane] = self.pitches;
        let starts = (0..depth).flat_map(|z| (0..height).map(move |y| self.address - origin + z * plane + y * row));
        starts.map(|start| start..start + width).collect()
    }
}

/// One of a framework's own operations, which has run on the host in place of a GPU. Each side comes with its extent.
#[derive(Deserialize)]
pub struct Operator {
    pub stream: Stream,
    pub reads: Vec<(Side, [u64; 3])>,
    pub writes: Vec<(Side, [u64; 3])>,
    /// Its result depends on every byte that it reads, as a sum's does and a selection's does not.
    pub uses_all: bool,
    /// The host has its result, and so has waited for it.
    pub waits: bool,
}

/// A function that is about to be launched for the first time.
#[derive(Deserialize)]
pub struct Function {
    pub function: u64,
    /// It is empty if the driver is too old to say.
    pub symbol: String,
    /// The number of the code that it was loaded from, or 0.
    pub image: u64,
    /// The loaded file that holds that code. It is empty if none does.
    pub library: PathBuf,
    pub triton_cache: Option<PathBuf>,
    /// The driver has told the sizes of its parameters.
    pub has_sizes: bool,
}

#[derive(Clone, Deserialize)]
pub struct Launch {
    pub function: u64,
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    cluster: Option<[u32; 3]>,
    is_dependent: bool,
    pub is_cooperative: bool,
    pub arguments: Vec<Bytes>,
    /// The one argument holds them all, each at its alignment.
    pub is_packed: bool,
}

impl Launch {
    pub fn config(&self) -> LaunchConfig {
        let Launch { grid, block, shared_bytes, cluster, is_dependent, .. } = *self;
        LaunchConfig { grid, block, shared_bytes, cluster: cluster.filter(|&sizes| sizes != [1; 3]), is_dependent }
    }
}

#[derive(Deserialize)]
pub struct TensorMap {
    pub data_type: u32,
    pub address: u64,
    pub sizes: Vec<u64>,
    pub strides: Vec<u64>,
    pub steps: Vec<u32>,
    /// The interleave, the swizzle, the L2 promotion and the fill.
    pub modes: [u32; 4],
    pub shape: TensorShape,
}

#[derive(Deserialize)]
pub enum TensorShape {
    Tiled { sizes: Vec<u32> },
    Im2col { corners: [Vec<u32>; 2], channels: u32, pixels: u32 },
}

#[derive(Deserialize)]
pub struct Graph {
    pub nodes: Vec<Node>,
    /// From the number of the earlier node to that of the later.
    pub edges: Vec<[usize; 2]>,
}

#[derive(Deserialize)]
pub enum Node {
    Launch(Launch),
    Transfer(Transfer),
    Graph(Graph),
    Nothing,
    /// It may order any work and write any memory.
    Unknown,
}
