//! Bugs that only the CPU engine can be sure of, or that would hang a GPU.

fn main() -> std::process::ExitCode {
    warpcheck::test_cases(["tests/checkers"])
}
