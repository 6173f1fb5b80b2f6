//! The matrix instructions against a real GPU's answers, bit for bit.
//!
//! The answers would take megabytes, so the recording has a digest for each block. Recording also leaves the answers
//! themselves in `target/`, where a failing test looks for them to show the first that differ.

mod form;
mod forms;

use std::collections::HashMap;
use std::fmt::Write;
use std::fs;

use self::form::{BLOCKS, RESULT_WORDS, THREADS};
pub use self::forms::forms;
use crate::engine::cpu::Cpu;
use crate::engine::gpu::{self, Gpu, Probe};

const RECORDING: &str = "tests/fixtures/matrices.txt";
const ANSWERS: &str = "target/matrices.bin";
const BLOCK_BYTES: usize = THREADS * RESULT_WORDS * 4;

fn digests(results: &[u8]) -> String {
    results.chunks(BLOCK_BYTES).map(|block| blake3::hash(block).to_hex()[..8].to_owned()).collect::<Vec<_>>().join(" ")
}

#[test]
#[ignore = "needs a GPU, and replaces the recording"]
fn record_conformance() {
    let Probe::Ready(card) = gpu::probe() else { panic!("there is no GPU") };
    let (mut gpu, mut answers) = (Gpu::open().unwrap(), Vec::new());
    let mut recording = format!("{}, driver {}\n", card.name, card.driver.unwrap_or_default());
    for form in forms() {
        let results = form.run(&mut gpu).unwrap_or_else(|stop| panic!("{}: {stop:?}", form.name));
        writeln!(recording, "{}\t{}", digests(&results), form.name).unwrap();
        answers.extend(results);
    }
    fs::write(RECORDING, recording).and_then(|()| fs::write(ANSWERS, answers)).unwrap();
}

/// For each block that differs, how many words do, and the first of them.
fn differences(actual: &[u8], expected: &[u8]) -> String {
    let blocks = actual.chunks(BLOCK_BYTES).zip(expected.chunks(BLOCK_BYTES)).enumerate();
    let describe = |(block, (actual, expected)): (usize, (&[u8], &[u8]))| {
        let [actual, expected] =
            [actual, expected].map(|bytes| bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes));
        let wrong: Vec<_> =
            actual.zip(expected).enumerate().filter(|(_, (actual, expected))| actual != expected).collect();
        let (word, (actual, expected)) = wrong.first()?;
        Some(format!("\n    block {block}: {} words; word {word} is {actual:08x}, not {expected:08x}", wrong.len()))
    };
    blocks.filter_map(describe).collect()
}

#[test]
fn the_cpu_engine_gives_what_the_gpu_gave() {
    let (recording, answers) = (fs::read_to_string(RECORDING).unwrap(), fs::read(ANSWERS).unwrap_or_default());
    let lines = recording.lines().filter_map(|line| line.split_once('\t')).enumerate();
    let recorded: HashMap<_, _> = lines.map(|(position, (digests, name))| (name, (position, digests))).collect();
    let forms = forms();
    assert_eq!(forms.len(), recorded.len(), "the recording is of another list of forms");
    let mut disagreements = Vec::new();
    for form in &forms {
        let (position, expected) = recorded[&*form.name];
        match form.run(&mut Cpu::default()) {
            Ok(results) if digests(&results) == expected => {}
            Ok(results) => {
                let answers = answers.chunks(BLOCKS * BLOCK_BYTES).nth(position).unwrap_or_default();
                disagreements.push(format!("{}{}", form.name, differences(&results, answers)));
            }
            Err(stop) => disagreements.push(format!("{}: {stop:?}", form.name)),
        }
    }
    println!("{} forms", forms.len());
    assert!(disagreements.is_empty(), "{} forms disagree:\n{}", disagreements.len(), disagreements.join("\n"));
}
