//! Where a buffer's elements lie in device memory.
//!
//! A buffer of structs is an array of bytes with a row for each struct. Each of its fields is a buffer too, with its own
//! fill and check, but with no memory of its own.

use serde::{Deserialize, Serialize};
use warpcheck_diagnostics::words;

use crate::array::{ArrayType, Element};
use crate::case::Memory;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Buffer {
    pub name: String,
    pub ty: ArrayType,
    pub memory: Memory,
    /// The name in the compiled code, for a buffer that is a variable there.
    pub symbol: Option<String>,
    /// The bytes from one row to the next.
    pub pitch: usize,
    pub is_scratch: bool,
    /// A formula reads it, so the CPU engine is to say which elements the kernels did not.
    pub tracks_reads: bool,
    /// Not empty for a buffer of structs. The fields' own buffers follow it, in this order.
    pub fields: Vec<Field>,
    /// For a field's buffer, the index of the buffer of structs, and the field.
    pub within: Option<(usize, Field)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    /// Its type in one struct. A single number has an empty shape.
    pub ty: ArrayType,
    pub offset: usize,
    pub is_scratch: bool,
}

fn indexed(name: &str, coordinates: &[usize]) -> String {
    if coordinates.is_empty() { name.to_owned() } else { format!("{name}[{}]", words::joined(coordinates)) }
}

impl Buffer {
    /// A plain buffer in device memory.
    pub fn new(name: &str, ty: ArrayType) -> Buffer {
        Buffer {
            name: name.to_owned(),
            pitch: ty.columns() * ty.element.size(),
            ty,
            memory: Memory::Device,
            symbol: None,
            is_scratch: false,
            tracks_reads: false,
            fields: Vec::new(),
            within: None,
        }
    }

    pub fn row_bytes(&self) -> usize {
        self.within.as_ref().map_or(self.ty.columns() * self.ty.element.size(), |(_, field)| field.ty.bytes())
    }

    pub fn rows(&self) -> usize {
        self.ty.bytes() / self.row_bytes()
    }

    /// The size of its own memory, with the padding of its rows.
    pub fn allocated_bytes(&self) -> usize {
        if self.within.is_some() { 0 } else { self.pitch * self.rows() }
    }

    fn field_at(&self, offset: usize) -> Option<&Field> {
        self.fields
            .iter()
            .find(|field| (field.offset..field.offset + field.ty.bytes()).contains(&(offset % self.pitch)))
    }

    /// The type and the offset of the element that holds a byte, unless the byte is padding or scratch.
    pub fn result_at(&self, offset: usize) -> Option<(Element, usize)> {
        let (element, first) = match self.field_at(offset) {
            _ if offset >= self.allocated_bytes() || offset % self.pitch >= self.row_bytes() => return None,
            Some(field) if !field.is_scratch => (field.ty.element, field.offset),
            None if self.fields.is_empty() => (self.ty.element, 0),
            _ => return None,
        };
        Some((element, offset - (offset % self.pitch - first) % element.size()))
    }

    /// Says where a byte offset from the buffer's start is: "`image`[3, 7]", or how far outside.
    pub fn describe(&self, offset: i64) -> String {
        let (name, is_structs) = (&self.name, !self.fields.is_empty());
        let (ty, size) = match is_structs {
            true => (indexed("struct", &self.ty.shape[..self.ty.shape.len() - 1]), self.pitch),
            false => (self.ty.to_string(), self.ty.element.size()),
        };
        let Ok(offset) = usize::try_from(offset) else {
            let distance = offset.unsigned_abs().div_ceil(size as u64) as usize;
            return format!("{} before the start of `{name}`, which is {ty}", words::count(distance, "element"));
        };
        let (row, within) = (offset / self.pitch, offset % self.pitch);
        if offset >= self.allocated_bytes() && self.pitch == self.row_bytes() {
            format!("element {} of `{name}`, which is {ty}", offset / size)
        } else if offset >= self.allocated_bytes() {
            format!("row {row} of `{name}`, which is {ty}")
        } else if within >= self.row_bytes() {
            format!("the padding after row {row} of `{name}`")
        } else if is_structs {
            let whole = indexed(name, &self.ty.coordinates(offset)[..self.ty.shape.len() - 1]);
            self.field_at(offset).map_or(format!("the padding in `{whole}`"), |Field { name, ty, offset, .. }| {
                format!("`{whole}.{}`", indexed(name, &ty.coordinates((within - offset) / ty.element.size())))
            })
        } else {
            format!("`{}`", indexed(name, &self.ty.coordinates(row * self.ty.columns() + within / size)))
        }
    }
}
