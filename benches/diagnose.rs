//! What `diagnose` takes beyond nvcc's own time, on the reported programs. It needs nvcc on `PATH`.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

const PROGRAMS: &str = "tests/programs/reported";

/// The seconds, and the exit code.
fn time(command: &mut Command) -> (f64, Option<i32>) {
    let started = Instant::now();
    let output = command.output().unwrap_or_else(|cause| panic!("cannot run {command:?}: {cause}"));
    (started.elapsed().as_secs_f64(), output.status.code())
}

fn main() {
    let home = tempfile::tempdir().unwrap();
    let mut sources: Vec<_> = fs::read_dir(PROGRAMS).unwrap().map(|entry| entry.unwrap().path()).collect();
    sources.retain(|source| source.extension().is_some_and(|ending| ending == "cu"));
    sources.sort();
    // The cache starts empty, so the first program also pays for the runtime's shim.
    let diagnose = |source: &Path| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_warpcheck"));
        time(
            command
                .args(["diagnose", "--engine", "cpu", "--deny", "warnings"])
                .arg(source)
                .env("WARPCHECK_HOME", home.path()),
        )
    };
    let mut beyond = Vec::new();
    for source in &sources {
        let (nvcc, built) =
            time(Command::new("nvcc").args(["-arch=sm_80", "-o"]).arg(home.path().join("plain")).arg(source));
        let ((cold, found), (cached, _)) = (diagnose(source), diagnose(source));
        assert_eq!((built, found), (Some(0), Some(1)), "{} must build, and its bug be found", source.display());
        println!("{}: nvcc {nvcc:.2} s, diagnose {cold:.2} s, with its build cached {cached:.2} s", source.display());
        beyond.push(cold - nvcc);
    }
    beyond.sort_by(f64::total_cmp);
    println!(
        "beyond nvcc: a median of {:.2} s, and at most {:.2} s",
        beyond[beyond.len() / 2],
        beyond[beyond.len() - 1]
    );
}
