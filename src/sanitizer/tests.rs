//! The fixtures are the output of compute-sanitizer 2025.3.1, less the host frames that have no source line.

use warpcheck_diagnostics::{Access, AccessKind};

use super::*;
use crate::array::{ArrayType, Element};
use crate::plan::Buffer;

const FINISHED: &str = "========= COMPUTE-SANITIZER\n========= ERROR SUMMARY: 0 errors\n";
const CLEAN: &str = "<?xml version=\"1.0\" encoding=\"utf-8\"?>\n<ComputeSanitizerOutput/>";

fn fixture(name: &str) -> String {
    fs::read_to_string(format!("{}/tests/fixtures/sanitizer/{name}.xml", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// Each finding that is no consequence, as `kind lines xcount: message`.
fn causes(name: &str) -> Vec<String> {
    let findings = interpret(Witness::Memcheck, FINISHED, &fixture(name), &[]).unwrap().findings;
    let show = |finding: &Finding| {
        let lines = words::joined(finding.locations.iter().map(|at| format!("{}:{}", at.file, at.line)));
        format!("{} [{lines}] x{}: {}", finding.kind, finding.count, finding.message)
    };
    findings.iter().filter(|finding| !finding.follows_earlier_fault).map(show).collect()
}

#[test]
fn records_become_one_finding_at_the_users_line() {
    for (name, expected) in [
        ("write-past-end", "out-of-bounds [faults.cu:5] x2: `past_end` writes 4 bytes of global memory out of bounds"),
        ("atomic-past-end", "out-of-bounds [faults.cu:16] x1: `add` updates 4 bytes of global memory out of bounds"),
        ("misaligned", "misaligned [faults.cu:7] x1: `askew` writes 4 bytes of global memory at a misaligned address"),
        ("assertion", "assertion [] x1: a kernel stopped with \"warp assert\""),
        ("double-free", "invalid-free [faults.cu:43] x1: cudaFree fails with cudaErrorInvalidValue: invalid argument"),
        (
            "refused-lookup",
            "invalid-free [lookup.cu:11] x1: cuMemFree_v2 fails with CUDA_ERROR_INVALID_VALUE: invalid argument",
        ),
        ("bad-warp-mask", "divergent-barrier [faults.cu:10] x6: `bad_mask` misuses a barrier: invalid arguments"),
        ("failed-launch", "launch-failed [] x1: cudaLaunchKernel fails with cudaErrorInvalidValue: invalid argument"),
        ("leak", "leak [] x4: an allocation of 76,800 bytes is never freed"),
        (
            "read-of-unwritten",
            "uninitialized-read [brightness.cu:10] x4: `brightness` reads 1 byte that nothing has written",
        ),
        (
            "copy-of-unwritten",
            "uninitialized-read [faults.cu:41] x8: a copy of 256 bytes reads device memory that nothing has written",
        ),
        (
            "shared-race",
            "shared-race [flip-pages.cu:14, flip-pages.cu:12] x195548: \
             in `flipPages`, a read of shared memory races with a write by another thread",
        ),
    ] {
        assert_eq!(causes(name), [expected]);
    }
}

#[test]
fn a_script_comes_before_the_packages_that_it_calls() {
    let package = "<frame><path>/env/lib/python3.12/contextlib.py</path><line>137</line></frame>";
    let xml = fixture("double-free").replace("<frame>", &format!("{package}<frame>")).replace("faults.cu", "train.py");
    let findings = interpret(Witness::Memcheck, FINISHED, &xml, &[]).unwrap().findings;
    assert_eq!(findings[0].locations[0].file, "train.py");
}

#[test]
fn an_address_is_named_by_its_buffer() {
    let ty = ArrayType { element: Element::I32, shape: vec![4] };
    let buffer = Buffer::new("out", ty);
    let findings = interpret(Witness::Memcheck, FINISHED, &fixture("write-past-end"), &[(buffer, 0x7f52_9880_0000)])
        .unwrap()
        .findings;
    assert_eq!(
        findings[0].notes,
        ["for example thread (4, 0, 0) of block (0, 0, 0), at element 4 of `out`, which is i32[4]"]
    );
    let (thread, block) = (Some([4, 0, 0]), Some([0; 3]));
    assert_eq!(findings[0].object.as_deref(), Some("out"));
    assert_eq!(
        findings[0].accesses,
        [Access { kind: AccessKind::Write, location: Some(0), bytes: Some(4), thread, block }]
    );
}

#[test]
fn a_finding_about_a_kernel_names_it_in_a_field_and_a_race_has_both_accesses() {
    let first = |name| interpret(Witness::Memcheck, FINISHED, &fixture(name), &[]).unwrap().findings.remove(0);
    for (name, kernel) in [
        ("write-past-end", Some("past_end")),
        ("misaligned", Some("askew")),
        ("bad-warp-mask", Some("bad_mask")),
        ("read-of-unwritten", Some("brightness")),
        ("shared-race", Some("flipPages")),
        ("double-free", None),
    ] {
        assert_eq!(first(name).kernel.as_deref(), kernel, "{name}");
    }
    let accesses: Vec<_> = first("shared-race").accesses.iter().map(|access| (access.kind, access.location)).collect();
    assert_eq!(accesses, [(AccessKind::Read, Some(0)), (AccessKind::Write, Some(1))]);
}

#[test]
fn only_a_finished_run_is_clean() {
    let reason = |log: &str, xml: &str| interpret(Witness::Memcheck, log, xml, &[]).unwrap_err();
    assert_eq!(interpret(Witness::Memcheck, FINISHED, CLEAN, &[]), Ok(Watched { findings: vec![], gap: None }));
    let never_attached = "========= Error: Target application terminated before first instrumented API call\n";
    assert!(reason(never_attached, CLEAN).contains("before first instrumented API call"));
    assert!(
        reason(&format!("========= Error: Device not supported\n{FINISHED}"), CLEAN).contains("Device not supported")
    );
    assert!(reason("========= COMPUTE-SANITIZER\n", CLEAN).contains("without a summary"));
    assert_eq!(reason(&FINISHED.replace('0', "2"), CLEAN), "it counted 2 errors but recorded none");
}

#[test]
fn a_record_of_any_kind_or_form_is_a_finding() {
    let expected = "sanitizer-error [cluster-rotate.cu:14] x1: \
        Potential invalid __shared__ read of size 4 bytes: block that might have already exited";
    assert_eq!(causes("block-has-exited"), [expected]);
    let odd = fixture("block-has-exited").replace("<size>4<", "<size>four<").replace("ClusterEntryExit", "Precise");
    let findings = interpret(Witness::Racecheck, FINISHED, &odd, &[]).unwrap().findings;
    assert!(findings[0].message.starts_with("Potential invalid __shared__ read"));
}

#[test]
fn a_notice_is_a_gap_that_keeps_the_other_findings() {
    for (notice, confidence) in [
        (
            "Internal Sanitizer Error: The Sanitizer failed and didn't track the launch. Errors might go undetected.",
            Confidence::Certain,
        ),
        (
            "Warning: Detected overflow of tracked cuda::barrier structures. Results might be incorrect.",
            Confidence::Likely,
        ),
    ] {
        let log = format!("========= {notice}\n{FINISHED}");
        let Watched { findings, gap } = interpret(Witness::Racecheck, &log, &fixture("shared-race"), &[]).unwrap();
        assert_eq!((findings[0].confidence, gap), (confidence, Some(format!("it says \"{notice}\""))));
    }
}

#[test]
fn a_tool_that_is_too_new_for_the_driver_is_passed_over() {
    let folder = TempDir::new().unwrap();
    let tools = ["2024.3.0", "2025.3.1", "2025.2.1"].map(|version| {
        let file = folder.path().join(version);
        // A child writes the script, since no thread may hold it open for writing while another runs it.
        let script = format!("printf '#!/bin/sh\\necho Version {version}' > \"$0\"; chmod +x \"$0\"");
        assert!(Command::new("sh").args(["-c", &script]).arg(&file).status().unwrap().success());
        file
    });
    let newest = |driver| Sanitizer::newest(&tools, Some(driver)).unwrap().map(|tool| tool.version);
    assert_eq!([newest(13), newest(12)], [Ok("2025.3.1".into()), Ok("2025.2.1".into())]);
    assert!(newest(11).unwrap_err().contains("needs a driver for CUDA 12"));
}

#[test]
fn truncated_xml_is_never_read_as_whole() {
    let xml = fixture("shared-race");
    for end in 0..xml.trim_end().len() {
        assert!(interpret(Witness::Racecheck, FINISHED, &xml[..end], &[]).is_err(), "cut at byte {end}");
    }
}
