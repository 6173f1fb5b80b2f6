//! A copy whose stated direction contradicts its pointers.

use crate::Runtime;
use crate::api::{Direction, End, Target};
use crate::status::{Outcome, Status};
use warpcheck_diagnostics::Confidence;
use warpcheck_diagnostics::Kind;

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Pageable,
    Pinned,
    /// It is at home on both.
    Managed,
    Device,
}

impl Runtime<'_> {
    fn side(&self, target: Target) -> Side {
        match target {
            Target::Pageable => Side::Pageable,
            Target::Block(id) if self.blocks[&id].home.is_pinned() => Side::Pinned,
            Target::Block(id) if self.blocks[&id].home.is_managed() => Side::Managed,
            Target::Block(_) => Side::Device,
        }
    }

    /// The real runtime refuses only pageable memory that is said to be the device's. Otherwise it goes by the
    /// pointers, which for swapped arguments is the opposite of what was meant.
    pub(crate) fn check_direction(&mut self, direction: Direction, to: (End, Target), from: (End, Target)) -> Outcome {
        let claims = match direction {
            Direction::Default => return Ok(()),
            Direction::HostToHost => [false, false],
            Direction::HostToDevice => [true, false],
            Direction::DeviceToHost => [false, true],
            Direction::DeviceToDevice => [true, true],
        };
        let (ends, sides) = ([to, from], [to.1, from.1].map(|target| self.side(target)));
        let any = |holds: &dyn Fn(usize) -> bool| (0..2).find(|&position| holds(position));
        let called_device = any(&|at| claims[at] && sides[at] == Side::Pageable);
        let called_host = any(&|at| !claims[at] && sides[at] == Side::Device);
        let Some(position) = called_device.or(called_host) else { return Ok(()) };
        let is_swapped =
            called_host.is_some_and(|at| claims[1 - at] && matches!(sides[1 - at], Side::Pageable | Side::Pinned));

        let (end, target) = ends[position];
        let spelling =
            end.argument.and_then(|at| self.sites.arguments(&self.call.site, &self.call.name).get(at).cloned());
        let role = ["destination", "source"][position];
        let subject = spelling.as_ref().map_or(format!("its {role}"), |text| format!("its {role} `{text}`"));
        let variable = self.code.variable_behind(end.address).filter(|_| target == Target::Pageable);
        let truth = match (target, variable) {
            (_, Some(_)) => "the host's stand-in for a device variable",
            (Target::Block(id), _) => self.blocks[&id].home.description(),
            (Target::Pageable, _) if self.is_host_memory(end.address)? => "host memory",
            (Target::Pageable, _) => {
                return self.refuse(
                    Status::InvalidValue,
                    format!("{subject} points at nothing; it may never have been allocated"),
                );
            }
        };
        let help = match spelling {
            _ if variable.is_some() => "use cudaMemcpyToSymbol or cudaMemcpyFromSymbol",
            _ if is_swapped => "the destination comes first and the source second; swap them, or reverse the direction",
            Some(text) if text.contains('&') && target == Target::Pageable => {
                "`&` gives the address of the pointer, on the host; pass the pointer itself"
            }
            _ => "state the direction that the pointers have, or cudaMemcpyDefault",
        };
        let finding = self
            .finding(Kind::CopyDirection, format!("{} is told {direction}, but {subject} is {truth}", self.call.name));
        let blocks = [to.1, from.1]
            .into_iter()
            .filter_map(|target| if let Target::Block(id) = target { Some(id) } else { None });
        let finding = finding.at(blocks.flat_map(|id| self.history(id)).collect::<Vec<_>>()).help(help);
        if any(&|at| ends[at].0.is_on_device && !claims[at]).is_some() {
            return self.fail(Status::InvalidMemcpyDirection, finding);
        } else if called_device.is_some() {
            return self.fail(Status::InvalidValue, finding);
        } else if is_swapped {
            self.spoil([to.0.address, from.0.address]);
        }
        self.report(if is_swapped {
            finding
        } else {
            finding.with_confidence(Confidence::Likely).note("today's runtime goes by the pointers, but need not")
        });
        Ok(())
    }
}
