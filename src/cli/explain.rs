//! `warpcheck explain`, which prints a kind's section of the manual.

use strum::VariantArray;
use warpcheck_diagnostics::Kind;

use super::print;
use crate::error::{Error, Exit, Result, nearest_name};

const MANUAL: &str = include_str!("../../docs/findings.md");

/// A kind's section of the manual, without its heading. A `#` in an example starts no heading.
fn section(kind: Kind) -> String {
    let (heading, mut is_in_example) = (format!("### `{kind}`"), false);
    let lines = MANUAL.lines().skip_while(|line| *line != heading).skip(1).take_while(|line| {
        is_in_example ^= line.starts_with("```");
        is_in_example || !line.starts_with('#')
    });
    lines.collect::<Vec<_>>().join("\n").trim().to_owned()
}

fn unknown(name: &str) -> Error {
    let kinds: Vec<_> = Kind::VARIANTS.iter().map(Kind::to_string).collect();
    let help = match nearest_name(name, &kinds) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => "`warpcheck explain` lists them".into(),
    };
    Error::bad_input(format!("`{name}` is no kind of finding; {help}"))
}

pub fn run(name: Option<&str>) -> Result<u8> {
    match name {
        Some(name) => {
            let kind: Kind = name.parse().map_err(|_| unknown(name))?;
            print(format!("{kind}\n\n{}", section(kind)));
        }
        None => Kind::VARIANTS.iter().for_each(|kind| print(kind.to_string())),
    }
    Ok(Exit::AsExpected.code())
}
