//! A `__device__` or `__constant__` variable that the host has set on one device, and that a kernel reads on another.

use std::collections::{HashMap, HashSet};

use warpcheck_diagnostics::{Confidence, Finding, Kind, Witness};
use warpcheck_sim::AllocationId;

use super::{Response, Rule, View};
use crate::host::Gone;
use crate::model::{AboutAllocation, Event, MemoryKind, Ordinal};
use crate::site::CallSite;

#[derive(Default)]
pub struct UnsetVariables {
    /// The latest call that has set each, by its name.
    set: HashMap<String, (Ordinal, CallSite)>,
    written: HashSet<AllocationId>,
}

impl Rule for UnsetVariables {
    fn observe(&mut self, event: &Event<'_>, view: &mut View<'_>, out: &mut Response) -> Result<(), Gone> {
        match *event {
            Event::Accessed { operation, allocation, footprint }
                if allocation.kind == MemoryKind::Variable && footprint.writes() =>
            {
                self.written.insert(allocation.id);
                self.set.insert(allocation.name.clone(), (allocation.ordinal, operation.site.clone()));
            }
            Event::Launched(launched) => {
                for (id, footprint) in &launched.trace.footprints {
                    let variable = view.device.memory.get(*id).filter(|each| each.kind == MemoryKind::Variable);
                    let Some(variable) = variable.filter(|_| !self.written.contains(id)) else { continue };
                    if footprint.writes() {
                        self.written.insert(*id);
                    } else if let Some((other, site)) =
                        self.set.get(&variable.name).filter(|set| set.0 != variable.ordinal)
                    {
                        let (kernel, name, own) = (launched.kernel.name(), &variable.name, variable.ordinal);
                        let message = format!("`{kernel}` reads {name} on {own}, and it has been set only on {other}");
                        let finding = Finding::new(Witness::Host, Kind::WrongDevice, message)
                            .with_confidence(Confidence::Likely)
                            .in_kernel(kernel)
                            .at(launched.operation.site.line())
                            .at(site.context(format!("this sets it on {other}")))
                            .about(variable);
                        out.report(finding.help("each device has its own copy; set it again after each cudaSetDevice"));
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }
}
