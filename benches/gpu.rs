//! A suite on a GPU beside a CuPy script, plain and under compute-sanitizer, and how a run grows with its work.
//!
//! It needs a GPU, and `python3` with CuPy and `compute-sanitizer` on `PATH`.

mod measure;

use std::fs;
use std::path::Path;
use std::process::Command;

use measure::{Run, is_chosen, median, pass, print_beside, run, warpcheck};
use serde_json::Value;
use tempfile::TempDir;

const RUNS: usize = 3;
const KERNELS: usize = 100;
const PLAIN: &str = "--sanitize none";
const SANITIZED: &str = "--require sanitizer";
const DROPPED_TAIL: &str = "if (i == n - 1) return;";
/// It changes no value, so only memcheck sees it.
const READ_PAST_THE_END: &str = "if (i == n - 1 && x[n] == 12345) return;";

/// A folder of kernels with their cases, and the caches.
struct Suite(TempDir);

impl Suite {
    /// `sizes` is the cases' `params`.
    fn new(kernels: usize, sizes: &str) -> Suite {
        let suite = Suite(TempDir::new().unwrap());
        for number in 0..kernels {
            let case = format!(
                "source = 'k{number}.cu'\nrun = 'k{number}<<<ceil_div(n, 256), 256>>>(n, x, y)'\nparams = {{ {sizes} }}\n\
                 buffers = {{ x = 'f32[n] = random(-1, 1)', y = 'f32[n] = random(-1, top)' }}\nexpect.y = '{} * x + y'\n",
                number + 2
            );
            fs::write(suite.folder().join(format!("k{number}.toml")), case).unwrap();
            suite.write_kernel(number, "");
        }
        suite
    }

    fn folder(&self) -> &Path {
        self.0.path()
    }

    fn write_kernel(&self, number: usize, bug: &str) {
        let source = format!(
            "extern \"C\" __global__ void k{number}(int n, const float *x, float *y)\n{{\n\
             int i = blockIdx.x * blockDim.x + threadIdx.x;\n{bug}\nif (i < n) y[i] += {} * x[i];\n}}\n",
            number + 2
        );
        fs::write(self.folder().join(format!("k{number}.cu")), source).unwrap();
    }

    /// NVRTC keeps a cache in the driver's.
    fn with_caches(&self, mut command: Command) -> Command {
        for name in ["WARPCHECK_HOME", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH"] {
            command.env(name, self.folder().join(".caches").join(name));
        }
        command
    }

    fn cold(&self, mut command: Command) -> Run {
        let _absent_at_first = fs::remove_dir_all(self.folder().join(".caches"));
        pass(&mut command)
    }

    fn ours(&self, flags: &str) -> Command {
        let mut command = warpcheck(&format!("test . --engine gpu --json report.json {flags}"));
        command.current_dir(self.folder());
        self.with_caches(command)
    }

    fn cupy(&self, wrapper: &str) -> Command {
        let mut command = Command::new("env");
        command.args(wrapper.split_whitespace()).args(["python3", "benches/peers/cupy_kernels.py"]).arg(self.folder());
        self.with_caches(command)
    }

    /// The seconds that it takes to find the bug in that kernel, and nothing in any other.
    fn find(&self, (number, bug): (usize, &str), flags: &str, kind: &str) -> f64 {
        self.write_kernel(number, bug);
        let found = run(&mut self.ours(flags));
        self.write_kernel(number, "");
        let report: Value = serde_json::from_slice(&fs::read(self.folder().join("report.json")).unwrap()).unwrap();
        for trial in report["trials"].as_array().unwrap() {
            let is_planted = trial["name"].as_str().unwrap().split("::").next() == Some(&format!("k{number}"));
            assert_eq!(trial["findings"][0]["kind"].as_str(), is_planted.then_some(kind), "{}", found.printed);
            assert_eq!(trial["verdict"], if is_planted { "failed" } else { "passed" }, "{}", found.printed);
        }
        assert_eq!(found.exit, Some(1));
        found.seconds
    }
}

fn plain(suite: &Suite) {
    let theirs = [median(RUNS, || suite.cold(suite.cupy(""))), median(RUNS, || pass(&mut suite.cupy("")))];
    let ours = [median(RUNS, || suite.cold(suite.ours(PLAIN))), median(RUNS, || pass(&mut suite.ours(PLAIN)))];
    print_beside("cold", ours[0].seconds, "CuPy", theirs[0].seconds);
    print_beside("cached", ours[1].seconds, "CuPy", theirs[1].seconds);
    suite.find((57, DROPPED_TAIL), PLAIN, "mismatch");
}

fn sanitized(suite: &Suite) {
    pass(&mut suite.cupy(""));
    pass(&mut suite.ours(PLAIN));
    let under = |tool| pass(&mut suite.cupy(&format!("compute-sanitizer --error-exitcode 1 --tool {tool}"))).seconds;
    let theirs = ["memcheck", "racecheck", "synccheck", "initcheck"].map(under).iter().sum();
    print_beside("four tools", median(RUNS, || pass(&mut suite.ours(SANITIZED))).seconds, "CuPy", theirs);
    let with_a_bug = suite.find((57, READ_PAST_THE_END), SANITIZED, "out-of-bounds");
    print_beside("four tools, with a bug to tie to its trial", with_a_bug, "CuPy", theirs);
}

fn growth(work: &str, [tenth, whole]: [Suite; 2]) {
    tenth.find((0, DROPPED_TAIL), PLAIN, "mismatch");
    let [tenth, whole] = [tenth, whole].map(|suite| median(RUNS, || pass(&mut suite.ours(PLAIN))));
    println!(
        "{work}: {:.2} s and {:.0} MiB, and a tenth {:.2} s and {:.0} MiB; time grows {:.1} times and memory {:.1}",
        whole.seconds,
        whole.peak_mib,
        tenth.seconds,
        tenth.peak_mib,
        whole.seconds / tenth.seconds,
        whole.peak_mib / tenth.peak_mib
    );
}

fn main() {
    let suite = Suite::new(KERNELS, "n = 65536, top = 1");
    if is_chosen("plain") {
        plain(&suite);
    }
    if is_chosen("sanitized") {
        sanitized(&suite);
    }
    if is_chosen("size") {
        growth("a 1 GiB output", [(1 << 28) / 10, 1 << 28].map(|n| Suite::new(1, &format!("n = {n}, top = 1"))));
    }
    if is_chosen("trials") {
        let sizes = |trials: u32| format!("n = 1024, top = {:?}", Vec::from_iter(1..=trials));
        growth("10,000 trials", [1000, 10_000].map(|trials| Suite::new(1, &sizes(trials))));
    }
}
