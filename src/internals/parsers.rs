//! Each parser behind one function that takes any bytes. A panic is a bug, and a refusal is not.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use warpcheck_diagnostics::Witness;
use warpcheck_ptx as ptx;
use warpcheck_ptx::binary::{self, FatBinary};

use crate::array::file::{self, Hints};
use crate::array::{Array, Element};
use crate::case::{self, Settings, Subject};
use crate::engine::Engine;
use crate::error::Mistakes;
use crate::plan::{Check, Data};
use crate::toolkit::declarations;
use crate::values::BufferChecker;
use crate::{sanitizer, toolkit, values};

#[derive(Clone, Copy, Debug, strum::EnumString, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Parser {
    Case,
    Expression,
    Csv,
    Npy,
    Npz,
    Safetensors,
    SanitizerXml,
    Ptx,
    Cubin,
    Fatbin,
    Declarations,
    CompileCommands,
    Printed,
}

impl Parser {
    /// The error is what a user would be told.
    pub fn feed(self, bytes: &[u8]) -> Result<(), String> {
        let text = &*String::from_utf8_lossy(bytes);
        match self {
            Parser::Case => case(text),
            Parser::Expression => case(&format!(
                "source = 'k.cu'\nrun = 'k<<<1, 1>>>()'\nparams.n = 3\nlet.'row[i]' = 'sum(a[i, k] for k in range(n))'\n\
                 buffers = {{ a = 'f32[2, n] = index', y = 'i32[2, n]' }}\nexpect.'y[i, j]' = {}",
                toml::Value::from(text)
            )),
            Parser::Csv => array(bytes, "csv", None).and(array(bytes, "csv", Some(Element::F16))).map(drop),
            Parser::Npy => array(bytes, "npy", None).map(drop),
            Parser::Npz => array(bytes, "npz", None).map(drop),
            Parser::Safetensors => array(bytes, "safetensors", None).map(drop),
            Parser::SanitizerXml => {
                sanitizer::interpret(Witness::Memcheck, "ERROR SUMMARY: 1 error", text, &[]).map(drop)
            }
            Parser::Ptx => ptx::parse(text).map(drop).map_err(|error| {
                assert!((1..=text.lines().count().max(1)).contains(&(error.line as usize)), "{error}");
                error.to_string()
            }),
            Parser::Cubin => binary::declarations(bytes).map(drop),
            Parser::Fatbin => FatBinary::parse(bytes).and_then(|fat| fat.ptx().and(fat.cubin())).map(drop),
            Parser::Declarations => {
                declarations::read(text).iter().map(ToString::to_string).max().map(drop).ok_or("none".into())
            }
            Parser::CompileCommands => {
                toolkit::compile_commands::Database::parse(text)?.unit(Path::new("/"), None).map(drop)
            }
            Parser::Printed => {
                assert!(values::compare_printed(text, text, None).is_none());
                values::compare_printed(text, "total 1.5", None).map_or(Ok(()), |finding| Err(finding.message))
            }
        }
    }
}

pub(super) fn array(bytes: &[u8], ending: &str, element: Option<Element>) -> Result<Array, String> {
    let file = tempfile::NamedTempFile::with_suffix(format!(".{ending}")).expect("a temporary file");
    fs::write(&file, bytes).expect("room for it");
    let array = file::read(file.path(), Hints { element, ..Hints::default() })?;
    assert_eq!(array.ty.checked_bytes(), Some(array.bytes.len()));
    Ok(array)
}

/// A small first trial has its formulas evaluated too, unless it would read a file or run a command.
fn case(text: &str) -> Result<(), String> {
    let trials = case::from_text("case", Path::new("case.toml"), text.into(), &Settings::default())
        .map_err(|all| all.to_string())?;
    let Subject::Kernels(kernels) = &trials[0].variant.subject else { return Ok(()) };
    let mut mistakes = Mistakes::default();
    let data = Data::bind(&trials[0], kernels, &mut mistakes);
    let data = mistakes.or(data).map_err(|all| all.to_string())?;
    let reads_a_file = kernels.buffers.iter().any(|buffer| matches!(buffer.fill, Some(case::Values::File(..))));
    let is_formula = |check: &Check| !matches!(check, Check::Equals(source, _) if source.formula().is_none());
    if data.allocated_bytes() > 4096 || reads_a_file || !data.checks.iter().all(is_formula) {
        return Ok(());
    }
    let deadline = Instant::now() + Duration::from_secs(2);
    let inputs = data.inputs(deadline).map_err(|mistake| mistake.render())?;
    let zeros: Vec<_> = data.buffers.iter().map(|buffer| Array::zeroed(buffer.ty.clone()).ok()).collect();
    BufferChecker::new(&data, &inputs, &[])
        .check_round(Engine::Cpu, &zeros, deadline)
        .map_err(|mistake| mistake.render())
}
