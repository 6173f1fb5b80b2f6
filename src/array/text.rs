//! Tables of numbers as people and spreadsheets save them.

use warpcheck_diagnostics::words;

use super::{Array, ArrayType, Element, Number};

struct Row {
    line: usize,
    cells: Vec<String>,
}

/// Whether a line is a comment. A spreadsheet's errors, such as `#DIV/0!`, also start with `#`.
fn is_comment(line: &str) -> bool {
    let line = line.trim_start();
    line.starts_with('#')
        && !["#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"]
            .iter()
            .any(|error| line.starts_with(error))
}

/// Splits text into rows of cells. A `separator` of `None` means any run of spaces.
fn split(text: &str, separator: Option<u8>) -> Vec<Row> {
    let cells = |line: &str| -> Vec<String> {
        let Some(separator) = separator else { return line.split_whitespace().map(str::to_owned).collect() };
        let mut reader = csv::ReaderBuilder::new();
        let mut reader =
            reader.delimiter(separator).has_headers(false).buffer_capacity(256).from_reader(line.as_bytes());
        reader
            .records()
            .flatten()
            .flat_map(|record| record.iter().map(|cell| cell.trim().to_owned()).collect::<Vec<_>>())
            .collect()
    };
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !is_comment(line));
    let rows = lines.map(|(line, text)| {
        let mut cells = cells(text);
        cells.truncate(cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1));
        Row { line, cells }
    });
    rows.filter(|row| !row.cells.is_empty()).collect()
}

fn number(cell: &str) -> Option<Number> {
    let plain = cell.replace('\u{2212}', "-").replacen(',', ".", 1);
    plain.parse().map(Number::Int).or_else(|_| plain.parse().map(Number::Float)).ok()
}

/// "1,234" is ambiguous: its comma may separate thousands, or start a fraction.
fn could_be_thousands(cell: &str) -> bool {
    let parts = cell.trim_start_matches(['-', '+']).split_once(',');
    parts.is_some_and(|(whole, rest)| (1..=3).contains(&whole.len()) && !whole.starts_with('0') && rest.len() == 3)
}

/// The separator, from the last line, which is data. `values` is how many there must be, if that is known.
fn separator(text: &str, element: Option<Element>, values: Option<usize>) -> Result<Option<u8>, String> {
    let lines =
        || text.lines().map(str::trim).filter(|line| line.contains(|c: char| c.is_ascii_digit()) && !is_comment(line));
    let last = lines().next_back().unwrap_or_default();
    let has_decimal_commas =
        |line: &str| line.split_whitespace().all(|word| !word.ends_with(',') && number(word).is_some());
    let data: Vec<_> = lines().skip_while(|line| !has_decimal_commas(line)).collect();
    Ok(match [b';', b'\t'].into_iter().find(|&each| last.contains(char::from(each))) {
        Some(separator) => Some(separator),
        None if last.contains('"') => Some(b','),
        None if !data.iter().chain([&last]).any(|line| line.contains(',')) => None,
        None if !has_decimal_commas(last) || !data.iter().all(|line| has_decimal_commas(line)) => Some(b','),
        None if data.iter().any(|line| !line.contains(',') || line.contains(' ')) => None,
        // Every line is like "1,5": two integers, or one number with a decimal comma.
        None if element.is_some_and(|element| !element.is_float()) || values == Some(2 * data.len()) => Some(b','),
        None if values == Some(data.len()) => None,
        None => {
            return Err(format!(
                "lines like `{last}` may be two columns or have decimal commas; \
                 save it with semicolons, or with decimal points"
            ));
        }
    })
}

/// Reads a table. Rows of words before the numbers are a title or a header. Without `element`, the type is i64 if every
/// value fits, or else f64.
pub fn read(text: &str, element: Option<Element>, values: Option<usize>) -> Result<Array, String> {
    if text.contains('\0') {
        return Err("it is not text in UTF-8; an array's file ends in .npy, .npz, .safetensors or .bin".into());
    }
    let text = &text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let separator = separator(text, element, values)?;
    let mut rows = split(text, separator);
    let width = rows.last().ok_or("it holds no numbers")?.cells.len();
    let is_heading = |row: &&Row| {
        let words = row.cells.iter().filter(|cell| number(cell).is_none()).count();
        let numbers_its_columns =
            row.cells[0].is_empty() && (0..).zip(&row.cells[1..]).all(|(at, cell): (u32, _)| *cell == at.to_string());
        words > 0 && (row.cells.len() != width || 2 * words > width || numbers_its_columns)
    };
    let headings = rows.iter().take_while(is_heading).count();
    // A header with an empty corner, as pandas and R write it, stands over a column of row names.
    let has_row_names =
        headings > 0 && rows[headings - 1].cells.len() == width && rows[headings - 1].cells[0].is_empty();
    rows.drain(..headings);

    let mut numbers = Vec::new();
    for Row { line, cells } in &rows {
        if cells.len() != width {
            return Err(format!(
                "line {line} has {}, and the last line has {width}",
                words::count(cells.len(), "value")
            ));
        }
        for cell in &cells[usize::from(has_row_names)..] {
            let number = number(cell)
                .ok_or_else(|| format!("line {line} has `{}` where a number belongs", words::clipped(cell, 40)))?;
            if element.is_some_and(|element| !element.holds(number)) {
                return Err(format!("line {line} has `{cell}`, which {} cannot hold", element.unwrap_or(Element::I64)));
            }
            numbers.push(number);
        }
    }
    let with_commas = || {
        rows.iter().flat_map(|row| row.cells.iter().map(|cell| (row.line, cell))).filter(|(_, cell)| cell.contains(','))
    };
    let has_points = rows.iter().flat_map(|row| &row.cells).any(|cell| cell.contains('.'));
    let may_be_grouped = separator != Some(b';') && with_commas().all(|(_, cell)| could_be_thousands(cell));
    if let Some((line, cell)) = with_commas().next().filter(|_| has_points || may_be_grouped) {
        return Err(format!(
            "line {line} has `{cell}`, whose comma may mark decimals or thousands; \
             save it with decimal points and no grouping"
        ));
    } else if numbers.is_empty() {
        return Err("it holds no numbers".into());
    }
    let are_integers = numbers.iter().all(|&number| matches!(number, Number::Int(_)) && Element::I64.holds(number));
    let element = element.unwrap_or(if are_integers { Element::I64 } else { Element::F64 });
    let shape = [rows.len(), numbers.len() / rows.len()].into_iter().filter(|&extent| extent != 1).collect::<Vec<_>>();
    let shape = if shape.is_empty() { vec![1] } else { shape };
    Array::from_fn(ArrayType { element, shape }, |index| numbers[index]).map_err(|cause| cause.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(text: &str, count: Option<usize>) -> Result<(Vec<usize>, Vec<f64>), String> {
        read(text, None, count)
            .map(|array| (array.ty.shape.clone(), (0..array.ty.len()).map(|at| array.get(at).as_f64()).collect()))
    }

    #[test]
    fn a_table_is_the_same_however_it_is_saved() {
        for text in [
            "1.5,-2,3e2\n4,5.25,6\n",
            "\u{feff}1.5, -2, 3e2\r\n\r\n4, 5.25, 6,\r\n,,\r\n",
            "sep=;\nRun 3\na;b;c\n1,5;\u{2212}2;3e2\n4;5,25;6",
            "x\ty\tz\n1,5\t-2\t300\n4\t5,25\t6\n",
            "# saved by NumPy\n 1.5  -2  300\n4 5.25 6\n",
            "1,5 -2 300\r4 5,25 6\r",
            "\"1,5\",\"-2\",\"300\"\n\"4\",\"5,25\",\"6\"\n",
            ",0,1,2\n0,1.5,-2,300\n1,4,5.25,6\n",
        ] {
            assert_eq!(values(text, None), Ok((vec![2, 3], vec![1.5, -2.0, 300.0, 4.0, 5.25, 6.0])), "{text}");
        }
    }

    #[test]
    fn one_comma_a_line_is_settled_by_the_size_or_refused() {
        assert_eq!(values("1,5\n2,25\n", Some(2)).unwrap().1, [1.5, 2.25]);
        assert_eq!(values("1,5\n2,25\n", Some(4)).unwrap().1, [1.0, 5.0, 2.0, 25.0]);
        assert_eq!(values("1,5\n2\n", None).unwrap().1, [1.5, 2.0]);
        assert!(values("1,5\n2,25\n", None).unwrap_err().contains("two columns"));
    }

    #[test]
    fn faults_name_their_line() {
        for (text, fault) in [
            ("1,2,3\n4,5\n7,8,9\n", "line 2 has 2 values"),
            ("1,2,3\n4,,6\n", "line 2 has ``"),
            ("1,2x,3\n4,5,6\n", "line 1 has `2x`"),
            (",2,3\n4,5,6\n", "line 1 has ``"),
            ("#N/A,2,3\n4,5,6\n", "line 1 has `#N/A`"),
            ("1,234\t7\n2,500\t8\n", "decimals or thousands"),
            ("a,b\n", "no numbers"),
        ] {
            assert!(values(text, None).unwrap_err().contains(fault), "{text}");
        }
        assert!(read("1 300\n", Some(Element::U8), None).unwrap_err().contains("u8 cannot hold"));
    }
}
