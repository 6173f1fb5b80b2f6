//! The `warpcheck` command.
//!
//! The bundled suite is embedded here and not in the library, so that editing a case recompiles only this file. Cargo
//! does not notice a file that is added to the suite: touch this one then. A test compares the two.

use include_dir::include_dir;

/// The race checker makes and frees vector clocks' nodes by the million, which the C library's allocator is slow at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    warpcheck::command_line_with(warpcheck::BundledSuite {
        cases: include_dir!("$CARGO_MANIFEST_DIR/cases"),
        kernels: include_dir!("$CARGO_MANIFEST_DIR/kernels"),
        settings: include_bytes!("../warpcheck.toml"),
    })
}
