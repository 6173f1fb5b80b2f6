//! Tables of numbers as people and spreadsheets save them.
//!
//! A table may have millions of lines, so its cells are slices of the text, and each number goes straight to the array.

use std::borrow::Cow;

use warpcheck_diagnostics::words;

use super::{Array, ArrayType, Element, Number};

/// Whether a line is a comment. A spreadsheet's errors, such as `#DIV/0!`, also start with `#`.
fn is_comment(line: &str) -> bool {
    let line = line.trim_start();
    line.starts_with('#')
        && !["#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"]
            .iter()
            .any(|error| line.starts_with(error))
}

/// The lines that are no comments, with their numbers. A line may end in LF, CR LF or CR alone.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut rest = text;
    let all = std::iter::from_fn(move || {
        let end = rest.bytes().position(|byte| matches!(byte, b'\n' | b'\r')).unwrap_or(rest.len());
        let (line, after) = Some(rest.split_at(end)).filter(|_| !rest.is_empty())?;
        rest = after.strip_prefix("\r\n").or(after.get(1..)).unwrap_or_default();
        Some(line)
    });
    (1..).zip(all).filter(|(_, line)| !is_comment(line))
}

/// Puts a line's cells in `cells`, without the empty ones at its end. A `separator` of `None` means any run of spaces.
fn split<'a>(line: &'a str, separator: Option<u8>, cells: &mut Vec<&'a str>) {
    cells.clear();
    let Some(separator) = separator else { return cells.extend(line.split_whitespace()) };
    let (mut start, mut is_quoted) = (0, false);
    for (at, byte) in line.bytes().chain([separator]).enumerate() {
        is_quoted ^= byte == b'"';
        if byte == separator && (!is_quoted || at == line.len()) {
            let cell = line[start..at].trim();
            cells.push(cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).map_or(cell, str::trim));
            start = at + 1;
        }
    }
    while cells.pop_if(|cell| cell.is_empty()).is_some() {}
}

fn number(cell: &str) -> Option<Number> {
    let is_unusual = cell.bytes().any(|byte| byte == b',' || !byte.is_ascii());
    let plain: Cow<'_, str> =
        if is_unusual { cell.replace('\u{2212}', "-").replacen(',', ".", 1).into() } else { cell.into() };
    let integer = if plain.contains('.') { None } else { plain.parse().ok() };
    integer.map(Number::Int).or_else(|| plain.parse().map(Number::Float).ok())
}

/// "1,234" is ambiguous: its comma may separate thousands, or start a fraction.
fn could_be_thousands(cell: &str) -> bool {
    let parts = cell.trim_start_matches(['-', '+']).split_once(',');
    parts.is_some_and(|(whole, rest)| (1..=3).contains(&whole.len()) && !whole.starts_with('0') && rest.len() == 3)
}

/// The separator, from the last line, which is data. `values` is how many there must be, if that is known.
fn separator(text: &str, element: Option<Element>, values: Option<usize>) -> Result<Option<u8>, String> {
    let has_digit = |line: &&str| line.contains(|c: char| c.is_ascii_digit()) && !is_comment(line);
    let last = text.rsplit(['\n', '\r']).map(str::trim).find(has_digit).unwrap_or_default();
    let has_decimal_commas =
        |line: &str| line.split_whitespace().all(|word| !word.ends_with(',') && number(word).is_some());
    let data =
        || lines(text).map(|(_, line)| line.trim()).filter(has_digit).skip_while(|line| !has_decimal_commas(line));
    Ok(match [b';', b'\t'].into_iter().find(|&each| last.contains(char::from(each))) {
        Some(separator) => Some(separator),
        None if last.contains('"') => Some(b','),
        None if !text.contains(',') || ![last].into_iter().chain(data()).any(|line| line.contains(',')) => None,
        None if !has_decimal_commas(last) || !data().all(has_decimal_commas) => Some(b','),
        None if data().any(|line| !line.contains(',') || line.contains(' ')) => None,
        // Every line is like "1,5": two integers, or one number with a decimal comma.
        None if element.is_some_and(|element| !element.is_float()) || values == Some(2 * data().count()) => Some(b','),
        None if values == Some(data().count()) => None,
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
        return Err(
            "it is not text in UTF-8, and may be UTF-16; an array's file ends in .npy, .npz, .safetensors or .bin"
                .into(),
        );
    }
    let text = text.trim_start_matches('\u{feff}');
    let table = Table::of(text, separator(text, element, values)?)?;
    let shape: Vec<_> =
        [table.rows, table.width - table.first_column].into_iter().filter(|&extent| extent != 1).collect();
    let ty =
        ArrayType { element: element.unwrap_or(Element::I64), shape: if shape.is_empty() { vec![1] } else { shape } };
    table.read(ty, element.is_none())
}

/// Where the numbers are in a text.
struct Table<'a> {
    text: &'a str,
    separator: Option<u8>,
    first_line: usize,
    /// 1 if each row starts with its name.
    first_column: usize,
    rows: usize,
    /// The cells in the last row.
    width: usize,
}

impl<'a> Table<'a> {
    fn of(text: &'a str, separator: Option<u8>) -> Result<Table<'a>, String> {
        let mut cells = Vec::new();
        let mut is_row = |line: &'a str| {
            line.ends_with(|last: char| last.is_ascii_digit()) || {
                split(line, separator, &mut cells);
                !cells.is_empty()
            }
        };
        let (mut rows, last) =
            lines(text).filter(|(_, line)| is_row(line)).fold((0, ""), |(rows, _), (_, line)| (rows + 1, line));
        split(last, separator, &mut cells);
        let (width, mut first_column) = (cells.len(), 0);
        for (first_line, line) in lines(text) {
            split(line, separator, &mut cells);
            let Some((corner, rest)) = cells.split_first() else { continue };
            let words = cells.iter().filter(|cell| number(cell).is_none()).count();
            let numbers_its_columns =
                corner.is_empty() && (0..).zip(rest).all(|(at, cell): (u32, _)| *cell == at.to_string());
            if words == 0 || (cells.len() == width && 2 * words <= width && !numbers_its_columns) {
                return Ok(Table { text, separator, first_line, first_column, rows, width });
            }
            // A header with an empty corner, as pandas and R write it, stands over a column of row names.
            (rows, first_column) = (rows - 1, usize::from(cells.len() == width && corner.is_empty()));
        }
        Err("it holds no numbers".into())
    }

    /// With `may_widen`, an array of i64 becomes one of f64 at the first value that needs it.
    fn read(&self, ty: ArrayType, may_widen: bool) -> Result<Array, String> {
        // A last line that is far longer than the others must not cost memory for rows that are not there.
        let is_possible = ty.checked_bytes().is_some() && ty.len() <= self.text.len();
        let mut array = is_possible.then(|| Array::zeroed(ty)).transpose().map_err(|cause| cause.to_string())?;
        let (mut cells, mut index) = (Vec::new(), 0);
        let (mut first_comma, mut has_points, mut may_be_grouped) = (None, false, self.separator != Some(b';'));
        for (line, text) in lines(self.text).skip_while(|&(line, _)| line < self.first_line) {
            split(text, self.separator, &mut cells);
            if cells.is_empty() {
                continue;
            } else if cells.len() != self.width {
                let (count, width) = (words::count(cells.len(), "value"), self.width);
                return Err(format!("line {line} has {count}, and the last line has {width}"));
            }
            for &cell in &cells[self.first_column..] {
                let number = number(cell)
                    .ok_or_else(|| format!("line {line} has `{}` where a number belongs", words::clipped(cell, 40)))?;
                let Some(Array { ty: ArrayType { element, .. }, bytes }) = &mut array else { continue };
                if may_widen && *element == Element::I64 && !(matches!(number, Number::Int(_)) && element.holds(number))
                {
                    for at in 0..index {
                        let earlier = element.decode(element.bits_at(bytes, at));
                        Element::F64.store(bytes, at, earlier);
                    }
                    *element = Element::F64;
                } else if !element.holds(number) {
                    return Err(format!("line {line} has `{cell}`, which {element} cannot hold"));
                }
                element.store(bytes, index, number);
                index += 1;
                has_points = has_points || cell.contains('.');
                if cell.bytes().any(|byte| byte == b',') {
                    (first_comma, may_be_grouped) =
                        (first_comma.or(Some((line, cell))), may_be_grouped && could_be_thousands(cell));
                }
            }
        }
        match first_comma.filter(|_| has_points || may_be_grouped) {
            Some((line, cell)) => Err(format!(
                "line {line} has `{cell}`, whose comma may mark decimals or thousands; \
                 save it with decimal points and no grouping"
            )),
            None => array.filter(|_| index > 0).ok_or("it holds no numbers".into()),
        }
    }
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
