//! Everything that raises findings, and which kinds each one sees.

use serde::{Deserialize, Serialize};
use strum::Display;

use crate::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Witness {
    Compiler,
    /// How the process that ran the code ended.
    Process,
    /// The comparison with expected values.
    Values,
    /// Poisoned outputs, and poisoned bands around each buffer.
    Guards,
    /// A second run on the GPU, under different poison.
    Repeat,
    /// The errors that the GPU's driver returns.
    Driver,
    Memcheck,
    Racecheck,
    Synccheck,
    Initcheck,
    /// The CPU engine's checkers.
    Cpu,
    /// The rules for a program's host code, in the CPU engine's runtime.
    Host,
    /// A program's second run on the CPU engine, built with `-G`.
    Unoptimized,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sight {
    Blind,
    Partial,
    Complete,
}

impl Witness {
    pub fn sight(self, kind: Kind) -> Sight {
        use Kind::*;
        let (complete, partial): (&[Kind], &[Kind]) = match self {
            Witness::Compiler => (&[CompileError], &[]),
            Witness::Process => (&[Crash, Timeout, ExitStatus, Assertion], &[]),
            Witness::Values => (&[Mismatch, WeakCheck], &[]),
            Witness::Repeat => (&[], &[Nondeterministic]),
            Witness::Guards => (&[UnwrittenOutput, ModifiedInput, UncheckedOutput], &[OutOfBounds]),
            Witness::Driver => (&[LaunchFailed, Misaligned], &[OutOfBounds]),
            Witness::Memcheck => {
                (&[OutOfBounds, Misaligned, InvalidFree, Leak, ApiError, LaunchFailed], &[UseAfterFree, HostPointer])
            }
            Witness::Host => (
                &[
                    HostOverrun,
                    CopyDirection,
                    PitchMismatch,
                    LaunchFailed,
                    HostPointer,
                    DevicePointer,
                    UseAfterFree,
                    InvalidFree,
                    ApiError,
                    StreamRace,
                    OversizedAllocation,
                    MemsetValue,
                    TextureSetup,
                    TexelOffset,
                    LostResult,
                    Leak,
                ],
                &[UninitializedRead],
            ),
            // It only adds to what the optimised run is sure of.
            Witness::Unoptimized => (&[], &[]),
            Witness::Racecheck => (&[SharedRace], &[]),
            Witness::Synccheck => (&[], &[DivergentBarrier]),
            Witness::Initcheck => (&[], &[UninitializedRead]),
            Witness::Cpu => (
                &[
                    OutOfBounds,
                    Misaligned,
                    UseAfterFree,
                    InvalidFree,
                    UninitializedRead,
                    GlobalRace,
                    SharedRace,
                    SameValueRace,
                    DivergentBarrier,
                    Deadlock,
                    NonFinite,
                    AtomicOrder,
                    LaunchFailed,
                    Assertion,
                ],
                &[],
            ),
        };
        if complete.contains(&kind) {
            Sight::Complete
        } else if partial.contains(&kind) {
            Sight::Partial
        } else {
            Sight::Blind
        }
    }
}

/// The witnesses of one trial.
#[derive(Clone, Debug, Default)]
pub struct Coverage(Vec<(Witness, Sight)>);

impl Coverage {
    pub fn watched(&mut self, witnesses: impl IntoIterator<Item = Witness>) {
        self.0.extend(witnesses.into_iter().map(|witness| (witness, Sight::Complete)));
    }

    /// A witness whose run a fault ended early is sure of nothing.
    pub fn watched_until_a_fault(&mut self, witness: Witness) {
        self.0.push((witness, Sight::Partial));
    }

    pub fn is_sure_to_see(&self, kind: Kind) -> bool {
        self.sight(kind) == Sight::Complete
    }

    pub fn sight(&self, kind: Kind) -> Sight {
        self.0.iter().map(|&(witness, most)| witness.sight(kind).min(most)).max().unwrap_or(Sight::Blind)
    }

    pub fn witnesses(&self) -> Vec<Witness> {
        let mut witnesses: Vec<_> = self.0.iter().map(|&(witness, _)| witness).collect();
        witnesses.sort();
        witnesses.dedup();
        witnesses
    }
}
