//! Races in global and shared memory: two accesses to one byte, one of them a write, that nothing orders.
//!
//! It is FastTrack's idea: each cell keeps its last plain write and compares every access with it by
//! happens-before, so the order in which threads happened to run hides nothing.
//!
//! FastTrack also keeps every concurrent read. Here a cell keeps two: the latest, and the unordered one from
//! furthest away (another block, else another warp, else another lane). Where threads synchronise only through
//! barriers of whole blocks or warps, a write that races with any read races with one of those two. With flags
//! or locks, a race with a third reader can be missed. Atomic and volatile writes are kept in the same way.
//!
//! One race is forgiven: the plain read with which a compare-and-swap loop makes its first guess, as in the
//! programming guide's own `atomicAdd` for doubles. A line counts as guessing once a warp follows its read with
//! such an atomic on the same cell, which may be after the race was seen, so the log decides at the end.

use rustc_hash::FxHashMap;
use warpcheck_diagnostics::{AccessKind, Finding, Kind, Witness};

use super::shadow::{PAGE_BYTES, Page, Record, Shadow};
use super::{Access, EventContext, Log, Mode, Observer};
use crate::isa::lanes::{self, WARP};
use crate::isa::program::Scope;
use crate::memory::address::{self, Window};

#[derive(Default)]
pub struct Races {
    global: Shadow,
    /// By block.
    shared: FxHashMap<u32, Shadow>,
}

impl Observer for Races {
    fn accessed(&mut self, context: &mut EventContext<'_>, log: &mut Log, access: &Access<'_>) {
        let is_shared = matches!(address::window(access.addresses[lanes::first(access.mask)]), Window::Shared(_));
        let shadow = if is_shared { self.shared.entry(context.block.index).or_default() } else { &mut self.global };
        let record = Record::new(context.warp.now(context.block, 0), context.line, access.mode, access.scope);
        let mut check = Check { context, log, access, lane: 0, record };

        let mut remaining = access.mask;
        while remaining != 0 {
            let first = access.addresses[lanes::first(remaining)];
            let in_page = remaining & lanes::such_that(|lane| (access.addresses[lane] ^ first) < PAGE_BYTES);
            let page = shadow.page(first, access.bytes);

            let is_plain_addition = matches!(access.mode, Mode::Update { commutes: true, .. })
                && page.cell_shift == 2
                && page.reads[0].is_empty()
                && !check.context.warp.may_have_learnt(check.context.block);
            for lane in lanes::each(in_page) {
                (check.lane, check.record) = (lane, record.by_thread(record.epoch.thread + lane as u32));
                let start = (access.addresses[lane] % PAGE_BYTES) as usize >> page.cell_shift;
                if !(is_plain_addition && check.joins_additions(page, start)) {
                    for cell in start..start + (access.bytes >> page.cell_shift) as usize {
                        check.cell(page, cell);
                    }
                }
            }
            remaining &= !in_page;
        }
    }

    fn block_ended(&mut self, block: u32, is_alone: bool) {
        self.shared.remove(&block);
        if is_alone {
            self.global = Shadow::default();
        }
    }
}

struct Check<'a, 's> {
    context: &'a mut EventContext<'s>,
    log: &'a mut Log,
    access: &'a Access<'a>,
    lane: usize,
    record: Record,
}

#[inline]
fn get(list: &[Record], cell: usize) -> Record {
    list.get(cell).copied().unwrap_or_default()
}

#[inline(always)]
fn set(list: &mut Vec<Record>, cells: usize, cell: usize, record: Record) {
    if list.is_empty() && record.is_present() {
        list.resize(cells, Record::default());
    }
    if let Some(entry) = list.get_mut(cell) {
        *entry = record;
    }
}

impl Check<'_, '_> {
    #[inline]
    fn cell(&mut self, page: &mut Page, cell: usize) {
        let (cells, mode, is_strong) = (page.cells(), self.access.mode, self.access.scope.is_some());
        let mut repeats = self.compare(get(&page.writes, cell));
        if mode == Mode::Write && !is_strong && page.has_only_plain_writes() {
            return set(&mut page.writes, cells, cell, if repeats { self.record.repeating() } else { self.record });
        }
        if !page.strong_writes[0].is_empty() {
            let updates = page.strong_writes.each_ref().map(|list| get(list, cell));
            for earlier in updates.into_iter().take(if self.has_seen_all(updates[0]) { 1 } else { 2 }) {
                repeats |= self.compare(earlier);
                if mode == Mode::Read && self.is_safe_beside(earlier) && self.is_unordered(earlier) {
                    self.context.warp.observe(self.lane, earlier.epoch);
                }
            }
        }
        if mode == Mode::Read {
            return self.keep_two(&mut page.reads, cells, cell);
        }
        for list in &page.reads {
            self.compare_as_write(get(list, cell), repeats);
        }

        let record = if repeats { self.record.repeating() } else { self.record };
        let none = Record::default();
        if !is_strong {
            set(&mut page.writes, cells, cell, record);
            page.reads.iter_mut().chain(&mut page.strong_writes).for_each(|list| set(list, cells, cell, none));
        } else {
            self.keep_two(&mut page.strong_writes, cells, cell);
        }
    }

    /// What `cell` does, in a histogram's usual case: in a page that nobody has read, the cell's additions so far are
    /// this very one, by threads of the block that nothing has ordered since. Says whether it is that case.
    #[inline(always)]
    fn joins_additions(&self, page: &mut Page, cell: usize) -> bool {
        let own = self.record.epoch.thread;
        let is_alike = |earlier: Record| {
            !earlier.is_present()
                | ((earlier.by_thread(own) == self.record) & self.context.block.threads.contains(&earlier.epoch.thread))
        };
        let distance = |earlier: Record| {
            let apart = earlier.epoch.thread ^ own;
            u8::from(earlier.is_present()) * (u8::from(apart > 0) + u8::from(apart >= WARP as u32))
        };
        let [latest, other] = &mut page.strong_writes;
        let (Some(latest), Some(other)) = (latest.get_mut(cell), other.get_mut(cell)) else { return false };
        let joins = is_alike(*latest) && is_alike(*other) && !self.is_unordered(get(&page.writes, cell));
        if joins {
            if distance(*latest) > distance(*other) {
                *other = *latest;
            }
            *latest = self.record;
        }
        joins
    }

    #[inline(always)]
    fn is_unordered(&self, earlier: Record) -> bool {
        let is_strong_write = earlier.writes() && earlier.scope().is_some();
        earlier.is_present()
            && !self.context.warp.follows(self.context.block, self.lane, earlier.epoch, is_strong_write)
    }

    /// A thread that used an atomic's old value can tell that it came last, and may then reset the counter.
    /// It is trusted to read the counter only if it has fenced, because unoptimised code uses every old value.
    fn has_seen_all(&self, latest: Record) -> bool {
        let is_trusted = self.access.mode != Mode::Read || self.context.warp.has_fenced(self.context.block, self.lane);
        latest.is_observed() && is_trusted && !self.is_unordered(latest)
    }

    /// Both are atomic or volatile, and each one's scope holds the other's thread.
    #[inline]
    fn is_safe_beside(&self, earlier: Record) -> bool {
        match earlier.scope().zip(self.access.scope) {
            Some((Scope::Device, Scope::Device)) => true,
            Some(_) => self.context.block.threads.contains(&earlier.epoch.thread),
            None => false,
        }
    }

    /// Compares with an earlier write, and says whether this one merely repeats its value.
    #[inline(always)]
    fn compare(&mut self, earlier: Record) -> bool {
        if self.is_safe_beside(earlier) || !self.is_unordered(earlier) {
            return false;
        }
        let repeats = self.access.mode == Mode::Write && lanes::has(self.access.unchanged, self.lane);
        self.report(earlier, repeats || (self.access.mode == Mode::Read && earlier.repeats()));
        repeats
    }

    #[inline(always)]
    fn compare_as_write(&mut self, read: Record, repeats: bool) {
        if !read.is_present() {
            return;
        }
        let is_own_warps = read.epoch.thread / WARP as u32 == self.record.epoch.thread / WARP as u32;
        if self.record.checks_a_guess() && is_own_warps {
            self.log.note_guess(read.line());
        }
        if !self.is_safe_beside(read) && self.is_unordered(read) {
            self.report(read, repeats);
        }
    }

    #[inline(always)]
    fn keep_two(&self, lists: &mut [Vec<Record>; 2], cells: usize, cell: usize) {
        let distance = |earlier: Record| match earlier.epoch.thread {
            _ if !self.is_unordered(earlier) => 0,
            thread if !self.context.block.threads.contains(&thread) => 3,
            thread if thread / WARP as u32 != self.record.epoch.thread / WARP as u32 => 2,
            _ => 1,
        };
        let (latest, other) = (get(&lists[0], cell), get(&lists[1], cell));
        let (near, far) = (distance(latest), distance(other));
        if near > far {
            set(&mut lists[1], cells, cell, latest);
        }
        set(&mut lists[0], cells, cell, self.record);
    }

    #[cold]
    fn report(&mut self, earlier: Record, is_same_value: bool) {
        let (context, later, address) = (&*self.context, self.record, self.access.addresses[self.lane]);
        let kind = match address::window(address) {
            Window::Shared(slot) if is_same_value && context.launch.program.shared[slot].is_reserved => return,
            _ if is_same_value => Kind::SameValueRace,
            Window::Shared(_) => Kind::SharedRace,
            _ => Kind::GlobalRace,
        };
        let guess = [(earlier, later), (later, earlier)]
            .into_iter()
            .find(|(read, write)| !read.writes() && write.checks_a_guess());
        let lines = [earlier.line().min(later.line()), earlier.line().max(later.line())];
        let key = (kind, lines, 2 * context.object_number(address) + u64::from(guess.is_some()));
        guess.into_iter().for_each(|(read, _)| self.log.forgive_if_guess(key, read.line()));
        self.log
            .report(context, key, 1, || describe(context, kind, [earlier, later], address, self.access.element_bytes));
    }
}

fn describe(context: &EventContext<'_>, kind: Kind, pair: [Record; 2], address: u64, element_bytes: u32) -> Finding {
    let launch = context.launch;
    let noun = |record: Record| match (record.scope(), record.writes()) {
        (None, false) => "read",
        (None, true) => "write",
        (Some(_), false) => "atomic or volatile read",
        (Some(_), true) => "atomic or volatile write",
    };
    let [earlier, later] = pair;
    let in_one_block = context.block.threads.contains(&earlier.epoch.thread);
    let in_one_warp = earlier.epoch.thread / WARP as u32 == later.epoch.thread / WARP as u32;
    let whose = if in_one_warp {
        "two threads of one warp"
    } else if in_one_block {
        "two threads of one block"
    } else {
        "two blocks"
    };
    let clause = match (kind, earlier.writes() && later.writes()) {
        (Kind::SameValueRace, _) => "write the same value to",
        (_, true) => "write",
        _ => "read and write",
    };
    let message = format!(
        "in `{}`, {whose} {clause} {} with nothing to order them",
        launch.program.name,
        launch.name_object(address)
    );
    let lines = pair.map(|record| {
        launch.location(record.line()).labelled(format!(
            "{} by {}",
            noun(record),
            launch.name_thread(record.epoch.thread)
        ))
    });
    let accesses = pair.iter().enumerate().map(|(location, record)| {
        let kind = if record.writes() { AccessKind::Write } else { AccessKind::Read };
        launch.access(kind, record.epoch.thread, location)
    });
    let finding = Finding::new(Witness::Cpu, kind, message)
        .in_kernel(&launch.program.name)
        .about_object(&launch.name_object(address))
        .with_accesses(accesses)
        .at(lines)
        .note(format!("for example at {}", context.element(address, element_bytes)))
        .near_address(address);
    match kind {
        Kind::SameValueRace => {
            finding.help("it is harmless while the values are equal; let one thread write, or waive it")
        }
        _ if address::window(address) == Window::Shared(0) && launch.program.shared[0].is_aliased => finding.note(
            "all `extern __shared__` arrays start at the same address; \
             to have two, split one with offsets",
        ),
        _ if earlier.scope().is_some() != later.scope().is_some() && kind == Kind::GlobalRace => finding.help(
            "an atomic is safe only beside other atomics; \
             make the plain access in another launch, or in a memset or a copy",
        ),
        _ if earlier.scope().is_some() && later.scope().is_some() => {
            finding.help("an atomic of block scope does not hold against other blocks; drop the `_block`")
        }
        Kind::GlobalRace if !in_one_block => finding
            .note("between blocks, a flag or a lock orders accesses only if __threadfence() comes before it is set"),
        _ => finding,
    }
}
