//! The instruction set: what each PTX instruction means.

pub mod branches;
pub mod decode;
pub mod float;
pub mod lanes;
pub mod program;
mod semantics;
pub mod speculation;
