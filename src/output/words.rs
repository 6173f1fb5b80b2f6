//! Pieces of text that the harness puts into messages, file names and command lines.

use warpcheck_diagnostics::words::clipped;

/// The end of a tool's output, where its complaint usually is.
pub fn last_lines(text: &str, most: usize) -> String {
    let lines: Vec<_> = text.trim_end().lines().collect();
    let kept = lines[lines.len().saturating_sub(most)..].iter();
    kept.map(|line| clipped(line, 400)).collect::<Vec<_>>().join("\n")
}

/// Adds the end of what a process printed, if anything, to a sentence about it.
pub fn with_last_lines(sentence: String, printed: &str) -> String {
    match last_lines(printed, 3) {
        lines if lines.is_empty() => sentence,
        lines => format!("{sentence}: {lines}"),
    }
}

/// A hash in hex that is short enough to read, and long enough that two never collide by chance.
pub fn short_digest(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..16].to_owned()
}

/// The flags that have a value, each followed by it, as they would be typed.
pub fn flag_words<const N: usize>(flags: [(&str, Option<String>); N]) -> impl Iterator<Item = String> {
    flags.into_iter().filter_map(|(flag, value)| Some([flag.to_owned(), value?])).flatten()
}
