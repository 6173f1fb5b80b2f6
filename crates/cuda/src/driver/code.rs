//! From a function's handle to its PTX, and to a kernel that the simulator can run.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::{fs, io};

use warpcheck_diagnostics::relative_path;
use warpcheck_ptx::binary::{FatBinary, declarations, embedded_ptx};
use warpcheck_ptx::{readable_name, variable_name};
use warpcheck_sim::{AllocationId, Kernel, LaunchConfig, ModuleId, PtxSource, Stop, brief};

use super::client::Image;
use super::job::{Record, Role, Trait};
use super::message::{self, Memory};
use super::regions::Region;
use super::triton::{self, Parameter};
use super::watcher::Watcher;
use crate::libraries;
use crate::model::{Failure, MemoryKind};

pub const TEXTURES: &str = "it uses textures or surfaces";
const NO_PTX: &str = "no PTX was found";
/// A library's cubins are large and have no line information, so these are not searched for PTX.
const LARGE_CUBIN_BYTES: u64 = 2 << 20;
/// In one test, a kernel is replayed this often with one shape, and with this many shapes.
const REPLAYS_PER_SHAPE: u32 = 2;
const MOST_SHAPES: usize = 16;

/// A launch's sizes, and those of the regions that its arguments point into.
pub type Shape = (LaunchConfig, Vec<u64>);

pub struct Module {
    /// The file of its PTX, if it has any.
    pub ptx: Option<PathBuf>,
    loaded: Result<ModuleId, String>,
    pub parameters: Vec<Parameter>,
    pub variables: Vec<AllocationId>,
}

pub struct Function {
    pub symbol: Rc<str>,
    pub name: Rc<str>,
    pub module: Rc<Module>,
    /// The error says why the simulator cannot run it.
    pub kernel: Result<Rc<Kernel>, String>,
}

pub struct Code {
    /// For the PTX and the sources that are in no file.
    folder: PathBuf,
    triton: triton::Cache,
    /// By the number of the image.
    modules: HashMap<u64, Rc<Module>>,
    pub functions: HashMap<u64, Rc<Function>>,
    /// These two are by the function's handle.
    replays: HashMap<u64, HashMap<Shape, u32>>,
    /// Of the arguments' words, those that replays have written through.
    pub written_through: HashMap<u64, HashSet<usize>>,
}

impl Code {
    pub fn new(folder: PathBuf) -> Code {
        let (triton, modules, functions, replays, written_through) = Default::default();
        Code { folder, triton, modules, functions, replays, written_through }
    }

    /// Counts a replay, unless the kernel has had its share.
    pub fn takes_replay(&mut self, function: u64, shape: Shape) -> bool {
        let shapes = self.replays.entry(function).or_default();
        if shapes.len() >= MOST_SHAPES && !shapes.contains_key(&shape) {
            return false;
        }
        let replays = shapes.entry(shape).or_default();
        *replays = replays.saturating_add(1);
        *replays <= REPLAYS_PER_SHAPE
    }

    pub fn forget_replays(&mut self) {
        self.replays.clear();
    }

    /// The file that has an image's PTX, if it has any for this GPU.
    fn ptx_file(&mut self, number: u64, symbol: &str, image: &Image, gpu: u32) -> io::Result<Option<PathBuf>> {
        let folder = self.folder.join(number.to_string());
        let is_cubin = image.bytes.starts_with(b"\x7fELF");
        if image.file.extension().is_some_and(|ending| ending == "ptx") {
            return Ok(Some(image.file.clone()));
        } else if is_cubin && image.ptx.is_empty() {
            let beside = |cubin: &Path| Some(cubin.with_extension("ptx")).filter(|file| file.is_file());
            if let Some(file) = beside(&image.file).or_else(|| beside(&self.triton.find(&image.bytes)?)) {
                return Ok(Some(file));
            }
        }
        let text = match FatBinary::parse(&image.bytes) {
            _ if !image.ptx.is_empty() => Some(with_source_in(&folder, image)?.into_bytes()),
            _ if is_cubin => embedded_ptx(&image.bytes),
            Ok(fat) => {
                fat.ptx_for(gpu).ok().flatten().or_else(|| embedded_ptx(&fat.cubin_for(gpu, LARGE_CUBIN_BYTES).ok()??))
            }
            Err(_) => Some(image.bytes.clone()).filter(|text| text.windows(8).any(|word| word == b".version")),
        };
        let file = folder.join(format!("{}.ptx", file_stem(&readable_name(symbol))));
        text.map(|text| fs::create_dir_all(&folder).and_then(|()| fs::write(&file, text)).map(|()| file)).transpose()
    }
}

/// A kernel's name without its namespaces and its template's arguments.
pub fn file_stem(name: &str) -> String {
    let own = name.split('<').next().unwrap_or_default().rsplit("::").next().unwrap_or_default();
    own.chars().filter(|&each| each.is_ascii_alphanumeric() || each == '_').take(80).collect()
}

/// NVRTC's PTX names a source that was only a string. This saves it, and has the PTX name that file.
fn with_source_in(folder: &Path, image: &Image) -> io::Result<String> {
    let given = Path::new(&image.source_name);
    if image.source.is_empty() || fs::read_to_string(given).is_ok_and(|text| text == image.source) {
        return Ok(image.ptx.clone());
    }
    let name = given.file_name().unwrap_or("source.cu".as_ref());
    fs::create_dir_all(folder).and_then(|()| fs::write(folder.join(name), &image.source))?;
    let rename = |line: &str| match line.split('"').collect::<Vec<_>>()[..] {
        [before, file, after] if before.trim_start().starts_with(".file") && Path::new(file).ends_with(name) => {
            format!("{before}\"{}\"{after}\n", folder.join(name).display())
        }
        _ => format!("{line}\n"),
    };
    Ok(image.ptx.lines().map(rename).collect())
}

fn reason(stop: Stop) -> String {
    match Failure::from(stop) {
        Failure::Unable(reason) => reason.replace("; run it on a GPU", ""),
        other => format!("{other:?}"),
    }
}

impl Watcher {
    pub fn introduce(&mut self, given: &message::Function) -> io::Result<()> {
        self.code.triton.add_folder(given.triton_cache.as_deref());
        let module = self.module(given.function, given.image, &given.symbol)?;
        let simulator = &mut self.session.device.memory.simulator;
        let kernel = module.loaded.clone().and_then(|loaded| simulator.kernel(loaded, &given.symbol).map_err(reason));
        let traits = [
            (Trait::Simulated, kernel.is_ok()),
            (Trait::StoresInBulk, kernel.as_ref().is_ok_and(|kernel| kernel.stores_in_bulk())),
            (Trait::InLibrary, libraries::is_file_of_one(&given.library)),
        ];
        for (own, _) in traits.into_iter().filter(|&(_, has)| has) {
            self.transcript.write(&Record::Has(given.symbol.clone(), own));
        }
        let kernel = kernel.and_then(|kernel| match self.job.role {
            _ if kernel.uses_textures() => Err(TEXTURES.into()),
            Role::BesideGpu | Role::BesideGpuInFull if kernel.uses_heap() => Err("it uses the device's heap".into()),
            _ => Ok(kernel),
        });
        // Our own folder will be gone when the reason is read.
        let own_folder = format!("{}/{}/", relative_path(&self.code.folder), given.image);
        let kernel = kernel.map_err(|reason| reason.replace(&own_folder, ""));
        if !given.has_sizes {
            let sizes = match &kernel {
                Ok(kernel) => kernel.parameter_bytes.clone(),
                Err(_) => self.sizes_in_cubin(given)?,
            };
            self.client.set_sizes(&sizes)?;
        }
        let (symbol, name) = (given.symbol.as_str().into(), brief(readable_name(&given.symbol)).into());
        self.code.functions.insert(given.function, Function { symbol, name, module, kernel }.into());
        self.code.replays.remove(&given.function);
        self.code.written_through.remove(&given.function);
        self.client.finish(0)
    }

    /// The machine code that the GPU runs for a function.
    pub fn cubin(&mut self, function: u64) -> io::Result<Option<Vec<u8>>> {
        let bytes = self.client.image(function)?.bytes;
        Ok(match FatBinary::parse(&bytes) {
            Ok(fat) => fat.cubin_for(self.job.profile.arch, u64::MAX).ok().flatten(),
            Err(_) => bytes.starts_with(b"\x7fELF").then_some(bytes),
        })
    }

    fn sizes_in_cubin(&mut self, given: &message::Function) -> io::Result<Vec<u64>> {
        let declared = self.cubin(given.function)?.and_then(|cubin| declarations(&cubin).ok()).unwrap_or_default();
        let kernel = declared.kernels().find(|kernel| kernel.name == given.symbol);
        Ok(kernel.iter().flat_map(|kernel| &kernel.params).map(|parameter| parameter.bytes()).collect())
    }

    pub fn locate_variable(&mut self, handle: u64, image: u64, symbol: &str) -> io::Result<()> {
        let module = self.module(handle, image, "module")?;
        let mut variables = module.variables.iter().filter_map(|&id| self.regions.get(id));
        if let Some(region) = variables.find(|region| region.variable.as_deref() == Some(symbol)) {
            self.client
                .set_result(0, [region.addresses.start, region.length()].map(u64::to_le_bytes).as_flattened())?;
        }
        self.client.finish(0)
    }

    /// `handle` is that of anything which has been loaded from the image of this number.
    fn module(&mut self, handle: u64, number: u64, symbol: &str) -> io::Result<Rc<Module>> {
        if let Some(known) = self.code.modules.get(&number) {
            return Ok(known.clone());
        }
        let module = self.load(handle, number, symbol)?;
        Ok(self.code.modules.entry(number).or_insert(module.into()).clone())
    }

    fn load(&mut self, handle: u64, number: u64, symbol: &str) -> io::Result<Module> {
        let image = self.client.image(handle)?;
        let ptx = self.code.ptx_file(number, symbol, &image, self.job.profile.arch)?;
        let beside =
            |ending| Some(String::from_utf8_lossy(&fs::read(ptx.as_ref()?.with_extension(ending)).ok()?).into_owned());
        let loaded = ptx.as_ref().zip(beside("ptx")).ok_or(NO_PTX.to_owned()).and_then(|(path, text)| {
            self.session
                .device
                .memory
                .simulator
                .load_module(&[PtxSource { text: text.as_bytes(), path }])
                .map_err(reason)
        });
        let variables = loaded.as_ref().map_or(Ok(Vec::new()), |&loaded| self.mirror_variables(handle, loaded))?;
        Ok(Module { parameters: triton::parameters(&beside("ttir").unwrap_or_default()), ptx, loaded, variables })
    }

    /// The compiler's own constants, such as strings, keep the values that the PTX gives them.
    fn mirror_variables(&mut self, function: u64, module: ModuleId) -> io::Result<Vec<AllocationId>> {
        let (memory, mut mirrored) = (&mut self.session.device.memory, Vec::new());
        let is_programs =
            |symbol: &str| !["$", "__cudart", "__unnamed", "__T"].iter().any(|start| symbol.starts_with(start));
        for (symbol, id) in
            memory.simulator.plain_variables(module).into_iter().filter(|(symbol, _)| is_programs(symbol))
        {
            let allocation = memory.describe(id, format!("`{}`", variable_name(&symbol)), MemoryKind::Variable);
            let (length, mirror) = (allocation.length(), allocation.origin);
            let address = match self.job.role {
                Role::InPlaceOfGpu => {
                    let address = self.client.allocate(length)?;
                    address
                        .iter()
                        .try_for_each(|&at| self.client.write(at, &memory.simulator.load(id, 0..length).values))?;
                    address
                }
                Role::BesideGpu | Role::BesideGpuInFull => self.client.variable(function, &symbol)?,
            };
            let Some(addresses) = address.map(|start| start..start + length) else { continue };
            self.regions.allocations_in(&addresses).into_iter().for_each(|stale| self.regions.remove(stale));
            self.regions
                .insert(Region { variable: Some(symbol), ..Region::new(id, addresses, mirror, Memory::Opaque) });
            memory.simulator.mirror(id);
            memory.add(allocation);
            mirrored.push(id);
        }
        Ok(mirrored)
    }
}
