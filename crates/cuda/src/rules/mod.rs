//! The rules for host code, one to a module. The calls tell them what happens, and they raise the findings.

mod direction;
mod host_access;
mod host_objects;
mod kernels;
mod memset;
mod pitch;
mod races;
mod results;
mod sampling;
mod sizes;
mod suspects;
mod usage;

use std::rc::Rc;

pub use races::Use;
pub use sampling::Texture;
pub use suspects::Suspect;
pub use usage::Usage;

use super::Runtime;
use super::job::Conclusion;
use super::order::Work;
use super::status::Outcome;
use warpcheck_diagnostics::Ending;
use warpcheck_sim::LaunchConfig;
use warpcheck_sim::{Kernel, Trace};

/// A launch that has run.
pub struct Launched<'a> {
    pub work: &'a Rc<Work>,
    pub kernel: &'a Kernel,
    pub shape: &'a LaunchConfig,
    pub arguments: &'a [Vec<u8>],
    pub trace: &'a Trace,
}

impl Launched<'_> {
    /// A wrong grid is often plain to see once its sizes are.
    pub fn label(&self) -> String {
        let sizes = |sizes: [u32; 3]| match sizes {
            [x, 1, 1] => x.to_string(),
            [x, y, 1] => format!("({x}, {y})"),
            [x, y, z] => format!("({x}, {y}, {z})"),
        };
        format!("launched here, as <<<{}, {}>>>", sizes(self.shape.grid), sizes(self.shape.block))
    }
}

impl Runtime<'_> {
    pub(super) fn note_launch(&mut self, launched: &Launched<'_>) -> Outcome {
        self.note_kernel_usage(launched);
        self.note_fetches(launched);
        for (id, footprint) in &launched.trace.footprints {
            let Some(home) = self.blocks.get(id).map(|block| block.home) else { continue };
            self.note_use(launched.work, *id, footprint)?;
            self.note_kernel_rows(*id, footprint, launched);
            if home.is_shared_with_host() && footprint.writes() {
                self.write_back(*id, &footprint.written())?;
                self.suspect_managed(*id)?;
            }
        }
        Ok(())
    }

    /// The rules that have to see the whole run. Those about what never happened need it to have reached its end.
    pub(super) fn conclude(&mut self, conclusion: &Conclusion) {
        self.shared.clone().into_iter().for_each(|id| self.note_host_use(id));
        self.report_memsets();
        self.report_pitches();
        let Conclusion::Ended(Ending::Exited(status), _) = *conclusion else { return };
        if self.fault.is_none() && (status == 0 || !self.has_failed_a_call) {
            self.report_texel_offsets();
            self.report_oversized();
            self.report_lost_results();
        }
        if self.fault.is_none() && status == 0 {
            self.report_leaks(1);
        }
    }
}
