//! One kernel's PTX or SASS from two builds, as a diff that ignores how registers and labels are numbered.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use similar::{Algorithm, ChangeTag, capture_diff_slices, group_diff_ops};
use warpcheck_diagnostics::Ending;
use warpcheck_diagnostics::words::is_name_character;

use crate::output::words::last_lines;
use crate::{process, toolkit};

pub fn ptx_of(text: &str, entry: &str) -> Vec<String> {
    let body = text
        .split(".entry ")
        .find(|rest| rest.strip_prefix(entry).is_some_and(|rest| !rest.starts_with(is_name_character)));
    let lines = body.unwrap_or_default().lines().skip(1).take_while(|line| !line.starts_with('}'));
    let is_code = |line: &String| {
        !(line.is_empty() || [".loc", ".reg", ".param", "{", ")"].iter().any(|start| line.starts_with(start)))
    };
    lines
        .map(|line| tidy(line.split("//").next().unwrap_or_default()).replace(entry, "kernel"))
        .filter(is_code)
        .collect()
}

/// Returns nvdisasm's listing, or why there is none.
pub fn disassemble(cubin: &Path) -> Result<String, String> {
    let tool = toolkit::search().into_iter().map(|each| each.root.join("bin/nvdisasm")).find(|tool| tool.is_file());
    let mut command = Command::new(
        tool.ok_or(format!("no toolkit has nvdisasm; `warpcheck toolkit install {}` gets it", toolkit::RECOMMENDED))?,
    );
    command.arg("--print-code").arg(std::path::absolute(cubin).map_err(|cause| cause.to_string())?);
    let finished =
        process::run(command, Duration::from_secs(300)).map_err(|cause| format!("nvdisasm does not start: {cause}"))?;
    match finished.ending {
        Ending::SUCCESS => Ok(finished.stdout),
        ending => Err(format!("nvdisasm {ending}: {}", last_lines(&finished.stderr, 2))),
    }
}

pub fn sass_of(listing: &str, entry: &str) -> Vec<String> {
    let body = listing.split_once(&format!("\n.text.{entry}:\n")).map_or("", |(_, rest)| rest);
    let code = |line: &str| match line.trim().strip_prefix("/*") {
        Some(addressed) => Some(tidy(addressed.split_once("*/")?.1).replace(".reuse", "")),
        None => line.starts_with(".L").then(|| tidy(line)),
    };
    body.lines().take_while(|line| !line.starts_with("//---")).filter_map(code).filter(|line| line != "NOP;").collect()
}

fn tidy(line: &str) -> String {
    line.split_whitespace().collect::<Vec<_>>().join(" ").replace(" ;", ";")
}

/// The class of a register or a label, such as `%rd` for `%rd12`.
fn class(word: &str) -> Option<&str> {
    let stem = word.trim_end_matches(|last: char| last.is_ascii_digit());
    match stem {
        _ if stem.len() == word.len() => None,
        _ if stem.contains("BB") && stem.ends_with('_') || stem.starts_with("L_") => Some("L"),
        "R" | "UR" | "P" | "UP" | "B" => Some(stem),
        _ => stem.starts_with('%').then_some(stem),
    }
}

/// Replaces each register with its class and, if `is_numbered`, its number in order of first use.
fn normalised(lines: &[String], is_numbered: bool) -> Vec<String> {
    let is_inside = |character| is_name_character(character) || "%$".contains(character);
    let mut numbers = HashMap::new();
    let mut rename = |piece: &str| {
        let word = piece.trim_end_matches(|last| !is_inside(last));
        let Some(class) = class(word) else { return piece.to_owned() };
        let next = numbers.len();
        let number = if is_numbered { *numbers.entry(word.to_owned()).or_insert(next) } else { 0 };
        format!("{class}{number}{}", &piece[word.len()..])
    };
    lines
        .iter()
        .map(|line| line.split_inclusive(|character| !is_inside(character)).map(&mut rename).collect())
        .collect()
}

/// Returns `None` if the two differ only in their numbering. One more register shifts the numbers of all that follow,
/// so the numbers are compared only if the instructions are otherwise the same.
pub fn diff(old: &[String], new: &[String]) -> Option<String> {
    let (before, after) = [false, true]
        .into_iter()
        .map(|is_numbered| (normalised(old, is_numbered), normalised(new, is_numbered)))
        .find(|(before, after)| before != after)?;
    let mut lines = Vec::new();
    for group in group_diff_ops(capture_diff_slices(Algorithm::Patience, &before, &after), 2) {
        lines.push("@@".to_owned());
        lines.extend(group.iter().flat_map(|op| op.iter_changes(old, new)).map(|change| match change.tag() {
            ChangeTag::Equal => format!("  {}", change.value()),
            ChangeTag::Delete => format!("- {}", change.value()),
            ChangeTag::Insert => format!("+ {}", change.value()),
        }));
    }
    Some(lines.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sass(lines: &str) -> Vec<String> {
        let listing: String =
            lines.split(';').enumerate().map(|(at, line)| format!("   /*{at:04x}*/   {line} ;\n")).collect();
        sass_of(&format!("\n.text.k:\n{listing}//----- other\n/*0000*/ EXIT ;"), "k")
    }

    #[test]
    fn numbering_is_no_difference_and_a_changed_operand_is() {
        let old = sass("LDG.E R2, desc[UR4][R4.64];IADD3 R3, R2, R4, RZ;@P0 BRA `(.L_x_1)");
        assert_eq!(diff(&old, &sass("LDG.E R7, desc[UR6][R8.64];IADD3 R2, R7.reuse, R8, RZ;@P1 BRA `(.L_x_9)")), None);
        let swapped = diff(&old, &sass("LDG.E R2, desc[UR4][R4.64];IADD3 R3, R2, R2, RZ;@P0 BRA `(.L_x_1)")).unwrap();
        assert!(swapped.contains("- IADD3 R3, R2, R4, RZ;\n+ IADD3 R3, R2, R2, RZ;"));
        let longer =
            diff(&old, &sass("LDG.E R0, desc[UR4][R4.64];IABS R9, R0;IADD3 R3, R9, R4, RZ;@P0 BRA `(.L_x_1)")).unwrap();
        assert_eq!(longer.lines().filter(|line| line.starts_with(['+', '-'])).collect::<Vec<_>>(), ["+ IABS R9, R0;"]);
    }
}
