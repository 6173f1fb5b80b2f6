//! `params`: the combinations that multiply a variant into trials, and `{name}` in strings.

use warpcheck_diagnostics::words;

use super::document::{Node, Table, Value};
use crate::array::Number;
use crate::error::{Mistake, Mistakes, Text};
use crate::expr::{Param, Params};

#[derive(Debug, Default)]
pub struct Sweep {
    pub names: Vec<Text>,
    fixed: Params,
    /// Each axis lists its choices, and a choice sets one parameter or several.
    axes: Vec<Vec<Params>>,
}

impl Sweep {
    pub fn read(node: &Node, mistakes: &mut Mistakes) -> Sweep {
        let mut sweep = Sweep::default();
        match &node.value {
            Value::List(rows) => sweep.add_rows(node, rows, mistakes),
            Value::Table(table) => table.0.iter().for_each(|(name, node)| sweep.add(name, node, mistakes)),
            _ => mistakes.push(node.expected("a table or a list of tables")),
        }
        sweep
    }

    fn add(&mut self, name: &Text, node: &Node, mistakes: &mut Mistakes) {
        let mut choice = |node| mistakes.keep(scalar(node)).map(|value| Params::from([(name.value.clone(), value)]));
        match &node.value {
            Value::List(items) if items.first().is_none_or(|first| first.table().is_ok()) => {
                return self.add_rows(node, items, mistakes);
            }
            Value::List(items) => {
                let choices = items.iter().map(|item| (item, choice(item).unwrap_or_default())).collect();
                self.add_axis(choices, mistakes);
            }
            _ => self.fixed.extend(choice(node).unwrap_or_default()),
        }
        self.names.push(name.clone());
    }

    fn add_rows(&mut self, list: &Node, rows: &[Node], mistakes: &mut Mistakes) {
        let Some(first) = rows.first() else {
            return mistakes.push(Mistake::new(&list.span, "this list is empty, so the case would have no trials"));
        };
        let names: Vec<Text> = first.table().iter().flat_map(|table| &table.0).map(|(name, _)| name.clone()).collect();
        let mut choices = Vec::new();
        for row in rows {
            let values = row.table().and_then(|table| row_values(row, table, &names));
            choices.extend(mistakes.keep(values).map(|values| (row, values)));
        }
        self.add_axis(choices, mistakes);
        self.names.extend(names);
    }

    fn add_axis(&mut self, choices: Vec<(&Node, Params)>, mistakes: &mut Mistakes) {
        let mut seen = std::collections::HashSet::new();
        for (node, _) in choices.iter().filter(|(_, choice)| !seen.insert(label(choice))) {
            mistakes.push(Mistake::new(&node.span, "this is listed twice, so two trials would have one name"));
        }
        self.axes.push(choices.into_iter().map(|(_, choice)| choice).collect());
    }

    pub fn len(&self) -> usize {
        self.axes.iter().fold(1, |count, axis| count.saturating_mul(axis.len()))
    }

    /// Each combination of the parameters, with the part of a trial's name that tells it from the others.
    pub fn combinations(&self) -> Vec<(String, Params)> {
        let mut swept = vec![Params::new()];
        for axis in &self.axes {
            let extended = |earlier: Params| {
                axis.iter().map(move |choice| earlier.clone().into_iter().chain(choice.clone()).collect())
            };
            swept = swept.into_iter().flat_map(extended).collect();
        }
        swept.into_iter().map(|swept| (label(&swept), swept.into_iter().chain(self.fixed.clone()).collect())).collect()
    }
}

fn label(params: &Params) -> String {
    params.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(",")
}

fn row_values(row: &Node, table: &Table, names: &[Text]) -> Result<Params, Mistake> {
    if let Some((extra, _)) = table.0.iter().find(|(key, _)| names.iter().all(|name| name.value != key.value)) {
        return Err(Mistake::new(&extra.span, format!("the first combination has no `{}`", extra.value)));
    }
    let value = |name: &Text| {
        let missing = || Mistake::new(&row.span, format!("this combination has no `{}`", name.value));
        Ok((name.value.clone(), scalar(table.get(&name.value).ok_or_else(missing)?)?))
    };
    names.iter().map(value).collect()
}

fn scalar(node: &Node) -> Result<Param, Mistake> {
    match node.value {
        Value::Int(value) => Ok(Param::Number(Number::Int(value))),
        Value::Float(value) => Ok(Param::Number(Number::Float(value))),
        Value::Bool(value) => Ok(Param::Number(Number::Int(value.into()))),
        Value::Text(_) => node.text().map(|text| Param::Text(text.value)),
        _ => Err(node.expected("a number or a string")),
    }
}

/// Replaces each `{name}` with that parameter. Braces around anything but a name stay.
pub fn substitute(text: &Text, params: &Params) -> Result<Text, Mistake> {
    let mut value = String::new();
    let mut copied = 0;
    for (open, _) in text.value.match_indices('{') {
        let Some((name, _)) = text.value[open + 1..].split_once('}').filter(|(name, _)| words::is_name(name)) else {
            continue;
        };
        let end = open + name.len() + 2;
        let unknown = || Mistake::unknown(&text.span_of(open..end), "parameter", name, params.keys());
        value += &format!("{}{}", &text.value[copied..open], params.get(name).ok_or_else(unknown)?);
        copied = end;
    }
    Ok(Text { value: value + &text.value[copied..], span: text.span.clone() })
}
