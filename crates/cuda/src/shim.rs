//! The C++ sources that stand in for the CUDA runtime library in a program.

/// The variable that tells the program which of its descriptors is the socket to the runtime.
pub const SOCKET_VARIABLE: &str = "WARPCHECK_RUNTIME";
pub const SOURCES: [(&str, &str); 3] = [
    ("api.cpp", include_str!("../shim/api.cpp")),
    ("events.h", include_str!("../shim/events.h")),
    ("wire.h", include_str!("../shim/wire.h")),
];

/// Definitions of these functions that stop the program and name themselves. Separately compiled units register
/// through a function each, which a device link would define; the engine links their PTX into one module instead.
pub fn stubs<'a>(functions: impl Iterator<Item = &'a String>) -> String {
    const PRELUDE: &str =
        "void warpcheck_unsupported(const char *);\nvoid **__cudaRegisterFatBinary(void *);\nstatic void **module;\n";
    let stubs = functions.map(|name| match name.starts_with("__cudaRegisterLinkedBinary") {
        true => format!(
            "void {name}(void (*unit)(void **)) {{ unit(module ? module : (module = __cudaRegisterFatBinary(0))); }}\n"
        ),
        false => format!("void {name}(void) {{ warpcheck_unsupported(\"{name}\"); }}\n"),
    });
    format!("{PRELUDE}{}", stubs.collect::<String>())
}
