//! Values from unwritten memory that reach a branch, an address or a result. Each is reported at its load.

use super::{Log, Observer, Scene, Use};
use crate::engine::cpu::program::Line;
use crate::engine::cpu::taint::{Origin, Taint};
use crate::finding::{Finding, Kind};
use crate::witness::Witness;

#[derive(Default)]
pub struct Uninitialized;

impl Observer for Uninitialized {
    fn used_undefined(&mut self, scene: &mut Scene<'_>, log: &mut Log, lane: usize, taint: Taint, purpose: Use) {
        let origins = scene.launch.origins;
        let Some(identity) = origins.with(taint.tag, Origin::identity) else { return };
        log.report(scene, (Kind::UninitializedRead, [Line::default(); 2], identity), 1, || {
            let fate = match purpose {
                Use::Branch => "decides a branch",
                Use::Address => "forms an address",
                Use::Printed => "is printed",
            };
            let from = (taint.address != 0)
                .then(|| format!(", with a value from {}", scene.element(taint.address, taint.element_bytes.into())));
            let mut finding = origins
                .with(taint.tag, |origin| finding(origin, fate))
                .unwrap_or_else(|| scene.finding(Kind::UninitializedRead, fate));
            let used_at = scene.launch.location(scene.line).labelled(format!("it {fate} here"));
            if !finding.locations.iter().any(|load| load.same_line(&used_at)) {
                finding.locations.push(used_at);
            }
            finding.note(format!("for example in {}{}", scene.thread(lane), from.unwrap_or_default()))
        });
    }
}

fn finding(origin: &Origin, fate: &str) -> Finding {
    let finding = Finding::new(Witness::Cpu, Kind::UninitializedRead, format!("{}, and the value {fate}", origin.deed));
    let help = origin.help.map(str::to_owned).or(finding.help.clone());
    Finding { subject: origin.subject, help, ..finding.at([origin.at.clone()]) }
}

/// The origin of a value that a load found unwritten.
pub fn origin(scene: &Scene<'_>, lane: usize, address: u64, element_bytes: u32) -> Origin {
    let deed = format!(
        "`{}` reads a part of {} that nothing has written",
        scene.launch.program.name,
        scene.launch.name_object(address)
    );
    let example = format!("{} reads {}", scene.thread(lane), scene.element(address, element_bytes));
    Origin { subject: Some(address), ..scene.origin(deed, example) }
}

/// The origin of what a shuffle gives from a lane that takes no part in it.
pub fn origin_in_shuffle(scene: &Scene<'_>, lane: usize, source: usize) -> Origin {
    let deed = format!("`{}` shuffles from a lane that has exited or is not in the mask", scene.launch.program.name);
    let help = Some("keep every lane of the mask running, and give the spare ones a neutral value");
    Origin { help, ..scene.origin(deed, format!("{} reads lane {source}", scene.thread(lane))) }
}

pub fn origin_in_variable(scene: &Scene<'_>, lane: usize) -> Origin {
    let deed = format!("`{}` uses a variable that has not been given a value", scene.launch.program.name);
    Origin {
        help: Some("initialise it where it is declared"),
        ..scene.origin(deed, format!("in {}", scene.thread(lane)))
    }
}

pub fn in_result(origin: &Origin, element: &str) -> Finding {
    finding(origin, "reaches a result")
        .note(format!("for example {}", origin.example))
        .note(format!("one result that it spoils is {element}"))
}
