//! Undoes the optimiser's speculative loads.
//!
//! Of `first ? shared[0] : 0` it makes a load by every thread and a `selp`, so correct code would seem to race. Such
//! a load is put back under its condition. That is done only for a fixed address in shared memory, which is what
//! the optimiser can prove safe to load, so that no bad index is hidden.

use std::collections::HashMap;

use warpcheck_ptx::{Instruction, Operand, Statement};

/// How far apart the load and its `selp` may be.
const REACH: usize = 32;

fn instruction(statement: &Statement) -> Option<&Instruction> {
    if let Statement::Instruction(instruction) = statement { Some(instruction) } else { None }
}

/// How far on the `selp` is that alone uses the first statement's load, and when it does.
fn selection(statements: &[Statement], mentions: &HashMap<String, usize>) -> Option<(usize, Operand)> {
    const PURE: [&str; 12] = ["setp", "selp", "mov", "add", "sub", "mul", "mad", "fma", "and", "or", "cvt", "sh"];
    let load =
        instruction(&statements[0]).filter(|load| load.spelling.starts_with("ld.shared.") && load.guard.is_none())?;
    let [value @ Operand::Name(register, _), Operand::Address(address)] = &load.operands[..] else { return None };
    if mentions.get(register) != Some(&2) || !matches!(&address[..], [Operand::Name(base, _)] if !base.starts_with('%'))
    {
        return None;
    }
    let is_pure = |next: &&Instruction| {
        next.spelling.starts_with("ld.shared.") || PURE.iter().any(|opcode| next.spelling.starts_with(opcode))
    };
    let mut following = statements[1..].iter().take(REACH).map_while(|next| instruction(next).filter(is_pure)).zip(1..);
    following.find_map(|(next, distance)| match &next.operands[..] {
        _ if !next.spelling.starts_with("selp") => None,
        [_, chosen, _, condition @ Operand::Name(..)] if chosen == value => Some((distance, condition.clone())),
        [_, _, other, condition @ Operand::Name(..)] if other == value => {
            Some((distance, Operand::Not(condition.clone().into())))
        }
        _ => None,
    })
}

pub fn undo(body: &mut [Statement]) {
    let mut mentions = HashMap::new();
    for operand in body.iter().filter_map(instruction).flat_map(|each| &each.operands) {
        operand.each_name(&mut |name| *mentions.entry(name.to_owned()).or_default() += 1);
    }
    for at in (0..body.len()).rev() {
        if let Some((distance, condition)) = selection(&body[at..], &mentions)
            && let Statement::Instruction(load) = &mut body[at]
        {
            load.guard = Some(condition);
            body[at..at + distance].rotate_left(1);
        }
    }
}
