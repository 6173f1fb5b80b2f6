//! `buffers` and `textures`.

use super::document::{self, Node, Table, Value};
use super::model::{AddressMode, Buffer, Sampling, Texture, Values, WrittenType};
use crate::array::Element;
use crate::error::{Mistake, Mistakes, Text};
use crate::expr::{self, Expr, Form};

pub fn buffer(key: &Text, node: &Node, mistakes: &mut Mistakes) -> Option<Buffer> {
    let target = mistakes.keep(expr::parse_target(key));
    let no_options = Table::default();
    let (declaration, options) = match &node.value {
        Value::Table(table) => (table.get("type"), table),
        _ => (Some(node), &no_options),
    };
    options.check_keys(&["type", "fill", "memory", "scratch"], mistakes);
    let fill = options.read("fill", mistakes, values);
    let memory = options.read("memory", mistakes, |node| node.choice("kind of memory")).unwrap_or_default();
    let scratch = options.read("scratch", mistakes, Node::boolean).unwrap_or_default();

    let declaration = declaration.ok_or_else(|| Mistake::new(&key.span, format!("`{}` has no `type`", key.value)));
    let (ty, inline_fill) = mistakes.keep(declaration.and_then(typed))?;
    Some(Buffer { target: target?, ty, fill: fill.or(inline_fill.map(classify)), memory, scratch })
}

/// `TYPE[shape]`, perhaps with `= FILL`.
pub fn typed(node: &Node) -> Result<(WrittenType, Option<Expr>), Mistake> {
    let written = node.text()?;
    let parameter = written
        .value
        .split_once('[')
        .map(|(start, _)| start)
        .filter(|start| start.starts_with('{') && start.ends_with('}'));
    let (ty, fill) = match parameter {
        Some(name) => {
            let (mut shape, fill) = expr::parse_assignment(&written.part(name.len()..written.value.len()))?;
            if let Form::List(extents) = shape.form {
                shape.form = Form::Index(written.part(0..name.len()), extents);
            }
            (shape, fill)
        }
        None => expr::parse_assignment(&written)?,
    };
    let Form::Index(element, shape) = ty.form else {
        return Err(Mistake::new(&ty.span, "expected a type and a shape").help("write f32[n] or u8[h, w]"));
    };
    if parameter.is_none() {
        document::choose::<Element>(&element, "element type")?;
    }
    Ok((WrittenType { element, shape }, fill))
}

/// A formula, a list, or `file("x.npy")`.
pub fn values(node: &Node) -> Result<Values, Mistake> {
    expression(node).map(classify)
}

pub fn expression(node: &Node) -> Result<Expr, Mistake> {
    match &node.value {
        Value::List(items) => Ok(Expr::list(items.iter().map(expression).collect::<Result<_, _>>()?, &node.span)),
        _ => expr::parse(&node.spelled()?),
    }
}

fn classify(expr: Expr) -> Values {
    match &expr.form {
        Form::List(_) => Values::List(expr),
        Form::Call(function, arguments) if function.value == "file" => {
            let text = |argument: &Expr| match &argument.form {
                Form::String(value) => Some(Text { value: value.clone(), span: argument.span.clone() }),
                _ => None,
            };
            match arguments.iter().map(text).collect::<Option<Vec<_>>>().as_deref() {
                Some([path, name @ ..]) if name.len() < 2 => Values::File(path.clone(), name.first().cloned()),
                _ => Values::Formula(expr),
            }
        }
        _ => Values::Formula(expr),
    }
}

pub fn texture(name: &Text, node: &Node, mistakes: &mut Mistakes) -> Option<Texture> {
    let table = mistakes.keep(node.table())?;
    table.check_keys(&["from", "filter", "address", "normalized", "channels", "surface"], mistakes);
    let normalized = table.read("normalized", mistakes, Node::boolean).unwrap_or_default();
    let filter = table.read("filter", mistakes, |node| node.choice("filter")).unwrap_or_default();
    let address = table.read("address", mistakes, |node| match node.choice("address mode")? {
        mode @ (AddressMode::Wrap | AddressMode::Mirror) if !normalized => {
            Err(Mistake::new(&node.span, format!("a GPU clamps instead of `{mode}` unless coordinates are normalized"))
                .help("add `normalized = true`"))
        }
        mode => Ok(mode),
    });
    let channels = table.read("channels", mistakes, |node| match node.integer()? {
        channels @ (1 | 2 | 4) => Ok(channels),
        _ => Err(Mistake::new(&node.span, "a texel has 1, 2 or 4 channels")),
    });
    let surface = table.read("surface", mistakes, Node::boolean).unwrap_or_default();
    let from = table.get("from").ok_or_else(|| Mistake::new(&name.span, format!("`{}` has no `from`", name.value)));
    Some(Texture {
        name: name.clone(),
        from: mistakes.keep(from.and_then(Node::text))?,
        sampling: Sampling { filter, address: address.unwrap_or_default(), normalized },
        channels: channels.unwrap_or(1),
        surface,
    })
}
