//! Every supported instruction form and texture mode, on edge and random operands, against a real GPU's answers.
//!
//! To record them again: `cargo test --lib record_conformance -- --ignored`, on a machine with a GPU.

mod arithmetic;
mod form;
mod matrices;
mod operands;
mod recent;
mod systems;
mod textures;

use std::collections::HashMap;
use std::fs;
use std::io::Write;

use self::form::Form;
use super::cpu::Cpu;
use super::gpu::{self, Gpu, Probe};

const RECORDING: &str = "tests/fixtures/conformance.bin";

fn forms() -> Vec<Form> {
    [arithmetic::forms(), systems::forms(), recent::forms(), textures::forms()].into_iter().flatten().collect()
}

/// After a line that names the GPU, each form has a line with its name and size, and then its results.
#[test]
#[ignore = "needs a GPU, and replaces the recording"]
fn record_conformance() {
    let Probe::Ready(card) = gpu::probe() else { panic!("there is no GPU") };
    let mut gpu = Gpu::open().unwrap();
    let mut recording = format!("{}, driver {}\n", card.name, card.driver.unwrap_or_default()).into_bytes();
    for form in forms() {
        let results = form.run(&mut gpu).unwrap_or_else(|stop| panic!("{}: {stop:?}", form.name));
        writeln!(recording, "{} {}", results.len(), form.name).unwrap();
        recording.extend(results);
    }
    fs::write(RECORDING, recording).unwrap();
}

#[test]
fn the_cpu_engine_gives_what_the_gpu_gave() {
    let recording = fs::read(RECORDING).unwrap();
    let mut rest = &recording[..];
    let line = |rest: &mut &[u8]| {
        let (line, after) = rest.split_at(rest.iter().position(|&byte| byte == b'\n').unwrap());
        *rest = &after[1..];
        String::from_utf8(line.to_vec()).unwrap()
    };
    let (gpu, mut recorded) = (line(&mut rest), HashMap::new());
    while !rest.is_empty() {
        let heading = line(&mut rest);
        let (length, name) = heading.split_once(' ').unwrap();
        recorded.insert(name.to_owned(), rest.split_off(..length.parse().unwrap()).unwrap());
    }

    let forms = forms();
    assert_eq!(forms.len(), recorded.len(), "the recording is of another list of forms, or two share a name");
    // For these the recording contradicts the manual, so they must be refused and not guessed at.
    let (refused, forms): (Vec<_>, Vec<_>) = forms.into_iter().partition(|form| recent::is_doubtful(&form.name));
    assert!(refused.len() == 26 && refused.iter().all(|form| form.run(&mut Cpu::default()).is_err()));
    let disagreement = |form: &Form| match (form.run(&mut Cpu::default()), recorded.get(&form.name)) {
        (Ok(results), Some(expected)) => form.disagreement(&results, expected),
        (Err(stop), _) => Some(format!("{}: {stop:?}", form.name)),
        (_, None) => Some(format!("{}: it has not been recorded", form.name)),
    };
    let disagreements: Vec<_> = forms.iter().filter_map(disagreement).collect();
    println!(
        "{} forms, of which {} are exact, against the {gpu}",
        forms.len(),
        forms.iter().filter(|form| form.is_exact()).count()
    );
    assert!(disagreements.is_empty(), "{} forms disagree:\n{}", disagreements.len(), disagreements.join("\n"));
}

/// Each mutant has one or two of its words swapped for another form's, which mostly gets past the parser.
#[test]
fn no_mutant_of_a_form_panics_the_cpu_engine() {
    let (forms, mut random) = (forms(), rand_pcg::Pcg64::new(1, 1));
    let mut below = |limit: usize| (rand::Rng::next_u64(&mut random) % limit as u64) as usize;
    let words = |text: &str| {
        text.split_inclusive([' ', '.', ',', ';', '[', ']', '{', '}']).map(str::to_owned).collect::<Vec<_>>()
    };
    let mut refused = 0;
    for _ in 0..6000 {
        let (form, donor) = (
            &forms[forms.len() - 1 - below(forms.len()).min(below(forms.len()))],
            words(&forms[below(forms.len())].ptx()),
        );
        let whole = below(4) == 0;
        let mut mutant = words(&if whole { form.ptx() } else { form.body.clone() });
        for _ in 0..=below(2) {
            let position = below(mutant.len());
            let ending = mutant[position].chars().last();
            let mut fitting: Vec<_> =
                donor.iter().chain(&mutant).filter(|word| word.chars().last() == ending).cloned().collect();
            fitting.sort();
            fitting.dedup();
            mutant[position] = fitting.swap_remove(below(fitting.len()));
        }
        let text = if whole { mutant.concat() } else { form.ptx().replace(&form.body, &mutant.concat()) };
        let outcome = std::panic::catch_unwind(|| form.run_text(&text, &mut Cpu::default()).is_err());
        refused += usize::from(outcome.unwrap_or_else(|_| panic!("this mutant panicked:\n{text}")));
    }
    assert!((1000..5500).contains(&refused), "{refused} mutants were refused, so too few reach either side");
}
