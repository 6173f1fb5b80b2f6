//! XORWOW, cuRAND's default generator, in the order that its host API gives the numbers.

use std::sync::LazyLock;

use super::operands::Element;

/// Results come in turn from this many subsequences, which lie 2^67 apart.
const SUBSEQUENCES: u64 = 4096;

type Shift = [u32; 5];

/// Marsaglia's xorshift, which is linear in the bits.
fn shifted([a, b, c, d, e]: Shift) -> Shift {
    let t = a ^ a >> 2;
    [b, c, d, e, e ^ e << 4 ^ t ^ t << 1]
}

/// `images` has what a linear map makes of each single bit.
fn mapped(images: &[Shift], state: Shift) -> Shift {
    let set = images.iter().enumerate().filter(|(bit, _)| state[bit / 32] >> (bit % 32) & 1 == 1);
    set.fold([0; 5], |sum, (_, image)| std::array::from_fn(|word| sum[word] ^ image[word]))
}

static TO_NEXT_SUBSEQUENCE: LazyLock<Vec<Shift>> = LazyLock::new(|| {
    let step =
        (0..160).map(|bit| shifted(std::array::from_fn(|word| u32::from(word == bit / 32) << (bit % 32)))).collect();
    (0..67).fold(step, |jump: Vec<_>, _| jump.iter().map(|&image| mapped(&jump, image)).collect())
});

#[derive(Clone, Copy)]
pub struct Xorwow(Shift, u32);

impl Xorwow {
    fn seeded(seed: u64) -> Xorwow {
        let low = (seed as u32 ^ 0xaad2_6b49).wrapping_mul(1_099_087_573);
        let high = ((seed >> 32) as u32 ^ 0xf7dc_efdd).wrapping_mul(2_591_861_531);
        let shift = [
            low.wrapping_add(123_456_789),
            low ^ 362_436_069,
            high.wrapping_add(521_288_629),
            high ^ 88_675_123,
            low.wrapping_add(5_783_321),
        ];
        Xorwow(shift, low.wrapping_add(high).wrapping_add(6_615_241))
    }

    pub fn bits(&mut self) -> u32 {
        *self = Xorwow(shifted(self.0), self.1.wrapping_add(362_437));
        self.0[4].wrapping_add(self.1)
    }

    /// Above 0, and at most 1.
    pub fn uniform(&mut self, element: Element) -> f64 {
        match element {
            Element::F64 => {
                (u64::from(self.bits()) ^ u64::from(self.bits()) << 21) as f64 / 2f64.powi(53) + 2f64.powi(-54)
            }
            _ => (self.bits() as f32).mul_add(2f32.powi(-32), 2f32.powi(-33)).into(),
        }
    }
}

pub struct Sequence {
    states: Vec<Xorwow>,
    position: u64,
}

impl Sequence {
    pub fn new(seed: u64, offset: u64) -> Sequence {
        let next = |&Xorwow(shift, counter): &Xorwow| Some(Xorwow(mapped(&TO_NEXT_SUBSEQUENCE, shift), counter));
        let states = std::iter::successors(Some(Xorwow::seeded(seed)), next).take(SUBSEQUENCES as usize).collect();
        let mut sequence = Sequence { states, position: 0 };
        (0..offset).for_each(|_| _ = sequence.next().bits());
        sequence
    }

    pub fn next(&mut self) -> &mut Xorwow {
        self.position += 1;
        &mut self.states[((self.position - 1) % SUBSEQUENCES) as usize]
    }
}
