//! What compiled code offers: its kernels with their parameters, and its variables.
//!
//! PTX gives only the parameters' sizes. Their C++ types come from the mangled name, where there is one.

use cpp_demangle::{DemangleOptions, Symbol};

use crate::array::Element;
use crate::ptx::{self, Operand, Space, Type};
use crate::{toolkit, words};

#[derive(Debug)]
pub struct Interface {
    pub(super) kernels: Vec<Signature>,
    pub(super) variables: Vec<ptx::Variable>,
}

#[derive(Debug)]
pub(super) struct Signature {
    pub entry: String,
    pub name: String,
    pub parameters: Vec<Parameter>,
}

#[derive(Debug)]
pub(super) struct Parameter {
    pub bytes: usize,
    pub takes: Takes,
    pub spelling: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Takes {
    /// With the pointee's type, unless anything may be meant.
    Pointer(Option<Element>),
    Number(Element),
    /// An integer of either sign. With 8 bytes, it may be a pointer too.
    Word,
    Struct,
}

impl Interface {
    pub fn of(module: &ptx::Module) -> Interface {
        let variables =
            module.variables.iter().filter(|variable| matches!(variable.space, Space::Global | Space::Const));
        Interface { kernels: module.kernels().map(Signature::of).collect(), variables: variables.cloned().collect() }
    }

    /// The kernels that `name` may mean. `instance` is its place among the templates that the build instantiated.
    pub(super) fn kernels_named(&self, name: &str, instance: Option<usize>) -> Vec<&Signature> {
        let variable = instance.map(toolkit::instance_variable);
        let variable = self.variables.iter().find(|each| Some(&each.name) == variable.as_ref());
        let entry = match variable.and_then(|variable| variable.initial.first()) {
            Some(Operand::Name(entry, _)) => entry,
            _ => name,
        };
        let squeezed = |name: &str| name.replace(' ', "");
        let (name, unqualified) = (squeezed(name), format!("::{}", squeezed(name)));
        let matching =
            |fits: &dyn Fn(&Signature) -> bool| self.kernels.iter().filter(|kernel| fits(kernel)).collect::<Vec<_>>();
        let exact = matching(&|kernel| kernel.entry == entry || squeezed(&kernel.name) == name);
        if exact.is_empty() { matching(&|kernel| squeezed(&kernel.name).ends_with(&unqualified)) } else { exact }
    }
}

fn demangled(symbol: &str, options: DemangleOptions) -> Option<String> {
    Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"))?.demangle_with_options(&options.no_return_type()).ok()
}

/// A function's or a variable's name as its source spells it.
pub fn readable_name(symbol: &str) -> String {
    demangled(symbol, DemangleOptions::new().no_params()).unwrap_or_else(|| symbol.to_owned())
}

impl Signature {
    fn of(kernel: &ptx::Function) -> Signature {
        let name = readable_name(&kernel.name);
        let whole = demangled(&kernel.name, DemangleOptions::new()).unwrap_or_default();
        let list = whole.strip_prefix(&name).and_then(|list| list.strip_prefix('(')?.strip_suffix(')'));
        let types = list.map(split_types).filter(|types| types.len() == kernel.params.len()).unwrap_or_default();
        let parameters =
            kernel.params.iter().enumerate().map(|(at, param)| Parameter::of(param, types.get(at).copied()));
        Signature { entry: kernel.name.clone(), parameters: parameters.collect(), name }
    }

    pub fn spelling(&self) -> String {
        format!("{}({})", self.name, words::joined(self.parameters.iter().map(|parameter| &parameter.spelling)))
    }
}

fn split_types(list: &str) -> Vec<&str> {
    let mut depth = 0;
    let at_top_level_comma = |character| {
        depth += i32::from("<([".contains(character)) - i32::from(">)]".contains(character));
        character == ',' && depth == 0
    };
    list.split(at_top_level_comma).map(str::trim).collect()
}

impl Parameter {
    fn of(param: &ptx::Variable, cpp_type: Option<&str>) -> Parameter {
        let bytes = param.bytes() as usize;
        let unqualified =
            cpp_type.map(|text| text.replace(" const", "").replace(" volatile", "").replace(" restrict", ""));
        let takes = match unqualified.as_deref() {
            Some(pointer) if pointer.ends_with('*') || pointer.contains("(*)") => Takes::Pointer(pointee(pointer)),
            // Texture and surface objects are of this type, and so is many a pointer in disguise.
            Some("unsigned long long") => Takes::Word,
            Some(other) if scalar(other).is_some_and(|element| element.size() == bytes) => {
                scalar(other).map_or(Takes::Word, Takes::Number)
            }
            _ if param.is_array => Takes::Struct,
            _ if param.ty == Type::F32 => Takes::Number(Element::F32),
            _ if param.ty == Type::F64 => Takes::Number(Element::F64),
            _ => Takes::Word,
        };
        let spelling = cpp_type.map_or_else(
            || if param.is_array { format!("{bytes} bytes") } else { param.ty.to_string() },
            str::to_owned,
        );
        Parameter { bytes, takes, spelling }
    }
}

fn scalar(cpp_type: &str) -> Option<Element> {
    Some(match cpp_type {
        "char" | "signed char" => Element::I8,
        "bool" | "unsigned char" | "uchar" => Element::U8,
        "short" => Element::I16,
        "unsigned short" | "ushort" => Element::U16,
        "int" => Element::I32,
        "unsigned int" | "uint" => Element::U32,
        "long" | "long long" => Element::I64,
        "unsigned long" | "unsigned long long" => Element::U64,
        "__half" => Element::F16,
        "__nv_bfloat16" => Element::Bf16,
        "float" => Element::F32,
        "double" => Element::F64,
        _ => return None,
    })
}

/// Bytes and vector types are how kernels move memory of any type, so they say nothing.
fn pointee(pointer: &str) -> Option<Element> {
    scalar(pointer.strip_suffix('*')?.trim()).filter(|element| element.size() > 1)
}
