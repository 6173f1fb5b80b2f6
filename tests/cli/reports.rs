//! The report's views, shards, and the bundled suite in the binary.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use quick_xml::events::Event;
use serde_json::{Value, json};

use crate::gpu_path::with_idle_driver;
use crate::project::{Project, SAXPY_CASE, SAXPY_SOURCE};

const HOSTILE: &str = "</script><img src=x onerror=alert(1)>]]>|&'";

/// A racy variant with markup for a name, whose kernel prints a control character and a workflow command.
fn hostile_run() -> Project {
    let body = r#"{ y[i / 2] += a * x[i]; if (i == 0) printf("\a\n::error::printed\n##[error]too\n"); }"#;
    let case = format!("{SAXPY_CASE}[variants.fixed]\n[variants.\"{HOSTILE}\"]\nsource = 'a b.cu'\nparams.n = 64");
    let project = Project::with_case(&case, "saxpy.cu", SAXPY_SOURCE);
    project.write("cases/a b.cu", SAXPY_SOURCE.replace("y[i] += a * x[i];", body));
    project
}

fn read(project: &Project, name: &str) -> String {
    fs::read_to_string(project.path(name)).unwrap()
}

/// Each element's name, and its `name` attribute.
fn elements(xml: &str) -> Vec<(String, String)> {
    let (mut reader, mut found) = (quick_xml::Reader::from_str(xml), Vec::new());
    loop {
        match reader.read_event().unwrap() {
            Event::Start(element) | Event::Empty(element) => {
                let name = element
                    .try_get_attribute("name")
                    .unwrap()
                    .map(|name| quick_xml::escape::unescape(&name.value).unwrap().into_owned());
                found.push((element.name().as_ref().to_owned(), name.unwrap_or_default()));
            }
            Event::Eof => return found,
            _ => {}
        }
    }
}

#[test]
fn names_and_output_stay_text_in_every_view() {
    let mut project = hostile_run();
    project.set("GITHUB_ACTIONS", "true");
    project.set("GITHUB_STEP_SUMMARY", project.path("job.md"));
    let run = project.run("test --report out");
    assert_eq!(run.exit, 1);

    let junit = read(&project, "out/junit.xml");
    assert!(
        elements(&junit)
            .ends_with(&[("testcase".into(), format!("case::{HOSTILE}")), ("failure".into(), String::new())])
    );
    assert!(!junit.contains(['\u{7}', '\u{1b}']));

    let sarif: Value = serde_json::from_str(&read(&project, "out/report.sarif")).unwrap();
    let result = &sarif["runs"][0]["results"][0];
    let place = json!({ "artifactLocation": { "uri": "cases/a%20b.cu" }, "region": { "startLine": 4 } });
    assert_eq!((&result["ruleId"], &result["locations"][0]["physicalLocation"]), (&json!("global-race"), &place));

    assert!(read(&project, "out/summary.md").contains(r"\</script\>\<img src=x onerror=alert(1)\>\]\]\>\|\&'"));
    assert_eq!(read(&project, "job.md").trim(), read(&project, "out/summary.md").trim());
    assert!(!read(&project, "out/index.html").contains("<img src=x"));

    assert!(run.stderr.starts_with("::error title=global-race,file=cases/a b.cu,line=4::in `saxpy`"));
    assert!(run.stdout.contains("::error::printed") && !run.stdout.contains("##[error]"));
    assert!(run.stdout.lines().all(|line| !line.trim_start().starts_with("::error")));
}

#[test]
fn a_run_that_checked_nothing_is_not_green_in_junit() {
    let project = Project::with_case(&format!("requires = 'gpu'\n{SAXPY_CASE}"), "saxpy.cu", SAXPY_SOURCE);
    assert_eq!(project.run("test --report out").exit, 3);
    assert_eq!(elements(&read(&project, "out/junit.xml")).last().unwrap().0, "error");
}

fn rendered(project: &Project, page: &str) -> String {
    let mut chromium = Command::new("chromium");
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
    ]);
    chromium.args(["--disable-component-update", "--disable-sync", "--dump-dom"]);
    chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    chromium.arg(format!("--user-data-dir={}", project.path("browser").display()));
    let output =
        chromium.arg(format!("file://{}/{page}", project.path(".").display())).output().expect("chromium on PATH");
    let dom = String::from_utf8(output.stdout).unwrap();
    assert!(dom.contains("data-ready=\"true\""));
    dom.split("id=\"data\"").next().unwrap().to_owned()
}

#[test]
#[ignore = "needs chromium"]
fn the_page_works_in_a_browser() {
    let project = hostile_run();
    project.run("test --report out");
    let dom = rendered(&project, "out/index.html");
    assert!(dom.contains("&lt;img src=x") && !dom.contains("<img src=x") && dom.contains("Nothing ran on a GPU"));
    assert!(dom.contains("data-kind=\"global-race\"") && dom.contains("map-error") && dom.contains("ulp-histogram"));
    assert_eq!(dom.matches("class=\"trial-row").count(), 5);

    let mut report: Value = serde_json::from_str(&read(&project, "out/report.json")).unwrap();
    let named = |number| {
        let mut trial = report["trials"][0].clone();
        trial["name"] = json!(format!("case::number={number:04}"));
        trial
    };
    report["trials"] = (0..5000).map(named).collect();
    project.write("many.json", report.to_string());
    project.run("report many.json --out many");
    assert!(rendered(&project, "many/index.html").contains("1 to 100 of 5,000 trials"));
    assert_eq!(rendered(&project, "many/index.html#filter=number%3D499").matches("class=\"trial-row").count(), 10);

    project.run("test --filter fixed --json fewer.json");
    project.run("compare fewer.json out/report.json --report changes");
    assert!(rendered(&project, "changes/index.html").contains("data-topic=\"new-failure\""));
}

#[test]
fn shards_cover_the_suite_once_and_only_a_whole_set_merges() {
    let project = Project::saxpy();
    for shard in 1..=6 {
        project.run(&format!("test --shard {shard}/6 --json {shard}.json"));
    }
    let whole = project.run("report 1.json 2.json 3.json 4.json 5.json 6.json --out all --json report.json");
    assert_eq!((whole.exit, whole.verdicts()), (0, vec!["passed"; 4]));
    assert!(project.path("all/index.html").exists());

    project.write("cases/case.toml", SAXPY_CASE.replace("1000]", "1000, 7, 8, 9]"));
    project.run("test --shard 6/6 --json later.json");
    for (files, complaint) in [
        ("1.json 2.json 4.json 5.json 6.json", "it lacks shard 3/6"),
        ("1.json 2.json 3.json 4.json 5.json 6.json 6.json", "given twice"),
        ("1.json 2.json 3.json 4.json 5.json later.json", "different suites"),
    ] {
        let run = project.run(&format!("report {files} --out refused"));
        assert!(run.exit == 2 && run.stderr.contains(complaint) && !project.path("refused").exists());
    }
    assert_eq!(project.run("test --shard 0/6").exit, 2);
}

#[test]
fn a_failure_in_one_shard_fails_the_whole() {
    let project = hostile_run();
    let exits = [1, 2].map(|shard| project.run(&format!("test --shard {shard}/2 --json {shard}.json")).exit);
    assert_eq!((exits.iter().filter(|&&exit| exit == 1).count(), project.run("report 1.json 2.json").exit), (1, 1));
}

#[test]
fn trials_spread_over_the_visible_gpus() {
    let case = "source = 'k.cu'\nrun = 'k<<<1, 1>>>(y)'\nparams.n = [1, 2, 3]\nbuffers.y = 'i32[n] = 7'\n\
        expect.y = { command = ['sh', 'meet.sh', '{n}'] }";
    let mut project = with_idle_driver(Project::with_case(case, "k.cu", "__global__ void k(int *y) {}"));
    // No trial ends before all three have begun, so each has a thread of its own.
    project.write(
        "cases/meet.sh",
        "touch $1; until [ -e 1 -a -e 2 -a -e 3 ]; do sleep 0.01; done; cp $2/y.npy $2/expected",
    );
    project.set("BAD_CARD", "1");
    let run = project.test("--engine gpu --sanitize none --jobs 3");
    let trials = run.report["trials"].as_array().unwrap();
    let mut cards: Vec<_> =
        trials.iter().map(|trial| (trial["card_number"].as_u64().unwrap(), trial["verdict"] == "failed")).collect();
    cards.sort();
    assert_eq!(cards, [(0, false), (1, true), (2, false)]);
}

#[test]
fn the_bundled_suite_runs_in_an_empty_folder_and_can_be_copied_out() {
    let project = Project::new();
    let run = project.test("--builtin --engine cpu --filter round-trip::");
    assert!(run.exit == 0 && run.stdout.contains("(cases/texture-round-trip/round_trip.cu:"));
    assert_eq!(project.run("init").exit, 0);
    assert_eq!(project.test("--filter round-trip::").verdicts(), run.verdicts());
    assert!(read(&project, "warpcheck.toml").contains("engine = 'cpu'"));

    project.write("kernels/scan.cu", "// mine");
    assert_eq!((project.run("init").exit, &*read(&project, "kernels/scan.cu")), (2, "// mine"));
    assert!(project.run("completions bash").stdout.contains("--builtin"));
}

#[test]
fn the_bundled_suite_is_the_one_in_the_checkout() {
    let files = |root: &Path| -> BTreeMap<PathBuf, Vec<u8>> {
        let entries = ["cases", "kernels", "warpcheck.toml"].map(|top| walkdir::WalkDir::new(root.join(top)));
        let paths = entries.into_iter().flatten().map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file());
        paths.map(|path| (path.strip_prefix(root).unwrap().to_owned(), fs::read(&path).unwrap())).collect()
    };
    let project = Project::new();
    assert_eq!(project.run("init copy").exit, 0);
    let (bundled, checkout) = (files(&project.path("copy")), files(Path::new(env!("CARGO_MANIFEST_DIR"))));
    let differing: BTreeSet<_> =
        bundled.keys().chain(checkout.keys()).filter(|name| bundled.get(*name) != checkout.get(*name)).collect();
    assert!(differing.is_empty(), "the bundled suite is stale in {differing:?}; touch src/main.rs to embed it again");
}
