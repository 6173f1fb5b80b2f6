//! `warpcheck new`: drafts a case for a kernel or a launcher from its signature.
//!
//! The expected values are left as `TODO`, which no run accepts, so a draft can never pass.

mod launch;

use std::fs;
use std::path::{Path, PathBuf};

use warpcheck_diagnostics::relative_path;
use warpcheck_diagnostics::words::{is_name_character, joined};

use crate::array::Element;
use crate::case::{self, SCHEMA};
use crate::error::{Error, Exit, Result};
use crate::output::paths;
use crate::plan;
use crate::toolkit::declarations::{self, Declaration, Parameter, words};

const SCHEMA_FILE: &str = "case.schema.json";
/// The sizes to try: one element, either side of a block's size, and several blocks with a tail.
const SIZES: [u32; 5] = [1, 255, 256, 257, 1000];
const EXTENTS: [[u32; 3]; 4] = [[1, 1, 1], [3, 70, 5], [67, 5, 33], [33, 65, 17]];
/// Names that formulas or CUDA already give a meaning.
const RESERVED: &[&str] = &["index", "round", "pi", "inf", "nan", "any", "for", "in", "if", "range"];

pub fn run(draft: &Draft) -> Result<u8> {
    super::print(draft.write()?);
    Ok(Exit::AsExpected.code())
}

#[derive(clap::Args)]
pub struct Draft {
    /// A .cu or .cuh file
    #[arg(value_name = "KERNEL.cu")]
    source: PathBuf,
    /// The kernel, or the host function that launches it [default: the first kernel]
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
    /// Where to write the case [default: cases/NAME.toml]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Take the source's flags from this compile_commands.json
    #[arg(long, value_name = "FILE")]
    compile_commands: Option<PathBuf>,
}

enum Role {
    Buffer {
        element: Element,
        lanes: usize,
        is_input: bool,
    },
    Texture,
    Size,
    /// A parameter of the case, with its value.
    Setting(&'static str),
    /// An argument that is written in `run` as this text.
    Literal(&'static str),
}

/// The type of an element, and how many of them make the C++ type.
fn element_of(ty: &str) -> Option<(Element, usize)> {
    let is_noise =
        |word: &&str| ["const", "volatile", "__restrict__", "__restrict", "std", "__grid_constant__"].contains(word);
    let name = words(ty).filter(|word| !is_noise(word)).collect::<Vec<_>>().join(" ");
    let plain = |name: &str| {
        let fixed_width = name.strip_suffix("_t").map(|name| name.replace("uint", "u").replace("int", "i"));
        fixed_width.and_then(|name| name.parse().ok()).or(match name {
            "unsigned" => Some(Element::U32),
            "size_t" | "ulong" => Some(Element::U64),
            "ptrdiff_t" => Some(Element::I64),
            "half" => Some(Element::F16),
            "nv_bfloat16" => Some(Element::Bf16),
            "void" => Some(Element::U8),
            other => plan::scalar(other),
        })
    };
    let vector = || Some((plain(name.strip_suffix(['2', '3', '4'])?)?, name[name.len() - 1..].parse().ok()?));
    plain(&name).map(|element| (element, 1)).or_else(vector)
}

/// A template's type parameters are tried as `float`.
fn role(Parameter { ty, name, .. }: &Parameter, function: &Declaration) -> Role {
    let (name, known) = (name.as_deref().unwrap_or_default().to_lowercase(), element_of(ty));
    let is_generic = function.template.iter().any(|each| words(ty).any(|word| Some(word) == each.name.as_deref()));
    match (ty.split_once('*'), known.or(is_generic.then_some((Element::F32, 1)))) {
        (Some((pointee, _)), known) => {
            let (element, lanes) = known.unwrap_or((Element::F32, 1));
            Role::Buffer { element, lanes, is_input: words(pointee).any(|word| word == "const") }
        }
        _ if ty.contains("cudaStream_t") => Role::Literal("nullptr"),
        _ if ty.contains("cudaTextureObject_t") => Role::Texture,
        (None, Some((element, 1))) if element.is_float() => {
            Role::Setting(if name.contains("eps") { "1e-5" } else { "0.75" })
        }
        (None, Some((_, 1))) if ty.contains("bool") => Role::Setting("[0, 1]"),
        (None, Some((_, 1))) if name.contains("block") || name.contains("thread") => Role::Setting("[32, 256]"),
        (None, Some((_, 1)))
            if ["radius", "offset", "shift", "seed", "kernel", "mode", "step"]
                .iter()
                .any(|word| name.contains(word)) =>
        {
            Role::Setting("1")
        }
        (None, Some((_, 1))) => Role::Size,
        _ => Role::Literal("TODO"),
    }
}

fn template_argument(parameter: &Parameter) -> &str {
    let is_type = ["typename", "class"].iter().any(|word| parameter.ty.starts_with(word));
    parameter.default.as_deref().unwrap_or(if is_type {
        "float"
    } else if parameter.ty == "bool" {
        "true"
    } else {
        "256"
    })
}

fn quoted(text: impl Into<String>) -> String {
    toml::Value::from(text.into()).to_string()
}

/// The text of the case below its `source` key.
fn body(function: &Declaration) -> String {
    let named = |(position, parameter): (usize, &Parameter)| {
        let name = parameter.name.clone().unwrap_or(format!("argument{}", position + 1));
        let is_taken = RESERVED.contains(&&*name) || case::keys().contains(&&*name);
        (if is_taken { name + "_" } else { name }, role(parameter, function))
    };
    let mut arguments: Vec<_> = function.parameters.iter().enumerate().map(named).collect();
    let passed =
        joined(arguments.iter().map(|(name, role)| if let Role::Literal(text) = role { text } else { &**name }));
    if !arguments.iter().any(|(_, role)| matches!(role, Role::Size)) {
        arguments.push(("elements".into(), Role::Size));
    }
    let sizes: Vec<_> =
        arguments.iter().filter(|(_, role)| matches!(role, Role::Size)).map(|(name, _)| &**name).collect();
    let code = function.body.as_deref().unwrap_or_default().replace(' ', "");
    let is_planar = sizes.len() > 1 && code.contains("Idx.y");
    // A width comes before a height in a signature, and after it in a shape.
    let is_width_first =
        is_planar && sizes[0].to_lowercase().starts_with(['w', 'x']) || ["nx", "cols"].contains(&sizes[0]);
    let shape: Vec<_> = if is_width_first { sizes.iter().rev().copied().collect() } else { sizes.clone() };
    let template = match &function.template[..] {
        [] => String::new(),
        all => format!("<{}>", joined(all.iter().map(template_argument))),
    };
    let shared = if code.contains("extern__shared__") { ", 256 * 4" } else { "" };
    let launch = function.is_kernel.then(|| launch::guess(function.body.as_deref().unwrap_or_default(), &shape));
    let configuration =
        launch.iter().map(|launch| format!("<<<{}{shared}>>>", launch.configuration)).collect::<String>();
    let only_block = launch.as_ref().and_then(|launch| launch.only_block);
    let shape = launch.map_or(shape.iter().map(ToString::to_string).collect(), |launch| launch.shape);
    let mut lines = vec![format!("run = {}", quoted(format!("{}{template}{configuration}({passed})", function.name)))];
    lines.push(match &sizes[..] {
        // A kernel that is told no size has no guard, so its grid must fit its buffers.
        ["elements"] if let Some(threads) = only_block => format!("params.elements = {threads}"),
        ["elements"] if shape.len() > 1 => "params.elements = [16, 48]".into(),
        ["elements"] => "params.elements = [256, 1024]".into(),
        [only] if let Some(threads) = only_block => format!("params.{only} = [1, {}, {threads}]", threads.max(3) - 1),
        [only] if shape.len() > 1 => format!("params.{only} = [1, 15, 16, 17, 50]"),
        [only] => format!("params.{only} = {SIZES:?}"),
        _ => {
            let row = |extents: &[u32; 3]| {
                joined(sizes.iter().zip(extents.iter().cycle()).map(|(name, extent)| format!("{name} = {extent}")))
            };
            format!("params.sizes = [{}]", joined(EXTENTS.iter().map(|extents| format!("{{ {} }}", row(extents)))))
        }
    });
    let (mut buffers, mut expectations, shape) = (Vec::new(), Vec::new(), joined(&shape));
    for (name, role) in &arguments {
        match *role {
            Role::Setting(value) => lines.push(format!("params.{name} = {value}")),
            Role::Texture => {
                buffers.push(format!("buffers.{name}_texels = \"f32[{shape}] = random(-1, 1)\""));
                buffers.push(format!("textures.{name} = {{ from = \"{name}_texels\" }}"));
            }
            Role::Buffer { element, lanes, is_input } => {
                let lanes = if lanes > 1 { format!(", {lanes}") } else { String::new() };
                let fill = if element.is_float() { " = random(-1, 1)" } else { " = random(0, 100)" };
                let is_read = is_input || is_read(name, &code);
                buffers
                    .push(format!("buffers.{name} = \"{element}[{shape}{lanes}]{}\"", if is_read { fill } else { "" }));
                expectations.extend(
                    (!is_input && (!is_read || is_written(name, &code))).then(|| format!("expect.{name} = \"TODO\"")),
                );
            }
            Role::Size | Role::Literal(_) => {}
        }
    }
    if expectations.is_empty() {
        expectations.extend(
            arguments
                .iter()
                .rfind(|(_, role)| matches!(role, Role::Buffer { .. }))
                .map(|(name, _)| format!("expect.{name} = \"TODO\"")),
        );
    }
    lines.extend(buffers);
    lines.push("\n# A formula such as \"2 * x + y\", or { file = \"y.npy\" }, or { command = [\"python3\", \"reference.py\"] }".into());
    lines.extend(expectations);
    lines.join("\n") + "\n"
}

/// What follows each `name[...]` in code without spaces.
fn after_elements<'a>(name: &str, code: &'a str) -> Vec<&'a str> {
    let opening = format!("{name}[");
    let starts = code.match_indices(&opening).filter(|(at, _)| !code[..*at].ends_with(is_name_character));
    starts.map(|(at, _)| declarations::bracketed(&code[at + name.len()..], ['[', ']']).1).collect()
}

fn is_plain_store(after: &str) -> bool {
    after.starts_with('=') && !after.starts_with("==")
}

fn is_read(name: &str, code: &str) -> bool {
    after_elements(name, code).into_iter().any(|after| !is_plain_store(after))
}

fn is_written(name: &str, code: &str) -> bool {
    let is_store = |after: &str| {
        is_plain_store(after)
            || ["+=", "-=", "*=", "/=", "|=", "&=", "^=", "++"].iter().any(|sign| after.starts_with(sign))
    };
    after_elements(name, code).into_iter().any(is_store) || code.contains(&format!("(&{name}["))
}

impl Draft {
    /// Returns what to tell the user.
    pub fn write(&self) -> Result<String> {
        let shown = self.source.display();
        let bytes =
            fs::read(&self.source).map_err(|cause| Error::bad_input(format!("cannot open {shown}: {cause}")))?;
        if paths::is_utf16(&self.source) {
            return Err(Error::bad_input(format!("{shown} is saved as UTF-16; save it as UTF-8")));
        }
        let declared = declarations::read(&String::from_utf8_lossy(&bytes));
        let launches =
            |each: &Declaration| each.name != "main" && each.body.as_ref().is_some_and(|body| body.contains("<<<"));
        let usable: Vec<_> =
            declared.iter().filter(|each| each.is_kernel && each.body.is_some() || launches(each)).collect();
        let chosen = match &self.function {
            Some(name) => declared.iter().filter(|each| each.is_named(name)).max_by_key(|each| each.body.is_some()),
            None => usable.iter().find(|each| each.is_kernel).or(usable.first()).copied(),
        };
        let others = joined(
            usable.iter().filter(|each| chosen.is_none_or(|chosen| chosen.name != each.name)).map(|each| &each.name),
        );
        let chosen = chosen.ok_or_else(|| match &self.function {
            Some(name) if !usable.is_empty() => Error::bad_input(format!("{shown} has no `{name}`; it has {others}")),
            _ => Error::bad_input(format!(
                "no __global__ function was found in {shown}; one that a macro makes needs its case written by hand"
            )),
        })?;
        let name = words(&chosen.name).next_back().unwrap_or_default().replace("warpcheck", "kernel");
        let file = self.out.clone().unwrap_or_else(|| Path::new(case::DEFAULT_FOLDER).join(format!("{name}.toml")));
        if file.exists() {
            return Err(Error::bad_input(format!("{} exists already; choose another with --out", file.display())));
        }
        let cannot = |cause| Error::bad_input(format!("cannot write {}: {cause}", file.display()));
        let folder = std::path::absolute(&file).map_err(cannot)?.parent().map(Path::to_owned).unwrap_or_default();
        let folder = fs::create_dir_all(&folder).and_then(|()| folder.canonicalize()).map_err(cannot)?;
        let mut text = format!("#:schema ./{SCHEMA_FILE}\n# {chosen}\n");
        for (key, path) in [("source", Some(&self.source)), ("compile_commands", self.compile_commands.as_ref())] {
            if let Some(path) = path {
                let real = path
                    .canonicalize()
                    .map_err(|cause| Error::bad_input(format!("cannot open {}: {cause}", path.display())))?;
                text += &format!(
                    "{key} = {}\n",
                    quoted(pathdiff::diff_paths(&real, &folder).unwrap_or(real).to_string_lossy())
                );
            }
        }
        // An earlier release's schema is renewed, and any other file of that name is left alone.
        let schema = folder.join(SCHEMA_FILE);
        let is_ours = !schema.exists() || fs::read_to_string(&schema).is_ok_and(|text| text.contains("warpcheck"));
        let files = [(file.clone(), text + &body(chosen)), (schema, SCHEMA.into())];
        paths::write_together(&files[..1 + usize::from(is_ours)]).map_err(cannot)?;
        let file = relative_path(&file);
        let command = shlex::try_join(["warpcheck", "test", &file]).unwrap_or_default();
        let also = if others.is_empty() { others } else { format!("\n--function chooses another: {others}") };
        Ok(format!("wrote {file} for `{}`\ncheck its sizes, replace each TODO, and run: {command}{also}", chosen.name))
    }
}
