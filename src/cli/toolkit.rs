//! `warpcheck toolkit install` and `warpcheck toolkit list`

use warpcheck_diagnostics::words;

use crate::case::Version;
use crate::error::{Exit, Result};
use crate::report::terminal;
use crate::toolkit::{self, Extras, Toolkit};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Install a toolkit from NVIDIA's wheels or from conda-forge, without root
    Install {
        /// The compiler's version, such as 13.0.88; 13.0 means the newest 13.0.x
        version: Version,

        /// Add cuBLAS, for programs that link it
        #[arg(long)]
        cublas: bool,
        /// Add cuRAND, whose `curand_kernel.h` also works on the CPU engine
        #[arg(long)]
        curand: bool,
        /// Add nvcc to CUDA 12, whose wheels lack it, from conda-forge
        #[arg(long, conflicts_with_all = ["cublas", "curand"])]
        nvcc: bool,
    },
    /// List the toolkits that warpcheck can find
    List,
}

pub fn run(command: Command) -> Result<u8> {
    let toolkits = match command {
        Command::Install { version, cublas, curand, nvcc } => {
            vec![toolkit::install(&version, Extras { cublas, curand, nvcc }, &|step| super::print_to_stderr(step))?]
        }
        Command::List => toolkit::search(),
    };
    if toolkits.is_empty() {
        super::print(format!("no toolkit was found; run `warpcheck toolkit install {}`", toolkit::RECOMMENDED));
    } else {
        let mut table = terminal::table(["version", "has", "folder"]);
        table.add_rows(
            toolkits.iter().map(|each| [each.version.to_string(), parts(each), each.root.display().to_string()]),
        );
        super::print(table);
    }
    Ok(Exit::AsExpected.code())
}

pub fn parts(toolkit: &Toolkit) -> String {
    let parts = [("nvcc", &toolkit.nvcc), ("NVRTC", &toolkit.nvrtc), ("compute-sanitizer", &toolkit.sanitizer)];
    words::joined(parts.iter().filter(|(_, file)| file.is_some()).map(|(name, _)| name))
}
