//! Follows addresses in the shared space through a function's registers, from the variables that they start at.
//!
//! It is constant propagation over provenances. Most addresses come from one variable, and their accesses get that as
//! a constant, at no cost when they run. An address that may come from several, such as a double buffer's, gets a
//! shadow register that computes its provenance beside it.

use std::collections::HashMap;

use super::linker::{Constant, Linker};
use crate::isa::program::{Action, Compute, Flow, Function, Op, Register, Source, ZERO, lanewise};
use crate::memory::address;
use crate::memory::shared::{MIXED_PROVENANCE, NO_PROVENANCE};

/// How the provenance of an operation's result follows from its operands.
#[derive(Clone, Copy, PartialEq)]
pub enum Rule {
    /// The result is no address.
    None,
    /// It is that of the operand at this position.
    Copy(usize),
    /// One of two operands is an address, and the other moves it.
    Sum,
    Difference,
    /// The third operand chooses between the other two.
    Select,
    /// `cvta.to.shared`, whose generic operand holds the provenance.
    FromGeneric,
    /// `cvta.shared`, which takes its operand's provenance as a second operand.
    ToGeneric,
}

impl Rule {
    /// The rule for the last operation of an instruction with this spelling.
    pub fn of(spelling: &str, compute: &Compute, linker: &Linker<'_>) -> Rule {
        let is_alignment =
            |position: usize| linker.bits(compute.sources[position]).is_some_and(|mask| mask >> 17 & 1 == 1);
        let mut parts = spelling.split('.');
        match parts.next() {
            _ if compute.result_bits < 32 || compute.floats.is_some() => Rule::None,
            Some("cvta") if spelling.starts_with("cvta.to.shared") => Rule::FromGeneric,
            Some("cvta") if spelling.starts_with("cvta.shared") => Rule::ToGeneric,
            Some("mapa") if spelling.contains("shared") => Rule::Copy(0),
            Some("mov") if compute.sources[1] == ZERO => Rule::Copy(0),
            Some("cvt") if parts.all(|part| matches!(part, "u32" | "s32" | "u64" | "s64")) => Rule::Copy(0),
            Some("and") if is_alignment(1) => Rule::Copy(0),
            Some("mad") => Rule::Copy(2),
            Some("add" | "or" | "xor") => Rule::Sum,
            Some("sub") => Rule::Difference,
            Some("selp") => Rule::Select,
            _ => Rule::None,
        }
    }

    /// The operands whose provenances it needs.
    fn inputs(self) -> std::ops::Range<usize> {
        match self {
            Rule::Copy(position) => position..position + 1,
            Rule::Sum | Rule::Difference | Rule::Select => 0..2,
            Rule::None | Rule::FromGeneric | Rule::ToGeneric => 0..0,
        }
    }

    /// From the provenances of its inputs, and the value of the operand that decides where it has one.
    fn apply(self, a: u64, b: u64, value: u64) -> u64 {
        match self {
            Rule::None | Rule::ToGeneric => NO_PROVENANCE,
            Rule::FromGeneric => address::shared_provenance(value),
            Rule::Select if value & 1 == 0 => b,
            Rule::Copy(_) | Rule::Select => a,
            Rule::Sum | Rule::Difference if b == NO_PROVENANCE => a,
            Rule::Sum if a == NO_PROVENANCE => b,
            Rule::Difference if a == b && a != MIXED_PROVENANCE => NO_PROVENANCE,
            Rule::Sum | Rule::Difference => MIXED_PROVENANCE,
        }
    }
}

/// What is known of a value's provenance before the kernel runs.
#[derive(Clone, Copy, PartialEq)]
enum Known {
    /// No definition has been seen to reach it.
    NotYet,
    Always(u64),
    Varies,
}

impl Known {
    fn join(self, other: Known) -> Known {
        match (self, other) {
            (Known::NotYet, known) | (known, Known::NotYet) => known,
            _ if self == other => self,
            _ => Known::Varies,
        }
    }
}

/// A register, one use of a temporary, or a constant.
struct Value {
    known: Known,
    definitions: Vec<usize>,
    /// The definitions that it is an input of.
    uses: Vec<usize>,
    shadow: Option<Register>,
}

struct Definition {
    /// Counted from the function's entry.
    op: usize,
    rule: Rule,
    result: usize,
    inputs: Vec<usize>,
}

#[derive(Default)]
struct Graph {
    values: Vec<Value>,
    definitions: Vec<Definition>,
    current: HashMap<Source, usize>,
    /// Each operation that needs a provenance, with the number of the address in it, and the value that that is.
    addresses: Vec<(usize, usize, usize)>,
}

impl Graph {
    fn value(&mut self, source: Source, linker: &Linker<'_>) -> usize {
        *self.current.entry(source).or_insert_with(|| {
            let known = match source {
                Source::Register(_) => Known::NotYet,
                Source::Constant(index) => Known::Always(match linker.constants[index as usize] {
                    Constant::SharedAddress { slot } => address::slot_start(slot),
                    Constant::Bits(_) => NO_PROVENANCE,
                }),
            };
            self.values.push(Value { known, definitions: Vec::new(), uses: Vec::new(), shadow: None });
            self.values.len() - 1
        })
    }

    fn of(ops: &mut [Op], rules: &HashMap<usize, Rule>, temporaries: &[Register], linker: &Linker<'_>) -> Graph {
        let mut graph = Graph::default();
        for (position, op) in ops.iter_mut().enumerate() {
            let rule = rules.get(&position).copied().unwrap_or(Rule::None);
            let sources = if let Action::Compute(compute) = &op.action { compute.sources } else { [ZERO; 4] };
            let bases = op.action.shared_addresses().into_iter().map(|address| address.base);
            for (which, base) in bases.chain((rule == Rule::ToGeneric).then_some(sources[0])).enumerate() {
                let value = graph.value(base, linker);
                graph.addresses.push((position, which, value));
            }
            let inputs: Vec<_> = sources[rule.inputs()].iter().map(|&source| graph.value(source, linker)).collect();
            for destination in op.action.destinations() {
                // Unrelated instructions share the temporaries, so each write to one starts a new value.
                if temporaries.contains(&destination) {
                    graph.current.remove(&Source::Register(destination));
                }
                let (result, number) = (graph.value(Source::Register(destination), linker), graph.definitions.len());
                graph.values[result].definitions.push(number);
                inputs.iter().for_each(|&input| graph.values[input].uses.push(number));
                graph.definitions.push(Definition { op: position, rule, result, inputs: inputs.clone() });
            }
        }
        graph
    }

    fn propagate(&mut self) {
        self.values
            .iter_mut()
            .filter(|value| value.definitions.is_empty() && value.known == Known::NotYet)
            .for_each(|value| value.known = Known::Always(NO_PROVENANCE));
        let mut waiting: Vec<_> = (0..self.definitions.len()).rev().collect();
        while let Some(number) = waiting.pop() {
            let Definition { rule, result, ref inputs, .. } = self.definitions[number];
            let input = |position| {
                inputs.get(position).map_or(Known::Always(NO_PROVENANCE), |&input: &usize| self.values[input].known)
            };
            let known = match (rule, input(0), input(1)) {
                (Rule::FromGeneric, ..) => Known::Varies,
                (Rule::Select, a, b) => a.join(b),
                (_, Known::Always(a), Known::Always(b)) => Known::Always(rule.apply(a, b, 0)),
                (_, Known::NotYet, _) | (_, _, Known::NotYet) => Known::NotYet,
                _ => Known::Varies,
            };
            let value = &mut self.values[result];
            if value.known != value.known.join(known) {
                value.known = value.known.join(known);
                waiting.extend(&value.uses);
            }
        }
    }

    /// Gives a shadow register to each value whose provenance varies and is needed.
    fn add_shadows(&mut self, function: &mut Function) {
        let mut waiting: Vec<_> = self.addresses.iter().map(|&(.., value)| value).collect();
        while let Some(value) = waiting.pop() {
            let value = &mut self.values[value];
            if value.known == Known::Varies && value.shadow.is_none() {
                value.shadow = Some(function.new_register());
                waiting.extend(value.definitions.iter().flat_map(|&number| &self.definitions[number].inputs));
            }
        }
    }

    fn provenance(&self, value: usize, linker: &mut Linker<'_>) -> Source {
        match self.values[value] {
            Value { shadow: Some(shadow), .. } => Source::Register(shadow),
            Value { known: Known::Always(provenance), .. } => linker.constant(provenance),
            _ => ZERO,
        }
    }
}

/// Gives each access to the shared space in a function its provenance. `ops` are the function's, and `rules` are by
/// position among them. Returns the position that each operation has moved to.
pub fn track(
    ops: &mut Vec<Op>,
    rules: &HashMap<usize, Rule>,
    temporaries: &[Register],
    function: &mut Function,
    linker: &mut Linker<'_>,
) -> Vec<u32> {
    let mut graph = Graph::of(ops, rules, temporaries, linker);
    graph.propagate();
    graph.add_shadows(function);
    for &(position, which, value) in &graph.addresses {
        let provenance = graph.provenance(value, linker);
        match &mut ops[position].action {
            Action::Compute(compute) => compute.sources[1] = provenance,
            action => action.shared_addresses()[which].provenance = provenance,
        }
    }

    let (mut definitions, mut moved) = (graph.definitions.iter().peekable(), Vec::new());
    for (position, op) in std::mem::take(ops).into_iter().enumerate() {
        moved.push(ops.len() as u32);
        let mut after = Vec::new();
        while let Some(&Definition { rule, result, ref inputs, .. }) = definitions.next_if(|next| next.op == position) {
            let Some(destination) = graph.values[result].shadow else { continue };
            let [a, b] = [0, 1].map(|at| inputs.get(at).map_or(ZERO, |&input| graph.provenance(input, linker)));
            // The operation may overwrite a value that its shadow needs, or need the provenance that its shadow replaces.
            let (value, place) = match (&op.action, rule) {
                (Action::Compute(compute), Rule::FromGeneric) => (compute.sources[0], &mut *ops),
                (Action::Compute(compute), Rule::Select) => (compute.sources[2], &mut *ops),
                _ => (ZERO, &mut after),
            };
            place.push(shadow_op(&op, destination, rule, [a, b, value, ZERO]));
        }
        ops.push(op);
        ops.append(&mut after);
    }
    moved
}

fn shadow_op(beside: &Op, destination: Register, rule: Rule, sources: [Source; 4]) -> Op {
    let evaluate = lanewise(move |a, b, value, _| rule.apply(a, b, value));
    let compute = Compute { evaluate, sources, destination, result_bits: 64, flow: Flow::Nothing, floats: None };
    Op { action: Action::Compute(compute), ..*beside }
}
