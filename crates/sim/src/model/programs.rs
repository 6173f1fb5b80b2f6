//! Random straight-line programs over the whole vocabulary of synchronisation.
//!
//! They have two blocks of three warps. In each warp, lanes 0 and 1 act, and lane 2 stands for all the others, which
//! only take part in barriers.

use std::fmt::{self, Write};

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

/// The last warp is a partial one.
pub const THREADS: u32 = 67;
/// The even ones are in global memory, and the odd ones in each block's shared memory.
pub const LOCATIONS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Thread(pub u32);

impl Thread {
    pub fn all() -> impl Iterator<Item = Thread> {
        (0..18).map(Thread)
    }

    /// From the simulator's number for it.
    pub fn numbered(number: u32) -> Option<Thread> {
        (number % 32 < 3).then_some(Thread(number / 32 * 3 + number % 32))
    }

    pub fn block(self) -> u32 {
        self.0 / 9
    }

    pub fn warp(self) -> u32 {
        self.0 / 3
    }

    pub fn lane(self) -> u32 {
        self.0 % 3
    }
}

/// A set of threads.
#[derive(Clone, Copy, Debug)]
pub struct Threads(u32);

impl Threads {
    fn such_that(holds: impl Fn(Thread) -> bool) -> Threads {
        Threads(Thread::all().filter(|&thread| holds(thread)).fold(0, |set, thread| set | 1 << thread.0))
    }

    pub fn has(self, thread: Thread) -> bool {
        self.0 >> thread.0 & 1 == 1
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    Cta,
    Gpu,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Order {
    Weak,
    NonCoherent,
    Volatile,
    Relaxed(Scope),
    Acquire(Scope),
    Release(Scope),
    AcqRel(Scope),
    Sc(Scope),
}

/// What becomes of a value that is read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Stored,
    BranchedOn,
    Polled,
    Dropped,
}

#[derive(Clone, Copy, Debug)]
pub enum Statement {
    Load {
        location: usize,
        order: Order,
        fate: Fate,
    },
    Store {
        location: usize,
        order: Order,
    },
    /// It is a `red` if its value is dropped.
    Atomic {
        location: usize,
        order: Order,
        fate: Fate,
    },
    Fence(Order),
    /// Of the whole block.
    Barrier,
    /// Of two warps. Those in `leavers` arrive without waiting.
    NamedBarrier {
        id: usize,
        leavers: Threads,
    },
    /// With its mask, of lanes 0, 1 and the others.
    SyncWarp(u32),
    Copy {
        to: usize,
        from: usize,
    },
    Commit,
    WaitGroup(usize),
    Arrive {
        mbarrier: usize,
        after_copies: bool,
    },
    Wait {
        mbarrier: usize,
    },
    Exit,
}

pub struct Program {
    /// Each with the threads that run it, unless they have exited.
    pub statements: Vec<(Threads, Statement)>,
    /// The arrivals that each mbarrier takes, in each block.
    mbarriers: Vec<[usize; 2]>,
    /// All statements claim one source line, so that they share their sites.
    is_one_line: bool,
}

struct Generator {
    random: TestRng,
    program: Program,
    exited: Threads,
    named_barriers: usize,
    turn: usize,
}

impl Generator {
    fn below(&mut self, limit: usize) -> usize {
        self.random.next_u32() as usize % limit
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn scope(&mut self) -> Scope {
        self.pick(&[Scope::Cta, Scope::Gpu, Scope::Gpu, Scope::Gpu])
    }

    /// A running thread that acts, mostly one near `near`.
    fn actor(&mut self, near: Thread) -> Thread {
        let distance = self.below(3);
        let is_near = |each: &Thread| [each.warp() == near.warp(), each.block() == near.block(), true][distance];
        let actors: Vec<_> =
            Thread::all().filter(|&each| each.lane() < 2 && !self.exited.has(each)).filter(is_near).collect();
        if actors.is_empty() { self.actor(near) } else { self.pick(&actors) }
    }

    /// Mostly the thread alone.
    fn with_others(&mut self, thread: Thread) -> Threads {
        let others: Vec<_> =
            (0..self.pick(&[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 3])).map(|_| self.actor(thread)).collect();
        Threads::such_that(|each| each == thread || others.contains(&each))
    }

    fn add(&mut self, thread: Thread, statement: Statement) {
        let threads = self.with_others(thread);
        self.program.statements.push((threads, statement));
    }

    fn read(&mut self, location: usize, is_plain: bool) -> Statement {
        let (scope, fate) = (
            self.scope(),
            self.pick(&[Fate::Stored, Fate::Stored, Fate::BranchedOn, Fate::Polled, Fate::Polled, Fate::Dropped]),
        );
        let order = match self.below(if is_plain { 24 } else { 5 }) {
            0 | 1 => {
                let order = self.pick(&[Order::Relaxed(scope), Order::Acquire(scope), Order::AcqRel(scope)]);
                return Statement::Atomic {
                    location,
                    order,
                    fate: self.pick(&[Fate::Stored, Fate::BranchedOn, Fate::Polled]),
                };
            }
            2 => Order::Volatile,
            3 => Order::Relaxed(scope),
            4 => Order::Acquire(scope),
            5 if location.is_multiple_of(2) => Order::NonCoherent,
            _ => Order::Weak,
        };
        Statement::Load { location, order, fate }
    }

    fn write(&mut self, location: usize, is_plain: bool) -> Statement {
        let scope = self.scope();
        let order = self.pick(&[Order::Relaxed(scope), Order::Release(scope)]);
        match self.below(if is_plain { 20 } else { 5 }) {
            0 | 1 => Statement::Atomic { location, order, fate: self.pick(&[Fate::Stored, Fate::Dropped]) },
            2 => Statement::Store { location, order: Order::Volatile },
            3 | 4 => Statement::Store { location, order },
            _ => Statement::Store { location, order: Order::Weak },
        }
    }

    fn touch(&mut self, thread: Thread) {
        // Most accesses to a location are in neighbouring turns, so that one hand-over decides whether they race.
        let recent = (self.turn + self.below(2)) % (LOCATIONS - 2);
        let (any, from) = (self.below(LOCATIONS - 2), 2 * self.below(LOCATIONS / 2 - 1));
        let location = self.pick(&[recent, recent, recent, any]);
        match self.below(20) {
            0 => {
                self.add(thread, Statement::Copy { to: location | 1, from });
                for statement in [Statement::Commit, Statement::WaitGroup(self.pick(&[0, 0, 1]))] {
                    if self.below(4) > 0 {
                        self.add(thread, statement);
                    }
                }
            }
            1..9 => {
                let statement = self.read(location, true);
                self.add(thread, statement)
            }
            _ => {
                let statement = self.write(location, true);
                self.add(thread, statement)
            }
        }
    }

    fn maybe_fence(&mut self, thread: Thread) {
        let scope = self.scope();
        let order = self.pick(&[
            Order::Sc(scope),
            Order::Sc(scope),
            Order::AcqRel(scope),
            Order::Acquire(scope),
            Order::Release(scope),
        ]);
        if self.below(6) > 0 {
            self.add(thread, Statement::Fence(order));
        }
    }

    /// Something that may order what `from` has done before what `to` does next.
    fn hand_over(&mut self, from: Thread, to: Thread) {
        let in_block = Threads::such_that(|each| each.block() == from.block());
        match self.below(if from.block() == to.block() { 9 } else { 4 }) {
            0..4 => {
                let (flag, signaller) = (LOCATIONS - 1 - self.pick(&[0, 1, 1, 1, 3]), self.actor(from));
                self.maybe_fence(from);
                let signaller = if signaller.block() == from.block() && self.below(3) == 0 { signaller } else { from };
                if signaller != from {
                    self.hand_over(from, signaller);
                }
                for _ in 0..self.pick(&[1, 1, 2]) {
                    let writer = self.actor(from);
                    let (statement, writer) =
                        (self.write(flag, false), self.pick(&[signaller, signaller, signaller, writer]));
                    self.add(writer, statement);
                }
                for _ in 0..self.pick(&[1, 1, 2]) {
                    let statement = self.read(flag, false);
                    self.add(to, statement);
                }
                self.maybe_fence(to);
            }
            4 | 5 if from.warp() == to.warp() => {
                let mask = self.pick(&[0b111, 0b111, 0b011, 0b101, 0b110]);
                let threads = Threads::such_that(|each| each.warp() == from.warp() && mask >> each.lane() & 1 == 1);
                self.program.statements.push((threads, Statement::SyncWarp(mask)));
            }
            4 | 5 if self.named_barriers < 15 => {
                self.named_barriers += 1;
                let leaver = self.pick(&[from.warp(), from.warp(), to.warp(), u32::MAX]);
                let statement = Statement::NamedBarrier {
                    id: self.named_barriers,
                    leavers: Threads::such_that(|each| each.warp() == leaver),
                };
                self.program
                    .statements
                    .push((Threads::such_that(|each| [from.warp(), to.warp()].contains(&each.warp())), statement));
            }
            6 if !self.exited.has(from) => {
                let (mbarrier, arrivers, waiters) =
                    (self.program.mbarriers.len(), self.with_others(from), self.with_others(to));
                let count = |block| Thread::all().filter(|&each| arrivers.has(each) && each.block() == block).count();
                self.program.mbarriers.push([0, 1].map(count));
                let after_copies = self.below(3) == 0;
                self.program.statements.push((arrivers, Statement::Arrive { mbarrier, after_copies }));
                if self.below(2) == 0 {
                    self.touch(from);
                }
                let waiters = Threads::such_that(|each| waiters.has(each) && count(each.block()) > 0);
                self.program.statements.push((waiters, Statement::Wait { mbarrier }));
            }
            _ => self.program.statements.push((in_block, Statement::Barrier)),
        }
    }
}

impl Program {
    pub fn random(seed: u64) -> Program {
        let mut bytes = [7; 32];
        bytes[..8].copy_from_slice(&seed.to_le_bytes());
        let program = Program {
            statements: vec![(Threads(u32::MAX), Statement::Barrier)],
            mbarriers: Vec::new(),
            is_one_line: seed.is_multiple_of(2),
        };
        let mut generator = Generator {
            random: TestRng::from_seed(RngAlgorithm::ChaCha, &bytes),
            program,
            exited: Threads(0),
            named_barriers: 0,
            turn: 0,
        };
        generator.turn = generator.below(LOCATIONS);
        let mut thread = Thread(generator.below(18) as u32);
        thread = generator.actor(thread);
        for _ in 0..2 + generator.below(5) {
            (0..generator.pick(&[0, 1, 2, 3])).for_each(|_| generator.touch(thread));
            let next = generator.actor(thread);
            if next != thread && generator.below(8) == 0 {
                generator.exited.0 |= 1 << thread.0;
                generator.program.statements.push((Threads(1 << thread.0), Statement::Exit));
            }
            generator.hand_over(thread, next);
            generator.turn += 1;
            thread = next;
            generator.touch(thread);
        }
        generator.program
    }

    pub fn ptx(&self) -> String {
        let mut text =
            String::from(".version 8.6\n.target sm_90\n.address_size 64\n.file 1 \"k.cu\"\n.global .u64 sink[192];\n");
        for location in 0..LOCATIONS {
            writeln!(text, ".{} .u32 x{location};", space(location)).unwrap();
        }
        text += ".shared .u64 mbarriers[64];\n.entry k() {\n.reg .b32 %me, %number, %t, %v<256>;\n.reg .b64 %sink, %wide;\n.reg .pred %p, %q;\n";
        text += if self.is_one_line { ".loc 1 1 0\n" } else { "" };
        text += "mov.u32 %t, %ctaid.x; mov.u32 %number, %tid.x; mad.lo.u32 %number, %t, 96, %number;
                 mov.u64 %sink, sink; mad.wide.u32 %sink, %number, 8, %sink;
                 and.b32 %t, %number, 31; min.u32 %t, %t, 2; shr.u32 %me, %number, 5; mad.lo.u32 %t, %me, 3, %t;
                 shl.b32 %me, 1, %t;\n";
        for (number, counts) in self.mbarriers.iter().enumerate() {
            for (block, count) in counts.iter().enumerate() {
                writeln!(
                    text,
                    "setp.eq.u32 %p, %number, {}; @%p mbarrier.init.shared.b64 [mbarriers+{}], {count};",
                    96 * block,
                    8 * number
                )
                .unwrap();
            }
        }
        for (number, &(threads, statement)) in self.statements.iter().enumerate() {
            writeln!(text, "AGAIN{number}: {} {}", is_among("%p", threads), instructions(number, threads, statement))
                .unwrap();
        }
        text + "ret;\n}\n"
    }
}

fn space(location: usize) -> &'static str {
    ["global", "shared"][location % 2]
}

fn is_among(predicate: &str, threads: Threads) -> String {
    format!("and.b32 %t, %me, {}; setp.ne.u32 {predicate}, %t, 0;", threads.0)
}

fn modifiers(order: Order) -> String {
    let (name, scope) = match order {
        Order::Weak => return String::new(),
        Order::NonCoherent => return ".nc".into(),
        Order::Volatile => return ".volatile".into(),
        Order::Relaxed(scope) => ("relaxed", scope),
        Order::Acquire(scope) => ("acquire", scope),
        Order::Release(scope) => ("release", scope),
        Order::AcqRel(scope) => ("acq_rel", scope),
        Order::Sc(scope) => ("sc", scope),
    };
    format!(".{name}.{}", if scope == Scope::Cta { "cta" } else { "gpu" })
}

/// `%p` holds in the threads that run the statement. No two writes give a location the same value.
fn instructions(number: usize, threads: Threads, statement: Statement) -> String {
    let use_of = |fate| match fate {
        Fate::Stored => format!("cvt.u64.u32 %wide, %v{number}; @%p st.global.u64 [%sink], %wide;"),
        Fate::BranchedOn => format!("setp.eq.and.u32 %q, %v{number}, 0, %p; @%q st.global.u64 [%sink], 1;"),
        // The loop never goes round, since no write gives this value.
        Fate::Polled => format!("setp.eq.and.u32 %q, %v{number}, -1, %p; @%q bra AGAIN{number};"),
        Fate::Dropped => String::new(),
    };
    let at = |location, order| format!("{}.{}", modifiers(order), space(location));
    match statement {
        Statement::Load { location, order, fate } => {
            format!("@%p ld{}.u32 %v{number}, [x{location}]; {}", at(location, order), use_of(fate))
        }
        Statement::Store { location, order } => {
            format!("add.u32 %t, %number, {}; @%p st{}.u32 [x{location}], %t;", 256 * number, at(location, order))
        }
        Statement::Atomic { location, order, fate: Fate::Dropped } => {
            format!("@%p red{}.add.u32 [x{location}], 0x100000;", at(location, order))
        }
        Statement::Atomic { location, order, fate } => {
            format!("@%p atom{}.add.u32 %v{number}, [x{location}], 0x100000; {}", at(location, order), use_of(fate))
        }
        Statement::Fence(order) => format!("@%p fence{};", modifiers(order)),
        Statement::Barrier => "@%p barrier.sync 0;".into(),
        Statement::NamedBarrier { id, leavers } => format!(
            "{} @%q barrier.arrive {id}, 64; {} @%q barrier.sync {id}, 64;",
            is_among("%q", leavers),
            is_among("%q", Threads(threads.0 & !leavers.0))
        ),
        Statement::SyncWarp(mask) => format!("@%p bar.warp.sync {};", mask | if mask & 4 == 0 { 0 } else { !3 }),
        Statement::Copy { to, from } => format!("@%p cp.async.ca.shared.global [x{to}], [x{from}], 4;"),
        Statement::Commit => "@%p cp.async.commit_group;".into(),
        Statement::WaitGroup(pending) => format!("@%p cp.async.wait_group {pending};"),
        Statement::Arrive { mbarrier, after_copies: true } => {
            format!("@%p cp.async.mbarrier.arrive.noinc.shared.b64 [mbarriers+{}];", 8 * mbarrier)
        }
        Statement::Arrive { mbarrier, .. } => {
            format!("@%p mbarrier.arrive.shared.b64 _, [mbarriers+{}];", 8 * mbarrier)
        }
        Statement::Wait { mbarrier } => format!(
            "@!%p bra AFTER{number}; WAIT{number}: mbarrier.test_wait.parity.shared.b64 %q, [mbarriers+{}], 0;
             @!%q bra WAIT{number}; mov.u32 %t, %clock; AFTER{number}:",
            8 * mbarrier
        ),
        Statement::Exit => "@%p exit;".into(),
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.statements.iter().try_for_each(|(threads, statement)| {
            let numbers: Vec<_> = Thread::all().filter(|&each| threads.has(each)).map(|each| each.0).collect();
            writeln!(f, "{numbers:?} {statement:?}")
        })
    }
}
