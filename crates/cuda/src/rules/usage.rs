//! What has been done with each block over the whole run.

use std::collections::BTreeSet;
use std::rc::Rc;
use warpcheck_sim::AllocationId;

use super::Launched;
use super::memset::Memset;
use super::pitch::Layouts;
use crate::Runtime;
use crate::api::{End, Extent, Target};
use crate::blocks::Home;
use crate::order::Work;
use crate::sites::Site;
use warpcheck_sim::Tag;

/// Each `_end` is the offset just past the furthest byte.
#[derive(Default)]
pub struct Usage {
    /// The narrowest that a kernel has touched.
    pub element_bytes: Option<u64>,
    pub kernel_end: u64,
    pub copy_end: u64,
    pub memset_end: u64,
    /// The host has itself written managed memory beyond what kernels and copies use.
    pub has_host_tail: bool,
    pub is_read_by_a_kernel: bool,
    /// The latest copy or memset into it.
    pub filled: Option<(Site, u64)>,
    pub result: Option<KernelResult>,
    /// The blocks that were computed or copied from it while it held a kernel's result, directly or not.
    pub feeds: BTreeSet<AllocationId>,
    pub is_downstream_of_a_kernel: bool,
    /// How far the host has read it since then, and by which copy.
    pub read_back: Option<(Site, u64)>,
    pub memsets: Vec<Memset>,
    pub layouts: Layouts,
}

pub struct KernelResult {
    /// The latest launch that wrote it, and its number among the writing launches.
    pub launch: Rc<Work>,
    pub number: u64,
    pub label: String,
    pub end: u64,
    /// What else those launches wrote.
    pub siblings: BTreeSet<AllocationId>,
    pub has_printing_launch: bool,
    pub overwritten_at: Option<Site>,
}

impl Usage {
    pub fn note_host_read(&mut self, site: &Site, end: u64) {
        if self.is_downstream_of_a_kernel && self.read_back.as_ref().is_none_or(|(_, known)| end > *known) {
            self.read_back = Some((site.clone(), end));
        }
    }
}

impl Runtime<'_> {
    pub(super) fn note_kernel_usage(&mut self, launched: &Launched<'_>) {
        let Launched { work, trace, .. } = launched;
        let known = || trace.footprints.iter().filter(|(id, _)| self.blocks.contains_key(id));
        let outputs: BTreeSet<_> = known().filter(|(_, footprint)| footprint.writes()).map(|&(id, _)| id).collect();
        self.code.launches += 1;
        for (id, footprint) in &trace.footprints {
            let Some(usage) = self.blocks.get_mut(id).map(|block| &mut block.usage) else { continue };
            usage.element_bytes = usage.element_bytes.into_iter().chain(footprint.element_bytes.map(u64::from)).min();
            usage.kernel_end = usage.kernel_end.max(footprint.end());
            usage.is_read_by_a_kernel |= footprint.reads();
            if footprint.reads() && usage.is_downstream_of_a_kernel {
                usage.feeds.extend(outputs.iter().filter(|&output| output != id));
                // A kernel that prints, or that writes nothing and so can only be checking, is a reader in itself.
                if trace.prints || outputs.is_empty() {
                    usage.note_host_read(&work.site, u64::MAX);
                }
            }
            if footprint.writes() {
                let earlier = usage.result.take();
                let end = footprint.written().end().max(earlier.as_ref().map_or(0, |result| result.end));
                let has_printing_launch =
                    trace.prints || earlier.as_ref().is_some_and(|result| result.has_printing_launch);
                let mut siblings = earlier.map(|result| result.siblings).unwrap_or_default();
                siblings.extend(&outputs);
                let (launch, number) = (Rc::clone(work), self.code.launches);
                usage.result = Some(KernelResult {
                    launch,
                    number,
                    label: launched.label(),
                    end,
                    siblings,
                    has_printing_launch,
                    overwritten_at: None,
                });
                usage.is_downstream_of_a_kernel = true;
            }
        }
    }

    pub(crate) fn note_copy(
        &mut self,
        (to, destination): (End, Target),
        (from, source): (End, Target),
        extent: Extent,
    ) {
        let site = self.call.site.clone();
        let kept_on_device = match destination {
            Target::Block(id) => Some(id).filter(|id| !self.blocks[id].home.is_shared_with_host()),
            Target::Pageable => None,
        };
        let mut carries_a_result = false;
        if let Target::Block(id) = source {
            let block = self.block(id);
            let (end, usage) = (from.span(extent).end - block.origin, &mut block.usage);
            (usage.copy_end, carries_a_result) = (usage.copy_end.max(end), usage.is_downstream_of_a_kernel);
            match kept_on_device {
                Some(other) => usage.feeds.extend((carries_a_result && other != id).then_some(other)),
                None => usage.note_host_read(&site, end),
            }
        }
        if let Target::Block(id) = destination {
            let block = self.block(id);
            let (end, usage) = (to.span(extent).end - block.origin, &mut block.usage);
            usage.copy_end = usage.copy_end.max(end);
            usage.is_downstream_of_a_kernel |= carries_a_result && kept_on_device.is_some();
            usage.filled = Some((site.clone(), extent.0.iter().product()));
            usage.result.iter_mut().for_each(|result| result.overwritten_at = Some(site.clone()));
        }
    }

    /// Before the engine forgets what a managed block holds.
    pub(crate) fn note_host_use(&mut self, id: AllocationId) {
        let block = &self.blocks[&id];
        let used = block.usage.kernel_end.max(block.usage.copy_end).max(block.usage.memset_end);
        if block.home == Home::Managed && used < block.length() {
            let tags = self.simulator.load(id, used.next_multiple_of(4).min(block.length())..block.length()).tags;
            self.block(id).usage.has_host_tail = tags.is_empty() || tags.iter().any(|&tag| tag != Tag::UNWRITTEN.0);
        }
    }

    pub(crate) fn spoil(&mut self, addresses: impl IntoIterator<Item = u64>) {
        for address in addresses {
            self.block_near(address).into_iter().for_each(|id| self.block(id).is_spoiled = true);
        }
    }
}
