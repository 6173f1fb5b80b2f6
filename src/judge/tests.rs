use serde_json::json;
use warpcheck_diagnostics::{Confidence, Finding, Kind, Location, Severity, Witness};

use super::*;
use crate::case::{Declared, Denial, Waiver};
use crate::engine::Engine;
use crate::frameworks::{Outcome, Test};

fn verdict(fails: &[Kind], may: &[Kind], watching: &[Witness], found: &[(Witness, Kind)]) -> Verdict {
    let mut evidence = Evidence::default();
    evidence.coverage.watched(watching.iter().copied());
    let declared = Declared { fails: fails.into(), may: may.into(), allow: Vec::new() };
    let findings = found.iter().map(|&(witness, kind)| JudgedFinding::alone(Finding::new(witness, kind, "")));
    verdict::decide(&declared, &[], &verdict::resolve(&declared, &[], findings.collect()), &evidence).0
}

fn evidence_of(findings: impl IntoIterator<Item = Finding>) -> Evidence {
    let mut evidence = Evidence { engines: vec![Engine::Cpu], ..Evidence::default() };
    evidence.coverage.watched([Witness::Values, Witness::Cpu]);
    evidence.add(findings);
    evidence
}

const POLICY: Policy<'_> = Policy { require: &[], deny: &[], tools: &[], known: &[], doubts_unconfirmed_tools: false };

/// Judges a kernel case that has `keys` besides the ones that it needs.
fn judge(keys: &str, policy: &Policy<'_>, mut evidence: Evidence) -> Judgement {
    let case = format!("source = 'k.cu'\nrun = 'k<<<1, 1>>>()'\nexpect = 'none'\n{keys}");
    judge_trial(&crate::case::tests::trials(&case).unwrap()[0], policy, &mut evidence)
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
        judge_command(&allow, &[], &Policy { deny, ..POLICY }, &mut evidence_of([race])).verdict
    };
    assert_eq!(decided(("scan.cu", 12), &[Denial::Warnings]), Verdict::Passed);
    assert_eq!(decided(("scan.cu", 13), &[]), Verdict::Passed);
    assert_eq!(decided(("scan.cu", 13), &[Denial::Warnings]), Verdict::Failed);
    assert_eq!(decided(("can.cu", 12), &[Denial::Kind(Kind::SameValueRace)]), Verdict::Failed);
}

#[test]
fn a_kernel_waiver_reads_the_field_and_not_the_message() {
    let verdict = |finding| {
        let waiver = "allow = [{ kind = 'global-race', kernel = 'scan', reason = 'known' }]";
        judge(waiver, &POLICY, evidence_of([finding])).verdict
    };
    let race = |message| Finding::new(Witness::Cpu, Kind::GlobalRace, message);
    assert_eq!(verdict(race("`sums` is raced on").in_kernel("ns::scan<int>")), Verdict::Passed);
    assert_eq!(verdict(race("`scanned` is raced on").in_kernel("sort")), Verdict::Failed);
    assert_eq!(verdict(race("`scanned` is raced on")), Verdict::Failed);
}

#[test]
fn only_a_certain_finding_is_an_error_and_a_suspicion_needs_wrong_values() {
    let severities = |confidence, is_wrong: bool| {
        let read = Finding::new(Witness::Cpu, Kind::UninitializedRead, "").with_confidence(confidence);
        let mismatch = is_wrong.then(|| Finding::new(Witness::Values, Kind::Mismatch, ""));
        let findings = judge("", &POLICY, evidence_of(mismatch.into_iter().chain([read]))).findings;
        findings.iter().map(JudgedFinding::severity).collect::<Vec<_>>()
    };
    assert_eq!(severities(Confidence::Certain, false), [Severity::Error]);
    assert_eq!(severities(Confidence::Likely, false), [Severity::Warning]);
    assert_eq!(severities(Confidence::Suspected, false), []);
    assert_eq!(severities(Confidence::Suspected, true), [Severity::Warning, Severity::Error]);
}

#[test]
fn wrong_values_follow_from_an_invalid_access_only_on_the_cpu_engine() {
    let is_consequence = |engine, keys| {
        let found = [(Witness::Values, Kind::Mismatch), (Witness::Cpu, Kind::OutOfBounds)];
        let findings = found.map(|(witness, kind)| Finding::new(witness, kind, ""));
        let judged = judge(keys, &POLICY, Evidence { buffers_from: Some(engine), ..evidence_of(findings) });
        judged.findings.iter().find(|finding| finding.kind == Kind::Mismatch).unwrap().is_consequence()
    };
    assert!(is_consequence(Engine::Cpu, ""));
    assert!(!is_consequence(Engine::Gpu, ""));
    assert!(!is_consequence(Engine::Cpu, "fails = ['mismatch']"));
    assert!(!is_consequence(Engine::Cpu, "allow = [{ kind = 'out-of-bounds', reason = 'padded' }]"));
}

#[test]
fn an_error_never_follows_from_a_warning() {
    use Kind::*;
    let line = || [Location::in_text("k.cu".as_ref(), 3, "")];
    for (cause, witness, effect) in [
        (SharedRace, Witness::Cpu, UninitializedRead),
        (GlobalRace, Witness::Repeat, Nondeterministic),
        (OutOfBounds, Witness::Driver, Crash),
        (OutOfBounds, Witness::Values, Mismatch),
    ] {
        for (confidence, follows) in [(Confidence::Certain, true), (Confidence::Likely, false)] {
            let cause = Finding::new(Witness::Cpu, cause, "").with_confidence(confidence).at(line());
            let evidence = evidence_of([cause, Finding::new(witness, effect, "").at(line())]);
            let judged = judge("", &POLICY, Evidence { buffers_from: Some(Engine::Cpu), ..evidence });
            let found = judged.findings.iter().find(|finding| finding.kind == effect).unwrap();
            assert_eq!((judged.verdict, found.is_consequence()), (Verdict::Failed, follows), "{effect}");
        }
    }
}

#[test]
fn a_marker_waives_a_race_and_not_the_unwritten_read_on_its_line() {
    let test = |name: &str, waivers| Test { name: name.into(), outcome: Outcome::Passed, waivers, ..Test::default() };
    let marker = Waiver { kind: Kind::GlobalRace, reason: "known".into(), at: None, kernel: None };
    let tests = [test("marked", vec![marker]), test("plain", Vec::new())];
    let found = |kind, tests: &[Test]| Finding {
        tests: tests.iter().map(|test| test.name.clone()).collect(),
        ..Finding::new(Witness::Cpu, kind, "").at([Location::in_text("k.py".as_ref(), 3, "")])
    };
    for racing in [&tests[..1], &tests[..]] {
        let mut evidence = evidence_of([found(Kind::GlobalRace, racing), found(Kind::UninitializedRead, &tests[..1])]);
        let whole = judge_command(&[], &tests, &POLICY, &mut evidence);
        assert_eq!(
            (whole.verdict, judge_test(&tests[0], whole.findings, &[], None).0),
            (Verdict::Failed, Verdict::Failed)
        );
    }
}

#[test]
fn diagnose_doubts_a_race_that_only_racecheck_reports() {
    let verdict = |doubts_unconfirmed_tools, witnesses: &[Witness]| {
        let races = witnesses.iter().map(|&witness| Finding::new(witness, Kind::SharedRace, ""));
        judge("", &Policy { doubts_unconfirmed_tools, ..POLICY }, evidence_of(races)).verdict
    };
    assert_eq!(verdict(true, &[Witness::Racecheck]), Verdict::Passed);
    assert_eq!(verdict(true, &[Witness::Racecheck, Witness::Cpu]), Verdict::Failed);
    assert_eq!(verdict(false, &[Witness::Racecheck]), Verdict::Failed);
}

#[test]
fn a_judged_finding_is_one_flat_object_and_loads_without_the_newer_fields() {
    let error = Finding::new(Witness::Host, Kind::ApiError, "it fails").after_earlier_fault(true);
    let stored = json!({
        "kind": "api-error", "severity": "error", "message": "it fails", "locations": [], "witnesses": ["host"],
        "count": 1, "consequence": true,
    });
    let judged = JudgedFinding::alone(error);
    assert_eq!(serde_json::from_value::<JudgedFinding>(stored.clone()).unwrap(), judged);
    let mut written = json!(judged);
    assert_eq!(written.as_object_mut().unwrap().remove("confidence"), Some(json!("certain")));
    assert_eq!(written, stored);
}
