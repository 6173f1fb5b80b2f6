//! The routines of cuBLAS, cuFFT and cuRAND. Each checks its arguments in its call, and computes in its stream.
//!
//! They compute in double precision and round once, so their last bits are not a GPU's.

mod aliasing;
mod blas;
mod blas_factors;
mod blas_matrices;
mod blas_updates;
mod blas_vectors;
mod fft;
mod operands;
mod random;
mod sobol;
mod xorwow;

use std::rc::Rc;
use std::sync::LazyLock;

use warpcheck_diagnostics::Kind;

use self::operands::{Element, Operands};
use super::{Cause, Context, Device, Event, Failure, Ordinal, Outcome};
use crate::command::{Command, Out, StreamHandle};

/// How a parameter is declared. In a routine's list, its name has the mark that is given here.
#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    Int,
    /// `*`. A handle is one too.
    Pointer,
    /// `+`
    Long,
    /// `.`
    Float,
    /// `:`
    Double,
}

pub struct Routine {
    pub name: String,
    pub parameters: Vec<(Type, String)>,
    library: Library,
    /// The type that its name says, if any.
    element: Element,
    run: fn(&mut Invocation<'_, '_>) -> Answer,
}

/// A call names its routine by the index.
pub static ROUTINES: LazyLock<Vec<Routine>> = LazyLock::new(|| {
    let mut list = List { routines: Vec::new(), library: Library::Blas };
    let sections: [(_, fn(&mut List)); 7] = [
        (Library::Blas, blas::list),
        (Library::Blas, blas_vectors::list),
        (Library::Blas, blas_matrices::list),
        (Library::Blas, blas_updates::list),
        (Library::Blas, blas_factors::list),
        (Library::Fft, fft::list),
        (Library::Random, random::list),
    ];
    for (library, add) in sections {
        list.library = library;
        add(&mut list);
    }
    list.routines
});

struct List {
    routines: Vec<Routine>,
    library: Library,
}

impl List {
    fn add(&mut self, name: &str, element: Element, parameters: &str, run: fn(&mut Invocation<'_, '_>) -> Answer) {
        let parameter = |word: &str| match word.split_at(1) {
            ("*", name) => (Type::Pointer, name.into()),
            ("+", name) => (Type::Long, name.into()),
            (".", name) => (Type::Float, name.into()),
            (":", name) => (Type::Double, name.into()),
            _ => (Type::Int, word.into()),
        };
        let parameters = parameters.split_whitespace().map(parameter).collect();
        self.routines.push(Routine { name: name.into(), parameters, library: self.library, element, run });
    }

    /// One that has no type in its name.
    fn plain(&mut self, name: &str, parameters: &str, run: fn(&mut Invocation<'_, '_>) -> Answer) {
        self.add(name, Element::F32, parameters, run);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Library {
    Blas,
    Fft,
    Random,
}

/// A library's status, with its name in the library's header.
#[derive(Clone, Copy)]
struct Code(u64, &'static str);

impl Library {
    /// For a call that the runtime has refused.
    fn runtime_failure(self) -> Code {
        match self {
            Library::Blas => Code(13, "CUBLAS_STATUS_EXECUTION_FAILED"),
            Library::Fft => Code(6, "CUFFT_EXEC_FAILED"),
            Library::Random => Code(201, "CURAND_STATUS_LAUNCH_FAILURE"),
        }
    }
}

enum Refusal {
    /// With the reason, and the help.
    Invalid(Code, String, &'static str),
    Other(Failure),
}

impl<T: Into<Failure>> From<T> for Refusal {
    fn from(failure: T) -> Refusal {
        Refusal::Other(failure.into())
    }
}

type Answer<T = ()> = Result<T, Refusal>;

impl Code {
    fn because<T>(self, reason: impl Into<String>) -> Answer<T> {
        Err(Refusal::Invalid(self, reason.into(), ""))
    }
}

/// The objects that the libraries have given out. One that has been destroyed leaves a hole.
#[derive(Default)]
pub struct Handles {
    blas: Vec<Option<blas::Handle>>,
    plans: Vec<Option<fft::Handle>>,
    generators: Vec<Option<random::Generator>>,
}

/// Handles count up from this. A plan's is an `int`.
const FIRST_HANDLE: u64 = 0x5600_0000;

fn handle<'a, T>(all: &'a mut [Option<T>], number: u64, code: Code, noun: &str) -> Answer<&'a mut T> {
    match all.get_mut(number.wrapping_sub(FIRST_HANDLE) as usize) {
        Some(Some(found)) => Ok(found),
        Some(None) => code.because(format!("its {noun} has been destroyed")),
        None => code.because(format!("its {noun} was never created")),
    }
}

fn add_handle<T>(all: &mut Vec<Option<T>>, new: T) -> u64 {
    all.push(Some(new));
    FIRST_HANDLE + all.len() as u64 - 1
}

fn remove_handle<T>(all: &mut [Option<T>], number: u64, code: Code, noun: &str) -> Answer {
    handle(all, number, code, noun)?;
    all[(number - FIRST_HANDLE) as usize] = None;
    Ok(())
}

type Work = dyn Fn(&mut Operands<'_, '_>) -> Outcome;

/// What a call has left for its stream to do.
pub struct Computation {
    work: Box<Work>,
    /// The call's pointers, which lack their results if the work fails.
    pointers: Vec<u64>,
}

impl std::fmt::Debug for Computation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a routine's work")
    }
}

/// One call of a routine.
struct Invocation<'a, 'b> {
    device: &'a mut Device,
    cx: &'a mut Context<'b>,
    routine: &'static Routine,
    words: &'a [u64],
    element: Element,
}

impl Invocation<'_, '_> {
    fn position(&self, name: &str) -> Option<usize> {
        self.routine.parameters.iter().position(|(_, own)| own == name)
    }

    fn has(&self, name: &str) -> bool {
        self.position(name).is_some()
    }

    /// It is 0 if the routine has no such parameter, as is the next.
    fn word(&self, name: &str) -> u64 {
        self.position(name).map_or(0, |position| self.words[position])
    }

    fn int(&self, name: &str) -> i64 {
        self.word(name) as i64
    }

    fn put(&mut self, name: &str, bytes: &[u8]) -> Answer {
        let out = Out(self.word(name));
        Ok(self.device.put(self.cx, out, bytes)?)
    }

    /// For an argument that the manual forbids, and the library takes all the same.
    fn object(&mut self, reason: &str) -> Answer {
        let finding = self.cx.call.finding(Kind::ApiError, format!("{} is misused: {reason}", self.cx.call.name));
        Ok(self
            .device
            .announce(self.cx, Event::Found(&finding.note("the library does not check this, and reports success")))?)
    }

    fn current_device(&self) -> Ordinal {
        self.device.ordinals.current(self.cx.call.thread)
    }

    /// A handle or a plan has memory of its own, on the device where it was made.
    fn require_device(&mut self, own: Ordinal, noun: &str) -> Answer {
        let (call, current) = (self.cx.call, self.current_device());
        if own == current {
            return Ok(());
        }
        let message = format!("{} is given a {noun} of {own}, and the current one is {current}", call.name);
        let finding = call
            .finding(Kind::WrongDevice, message)
            .help(format!("make a {noun} for each device, after cudaSetDevice"));
        Ok(self.device.announce(self.cx, Event::Found(&finding))?)
    }

    fn pointers(&self) -> Vec<u64> {
        self.routine
            .parameters
            .iter()
            .zip(self.words)
            .filter(|((ty, _), _)| *ty == Type::Pointer)
            .map(|(_, &word)| word)
            .collect()
    }

    fn submit(&mut self, stream: StreamHandle, work: impl Fn(&mut Operands<'_, '_>) -> Outcome + 'static) -> Answer {
        let computation = Rc::new(Computation { work: Box::new(work), pointers: self.pointers() });
        Ok(self.device.give(self.cx, &Command::Compute { computation, stream })?)
    }

    /// For a call that returns its result in the host's memory, and so waits for it.
    fn complete(&mut self, stream: StreamHandle, work: impl Fn(&mut Operands<'_, '_>) -> Outcome + 'static) -> Answer {
        self.device.give(self.cx, &Command::SynchronizeStream { stream })?;
        self.submit(stream, work)?;
        Ok(self.device.give(self.cx, &Command::SynchronizeStream { stream })?)
    }
}

impl Device {
    /// Returns the library's status. The runtime does not hear of it.
    pub(super) fn call_library(&mut self, cx: &mut Context<'_>, number: usize, words: &[u64]) -> Outcome<u64> {
        let routine = &ROUTINES[number];
        let mut invocation = Invocation { device: self, cx, routine, words, element: routine.element };
        let (answer, pointers) = ((routine.run)(&mut invocation), invocation.pointers());
        let code = match answer {
            Ok(()) => return Ok(0),
            Err(Refusal::Invalid(Code(code, name), reason, help)) => {
                let finding = cx.call.finding(Kind::ApiError, format!("{} fails with {name}: {reason}", cx.call.name));
                self.announce(cx, Event::Found(&if help.is_empty() { finding } else { finding.help(help) }))
                    .map(|()| code)?
            }
            Err(Refusal::Other(Failure::Status(status, cause))) => {
                self.announce(cx, Event::Failed(status, &cause)).map(|()| routine.library.runtime_failure().0)?
            }
            Err(Refusal::Other(other)) => return Err(other),
        };
        self.has_failed_a_call = true;
        self.announce(cx, Event::WriteMissed(&pointers)).map(|()| code)
    }

    pub(super) fn compute(
        &mut self,
        cx: &mut Context<'_>,
        computation: Rc<Computation>,
        stream: StreamHandle,
    ) -> Outcome {
        let stream = self.stream_for_work(stream, cx.call.thread)?;
        let operation = self.streams.enqueue(stream, cx.call, None);
        self.approximations
            .insert("NVIDIA's libraries are stood in for, and their results can differ from a GPU's in the last bits");
        self.submit(cx, stream, move |device, cx| {
            if device.drop_kernel_after_a_fault() {
                return Ok(());
            }
            device.launches += 1;
            device.announce(cx, Event::RoutineStarted)?;
            let mut operands = Operands { device, cx, operation: &operation, uses: Default::default() };
            let (outcome, overlap) = ((computation.work)(&mut operands), operands.uses.finding(cx.call));
            overlap.iter().try_for_each(|finding| device.announce(cx, Event::Found(finding)))?;
            match outcome {
                // A library does not look at its pointers, so the call succeeds.
                Err(Failure::Status(_, Cause::Finding(finding))) => {
                    device.announce(cx, Event::Found(&finding))?;
                    device.announce(cx, Event::WriteMissed(&computation.pointers))
                }
                Err(Failure::Status(_, Cause::HostOverrun)) => {
                    device.announce(cx, Event::WriteMissed(&computation.pointers))
                }
                other => other,
            }
        })
    }
}
