//! Calls and returns.

use std::rc::Rc;

use warpcheck_diagnostics::Kind;

use super::{Interpreter, Interruptible};
use crate::check::Use;
use crate::exec::warp::{Frame, Group, Warp};
use crate::isa::lanes::{self, WARP};
use crate::isa::program::{Action, Call, Callee, Function, Slot};
use crate::memory::address::{self, CODE};
use crate::memory::bytes::Bytes;

/// A GPU gives a thread at most this much local memory.
const STACK_BYTES: usize = 512 << 10;

impl Warp {
    /// Gives the lanes in `mask` fresh registers and unwritten local memory for a frame.
    pub fn enter(&mut self, frame: &Frame, function: &Function, mask: u32) {
        self.registers.open(frame.register_base..frame.register_base + function.registers as usize, mask);
        if frame.storage > 0 || function.frame_bytes > 0 {
            self.stacks.resize_with(WARP, Bytes::default);
            for lane in lanes::each(mask) {
                self.stacks[lane].grow(frame.storage + function.frame_bytes.next_multiple_of(4) as usize);
                self.stacks[lane]
                    .forget(frame.storage..frame.storage + function.frame_bytes.next_multiple_of(4) as usize);
            }
        }
    }

    /// Copies arguments or results, with their tags, between the slots of two frames.
    fn pass(&self, (from, sources): (&Frame, &[Slot]), (to, destinations): (&Frame, &[Slot]), mask: u32) {
        for (source, destination) in sources.iter().zip(destinations) {
            let (from, to) = (from.storage + source.offset as usize, to.storage + destination.offset as usize);
            let length = source.bytes.min(destination.bytes) as usize;
            let width = if (from | to | length).is_multiple_of(4) { 4 } else { 1 };
            for (lane, step) in
                lanes::each(mask).flat_map(|lane| (0..length).step_by(width as usize).map(move |step| (lane, step)))
            {
                self.stacks[lane].store(to + step, width, self.stacks[lane].load(from + step, width));
            }
        }
    }
}

impl<'a> Interpreter<'a> {
    fn function(&self, number: usize) -> Option<&'a Function> {
        self.launch.program.functions.get(number)?.as_ref()
    }

    pub(super) fn call(&mut self, call: &Call, group: &mut Group) -> Interruptible {
        let pointer = match call.callee {
            Callee::Builtin(builtin) => return self.builtin(builtin, call, group.mask),
            Callee::At(pointer) => pointer,
        };
        let (registers, bytes) =
            self.function(self.frame.function).map_or((0, 0), |caller| (caller.registers, caller.frame_bytes));
        for (pointer, part) in self.split_by(pointer, u64::MAX, Use::Address, group) {
            let number = pointer.wrapping_sub(CODE) as usize;
            let callee = self.function(number).filter(|_| number != self.launch.program.kernel);
            let callee = callee.ok_or_else(|| {
                self.fault(Kind::Crash, "calls through a pointer that is no device function's", part.mask)
            })?;
            let frame = Rc::new(Frame {
                function: number,
                register_base: self.frame.register_base + registers as usize,
                storage: self.frame.storage + bytes.next_multiple_of(16) as usize,
                depth: self.frame.depth + 1,
                user_line: Some(self.line),
                caller: Some((self.frame.clone(), part.pc - 1)),
            });
            if frame.depth >= address::SLOTS || frame.storage + callee.frame_bytes as usize > STACK_BYTES {
                return Err(self.fault(
                    Kind::Crash,
                    &format!("overflows its stack, {} calls deep in `{}`", frame.depth, callee.name),
                    part.mask,
                ));
            }
            self.warp.enter(&frame, callee, part.mask);
            self.warp.pass((&self.frame, &call.arguments), (&frame, &callee.params), part.mask);
            self.put_back(Group { pc: callee.entry, frame, ..part });
        }
        Ok(())
    }

    pub(super) fn leave_function(&mut self, group: &mut Group) {
        let Some((caller, position)) = self.frame.caller.clone() else { return };
        if let (Action::Call(call), Some(callee)) =
            (&self.launch.program.ops[position as usize].action, self.function(self.frame.function))
        {
            self.warp.pass((&self.frame, &callee.results), (&caller, &call.results), group.mask);
        }
        let returning = group.split(group.mask);
        self.put_back(Group { pc: position + 1, frame: caller, ..returning });
    }
}
