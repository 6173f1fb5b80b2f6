//! Turns records into findings, each with a kind, the user's own line, and a count in place of repeats.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use warpcheck_diagnostics::{Access, AccessKind, Confidence, Finding, Kind, Location, Witness, frames, words};

use super::records::{Frame, Index, RaceAccess, Record};
use crate::plan::Buffer;

/// The runtime's statuses that every later call repeats once a kernel has faulted.
const STICKY_STATUSES: &[u32] = &[700, 702, 710, 714, 715, 716, 717, 718, 719];
const NOT_READY: u32 = 600;

/// A buffer and its address, which turn the tool's addresses into the user's names.
pub type PlacedBuffer = (Buffer, u64);

struct Translator<'a> {
    tool: Witness,
    buffers: &'a [PlacedBuffer],
    /// Thousands of records share a few stacks, and finding the user's frame reads files.
    lines: HashMap<Vec<(PathBuf, u32)>, Option<Location>>,
}

pub fn findings(tool: Witness, records: &[Record], buffers: &[PlacedBuffer]) -> Vec<Finding> {
    let mut translator = Translator { tool, buffers, lines: HashMap::new() };
    let mut collapsed: IndexMap<_, Finding> = IndexMap::new();
    let mut has_faulted = false;
    for record in records.iter().filter(|record| !is_an_answer(record)) {
        let is_sticky = record.what.result.is_some_and(|status| STICKY_STATUSES.contains(&status));
        for mut finding in translator.translate(record) {
            // A dead context fails every later call and leaks everything.
            finding.follows_earlier_fault |=
                has_faulted && (is_sticky || matches!(finding.kind, Kind::Leak | Kind::ApiError | Kind::InvalidFree));
            let mut lines: Vec<_> = finding.locations.iter().map(|at| (at.file.clone(), at.line)).collect();
            lines.sort();
            let identity = if finding.follows_earlier_fault {
                (vec![], String::new())
            } else {
                (lines, same_fault(record, &finding))
            };
            let key = (finding.kind, finding.follows_earlier_fault, identity);
            collapsed
                .entry(key)
                .and_modify(|first| first.count = first.count.saturating_add(finding.count))
                .or_insert(finding);
        }
        has_faulted |= is_sticky || matches!(&*record.kind, "Precise" | "Imprecise");
    }
    collapsed.into_values().collect()
}

/// A status that correct programs get too. Bindings ask the driver for every function that they know, whatever its
/// version, and a program that calls one which it was refused crashes.
fn is_an_answer(Record { what, .. }: &Record) -> bool {
    what.result == Some(NOT_READY) || what.api.starts_with("cuGetProcAddress")
}

/// What tells apart two faults on the same lines. Races and leaks there are one fault, whichever access came first and
/// whatever the size.
fn same_fault(record: &Record, finding: &Finding) -> String {
    if finding.locations.is_empty() || record.place.is_some() || record.kind == "Api" {
        finding.message.clone()
    } else {
        String::new()
    }
}

impl Translator<'_> {
    fn line<'a>(&mut self, frames: impl IntoIterator<Item = &'a Frame>) -> Option<Location> {
        let mut stack: Vec<_> =
            frames.into_iter().filter_map(|frame| Some((frame.path.clone()?, frame.line))).collect();
        stack.sort_by_key(|(file, _)| is_installed_python(file));
        let locate = |stack: &Vec<(PathBuf, u32)>| {
            frames::user_frame(stack, |(file, _)| file).map(|(file, line)| Location::new(file, *line))
        };
        self.lines.entry(stack).or_insert_with_key(locate).clone()
    }

    fn translate(&mut self, record: &Record) -> Vec<Finding> {
        let what = &record.what;
        if let Some(source) = what.source.as_ref().filter(|_| !what.destination.is_empty()) {
            return what.destination.iter().map(|destination| self.race(source, destination)).collect();
        }
        let device_frames = || record.place.iter().chain(&record.device_stack.frame);
        let kernel_name = device_frames().last().map(|frame| frame.func.clone());
        let kernel = in_words(kernel_name.as_deref());
        let bytes = |size: Option<u64>| words::count(size.unwrap_or_default() as usize, "byte");
        let description = format!("{} {}", what.text, what.exception).trim().to_lowercase();
        let (kind, message) = match &*record.kind {
            "Precise" => {
                let verb = if what.direction == "atomic" { "updates".into() } else { format!("{}s", what.direction) };
                let access = format!("{kernel} {verb} {} of {} memory", bytes(what.size), what.space.trim_matches('_'));
                match &*what.error {
                    "misaligned" => (Kind::Misaligned, format!("{access} at a misaligned address")),
                    "out of bounds" => (Kind::OutOfBounds, format!("{access} out of bounds")),
                    _ => (kind_named_in(&description).unwrap_or(Kind::OutOfBounds), format!("{kernel}: {}", what.text)),
                }
            }
            "Imprecise" => {
                (kind_named_in(&description).unwrap_or(Kind::Crash), format!("a kernel stopped with \"{description}\""))
            }
            "Initcheck" => {
                (Kind::UninitializedRead, format!("{kernel} reads {} that nothing has written", bytes(what.size)))
            }
            "InitcheckApiError" => (
                Kind::UninitializedRead,
                format!("a copy of {} reads device memory that nothing has written", bytes(what.access_size)),
            ),
            "Synccheck" => {
                (Kind::DivergentBarrier, format!("{kernel} misuses a barrier: {}", what.detail.to_lowercase()))
            }
            "Leak" => (Kind::Leak, format!("an allocation of {} is never freed", bytes(what.size))),
            "Api" => {
                let kind = match &what.api {
                    _ if what.result.is_some_and(|status| STICKY_STATUSES.contains(&status)) => Kind::ApiError,
                    api if api.contains("Launch") => Kind::LaunchFailed,
                    api if api.contains("Free") => Kind::InvalidFree,
                    _ => Kind::ApiError,
                };
                let message = if what.api.is_empty() {
                    what.text.clone()
                } else {
                    format!("{} fails with {}: {}", what.api, what.error, what.message)
                };
                (kind, message)
            }
            other if what.text.is_empty() => {
                (Kind::SanitizerError, format!("{} reports a fault of the kind {other}", self.tool))
            }
            _ => (kind_named_in(&description).unwrap_or(Kind::SanitizerError), what.text.clone()),
        };
        let line = if record.place.is_some() {
            self.line(device_frames())
        } else {
            self.line(callers(&record.host_stack.frame))
        };
        let access = access_of(record, line.is_some().then_some(0));
        let object = self.buffer_at(record).map(|(buffer, _)| buffer.name.clone());
        let finding = Finding::new(self.tool, kind, message).at(line).note(self.example(record)).with_accesses(access);
        // Checking for an error that another call returned is no second failure.
        let finding = finding.after_earlier_fault(what.api.ends_with("LastError"));
        let is_warning = kind == Kind::SanitizerError && !["", "Error", "Fatal"].contains(&&*record.level);
        let confidence = if is_warning { Confidence::Likely } else { Confidence::Certain };
        vec![Finding { kernel: kernel_name, object, confidence, ..finding }]
    }

    fn race(&mut self, source: &RaceAccess, destination: &RaceAccess) -> Finding {
        let [first, second] = [source, destination].map(|access| access.direction.to_lowercase());
        let kernel = source.place.as_ref().map(|frame| frame.func.clone());
        let function = in_words(kernel.as_deref());
        let message = format!("in {function}, a {first} of shared memory races with a {second} by another thread");
        let count = destination.count.unwrap_or(1);
        let mut finding = Finding { kernel, count, ..Finding::new(self.tool, Kind::SharedRace, message) };
        for (access, direction) in [(source, first), (destination, second)] {
            let line = self.line(&access.place).map(|at| at.labelled(&direction));
            let location = line.is_some().then_some(finding.locations.len());
            let access =
                access_kind(&direction).map(|kind| Access { kind, location, bytes: None, thread: None, block: None });
            finding = finding.at(line).with_accesses(access);
        }
        finding
    }

    /// A note with one thread that made the access. Raw addresses are left out, since they differ from run to run.
    fn example(&self, record: &Record) -> String {
        let what = &record.what;
        if let Some((start, first)) = what.access_address.zip(what.error_address) {
            return format!("unwritten memory starts near byte {} of the copy", first.wrapping_sub(start));
        }
        let show = |index: &Index| format!("({}, {}, {})", index.x, index.y, index.z);
        let Some((thread, block)) =
            record.who.as_ref().and_then(|who| who.thread_idx.as_ref().zip(who.block_idx.as_ref()))
        else {
            return String::new();
        };
        let element = self.buffer_at(record).map(|(buffer, offset)| buffer.describe(offset));
        format!(
            "for example thread {} of block {}{}",
            show(thread),
            show(block),
            element.map(|element| format!(", at {element}")).unwrap_or_default()
        )
    }

    /// The buffer that a record's global access is in or near, and the access's offset from its start.
    fn buffer_at(&self, Record { what, .. }: &Record) -> Option<(&Buffer, i64)> {
        let address = u64::from_str_radix(what.address.trim_start_matches("0x"), 16).ok();
        let address = address.filter(|_| what.text.contains("__global__"))?;
        // Further out than the padding, the nearest buffer need not be the one that was meant.
        const REACH: u64 = 512;
        let distance = |(buffer, start): &&PlacedBuffer| match address.checked_sub(*start) {
            Some(offset) => offset.saturating_sub(buffer.allocated_bytes() as u64),
            None => 2 * (start - address),
        };
        let (buffer, start) = self
            .buffers
            .iter()
            .filter(|placed| placed.0.within.is_none() && distance(placed) < REACH)
            .min_by_key(distance)?;
        Some((buffer, address.wrapping_sub(*start) as i64))
    }
}

/// Such a frame is the user's only if no other is.
fn is_installed_python(file: &Path) -> bool {
    file.extension().is_some_and(|ending| ending == "py") && file.to_string_lossy().contains("/lib/python3")
}

fn in_words(kernel: Option<&str>) -> String {
    kernel.map_or("a kernel".into(), |name| format!("`{name}`"))
}

fn access_kind(direction: &str) -> Option<AccessKind> {
    match direction {
        "read" => Some(AccessKind::Read),
        "write" => Some(AccessKind::Write),
        "atomic" => Some(AccessKind::Update),
        _ => None,
    }
}

/// The access that a record is about, if it is about one. `location` is its line's index in the finding.
fn access_of(Record { kind, what, who, .. }: &Record, location: Option<usize>) -> Option<Access> {
    let (kind, bytes) = match &**kind {
        "Precise" => (access_kind(&what.direction)?, what.size),
        "Initcheck" => (AccessKind::Read, what.size),
        "InitcheckApiError" => (AccessKind::Read, what.access_size),
        _ => return None,
    };
    let coordinates = |index: &Option<Index>| index.as_ref().map(|index| [index.x, index.y, index.z]);
    let thread = who.as_ref().and_then(|who| coordinates(&who.thread_idx));
    let block = who.as_ref().and_then(|who| coordinates(&who.block_idx));
    Some(Access { kind, location, bytes, thread, block })
}

fn callers(stack: &[Frame]) -> &[Frame] {
    frames::beyond_stubs(stack, |frame| frame.func.contains("__device_stub")).unwrap_or(stack)
}

fn kind_named_in(description: &str) -> Option<Kind> {
    const SIGNS: &[(&str, Kind)] = &[
        ("assert", Kind::Assertion),
        ("misaligned", Kind::Misaligned),
        ("use-after-free", Kind::UseAfterFree),
        ("use-before-alloc", Kind::StreamRace),
        ("free", Kind::InvalidFree),
        ("address", Kind::OutOfBounds),
        ("out of bounds", Kind::OutOfBounds),
        ("uninitialized", Kind::UninitializedRead),
        ("deadlock", Kind::Deadlock),
    ];
    SIGNS.iter().find(|(sign, _)| description.contains(sign)).map(|&(_, kind)| kind)
}
