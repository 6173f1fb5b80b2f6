//! The CPU engine beside Oclgrind, and its peak memory. It needs Debian's `oclgrind` and `time` packages.

use std::process::Command;
use std::time::{Duration, Instant};

const BUFFER_MIB: f64 = 64.0;

/// The wall time, and what the command wrote to standard error.
fn run(command: &[&str]) -> (Duration, String) {
    let started = Instant::now();
    let output = Command::new(command[0]).args(&command[1..]).current_dir("benches").output();
    let output = output.unwrap_or_else(|cause| panic!("cannot run {}: {cause}", command[0]));
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stdout));
    (started.elapsed(), String::from_utf8_lossy(&output.stderr).into_owned())
}

fn warpcheck<'a>(case: &'a str, filter: &'a str) -> [&'a str; 7] {
    [env!("CARGO_BIN_EXE_warpcheck"), "test", case, "--engine", "cpu", "--filter", filter]
}

fn main() {
    // This also fills the build cache, and shows that the checkers are on.
    run(&warpcheck("cases/matmul.toml", "matmul"));
    let mut times = [(); 9].map(|()| run(&warpcheck("cases/matmul.toml", "correct")).0);
    times.sort();
    let ours = times[times.len() / 2];
    println!("256^3 matrix product, warpcheck with every checker: {ours:.3?} (the median of {})", times.len());

    for variant in ["floats-apart", "floats-meeting", "bytes-apart", "bytes-meeting"] {
        let command = [&["/usr/bin/time", "-f", "%M"][..], &warpcheck("cases/memory.toml", variant)].concat();
        run(&command);
        let (time, printed) = run(&command);
        let peak = printed.trim().parse::<f64>().expect("a size in KiB") / 1024.0;
        println!(
            "{variant}: the largest process peaks at {peak:.0} MiB, {:.1} times the buffer, in {time:.1?}",
            peak / BUFFER_MIB
        );
    }

    let (theirs, complaints) = run(&["oclgrind-kernel", "--data-races", "--uninitialized", "matmul.sim"]);
    assert_eq!(complaints, "");
    println!(
        "256^3 matrix product, Oclgrind: {theirs:.1?}, which is {:.0} times as long",
        theirs.as_secs_f64() / ours.as_secs_f64()
    );
}
