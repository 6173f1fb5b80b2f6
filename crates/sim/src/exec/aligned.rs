//! The `.aligned` matrix instructions, which all 32 lanes of a warp must make together.

use warpcheck_diagnostics::Kind;

use super::warp::{Group, State};
use super::{Interpreter, Interruptible, line_of};
use crate::isa::lanes::ALL;
use crate::isa::program::Action;

impl Interpreter<'_> {
    pub(super) fn aligned(&mut self, action: &Action, group: &mut Group) -> Interruptible {
        match action {
            _ if group.mask != ALL => (group.pc, group.state) = (group.pc - 1, State::Converging),
            Action::Multiply(multiply) => self.multiply(multiply)?,
            Action::MoveMatrix(transfer) => self.move_matrix(transfer)?,
            Action::Warpgroup(op) => self.in_warpgroup(op, group)?,
            _ => {}
        }
        Ok(())
    }

    /// Lets a warp go on once all its lanes have reached the instruction. It is a fault if some never can.
    pub(super) fn resume_converging(&mut self) -> Interruptible {
        let groups = &mut self.warp.groups;
        let Some(first) = groups.iter().find(|group| group.state == State::Converging).cloned() else { return Ok(()) };
        let is_there = |group: &&Group| group.state == State::Converging && group.order(&first).is_eq();
        let present = groups.iter().filter(is_there).fold(0, |present, group| present | group.mask);
        if present == ALL {
            groups.iter_mut().for_each(|group| group.state = State::Ready);
        } else if !groups.iter().any(|group| matches!(group.state, State::Ready | State::Yielded { .. })) {
            self.line = line_of(&self.launch.program.ops[first.pc as usize], &first.frame);
            let clause = format!(
                "reaches a matrix instruction with {} of a warp's 32 lanes, and it needs them all",
                present.count_ones()
            );
            return Err(self.fault(Kind::DivergentBarrier, &clause, present));
        }
        Ok(())
    }
}
