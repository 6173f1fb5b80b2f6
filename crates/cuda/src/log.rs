//! Findings, written out as they arise, with a count in place of repeats.

use std::fs::File;
use std::hash::{BuildHasher, Hash};
use std::io::Write;
use std::ops::Range;

use indexmap::IndexMap;
use indexmap::map::Entry;

use super::job::Event;
use warpcheck_diagnostics::{Finding, Kind};

#[derive(Default)]
pub struct Log {
    file: Option<File>,
    findings: IndexMap<(Kind, u64), Finding>,
}

impl Log {
    pub fn new(file: File) -> Log {
        Log { file: Some(file), findings: IndexMap::new() }
    }

    pub fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.values()
    }

    /// A transcript that lacks its conclusion counts as a failure to check, so nothing follows a write that fails.
    pub fn write(&mut self, event: &Event) {
        self.file = self
            .file
            .take()
            .filter(|mut file| serde_json::to_string(event).is_ok_and(|line| writeln!(file, "{line}").is_ok()));
    }

    /// Findings of one kind with equal topics are one fault, and the surest of them tells it.
    pub fn report(&mut self, topic: impl Hash, finding: Finding) {
        let entry = self.findings.entry((finding.kind, rustc_hash::FxBuildHasher.hash_one(topic)));
        let number = entry.index();
        match entry {
            Entry::Occupied(known) if known.get().confidence > finding.confidence => {}
            Entry::Occupied(known) if known.get().confidence == finding.confidence => {
                known.into_mut().count += finding.count
            }
            entry => {
                entry.insert_entry(finding.clone());
                self.write(&Event::Found(number, finding.into()));
            }
        }
    }

    /// Marks the findings of a kind about some memory as consequences of one that has come to light since.
    pub fn explain_away(&mut self, kind: Kind, memory: &Range<u64>) {
        for number in 0..self.findings.len() {
            let finding = &mut self.findings[number];
            if finding.kind == kind && finding.address.is_some_and(|address| memory.contains(&address)) {
                *finding = finding.clone().after_earlier_fault(true);
                self.write(&Event::Found(number, self.findings[number].clone().into()));
            }
        }
    }

    pub fn write_counts(&mut self) {
        for (number, finding) in std::mem::take(&mut self.findings).into_values().enumerate() {
            if finding.count > 1 {
                self.write(&Event::Found(number, finding.into()));
            }
        }
    }
}
