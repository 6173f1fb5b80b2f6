//! The commands for graphs and for stream capture.

use super::{Command, Out, Pointer, StreamHandle};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GraphHandle(pub u64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NodeHandle(pub u64);

/// Of a graph that has been instantiated.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ExecutableHandle(pub u64);

/// An array of nodes in the host's memory.
#[derive(Clone, Copy, Debug)]
pub struct NodeList {
    pub start: Pointer,
    pub count: u64,
}

#[derive(Clone, Debug)]
pub enum NodeParameters {
    Empty,
    /// Its stream does not count.
    Work(Box<Command>),
    Child(GraphHandle),
    Allocate {
        out: Out,
        bytes: u64,
    },
    Free(Pointer),
    Conditional(ConditionalParameters),
}

/// `cudaConditionalNodeParams`.
#[derive(Clone, Copy, Debug)]
pub struct ConditionalParameters {
    pub handle: u64,
    pub form: i32,
    pub count: u32,
    pub bodies: Out,
}

/// Where `cudaStreamGetCaptureInfo` puts its answers. Any but the first may be null.
#[derive(Clone, Copy, Debug, Default)]
pub struct CaptureAnswers {
    pub status: Out,
    pub id: Out,
    pub graph: Out,
    pub nodes: Out,
    pub edges: Out,
    pub count: Out,
}

#[derive(Clone, Debug)]
pub enum GraphCommand {
    Create {
        out: Out,
        flags: u32,
    },
    Destroy(GraphHandle),
    Duplicate {
        out: Out,
        graph: GraphHandle,
    },
    AddNode {
        out: Out,
        graph: GraphHandle,
        after: NodeList,
        parameters: NodeParameters,
    },
    /// It changes the node in `executable` alone, if there is one.
    SetParameters {
        executable: Option<ExecutableHandle>,
        node: NodeHandle,
        parameters: NodeParameters,
    },
    SetEnabled {
        executable: ExecutableHandle,
        node: NodeHandle,
        is_enabled: bool,
    },
    /// Adds or removes an edge from each node of the first list to its fellow in the second.
    SetEdges {
        graph: GraphHandle,
        ends: [NodeList; 2],
        are_present: bool,
    },
    /// `count` says how many `out` has room for, and gets how many there are.
    GetNodes {
        graph: GraphHandle,
        out: Out,
        count: Out,
        only_roots: bool,
    },
    GetNodeType {
        out: Out,
        node: NodeHandle,
    },
    Instantiate {
        out: Out,
        graph: GraphHandle,
    },
    /// `result` is a `cudaGraphExecUpdateResultInfo`.
    Update {
        executable: ExecutableHandle,
        graph: GraphHandle,
        result: Out,
    },
    Upload(ExecutableHandle),
    Launch {
        executable: ExecutableHandle,
        stream: StreamHandle,
    },
    DestroyExecutable(ExecutableHandle),
    /// The bytes that graphs' nodes have allocated.
    GetMemory {
        out: Out,
    },
    CreateCondition {
        out: Out,
        graph: GraphHandle,
        default: u32,
        flags: u32,
    },
    BeginCapture {
        stream: StreamHandle,
        mode: i32,
        /// A graph that exists already, and the nodes in it that the first captured one depends on.
        into: Option<(GraphHandle, NodeList)>,
    },
    /// Changes what the stream's next node depends on.
    UpdateCapture {
        stream: StreamHandle,
        nodes: NodeList,
        flags: u32,
    },
    EndCapture {
        out: Out,
        stream: StreamHandle,
    },
    GetCapture {
        stream: StreamHandle,
        answers: CaptureAnswers,
    },
    ExchangeCaptureMode {
        mode: Out,
    },
}
