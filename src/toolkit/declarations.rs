//! The functions that a CUDA source declares, as it spells them. Compiled code has lost the parameters' names.
//!
//! This reads text and expands no macro, so it serves only drafts and help, and never decides a verdict.

use std::fmt;

use warpcheck_diagnostics::words::{self, is_name_character};

/// Words that take parentheses and stand before a function's name.
const DECORATIONS: &[&str] =
    &["__launch_bounds__", "__attribute__", "__cluster_dims__", "__maxnreg__", "__declspec", "alignas", "decltype"];

#[derive(Debug, PartialEq)]
pub struct Declaration {
    /// The function's name, with its namespaces.
    pub name: String,
    pub is_kernel: bool,
    pub template: Vec<Parameter>,
    pub parameters: Vec<Parameter>,
    pub body: Option<String>,
}

#[derive(Debug, PartialEq)]
pub struct Parameter {
    pub ty: String,
    pub name: Option<String>,
    pub default: Option<String>,
}

pub fn words(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split(|character| !is_name_character(character)).filter(|word| !word.is_empty())
}

/// The source without its comments, preprocessor lines and quoted text.
fn code_of(source: &str) -> String {
    let joined = source.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace("\\\n", "");
    let (mut code, mut rest) = (String::new(), &*joined);
    while let Some(at) = rest.find(['/', '#', '"', '\'']) {
        code += &rest[..at];
        rest = &rest[at..];
        let until = |end: &str| rest[1..].find(end).map_or(rest.len(), |at| 1 + at + end.len());
        let is_separator = code.ends_with(|last: char| last.is_ascii_digit());
        let skipped = match rest.as_bytes() {
            [b'/', b'/', ..] | [b'#', ..] => until("\n"),
            [b'/', b'*', ..] => until("*/"),
            [quote @ (b'"' | b'\''), inside @ ..] if !is_separator => {
                let mut is_escaped = false;
                let is_end = |byte: &u8| {
                    !std::mem::replace(&mut is_escaped, false) && {
                        is_escaped = *byte == b'\\';
                        [*quote, b'\n'].contains(byte)
                    }
                };
                inside.iter().position(is_end).map_or(rest.len(), |at| at + 2)
            }
            _ => 0,
        };
        code += if skipped == 0 { &rest[..1] } else { " " };
        rest = &rest[skipped.max(1)..];
    }
    code + rest
}

/// What is inside the bracket that `text` starts with, and what follows it.
pub fn bracketed(text: &str, [open, close]: [char; 2]) -> (&str, &str) {
    let mut depth = 0;
    let end = text.find(|character| {
        depth += i32::from(character == open) - i32::from(character == close);
        depth == 0
    });
    end.map_or((&text[1..], ""), |end| (&text[1..end], &text[end + 1..]))
}

pub fn split_list(list: &str) -> Vec<&str> {
    let mut depth = 0;
    let at_top_level_comma = |character| {
        depth += i32::from("<([{".contains(character)) - i32::from(">)]}".contains(character));
        character == ',' && depth <= 0
    };
    list.split(at_top_level_comma).map(str::trim).filter(|item| !item.is_empty()).collect()
}

fn tidy(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

impl Parameter {
    fn of(text: &str) -> Parameter {
        const TYPE_WORDS: &[&str] = &["int", "char", "long", "short", "float", "double", "const", "__restrict__"];
        let (text, default) = text.split_once('=').map_or((text, None), |(text, default)| (text, Some(tidy(default))));
        let (text, stars) = text.split_once('[').map_or((text.trim(), ""), |(text, _)| (text.trim(), "*"));
        let ty = text.trim_end_matches(is_name_character);
        let name = &text[ty.len()..];
        let is_name = words(ty).any(|word| word != "const") && !ty.ends_with(':') && !TYPE_WORDS.contains(&name);
        match is_name && !name.is_empty() {
            true => Parameter { ty: tidy(ty) + stars, name: Some(name.into()), default },
            false => Parameter { ty: tidy(text) + stars, name: None, default },
        }
    }

    fn list(text: &str) -> Vec<Parameter> {
        split_list(text).into_iter().filter(|&item| item != "void").map(Parameter::of).collect()
    }
}

impl Declaration {
    fn of(head: &str, namespaces: &[String], body: Option<&str>) -> Option<Declaration> {
        let (template, mut rest) = match head.trim_start().strip_prefix("template").map(str::trim_start) {
            Some(rest) if rest.starts_with('<') => bracketed(rest, ['<', '>']),
            Some(_) => return None,
            None => ("", head),
        };
        loop {
            let (before, from) = rest.split_at(rest.find('(')?);
            let (list, after) = bracketed(from, ['(', ')']);
            let before = before.trim_end();
            let name = &before[before.trim_end_matches(|last| is_name_character(last) || last == ':').len()..];
            if DECORATIONS.contains(&name) {
                rest = after;
                continue;
            }
            let is_kernel = words(head).any(|word| word == "__global__");
            let is_device_only = words(head).any(|word| word == "__device__");
            let scopes = namespaces.iter().filter(|name| !name.is_empty()).map(|name| format!("{name}::"));
            return (!(name.is_empty() || before.contains('=') || is_device_only)).then(|| Declaration {
                name: scopes.collect::<String>() + name,
                is_kernel,
                template: Parameter::list(template),
                parameters: Parameter::list(list),
                body: body.map(str::to_owned),
            });
        }
    }

    /// Whether `name` could mean this function. `name` may lack namespaces, or have template arguments.
    pub fn is_named(&self, name: &str) -> bool {
        let name = name.split('<').next().unwrap_or_default().trim();
        self.name == name || self.name.ends_with(&format!("::{name}"))
    }
}

impl fmt::Display for Declaration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spell = |each: &Parameter| tidy(&format!("{} {}", each.ty, each.name.as_deref().unwrap_or_default()));
        write!(f, "{}({})", self.name, words::joined(self.parameters.iter().map(spell)).replace(" * ", " *"))
    }
}

/// The kernels and the host functions that a source declares outside any class.
pub fn read(source: &str) -> Vec<Declaration> {
    let code = code_of(source);
    let (mut found, mut namespaces, mut rest, mut depth) = (Vec::new(), Vec::new(), &*code, 0);
    let mut ends_a_head = |character| {
        depth += i32::from(character == '(') - i32::from(character == ')');
        depth <= 0 && matches!(character, ';' | '{' | '}')
    };
    while let Some(end) = rest.find(&mut ends_a_head) {
        let (head, from) = rest.split_at(end);
        rest = &from[1..];
        match (from.as_bytes()[0], head.split_once("namespace").filter(|_| !head.contains('('))) {
            (b'{', Some((_, name))) => namespaces.push(tidy(name)),
            (b'{', None) if head.trim() == "extern" => namespaces.push(String::new()),
            (b'{', None) => {
                let body;
                (body, rest) = bracketed(from, ['{', '}']);
                found.extend(Declaration::of(head, &namespaces, Some(body)));
            }
            (b';', _) => found.extend(Declaration::of(head, &namespaces, None)),
            _ => drop(namespaces.pop()),
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_are_found_among_comments_macros_and_namespaces() {
        let source = r#"
            #define TWICE(x) \
                { x; x; }
            // __global__ void old(int n) {}
            struct View { float *at(int i) { return 0; } };
            __device__ float helper(float x) { return x / 2; }
            namespace nn { extern "C" {
            template <typename T, int BLOCK = 256>
            __global__ void __launch_bounds__(BLOCK) norm(T *__restrict__ out, const T in[], /* rows */ unsigned int,
                                                          std::pair<int, int> p) { printf("}\"{"); char c = '}'; }
            } }
            int limit = max(1'000, 2);
            void launch(float* y, cudaStream_t stream = 0);"#;
        let found = read(source);
        let spelled: Vec<_> =
            found.iter().map(|each| (each.to_string(), each.is_kernel, each.body.is_some())).collect();
        let norm = "nn::norm(T *__restrict__ out, const T* in, unsigned int, std::pair<int, int> p)";
        assert_eq!(
            spelled,
            [(norm.into(), true, true), ("launch(float* y, cudaStream_t stream)".into(), false, false)]
        );
        assert_eq!(
            (found[0].template[1].name.as_deref(), found[0].template[1].default.as_deref()),
            (Some("BLOCK"), Some("256"))
        );
    }

    proptest::proptest! {
        #![proptest_config(crate::internals::seeded(256))]

        #[test]
        fn any_text_is_read_without_a_panic(text in r#"(template|[<>(){};,="'/*#\\\n é]|[a-z]{1,3}){0,60}"#) {
            proptest::prop_assert!(read(&text).len() <= text.len());
        }
    }
}
