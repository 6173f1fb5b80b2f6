//! Texture settings that a GPU silently ignores, and linear filtering without the half-texel offset.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;

use warpcheck_diagnostics::{Finding, Kind, Location, Witness, words};
use warpcheck_sim::{AddressMode, Filter, Layout, Reach, Sampler, TextureUse};

use super::{Response, Rule, View};
use crate::host::Gone;
use crate::model::{Event, Operation};
use crate::site::CallSite;

#[derive(Default)]
pub struct Sampling {
    /// By handle.
    textures: BTreeMap<u64, Texture>,
}

struct Texture {
    sampler: Sampler,
    created_at: CallSite,
    /// By the line of the fetch, over all launches, with the first of them.
    reaches: BTreeMap<(PathBuf, u32), (Reach, Rc<Operation>)>,
}

impl Rule for Sampling {
    fn observe(&mut self, event: &Event<'_>, view: &mut View<'_>, out: &mut Response) -> Result<(), Gone> {
        match *event {
            Event::TextureCreated(handle, sampler) => {
                let (sampler, created_at) = (sampler.clone(), view.call.site.clone());
                self.textures.insert(handle.0, Texture { sampler, created_at, reaches: BTreeMap::new() });
            }
            Event::Launched(launched) => {
                for fetch in &launched.trace.fetches {
                    if let Some(texture) = self.textures.get_mut(&fetch.handle) {
                        texture.note_fetch(fetch, launched.operation, out);
                    }
                }
            }
            Event::Ended(end) if end.is_complete => self.textures.values().for_each(|each| each.report_offsets(out)),
            _ => {}
        }
        Ok(())
    }
}

impl Texture {
    fn finding(&self, kind: Kind, clause: &str, reach: &Reach, launch: &Operation) -> Finding {
        let finding = Finding::new(Witness::Host, kind, format!("the texture {} {clause}", self.sampler.name));
        launch.kernel_name().into_iter().fold(finding, Finding::in_kernel).note(coordinates(&self.sampler, reach))
    }

    fn note_fetch(&mut self, TextureUse { line, reach, .. }: &TextureUse, launch: &Rc<Operation>, out: &mut Response) {
        self.reaches.entry(line.clone()).or_insert((*reach, launch.clone())).0.join(reach);
        if let Some((clause, help)) = ignored_setting(&self.sampler, reach) {
            let finding = self
                .finding(Kind::TextureSetup, &clause, reach, launch)
                .at(self.created_at.line())
                .at([Location::new(&line.0, line.1).into_context("fetched here")]);
            out.report_once_per((self.created_at.position(), clause), finding.help(help));
        }
    }

    fn report_offsets(&self, out: &mut Response) {
        let lacking = self.reaches.iter().filter(|(_, (reach, _))| lacks_offset(&self.sampler, reach));
        for ((file, line), (reach, launch)) in lacking {
            let clause = "is filtered at the edges of its texels, so each value is blended with the one before";
            let finding = self
                .finding(Kind::TexelOffset, clause, reach, launch)
                .at([Location::new(file, *line)])
                .at(self.created_at.context("linear filtering is chosen here"))
                .at(launch.site.context("launched here"))
                .at(launch.site.caller())
                .help("texel i has its centre at i + 0.5; add 0.5 to each coordinate, before any normalizing");
            out.report_once_per(self.created_at.position(), finding);
        }
    }
}

/// What is ignored, and the remedy.
fn ignored_setting(sampler: &Sampler, reach: &Reach) -> Option<(String, &'static str)> {
    let is_flat = sampler.layout == Layout::Flat;
    // A zeroed descriptor asks for wrapping, so an address mode matters only where a fetch leaves the texture.
    let leaves = |&axis: &usize| {
        let (high, extent) = (reach.high[axis], sampler.extent(axis) as f64);
        reach.low[axis] < 0.0 || high > extent || (high == extent && sampler.filter == Filter::Point)
    };
    let left = (0..sampler.extent.len()).filter(leaves).find(|&axis| sampler.modes[axis] != sampler.mode(axis));
    let looks_normalized = |axis: usize| reach.low[axis] >= 0.0 && reach.high[axis] <= 1.0;
    Some(match left {
        _ if is_flat && !reach.has_integer_coordinates => (
            "is over linear memory, where only tex1Dfetch works, so this fetch gives zeros".into(),
            "use tex1Dfetch, or put the data in an array",
        ),
        _ if !is_flat && reach.has_integer_coordinates && sampler.extent.len() == 1 => (
            "is over an array, from which tex1Dfetch gives zeros".into(),
            "use tex1D, or make the texture over linear memory",
        ),
        _ if reach.wants_floats != sampler.gives_floats() => (
            format!(
                "holds {}, and the fetch takes its bits as {}",
                sampler.element,
                if reach.wants_floats { "floats" } else { "integers" }
            ),
            "the fetch's type must be the channel format's, or float with cudaReadModeNormalizedFloat",
        ),
        _ if is_flat && (sampler.filter == Filter::Linear || sampler.is_normalized) => (
            "is over linear memory, which ignores filtering and normalized coordinates".into(),
            "put the data in an array, or in pitched 2D memory",
        ),
        Some(0) if is_flat && sampler.modes[0] != AddressMode::Wrap => (
            format!("is over linear memory, which ignores {} addressing and gives zeros outside", sampler.modes[0]),
            "keep the index in range, or put the data in an array",
        ),
        Some(axis) if !is_flat => (
            format!(
                "asks for {} addressing, which without normalized coordinates is ignored: it clamps",
                sampler.modes[axis]
            ),
            "set `normalizedCoords` and divide the coordinates by the extent; or ask for cudaAddressModeClamp",
        ),
        _ if !sampler.is_normalized
            && !reach.is_on_edges
            && (0..sampler.extent.len()).all(looks_normalized)
            && reach.high[0] - reach.low[0] > 0.5
            && sampler.extent(0) > 2 =>
        {
            (
                "has no normalized coordinates, and every fetch is between 0 and 1, in its first texel".into(),
                "set `normalizedCoords`, or give the coordinates in texels",
            )
        }
        _ => return None,
    })
}

/// Texel i has its centre at i + 0.5. Coordinates that take it to be at i start at the texture's very edge, or all
/// lie on texel edges, and are lopsided: a deliberate blend of neighbours, as in halving an image, is not.
fn lacks_offset(sampler: &Sampler, reach: &Reach) -> bool {
    let axes = (0..sampler.extent.len()).filter(|&axis| sampler.extent(axis) > 1);
    let mut spans = axes.map(|axis| (reach.low[axis], reach.high[axis], sampler.extent(axis) as f64));
    let starts_at_the_edge = spans.clone().any(|(low, high, extent)| low == 0.0 && high > 0.0 && high < extent);
    let is_on_edges =
        reach.is_on_edges && spans.clone().count() > 0 && spans.all(|(low, high, extent)| low + high < extent);
    sampler.filter == Filter::Linear && !reach.has_integer_coordinates && (starts_at_the_edge || is_on_edges)
}

fn coordinates(sampler: &Sampler, reach: &Reach) -> String {
    let along = |(axis, name): (usize, &str)| {
        format!(
            "{name} from {} to {} of {}",
            words::brief(reach.low[axis]),
            words::brief(reach.high[axis]),
            sampler.extent(axis)
        )
    };
    format!(
        "in texels, the fetches have {}",
        words::joined(["x", "y", "z"].into_iter().enumerate().take(sampler.extent.len()).map(along))
    )
}
