use warpcheck_diagnostics::{Finding, Kind, Location, Witness};

use super::*;
use crate::case::{Declared, Denial, Waiver};

fn verdict(fails: &[Kind], may: &[Kind], watching: &[Witness], found: &[(Witness, Kind)]) -> Verdict {
    let mut evidence = Evidence {
        findings: found.iter().map(|&(witness, kind)| Finding::new(witness, kind, "")).collect(),
        ..Evidence::default()
    };
    evidence.coverage.watched(watching.iter().copied());
    decide(&Declared { fails: fails.into(), may: may.into(), allow: Vec::new() }, &[], &mut evidence).0
}

#[test]
fn declarations_match_both_ways() {
    use Kind::*;
    use Witness::{Cpu, Guards, Memcheck, Process, Values};
    assert_eq!(verdict(&[], &[], &[Values], &[]), Verdict::Passed);
    assert_eq!(verdict(&[], &[], &[Memcheck], &[(Memcheck, Leak)]), Verdict::Passed);
    assert_eq!(verdict(&[], &[], &[Values], &[(Values, Mismatch)]), Verdict::Failed);
    assert_eq!(verdict(&[Mismatch], &[], &[Values], &[]), Verdict::Failed);
    assert_eq!(verdict(&[Mismatch], &[], &[Values], &[(Values, Mismatch), (Cpu, GlobalRace)]), Verdict::Failed);
    assert_eq!(verdict(&[Mismatch, GlobalRace], &[], &[Values], &[(Values, Mismatch)]), Verdict::Reproduced);
    assert_eq!(verdict(&[Mismatch, GlobalRace], &[], &[Values, Cpu], &[(Values, Mismatch)]), Verdict::Failed);
    assert_eq!(verdict(&[GlobalRace], &[Mismatch], &[Values], &[(Values, Mismatch)]), Verdict::Skipped);
    assert_eq!(verdict(&[OutOfBounds], &[], &[Guards], &[]), Verdict::Skipped);
    assert_eq!(verdict(&[HostPointer], &[], &[Memcheck], &[(Memcheck, OutOfBounds)]), Verdict::Reproduced);
    assert_eq!(verdict(&[UseAfterFree], &[], &[Cpu], &[(Cpu, OutOfBounds)]), Verdict::Failed);
    assert_eq!(
        verdict(&[OutOfBounds], &[], &[Guards], &[(Guards, OutOfBounds), (Guards, ModifiedInput)]),
        Verdict::Reproduced
    );
    // A crash stands in for nothing, allowed or not.
    assert_eq!(verdict(&[Mismatch], &[], &[Process], &[(Process, Crash)]), Verdict::Failed);
    assert_eq!(verdict(&[Mismatch], &[Crash], &[Process], &[(Process, Crash)]), Verdict::Skipped);
}

#[test]
fn a_waiver_covers_its_kind_at_its_line_and_a_denied_warning_fails() {
    let decided = |at: (&str, u32), deny: &[Denial]| {
        let race =
            Finding::new(Witness::Cpu, Kind::SameValueRace, "").at([Location::in_text("src/scan.cu".as_ref(), 12, "")]);
        let allow = vec![Waiver {
            kind: Kind::SameValueRace,
            reason: "benign".into(),
            at: Some((at.0.into(), at.1)),
            kernel: None,
        }];
        decide(
            &Declared { allow, ..Declared::default() },
            deny,
            &mut Evidence { findings: vec![race], ..Evidence::default() },
        )
        .0
    };
    assert_eq!(decided(("scan.cu", 12), &[Denial::Warnings]), Verdict::Passed);
    assert_eq!(decided(("scan.cu", 13), &[]), Verdict::Passed);
    assert_eq!(decided(("scan.cu", 13), &[Denial::Warnings]), Verdict::Failed);
    assert_eq!(decided(("can.cu", 12), &[Denial::Kind(Kind::SameValueRace)]), Verdict::Failed);
}
