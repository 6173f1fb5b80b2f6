//! Values from unwritten memory that reach a branch, an address or a result. Each is reported at its load.

use warpcheck_diagnostics::{Finding, Kind, Witness};

use super::{EventContext, Log, Observer, Use};
use crate::isa::program::Line;
use crate::memory::taint::{Origin, Taint};

#[derive(Default)]
pub struct Uninitialized;

impl Observer for Uninitialized {
    fn used_undefined(
        &mut self,
        context: &mut EventContext<'_>,
        log: &mut Log,
        lane: usize,
        taint: Taint,
        purpose: Use,
    ) {
        let origins = context.launch.origins;
        let Some(identity) = origins.with(taint.tag, Origin::identity) else { return };
        log.report(context, (Kind::UninitializedRead, [Line::default(); 2], identity), 1, || {
            let fate = match purpose {
                Use::Branch => "decides a branch",
                Use::Address => "forms an address",
                Use::Printed => "is printed",
            };
            let from = (taint.address != 0)
                .then(|| format!(", with a value from {}", context.element(taint.address, taint.element_bytes.into())));
            let mut finding = origins
                .with(taint.tag, |origin| finding(origin, fate))
                .unwrap_or_else(|| context.finding(Kind::UninitializedRead, fate));
            let used_at = context.launch.location(context.line).labelled(format!("it {fate} here"));
            if !finding.locations.iter().any(|load| load.same_line(&used_at)) {
                finding.locations.push(used_at);
            }
            finding.note(format!("for example in {}{}", context.thread(lane), from.unwrap_or_default()))
        });
    }
}

fn finding(origin: &Origin, fate: &str) -> Finding {
    let finding =
        Finding::new(Witness::Cpu, Kind::UninitializedRead, format!("{}, and the value {fate}", origin.clause));
    let help = origin.help.map(str::to_owned).or(finding.help.clone());
    let finding = origin.object.iter().fold(finding, |finding, object| finding.about_object(object));
    let finding = if origin.kernel.is_empty() { finding } else { finding.in_kernel(&origin.kernel) };
    Finding { address: origin.address, help, ..finding.at([origin.at.clone()]) }
}

/// The origin of a value that a load found unwritten.
pub fn origin(context: &EventContext<'_>, lane: usize, address: u64, element_bytes: u32) -> Origin {
    let clause = format!(
        "`{}` reads a part of {} that nothing has written",
        context.launch.program.name,
        context.launch.name_object(address)
    );
    let example = format!("{} reads {}", context.thread(lane), context.element(address, element_bytes));
    Origin {
        address: Some(address),
        object: Some(context.launch.name_object(address)),
        ..context.origin(clause, example)
    }
}

/// The origin of what a shuffle gives from a lane that takes no part in it.
pub fn origin_in_shuffle(context: &EventContext<'_>, lane: usize, source: usize) -> Origin {
    let clause =
        format!("`{}` shuffles from a lane that has exited or is not in the mask", context.launch.program.name);
    let help = Some("keep every lane of the mask running, and give the spare ones a neutral value");
    Origin { help, ..context.origin(clause, format!("{} reads lane {source}", context.thread(lane))) }
}

pub fn origin_in_variable(context: &EventContext<'_>, lane: usize) -> Origin {
    let clause = format!("`{}` uses a variable that has not been given a value", context.launch.program.name);
    Origin {
        help: Some("initialise it where it is declared"),
        ..context.origin(clause, format!("in {}", context.thread(lane)))
    }
}

pub fn in_result(origin: &Origin, element: &str) -> Finding {
    let finding = finding(origin, "reaches a result");
    let finding =
        if origin.example.is_empty() { finding } else { finding.note(format!("for example {}", origin.example)) };
    finding.note(format!("one result that it spoils is {element}"))
}
