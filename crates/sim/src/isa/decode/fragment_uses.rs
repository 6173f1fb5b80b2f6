//! Marks the operations that touch the operands of a `wgmma`, so that only those pay for watching them.

use std::collections::{HashMap, HashSet};

use crate::isa::program::{Action, FragmentUse, Op, Register, Source, WarpgroupOp};

fn registers(sources: impl IntoIterator<Item = Source>) -> Vec<Register> {
    sources
        .into_iter()
        .filter_map(|source| if let Source::Register(register) = source { Some(register) } else { None })
        .collect()
}

/// `moves` are the positions among a function's `ops` of those that come from a `mov`. Returns the position that each
/// operation has moved to.
pub fn mark(ops: &mut Vec<Op>, moves: &HashSet<usize>) -> Vec<u32> {
    let operands = |op: &Op| match &op.action {
        Action::Warpgroup(WarpgroupOp::Product(product)) => registers(product.multiply.sources()),
        _ => Vec::new(),
    };
    let (mut waiting, mut watched): (Vec<_>, _) = (ops.iter().flat_map(operands).collect(), HashSet::new());
    if waiting.is_empty() {
        return (0..ops.len() as u32).collect();
    }
    let mut neighbours = HashMap::<_, Vec<_>>::new();
    for action in moves.iter().map(|&position| &ops[position].action) {
        for (to, from) in action
            .destinations()
            .into_iter()
            .flat_map(|to| registers(action.sources()).into_iter().map(move |from| (to, from)))
        {
            neighbours.entry(to).or_default().push(from);
            neighbours.entry(from).or_default().push(to);
        }
    }
    while let Some(register) = waiting.pop() {
        waiting.extend(watched.insert(register).then(|| neighbours.remove(&register)).flatten().unwrap_or_default());
    }
    let mut moved = Vec::new();
    for (position, op) in std::mem::take(ops).into_iter().enumerate() {
        moved.push(ops.len() as u32);
        let [mut reads, mut writes] = [registers(op.action.sources()), op.action.destinations()];
        [&mut reads, &mut writes].into_iter().for_each(|list| list.retain(|register| watched.contains(register)));
        if !(reads.is_empty() && writes.is_empty() || matches!(op.action, Action::Warpgroup(_))) {
            let action = Action::UseFragments(FragmentUse { reads, writes, is_move: moves.contains(&position) }.into());
            ops.push(Op { action, ..op });
        }
        ops.push(op);
    }
    moved
}
