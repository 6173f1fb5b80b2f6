//! An array from a file of any format.

use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::Path;

use safetensors::{Dtype, SafeTensors};
use warpcheck_diagnostics::words;

use super::{Array, ArrayType, Element, npy, text};

/// What is known of an array before it is read. Text and raw files state little or none of this.
#[derive(Clone, Copy, Default)]
pub struct Hints<'a> {
    /// The name of the array to take from a file that has several.
    pub name: Option<&'a str>,
    /// The name to try if the file has several arrays and `name` is not given.
    pub usual_name: Option<&'a str>,
    pub element: Option<Element>,
    pub shape: Option<&'a [usize]>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Npy,
    Npz,
    Safetensors,
    Raw,
    Text,
}

impl Format {
    pub fn of(path: &Path) -> Format {
        let mut start = [0; npy::MAGIC.len()];
        let is_npy = File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *npy::MAGIC;
        match &*path.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
            ending if is_npy || ending == "npy" => Format::Npy,
            "npz" => Format::Npz,
            "safetensors" => Format::Safetensors,
            "bin" | "raw" => Format::Raw,
            _ => Format::Text,
        }
    }

    pub fn states_its_type(self) -> bool {
        !matches!(self, Format::Raw | Format::Text)
    }
}

fn describe(cause: impl ToString) -> String {
    cause.to_string()
}

/// The error is a sentence that names the cause.
pub fn read(path: &Path, hints: Hints<'_>) -> Result<Array, String> {
    let format = Format::of(path);
    let mut array = match format {
        Format::Npz => return in_archive(path, hints),
        Format::Safetensors => return in_safetensors(&fs::read(path).map_err(describe)?, hints),
        _ if hints.name.is_some() => return Err("only .npz and .safetensors files hold arrays by name".into()),
        Format::Npy => return npy::read(path),
        Format::Raw => raw(&fs::read(path).map_err(describe)?, hints.element.ok_or("raw bytes need a type")?)?,
        Format::Text => {
            let text = fs::read(path).map_err(describe)?;
            text::read(&String::from_utf8_lossy(&text), hints.element, hints.shape.map(|shape| shape.iter().product()))?
        }
    };
    // Text and raw files have at most rows, so they take the hinted shape unless their rows contradict it.
    let fits = |shape: &&[usize]| {
        let ends_in_rows = (0..shape.len()).any(|axis| shape[axis..].iter().product::<usize>() == array.ty.columns());
        shape.iter().product::<usize>() == array.ty.len() && ends_in_rows
    };
    if let Some(shape) = hints.shape.filter(fits) {
        array.ty.shape = shape.to_vec();
    }
    Ok(array)
}

fn with_bytes(ty: ArrayType, bytes: &[u8]) -> Result<Array, String> {
    let mut array = Array::zeroed(ty).map_err(describe)?;
    array.bytes.copy_from_slice(bytes);
    Ok(array)
}

fn raw(bytes: &[u8], element: Element) -> Result<Array, String> {
    match bytes.len() % element.size() {
        0 => with_bytes(ArrayType { element, shape: vec![bytes.len() / element.size()] }, bytes),
        _ => Err(format!("it has {}, which is no whole number of {element}", words::count(bytes.len(), "byte"))),
    }
}

fn choose<'a>(mut names: Vec<&'a str>, hints: Hints<'_>) -> Result<&'a str, String> {
    names.sort();
    let listed = words::clipped(&words::joined(names.iter().map(|name| format!("`{name}`"))), 400);
    match (hints.name, &names[..]) {
        (_, []) => Err("it holds no array".into()),
        (None, [only]) => Ok(only),
        (Some(name), _) => {
            names.iter().copied().find(|&each| each == name).ok_or(format!("it has no `{name}`, only {listed}"))
        }
        (None, _) => names
            .iter()
            .copied()
            .find(|&each| Some(each) == hints.usual_name)
            .ok_or(format!("it holds {listed}; say which by `name`")),
    }
}

fn in_archive(path: &Path, hints: Hints<'_>) -> Result<Array, String> {
    let archive = zip::ZipArchive::new(BufReader::new(File::open(path).map_err(describe)?));
    let mut archive = archive.map_err(|cause| format!("it is not a whole .npz file ({cause})"))?;
    let members: Vec<String> =
        (0..archive.len()).filter_map(|at| Some(archive.name_for_index(at)?.ok()?.into_owned())).collect();
    let name = choose(members.iter().filter_map(|member| member.strip_suffix(".npy")).collect(), hints)?;
    let member = archive.by_name(&format!("{name}.npy")).map_err(describe)?;
    npy::parse(member.size(), member)
}

fn in_safetensors(bytes: &[u8], hints: Hints<'_>) -> Result<Array, String> {
    let tensors =
        SafeTensors::deserialize(bytes).map_err(|cause| format!("it is not a whole .safetensors file ({cause})"))?;
    let tensor = tensors.tensor(choose(tensors.names(), hints)?).map_err(describe)?;
    let element = match tensor.dtype() {
        Dtype::BOOL => Element::U8,
        other => {
            let name = format!("{other:?}").to_lowercase().replace('_', "");
            name.parse().map_err(|_| format!("it holds {name}, which is not one of warpcheck's types"))?
        }
    };
    with_bytes(ArrayType { element, shape: tensor.shape().to_vec() }, tensor.data())
}
