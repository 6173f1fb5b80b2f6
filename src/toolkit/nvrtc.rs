//! Compiles with NVRTC, each time in a new process: one compile can corrupt the next, and versions cannot share one.

use std::ffi::{CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::{env, fs, ptr};

use libloading::Library;
use serde::{Deserialize, Serialize};
use warpcheck_diagnostics::Ending;

use super::CompileTarget;
use super::build::{COMPILE_LIMIT, CUBIN, Compilation, Compiled, PTX, choose_arch};
use super::cache::WRITING;
use crate::case::Arch;
use crate::error::{Doing, Error, Result};
use crate::output::words::last_lines;
use crate::process::{self, Role};

const INVALID_OPTION: c_int = 5;
const COMPILATION_FAILED: c_int = 6;
const FIRST_WITH_A_CACHE: (c_int, c_int) = (12, 9);

/// What NVRTC says of a source that nvcc may well accept: one with host code, or with a byte-order mark.
const SIGNS_OF_NEEDING_NVCC: &[&str] = &[
    "open source file",
    "not allowed in JIT mode",
    "is undefined",
    "must be a class or namespace name",
    "unrecognized token",
];

#[derive(Serialize, Deserialize)]
struct CompileRequest {
    library: PathBuf,
    text: String,
    options: Vec<String>,
    target: CompileTarget,
    names_its_arch: bool,
    products: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct CompileResponse {
    status: c_int,
    arch: Arch,
    log: String,
}

pub(super) fn compile(library: &Path, compilation: Compilation<'_>) -> Result<Compiled> {
    let Compilation { recipe, toolkit, target, scratch, products } = compilation;
    let mut options: Vec<String> = Vec::new();
    let unit = &recipe.units[0];
    for flag in unit.common_flags() {
        match options.last_mut().filter(|previous| *previous == "-Xptxas") {
            Some(previous) => *previous = format!("--ptxas-options={flag}"),
            None => options.push(flag),
        }
    }
    options.extend(unit.defines.iter().map(|(name, value)| format!("-D{name}={value}")));
    options.extend(unit.include.iter().chain(&toolkit.include).map(|folder| format!("-I{}", folder.display())));
    let request = CompileRequest {
        library: library.to_owned(),
        text: recipe.entry_text(0),
        options,
        target,
        names_its_arch: unit.names_its_arch(),
        products: products.to_owned(),
    };
    let request_file = scratch.join("request.json");
    fs::write(&request_file, serde_json::to_vec(&request).doing("describe the build")?).doing(WRITING)?;

    // NVRTC looks for its builtins library on this path.
    let inherited = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let folders = library.parent().map(Path::to_owned).into_iter().chain(env::split_paths(&inherited));
    let folders = env::join_paths(folders.filter(|folder| folder.is_absolute())).doing("point to NVRTC's libraries")?;
    let mut command = Role::Nvrtc.command().doing("start NVRTC")?;
    command.arg(&request_file).current_dir(&recipe.folder).env("LD_LIBRARY_PATH", folders);

    let finished = process::run(command, COMPILE_LIMIT).doing("start NVRTC")?;
    if finished.ending != Ending::SUCCESS {
        return Err(Error::could_not_check(format!("NVRTC {}: {}", finished.ending, last_lines(&finished.stderr, 6))));
    }

    let response = fs::read(request_file.with_extension("answer")).doing("read NVRTC's answer")?;
    let CompileResponse { status, arch, log } = serde_json::from_slice(&response).doing("read NVRTC's answer")?;
    match status {
        0 => Ok(Compiled::Done { arch, headers: Vec::new() }),
        INVALID_OPTION | COMPILATION_FAILED => {
            let has_sign = status == INVALID_OPTION || SIGNS_OF_NEEDING_NVCC.iter().any(|sign| log.contains(sign));
            Ok(Compiled::Rejected { needs_nvcc: has_sign && toolkit.nvcc.is_some(), log })
        }
        _ => Err(Error::could_not_check(format!("NVRTC failed with status {status}: {}", last_lines(&log, 6)))),
    }
}

type Fallible<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The main function of the child process that loads NVRTC.
pub fn serve() -> Fallible<()> {
    let request_file = PathBuf::from(env::args_os().nth(2).ok_or("no request was named")?);
    let request: CompileRequest = serde_json::from_slice(&fs::read(&request_file)?)?;
    // SAFETY: this is the toolkit's NVRTC, whose initialisers ask nothing of their caller.
    let nvrtc = Nvrtc(unsafe { Library::new(&request.library)? });

    let (arch, wants_machine_code) = choose_arch(request.target, &nvrtc.supported_archs()?)?;
    let arch_option = format!("-arch={}_{}", if wants_machine_code { "sm" } else { "compute" }, arch.suffix());
    // NVRTC's own cache starts the driver, which takes longer than a compile, and mixes up builds with other flags.
    let no_cache = (nvrtc.version()? >= FIRST_WITH_A_CACHE).then(|| "--no-cache".to_owned());
    let options = request.options.into_iter().chain((!request.names_its_arch).then_some(arch_option)).chain(no_cache);
    let (program, status) =
        nvrtc.compile(&request.text, &options.map(CString::new).collect::<std::result::Result<Vec<_>, _>>()?)?;
    let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned();
    if status == 0 {
        fs::write(request.products.join(PTX), text(nvrtc.product(program, "PTX")?))?;
        if wants_machine_code
            && let Some(cubin) = Some(nvrtc.product(program, "CUBIN")?).filter(|cubin| !cubin.is_empty())
        {
            fs::write(request.products.join(CUBIN), cubin)?;
        }
    }
    let response = CompileResponse { status, arch, log: text(nvrtc.product(program, "ProgramLog")?) };
    Ok(fs::write(request_file.with_extension("answer"), serde_json::to_vec(&response)?)?)
}

/// cudarc binds one NVRTC, by a name fixed when it is built, so the few calls are bound here.
struct Nvrtc(Library);

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Program(*mut c_void);

impl Nvrtc {
    fn version(&self) -> Fallible<(c_int, c_int)> {
        type Version = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
        let (mut major, mut minor) = (0, 0);
        // SAFETY: the type is that of nvrtc.h, and both numbers outlive the call.
        unsafe { self.0.get::<Version>("nvrtcVersion")?(&mut major, &mut minor) };
        Ok((major, minor))
    }

    fn supported_archs(&self) -> Fallible<Vec<u32>> {
        type List = unsafe extern "C" fn(*mut c_int) -> c_int;
        let mut count = 0;
        // SAFETY: the types are those of nvrtc.h, and the second call writes as many numbers as the first counted.
        unsafe {
            self.0.get::<List>("nvrtcGetNumSupportedArchs").map_err(|_| "NVRTC before 11.2 is not supported")?(
                &mut count,
            );
            let mut archs = vec![0; count.try_into()?];
            self.0.get::<List>("nvrtcGetSupportedArchs")?(archs.as_mut_ptr());
            Ok(archs.into_iter().map(|arch| arch as u32).collect())
        }
    }

    fn compile(&self, text: &str, options: &[CString]) -> Fallible<(Program, c_int)> {
        type Strings = *const *const c_char;
        type Create =
            unsafe extern "C" fn(*mut Program, *const c_char, *const c_char, c_int, Strings, Strings) -> c_int;
        type Compile = unsafe extern "C" fn(Program, c_int, Strings) -> c_int;
        let (text, options) = (CString::new(text)?, options.iter().map(|option| option.as_ptr()).collect::<Vec<_>>());
        let mut program = Program(ptr::null_mut());
        // SAFETY: the types are those of nvrtc.h, and every string outlives the calls. A null program is refused.
        let status = unsafe {
            self.0.get::<Create>("nvrtcCreateProgram")?(
                &mut program,
                text.as_ptr(),
                c"entry.cu".as_ptr(),
                0,
                ptr::null(),
                ptr::null(),
            );
            self.0.get::<Compile>("nvrtcCompileProgram")?(program, options.len().try_into()?, options.as_ptr())
        };
        Ok((program, status))
    }

    fn product(&self, program: Program, name: &str) -> Fallible<Vec<u8>> {
        type Size = unsafe extern "C" fn(Program, *mut usize) -> c_int;
        type Get = unsafe extern "C" fn(Program, *mut u8) -> c_int;
        let mut size = 0;
        // SAFETY: the types are those of nvrtc.h, and the buffer has the size that NVRTC asked for.
        unsafe {
            self.0.get::<Size>(format!("nvrtcGet{name}Size").as_str())?(program, &mut size);
            let mut bytes = vec![0; size];
            if size > 0 && self.0.get::<Get>(format!("nvrtcGet{name}").as_str())?(program, bytes.as_mut_ptr()) != 0 {
                return Err(format!("nvrtcGet{name} failed").into());
            }
            Ok(bytes)
        }
    }
}
