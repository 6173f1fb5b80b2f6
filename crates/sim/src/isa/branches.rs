//! What each conditional branch of a program is for.

use super::program::{Action, Call, Callee, Op, Program, Source};
use crate::memory::address::CODE;

/// How many operations are followed from a branch, in search of an atomic.
const REACH: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum BranchKind {
    /// It decides whether a loop goes on, or whether to acquire with a fence: what it tests is polled.
    Loop,
    /// It decides whether a minimum, a maximum or a compare-and-swap is made.
    Guard,
    /// It does both.
    GuardedLoop,
    Other,
}

/// By the position of the operation. Whatever is no conditional branch is `Other`.
pub fn classify(program: &Program) -> Vec<BranchKind> {
    let ops = &program.ops;
    let target = |pc: usize| if let Action::Branch(target) = ops[pc].action { Some(target as usize) } else { None };
    let conditional = || (0..ops.len()).filter(|&pc| ops[pc].guard.is_some()).filter_map(|pc| Some((pc, target(pc)?)));
    let loops: Vec<_> =
        (0..ops.len()).filter_map(|pc| target(pc).filter(|&start| start <= pc).map(|start| start..=pc)).collect();
    let past_jumps = |pc: usize| {
        let jumps = std::iter::successors(Some(pc), |&pc| target(pc).filter(|_| ops[pc].guard.is_none()));
        jumps.take(REACH).last().unwrap_or(pc)
    };
    let leaves_a_loop = |&(pc, taken): &(usize, usize)| {
        loops
            .iter()
            .any(|body| body.contains(&pc) && body.contains(&past_jumps(taken)) != body.contains(&past_jumps(pc + 1)))
    };
    // The compiler copies a loop's test to before the loop, where only its source line shows what it is.
    let exits: Vec<_> = conditional().filter(leaves_a_loop).map(|(pc, _)| pc).collect();
    let is_copied_test = |pc: usize| {
        let follows = |exit: &usize| loops.iter().any(|body| body.contains(exit) && pc < *body.start());
        exits.iter().filter(|&&exit| ops[exit].line == ops[pc].line).any(follows)
    };

    let mut kinds = vec![BranchKind::Other; ops.len()];
    for (pc, taken) in conditional() {
        let [taken, next] = [taken, pc + 1].map(past_jumps);
        let is_guard =
            only_makes_tolerant_atomic(program, taken, next) || only_makes_tolerant_atomic(program, next, taken);
        kinds[pc] =
            match (is_guard, exits.binary_search(&pc).is_ok() || is_copied_test(pc) || leads_to_fence(program, pc)) {
                (true, true) => BranchKind::GuardedLoop,
                (true, false) => BranchKind::Guard,
                (false, true) => BranchKind::Loop,
                (false, false) => BranchKind::Other,
            };
    }
    kinds
}

/// Where a branch goes if it skips nothing: to the nearer of its successors that lie ahead.
fn body(program: &Program, pc: usize, target: usize) -> usize {
    let past_jump = |at: usize| match program.ops[at] {
        Op { action: Action::Branch(target), guard: None, .. } => target as usize,
        _ => at,
    };
    [target, pc + 1].map(past_jump).into_iter().filter(|&successor| successor > pc).min().unwrap_or(pc + 1)
}

/// Whether a conditional branch leads to an acquire fence, perhaps by further tests, and skips no effect before it.
fn leads_to_fence(program: &Program, branch: usize) -> bool {
    let (mut reached, mut effects) = (vec![branch], Vec::new());
    for visited in 0..REACH {
        let Some(&pc) = reached.get(visited) else { break };
        let op = &program.ops[pc];
        let successors = match op.action {
            Action::Compute(_) | Action::Special(..) => [Some(pc + 1), None],
            Action::Branch(target) => [Some(target as usize), op.guard.is_some().then_some(pc + 1)],
            Action::Return | Action::Exit => [None, op.guard.is_some().then_some(pc + 1)],
            _ => {
                effects.push(pc);
                continue;
            }
        };
        for successor in successors.into_iter().flatten() {
            if successor < program.ops.len() && !reached.contains(&successor) {
                reached.push(successor);
            }
        }
    }
    effects.into_iter().filter(|&pc| pc > branch).min().is_some_and(|first| match &program.ops[first].action {
        // Without optimisation, `__threadfence` is a call.
        Action::Call(call) => callee_entry(program, call).is_some_and(|entry| starts_with_fence(program, entry)),
        _ => starts_with_fence(program, first),
    })
}

fn starts_with_fence(program: &Program, pc: usize) -> bool {
    let is_effect = |op: &&Op| !matches!(op.action, Action::Compute(_) | Action::Special(..));
    match program.ops[pc..].iter().find(is_effect).map(|op| &op.action) {
        Some(Action::Fence(fence)) => fence.acquires,
        _ => false,
    }
}

fn callee_entry(program: &Program, call: &Call) -> Option<usize> {
    let Callee::At(Source::Constant(pointer)) = call.callee else { return None };
    let number = program.constants[pointer as usize][0].wrapping_sub(CODE) as usize;
    Some(program.functions.get(number)?.as_ref()?.entry as usize)
}

/// Whether such an atomic is the one effect on the way from `pc` to `end`, and comes before any further decision.
fn only_makes_tolerant_atomic(program: &Program, mut pc: usize, end: usize) -> bool {
    let (mut returns, mut has_atomic) = (Vec::new(), false);
    for _ in 0..REACH {
        let op = &program.ops[pc];
        pc = match &op.action {
            _ if pc == end => return has_atomic,
            Action::Atomic(atomic) if atomic.kind.tolerates_stale_reads() => {
                has_atomic = true;
                pc + 1
            }
            Action::Compute(_) | Action::Special(..) | Action::Unset(_) | Action::Load(..) => pc + 1,
            Action::Store(transfer, _) if transfer.address.is_in_frame() => pc + 1,
            Action::Branch(target) if op.guard.is_some() && has_atomic => body(program, pc, *target as usize),
            _ if op.guard.is_some() => return false,
            Action::Branch(target) => *target as usize,
            Action::Call(call) => {
                let Some(entry) = callee_entry(program, call) else { return false };
                returns.push(pc + 1);
                entry
            }
            Action::Return if !returns.is_empty() => returns.pop().unwrap_or_default(),
            Action::Return | Action::Exit => return has_atomic,
            _ => return false,
        };
    }
    has_atomic
}
