//! Runs a launch whose threads communicate under further schedules.
//!
//! The first schedule's results are the launch's. The others add the faults that only they bring about, and show
//! whether the results depend on the order.

use warpcheck_diagnostics::{Confidence, Finding, Kind, Location, Witness};

use super::LaunchRequest;
use super::attempts::{Attempts, FinalAttempt};
use super::context::Interrupt;
use super::schedule::Schedule;
use super::workers::Attempt;
use crate::check::Log;
use crate::isa::program::Program;
use crate::memory::Label;
use crate::memory::pages::PAGE_BYTES;
use crate::memory::transaction::Results;
use crate::{AllocationId, Simulator};

/// The further schedules of one launch take about this many steps in all, so a larger launch gets fewer.
const STEPS: u64 = 6_000_000;
/// How many launches of one kernel get further schedules.
const LAUNCHES: u32 = 4;
/// Threads wait longer for each other under some schedules. One that takes this many times the first is given up.
const SLOWDOWN: u64 = 8;
const LEAST_BUDGET: u64 = 1_000_000;

/// A line of the user's own at which a thread used what an atomic or a flag gave it.
pub fn communicating_line(attempt: &Attempt, program: &Program) -> Option<Location> {
    let lines = attempt.workers.iter().flat_map(|worker| &worker.communicating_lines);
    let line = lines.filter(|line| !program.library_lines[line.0 as usize]).min()?;
    let (file, line) = &program.lines[line.0 as usize];
    Some(Location::new(file, *line))
}

/// The further schedules for a launch that took `steps` under the first.
pub fn schedules(request: &LaunchRequest<'_>, steps: u64) -> &'static [Schedule] {
    let explorations = &request.kernel.explorations;
    let count = if explorations.get() < LAUNCHES { (STEPS / steps.max(1)) as usize } else { 0 };
    explorations.set(explorations.get() + u32::from(count > 0));
    &Schedule::OTHERS[..count.min(Schedule::OTHERS.len())]
}

fn is_same_fault(known: &Finding, new: &Finding) -> bool {
    let has = |at: &Location| known.locations.iter().any(|other| other.same_line(at));
    known.kind == new.kind && known.object == new.object && new.locations.iter().all(has)
}

/// What the first schedule gave.
pub struct FirstRun<'a> {
    pub steps: u64,
    pub results: &'a Results,
    pub communicating_line: Location,
}

impl Simulator {
    /// Memory is as it was before the launch, and stays so. `findings` start as the first schedule's.
    pub(super) fn explore(
        &mut self,
        request: &mut LaunchRequest<'_>,
        attempts: &mut Attempts,
        schedules: &[Schedule],
        first: &FirstRun<'_>,
        findings: &mut Vec<Finding>,
    ) {
        let mut difference = None;
        for &schedule in schedules {
            let budget = (SLOWDOWN * first.steps).max(LEAST_BUDGET);
            let FinalAttempt { attempt, changes, .. } = self.attempt_until_final(request, attempts, schedule, budget);
            let results = changes.take_results(&mut self.memory);
            let fault = match attempt.interrupt {
                None => None,
                Some(Interrupt::Fault(finding)) => Some(*finding),
                Some(_) => continue,
            };
            if fault.is_none() && difference.is_none() {
                difference = self.first_difference(first.results, &results).map(|place| (place, schedule));
            }
            for new in
                Log::merge(attempt.workers.into_iter().map(|worker| worker.log).collect()).into_iter().chain(fault)
            {
                if !findings.iter().any(|known| is_same_fault(known, &new) && known.confidence >= new.confidence) {
                    findings.retain(|known| !is_same_fault(known, &new));
                    findings.push(new.note(format!("this happens when {schedule}")));
                }
            }
        }
        // Races and float atomics explain a difference better, and so do the addresses that malloc hands out.
        let program = &request.kernel.program;
        let is_explained =
            |finding: &Finding| finding.kind != Kind::SameValueRace && finding.confidence == Confidence::Certain;
        if let Some(((id, offset), schedule)) =
            difference.filter(|_| !program.uses_heap && !findings.iter().any(is_explained))
        {
            findings.extend(self.order_dependence(program, id, offset, schedule, first.communicating_line.clone()));
        }
    }

    /// The first byte that has different defined values after two runs.
    fn first_difference(&self, first: &Results, second: &Results) -> Option<(AllocationId, u64)> {
        let differences = first.keys().chain(second.keys()).filter_map(|&(id, page)| {
            let pages = &self.memory[id].pages;
            let [first, second] = [first, second]
                .map(|results| results.get(&(id, page)).cloned().unwrap_or_else(|| pages.contents(pages.range(page))));
            let differs = |&at: &usize| first.values[at] != second.values[at];
            (0..first.values.len()).find(differs).map(|at| (id, (page * PAGE_BYTES + at) as u64))
        });
        differences.min()
    }

    fn order_dependence(
        &self,
        program: &Program,
        id: AllocationId,
        offset: u64,
        schedule: Schedule,
        at: Location,
    ) -> Option<Finding> {
        let (name, place) = match &self.memory[id].label {
            Label::Array { name, elements } => (name, elements(offset as i64)),
            Label::Named(name) => (name, format!("byte {offset}")),
            Label::Parameters | Label::Heap => return None,
        };
        let message = format!("what `{}` leaves in {name} depends on the order in which its threads run", program.name);
        let finding = Finding::new(Witness::Cpu, Kind::Nondeterministic, message)
            .with_confidence(Confidence::Likely)
            .in_kernel(&program.name)
            .about_object(name)
            .near_address(self.memory[id].start + offset)
            .at([at.labelled("what this reads depends on the order")])
            .note(format!("{place} differs when {schedule}"))
            .help("a GPU's order varies from run to run; if any order will do, as when items are appended, waive this");
        Some(finding)
    }
}
