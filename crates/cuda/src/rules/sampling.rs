//! Texture settings that a GPU silently ignores, and linear filtering without the half-texel offset.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::Launched;
use crate::Runtime;
use crate::sites::Site;
use warpcheck_diagnostics::Witness;
use warpcheck_diagnostics::words;
use warpcheck_diagnostics::{Finding, Kind, Location};
use warpcheck_sim::{AddressMode, Filter};
use warpcheck_sim::{Layout, Reach, Sampler};

pub struct Texture {
    sampler: Sampler,
    made_at: Site,
    /// By the line of the fetch, over all launches, with the first of them.
    reaches: BTreeMap<(PathBuf, u32), (Reach, Site)>,
}

impl Texture {
    pub fn new(sampler: Sampler, made_at: Site) -> Texture {
        Texture { sampler, made_at, reaches: BTreeMap::new() }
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

impl Runtime<'_> {
    pub(super) fn note_fetches(&mut self, launched: &Launched<'_>) {
        for fetch in &launched.trace.fetches {
            let Some(texture) = self.textures.get_mut(&fetch.handle) else { continue };
            texture
                .reaches
                .entry(fetch.line.clone())
                .or_insert((fetch.reach, launched.work.site.clone()))
                .0
                .join(&fetch.reach);
            if let Some((fault, help)) = ignored_setting(&texture.sampler, &fetch.reach) {
                let finding = Finding::new(
                    Witness::Host,
                    Kind::TextureSetup,
                    format!("the texture {} {fault}", texture.sampler.name),
                )
                .at(self.sites.line(&texture.made_at))
                .at([Location::new(&fetch.line.0, fetch.line.1).into_context("fetched here")])
                .note(coordinates(&texture.sampler, &fetch.reach));
                self.log.report((self.sites.key(&texture.made_at), fault), finding.help(help));
            }
        }
    }

    pub(super) fn report_texel_offsets(&mut self) {
        for Texture { sampler, made_at, reaches } in self.textures.values() {
            for ((file, line), (reach, launch)) in reaches.iter().filter(|(_, (reach, _))| lacks_offset(sampler, reach))
            {
                let message = format!(
                    "the texture {} is filtered at the edges of its texels, so each value is blended with the one before",
                    sampler.name
                );
                let finding = Finding::new(Witness::Host, Kind::TexelOffset, message)
                    .at([Location::new(file, *line)])
                    .at(self.sites.context(made_at, "linear filtering is chosen here"))
                    .at(self
                        .sites
                        .line_and_caller(launch)
                        .into_iter()
                        .zip(["launched here", "called from here"])
                        .map(|(at, label)| at.into_context(label)))
                    .note(coordinates(sampler, reach))
                    .help("texel i has its centre at i + 0.5; add 0.5 to each coordinate, before any normalizing");
                self.log.report(self.sites.key(made_at), finding);
            }
        }
    }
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
