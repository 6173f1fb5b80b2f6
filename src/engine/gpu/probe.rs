//! Which GPU this machine has.

use cudarc::driver::result::device;
use cudarc::driver::sys::CUdevice_attribute::{
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
};
use serde::{Deserialize, Serialize};

use super::driver;
use crate::case::Arch;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Probe {
    NoDriver,
    /// There is a driver, and it does not work.
    Broken(String),
    Ready(Card),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Card {
    /// How many GPUs are visible. The other fields describe the first.
    pub count: usize,
    /// The indices of the visible GPUs that are the same model as the first.
    pub alike: Vec<usize>,
    pub name: String,
    pub arch: Arch,
    pub memory_bytes: usize,
    /// The driver's version, such as "580.178.04".
    pub driver: Option<String>,
    /// The newest CUDA release that the driver supports, as major and minor.
    pub cuda: (u32, u32),
}

pub fn probe() -> Probe {
    if !driver::is_installed() {
        return Probe::NoDriver;
    }
    card().map_or_else(|error| Probe::Broken(driver::explain(error)), Probe::Ready)
}

fn card() -> driver::Result<Card> {
    let device = driver::first_device()?;
    let major = driver::attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = driver::attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    let cuda = driver::newest_cuda()? as u32;
    let name = device::get_name(device)?;
    let count = device::get_count()?;
    let is_alike = |&number: &i32| device::get(number).and_then(device::get_name).is_ok_and(|other| other == name);
    let alike = (0..count).filter(is_alike).map(|number| number as usize).collect();
    Ok(Card {
        name,
        count: count as usize,
        alike,
        memory_bytes: driver::memory_bytes(device)?,
        arch: Arch::sm(10 * major + minor),
        driver: driver_version(),
        cuda: (cuda / 1000, cuda % 1000 / 10),
    })
}

/// The driver's API gives only its CUDA release; the kernel module knows the rest.
fn driver_version() -> Option<String> {
    let banner = std::fs::read_to_string("/proc/driver/nvidia/version").ok()?;
    let is_version = |word: &&str| word.contains('.') && word.split('.').all(|part| part.parse::<u32>().is_ok());
    banner.lines().next()?.split_whitespace().find(is_version).map(str::to_owned)
}
