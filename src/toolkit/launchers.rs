//! Generates the C++ through which a case calls its source's host functions, and reads their parameters from the
//! result.

use std::fmt::Write;
use std::path::Path;

use object::{Object, ObjectSymbol};

use crate::array::Element;
use crate::error::{Doing, Result};

const ARGUMENTS: &str = include_str!("launchers/arguments.h");
pub(super) const LIBRARY: &str = include_str!("launchers/library.cpp");
pub(super) const SOURCES: [&str; 2] = [ARGUMENTS, LIBRARY];
/// A source's own `main` is left for the linker to drop, with all that only it needs.
pub(super) const PRELUDE: &str = "#define main warpcheck_unused_main\n";
/// Compiler errors in a call are reported in a file of this name, followed by the call's number.
const CALL_FILE: &str = "warpcheck-call-";

/// A call of a host function, as far as it decides the build.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Caller {
    pub function: String,
    /// For each argument, its element type if it is a buffer.
    pub arguments: Vec<Option<Element>>,
}

fn cpp_type(element: Element) -> &'static str {
    match element {
        Element::I8 => "signed char",
        Element::I16 => "short",
        Element::I32 => "int",
        Element::I64 => "long",
        Element::U8 => "unsigned char",
        Element::U16 => "unsigned short",
        Element::U32 => "unsigned",
        Element::U64 => "unsigned long",
        Element::F16 => "__half",
        Element::Bf16 => "__nv_bfloat16",
        Element::F32 => "float",
        Element::F64 => "double",
        Element::F8e4m3 => "__nv_fp8_e4m3",
        Element::F8e5m2 => "__nv_fp8_e5m2",
    }
}

/// The code that is appended to the first source. For the CPU engine it has a `main`, which makes the calls that the
/// runtime asks for.
pub(super) fn dispatcher(callers: &[Caller], is_for_cpu: bool) -> String {
    let (mut text, mut cases) = (ARGUMENTS.to_owned(), String::new());
    for (number, Caller { function, arguments }) in callers.iter().enumerate() {
        let _infallible = writeln!(text, "#line 1 \"{CALL_FILE}{number}\"\nWARPCHECK_CALLER({number}, {function})");
        let argument = |(position, element): (usize, &Option<Element>)| {
            let pointer = element.map_or("void".into(), |element| format!("{} *", cpp_type(element)));
            format!(", warpcheck::Argument<{number}, {position}, {pointer}>{{arguments[{position}]}}")
        };
        let arguments: String = arguments.iter().enumerate().map(argument).collect();
        cases += &format!("if (number == {number}) return warpcheck_call_{number}(0{arguments});\n");
    }
    text += "#line 1 \"warpcheck-calls\"\nextern \"C\" __attribute__((visibility(\"default\")))\n";
    text += &format!("int warpcheck_call(int number, void **arguments) {{\n{cases}return 0;\n}}\n");
    text + if is_for_cpu { "int main() { return warpcheck_serve(warpcheck_call); }\n" } else { "" }
}

/// The symbols that the arguments' conversions leave in an object file. Their names spell the parameters' types.
pub(super) fn parameter_symbols(object: &Path) -> Result<Vec<String>> {
    let bytes = std::fs::read(object).doing("read the compiled host code")?;
    let file = object::File::parse(&*bytes).doing("read the compiled host code")?;
    let names = file.symbols().filter_map(|symbol| symbol.name().ok());
    Ok(names.filter(|name| name.starts_with("_ZN9warpcheck9parameterI")).map(str::to_owned).collect())
}

/// The number of the call that the compiler's first error is in or comes from, and that error.
pub(super) fn refused_call(log: &str) -> Option<(usize, String)> {
    let (place, rest) = log.split_once(": error: ")?;
    let (reason, file) = (rest.lines().next()?, place.lines().next_back()?);
    let named = if reason.contains("a case can pass only") {
        rest.split_once(CALL_FILE)?.1
    } else {
        file.strip_prefix(CALL_FILE)?
    };
    Some((named.split(|next: char| !next.is_ascii_digit()).next()?.parse().ok()?, reason.to_owned()))
}
