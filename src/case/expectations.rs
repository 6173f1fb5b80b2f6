//! `expect` and `tolerance`, and the findings that a variant declares.

use warpcheck_diagnostics::words;

use super::document::{self, Node, Table, Value};
use super::model::{Declared, Expectation, Oracle, Tolerance, Values, Waiver};
use super::{buffers, variant};
use crate::error::{Mistake, Mistakes, Span, Text};
use crate::expr;

pub fn expects_nothing(case: &Table) -> bool {
    matches!(case.get("expect"), Some(Node { value: Value::Text(text), .. }) if text == "none")
}

pub fn read(case: &Table, is_program: bool, mistakes: &mut Mistakes) -> Vec<Expectation> {
    let entries = &if expects_nothing(case) { Vec::new() } else { by_field(case, "expect", mistakes) };
    let mut expectations: Vec<Expectation> = Vec::new();
    let mut names = Vec::new();
    let is_buffer = |name: &str| {
        case.get("buffers")
            .and_then(|buffers| buffers.table().ok())
            .is_some_and(|buffers| buffers.0.iter().any(|(key, _)| document::stem(key) == name))
    };
    for (key, node) in entries {
        if variant::keys().contains(&&*key.value) && !is_buffer(&key.value) {
            mistakes.push(super::nested_key(key));
            continue;
        }
        let Some(target) = mistakes.keep(expr::parse_target(key)) else { continue };
        if names.contains(&target.name.value) {
            mistakes.push(Mistake::new(&key.span, format!("`{}` has two expectations", target.name.value)));
        }
        names.push(target.name.value.clone());
        let oracle = oracle(node, is_program, is_program && key.value == "stdout", mistakes);
        let ty = node.table().ok().and_then(|table| table.read("type", mistakes, buffers::typed)).map(|(ty, _)| ty);
        expectations.extend(oracle.map(|oracle| Expectation { target, oracle, ty, tolerance: None }));
    }
    for (name, node) in &by_field(case, "tolerance", mistakes) {
        let tolerance = tolerance(node, mistakes);
        if let Some(expectation) = expectations.iter_mut().find(|each| each.target.name.value == name.value) {
            expectation.tolerance = tolerance;
        } else if !names.contains(&name.value) && !expects_nothing(case) {
            mistakes.push(super::stray(name, "expectation", &names));
        }
    }
    expectations
}

/// The entries of `expect` or `tolerance`, with one for each field of a buffer of structs. TOML reads `expect.q.scale`
/// as a table under `q`. A table that names no field, such as `{ variant = "naive" }`, is for all of them.
fn by_field(case: &Table, key: &str, mistakes: &mut Mistakes) -> Vec<(Text, Node)> {
    let spread = |(key, node): &(Text, Node)| {
        let fields = case.get("buffers")?.table().ok()?.get(&key.value)?.table().ok()?.get("fields")?.table().ok()?;
        let (table, names) = (node.table().ok()?, || fields.0.iter().map(|(name, _)| document::stem(name)));
        let named = |field: &str, span: &Span| Text { value: format!("{}.{field}", key.value), span: span.clone() };
        let is_for_all = |(key, _): &(Text, Node)| {
            ["variant", "command", "file", "abs", "rel", "ulp"].contains(&&*key.value)
                && names().all(|name| name != key.value)
        };
        Some(match table.0.iter().all(is_for_all) {
            true => names().map(|name| (named(name, &key.span), node.clone())).collect(),
            false => table.0.iter().map(|(field, node)| (named(&field.value, &field.span), node.clone())).collect(),
        })
    };
    case.entries(key, mistakes).iter().flat_map(|entry| spread(entry).unwrap_or_else(|| vec![entry.clone()])).collect()
}

fn oracle(node: &Node, is_program: bool, is_printed: bool, mistakes: &mut Mistakes) -> Option<Oracle> {
    let Value::Table(table) = &node.value else {
        return mistakes.keep(if is_printed {
            node.spelled().map(Oracle::Printed)
        } else {
            buffers::values(node).map(Oracle::Values)
        });
    };
    let sources: &[&str] = match (is_printed, is_program) {
        (true, _) => &["file", "variant"],
        (_, true) => &["file", "command", "variant", "values"],
        _ => &["file", "command", "variant"],
    };
    let details: &[&str] = if is_printed {
        &[]
    } else if is_program {
        &["name", "type"]
    } else {
        &["name"]
    };
    table.check_keys(&[sources, details].concat(), mistakes);
    let name = table.read("name", mistakes, Node::text);
    let words = table.read_each("command", mistakes, Node::spelled);
    match sources.iter().filter_map(|&key| Some((key, table.get(key)?))).collect::<Vec<_>>()[..] {
        [("file", file)] if is_printed => mistakes.keep(file.text()).map(Oracle::PrintedInFile),
        [("variant", variant)] if is_printed => mistakes.keep(variant.text()).map(Oracle::PrintedBy),
        [("file", file)] => mistakes.keep(file.text()).map(|file| Oracle::Values(Values::File(file, name))),
        [("variant", variant)] if name.is_none() => {
            mistakes.keep(variant.text()).map(Values::Variant).map(Oracle::Values)
        }
        [("values", values)] if name.is_none() => mistakes.keep(buffers::values(values)).map(Oracle::Values),
        [("command", _)] if name.is_none() && !words.is_empty() => {
            Some(Oracle::Values(Values::Command(words, node.span.clone())))
        }
        _ => {
            let keys = words::joined(sources.iter().map(|key| format!("`{key}`")));
            let mistake = Mistake::new(&node.span, format!("this table must have exactly one of {keys}"));
            mistakes.push(if name.is_some() { mistake.help("`name` chooses an array in a `file`") } else { mistake });
            None
        }
    }
}

fn tolerance(node: &Node, mistakes: &mut Mistakes) -> Option<Tolerance> {
    match &node.value {
        Value::Text(text) if text == "exact" => Some(Tolerance::default()),
        Value::Table(table) => {
            table.check_keys(&["abs", "rel", "ulp"], mistakes);
            Some(Tolerance {
                abs: table.read("abs", mistakes, Node::amount).unwrap_or_default(),
                rel: table.read("rel", mistakes, Node::amount).unwrap_or_default(),
                ulp: table.read("ulp", mistakes, Node::integer).unwrap_or_default(),
            })
        }
        _ => mistakes.keep(Err(node.expected("\"exact\", { ulp = 2 } or { abs = 1e-5, rel = 1e-4 }"))),
    }
}

pub fn declared(case: &Table, mistakes: &mut Mistakes) -> Declared {
    let kind = |node: &Node| node.choice("kind of finding");
    let declared = Declared {
        fails: case.read_each("fails", mistakes, kind),
        may: case.read_each("may", mistakes, kind),
        allow: waivers(case, mistakes),
    };
    let must_fail = case.get("fails").is_some_and(|fails| !fails.one_or_more().is_empty());
    if let Some(may) = case.get("may").filter(|_| !declared.may.is_empty() && !must_fail) {
        mistakes.push(
            Mistake::new(&may.span, "`may` without `fails` would let a wrong result pass")
                .help("name the bug in `fails`, or waive a finding with a reason in `allow`"),
        );
    }
    declared
}

pub fn waivers(table: &Table, mistakes: &mut Mistakes) -> Vec<Waiver> {
    table.get("allow").map_or(&[][..], Node::one_or_more).iter().filter_map(|node| waiver(node, mistakes)).collect()
}

fn waiver(node: &Node, mistakes: &mut Mistakes) -> Option<Waiver> {
    let table = mistakes.keep(node.table())?;
    table.check_keys(&["kind", "reason", "at", "kernel"], mistakes);
    let kind = table.read("kind", mistakes, |node| node.choice("kind of finding"));
    let reason = table.read("reason", mistakes, Node::text).filter(|reason| !reason.value.trim().is_empty());
    let at = table.read("at", mistakes, |node| file_and_line(&node.text()?));
    if table.get("kind").is_none() || reason.is_none() {
        mistakes.push(Mistake::new(&node.span, "a waiver needs a `kind` and a `reason`"));
    }
    let kernel = table.read("kernel", mistakes, Node::text).map(|text| text.value);
    Some(Waiver { kind: kind?, reason: reason?.value, at, kernel })
}

fn file_and_line(text: &Text) -> Result<(String, u32), Mistake> {
    let parts = text.value.rsplit_once(':').and_then(|(file, line)| Some((file.to_owned(), line.parse().ok()?)));
    parts.ok_or_else(|| Mistake::new(&text.span, "expected a file and a line, as in \"scan.cu:12\""))
}
