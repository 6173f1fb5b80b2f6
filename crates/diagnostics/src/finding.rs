//! What a witness reports: kinds, severities and locations.

use std::path::Path;
use std::{env, fs};

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

use crate::{Witness, words};

/// Declared causes first and symptoms last, which is the order that findings are shown in.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display, EnumString, VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Kind {
    CompileError,
    HostOverrun,
    CopyDirection,
    PitchMismatch,
    LaunchFailed,
    HostPointer,
    DevicePointer,
    UseAfterFree,
    InvalidFree,
    OutOfBounds,
    Misaligned,
    ApiError,
    DivergentBarrier,
    GlobalRace,
    SharedRace,
    StreamRace,
    UninitializedRead,
    Assertion,
    Deadlock,
    Crash,
    Timeout,
    ExitStatus,
    ModifiedInput,
    UnwrittenOutput,
    Mismatch,
    Nondeterministic,
    OversizedAllocation,
    MemsetValue,
    TextureSetup,
    TexelOffset,
    LostResult,
    SameValueRace,
    NonFinite,
    AtomicOrder,
    Leak,
    WeakCheck,
    UncheckedOutput,
}

impl Kind {
    pub fn severity(self) -> Severity {
        if self >= Kind::OversizedAllocation { Severity::Warning } else { Severity::Error }
    }

    /// Whether it only shows that something is wrong, and not what.
    pub fn is_symptom(self) -> bool {
        matches!(self, Kind::Mismatch | Kind::ExitStatus | Kind::Crash)
    }

    /// Whether values that come with it may differ from run to run.
    pub fn varies_values(self) -> bool {
        use Kind::*;
        matches!(self, Nondeterministic | AtomicOrder | GlobalRace | SharedRace | StreamRace | UninitializedRead)
    }

    /// Whether the kind is about a case's buffers, which a program case has none of.
    pub fn needs_buffers(self) -> bool {
        matches!(self, Kind::ModifiedInput | Kind::UnwrittenOutput | Kind::UncheckedOutput)
    }

    /// Whether the kind is about host code, which a kernel case has none of.
    pub fn needs_host_code(self) -> bool {
        use Kind::*;
        matches!(
            self,
            HostOverrun
                | CopyDirection
                | PitchMismatch
                | HostPointer
                | DevicePointer
                | UseAfterFree
                | InvalidFree
                | ApiError
                | StreamRace
                | ExitStatus
                | OversizedAllocation
                | MemsetValue
                | TextureSetup
                | TexelOffset
                | LostResult
                | Leak
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    Error,
    Warning,
}

/// A path as seen from the current folder, so that a report names no user and can be shared.
pub fn relative_path(path: &Path) -> String {
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let relative = env::current_dir().ok().and_then(|here| pathdiff::diff_paths(&path, here));
    relative.unwrap_or(path).display().to_string()
}

/// How sure a witness is that what it saw is a fault. The judge derives the severity from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Confidence {
    /// It would explain wrong values, and is no fault beside right ones.
    Suspected,
    /// Correct code does this now and then, so it is a warning at most.
    Likely,
    #[default]
    Certain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AccessKind {
    Read,
    Write,
    /// An atomic read-modify-write.
    Update,
    Free,
}

impl AccessKind {
    pub fn verb(self) -> &'static str {
        match self {
            AccessKind::Read => "reads",
            AccessKind::Write => "writes",
            AccessKind::Update => "updates",
            AccessKind::Free => "frees",
        }
    }
}

/// One use of memory that a finding is about. A race has two.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Access {
    pub kind: AccessKind,
    /// Its place, as an index into the finding's `locations`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    /// The `threadIdx` of the thread that made it. An access by the host or by a copy has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thread: Option<[u32; 3]>,
    /// That thread's `blockIdx`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub block: Option<[u32; 3]>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Location {
    pub file: String,
    pub line: u32,
    /// The line itself, so that a report reads the same without the sources.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// It is background, such as where a buffer was allocated, and not where the fault happens.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub context: bool,
}

impl Location {
    pub fn new(file: &Path, line: u32) -> Self {
        Self::in_text(file, line, &String::from_utf8_lossy(&fs::read(file).unwrap_or_default()))
    }

    pub fn in_text(file: &Path, line: u32, text: &str) -> Self {
        let text =
            line.checked_sub(1).and_then(|index| text.trim_start_matches('\u{feff}').lines().nth(index as usize));
        Location {
            file: relative_path(file),
            line,
            text: text.map(|text| words::clipped(text, 400)),
            label: None,
            context: false,
        }
    }

    pub fn labelled(self, label: impl Into<String>) -> Self {
        Location { label: Some(label.into()), ..self }
    }

    pub fn into_context(self, label: impl Into<String>) -> Self {
        Location { context: true, ..self.labelled(label) }
    }

    pub fn same_line(&self, other: &Location) -> bool {
        self.line == other.line && self.file == other.file
    }
}

/// Something worth knowing that is no fault, such as an obsolete call's replacement.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub message: String,
    pub location: Option<Location>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: Kind,
    pub severity: Severity,
    pub message: String,
    /// The kernel that it is about, as the source spells its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    /// The buffer, variable or allocation that it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub accesses: Vec<Access>,
    #[serde(default)]
    pub confidence: Confidence,
    pub locations: Vec<Location>,
    pub witnesses: Vec<Witness>,
    /// How many times it happened.
    pub count: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub help: Option<String>,
    /// It follows from another finding, and decides no verdict.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub consequence: bool,
    /// The reason given in `allow`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waived: Option<String>,
    /// An address in or near the memory that it is about, for as long as the engine that saw it lives.
    #[serde(skip)]
    pub address: Option<u64>,
}

impl Finding {
    pub fn new(witness: Witness, kind: Kind, message: impl Into<String>) -> Self {
        Finding {
            kind,
            severity: kind.severity(),
            message: message.into(),
            kernel: None,
            object: None,
            accesses: Vec::new(),
            confidence: Confidence::Certain,
            locations: Vec::new(),
            witnesses: vec![witness],
            count: 1,
            notes: Vec::new(),
            help: usual_fix(kind).map(str::to_owned),
            consequence: false,
            waived: None,
            address: None,
        }
    }

    pub fn at(mut self, locations: impl IntoIterator<Item = Location>) -> Self {
        self.locations.extend(locations);
        self
    }

    /// An empty note is left out.
    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.extend(Some(note.into()).filter(|note| !note.is_empty()));
        self
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Finding { help: Some(help.into()), ..self }
    }

    pub fn near_address(self, address: u64) -> Self {
        Finding { address: Some(address), ..self }
    }

    pub fn in_kernel(self, kernel: impl Into<String>) -> Self {
        Finding { kernel: Some(kernel.into()), ..self }
    }

    /// `name` may be quoted with backticks, as it is in a message.
    pub fn about_object(self, name: &str) -> Self {
        let unquoted =
            name.strip_prefix('`').and_then(|name| name.strip_suffix('`')).filter(|name| !name.contains('`'));
        Finding { object: Some(unquoted.unwrap_or(name).to_owned()), ..self }
    }

    pub fn with_accesses(mut self, accesses: impl IntoIterator<Item = Access>) -> Self {
        self.accesses.extend(accesses);
        self
    }

    pub fn with_confidence(self, confidence: Confidence) -> Self {
        let severity = if confidence == Confidence::Certain { self.kind.severity() } else { Severity::Warning };
        Finding { confidence, severity, ..self }
    }

    /// Records that the witness traced it to a fault that it has reported already, such as a failed call.
    pub fn after_earlier_fault(self, follows_one: bool) -> Self {
        Finding { consequence: self.consequence || follows_one, ..self }
    }

    /// Those where it happens.
    pub fn own_lines(&self) -> impl Iterator<Item = &Location> {
        self.locations.iter().filter(|at| !at.context)
    }

    pub fn shares_a_line(&self, other: &Finding) -> bool {
        self.own_lines().any(|line| other.own_lines().any(|theirs| theirs.same_line(line)))
    }

    pub fn counts_for_verdict(&self) -> bool {
        !self.consequence && self.waived.is_none()
    }
}

/// What usually fixes a kind of fault, whichever witness saw it.
fn usual_fix(kind: Kind) -> Option<&'static str> {
    Some(match kind {
        Kind::OutOfBounds => "check the index against the size, and return early from the grid's spare threads",
        Kind::Misaligned => "an access of N bytes needs an address that is a multiple of N; check casts and offsets",
        Kind::UseAfterFree => "free the memory after the last kernel that uses it",
        Kind::UninitializedRead => "new memory is not zeroed; write it before reading it",
        Kind::SharedRace => {
            "put __syncthreads() between the two accesses; __syncwarp() does if only one warp shares the data"
        }
        Kind::GlobalRace => "give each thread its own element, use an atomic, or split the work into two launches",
        Kind::DivergentBarrier => "every thread that a barrier names must reach it; move it out of the condition",
        Kind::Leak => "free each allocation once it is no longer used",
        _ => return None,
    })
}
