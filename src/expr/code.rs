//! Compiled expressions: closures of a fixed type over a frame of loop variables.

use std::time::Instant;

use rand::Rng;
use rand_pcg::Pcg64;
use rustc_hash::FxHashMap;

use super::{Context, Loads};
use crate::array::{Array, Number};
use crate::error::{Mistake, Span};
use crate::process::interrupt;

/// The slot of the flat position. Named indices and loop variables follow it.
pub const FLAT: usize = 0;
pub const SLOTS: usize = 32;

/// A float, and how far a machine's rounding inside sums may move it, in units of one rounding.
#[derive(Clone, Copy, Debug)]
pub struct Real {
    pub value: f64,
    pub slack: f64,
}

impl From<f64> for Real {
    fn from(value: f64) -> Self {
        Real { value, slack: 0.0 }
    }
}

/// A reduction's result, and whether it touched `any`.
pub type Remembered = (Number, f64, bool);

pub struct Frame<'a> {
    pub slots: [i64; SLOTS],
    pub inputs: &'a [Option<Array>],
    pub loads: Option<&'a Loads>,
    pub round: u32,
    pub random: Pcg64,
    pub memos: Vec<FxHashMap<Box<[i64]>, Remembered>>,
    /// The element being computed has touched `any`.
    pub unchecked: bool,
    /// The first failure. Evaluation carries on with zeros, which keeps errors out of the closures' types.
    pub failure: Option<Mistake>,
    pub deadline: Option<Instant>,
    pub terms: u64,
}

impl<'a> Frame<'a> {
    pub fn new(context: Context<'a>, memos: usize) -> Self {
        Frame {
            slots: [0; SLOTS],
            inputs: context.inputs,
            loads: context.loads,
            round: context.round,
            random: Pcg64::new(0, 0),
            memos: vec![Default::default(); memos],
            unchecked: false,
            failure: None,
            deadline: context.deadline,
            terms: 0,
        }
    }

    /// The value of code that reads no variable, or `None` if it fails.
    pub fn value_of(code: &Code) -> Option<Number> {
        let mut frame = Frame::new(Context::default(), 0);
        let (number, _) = code.run(&mut frame);
        frame.failure.is_none().then_some(number)
    }

    pub fn fail(&mut self, span: &Span, message: impl FnOnce() -> String) -> i128 {
        self.failure.get_or_insert_with(|| Mistake::new(span, message()));
        0
    }

    /// Counts one term of a reduction, and says whether to go on.
    #[inline]
    pub fn may_continue(&mut self, span: &Span) -> bool {
        self.terms += 1;
        let is_over = |deadline| Instant::now() > deadline || interrupt::is_requested();
        if self.terms.is_multiple_of(1 << 16) && self.deadline.is_some_and(is_over) {
            let message = "this formula ran past the time limit; use a smaller size or raise `timeout`";
            self.failure.get_or_insert_with(|| Mistake::new(span, message).of_time_limit());
        }
        self.failure.is_none()
    }

    /// A random number, uniform in [0, 1). It is made from the raw stream, so that no library's update changes a seed's
    /// data.
    pub fn uniform(&mut self) -> f64 {
        (self.random.next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }
}

pub type Closure<T> = Box<dyn Fn(&mut Frame<'_>) -> T + Send + Sync>;

pub enum Code {
    Int(Closure<i128>),
    Float(Closure<Real>),
}

impl Code {
    pub fn int(closure: impl Fn(&mut Frame<'_>) -> i128 + Send + Sync + 'static) -> Code {
        Code::Int(Box::new(closure))
    }

    pub fn float(closure: impl Fn(&mut Frame<'_>) -> Real + Send + Sync + 'static) -> Code {
        Code::Float(Box::new(closure))
    }

    pub fn constant(number: Number) -> Code {
        match number {
            Number::Int(value) => Code::int(move |_| value),
            Number::Float(value) => Code::float(move |_| value.into()),
        }
    }

    /// Code of the given type, from a closure that yields numbers of that type and their slack.
    pub fn typed(is_float: bool, closure: impl Fn(&mut Frame<'_>) -> (Number, f64) + Send + Sync + 'static) -> Code {
        if is_float {
            Code::float(move |frame| {
                let (number, slack) = closure(frame);
                Real { value: number.as_f64(), slack }
            })
        } else {
            Code::int(move |frame| match closure(frame).0 {
                Number::Int(value) => value,
                Number::Float(value) => value as i128,
            })
        }
    }

    pub fn is_float(&self) -> bool {
        matches!(self, Code::Float(_))
    }

    #[inline]
    pub fn run(&self, frame: &mut Frame<'_>) -> (Number, f64) {
        match self {
            Code::Int(closure) => (Number::Int(closure(frame)), 0.0),
            Code::Float(closure) => {
                let Real { value, slack } = closure(frame);
                (Number::Float(value), slack)
            }
        }
    }

    pub fn into_float(self) -> Closure<Real> {
        match self {
            Code::Int(closure) => Box::new(move |frame| Number::Int(closure(frame)).as_f64().into()),
            Code::Float(closure) => closure,
        }
    }

    pub fn into_truth(self) -> Closure<bool> {
        match self {
            Code::Int(closure) => Box::new(move |frame| closure(frame) != 0),
            Code::Float(closure) => Box::new(move |frame| closure(frame).value != 0.0),
        }
    }

    pub fn into_int(self, span: &Span, what: &str) -> Result<Closure<i128>, Mistake> {
        match self {
            Code::Int(closure) => Ok(closure),
            Code::Float(_) => Err(Mistake::new(span, format!("{what} must be an integer, and this is a float"))
                .help("convert it with i32(...), or divide with ceil_div(a, b)")),
        }
    }
}
