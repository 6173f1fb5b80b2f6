//! `warpcheck doctor`

use crate::case::Choices;
use crate::engine::gpu::Probe;
use crate::error::{Exit, Result};
use crate::machine::Machine;
use crate::report::terminal;
use crate::suite::Options;
use crate::toolkit;

/// Exits with 3 when no trial could run here as things stand.
pub fn run() -> Result<u8> {
    let options = Options::of_project(Choices::default(), &[])?.0;
    let machine = Machine::survey(&options)?;

    let gpu = match &machine.gpu {
        Probe::Ready(card) => {
            let driver = card.driver.as_deref().unwrap_or("of unknown version");
            Ok(format!(
                "{} ({}), driver {driver}, for CUDA up to {}.{}",
                card.name, card.arch, card.cuda.0, card.cuda.1
            ))
        }
        Probe::NoDriver => Err("there is no NVIDIA driver; everything runs on the CPU engine".to_owned()),
        Probe::Broken(reason) => {
            Err(format!("the driver does not work: {reason}; check nvidia-smi and CUDA_VISIBLE_DEVICES"))
        }
    };
    let toolkit = match (&machine.toolkit, &machine.wanted) {
        (Ok(found), _) => match machine.card().filter(|card| found.version.major() > card.cuda.0) {
            Some(card) => Err(format!(
                "CUDA {} is too new for the driver; run `warpcheck toolkit install {}.{}`",
                found.version, card.cuda.0, card.cuda.1
            )),
            None => {
                Ok(format!("CUDA {} with {} in {}", found.version, super::toolkit::parts(found), found.root.display()))
            }
        },
        (Err(_), Some(wanted)) => {
            Err(format!("the first `warpcheck test` installs CUDA {wanted}; or run `{}`", toolkit::remedy(wanted)))
        }
        (Err(reason), None) => Err(reason.clone()),
    };
    let can_run = !matches!(machine.gpu, Probe::Broken(_)) && (toolkit.is_ok() || machine.wanted.is_some());
    let rows = [
        ("GPU", gpu),
        ("toolkit", toolkit),
        ("sanitizer", machine.sanitizer(&options).map(|sanitizer| format!("compute-sanitizer {}", sanitizer.version))),
        (
            "C++ compiler",
            toolkit::host_compiler().map(str::to_owned).ok_or("whole programs need one; install g++".to_owned()),
        ),
        ("pip", toolkit::pip_version().ok_or("`toolkit install` needs it; install python3 and its pip".to_owned())),
        (
            "build cache",
            toolkit::check_cache()
                .map(|folder| folder.display().to_string())
                .map_err(|error| format!("{error}; set WARPCHECK_HOME")),
        ),
    ];

    let mut table = terminal::table(["", "state", "details"]);
    for (name, state) in rows {
        table.add_row([name, if state.is_ok() { "ok" } else { "missing" }, &state.unwrap_or_else(|remedy| remedy)]);
    }
    super::print(table);
    Ok(if can_run { Exit::AsExpected } else { Exit::CouldNotCheck }.code())
}
