//! Every bundled trial as a named test.

fn main() -> std::process::ExitCode {
    warpcheck::test_cases(["cases"])
}
