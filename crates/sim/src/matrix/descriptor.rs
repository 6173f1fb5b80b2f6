//! Where a `wgmma` finds a matrix in shared memory (PTX manual, 9.7.15.5.1.2).

/// Memory is read, and swizzled, in pieces of this size.
pub const PIECE_BYTES: u64 = 16;

/// Permutes the pieces of each 128 bytes, in a pattern that repeats after 8 rows of `span` bytes. The pattern starts
/// `base` times 128 bytes after an aligned address.
#[inline]
pub fn swizzle(address: u64, span: u64, base: u64) -> u64 {
    address ^ ((address >> 7).wrapping_sub(base) & (span / PIECE_BYTES - 1)) << 4
}

#[derive(Clone, Copy)]
pub struct Descriptor {
    pub start: u64,
    leading: u64,
    stride: u64,
    base: u64,
    /// The bytes of a row of the swizzling pattern, which is one piece if there is none.
    span: u64,
}

impl Descriptor {
    pub fn decode(bits: u64) -> Descriptor {
        let field = |shift: u32| (bits >> shift & 0x3fff) << 4;
        let span = [PIECE_BYTES, 128, 64, 32][(bits >> 62) as usize];
        Descriptor { start: field(0), leading: field(16), stride: field(32), base: bits >> 49 & 7, span }
    }

    /// The shared address of a piece of a K-major matrix. `row` counts along M or N.
    #[inline]
    pub fn along_k(&self, row: u64, piece: u64) -> u64 {
        let (per_row, along) = (self.span / PIECE_BYTES, self.start + row / 8 * self.stride + row % 8 * self.span);
        swizzle(along + piece / per_row * self.leading + piece % per_row * PIECE_BYTES, self.span, self.base)
    }

    /// The shared address of a piece of an M-major or N-major matrix.
    #[inline]
    pub fn across_k(&self, k: u64, piece: u64) -> u64 {
        let per_row = self.span / PIECE_BYTES;
        let (between_ks, between_rows) =
            if per_row == 1 { (self.leading, self.stride) } else { (self.stride, self.leading) };
        let along = self.start + k / 8 * between_ks + k % 8 * self.span;
        swizzle(along + piece / per_row * between_rows + piece % per_row * PIECE_BYTES, self.span, self.base)
    }
}
