//! Graphs: their nodes and edges, and the executables that are made of them.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use indexmap::IndexSet;
use warpcheck_diagnostics::{Confidence, Finding, Kind};
use warpcheck_sim::AllocationId;

use super::conditionals::{Condition, Conditional};
use super::failure::unsupported;
use super::{Cause, Context, Device, Failure, MemoryKind, Ordinal, Outcome, Status, VectorClock, require_flags};
use crate::command::{
    Call, Command, ExecutableHandle, GraphCommand, GraphHandle, NodeHandle, NodeList, NodeParameters, Out, Pointer,
};

/// Handles count up from these, and are the addresses of nothing.
const FIRST_GRAPH: u64 = 0x5300_0000_0000;
const FIRST_NODE: u64 = 0x5400_0000_0000;
const FIRST_EXECUTABLE: u64 = 0x5500_0000_0000;
const MOST_LISTED: u64 = 1 << 24;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(usize);

impl NodeId {
    pub fn handle(self) -> u64 {
        FIRST_NODE + self.0 as u64
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct GraphId(usize);

impl GraphId {
    pub fn handle(self) -> u64 {
        FIRST_GRAPH + self.0 as u64
    }
}

#[derive(Clone)]
pub enum Work {
    Nothing,
    Command(Command),
    Child(Rc<[Step]>),
    /// A graph's memory keeps its addresses from one launch to the next.
    Allocate(AllocationId),
    Free(AllocationId),
    Conditional(Conditional),
}

impl Work {
    /// `cudaGraphNodeType`.
    fn kind(&self) -> i32 {
        match self {
            Work::Command(Command::Memset { .. } | Command::MemsetUnits { .. }) => 2,
            Work::Command(Command::Launch(_) | Command::Compute { .. }) => 0,
            Work::Command(Command::LaunchHostFunction { .. }) => 3,
            Work::Command(Command::WaitForEvent { .. }) => 6,
            Work::Command(Command::RecordEvent { .. }) => 7,
            Work::Command(_) => 1,
            Work::Child(_) => 4,
            Work::Nothing => 5,
            Work::Allocate(_) => 10,
            Work::Free(_) => 11,
            Work::Conditional(_) => 13,
        }
    }

    fn may_be_conditional(&self) -> bool {
        match self {
            Work::Command(
                Command::LaunchHostFunction { .. } | Command::WaitForEvent { .. } | Command::RecordEvent { .. },
            )
            | Work::Allocate(_)
            | Work::Free(_) => false,
            Work::Child(steps) => steps.iter().all(|step| step.node.work.may_be_conditional()),
            _ => true,
        }
    }
}

#[derive(Clone)]
pub struct Node {
    /// The one that has captured it, added it or last changed it.
    pub call: Call,
    pub ordinal: Ordinal,
    pub work: Work,
    graph: GraphId,
    pub after: IndexSet<NodeId>,
}

/// A node of an executable, with the positions of the earlier steps that it depends on.
#[derive(Clone)]
pub struct Step {
    id: NodeId,
    pub node: Node,
    pub after: Vec<usize>,
    pub is_enabled: bool,
}

pub struct Executable {
    pub steps: Rc<[Step]>,
    /// The end of its latest launch, which the next waits for.
    pub latest: VectorClock,
    /// The graph that it was last made or updated from.
    source: GraphId,
}

#[derive(Default)]
pub struct Graphs {
    pub nodes: Vec<Node>,
    /// One that has been destroyed leaves a hole, here and below.
    graphs: Vec<Option<Vec<NodeId>>>,
    executables: Vec<Option<Executable>>,
    /// For each graph, the latest change to a node's parameters that no executable has been given.
    unused_changes: HashMap<GraphId, Call>,
    /// By their handles.
    pub conditions: HashMap<u64, Condition>,
}

impl std::ops::Index<NodeId> for Graphs {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }
}

impl Graphs {
    pub fn create(&mut self) -> GraphId {
        self.graphs.push(Some(Vec::new()));
        GraphId(self.graphs.len() - 1)
    }

    pub fn nodes_of(&self, graph: GraphId) -> &[NodeId] {
        self.graphs[graph.0].as_deref().unwrap_or_default()
    }

    pub fn add(
        &mut self,
        graph: GraphId,
        call: &Call,
        ordinal: Ordinal,
        work: Work,
        after: IndexSet<NodeId>,
    ) -> NodeId {
        let id = NodeId(self.nodes.len());
        self.nodes.push(Node { call: call.clone(), ordinal, work, graph, after });
        self.graphs[graph.0].iter_mut().for_each(|nodes| nodes.push(id));
        id
    }

    pub fn graph(&self, GraphHandle(handle): GraphHandle) -> Outcome<GraphId> {
        let number = handle.wrapping_sub(FIRST_GRAPH) as usize;
        match self.graphs.get(number) {
            Some(Some(_)) => Ok(GraphId(number)),
            Some(None) => Status::InvalidValue.because("its graph has been destroyed"),
            None => Status::InvalidValue.because("its graph was never created"),
        }
    }

    fn node(&self, NodeHandle(handle): NodeHandle) -> Outcome<NodeId> {
        let number = handle.wrapping_sub(FIRST_NODE) as usize;
        if number < self.nodes.len() {
            Ok(NodeId(number))
        } else {
            Status::InvalidValue.because("its node was never created")
        }
    }

    pub fn executable(&mut self, ExecutableHandle(handle): ExecutableHandle) -> Outcome<&mut Executable> {
        match self.executables.get_mut(handle.wrapping_sub(FIRST_EXECUTABLE) as usize) {
            Some(Some(executable)) => Ok(executable),
            Some(None) => Status::InvalidValue.because("its executable graph has been destroyed"),
            None => Status::InvalidValue.because("its graph was never instantiated"),
        }
    }

    /// The warning, if an executable's graph has been changed in vain.
    pub fn staleness(&mut self, launch: &Call, executable: ExecutableHandle) -> Outcome<Option<Finding>> {
        let source = self.executable(executable)?.source;
        Ok(self.unused_changes.get(&source).map(|change| {
            let message = format!("{} runs its graph as it was before {} changed it", launch.name, change.name);
            launch
                .finding(Kind::ApiError, message)
                .with_confidence(Confidence::Likely)
                .at(change.site.context("this changes the graph, and not the executable that was made of it"))
                .help("use the call's cudaGraphExec form, or cudaGraphExecUpdate after it")
        }))
    }

    /// Says that an executable now has a graph as it is.
    fn take_changes(&mut self, graph: GraphHandle) -> Outcome<GraphId> {
        self.graph(graph).inspect(|graph| drop(self.unused_changes.remove(graph)))
    }

    fn step(&mut self, executable: ExecutableHandle, node: NodeHandle) -> Outcome<&mut Step> {
        let id = self.node(node)?;
        let step = find_step(&mut self.executable(executable)?.steps, id);
        step.map_or_else(|| Status::InvalidValue.because("its node is not in the graph that was instantiated"), Ok)
    }

    pub fn listed(
        &self,
        cx: &mut Context<'_>,
        graph: GraphId,
        NodeList { start: Pointer(start), count }: NodeList,
    ) -> Outcome<Vec<NodeId>> {
        if count > MOST_LISTED || (start == 0 && count > 0) {
            return Status::InvalidValue.because(format!("it is given no array of {count} nodes"));
        }
        let node = |&handle| match self.node(NodeHandle(u64::from_le_bytes(handle)))? {
            id if self[id].graph == graph => Ok(id),
            _ => Status::InvalidValue.because("one of its nodes is in another graph"),
        };
        cx.host.read(start..start.saturating_add(8 * count))?.as_chunks().0.iter().map(node).collect()
    }

    /// The graph's nodes as they are now, each after those that it depends on.
    fn steps(&self, graph: GraphHandle) -> Outcome<Rc<[Step]>> {
        let nodes = self.nodes_of(self.graph(graph)?);
        let mut waits: HashMap<_, _> = nodes.iter().map(|&id| (id, self[id].after.len())).collect();
        let mut followers = HashMap::<_, Vec<_>>::new();
        nodes
            .iter()
            .for_each(|&id| self[id].after.iter().for_each(|&earlier| followers.entry(earlier).or_default().push(id)));
        let mut ready: BTreeSet<_> = nodes.iter().copied().filter(|id| waits[id] == 0).collect();
        let (mut steps, mut positions) = (Vec::new(), HashMap::new());
        while let Some(id) = ready.pop_first() {
            positions.insert(id, steps.len());
            let after = self[id].after.iter().map(|earlier| positions[earlier]).collect();
            let mut node = self[id].clone();
            if let Work::Conditional(Conditional { graphs, bodies, .. }) = &mut node.work {
                *bodies = graphs.iter().map(|graph| self.body(*graph)).collect::<Outcome<_>>()?;
            }
            steps.push(Step { id, node, after, is_enabled: true });
            for later in followers.remove(&id).unwrap_or_default() {
                ready.extend((*waits.entry(later).and_modify(|count| *count -= 1).or_default() == 0).then_some(later));
            }
        }
        if steps.len() < nodes.len() { Status::InvalidValue.because("its graph has a cycle") } else { Ok(steps.into()) }
    }

    fn body(&self, graph: GraphId) -> Outcome<Rc<[Step]>> {
        let steps = self.steps(GraphHandle(graph.handle()))?;
        match steps.iter().all(|step| step.node.work.may_be_conditional()) {
            true => Ok(steps),
            false => {
                Status::InvalidValue.because("the body of a conditional node has a host, event or allocation node")
            }
        }
    }

    /// A graph with a conditional node cannot be cloned, or be another's child.
    fn copyable(&self, graph: GraphHandle) -> Outcome<GraphId> {
        let graph = self.graph(graph)?;
        match self.nodes_of(graph).iter().any(|&id| matches!(self[id].work, Work::Conditional(_))) {
            true => Status::NotSupported.because("it would copy a graph that has a conditional node"),
            false => Ok(graph),
        }
    }

    fn set_edge(&mut self, [from, to]: [NodeId; 2], is_present: bool) -> Outcome {
        let after = &mut self.nodes[to.0].after;
        match is_present {
            true if from == to || !after.insert(from) => {
                Status::InvalidValue.because("an edge exists already, or joins a node to itself")
            }
            false if !after.shift_remove(&from) => Status::InvalidValue.because("an edge does not exist"),
            _ => Ok(()),
        }
    }

    fn duplicate(&mut self, original: GraphHandle) -> Outcome<GraphId> {
        let (originals, copy) = (self.nodes_of(self.copyable(original)?).to_vec(), self.create());
        let twins: HashMap<_, _> =
            originals.iter().zip(self.nodes.len()..).map(|(&id, twin)| (id, NodeId(twin))).collect();
        for id in originals {
            let Node { call, ordinal, work, after, .. } = self[id].clone();
            self.add(copy, &call, ordinal, work, after.iter().map(|earlier| twins[earlier]).collect());
        }
        Ok(copy)
    }
}

/// It may be in the body of a conditional node.
fn find_step(steps: &mut Rc<[Step]>, id: NodeId) -> Option<&mut Step> {
    Rc::make_mut(steps).iter_mut().find_map(|step| match step {
        Step { id: own, .. } if *own == id => Some(step),
        Step { node: Node { work: Work::Conditional(conditional), .. }, .. } => {
            conditional.bodies.iter_mut().find_map(|body| find_step(body, id))
        }
        _ => None,
    })
}

fn require_same_kind(old: &Work, new: &Work) -> Outcome {
    if old.kind() == new.kind() { Ok(()) } else { Status::InvalidValue.because("its node is of another type") }
}

impl Device {
    /// What a node keeps. A launch's arguments are copied now, and the memory of a copy is read at each launch.
    pub(super) fn work_of(&mut self, cx: &mut Context<'_>, parameters: &NodeParameters) -> Outcome<Work> {
        Ok(match *parameters {
            NodeParameters::Empty => Work::Nothing,
            NodeParameters::Work(ref command) => Work::Command(match &**command {
                Command::Launch(launch) => Command::Launch(self.with_arguments(cx, launch)?.1),
                other => other.clone(),
            }),
            NodeParameters::Child(graph) => {
                Work::Child(self.graphs.copyable(graph).and_then(|_| self.graphs.steps(graph))?)
            }
            NodeParameters::Conditional(given) => Work::Conditional(self.conditional(cx, given)?),
            NodeParameters::Allocate { out, bytes } => match self.malloc(cx, out, MemoryKind::Device, bytes)? {
                Some(id) => {
                    self.memory.change(id, |allocation| allocation.is_of_graph = true);
                    Work::Allocate(id)
                }
                None => Work::Nothing,
            },
            NodeParameters::Free(Pointer(address)) => match self.memory.live_at(address) {
                Some(allocation) if allocation.is_of_graph && allocation.origin == address => Work::Free(allocation.id),
                _ => return Status::InvalidValue.because("a graph can free only what a graph allocates"),
            },
        })
    }

    pub(super) fn execute_for_graph(&mut self, cx: &mut Context<'_>, command: &GraphCommand) -> Outcome {
        use GraphCommand::*;
        match *command {
            Create { out, flags } => {
                let graph = require_flags(flags, 0).map(|()| self.graphs.create())?;
                self.put(cx, out, &graph.handle().to_le_bytes())
            }
            Destroy(graph) => self.graphs.graph(graph).map(|id| self.graphs.graphs[id.0] = None),
            Duplicate { out, graph } => {
                let copy = self.graphs.duplicate(graph)?;
                self.put(cx, out, &copy.handle().to_le_bytes())
            }
            AddNode { out, graph, after, ref parameters } => {
                let graph = self.graphs.graph(graph)?;
                let (after, work) = (self.graphs.listed(cx, graph, after)?, self.work_of(cx, parameters)?);
                let id = self.graphs.add(
                    graph,
                    cx.call,
                    self.ordinals.current(cx.call.thread),
                    work,
                    after.into_iter().collect(),
                );
                self.put(cx, out, &id.handle().to_le_bytes())
            }
            SetParameters { executable, node, ref parameters } => {
                let (id, work) = (self.graphs.node(node)?, self.work_of(cx, parameters)?);
                let node = match executable {
                    Some(executable) => {
                        self.graphs.unused_changes.remove(&self.graphs.nodes[id.0].graph);
                        &mut self.graphs.step(executable, node)?.node
                    }
                    None => {
                        self.graphs.unused_changes.insert(self.graphs[id].graph, cx.call.clone());
                        &mut self.graphs.nodes[id.0]
                    }
                };
                require_same_kind(&node.work, &work).map(|()| (node.call, node.work) = (cx.call.clone(), work))
            }
            SetEnabled { executable, node, is_enabled } => {
                self.graphs.step(executable, node).map(|step| step.is_enabled = is_enabled)
            }
            SetEdges { graph, ends: [from, to], are_present } => {
                let graph = self.graphs.graph(graph)?;
                let mut edges =
                    self.graphs.listed(cx, graph, from)?.into_iter().zip(self.graphs.listed(cx, graph, to)?);
                edges.try_for_each(|(from, to)| self.graphs.set_edge([from, to], are_present))
            }
            GetNodes { graph, out, count, only_roots } => self.get_nodes(cx, graph, [out, count], only_roots),
            GetNodeType { out, node } => {
                self.put(cx, out, &self.graphs[self.graphs.node(node)?].work.kind().to_le_bytes())
            }
            CreateCondition { out, graph, default, flags } => self.create_condition(cx, out, graph, [default, flags]),
            Instantiate { out, graph } => {
                self.require_conditions_used(self.graphs.graph(graph)?)?;
                let (steps, handle) =
                    (self.graphs.steps(graph)?, FIRST_EXECUTABLE + self.graphs.executables.len() as u64);
                let source = self.graphs.take_changes(graph)?;
                self.graphs.executables.push(Some(Executable { steps, latest: VectorClock::default(), source }));
                self.put(cx, out, &handle.to_le_bytes())
            }
            Update { executable, graph, result } => self.update_executable(cx, executable, graph, result),
            Upload(executable) => self.graphs.executable(executable).map(drop),
            Launch { executable, stream } => self.launch_graph(cx, executable, stream),
            DestroyExecutable(executable) => {
                self.graphs.executable(executable)?;
                self.graphs.executables[(executable.0 - FIRST_EXECUTABLE) as usize] = None;
                Ok(())
            }
            GetMemory { out } => {
                let bytes: u64 = self.memory.live().filter(|each| each.is_of_graph).map(|each| each.length()).sum();
                self.put(cx, out, &bytes.to_le_bytes())
            }
            BeginCapture { stream, mode, into } => self.begin_capture(cx, stream, mode, into),
            UpdateCapture { stream, nodes, flags } => self.update_capture(cx, stream, nodes, flags),
            EndCapture { out, stream } => self.end_capture(cx, out, stream),
            GetCapture { stream, answers } => self.get_capture(cx, stream, answers),
            ExchangeCaptureMode { mode } => self.exchange_capture_mode(cx, mode),
        }
    }

    fn get_nodes(&self, cx: &mut Context<'_>, graph: GraphHandle, [out, count]: [Out; 2], only_roots: bool) -> Outcome {
        let all = self.graphs.nodes_of(self.graphs.graph(graph)?).iter();
        let mut handles: Vec<_> =
            all.filter(|&&id| !only_roots || self.graphs[id].after.is_empty()).map(|id| id.handle()).collect();
        let mut given = handles.len() as u64;
        if out.0 != 0 && count.0 != 0 {
            let room = cx.host.read(count.0..count.0 + 8)?.first_chunk().map_or(0, |&room| u64::from_le_bytes(room));
            if room > MOST_LISTED {
                return unsupported("arrays of so many nodes");
            }
            given = given.min(room);
            handles.resize(room as usize, 0);
            self.put(cx, out, &handles.into_iter().flat_map(u64::to_le_bytes).collect::<Vec<_>>())?;
        }
        self.put(cx, count, &given.to_le_bytes())
    }

    /// A program is meant to try this, and to instantiate its graph anew if it fails.
    fn update_executable(
        &mut self,
        cx: &mut Context<'_>,
        executable: ExecutableHandle,
        graph: GraphHandle,
        result: Out,
    ) -> Outcome {
        const TOPOLOGY_CHANGED: u64 = 2;
        const NODE_TYPE_CHANGED: u64 = 3;
        let (new, old) = (self.graphs.steps(graph)?, &mut self.graphs.executable(executable)?.steps);
        let pairs = || old.iter().zip(&*new);
        let verdict = if old.len() != new.len() || pairs().any(|(old, new)| old.after != new.after) {
            TOPOLOGY_CHANGED
        } else if pairs().any(|(old, new)| old.node.work.kind() != new.node.work.kind()) {
            NODE_TYPE_CHANGED
        } else {
            Rc::make_mut(old).iter_mut().zip(&*new).for_each(|(old, new)| old.node = new.node.clone());
            0
        };
        if verdict == 0 {
            self.graphs.executable(executable)?.source = self.graphs.take_changes(graph)?;
        }
        self.put(cx, result, [verdict, 0, 0].map(u64::to_le_bytes).as_flattened())?;
        if verdict == 0 { Ok(()) } else { Err(Failure::Status(Status::GraphExecUpdateFailure, Cause::Expected)) }
    }
}
