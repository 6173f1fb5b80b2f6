//! NumPy's `.npy` files. They are read in either byte order and either memory order.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};
use warpcheck_diagnostics::words;

use super::{Array, ArrayType, Element};

pub(super) const MAGIC: &[u8; 6] = b"\x93NUMPY";
/// The longest header that NumPy itself accepts.
const LONGEST_HEADER: u64 = 10_000;
/// A plain array's header opens only two brackets.
const MOST_BRACKETS: usize = 6;

/// The error is a sentence that names the cause.
pub fn read(path: &Path) -> Result<Array, String> {
    let file = File::open(path).map_err(|cause| cause.to_string())?;
    let length = file.metadata().map_err(|cause| cause.to_string())?.len();
    parse(length, BufReader::new(file))
}

/// `length` is the number of bytes that the reader holds.
pub(super) fn parse(length: u64, reader: impl Read) -> Result<Array, String> {
    let mut reader = reader.take(length);
    let header = header(&mut reader).map_err(|cause| format!("it is not an .npy file ({cause})"))?;
    let (element, big_endian) = element_of(&header.dtype())?;
    let ty = ArrayType { element, shape: header.shape().iter().map(|&extent| extent as usize).collect() };

    let present = reader.limit() as usize;
    let needed = ty.checked_bytes().ok_or_else(|| format!("its header claims an impossible size, {ty}"))?;
    if present != needed {
        let (needed, present) = (words::count(needed, "byte"), words::grouped(present));
        return Err(format!("its header says {ty}, which is {needed}, but {present} follow"));
    }

    let mut array = Array::zeroed(ty).map_err(|cause| cause.to_string())?;
    reader.read_exact(&mut array.bytes).map_err(|cause| cause.to_string())?;
    if big_endian {
        array.bytes.chunks_exact_mut(element.size()).for_each(<[u8]>::reverse);
    }
    if header.order() == Order::C {
        return Ok(array);
    }
    let stored_at = |index| {
        let coordinates = array.ty.coordinates(index);
        coordinates.iter().zip(header.strides()).map(|(&at, &stride)| at * stride as usize).sum()
    };
    Array::from_fn(array.ty.clone(), |index| array.get(stored_at(index))).map_err(|cause| cause.to_string())
}

/// The library's parser takes a time that grows exponentially with nesting, so it gets only a header of a sane form.
fn header(reader: &mut impl Read) -> io::Result<NpyHeader> {
    let mut bytes = Vec::new();
    let mut more = |count: u64, bytes: &mut Vec<u8>| reader.take(count).read_to_end(bytes);
    more(MAGIC.len() as u64 + 2, &mut bytes)?;
    if let Some(&[version, _]) = bytes.strip_prefix(MAGIC) {
        let start = bytes.len();
        more(if version == 1 { 2 } else { 4 }, &mut bytes)?;
        let length = bytes[start..].iter().rev().fold(0, |length, &byte| length << 8 | u64::from(byte));
        let start = bytes.len();
        more(length.min(LONGEST_HEADER), &mut bytes)?;
        if length > LONGEST_HEADER || bytes[start..].iter().filter(|byte| b"{[(".contains(byte)).count() > MOST_BRACKETS
        {
            return Err(io::Error::other("its header is not that of a plain array of numbers"));
        }
        // Python 2 wrote its long integers as `3L`.
        for at in start + 1..bytes.len() {
            if bytes[at] == b'L' && bytes[at - 1].is_ascii_digit() {
                bytes[at] = b' ';
            }
        }
    }
    NpyHeader::from_reader(&bytes[..])
}

/// NumPy has no bf16 and no f8, so those are written as f32, which holds them exactly.
pub fn write(path: &Path, array: &Array) -> io::Result<()> {
    let element = array.ty.element;
    if matches!(element, Element::Bf16 | Element::F8e4m3 | Element::F8e5m2) {
        let ty = ArrayType { element: Element::F32, shape: array.ty.shape.clone() };
        return write(path, &Array::from_fn(ty, |index| array.get(index))?);
    }
    let (family, extents) =
        (&element.to_string()[..1], array.ty.shape.iter().map(|extent| format!("{extent},")).collect::<String>());
    let header = format!("{{'descr': '<{family}{}', 'fortran_order': False, 'shape': ({extents}), }}", element.size());
    // The data starts at a multiple of 64, after the magic, the version and the header's length.
    let length = (header.len() + 11).next_multiple_of(64) - 10;
    let mut start = [0; MAGIC.len()];
    if File::open(path).and_then(|mut old| old.read(&mut start)).is_ok_and(|length| length > 0 && start != *MAGIC) {
        return Err(io::Error::other(format!("{} exists, and is no .npy file", path.display())));
    }
    let mut file = File::create(path)?;
    file.write_all(
        &[&MAGIC[..], &[1, 0], &(length as u16).to_le_bytes(), format!("{header:0$}\n", length - 1).as_bytes()]
            .concat(),
    )?;
    file.write_all(&array.bytes)
}

fn element_of(dtype: &DType) -> Result<(Element, bool), String> {
    let unsupported = || format!("it holds {}, which is not an integer or float type", dtype.descr());
    let DType::Plain(plain) = dtype else { return Err(unsupported()) };
    let family = match plain.type_char() {
        TypeChar::Int => 'i',
        TypeChar::Uint | TypeChar::Bool => 'u',
        TypeChar::Float => 'f',
        _ => return Err(unsupported()),
    };
    let element = format!("{family}{}", plain.size_field() * 8).parse().map_err(|_| unsupported())?;
    Ok((element, plain.endianness() == Endianness::Big))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_saved(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Result<Array, String> {
        let header = format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
        let file = tempfile::NamedTempFile::new().unwrap();
        let length = (header.len() as u16).to_le_bytes();
        std::fs::write(&file, [b"\x93NUMPY\x01\x00", &length[..], header.as_bytes(), data].concat()).unwrap();
        read(file.path())
    }

    #[test]
    fn byte_order_and_memory_order_do_not_change_the_values() {
        let little = [1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6, 0];
        for array in [
            read_saved("<i2", "False", "(2, 3)", &little),
            read_saved(">i2", "False", "(2, 3)", &[0, 1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6]),
            read_saved("<i2", "True", "(2, 3)", &[1, 0, 4, 0, 2, 0, 5, 0, 3, 0, 6, 0]),
        ] {
            let array = array.unwrap();
            assert_eq!((array.ty.to_string().as_str(), &array.bytes[..]), ("i16[2, 3]", &little[..]));
        }
    }

    #[test]
    fn damaged_files_name_the_cause() {
        let error = |descr, shape| read_saved(descr, "False", shape, &[0; 8]).unwrap_err();
        assert_eq!(error("<f4", "(3,)"), "its header says f32[3], which is 12 bytes, but 8 follow");
        assert!(read_saved("<f4", "False", &"(".repeat(200), &[]).unwrap_err().contains("not that of a plain array"));
        assert!(error("<c8", "(1,)").contains("not an integer or float type"));
        assert!(error("<f8", "(4611686018427387904,)").contains("impossible size"));
        error("<f8", "(4611686018427387904, 4611686018427387904, 4611686018427387904)");
    }
}
