//! Results that never reach the host.
//!
//! A block is live if the host has read any version of it, or if it feeds a live block. A benchmark that overwrites
//! its result many times and reads it once is therefore no case of this.

use std::collections::{BTreeSet, HashSet};
use warpcheck_sim::AllocationId;

use crate::Runtime;
use crate::blocks::{Block, bytes};
use warpcheck_diagnostics::Witness;
use warpcheck_diagnostics::{Finding, Kind};

impl Runtime<'_> {
    fn live_blocks(&self) -> BTreeSet<AllocationId> {
        let is_read = |block: &Block| block.usage.read_back.is_some() || block.is_spoiled;
        let mut live: BTreeSet<_> = self.blocks.iter().filter(|(_, block)| is_read(block)).map(|(&id, _)| id).collect();
        loop {
            let before = live.len();
            for (&id, block) in self.blocks.iter().rev() {
                if !block.usage.feeds.is_disjoint(&live) {
                    live.insert(id);
                }
            }
            if live.len() == before {
                return live;
            }
        }
    }

    pub(super) fn report_lost_results(&mut self) {
        let live = self.live_blocks();
        // A program that checks one row of several has not lost the others.
        let live_sites: HashSet<_> =
            live.iter().map(|id| &self.blocks[id].made_at).filter(|site| !site.is_empty()).collect();
        let is_lost = |id: &AllocationId| {
            let (block, usage) = (&self.blocks[id], &self.blocks[id].usage);
            let Some(result) = usage.result.as_ref().filter(|_| block.is_users && !live.contains(id)) else {
                return false;
            };
            // What kernels both write and read, beside a result that counts, is their scratch.
            let is_scratch =
                usage.is_read_by_a_kernel && (result.has_printing_launch || !result.siblings.is_disjoint(&live));
            let is_later = |fed: &AllocationId| {
                self.blocks[fed].usage.result.as_ref().is_some_and(|other| other.number > result.number)
            };
            !is_scratch && !live_sites.contains(&block.made_at) && !usage.feeds.iter().any(is_later)
        };
        for id in self.blocks.keys().copied().filter(is_lost).collect::<Vec<_>>() {
            self.report_lost(id);
        }
        for id in live {
            self.report_short_read(id);
        }
        if let Some(launch) = self.code.unshown_print.take() {
            let message =
                format!("the program ends without waiting for {}, so what it prints is never shown", launch.name);
            let finding = Finding::new(Witness::Host, Kind::LostResult, message).at(self.sites.line(&launch.site));
            self.report(finding.help("call cudaDeviceSynchronize before the program ends"));
        }
    }

    fn report_lost(&mut self, id: AllocationId) {
        let block = &self.blocks[&id];
        let Some(result) = &block.usage.result else { return };
        let message = format!("nothing ever reads what {} writes to {}", result.launch.name, block.name);
        let overwritten =
            result.overwritten_at.as_ref().and_then(|site| self.sites.context(site, "this copy overwrites it"));
        let help = match overwritten {
            Some(_) => "cudaMemcpy takes the destination first; to fetch a result, that is the host's memory",
            None if block.home.is_shared_with_host() => {
                "read it after synchronising; the host may be reading another buffer"
            }
            None => "copy it back with cudaMemcpyDeviceToHost; the host's own buffer is not changed by a kernel",
        };
        let finding = Finding::new(Witness::Host, Kind::LostResult, message).at(self.sites.line(&result.launch.site));
        let finding = finding.at(overwritten).at(self.history(id)).help(help);
        self.report(finding);
    }

    /// A count of elements where a count of bytes belongs.
    fn report_short_read(&mut self, id: AllocationId) {
        let (block, usage) = (&self.blocks[&id], &self.blocks[&id].usage);
        let (Some(result), Some((site, end)), Some(size)) = (&usage.result, &usage.read_back, usage.element_bytes)
        else {
            return;
        };
        if end.checked_mul(size) == Some(result.end)
            && size > 1
            && *end > size
            && usage.feeds.is_empty()
            && block.rows.is_none()
        {
            let message = format!(
                "of the {} that {} writes to {}, exactly 1/{size} is ever copied back",
                bytes(result.end),
                result.launch.name,
                block.name
            );
            let finding = Finding::new(Witness::Host, Kind::LostResult, message).at(self.sites.line_and_caller(site));
            let finding =
                finding.at(self.history(id)).help("a copy's size counts bytes; multiply by the element's sizeof");
            self.report(finding);
        }
    }
}
