//! What `diagnose` finds in the programs under `tests/programs` and `tests/runtime`.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::project::{Project, Run};

/// The programs run where they lie, so that their builds stay cached.
fn beside(folder: &str) -> Project {
    let project = Project::new();
    std::os::unix::fs::symlink(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(folder), project.path("here"))
        .unwrap();
    project
}

fn diagnose(project: &Project, arguments: &str) -> Run {
    project.diagnose(&format!("--engine cpu here/{arguments}"))
}

fn causes(run: &Run) -> Vec<&Value> {
    run.trial()["findings"].as_array().unwrap().iter().filter(|finding| finding["consequence"] != true).collect()
}

fn points_at(finding: &Value, file: &str, line: usize) -> bool {
    let own = finding["locations"].as_array().unwrap().iter();
    let calls = own.clone().flat_map(|at| at["inlined_at"].as_array().into_iter().flatten());
    own.chain(calls).any(|at| at["line"] == line && at["file"].as_str().unwrap().ends_with(file))
}

#[test]
fn reported_bugs_are_found_at_their_lines_and_their_fixes_are_clean() {
    let project = beside("programs/reported");
    let index = fs::read_to_string(project.path("here/index.tsv")).unwrap();
    assert_eq!(index.lines().skip(1).count(), 16);
    for row in index.lines().skip(1) {
        let [file, kinds, line, _, _, output] = row.split('\t').collect::<Vec<_>>()[..] else { panic!("{row}") };
        let names_it = |finding: &&Value| {
            kinds.split(' ').any(|kind| finding["kind"] == kind) && points_at(finding, file, line.parse().unwrap())
        };
        assert!(causes(&diagnose(&project, file)).iter().any(names_it), "{file}");

        let fixed = diagnose(&project, &format!("{file} -DFIXED"));
        assert_eq!((fixed.exit, fixed.kinds()), (0, vec![]), "{file}");
        assert_eq!(fixed.trial()["stdout"].as_str().unwrap().trim_end(), output.replace("\\n", "\n"));
    }
}

#[test]
fn posts_get_their_causes_and_their_fixes_are_clean() {
    let project = beside("programs/posted");
    let index = fs::read_to_string(project.path("here/index.tsv")).unwrap();
    assert_eq!(index.lines().skip(1).count(), 12);
    for row in index.lines().skip(1) {
        let [file, kind, line, says, output, fixed_output] = row.split('\t').collect::<Vec<_>>()[..] else {
            panic!("{row}")
        };
        let buggy = diagnose(&project, file);
        let found: Vec<_> = causes(&buggy).into_iter().filter(|finding| finding["kind"] != "exit-status").collect();
        assert!(found.iter().all(|finding| finding["kind"] == kind), "{file}");
        assert!(
            kind.is_empty() || found.iter().any(|finding| points_at(finding, file, line.parse().unwrap())),
            "{file}"
        );
        assert!(buggy.exit == 1 && buggy.stdout.contains(says) && buggy.stdout.contains(output), "{file}");

        let fixed = diagnose(&project, &format!("{file} -DFIXED"));
        assert_eq!((fixed.exit, fixed.kinds()), (0, vec![]), "{file}");
        assert_eq!(fixed.trial()["stdout"].as_str().unwrap().trim_end(), fixed_output);
    }
}

/// The sort of four million keys takes minutes, and is left out.
#[test]
fn reports_that_were_tried_unseen_keep_their_causes() {
    let project = beside("programs/unseen");
    let index = fs::read_to_string(project.path("here/index.tsv")).unwrap();
    let rows = index.lines().skip(1).map(|row| row.split('\t').collect::<Vec<_>>());
    let named: Vec<_> = rows.filter(|row| !row[1].is_empty() && row[0] != "colour-catalogue.cu").collect();
    assert_eq!(named.len(), 14);
    for row in named {
        let names_it =
            |finding: &&Value| finding["kind"] == row[1] && points_at(finding, row[0], row[2].parse().unwrap());
        assert!(causes(&diagnose(&project, row[0])).iter().any(names_it), "{}", row[0]);
    }
}

/// No flag names their targets.
#[test]
fn bugs_that_pass_on_a_gpu_are_found_at_their_lines_and_their_fixes_are_clean() {
    let project = beside("programs/asynchronous");
    let index = fs::read_to_string(project.path("here/index.tsv")).unwrap();
    assert_eq!(index.lines().skip(1).count(), 8);
    for row in index.lines().skip(1) {
        let [file, kind, lines, _] = row.split('\t').collect::<Vec<_>>()[..] else { panic!("{row}") };
        let names_it = |finding: &&Value| {
            finding["kind"] == kind && lines.split(' ').all(|line| points_at(finding, file, line.parse().unwrap()))
        };
        let buggy = diagnose(&project, file);
        assert!(buggy.exit == 1 && causes(&buggy).iter().any(names_it), "{file}");

        let fixed = diagnose(&project, &format!("{file} -DFIXED"));
        assert_eq!((fixed.exit, fixed.kinds()), (0, vec![]), "{file}");
    }
}

/// `tests/programs/scenario.h` explains the marks.
fn check_scenarios(file: &str) {
    let project = beside("programs");
    let source = fs::read_to_string(project.path(&format!("here/{file}"))).unwrap();
    let mut scenarios: Vec<(&str, Vec<(&str, usize)>)> = Vec::new();
    for (line, text) in (1..).zip(source.lines()) {
        let name = text.trim_start_matches("KERNEL_").strip_prefix("SCENARIO(");
        scenarios.extend(name.and_then(|rest| rest.split([',', ')']).next()).map(|name| (name, Vec::new())));
        if let Some((_, marks)) = text.split_once("//~ ") {
            scenarios.last_mut().unwrap().1.extend(marks.split(' ').map(|mark| (mark, line)));
        }
    }
    assert!(!scenarios.is_empty());
    for (name, marks) in scenarios {
        let run = diagnose(&project, &format!("{file} -- {name}"));
        let fits = |finding: &Value, &(mark, line): &(&str, usize)| {
            let severity = if mark.ends_with('?') { "warning" } else { "error" };
            finding["kind"] == mark.trim_end_matches('?')
                && finding["severity"] == severity
                && points_at(finding, file, line)
        };
        let found = causes(&run);
        assert!(marks.iter().all(|mark| found.iter().any(|finding| fits(finding, mark))), "{name} misses a finding");
        assert!(
            found.iter().all(|finding| marks.iter().any(|mark| fits(finding, mark))),
            "{name} has a finding too many"
        );
        assert_eq!(run.exit, i32::from(marks.iter().any(|(mark, _)| !mark.ends_with('?'))), "{name}");
    }
}

#[test]
fn copies() {
    check_scenarios("copies.cu");
}

#[test]
fn pointers() {
    check_scenarios("pointers.cu");
}

#[test]
fn a_null_pointer_still_fails_when_a_host_pointer_beside_it_is_waived() {
    let project = Project::new();
    project.write("warpcheck.toml", "allow = [{ kind = 'host-pointer', reason = 'the GPUs can read host memory' }]");
    project.write(
        "null.cu",
        "__global__ void k(ELEMENT *from, ELEMENT *to) { *to = *from; }
        int main() { ELEMENT value = 1; k<<<1, 1>>>(&value, nullptr); }",
    );
    // Only a read as wide as a pointer can be where the null came from.
    for (element, may_be_made_up) in [("long", true), ("int", false)] {
        let run = project.diagnose(&format!("null.cu --engine cpu -DELEMENT={element}"));
        assert!(run.exit == 1 && run.stdout.contains("waived: the GPUs"));
        assert_eq!(run.stdout.contains("this null may come from one"), may_be_made_up);
    }
}

#[test]
fn a_race_with_a_copy_that_looks_synchronous_says_why() {
    let says_why = |scenario: &str| {
        diagnose(&beside("programs"), &format!("streams.cu -- {scenario}"))
            .stdout
            .contains("may return before its bytes")
    };
    assert!(says_why("upload_is_still_staged") && !says_why("consumer_in_another_stream"));
}

#[test]
fn streams() {
    check_scenarios("streams.cu");
}

#[test]
fn ordering() {
    check_scenarios("ordering.cu");
}

#[test]
fn layouts() {
    check_scenarios("layouts.cu");
}

#[test]
fn tiles() {
    check_scenarios("tiles.cu");
}

#[test]
fn clusters() {
    check_scenarios("clusters.cu");
}

#[test]
fn libraries() {
    check_scenarios("libraries.cu");
}

#[test]
fn graphs() {
    check_scenarios("graphs.cu");
}

#[test]
fn child_kernels() {
    check_scenarios("children.cu");
}

#[test]
fn routines() {
    check_scenarios("routines.cu");
}

#[test]
fn causes_behind_symptoms() {
    check_scenarios("causes.cu");
}

/// The folder `program` holds what `program.cu` printed on a GPU, in a file for each argument.
fn check_recordings(program: &str, flags: &str) {
    let project = beside("runtime");
    let recordings: Vec<_> =
        fs::read_dir(project.path(&format!("here/{program}"))).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!recordings.is_empty());
    for recording in recordings {
        let run = diagnose(&project, &format!("{program}.cu {flags} -- {}", recording.file_stem().unwrap().display()));
        // cuBLAS prints some of its refusals, where we have a finding.
        let text = fs::read_to_string(recording).unwrap();
        let own: String = text.split_inclusive('\n').filter(|line| !line.starts_with(" ** On entry")).collect();
        assert_eq!(run.trial()["stdout"], own);
    }
}

#[test]
fn every_call_returns_what_it_returned_on_a_gpu() {
    check_recordings("statuses", "--devices 1");
}

#[test]
fn graphs_and_child_kernels_give_what_they_gave_on_a_gpu() {
    check_recordings("graphs", "--flag=-rdc=true --devices 1");
}

#[test]
fn cublas_cufft_and_curand_give_what_they_gave_on_a_gpu() {
    check_recordings("routines", "");
}

#[test]
fn tensor_maps_and_clusters_give_what_they_gave_on_a_gpu() {
    check_recordings("hopper", "--arch sm_90a");
}

#[test]
fn textures_give_what_they_gave_on_a_gpu() {
    let run = diagnose(&beside("runtime"), "textures.cu --expect here/textures.txt");
    assert_eq!(run.exit, 0);
    assert!(run.stdout.starts_with("witnesses: values"));
}

#[test]
fn texture_references_give_what_their_bridge_gave_on_a_gpu() {
    let run = diagnose(&beside("runtime"), "references.cu");
    assert_eq!(
        (run.exit, run.trial()["stdout"].as_str()),
        (0, Some("3 9, 65 0, 0.824 0.235\n7 9, 65.25 0, 0.000 0.235\n"))
    );
}

#[test]
fn explain_suggests_the_nearest_kind() {
    let (misspelt, unknown) = (Project::new().run("explain globl-race"), Project::new().run("explain slow"));
    assert!(misspelt.exit == 2 && misspelt.stderr.contains("did you mean `global-race`?"));
    assert!(unknown.exit == 2 && unknown.stderr.contains("`warpcheck explain` lists them"));
}
