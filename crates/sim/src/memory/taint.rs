//! Marks that travel with values: "this came from unwritten memory" and "this came from an overflow".
//!
//! Loading unwritten memory is no bug until the value is used, since compilers hoist loads and copy padding.
//! So a load only marks its result with where it came from, and a checker speaks up when the mark gets somewhere.

use std::hash::BuildHasher;
use std::sync::{Mutex, MutexGuard, PoisonError};

use warpcheck_diagnostics::Location;

use crate::isa::lanes::low_bits;

/// What memory keeps of a taint: one byte for each byte, naming its origin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tag(pub u8);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    Unwritten,
    NonFinite,
}

impl Tag {
    pub const NONE: Tag = Tag(0);
    /// Nothing has been stored here yet. Loading it gives a value a tag with an origin.
    pub const UNWRITTEN: Tag = Tag(1);

    pub fn cause(self) -> Option<Cause> {
        [Cause::Unwritten, Cause::NonFinite].into_iter().find(|cause| cause.tags().contains(&self.0))
    }
}

impl Cause {
    fn tags(self) -> std::ops::RangeInclusive<u8> {
        match self {
            Cause::Unwritten => 2..=191,
            Cause::NonFinite => 192..=255,
        }
    }
}

/// What one lane of a register keeps.
#[derive(Clone, Copy, Debug, Default)]
pub struct Taint {
    pub tag: Tag,
    /// The bits that are undefined. There are none when the cause is `NonFinite`.
    pub undefined: u64,
    /// Where the unwritten memory is, until the value passes through memory again; then 0.
    pub address: u64,
    /// The width of the load from there.
    pub element_bytes: u8,
}

impl Taint {
    pub fn is_none(self) -> bool {
        self.tag == Tag::NONE
    }

    pub fn is_undefined(self) -> bool {
        self.undefined != 0
    }

    /// The taint of a value that depends on both. Being undefined outweighs the rest.
    pub fn or(self, other: Taint) -> Taint {
        if self.is_undefined() || (!self.is_none() && !other.is_undefined()) { self } else { other }
    }

    pub fn with_undefined(self, undefined: u64) -> Taint {
        if undefined == 0 { Taint::default() } else { Taint { undefined, ..self } }
    }

    /// As it stands after arithmetic, where one undefined bit spoils them all.
    pub fn spread(self, bits: u32) -> Taint {
        if self.is_undefined() { self.with_undefined(low_bits(bits)) } else { self }
    }

    /// From the tags of loaded bytes. `origin` makes a tag for those that nothing has written.
    pub fn of_bytes(tags: u64, address: u64, element_bytes: u32, origin: impl FnOnce() -> Tag) -> Taint {
        let tags = tags.to_le_bytes().map(Tag);
        let is_undefined = |tag: Tag| tag == Tag::UNWRITTEN || tag.cause() == Some(Cause::Unwritten);
        let undefined = u64::from_le_bytes(tags.map(|tag| if is_undefined(tag) { 0xff } else { 0 }));
        let first = |wanted: &dyn Fn(Tag) -> bool| tags.into_iter().find(|&tag| wanted(tag));
        match first(&|tag| tag.cause() == Some(Cause::Unwritten)) {
            Some(tag) => Taint { tag, undefined, ..Taint::default() },
            None if undefined != 0 => Taint { tag: origin(), undefined, address, element_bytes: element_bytes as u8 },
            None => Taint { tag: first(&|tag| tag != Tag::NONE).unwrap_or_default(), ..Taint::default() },
        }
    }

    /// The tags to store. With `forgives_partial_bytes`, a byte with any defined bit counts as written,
    /// which is what setting a bit field needs.
    pub fn to_bytes(self, bytes: u32, forgives_partial_bytes: bool) -> u64 {
        let is_marked =
            |undefined: u8| !self.is_undefined() || undefined == 0xff || (undefined != 0 && !forgives_partial_bytes);
        u64::from_le_bytes(
            self.undefined.to_le_bytes().map(|undefined| if is_marked(undefined) { self.tag.0 } else { 0 }),
        ) & low_bits(8 * bytes)
    }
}

#[derive(Clone)]
pub struct Origin {
    /// It is empty for a call of the host's, as is the example.
    pub kernel: String,
    pub at: Location,
    /// "`blur` reads from `image`", or "`blur` makes a NaN".
    pub clause: String,
    /// One thread that did it.
    pub example: String,
    /// The launch and the block of the example. The lowest is kept, whichever ran first.
    pub rank: (u64, u32),
    pub is_deliberate: bool,
    /// The address of the unwritten memory.
    pub address: Option<u64>,
    /// The name of the object that holds it.
    pub object: Option<String>,
    /// In place of the kind's usual one.
    pub help: Option<&'static str>,
}

impl Origin {
    /// Tags are handed out in whatever order blocks run. This number depends only on what the origin is.
    pub fn identity(&self) -> u64 {
        rustc_hash::FxBuildHasher.hash_one((&self.at.file, self.at.line, &self.clause))
    }
}

/// The origins of one trial's taints.
#[derive(Default)]
pub struct Origins(Mutex<[Vec<Origin>; 2]>);

impl Origins {
    fn lock(&self) -> MutexGuard<'_, [Vec<Origin>; 2]> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Once a cause's tags run out, later origins share its last.
    pub fn tag(&self, cause: Cause, origin: Origin) -> Tag {
        let (mut all, tags) = (self.lock(), cause.tags());
        let known = &mut all[cause as usize];
        let position = known
            .iter()
            .position(|earlier| earlier.at == origin.at && earlier.clause == origin.clause)
            .unwrap_or(known.len());
        match known.get_mut(position) {
            Some(earlier) if origin.rank < earlier.rank => *earlier = origin,
            None if position < tags.len() => known.push(origin),
            _ => {}
        }
        Tag(tags.start() + position.min(tags.len() - 1) as u8)
    }

    pub fn get(&self, tag: Tag) -> Option<Origin> {
        self.with(tag, Origin::clone)
    }

    pub fn with<T>(&self, tag: Tag, read: impl FnOnce(&Origin) -> T) -> Option<T> {
        let cause = tag.cause()?;
        self.lock()[cause as usize].get(usize::from(tag.0 - cause.tags().start())).map(read)
    }
}

impl Clone for Origins {
    fn clone(&self) -> Self {
        Origins(Mutex::new(self.lock().clone()))
    }
}
