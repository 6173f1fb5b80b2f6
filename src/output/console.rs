//! What commands print. A stream that cannot be written to never costs the report.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::OnceLock;

static WRITE_ERROR: OnceLock<io::Error> = OnceLock::new();

pub fn is_github() -> bool {
    std::env::var_os("GITHUB_ACTIONS").is_some_and(|value| value == "true")
}

pub fn plain(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}

/// GitHub's runner obeys a line that looks like a command, even one that a program under test has printed.
fn escape_github_commands(text: String) -> String {
    let line = |line: &str| match plain(line).trim_start().strip_prefix("::") {
        Some(rest) if !rest.starts_with(':') => format!("\u{200b}{line}"),
        _ => line.to_owned(),
    };
    if is_github() {
        text.split('\n').map(line).collect::<Vec<_>>().join("\n").replace("##[", "##\u{200b}[")
    } else {
        text
    }
}

/// Prints a line to standard output. A reader that has gone, such as `head`, is no error.
pub fn print(text: impl Display) {
    match writeln!(anstream::stdout(), "{}", escape_github_commands(text.to_string())) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => drop(WRITE_ERROR.set(cause)),
        _ => {}
    }
}

/// Why some of standard output was not written.
pub fn write_error() -> Option<&'static io::Error> {
    WRITE_ERROR.get()
}

pub fn print_to_stderr(text: impl Display) {
    print_unescaped(&escape_github_commands(text.to_string()));
}

/// Prints to standard error, and leaves commands for GitHub's runner intact.
pub fn print_unescaped(line: &str) {
    let _there_is_nowhere_to_say_so = writeln!(anstream::stderr(), "{line}");
}
