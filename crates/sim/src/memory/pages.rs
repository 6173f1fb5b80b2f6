//! The contents of one allocation, in pages.
//!
//! An allocation's bytes lie at consecutive host addresses, so the interpreter indexes them directly. A table says
//! which pages of them are *resident*. Every other page holds one byte throughout, which the table records: so a new
//! allocation or a memset costs nothing for the pages that nobody goes on to touch.

use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::bytes::{Bytes, Contents};
use super::taint::Tag;
use super::zeroed::Zeroed;

pub const PAGE_BYTES: usize = 4096;

/// One entry of the page table. The default is a fresh page, which is unwritten and holds [`Pages::fresh_word`].
#[derive(Clone, Copy, Default, PartialEq)]
pub struct PageState(u32);

impl PageState {
    pub const RESIDENT: PageState = PageState(1);
    /// The page's tags in `Bytes` may be other than `Tag::NONE`, even if it is not resident.
    pub const TAGGED: PageState = PageState(2);
    /// The page is in the running attempt's undo log.
    pub const SAVED: PageState = PageState(4);
    /// The running attempt has fetched the page from the host.
    pub const FETCHED: PageState = PageState(8);
    const FILL_IS_WRITTEN: PageState = PageState(16);
    const FILL_SHIFT: u32 = 8;

    #[inline(always)]
    pub fn has(self, flags: PageState) -> bool {
        self.0 & flags.0 == flags.0
    }

    #[inline(always)]
    pub fn with(self, flags: PageState, are_set: bool) -> PageState {
        PageState(if are_set { self.0 | flags.0 } else { self.0 & !flags.0 })
    }

    /// What a page that is not resident holds.
    pub fn fill(self) -> Option<Fill> {
        let fill = Fill { byte: (self.0 >> Self::FILL_SHIFT) as u8, is_written: self.has(Self::FILL_IS_WRITTEN) };
        (!self.has(Self::RESIDENT)).then_some(fill)
    }

    pub fn filled_with(self, fill: Fill) -> PageState {
        let state = PageState(u32::from(fill.byte) << Self::FILL_SHIFT).with(Self::FILL_IS_WRITTEN, fill.is_written);
        state.with(Self::TAGGED, self.has(Self::TAGGED))
    }

    fn has_tags(self) -> bool {
        self.fill().map_or(self.has(Self::TAGGED), |fill| !fill.is_written)
    }

    fn is_plain(self) -> bool {
        self.has(Self::RESIDENT) && !self.has(Self::TAGGED)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Fill {
    pub byte: u8,
    pub is_written: bool,
}

impl Fill {
    const FRESH: Fill = Fill { byte: 0, is_written: false };

    fn tag(self) -> Tag {
        if self.is_written { Tag::NONE } else { Tag::UNWRITTEN }
    }
}

/// The methods that take `&self` and change a page leave the counts to [`Pages::recount`].
#[derive(Default)]
pub struct Pages {
    pub bytes: Bytes,
    /// What each word of a fresh page holds. It may be set only while all pages are fresh.
    pub fresh_word: u32,
    length: usize,
    table: Zeroed,
    /// How many pages have no tags, and how many of those are resident.
    untagged: usize,
    plain: usize,
}

impl Pages {
    pub fn new(length: usize) -> io::Result<Pages> {
        let table = Zeroed::new(length.div_ceil(PAGE_BYTES))?;
        Ok(Pages { bytes: Bytes::sparse(length)?, fresh_word: 0, length, table, untagged: 0, plain: 0 })
    }

    pub fn has_tags(&self) -> bool {
        self.untagged < self.table.len()
    }

    /// Every page is resident and has no tags, so a read need not look at the table.
    #[inline(always)]
    pub fn are_all_plain(&self) -> bool {
        self.plain == self.table.len()
    }

    #[inline(always)]
    pub fn state(&self, page: usize) -> PageState {
        PageState(self.table[page].load(Acquire))
    }

    /// Other threads use the page's bytes once they see the state, so it is set last.
    pub fn set_state(&self, page: usize, state: PageState) {
        self.table[page].store(state.0, Release);
    }

    pub fn recount(&mut self, page: usize, before: PageState) {
        let now = self.state(page);
        self.untagged = self.untagged + usize::from(!now.has_tags()) - usize::from(!before.has_tags());
        self.plain = self.plain + usize::from(now.is_plain()) - usize::from(before.is_plain());
    }

    pub fn range(&self, page: usize) -> Range<usize> {
        page * PAGE_BYTES..self.length.min((page + 1) * PAGE_BYTES)
    }

    /// Each page that a range touches, with the part of the range that is in it.
    pub fn pieces(range: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
        let pages = if range.is_empty() { 0..0 } else { range.start / PAGE_BYTES..range.end.div_ceil(PAGE_BYTES) };
        pages.map(move |page| (page, range.start.max(page * PAGE_BYTES)..range.end.min((page + 1) * PAGE_BYTES)))
    }

    /// The values in a piece of a page with this fill, unless they are all the fill's byte.
    fn pattern(&self, fill: Fill, piece: Range<usize>) -> Option<Vec<u8>> {
        (fill == Fill::FRESH && self.fresh_word != 0).then(|| {
            let mut values =
                self.fresh_word.rotate_right(piece.start as u32 % 4 * 8).to_le_bytes().repeat(piece.len().div_ceil(4));
            values.truncate(piece.len());
            values
        })
    }

    /// Writes out a page's fill, and returns the state that it then has.
    pub fn make_resident(&self, page: usize) -> PageState {
        let state = self.state(page);
        let Some(fill) = state.fill() else { return state };
        match self.pattern(fill, self.range(page)) {
            Some(values) => _ = self.bytes.write_values(page * PAGE_BYTES, &values),
            None => self.bytes.fill_values(self.range(page), fill.byte),
        }
        if state.has(PageState::TAGGED) || !fill.is_written {
            self.bytes.fill_tags(self.range(page), fill.tag());
        }
        state.with(PageState::RESIDENT, true).with(PageState::TAGGED, !fill.is_written)
    }

    /// The state of a resident page whose tags may have changed.
    pub fn retagged(&self, page: usize, state: PageState) -> PageState {
        state.with(PageState::TAGGED, !self.bytes.are_all_tags(self.range(page), Tag::NONE))
    }

    /// Whether the bytes of a resident page are these.
    pub fn holds(&self, page: usize, fill: Fill) -> bool {
        let has_values = match self.pattern(fill, self.range(page)) {
            Some(values) => self.contents(self.range(page)).values == values,
            None => self.bytes.are_all_values(self.range(page), fill.byte),
        };
        has_values && self.bytes.are_all_tags(self.range(page), fill.tag())
    }

    pub fn read(&self, offset: usize, values: &mut [u8]) {
        for (page, piece) in Self::pieces(offset..offset + values.len()) {
            let values = &mut values[piece.start - offset..piece.end - offset];
            match self.state(page).fill() {
                Some(fill) => match self.pattern(fill, piece) {
                    Some(pattern) => values.copy_from_slice(&pattern),
                    None => values.fill(fill.byte),
                },
                None => self.bytes.read_values(piece.start, values),
            }
        }
    }

    pub fn contents(&self, range: Range<usize>) -> Contents {
        let (mut values, mut tags) = (vec![0; range.len()], Vec::new());
        self.read(range.start, &mut values);
        for (page, piece) in Self::pieces(range.clone()).filter(|&(page, _)| self.state(page).has_tags()) {
            tags.resize(range.len(), Tag::NONE.0);
            let tags = &mut tags[piece.start - range.start..piece.end - range.start];
            match self.state(page).fill() {
                Some(fill) => tags.fill(fill.tag().0),
                None => self.bytes.read_tags(piece.start, tags),
            }
        }
        if tags.iter().all(|&tag| tag == Tag::NONE.0) {
            tags.clear();
        }
        Contents { values, tags }
    }

    /// The offset and the tag of each byte that has a taint with an origin.
    pub fn tainted_bytes(&self) -> impl Iterator<Item = (u64, Tag)> {
        let is_tagged = |&page: &usize| self.state(page).has(PageState::RESIDENT.with(PageState::TAGGED, true));
        let offsets = (0..self.table.len()).filter(is_tagged).flat_map(|page| self.range(page));
        let tags = offsets.map(|offset| (offset as u64, Tag(self.bytes.load(offset, 1).tags as u8)));
        tags.filter(|(_, tag)| tag.cause().is_some())
    }

    /// Writes within one page. Returns its new state, and whether it may have changed. `tags` may be empty.
    pub fn write_piece(&self, page: usize, piece: Range<usize>, values: &[u8], tags: &[u8]) -> (PageState, bool) {
        let before = self.state(page);
        let is_replaced = before.fill().is_some() && piece == self.range(page);
        let mut state = if is_replaced { before.with(PageState::RESIDENT, true) } else { self.make_resident(page) };
        let mut has_changed = self.bytes.write_values(piece.start, values) | is_replaced;
        if state.has(PageState::TAGGED) || !tags.is_empty() {
            has_changed |= self.bytes.write_tags(piece, tags);
            state = self.retagged(page, state);
        }
        (state, has_changed)
    }

    /// Says whether anything may have changed. `tags` may be empty.
    pub fn write(&mut self, offset: usize, values: &[u8], tags: &[u8]) -> bool {
        let mut has_changed = false;
        for (page, piece) in Self::pieces(offset..offset + values.len()) {
            let (part, before) = (piece.start - offset..piece.end - offset, self.state(page));
            let (state, differs) =
                self.write_piece(page, piece, &values[part.clone()], tags.get(part).unwrap_or_default());
            self.set_state(page, state);
            self.recount(page, before);
            has_changed |= differs;
        }
        has_changed
    }

    /// Says whether anything may have changed.
    pub fn fill(&mut self, range: Range<usize>, fill: Fill) -> bool {
        let mut has_changed = false;
        for (page, piece) in Self::pieces(range) {
            let before = self.state(page);
            if before.fill().map_or_else(|| self.holds(page, fill), |old| old == fill) {
                continue;
            } else if piece == self.range(page) {
                self.set_state(page, before.filled_with(fill));
                self.recount(page, before);
                has_changed = true;
            } else {
                has_changed |= self.write(piece.start, &vec![fill.byte; piece.len()], &vec![fill.tag().0; piece.len()]);
            }
        }
        has_changed
    }

    /// The tags that a range has once the host's `values` replace it, unless it holds those already.
    ///
    /// The host's writes are not seen, so a word counts as written when its value differs. A lone unchanged word among
    /// many changed ones has been written with the value that it happened to hold.
    pub fn tags_after_host_writes(&self, offset: usize, values: &[u8]) -> Option<Vec<u8>> {
        const MANY: usize = 1024;
        let Contents { values: before, mut tags } = self.contents(offset..offset + values.len());
        if before == values {
            return None;
        }
        let words = before.chunks(4).zip(values.chunks(4)).take(tags.len().div_ceil(4));
        let changed: Vec<_> = words.map(|(before, now)| before != now).collect();
        let changes = changed.iter().filter(|&&has| has).count();
        let is_among_many = changes >= MANY * (changed.len() - changes);
        for (word, tags) in tags.chunks_mut(4).enumerate() {
            let is_lone = [word.wrapping_sub(1), word + 1].iter().all(|&next| changed.get(next) == Some(&true));
            if changed[word] || (is_among_many && is_lone) {
                tags.fill(Tag::NONE.0);
            }
        }
        Some(tags)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    const LENGTH: usize = 3 * PAGE_BYTES + 5;

    /// Mostly on or beside a page's edge.
    fn offset() -> impl Strategy<Value = usize> {
        prop_oneof![
            0..=LENGTH,
            (0..5usize, 0..3usize).prop_map(|(page, by)| (page * PAGE_BYTES + by).saturating_sub(1).min(LENGTH))
        ]
    }

    #[test]
    fn a_fresh_page_holds_the_fresh_word_before_and_after_it_is_touched() {
        let mut pages = Pages { fresh_word: 0x0403_0201, ..Pages::new(LENGTH).unwrap() };
        let around_the_edge = PAGE_BYTES - 3..PAGE_BYTES + 3;
        assert_eq!(pages.contents(around_the_edge.clone()).values, [2, 3, 4, 1, 2, 3]);
        pages.write(PAGE_BYTES + 1, &[9], &[]);
        assert_eq!(pages.contents(around_the_edge).values, [2, 3, 4, 1, 9, 3]);
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn pages_hold_what_a_flat_array_does(edits in vec((offset(), offset(), 0..4u8, 0..3u8), 1..12)) {
            let mut pages = Pages::new(LENGTH).unwrap();
            let (mut values, mut tags) = (vec![0; LENGTH], vec![Tag::UNWRITTEN.0; LENGTH]);
            for (a, b, edit, byte) in edits {
                let (range, before) = (a.min(b)..a.max(b), (values.clone(), tags.clone()));
                values[range.clone()].fill(byte);
                tags[range.clone()].fill([0, 1, 0, 7][usize::from(edit)]);
                let may_have_changed = match edit {
                    0 | 1 => pages.fill(range, Fill { byte, is_written: edit == 0 }),
                    2 => pages.write(range.start, &values[range], &[]),
                    _ => pages.write(range.start, &values[range.clone()], &tags[range]),
                };
                let (contents, has_tags) = (pages.contents(0..LENGTH), tags.iter().any(|&tag| tag != 0));
                prop_assert!(may_have_changed || before == (values.clone(), tags.clone()));
                prop_assert!(contents.values == values && contents.tags == tags[..usize::from(has_tags) * LENGTH]);
                prop_assert_eq!(pages.has_tags(), has_tags);
                prop_assert_eq!(pages.tainted_bytes().count(), tags.iter().filter(|&&tag| tag == 7).count());
            }
        }
    }
}
