//! What the tensor cores compute, and where their matrices lie in registers and in shared memory.

pub mod descriptor;
mod element;
pub mod fragment;
mod fused;
mod product;

pub use self::element::Element;
pub use self::product::{Factors, NonFinite, Product, Summation};
