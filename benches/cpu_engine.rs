//! The CPU engine beside Oclgrind, its tensor cores, and its peak memory. It needs Debian's `oclgrind`.

mod measure;

use std::process::Command;

use measure::{is_chosen, median, pass, print_beside, warpcheck};

const BUFFER_MIB: f64 = 64.0;

fn test(case: &str, variant: &str) -> Command {
    warpcheck(&format!("test benches/cases/{case}.toml --engine cpu --trial ::{variant}"))
}

fn main() {
    for kernel in ["matmul", "stencil", "reduction", "histogram"].into_iter().filter(|kernel| is_chosen(kernel)) {
        assert!(pass(&mut test(kernel, "planted")).printed.contains("1 reproduced"));
        // The first run fills the build cache.
        pass(&mut test(kernel, "correct"));
        let ours = median(9, || pass(&mut test(kernel, "correct")));
        let mut oclgrind = Command::new("oclgrind-kernel");
        oclgrind.args(["--data-races", "--uninitialized", &format!("{kernel}.sim")]).current_dir("benches/peers");
        let theirs = pass(&mut oclgrind);
        assert_eq!(theirs.printed, "");
        print_beside(kernel, ours.seconds, "Oclgrind", theirs.seconds);
    }
    if is_chosen("tensor-cores") {
        assert!(pass(&mut test("tensor-cores", "planted")).printed.contains("1 reproduced"));
        let [naive, tiled] = ["matmul", "tensor-cores"].map(|case| {
            pass(&mut test(case, "correct"));
            median(9, || pass(&mut test(case, "correct"))).seconds
        });
        print_beside("the naive product of 256", naive, "that of 1,024 on tensor cores", tiled);
    }
    for variant in
        ["floats-apart", "floats-meeting", "bytes-apart", "bytes-meeting"].into_iter().filter(|_| is_chosen("memory"))
    {
        pass(&mut test("memory", variant));
        let peak = pass(&mut test("memory", variant)).peak_mib;
        println!("{variant}: the largest process peaks at {peak:.0} MiB, {:.1} times the buffer", peak / BUFFER_MIB);
    }
}
