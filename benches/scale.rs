//! How the CPU engine's time and memory grow with the size of a job. It fails if a figure passes its limit.

mod measure;

use std::fs;
use std::process::{Command, ExitCode};

use measure::{is_chosen, median, pass, warpcheck};

const RUNS: usize = 3;
/// For 10 times the work.
const LINEAR: f64 = 15.0;
/// For the same work on a buffer that is 100 times as large.
const CONSTANT: f64 = 4.0;
const UNTOUCHED_BYTES: u64 = 16 << 30;
const UNTOUCHED_LIMIT_MIB: f64 = 16.0;

/// Each part's name, its two sizes, and the most that the larger may take beside the smaller.
const GROWTHS: [(&str, [u64; 2], f64); 5] = [
    ("small-on-big", [1_600_000, 160_000_000], CONSTANT),
    ("small-on-big-managed", [1_600_000, 160_000_000], CONSTANT),
    ("allocations", [2000, 20_000], LINEAR),
    ("chunks", [2000, 20_000], LINEAR),
    ("scatter", [256_000, 2_560_000], LINEAR),
];

fn diagnose(options: &str) -> Command {
    warpcheck(&format!("diagnose --engine cpu --require cpu --timeout 600 benches/scale/launches.cu {options}"))
}

fn seconds(part: &str, size: u64) -> f64 {
    let command = || match part {
        "scatter" => warpcheck(&format!("test --engine cpu benches/scale/scatter.toml --trial ::n={size}")),
        _ => diagnose(&format!("-- {part} {size}")),
    };
    // The median leaves out the run that fills the build cache.
    median(RUNS, || pass(&mut command())).seconds
}

/// The program measures it, since the peak of the whole command is the harness's.
fn untouched_mib() -> f64 {
    let report = tempfile::NamedTempFile::new().unwrap();
    pass(diagnose("--json").arg(report.path()).args(["--", "untouched", &UNTOUCHED_BYTES.to_string()]));
    let report: serde_json::Value = serde_json::from_slice(&fs::read(report.path()).unwrap()).unwrap();
    report["trials"][0]["stdout"].as_str().unwrap().parse().unwrap()
}

fn main() -> ExitCode {
    let mut is_within = true;
    for (part, [small, large], limit) in GROWTHS.into_iter().filter(|(part, ..)| is_chosen(part)) {
        let (short, long) = (seconds(part, small), seconds(part, large));
        let growth = long / short;
        println!("{part}: {short:.3} s for {small}, {long:.3} s for {large}: {growth:.1} times, of at most {limit}");
        is_within &= growth <= limit;
    }
    if is_chosen("untouched") {
        let (mib, gib) = (untouched_mib(), UNTOUCHED_BYTES >> 30);
        println!("untouched: an allocation of {gib} GiB costs {mib:.1} MiB, of under {UNTOUCHED_LIMIT_MIB}");
        is_within &= mib < UNTOUCHED_LIMIT_MIB;
    }
    if is_within { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
