//! Reads NumPy's `.npy` files, in either byte order and either memory order.

use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::path::Path;

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

use super::{Array, ArrayType, Element};
use crate::words;

/// The error is a sentence that names the cause.
pub fn read(path: &Path) -> Result<Array, String> {
    let file = File::open(path).map_err(|cause| cause.to_string())?;
    let length = file.metadata().map_err(|cause| cause.to_string())?.len();
    let mut reader = BufReader::new(file);
    let header = NpyHeader::from_reader(&mut reader).map_err(|cause| format!("it is not an .npy file ({cause})"))?;
    let (element, big_endian) = element_of(&header.dtype())?;
    let ty = ArrayType { element, shape: header.shape().iter().map(|&extent| extent as usize).collect() };

    let present = length.saturating_sub(reader.stream_position().map_err(|cause| cause.to_string())?) as usize;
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
        assert!(error("<c8", "(1,)").contains("not an integer or float type"));
        assert!(error("<f8", "(4611686018427387904,)").contains("impossible size"));
        error("<f8", "(4611686018427387904, 4611686018427387904, 4611686018427387904)");
    }
}
