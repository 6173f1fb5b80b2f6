//! The registers of a `wgmma`: it needs a fence after their last use, and they need a wait before their next.
//!
//! A move is no use. It hands its source's state on, since ptxas makes the two one register.

use warpcheck_diagnostics::Kind;

use super::Interpreter;
use crate::isa::program::{FragmentUse, Line, Multiply, Register, Source};

#[derive(Default)]
pub struct Fragments {
    /// By a register's index.
    states: Vec<State>,
    fences: u32,
    /// How many products the warp has seen finish.
    finished: u32,
}

#[derive(Clone, Copy, Default)]
struct State {
    product: Option<Operand>,
    /// The latest write by another instruction, with the number of fences before it.
    written: Option<(u32, Line)>,
}

/// A register's part in its latest product.
#[derive(Clone, Copy)]
struct Operand {
    number: u32,
    line: Line,
    fences: u32,
    /// For an accumulator, the product's N.
    width: Option<usize>,
}

impl Fragments {
    pub fn fence(&mut self) {
        self.fences += 1;
    }

    pub fn finish(&mut self, count: u32) {
        self.finished = count;
    }

    fn state(&mut self, index: usize) -> &mut State {
        self.states.resize(self.states.len().max(index + 1), State::default());
        &mut self.states[index]
    }

    fn running(&mut self, index: usize) -> Option<Operand> {
        self.state(index).product.filter(|product| product.number >= self.finished)
    }
}

impl Interpreter<'_> {
    pub(super) fn use_fragments(&mut self, used: &FragmentUse) {
        let (mut moved, mut race) = (State::default(), None);
        for &register in &used.reads {
            let index = self.index(register);
            let (State { written, .. }, running) =
                (*self.warp.fragments.state(index), self.warp.fragments.running(index));
            moved = State { product: running.or(moved.product), written: written.max(moved.written) };
            race = race.or(running.filter(|product| product.width.is_some()).map(|product| (product, "reads")));
        }
        for &register in &used.writes {
            let (index, fragments) = (self.index(register), &mut self.warp.fragments);
            race = race.or(fragments.running(index).map(|product| (product, "writes")));
            let written = State { product: None, written: Some((fragments.fences, self.line)) };
            *fragments.state(index) = if used.is_move { moved } else { written };
        }
        if let Some((product, verb)) = race.filter(|_| !used.is_move) {
            self.report_early_use(product, verb);
        }
    }

    fn report_early_use(&mut self, product: Operand, verb: &str) {
        let what = if product.width.is_some() { "the accumulator" } else { "an operand register" };
        let clause = format!("{verb} {what} of a wgmma that may still be running");
        let help =
            "first commit the wgmma's group, and wait with a wgmma.wait_group whose number leaves only later groups";
        self.misuse_with(Kind::RegisterRace, &clause, help, (product.line, "the wgmma starts here"));
    }

    pub(super) fn start_with_fragments(&mut self, multiply: &Multiply, number: u32) {
        let factors = multiply.a.iter().flat_map(|held| &held.registers).filter_map(|source| match source {
            Source::Register(register) => Some((register, None)),
            Source::Constant(_) => None,
        });
        let sums = multiply.d.registers.iter().map(|register: &Register| (register, Some(multiply.product.n)));
        let (fences, mut unfenced, mut early) = (self.warp.fragments.fences, None, None);
        for (&register, width) in factors.chain(sums) {
            let (index, fragments) = (self.index(register), &mut self.warp.fragments);
            let (running, state) = (fragments.running(index), fragments.state(index));
            let is_reshaped =
                |earlier: &Operand| earlier.fences == fences && earlier.width.is_some() && earlier.width != width;
            unfenced = unfenced.or(state.written.filter(|&(before, _)| before == fences).map(|(_, line)| line));
            unfenced = unfenced.or(running.filter(is_reshaped).map(|earlier| earlier.line));
            early = early.or(running.filter(|earlier| earlier.width.is_some() && width.is_none()));
            *state = State { product: Some(Operand { number, line: self.line, fences, width }), written: None };
        }
        let help = "put wgmma.fence before the first wgmma, and between each write to its registers and the next wgmma";
        match (early, unfenced) {
            // Without optimisation the registers pass through memory, and ptxas runs each product to its end.
            _ if self.launch.program.is_debug => {}
            (Some(product), _) => self.report_early_use(product, "multiplies"),
            (_, Some(line)) => {
                let clause = "starts a wgmma on registers that have been written since the last wgmma.fence";
                self.misuse_with(Kind::RegisterRace, clause, help, (line, "one of them is written here"));
            }
            _ if fences == 0 => {
                self.misuse(Kind::RegisterRace, "starts a wgmma with no wgmma.fence before it", help, 0)
            }
            _ => {}
        }
    }
}
