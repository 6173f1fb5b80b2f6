//! The model and the rules, driven by commands with no socket and no program.

mod fake;

use warpcheck_diagnostics::{AccessKind, Confidence, Ending, Kind};

use self::fake::{MACHINE_BYTES, OUT, PAGEABLE, Program};
use crate::command::Command::{self, *};
use crate::command::StreamHandle::{self, Legacy};
use crate::command::{CopyKind, Deallocator, EventHandle, Extent, PitchedPointer, Place, Pointer, Submission};
use crate::model::{Failure, Status};

/// What one launch of `bump` touches.
const ROW: u64 = 128;
const SYNC: Submission = Submission { stream: Legacy, is_async: false };

fn zero(pointer: Pointer, bytes: u64) -> Command {
    let to = PitchedPointer { pointer, ..PitchedPointer::default() };
    Memset { to, extent: Extent::flat(bytes), value: 0, value_argument: 1, submission: SYNC }
}

fn copy(to: Pointer, from: Pointer, bytes: u64, submission: Submission) -> Command {
    Copy { to: Place::Memory(to, 0), from: Place::Memory(from, 1), bytes, kind: Ok(CopyKind::Default), submission }
}

fn malloc(program: &mut Program, bytes: u64) -> Pointer {
    Pointer(program.create(Malloc { out: OUT, bytes }))
}

fn managed(program: &mut Program, bytes: u64) -> Pointer {
    Pointer(program.create(MallocManaged { out: OUT, bytes, flags: 1 }))
}

fn stream(program: &mut Program) -> StreamHandle {
    StreamHandle::Created(program.create(CreateStream { out: OUT, flags: 0, priority: 0 }))
}

#[test]
fn a_list_of_commands_can_be_run_again() {
    let mut program = Program::new();
    let x = malloc(&mut program, ROW);
    let list = [program.bump(x, Legacy), copy(PAGEABLE, x, ROW, SYNC)];
    program.run([zero(x, ROW)].into_iter().chain(list.clone()).chain(list));
    assert_eq!(program.load(PAGEABLE, 31), 2);
    program.run([Free { pointer: x, by: Deallocator::Free }]);
    program.end(Some(Ending::SUCCESS));
    assert_eq!(program.kinds(), []);
}

#[test]
fn a_failed_call_is_a_finding_and_the_last_error() {
    let mut program = Program::new();
    let x = malloc(&mut program, ROW);
    let invalid = Status::InvalidValue as u64;
    let commands = [zero(x, ROW + 1), PeekAtLastError, GetLastError, GetLastError];
    assert_eq!(commands.map(|command| program.call(command)), [invalid, invalid, invalid, 0]);
    assert_eq!((program.kinds(), program.findings()[0].object.as_deref()), (vec![Kind::ApiError], Some("x")));
}

#[test]
fn two_streams_race_unless_an_event_orders_them() {
    for is_ordered in [true, false] {
        let mut program = Program::new();
        let (x, y) = (malloc(&mut program, ROW), malloc(&mut program, ROW));
        let (first, second) = (stream(&mut program), stream(&mut program));
        let event = EventHandle(program.create(CreateEvent { out: OUT, flags: 0 }));
        let launch = program.bump(x, first);
        program.run([zero(x, ROW), launch, RecordEvent { event, stream: first, flags: 0 }]);
        program.run(is_ordered.then_some(WaitForEvent { stream: second, event, flags: 0 }));
        program.run([copy(y, x, ROW, Submission { stream: second, is_async: true })]);
        assert_eq!(program.kinds(), [Kind::StreamRace][..usize::from(!is_ordered)]);

        for race in program.findings() {
            assert_eq!((race.kernel.as_deref(), race.object.as_deref()), (Some("bump"), Some("x")));
            let lines: Vec<_> = race.accesses.iter().map(|each| race.locations[each.location.unwrap()].line).collect();
            assert!(lines[0] > lines[1]);
            assert_eq!([race.accesses[0].kind, race.accesses[1].kind], [AccessKind::Read, AccessKind::Write]);
        }
    }
}

#[test]
fn races_are_partly_checked_once_a_forgotten_operation_could_matter() {
    let mut program = Program::new();
    let (x, y) = (malloc(&mut program, 2000), malloc(&mut program, 2000));
    let [first, second] = [(); 2].map(|()| Submission { stream: stream(&mut program), is_async: true });
    program.run([zero(y, 2000)]);
    program.run((0..2000).map(|at| copy(Pointer(x.0 + at), y, 1, first)));
    assert_eq!(program.partly_checked(), []);
    program.run([copy(x, y, 1, second)]);
    assert_eq!((program.kinds(), program.partly_checked()), (vec![], vec![Kind::StreamRace]));
}

#[test]
fn the_host_races_only_with_the_part_that_is_in_flight() {
    let mut program = Program::new();
    let (x, pinned) =
        (malloc(&mut program, ROW), Pointer(program.create(MallocPinned { out: OUT, bytes: 64 * ROW, flags: 0 })));
    let upload = |row: u64| copy(x, Pointer(pinned.0 + row * ROW), ROW, Submission { stream: Legacy, is_async: true });
    program.run([upload(40), upload(3)]);
    [0, 4 * 32, 41 * 32].into_iter().for_each(|index| program.store(pinned, index, 1));
    assert_eq!(program.kinds(), []);
    program.store(pinned, 3 * 32, 1);
    program.store(pinned, 41 * 32 - 1, 1);
    assert_eq!(program.kinds(), [Kind::StreamRace; 2]);
}

#[test]
fn unwritten_bytes_that_are_copied_back_are_certain_only_once_read() {
    let mut program = Program::new();
    let x = malloc(&mut program, 2 * ROW);
    program.run([zero(x, ROW), copy(PAGEABLE, x, 2 * ROW, SYNC)]);
    for (index, confidence) in [(31, Confidence::Suspected), (32, Confidence::Certain)] {
        program.load(PAGEABLE, index);
        assert_eq!((program.kinds(), program.findings()[0].confidence), (vec![Kind::UninitializedRead], confidence));
    }
}

/// The launch fetches none of the pages that the host has written.
#[test]
fn the_hosts_writes_to_managed_memory_count_where_no_kernel_has_looked() {
    const FAR: u64 = 40_000;
    let mut program = Program::new();
    let x = managed(&mut program, 4 * (FAR + 2));
    (0..32).chain([FAR]).for_each(|index| program.store(x, index, 7));
    let launch = program.bump(x, Legacy);
    program.run([launch, SynchronizeDevice]);
    assert_eq!([program.load(x, 0), program.load(x, FAR)], [8, 7]);
    assert_eq!(program.kinds(), []);
    program.load(x, FAR + 1);
    assert_eq!(program.kinds(), [Kind::UninitializedRead]);
}

#[test]
fn managed_memory_is_oversized_only_if_the_host_leaves_the_rest_alone_too() {
    for host_uses_the_rest in [true, false] {
        let mut program = Program::new();
        let x = managed(&mut program, 4 * ROW);
        let launch = program.bump(x, Legacy);
        program.run([zero(x, ROW), launch, SynchronizeDevice]);
        program.store(x, if host_uses_the_rest { 100 } else { 1 }, 5);
        program.load(x, 0);
        program.run([Free { pointer: x, by: Deallocator::Free }]);
        program.end(Some(Ending::SUCCESS));
        assert_eq!(program.kinds(), [Kind::OversizedAllocation][..usize::from(!host_uses_the_rest)]);
    }
}

#[test]
fn a_result_that_is_never_read_names_its_kernel() {
    let mut program = Program::new();
    let x = malloc(&mut program, ROW);
    let launch = program.bump(x, Legacy);
    program.run([zero(x, ROW), launch]);
    program.end(Some(Ending::SUCCESS));
    assert_eq!(program.kinds(), [Kind::LostResult, Kind::Leak]);
    assert_eq!(program.findings()[0].kernel.as_deref(), Some("bump"));
}

#[test]
fn an_allocation_may_exceed_the_machine_until_all_of_it_is_touched() {
    let mut program = Program::new();
    let x = malloc(&mut program, 16 * MACHINE_BYTES);
    let last_row = Pointer(x.0 + 16 * MACHINE_BYTES - ROW);
    let launch = program.bump(last_row, Legacy);
    program.run([zero(last_row, ROW), launch, copy(PAGEABLE, last_row, ROW, SYNC)]);
    assert_eq!((program.load(PAGEABLE, 0), program.kinds()), (1, vec![]));
    let call = program.next_line();
    let outcome = program.execute(&call, &copy(PAGEABLE, x, 16 * MACHINE_BYTES, SYNC));
    assert!(matches!(outcome, Err(Failure::Unable(reason)) if reason.contains("1,024 MiB")));
}

#[test]
fn a_program_that_is_cut_short_leaks_only_if_much_has_piled_up() {
    for (count, bytes, leaks) in [(8, 1 << 30, 1), (7, 1 << 30, 0), (8, 1 << 20, 0), (141, 1 << 30, 1)] {
        let mut program = Program::new();
        let call = program.next_line();
        let made = (0..count).take_while(|_| program.execute(&call, &Malloc { out: OUT, bytes }).is_ok()).count();
        program.end(None);
        assert_eq!((made, program.findings().iter().map(|leak| leak.count).sum()), (count.min(140), leaks));
    }
}
