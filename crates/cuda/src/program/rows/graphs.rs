//! The table's rows for graphs and for stream capture.

use crate::command::Command::{self, Graph};
use crate::command::GraphCommand::{self, *};
use crate::command::{
    Arguments, CaptureAnswers, ConditionalParameters, Extent, Hint, Launch, NodeList, NodeParameters, PitchedPointer,
    StreamHandle, Submission,
};
use crate::program::table::{BEFORE_13, SINCE_13, Table};
use crate::program::words::Words;

/// A node's stream is chosen when its graph is launched.
const STREAM: StreamHandle = StreamHandle::Legacy;
const SUBMISSION: Submission = Submission { stream: STREAM, is_async: true };

fn work(command: Command) -> NodeParameters {
    NodeParameters::Work(command.into())
}

fn nodes(w: &mut Words<'_>, array: &str) -> NodeList {
    NodeList { start: w.get(array), count: w.get("count") }
}

fn add(w: &mut Words<'_>, parameters: fn(&mut Words<'_>) -> NodeParameters) -> Command {
    Graph(AddNode { out: w.get("out"), graph: w.get("graph"), after: nodes(w, "after"), parameters: parameters(w) })
}

fn set(w: &mut Words<'_>, is_in_executable: bool, parameters: fn(&mut Words<'_>) -> NodeParameters) -> Command {
    Graph(SetParameters {
        executable: is_in_executable.then(|| w.get("executable")),
        node: w.get("node"),
        parameters: parameters(w),
    })
}

fn kernel(w: &mut Words<'_>) -> NodeParameters {
    let (function, config) = (w.get("c->func"), w.config("c->gridDim", "c->blockDim", "c->sharedMemBytes"));
    work(Command::Launch(Launch {
        function,
        config,
        arguments: Arguments::Table(w.get("c->kernelParams")),
        stream: STREAM,
        is_cooperative: false,
    }))
}

fn copy_3d(w: &mut Words<'_>) -> NodeParameters {
    let (to, from) = (w.place_3d("c->dst"), w.place_3d("c->src"));
    work(Command::Copy3D { to, from, extent: w.extent("c->extent"), kind: w.get("c->kind"), submission: SUBMISSION })
}

fn copy(w: &mut Words<'_>) -> NodeParameters {
    let (to, from) = (w.memory("to", usize::MAX), w.memory("from", usize::MAX));
    work(Command::Copy { to, from, bytes: w.get("size"), kind: w.get("kind"), submission: SUBMISSION })
}

fn memset(w: &mut Words<'_>) -> NodeParameters {
    let extent = Extent::rows(w.get("c->width"), w.get("c->height"));
    let to = PitchedPointer { pointer: w.get("c->dst"), pitch: w.get("c->pitch"), width: 0, height: extent.height };
    work(Command::MemsetUnits {
        to,
        unit_bytes: w.get("c->elementSize"),
        extent,
        value: w.get("c->value"),
        submission: SUBMISSION,
    })
}

fn host_function(w: &mut Words<'_>) -> NodeParameters {
    work(Command::LaunchHostFunction {
        stream: STREAM,
        record: w.get("keep({c->fn, nullptr, nullptr, c->userData})"),
        flags: 0,
    })
}

fn conditional(w: &mut Words<'_>) -> NodeParameters {
    let (handle, form, count) = (w.get("c->handle"), w.get("c->type"), w.get("c->size"));
    NodeParameters::Conditional(ConditionalParameters { handle, form, count, bodies: w.get("&c->phGraph_out") })
}

const SINCE_12_3: &str = "CUDART_VERSION >= 12030";
const ADD: &str = "Node *out, cudaGraph_t graph, const Node *after, size_t count";

fn node_rows(t: &mut Table) {
    macro_rules! rows {
        ($($add:literal $set:literal $parameters:literal $decode:expr;)*) => {$(
            t.api(concat!("cudaGraphAdd", $add), &format!("{ADD}, {}", $parameters), |w| add(w, $decode));
            t.api(concat!("cudaGraph", $set), concat!("Node node, ", $parameters), |w| set(w, false, $decode));
            t.api(concat!("cudaGraphExec", $set), concat!("Executable executable, Node node, ", $parameters), |w| set(w, true, $decode));
        )*};
    }
    rows! {
        "KernelNode" "KernelNodeSetParams" "const cudaKernelNodeParams *c" kernel;
        "MemcpyNode" "MemcpyNodeSetParams" "const cudaMemcpy3DParms *c" copy_3d;
        "MemcpyNode1D" "MemcpyNodeSetParams1D" "void *to, In from, size_t size, Kind kind" copy;
        "MemsetNode" "MemsetNodeSetParams" "const cudaMemsetParams *c" memset;
        "HostNode" "HostNodeSetParams" "const cudaHostNodeParams *c" host_function;
        "EventRecordNode" "EventRecordNodeSetEvent" "Event e" |w| work(Command::RecordEvent { event: w.get("e"), stream: STREAM, flags: 0 });
        "EventWaitNode" "EventWaitNodeSetEvent" "Event e" |w| work(Command::WaitForEvent { event: w.get("e"), stream: STREAM, flags: 0 });
    }
    t.api("cudaGraphAddEmptyNode", ADD, |w| add(w, |_| NodeParameters::Empty));
    t.api("cudaGraphAddChildGraphNode", &format!("{ADD}, cudaGraph_t child"), |w| {
        add(w, |w| NodeParameters::Child(w.get("child")))
    });
    t.api("cudaGraphExecChildGraphNodeSetParams", "Executable executable, Node node, cudaGraph_t child", |w| {
        set(w, true, |w| NodeParameters::Child(w.get("child")))
    });
    t.api("cudaGraphAddMemAllocNode", &format!("{ADD}, cudaMemAllocNodeParams *c"), |w| {
        add(w, |w| NodeParameters::Allocate { out: w.get("&c->dptr"), bytes: w.get("c->bytesize") })
    });
    t.api("cudaGraphAddMemFreeNode", &format!("{ADD}, void *p"), |w| add(w, |w| NodeParameters::Free(w.get("p"))));
    t.sent("cudaGraphAddNode", &format!("{ADD}, cudaConditionalNodeParams *c"), |w| add(w, conditional))
        .only_if(SINCE_12_3);
    let parameters = "cudaGraphConditionalHandle *out, cudaGraph_t graph, unsigned value, unsigned flags";
    t.api("cudaGraphConditionalHandleCreate", parameters, |w| {
        Graph(CreateCondition {
            out: w.get("out"),
            graph: w.get("graph"),
            default: w.get("value"),
            flags: w.get("flags"),
        })
    })
    .only_if(SINCE_12_3);
}

pub fn rows(t: &mut Table) {
    node_rows(t);
    t.api("cudaGraphCreate", "cudaGraph_t *out, unsigned flags", |w| {
        Graph(Create { out: w.get("out"), flags: w.get("flags") })
    });
    t.api("cudaGraphDestroy", "cudaGraph_t graph", |w| Graph(Destroy(w.get("graph"))));
    t.api("cudaGraphClone", "cudaGraph_t *out, cudaGraph_t graph", |w| {
        Graph(Duplicate { out: w.get("out"), graph: w.get("graph") })
    });
    fn edges(w: &mut Words<'_>, are_present: bool) -> Command {
        Graph(SetEdges { graph: w.get("graph"), ends: [nodes(w, "from"), nodes(w, "to")], are_present })
    }
    fn listing(w: &mut Words<'_>, only_roots: bool) -> Command {
        Graph(GetNodes { graph: w.get("graph"), out: w.get("out"), count: w.get("count"), only_roots })
    }
    // An edge's data can only loosen the order, which is then not checked.
    for (data, condition) in [("", BEFORE_13), ("const cudaGraphEdgeData *,", SINCE_13)] {
        let parameters = format!("cudaGraph_t graph, const Node *from, const Node *to, {data} size_t count");
        t.api("cudaGraphAddDependencies", &parameters, |w| edges(w, true)).only_if(condition);
        t.api("cudaGraphRemoveDependencies", &parameters, |w| edges(w, false)).only_if(condition);
    }
    t.api("cudaGraphGetNodes", "cudaGraph_t graph, Node *out, size_t *count", |w| listing(w, false));
    t.api("cudaGraphGetRootNodes", "cudaGraph_t graph, Node *out, size_t *count", |w| listing(w, true));
    t.api("cudaGraphNodeGetType", "Node node, cudaGraphNodeType *out", |w| {
        Graph(GetNodeType { out: w.get("out"), node: w.get("node") })
    });
    t.api("cudaGraphNodeSetEnabled", "Executable executable, Node node, unsigned is_enabled", |w| {
        Graph(SetEnabled { executable: w.get("executable"), node: w.get("node"), is_enabled: w.get("is_enabled") })
    });
    for name in ["cudaGraphInstantiate", "cudaGraphInstantiateWithFlags"] {
        t.api(name, "Executable *out, cudaGraph_t graph, unsigned long long", |w| {
            Graph(Instantiate { out: w.get("out"), graph: w.get("graph") })
        });
    }
    t.api(
        "cudaGraphExecUpdate",
        "Executable executable, cudaGraph_t graph, cudaGraphExecUpdateResultInfo *result",
        |w| Graph(Update { executable: w.get("executable"), graph: w.get("graph"), result: w.get("result") }),
    );
    t.api("cudaGraphUpload", "Executable executable, Stream", |w| Graph(Upload(w.get("executable")))).with_stream();
    t.api("cudaGraphLaunch", "Executable executable, Stream s", |w| {
        Graph(GraphCommand::Launch { executable: w.get("executable"), stream: w.stream("s") })
    })
    .with_stream();
    t.api("cudaGraphExecDestroy", "Executable executable", |w| Graph(DestroyExecutable(w.get("executable"))));
    t.api("cudaDeviceGraphMemTrim", "int", |_| Command::TuneDevice(Hint::TrimGraphMemory));
    t.api("cudaDeviceGetGraphMemAttribute", "int, cudaGraphMemAttributeType, void *out", |w| {
        Graph(GetMemory { out: w.get("out") })
    });
    capture_rows(t);
}

fn capture_rows(t: &mut Table) {
    t.api("cudaStreamBeginCapture", "Stream s, cudaStreamCaptureMode mode", |w| {
        Graph(BeginCapture { stream: w.stream("s"), mode: w.get("mode"), into: None })
    })
    .with_stream();
    let parameters = "Stream s, cudaGraph_t graph, const Node *after, const cudaGraphEdgeData *, size_t count, cudaStreamCaptureMode mode";
    t.api("cudaStreamBeginCaptureToGraph", parameters, |w| {
        Graph(BeginCapture {
            stream: w.stream("s"),
            mode: w.get("mode"),
            into: Some((w.get("graph"), nodes(w, "after"))),
        })
    })
    .with_stream()
    .only_if(SINCE_12_3);
    for (data, condition) in [("", BEFORE_13), ("const cudaGraphEdgeData *,", SINCE_13)] {
        let parameters = format!("Stream s, Node *after, {data} size_t count, unsigned flags");
        t.api("cudaStreamUpdateCaptureDependencies", &parameters, |w| {
            Graph(UpdateCapture { stream: w.stream("s"), nodes: nodes(w, "after"), flags: w.get("flags") })
        })
        .with_stream()
        .only_if(condition);
    }
    t.api("cudaStreamEndCapture", "Stream s, cudaGraph_t *out", |w| {
        Graph(EndCapture { out: w.get("out"), stream: w.stream("s") })
    })
    .with_stream();
    t.api("cudaStreamIsCapturing", "Stream s, cudaStreamCaptureStatus *out", |w| {
        Graph(GetCapture {
            stream: w.stream("s"),
            answers: CaptureAnswers { status: w.get("out"), ..Default::default() },
        })
    })
    .with_stream();
    fn information(edges: &str, w: &mut Words<'_>) -> Command {
        let [status, id, graph, nodes, edges, count] =
            ["out", "id", "graph", "nodes", edges, "count"].map(|name| w.get(name));
        Graph(GetCapture { stream: w.stream("s"), answers: CaptureAnswers { status, id, graph, nodes, edges, count } })
    }
    const FIRST: &str =
        "Stream s, cudaStreamCaptureStatus *out, unsigned long long *id, cudaGraph_t *graph, const Node **nodes";
    t.api("cudaStreamGetCaptureInfo_v2", &format!("{FIRST}, size_t *count"), |w| information("0", w))
        .with_stream()
        .only_if(BEFORE_13);
    t.api("cudaStreamGetCaptureInfo", &format!("{FIRST}, const cudaGraphEdgeData **edges, size_t *count"), |w| {
        information("edges", w)
    })
    .with_stream()
    .only_if(SINCE_13);
    t.api("cudaThreadExchangeStreamCaptureMode", "cudaStreamCaptureMode *mode", |w| {
        Graph(ExchangeCaptureMode { mode: w.get("mode") })
    });
}
