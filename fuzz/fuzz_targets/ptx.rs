//! Any text parses, or fails on a line that it has.
#![no_main]

// The parser is private to the crate and depends on nothing else in it, so it is compiled in here.
#[allow(dead_code)]
#[path = "../../src/ptx/mod.rs"]
mod ptx;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Err(error) = ptx::parse(text) {
        assert!((1..=text.lines().count().max(1)).contains(&(error.line as usize)), "{error}");
    }
});
