//! Cases that exercise the harness, on every engine that the machine has.

fn main() -> std::process::ExitCode {
    warpcheck::test_cases(["tests/engines"])
}
