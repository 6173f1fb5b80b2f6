//! Every bundled trial, and those that exercise the harness itself, as a named test.

fn main() -> std::process::ExitCode {
    warpcheck::test_cases(["cases", "tests/cases"])
}
