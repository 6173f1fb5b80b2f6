//! NVIDIA's libraries, told from the names of their functions and headers.

use std::path::Path;

pub struct Library {
    pub name: &'static str,
    prefix: &'static str,
    /// What the linker is given.
    pub files: &'static [&'static str],
}

const fn library(name: &'static str, prefix: &'static str, files: &'static [&'static str]) -> Library {
    Library { name, prefix, files }
}

/// A longer prefix comes before a shorter one.
const LIBRARIES: &[Library] = &[
    library("cuBLAS", "cublas", &["cublas", "cublasLt"]),
    library("cuDNN", "cudnn", &["cudnn"]),
    library("cuFFT", "cufft", &["cufft"]),
    library("cuRAND", "curand", &["curand"]),
    library("cuSOLVER", "cusolver", &["cusolver"]),
    library("cuSPARSE", "cusparse", &["cusparse"]),
    library("NCCL", "nccl", &["nccl"]),
    library(
        "NPP",
        "npp",
        &["nppc", "nppial", "nppicc", "nppidei", "nppif", "nppig", "nppim", "nppist", "nppisu", "npps"],
    ),
    library("nvJPEG", "nvjpeg", &["nvjpeg"]),
    library("NVRTC", "nvrtc", &["nvrtc"]),
];
const DRIVER: Library = library("the driver API", "cu", &["cuda"]);

pub fn of_function(name: &str) -> Option<&'static Library> {
    let has_prefix = |library: &&Library| {
        let rest = name.strip_prefix(library.prefix).unwrap_or_default();
        let rest = if library.prefix == "npp" { rest.trim_start_matches(['i', 's']) } else { rest };
        rest.starts_with(char::is_uppercase)
    };
    LIBRARIES.iter().chain([&DRIVER]).find(has_prefix)
}

pub fn of_header(name: &str) -> Option<&'static Library> {
    LIBRARIES.iter().find(|library| name.starts_with(library.prefix) && name.ends_with(".h"))
}

/// Whether this is what a case's `link` calls one of them, or the runtime library itself.
pub fn is_linked_as(name: &str) -> bool {
    name == "cudart" || LIBRARIES.iter().chain([&DRIVER]).any(|library| library.files.contains(&name))
}

/// Whether a shared library is one of them, a part of cuDNN, or PyTorch's.
pub fn is_file_of_one(file: &Path) -> bool {
    let name = file.file_prefix().and_then(|name| name.to_str()?.strip_prefix("lib")).unwrap_or_default();
    is_linked_as(name) || name.starts_with("cudnn_") || name.starts_with("torch_cuda")
}

pub fn is_runtime_function(name: &str) -> bool {
    name.trim_start_matches('_').strip_prefix("cuda").is_some_and(|rest| rest.starts_with(char::is_uppercase))
}
