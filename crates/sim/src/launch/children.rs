//! The launches that a kernel makes, under dynamic parallelism. Its caller runs them once it has ended.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use warpcheck_diagnostics::{Confidence, Finding, Kind, Location, Witness, words};

use super::{LaunchConfig, argument_words};
use crate::exec::WorkerOutput;
use crate::isa::program::Line;
use crate::memory::address::{self, Window};
use crate::sync::Predecessors;
use crate::{Kernel, Simulator, Stop};

pub const RAISE_THE_LIMIT: &str =
    "raise cudaLimitDevRuntimePendingLaunchCount with cudaDeviceSetLimit, or launch fewer and larger children";

/// A stream of one parent grid.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Stream {
    /// The default one.
    OfBlock(u32),
    OfThread(u32),
    Created(u64),
    /// Each such launch has one to itself.
    FireAndForget(usize),
    Tail,
}

/// For each stream, the number below which its launches have been waited for, through events.
pub type Awaited = BTreeMap<Stream, usize>;

/// Where a launch stands among its siblings.
pub struct Place {
    pub stream: Stream,
    /// In the order in which they were made.
    pub number: usize,
    pub awaited: Arc<Awaited>,
}

/// A launch whose arguments are still in the heap.
pub struct PendingLaunch {
    /// The kernel's number in its module.
    pub function: usize,
    pub config: LaunchConfig,
    pub buffer: u64,
    pub place: Place,
    pub predecessors: Predecessors,
    pub line: Line,
}

pub struct ChildLaunch {
    pub kernel: Rc<Kernel>,
    pub config: LaunchConfig,
    pub arguments: Vec<Vec<u8>>,
    pub at: Location,
    place: Place,
    /// The parent's accesses that happen before it.
    pub(super) predecessors: Predecessors,
}

impl ChildLaunch {
    /// Whether it waits for its parent, its other siblings, and all that they launch.
    pub fn is_tail(&self) -> bool {
        self.place.stream == Stream::Tail
    }

    /// Whether it waits for a sibling that has run before it, and for all that that one launches.
    pub fn follows(&self, sibling: &ChildLaunch) -> bool {
        let Place { stream, number, .. } = sibling.place;
        self.is_tail()
            || self.place.stream == stream
            || self.place.awaited.get(&stream).is_some_and(|&end| number < end)
    }
}

impl Simulator {
    pub(super) fn take_children(
        &mut self,
        parent: &Kernel,
        limit: Option<u64>,
        workers: &mut [WorkerOutput],
        findings: &mut Vec<Finding>,
    ) -> Result<Vec<ChildLaunch>, Stop> {
        let (module, mut children) = (parent.origin.0, Vec::new());
        for PendingLaunch { function, config, buffer, place, predecessors, line } in
            workers.iter_mut().flat_map(|worker| worker.children.drain(..))
        {
            let symbol = self.module(module).module.functions[function].name.clone();
            let (kernel, mut packed) =
                (self.kernel(module, &symbol)?, vec![0; parent.program.packed_parameter_bytes[function] as usize]);
            if let Some(heap) = self.memory.heap {
                let offset = buffer - self.memory[heap].start;
                self.read(heap, offset, &mut packed);
                Arc::make_mut(&mut self.heap).free(offset);
            }
            let (file, line) = &parent.program.lines[line.0 as usize];
            let child = ChildLaunch {
                arguments: kernel.unpack(&packed),
                kernel,
                config,
                place,
                predecessors,
                at: Location::new(file, *line),
            };
            match private_argument(&child) {
                Some(finding) => findings.push(finding.in_kernel(parent.name())),
                None => children.push(child),
            }
        }
        if let Some((limit, extra)) = limit.and_then(|limit| Some((limit as usize, children.get(limit as usize)?))) {
            let [made, limit] = [children.len(), limit].map(words::grouped);
            let message = format!("`{}` makes {made} launches, and only {limit} may be pending", parent.name());
            let finding = Finding::new(Witness::Cpu, Kind::LaunchFailed, message).at([extra.at.clone()]);
            let finding = finding.note("they all run here; a GPU refuses some unless the earlier ones end in time");
            findings
                .push(finding.help(RAISE_THE_LIMIT).with_confidence(Confidence::Suspected).in_kernel(parent.name()));
        }
        Ok(children)
    }
}

fn private_argument(child: &ChildLaunch) -> Option<Finding> {
    let private = |(position, word)| match address::window(word) {
        Window::Local(_) => Some((position, "a thread's local variables")),
        Window::Shared(_) => Some((position, "a block's shared memory")),
        _ => None,
    };
    let (position, what) = argument_words(&child.arguments).find_map(private)?;
    let message = format!(
        "argument {} of `{}` points at {what}, which a child kernel cannot reach",
        position + 1,
        child.kernel.name()
    );
    Some(
        Finding::new(Witness::Cpu, Kind::InvalidOperand, message)
            .at([child.at.clone()])
            .help("pass global memory, or the value itself"),
    )
}
