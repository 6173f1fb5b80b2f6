//! The registers that a function may read before it writes them.
//!
//! With `-G`, that is what becomes of a variable with no initial value. They are the registers that are live at the
//! function's entry.

use std::collections::{BTreeMap, HashMap, HashSet};

use warpcheck_ptx::{Instruction, Operand, Statement};

#[derive(Default)]
struct Block<'m> {
    written: HashSet<&'m str>,
    /// Each register that it reads before writing it, with the instruction that does.
    exposed: Vec<(&'m str, &'m Instruction)>,
    predecessors: Vec<usize>,
}

fn registers<'m>(operand: &'m Operand, found: &mut Vec<&'m str>) {
    let is_register = |name: &&str| name.starts_with('%') && name.ends_with(|last: char| last.is_ascii_digit());
    operand.each_name(&mut |name| found.extend(Some(name).filter(is_register)));
}

fn blocks(body: &[Statement]) -> Vec<Block<'_>> {
    let (mut blocks, mut labels, mut jumps) = (vec![Block::default()], HashMap::new(), Vec::new());
    for statement in body {
        let current = blocks.len() - 1;
        let falls_through = match statement {
            Statement::Label(name) => labels.insert(name, current + 1).is_none(),
            Statement::Instruction(instruction) => {
                let (mut written, mut read) = (Vec::new(), Vec::new());
                for (position, operand) in instruction.operands.iter().enumerate() {
                    let is_result = position == 0 && !matches!(operand, Operand::Address(_));
                    registers(operand, if is_result { &mut written } else { &mut read });
                }
                instruction.guard.iter().for_each(|guard| registers(guard, &mut read));
                let Block { written: so_far, exposed, .. } = &mut blocks[current];
                exposed.extend(read.into_iter().filter(|name| !so_far.contains(name)).map(|name| (name, instruction)));
                so_far.extend(written);
                match (instruction.spelling.split('.').next(), instruction.operands.first()) {
                    (Some("bra"), Some(Operand::Name(target, _))) => jumps.push((current, target)),
                    (Some("ret" | "exit" | "trap"), _) => {}
                    _ => continue,
                }
                instruction.guard.is_some()
            }
            _ => continue,
        };
        blocks.push(Block { predecessors: falls_through.then_some(current).into_iter().collect(), ..Block::default() });
    }
    for (from, target) in jumps {
        labels.get(target).into_iter().for_each(|&to| blocks[to].predecessors.push(from));
    }
    blocks
}

/// Each with one instruction that may read it unset.
pub fn find(body: &[Statement]) -> BTreeMap<&str, &Instruction> {
    let (blocks, mut live, mut unset) = (blocks(body), HashSet::new(), BTreeMap::new());
    for (number, block) in blocks.iter().enumerate() {
        for &(name, instruction) in &block.exposed {
            let mut waiting = vec![number];
            while let Some(number) = waiting.pop() {
                if number == 0 {
                    unset.entry(name).or_insert(instruction);
                } else if live.insert((number, name)) {
                    waiting.extend(
                        blocks[number].predecessors.iter().filter(|&&before| !blocks[before].written.contains(name)),
                    );
                }
            }
        }
    }
    unset
}
