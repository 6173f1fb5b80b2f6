//! The numeric diff as tables.

use comfy_table::{Table, presets};
use warpcheck_diagnostics::words::{brief, grouped};

use crate::values::Diff;

pub fn table(header: impl Into<comfy_table::Row>) -> Table {
    let mut table = Table::new();
    table.load_style(presets::UTF8_BORDERS_ONLY).set_header(header);
    table
}

pub fn render(diff: &Diff) -> String {
    let unchecked = match diff.elements - diff.checked {
        0 => String::new(),
        unchecked => format!(", and {} are not checked", grouped(unchecked)),
    };
    let (mismatches, checked) = (grouped(diff.mismatches), grouped(diff.checked));
    let mut lines = vec![format!(
        "`{}` {}{}: {mismatches} of {checked} differ{unchecked}",
        diff.name,
        diff.ty,
        diff.engine.map(|engine| format!(" on the {}", engine.to_string().to_uppercase())).unwrap_or_default()
    )];

    let mut samples = table(["", "at", "expected", "actual"]);
    for (label, at, values) in [("first", &diff.first, &diff.first_values), ("worst", &diff.worst, &diff.worst_values)]
    {
        if let (Some(at), Some(values)) = (at, values) {
            samples.add_row([label, &format!("{at:?}"), &values.expected, &values.actual]);
        }
    }
    lines.extend((!samples.is_empty()).then(|| samples.to_string()));

    let (largest, actual, expected) = (diff.largest, diff.actual, diff.expected);
    let (abs, rel, ulps) =
        (brief(largest.max_abs_error), brief(largest.max_rel_error), grouped(largest.max_ulp_error as usize));
    lines.extend(diff.damage.iter().map(|damage| format!("damage         {damage}")));
    if diff.mismatches == 0 || largest.max_ulp_error > 0 {
        lines.push(format!("largest error  {abs} absolute, {rel} relative, {ulps} ULP, among finite values"));
    }
    lines.push(format!("NaN            {}, expected {}", grouped(actual.nan), grouped(expected.nan)));
    lines.push(format!("infinite       {}, expected {}", grouped(actual.infinite), grouped(expected.infinite)));
    lines.push(format!("tolerance      {}", diff.tolerance));

    if !diff.rounds.is_empty() {
        const MOST_ROWS: usize = 12;
        let mut rounds = table(["round", "wrong", "largest error"]);
        let step = diff.rounds.len().div_ceil(MOST_ROWS);
        for (index, round) in
            diff.rounds.iter().enumerate().filter(|(index, _)| index % step == 0 || index + 1 == diff.rounds.len())
        {
            rounds.add_row([grouped(index + 1), grouped(round.mismatches), brief(round.max_abs_error)]);
        }
        lines.push(rounds.to_string());
    }
    lines.join("\n")
}
