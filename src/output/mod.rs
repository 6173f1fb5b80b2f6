//! How warpcheck writes: to the console, to files and folders that appear whole, and with paths that can be shared.

pub mod console;
pub mod paths;
pub mod publish;
pub mod words;
