//! The instruction set: what each PTX instruction means.

pub mod decode;
pub mod float;
pub mod lanes;
pub mod program;
pub mod speculation;
