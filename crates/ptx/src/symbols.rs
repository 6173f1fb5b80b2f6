//! Mangled C++ symbols as their source spells them.

use cpp_demangle::{DemangleOptions, Symbol};

fn demangled(symbol: &str, options: DemangleOptions) -> Option<String> {
    // In relocatable code, a static function's name follows a prefix that states its own length.
    let unprefixed = symbol.strip_prefix("__nv_static_").and_then(|rest| {
        let (length, rest) = rest.split_once('_')?;
        rest.get(length.parse::<usize>().ok()?.checked_add(1)?..)
    });
    let symbol = unprefixed.unwrap_or(symbol);
    let parsed = Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"))?;
    let text = parsed.demangle_with_options(&options.no_return_type()).ok()?;
    // The source does not spell ABI tags, such as the [abi:cxx11] that some standard types bring.
    let mut parts = text.split("[abi:");
    Some(parts.next().into_iter().chain(parts.filter_map(|rest| Some(rest.split_once(']')?.1))).collect())
}

/// A function's or a variable's name as its source spells it.
pub fn readable_name(symbol: &str) -> String {
    demangled(symbol, DemangleOptions::new().no_params()).unwrap_or_else(|| symbol.to_owned())
}

/// A variable inside a function or a namespace is known by its last part.
pub fn variable_name(symbol: &str) -> String {
    let readable = readable_name(symbol);
    readable.rsplit("::").next().unwrap_or(symbol).to_owned()
}

/// A function's name with its parameters' types, if its symbol is mangled.
pub fn readable_signature(symbol: &str) -> Option<String> {
    demangled(symbol, DemangleOptions::new())
}
