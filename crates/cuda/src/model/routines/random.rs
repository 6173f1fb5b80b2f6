//! cuRAND's host API.

use std::cell::RefCell;
use std::f64::consts::TAU;
use std::rc::Rc;

use super::operands::{Array, Element, Number, Operands};
use super::sobol::{DIRECTIONS, MOST_DIMENSIONS, Sobol};
use super::xorwow::Sequence;
use super::{Answer, Code, Invocation, List, add_handle, handle, remove_handle};
use crate::command::{Out, StreamHandle};
use crate::model::failure::unsupported;

const NOT_INITIALIZED: Code = Code(101, "CURAND_STATUS_NOT_INITIALIZED");
const TYPE_ERROR: Code = Code(103, "CURAND_STATUS_TYPE_ERROR");
const OUT_OF_RANGE: Code = Code(104, "CURAND_STATUS_OUT_OF_RANGE");
const LENGTH_NOT_MULTIPLE: Code = Code(105, "CURAND_STATUS_LENGTH_NOT_MULTIPLE");
const MOST_OFFSET: u64 = 1 << 28;
const OTHER_NUMBERS: &str = "every pseudorandom generator and ordering of cuRAND's gives XORWOW's default numbers";
const SCRAMBLED: &str = "cuRAND's scrambled sequences";

#[derive(Default)]
pub struct Generator {
    seed: u64,
    offset: u64,
    stream: u64,
    is_on_host: bool,
    /// It is made when it is first needed.
    sequence: Option<Rc<RefCell<Sequence>>>,
    /// Of a quasirandom generator.
    sobol: Option<Sobol>,
}

#[derive(Clone, Copy, PartialEq)]
enum Distribution {
    Bits,
    Uniform,
    Normal,
    LogNormal,
}

/// A call that draws numbers.
#[derive(Clone, Copy)]
struct Draw {
    distribution: Distribution,
    element: Element,
    count: u64,
    mean: f64,
    deviation: f64,
}

impl Draw {
    fn scaled(self, standard: f64) -> f64 {
        let normal = self.mean + self.deviation * standard;
        if self.distribution == Distribution::Normal { normal } else { normal.exp() }
    }

    fn pseudorandom(self, sequence: &mut Sequence) -> Vec<Number> {
        let (element, mut values) = (self.element, Vec::<Number>::new());
        while (values.len() as u64) < self.count {
            let state = sequence.next();
            match self.distribution {
                Distribution::Bits => values.push(f64::from(state.bits()).into()),
                Distribution::Uniform => values.push(state.uniform(element).into()),
                // By Box and Muller's transform.
                Distribution::Normal | Distribution::LogNormal => {
                    let (radius, (sine, cosine)) =
                        ((-2.0 * state.uniform(element).ln()).sqrt(), (TAU * state.uniform(element)).sin_cos());
                    values.extend([sine, cosine].map(|part| Number::from(self.scaled(radius * part))));
                }
            }
        }
        values
    }

    fn quasirandom(self, sobol: Sobol) -> Vec<Number> {
        let values = sobol.coordinates(self.count / sobol.dimensions).map(|coordinate| match self.distribution {
            Distribution::Bits => coordinate.upper_bits().into(),
            Distribution::Uniform => coordinate.uniform(self.element),
            Distribution::Normal | Distribution::LogNormal => self.scaled(coordinate.normal(self.element)),
        });
        values.map(Number::from).collect()
    }
}

pub fn list(list: &mut List) {
    list.plain("curandCreateGenerator", "*out type", |call| create(call, false));
    list.plain("curandCreateGeneratorHost", "*out type", |call| create(call, true));
    list.plain("curandDestroyGenerator", "*generator", |call| {
        let number = call.word("generator");
        remove_handle(&mut call.device.libraries.generators, number, NOT_INITIALIZED, "generator")
    });
    list.plain("curandSetStream", "*generator *stream", |call| {
        call.generator()?.stream = call.word("stream");
        Ok(())
    });
    list.plain("curandSetPseudoRandomGeneratorSeed", "*generator +seed", |call| {
        let (seed, generator) = (call.word("seed"), call.generator()?);
        if generator.sobol.is_some() {
            return TYPE_ERROR.because("a quasirandom generator has no seed");
        }
        (generator.seed, generator.sequence) = (seed, None);
        Ok(())
    });
    list.plain("curandSetGeneratorOffset", "*generator +offset", |call| {
        let (offset, generator) = (call.word("offset"), call.generator()?);
        (generator.offset, generator.sequence) = (offset, None);
        match &mut generator.sobol {
            Some(sobol) => sobol.position = offset,
            None if offset > MOST_OFFSET => unsupported("offsets above 2^28 in cuRAND")?,
            None => {}
        }
        Ok(())
    });
    list.plain("curandSetGeneratorOrdering", "*generator order", set_ordering);
    list.plain("curandSetQuasiRandomGeneratorDimensions", "*generator count", |call| {
        let dimensions = call.word("count");
        match &mut call.generator()?.sobol {
            None => TYPE_ERROR.because("its generator is not quasirandom")?,
            Some(sobol) if (1..=MOST_DIMENSIONS).contains(&dimensions) => sobol.dimensions = dimensions,
            Some(_) => OUT_OF_RANGE.because("a generator has 1 to 20,000 dimensions")?,
        }
        Ok(())
    });
    list.plain("curandGetDirectionVectors32", "*out set", |call| get_directions(call, 32));
    list.plain("curandGetDirectionVectors64", "*out set", |call| get_directions(call, 64));
    list.plain("curandGenerateSeeds", "*generator", |call| call.generator().map(drop));
    const OUTPUT: &str = "*generator *outputPtr +n";
    list.add("curandGenerate", Element::U32, OUTPUT, |call| generate(call, Distribution::Bits));
    for (suffix, element, moments) in [("", Element::F32, ".mean .stddev"), ("Double", Element::F64, ":mean :stddev")] {
        list.add(&format!("curandGenerateUniform{suffix}"), element, OUTPUT, |call| {
            generate(call, Distribution::Uniform)
        });
        list.add(&format!("curandGenerateNormal{suffix}"), element, &format!("{OUTPUT} {moments}"), |call| {
            generate(call, Distribution::Normal)
        });
        list.add(&format!("curandGenerateLogNormal{suffix}"), element, &format!("{OUTPUT} {moments}"), |call| {
            generate(call, Distribution::LogNormal)
        });
    }
}

impl Invocation<'_, '_> {
    fn generator(&mut self) -> Answer<&mut Generator> {
        let number = self.word("generator");
        handle(&mut self.device.libraries.generators, number, NOT_INITIALIZED, "generator")
    }
}

fn create(call: &mut Invocation<'_, '_>, is_on_host: bool) -> Answer {
    let sobol = |bits| Some(Sobol { bits, dimensions: 1, position: 0 });
    let sobol = match call.int("type") {
        100 | 101 => None,
        121 | 141 | 142 | 161 => {
            call.device.approximations.insert(OTHER_NUMBERS);
            None
        }
        200 | 201 => sobol(32),
        203 => sobol(64),
        202 | 204 => unsupported(SCRAMBLED)?,
        other => TYPE_ERROR.because(format!("{other} is no curandRngType_t"))?,
    };
    let generator = Generator { is_on_host, sobol, ..Generator::default() };
    let number = add_handle(&mut call.device.libraries.generators, generator);
    call.put("out", &number.to_le_bytes())
}

fn set_ordering(call: &mut Invocation<'_, '_>) -> Answer {
    match (call.int("order"), call.generator()?.sobol) {
        // The best, the default and the legacy order of XORWOW are one.
        (100 | 101 | 103, None) | (201, Some(_)) => {}
        (102 | 104, None) => _ = call.device.approximations.insert(OTHER_NUMBERS),
        (other, _) => OUT_OF_RANGE.because(format!("its generator has no ordering {other}"))?,
    }
    Ok(())
}

fn get_directions(call: &mut Invocation<'_, '_>, bits: usize) -> Answer {
    match (call.int("set"), bits) {
        (101, 32) | (103, 64) => {}
        (102, 32) | (104, 64) => unsupported(SCRAMBLED)?,
        (other, _) => OUT_OF_RANGE.because(format!("{other} is no set of {bits}-bit direction vectors"))?,
    }
    let vectors = DIRECTIONS.iter().flat_map(|vectors| &vectors[..bits]);
    let bytes: Vec<_> = vectors.flat_map(|vector| vector.to_le_bytes().into_iter().skip(8 - bits / 8)).collect();
    let out = Out(call.word("out"));
    Ok(call.device.put_lent(call.cx, out, &bytes)?)
}

fn generate(call: &mut Invocation<'_, '_>, distribution: Distribution) -> Answer {
    let (count, element, [mean, deviation]) =
        (call.word("n"), call.element, ["mean", "stddev"].map(|name| f64::from_bits(call.word(name))));
    let (output, generator) = (Array::flat("outputPtr", call.word("outputPtr"), element, count), call.generator()?);
    let Generator { seed, offset, stream, is_on_host, sobol, .. } = *generator;
    let draw = Draw { distribution, element, count, mean, deviation };
    let numbers: Box<dyn Fn() -> Vec<Number>> = match sobol {
        Some(Sobol { bits: 64, .. }) if distribution == Distribution::Bits => {
            return TYPE_ERROR.because("a 64-bit generator needs curandGenerateLongLong");
        }
        Some(Sobol { dimensions, .. }) if !count.is_multiple_of(dimensions) => {
            return LENGTH_NOT_MULTIPLE
                .because(format!("points have {dimensions} numbers each, and it asks for {count}"));
        }
        Some(sobol) => {
            generator.sobol = Some(Sobol { position: sobol.position.wrapping_add(count / sobol.dimensions), ..sobol });
            Box::new(move || draw.quasirandom(sobol))
        }
        None if count % 2 == 1 && matches!(distribution, Distribution::Normal | Distribution::LogNormal) => {
            return LENGTH_NOT_MULTIPLE.because(format!("normal numbers come in pairs, and it asks for {count}"));
        }
        None => {
            let sequence =
                generator.sequence.get_or_insert_with(|| Rc::new(Sequence::new(seed, offset).into())).clone();
            Box::new(move || draw.pseudorandom(&mut sequence.borrow_mut()))
        }
    };
    let output = Array { is_on_host, ..output };
    let hand_over = if is_on_host { Invocation::complete } else { Invocation::submit };
    hand_over(call, StreamHandle::of(stream), move |operands: &mut Operands<'_, '_>| {
        operands.require_room(&output)?;
        operands.store(&output, &numbers())
    })
}
