//! Conditional nodes, which run their bodies or not as kernels decide.
//!
//! A conditional handle is the address of a word of device memory, and `cudaGraphSetConditional` is a store to it.
//! So the usual checkers find threads that race to set a handle, and a node that lacks its edge from their kernel.

use std::rc::Rc;
use std::time::Instant;

use strum::FromRepr;
use warpcheck_diagnostics::Kind;
use warpcheck_sim::{AllocationId, GARBAGE, Tag, Touch};

use super::failure::unsupported;
use super::graphs::{GraphId, Step, Work};
use super::{
    AboutAllocation, Context, Device, Event, Failure, MemoryKind, Ordinal, Outcome, Status, VectorClock, require_flags,
};
use crate::command::{ConditionalParameters, GraphHandle, Out};

const CONDITION_BYTES: u64 = 4;
const MOST_BODIES: u32 = 1 << 16;

/// `cudaGraphConditionalNodeType`.
#[derive(Clone, Copy, PartialEq, FromRepr)]
#[repr(i32)]
enum Form {
    If,
    While,
    Switch,
}

#[derive(Clone, Copy)]
pub struct Condition {
    memory: AllocationId,
    graph: GraphId,
    /// Without it, the value is undefined when a launch of the graph starts.
    default: Option<u32>,
    has_node: bool,
}

#[derive(Clone)]
pub struct Conditional {
    condition: Condition,
    form: Form,
    pub graphs: Vec<GraphId>,
    /// The steps of those graphs, in an executable.
    pub bodies: Vec<Rc<[Step]>>,
}

/// Each conditional node among these steps and within their bodies.
fn conditionals(steps: &[Step]) -> Vec<&Step> {
    let mut found = Vec::new();
    for step in steps {
        if let Work::Conditional(conditional) = &step.node.work {
            found.push(step);
            found.extend(conditional.bodies.iter().flat_map(|body| conditionals(body)));
        }
    }
    found
}

impl Device {
    pub(super) fn create_condition(
        &mut self,
        cx: &mut Context<'_>,
        out: Out,
        graph: GraphHandle,
        [default, flags]: [u32; 2],
    ) -> Outcome {
        const ASSIGN_DEFAULT: u32 = 1;
        let graph = require_flags(flags, ASSIGN_DEFAULT).and_then(|()| self.graphs.graph(graph))?;
        let memory = self.allocate(cx, out, MemoryKind::Variable, CONDITION_BYTES, None)?;
        let condition = Condition { memory, graph, default: (flags != 0).then_some(default), has_node: false };
        self.graphs.conditions.insert(self.memory[memory].origin, condition);
        Ok(())
    }

    /// Gives the program the node's empty bodies.
    pub(super) fn conditional(&mut self, cx: &mut Context<'_>, given: ConditionalParameters) -> Outcome<Conditional> {
        let ConditionalParameters { handle, form, count, bodies: out } = given;
        let form = match (Form::from_repr(form), count) {
            (Some(form @ Form::While), 1) | (Some(form @ Form::If), 1 | 2) => form,
            (Some(Form::Switch), 1..=MOST_BODIES) => Form::Switch,
            (Some(Form::Switch), 1..) => return unsupported("switch nodes with so many bodies"),
            _ => return Status::InvalidValue.because(format!("no conditional node of type {form} has {count} bodies")),
        };
        let condition = match self.graphs.conditions.get_mut(&handle) {
            None => return Status::InvalidValue.because("its conditional handle was never created"),
            Some(taken) if taken.has_node => {
                return Status::InvalidValue.because("its conditional handle belongs to another node");
            }
            Some(condition) => condition,
        };
        condition.has_node = true;
        let (condition, graphs) = (*condition, (0..count).map(|_| self.graphs.create()).collect::<Vec<_>>());
        self.put_lent(cx, out, &graphs.iter().flat_map(|graph| graph.handle().to_le_bytes()).collect::<Vec<_>>())?;
        Ok(Conditional { condition, form, graphs, bodies: Vec::new() })
    }

    pub(super) fn require_conditions_used(&self, graph: GraphId) -> Outcome {
        match self.graphs.conditions.values().any(|each| each.graph == graph && !each.has_node) {
            true => Status::InvalidValue.because("one of its conditional handles has no node"),
            false => Ok(()),
        }
    }

    /// At the start of a launch. Returns the clock of the graph's first nodes.
    pub(super) fn reset_conditions(
        &mut self,
        cx: &mut Context<'_>,
        steps: &[Step],
        mut clock: VectorClock,
    ) -> Outcome<VectorClock> {
        for Step { node, .. } in conditionals(steps) {
            let Work::Conditional(Conditional { condition: Condition { memory, default, .. }, .. }) = node.work else {
                continue;
            };
            if self.memory[memory].is_freed() {
                return Status::InvalidValue.because("its graph was made before the device was reset");
            }
            let branch = self.streams.branch_after(&clock, node.ordinal);
            self.claim_in_stream(cx, memory, branch)?;
            clock.join(&self.streams[branch].clock);
            match default {
                Some(value) => self.memory.simulator.store(memory, 0, &value.to_le_bytes(), &[]),
                None => self.memory.simulator.poison(memory, 0..CONDITION_BYTES, GARBAGE),
            }
        }
        Ok(clock)
    }

    /// Returns the clock of all that it has run.
    pub(super) fn run_conditional(
        &mut self,
        cx: &mut Context<'_>,
        Conditional { condition, form, bodies, .. }: &Conditional,
        ordinal: Ordinal,
        mut clock: VectorClock,
    ) -> Outcome<VectorClock> {
        loop {
            let value = self.read_condition(cx, condition.memory, ordinal, &mut clock)?;
            let chosen = if *form == Form::Switch { value as usize } else { usize::from(value == 0) };
            // A kernel that has faulted may not have set the condition, so any body may have been left out.
            if self.drop_kernel_after_a_fault() {
                return Ok(clock);
            }
            let Some(body) = bodies.get(chosen) else { return Ok(clock) };
            clock = self.run_steps(cx, body, clock)?;
            if *form != Form::While {
                return Ok(clock);
            } else if Instant::now() > self.deadline {
                return Err(Failure::OutOfTime);
            }
        }
    }

    /// One that nothing has set counts as 0.
    fn read_condition(
        &mut self,
        cx: &mut Context<'_>,
        id: AllocationId,
        ordinal: Ordinal,
        clock: &mut VectorClock,
    ) -> Outcome<u32> {
        if self.queue.holds(clock) {
            return unsupported("a conditional node behind a host function or a waiting kernel");
        }
        let branch = self.streams.branch_after(clock, ordinal);
        let operation = self.streams.enqueue(branch, cx.call, None);
        clock.join(&self.streams[branch].clock);
        self.announce_access(cx, &operation, id, Touch::Read, &self.memory[id].addresses.clone().into())?;
        self.announce(cx, Event::Computed { allocation: &self.memory[id], end: CONDITION_BYTES, writes: false })?;
        let contents = self.memory.simulator.load(id, 0..CONDITION_BYTES);
        if contents.tags.contains(&Tag::UNWRITTEN.0) && !self.has_fault() {
            let message = format!("a conditional node reads {}, which nothing has set", self.memory[id].name);
            let finding = cx.call.finding(Kind::UninitializedRead, message).about(&self.memory[id]).help(
                "create the handle with cudaGraphCondAssignDefault, or call cudaGraphSetConditional in an earlier node",
            );
            return self.announce(cx, Event::Found(&finding)).map(|()| 0);
        }
        Ok(contents.values.first_chunk().map_or(0, |&bytes| u32::from_le_bytes(bytes)))
    }
}
