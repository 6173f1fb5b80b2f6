//! Findings of compute-sanitizer's that are only warnings, because of the kernels that the command has launched.

use std::collections::BTreeSet;

use warpcheck_cuda::driver::{Trait, file_stem};
use warpcheck_diagnostics::{Confidence, Finding, Kind, Witness, words};
use warpcheck_ptx::readable_name;

/// Parts of the names that NVIDIA's libraries and CUTLASS give their kernels for Hopper.
const HOPPER_MARKS: [&str; 3] = ["sm90", "Sm90", "nvjet"];

pub struct Doubts<'a> {
    /// The symbols of all kernels.
    pub launched: &'a [String],
    /// What the watchers have told of some of them.
    pub traits: &'a BTreeSet<(String, Trait)>,
}

impl Doubts<'_> {
    fn has(&self, symbol: &str, wanted: Trait) -> bool {
        self.traits.contains(&(symbol.to_owned(), wanted))
    }

    fn bulk_storer(&self) -> Option<String> {
        let is_likely =
            |symbol: &str| !self.has(symbol, Trait::Simulated) && HOPPER_MARKS.iter().any(|mark| symbol.contains(mark));
        let symbol = self.launched.iter().find(|symbol| self.has(symbol, Trait::StoresInBulk) || is_likely(symbol))?;
        Some(words::clipped(&warpcheck_sim::brief(readable_name(symbol)), 60))
    }

    /// A tool gives only the last part of a kernel's name, so every kernel that ends in it has to be a library's.
    fn is_librarys(&self, kernel: &str) -> bool {
        let has_name = |symbol: &&String| file_stem(&readable_name(symbol)) == file_stem(kernel);
        let mut namesakes = self.launched.iter().filter(has_name).peekable();
        namesakes.peek().is_some() && namesakes.all(|symbol| self.has(symbol, Trait::InLibrary))
    }

    pub fn apply(&self, tool: Witness, finding: &mut Finding) {
        let doubt = match (tool, finding.kind) {
            (Witness::Initcheck, Kind::UninitializedRead) => self.bulk_storer().map(|name| {
                format!("initcheck does not see what TMA stores, so `{name}` may have written this memory")
            }),
            // These two are about the inside of one kernel, whereas a bad address may come from its caller.
            (Witness::Racecheck, Kind::SharedRace) | (Witness::Synccheck, Kind::DivergentBarrier) => {
                let is_librarys = finding.kernel.as_ref().is_some_and(|kernel| self.is_librarys(kernel));
                is_librarys.then(|| "the kernel comes compiled with PyTorch or one of NVIDIA's libraries".into())
            }
            _ => None,
        };
        if let Some(doubt) = doubt {
            finding.confidence = Confidence::Likely;
            finding.notes.push(doubt);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a tool's finding about `scan` stays certain.
    fn is_certain((tool, kind): (Witness, Kind), kernels: &[(&str, Option<Trait>)]) -> bool {
        let launched = &kernels.iter().map(|(symbol, _)| symbol.to_string()).collect::<Vec<_>>();
        let traits = &kernels.iter().filter_map(|&(symbol, own)| Some((symbol.into(), own?))).collect();
        let mut finding = Finding::new(tool, kind, "").in_kernel("scan");
        Doubts { launched, traits }.apply(tool, &mut finding);
        finding.confidence == Confidence::Certain
    }

    #[test]
    fn an_unwritten_read_is_doubted_only_beside_a_kernel_that_may_store_in_bulk() {
        let beside = |other| is_certain((Witness::Initcheck, Kind::UninitializedRead), &[("scan", None), other]);
        assert!(!beside(("product", Some(Trait::StoresInBulk))) && !beside(("nvjet_sm90_tst_64x8", None)));
        assert!(beside(("sm80_xmma_gemm", Some(Trait::InLibrary))) && beside(("add_sm90", Some(Trait::Simulated))));
    }

    #[test]
    fn only_a_fault_within_a_librarys_own_kernel_is_doubted() {
        let (race, theirs) = ((Witness::Racecheck, Kind::SharedRace), ("_ZN2at4scanEPi", Some(Trait::InLibrary)));
        assert!(!is_certain(race, &[theirs, ("_Z4fillPi", None)]));
        assert!(is_certain(race, &[theirs, ("_Z4scanPi", None)]) && is_certain(race, &[]));
        assert!(is_certain((Witness::Memcheck, Kind::OutOfBounds), &[theirs]));
    }
}
