//! `buffers` and `textures`.

use warpcheck_diagnostics::words;

use super::document::{self, Node, Table, Value};
use super::model::{AddressMode, Buffer, Field, Memory, Sampling, Structure, Texture, Values, WrittenType};
use crate::array::Element;
use crate::error::{Mistake, Mistakes, Text};
use crate::expr::{self, Expr, Form};

const STRUCT: &str = "struct";

/// A buffer, or a buffer of structs and then its fields.
pub fn buffers(key: &Text, node: &Node, mistakes: &mut Mistakes) -> Vec<Buffer> {
    let Some(options) = node.table().ok().filter(|table| table.get("fields").is_some()) else {
        return Vec::from_iter(buffer(key, node, false, mistakes));
    };
    structs(key, options, mistakes).unwrap_or_default()
}

fn buffer(key: &Text, node: &Node, is_field: bool, mistakes: &mut Mistakes) -> Option<Buffer> {
    let target = mistakes.keep(expr::parse_target(key));
    let no_options = Table::default();
    let (declaration, options) = match &node.value {
        Value::Table(table) => (table.get("type"), table),
        _ => (Some(node), &no_options),
    };
    options.check_keys(
        if is_field { &["type", "fill", "scratch"] } else { &["type", "fill", "memory", "scratch"] },
        mistakes,
    );
    let fill = options.read("fill", mistakes, values);
    let memory = options.read("memory", mistakes, |node| node.choice("kind of memory")).unwrap_or_default();
    let scratch = options.read("scratch", mistakes, Node::boolean).unwrap_or_default();

    let declaration = declaration.ok_or_else(|| no_type(key));
    let (ty, inline_fill) =
        mistakes.keep(declaration.and_then(|node| declared(node, is_field).and_then(of_numbers)))?;
    let fill = fill.or(inline_fill.map(classify));
    Some(Buffer { target: target?, ty, fill, memory, scratch, structure: None, is_field })
}

fn no_type(key: &Text) -> Mistake {
    Mistake::new(&key.span, format!("`{}` has no `type`", key.value))
}

fn structs(key: &Text, options: &Table, mistakes: &mut Mistakes) -> Option<Vec<Buffer>> {
    options.check_keys(&["type", "fields", "packed", "size", "memory", "scratch"], mistakes);
    let memory = options.read("memory", mistakes, |node| match node.choice("kind of memory")? {
        Memory::Pitched => Err(Mistake::new(&node.span, "a buffer of structs cannot be pitched")),
        memory => Ok(memory),
    });
    let scratch = options.read("scratch", mistakes, Node::boolean).unwrap_or_default();
    let shape = options.get("type").ok_or_else(|| no_type(key)).and_then(|node| match declared(node, false)? {
        (ty, None) if ty.element.value == STRUCT => Ok(ty.shape),
        _ => {
            Err(Mistake::new(&node.span, "a buffer with `fields` has a type such as struct[n], and no fill of its own"))
        }
    });
    let (target, shape) = (mistakes.keep(expr::parse_target(key))?, mistakes.keep(shape)?);
    let (mut fields, mut buffers) = (Vec::<Field>::new(), Vec::new());
    for (key, node) in options.entries("fields", mistakes) {
        let mut field = buffer(key, node, true, mistakes)?;
        let name = field.target.name.clone();
        if !words::is_name(&name.value) || fields.iter().any(|other| other.name.value == name.value) {
            mistakes.push(Mistake::new(&name.span, "each field needs a name of its own, of letters, digits and `_`"));
        }
        field.scratch |= scratch;
        field.target.name.value = format!("{}.{}", target.name.value, name.value);
        fields.push(Field { name, ty: field.ty.clone(), scratch: field.scratch });
        field.ty.shape.splice(0..0, shape.iter().cloned());
        buffers.push(field);
    }
    if fields.is_empty() {
        return mistakes.keep(Err(Mistake::new(&key.span, format!("`{}` has no fields", key.value))));
    }
    let structure = Structure {
        fields,
        is_packed: options.read("packed", mistakes, Node::boolean).unwrap_or_default(),
        size: options.read("size", mistakes, expression),
    };
    let ty = WrittenType { element: Text { value: Element::U8.to_string(), span: key.span.clone() }, shape };
    let (memory, structure) = (memory.unwrap_or_default(), Some(structure));
    buffers.insert(0, Buffer { target, ty, fill: None, memory, scratch, structure, is_field: false });
    Some(buffers)
}

/// `TYPE[shape]`, perhaps with `= FILL`.
pub fn typed(node: &Node) -> Result<(WrittenType, Option<Expr>), Mistake> {
    declared(node, false).and_then(of_numbers)
}

/// Checks the element type, unless a parameter gives it.
fn of_numbers((ty, fill): (WrittenType, Option<Expr>)) -> Result<(WrittenType, Option<Expr>), Mistake> {
    if ty.element.value == STRUCT {
        return Err(Mistake::new(&ty.element.span, "a buffer of structs needs `fields`, and they must be numbers")
            .help("write { type = \"struct[n]\", fields = { scale = \"f16\", values = \"i8[32]\" } }"));
    } else if !ty.element.value.starts_with('{') {
        document::choose::<Element>(&ty.element, "element type")?;
    }
    Ok((ty, fill))
}

/// A field may be a single number, and then has no shape.
fn declared(node: &Node, is_field: bool) -> Result<(WrittenType, Option<Expr>), Mistake> {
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
    let (element, shape) = match ty.form {
        Form::Index(element, shape) => (element, shape),
        Form::Name(_) | Form::Struct(_) if is_field => {
            (written.part(0..written.value.split('=').next().unwrap_or_default().trim_end().len()), Vec::new())
        }
        _ => return Err(Mistake::new(&ty.span, "expected a type and a shape").help("write f32[n] or u8[h, w]")),
    };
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
